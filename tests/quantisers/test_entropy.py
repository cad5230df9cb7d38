import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitlogit.errors import ProtocolError
from bitlogit.quantisers.entropy import Reader, encode, encode_exact, encode_positive

SEEDED = settings(derandomize=True, deadline=None, database=None)
LEVELS = st.lists(st.one_of(st.just(0), st.integers(-9, 9), st.integers(-(2**53), 2**53)), max_size=70)


@SEEDED
@given(LEVELS, LEVELS)
def test_joined_parts_come_back_exactly(first, second):
    reader = Reader(encode(first) + encode(second))
    assert reader.read(len(first)).tolist() == first
    assert reader.read(len(second)).tolist() == second
    reader.finish()


def test_each_value_is_within_half_its_step():
    values, steps = np.random.default_rng(0).standard_cauchy((40, 3)), np.array([1e-9, 0.01, 5])
    assert np.all(np.abs(Reader(encode(values, steps)).read((40, 3), steps) - values) <= 0.5001 * steps)


def test_positive_values_keep_their_relative_precision():
    values = np.logspace(-30, 30, 41)
    decoded = Reader(encode_positive(values, 0.01)).read_positive(41, 0.01)
    assert np.abs(np.log(decoded / values)).max() <= 0.005


@pytest.mark.parametrize("spread", [1, 5, 1000])
def test_length_is_near_the_entropy(spread):
    values = spread * np.random.default_rng(1).standard_normal(20_000)
    entropy = np.log2(2 * np.pi * np.e * (spread**2 + 1 / 12)) / 2
    assert entropy < 8 * len(encode(values)) / len(values) < entropy + 0.35


def test_zeros_are_nearly_free():
    assert len(encode(np.zeros(12_800))) <= 101


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_value_that_cannot_be_coded_is_refused(value):
    with pytest.raises(ProtocolError):
        encode([1, value])


def test_a_payload_of_the_wrong_length_is_refused():
    payload = encode(np.arange(50))
    for end in range(len(payload)):
        with pytest.raises(ProtocolError, match="too short"):
            Reader(payload[:end]).read(50)
    reader = Reader(payload + b"\0")
    reader.read(50)
    with pytest.raises(ProtocolError, match="too long"):
        reader.finish()


@settings(SEEDED, max_examples=300)
@given(st.binary(max_size=80), st.integers(0, 40))
def test_any_bytes_give_finite_values_or_a_protocol_error(payload, count):
    with contextlib.suppress(ProtocolError):
        assert np.isfinite(Reader(payload).read(count)).all()
    with contextlib.suppress(ProtocolError):
        assert np.isfinite(Reader(payload).read_positive(count, 0.1)).all()


def test_exact_values_lose_nothing():
    values = np.array([0, -1 / 3, 1e-300, 7e40])
    assert Reader(encode_exact(values)).read_exact(4).tolist() == values.tolist()
