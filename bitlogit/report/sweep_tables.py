"""A sweep's cells and slopes in words."""

from collections.abc import Sequence

from bitlogit.experiments.summary import Summary
from bitlogit.report.tables import LOSS_NAMES, Table, interval, number

_COLUMNS = {
    "design": "Design",
    "degrees": "Degrees",
    "correlation": "Correlation",
    "signal": "Signal",
    "dim": "d",
    "bits": "k",
    "rows": "n",
}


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
