"""Rows as an encoder sees them, and their messages as an estimator does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Bits, Floats
from bitlogit.randomness import Stream

Numbers = NDArray[np.uint64]


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one site, as an encoder sees them."""

    features: Floats  # (rows, dim) float32; not to be written to
    labels: Floats  # (rows,) float32, 0 or 1; empty under a SUMMARY budget
    site: int
    first: int  # position of the first row
    seed: int
    tickets: Numbers | None = None  # of devices, which have no positions

    @property
    def numbers(self) -> Numbers:
        return _numbers(self, len(self.features))

    def stream(self) -> Stream:
        """This block's shared randomness: the same as that of its `Messages`."""
        return Stream(self.seed, "block", self.site, self.first)


@dataclass(frozen=True)
class Messages:
    """What one block sent, as an estimator sees it."""

    bits: Bits  # (messages, k); flat under an AVERAGE budget
    rows: int
    site: int
    first: int
    seed: int
    tickets: Numbers | None = None
    late: int = 0  # how many rounds of messages ago their query was asked

    @property
    def numbers(self) -> Numbers:
        return _numbers(self, self.rows)

    def stream(self) -> Stream:
        return Stream(self.seed, "block", self.site, self.first)


class Rows(Protocol):
    def __len__(self) -> int: ...

    def read(self, span: range) -> tuple[Floats, Floats]:
        """float32 features (len(span), dim) and 0/1 labels (len(span),) at these positions."""


def cut(span: range, size: int) -> Iterator[range]:
    """Consecutive pieces of `span`, each of `size` but the last."""
    return (span[start : start + size] for start in range(0, len(span), size))


def _numbers(part: Block | Messages, rows: int) -> Numbers:
    """One for each row, and for no other row of the run."""
    if part.tickets is not None:
        return part.tickets
    return np.arange(rows, dtype=np.uint64) + np.uint64((part.site << 40) + part.first)
