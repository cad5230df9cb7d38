"""Each way in which `score` fails or warns, and errors that hold on far values."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

import bitlogit
from benchmarks.hard_tables_data import draw_table
from bitlogit.data.designs import Design
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment, SyntheticShard
from bitlogit.engine.job import Job
from bitlogit.engine.local import simulate
from bitlogit.engine.run import run_job
from bitlogit.schemes.options import Options
from bitlogit.schemes.score import estimator
from bitlogit.schemes.score.objective import Objective
from bitlogit.schemes.score.site_law import SiteLaw
from bitlogit.schemes.score.verdict import judge
from data.support import by_name, statsmodels_fit, transport_to


def run(dim=6, rows=20_000, bits=8, design="gaussian", signal=2, seed=0, **options):
    return simulate(
        Job(Options("score", bits, **options), Experiment(Design(design, dim), rows, signal), seed)
    )


def fit(frame, bits=8, seed=0, **options):
    job = Job(Options("score", bits, **options), TableSpec("y"), seed)
    return run_job(job, transport_to([frame[::2], frame[1::2]]))


def table(rows=6000):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.standard_normal((rows, 2)).round(2), columns=["u", "x"])
    return frame.assign(y=1 * (random.logistic(size=rows) < 0.8 * frame.u + 0.5 * frame.x))


def advised(result):
    bits, rows = re.search(r"Try `bits=(\d+)`, or about ([\d,]+) rows", result["reason"]).groups()
    return int(bits), int(rows.replace(",", ""))


@pytest.mark.slow
def test_uncertain_logits_fail_with_settings_that_settle():
    result = run(dim=20, rows=1500, bits=2)
    assert "a row's logit is uncertain" in result["reason"]
    assert result["truth"]["squared_error"] < 100
    bits, rows = advised(result)
    assert run(dim=20, rows=1500, bits=bits)["converged"]
    assert run(dim=20, rows=rows, bits=2)["converged"]


@pytest.mark.parametrize(("levels", "bits"), [(200, 4), (70, 7)], ids=["uncertain", "drowned in noise"])
@pytest.mark.slow
def test_a_table_that_cannot_settle_says_so_before_any_row_speaks(levels, bits):
    frame = table().assign(town=[f"t{number % levels}" for number in range(6000)])
    result = fit(frame, bits)
    assert "no row was asked" in result["reason"]
    assert result["uplink"]["message_bits"] == 0
    assert fit(frame, advised(result)[0])["converged"]


def test_columns_too_alike_for_float32_fail_before_any_row_speaks():
    frame = table()
    result = fit(frame.assign(near=frame.u + 1e-8 * np.random.default_rng(0).normal(size=len(frame))))
    assert "earlier columns all but determine near" in result["reason"]
    assert result["uplink"]["message_bits"] == 0


def test_a_few_sums_are_too_few_messages():
    assert "too few messages" in run(dim=16, bits=4, rows_per_message=2000)["reason"]


def test_a_search_that_is_cut_short_kept_moving(monkeypatch):
    monkeypatch.setattr(estimator, "FINAL_TOLERANCE", 0)
    assert "it kept moving" in run()["reason"]


def test_a_singular_hessian_is_a_failure_and_no_traceback(monkeypatch):
    monkeypatch.setattr(SiteLaw, "hessian", lambda law, theta, final: np.nan * law.gram)
    assert "Hessian became singular" in fit(table())["reason"]


def test_rows_that_change_midway_contradict_each_other(monkeypatch):
    read = SyntheticShard.read

    def drifting(shard, span):
        features, labels = read(shard, span)
        return features, 1 - labels if 2 * span.start > len(shard) else labels

    monkeypatch.setattr(SyntheticShard, "read", drifting)
    assert "its rounds contradict each other" in run(signal=0.3, rows=60_000, bits=32)["reason"]


@pytest.mark.slow
def test_a_signal_too_weak_to_renew_the_hessian_does_not_pass_for_classes_further_apart():
    """The rows' weights must follow θ all the same, or the scores are shorter than foreseen."""
    fits = (bitlogit.simulate(scheme="score", dim=5, rows=20_000, bits=32, seed=seed) for seed in range(6))
    assert all(fit.converged for fit in fits)


@pytest.mark.slow
def test_classes_that_are_further_apart_than_the_estimate_fail_it():
    """The class-conditional law follows the estimate, which lags at a strong signal."""
    assert "further apart" in run(8, 200_000, 8, "class-conditional", 7)["reason"]
    assert run(8, 20_000, 8, "class-conditional", 3)["converged"]


@pytest.mark.slow
def test_a_design_that_is_all_but_separated_never_settles_wrongly():
    results = [run(4, 50_000, 8, "uniform", 20, seed, rows_per_message=50) for seed in range(6)]
    assert not any(result["converged"] for result in results)
    assert any("all but separated" in result["reason"] for result in results)


