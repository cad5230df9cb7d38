"""One column of a site's table, once it has been read: numbers, or the codes of levels."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Integers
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
        if len(self.parts) == 1 or not rows:
            values = self.parts[0][rows.start : rows.stop : rows.step]
        else:
            pieces = []
            while rows:
                index = bisect_right(self._starts, rows.start) - 1
                start = self._starts[index]
                pieces.append(self.parts[index][rows.start - start : rows.stop - start : rows.step])
                rows = rows[len(pieces[-1]) :]
            values = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        return values if self.merge is None else self.merge[values]
