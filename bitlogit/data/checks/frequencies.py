"""A table of counts, in which each row stands for many. Fitted as it is, every coefficient comes out near 0.

Its mark is that a combination of the other columns occurs once with each label, and never twice with one.
If the model leaves some of those columns out, each combination of the rest still has both labels as often.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.data.checks.names import states_count, suggests_count
from bitlogit.data.checks.rows import GLANCE, Hashes, Rows, hash_values, unique
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.spelling import key, tidy

LOOKED_AT = 2**16
SMALL, SPARSEST = 4096, 100
"""A larger table is searched only if it has a row for one in so many of its combinations."""
NARROW = 12
"""A cross-table has few columns. In a wider table, only a column with the name of a count is suspected."""
TELLING_PAIRS = 20
"""Among rows of single cases, each pair would differ in label with a chance of at most a half."""
MOST = 0.8
"""The share of a cross-table's rows that remains when its empty cells are left out."""
MATCHED_VALUES = 10
"""Cases are matched to controls on a column with at least this many values, such as an age."""


def find(rows: Rows, features: Sequence[Column], label: Column, whole: Sequence[Column]) -> str:
    """The name of the one among the columns of `whole` numbers that holds the counts, if any."""
    suspects = [column for column in whole if len(features) <= NARROW or suggests_count(column.name)]
    suspects.sort(key=lambda column: not suggests_count(column.name))
    # Shares and percentages that were worked out from the counts would make every row look different.
    fractions = set(features) - set(rows.whole_numbers(features))
    factors = [column for column in features if column.is_text or column not in fractions]
    for others in (features, factors)[: 1 + (0 < len(factors) < len(features))]:
        left = suspects if rows.count <= SMALL or not suspects else _of_dense_tables(rows, others, suspects)
        for count in (GLANCE, LOOKED_AT):
            if not left:
                break
            span = rows.first(count)
            every = _patterns(rows, others, span)
            labels = hash_values(label, rows.read(label, span))
            patterns = {column: every - hash_values(column, rows.read(column, span)) for column in left}
            left = [column for column in left if len(unique(patterns[column] + labels)) == len(labels)]
        for column in left:
            counts = rows.read(column, span)
            sizes = [len(unique(rows.read(other, span))) for other in others if other is not column]
            if 0 <= counts.min() < counts.max() and (
                _is_crossed(column.name, counts, patterns[column], sizes)
                or (len(unique(labels)) == 1 and _has_every_combination(column.name, len(counts), sizes))
            ):
                return column.name
    return ""


def find_by_name(rows: Rows, features: Sequence[Column], label: Column) -> str:
    """A column with a count's name, fitted or not, beside which each combination has both labels as often."""
    if len(rows.table.names) > NARROW or rows.count > LOOKED_AT:
        return ""
    span = range(rows.table.rows)
    for name in filter(suggests_count, map(tidy, rows.table.names)):
        if column := rows.table.columns.get(key(name)):
            counts = rows.read(column, span)
            if column.is_text or not 0 <= counts.min() < counts.max() or _is_measured(name, counts):
                continue
        others = [other for other in features if other is not column]
        if others and _is_balanced(_patterns(rows, others, span), rows.classes(label, span)):
            return name
    return ""


def _patterns(rows: Rows, columns: Sequence[Column], span: range) -> Hashes:
    first, *others = columns
    hashes = (hash_values(column, rows.read(column, span)) for column in others)
    return sum(hashes, hash_values(first, rows.read(first, span)))


def _of_dense_tables(rows: Rows, others: Sequence[Column], suspects: list[Column]) -> list[Column]:
    sizes = {column: len(unique(rows.read(column, rows.first(GLANCE)))) for column in others}
    return [
        column for column in suspects if math.prod(sizes.values()) <= SPARSEST * rows.count * sizes[column]
    ]


def _is_crossed(name: str, counts: NDArray[Any], patterns: Hashes, sizes: list[int]) -> bool:
    """`sizes` has the number of values of each other column."""
    pairs = len(patterns) - len(unique(patterns))
    share = 2 * pairs / len(patterns)
    if (most := max(sizes, default=0)) >= MATCHED_VALUES and not states_count(name):
        pairs_differ = (
            2 * most == len(patterns) and share < 1
        )  # one column pairs the rows, but the rest don't
        if pairs_differ or _is_measured(name, counts):
            return False
    if suggests_count(name) and pairs >= 2 and share >= 1 - MOST:
        return True
    return counts.max() > 1 and (pairs >= TELLING_PAIRS or (pairs >= 4 and share >= MOST))


def _has_every_combination(name: str, rows: int, sizes: list[int]) -> bool:
    """This is all that a site with one label shows of a cross-table."""
    telling = suggests_count(name) or rows >= TELLING_PAIRS
    return telling and max(sizes, default=rows) < rows >= MOST * math.prod(sizes)


def _is_balanced(patterns: Hashes, positive: NDArray[np.bool_]) -> bool:
    """Single cases leave about √n of a combination's n rows unpaired, and a cross-table next to none."""
    distinct = unique(patterns)
    unpaired = np.abs(np.bincount(np.searchsorted(distinct, patterns), np.where(positive, 1, -1))).sum()
    return len(distinct) > 1 and bool(unpaired <= min(len(distinct) / 2, (1 - MOST) * len(patterns)))


def _is_measured(name: str, values: NDArray[Any]) -> bool:
    """A body weight or a platelet count keeps within a few times its least value, as counts seldom do."""
    return not states_count(name) and bool(values.max() < 4 * values.min())
