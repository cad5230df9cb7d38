"""Integers to bits, and bits to bytes. The most significant bit comes first throughout."""

import numpy as np

from bitlogit.arrays import Bits, Integers


def to_bits(values: Integers, width: int) -> Bits:
    """(...) integers below 2^width to (..., width) bits, for a width up to 63."""
    size = _word_bytes(width)
    octets = np.ascontiguousarray(values, dtype=f">u{size}").reshape(-1).view(np.uint8)
    return np.unpackbits(octets).reshape(*values.shape, 8 * size)[..., 8 * size - width :]


def from_bits(bits: Bits) -> Integers:
    """(..., width) bits to (...) int64 values."""
    width = bits.shape[-1]
    size = _word_bytes(width)
    words = np.zeros((*bits.shape[:-1], 8 * size), np.uint8)
    words[..., 8 * size - width :] = bits
    return np.packbits(words).view(f">u{size}").astype(np.int64).reshape(bits.shape[:-1])


def pack(bits: Bits) -> bytes:
    """Bits end to end, padded with under 8 zeros."""
    return np.packbits(bits).tobytes()


def unpack(payload: bytes, start: int, count: int) -> Bits:
    """The `count` bits of `payload` from bit `start` on."""
    octets = np.frombuffer(payload, np.uint8)[start // 8 : -(-(start + count) // 8)]
    return np.unpackbits(octets)[start % 8 : start % 8 + count]


def _word_bytes(width: int) -> int:
    return next(size for size in (1, 2, 4, 8) if width <= 8 * size)
