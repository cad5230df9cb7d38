import csv
import math
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bitlogit.engine.local import simulate
from bitlogit.errors import BitlogitError, InputError
from bitlogit.experiments.grid import Grid
from bitlogit.experiments.store import JOURNAL, Sweep, load_sweep, recording
from bitlogit.experiments.summary import fit_slope, summarise, verdicts
from bitlogit.experiments.sweep import measure, run_sweep

GRID = {"dim": [4], "rows": [500, 2000], "bits": [2, 5], "scheme": ["grouped", "moment"]}
COMMAND = "sweep --dim 4 --rows 500,2e3 --bits 2 5 --scheme grouped moment --repeats 2"


def sweep_here(folder, repeats=2, seed=0, **changes):
    """Gives the number of runs that it had to make."""
    made = []
    with ThreadPoolExecutor(1) as executor:
        run_sweep(Sweep(Grid(**GRID | changes).cells()[0], repeats, seed), folder, executor, made.append)
    return len(made)


def tables(folder):
    return [(Path(folder) / name).read_bytes() for name in ("runs.csv", "cells.csv")]


def read(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    sweep_here(folder)
    return tables(folder)


def test_processes_give_the_same_files_as_one_thread(bitlogit, expected):
    status, output, log = bitlogit(f"{COMMAND} --jobs 2 --out out")
    assert status == 0 and "16 of 16 runs" in log and "bitlogit report out" in output
    assert tables("out") == expected


@pytest.mark.slow
def test_dask_gives_the_same_files(bitlogit, expected):
    from distributed import LocalCluster

    closed = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **closed) as cluster:
        assert cluster.scheduler_address.startswith("tcp://127.0.0.1:")
        assert bitlogit(f"{COMMAND} --dask {cluster.scheduler_address} --out out")[0] == 0
        assert cluster.scheduler.n_tasks == 16
    assert tables("out") == expected


def test_a_worker_with_another_release_is_refused():
    with pytest.raises(BitlogitError, match=r"Install 0\.0\.1 there"):
        measure(Grid().cells()[0][0], 0, "0.0.1")


def test_a_widened_sweep_makes_only_the_new_runs(tmp_path, expected):
    assert sweep_here(tmp_path, repeats=1, rows=[2000], scheme=["moment"]) == 2
    assert sweep_here(tmp_path) == 14
    assert sweep_here(tmp_path) == 0
    assert tables(tmp_path) == expected


