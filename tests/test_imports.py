"""Every module imports, and importing does nothing."""

import subprocess
import sys

import pytest

EVERYTHING = """
import importlib, os, pkgutil, signal, sys, threading, warnings
import grpc, matplotlib.figure, pyarrow.csv, pyarrow.parquet, sklearn.base, formulaic

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, threading.active_count(), dict(matplotlib.rcParams), os.listdir()

before = state()
for name in ("bitlogit", "bitlogit_proto", "bitlogit_node", "bitlogit_coordinator", "bitlogit_cli"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
assert state() == before
"""


@pytest.mark.slow
def test_no_import_has_a_side_effect(tmp_path):
    run = subprocess.run([sys.executable, "-c", EVERYTHING], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
