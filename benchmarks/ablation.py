"""Takes each of `score`'s heuristics out in turn, and measures what is lost on the cases that it is for.

    python benchmarks/ablation.py DATA [--runs 20] [NAME ...]

DATA is laid out as for benchmarks/accuracy.py. Both sides of a line share their seeds.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import math
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hard_tables_data import Table, draw_table
from hard_tables_exact import exact_fit, is_separated

from benchmarks.accuracy import Outcome, synthetic_run, table_run
from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.shard import MemoryShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.run import run_job
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.objective import Objective
from bitlogit.schemes.score.parts import Round

Case = Callable[[Path, int], Outcome | None]


def synthetic(design: str, dim: int, rows: int, signal: float, bits: int, **options: int) -> Case:
    return partial(
        _synthetic, Options("score", bits, **options), Experiment(Design(design, dim), rows, signal)
    )


def _synthetic(options: Options, experiment: Experiment, data: Path, seed: int) -> Outcome:
    return synthetic_run(options, experiment, seed)


def real(name: str, data: Path, seed: int) -> Outcome:
    return table_run(data / name, 8, seed)


def far_values(data: Path, seed: int) -> Outcome | None:
    """One of every ten hard tables from this seed's on: the first that has far values. It has no ratio."""
    tables = (draw_table(number) for number in range(10 * seed, 10 * seed + 10))
    table = next((each for each in tables if "far values" in each.hardships and not is_separated(each)), None)
    return table and _hard_run(table, seed)


def one_code(data: Path, seed: int) -> Outcome:
    """6,000 ordinary rows, of which one has 999 for a missing value, and a label that contradicts it."""
    generator = np.random.default_rng(seed)
    table = Table(seed, (), np.arange(6000) % 2, np.zeros(6000))
    for values in generator.standard_normal((2, 6000)):
        table.add(50 + 10 * values, 0.6 * values)
    table.labels = 1 * (generator.logistic(size=6000) < table.logits)
    table.columns["x1"][np.flatnonzero(table.labels == 0)[0]] = 999
    table.names = list(table.model())
    return _hard_run(table, seed)


def _hard_run(table: Table, seed: int) -> Outcome:
    shards = {f"site-{number}": MemoryShard(site) for number, site in enumerate(table.sites())}
    job = Job(Options("score", 8), TableSpec("label", as_is=tuple(table.columns)), seed)
    truth = dict(zip(table.names, exact_fit(table).theta, strict=True))
    return Outcome.of(run_job(job, LocalTransport(shards)), math.nan, truth, "quantisation_error")


def nothing(*arguments: object) -> float:
    return 0.0


def as_final(objective: Objective, round_: Round, theta: Floats, final: bool) -> float:
    return INFLATION(objective, round_, theta, True)


INFLATION = Objective._inflation
CASES: dict[str, Case] = {
    "adult": partial(real, "adult"),
    "bank": partial(real, "bank"),
    "flights": partial(real, "flights"),
    "very few sums": synthetic("gaussian", 16, 100_000, 2, 4, rows_per_message=4000),
    "few sums": synthetic("gaussian", 16, 100_000, 2, 4, rows_per_message=1000),
    "class-conditional, signal 6": synthetic("class-conditional", 8, 20_000, 6, 8),
    "far values": far_values,
    "one code": one_code,
    "small Gaussian": synthetic("gaussian", 16, 5000, 2, 2),
    "Gaussian, k=1": synthetic("gaussian", 16, 50_000, 0.5, 1),
    "Gaussian, k=4": synthetic("gaussian", 16, 50_000, 2, 4),
    "sums": synthetic("gaussian", 16, 100_000, 2, 16, rows_per_message=50),
    "uniform, signal 20": synthetic("uniform", 8, 100_000, 20, 8, rows_per_message=10),
}
HEURISTICS = {  # the name in bitlogit.schemes.score, the value that takes it out, and its case
    "early prior": ("objective.early_precision", nothing, "small Gaussian"),
    "prior on levels": ("priors.LEVEL_SPREAD", 1e3, "adult"),
    "floor of the whitening": ("objective.FLOOR", 0.0, "adult"),
    "stray rounds": ("objective.STRAY_PENALTY", 0.0, "uniform, signal 20"),
    "learned excess": ("channel.WhitenedScores._learn_excess", nothing, "sums"),
    "named levels": ("levels.WORTHWHILE", 0.0, "bank"),
    "evened lengths": ("known_laws.TEMPERS", (0.0,), "Gaussian, k=4"),
    "no evening at a strong signal": ("known_laws.TEMPERED_SIGNAL", math.inf, "uniform, signal 20"),
    "signs": ("signs.MOST_BITS", 0, "Gaussian, k=1"),
    "fresh Hessians": ("objective.STALE_INTERIM", math.inf, "bank"),
    "early prior on the intercept": ("objective.EARLY_INTERCEPT_SPREAD", 1e6, "bank"),
    "far messages between rounds": ("objective.Objective._inflation", as_final, "flights"),
    "too few messages": ("verdict.LEAST_MESSAGES", 0, "very few sums"),
    "discord": ("verdict.MOST_DISCORD", math.inf, "uniform, signal 20"),
    "foreseen messages": ("channel.FORESEEN_MESSAGES", 1e-3, "few sums"),
    "least energy": ("verdict.LEAST_ENERGY", 0.0, "class-conditional, signal 6"),
    "profile": ("profile.SAFE_RISE", 0.0, "far values"),
    "missed rows": ("profile.SAFE_CHANCE", 1.0, "one code"),
}


def run(data: Path, name: str, is_kept: bool, seed: int) -> Outcome | None:
    target, value, case = HEURISTICS[name]
    if is_kept:
        return CASES[case](data, seed)
    with patch(f"bitlogit.schemes.score.{target}", value):
        return CASES[case](data, seed)


def summary(outcomes: list[Outcome]) -> str:
    settled = [outcome for outcome in outcomes if outcome.settled]
    wrong = sum(outcome.worst > 5 for outcome in settled)
    ratio = np.mean([outcome.ratio for outcome in outcomes])
    counts = f"{len(settled)} of {len(outcomes)} settle, {wrong} of them over 5 errors out"
    return counts if math.isnan(ratio) else f"ratio {ratio:.3g}, {counts}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "names", nargs="*", default=list(HEURISTICS), help="of heuristics; the default is all"
    )
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.workers) as pool:
        for name in arguments.names:
            sides = (
                pool.map(partial(run, arguments.data, name, kept), range(arguments.runs))
                for kept in (True, False)
            )
            kept, dropped = (summary(list(filter(None, side))) for side in sides)
            print(f"{name} ({HEURISTICS[name][2]}). With: {kept}. Without: {dropped}.", flush=True)


if __name__ == "__main__":
    main()
