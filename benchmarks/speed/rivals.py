"""A fit of the same rows by bitlogit or by a peer. Each gives its seconds, if it is near the exact fit."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from benchmarks.proxy import HOST, free_port
from benchmarks.speed.bench import PEERS, ROOT, Bench
from benchmarks.speed.processes import measure

SOLVERS = ("newton-cholesky", "lbfgs", "glum")
EXACT, PEER, ROUGH = 0.01, 2, 20
"""Standard errors by which a slope may be off: in `pooled`, in a peer, and in messages or an average.
A float32 peer can stall at a quarter of one, and still counts."""
FLOWER_VARIABLES = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "no_grpc_proxy": HOST,
    # Its four clients fill the cores already, and more threads slow it down.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
}


@dataclass(frozen=True)
class Contest:
    """One table, in any of its formats."""

    bench: Bench
    folder: Path  # of its arrays
    slopes: list[float]
    errors: list[float]
    tolerances: dict[str, tuple[float, float]]  # by solver, with the standard errors that it is then off by

    @classmethod
    def of(cls, bench: Bench, files: Sequence[Path], solvers: Sequence[str]) -> Self:
        exact = files[0].with_name("exact.json")
        if not exact.exists():
            measure([bench.peer_python, PEERS / "tune.py", ",".join(solvers), *files], cwd=bench.folder)
        return cls(bench, exact.parent, **json.loads(exact.read_text()))

    def command(self, files: Sequence[Path], *options: object) -> float:
        seconds = self.bench.run("fit", *files, "--label", "y", *options).seconds
        found = json.loads((self.bench.out / "result.json").read_text())["coefficients"]
        slopes = [each["estimate"] for each in found if each["name"].startswith("x")]
        self._require_near("bitlogit", slopes, ROUGH if options else EXACT)
        return seconds

    def call(self, name: str) -> float:
        command = [sys.executable, "-m", "benchmarks.speed.arrays", name, self.folder]
        found = json.loads(measure(command, cwd=ROOT).output)
        self._require_near("bitlogit", found["slopes"], EXACT)
        return found["seconds"]

    def peer(self, solver: str, files: Sequence[Path] = ()) -> float:
        """From launch to result on files, and otherwise the call alone on arrays."""
        script = [self.bench.peer_python, PEERS / "solvers.py", solver, self.tolerances[solver][0]]
        usage = measure([*script, *(files or [self.folder])], cwd=self.bench.folder)
        found = json.loads(usage.output)
        self._require_near(solver, found["slopes"], PEER)
        return usage.seconds if files else found["seconds"]

    def flower(self, files: Sequence[Path]) -> float:
        script, address = [self.bench.peer_python, PEERS / "with_flower.py"], [HOST, free_port()]
        usage = measure(
            [*script, "server", *address, len(files)],
            *([*script, "client", *address, file] for file in files),
            cwd=self.bench.folder,
            variables=FLOWER_VARIABLES | {"FLWR_HOME": str(self.bench.folder / "flower")},
        )
        self._require_near("Flower", json.loads(usage.output), ROUGH)
        return usage.seconds

    def _require_near(self, name: str, slopes: list[float], most: float) -> None:
        compared = zip(slopes, self.slopes, self.errors, strict=True)
        distance = max(abs(slope - exact) / error for slope, exact, error in compared)
        if not distance <= most:
            raise RuntimeError(f"{name} is {distance:.2g} standard errors from the exact fit.")
