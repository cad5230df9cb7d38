"""Which two results a likelihood-ratio test may compare."""

from functools import cache

import numpy as np
import pytest

from bitlogit.data.nesting import is_nested, same_rows
from bitlogit.engine.compare import compare
from bitlogit.errors import InputError
from data.support import fit, patients, with_cell

A = patients(seed=1).assign(stage=lambda frame: frame.index % 3, year=lambda frame: 2000 + frame.age // 3)
B = patients(seed=2).assign(stage=A.stage, year=A.year)


@cache
def fitted(terms, **options):
    return fit(A, B, formula=f"y ~ {terms}", **options)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("1", "age"),
        ("age + ward", "age * C(ward, base='west')"),
        ("ward", "ward:site - 1"),
        ("age", "ns(age, df=3)"),
        ("log(cost)", "ns(log(cost), df=3)"),
        ("ns(age, knots=[40], boundary=[25, 75])", "ns(age, knots=[40, 60], boundary=[25, 75])"),
        ("stage", "C(stage)"),
        ("year + I((year - 2016)**2)", "year + I(year**2) + dose"),
    ],
)
def test_a_model_is_nested_in_one_that_spans_it(small, large):
    assert is_nested(fitted(small), fitted(large))
    assert not is_nested(fitted(large), fitted(small))


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ("age", "dose + cost"),
        ("log(cost)", "cost + I(cost**2) + I(cost**3)"),
        ("log(year)", "year + dose"),
        ("ns(age, knots=[50], boundary=[25, 75])", "ns(age, knots=[40, 60], boundary=[25, 75])"),
        ("1", "age + dose - 1"),
    ],
)
def test_more_coefficients_do_not_make_a_model_nest_another(small, large):
    assert not is_nested(fitted(small), fitted(large))


def test_an_offset_is_nested_in_its_own_coefficient():
    assert is_nested(fitted("age", offset="dose"), fitted("age + dose"))
    assert not is_nested(fitted("age", offset="dose"), fitted("age + cost"))
    assert not is_nested(fitted("age"), fitted("age + cost", offset="dose"))


def test_other_rows_are_told_apart_when_the_counts_are_equal():
    gappy = with_cell(with_cell(A, 0, "dose", None), 1, "cost", None).assign(y=np.where(A.index < 2, 1, A.y))
    one, other = (fit(gappy, B, columns=("age", name)) for name in ("dose", "cost"))
    assert one["rows"] == other["rows"]
    assert not same_rows(one, other)
    assert same_rows(*(fit(gappy, B, columns=(name,), complete=("dose", "cost")) for name in ("age", "dose")))


def test_other_labels_or_weights_are_other_rows():
    plain = fitted("age")
    assert not same_rows(plain, fit(A.assign(y=np.roll(A.y, 1)), B, formula="y ~ age"))
    assert not same_rows(plain, fitted("age", weights="cost"))


@pytest.mark.parametrize("column", ["age", "ward"])
def test_a_shared_column_that_changed_between_the_fits_is_named(column):
    small, terms = fitted("age + ward + stage"), "y ~ age + ward + C(stage) + dose"
    assert compare(small, fit(A.assign(dose=-A.dose), B, formula=terms))["df"] == 2
    with pytest.raises(InputError, match=f'values of "{column}" changed'):
        compare(small, fit(A.assign(**{column: np.roll(A[column], 1)}), B, formula=terms))


def test_an_offset_that_changed_between_the_fits_is_named():
    small = fitted("age", offset="dose")
    assert compare(small, fitted("age + cost", offset="dose"))["df"] == 1
    with pytest.raises(InputError, match='values of "dose" changed'):
        compare(small, fit(A.assign(dose=-A.dose), B, formula="y ~ age + cost", offset="dose"))


def test_the_setting_that_differs_is_named():
    for name, value in {"weights": "cost", "positive": "0"}.items():
        with pytest.raises(InputError, match=f"differ in `{name}`"):
            compare(fitted("age"), fitted("age + dose", **{name: value}))
    with pytest.raises(InputError, match=r"Fit both on the same data\.$"):
        compare(fitted("age"), fit(A.assign(y=np.roll(A.y, 1)), B, formula="y ~ age + dose"))
