import subprocess

import pytest

from benchmarks.cluster import BITLOGIT, TIMEOUT, Cluster, write_sites


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
def sites(tmp_path):
    return write_sites(tmp_path, sites=2, rows=1500, dim=3)


@pytest.fixture
def bitlogit(tmp_path):
    """Runs a command to its end, in the test's folder."""

    def run(*arguments, cwd=tmp_path, **options):
        command = [*BITLOGIT, *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=TIMEOUT, **options)

    return run
