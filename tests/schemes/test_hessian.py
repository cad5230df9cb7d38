"""The Hessian's code, and the first look at the columns."""

from types import SimpleNamespace

import numpy as np
import pytest

from bitlogit.errors import ProtocolError
from bitlogit.glm.roots import add_roots, column_norms, invert, null_directions
from bitlogit.protocol import Block
from bitlogit.protocol.limits import MAX_DIM, MAX_FRAME_BYTES
from bitlogit.schemes.first_look import SPANNED, Products, prefix_spans
from bitlogit.schemes.hessian_code import LEAST_RIDGE
from bitlogit.schemes.pooled.queries import Derivatives, Shift


def answer(query, features):
    return query.answer([Block(part, np.zeros(len(part)), 0, 0, 7) for part in np.array_split(features, 2)])


def root_sent(features, precision):
    query = Products(features.shape[1], precision, LEAST_RIDGE)
    return 2 * query.read(answer(query, features), 7, 0)


@pytest.mark.parametrize("precision", [0.001, 0.03])
@pytest.mark.parametrize("digits", [4, 11])
def test_error_is_small_in_every_direction_of_an_ill_conditioned_sum(precision, digits):
    features = np.cumsum(
        np.random.default_rng(0).standard_normal((2000, 20)) * np.logspace(0, -digits, 20), 1
    )
    white = root_sent(features, precision) @ invert(add_roots(features))
    # A symmetric matrix of noise σ has norm 2σ√d, and σ is precision / √2.
    assert 0.5 < np.linalg.norm(white.T @ white - np.eye(20), 2) / (precision * np.sqrt(2 * 20)) < 1.3


@pytest.mark.parametrize("seed", range(5))
def test_an_exact_dependence_does_not_blur_a_near_one_after_it(seed):
    a, b, c, e = np.random.default_rng(seed).standard_normal((4, 500))
    features = np.column_stack([a**0, a > 0, a <= 0, b, b + 1e-6 * c, b + 2e-6 * c + 1e-10 * e])
    assert np.diag(root_sent(features, 0.001))[3:] == pytest.approx(
        np.diag(add_roots(np.delete(features, 2, axis=1)))[2:], rel=0.01, abs=0
    )


@pytest.mark.slow
def test_the_widest_singular_sum_fits_in_a_frame():
    features = np.random.default_rng(2).standard_normal((MAX_DIM // 2, MAX_DIM))
    assert len(answer(Products(MAX_DIM, 0.002, 1e-13), features)) < MAX_FRAME_BYTES


def test_only_the_later_of_exactly_dependent_columns_is_named():
    a, b, c, e = np.random.default_rng(3).standard_normal((4, 500))
    near, large = a + 1e-10 * c, 1000 * a + e
    root = root_sent(
        np.column_stack([a**0, a, 0 * a, b, a, 3 * a**0, a - 2 * b + 1, near, large, e, a * b]), 0.1
    )
    assert list(null_directions(root, SPANNED * column_norms(root))) == [2, 4, 5, 6, 9]


def test_a_prefix_leaves_out_half_of_a_site_or_none():
    spans = prefix_spans(SimpleNamespace(sites={0: 10**6, 1: 12, 2: 5000, 3: 2049}, dim=128))
    assert [len(span) for span in spans.values()] == [16384, 12, 2048, 2049]


@pytest.mark.parametrize(
    ("kind", "state"),
    [
        (Products, {"dim": 3, "precision": 0.0, "ridge": 0.1}),
        (Products, {"dim": 4, "precision": 0.1, "ridge": 0.1}),
        (Products, {"dim": 10**6, "precision": 0.1, "ridge": 0.1}),
        (Derivatives, {"theta": np.full(3, np.nan)}),
        (Derivatives, {"theta": np.zeros(3), "exponents": np.zeros(2, np.int8)}),
        (Derivatives, {"theta": np.zeros(3), "firth": np.zeros(3)}),
        (Derivatives, {"theta": np.zeros(3), "margin": "wide"}),
        (Shift, {"theta": np.zeros(3), "move": np.zeros(2), "limit": 0.01}),
    ],
)
def test_a_malformed_query_is_refused(kind, state):
    with pytest.raises(ProtocolError):
        answer(kind.from_state(state), np.ones((20, 3)))
