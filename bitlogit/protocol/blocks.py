"""Rows as an encoder sees them, and their messages as an estimator does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Bits, Floats
from bitlogit.caching import cached_property
from bitlogit.glm.logistic import Chunk
from bitlogit.protocol.budget import Budget, Kind
from bitlogit.randomness import Stream

Numbers = NDArray[np.uint64]


class Block:
    """Rows of one site, as a query sees them. They are consecutive, unless a sum takes them in any order."""

    def __init__(
        self,
        features: Floats | Chunk,
        labels: Floats,
        site: int,
        first: int,
        seed: int,
        tickets: Numbers | None = None,
    ) -> None:
        self.labels = labels  # (rows,) float32, 0 or 1; empty under a SUMMARY budget
        self.site, self.seed = site, seed
        self.first = first  # position of the first row
        self.tickets = tickets  # of devices, which have no positions
        self.chunk = features if isinstance(features, Chunk) else Chunk.of(features, labels)
        """The same rows as the table holds them: in full precision, with text as codes, and with weights."""

    @cached_property
    def features(self) -> Floats:
        """(rows, dim) float32; not to be written to. A row of no weight is all zeros."""
        features, weights = self.chunk.matrix.dense(np.float32), self.chunk.weights
        return features if weights is None else features * (weights > 0)[:, None]

    @property
    def numbers(self) -> Numbers:
        return _numbers(self, len(self.chunk))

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

    def scan(self, span: range) -> Iterator[Chunk]:
        """The same rows in whichever order is quickest, which is the same each time."""


@dataclass(frozen=True)
class Blocks:
    """A span of one site's rows. It can be gone through again, and holds only a block at a time."""

    rows: Rows
    span: range
    site: int
    seed: int
    budget: Budget
    any_order: bool = False

    def __iter__(self) -> Iterator[Block]:
        shown = slice(0 if self.budget.kind is Kind.SUMMARY else None)
        if self.any_order:
            for chunk in self.rows.scan(self.span):
                labels = chunk.labels[shown]
                yield Block(replace(chunk, labels=labels), labels, self.site, self.span.start, self.seed)
        else:
            for piece in cut(self.span, self.budget.block_rows):
                features, labels = self.rows.read(piece)
                yield Block(features, labels[shown], self.site, piece.start, self.seed)


def cut(span: range, size: int) -> Iterator[range]:
    """Consecutive pieces of `span`, each of `size` but the last."""
    return (span[start : start + size] for start in range(0, len(span), size))


def _numbers(part: Block | Messages, rows: int) -> Numbers:
    """One for each row, and for no other row of the run."""
    if part.tickets is not None:
        return part.tickets
    return np.arange(rows, dtype=np.uint64) + np.uint64((part.site << 40) + part.first)
