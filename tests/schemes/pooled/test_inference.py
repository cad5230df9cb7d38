"""The options of `pooled` against statsmodels, and Firth's correction against its definition."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

import bitlogit
from bitlogit.schemes import first_look

pytestmark = pytest.mark.filterwarnings("ignore:cov_type not fully supported")


def table(rows=1500):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame({"u": generator.normal(50, 10, rows), "v": generator.standard_normal(rows)})
    frame["ward"], frame["family"] = generator.choice(list("abc"), rows), np.arange(rows) // 10
    frame["exposure"], frame["copies"] = generator.normal(1, 0.7, rows), generator.integers(1, 6, rows)
    frame["sampling"], frame["tries"] = generator.lognormal(-6, 1, rows), generator.integers(1, 30, rows)
    shared = generator.standard_normal(rows)[frame.family]
    chances = expit((frame.u - 55) / 15 + frame.v * shared + shared + (frame.ward == "b"))
    return frame.assign(y=generator.binomial(1, chances), wins=generator.binomial(frame.tries, chances))


FRAME = table()
SITES = [FRAME[:400], FRAME[400:]]
MATRIX = np.column_stack([np.ones(len(FRAME)), FRAME.u, FRAME.v, FRAME.ward == "b", FRAME.ward == "c"])
COUNTS = np.column_stack([FRAME.wins, FRAME.tries - FRAME.wins])
MODEL = "y ~ u + v + ward"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.family}}
CASES = {
    "plain": ({}, {}, {}),
    "weights": ({"weights": "copies"}, {"freq_weights": FRAME.copies}, {}),
    "offset": ({"offset": "exposure"}, {"offset": FRAME.exposure}, {}),
    "trials": ({"formula": "wins ~ u + v + ward", "trials": "tries"}, {"endog": COUNTS}, {}),
    "no intercept": ({"formula": "y ~ u + v - 1"}, {"exog": MATRIX[:, 1:3]}, {}),
    "robust": ({"robust": True}, {}, {"cov_type": "HC0"}),
    "sampling weights": (
        {"robust": True, "weights": "sampling"},
        {"var_weights": FRAME.sampling},
        {"cov_type": "HC0"},
    ),
    "clusters": ({"cluster": "family"}, {}, CLUSTERED),
    "clustered trials": (
        {"formula": "wins ~ u + v + ward", "trials": "tries", "cluster": "family"},
        {"endog": COUNTS},
        CLUSTERED,
    ),
}


def figures(result):
    return np.array([(entry["estimate"], entry["std_error"]) for entry in result["coefficients"]]).T


def assert_close(estimates, errors, exact, exact_errors, tolerance=0.01):
    assert np.abs((estimates - exact) / exact_errors).max() < tolerance
    assert np.abs(errors / exact_errors - 1).max() < tolerance


@pytest.mark.parametrize("case", CASES)
def test_it_matches_statsmodels(case):
    options, model, fitting = CASES[case]
    exact = GLM(**{"endog": FRAME.y, "exog": MATRIX, "family": Binomial()} | model).fit(tol=1e-13, **fitting)
    result = bitlogit.fit(SITES, **{"formula": MODEL} | options).raw
    assert_close(*figures(result), np.asarray(exact.params), np.asarray(exact.bse))
    if case != "sampling weights":
        assert result["log_likelihood"] == pytest.approx(exact.llf, abs=0.01)
        assert result["null_log_likelihood"] == pytest.approx(exact.llnull, abs=0.01)
        assert result["deviance"] == pytest.approx(exact.deviance, abs=0.02)
        assert result["bic"] == pytest.approx(exact.bic_llf, abs=0.02)


def test_few_clusters_get_a_warning_and_one_is_refused():
    with pytest.warns(UserWarning, match="only 3 clusters"):
        bitlogit.fit([FRAME], formula="y ~ u", cluster="ward")
    with pytest.raises(bitlogit.InputError, match="one cluster"):
        bitlogit.fit([FRAME.assign(family=1)], formula="y ~ u", cluster="family")


@pytest.mark.parametrize("labels", ["as drawn", "a separated level", "all separated"])
def test_firths_fit_maximises_the_likelihood_under_jeffreys_prior(labels):
    frame, matrix = FRAME[:80], MATRIX[:80]
    y = {
        "as drawn": frame.y,
        "a separated level": frame.y * (frame.ward != "c"),
        "all separated": 1 * (frame.v > 0),
    }
    signs, whitening = 2 * y[labels].to_numpy() - 1, np.linalg.inv(np.linalg.qr(matrix, mode="r"))

    def information(theta):
        return matrix.T * expit(matrix @ theta) * expit(-matrix @ theta) @ matrix

    def loss(white):
        theta = whitening @ white
        return np.logaddexp(0, -signs * (matrix @ theta)).sum() - np.linalg.slogdet(information(theta))[1] / 2

    theta = whitening @ minimize(loss, np.zeros(5), method="BFGS", jac="3-point", tol=1e-9).x
    frame = frame.assign(y=y[labels])
    result = bitlogit.fit([frame[:30], frame[30:]], formula=MODEL, firth=True).raw
    assert_close(*figures(result), theta, np.sqrt(np.diag(np.linalg.inv(information(theta)))))


def own_figures(site):
    return np.array([site["estimates"][1:], site["std_errors"][1:]], float)


def test_each_site_has_its_own_estimates_where_its_rows_give_any():
    lacking = FRAME[:400].query("ward != 'c'").assign(y=lambda frame: frame.y * (frame.ward == "a"))
    first, second = bitlogit.fit([lacking, FRAME[400:]], formula=MODEL).raw["sites"]
    exact = GLM(FRAME.y[400:], MATRIX[400:], Binomial()).fit()
    assert_close(*own_figures(second), exact.params[1:], exact.bse[1:])
    rows = lacking.query("ward == 'a'").index
    exact = GLM(FRAME.y[rows], MATRIX[rows, :3], Binomial()).fit()
    assert_close(*own_figures(first)[:, :2], exact.params[1:], exact.bse[1:])
    assert first["estimates"][3:] == [None, None]


def test_a_large_site_has_its_estimates_from_one_newton_step(monkeypatch):
    monkeypatch.setattr(first_look, "CHEAP_PRODUCTS", 1)
    result = bitlogit.fit(SITES, formula=MODEL).raw
    model, pooled = GLM(FRAME.y[400:], MATRIX[400:], Binomial()), figures(result)[0]
    covariance = np.linalg.inv(-model.hessian(pooled))
    stepped = pooled + covariance @ model.score(pooled)
    assert result["details"]["one_step_sites"] == [0, 1]
    assert_close(*own_figures(result["sites"][1]), stepped[1:], np.sqrt(np.diag(covariance))[1:], 0.02)
