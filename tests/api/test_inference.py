"""What an analyst does with fits: tests, comparisons, data frames and notebooks."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import bitlogit
from bitlogit.sklearn import BitlogitClassifier
from bitlogit_cli.main import main
from data.support import patients

SITES = {"a": patients(700, seed=1), "b": patients(500, seed=2)}
POOLED = pd.concat(SITES.values(), ignore_index=True)
SMALL, LARGE = "y ~ age + dose", "y ~ age * dose + ward"


@pytest.fixture(scope="module")
def fits():
    return {formula: bitlogit.fit(SITES, formula=formula) for formula in (SMALL, LARGE)}


def exact(formula):
    return smf.logit(formula, POOLED).fit(disp=0)


def test_likelihoods_covariance_and_joint_tests_are_those_of_statsmodels(fits):
    ours, theirs = fits[LARGE], exact(LARGE)
    found = [ours.log_likelihood, ours.null_log_likelihood, ours.deviance, ours.aic, ours.bic]
    assert found == pytest.approx(
        [theirs.llf, theirs.llnull, -2 * theirs.llf, theirs.aic, theirs.bic], abs=0.01
    )
    names = [name.replace("=", "[T.") + "]" * ("=" in name) for name in ours.coefficients]
    names[0] = "Intercept"
    errors = theirs.bse[names].to_numpy()
    assert (
        np.abs((ours.covariance - theirs.cov_params().loc[names, names]) / np.outer(errors, errors)).max(
            axis=None
        )
        < 0.02
    )
    table = theirs.wald_test_terms(scalar=True).table.drop("Intercept")
    assert {test["term"]: test["df"] for test in ours.wald_tests} == table.df_constraint.to_dict()
    for test in ours.wald_tests:
        assert test["statistic"] == pytest.approx(table.statistic[test["term"]], rel=0.02, abs=0.02)
        assert test["p"] == pytest.approx(table.pvalue[test["term"]], abs=0.01)


def test_compare_gives_the_likelihood_ratio_test_in_either_order_and_on_the_command_line(
    fits, tmp_path, capsys
):
    test = bitlogit.compare(fits[SMALL], fits[LARGE])
    assert test.to_frame()["parameters"].diff()["larger"] == test.df
    assert f"on {test.df} df" in test._repr_html_()
    assert (test.statistic, test.df) == (
        pytest.approx(2 * (exact(LARGE).llf - exact(SMALL).llf), abs=0.02),
        3,
    )
    paths = [tmp_path / f"{name}.json" for name in ("large", "small")]
    for formula, path in zip((LARGE, SMALL), paths, strict=True):
        fits[formula].save(path)
    assert main(["compare", *map(str, paths), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["statistic"], printed["df"], printed["p"]) == (test.statistic, 3, test.p)


def test_models_of_different_rows_are_refused_with_a_remedy_that_works():
    gappy = SITES | {"a": SITES["a"].assign(cost=SITES["a"].cost.mask(SITES["a"].index < 9))}
    large = bitlogit.fit(gappy, formula=f"{SMALL} + cost")
    with pytest.raises(bitlogit.InputError, match=r'different rows \(1,200 and 1,191\).*`complete="cost"`'):
        bitlogit.compare(bitlogit.fit(gappy, formula=SMALL), large)
    assert bitlogit.compare(bitlogit.fit(gappy, formula=SMALL, complete="cost"), large).df == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "y ~ age + ward"}, "special case"),
        ({"formula": SMALL}, "special case"),
        ({"formula": LARGE, "l2": 1}, "penalised"),
        ({"formula": LARGE, "robust": True}, "Wald"),
        ({"formula": LARGE, "bits": 32}, "no likelihood"),
    ],
)
def test_a_test_that_would_not_hold_is_refused(fits, options, cause):
    with pytest.raises(bitlogit.InputError, match=cause):
        bitlogit.compare(fits[SMALL], bitlogit.fit(SITES, **options))


def test_results_become_data_frames_and_show_in_a_notebook_as_text():
    sites = [site.rename(columns={"age": "<b>age"}) for site in SITES.values()]
    fit = bitlogit.fit(sites, "y")
    cohort, scores = bitlogit.describe(sites, "y"), bitlogit.validate(fit, sites)
    assert fit.to_frame().loc["dose", "odds_ratio_low"] == fit.coefficients["dose"].odds_ratio_low
    overall = cohort.to_frame().query("site.isna() and `class` == 'all' and column == 'dose'")
    assert overall["mean"].item() == pytest.approx(POOLED.dose.mean(), abs=0.01)
    assert scores.to_frame().log_loss["all sites"] == pytest.approx(-fit.log_likelihood / 1200, abs=1e-4)
    for result in (fit, cohort):
        assert "&lt;b&gt;age" in result._repr_html_() and "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"colums": ["age"]}, TypeError, "no keyword 'colums'"),
        ({"columns": []}, ValueError, "`columns` is empty"),
        ({"bits": 0}, ValueError, "`bits` is 0"),
    ],
)
def test_a_wrong_keyword_is_named_as_a_keyword(options, error, cause):
    with pytest.raises(error, match=cause):
        bitlogit.fit(SITES, "y", **options)


@pytest.mark.filterwarnings("error")
def test_the_classifier_keeps_names_and_counts_a_weight_as_repeats():
    features, weights = POOLED[["age", "dose"]], POOLED.index.to_numpy() % 3
    weighted = BitlogitClassifier().fit(features, POOLED.y, sample_weight=weights)
    repeats = POOLED.index.repeat(weights)
    repeated = BitlogitClassifier().fit(features.loc[repeats], POOLED.y[repeats]).result_.to_frame()
    assert (
        list(weighted.result_.coefficients)
        == ["intercept", *weighted.feature_names_in_]
        == list(repeated.index)
    )
    assert (
        np.abs((weighted.result_.to_frame().estimate - repeated.estimate) / repeated.std_error).max() < 0.02
    )
