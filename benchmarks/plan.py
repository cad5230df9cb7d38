"""Checks `bitlogit plan` on ten settings that its error formulas weren't fitted to.

    python benchmarks/plan.py [--repeats 24] [--seed 0]

For each, it asks the command, and then makes the runs that it describes: repeats in the simulator for the
error, and `bitlogit run` on node processes for the bytes. Exits 1 if a mean is over 25% off.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from bitlogit.engine.job import Job
from bitlogit.experiments.executors import local_processes
from bitlogit.experiments.grid import Cell
from bitlogit.experiments.store import Sweep
from bitlogit.experiments.summary import summarise
from bitlogit.experiments.sweep import run_sweep
from bitlogit_cli.terminal import log, print_table

TOLERANCE = 0.25
LEAST_RUNS, BYTES_ERROR = 4, 0.03
"""Real runs go on until their mean bytes have this relative error, or there are as many as the repeats."""
SETTINGS = [
    ("grouped", "--design class-conditional --dim 45 --signal 1.5 --workers 3", "--rows 150000 --bits 6"),
    ("grouped", "--design uniform --dim 36 --signal 1.2 --workers 2", "--rows 90000 --bits 13"),
    ("moment", "--design uniform --dim 50 --signal 1.5 --workers 6", "--bits 3 --error 0.025"),
    ("moment", "--design laplace --dim 24 --signal 0.8 --workers 5", "--rows 80000 --error 0.006"),
    (
        "score",
        "--design gaussian --dim 40 --signal 1.5 --correlation 0.6 --workers 3",
        "--bits 6 --error 0.03",
    ),
    ("score", "--design student-t --dim 22 --signal 2.5 --workers 7", "--rows 60000 --error 0.008"),
    (
        "score",
        "--design laplace --dim 18 --signal 1.2 --correlation 0.3 --workers 2",
        "--rows 250000 --bits 1",
    ),
    ("score", "--design uniform --dim 30 --signal 2.5 --average --workers 5", "--rows 70000 --bits 5"),
    ("score", "--design gaussian --dim 20 --signal 0.7 --rows-per-message 6", "--rows 120000 --bits 24"),
    (
        "pooled",
        "--design gaussian --dim 70 --signal 1.5 --correlation 0.4 --workers 6",
        "--bits 8 --error 0.02",
    ),
]


def ask(*arguments: object) -> Any:
    command = [sys.executable, "-m", "bitlogit_cli", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def cell_of(question: dict[str, Any], answer: dict[str, Any]) -> Cell:
    design = question["design"]
    return Cell(
        design["name"],
        design["dim"],
        question["signal"],
        design["correlation"],
        design["degrees"] if design["name"] == "student-t" else None,
        question["workers"],
        answer["scheme"],
        question["quantiser"],
        question["average"],
        question["rows_per_message"],
        answer["bits"],
        answer["rows"],
    )


def mean_bytes(cell: Cell, setting: str, seeds: list[int], folder: Path) -> np.ndarray:
    """Up and down. Where noise picks each round's code, one run's downlink says little of the mean."""
    budget, runs = ["--rows", cell.rows, *(["--bits", cell.bits] if cell.bits else [])], []
    for seed in seeds:
        place = ["--seed", seed, "--out", folder / str(seed)]
        run = ask("run", "--scheme", cell.scheme, *setting.split(), *budget, *place)
        assert Job.from_json(run["job"]) == cell.job(seed)
        runs.append([run[way]["wire_bytes"] for way in ("uplink", "downlink")])
        errors = np.std(runs, axis=0) / np.mean(runs, axis=0) / np.sqrt(len(runs))
        if len(runs) >= LEAST_RUNS and errors.max() < BYTES_ERROR:
            break
    return np.mean(runs, axis=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    arguments, rows, worst = parser.parse_args(), [], 0.0
    with tempfile.TemporaryDirectory() as scratch, local_processes() as executor:
        for index, (scheme, setting, given) in enumerate(SETTINGS):
            plan = ask("plan", "--scheme", scheme, *setting.split(), *given.split())
            (answer,) = plan["schemes"]
            cell = cell_of(plan["question"], answer)
            log(str(cell))
            sweep = Sweep([cell], arguments.repeats, arguments.seed)
            run_sweep(sweep, Path(scratch, f"sweep-{index}"), executor)
            losses = summarise(sweep)[0].losses
            seeds = [cell.seed(arguments.seed, repeat) for repeat in range(arguments.repeats)]
            uplink, downlink = mean_bytes(cell, setting, seeds, Path(scratch, f"runs-{index}"))

            ratios = [answer["errors"][name] / loss.mean for name, loss in losses.items()]
            ratios += [answer["uplink_bytes"] / uplink, answer["downlink_bytes"] / downlink]
            worst = max(worst, *(abs(ratio - 1) for ratio in ratios))
            shown = [f"{ratio:.2f}" for ratio in ratios]
            shown[0] += f" ± {2 * ratios[0] * losses['squared_error'].relative_error:.2f}"
            rows.append([str(cell), *shown])
    print_table("Planned over measured", ("", "Squared error", "Excess risk", "Uplink", "Downlink"), rows)
    print(f"The worst is {worst:.0%} off, where {TOLERANCE:.0%} is allowed.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
