"""What a reader is asked for, and what it gives."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Integers
from bitlogit.data.readers.spelling import quoted
from bitlogit.data.spec import TableSpec


@dataclass(frozen=True)
class Reading:
    """Everything that decides how a table is read."""

    spec: TableSpec
    text: tuple[str, ...] = ()  # columns that a model already knows to be text
    private: bool = False  # whether refusals must keep the table's own names and values to themselves
    labelled: bool = True  # whether a row needs its label to be complete

    @property
    def required(self) -> tuple[str, ...]:
        """The columns that the table must have."""
        return (self.spec.label, *self.spec.columns) if self.labelled else self.spec.columns

    def show(self, cell: str) -> str:
        return "a value" if self.private else quoted(cell)


def _no_rows() -> Integers:
    return np.empty(0, np.intp)


@dataclass(frozen=True)
class Cells:
    """Consecutive cells of one column. A cell with neither a number nor a text is empty."""

    numbers: NDArray[Any]  # NaN where there is none
    texts: Sequence[str] = ()  # each one once
    text_rows: Integers = field(default_factory=_no_rows)
    which: Integers = field(default_factory=_no_rows)  # the text at each of those rows

    @classmethod
    def with_texts(cls, numbers: NDArray[Any], rows: Integers, values: NDArray[Any]) -> "Cells":
        """`values` are the cells at `rows`: booleans, or any objects that can be hashed."""
        if values.dtype == bool:
            return cls(numbers, ("false", "true"), rows, values.astype(np.intp))
        indices = defaultdict[object, int](count().__next__)
        which = np.fromiter(map(indices.__getitem__, values.tolist()), np.intp, len(values))
        return cls(numbers, [_text(value) for value in indices], rows, which)


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return "" if value is None else str(value)


class Source(Protocol):
    """An open table."""

    title: str  # for messages
    names: list[str]
    categories: Set[int]  # the positions of columns whose own type says that they hold levels
    decimal: str | None  # the mark that its numbers use, if that is known
    blank_rows: int  # rows of bare separators that have been read

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        """These columns by position, a window of rows at a time. `as_text` keeps digits as written."""

    def place(self, row: int) -> str:
        """Where a user finds this row."""
