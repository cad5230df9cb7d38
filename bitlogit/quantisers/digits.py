"""Mixed-radix messages, so that an alphabet of any size costs only its logarithm."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

import numpy as np

from bitlogit.arrays import Bits, Integers
from bitlogit.protocol.packing import from_bits, to_bits

FIELD_SIZE = 2**62
"""Digits are gathered into integers below this, each of which is rounded up to whole bits."""


class Digits:
    """Rows of digits with the given radices, as rows of exactly `bits` bits."""

    def __init__(self, radices: Sequence[int], bits: int) -> None:
        self._radices, self._bits, self._fields = radices, bits, _fields(radices)

    def encode(self, digits: Integers) -> Bits:
        """(digits, rows) to (rows, bits)."""
        bits, start = np.zeros((digits.shape[1], self._bits), np.uint8), 0
        for places, width in self._fields:
            value = np.zeros(digits.shape[1], np.int64)
            for place in places:
                value = value * self._radices[place] + digits[place]
            bits[:, start : start + width] = to_bits(value, width)
            start += width
        return bits

    def decode(self, bits: Bits) -> Integers:
        """(rows, bits) to (digits, rows), each below its radix whatever the bits."""
        digits, start = np.empty((len(self._radices), len(bits)), np.int64), 0
        for places, width in self._fields:
            value = from_bits(bits[:, start : start + width])
            for place in reversed(places):
                rest = value // self._radices[place]
                digits[place], value = value - rest * self._radices[place], rest
            start += width
        return digits


def largest_fit(radices: Callable[[int], Sequence[int]], sizes: range, bits: int) -> int:
    """The largest of `sizes` whose radices fit in `bits`, or one below the first if none does."""
    count = bisect_right(sizes, bits, key=lambda size: sum(width for _, width in _fields(radices(size))))
    return sizes.start + count - 1


def _fields(radices: Sequence[int]) -> list[tuple[range, int]]:
    """Each field's digits, and its width in bits."""
    fields, first, size = [], 0, 1
    for place, radix in enumerate(radices):
        if size * radix > FIELD_SIZE:
            fields.append((range(first, place), (size - 1).bit_length()))
            first, size = place, 1
        size *= radix
    return [*fields, (range(first, len(radices)), (size - 1).bit_length())]
