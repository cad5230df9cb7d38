import numpy as np
import pytest

from bitlogit.data.designs import Design
from bitlogit.engine.run import run_job
from bitlogit.schemes.levels import best_levels
from bitlogit.schemes.moment.codes import ColumnCode, VectorCode, choose_code
from bitlogit.schemes.response import Response
from bounds.support import PAPER, LosingLink, assert_mean_is, column, make_job, repeat, run, squared, z_scores

CONTINUOUS = [Design(name, 3, degrees=4) for name in ("gaussian", "laplace", "student-t")]


def test_gaussian_levels_are_those_of_lloyd_and_max():
    kept = [best_levels(Design("gaussian", 1), depth).kept for depth in (1, 2, 3, 4)]
    assert 1 - np.array(kept) == pytest.approx([1 - 2 / np.pi, 0.1175, 0.03454, 0.009497], rel=0.02)


@pytest.mark.parametrize("design", [Design("uniform", 3), *CONTINUOUS], ids=lambda design: design.name)
def test_the_response_matches_drawn_rows_and_inverts(design):
    levels, theta = best_levels(design, 2), np.array([2.0, -0.7, 0.3])
    response = Response(design, [(slice(None), levels)])
    moment, jacobian = response(theta)
    x, y = design.draw(theta, 300_000, seed=1)
    assert_mean_is(levels.values[np.searchsorted(levels.thresholds, x * (2 * y[:, None] - 1))], moment)

    slopes = [(response(theta + step)[0] - response(theta - step)[0]) / 0.02 for step in np.eye(3) / 100]
    assert jacobian == pytest.approx(np.transpose(slopes), abs=2e-4)
    assert response.invert(moment)[0] == pytest.approx(theta, abs=1e-6)


@pytest.mark.parametrize(
    ("design", "bits"),
    [
        (Design("class-conditional", 10), 3),
        (Design("uniform", 10), 1),
        (Design("uniform", 5), 70),
        (Design("gaussian", 10, 0.8), 2),
        (Design("gaussian", 12, 0.5), 8),
        (Design("gaussian", 6, -0.5), 15),
        (Design("laplace", 4, 0.5), 70),
        (Design("student-t", 6), 4),
        (Design("gaussian", 28, 0.5), 8),
        (Design("laplace", 20), 16),
        (Design("student-t", 20), 8),
    ],
    ids=str,
)
@pytest.mark.slow
def test_it_is_consistent_and_its_errors_are_as_stated_and_predicted(design, bits):
    results = repeat(16, "moment", design, bits, 20_000, signal=2)
    assert all(result["converged"] and not result["warnings"] for result in results)
    assert_mean_is([np.mean(z_scores(result) ** 2) for result in results], 1)
    assert_mean_is([np.mean(z_scores(r) * np.sign(r["truth"]["theta"])) for r in results], 0)
    assert_mean_is(squared(results) / squared(results, "predicted"), 1)


@pytest.mark.slow
def test_noise_in_many_dimensions_does_not_inflate_the_estimate():
    results = repeat(8, "moment", Design("uniform", 200), 2, 100_000, signal=2)
    assert_mean_is([column(result, "estimate") @ result["truth"]["theta"] / 4 for result in results], 1)


def test_the_vector_code_is_used_only_where_it_wins():
    design = Design("gaussian", 64)
    assert [type(choose_code(design, bits)) for bits in (2, 8, 200)] == [ColumnCode, VectorCode, ColumnCode]
    signs = 4 * 64**2 * np.pi / 2 / (8 * 20_000)
    assert squared(repeat(4, "moment", design, 8, 20_000, signal=0)).mean() < signs / 1.2


def test_two_bits_halve_the_error_of_grouped():
    grouped, moment = (run(scheme, PAPER, 2, 5000)["predicted"] for scheme in ("grouped", "moment"))
    assert grouped["squared_error"] / moment["squared_error"] == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize(
    ("design", "rows", "signal"),
    [
        (Design("class-conditional", 2), 1000, 30),
        (Design("uniform", 1), 1000, 30),
        (Design("gaussian", 3), 2000, 50),
        (Design("gaussian", 28), 5, 1),
    ],
    ids=str,
)
def test_a_moment_that_cannot_be_inverted_fails(design, rows, signal):
    result = run("moment", design, 2, rows, signal)
    assert not result["converged"] and "can't be inverted" in result["reason"]
    assert np.isfinite(column(result, "estimate")).all()
    assert set(column(result, "std_error")) == {None}


def test_a_lost_site_costs_only_its_rows(monkeypatch):
    monkeypatch.setattr("bitlogit.protocol.request.FRAME_BITS", 2**13)
    job = make_job("moment", Design("uniform", 9), 4, 40_000, signal=1)
    result = run_job(job, LosingLink(job))
    assert result["rows"] == 22_048
    assert np.abs(z_scores(result)).max() < 4
