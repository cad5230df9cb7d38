"""A sweep on disk: one file of JSON lines, which only ever grows.

A line is a plan or a finished run. The last plan holds, and includes all earlier ones. Bytes after the last
line break are a torn write, and are dropped.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from bitlogit.errors import InputError
from bitlogit.experiments.grid import Cell
from bitlogit.journal.lines import LineFile
from bitlogit.protocol.limits import require_range
from bitlogit.schemes import load_scheme

FORMAT = 2
"""Format 1 has no revisions, which were all 1, and its cells lack the fields that have defaults."""
JOURNAL, RUNS_CSV, CELLS_CSV = "sweep.jsonl", "runs.csv", "cells.csv"
MAX_RUNS = 10**6

Run = dict[str, Any]
"""What one repeat measured, by the names of the columns of runs.csv."""
Slot = tuple[Cell, int]
"""A cell, and the number of a repeat, from 1."""


@dataclass
class Sweep:
    cells: list[Cell]
    repeats: int
    seed: int = 0
    skipped: dict[str, int] = field(default_factory=dict)  # cells that can't run, by the reason
    runs: dict[Slot, Run] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_range("`repeats`", self.repeats, 1, MAX_RUNS // len(self.cells))

    @property
    def size(self) -> int:
        return len(self.cells) * self.repeats

    def pending(self) -> list[Slot]:
        """Repeat by repeat, so that a sweep that is stopped has something in every cell."""
        slots = ((cell, repeat) for repeat in range(1, self.repeats + 1) for cell in self.cells)
        return [slot for slot in slots if slot not in self.runs]

    def runs_of(self, cell: Cell) -> dict[int, Run]:
        repeats = range(1, self.repeats + 1)
        return {repeat: self.runs[cell, repeat] for repeat in repeats if (cell, repeat) in self.runs}


def load_sweep(folder: Path) -> Sweep:
    """The runs so far. The sweep may be unfinished, or still running."""
    with closing(LineFile(folder / JOURNAL, writable=False)) as log:
        sweep = _parse(log)
    if sweep is None or not sweep.runs:
        raise InputError(f"The sweep in {folder} has no finished run yet. Repeat its command to resume it.")
    return sweep


@contextmanager
def recording(folder: Path, sweep: Sweep) -> Iterator[Callable[[Slot, Run], None]]:
    """Give `sweep` the runs that the folder has already, and yield a function that stores one more."""
    path = folder / JOURNAL
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Pass another `out`.")
    for name in () if path.exists() else (RUNS_CSV, CELLS_CSV, "result.json"):
        if (folder / name).exists():
            raise InputError(f"{folder} holds a {name} that is not from a sweep. Pass another `out`.")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(LineFile(path, writable=True)) as log:

        def record(slot: Slot, run: Run) -> None:
            log.append(json.dumps({"cell": asdict(slot[0]), "repeat": slot[1], "run": run}).encode())
            sweep.runs[slot] = run

        stored = _parse(log)
        if stored and stored.runs:
            _require_wider(folder, stored, sweep)
            sweep.runs = stored.runs
            _require_own_revisions(folder, sweep)
        if sweep != stored:
            plan = {name: value for name, value in vars(sweep).items() if name != "runs"}
            plan["cells"] = list(map(asdict, sweep.cells))
            log.append(json.dumps({"format": FORMAT, "plan": plan}).encode())
            log.sync()
        yield record


def _parse(log: LineFile) -> Sweep | None:
    path, sweep, runs = log.path, None, dict[Slot, Run]()
    for number, (_, line) in enumerate(log.scan(), start=1):
        try:
            entry = json.loads(line)
            if sweep and "run" in entry:
                runs[Cell(**entry["cell"]), entry["repeat"]] = entry["run"] | {
                    "revision": entry["run"].get("revision", 1)
                }
            elif entry["format"] > FORMAT:
                raise InputError(f"{path} has format {entry['format']}, from a later bitlogit. Upgrade it.")
            else:
                cells = [Cell(**cell) for cell in entry["plan"]["cells"]]
                sweep = Sweep(**entry["plan"] | {"cells": cells, "runs": runs})
        except InputError:
            raise
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path}, line {number}: this is not a sweep's record. If the line is damaged, delete it, "
                "and the sweep will repeat that run."
            ) from None
    return sweep


def _require_wider(folder: Path, stored: Sweep, wanted: Sweep) -> None:
    """A folder takes the same sweep again, or one with more cells or repeats."""
    kept = set(wanted.cells)
    # What was planned but never run may go, so that a grid that proves too large can be cut back.
    dropped = next((cell for cell, _ in stored.runs if cell not in kept), None)
    repeats = max(repeat for _, repeat in stored.runs)
    if stored.seed != wanted.seed:
        difference = f"its `seed` is {stored.seed}"
    elif dropped:
        difference = f"it has {dropped} on {dropped.workers} nodes, which this grid lacks"
    elif repeats > wanted.repeats:
        difference = f"it has {stored.repeats} `repeats`"
    else:
        return
    raise InputError(
        f"{folder} holds another sweep: {difference}. Repeat or widen that one, or pass another `out`."
    )


def _require_own_revisions(folder: Path, sweep: Sweep) -> None:
    """A cell's mean is of one estimator. Cells that need no more runs may be of any revision."""
    for cell in dict.fromkeys(cell for cell, _ in sweep.pending()):
        own = load_scheme(cell.scheme).revision
        if others := {run["revision"] for run in sweep.runs_of(cell).values()} - {own}:
            raise InputError(
                f"{folder} has runs of {cell} by revision {min(others)} of the scheme, and this is revision "
                f"{own}. Add to that cell with the release that began it, or pass another `out`."
            )
