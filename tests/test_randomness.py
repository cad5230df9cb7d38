import numpy as np
import pytest

from bitlogit.protocol.packing import from_bits, pack, to_bits, unpack
from bitlogit.randomness import Stream, fingerprint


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
