"""Measures the schemes of one round and the certificate against the theory, with 95% intervals.

    python benchmarks/theory.py [--runs 200] [--first-seed 1000]

Exits 1 if a figure misses its target.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import sys
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from benchmarks.intervals import Interval, ratio
from bitlogit.arrays import Floats
from bitlogit.bounds.certificate import DELTA
from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.engine.result import Result
from bitlogit.schemes.options import Options
from bitlogit_cli.terminal import print_table

DIM, BITS, ROWS = 28, 8, 10**6
Line = tuple[str, Interval, float, float]
"""A figure's name; its value and interval; and the least and the most that the interval may reach."""


def runs(scheme: str, design: str, signal: float, seeds: Sequence[int]) -> list[Result]:
    experiment = Experiment(Design(design, DIM), ROWS, signal)
    return [simulate(Job(Options(scheme, BITS), experiment, seed)) for seed in seeds]


def errors(results: list[Result], part: str = "truth", loss: str = "squared_error") -> Floats:
    return np.array([result[part][loss] for result in results])


def paper_setting(seeds: range) -> Iterator[Line]:
    results = runs("grouped", "class-conditional", 0.5, seeds)
    measured, rate = errors(results), np.full(len(seeds), 4 * DIM**2 / ((BITS - 1) * ROWS))
    yield "grouped: squared error over 4d²/((k−1)n)", ratio(measured, rate), 0.85, 1.15
    yield "grouped: squared error over the lower bound", ratio(measured, errors(results, "bounds")), 1, np.inf
    yield "certificate over squared error", ratio(errors(results, "certificate"), measured), 1, 500
    for loss in ("squared_error", "excess_risk"):
        failures = int((errors(results, loss=loss) > errors(results, "certificate", loss)).sum())
        interval = stats.binomtest(failures, len(seeds)).proportion_ci()
        yield f"share of runs above the certificate, {loss}", (failures / len(seeds), *interval), 0, DELTA


def uniform_setting(seeds: range) -> Iterator[Line]:
    grouped, score = (errors(runs(scheme, "uniform", 2, seeds)) for scheme in ("grouped", "score"))
    yield "uniform, signal 2: squared error of grouped over score", ratio(grouped, score), 50, np.inf


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=200, help="the uniform design gets a tenth of them")
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    rows, missed = [], False
    for name, (value, low, high), least, most in (*paper_setting(seeds), *uniform_setting(seeds[::10])):
        met = least <= low and high <= most
        missed |= not met
        target = f"{least:g} to {most:g}" if np.isfinite(most) else f"{least:g} or more"
        rows.append((name, f"{value:.3g}", f"{low:.3g} to {high:.3g}", target, "met" if met else "MISSED"))
    title = f"d = {DIM}, k = {BITS}, n = {ROWS:,}; class-conditional at signal 0.5 unless stated"
    print_table(title, ("Figure", "Value", "95% interval", "Target", ""), rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
