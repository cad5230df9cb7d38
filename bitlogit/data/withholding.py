"""Rows that stay at a node, because too few others share one of their cells.

A cell is a level, a value of a two-valued column, or a combination of these in an interaction. Such a cell
has a column of the model matrix to itself, so a sum over all rows holds a sum over the cell's rows alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM

Mask = NDArray[np.bool_]
"""One value for each row of a table."""

PIECE_ROWS = 2**16


class Column(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def levels(self) -> Sequence[str]:
        """Empty for numbers."""

    def read(self, rows: range) -> NDArray[Any]:
        """Numbers, or the codes of levels."""


Terms = Sequence[Sequence[Column]]
"""The columns of each term of a model: one for a main effect, and more for an interaction."""

_Coding = tuple[Column, int, Callable[[NDArray[Any]], NDArray[Any]]]
"""A column, its number of cells, and the cell of each of its values."""


def without_small_cells(kept: Mask, terms: Terms, floor: int, within: Mask | None = None) -> Mask:
    """The rows of `kept` that leave no cell with 1 to `floor` − 1 rows.

    If `within` is summed too, subtraction gives its other rows, so their cells must not be small either.
    """
    kept = kept.copy()
    while True:  # taking rows out of one cell may leave another too small
        before = np.count_nonzero(kept)
        for columns in terms:
            _drop_small_cells(kept, columns, floor, counted=kept)
            if within is not None:
                _drop_small_cells(kept, columns, floor, counted=within & ~kept)
        if np.count_nonzero(kept) == before:
            return kept


def values_at(column: Column, rows: Mask) -> Iterator[NDArray[Any]]:
    """The column's values at these rows, a piece at a time."""
    return (column.read(piece)[rows[piece.start : piece.stop]] for piece in _pieces(rows))


def _drop_small_cells(kept: Mask, columns: Sequence[Column], floor: int, counted: Mask) -> None:
    codings = [coding for column in columns if (coding := _coding(column, counted, floor))]
    cells = math.prod(size for _, size, _ in codings)
    if cells == 1:
        return
    if cells > MAX_DIM**2:
        names = ":".join(column.name for column in columns)
        raise InputError(f"The interaction {names} has more cells than a model can hold. Take it out.")
    counts = np.zeros(cells, np.int64)
    for piece in _pieces(counted):
        counts += np.bincount(_cells(codings, piece, counted), minlength=cells)
    small = (counts > 0) & (counts < floor)
    for piece in _pieces(kept) if small.any() else ():
        part = kept[piece.start : piece.stop]
        part[part.copy()] = ~small[_cells(codings, piece, kept)]


def _cells(codings: list[_Coding], piece: range, rows: Mask) -> NDArray[np.intp]:
    chosen = rows[piece.start : piece.stop]
    cells = np.zeros(np.count_nonzero(chosen), np.intp)
    for column, size, code in codings:
        cells = cells * size + code(column.read(piece)[chosen])
    return cells


def _coding(column: Column, rows: Mask, floor: int) -> _Coding | None:
    """Numbers make two cells if they take two values, or if all but a few are equal, and otherwise none."""
    if column.levels:
        return column, len(column.levels), np.asarray
    head = np.empty(0)
    for values in values_at(column, rows):
        if len(head := np.concatenate([head, values[: 2 * floor]])) >= 2 * floor:
            break
    if not len(head):
        return None
    # If fewer than `floor` rows differ from some value, it is the commonest in any 2·floor of them.
    distinct, counts = np.unique(head, return_counts=True)
    usual, unusual = distinct[counts.argmax()], 0
    others: set[float] = set()
    for values in values_at(column, rows):
        values = values[values != usual]
        unusual += len(values)
        others |= {values.min(), values.max()} if len(values) else set()
        if unusual >= floor and len(others) > 1:
            return None
    return column, 2, lambda values: values != usual


def _pieces(rows: Mask) -> Iterator[range]:
    return (range(start, min(start + PIECE_ROWS, len(rows))) for start in range(0, len(rows), PIECE_ROWS))
