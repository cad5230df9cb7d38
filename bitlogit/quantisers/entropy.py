"""Round an array to a given step and entropy-code it, with no table to send and no loop over values.

A part is whole bytes and ends itself, so parts can be joined. Its length in values is public, not sent.
Values go in groups. Each group has a Rice code of its own order, or costs nothing if it is all zeros. Long
quotients grow exponentially, so that one outlier is cheap. The groups' orders go first, as differences.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitlogit.arrays import Bits, Floats, Integers
from bitlogit.errors import ProtocolError
from bitlogit.protocol.packing import pack, unpack
from bitlogit.randomness import Shape

GROUP = 16
"""Values that share an order: fewer follow their size more closely, but pay for more orders."""
MAX_WIDTH = 60
"""Bits in a value, sign included."""
ALL_ZERO = -1
"""The order of a group that sends nothing."""
# A quotient is sent as its bucket, in unary, and its place in the bucket. The first four hold one value each.
BUCKET_BITS = np.maximum(np.arange(MAX_WIDTH + 4) - 3, 0)
BUCKET_STARTS = np.cumsum(1 << BUCKET_BITS) - (1 << BUCKET_BITS)
SMALL_BUCKETS = np.searchsorted(BUCKET_STARTS, np.arange(4096), side="right") - 1
PLACES = 1 << np.arange(MAX_WIDTH)
LOG_RANGE = 200.0
"""Positive values lie within e^±200, so that products of a few stay finite."""


def encode(values: ArrayLike, step: Floats | float = 1.0) -> bytes:
    """Code each value to within half its `step`, which is one number or one for each value."""
    with np.errstate(all="ignore"):
        levels = np.rint(np.asarray(values, np.float64) / step).reshape(-1)
    if not np.abs(levels).max(initial=0) < 2.0 ** (MAX_WIDTH - 1):
        raise ProtocolError("A sum is not finite, or is too large for the precision that was asked for.")
    naturals = _fold(levels.astype(np.int64))
    orders = _best_orders(naturals)
    changes = _fold(_steps(orders, 0))
    each = orders.repeat(GROUP)[: len(naturals)]
    sent = each != ALL_ZERO
    return pack(np.concatenate(_rice(changes, np.zeros_like(changes)) + _rice(naturals[sent], each[sent])))


def encode_positive(values: ArrayLike, precision: float) -> bytes:
    """Code positive values of any size, each to within a factor exp(±precision / 2)."""
    with np.errstate(divide="ignore"):
        logs = np.log(np.asarray(values, np.float64).reshape(-1))
    levels = np.rint(np.clip(logs, -LOG_RANGE / 2, LOG_RANGE / 2) / precision)
    return encode(levels[:1]) + encode(levels[1:] - levels[:1])


def encode_exact(values: Floats) -> bytes:
    """Code float64 values without loss."""
    mantissas, exponents = np.frexp(values)
    return encode(mantissas, 2.0**-53) + encode(exponents)


class Reader:
    """Reads a payload's parts in the order that they were joined. Any fault is a `ProtocolError`."""

    def __init__(self, payload: bytes) -> None:
        self._payload = payload
        self._position = 0  # in bits

    def read(self, shape: Shape, step: Floats | float = 1.0) -> Floats:
        """The next part, as `encode` made it. float64, and always finite."""
        levels = np.zeros(shape)
        orders = _unfold(self._rice(np.zeros(-(-levels.size // GROUP), np.int64))).cumsum()
        if ((orders < ALL_ZERO) | (orders > MAX_WIDTH)).any():
            raise _malformed("a code's order is out of range")
        each = orders.repeat(GROUP)[: levels.size]
        sent = each != ALL_ZERO
        levels.reshape(-1)[sent] = _unfold(self._rice(each[sent]))
        if self._take(-self._position % 8).any():
            raise _malformed("its padding is not zero")
        return levels * step

    def read_positive(self, shape: Shape, precision: float) -> Floats:
        """The next part, as `encode_positive` made it."""
        size = int(np.prod(shape))
        first = self.read(min(size, 1))
        logs = np.append(first, first + self.read(max(size - 1, 0))).reshape(shape) * precision
        if np.any(np.abs(logs) > LOG_RANGE):
            raise _malformed("a value is out of range")
        values: Floats = np.exp(logs)
        return values

    def read_exact(self, shape: Shape) -> Floats:
        """The next part, as `encode_exact` made it."""
        mantissas, exponents = self.read(shape, 2.0**-53), self.read(shape)
        if np.any(exponents * math.log(2) > LOG_RANGE):
            raise _malformed("a value is out of range")
        values: Floats = mantissas * 2.0**exponents
        return values

    def finish(self) -> None:
        """Refuse bytes that no part has used."""
        if self._position != 8 * len(self._payload):
            raise _malformed("it is too long")

    def _take(self, count: int) -> Bits:
        if self._position + count > 8 * len(self._payload):
            raise _malformed("it is too short")
        self._position += count
        return unpack(self._payload, self._position - count, count)

    def _rice(self, orders: Integers) -> Integers:
        count = len(orders)
        if not count:
            return orders
        for room in (4, len(BUCKET_BITS)):  # bits a value: the first is nearly always enough
            ends = unpack(self._payload, self._position, room * count).view(bool).nonzero()[0][:count]
            if len(ends) == count:
                break
        else:
            raise _malformed("it is too short")
        self._position += int(ends[-1]) + 1
        buckets = _steps(ends, -1) - 1
        if buckets.max() >= len(BUCKET_BITS) or (widths := orders + BUCKET_BITS[buckets]).max() > MAX_WIDTH:
            raise _malformed("a value is out of range")
        held = _held(widths)
        planes = np.zeros(held.shape, np.uint8)
        planes[held] = self._take(int(widths.sum()))
        remainders = np.einsum("p,pv->v", PLACES[: len(planes)], planes)
        naturals: Integers = (BUCKET_STARTS[buckets] << orders) + remainders
        return naturals


def _rice(naturals: Integers, orders: Integers) -> list[Bits]:
    """All the buckets in unary, then the remainders, one binary place at a time."""
    buckets = _buckets(naturals, orders)
    unary = np.zeros(int(buckets.sum()) + len(buckets), np.uint8)
    unary[(buckets + 1).cumsum() - 1] = 1
    remainders, widths = naturals - (BUCKET_STARTS[buckets] << orders), orders + BUCKET_BITS[buckets]
    held, octets = _held(widths), remainders.astype("<i8").view(np.uint8).reshape(-1, 8)
    return [unary, np.unpackbits(octets, axis=1, count=len(held), bitorder="little").T[held]]


def _held(widths: Integers) -> NDArray[np.bool_]:
    """(places, values): which binary places each remainder has."""
    return np.arange(widths.max(initial=0), dtype=np.uint8)[:, None] < widths.astype(np.uint8)


def _steps(integers: Integers, start: int) -> Integers:
    """`np.diff` with `prepend`, whose own overhead is most of the cost of a short part."""
    steps: Integers = integers - np.concatenate([[start], integers[:-1]])
    return steps


def _best_orders(naturals: Integers) -> Integers:
    starts = np.arange(0, len(naturals), GROUP)
    if not len(starts):
        return starts
    sizes = np.minimum(len(naturals) - starts, GROUP)
    typical = np.add.reduceat(np.log1p(naturals), starts) / (sizes * math.log(2))
    candidates = np.minimum(
        np.maximum(typical.astype(np.int64) + np.arange(-1, 3)[:, None], 0), MAX_WIDTH - 1
    )
    buckets = _buckets(naturals, candidates.repeat(sizes, axis=1))
    costs = np.add.reduceat(buckets + BUCKET_BITS[buckets], starts, axis=1) + candidates * sizes
    return np.where(typical > 0, candidates[costs.argmin(axis=0), starts // GROUP], ALL_ZERO)


def _buckets(naturals: Integers, orders: Integers) -> Integers:
    quotients = naturals >> orders
    if quotients.max(initial=0) < len(SMALL_BUCKETS):
        buckets: Integers = SMALL_BUCKETS[quotients]
        return buckets
    return np.searchsorted(BUCKET_STARTS, quotients, side="right") - 1


def _fold(integers: Integers) -> Integers:
    """0, −1, 1, −2 … to 0, 1, 2, 3 …"""
    return (integers << 1) ^ (integers >> 63)


def _unfold(naturals: Integers) -> Integers:
    return (naturals >> 1) ^ -(naturals & 1)


def _malformed(fault: str) -> ProtocolError:
    return ProtocolError(f"A site's coded sums can't be read: {fault}.")
