"""A saved model's scores from sums, against scikit-learn and statsmodels on the pooled rows."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn import metrics

from bitlogit.arrays import sigmoid
from bitlogit.data.spec import TableSpec
from bitlogit.engine.job import Job
from bitlogit.engine.policy import LOCAL, Policy
from bitlogit.engine.validate import validate_job
from bitlogit.engine.validate_sums import PerformanceQuery
from bitlogit.errors import InputError
from bitlogit.protocol import Kind
from bitlogit.report.sections import text_of
from bitlogit.schemes.options import Options
from data.support import by_name, dummies, patients, with_cell
from engine.guarded import Study

SITES = [patients(rows, seed) for seed, rows in enumerate((150, 300, 2500), 1)]
SITES[1] = SITES[1].assign(dose=2 * SITES[1].dose + 1)  # so that the model is miscalibrated there


def validate(study, model, **settings):
    return json.loads(json.dumps(study.run(validate_job(model, **settings)), allow_nan=False))


def assert_scores(part, model, frame, weights=None):
    estimates = pd.Series(by_name(model))
    logits = (dummies(frame).assign(intercept=1.0)[estimates.index] @ estimates).round(10).to_numpy()
    y, weights = frame.y.to_numpy(), np.ones(len(frame)) if weights is None else weights
    assert (part["rows"], part["events"]) == (len(frame), y @ weights)
    assert part["log_loss"] == pytest.approx(
        metrics.log_loss(y, sigmoid(logits), sample_weight=weights), rel=1e-6
    )
    assert part["brier"] == pytest.approx(np.average((sigmoid(logits) - y) ** 2, weights=weights), rel=1e-6)
    auc = metrics.roc_auc_score(y, logits, sample_weight=weights)
    assert part["auc"] == pytest.approx(auc, abs=0.002 if "sites" in part else 1e-9)
    line, family = part["calibration"], sm.families.Binomial()
    fits = [
        sm.GLM(y, sm.add_constant(logits), family, freq_weights=weights).fit(),
        sm.GLM(y, np.ones(len(y)), family, offset=logits, freq_weights=weights).fit(),
    ]
    expected = [pair for fit in fits for pair in zip(fit.params, fit.bse, strict=True)]
    for name, (estimate, error) in zip(("intercept", "slope", "in_the_large"), expected, strict=True):
        assert line[name] == pytest.approx(estimate, abs=0.01 * error)
        assert line[f"{name}_std_error"] == pytest.approx(error, rel=0.01)
    bins = pd.DataFrame(line["bins"])
    assert bins.predicted.is_monotonic_increasing and bins.rows.sum() == pytest.approx(weights.sum())
    assert bins.rows @ bins.observed == pytest.approx(y @ weights)
    assert bins.rows @ bins.predicted == pytest.approx(sigmoid(logits) @ weights, rel=0.01)
    assert part["roc"][0] == [0, 0] and part["roc"][-1] == [1, 1]
    assert np.trapezoid(*np.array(part["roc"]).T[::-1]) == pytest.approx(auc, abs=0.01)


@pytest.mark.parametrize("formula", ["y ~ age + ward + dose", "y ~ ward"])
@pytest.mark.parametrize("policy", [Policy(), LOCAL])
def test_the_scores_match_those_of_the_pooled_rows(formula, policy):
    model = Study(patients()).fit(formula)
    result = validate(Study(*SITES, policy=policy), model)
    assert_scores(result, model, pd.concat(SITES))
    for site, frame in zip(result["sites"], SITES, strict=True):
        assert_scores(site, model, frame)
    assert f"{result['auc']:.3f}" in text_of(result)


def test_a_site_that_a_fit_left_out_validates_it():
    study = Study(*SITES)
    model = study.fit("y ~ age + ward", leave_out=("b",))
    result = validate(study, model, leave_out=("a", "c"))
    assert_scores(result, model, SITES[1])
    assert result["sites"][0]["auc"] is None and "Overall" in text_of(result)


def test_weights_count_as_rows():
    frames = [frame.assign(w=1 + frame.index % 3) for frame in SITES[:2]]
    model = Study(*frames).fit("y ~ age + ward", weights="w")
    pooled = pd.concat(frames)
    assert_scores(validate(Study(*frames), model), model, pooled, pooled.w.to_numpy())


def test_sampling_weights_give_sandwich_errors():
    frames = [frame.assign(w=10.0 + 20 * (frame.index % 3)) for frame in SITES[:2]]
    spec = TableSpec(formula="y ~ age", weights="w")
    model = Study(*frames).run(Job(Options("pooled", robust=True), spec, 0))
    result = validate(Study(*frames), model)
    for part, frame in zip([result, *result["sites"]], [pd.concat(frames), *frames], strict=True):
        logits = sm.add_constant(by_name(model)["intercept"] + by_name(model)["age"] * frame.age.to_numpy())
        line = sm.GLM(frame.y.to_numpy(), logits, sm.families.Binomial(), var_weights=frame.w.to_numpy())
        errors = [part["calibration"][f"{name}_std_error"] for name in ("intercept", "slope")]
        assert errors == pytest.approx(line.fit(cov_type="HC0").bse, rel=0.01)
    assert model["sites"][0]["std_errors"] == [None, None] and model["sites"][0]["estimates"][1]
    assert "Weighted events" in text_of(result)


def test_no_group_is_under_the_node_s_floor_whatever_is_asked():
    model, study = Study(patients()).fit(), Study(SITES[0], policy=Policy(min_cell=7))
    validate(study, model)
    assert study.requests[1].budget.kind is Kind.SUMS and study.requests[1].state["min_cell"] == 1
    answer = PerformanceQuery(np.empty(0)).read(study.frames[1].payload, 0, 0)
    sizes = [size for _, size, _ in (*answer.negative, *answer.positive)]
    assert min(sizes) == 7 and sum(sizes) == 150


def test_rows_that_the_model_can_t_score_are_counted():
    model = Study(patients()).fit()
    frame = with_cell(with_cell(SITES[1], [0, 1, 2, 3], "ward", "annex"), 9, "ward", "lone")
    result = validate(Study(frame), model)
    assert (result["sites"][0]["dropped"], result["sites"][0]["withheld"]) == (4, 1)
    assert_scores(result, model, SITES[1].drop([0, 1, 2, 3, 9]))


def test_what_one_class_or_a_constant_leaves_undefined_is_none():
    result = validate(Study(SITES[0].assign(y=0), SITES[1].assign(age=50)), Study(patients()).fit("y ~ age"))
    one_class, constant = result["sites"]
    assert (
        one_class["auc"]
        is one_class["calibration"]["slope"]
        is one_class["calibration"]["in_the_large"]
        is None
    )
    assert constant["auc"] == 0.5 and constant["calibration"]["slope"] is None
    assert result["calibration"]["slope"] is not None and "Overall" in text_of(result)


def test_a_site_that_is_lost_on_the_way_is_left_out_of_every_figure():
    class Losing(Study):
        def ask(self, request):
            if len(self.requests) == 3:
                self.lost.add(2)
            return super().ask(request)

    model = Study(patients()).fit()
    result = validate(Losing(*SITES), model)
    assert_scores(result, model, pd.concat(SITES[:2]))
    assert "c was lost" in result["warnings"][0]


def test_only_a_fit_can_be_validated():
    with pytest.raises(InputError, match="no model"):
        validate_job({"kind": "describe"})


def test_a_clustered_model_gets_no_errors_that_take_rows_as_independent():
    frames = [frame.assign(family=frame.index // 4) for frame in SITES[:2]]
    result = validate(Study(*frames), Study(*frames).fit("y ~ age", cluster="family"))
    for line in (part["calibration"] for part in (result, *result["sites"])):
        assert line["slope"] > 0 and line["slope_std_error"] is None
