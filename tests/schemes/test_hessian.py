import numpy as np
import pytest

from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Budget, Kind, Request
from bitlogit.protocol.limits import MAX_DIM, MAX_FRAME_BYTES
from bitlogit.quantisers.entropy import Reader
from bitlogit.schemes.hessian import Query, prefix_spans, summarise
from bitlogit.schemes.redundancy import null_directions


def answer(query, features):
    request = Request("pooled", Budget(Kind.SUMMARY), {0: range(len(features))}, 7, query.state())
    return summarise(request, iter([Block(features.astype(np.float32), np.empty(0), 0, 0, 7)]))


def decode(query, payload):
    return query.unwhiten(query.read(Reader(payload), 7, 0))


def exact(features, theta):
    features = features.astype(np.float32).astype(np.float64)
    return features.T / (2 + 2 * np.cosh(features @ theta)) @ features


def whitening(hessian):
    return np.linalg.inv(np.linalg.cholesky(hessian)).T


@pytest.mark.parametrize("precision", [0.001, 0.03])
@pytest.mark.parametrize("whiten", [False, True])
def test_error_is_small_in_every_direction_of_an_ill_conditioned_sum(precision, whiten):
    generator = np.random.default_rng(0)
    features = np.cumsum(generator.standard_normal((2000, 20)) * np.logspace(0, -4, 20), axis=1)
    theta = np.full(20, 0.1)
    query = Query(theta, precision, whitening=whitening(exact(features, 0 * theta)) if whiten else None)
    white = whitening(exact(features, theta))
    error = white.T @ decode(query, answer(query, features)) @ white - np.eye(20)
    # A symmetric matrix of noise σ has norm 2σ√d, and σ is precision / √2.
    assert 0.5 < np.linalg.norm(error, 2) / (precision * np.sqrt(2 * 20)) < 1.3


def test_a_good_whitening_saves_bytes():
    features = np.cumsum(np.random.default_rng(1).standard_normal((2000, 30)), axis=1)
    theta = np.zeros(30)
    whitened = Query(theta, 0.02, whitening=whitening(exact(features, theta)))
    assert len(answer(whitened, features)) < len(answer(Query(theta, 0.02), features)) / 2


def test_the_widest_singular_sum_fits_in_a_frame():
    features = np.random.default_rng(2).standard_normal((MAX_DIM // 2, MAX_DIM))
    assert len(answer(Query(np.zeros(MAX_DIM), 0.002), features)) < MAX_FRAME_BYTES


def test_only_the_later_of_exactly_dependent_columns_is_named():
    a, b, c, e = np.random.default_rng(3).standard_normal((4, 500))
    near, large = a + 0.0045 * c, 1000 * a + e
    features = np.column_stack([a**0, a, 0 * a, b, a, 3 * a**0, a - 2 * b + 1, near, large, e, a * b])
    query = Query(np.zeros(11), 0.1)
    assert list(null_directions(decode(query, answer(query, features)))) == [2, 4, 5, 6, 9]


def test_a_prefix_never_cuts_a_small_site():
    spans = prefix_spans({0: 10**6, 1: 12, 2: 5000}, 10_000)
    assert (len(spans[1]), len(spans[2])) == (12, 2048)
    assert 9900 < len(spans[0]) < 10_000


@pytest.mark.parametrize(
    "query", [Query(np.zeros(3), 0.0), Query(np.zeros(4), 0.1), Query(np.full(3, np.nan), 0.1)]
)
def test_a_malformed_query_is_refused(query):
    with pytest.raises(ProtocolError):
        answer(query, np.ones((20, 3)))
