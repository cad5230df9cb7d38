"""Measures accuracy for each bit, with 95% intervals, and sets it beside its targets.

    python benchmarks/accuracy.py DATA [--runs 40] [--first-seed 50000]

DATA is laid out as for benchmarks/pooled.py. docs/accuracy.md defines the figures. Runs that didn't settle
count like any other. Exits 1 if a figure misses what is required.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import json
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.intervals import Interval, geometric_mean, mean, ratio
from benchmarks.pooled import BYTE_TABLES, pooled_rows
from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.shard import FileShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport, simulate
from bitlogit.engine.predict import apply_model
from bitlogit.engine.result import Result
from bitlogit.engine.run import run_job
from bitlogit.glm.inference import INTERVAL_WIDTH
from bitlogit.schemes.options import Options
from bitlogit_cli.terminal import log, print_table

GAUSSIAN = Design("gaussian", 64, correlation=0.8)
SYNTHETIC_TARGETS = {1: (5.8, 4.6), 2: (4.2, 3.3), 4: (2.9, 2.3), 8: (1.95, 1.55), 32: (1.55, 1.35)}
TABLE_TARGETS = {8: (3.5, 2.2), 32: (1.8, 1.3)}
Range = tuple[float, float]


class Outcome(NamedTuple):
    """One run."""

    ratio: float  # of the excess risk to the yardstick
    coverage: float  # the share of intervals that hold the truth
    settled: bool
    worst: float  # the largest distance from the truth, in errors

    @classmethod
    def of(cls, result: Result, excess_risk: float, truth: dict[str, float], error: str) -> "Outcome":
        dim, entries = len(truth), result["coefficients"]
        yardstick = dim / (2 * result["rows"] * (1 - 4 ** (-result["bits"] / dim)))
        distances = np.array(
            [
                abs((entry["estimate"] or 0) - truth[entry["name"]]) / (entry[error] or 1e-99)
                for entry in entries
            ]
        )
        coverage = float(np.mean(distances <= INTERVAL_WIDTH))
        return cls(excess_risk / yardstick, coverage, result["converged"], float(distances.max()))


@dataclass(frozen=True)
class Line:
    case: str
    figure: Interval
    required: Range | None = None
    aim: Range | None = None
    runs: Floats | None = None  # (runs, fields of an Outcome)

    @property
    def passes(self) -> bool:
        return self.required is None or self.required[0] <= self.figure[0] <= self.required[1]

    def cells(self) -> list[str]:
        value, low, high = (f"{number:.3g}" for number in self.figure)
        unsettled = "" if self.runs is None else f"{(1 - self.runs[:, 2]).sum():.0f} of {len(self.runs)}"
        measured = value if low == high else f"{value} ({low} to {high})"
        return [self.case, measured, self._verdict(self.required), self._verdict(self.aim), unsettled]

    def _verdict(self, target: Range | None) -> str:
        if target is None:
            return ""
        least, most = target
        text = f"≤ {most:g}" if not least else f"≥ {least:g}" if most == np.inf else f"{least:g} to {most:g}"
        return text if least <= self.figure[0] <= most else f"{text} MISSED"


def synthetic_run(options: Options, experiment: Experiment, seed: int) -> Outcome:
    result = simulate(Job(options, experiment, seed))
    names = (entry["name"] for entry in result["coefficients"])
    truth = dict(zip(names, result["truth"]["theta"], strict=True))
    return Outcome.of(result, result["truth"]["excess_risk"], truth, "std_error")


@cache
def shards_of(table: Path) -> dict[str, FileShard]:
    return {file.name: FileShard(file) for file in table.iterdir() if file.name != "reference.json"}


def table_run(table: Path, bits: int, seed: int) -> Outcome:
    reference, shards = json.loads((table / "reference.json").read_text()), shards_of(table)
    spec = TableSpec(reference["label"], reference["positive"])
    result = run_job(Job(Options("score", bits), spec, seed), LocalTransport(shards))
    rows = {site["name"]: site["rows"] for site in result["sites"]}
    losses = [apply_model(result, shards[name]).quality()["log_loss"] for name in rows]
    loss = float(np.average(losses, weights=list(rows.values())))
    excess = loss - reference["log_loss"] + len(reference["estimate"]) / (2 * result["rows"])
    return Outcome.of(result, excess, reference["estimate"], "quantisation_error")


def synthetic_lines(pool: Executor, seeds: range) -> Iterator[Line]:
    def runs(options: Options, experiment: Experiment, repeats: int = 1) -> Floats:
        chosen = range(seeds.start, seeds.start + repeats * len(seeds))
        return np.array(list(pool.map(partial(synthetic_run, options, experiment), chosen)))

    small, large = (Experiment(GAUSSIAN, rows, signal=2) for rows in (400_000, 2_000_000))
    ours = {}
    for bits, (required, aim) in SYNTHETIC_TARGETS.items():
        experiment = large if bits <= 2 else small
        ours[bits] = runs(Options("score", bits), experiment, 3 if bits in (4, 8) else 1)
        case = f"Gaussian, n={experiment.rows:,}, k={bits}: ratio"
        yield Line(case, mean(ours[bits][:, 0]), (0, required), (0, aim), ours[bits])
    for name, required, aim in [("eden", 1.5, 1.8), ("dither", 2.3, 3)]:
        theirs = runs(Options("score", 8, quantiser=name), small, 3)
        figure = ratio(theirs[:, 0], ours[8][:, 0])
        yield Line(f"k=8: error of {name} over ours", figure, (required, np.inf), (aim, np.inf), theirs)
    average = runs(Options("score", 4, average=True), small)
    yield Line("k=4, --average: ratio", mean(average[:, 0]), (0, 1.6), (0, 1.1), average)
    for name, outcomes in [
        *((f"k={bits}", outcomes) for bits, outcomes in ours.items()),
        ("--average", average),
    ]:
        yield Line(f"{name}: % of intervals that hold θ", mean(100 * outcomes[:, 1]), (92, 98))
    for bits, signal in [(1, 0.5), (1, 2), (2, 0.5)]:
        weak = Experiment(Design("gaussian", 16), 100_000, signal=signal)
        score, moment = (runs(Options(scheme, bits), weak, 5) for scheme in ("score", "moment"))
        case = f"Gaussian, d=16, signal {signal}, k={bits}: error of score over moment"
        yield Line(case, ratio(score[:, 0], moment[:, 0]), (0, 1.1), None, score)
    paper = Experiment(Design("class-conditional", 28), 200_000, signal=0.5)
    grouped, moment = (runs(Options(scheme, 2), paper, 10) for scheme in ("grouped", "moment"))
    figure = ratio(grouped[:, 0], moment[:, 0])
    yield Line("Class-conditional, k=2: error of grouped over moment", figure, (1.8, np.inf), None, moment)


def table_lines(pool: Executor, data: Path, seeds: range) -> Iterator[Line]:
    tables = sorted(path.parent for path in data.glob("*/reference.json"))
    for bits, (required, aim) in TABLE_TARGETS.items():
        runs = {
            table.name: np.array(list(pool.map(partial(table_run, table, bits), seeds))) for table in tables
        }
        ratios = {name: mean(outcomes[:, 0]) for name, outcomes in runs.items()}
        figure, every = geometric_mean(list(ratios.values())), np.vstack(list(runs.values()))
        yield Line(f"Real tables, k={bits}: geometric mean ratio", figure, (0, required), (0, aim), every)
        for name, outcomes in runs.items():
            yield Line(f"{name}, k={bits}: ratio", ratios[name], runs=outcomes)
        for name, outcomes in runs.items():
            case = f"{name}, k={bits}: % of noise intervals that hold the pooled fit"
            yield Line(case, mean(100 * outcomes[:, 1]), (90, 98))


def pooled_lines(data: Path, seeds: range) -> Iterator[Line]:
    rows = list(pooled_rows(data, seeds[:10]))
    worst = max(row.coefficient_error for row in rows)
    yield Line("pooled: worst coefficient, in standard errors", (worst, worst, worst), (0, 0.01))
    worst = 100 * max(row.std_error_error for row in rows)
    yield Line("pooled: worst standard error, % off", (worst, worst, worst), (0, 1))
    for row in rows:
        if row.table in BYTE_TABLES:
            yield Line(
                f"pooled, {row.table}: Newton's bytes over ours", row.saving, (8, np.inf), (20, np.inf)
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=40, help="for each case; cheap cases get a multiple")
    parser.add_argument("--first-seed", type=int, default=50_000)
    arguments = parser.parse_args()
    if not any(arguments.data.glob("*/reference.json")):
        parser.error(f"{arguments.data} has no folder with a reference.json")
    seeds, lines = range(arguments.first_seed, arguments.first_seed + arguments.runs), []
    with ProcessPoolExecutor() as pool:
        parts = (
            synthetic_lines(pool, seeds),
            table_lines(pool, arguments.data, seeds),
            pooled_lines(arguments.data, seeds),
        )
        for line in (line for part in parts for line in part):
            log("  ".join(line.cells()))
            lines.append(line)
    header = ["Case", "Measured (95% interval)", "Required", "Aim", "Didn't settle"]
    print_table("Accuracy for each bit", header, [line.cells() for line in lines])
    return 0 if all(line.passes for line in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
