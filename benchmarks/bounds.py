"""Sets the rate-distortion bound beside the mean error of every strict k-bit scheme, on Gaussian rows.

    python benchmarks/bounds.py [--repeats 12] [--seed 70000]

Exits 1 if a cell's mean error is below the bound by more than chance allows over the whole grid.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from scipy import stats

from bitlogit.bounds.minimax import rate_distortion
from bitlogit.experiments.executors import local_processes
from bitlogit.experiments.grid import Grid
from bitlogit.experiments.store import Sweep
from bitlogit.experiments.summary import summarise
from bitlogit.experiments.sweep import run_sweep
from bitlogit_cli.terminal import print_table

GRID = Grid(
    design=["gaussian"],
    dim=[4, 16],
    signal=[0.5, 2],
    correlation=[0, 0.8],
    scheme=["grouped", "moment", "score"],
    quantiser=[None, "eden", "dither"],
    bits=[1, 2, 8, 32],
    rows=[100_000],
    workers=[1],
)
FALSE_ALARM = 0.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=12)
    parser.add_argument("--seed", type=int, default=70_000)
    arguments, bounds = parser.parse_args(), {}
    for cell in GRID.cells()[0]:
        job = cell.job()
        if value := rate_distortion(job.data.design, job.options.budget, cell.rows, cell.signal).value:
            bounds[cell] = value
    sweep = Sweep(list(bounds), arguments.repeats, arguments.seed)
    with tempfile.TemporaryDirectory() as folder, local_processes() as executor:
        run_sweep(sweep, Path(folder), executor)
    reach, methods = stats.t.isf(FALSE_ALARM / len(bounds), arguments.repeats - 1), {}
    for summary in summarise(sweep):
        loss = summary.losses["squared_error"]
        ratio = loss.mean / bounds[summary.cell]
        below = ratio * math.exp(reach * loss.relative_error) < 1
        methods.setdefault(summary.cell.method, []).append(
            (ratio, below, summary.cell.setting("design", "rows"))
        )
    rows = [
        [
            method,
            str(len(cells)),
            f"{min(cells)[0]:.2f}",
            min(cells)[2],
            str(sum(ratio < 1 for ratio, *_ in cells)),
            str(sum(below for _, below, _ in cells)),
        ]
        for method, cells in methods.items()
    ]
    header = ["Scheme", "Cells", "Least ratio", "At", "Means under 1", "Beyond chance"]
    print_table("Mean squared error over the rate-distortion bound", header, rows)
    return int(any(row[-1] != "0" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
