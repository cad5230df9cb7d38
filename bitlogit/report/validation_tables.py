"""How well a model predicts, overall and at each site."""

from collections.abc import Mapping
from typing import Any

from bitlogit.engine.result import Result
from bitlogit.report.tables import Table, number

LINE = {"slope": "Slope", "intercept": "Intercept", "in_the_large": "In the large"}
NOTE = (
    "The slope and the intercept are of the labels' logistic regression on the model's logits, with standard "
    "errors. In the large is the intercept when the slope is held at 1."
)


def tables(result: Result) -> list[Table | str]:
    parts = [*(site for site in result["sites"] if site["rows"]), result | {"name": "Overall"}]
    weighted = bool(result.get("weights"))
    bins = [
        [f"{part['rows']:,.0f}", number(part["predicted"], "#.3g"), number(part["observed"], "#.3g")]
        for part in result["calibration"]["bins"]
    ]
    return [
        Table.of("Performance", [_row(part, weighted) for part in parts]),
        NOTE,
        Table(
            "Calibration, from the lowest predicted risk to the highest",
            ["Group", "Weighted rows" if weighted else "Rows", "Predicted", "Observed"],
            [[str(place), *row] for place, row in enumerate(bins, 1)],
        ),
    ]


def _row(part: Mapping[str, Any], weighted: bool) -> dict[str, str]:
    line = part["calibration"]
    return {
        "Site": part["name"],
        "Rows": number(part["rows"], ","),
        "Weighted events" if weighted else "Events": number(part["events"], ","),
        "Log-loss": number(part["log_loss"], "#.4g"),
        "Brier": number(part["brier"], "#.4g"),
        "AUC": number(part["auc"], ".3f"),
    } | {words: _with_error(line[field], line[f"{field}_std_error"]) for field, words in LINE.items()}


def _with_error(value: float | None, error: float | None) -> str:
    return "" if value is None else f"{value:z.2f}" + ("" if error is None else f" ± {error:.2f}")
