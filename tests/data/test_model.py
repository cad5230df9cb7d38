"""From tables to a model: declared types, scales, names, and the columns of weights and the like."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from bitlogit.data.readers.memory import TableInMemory
from bitlogit.data.saved import saved_model
from bitlogit.data.shard import TableShard
from bitlogit.data.spec import TableSpec
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.predict import predict
from bitlogit.errors import InputError
from data.support import assert_pooled_fit, by_name, dummies, fit, patients, shard_of, surveyed, with_cell

A, B = patients(seed=1), patients(400, seed=2)


def declared(frame, order):
    return frame.astype({"ward": pd.CategoricalDtype(order)})


@pytest.mark.parametrize(
    ("sites", "levels"),
    [
        ([declared(A, ["west", "unused", "north", "east"]), B], ("west", "north", "east")),
        ([A, declared(B, ["north", "west", "east"])], ("north", "west", "east")),
        (
            [declared(A[A.ward != "north"], ["west", "east"]), declared(B, ["west", "north", "east"])],
            ("west", "north", "east"),
        ),
        (
            [site.astype({"ward": "category"}) for site in (A[A.ward != "east"], B[B.ward == "east"])],
            ("east", "north", "west"),
        ),
    ],
)
def test_a_declared_order_of_levels_reaches_the_result(sites, levels):
    result = fit(*sites)
    assert saved_model(result).model.variables[1].levels == levels
    assert_pooled_fit(result, *(declared(site.astype({"ward": str}), levels) for site in sites))


@pytest.mark.parametrize("names", [("East", "North", "West"), ("aa", "Aa", "AA")])
def test_declared_levels_keep_their_letter_case(names):
    plain = [
        site.assign(ward=site.ward.map(dict(zip(["east", "north", "west"], names, strict=True))))
        for site in (A, B)
    ]
    sites = [declared(site, names) for site in plain]
    result = fit(*sites)
    assert_pooled_fit(result, *sites)
    np.testing.assert_array_equal(predict(result, shard_of(plain[0])), predict(result, shard_of(sites[0])))


def test_a_declared_level_is_the_same_as_another_sites_spelling_of_it():
    sites = declared(A.assign(ward=A.ward.str.title()), ["West", "East", "North"]), B
    assert by_name(fit(*sites)) == by_name(fit(sites[0], B.assign(ward=B.ward.str.title())))


def test_durations_are_fitted_in_one_stated_unit():
    sites = [
        site.assign(age=pd.to_timedelta(site.age, unit="D").astype(f"timedelta64[{unit}]"))
        for site, unit in ((A, "ns"), (B, "s"))
    ]
    result = fit(*sites)
    assert saved_model(result).model.variables[0].unit == "days"
    assert_pooled_fit(result, A, B)
    with pytest.raises(InputError, match='"age" is in days at site-a, but numeric at site-b'):
        fit(sites[0], B)
    with pytest.raises(InputError, match='"age" is in plain numbers, but the model has it in days'):
        predict(result, shard_of(B))


@pytest.mark.parametrize(("far", "share"), [(-99_999_999, 0.3), (9.97e36, 0.01)])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_far_values_leave_the_ordinary_ones_whole_in_float32(far, share, offset):
    ordinary = A.index >= share * len(A)
    _, matrix = surveyed(A.assign(dose=(A.dose + offset).where(ordinary, far)), columns=("dose",))
    column = matrix.read(range(len(A))).matrix.dense(np.float32)[:, 1]
    assert np.isfinite(column).all()
    assert 1 - np.corrcoef(column[ordinary].astype(float), A.dose[ordinary])[0, 1] < 1e-9


def test_a_column_that_varies_in_one_row_is_not_taken_for_constant():
    rare = np.zeros(50_000)
    rare[2] = 1e-9
    _, matrix = surveyed({"x": rare, "y": np.arange(50_000) % 2})
    assert 0.5 < matrix.read(range(3)).matrix.dense(np.float32)[2, 1] < 2


def test_a_plain_array_is_not_copied():
    features = np.random.default_rng(0).normal(size=(500, 3))
    shard = TableShard(TableInMemory(features, {"y": features[:, 0] > features[:, 1] ** 2}))
    state = TableSpec("y").model(LocalTransport({"a": shard}), 0, 0).state
    matrix = shard.matrix(state, shard.sample(state))
    assert matrix.is_view
    assert np.shares_memory(matrix.read(range(100, 200)).matrix.numbers, features)


def test_a_second_model_reads_no_column_again():
    shard = shard_of(A)
    columns = []
    for formula in ("y ~ age + ward", "y ~ log(age) * ward + dose"):
        state = TableSpec(formula=formula).model(LocalTransport({"a": shard}), 0, 0).state
        columns.append([shard.sample(state).column(name) for name in ("y", "age", "ward")])
    assert all(first is second for first, second in zip(*columns, strict=True))


def test_no_two_coefficients_have_one_name():
    names = {"age": "intercept", "dose": "ward=west", "cost": "intercept (2)"}
    result, plain = fit(A.rename(columns=names)), fit(A)
    assert list(by_name(result)) == [
        *("intercept", "intercept (3)", "ward=north", "ward=west", "ward=west (2)", "intercept (2)")
    ]
    np.testing.assert_allclose(
        predict(result, shard_of(A.rename(columns=names))), predict(plain, shard_of(A)), atol=1e-3
    )


def test_dropped_rows_are_counted_by_column():
    gappy = A.assign(dose=A.dose.mask(A.index < 7), y=A.y.mask(A.index.isin([6, 20])))
    sites = fit(gappy, B)["sites"]
    assert [(site["dropped"], site["dropped_by_column"], site["withheld"]) for site in sites] == [
        (8, {"y": 2, "dose": 7}, 0),
        (0, {}, 0),
    ]


@pytest.mark.parametrize("options", [{"formula": "y ~ age + ward"}, {"ignore": ("dose", "cost")}])
def test_complete_chooses_rows_by_columns_that_are_not_fitted(options):
    gappy = A.assign(dose=A.dose.mask(A.index < 30))
    result = fit(gappy, complete=("dose",), **options)
    assert result["sites"][0]["dropped_by_column"] == {"dose": 30}
    assert_pooled_fit(result, A[30:].drop(columns=["dose", "cost"]))


def assert_as_statsmodels(result, expected):
    assert result["converged"], result["reason"]
    assert by_name(result).keys() == set(expected.params.index)
    assert result["log_likelihood"] == pytest.approx(expected.llf, abs=0.01)
    for name, error in expected.bse.items():
        assert abs(by_name(result)[name] - expected.params[name]) < 0.01 * error
        assert by_name(result, "std_error")[name] == pytest.approx(error, rel=0.01)


def with_roles(site, seed):
    random, rows = np.random.default_rng(seed), len(site)
    trials = random.integers(0, 9, rows)
    return site.assign(
        w=random.integers(0, 5, rows),
        n=trials,
        k=random.binomial(trials, 0.3 + 0.3 * site.y),
        base=random.normal(size=rows),
        home=[f"{seed}-{number}" for number in random.integers(0, 60, rows)],
    )


SITES = with_roles(A, 1), with_roles(B, 2)
POOLED = pd.concat(SITES, ignore_index=True)
DESIGN = dummies(POOLED[list(A.columns)]).assign(intercept=1.0)
BINOMIAL = sm.families.Binomial()


def fit_with(label="y", **roles):
    """The columns that have a role are not fitted."""
    return fit(
        *(site[[*A.columns.drop("y"), label, *roles.values()]] for site in SITES), label=label, **roles
    )


def test_weights_and_an_offset_match_statsmodels():
    result = fit_with(weights="w", offset="base")
    expected = sm.GLM(POOLED.y, DESIGN, BINOMIAL, freq_weights=POOLED.w, offset=POOLED.base).fit()
    assert_as_statsmodels(result, expected)
    assert result["sites"][0]["dropped_by_column"] == {"w": (SITES[0].w == 0).sum()}
    np.testing.assert_allclose(predict(result, shard_of(POOLED.drop(columns="w"))), expected.mu, atol=1e-3)


def test_trials_match_statsmodels():
    result, tried = fit_with("k", trials="n"), POOLED.n > 0
    outcomes = np.column_stack([POOLED.k, POOLED.n - POOLED.k])
    expected = sm.GLM(outcomes[tried], DESIGN[tried], BINOMIAL).fit()
    assert_as_statsmodels(result, expected)
    np.testing.assert_allclose(predict(result, shard_of(POOLED)), expected.predict(DESIGN), atol=1e-3)


def test_clusters_match_statsmodels():
    groups = {"groups": pd.factorize(POOLED.home)[0]}
    expected = sm.Logit(POOLED.y, DESIGN).fit(disp=0, cov_type="cluster", cov_kwds=groups)
    assert_as_statsmodels(fit_with(cluster="home"), expected)


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        (("w", -1), {"weights": "w"}, 'site-b: .* weights in "w" must not be negative'),
        (("w", "two"), {"weights": "w"}, 'site-b: .*"w" has "two"'),
        (("n", 2.5), {"trials": "n", "label": "k"}, 'site-b: .*"n" must hold whole numbers'),
        (("k", 99), {"trials": "n", "label": "k"}, 'site-b: .*"k" must not exceed the trials'),
        (("w", 1), {"offset": "ward"}, 'site-a: .*"ward" has'),
        (("w", 1), {"weights": "heft"}, 'site-a: .* no column "heft"'),
        (("w", 1), {"complete": ("heft",)}, 'site-a: .* no column "heft"'),
        (("w", 1), {"weights": "y"}, "which is the label"),
    ],
)
def test_a_bad_column_is_refused_with_its_site(cell, options, message):
    row = SITES[1].n.idxmax()
    with pytest.raises(InputError, match=message):
        fit(SITES[0], with_cell(SITES[1], row, *cell), columns=("age",), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ()}, "names no column"),
        ({"columns": ("",)}, "names no column"),
        ({"formula": " "}, "is empty"),
        ({"formula": "y ~ age", "columns": ("age",)}, "both choose"),
        ({"formula": "y ~ age", "ignore": ("age",)}, "both in the model and in `ignore`"),
        ({"formula": "age ~ dose"}, "Drop `label`"),
    ],
)
def test_options_that_contradict_each_other_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(A, **options)
