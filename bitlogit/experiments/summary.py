"""A sweep's runs as statistics: each cell's mean error with its interval, slopes, and the two CSV files."""

import csv
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bitlogit.bounds.minimax import LOSSES
from bitlogit.experiments.grid import Cell
from bitlogit.experiments.store import CELLS_CSV, RUNS_CSV, Run, Sweep

ASYMPTOTIC_ROWS = 100
"""The bounds are on the worst θ. From this many times d²/k rows on, the mean at any θ should obey them."""


@dataclass(frozen=True)
class Loss:
    """One loss in one cell, over all its runs, converged or not. What isn't known is NaN."""

    mean: float
    relative_error: float  # the mean's standard error, over the mean
    low: float  # of the 95% interval
    high: float
    predicted: float
    unlimited: float
    bound: float  # the greatest lower bound that applies


@dataclass(frozen=True)
class Summary:
    cell: Cell
    runs: int
    unconverged: int
    losses: dict[str, Loss]

    @property
    def bounded(self) -> bool:
        """Whether the mean error ought to lie above the lower bounds."""
        cell = self.cell
        enough = cell.bits is not None and cell.rows * cell.bits >= ASYMPTOTIC_ROWS * cell.dim**2
        return enough and self.runs > 1

    @property
    def below_bound(self) -> bool:
        """Whether a whole interval lies below a bound that it ought to obey."""
        return self.bounded and any(loss.high < loss.bound for loss in self.losses.values())


def summarise(sweep: Sweep) -> list[Summary]:
    """The cells that have runs."""
    found = ((cell, list(sweep.runs_of(cell).values())) for cell in sweep.cells)
    return [
        Summary(
            cell,
            len(runs),
            sum(not run["converged"] for run in runs),
            {loss: _loss(runs, loss) for loss in LOSSES},
        )
        for cell, runs in found
        if runs
    ]


def verdicts(sweep: Sweep, summaries: Sequence[Summary]) -> list[str]:
    """What a reader should know before the figures."""
    lines = [f"Skipped {count:,} of the cells: {reason}" for reason, count in sweep.skipped.items()]
    if len(sweep.runs) < sweep.size:
        lines.append(f"Unfinished: {len(sweep.runs):,} of {sweep.size:,} runs are done.")
    if unconverged := sum(summary.unconverged for summary in summaries):
        lines.append(f"{unconverged:,} of {len(sweep.runs):,} runs didn't converge. They count in the means.")
    if bounded := sum(summary.bounded for summary in summaries):
        below = sum(summary.below_bound for summary in summaries)
        lines.append(
            f"Mean error is above every lower bound, within its 95% interval, in {bounded - below:,} of the "
            f"{bounded:,} cells with n ≥ {ASYMPTOTIC_ROWS}·d²/k."
            + " Where a bound is tight, 1 cell in 40 misses by chance: add `repeats` to tell."
            * bool(below)
        )
    return lines


def fit_slope(line: Sequence[Summary], axis: str, loss: str) -> tuple[float, float]:
    """The least-squares slope of log mean error in the log of `axis`, and half its 95% interval.

    Cells are independent, and the interval is for their noise alone: it doesn't say that the line fits.
    """
    if len(line) < 2:
        return math.nan, math.nan
    x = np.log([getattr(summary.cell, axis) for summary in line])
    weights, losses = (x - x.mean()) / (x.var() * len(x)), [summary.losses[loss] for summary in line]
    with np.errstate(all="ignore"):
        slope = weights @ np.log([loss.mean for loss in losses])
        variances = (weights * [loss.relative_error for loss in losses]) ** 2
        degrees = (
            variances.sum() ** 2 / (variances**2 / [summary.runs - 1 for summary in line]).sum()
        )  # Welch
    return float(slope), _quantile(degrees) * math.sqrt(variances.sum())


def write_tables(sweep: Sweep, folder: Path) -> None:
    """In the grid's order, so the files don't depend on where or in what order the runs were made."""
    runs = [
        asdict(cell) | {"repeat": repeat} | run
        for cell in sweep.cells
        for repeat, run in sweep.runs_of(cell).items()
    ]
    cells = [
        asdict(summary.cell)
        | {"runs": summary.runs, "unconverged": summary.unconverged, "loss": name}
        | asdict(loss)
        for summary in summarise(sweep)
        for name, loss in summary.losses.items()
    ]
    _write_csv(folder / RUNS_CSV, runs)
    _write_csv(folder / CELLS_CSV, cells)


def _loss(runs: Sequence[Run], name: str) -> Loss:
    errors, *others = (
        np.array([run[prefix + name] for run in runs], float)
        for prefix in ("", "predicted_", "unlimited_", "bound_")
    )
    with np.errstate(all="ignore"):
        mean = errors.mean()
        relative_error = errors.std(ddof=1) / mean / math.sqrt(len(runs)) if len(runs) > 1 else math.nan
        # Errors are positive and skewed, so the interval is taken on the log scale.
        factor = np.exp(_quantile(len(runs) - 1) * relative_error)
        values = (mean, relative_error, mean / factor, mean * factor, *(other.mean() for other in others))
    return Loss(*map(float, values))


def _quantile(degrees: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def _write_csv(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[-1]), lineterminator="\n")
        writer.writeheader()
        for row in rows:
            writer.writerow(
                {name: value for name, value in row.items() if value == value}
            )  # NaN is left empty
