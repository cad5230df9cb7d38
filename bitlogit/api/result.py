"""Results as objects."""

import os
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bitlogit.api.sites import Features, open_table
from bitlogit.arrays import Floats
from bitlogit.engine.coefficients import FIELDS, coefficients_of
from bitlogit.engine.result import Result, read_result, result_json
from bitlogit.errors import BitlogitError, InputError, printable
from bitlogit.report import sections
from bitlogit.report.fit_tables import comparison_parts, comparison_text
from bitlogit.report.page import Page


@dataclass(frozen=True)
class Coefficient:
    """On the table's own scale. A redundant column has no estimate, and a failed run has no tests."""

    estimate: float | None
    std_error: float | None
    z: float | None
    p: float | None
    ci_low: float | None  # of the 95% interval
    ci_high: float | None
    odds_ratio: float | None
    odds_ratio_low: float | None
    odds_ratio_high: float | None


@dataclass(frozen=True)
class Traffic:
    """What the sites sent and received. Wire bytes are zero for a run in one process, which has no wire."""

    messages: int
    message_bits: int
    summary_bits: int
    uplink_wire_bytes: int
    downlink_wire_bytes: int


@dataclass(frozen=True, repr=False)
class JobResult:
    """What every kind of job gives. Each key of `raw` can also be read as an attribute, or by indexing."""

    raw: Result
    """All that result.json holds."""

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(self.raw["warnings"])

    @property
    def rows(self) -> int:
        return int(self.raw["rows"])

    @property
    def traffic(self) -> Traffic:
        up, down = self.raw["uplink"], self.raw["downlink"]
        return Traffic(
            up["messages"], up["message_bits"], up["summary_bits"], up["wire_bytes"], down["wire_bytes"]
        )

    def summary(self) -> str:
        """The tables that the command prints, as plain text."""
        return sections.text_of(self.raw, full=bool(self.raw.get("truth")))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write result.json, which `load` and the commands read."""
        Path(path).write_text(f"{result_json(self.raw)}\n", encoding="utf-8")

    def __getitem__(self, key: str) -> Any:
        return self.raw[key]

    def __getattr__(self, key: str) -> Any:
        try:
            return vars(self)["raw"][key]
        except KeyError:
            raise AttributeError(f"This result has no {key!r}.") from None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {printable(sections.outline(self.raw))}>"

    def _repr_html_(self) -> str:
        page = Page(sections.title(self.raw))
        page.add([sections.outline(self.raw), *sections.alerts(self.raw)])
        for parts in sections.sections(self.raw, full=bool(self.raw.get("truth"))).values():
            page.add(parts)
        return page.fragment()


class FitResult(JobResult):
    @property
    def converged(self) -> bool:
        return bool(self.raw["converged"])

    @property
    def reason(self) -> str | None:
        """Why the run didn't converge, and the remedy."""
        return None if self.converged else str(self.raw["reason"])

    @property
    def coefficients(self) -> dict[str, Coefficient]:
        """By name, in the model's order."""
        return {
            entry["name"]: Coefficient(*(entry[name] for name in FIELDS))
            for entry in coefficients_of(self.raw)
        }

    @property
    def covariance(self) -> Floats | None:
        """In the order of `coefficients`, with NaN at those that have no standard error."""
        stored = self.raw.get("covariance")
        return None if stored is None else np.array(stored, float)

    def predict_proba(self, table: str | os.PathLike[str] | Features, site: str | None = None) -> Floats:
        """The positive class's probability for each row, or NaN where the row is incomplete.

        `site` names the rows' site, for a model that has that term.
        """
        from bitlogit.engine.predict import predict

        if not self.converged:
            raise NotConvergedError(self)
        shard = open_table(table)
        shard.name = site or shard.name
        return predict(self.raw, shard)

    def to_frame(self) -> Any:
        """The coefficients as a pandas data frame, by name."""
        import pandas as pd

        return pd.DataFrame(coefficients_of(self.raw)).set_index("name")[list(FIELDS)].astype(float)


