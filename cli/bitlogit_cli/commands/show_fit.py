"""The closing tables of a fit: the coefficients, and each site's rows and traffic."""

from collections.abc import Mapping
from typing import Any

from bitlogit.engine.result import Result
from bitlogit_cli.commands.show_experiment import describe_budget
from bitlogit_cli.terminal import plain, print_table

COEFFICIENT_HEADER = ("Coefficient", "Estimate", "Std. error", "z", "p", "2.5%", "97.5%", "Odds ratio")
SITE_HEADER = ("Site", "Rows used", "Dropped", "Message bits", "Summary bits", "Bytes up", "Bytes down")
LEAST_P = 1e-16


def show(result: Result) -> None:
    title = (
        f"Log-odds that {result['label']} is {result['positive'] or '1, yes or true'} (the positive value): "
        f"{result['rows']:,} rows, {result['scheme']}, {describe_budget(result['job']['options'])}"
    )
    if result["converged"]:
        print_table(title, COEFFICIENT_HEADER, map(_coefficient_row, result["coefficients"]))
    else:
        rows = [_coefficient_row(coefficient)[:2] for coefficient in result["coefficients"]]
        print_table(title, ("Coefficient", "Last value, not an estimate"), rows)
    if baselines := [f"{t['name']}={t['levels'][0]}" for t in result["model"]["terms"] if t["levels"][1:]]:
        print(plain(f"Baselines: {', '.join(baselines)}"), end="\n\n")
    dropped = sum(site["dropped"] or 0 for site in result["sites"])
    total = {**result, "name": "Total", "dropped": dropped}
    print_table("Sites", SITE_HEADER, map(_site_row, [*result["sites"], total]))
    for warning in result["warnings"]:
        print(plain(f"Warning: {warning}"))
    if not result["converged"]:
        print(plain(f"Not converged: {result['reason']}"))


def _coefficient_row(coefficient: Mapping[str, Any]) -> list[str]:
    def figure(field: str, style: str = "#.4g") -> str:
        return "" if coefficient[field] is None else format(coefficient[field], style).removesuffix(".")

    tiny = coefficient["p"] is not None and coefficient["p"] < LEAST_P
    return [
        coefficient["name"],
        figure("estimate") or "redundant",
        figure("std_error"),
        figure("z", ".2f"),
        f"<{LEAST_P}" if tiny else figure("p", "#.2g"),
        *map(figure, ("ci_low", "ci_high", "odds_ratio")),
    ]


def _site_row(site: Mapping[str, Any]) -> list[str]:
    sent = (site["uplink"][part] for part in ("message_bits", "summary_bits", "wire_bytes"))
    counts = (site["rows"], site["dropped"], *sent, site["downlink"]["wire_bytes"])
    return [site["name"], *("" if count is None else f"{count:,}" for count in counts)]
