"""`score` on synthetic designs."""

import re

import numpy as np
import pytest

from bitlogit.data.designs import DESIGNS, Design
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.schemes.options import Options


def run(design="gaussian", dim=12, rows=30_000, bits=6, seed=0, signal=2, **options):
    correlation = 0.7 if design == "gaussian" else 0
    experiment = Experiment(Design(design, dim, correlation), rows, signal, workers=2)
    return simulate(Job(Options("score", bits, **options), experiment, seed))


def z_scores(result):
    pairs = zip(result["coefficients"], result["truth"]["theta"], strict=True)
    return [(entry["estimate"] - truth) / entry["std_error"] for entry, truth in pairs]


def test_standard_errors_are_the_size_of_the_errors_on_every_design():
    results = [run(design, dim=24, seed=seed) for seed, design in enumerate(DESIGNS)]
    assert all(result["converged"] and result["uplink"]["summary_bits"] == 0 for result in results)
    squares = np.concatenate([z_scores(result) for result in results]) ** 2
    assert abs(squares.mean() - 1) < 4 * np.sqrt(2 / len(squares))


@pytest.mark.parametrize(
    "options",
    [
        {"bits": 1},
        {"average": True},
        {"rows_per_message": 20},
        {"quantiser": "eden"},
        {"quantiser": "dither"},
    ],
    ids=str,
)
def test_each_budget_and_quantiser_has_its_predicted_error(options):
    result = run(dim=16, rows=100_000, **options)
    ratio = result["truth"]["excess_risk"] / result["predicted"]["excess_risk"]
    assert result["converged"]
    assert abs(np.log(ratio)) < 3.5 * np.sqrt(2 / 16)
    assert np.abs(z_scores(result)).max() < 4.5


def test_an_average_budget_beats_a_strict_one():
    strict, average = (run(bits=3, average=average) for average in (False, True))
    assert average["uplink"]["message_bits"] <= strict["uplink"]["message_bits"] == 3 * 30_000
    assert average["details"]["variance_inflation"] < 0.6 * strict["details"]["variance_inflation"]


def test_many_bits_give_the_unlimited_fit():
    result = run(bits=200)
    experiment = Job.from_json(result["job"]).data
    pooled = simulate(Job(Options("pooled"), experiment))
    for ours, exact in zip(result["coefficients"], pooled["coefficients"], strict=True):
        assert abs(ours["estimate"] - exact["estimate"]) < 0.3 * exact["std_error"]
        assert ours["std_error"] == pytest.approx(exact["std_error"], rel=0.05)


def test_a_run_that_does_not_settle_names_settings_that_do():
    result = run(dim=20, rows=1500, bits=2)
    assert not result["converged"]
    assert result["truth"]["squared_error"] < 100
    bits, rows = re.search(r"Try `bits=(\d+)`, or about ([\d,]+) rows", result["reason"]).groups()
    assert run(dim=20, rows=1500, bits=int(bits))["converged"]
    assert run(dim=20, rows=int(rows.replace(",", "")), bits=2)["converged"]


@pytest.mark.parametrize(("dim", "rows", "bits"), [(1, 2, 1), (1, 5000, 1), (2, 40, 4096), (40, 3, 8)])
def test_extreme_sizes_give_a_verdict(dim, rows, bits):
    result = run(dim=dim, rows=rows, bits=bits)
    assert result["uplink"]["message_bits"] == rows * bits
    assert result["converged"] == (rows >= 1000) or rows == 40


@pytest.mark.parametrize(("rows", "seed"), [(10_000, 52), (30_000, 13)])
def test_an_early_overshoot_does_not_swing_for_ever(rows, seed):
    """At these seeds θ overshoots, and the class-conditional law there has far too little Hessian."""
    result = simulate(Job(Options("score", 8), Experiment(Design("class-conditional", 28), rows, 2), seed))
    assert result["converged"]
    assert np.abs(z_scores(result)).max() < 4.5
