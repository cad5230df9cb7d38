import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import bitlogit as library
from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.engine.responder import Responder
from bitlogit.errors import BitlogitError, InputError
from bitlogit.experiments.grid import Grid
from bitlogit.experiments.store import Sweep, load_sweep
from bitlogit.experiments.summary import fit_slope, summarise
from bitlogit.experiments.sweep import run_sweep
from bitlogit.protocol import Budget, Kind, Request
from bitlogit.quantisers import NormLaw, load_quantiser
from bitlogit.randomness import Stream
from bitlogit.schemes.options import Options

SETTING = "--design gaussian --dim 4 --signal 1 --bits 5 --workers 2"
pytestmark = pytest.mark.usefixtures("plugins")


def run(folder, options):
    command = [sys.executable, "-m", "bitlogit_cli", *f"run {SETTING} --rows 20000 --json {options}".split()]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=60)


def test_the_worked_examples_are_under_60_lines():
    from bitlogit_example import descent, sketch

    assert all(len(Path(module.__file__).read_text().splitlines()) < 60 for module in (descent, sketch))


def test_the_quantiser_is_unbiased_and_knows_its_noise():
    sketch, vector, draws = load_quantiser("sketch"), np.float32([1.5, 0, -0.5]), 40_000
    plan = sketch.plan(3, 5, NormLaw(np.linalg.norm([vector], axis=1), np.ones(1), 2.0))
    code = sketch.build(3, 5, plan.state)
    errors = code.decode(code.encode(np.tile(vector, (draws, 1)), Stream(0)), Stream(0)) - vector
    noise = (errors**2).sum(axis=1)
    assert np.all(np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / np.sqrt(draws))
    assert abs(noise.mean() - plan.noise) < 4 * noise.std() / np.sqrt(draws)


@pytest.mark.slow
def test_in_a_sweep_the_scheme_falls_as_one_over_n(bitlogit):
    assert (
        bitlogit(f"sweep {SETTING} --scheme descent --rows 4000 64000 --repeats 8 --jobs 1 --out out")[0] == 0
    )
    slope, margin = fit_slope(summarise(load_sweep(Path("out"))), "rows", "squared_error")
    assert abs(slope + 1) < 1.5 * margin < 0.7


@pytest.mark.parametrize("options", ["--scheme descent", "--quantiser sketch"])
@pytest.mark.slow
def test_real_nodes_agree_with_the_simulator(tmp_path, options):
    result = json.loads(run(tmp_path, options).stdout)
    assert result["converged"] and result["uplink"]["message_bits"] == 5 * 20_000
    assert result["truth"]["squared_error"] < 0.03
    assert result["coefficients"] == simulate(Job.from_json(result["job"]))["coefficients"]


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("scheme", "greedy", "broke its budget"),
        ("scheme", "twice", "second message"),
        ("quantiser", "wide", "broke its budget"),
    ],
)
def test_a_plugin_that_overspends_is_stopped(tmp_path, option, name, message):
    ended = run(tmp_path, f"--{option} {name} --out run")
    assert ended.returncode == 1 and message in ended.stderr and "Traceback" not in ended.stderr
    assert not (tmp_path / "run" / "result.json").exists()
    sweep = Sweep(Grid(["gaussian"], [4], rows=[2000], **{option: [name]}).cells()[0], 1)
    with ThreadPoolExecutor(1) as executor, pytest.raises(BitlogitError, match=message):
        run_sweep(sweep, tmp_path / "sweep", executor)


@pytest.mark.parametrize(("name", "message"), [("buggy", "ZeroDivisionError"), ("dying", "was lost")])
def test_a_plugin_that_crashes_ends_a_sweep_with_one_line(bitlogit, name, message):
    status, _, log = bitlogit(f"sweep --scheme {name} --jobs 1 --out out")
    assert status == 1 and message in log and log.count("\n") == 1


def test_a_plan_says_that_a_scheme_has_no_prediction(bitlogit):
    status, output, _ = bitlogit("plan --rows 1e5 --bits 4 --scheme descent moment")
    assert status == 0 and "descent: It has no predict function" in output


@pytest.mark.parametrize(
    "name", ["os:system", "marker", "marker:SCHEME", "marker.SCHEME", "{site}/marker.py"]
)
def test_a_node_loads_nothing_by_module_or_path(plugins, bitlogit, name):
    (plugins / "marker.py").write_text("raise SystemExit('loaded')")
    name = name.format(site=plugins)
    node = Responder(Experiment(Design("gaussian", 2), 10, 1, 1).drawn_shards(0)[0])
    with pytest.raises(InputError, match="No scheme named"):
        list(node.answer(Request(name, Budget(Kind.STRICT, 4), {0: range(10)}, 0), 0))
    for option in ("scheme", "quantiser"):
        status, _, log = bitlogit(f"sweep --{option} {name}")
        assert status == 2 and f"No {option} named" in log


@pytest.mark.parametrize(
    ("scheme", "why"), [("descent", None), ("summing", "sums"), ("mixing", "other rows")]
)
def test_bounds_are_shown_only_for_a_scheme_that_they_cover(scheme, why):
    bounds = simulate(Job(Options(scheme, 2), Experiment(Design("gaussian", 40), 20_000, 1)))["bounds"]
    found = {bound["name"]: bound for bound in bounds["all"]}
    assert (bounds["squared_error"] == found["Whole rows"]["value"]) == bool(why)
    if why:
        assert [name for name in found if found[name]["value"]] == ["Whole rows"]
        assert why in found["Theorem 1"]["note"]


def test_a_sweep_varies_a_parameter_and_a_run_repeats_it(bitlogit):
    setting = f"{SETTING} --rows 20000 --scheme descent"
    assert bitlogit(f"sweep {setting} moment --parameter gain=0.01,4 --repeats 1 --jobs 1 --out out")[0] == 0
    runs = {cell.method: run for (cell, _), run in load_sweep(Path("out")).runs.items()}
    assert runs.keys() == {"descent, gain=0.01", "descent, gain=4.0", "moment"}
    slow = runs["descent, gain=0.01"]
    assert slow["squared_error"] > 3 * runs["descent, gain=4.0"]["squared_error"]
    again = library.simulate(
        "gaussian",
        dim=4,
        signal=1,
        bits=5,
        workers=2,
        rows=20_000,
        scheme="descent",
        parameters={"gain": 0.01},
        seed=slow["seed"],
    )
    assert again.truth["squared_error"] == pytest.approx(slow["squared_error"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --scheme descent --parameter gian=1", "no parameter 'gian'. Choose from gain"),
        ("run --scheme descent --parameter gain=much", "must be like 4.0"),
        ("sweep --scheme moment --parameter gain=1", "has a parameter 'gain'"),
    ],
)
def test_a_wrong_parameter_is_refused(bitlogit, line, cause):
    status, _, log = bitlogit(line)
    assert status == 2 and cause in log
