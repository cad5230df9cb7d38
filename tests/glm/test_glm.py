"""The logistic core against dense algebra, SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from bitlogit.glm.inference import chi2_tail, covariance, joint_wald, wald
from bitlogit.glm.logistic import Chunk, Terms, evaluate
from bitlogit.glm.matrix import Layout, ModelMatrix
from bitlogit.glm.newton import Evaluation, minimise
from bitlogit.glm.roots import add_roots, column_norms, invert, null_directions

ROWS = 400


def coded(intercept, offset):
    """A matrix with numbers between factors, narrow and wide, and the same written out."""
    generator = np.random.default_rng(0)
    blocks, codes, factors, numeric = [np.ones((ROWS, int(intercept)))], [], [], []
    for width in (12, 3, 20):
        start = sum(block.shape[1] for block in blocks)
        codes.append(generator.integers(-1, width, ROWS).astype(np.int16))
        factors.append(range(start, start + width))
        numeric += [start + width, start + width + 1]
        blocks += [codes[-1][:, None] == np.arange(width), generator.integers(-9, 9, (ROWS, 2)) / 4]
    dense = np.hstack(blocks)
    centres, scales = np.zeros(dense.shape[1]), np.ones(dense.shape[1])
    centres[numeric], scales[numeric] = offset, 8
    layout = Layout(dense.shape[1], intercept, np.array(numeric), centres, scales, tuple(factors))
    return ModelMatrix(layout, dense[:, numeric] * 8 + offset, tuple(codes)), dense


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("offset", [5, 1e12])
def test_codes_and_raw_numbers_act_as_the_dense_matrix(intercept, offset):
    (matrix, dense), generator = coded(intercept, offset), np.random.default_rng(1)
    thetas, weights = generator.standard_normal((dense.shape[1], 2)), generator.random(ROWS)
    assert np.array_equal(matrix.dense(np.float32), dense)
    assert np.array_equal(ModelMatrix.join([matrix[:7], matrix[np.arange(7, ROWS)]]).dense(), dense)
    assert np.allclose(matrix @ thetas, dense @ thetas, atol=1e-12)
    assert np.allclose(matrix @ thetas[:, 0], dense @ thetas[:, 0], atol=1e-12)
    assert np.allclose(matrix.sum_rows(weights), weights @ dense, atol=1e-10)
    assert np.allclose(matrix.gram(weights), dense.T * weights @ dense, atol=1e-10)
    assert np.allclose(matrix.gram(weights, np.float32), dense.T * weights @ dense, atol=1e-3)


def test_a_sum_too_large_for_float32_is_made_in_float64():
    assert ModelMatrix.of(np.array([[1e30]])).gram(np.ones(1), np.float32) == pytest.approx(1e60)


def test_both_tails_keep_their_relative_accuracy():
    terms = Terms(np.array([60.0, -60, 60, 0, -0.0]), np.array([1, 0, 0, 1, 1], np.float32))
    assert terms.residuals == pytest.approx([-np.exp(-60), np.exp(-60), 1, -0.5, -0.5], rel=1e-12, abs=0)
    assert terms.loss == pytest.approx(60 + 2 * np.log(2))


@pytest.mark.parametrize("start", [0, 30])
def test_the_solver_gives_statsmodels_fit_with_weights_and_offsets(start):
    generator = np.random.default_rng(2)
    features, offsets = generator.standard_normal((ROWS, 3)), generator.standard_normal(ROWS)
    labels, weights = 1.0 * (generator.logistic(size=ROWS) < features.sum(axis=1)), 1.0 + np.arange(ROWS) % 3
    exact = GLM(labels, features, families.Binomial(), offset=offsets, freq_weights=weights).fit(tol=1e-12)
    chunk = Chunk(ModelMatrix.of(features), labels, weights, offsets=offsets)
    solution = minimise(lambda theta: evaluate([chunk[:100], chunk[100:]], theta), np.full(3, start))
    assert solution.converged
    assert solution.theta == pytest.approx(exact.params, abs=1e-7)
    assert solution.evaluation.loss == pytest.approx(-exact.llf)
    errors = covariance(solution.evaluation.root)
    assert errors == pytest.approx(exact.cov_params(), rel=1e-4)
    assert wald(solution.theta[0], errors[0, 0] ** 0.5)["ci_low"] == pytest.approx(
        exact.conf_int()[0, 0], 1e-4
    )
    joint = exact.wald_test(np.eye(3)[1:], scalar=True)
    assert joint_wald(solution.theta[1:], errors[1:, 1:])[:2] == pytest.approx((joint.statistic, 2), 1e-4)


def test_the_region_holds_a_flat_direction_and_needs_no_loss():
    def huber(theta):
        return Evaluation.of(None, np.clip(theta - 40, -1, 1), np.diag(1.0 * (np.abs(theta - 40) < 1)))

    solution = minimise(huber, np.array([0.0, 39.5]))
    assert solution.converged
    assert solution.theta == pytest.approx([40, 40])


def test_the_bfgs_update_meets_the_secant_condition():
    here, step = Evaluation.of(0, np.zeros(2), np.array([[2.0, 1], [1, 2]])), np.array([1.0, -2])
    there = here.moved(step, 0, np.array([1.0, -4]))
    assert there.root.T @ there.root @ step == pytest.approx([1, -4])
    assert there.root @ there.inverse @ there.inverse.T @ there.root.T == pytest.approx(np.eye(2))


def test_a_root_keeps_what_the_hessian_would_lose():
    columns = np.random.default_rng(3).standard_normal((ROWS, 100))
    columns[0, :2] = 1e11
    columns[:, 5] = columns[:, 3] - 2 * columns[:, 4]
    root = add_roots(columns)
    found = null_directions(root, 1e-14 * column_norms(root))
    assert list(found) == [5]
    assert found[5][3:6] == pytest.approx([-1, 2, 1], abs=1e-4)
    whitened = columns @ invert(root, [5])
    assert whitened.T @ whitened == pytest.approx(np.eye(99), abs=1e-4)


@pytest.mark.parametrize("degrees", [1, 2, 3, 10, 501])
def test_the_chi_squared_tail(degrees):
    for statistic in (0, 0.3, degrees, 35.01, 900):
        assert chi2_tail(statistic, degrees) == pytest.approx(stats.chi2.sf(statistic, degrees), 1e-9, 0)
