import numpy as np
import pytest
from scipy.optimize import minimize

from bitlogit.bounds.minimax import rate_distortion
from bitlogit.bounds.rate_distortion import kept_shares, least_error_a_row
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.protocol import Budget, Kind
from bounds.support import repeat, squared


@pytest.mark.parametrize("bits", [1, 5, 20])
def test_the_shares_are_those_of_a_general_optimiser(bits):
    costs = np.array([0.1, 1, 2, 30])
    budget = {"type": "eq", "fun": lambda rates: rates.sum() - bits}
    best = minimize(
        lambda rates: np.log((costs / (1 - 4.0**-rates)).sum()),
        np.full(4, bits / 4),
        bounds=[(1e-6, None)] * 4,
        constraints=budget,
        tol=1e-14,
    )
    shares = kept_shares(costs, bits)
    assert -np.log2(1 - shares).sum() / 2 == pytest.approx(bits)
    assert (costs / shares).sum() == pytest.approx(np.exp(best.fun), rel=1e-5)


@pytest.mark.parametrize("dim", [1, 6])
@pytest.mark.parametrize("correlation", [0, 0.8])
def test_many_bits_give_at_most_the_inverse_information_and_just_that_if_no_direction_is_special(
    dim, correlation
):
    design = Design("gaussian", dim, correlation)
    thetas = (design.draw_theta(2, seed) for seed in range(20))
    least = min(np.trace(np.linalg.inv(Population(design, theta).hessian(theta))) for theta in thetas)
    bound = least_error_a_row(design, 4096, 2)
    assert bound <= least * (1 + 1e-9)
    assert (bound == pytest.approx(least)) == (dim == 1 or not correlation)


@pytest.mark.slow
def test_it_falls_with_the_bits_and_is_near_what_score_reaches():
    design = Design("gaussian", 16, 0.8)
    one, eight = (rate_distortion(design, Budget(Kind.STRICT, bits), 60_000, 2).value for bits in (1, 8))
    errors = squared(repeat(6, "score", design, 8, 60_000, signal=2))
    assert one > 4 * eight
    assert 1 < errors.mean() / eight < 2.3 + 3 * errors.std() / eight / np.sqrt(len(errors))
