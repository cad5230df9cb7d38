"""A coordinator and its nodes as separate commands, as on several hosts, for benchmarks and tests."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from bitlogit.arrays import sigmoid

BITLOGIT = (sys.executable, "-m", "bitlogit_cli")
TIMEOUT = 120


class Cluster:
    """Each process has a key, under which it can be started again. Leaving the context kills them all."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.out, self.invite = folder, folder / "out", folder / "out" / "invite"
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for key in self.processes:
            self.kill(key)

    def start(self, key: str, command: Sequence[Any], **options: Any) -> None:
        with (self.folder / f"{key}.log").open("ab") as log:
            words = list(map(str, command))
            self.processes[key] = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=log, **options)

    def coordinator(self, *arguments: Any, **options: Any) -> None:
        self.start("coordinator", [*BITLOGIT, "coordinator", "--out", self.out, *arguments], **options)

    def node(self, key: str, *arguments: Any) -> None:
        state = self.folder / "state"
        self.start(key, [*BITLOGIT, "node", "--invite", self.invite, "--state", state, *arguments])

    def study(self, files: Mapping[str, Path], *arguments: Any, node: Sequence[Any] = ()) -> None:
        """A standing study, and a node with the options `node` for each named file."""
        self.start(
            "coordinator", [*BITLOGIT, "serve", "--sites", ",".join(files), "--out", self.out, *arguments]
        )
        for site, file in files.items():
            self.node(site, file, "--invite", self.out / "invites" / site, *node)

    def kill(self, key: str) -> None:
        self.processes[key].kill()
        self.processes[key].wait()

    def restart(self, key: str) -> None:
        self.kill(key)
        command: Any = self.processes[key].args
        self.start(key, command)

    def wait(self, key: str) -> int:
        return self.processes[key].wait(TIMEOUT)

    def log(self, key: str) -> str:
        return (self.folder / f"{key}.log").read_text()

    def result(self) -> Any:
        """Once the coordinator has ended well."""
        if self.wait("coordinator"):
            raise RuntimeError(self.log("coordinator"))
        return json.loads((self.out / "result.json").read_text())


def write_sites(folder: Path, sites: int, rows: int, dim: int) -> list[Path]:
    """CSV files of `rows` rows each, with the label y."""
    generator = np.random.default_rng(0)
    theta = generator.standard_normal(dim) / np.sqrt(dim)
    header = ",".join([*(f"x{column}" for column in range(dim)), "y"])
    paths = [folder / f"site{site}.csv" for site in range(sites)]
    for path in paths:
        features = generator.standard_normal((rows, dim))
        labels = generator.random(rows) < sigmoid(features @ theta)
        np.savetxt(path, np.column_stack([features, labels]), "%.5g", ",", header=header, comments="")
    return paths
