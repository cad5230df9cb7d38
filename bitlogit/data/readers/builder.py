"""From cells to a column. It holds numbers or levels, and a mixture is refused."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers
from bitlogit.data.labels import TRUTH, label_key
from bitlogit.data.readers.cells import Cells, Fault, Source, refusal
from bitlogit.data.readers.columns import MAX_LEVELS, Column
from bitlogit.data.readers.numerals import LARGEST, is_date, is_quantity, parse_date, parse_number
from bitlogit.data.readers.reading import Role
from bitlogit.data.readers.spelling import MISSING, MISSING_NUMBER, case_may_matter, key, quoted, tidy
from bitlogit.data.readers.store import Keeper, Part, joined, narrowed
from bitlogit.errors import InputError

LONGEST_LEVEL = 500
_STILL_QUOTED = re.compile(r'^\s+"(.*)"\s*$')  # a parser takes quotes after padding for part of the cell
_WHOLE_FLOAT = re.compile(r"^(-?\d+)\.0$")


@dataclass(slots=True)
class _Spelling:
    code: int
    cells: int = 0
    first_row: int = 0


class ColumnBuilder:
    def __init__(self, source: Source, position: int, role: Role, keep: Keeper) -> None:
        self.name = tidy(source.names[position])
        self.fault: Fault | None = None
        self._source, self._position, self._role, self._keep = source, position, role, keep
        self._spellings: dict[str, _Spelling] = {}
        self._parts: list[Part] = []
        self._rows = self._numbers = self._first_number = 0
        self._largest, self._unit, self._ticks = 0.0, "", 1
        self._dates = Counter[str]()  # cells that were written as dates, by unit
        self._levels_only, self._declared = role.text or role.label, False
        self._code_type: type[np.signedinteger[Any]] = np.int32 if role.is_id else np.int16
        self._most_levels = np.iinfo(self._code_type).max - 1 if role.is_id or role.lenient else MAX_LEVELS
        self._missing = frozenset({""}) if source.has_nulls or role.literal else MISSING - role.known

    def add(self, cells: Cells) -> None:
        """Take in the next window."""
        if self.fault:
            return
        if cells.unreadable:
            self.fault = partial(self._refusal, None, f"holds {cells.unreadable}. Pass {self._ignore}.")
            return
        if cells.unit:
            self._unit, self._ticks = cells.unit, cells.ticks
        self._levels_only |= cells.categories and not self._role.lenient
        self._declared |= cells.ordered
        numbers, present, codes = self._interpret(cells)
        if present and not self._numbers:
            self._first_number = self._rows + (
                0 if present == len(cells) else int(np.isnan(numbers).argmin())
            )
        self._numbers += present
        self._rows += len(cells)
        if self._numbers and self._spellings:
            self.fault = self._mixture()
        elif len(self._spellings) > self._most_levels:
            self.fault = self._too_many_levels
        if self._dates and not self.fault:
            self._unit = next(iter(self._dates))
            if self._dates[self._unit] < self._numbers:
                mixed = "dates with numbers, or times that have a zone with times that have none"
                self.fault = partial(self._refusal, None, f"mixes {mixed}. Write them alike.")
        if len(cells):
            self._parts.append(self._keep(numbers if present or codes is None else codes))

    def finish(self) -> Column | Fault:
        """Settle what only the whole column shows."""
        groups = [] if self.fault or self._numbers else self._groups()
        if fault := self.fault or (None if self._role.lenient else self._misleading(groups)):
            return fault
        if not groups:
            if not (self._levels_only or self._role.lenient) and (
                doubt := self._source.doubt(self._position)
            ):
                return doubt
            parts = self._parts_of(np.float32(np.nan))
            missing = self._rows - self._numbers
            return Column(
                self.name, parts, missing, unit=self._unit, ticks=self._ticks, largest=self._largest
            )
        merge = np.full(len(self._spellings) + 1, -1, self._code_type)
        for level, texts in enumerate(groups):
            merge[[self._spellings[text].code for text in texts]] = level
        counts = tuple(sum(self._spellings[text].cells for text in texts) for texts in groups)
        return Column(
            self.name,
            self._parts_of(self._code_type(-1)),
            self._rows - sum(counts),
            levels=tuple(texts[0] for texts in groups),
            counts=counts,
            declared=self._declared,
            as_written=self._role.as_written or self._declared,
            merge=None if len(groups) == len(self._spellings) else merge,
            not_a_number=self._not_a_number,
        )

    def _parts_of(self, empty: np.generic) -> list[Part]:
        """A window of the other kind held nothing but missing cells."""
        return [
            part if part.dtype.kind == empty.dtype.kind else np.broadcast_to(empty, len(part))
            for part in joined(self._parts)
        ] or [np.broadcast_to(empty, 0)]

    def _interpret(self, cells: Cells) -> tuple[Floats, int, Integers | None]:
        """Each cell's number, how many have one, and each cell's code."""
        numbers, texts, which = cells.numbers, list(cells.texts), cells.which
        if numbers is None:
            numbers = np.broadcast_to(np.float32(np.nan), len(cells))
        elif not self._levels_only:
            if numbers.dtype not in (np.float32, np.float64):
                numbers = narrowed(numbers)
            norm = cells.norm or float(np.vdot(numbers, numbers)) ** 0.5
            if which is None and norm <= LARGEST:  # so there is no NaN or infinity
                self._largest = max(self._largest, norm)
                return numbers, len(numbers), None
        # Numbers that stand for levels, and infinities, join the texts.
        if cells.numbers is not None:
            wordy = numbers == numbers if self._levels_only else np.abs(numbers) > np.float64(LARGEST)
            if wordy.any():
                chosen = slice(None) if wordy.all() else wordy
                distinct, places = _distinct(numbers[chosen])
                which = np.full(len(numbers), -1, np.int32) if which is None else which.copy()
                which[chosen] = len(texts) + places
                texts += map(str, distinct[: self._most_levels + 1])
                which = np.minimum(which, len(texts) - 1)
        codes = None
        if which is not None:
            meanings, codes = self._meanings(texts, which, cells.ordered)
            if self._levels_only:
                return numbers, 0, codes
            numbers = np.where(which < 0, numbers, meanings[which])
        self._largest = max(self._largest, float(np.fmax.reduce(np.abs(numbers), initial=0)))
        return numbers, int(np.count_nonzero(numbers == numbers)), codes

    def _meanings(self, texts: list[str], which: Integers, ordered: bool) -> tuple[Floats, Integers]:
        """The number of each text, and the code of each cell."""
        numbers, codes = np.full(len(texts) + 1, np.nan), np.full(len(texts) + 1, -1, self._code_type)
        keep_unused = ordered and len(texts) <= MAX_LEVELS  # their places order the levels of other sites
        for place, cells in enumerate(np.bincount(which + 1, minlength=len(texts) + 1)[1:].tolist()):
            if not (cells or keep_unused) or len(self._spellings) > self._most_levels:
                continue
            text = _STILL_QUOTED.sub(r"\1", texts[place])
            if not self._levels_only and (number := parse_number(text, self._source.decimal)) is not None:
                numbers[place] = number
            elif not self._levels_only and (date := parse_date(text)):
                numbers[place], unit = date
                if not self._role.lenient:  # a unit can be refused, so no cell may decide it
                    self._dates[unit] += cells
            elif key(text) not in self._missing and not (self._role.lenient and self._is_surplus(text)):
                text = _WHOLE_FLOAT.sub(r"\1", tidy(text))
                spelling = self._spellings.setdefault(text, _Spelling(len(self._spellings)))
                if cells and not spelling.cells and not self._role.is_id:
                    spelling.first_row = self._rows + int((which == place).argmax())
                spelling.cells += cells
                codes[place] = spelling.code
        return numbers, codes.take(which)

    def _is_surplus(self, text: str) -> bool:
        is_known = key(_WHOLE_FLOAT.sub(r"\1", tidy(text))) in self._role.known
        room = self._most_levels if is_known else MAX_LEVELS
        return not self._levels_only or (len(self._spellings) >= room and tidy(text) not in self._spellings)

    def _words(self) -> list[str]:
        """The spellings, but for those that would stand for a missing value among numbers."""
        used = (text for text, spelling in self._spellings.items() if spelling.cells)
        return [text for text in used if key(text) not in MISSING_NUMBER and key(text) not in MISSING]

    def _groups(self) -> list[list[str]]:
        """The spellings of each level, the commonest first."""
        texts = list(self._spellings)
        if self._role.label:
            classes = set(map(label_key, self._words()))
            if classes <= TRUTH.keys() and (len(classes) > 1 or classes & {"0", "1", "-1"}):
                texts = self._words()  # None beside 0 and 1 is a missing label
        groups = defaultdict(list)
        for text in texts:
            groups[text if self._role.as_written or self._declared else key(text)].append(text)
        used = any(spelling.cells for spelling in self._spellings.values())
        return [
            sorted(group, key=lambda text: -self._spellings[text].cells) for group in groups.values() if used
        ]

    def _misleading(self, groups: list[list[str]]) -> Fault | None:
        """Refuse text that would make wrong levels."""
        if any(len(texts[0]) > LONGEST_LEVEL for texts in groups):
            wording = f"has text of over {LONGEST_LEVEL} characters, which is no level. Pass {self._ignore}."
            return partial(self._refusal, None, wording)
        if self._levels_only or not groups:
            return None
        if (words := self._words()) and all(map(is_quantity, words)):
            return partial(self._not_a_number, "Write plain numbers")
        for texts in filter(case_may_matter, groups):
            return partial(self._unlike_in_case, *texts[:2])
        return None

    def _unlike_in_case(self, common: str, other: str) -> InputError:
        return refusal(
            self._place(self._spellings[other].first_row),
            "has one level here and another",
            f"has {quoted(other)} here and {quoted(common)}",
            " elsewhere, which differ in letter case alone. Spell them alike, "
            f"or pass {self._categorical} to keep them apart.",
        )

    def _mixture(self) -> Fault | None:
        if not (words := self._words()):
            return None
        if sum(self._spellings[text].cells for text in words if not is_quantity(text)) <= self._numbers:
            return self._not_a_number
        remedy = f"Fix the cell, or pass {self._categorical} or {self._ignore}"
        found = "a date" if self._dates else "a number"
        return partial(self._refusal, self._first_number, f"has {found} here, but mostly text. {remedy}.")

    def _not_a_number(self, remedy: str = "Fix the cell") -> InputError:
        if doubt := self._source.doubt(self._position):
            return doubt()
        text = min(self._words() or self._spellings, key=lambda text: self._spellings[text].first_row)
        if "," in text and self._source.decimal is None:
            remedy += ", say with `decimal` which mark the file uses"
        expected = "a date like 2024-01-31" if self._dates else "a plain, finite number"
        return refusal(
            self._place(self._spellings[text].first_row),
            "has a value",
            f"has {quoted(text)}",
            f" where {expected} is expected. {remedy}, or pass {self._categorical}.",
        )

    def _too_many_levels(self) -> InputError:
        found = f"has over {MAX_LEVELS:,} different values"
        if self._role.label:
            return self._refusal(
                None, f"{found}, but a label must have two. Recode it, or choose another `label`."
            )
        if not self._levels_only and all(map(is_date, self._words())):
            remedy = f"Write them as 2024-01-31, or pass {self._ignore}"
            return self._refusal(None, f"{found}, which are dates written as text. {remedy}.")
        if not self._levels_only and all(map(is_quantity, self._words())):
            return self._not_a_number("Write plain numbers")
        return self._refusal(None, f"{found}, as an id or free text would. Pass {self._ignore}.")

    def _refusal(self, row: int | None, wording: str) -> InputError:
        return InputError(self._place(row) + wording)

    def _place(self, row: int | None) -> str:
        return f"{self._source.title if row is None else self._source.place(row)}: {quoted(self.name)} "

    @property
    def _ignore(self) -> str:
        return f"`ignore={quoted(self.name)}`"

    @property
    def _categorical(self) -> str:
        return f"`categorical={quoted(self.name)}`"


def _distinct(values: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """The distinct values, and each one's place among them. A label's two need no sort."""
    low, high = values.min(), values.max()
    is_high = values != low
    if np.count_nonzero(is_high) == np.count_nonzero(values == high):
        return np.array([low, high]), is_high.astype(np.int32)
    return np.unique(values, return_inverse=True)
