"""Columns that are already in memory: arrays, lists, or the columns of a data frame."""

from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np

from bitlogit.data.readers.source import Cells, Reading
from bitlogit.data.readers.spelling import quoted
from bitlogit.errors import InputError


class MemorySource:
    title = "The table"
    blank_rows = 0

    def __init__(self, columns: Mapping[str, Any], reading: Reading) -> None:
        self.decimal = reading.spec.decimal
        self.names = [str(name) for name in columns]
        given = [columns[name] for name in columns]
        self.categories: Set[int] = {
            position
            for position, column in enumerate(given)
            if str(getattr(column, "dtype", "")) == "category"
        }
        # A masked array's hidden values would show through, but its list has None for them.
        self._columns = [
            np.asarray(column.tolist() if hasattr(column, "filled") else column) for column in given
        ]
        for name, column in zip(self.names, self._columns, strict=True):
            if column.ndim != 1 or column.shape != self._columns[0].shape:
                raise InputError(
                    f"Column {quoted(name)} has shape {column.shape}. All must be flat, and of one length."
                )

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        for position in as_text:
            column = self._columns[position]
            if column.dtype.kind in "iuf":
                yield position, Cells(column)
                continue
            try:
                yield position, Cells.with_texts(np.full(len(column), np.nan), np.arange(len(column)), column)
            except TypeError:
                name = quoted(self.names[position])
                raise InputError(f"Column {name} holds lists or the like. Leave it out.") from None

    def place(self, row: int) -> str:
        return f"Row {row} (counting from 0)"
