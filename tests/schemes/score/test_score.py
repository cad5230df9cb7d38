"""`score` on synthetic designs."""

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


@pytest.mark.slow
def test_standard_errors_are_the_size_of_the_errors_on_every_design():
    results = [run(design, dim=24, seed=seed) for seed, design in enumerate(DESIGNS)]
    assert all(result["converged"] and result["uplink"]["summary_bits"] == 0 for result in results)
    squares = np.concatenate([z_scores(result) for result in results]) ** 2
    assert abs(squares.mean() - 1) < 4 * np.sqrt(2 / len(squares))


@pytest.mark.parametrize(
    "options",
    [
        {"bits": 1},
        {"bits": 1, "signal": 0.5},
        {"average": True},
        {"rows_per_message": 20, "bits": 48, "rows": 300_000},
        {"quantiser": "eden"},
        {"quantiser": "dither"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_each_budget_and_quantiser_has_its_predicted_error(options):
    """The inflation rests on every message's energy, so one run gives it to a few per cent. It sets the
    standard errors, which the distances from the truth then check."""
    result = run(**{"dim": 16, "rows": 100_000, **options})
    unlimited = 16 / (2 * result["rows"])
    assert result["converged"]
    assert result["details"]["variance_inflation"] == pytest.approx(
        result["predicted"]["excess_risk"] / unlimited, rel=0.15
    )
    assert np.abs(z_scores(result)).max() < 4.5


@pytest.mark.parametrize(("dim", "bits", "signal"), [(16, 1, 0.5), (16, 2, 0.5), (16, 1, 2), (4, 4, 0.5)])
@pytest.mark.slow
def test_few_bits_and_a_weak_signal_do_as_well_as_moment(dim, bits, signal):
    ours, theirs = (
        simulate(Job(Options(scheme, bits), Experiment(Design("gaussian", dim), 100_000, signal), 0))
        for scheme in ("score", "moment")
    )
    variances = [sum(entry["std_error"] ** 2 for entry in each["coefficients"]) for each in (ours, theirs)]
    assert variances[0] < 1.1 * variances[1]
    assert np.abs(z_scores(ours)).max() < 4.5


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("dim", "rows", "bits", "settles"),
    [(1, 2, 1, False), (1, 5000, 1, True), (2, 400, 4096, True), (40, 3, 8, False)],
)
@pytest.mark.slow
def test_extreme_sizes_give_a_verdict(dim, rows, bits, settles):
    result = run(dim=dim, rows=rows, bits=bits)
    assert result["uplink"]["message_bits"] == rows * bits
    assert result["converged"] == settles


@pytest.mark.parametrize(("rows", "seed"), [(10_000, 52), (30_000, 13)])
@pytest.mark.slow
def test_an_early_overshoot_does_not_swing_for_ever(rows, seed):
    """At these seeds θ overshoots, and the class-conditional law there has far too little Hessian."""
    result = simulate(Job(Options("score", 8), Experiment(Design("class-conditional", 28), rows, 2), seed))
    assert result["converged"]
    assert np.abs(z_scores(result)).max() < 4.5


def test_a_round_of_one_zero_word_is_not_taken_as_exact():
    """The first rounds are one message each, which at 4 bits is often the zero word."""
    experiment = Experiment(Design("gaussian", 16), 100_000, 2)
    result = simulate(Job(Options("score", 4, rows_per_message=1000), experiment, 0))
    estimates, errors = np.array([(each["estimate"], each["std_error"]) for each in result["coefficients"]]).T
    assert result["converged"]
    assert np.abs((estimates - result["truth"]["theta"]) / errors).max() < 5
