"""A table of counts, in which each row stands for many. Fitted as it is, every coefficient comes out near 0.

Its mark is that a combination of the other columns occurs once with each label, and never twice with one.
"""

import math
from collections.abc import Sequence

import numpy as np

from bitlogit.data.checks.names import suggests_count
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
            every = sum(hash_values(column, rows.read(column, span)) for column in others)
            labels = hash_values(label, rows.read(label, span))
            patterns = {column: every - hash_values(column, rows.read(column, span)) for column in left}
            left = [column for column in left if len(unique(patterns[column] + labels)) == len(labels)]
        for column in left:
            counts = rows.read(column, span)
            if 0 <= counts.min() < counts.max() and _is_crossed(column, patterns[column], counts.max()):
                return column.name
    return ""


def find_unused(rows: Rows, features: Sequence[Column], label: Column) -> str:
    """A column of counts that the model leaves out, so that each combination has both labels as often."""
    unused = (tidy(name) for name in rows.table.names if key(name) not in rows.table.columns)
    if not (name := next(filter(suggests_count, unused), "")) or rows.count > LOOKED_AT:
        return ""
    span = range(rows.table.rows)
    patterns = np.sum([hash_values(column, rows.read(column, span)) for column in features], axis=0)
    positive = rows.classes(label, span)
    return name if np.array_equal(np.sort(patterns[positive]), np.sort(patterns[~positive])) else ""


def _of_dense_tables(rows: Rows, others: Sequence[Column], suspects: list[Column]) -> list[Column]:
    sizes = {column: len(unique(rows.read(column, rows.first(GLANCE)))) for column in others}
    return [
        column for column in suspects if math.prod(sizes.values()) <= SPARSEST * rows.count * sizes[column]
    ]


def _is_crossed(column: Column, patterns: Hashes, largest: float) -> bool:
    pairs = len(patterns) - len(unique(patterns))
    share = 2 * pairs / len(patterns)
    if suggests_count(column.name) and pairs >= 2 and share >= 0.2:
        return True
    return largest > 1 and (pairs >= TELLING_PAIRS or (pairs >= 4 and share >= 0.8))
