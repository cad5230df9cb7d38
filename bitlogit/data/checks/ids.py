"""Row numbers and ids. They predict nothing, but in a file that is sorted by label they seem to."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.data.checks.names import suggests_id, suggests_time
from bitlogit.data.checks.rows import GLANCE, Rows, unique
from bitlogit.data.readers.columns import Column

FEW_VALUES = 20
"""With no more values than this, a column is an id only if nearly every row has its own."""
MANY_LEVELS, ROWS_A_LEVEL = 50, 10
"""Text is an id if it has more levels than this, with fewer rows than that on average."""
ROWS_A_NAMED_ID = 20
"""With an id's name, it is one if it has more than a few levels, with fewer rows than this."""
FEWEST_ROWS = 10
CHANCE, CHANCE_IF_SORTED = 1e-6, 0.01
"""How unlikely it must be that measurements have no tie. A file is seldom sorted by a measurement."""
LOOKED_AT = 2**15
INSTANTS = [(3e8 * tick, 4.2e9 * tick) for tick in (1, 1e3, 1e6, 1e9)]
"""Seconds down to nanoseconds since 1970, for the years 1980 to 2100."""
FEWEST_TICKS = 10
"""Timestamps lie at least this far apart on average. Ids that a few sites draw in turn lie closer."""


def reason(rows: Rows, column: Column, label: Column | None) -> str:
    """Why a column of text or of whole numbers is taken for an id, if it is."""
    return _of_text(rows, column) if column.is_text else _of_numbers(rows, column, label)


def _of_text(rows: Rows, column: Column) -> str:
    chosen = column.as_written and not column.declared  # the user has said that these are levels
    if chosen or not _are_too_many(column.name, len(column.levels), rows.count):
        return ""
    if not _are_too_many(column.name, len(unique(rows.read(column, range(rows.table.rows)))), rows.count):
        return ""
    return "has another value in every few rows, as an id, a name or free text would"


def _are_too_many(name: str, levels: int, rows: int) -> bool:
    many, least = (FEW_VALUES, ROWS_A_NAMED_ID) if suggests_id(name) else (MANY_LEVELS, ROWS_A_LEVEL)
    return rows < least * levels if levels > many else levels >= max(FEWEST_ROWS, 0.9 * rows)


def _of_numbers(rows: Rows, column: Column, label: Column | None) -> str:
    named = suggests_id(column.name)
    if suggests_time(column.name) and not named:
        return ""
    glance = rows.read(column, rows.first(GLANCE))
    if _is_sorted(glance) and _follows_label(rows, column, label):
        return "keeps step with the rows' order in a table that is sorted by label, as row numbers or ids do"
    if not named and len(unique(glance)) < len(glance) and not _counts_up(glance):
        return ""
    values = rows.read(column, rows.first(LOOKED_AT)).astype(np.float64)
    distinct = unique(values)
    if named and len(distinct) > min(FEW_VALUES, max(len(values) - 1, 4)):
        return "has the name and the many different whole numbers of an id"
    if _are_dates(distinct) or (distinct % 1).any():
        return ""
    if _counts_up(values) and len(distinct) > max(len(values) / FEW_VALUES, min(len(values) - 1, 100)):
        return "counts up by one, as row numbers or ids do"
    if _are_instants(distinct):
        return ""
    chance = CHANCE_IF_SORTED if np.array_equal(distinct, values) else CHANCE
    if len(distinct) == len(values) >= FEWEST_ROWS and _log_chance_of_no_tie(distinct) < math.log(chance):
        return "has whole numbers that lie close together and never repeat, as row numbers or ids do"
    return ""


def _counts_up(values: NDArray[Any]) -> bool:
    """Perhaps with gaps and fresh starts, as after rows are dropped or stacked, or each k times over."""
    steps = np.diff(values)
    changes = np.flatnonzero(steps)
    if len(changes) < FEWEST_ROWS - 1:
        return False
    runs = np.diff(changes)
    return bool(np.mean(steps[changes] == 1) > 0.8 and np.bincount(runs).max() > 0.8 * len(runs))


def _is_sorted(values: NDArray[Any]) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _follows_label(rows: Rows, column: Column, label: Column | None) -> bool:
    span = rows.spread(GLANCE)
    values, classes = rows.read(column, span), rows.classes(label, span)
    by_label = np.count_nonzero(np.diff(classes)) == 1
    return by_label and _is_sorted(values) and len(unique(values)) > FEW_VALUES


def _are_dates(distinct: NDArray[Any]) -> bool:
    """As digits, such as 20240131."""
    parts = (distinct // 10_000, 1900, 2100), (distinct // 100 % 100, 1, 12), (distinct % 100, 1, 31)
    return all(least <= part.min() and part.max() <= most for part, least, most in parts)


def _are_instants(distinct: NDArray[Any]) -> bool:
    in_range = any(earliest <= distinct[0] and distinct[-1] <= latest for earliest, latest in INSTANTS)
    return in_range and bool(distinct[-1] - distinct[0] >= FEWEST_TICKS * len(distinct))


def _log_chance_of_no_tie(distinct: NDArray[Any]) -> float:
    """The birthday problem: at most this is the chance that measurements in this range would all differ."""
    return float(np.log1p(-np.arange(len(distinct)) / (distinct[-1] - distinct[0] + 1)).sum())
