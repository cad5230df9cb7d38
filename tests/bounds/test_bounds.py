import math

import numpy as np
import pytest
from scipy import integrate, stats

from bitlogit.bounds import lemmas, minimax
from bitlogit.bounds.scores import check_propositions, scores
from bitlogit.bounds.tails import least_curvature, tails_of
from bitlogit.data.designs import DESIGNS, SIGN_DESIGNS, Design
from bitlogit.data.population import Population
from bitlogit.protocol import Budget, Kind
from bounds.support import PAPER, assert_mean_is, repeat, run, squared

EIGHT = Budget(Kind.STRICT, 8)
EVERY_DESIGN = [Design(name, 6, 0 if name in SIGN_DESIGNS else 0.6) for name in DESIGNS]
each_design = pytest.mark.parametrize("design", EVERY_DESIGN, ids=DESIGNS)


def values(design, budget=EIGHT, rows=10**6):
    return {bound["name"]: bound["value"] for bound in minimax.lower_bounds(design, budget, rows)["all"]}


def test_tail_parameters_meet_their_definitions():
    def expect(law, function):
        return 2 * integrate.quad(lambda x: function(x) * law.pdf(x), 0, 36)[0]

    gaussian, laplace = tails_of(Design("gaussian", 3)), tails_of(Design("laplace", 3))
    assert expect(stats.norm, lambda x: np.exp(x**2 / gaussian.sub_gaussian)) == pytest.approx(2)
    assert expect(stats.norm, lambda x: np.exp(x / gaussian.sub_exponential)) == pytest.approx(2)
    assert 1.9 < expect(stats.laplace(scale=0.5**0.5), lambda x: np.exp(x / laplace.sub_exponential)) <= 2
    assert tails_of(PAPER).sub_gaussian == pytest.approx(2 / 3)
    assert tails_of(Design("gaussian", 2, -0.5)).sub_gaussian == pytest.approx(8 / 3 * 1.5)


@each_design
@pytest.mark.parametrize("signal", [0, 3])
def test_propositions_1_to_3(design, signal):
    checks = check_propositions(design, design.draw_theta(signal, seed=1))
    assert len(checks) == {"laplace": 2, "student-t": 1}.get(design.name, 3)
    for check in checks:
        assert check.limit / 30 < check.value <= check.limit + 4 * check.standard_error


def test_lemmas_1_to_3_have_the_constants_of_their_proofs():
    even = np.full(2**5, 2.0**-5)
    assert lemmas.sub_gaussian_limit(3, 5) == pytest.approx(3 * even @ np.log(2 / even))
    assert lemmas.sub_exponential_limit(3, 5) == pytest.approx(9 * even @ np.log(2 / even) ** 2)
    assert lemmas.second_moment_limit(3, 5) == 96
    assert math.isfinite(lemmas.second_moment_limit(3, 4096))


def test_van_trees_on_a_box():
    assert minimax.van_trees(4, 100, 2) == 16 / 200
    # With no rows it must stay below what the estimate 0 achieves under its own cos² prior.
    prior_variance = 0.5**2 * (1 / 3 - 2 / math.pi**2)
    assert 0.75 * 4 * prior_variance < minimax.van_trees(4, 0, 2, box=0.5) < 4 * prior_variance


def test_theorems_1_to_3_part_in_many_dimensions():
    gaussian, laplace, student = (values(Design(name, 1024), Budget(Kind.STRICT, 7)) for name in DESIGNS[2:])
    scale, nats = 1024**2 / 10**6, 8 * math.log(2)
    assert gaussian["Theorem 1"] == pytest.approx(scale / (8 / 3 * nats))
    assert laplace["Theorem 2"] == pytest.approx(scale / (2 * nats**2), rel=0.08)
    assert student["Theorem 3"] == pytest.approx(scale / 2**7)
    assert laplace["Theorem 1"] is student["Theorem 1"] is student["Theorem 2"] is None


def test_whole_rows_bind_in_few_dimensions_and_the_note_says_so():
    first = minimax.theorems(Design("gaussian", 4), EIGHT, 1000)[0]
    assert first.value == pytest.approx(4 * 4 / 1000)
    assert "E‖X‖²/4" in first.note