@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.9999])
@pytest.mark.slow
def test_a_torn_journal_resumes_to_the_same_files(tmp_path, expected, share):
    sweep_here(tmp_path)
    whole = (tmp_path / JOURNAL).read_bytes()
    torn = whole[: int(share * len(whole))]
    (tmp_path / JOURNAL).write_bytes(torn)
    assert sweep_here(tmp_path) == 16 - max(torn.count(b"\n") - 1, 0)
    assert tables(tmp_path) == expected and len(load_sweep(tmp_path).runs) == 16


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"repeats": 1}, {"bits": [2]}, {"signal": [1]}, {"workers": [3]}]
)
@pytest.mark.slow
def test_another_sweep_never_touches_a_used_folder(tmp_path, change):
    sweep_here(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match="holds another sweep"):
        sweep_here(tmp_path, **change)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("runs.csv", "mine", "not from a sweep"),
        (JOURNAL, '{"format": 99}\n', "later bitlogit"),
        (JOURNAL, "mine\n", "line 1"),
    ],
)
def test_other_files_are_left_alone(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        sweep_here(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


def test_a_folder_takes_one_sweep_at_a_time(tmp_path):
    with recording(tmp_path, Sweep(Grid().cells()[0], 1)), pytest.raises(InputError, match="in use"):
        sweep_here(tmp_path)


def test_a_row_is_the_run_with_its_seed_and_failures_count(tmp_path):
    sweep_here(tmp_path, rows=[8], bits=[5], scheme=["grouped"], repeats=4)
    sweep, rows = load_sweep(tmp_path), read(tmp_path / "runs.csv")
    results = [simulate(sweep.cells[0].job(int(row["seed"]))) for row in rows]
    errors = [result["truth"]["squared_error"] for result in results]
    assert [float(row["squared_error"]) for row in rows] == errors and len(set(errors)) == 4
    cell = read(tmp_path / "cells.csv")[0]
    assert int(cell["unconverged"]) == sum(not result["converged"] for result in results) > 0
    assert float(cell["mean"]) == pytest.approx(np.mean(errors))


def test_seeds_stay_as_stored_sweeps_have_them():
    assert Grid().cells()[0][0].seed(0, 1) == 68988745146587


def test_cells_that_a_scheme_cannot_do_are_skipped_and_idle_options_merge():
    schemes, quantisers = ["grouped", "score", "pooled"], ["eden", "dither"]
    cells, skipped = Grid(
        scheme=schemes, quantiser=quantisers, bits=[1, 2], rows=[99], average=[False, True]
    ).cells()
    assert [sum(cell.scheme == scheme for cell in cells) for scheme in schemes] == [1, 8, 1]
    assert skipped == {
        "The grouped scheme needs `bits` of 2 or more.": 2,
        "The grouped scheme takes no `average`.": 1,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bits 0 8", "--bits is 0"),
        ("--rows 100,000", "without them"),
        ("--rows 1.5", "--rows"),
        ("--design normal", "no design 'normal'"),
        ("--bits 1 --scheme grouped", "No cell"),
        ("--scheme moment --quantiser eden", "takes a --quantiser"),
        ("--repeats 0", "--repeats is 0"),
        ("--jobs 0", "--jobs is 0"),
    ],
)
def test_bad_options_get_one_line_and_no_folder(bitlogit, options, message):
    status, _, log = bitlogit(f"sweep {options} --out out")
    assert status == 2 and message in log and log.count("\n") == 1 and not Path("out").exists()


def made_up_sweep(generator, error_of, repeats):
    sweep = Sweep(Grid(dim=[4], rows=[1000, 3000, 10_000]).cells()[0], repeats)
    for cell, repeat in sweep.pending():
        values = {
            "": error_of(cell) * generator.chisquare(8) / 8,
            "predicted_": None,
            "unlimited_": None,
            "bound_": 1 / cell.rows,
        }
        losses = {
            prefix + loss: value
            for prefix, value in values.items()
            for loss in ("squared_error", "excess_risk")
        }
        sweep.runs[cell, repeat] = {"converged": True} | losses
    return sweep


def test_intervals_hold_the_true_mean_and_slope():
    generator, trials, held = np.random.default_rng(0), 400, []
    for _ in range(trials):
        line = summarise(made_up_sweep(generator, lambda cell: 2 / cell.rows, repeats=8))
        (slope, margin), first = fit_slope(line, "rows", "excess_risk"), line[0].losses["excess_risk"]
        held.append([abs(slope + 1) < margin, first.low < 2 / 1000 < first.high])
    assert np.all(np.abs(np.mean(held, axis=0) - 0.95) < 3 * math.sqrt(0.95 * 0.05 / trials))


def test_a_mean_below_its_bound_is_reported():
    sweep = made_up_sweep(np.random.default_rng(0), lambda cell: 5e-4, repeats=20)
    assert [summary.below_bound for summary in summarise(sweep)] == [True, False, False]
    assert "in 2 of the 3 cells" in verdicts(sweep, summarise(sweep))[-1]


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)])
@pytest.mark.slow
def test_no_process_outlives_a_stopped_sweep(tmp_path, send, number):
    line = f"sweep --dim 4 --rows 1000 1e11 --repeats 2 --jobs 2 --out {tmp_path}"
    command = [sys.executable, "-m", "bitlogit_cli", *line.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            assert "1 of 4 runs" in process.stderr.readline()
            send(process.pid, number)
            log = process.communicate(timeout=20)[1]  # the pipe ends only when every child has closed it
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert load_sweep(tmp_path).runs
    if number == signal.SIGINT:
        assert process.returncode == 1 and "To resume" in log and "Traceback" not in log
        assert read(tmp_path / "runs.csv")
