"""Measures fits from k-bit messages and nothing else, with 95% intervals, and sets them beside their targets.

    python -m benchmarks.messages_only DATA [--runs 40] [--first-seed 50000]

DATA is laid out as for benchmarks/pooled.py. Each table's schema has only what a person would type: its
columns' ranges and levels. Runs that didn't settle count like any other. Exits 1 if a figure misses what is
required.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv

from benchmarks.accuracy import Line, Outcome, shards_of, synthetic_run
from benchmarks.intervals import mean, ratio
from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.draft_schema import draft_schema
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.predict import apply_model
from bitlogit.engine.result import Result
from bitlogit.engine.run import run_job
from bitlogit.schemes.options import Options
from bitlogit_cli.terminal import log, print_table

GAUSSIAN = Experiment(Design("gaussian", 16, correlation=0.8), 400_000, signal=2)
COVERAGE = (92, 98)
TABLES = [
    # name, bits, rows to resample to, runs for each --runs, required, aim
    ("skin", 8, None, 2, 2.8, 2),
    ("magic", 8, 200_000, 2, 2.8, 2),
    ("flights", 16, None, 0.5, 3, 1.8),
    ("flights", 8, None, 0.5, None, 2.5),
]


@cache
def pooled_fit(table: Path) -> Any:
    return json.loads((table / "reference.json").read_text())


@cache
def typed_schema(table: Path) -> str:
    spec = TableSpec(pooled_fit(table)["label"], pooled_fit(table)["positive"])
    return re.sub(r", centre = .* }", " }", draft_schema(spec, shards_of(table)))


@cache
def all_rows(table: Path) -> Any:
    return pyarrow.concat_tables(
        map(pyarrow.csv.read_csv, sorted(table.glob("*.csv*"))), promote_options="permissive"
    )


def schema_fit(table: Path, options: Options, rows: int | None, seed: int) -> Result:
    shards: dict[str, Any] = shards_of(table)
    if rows:
        picks = np.random.default_rng(seed).integers(len(all_rows(table)), size=rows)
        shards = {"resampled": MemoryShard(all_rows(table).take(picks))}
    with warnings.catch_warnings(action="ignore"):  # that some rows are incomplete
        return run_job(Job(options, TableSpec(schema=typed_schema(table)), seed), LocalTransport(shards))


def table_run(table: Path, options: Options, rows: int | None, seed: int) -> Outcome:
    """For resampled rows, the table's pooled fit is the truth. Only complete rows count in the yardstick."""
    result, pooled = schema_fit(table, options, rows, seed), pooled_fit(table)
    qualities = [apply_model(result, shard).quality() for shard in shards_of(table).values()]
    losses, counts = ([quality[key] for quality in qualities] for key in ("log_loss", "labelled_rows"))
    excess = float(np.average(losses, weights=counts)) - pooled["log_loss"]
    if rows:
        return Outcome.of(result, excess, pooled["estimate"], "std_error")
    excess += len(pooled["estimate"]) / (2 * sum(counts))
    return Outcome.of(result | {"rows": sum(counts)}, excess, pooled["estimate"], "quantisation_error")


def coverage(case: str, runs: Floats) -> Line:
    """Of the runs that settled, since the others state no intervals."""
    return Line(f"{case}: % of intervals that cover", mean(100 * runs[runs[:, 2] == 1, 1]), COVERAGE)


def synthetic_lines(pool: Executor, first: int, count: int) -> Iterator[Line]:
    unknown, known = (
        np.array(list(pool.map(partial(synthetic_run, options, GAUSSIAN), range(first, first + 3 * count))))
        for options in (Options("score", 8, unknown_law=True), Options("score", 8))
    )
    case = "Gaussian, law unknown, k=8"
    yield Line(
        f"{case}: error over that with the law known",
        ratio(unknown[:, 0], known[:, 0]),
        (0, 1.35),
        (0, 1.15),
        unknown,
    )
    yield Line(f"{case}: ratio", mean(unknown[:, 0]))
    yield coverage(case, unknown)


def table_lines(pool: Executor, data: Path, first: int, count: int) -> Iterator[Line]:
    for name, bits, rows, repeats, required, aim in TABLES:
        seeds, case = (
            range(first, first + round(repeats * count)),
            f"{name}{' resampled' * bool(rows)}, k={bits}",
        )
        runs = np.array(list(pool.map(partial(table_run, data / name, Options("score", bits), rows), seeds)))
        yield Line(f"{case}: ratio", mean(runs[:, 0]), (0, required) if required else None, (0, aim), runs)
        yield coverage(case, runs)
    for name in ("heart", "adult"):
        result = schema_fit(data / name, Options("score", 8), None, first)
        log(f"{name}: {result['reason']}")
        unsettled = float(not result["converged"])
        yield Line(f"{name}, k=8: share of runs that exit 3", (unsettled,) * 3, (1, np.inf))


def report(title: str, lines: Iterable[Line]) -> int:
    kept = []
    for line in lines:
        log("  ".join(line.cells()))
        kept.append(line)
    header = ["Case", "Measured (95% interval)", "Required", "Aim", "Didn't settle"]
    print_table(title, header, [line.cells() for line in kept])
    return 0 if all(line.passes for line in kept) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=40, help="each case gets a multiple")
    parser.add_argument("--first-seed", type=int, default=50_000)
    arguments = parser.parse_args()
    seeds = arguments.first_seed, arguments.runs
    with ProcessPoolExecutor() as pool:
        parts = (synthetic_lines(pool, *seeds), table_lines(pool, arguments.data, *seeds))
        return report("Messages and nothing else", (line for part in parts for line in part))


if __name__ == "__main__":
    sys.exit(main())