@each_design
@pytest.mark.parametrize("box", [0.01, 0.1, 0.5])
def test_the_curvature_floor_holds_on_the_ball(design, box):
    floor, generator = least_curvature(design, np.array([box]))[0], np.random.default_rng(0)
    population = Population(design, box * generator.choice([-1, 1], 6))
    for direction in (np.ones(6), np.eye(6)[0], population.truth, *generator.standard_normal((5, 6))):
        theta = direction * 4 * math.sqrt(6) * box / np.linalg.norm(direction)
        assert 0 < floor <= np.linalg.eigvalsh(population.hessian(theta))[0]


def test_corollary_1_and_its_condition():
    (few,), (many,) = (minimax.corollary(PAPER, EIGHT, rows) for rows in (10**4, 10**12))
    assert "fails" in few.note and "holds" in many.note
    assert minimax.corollary_condition(2, 4) == pytest.approx(16 * 16 * math.log(4))
    assert 0.99 < many.value / (values(PAPER, rows=10**12)["Theorem 1"] / 8) < 1
    assert 0 < few.value < values(PAPER, rows=10**4)["Theorem 1"] / 8
    assert values(Design("laplace", 5))["Corollary 1"] is None
    assert minimax.lower_bounds(Design("student-t", 5, degrees=3), EIGHT, 1000)["excess_risk"] is None


def test_an_average_budget_leaves_only_the_bounds_for_whole_rows():
    design = Design("gaussian", 100)
    strict, average = values(design), values(design, Budget(Kind.AVERAGE, 8))
    assert {name for name in strict if average[name]} == {"Whole rows", "Corollary 1"}
    assert average["Whole rows"] == strict["Whole rows"] < strict["Theorem 1"]
    assert average["Corollary 1"] < strict["Corollary 1"]


@each_design
def test_remark_2_a_batchs_score_keeps_the_tails_and_so_the_bounds(design):
    theta, tails, batch = design.draw_theta(1, seed=1), tails_of(design), 16
    score = scores(design, theta, *design.draw(theta, 4000 * batch, seed=2))
    size = np.abs(score.reshape(-1, batch, 6).sum(axis=(1, 2))) / math.sqrt(6 * batch)
    assert np.mean(size**2) < 1.1 * tails.second_moment
    assert np.mean(np.exp(size / (tails.sub_exponential or math.inf))) < 2
    assert np.mean(np.exp(size**2 / (tails.sub_gaussian or math.inf))) < 2
    assert values(design, Budget(Kind.BATCH, 8, batch)) == values(design)


def test_the_sharp_gaussian_bound():
    design = Design("gaussian", 9)
    assert values(design)["Sharp Gaussian"] == pytest.approx((8 / 0.75 + 1) / 2e6)
    assert values(Design("gaussian", 1))["Sharp Gaussian"] == pytest.approx(1 / 2e6)
    assert values(design, rows=20)["Sharp Gaussian"] is values(Design("uniform", 9))["Sharp Gaussian"] is None


@pytest.mark.parametrize("signal", [0, 1, 4])
def test_section_2_1_bounds_the_risk_of_grouped_at_any_signal(signal):
    upper = minimax.grouped_upper_bound(PAPER, EIGHT, 8000).value
    predicted = run("grouped", PAPER, 8, 8000, signal)["predicted"]["excess_risk"]
    assert upper == pytest.approx(28**2 / (2 * 7 * 8000))
    assert predicted == pytest.approx(upper) if signal == 0 else predicted < upper
    assert minimax.grouped_upper_bound(Design("uniform", 28), EIGHT, 8000).value is None


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.slow
def test_mean_errors_lie_above_every_bound(name):
    results = repeat(12, "moment", Design(name, 12), 2, 8000, signal=0.3)
    for bound in results[0]["bounds"]["all"]:
        assert np.mean([result["truth"][bound["loss"]] for result in results]) > (bound["value"] or 0)


def test_the_error_with_no_bit_limit_is_that_of_the_pooled_fit():
    results = repeat(20, "grouped", Design("uniform", 10), 11, 5000, signal=2)
    assert_mean_is(squared(results) / squared(results, "unlimited"), 1)
    assert results[0]["unlimited"]["excess_risk"] == pytest.approx(10 / (2 * 5000))


def test_each_step_shows_the_theory_for_the_rows_heard_so_far():
    result = run("grouped", PAPER, 8, 8000, workers=4)
    first, last = result["history"][0], result["history"][-1]
    assert first["done"] == 0.25
    for key, part in [
        ("squared_error_bound", "bounds"),
        ("predicted_squared_error", "predicted"),
        ("unlimited_squared_error", "unlimited"),
    ]:
        assert last[key] == result[part]["squared_error"] == pytest.approx(first[key] / 4)
