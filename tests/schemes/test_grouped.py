import tracemalloc

import numpy as np
import pytest

from bitlogit.arrays import sigmoid
from bitlogit.data.designs import Design
from bitlogit.engine.run import run_job
from bitlogit.errors import InputError
from bitlogit.protocol import Block, Budget, Kind
from bitlogit.schemes.grouped import Grouping, Signs
from bitlogit.schemes.grouped.patterns import BOX, Patterns
from bounds.support import PAPER, LosingLink, assert_mean_is, column, make_job, repeat, run, squared, z_scores


def test_a_message_is_the_signs_of_a_group_and_the_label():
    encode = Signs(np.array([0])).encoder(Budget(Kind.STRICT, 4))
    features = np.array([[1, -2, 3, 4, -5], [1, 1, 1, -1, 1]], np.float32)
    bits = encode(Block(features, np.array([0, 1], np.float32), 0, 0, 0))
    assert bits.tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]


@pytest.mark.parametrize(("dim", "bits"), [(1, 2), (6, 8), (20, 70)])
def test_one_group_gives_the_maximum_likelihood_fit(dim, bits):
    job = make_job("grouped", Design("uniform", dim), bits, 3000, signal=1.5)
    result = run("grouped", job.data.design, bits, 3000, signal=1.5)
    parts = [shard.read(range(len(shard))) for shard in job.data.drawn_shards(job.seed)]
    x, y = (np.concatenate(part).astype(float) for part in zip(*parts, strict=True))
    p = sigmoid(x @ column(result, "estimate"))

    assert np.abs(x.T @ (y - p)).max() < 1e-4
    errors = np.sqrt(np.linalg.inv((x.T * p * (1 - p)) @ x).diagonal())
    assert column(result, "std_error") == pytest.approx(errors, rel=1e-3)
    assert result["warnings"] == []


def test_error_follows_the_papers_rate_and_lies_above_the_bound():
    results = repeat(30, "grouped", PAPER, 8, 20_000)
    rate = 4 * 28**2 / (7 * 20_000)
    assert squared(results, "predicted") == pytest.approx(rate, rel=0.03)
    assert_mean_is(squared(results) / squared(results, "predicted"), 1)
    assert_mean_is([np.mean(z_scores(result) ** 2) for result in results], 1)
    assert squared(results).mean() > results[0]["bounds"]["squared_error"]


@pytest.mark.parametrize(
    "design", [Design("uniform", 12), Design("gaussian", 3), Design("gaussian", 9, 0.7), Design("laplace", 5)]
)
def test_a_biased_fit_warns_and_its_bias_is_predicted(design):
    results = repeat(6, "grouped", design, 5, 40_000, signal=2)
    assert all("biased" in result["warnings"][0] for result in results)
    assert squared(results).min() > 20 * squared(results, "unlimited").max()
    assert_mean_is(squared(results) / squared(results, "predicted"), 1, slack=0.03 * bool(design.correlation))


@pytest.mark.parametrize("total", [3, 10, 57, 400])
def test_no_other_dealing_has_less_error(total):
    widths, rows = np.array([7, 7, 2]), Grouping(16, 8).rows(total)
    splits = [(a, b, total - a - b) for a in range(1, total) for b in range(1, total - a)]
    assert (widths / rows).sum() == pytest.approx((widths / np.array(splits)).sum(axis=1).min())


def test_sites_with_fewer_rows_than_there_are_groups_still_fill_them_all():
    result = run("grouped", PAPER, 2, 280, workers=140)
    assert result["details"]["group_rows"] == [10] * 28


def test_a_site_lost_midway_leaves_the_groups_in_proportion(monkeypatch):
    monkeypatch.setattr("bitlogit.protocol.request.FRAME_BITS", 2**14)
    job = make_job("grouped", Design("class-conditional", 16), 8, 20_000)
    result = run_job(job, LosingLink(job))
    shares = np.sqrt([7, 7, 2]) / np.sqrt([7, 7, 2]).sum()
    assert result["rows"] == 12_048
    assert result["details"]["group_rows"] == pytest.approx(12_048 * shares, rel=0.005)
    assert result["converged"]


@pytest.mark.parametrize(
    ("dim", "bits", "rows", "signal", "cause"),
    [(28, 8, 20, 0.5, "separated"), (2, 2, 500, 40, "separated"), (30, 70, 40, 3, "separated")],
)
def test_a_separated_group_fails_and_is_held_in_the_box(dim, bits, rows, signal, cause):
    result = run("grouped", Design("class-conditional", dim), bits, rows, signal)
    assert not result["converged"]
    assert cause in result["reason"] and f"±{BOX:g}" in result["reason"]
    assert np.abs(column(result, "estimate")).max() <= BOX
    assert None in column(result, "std_error")


def test_an_empty_group_fails():
    result = run("grouped", PAPER, 2, 5)
    assert "28 of 28" in result["reason"]
    assert (column(result, "estimate")[-1], column(result, "std_error")[-1]) == (0, None)


@pytest.mark.parametrize("patterns", [[[1, 1], [1, 0], [0, 1]], [[1, 1], [0, 0]]], ids=["quasi", "collinear"])
def test_rows_that_leave_a_direction_open_have_no_fit(patterns):
    tally = Patterns(2)
    tally.add(np.array(patterns * 1000, np.uint8))
    assert tally.fit(np.zeros(2)).covariance is None


def test_short_patterns_take_no_more_memory_as_rows_come():
    tally, agrees = Patterns(7), np.ones((2048, 7), np.uint8)
    tracemalloc.start()
    for _ in range(200):
        tally.add(agrees)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < tally.rows / 10


def test_one_bit_is_refused():
    with pytest.raises(InputError, match="2 or more"):
        run("grouped", PAPER, 1, 100)
