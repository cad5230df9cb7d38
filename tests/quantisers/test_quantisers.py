"""One contract for every quantiser."""

from functools import cache

import numpy as np
import pytest

from bitlogit.quantisers import QUANTISERS, NormLaw, load_quantiser
from bitlogit.quantisers.digits import Digits
from bitlogit.quantisers.sampled import SampledWords
from bitlogit.randomness import Stream

# Between them these reach every code: nearest word, one stage, a beam, rounding, and a line.
SHAPES = [(1, 1), (1, 9), (3, 2), (5, 8), (24, 4), (24, 13), (24, 26), (6, 70)]
REACH = 12.0
NORMS = np.abs(np.random.default_rng(0).normal(0, 2, 5000))
LAW = NormLaw.binned(NORMS, np.ones(len(NORMS)), REACH)

contract = pytest.mark.parametrize(
    ("name", "dim", "bits"), [(name, *shape) for name in QUANTISERS for shape in SHAPES]
)


@cache
def planned(name, dim, bits):
    quantiser = load_quantiser(name)
    plan = quantiser.plan(dim, bits, LAW)
    return quantiser.build(dim, bits, plan.state), plan


def round_trip(code, vectors, seed):
    return code.decode(code.encode(vectors, Stream(seed)), Stream(seed))


def typical_vectors(dim, rows):
    directions = np.random.default_rng(1).normal(size=(rows, dim))
    return (directions / np.linalg.norm(directions, axis=1)[:, None] * NORMS[:rows, None]).astype(np.float32)


def assert_mean_is(draws, expected):
    """`draws` are independent, along the first axis."""
    standard_error = draws.std(axis=0) / np.sqrt(len(draws))
    assert np.all(np.abs(draws.mean(axis=0) - expected) <= 5 * standard_error + 1e-4)


@contract
def test_messages_have_exactly_the_bits_and_follow_from_the_seed(name, dim, bits):
    code, vectors = planned(name, dim, bits)[0], typical_vectors(dim, 300)
    sent = code.encode(vectors, Stream(1))
    assert (sent.shape, sent.dtype, sent.max()) == ((300, bits), np.uint8, 1)
    assert np.array_equal(sent, code.encode(vectors, Stream(1)))
    assert not np.array_equal(sent, code.encode(vectors, Stream(2)))


@contract
def test_a_message_depends_on_its_own_row_alone(name, dim, bits):
    code, vectors = planned(name, dim, bits)[0], typical_vectors(dim, 300)
    changed = vectors.copy()
    changed[::2] *= -2
    before, after = code.encode(vectors, Stream(1)), code.encode(changed, Stream(1))
    assert np.array_equal(before[1::2], after[1::2])
    assert not np.array_equal(before[::2], after[::2])


@contract
@pytest.mark.slow
def test_decoding_is_unbiased_from_zero_to_the_reach(name, dim, bits):
    code, one_hot, even = planned(name, dim, bits)[0], np.eye(dim)[0], np.ones(dim) / np.sqrt(dim)
    cases = np.array([0 * even, 0.4 * one_hot, -2 * even, 5 * one_hot, REACH * even], np.float32)
    vectors = np.tile(cases, (60, 1))
    means = [round_trip(code, vectors, seed).reshape(60, *cases.shape).mean(axis=0) for seed in range(60)]
    assert_mean_is(np.array(means), cases)


@contract
def test_huge_vectors_and_any_bits_decode_to_finite_values(name, dim, bits):
    code = planned(name, dim, bits)[0]
    decoded = round_trip(code, np.full((400, dim), 1e15, np.float32), seed=1)
    assert np.isfinite(decoded).all()
    assert decoded.mean() > 0
    assert np.isfinite(code.decode(Stream(2).bits((500, bits)), Stream(3))).all()


@pytest.mark.parametrize("name", QUANTISERS)
@pytest.mark.parametrize("bits", [8, 26])
def test_the_plan_foresees_the_noise(name, bits):
    (code, plan), vectors = planned(name, 24, bits), typical_vectors(24, 2500)
    errors = np.concatenate(
        [((round_trip(code, vectors, seed) - vectors) ** 2).sum(axis=1) for seed in range(4)]
    )
    # The plan itself is a measurement, good to a few per cent.
    assert abs(errors.mean() - plan.noise) < 5 * errors.std() / np.sqrt(len(errors)) + 0.05 * plan.noise


@pytest.mark.parametrize("bits", [2, 8, 26])
def test_the_default_has_less_noise_than_the_baselines(bits):
    ours, eden, dither = (planned(name, 24, bits)[1].noise for name in ("spherical", "eden", "dither"))
    assert ours < eden < dither


def test_noise_does_not_rise_with_the_bits():
    noises = [planned("spherical", 8, bits)[1].noise for bits in [*range(1, 19), 24, 32, 64, 4096]]
    assert np.all(np.diff(noises) <= 1e-9)
    assert noises[-1] < 1e-3 * LAW.energy


def test_a_long_vector_is_coded_in_parts():
    (code, plan), vector = planned("spherical", 512, 512), 3 * np.eye(512, dtype=np.float32)[:1]
    assert plan.state["parts"] > 1
    assert_mean_is(round_trip(code, np.tile(vector, (400, 1)), seed=1)[:, :20], vector[0, :20])


def test_sampled_words_keep_to_their_room_and_sum_without_bias():
    words, vectors, room = SampledWords(6, bits=7), np.abs(typical_vectors(6, 200)), 500
    sent = [words.encode(vectors, room, Stream(seed)) for seed in range(300)]
    assert 0.95 * room < min(map(len, sent)) <= max(map(len, sent)) <= room
    sums = [words.decode(bits, Stream(seed)).sum(axis=0) for seed, bits in enumerate(sent)]
    assert_mean_is(np.array(sums), vectors.sum(axis=0))
    assert not words.decode(words.encode(0 * vectors, room, Stream(0)), Stream(0)).any()


def test_digits_of_any_radix_round_trip():
    radices = [3, 1, 1000, *[5] * 60, 2]
    digits = np.random.default_rng(0).integers(0, radices, (50, len(radices))).T
    coder = Digits(radices, bits=156)
    assert np.array_equal(coder.decode(coder.encode(digits)), digits)
