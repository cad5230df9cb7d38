import numpy as np
import pytest

from bitlogit.arrays import sigmoid
from bitlogit.data.designs import DESIGNS, SIGN_DESIGNS, Design
from bitlogit.data.population import Population
from bitlogit.errors import InputError

ROWS = 200_000


def assert_mean_is(samples, expected):
    standard_error = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - expected) < 5 * standard_error + 1e-9)


@pytest.mark.parametrize("name", DESIGNS)
def test_exact_expectations_match_the_drawn_rows(name):
    design = Design(name, 5, 0 if name in SIGN_DESIGNS else 0.6, degrees=7)
    truth, theta = design.draw_theta(2, seed=1), design.draw_theta(1.5, seed=2)
    x, y = (part.astype(float) for part in design.draw(truth, ROWS, seed=3))
    population, p = Population(design, truth), sigmoid(x @ theta)

    assert_mean_is((y - 0.5)[:, None] * x, population.moment(truth))
    assert_mean_is((p - 0.5)[:, None] * x, population.moment(theta))
    assert_mean_is(np.einsum("n,ni,nj->nij", p * (1 - p), x, x), population.hessian(theta))
    assert_mean_is(np.logaddexp(0, (1 - 2 * y) * (x @ theta)), population.risk(theta))
    assert_mean_is(x**2, 1)


@pytest.mark.parametrize("name", DESIGNS)
def test_small_excess_risks_are_exact(name):
    design = Design(name, 8)
    truth, step = design.draw_theta(2, seed=1), design.draw_theta(1e-3, seed=2)
    population = Population(design, truth)
    quadratic = step @ population.hessian(truth) @ step / 2
    assert population.excess_risk(truth + step) == pytest.approx(quadratic, rel=2e-3)


@pytest.mark.parametrize("name", DESIGNS)
def test_hessian_at_zero_is_a_quarter_of_the_covariance(name):
    design, zero = Design(name, 3), np.zeros(3)
    assert Population(design, zero).hessian(zero) == pytest.approx(np.eye(3) / 4, abs=1e-6)


@pytest.mark.parametrize("name", SIGN_DESIGNS)
def test_sign_designs_refuse_a_correlation(name):
    with pytest.raises(InputError, match="`correlation`"):
        Design(name, 4, 0.5)
