"""What the cases share: a scratch folder, the input files, and ways to start bitlogit and the peers."""

import filecmp
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.processes import Command, Usage, measure

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).with_name("peers")
BITLOGIT = (sys.executable, "-m", "bitlogit_cli")
SITES = 4


class Size(NamedTuple):
    rows: int
    dim: int

    def __str__(self) -> str:
        return f"n={self.rows:,}, d={self.dim}"

    @property
    def options(self) -> list[str]:
        return ["--rows", str(self.rows), "--dim", str(self.dim)]


class Unsettled(float):
    """The seconds of a run that ended by saying that it didn't converge."""


SMALL = Size(20_000, 16)


@dataclass
class Bench:
    folder: Path
    peers: Path
    repeats: int
    scale: float
    seed: int

    @property
    def large(self) -> Size:
        return self.size(10**6, 64)

    @property
    def out(self) -> Path:
        """The folder of the latest run."""
        return self.folder / "out"

    def size(self, rows: int, dim: int) -> Size:
        return Size(max(round(rows * self.scale), SMALL.rows), dim)

    @cached_property
    def peer_python(self) -> Path:
        """Flower's pins clash with ours, so the peers have an environment of their own, made on first use."""
        python, wanted = self.peers / "bin" / "python", PEERS / "requirements.txt"
        installed = self.peers / wanted.name
        if not (installed.exists() and filecmp.cmp(wanted, installed, shallow=False)):
            print(f"Installing the peers in {self.peers}.", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", self.peers], check=True)
            measure([python, "-m", "pip", "install", "--requirement", wanted], cwd=self.folder)
            shutil.copy(wanted, installed)
        return python

    def files(self, size: Size, kind: str, sites: int = SITES, levels: Sequence[int] = ()) -> list[Path]:
        """Written on first use. `kind` is csv or parquet, and `levels` are those of any text columns."""
        folder = self.folder / f"{size.rows}-{size.dim}-{kind}-{sites}-{'-'.join(map(str, levels))}"
        paths = [folder / f"site-{site}.{kind}" for site in range(sites)]
        if not folder.exists():
            folder.mkdir()
            options = [*size.options, "--seed", self.seed, "--levels", *levels]
            measure([self.peer_python, PEERS / "write_sites.py", *paths, *options], cwd=folder)
        return paths

    def command(self, *arguments: object) -> Usage:
        return measure([*BITLOGIT, *arguments], cwd=self.folder)

    def until_it_ends(self, *arguments: object) -> float:
        """The seconds of a run that converges, or says that it can't."""
        start = time.perf_counter()
        try:
            return self.run(*arguments).seconds
        except RuntimeError as error:
            if "ended with status 3." not in str(error):
                raise
            return Unsettled(time.perf_counter() - start)

    def run(self, *arguments: object, nodes: Sequence[Command] = ()) -> Usage:
        """A new run in `out`. It fails unless it converges. `nodes` has the arguments of separate nodes."""
        shutil.rmtree(self.out, ignore_errors=True)
        node = [*BITLOGIT, "node", "--invite", self.out / "invite", "--state", self.out / "state"]
        leader = [*BITLOGIT, *arguments, "--seed", self.seed, "--out", self.out]
        return measure(leader, *([*node, *own] for own in nodes), cwd=self.folder)
