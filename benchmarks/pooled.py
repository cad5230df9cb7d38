"""Measures `pooled` on real tables: its distance from the pooled fit, and its bytes beside float64 Newton's.

    python benchmarks/pooled.py DATA [--runs 10] [--first-seed 1000]

DATA has one folder for each table, which holds a file for each site and reference.json (the label, its
positive value, and each coefficient's estimate and std_error). Every run is a real `bitlogit fit`.
Exits 1 if a figure misses its target.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
import csv
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import stats

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.shard import FileShard
from bitlogit.data.spec import TableSpec
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.result import Result
from bitlogit.glm.logistic import Chunk
from bitlogit_cli.terminal import print_table

TOLERANCE = 0.01
"""Of coefficients, in standard errors; and of standard errors, relative."""
BYTE_TABLES, LEAST_SAVING = ("flights", "adult", "bank"), 8


@dataclass(frozen=True)
class Row:
    """One table's figures over all the runs."""

    table: str
    dim: int
    coefficient_error: float  # the worst, in standard errors
    std_error_error: float  # the worst, relative
    rounds: float  # with the survey's
    uplink_bytes: float
    downlink_bytes: float
    newton_rounds: int
    newton_bytes: int
    saving: tuple[float, float, float]  # Newton's bytes over ours, and the 95% interval

    @property
    def saving_over_oracle(self) -> float:
        """If Newton could tell without its last round that it had arrived."""
        return self.saving[0] * (self.newton_rounds - 1) / self.newton_rounds

    @property
    def saving_both_ways(self) -> float:
        """Over the same oracle's Newton, which also sends θ down to each site in float64."""
        down_for_each_up = 2 / (self.dim + 3)
        newton = self.saving_over_oracle * self.uplink_bytes * (1 + down_for_each_up)
        return newton / (self.uplink_bytes + self.downlink_bytes)

    @property
    def passes(self) -> bool:
        cheap = self.table not in BYTE_TABLES or self.saving[1] >= LEAST_SAVING
        return cheap and max(self.coefficient_error, self.std_error_error) < TOLERANCE


def pooled_rows(data: Path, seeds: Sequence[int] = range(1000, 1010)) -> Iterator[Row]:
    """One row for each table in `data`. The interval needs two seeds or more."""
    for path in sorted(data.glob("*/reference.json")):
        reference = json.loads(path.read_text())
        spec = TableSpec(reference["label"], reference["positive"])
        files = sorted(file for file in path.parent.iterdir() if file != path)
        results = [fit(files, spec, seed) for seed in seeds]
        errors = np.max([distances(result, reference) for result in results], axis=0)
        uplinks = np.array([result["uplink"]["wire_bytes"] for result in results])
        dim, rounds = len(reference["estimate"]), newton_rounds(*model_matrix(files, spec))
        newton = 8 * (dim * (dim + 1) // 2 + dim) * len(files) * rounds
        reach = stats.t.ppf(0.975, len(seeds) - 1) * stats.sem(uplinks)
        value, low, high = newton / (uplinks.mean() + np.array([0, reach, -reach]))
        yield Row(
            path.parent.name,
            dim,
            coefficient_error=errors[0],
            std_error_error=errors[1],
            rounds=float(np.mean([result["rounds"] for result in results])),
            uplink_bytes=uplinks.mean(),
            downlink_bytes=float(np.mean([result["downlink"]["wire_bytes"] for result in results])),
            newton_rounds=rounds,
            newton_bytes=newton,
            saving=(value, low, high),
        )


def fit(files: Sequence[Path], spec: TableSpec, seed: int) -> Result:
    with tempfile.TemporaryDirectory() as out:
        options = [f"--label={spec.label}", f"--positive={spec.positive}", f"--seed={seed}", f"--out={out}"]
        command = [sys.executable, "-m", "bitlogit_cli", "fit", *map(str, files), *options, "--json"]
        run = subprocess.run(command, capture_output=True, text=True)
        if run.returncode:
            raise SystemExit(run.stderr)
        with Path(out, "ledger.csv").open() as ledger:
            return {
                **json.loads(run.stdout),
                "rounds": max(int(row["round"]) for row in csv.DictReader(ledger)),
            }


def distances(result: Result, reference: Result) -> tuple[float, float]:
    ours = {entry["name"]: entry for entry in result["coefficients"]}
    errors = reference["std_error"]
    return (
        max(
            abs(ours[name]["estimate"] - value) / errors[name]
            for name, value in reference["estimate"].items()
        ),
        max(abs(ours[name]["std_error"] / value - 1) for name, value in errors.items()),
    )


def model_matrix(files: Sequence[Path], spec: TableSpec) -> tuple[Floats, Floats]:
    shards = {str(file): FileShard(file) for file in files}
    state = spec.model(LocalTransport(shards), 0, 0).state
    matrices = [shard.matrix(state, shard.sample(state)) for shard in shards.values()]
    rows = Chunk.join([chunk for matrix in matrices for chunk in matrix.chunks()])
    return rows.matrix.dense(), rows.labels


def newton_rounds(features: Floats, labels: Floats) -> int:
    """Plain Newton from zero, until its step is within the tolerance. Its survey and framing are free."""
    theta = np.zeros(features.shape[1])
    for rounds in range(1, 100):
        chances = sigmoid(features @ theta)
        covariance = np.linalg.inv(features.T * (chances * (1 - chances)) @ features)
        step = covariance @ (features.T @ (labels - chances))
        if np.abs(step / np.sqrt(np.diag(covariance))).max() < TOLERANCE:
            return rounds
        theta += step
    raise SystemExit("Newton's method didn't converge on this table, so there is no baseline.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1000)
    arguments = parser.parse_args()
    rows = list(
        pooled_rows(arguments.data, range(arguments.first_seed, arguments.first_seed + arguments.runs))
    )
    header = [
        "Table",
        "d",
        "Coefficient (SE)",
        "SE",
        "Rounds",
        "Up",
        "Down",
        "Newton",
        "Saving",
        "Over oracle",
        "Both ways",
    ]
    cells = [
        [
            row.table,
            str(row.dim),
            f"{row.coefficient_error:.4f}",
            f"{row.std_error_error:.2%}",
            f"{row.rounds:.1f}",
            f"{row.uplink_bytes:,.0f}",
            f"{row.downlink_bytes:,.0f}",
            f"{row.newton_bytes:,} in {row.newton_rounds}",
            "{:.1f} ({:.1f} to {:.1f})".format(*row.saving),
            f"{row.saving_over_oracle:.1f}",
            f"{row.saving_both_ways:.1f}",
        ]
        for row in rows
    ]
    print_table(f"pooled: worst errors and mean wire bytes of {arguments.runs} runs", header, cells)
    return 0 if rows and all(row.passes for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
