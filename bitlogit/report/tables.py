"""Numbers and tables as text, for a terminal and for a page alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bitlogit.experiments.summary import Summary

LOSS_NAMES = {"squared_error": "Squared error", "excess_risk": "Excess risk"}
_COLUMNS = {
    "design": "Design",
    "degrees": "Degrees",
    "correlation": "Correlation",
    "signal": "Signal",
    "dim": "d",
    "bits": "k",
    "rows": "n",
}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def number(value: float | None, style: str = ".2e") -> str:
    """Empty if the value isn't known."""
    return "" if value is None or math.isnan(value) else format(value, style).removesuffix(".")


def interval(low: float | None, high: float | None, style: str = ".2e") -> str:
    return " to ".join(filter(None, (number(low, style), number(high, style))))


def slope_words(slope: float, margin: float) -> str:
    return " ± ".join(filter(None, (number(slope, "z.2f").replace("-", "−"), number(margin, ".2f"))))


def cell_table(summaries: Sequence[Summary], losses: Sequence[str]) -> Table:
    """A row for each cell. What all cells share stands once, in the title."""
    cells = [summary.cell for summary in summaries]
    varied = [name for name in _COLUMNS if len({getattr(cell, name) for cell in cells}) > 1]
    header = ["Scheme", *(_COLUMNS[name] for name in varied), "Converged"]
    for name in losses:
        header += [LOSS_NAMES[name], "95% interval", "Predicted", "Lower bound"]
    rows = []
    for summary in summaries:
        row = [summary.cell.method, *(_setting(getattr(summary.cell, name)) for name in varied)]
        row.append(f"{summary.runs - summary.unconverged:,} of {summary.runs:,}")
        for loss in (summary.losses[name] for name in losses):
            row += [number(loss.mean), interval(loss.low, loss.high), number(loss.predicted)]
            row.append(number(loss.bound) + " (not met)" * (summary.bounded and loss.high < loss.bound))
        rows.append(row)
    return Table(f"Mean error: {cells[0].setting(*varied)}".removesuffix(": "), header, rows)


def _setting(value: str | float | None) -> str:
    return value if isinstance(value, str) else number(value, ",.12g")
