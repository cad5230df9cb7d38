import math

import numpy as np
import pytest
from scipy import stats

from bitlogit.bounds.certificate import certify, length_bound
from bitlogit.bounds.growth import distance_bound, distance_from_risk, localised_risk_bound, risk_bound
from bitlogit.data.designs import Design
from bounds.support import PAPER, repeat, run, squared


def test_example_growth_with_equality():
    for theta in (-2, 0.5, 1):
        assert distance_from_risk(2, (3 + theta**2) - 3) == pytest.approx(abs(theta))


def test_example_with_both_terms():
    assert distance_bound(1, 0.18, 0.02) == pytest.approx(0.4491, abs=5e-5)
    assert risk_bound(1, 0.18, 0.02) == pytest.approx(0.1008, abs=5e-5)
    assert risk_bound(1, 0.18, 0.02) == pytest.approx(distance_bound(1, 0.18, 0.02) ** 2 / 2)


def test_example_gaussian_mean():
    assert (distance_bound(1, 0.2), risk_bound(1, 0.2)) == pytest.approx((0.4, 0.08))


def test_example_rademacher():
    slope = math.sqrt(2 * math.log(20) / 100)
    assert (distance_bound(2, slope), risk_bound(2, slope)) == pytest.approx((0.2448, 0.0599), abs=5e-5)


def test_the_localised_bound_solves_its_inequality():
    risk = localised_risk_bound(1.5, 2, rows=100)
    assert risk == pytest.approx(1.5 * math.sqrt(risk / 100) + 2 / 100)
    assert localised_risk_bound(1.5, 2, rows=1000) == pytest.approx(risk / 10)


@pytest.mark.parametrize("delta", [0.3, 1e-6])
def test_the_length_bound_holds_for_gaussian_and_for_rare_terms(delta):
    exact = stats.chi2.isf(delta, 28)
    assert exact < length_bound(np.ones(28), 1e-4, delta) ** 2 < 1.35 * exact
    # A Poisson count with mean 0.5, centred, has a far longer tail than its variance suggests.
    assert stats.poisson.sf(0.5 + length_bound(np.array([0.5]), 1, delta), 0.5) < delta


def test_the_certificate_is_near_the_least_that_could_hold():
    theta = PAPER.draw_theta(0.5, seed=1)
    certificate = certify(PAPER, 8, theta, [250_000] * 4)
    quantile = stats.chi2.isf(0.05, 28) * 4 / 250_000
    assert quantile < certificate["squared_error"] < 1.5 * quantile


@pytest.mark.parametrize("signal", [0.2, 1.5])
@pytest.mark.slow
def test_the_certificate_fails_in_at_most_delta_of_runs(signal):
    design, delta = Design("class-conditional", 8), 0.3
    results = repeat(40, "grouped", design, 4, 30_000, signal)
    certificates = [
        certify(design, 4, np.array(result["truth"]["theta"]), result["details"]["group_rows"], delta)
        for result in results
    ]
    for loss in ("squared_error", "excess_risk"):
        pairs = zip(results, certificates, strict=True)
        assert np.mean([result["truth"][loss] > bound[loss] for result, bound in pairs]) <= delta
    assert squared(results, "certificate").mean() < 10 * squared(results).mean()


def test_there_is_no_certificate_where_the_proof_does_not_reach():
    assert run("grouped", PAPER, 8, 300)["certificate"] is None
    assert run("grouped", Design("uniform", 4), 3, 50_000)["certificate"] is None
    assert run("moment", Design("class-conditional", 4), 3, 50_000)["certificate"] is None
