import gc
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bitlogit
from bitlogit.arrays import sigmoid
from bitlogit.data.readers.columns import Column
from bitlogit.sklearn import BitlogitClassifier
from data.support import patients

GENERATOR = np.random.default_rng(0)
FEATURES = GENERATOR.standard_normal((600, 2)) * [1, 20]
LABELS = (GENERATOR.random(600) < sigmoid(FEATURES[:, 0] + 0.5)).astype(int)
TABLE = pd.DataFrame({"x1": FEATURES[:, 0], "x2": FEATURES[:, 1], "label": LABELS})
CLINIC = TABLE.assign(ward=GENERATOR.choice(["east", "west"], 600), label=np.where(LABELS, "ill", "well"))


def estimates(result):
    return [coefficient.estimate for coefficient in result.coefficients.values()]


def test_importing_the_package_does_not_import_numpy():
    subprocess.run(
        [sys.executable, "-c", "import bitlogit, sys; assert 'numpy' not in sys.modules"], check=True
    )
    assert all(getattr(bitlogit, name) for name in bitlogit.__all__)


def test_every_kind_of_site_gives_the_same_fit(tmp_path):
    TABLE[:300].to_csv(tmp_path / "first.csv", index=False)
    second = (FEATURES[300:], LABELS[300:])
    expected = estimates(bitlogit.fit([(FEATURES[:300], LABELS[:300]), second]))
    pair = (TABLE[:300][["x1", "x2"]], TABLE.label[:300])
    for first in (TABLE[:300], TABLE[:300].to_dict("list"), pair, tmp_path / "first.csv"):
        assert estimates(bitlogit.fit([first, second])) == pytest.approx(expected, abs=1e-6)


def test_options_reach_the_fit():
    steps = []
    result = bitlogit.fit({"north": CLINIC}, positive="ill", ignore="x2", l2=3, seed=5, progress=steps.append)
    assert list(result.coefficients) == ["intercept", "x1", "ward=west"]
    assert result.coefficients["x1"].ci_low > 0
    assert (result.raw["sites"][0]["name"], result.raw["job"]["seed"], steps[-1].done) == ("north", 5, 1)


def test_a_saved_result_predicts_and_prints_alike(tmp_path):
    result = bitlogit.fit([CLINIC[:300], CLINIC[300:]], positive="ill")
    result.save(tmp_path / "result.json")
    loaded, rows = bitlogit.load(tmp_path), CLINIC.drop(columns="label")
    logits = np.column_stack([np.ones(600), FEATURES, CLINIC.ward == "west"]) @ estimates(result)
    assert loaded.predict_proba(rows) == pytest.approx(sigmoid(logits), abs=1e-6)
    assert loaded.summary() == result.summary()
    assert re.search(f"x1 +{result.coefficients['x1'].estimate:.2f} ", result.summary())


def test_missing_cells_of_a_data_frame_drop_their_rows():
    gaps = CLINIC.convert_dtypes().astype({"ward": "category"})
    gaps.loc[0, "x1"] = gaps.loc[1, "ward"] = gaps.loc[2, "label"] = None
    result = bitlogit.fit([gaps], positive="ill")
    assert estimates(result) == pytest.approx(estimates(bitlogit.fit([CLINIC[3:]], positive="ill")), abs=2e-3)
    assert np.flatnonzero(np.isnan(result.predict_proba(gaps))).tolist() == [0, 1]


def test_a_run_that_did_not_converge_never_passes_silently(tmp_path):
    with pytest.raises(bitlogit.NotConvergedError, match="separation by x1") as raised:
        bitlogit.fit([(FEATURES, FEATURES[:, 0] > 0)])
    result = pickle.loads(pickle.dumps(raised.value)).result
    assert "NOT CONVERGED" in result.summary()
    with pytest.raises(bitlogit.NotConvergedError):
        result.predict_proba(FEATURES)
    result.save(tmp_path / "result.json")
    with pytest.warns(UserWarning, match="didn't converge"):
        bitlogit.load(tmp_path / "result.json")


@pytest.mark.parametrize(
    ("sites", "message"),
    [
        (TABLE, "must be a list"),
        ([], "number of sites"),
        ((FEATURES, LABELS), "site-1: A site must be"),
        ([(FEATURES[:, 0], LABELS)], "must be .rows, columns."),
        ([(FEATURES, LABELS[:5])], "one length"),
        ([(TABLE, LABELS)], 'have a column "label"'),
        ([TABLE[["x1", "x1", "label"]]], "one name"),
        (["no-such-file.csv"], "doesn't exist"),
    ],
)
def test_bad_sites_are_refused_with_the_cause(sites, message):
    with pytest.raises(bitlogit.InputError, match=message):
        bitlogit.fit(sites)


@pytest.mark.parametrize(
    ("stored", "message"), [([1], "not a run's result"), ({"format": 99}, "later release")]
)
def test_load_refuses_what_it_cannot_read(tmp_path, stored, message):
    (tmp_path / "result.json").write_text(json.dumps(stored))
    with pytest.raises(bitlogit.InputError, match=message):
        bitlogit.load(tmp_path)


def test_simulate_has_the_defaults_of_the_command():
    result = bitlogit.simulate(rows=20_000)
    assert (result.raw["scheme"], len(result.coefficients)) == ("grouped", 28)
    assert result.traffic.message_bits == 8 * 20_000


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_the_classifier_passes_scikit_learns_checks():
    check_estimator(BitlogitClassifier())


def test_the_classifier_matches_logistic_regression_in_a_pipeline():
    ours = make_pipeline(StandardScaler(), BitlogitClassifier(l2=10))
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, tol=1e-10)).fit(FEATURES, CLINIC.label)
    ours.fit(FEATURES, CLINIC.label, bitlogitclassifier__sites=CLINIC.ward)
    assert ours.predict_proba(FEATURES) == pytest.approx(theirs.predict_proba(FEATURES), abs=1e-3)
    assert [site["name"] for site in ours[-1].result_.raw["sites"]] == ["east", "west"]


def test_the_classifier_warns_of_separation():
    with pytest.warns(ConvergenceWarning, match="separation"):
        BitlogitClassifier(l2=0).fit(FEATURES, FEATURES[:, 0] > 0)


@pytest.mark.parametrize("bits", [None, 16])
def test_a_fit_lets_its_tables_go_without_the_garbage_collector(tmp_path, bits):
    patients(2000, 1).to_csv(tmp_path / "a.csv", index=False)
    gc.collect()
    gc.disable()
    try:
        before = sum(isinstance(each, Column) for each in gc.get_objects())
        bitlogit.fit([tmp_path / "a.csv"], "y", bits=bits, seed=1)
        assert sum(isinstance(each, Column) for each in gc.get_objects()) == before
    finally:
        gc.enable()
