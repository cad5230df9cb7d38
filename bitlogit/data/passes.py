"""What a model needs of a column, the columns that a node makes up, and passes over some of their rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bitlogit.protocol import cut

PIECE_ROWS = 2**16

Mask = NDArray[np.bool_]
"""One value for each row of a table."""


class Readable(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def levels(self) -> Sequence[str]:
        """Empty for numbers."""

    def read(self, rows: range) -> NDArray[Any]:
        """Numbers with NaN where one is missing, or the codes of levels with −1."""


Cells = list[tuple[Readable, ...]]
"""The columns of each term, whose joint values a node's floor applies to."""


@dataclass(frozen=True)
class Derived:
    """A column that no file holds."""

    name: str
    levels: Sequence[str]
    read: Callable[[range], NDArray[Any]]


def pieces(rows: int) -> Iterator[range]:
    return cut(range(rows), PIECE_ROWS)


def at(rows: range) -> slice:
    return slice(rows.start, rows.stop, rows.step)


def values_at(column: Readable, kept: Mask) -> Iterator[NDArray[Any]]:
    """The column's values in these rows, a piece at a time."""
    for rows in pieces(len(kept)):
        chosen = kept[at(rows)]
        yield column.read(rows) if chosen.all() else column.read(rows)[chosen]


def rows_where(column: Readable, size: int, test: Callable[[NDArray[Any]], NDArray[Any]]) -> Mask:
    found = np.zeros(size, bool)
    for rows in pieces(size):
        found[at(rows)] = test(column.read(rows))
    return found


def level_counts(column: Readable, kept: Mask) -> NDArray[np.int64]:
    """By code, over rows that have one."""
    counts = np.zeros(len(column.levels), np.int64)
    for codes in values_at(column, kept):
        counts += np.bincount(codes, minlength=len(counts))
    return counts
