"""One column of a site's table. It holds numbers or levels, and a mixture is refused."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.data.labels import TRUTH, label_key
from bitlogit.data.readers.numerals import LARGEST, is_quantity, parse_number
from bitlogit.data.readers.source import Cells, Reading, Source
from bitlogit.data.readers.spelling import MISSING, MISSING_NUMBER, case_may_matter, key, quoted, tidy
from bitlogit.data.readers.spool import Spool, Stored
from bitlogit.errors import InputError

MAX_LEVELS = 1000
_STILL_QUOTED = re.compile(r'^\s+"(.*)"\s*$')  # a parser takes quotes after padding for part of the cell
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")


@dataclass
class Level:
    code: int
    first_row: int
    cells: int = 0


@dataclass(frozen=True)
class Piece:
    """Rows of one of the windows that a table was read in."""

    window: int
    rows: range  # within the window
    first_row: int  # within the table


class Column:
    def __init__(self, source: Source, position: int, reading: Reading, spool: Spool) -> None:
        self.name = name = tidy(source.names[position])
        self.is_label = key(name) == key(reading.spec.label)
        self.as_written = key(name) in map(key, reading.spec.categorical) and not self.is_label
        self.as_text = self.as_written or key(name) in map(key, reading.text) or position in source.categories
        self.levels: dict[str, Level] = {}  # by spelling, in the order of their codes
        self.window_sizes: list[int] = []
        self.rows = self.numbers = self._first_number = 0
        self._source, self._reading, self._spool = source, reading, spool
        self._windows: list[tuple[Stored, bool]] = []  # and whether it holds numbers rather than codes
        self._void: list[str] = []  # levels that turned out to mean missing, as None does beside 0 and 1

    @property
    def is_text(self) -> bool:
        return bool(self.levels) and not self.numbers

    @property
    def values(self) -> list[str]:
        return [text for text in self.levels if text not in self._void]

    @property
    def missing(self) -> int:
        return self.rows - (self.numbers or sum(self.levels[text].cells for text in self.values))

    def read(self, piece: Piece) -> Floats:
        """Numbers, or the codes of levels. NaN where a cell is missing."""
        stored, has_numbers = self._windows[piece.window]
        values = stored.read(piece.rows) if has_numbers or self.is_text else np.full(len(piece.rows), np.nan)
        for text in self._void:
            values[values == self.levels[text].code] = np.nan
        return values

    def add(self, cells: Cells) -> None:
        """Take in the next window."""
        values, codes = self._interpret(cells)
        absent = np.isnan(values)
        numbers = len(values) - int(np.count_nonzero(absent))
        if numbers and not self.numbers:
            self._first_number = self.rows + int(absent.argmin())
        self.numbers += numbers
        if self.numbers:
            self._refuse_mixture()
        elif len(self.levels) > MAX_LEVELS:
            raise self._too_many_levels()
        kept = values if numbers or codes is None else codes
        self._windows.append((self._spool.keep(_narrowed(kept)), numbers > 0))
        self.window_sizes.append(len(values))
        self.rows += len(values)

    def finish(self) -> None:
        """Settle what only the whole column shows, and refuse text that would make misleading levels."""
        words = list(self.words())
        if (
            self.is_label
            and self._reading.spec.positive is None
            and set(map(label_key, words)) <= TRUTH.keys()
        ):
            self._void = [text for text in self.levels if text not in words] if words else []
        if not self.is_text or self.is_label or self.as_text:
            return
        if words and all(map(is_quantity, words)):
            raise self.not_a_number(words[0], "Write plain numbers")
        for spellings in self.spellings().values():
            if case_may_matter(spellings):
                common, other = (self._reading.show(text) for text in spellings[:2])
                raise InputError(
                    f"{self._source.place(self.levels[spellings[1]].first_row)}: {quoted(self.name)} has "
                    f"{other} here and {common} elsewhere, which differ in letter case alone. Spell them "
                    f"alike, or pass `categorical={quoted(self.name)}` to keep them apart."
                )

    def words(self) -> dict[str, Level]:
        """The levels, but for those that would stand for a missing value among numbers."""
        return {text: level for text, level in self.levels.items() if key(text) not in MISSING_NUMBER}

    def spellings(self) -> dict[str, list[str]]:
        """The spellings of each level, the commonest first."""
        groups = defaultdict(list)
        for text in sorted(self.levels, key=lambda text: -self.levels[text].cells):
            groups[text if self.as_written else key(text)].append(text)
        return groups

    def not_a_number(self, text: str, remedy: str = "Fix the cell") -> InputError:
        if "," in text and self._source.decimal is None:
            remedy += ", say with `decimal` which mark the file uses"
        return InputError(
            f"{self._source.place(self.levels[text].first_row)}: {quoted(self.name)} has "
            f"{self._reading.show(text)} where a plain, finite number is expected. "
            f"{remedy}, or pass `categorical={quoted(self.name)}`."
        )

    def _interpret(self, cells: Cells) -> tuple[Floats, Floats | None]:
        """Each cell's number and each cell's code, NaN where it has none."""
        values, texts, rows, which = cells.numbers, list(cells.texts), cells.text_rows, cells.which
        # Numbers that stand for levels, and infinities, join the texts.
        wordy = ~np.isnan(values) if self.is_label or self.as_text else _unbounded(values)
        if wordy is not None:
            distinct = np.unique(values[wordy])[: MAX_LEVELS + 1]
            found = np.searchsorted(distinct, values[wordy]).clip(max=len(distinct) - 1)
            rows, which = (
                np.concatenate([rows, np.flatnonzero(wordy)]),
                np.concatenate([which, len(texts) + found]),
            )
            texts += map(str, distinct)
        if not len(rows):
            return values, None
        first_rows = np.full(len(texts), len(values))
        np.minimum.at(first_rows, which, rows)
        seen = zip(texts, first_rows.tolist(), np.bincount(which, minlength=len(texts)).tolist(), strict=True)
        meanings = np.array([self._meaning(*entry) for entry in seen])
        values, codes = values.astype(np.float64), np.full(len(values), np.nan, np.float32)
        values[rows], codes[rows] = meanings[which, 0], meanings[which, 1]
        return values, codes

    def _meaning(self, text: str, first_row: int, cells: int) -> tuple[float, float]:
        """A text's number and code."""
        if not cells or len(self.levels) > MAX_LEVELS:  # the column will be refused, so don't dwell on it
            return np.nan, np.nan
        text = _STILL_QUOTED.sub(r"\1", text)
        number = None if self.as_text or self.is_label else parse_number(text, self._source.decimal)
        if number is not None:
            return number, np.nan
        if key(text) in MISSING:
            return np.nan, np.nan
        level = self.levels.setdefault(
            _WHOLE_FLOAT.sub(r"\1", tidy(text)), Level(len(self.levels), self.rows + first_row)
        )
        level.cells += cells
        return np.nan, level.code

    def _refuse_mixture(self) -> None:
        words = self.words()
        if not words:
            return
        if sum(level.cells for text, level in words.items() if not is_quantity(text)) <= self.numbers:
            raise self.not_a_number(min(words, key=lambda text: words[text].first_row))
        raise InputError(
            f"{self._source.place(self._first_number)}: {quoted(self.name)} has a number here, but mostly "
            f"text. Fix the cell, or pass `categorical={quoted(self.name)}` or `ignore={quoted(self.name)}`."
        )

    def _too_many_levels(self) -> InputError:
        found = f"{self._source.title}: {quoted(self.name)} has over {MAX_LEVELS:,} different values"
        if self.is_label:
            return InputError(f"{found}, but a label must have two. Recode it, or choose another `label`.")
        if not self.as_text and all(map(is_quantity, self.levels)):
            return self.not_a_number(next(iter(self.levels)), "Write plain numbers")
        return InputError(f"{found}, as an id or free text would. Pass `ignore={quoted(self.name)}`.")


def _unbounded(values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Which values are as good as infinite, if any are."""
    if not len(values) or max(float(np.fmax.reduce(values)), -float(np.fmin.reduce(values))) <= LARGEST:
        return None
    unbounded: NDArray[np.bool_] = np.abs(values, dtype=np.float64) > LARGEST
    return unbounded


def _narrowed(values: NDArray[Any]) -> Floats:
    """In float32 if that loses nothing, as with counts and codes, and otherwise in float64."""
    with np.errstate(over="ignore"):
        if all(
            np.array_equal(part.astype(np.float32), part, equal_nan=True) for part in (values[:64], values)
        ):
            return values.astype(np.float32, copy=False)
    return values.astype(np.float64, copy=False)
