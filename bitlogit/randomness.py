"""Randomness that every party derives alike from a public seed, and that which a sender keeps to itself.

NumPy promises stable streams only for a bit generator's raw integers, so everything here is built on those.
"""

import hashlib
import math
import os

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Bits, Floats, Integers

Shape = int | tuple[int, ...]
Words = NDArray[np.uint64]

SPLITMIX_STEP = np.uint64(0x9E3779B97F4A7C15)


def derive_seed(seed: int, *path: int | str) -> int:
    """A 63-bit seed for the purpose that `path` names, unrelated to that of any other path."""
    text = "/".join(map(str, (seed, *path)))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little") >> 1


class Stream:
    """Two streams with one seed and path give the same values to the same sequence of calls."""

    def __init__(self, seed: int, *path: int | str) -> None:
        self._generator = np.random.Philox(key=derive_seed(seed, *path))

    def raw(self, count: int) -> Words:
        return self._generator.random_raw(count).astype("<u8", copy=False)

    def bits(self, shape: Shape) -> Bits:
        count = _size(shape)
        return np.unpackbits(self.raw(-(-count // 64)).view(np.uint8), count=count).reshape(shape)

    def signs(self, shape: Shape) -> NDArray[np.int8]:
        """−1 or 1."""
        signs = self.bits(shape).view(np.int8)
        signs += signs
        signs -= 1
        return signs

    def uniform(self, shape: Shape) -> Floats:
        """float32, strictly between 0 and 1."""
        count = _size(shape)
        words = self.raw(-(-count // 2)).view("<u4")[:count]
        odd: Floats = (words >> 8 | 1).view(np.int32).astype(np.float32)
        return (odd * 2**-24).reshape(shape)

    def normal(self, shape: Shape) -> Floats:
        """float32, by the Box-Muller transform."""
        count = _size(shape)
        radial, angular = self.uniform((2, -(-count // 2)))
        radius, angle = np.sqrt(-2 * np.log(radial)), np.float32(2 * math.pi) * angular
        normal: Floats = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])
        return normal[:count].reshape(shape)

    def permutation(self, count: int) -> Integers:
        # Each key ends in its own index, so there are no ties for sorting routines to break differently.
        mask = np.uint64((1 << count.bit_length()) - 1)
        keys = self.raw(count)
        keys &= ~mask
        keys |= np.arange(count, dtype=np.uint64)
        keys.sort()
        keys &= mask
        return keys.view(np.int64)


def row_words(seed: int, numbers: Words, count: int) -> Words:
    """(rows, count) public words, by SplitMix64. A row's depend on the seed and its number alone."""
    starts = mix(mix(np.asarray(numbers, np.uint64)) ^ np.uint64(seed))
    return mix(starts[:, None] + SPLITMIX_STEP * np.arange(1, count + 1, dtype=np.uint64))


def row_uniforms(seed: int, numbers: Words, count: int) -> Floats:
    return to_uniform(row_words(seed, numbers, count))


def private_uniforms(shape: Shape) -> Floats:
    """From the operating system, so that no seed gives them away."""
    return to_uniform(np.frombuffer(os.urandom(8 * _size(shape)), np.uint64).reshape(shape))


def to_uniform(words: Words) -> Floats:
    """float64, strictly between 0 and 1."""
    uniforms: Floats = ((words >> 12) + 0.5) * 2.0**-52
    return uniforms


def fingerprint() -> str:
    """Equal on two machines exactly when their streams agree."""
    stream = Stream(0, "fingerprint")
    drawn = (stream.raw(8), stream.signs(64), stream.uniform(16), stream.permutation(16))
    return hashlib.blake2b(b"".join(part.tobytes() for part in drawn), digest_size=8).hexdigest()


def mix(words: Words) -> Words:
    """SplitMix64's finaliser."""
    mixed: Words = words ^ words >> np.uint64(30)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(27)
    mixed *= np.uint64(0x94D049BB133111EB)
    mixed ^= mixed >> np.uint64(31)
    return mixed


def _size(shape: Shape) -> int:
    return math.prod(shape) if isinstance(shape, tuple) else shape
