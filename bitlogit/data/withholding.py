"""Rows that stay at a node, because too few others share one of their cells.

A cell is a level, a value of a two-valued column, or a combination of these in an interaction. Such a cell
has a column of the model matrix to itself, so a sum over all rows holds a sum over the cell's rows alone.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.data.passes import Cells, Derived, Mask, Readable, at, pieces, rows_where, values_at
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM

_Coding = tuple[Readable, int, Callable[[NDArray[Any]], NDArray[Any]]]
"""A column, its number of cells, and the cell of each of its values."""
_CellOf = Callable[[range, Mask], NDArray[np.intp]]
"""The cell of each chosen row in a piece of the table."""


def without_small_cells(kept: Mask, terms: Cells, floor: int, within: Mask | None = None) -> Mask:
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


def rows_with_value(column: Readable, size: int) -> Mask:
    return rows_where(column, size, (lambda codes: codes >= 0) if column.levels else np.isfinite)


def _drop_small_cells(kept: Mask, columns: Sequence[Readable], floor: int, counted: Mask) -> None:
    found = [_coding(column, counted, floor) for column in columns]
    codings = [coding for coding in found if coding]
    numbers = [column for column, coding in zip(columns, found, strict=True) if not coding]
    cells = math.prod(size for _, size, _ in codings)
    if cells > MAX_DIM**2:
        names = ":".join(column.name for column in columns)
        raise InputError(f"The interaction {names} has more cells than a model can hold. Take it out.")
    if cells > 1:
        _drop(kept, lambda piece, rows: _cells(codings, piece, rows), cells, floor, counted)
    if len(numbers) > 1:
        numbers.append(_product(tuple(numbers)))
    for column in numbers if len(columns) > 1 else ():
        _drop_unusual(kept, codings, column, floor, counted)


def _drop(kept: Mask, cell_of: _CellOf, cells: int, floor: int, counted: Mask) -> None:
    counts = np.zeros(cells + 1, np.int64)
    for piece in pieces(len(counted)):
        counts[:cells] += np.bincount(cell_of(piece, counted), minlength=cells)[:cells]
    small = (counts > 0) & (counts < floor)
    for piece in pieces(len(kept)) if small.any() else ():
        part = kept[at(piece)]
        part[part.copy()] = ~small[cell_of(piece, kept)]


def _drop_unusual(kept: Mask, codings: list[_Coding], column: Readable, floor: int, counted: Mask) -> None:
    """A number has a slope in each cell of its term, which rests on the rows that differ from the rest."""
    size = math.prod(size for _, size, _ in codings)
    heads, full = defaultdict[int, list[float]](list), np.zeros(size, bool)
    for piece in pieces(len(counted)):
        cells, values = _cells(codings, piece, counted), column.read(piece)[counted[at(piece)]]
        for cell in np.unique(cells[~full[cells]]).tolist():
            heads[cell] += values[cells == cell][: 2 * floor].tolist()
            full[cell] = len(heads[cell]) >= 2 * floor
    usual = np.full(size, np.nan)
    usual[list(heads)] = [statistics.mode(head) for head in heads.values()]

    def cell_of(piece: range, rows: Mask) -> NDArray[np.intp]:
        """The rows that have their cell's usual value go to one more cell, which is never dropped."""
        cells = _cells(codings, piece, rows)
        return np.where(column.read(piece)[rows[at(piece)]] == usual[cells], size, cells)

    _drop(kept, cell_of, size, floor, counted)


def _product(columns: Sequence[Readable]) -> Readable:
    return Derived("", (), lambda rows: np.prod([column.read(rows) for column in columns], 0, np.float64))


def _cells(codings: list[_Coding], piece: range, rows: Mask) -> NDArray[np.intp]:
    chosen = rows[at(piece)]
    cells = np.zeros(np.count_nonzero(chosen), np.intp)
    for column, size, code in codings:
        cells = cells * size + code(column.read(piece)[chosen])
    return cells


def _coding(column: Readable, rows: Mask, floor: int) -> _Coding | None:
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