@pytest.mark.parametrize("far_rows", [10, 300])
@pytest.mark.slow
def test_missing_value_codes_are_within_the_error_or_named(far_rows):
    frame = table()
    frame["x"] = (50 + 10 * frame.x).mask(frame.index % (6000 // far_rows) == 7, 999)
    expected, results = statsmodels_fit(frame).params, [fit(frame, seed=seed) for seed in range(4)]
    for result in results:
        if result["converged"]:
            estimates, errors = by_name(result), by_name(result, "quantisation_error")
            assert all(abs(estimates[name] - value) < 4.5 * errors[name] for name, value in expected.items())
        else:
            assert "outlying values of x" in result["reason"]
    assert any(result["converged"] for result in results)


def test_far_values_of_one_class_are_named():
    frame = table()
    frame.loc[frame.index[frame.y == 0][:600], "x"] = -99_999_999
    assert "hangs on outlying values of x" in fit(frame)["reason"]


@pytest.mark.parametrize(
    ("bits", "level"), [(8, "c"), (64, "c"), (8, "a")], ids=["few bits", "many", "baseline"]
)
def test_a_separated_level_gets_no_ordinary_estimate(bits, level):
    frame = table().assign(ward=np.resize(list("abcbaca"), 6000))
    result = fit(frame.assign(y=frame.y * (frame.ward != level)), bits)
    assert not result["converged"] or "ward=c" in result["details"]["unidentified"]
    assert by_name(result, "p")["ward=c"] is None


@pytest.mark.parametrize(
    "values", [("b", "a"), ("a", "b"), (1, 0), (0, 1)], ids=["level", "baseline", "flag", "flag's zero"]
)
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.slow
def test_a_level_is_named_while_noise_could_explain_its_few_events(values, label):
    frame = table()
    is_rare, events = frame.index < 600, frame.x / 2 - 4 > np.random.default_rng(2).logistic(size=6000)
    frame = frame.assign(
        ward=np.where(is_rare, *values), y=1 * (events.mask(is_rare, frame.index < 6) == label)
    )
    results = [fit(frame, 3, seed) for seed in range(5)]
    assert all(result["details"]["unidentified"] for result in results if result["converged"])
    assert any(result["converged"] for result in results)
    clear = fit(frame, 32)
    assert clear["converged"] and not clear["details"]["unidentified"]


@pytest.mark.parametrize("bits", [8, 64])
@pytest.mark.slow
def test_separated_data_are_told_of_l2_and_not_of_more_rows(bits):
    frame = table(3000).assign(y=lambda rows: 1 * (rows.u + rows.x > 0.005))
    reason = fit(frame, bits)["reason"]
    assert "`l2` is the remedy" in reason
    assert not re.search(r"\d rows|`bits=", reason)
    assert fit(frame, bits, l2=10)["converged"]


@pytest.mark.parametrize(
    ("number", "seed"),
    [(149, 149), (493, 493), (2321, 2321), (650, 2), (1484, 2), (4249, 2), (4947, 1), (7839, 1), (12953, 2)],
)
@pytest.mark.slow
def test_far_rows_that_noise_has_mislabelled_move_no_coefficient_past_its_errors(number, seed):
    """In these runs the far rows' messages hide their labels, and so put an estimate many errors away."""
    sites = draw_table(number).sites()
    exact, noisy = (
        run_job(Job(options, TableSpec("label", as_is=("*",)), seed), transport_to(map(pd.DataFrame, sites)))
        for options in (Options("pooled"), Options("score", 8))
    )
    gaps = [
        (value - by_name(exact)[name]) / by_name(noisy, "std_error")[name]
        for name, value in by_name(noisy).items()
    ]
    assert not noisy["converged"] or np.abs(gaps).max() < 5


def test_a_far_row_does_not_pass_for_a_typical_one(monkeypatch):
    """Its p(1 − p) is ¼ and it carries its column, while the other rows' is about 0.01."""
    frame, seen = table(20_000), []
    frame["y"] = 1 * (np.random.default_rng(3).logistic(size=len(frame)) < -4.6)
    frame.loc[[7, 9], ["x", "y"]] = [[9999, 0], [9999, 1]]
    monkeypatch.setattr(estimator, "judge", lambda *given: seen.append(given[0]) or judge(*given))
    fit(frame, 64)
    assert seen[0].label_variance == pytest.approx(frame.y.mean(), rel=0.2)


@pytest.mark.parametrize("seed", [18, 34])
@pytest.mark.slow
def test_a_far_row_of_a_large_table_is_judged_by_the_code_that_it_met(seed):
    """Late rounds are planned for the rows that have yet to speak, so their code shows nothing of it."""
    random = np.random.default_rng(0)
    features = random.normal(size=(150_000, 16))
    labels = 1 * (random.logistic(size=150_000) < features[:, :2] @ [0.6, 0.3])
    features[labels.argmin(), 0] = 99_999
    sites = list(zip(np.split(features, 2), np.split(labels, 2), strict=True))
    exact = bitlogit.fit(sites).coefficients["x1"]
    with suppress(bitlogit.NotConvergedError):
        noisy = bitlogit.fit(sites, bits=8, seed=seed).coefficients["x1"]
        assert abs(noisy.estimate - exact.estimate) < 5 * noisy.std_error


def test_variances_that_rounding_has_swamped_are_a_failure_and_no_broken_protocol(monkeypatch):
    covariances = Objective.covariances

    def swamped(*given):
        noise, sampling = covariances(*given)
        return -1e-9 * noise, sampling

    monkeypatch.setattr(Objective, "covariances", swamped)
    assert "Hessian became singular" in fit(table())["reason"]
