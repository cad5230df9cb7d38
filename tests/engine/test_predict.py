"""The table of coefficients and the predictions, against statsmodels and scikit-learn."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from bitlogit.engine.coefficients import write_csv
from bitlogit.engine.predict import apply_model
from bitlogit_cli.main import main
from bitlogit_cli.showing import show
from data.support import (
    assert_pooled_fit,
    by_name,
    dummies,
    fit,
    patients,
    save,
    shard_of,
    statsmodels_fit,
    with_cell,
)

A, B = patients(seed=1), patients(seed=2)


@pytest.fixture(scope="module")
def result():
    return fit(A, B)


@pytest.fixture
def predict(result, tmp_path, capsys):
    def run(table, *options, model=result):
        save(tmp_path, json.dumps(model), "result.json")
        status = main(["predict", str(tmp_path), str(save(tmp_path, table)), *map(str, options)])
        return status, *capsys.readouterr()

    return run


def test_the_csv_holds_what_statsmodels_reports(result, tmp_path):
    write_csv(result, tmp_path / "out.csv")
    expected = statsmodels_fit(A, B)
    found = pd.read_csv(tmp_path / "out.csv", index_col="name").loc[expected.params.index]
    np.testing.assert_allclose(found.z, expected.tvalues, rtol=0.01, atol=0.01)
    np.testing.assert_allclose(found.p, expected.pvalues, atol=0.01)
    assert np.all(
        0.03 * expected.bse > np.abs(found[["ci_low", "ci_high"]].to_numpy() - expected.conf_int()).T
    )
    odds = found[["odds_ratio", "odds_ratio_low", "odds_ratio_high"]]
    np.testing.assert_allclose(odds, np.exp(found[["estimate", "ci_low", "ci_high"]]))


def test_columns_and_ignore_choose_the_model():
    kept = [site[["age", "ward", "y"]] for site in (A, B)]
    assert_pooled_fit(fit(A, B.drop(columns="cost"), columns=("WARD", "age")), *kept)
    assert_pooled_fit(fit(A, B.drop(columns="cost"), ignore=("dose", "cost")), *kept)


def test_l2_is_the_inverse_of_scikit_learns_c():
    pooled, result = pd.concat([A, B]), fit(A, B, l2=200)
    model = LogisticRegression(C=1 / 200, solver="newton-cholesky", tol=1e-10).fit(dummies(pooled), pooled.y)
    expected = dict(zip(model.feature_names_in_, model.coef_[0], strict=True), intercept=model.intercept_[0])
    for name, estimate in by_name(result).items():
        assert abs(estimate - expected[name]) < 0.01 * by_name(result, "std_error")[name]


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(tmp_path, capsys):
    result = fit(A.rename(columns={"age": "=1+1", "dose": "\x1b[2J[red]", "cost": 'x"); DROP TABLE t; --'}))
    show(result, False)
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert "\\x1b[2J[red]" in shown
    assert "y is 1 (the positive value)" in shown
    write_csv(result, tmp_path / "out.csv")
    names = [row[0] for row in csv.reader((tmp_path / "out.csv").read_text().splitlines())]
    assert (names[2], names[-1]) == ("'=1+1", 'x"); DROP TABLE t; --')


def test_the_shipped_sample_gives_the_pooled_fit():
    paths = sorted((Path(__file__).parents[2] / "examples" / "flights").glob("*.csv"))
    frames = [pd.read_csv(path).rename(columns={"late": "y"}) for path in paths]
    assert_pooled_fit(fit(*paths, label="late"), *frames)


def test_predictions_line_up_with_the_rows(predict):
    new = patients(200, seed=3)
    gappy = with_cell(with_cell(new, 3, "age", None), 4, "y", None)
    gappy.loc[3, "ward"], gappy.loc[9] = "annex", None
    status, out, err = predict(gappy[gappy.columns[::-1]].assign(other=None))
    found = pd.read_csv(io.StringIO(out)).probability
    expected = statsmodels_fit(A, B).predict(dummies(new).assign(intercept=1.0))
    np.testing.assert_allclose(found, expected.mask(new.index.isin([3, 9])), atol=1e-3)
    assert status == 0
    assert "On 197 labelled rows: log-loss" in err


def test_log_loss_and_auc_match_scikit_learn_with_ties(predict):
    tied = A.assign(age=50, dose=A.dose.round(), cost=900)
    figures = json.loads(predict(tied.assign(y=tied.y.map({0: "no", 1: "yes"})), "--json")[1])
    assert figures["log_loss"] == pytest.approx(log_loss(tied.y, figures["probabilities"]))
    assert figures["auc"] == pytest.approx(roc_auc_score(tied.y, figures["probabilities"]))


@pytest.mark.parametrize("table", [A.drop(columns="y"), A.assign(y=None), A.assign(y=A.y + 1), A.head(0)])
def test_predict_needs_no_label(predict, table):
    status, out, err = predict(table)
    assert (status, len(out.splitlines())) == (0, 1 + len(table))
    assert "labelled rows" not in err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (with_cell(A, 7, "ward", "annex"), 'line 9: "ward" is "annex", a level that the model never saw'),
        (A.drop(columns="age"), 'no column "age"'),
        (A.assign(age="old"), 'line 2: "age" has "old"'),
    ],
)
def test_predict_refuses_a_table_that_the_model_does_not_fit(predict, tmp_path, table, message):
    status, _, err = predict(table, "--out", tmp_path / "out.csv")
    assert status == 2
    assert message in err
    assert not (tmp_path / "out.csv").exists()


def test_predict_overwrites_nothing_and_trusts_no_other_result(predict, result, tmp_path):
    assert predict(A, "--out", tmp_path / "site.csv")[0] == 2
    assert (tmp_path / "site.csv").read_text() == A.to_csv(index=False)
    assert [predict(A, model=model)[0] for model in ([], {"format": 1}, result | {"format": 99})] == [2, 2, 2]
    assert predict(A, model=result | {"converged": False})[0] == 3


def test_a_result_of_release_0_1_predicts_as_it_did():
    """It read a Parquet file's digit categories as numbers, its times as levels, and durations in ticks."""
    numbers = {"levels": [], "centre": 2.0, "scale": 1.0, "constant": False}
    text = {"centre": 0.0, "scale": 1.0, "constant": False}
    old = {
        "format": 1,
        "job": {
            "data": {"label": "y", "positive": None, "categorical": [], "encoding": "utf-8", "decimal": None}
        },
        "model": {
            "terms": [
                {"name": "intercept", **numbers},
                {"name": "day", "levels": ["2020-01-01 00:00:00+00", "2020-01-02 03:25:00+00"], **text},
                {"name": "stay", **numbers},
                {"name": "country", "levels": ["BW", "ZA"], **text},
            ],
            "values": ["0", "1"],
        },
        "coefficients": [{"estimate": estimate} for estimate in (-1.0, 0.5, 2.0, 0.001, None)],
    }
    table = pd.DataFrame(
        {
            "intercept": pd.Categorical(["3", "1", "1"]),
            "day": pd.to_datetime(["2020-01-01 00:00", "2020-01-02 03:25", "2020-01-01 00:00"], utc=True),
            "stay": np.array([0, 1000, 0], "timedelta64[ms]"),
            "country": ["BW", "ZA", "NA"],
        }
    )
    np.testing.assert_allclose(apply_model(old, shard_of(table)).logits, [0.5, 2.5, np.nan])


def test_the_site_is_the_files_name_unless_it_is_given(predict):
    model = fit(A, B, formula="y ~ dose + site")
    assert predict(A, model=model)[0] == 2  # site.csv names none of the model's
    at_a, at_b = (json.loads(predict(A, "--json", "--site", f"site-{x}", model=model)[1]) for x in "ab")
    gaps = logit(at_b["probabilities"]) - logit(at_a["probabilities"])
    np.testing.assert_allclose(gaps, by_name(model)["site=site-b"])
