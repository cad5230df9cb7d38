"""Untidy sites give the pooled fit, or a refusal that names the cause, under both schemes."""

import json

import numpy as np
import pytest

from bitlogit.errors import InputError
from data.support import OPTIONS, assert_pooled_fit, by_name, fit, patients, save, transport_to, with_cell

pytestmark = pytest.mark.parametrize("scheme", OPTIONS)
A, B = patients(1500, seed=1), patients(1000, seed=2)


def test_a_site_may_hold_one_class(scheme):
    sites = A, B[B.y == 1]
    assert_pooled_fit(fit(*sites, scheme=scheme), *sites)


def test_the_positive_value_does_not_depend_on_which_comes_first(scheme):
    sites = A.sort_values("y"), B.sort_values("y", ascending=False)
    result = fit(*(site.assign(y=site.y.map({0: "no", 1: "yes"})) for site in sites), scheme=scheme)
    assert result["positive"] == "yes"
    assert_pooled_fit(result, *sites)


def test_sites_may_order_columns_differently_and_lack_a_level(scheme):
    sites = A[A.ward != "east"], B[B.columns[::-1]]
    result = fit(*sites, scheme=scheme)
    assert list(by_name(result)) == ["intercept", "age", "ward=north", "ward=west", "dose", "cost"]
    assert_pooled_fit(result, *sites)


def test_incomplete_rows_are_dropped_and_counted_with_their_levels(scheme):
    gappy = A.assign(dose=A.dose.mask(A.index < 7), ward=A.ward.mask(A.index == 0, "annex"))
    result = fit(gappy, B, scheme=scheme)
    assert [(site["rows"], site["dropped"]) for site in result["sites"]] == [(1493, 7), (1000, 0)]
    assert_pooled_fit(result, gappy, B)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (B.drop(columns="dose"), '"dose" is at site-a, but not at "site-b"'),
        (B.assign(extra=1.0), '"extra" is at site-b, but not at "site-a"'),
        (B.assign(dose="high"), '"dose" is numeric at site-a, but text at site-b'),
        (B.drop(columns="y"), 'site-b: .* has no column "y"'),
        (with_cell(B, 5, "y", 2), 'site-b: .* has 3 values \\("0", "1", "2"\\)'),
        (B.assign(y=B.y + 1), '"y" has the values "0", "1", "2", but must have two'),
        (B.assign(y=-B.y), '"y" has the values "-1", "0", "1", but must have two'),
        (B.head(9), "site-b: .* over 9 rows.*`min_rows=9`, or leave the site out"),
    ],
)
def test_sites_that_disagree_are_refused_by_name(scheme, other, message):
    with pytest.raises(InputError, match=message):
        fit(A, other, scheme=scheme)


@pytest.mark.parametrize("cell", ["4o", "inf", "-Infinity", "1e999", "1_000", "#DIV/0!"])
def test_one_bad_cell_is_refused_with_its_line(scheme, tmp_path, cell):
    path = save(tmp_path, with_cell(B, 239, "age", cell), "b.csv")
    with pytest.raises(InputError, match=r'site-b: b\.csv, line 241: "age" has .*`categorical="age"`'):
        fit(A, path, scheme=scheme)


@pytest.mark.parametrize("rows", [1500, 40])
def test_an_id_is_refused_before_any_level_leaves(scheme, rows):
    sites = [site.assign(id=[f"secret-{row}" for row in site.index]) for site in (B.head(30), A.head(rows))]
    transport = transport_to(sites)
    with pytest.raises(InputError, match='`ignore="id"`') as refusal:
        fit(transport=transport, scheme=scheme)
    assert "secret" not in str(refusal.value)
    assert {round_number for _, round_number in transport.ledger.entries} <= {1}  # levels go in round 2


def test_a_site_with_a_header_only_is_left_out(scheme, tmp_path):
    empty = save(tmp_path, A.head(0))
    result = fit(empty, A, scheme=scheme)
    assert "site-a has a header but no rows, and is left out." in result["warnings"]
    assert_pooled_fit(result, A)
    with pytest.raises(InputError, match="No site has rows"):
        fit(empty, empty, scheme=scheme)


def test_one_class_overall_is_refused(scheme):
    with pytest.raises(InputError, match='"y" is "1" in every complete row'):
        fit(A[A.y == 1], B[B.y == 1], scheme=scheme)


def test_constant_and_repeated_columns_are_named_and_left_out(scheme):
    result = fit(*(site.assign(rate=0.1, twin=site.dose, town="Ely") for site in (A, B)), scheme=scheme)
    for name in ("rate", "twin", "town=Ely"):
        assert by_name(result)[name] is None
        assert any(f'"{name}" is redundant' in warning for warning in result["warnings"])
    assert_pooled_fit(result, A, B)


def test_a_column_may_be_constant_within_each_site(scheme):
    sites = A.assign(beds=120), B.assign(beds=121)
    assert_pooled_fit(fit(*sites, scheme=scheme), *sites)


def separated(share):
    return [site.assign(marker=site.y * (site.index < share * len(site))) for site in (A, B)]


@pytest.mark.parametrize("share", [1, 0.1, 0.01], ids=["complete", "quasi-complete", "rare"])
@pytest.mark.slow
def test_separation_is_flagged(scheme, share):
    result = fit(*separated(share), scheme=scheme)
    json.dumps(result, allow_nan=False)
    cause = "separation" if (scheme, share) == ("score", 1) else "marker"  # messages show only the symptom
    assert cause in (result["reason"] or result["warnings"][0])
    assert max(abs(estimate or 0) for estimate in by_name(result).values()) < 1e6
    if scheme == "score" and result["converged"]:
        # At these bits, no row of the other class looks like one such row. So the interval is opened wide.
        assert share < 1
        assert by_name(result, "p")["marker"] is None or by_name(result, "std_error")["marker"] > 2.5
    else:
        assert "`l2" in result["reason"]
        assert by_name(result, "p")["marker"] is None
    assert fit(*separated(share), scheme=scheme, l2=10)["converged"]


def test_offsets_and_scales_cost_no_accuracy(scheme):
    sites = [site.assign(year=np.sign(site.age % 3 - 1) + 2013) for site in (A, B)]
    result = fit(*sites, scheme=scheme)
    assert_pooled_fit(result, *sites)
    moved = fit(*(site.assign(dose=site.dose + 1e9, cost=site.cost * 1e9) for site in sites), scheme=scheme)
    for entry in moved["coefficients"]:
        if entry["name"] == "cost":
            entry |= {field: entry[field] and entry[field] * 1e9 for field in entry if field != "name"}
    moved["coefficients"][0] = result["coefficients"][0]  # the intercept has moved with dose
    assert_pooled_fit(moved, *sites)
