"""Row numbers and ids. They predict nothing, but in a file that is sorted by label they seem to."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.data.checks.names import suggests_id, suggests_time
from bitlogit.data.checks.rows import GLANCE, Rows, unique
from bitlogit.data.readers.columns import Column

FEW_VALUES = 20
"""A column with no more values than this is never taken for an id by its count of them."""
ROWS_A_LEVEL, ROWS_A_NAMED_ID = 3, 20
"""Text is an id if its levels have fewer rows than this on average, or than that if its name says so too."""
CHANCE = 1e-6
LOOKED_AT = 2**15
EPOCH_SECONDS = (3e8, 4.2e9)
"""1980 to 2100."""


def reason(rows: Rows, column: Column) -> str:
    """Why a column of text or of whole numbers is taken for an id, if it is."""
    return _of_text(rows, column) if column.is_text else _of_numbers(rows, column)


def _of_text(rows: Rows, column: Column) -> str:
    least = ROWS_A_NAMED_ID if suggests_id(column.name) else ROWS_A_LEVEL
    chosen = column.as_written and not column.declared  # the user has said that these are levels
    if chosen or len(column.levels) <= FEW_VALUES or rows.count >= least * len(column.levels):
        return ""
    levels = len(unique(rows.read(column, range(rows.table.rows))))
    if levels <= FEW_VALUES or rows.count >= least * levels:
        return ""
    return "has another value in every few rows, as an id, a name or free text would"


def _of_numbers(rows: Rows, column: Column) -> str:
    named = suggests_id(column.name)
    if suggests_time(column.name) and not named:
        return ""
    glance = rows.read(column, rows.first(GLANCE))
    if not named and len(unique(glance)) < len(glance) and not _counts_up(glance):
        return ""
    values = rows.read(column, rows.first(LOOKED_AT)).astype(np.float64)
    distinct = unique(values)
    if named and len(distinct) > min(FEW_VALUES, max(len(values) - 1, 4)):
        return "has the name and the many different whole numbers of an id"
    if _are_instants(distinct) or (distinct % 1).any():
        return ""
    if _counts_up(values) and len(distinct) > max(len(values) / FEW_VALUES, min(len(values) - 1, 100)):
        return "counts up by one from row to row, as row numbers do"
    if len(distinct) == len(values) and _log_chance_of_no_tie(distinct) < math.log(CHANCE):
        return "has whole numbers that lie close together and never repeat, as row numbers or ids do"
    return ""


def _counts_up(values: NDArray[Any]) -> bool:
    """Perhaps with gaps and fresh starts, as after rows are dropped or tables are stacked."""
    return len(values) >= 10 and np.mean(np.diff(values) == 1) > 0.8


def _are_instants(distinct: NDArray[Any]) -> bool:
    earliest, latest = EPOCH_SECONDS
    return any(earliest * tick < distinct[0] and distinct[-1] < latest * tick for tick in (1, 1e3, 1e6, 1e9))


def _log_chance_of_no_tie(distinct: NDArray[Any]) -> float:
    """The birthday problem: at most this is the chance that measurements in this range would all differ."""
    return float(np.log1p(-np.arange(len(distinct)) / (distinct[-1] - distinct[0] + 1)).sum())
