"""All that a site says about its table before the fit: each answer, how it is made and how it is checked."""

import math
from dataclasses import dataclass
from typing import Any

from bitlogit.data.labels import distinct_values, is_binary
from bitlogit.data.matrix import Matrix
from bitlogit.data.readers.column import MAX_LEVELS
from bitlogit.data.readers.numerals import LARGEST
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.readers.table import Summary, Table
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM, MAX_ROWS, require_rows

MOST_NAMED_VALUES = 10
"""A label with more values is no label, but some other column, and its values stay at the site."""
LONGEST_LEVEL = 500


@dataclass(frozen=True)
class Outline:
    rows: int  # complete ones
    dropped: int
    names: list[str]  # of the features
    levels: list[int]  # how many each has: 0 for numbers
    emptiest: int  # the feature with the most missing cells, or −1 for the label
    ignored: list[int]  # which of the names after `ignore` the table has
    unnamed: int  # columns with no name, but for those that a closing separator makes

    def __post_init__(self) -> None:
        _require_counts([self.rows, self.dropped, self.unnamed, *self.ignored], MAX_ROWS)
        _require_counts(self.levels, MAX_LEVELS)
        _require_counts([self.emptiest + 1], len(self.names))
        if not len(set(map(key, self.names))) == len(self.names) == len(self.levels) < MAX_DIM:
            raise ValueError


@dataclass(frozen=True)
class Counts:
    rows: int
    dropped: int  # as incomplete
    unlisted: int  # complete, but with a level that the reference lacks

    def __post_init__(self) -> None:
        _require_counts([self.rows, self.dropped, self.unlisted], MAX_ROWS)


def outline(table: Table, min_rows: int) -> Outline:
    rows, features = table.complete_rows, list(table.features.values())
    if rows:
        require_rows(rows, min_rows)
        _refuse_long_text(table)
    emptiest = max(table.required, key=lambda column: column.missing)
    header = [key(name) for name in table.source.names]
    return Outline(
        rows,
        _incomplete_rows(table),
        [column.name for column in features],
        [len(table.summaries[column].levels) if rows else 0 for column in features],
        features.index(emptiest) if emptiest in features else -1,
        [index for index, name in enumerate(table.reading.spec.ignore) if key(name) in header],
        sum(not name and any(header[position:]) for position, name in enumerate(header)),
    )


def contents(table: Table, min_rows: int) -> list[Any]:
    """The label's values, then each feature's levels, or its rough mean and deviation."""
    require_rows(table.complete_rows, max(min_rows, 1))
    summaries = [table.summaries[column] for column in table.features.values()]
    return [_label_values(table), *(summary.levels or _rounded(summary) for summary in summaries)]


def parse_contents(answer: list[Any], outlined: Outline) -> tuple[list[str], list[Summary]]:
    """The label's values and the features' summaries. Nonsense raises one of Python's own errors."""
    values, *entries = answer
    summaries = [
        Summary(_texts(entry, levels, levels)) if levels else _unrounded(entry)
        for entry, levels in zip(entries, outlined.levels, strict=True)
    ]
    return _texts(values, 1, 2), summaries


def counts(matrix: Matrix) -> Counts:
    table, spec = matrix.table, matrix.model_spec.reading.spec
    if table.complete_rows:
        matrix.check_range()
        if not is_binary(_label_values(table), spec.positive):
            remedy = "Check `positive`" if spec.positive else "Pass `positive` with the one that is wanted"
            raise InputError(
                f"{table.source.title}: the positive value of {quoted(spec.label)} is unclear. {remedy}."
            )
    return Counts(matrix.rows, _incomplete_rows(table), table.complete_rows - matrix.rows)


def _refuse_long_text(table: Table) -> None:
    for column in table.required:
        if max(map(len, table.summaries[column].levels), default=0) > LONGEST_LEVEL:
            raise InputError(
                f"{table.source.title}: {quoted(column.name)} has text of over {LONGEST_LEVEL} characters, "
                f"which is no level. Pass `ignore={quoted(column.name)}`."
            )


def _incomplete_rows(table: Table) -> int:
    return max(table.rows - table.source.blank_rows - table.complete_rows, 0)


def _label_values(table: Table) -> list[str]:
    label = table.label
    assert label is not None
    values = distinct_values(table.summaries[label].levels)
    if len(values) <= 2:
        return values
    named = "" if table.reading.private or len(values) > MOST_NAMED_VALUES else f" ({listed(values)})"
    rarest = min((label.levels[value] for value in values), key=lambda level: level.cells)
    raise InputError(
        f"{table.source.place(rarest.first_row)}: the label {quoted(label.name)} has {len(values)} values"
        f"{named}, of which the rarest is here. It must have two. Recode it, or choose another `label`."
    )


def _rounded(summary: Summary) -> list[int] | float:
    """[e, m] for a deviation near 2^e and a mean near m·2^e/2. A constant is sent as it is."""
    if not summary.deviation:
        return summary.mean
    exponent = round(math.log2(summary.deviation))
    return [exponent, round(math.ldexp(summary.mean, 1 - exponent))]


def _unrounded(entry: Any) -> Summary:
    if isinstance(entry, float):
        mean, deviation = entry, 0.0
    else:
        exponent, halves = entry
        mean, deviation = math.ldexp(halves, exponent - 1), math.ldexp(1, exponent)
    if not abs(mean) + deviation <= 4 * LARGEST:
        raise ValueError
    return Summary([], mean, deviation)


def _texts(entry: Any, least: int, most: int) -> list[str]:
    if not isinstance(entry, list) or not least <= len(entry) <= most:
        raise ValueError
    if not all(isinstance(text, str) and 0 < len(text.encode()) <= 4 * LONGEST_LEVEL for text in entry):
        raise ValueError
    return entry


def _require_counts(numbers: list[int], most: int) -> None:
    if not all(type(number) is int and 0 <= number <= most for number in numbers):
        raise ValueError
