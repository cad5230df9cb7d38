import os
import tomllib
from pathlib import Path

import pytest

from bitlogit_cli.main import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "plugin"
FAULTY = """
import os
from dataclasses import replace
import numpy as np
from bitlogit.protocol import Kind
from bitlogit.quantisers import Quantiser
from bitlogit.schemes import Scheme
from bitlogit_example import descent, sketch

def one_bit_more(request):
    return lambda block: np.pad(descent.encoder(request)(block), ((0, 0), (0, 1)))

def ask_twice(task):
    list(task.messages({"theta": np.ones(task.dim)}))
    return descent.estimate(task)

def ask_for_sums(task):
    list(task.summaries(Kind.SUMS, {}))
    return descent.estimate(task)

def rolled(request):
    return lambda block: np.roll(descent.encoder(request)(block), 1, axis=0)

SUMMING = replace(descent.SCHEME, estimate=ask_for_sums, summarise=lambda request, blocks: b"sums")
MIXING = replace(descent.SCHEME, encoder=rolled)
GREEDY = replace(descent.SCHEME, encoder=one_bit_more)
TWICE = replace(descent.SCHEME, estimate=ask_twice)
BUGGY = Scheme(lambda task: 1 / 0)
DYING = Scheme(lambda task: os._exit(9))
WIDE = Quantiser(sketch.plan, lambda dim, bits, state: sketch.build(dim, bits + 1, state))
"""


@pytest.fixture
def bitlogit(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in a scratch folder. Gives its status, output and log."""
    monkeypatch.chdir(tmp_path)

    def call(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """The example's entry points, as an install would declare them, and some that break the rules."""
    site = tmp_path / "site"
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    for name in ("greedy", "twice", "buggy", "dying", "summing", "mixing"):
        groups["bitlogit.schemes"][name] = f"faulty_plugins:{name.upper()}"
    groups["bitlogit.quantisers"]["wide"] = "faulty_plugins:WIDE"
    metadata = site / "bitlogit_example-0.1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: bitlogit-example\nVersion: 0.1.0\n")
    lines = [
        line for group, names in groups.items() for line in (f"[{group}]", *map(" = ".join, names.items()))
    ]
    (metadata / "entry_points.txt").write_text("\n".join(lines))
    (site / "faulty_plugins.py").write_text(FAULTY)
    monkeypatch.syspath_prepend(site)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(EXAMPLE)]), prepend=os.pathsep)
    return site
