"""One column of a site's table, once it has been read: numbers, or the codes of levels."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Integers
from bitlogit.caching import cached_property
from bitlogit.data.readers.store import Part
from bitlogit.errors import InputError

MAX_LEVELS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Column:
    name: str
    parts: Sequence[Part]  # consecutive, and never none
    missing: int = 0
    levels: tuple[str, ...] = ()  # by code, each in its commonest spelling
    counts: tuple[int, ...] = ()  # the cells of each level. A declared level may have none
    declared: bool = False  # whether the levels are in an order that the column's type declares
    as_written: bool = False  # whether levels that differ in letter case are different
    unit: str = ""
    ticks: int = 1  # that the table stores in one unit
    largest: float = 0.0  # no number is larger in size, and one is within a factor of √rows
    merge: Integers | None = None  # from the codes of spellings, which the parts hold, to those of levels
    not_a_number: Callable[[], InputError] = lambda: InputError("A column of text is used as numbers.")

    @property
    def is_text(self) -> bool:
        return bool(self.levels)

    @property
    def rows(self) -> int:
        return self._starts[-1]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.parts))]

    def read(self, rows: range) -> NDArray[Any]:
        """Numbers with NaN, or codes with −1, where a cell is missing. It may be a view: never change it."""
        first, *later = self.pieces(rows)
        values = np.concatenate([first, *later]) if later else first
        return values if self.merge is None else self.merge[values]

    def pieces(self, rows: range) -> Iterator[NDArray[Any]]:
        """These rows of each part that has any, or one empty array."""
        while True:
            index = min(bisect_right(self._starts, rows.start), len(self.parts)) - 1
            start = self._starts[index]
            yield (piece := self.parts[index][rows.start - start : rows.stop - start : rows.step])
            if not (rows := rows[len(piece) :]) or not len(piece):
                return

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.dtype for part in self.parts})
