"""A table under a layout: which of its rows count, and their rows of the model matrix."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.data.labels import is_positive
from bitlogit.data.model_spec import ModelSpec, Term
from bitlogit.data.readers.column import Column, Piece
from bitlogit.data.readers.spelling import key, quoted
from bitlogit.data.readers.table import Kept, Table, count_kept
from bitlogit.errors import InputError, ProtocolError

UNLISTED = -1
FARTHEST = 1e15
"""Scales from a centre. The square of a value past this would overflow a float32 sum."""


class Matrix:
    def __init__(self, table: Table, model_spec: ModelSpec) -> None:
        self.table, self.model_spec, self.dim = table, model_spec, len(model_spec.names)
        if not all(key(term.name) in table.features for term in model_spec.terms):
            raise ProtocolError("The coordinator's layout has a column that it didn't ask to be read.")
        self.columns = {term: table.features[key(term.name)] for term in model_spec.terms}
        self._levels = {term: _match(column, term) for term, column in self.columns.items() if term.levels}
        for term, column in self.columns.items():
            if column.is_text and not term.levels:
                raise column.not_a_number(next(iter(column.words() or column.levels)))

    @cached_property
    def rows(self) -> int:
        return sum(count_kept(piece, kept) for piece, kept in self.pieces())

    def pieces(self) -> Iterator[tuple[Piece, Kept]]:
        """Every row in order, and which are complete and have only levels that the layout lists."""
        doubtful = [term for term, levels in self._levels.items() if UNLISTED in levels]
        for piece, complete in self.table.pieces():
            kept = complete
            for term in doubtful:
                listed = np.zeros(len(piece.rows), bool)
                listed[kept] = self.levels(term, piece, kept) != UNLISTED
                kept = listed
            yield piece, kept

    def levels(self, term: Term, piece: Piece, kept: Kept) -> Integers:
        """Each row's place among the term's levels, or UNLISTED."""
        return self._levels[term][self.columns[term].read(piece)[kept].astype(np.intp)]

    def labels(self, piece: Piece, kept: Kept) -> Floats:
        """0 or 1, and NaN where the label is missing."""
        label, positive = self.table.label, self.model_spec.reading.spec.positive
        assert label is not None
        classes = np.array([*(is_positive(value, positive) for value in label.levels), np.nan], np.float32)
        return classes[np.nan_to_num(label.read(piece)[kept], nan=-1).astype(np.intp)]

    def blocks(self) -> Iterator[Floats]:
        """The rows that count, in the file's order, as float32. Column 0 holds any label in place of 1."""
        for piece, kept in self.pieces():
            block = np.empty((self.dim, count_kept(piece, kept)), np.float32)
            block[0] = self.labels(piece, kept) if self.model_spec.reading.labelled else 1
            for term, span in self.model_spec.spans():
                if term.levels:
                    block[span.start : span.stop] = self.levels(term, piece, kept) == np.c_[term.dummies]
                else:
                    centred = np.subtract(self.columns[term].read(piece)[kept], term.centre, dtype=np.float64)
                    np.multiply(centred, 1 / term.scale, out=block[span.start], casting="same_kind")
            yield block.T

    def check_range(self) -> None:
        """Refuse numbers that a layout from other rows can't hold."""
        for term, column in self.columns.items():
            summary, place = self.table.summaries[column], f"{self.table.source.title}: {quoted(term.name)}"
            reach = 0 if term.levels else abs(summary.mean - term.centre) + summary.deviation
            if reach and term.constant:
                raise InputError(
                    f"{place} takes other values than the only one that it has in the reference. "
                    f"Use a reference in which it varies, or pass `ignore={quoted(term.name)}`."
                )
            if reach > FARTHEST * term.scale:
                raise InputError(f"{place} is out of all proportion to the reference's. Check its units.")


def _match(column: Column, term: Term) -> Integers:
    """The place among the term's levels of each of the column's codes."""
    same = str if column.as_written else key
    places = {same(level): place for place, level in enumerate(term.levels)}
    return np.array([places.get(same(text), UNLISTED) for text in column.levels], np.intp)
