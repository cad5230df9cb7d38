"""A site's table: the chosen columns, read once, checked, and kept for later passes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from bitlogit.data.readers.column import Column, Piece
from bitlogit.data.readers.source import Reading, Source
from bitlogit.data.readers.spelling import key, listed, quoted, tidy
from bitlogit.data.readers.spool import Spool
from bitlogit.errors import InputError
from bitlogit.protocol import cut
from bitlogit.protocol.limits import MAX_DIM

PIECE_ROWS = 16_400
"""A column's piece fits in cache. It is no power of two, since such strides make transposing slow."""

Kept = NDArray[np.bool_] | slice
"""Which rows of a piece count. A slice for all of them spares a copy."""


@dataclass(frozen=True)
class Summary:
    """A column over the complete rows."""

    levels: list[str]  # empty for numbers
    mean: float = 0.0
    deviation: float = 0.0


class Table:
    def __init__(self, source: Source, reading: Reading, spool: Spool) -> None:
        self.source, self.reading = source, reading
        columns = {
            position: Column(source, position, reading, spool) for position in _choose(source, reading)
        }
        for position, cells in source.read(
            {position: column.as_text for position, column in columns.items()}
        ):
            columns[position].add(cells)
        for column in columns.values():
            column.finish()
        self.label = next((column for column in columns.values() if column.is_label), None)
        self.features = {key(column.name): column for column in columns.values() if not column.is_label}
        self.required = [column for column in columns.values() if reading.labelled or not column.is_label]
        self._window_sizes = next(iter(columns.values())).window_sizes
        self.rows = sum(self._window_sizes)

    def pieces(self) -> Iterator[tuple[Piece, Kept]]:
        """Every row in order, and which of them are complete."""
        gappy, first_row = [column for column in self.required if column.missing], 0
        for window, size in enumerate(self._window_sizes):
            for rows in cut(range(size), PIECE_ROWS):
                piece = Piece(window, rows, first_row + rows.start)
                gaps = [np.isnan(column.read(piece)) for column in gappy]
                yield piece, ~np.logical_or.reduce(gaps) if gaps else slice(None)
            first_row += size

    @cached_property
    def complete_rows(self) -> int:
        return sum(count_kept(piece, kept) for piece, kept in self.pieces())

    @cached_property
    def summaries(self) -> dict[Column, Summary]:
        """For a table that has complete rows."""
        seen = {column: np.zeros(len(column.levels), bool) for column in self.required if column.is_text}
        sums = {column: np.zeros(2) for column in self.required if not column.is_text}
        origins: dict[Column, float] = {}
        for piece, kept in self.pieces():
            for column in self.required if count_kept(piece, kept) else ():
                values = column.read(piece)[kept]
                if column in seen:
                    seen[column][values.astype(np.intp)] = True
                else:  # measured from the first value, so that a large mean costs no precision
                    offsets = np.subtract(values, origins.setdefault(column, values[0]), dtype=np.float64)
                    sums[column] += offsets.sum(), offsets @ offsets
        summaries = {}
        for column, present in seen.items():
            groups = column.spellings().values()
            levels = [
                texts[0] for texts in groups if any(present[column.levels[text].code] for text in texts)
            ]
            summaries[column] = Summary(sorted(levels))
        for column, total in sums.items():
            mean, square = (total / self.complete_rows).tolist()
            summaries[column] = Summary([], float(origins[column]) + mean, max(square - mean**2, 0) ** 0.5)
        return summaries


def count_kept(piece: Piece, kept: Kept) -> int:
    return len(piece.rows) if isinstance(kept, slice) else int(np.count_nonzero(kept))


def _choose(source: Source, reading: Reading) -> list[int]:
    """The positions of the label and the features. A column with no name, such as row numbers, is neither."""
    spec, keys = reading.spec, [key(name) for name in source.names]
    for name in reading.required:
        if key(name) not in keys:
            found = "" if reading.private else f" Its columns are {listed(map(tidy, source.names))}."
            raise InputError(f"{source.title} has no column {quoted(name)}. Check the name.{found}")
    wanted = set(map(key, spec.columns or source.names)) - set(map(key, spec.ignore)) | {key(spec.label)}
    positions: dict[str, int] = {}
    for position, name in enumerate(keys):
        if name and name in wanted and positions.setdefault(name, position) != position:
            raise InputError(
                f"{source.title}: columns {positions[name] + 1} and {position + 1} are both named "
                f"{quoted(tidy(source.names[position]))}, case aside. Rename one, or pass `ignore`."
            )
    if not 0 < len(positions) <= MAX_DIM:
        raise InputError(
            f"{source.title} has {len(positions):,} columns to read, but a model takes 1 to {MAX_DIM:,}. "
            "Choose some with `columns`."
        )
    return list(positions.values())
