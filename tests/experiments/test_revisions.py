"""A sweep that release 0.1 wrote opens whole, and no cell mixes two revisions of a scheme."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from bitlogit.experiments import store
from bitlogit.experiments.store import load_sweep
from bitlogit.schemes import load_scheme

STORED = Path(__file__).with_name("format1")
GRID = "sweep --design gaussian --dim 3 --scheme moment score --bits 4 --rows 1000 2000 --jobs 1 --out old"


@pytest.fixture(autouse=True)
def old(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path / "old")
    monkeypatch.setattr(
        store, "load_scheme", lambda name: replace(load_scheme(name), revision=1 + (name == "score"))
    )


def test_it_opens_whole_and_keeps_its_seeds(bitlogit):
    lines = map(json.loads, (STORED / "sweep.jsonl").read_text().splitlines())
    written, sweep = [line["run"] for line in lines if "run" in line], load_sweep(Path("old"))
    assert list(sweep.runs.values()) == [run | {"revision": 1} for run in written] and len(written) == 8
    assert all(run["seed"] == cell.seed(0, repeat) for (cell, repeat), run in sweep.runs.items())
    assert bitlogit("report old")[0] == 0


@pytest.mark.slow
def test_a_cell_of_another_revision_takes_no_more_runs_and_loses_none(bitlogit):
    status, _, log = bitlogit(f"{GRID} --repeats 3")
    assert status == 2 and "revision 1 of the scheme, and this is revision 2" in log
    assert Path("old/sweep.jsonl").read_bytes() == (STORED / "sweep.jsonl").read_bytes()
    assert bitlogit(f"{GRID} --repeats 2 --rows 500")[0] == 0
    assert len(load_sweep(Path("old")).runs) == 12
