import numpy as np
import pytest

from bitlogit.protocol.packing import from_bits, pack, to_bits, unpack
from bitlogit.randomness import Stream, fingerprint, private_uniforms, row_uniforms, row_words


def test_streams_match_their_golden_values():
    """Journals and mixed installations rest on these. A change here needs a new protocol version."""
    stream = Stream(7, "golden")
    assert stream.raw(2).tolist() == [14800220301623948094, 19786109731705997]
    assert stream.signs(6).tolist() == [-1, -1, -1, 1, 1, 1]
    assert (stream.uniform(3) * 2**24).tolist() == [7283919, 4048503, 7711629]
    assert stream.permutation(6).tolist() == [0, 4, 1, 3, 5, 2]
    assert stream.normal(3) == pytest.approx([-0.32936, -2.855081, -1.011135], abs=1e-5)
    assert fingerprint() == "e39839308d3bfe02"


def test_normals_have_the_normal_moments():
    values = Stream(1).normal(200_000).astype(float)
    for power, moment in [(1, 0), (2, 1), (3, 0), (4, 3)]:
        assert abs(np.mean(values**power) - moment) < 5 * np.std(values**power) / np.sqrt(len(values))


@pytest.mark.parametrize("width", [1, 8, 13, 63])
def test_integers_survive_packing(width):
    values = (Stream(2).raw(101) >> np.uint64(64 - width)).astype(np.int64)
    payload = pack(to_bits(values, width))
    assert len(payload) == -(-101 * width // 8)
    assert np.array_equal(from_bits(unpack(payload, 3 * width, 98 * width).reshape(98, width)), values[3:])


def test_a_rows_words_are_splitmix64_and_ignore_the_other_rows():
    # With seed and number 0 the state starts at 0, whose first outputs are published with the algorithm.
    assert row_words(0, [0], 2).tolist() == [[0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]]
    assert np.array_equal(row_words(7, [5, 2**63, 9], 3)[1], row_words(7, [2**63], 3)[0])


def test_neighbouring_rows_and_seeds_draw_independently():
    rows = 20_000
    draws = np.hstack([row_uniforms(seed, np.arange(rows) + shift, 2) for seed in (0, 1) for shift in (0, 1)])
    assert np.abs(np.corrcoef(draws.T) - np.eye(8)).max() < 5 / np.sqrt(rows)
    assert np.abs(draws.mean(axis=0) - 0.5).max() < 5 / np.sqrt(12 * rows)


def test_private_draws_come_from_the_operating_system(monkeypatch):
    assert not np.array_equal(private_uniforms(4), private_uniforms(4))
    monkeypatch.setattr("os.urandom", lambda size: b"\xff" * size)
    assert private_uniforms((2, 1)).tolist() == [[1 - 2**-53]] * 2
