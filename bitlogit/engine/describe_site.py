"""A site's share of the cohort table. Small cells are hidden here, before they could leave."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct

from bitlogit.data.answers import Count, TableQuery, Text
from bitlogit.data.checks import codings
from bitlogit.data.checks.rows import Rows
from bitlogit.data.cohort_cells import hidden_cells, is_small
from bitlogit.data.labels import is_binary, label_key
from bitlogit.data.passes import Derived, Mask, level_counts, rows_where, values_at
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.numerals import LARGEST
from bitlogit.data.readers.spelling import key, quoted
from bitlogit.data.sample import Sample
from bitlogit.data.wire import decode, encode
from bitlogit.data.withholding import rows_with_value, without_small_cells
from bitlogit.engine.differencing import Differencing
from bitlogit.errors import InputError

Figure = Annotated[float, Meta(ge=-4 * LARGEST, le=4 * LARGEST)]
Cell = tuple[Count | None, Count | None]
"""Rows in all, and positive rows. None is hidden."""


class Moments(Struct, array_like=True):
    missing: Count | None
    weight: Count  # the rows that have a value: roughly if `missing` is hidden, and 0 or 1 if the mean is
    mean: Figure | None
    deviation: Figure | None


class Numbers(Struct, array_like=True, tag=0):
    name: Text
    withheld: Count
    missing: Count | None
    unit: Text
    parts: Annotated[
        list[Moments], Meta(min_length=1, max_length=2)
    ]  # by class, or if that is hidden, in all
    coding: codings.Packed


class Levels(Struct, array_like=True, tag=1):
    name: Text
    withheld: Count
    levels: dict[Text, Cell]
    other: Cell  # levels that are too rare to name, and rows that are withheld
    missing: Cell


class Cohort(Struct, array_like=True):
    rows: Count
    events: Count | None
    dropped: Count  # for lack of a label
    withheld: Count
    values: Annotated[list[Text], Meta(max_length=2)]  # of the label
    columns: list[Numbers | Levels]
    ignored: list[int]  # which of the names after `ignore` the table has

    def __post_init__(self) -> None:
        if (self.events or 0) > self.rows:
            raise ValueError


class SiteCohort:
    """The rows that have a label. Unlike a fit, each column is described over all of them that have it."""

    def __init__(self, sample: Sample, rule: Differencing) -> None:
        assert sample.label is not None
        self._sample, self._label, self._rule, self._floor = sample, sample.label, rule, rule.floor
        labels, size = Derived("", (), sample.labels), sample.table.rows
        self._labelled = rows_where(labels, size, np.isfinite)
        self._kept = rule.screen(self._labelled, [], self._label, _named(self._label))
        positive = rows_where(labels, size, lambda values: values > 0)
        self._classes = [self._kept & ~positive, self._kept & positive]
        self._splits = not is_small(np.array(list(map(_count, self._classes))), self._floor).any()
        self.rows = _count(self._kept)

    def cohort(self) -> Cohort:
        sample, table, labelled = self._sample, self._sample.table, _count(self._labelled)
        values = sample.label_values(self._kept)
        if not is_binary([values], sample.selection.positive):
            raise InputError(
                f"{table.title}: the positive value of {quoted(self._label.name)} is unclear. "
                "Pass `positive` with the one that is wanted."
            )
        counts = zip(self._label.levels, level_counts(self._label, self._kept), strict=True) if values else ()
        common = {label_key(value) for value, count in counts if count >= self._floor}
        self._rule.record(self._kept, _named(self._label))
        header = set(map(key, table.names))
        return Cohort(
            self.rows,
            _count(self._classes[1]) if self._splits else None,
            max(table.rows - table.blank_rows - labelled, 0),
            labelled - self.rows,
            [value for value in values if label_key(value) in common],
            [self._column(column) for column in map(sample.column, sample.names)],
            [number for number, name in enumerate(sample.selection.ignore) if key(name) in header],
        )

    def _column(self, column: Column) -> Numbers | Levels:
        present = self._kept & rows_with_value(column, len(self._kept))
        used = self._rule.screen(present, [], self._label, _named(column))
        self._rule.record(used, _named(column))
        withheld = _count(present) - _count(used)
        if column.levels:
            return Levels(column.name, withheld, *self._cells(column, present, used))
        (whole,) = parts = self._moments(column, [self._kept], present, used)
        if self._splits:
            by_class = self._moments(column, self._classes, present, used)
            parts = by_class if all(part.mean is not None or not part.weight for part in by_class) else parts
        (coding,) = codings.describe(Rows(self._sample.table, used), [column], self._floor)
        return Numbers(column.name, withheld, whole.missing, column.unit, parts, coding)

    def _moments(self, column: Column, groups: list[Mask], present: Mask, used: Mask) -> list[Moments]:
        sizes, counts, missing = (
            np.array([_count(rows & which) for rows in groups]) for which in (self._kept, used, ~present)
        )
        # Where a few rows are absent, the weights say that one is, and leave the rest to the other class.
        few = is_small(sizes - counts, self._floor)
        weights = np.where(few, sizes - 1, counts)
        weights += (counts.sum() - weights.sum()) * ~few * (counts < sizes)
        hides = few.any() or is_small(np.append(missing, counts), self._floor).any()
        parts = []
        for rows, count, weight, absent in zip(
            groups, counts.tolist(), weights.tolist(), missing.tolist(), strict=True
        ):
            if count and not _has_rare_value(column, rows & used, self._floor):
                parts.append(
                    Moments(None if hides else absent, weight, *_mean_and_deviation(column, rows & used))
                )
            else:
                parts.append(Moments(None if hides else absent, min(count, 1), None, None))
        return parts

    def _cells(self, column: Column, present: Mask, used: Mask) -> tuple[dict[str, Cell], Cell, Cell]:
        groups = self._classes if self._splits else [self._kept]
        by_level = np.column_stack([level_counts(column, rows & used) for rows in groups])
        named = by_level.sum(axis=1) >= self._floor
        missing = np.array([_count(rows & ~present) for rows in groups])
        other = list(map(_count, groups)) - missing - by_level[named].sum(axis=0)
        counts = np.vstack([by_level[named], other, missing])
        *levels, other_cell, missing_cell = (
            (None if no_total else sum(row), None if no_split or not self._splits else row[1])
            for row, no_total, no_split in zip(
                counts.tolist(), *hidden_cells(counts, self._floor), strict=True
            )
        )
        cells = zip((column.levels[code] for code in np.flatnonzero(named)), levels, strict=True)
        # The order of undeclared levels is that of their first rows, which is nobody's business.
        return dict(cells if column.declared else sorted(cells)), other_cell, missing_cell


@dataclass(frozen=True)
class CohortQuery(TableQuery[Cohort]):
    discloses: ClassVar[str] = (
        "the numbers of rows and events, and by class each column's missing cells and its level counts or "
        "its mean and standard deviation, with small cells hidden"
    )

    def answer(self, rows: SiteCohort) -> bytes:
        return encode(rows.cohort())

    def read(self, payload: bytes) -> Cohort:
        return decode(payload, Cohort)


def _mean_and_deviation(column: Column, rows: Mask) -> tuple[float, float]:
    first, count = int(rows.argmax()), _count(rows)
    origin = np.float64(column.read(range(first, first + 1))[0])  # so that a constant's mean is exact
    mean = origin + sum((values - origin).sum() for values in values_at(column, rows)) / count
    squares = sum(np.square(values - mean).sum() for values in values_at(column, rows))
    return float(mean), math.sqrt(squares / max(count - 1, 1))


def _has_rare_value(column: Column, rows: Mask, floor: int) -> bool:
    """A count, a mean and a deviation give the counts of up to three values."""
    if floor == 1:
        return False
    if _count(without_small_cells(rows, [(column,)], floor)) < max(_count(rows), floor):
        return True
    counts = Counter[float]()
    for values in values_at(column, rows):
        distinct, own = np.unique(values, return_counts=True)
        counts.update(dict(zip(distinct[:4].tolist(), own.tolist(), strict=False)))
        if len(counts) > 3:
            return False
    return min(counts.values()) < floor


def _count(rows: Mask) -> int:
    return int(np.count_nonzero(rows))


def _named(column: Column) -> frozenset[str]:
    return frozenset({key(column.name)})
