"""Formulas: their column spaces against patsy's, their fits against statsmodels', and bad ones refused."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.interpolate import CubicSpline
from scipy.special import logit

from bitlogit.data.formula import parse_formula
from bitlogit.data.saved import saved_model
from bitlogit.data.transforms import natural_spline
from bitlogit.engine.local import LocalTransport
from bitlogit.engine.policy import Policy
from bitlogit.engine.predict import predict
from bitlogit.errors import InputError
from data.support import by_name, fit, patients, shard_of, surveyed, with_cell


def cohort(rows, seed):
    random = np.random.default_rng(seed + 100)
    return patients(rows, seed).assign(sex=random.choice(["F", "M"], rows), stage=random.integers(1, 4, rows))


A, B = cohort(900, 1), cohort(700, 2)
POOLED = pd.concat([A.assign(site="site-a"), B.assign(site="site-b")], ignore_index=True)


def for_patsy(formula):
    return (
        formula.replace("log(", "np.log(")
        .replace("sqrt(", "np.sqrt(")
        .replace("base='west'", "Treatment('west')")
    )


def assert_same_fit(result, expected):
    """Logits, since two bases of one column space have different coefficients."""
    assert result["converged"], result["reason"]
    assert result["log_likelihood"] == pytest.approx(expected.llf, abs=0.01)
    probabilities = predict(result, shard_of(POOLED))
    design = expected.model.exog
    errors = np.sqrt(np.einsum("ij,jk,ik->i", design, expected.cov_params(), design))
    gaps = logit(probabilities) - design @ expected.params
    assert np.all(np.abs(gaps) <= 0.03 * errors + 1e-12)  # 0.01 in each of a few directions


@pytest.mark.parametrize(
    "terms",
    [
        "age * sex * ward",
        "ward:sex",
        "ward:sex - 1",
        "age:ward",
        "age + age:ward:sex",
        "sex + ward:sex:C(stage)",
        "ward + sex + age - 1",
        "0 + dose + age:dose",
        "(age + sex + ward)**2",
        "ward / dose",
        "sex:ward + sex:C(stage) + dose:sex:ward",
        "1",
    ],
)
def test_the_columns_span_what_patsys_do(terms):
    _, matrix = surveyed(A, formula=f"y ~ {terms}")
    ours = np.concatenate([chunk.matrix.dense(np.float64) for chunk in matrix.chunks()])
    theirs = np.asarray(patsy.dmatrix(terms, A))
    assert ours.shape == theirs.shape
    assert np.linalg.matrix_rank(np.hstack([ours, theirs])) == np.linalg.matrix_rank(ours) == ours.shape[1]


def test_coefficients_have_the_names_and_values_of_statsmodels():
    formula = "y ~ age * sex + C(ward, base='west') + log(cost) + I(dose**2) + site"
    result, expected = fit(A, B, formula=formula), smf.logit(for_patsy(formula), POOLED).fit(disp=0)
    names = {
        "intercept": "Intercept",
        "age": "age",
        "sex=M": "sex[T.M]",
        "ward=east": "C(ward, Treatment('west'))[T.east]",
        "ward=north": "C(ward, Treatment('west'))[T.north]",
        "log(cost)": "np.log(cost)",
        "I(dose**2)": "I(dose ** 2)",
        "site=site-b": "site[T.site-b]",
        "age:sex=M": "age:sex[T.M]",
    }
    assert list(by_name(result)) == list(names)
    for ours, theirs in names.items():
        assert abs(by_name(result)[ours] - expected.params[theirs]) < 0.01 * expected.bse[theirs]
        assert by_name(result, "std_error")[ours] == pytest.approx(expected.bse[theirs], rel=0.01)


@pytest.mark.parametrize(
    "terms",
    [
        "ward + age + dose - 1",
        "age + dose - 1",
        "ward:sex + sqrt(age):site",
        "C(stage) * dose + log(cost + 1) + I((age - 50)**3) + I(cost / 1000)",
        "1",
    ],
)
def test_predict_repeats_a_formula(terms):
    assert_same_fit(
        fit(A, B, formula=f"y ~ {terms}"), smf.logit(for_patsy(f"y ~ {terms}"), POOLED).fit(disp=0)
    )


@pytest.mark.parametrize(
    "terms", ["age * sex + log(cost) + site", "ward:sex + dose - 1", "ns(age, df=3) + dose"]
)
def test_formulas_work_with_bits(terms):
    exact, found = (fit(A, B, formula=f"y ~ {terms}", scheme=scheme) for scheme in ("pooled", "score"))
    assert found["converged"], found["reason"]
    for truth, entry in zip(exact["coefficients"], found["coefficients"], strict=True):
        assert (
            abs(entry["estimate"] - truth["estimate"])
            < 5 * entry["quantisation_error"] + 0.1 * truth["std_error"]
        )


def scipy_basis(values, knots):
    spline, inside = (
        CubicSpline(knots, np.eye(len(knots)), bc_type="natural"),
        np.clip(values, knots[0], knots[-1]),
    )
    return (spline(inside) + spline(inside, 1) * (values - inside)[:, None])[:, 1:]


@pytest.mark.parametrize("knots", [(0, 1), (-1, 0.5, 4), (-2, -1.9, 0, 3, 7)])
def test_the_spline_basis_is_scipys_natural_one(knots):
    values = np.linspace(-6, 12, 181)
    np.testing.assert_allclose(natural_spline(values, knots), scipy_basis(values, knots), atol=1e-10)


@pytest.mark.parametrize(
    ("term", "inner"),
    [("ns(age, df=4)", None), ("ns(age, knots=[60, 40])", (40, 60)), ("ns(age, knots=[21])", (21,))],
)
def test_a_spline_matches_at_the_knots_that_the_result_records(term, inner):
    result = fit(A, B, formula=f"y ~ {term} * sex")
    knots = saved_model(result).model.variables[0].knots
    if inner:
        assert knots[1:-1] == inner
    else:
        np.testing.assert_allclose(knots, POOLED.age.quantile(np.linspace(0.05, 0.95, 5)), atol=2)
    design = patsy.dmatrix(
        "basis * sex", {"basis": scipy_basis(POOLED.age.to_numpy(), knots), "sex": POOLED.sex}
    )
    assert_same_fit(result, sm.Logit(POOLED.y.to_numpy(), np.asarray(design)).fit(disp=0))


@pytest.mark.parametrize("scheme", ["pooled", "score"])
@pytest.mark.parametrize(
    "terms",
    [
        "year + I(year**2) + I(year**3)",
        "(year + I(year**2)) * sex",
        "year * stamp * sex",
        "sex / stamp",
        "ward + stamp - 1",
    ],
)
def test_a_large_offset_costs_no_power_or_interaction(terms, scheme):
    near = POOLED.assign(year=POOLED.age // 3 - 16, stamp=1000 * POOLED.dose)
    far = near.assign(year=near.year + 2016, stamp=near.stamp + 1.7e9)
    result, expected = (
        fit(far, formula=f"y ~ {terms}", scheme=scheme),
        smf.logit(f"y ~ {terms}", near).fit(disp=0),
    )
    assert result["converged"], result["reason"]
    highest = result["coefficients"][-1]
    assert highest["std_error"] == pytest.approx(
        expected.bse.iloc[-1], rel=0.01 if scheme == "pooled" else 0.1
    )
    gaps = logit(predict(result, shard_of(far))) - expected.fittedvalues
    distance = gaps**2 @ (expected.predict() * (1 - expected.predict()))  # squared, in standard errors
    assert distance < len(expected.params) * (0.01 if scheme == "pooled" else 0.5) ** 2


def test_a_moved_origin_predicts_rightly_beside_a_redundant_column():
    far = POOLED.assign(year=POOLED.age // 3 + 2000, twin=POOLED.sex)
    expected = smf.logit("y ~ sex * year", far).fit(disp=0).predict()
    np.testing.assert_allclose(
        predict(fit(far, formula="y ~ twin + sex * year"), shard_of(far)), expected, atol=1e-3
    )


def test_an_origin_moves_only_if_the_lower_terms_are_there():
    far = POOLED.assign(year=POOLED.age // 3 + 2000)
    for terms in ("I(year**2) + dose", "year + dose + year:sex"):
        expected = smf.logit(f"y ~ {terms}", far).fit(disp=0)
        np.testing.assert_allclose(
            predict(fit(far, formula=f"y ~ {terms}"), shard_of(far)), expected.predict(), atol=1e-3
        )


def test_any_name_can_be_quoted():
    renamed = A.rename(columns={"y": "is ill", "cost": "cost (€)", "ward": "class", "age": "Age.Years"})
    formula = "`is ill` ~ log(`cost (€)`) + C(class, base='NORTH') + {Age.Years**2} + Q('dose')"
    result = fit(renamed, formula=formula, label="")
    assert list(by_name(result))[1:] == [
        "log(cost (€))",
        "class=east",
        "class=west",
        "I(Age.Years**2)",
        "dose",
    ]


def test_a_files_own_site_column_is_used():
    result = fit(A.assign(site=A.ward), formula="y ~ site")
    assert list(by_name(result)) == ["intercept", "site=north", "site=west"]


def test_predict_needs_to_know_the_site():
    result = fit(A, B, formula="y ~ dose + site")
    np.testing.assert_array_equal(
        predict(result, shard_of(B, "site-b")), predict(result, shard_of(POOLED))[900:]
    )
    assert len(predict(fit(A, B, formula="y ~ site"), shard_of(B[["cost"]], "site-b"))) == len(B)
    with pytest.raises(InputError, match='no column "site"'):
        predict(result, shard_of(B, "new"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("age + sex", "needs one ~"),
        ("~ age", "label"),
        ("y + age ~ sex", "one column, the label"),
        ("y ~ age +", "can't be read"),
        ("y ~ log(age", "can't be read"),
        ("y ~ age | ward", "can't be read"),
        ("y ~ .", "Name the columns"),
        ("y ~ 0", "no term"),
        ("y ~ y + age", "both sides"),
        ("y ~ age + age**2", r'write "I\(age\*\*2\)"'),
        ("y ~ age + age^2", r'write "I\(age\*\*2\)"'),
        ("y ~ I(age^2 + 1)", "ambiguous"),
        ("y ~ exp(age)", r'term "exp\(age\)" is not one'),
        ("y ~ I(age * dose)", "is not one"),
        ("y ~ 2:age", 'term "2" is not one'),
        ("y ~ I(age**40)", "power"),
        ("y ~ I((age - 57)**-2)", "before a negative power"),
        ("y ~ log(age - 57)", "before a log"),
        ("y ~ ns(age)", "either df or knots"),
        ("y ~ ns(age, df=0)", "whole df"),
        ("y ~ ns(age, knots=[40, 40])", "knots that differ"),
        ("y ~ ns(age, knots=['a'])", "is not one"),
        ("y ~ stage + C(stage)", "in C"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvwx"), "far more terms"),
        ("y ~ (a + b + c + d)**30", "far more terms"),
        ("y ~ a:b:c:d:e:f:g", "up to 6"),
    ],
)
def test_a_bad_formula_gets_one_line(formula, message):
    with pytest.raises(InputError, match=message) as refusal:
        parse_formula(formula)
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize(
    "call", ["open({!r}, 'w')", "C(ward, base=open({!r}, 'w'))", "ns(age, df=open({!r}, 'w'))"]
)
def test_no_text_is_run(tmp_path, call):
    with pytest.raises(InputError, match="is not one"):
        parse_formula("y ~ " + call.format(str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("terms", "other", "message"),
    [
        ("age + weight", B, 'site-a: .* no column "weight"'),
        ("log(cost)", with_cell(B, 3, "cost", -5.5), r'site-b: Row 3 .* "cost" is -5\.5, .* "log\(cost\)"'),
        ("sqrt(ward)", B, r'site-a: .* "sqrt\(ward\)" needs numbers'),
        ("C(ward, base='south')", B, 'base "south", which is no level'),
        ("ns(age, df=3, boundary=[45, 55])", B, r'"ns\(age, df=3, .* needs 4 different knots'),
    ],
)
def test_a_term_that_the_rows_cannot_have_is_named(terms, other, message):
    with pytest.raises(InputError, match=message):
        fit(A, other, formula=f"y ~ {terms}")


def guarded(site, terms):
    """Under a node's default floor."""
    return fit(transport=LocalTransport({"a": shard_of(site)}, Policy(min_cell=3)), formula=f"y ~ {terms}")


@pytest.mark.parametrize(
    ("terms", "cell"),
    [
        ("ns(age, knots=[50, 90, 95], boundary=[25, 99])", ("age", 120)),
        ("stage + I(stage**2) + I(stage**3)", ("stage", 4)),
    ],
)
def test_the_floor_covers_a_row_that_a_formula_would_single_out(terms, cell):
    odd = with_cell(A, 0, *cell)
    assert guarded(odd, cell[0])["sites"][0]["withheld"] == 0
    assert not fit(odd, formula=f"y ~ {terms}")["converged"]  # with no floor, the row's label shows
    result = guarded(odd, terms)
    assert result["converged"]
    assert 1 <= result["sites"][0]["withheld"] <= 3