class Description(JobResult):
    def to_frame(self) -> Any:
        """A pandas frame with a row for each site, class, column and level. The total has no site."""
        import pandas as pd

        rows = [
            {"site": part.get("name"), "class": group, "column": column["name"], "level": level}
            | {key: figures.get(key) for key in ("rows", "missing", "mean", "sd")}
            | {"count": count}
            for part in (self.raw, *self.raw["sites"])
            for column in part.get("columns") or ()
            for group in ("all", "negative", "positive")
            if (figures := column[group])
            for level, count in (figures.get("levels") or {None: None}).items()
        ]
        return pd.DataFrame(rows)


class Validation(JobResult):
    def to_frame(self) -> Any:
        """A pandas data frame with a row for all sites together, and one for each."""
        import pandas as pd

        parts = [self.raw, *self.raw["sites"]]
        rows = [
            {key: part.get(key) for key in ("rows", "events", "log_loss", "brier", "auc")}
            | {
                f"calibration_{key}": (part.get("calibration") or {}).get(key)
                for key in ("slope", "intercept")
            }
            for part in parts
        ]
        return pd.DataFrame(
            rows, index=pd.Index([part.get("name", "all sites") for part in parts], name="site")
        )


@dataclass(frozen=True)
class Comparison:
    """A likelihood-ratio test."""

    statistic: float
    df: int
    p: float
    raw: dict[str, Any] = field(repr=False)

    def summary(self) -> str:
        return comparison_text(self.raw)

    def to_frame(self) -> Any:
        """A pandas data frame with a row for each model."""
        import pandas as pd

        return pd.DataFrame(self.raw["models"], index=pd.Index(["smaller", "larger"], name="model"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the test as JSON."""
        Path(path).write_text(f"{result_json(self.raw)}\n", encoding="utf-8")

    def _repr_html_(self) -> str:
        page = Page("Comparison")
        page.add(comparison_parts(self.raw))
        return page.fragment()

    def __getitem__(self, key: str) -> Any:
        return self.raw[key]


Saved = FitResult | str | os.PathLike[str]
"""A fit, or the path of its result.json or its folder."""

AnyResult = TypeVar("AnyResult", bound=JobResult)
KINDS = {"fit": FitResult, "describe": Description, "validate": Validation}


class NotConvergedError(BitlogitError):
    """A run gave no answer to rely on. `result` holds where it stopped."""

    exit_status = 3

    def __init__(self, result: FitResult) -> None:
        super().__init__(result)  # as the one argument, so that the error survives pickling
        self.result = result

    def __str__(self) -> str:
        return printable(self.result.reason or "")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result.json, or the folder that holds one. It warns if that run didn't converge."""
    raw = read_result(path)
    try:
        result = KINDS[raw["kind"]](raw)
        result.summary()  # reads every key that the result's properties need
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} is not a run's result. Give a result.json that bitlogit wrote.") from None
    if not raw["converged"]:
        warnings.warn(f"This run didn't converge. {raw['reason']}", stacklevel=2)
    return result


def compare(first: Saved, second: Saved) -> Comparison:
    """The likelihood-ratio test of two nested models that were fitted on the same rows."""
    from bitlogit.engine import compare

    test = compare.compare(stored(first), stored(second))
    return Comparison(test["statistic"], test["df"], test["p"], test)


def stored(fit: Saved) -> Result:
    return fit.raw if isinstance(fit, JobResult) else read_result(fit)


def delivered(kind: type[AnyResult], raw: Result) -> AnyResult:
    """The result, after its warnings; or the error of a fit that didn't converge."""
    for warning in raw["warnings"]:
        warnings.warn(warning, stacklevel=3)
    if not raw["converged"]:
        raise NotConvergedError(FitResult(raw))
    return kind(raw)
