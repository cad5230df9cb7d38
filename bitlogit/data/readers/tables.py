"""A site's table: the columns that a job asks for, each read once and kept for later jobs."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bitlogit.arrays import Floats
from bitlogit.data.readers.builder import ColumnBuilder
from bitlogit.data.readers.cells import Fault, Source, refusal
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.reading import ID, Reading, Role
from bitlogit.data.readers.spelling import is_unnamed, key, listed, quoted, tidy
from bitlogit.data.readers.store import Keeper
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM

Wanted = tuple[int, Role]
"""A column's position, and how it is to be read."""


@dataclass(frozen=True, eq=False)
class Table:
    source: Source
    columns: dict[str, Column]  # by the key of the name, in the table's order, with the label
    label: Column | None
    ids: dict[str, Column]  # as codes. One that is also asked for as a feature is that in `columns`
    _views: dict[tuple[Column, ...], Floats | None] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.source.title

    @property
    def names(self) -> list[str]:
        return self.source.names

    @property
    def rows(self) -> int:
        return next(iter(self.columns.values())).rows

    @property
    def blank_rows(self) -> int:
        return self.source.blank_rows

    @property
    def unnamed(self) -> int:
        """Columns with no name, but for those that a closing separator makes."""
        names, index = self.names, self.source.index
        return sum(at not in index and is_unnamed(name) and any(names[at:]) for at, name in enumerate(names))

    @property
    def stored_index(self) -> list[str]:
        """The names of a data frame's index that were left out."""
        names = (self.names[position] for position in sorted(self.source.index))
        return [tidy(name) for name in names if not is_unnamed(name) and key(name) not in self.columns]

    def place(self, row: int) -> str:
        return self.source.place(row)

    def numbers(self, columns: Sequence[Column], rows: range) -> Floats:
        """(rows, columns) of numeric columns. It is a view if they lie evenly in one array."""
        chosen = tuple(columns)
        if chosen not in self._views:
            self._views[chosen] = _common_view(chosen)
        if (view := self._views[chosen]) is not None:
            return view[rows.start : rows.stop : rows.step]
        dtype = np.result_type(np.float32, *{column.dtype for column in chosen})
        stacked: Floats = np.empty((len(chosen), len(rows)), dtype)
        for column, numbers in zip(chosen, stacked, strict=True):
            np.concatenate(list(column.pieces(rows)), out=numbers)
        return stacked.T


class Tabular(ABC):
    """Something that holds a table. It remembers the columns that it has read."""

    keep_all = False
    """Whether the first pass also reads the columns that only a later job may want."""

    def __init__(self) -> None:
        self._known: tuple[object, Source, dict[Wanted, Column | Fault]] | None = None

    @abstractmethod
    def _open(self, reading: Reading) -> tuple[object, Source]:
        """The source, after a key that is equal whenever it would give the same cells."""

    def _keeper(self, source: Source) -> Keeper:
        return lambda array: array

    def header(self, reading: Reading) -> list[str]:
        """The columns' names. This reads no more than the head of a file."""
        return [tidy(name) for name in self._open(reading)[1].names if not is_unnamed(name)]

    def table(self, reading: Reading) -> Table:
        identity, source = self._open(reading)
        if self._known is None or self._known[0] != identity:
            self._known = identity, source, {}
        _, source, known = self._known
        chosen, ids = _choose(source, reading)
        needed = [wanted for wanted in (*chosen.values(), *ids.values()) if wanted not in known]
        if needed:
            spare = _spare(source, reading) if self.keep_all and not known else []
            known |= self._read(source, list(dict.fromkeys([*needed, *spare])))

        def column(wanted: Wanted) -> Column:
            if not isinstance(found := known[wanted], Column):
                raise found()
            return found

        columns = {name: column(wanted) for name, wanted in chosen.items()}
        label = columns.get(key(reading.label))
        return Table(source, columns, label, {name: column(wanted) for name, wanted in ids.items()})

    def _read(self, source: Source, wanted: list[Wanted]) -> dict[Wanted, Column | Fault]:
        builders: dict[int, dict[Role, ColumnBuilder]] = defaultdict(dict)
        for position, role in wanted:
            builders[position][role] = ColumnBuilder(source, position, role, self._keeper(source))
        as_text = {at: any(role.text for role in builders[at]) for at in sorted(builders)}
        for position, cells in source.read(as_text):
            for builder in builders[position].values():
                builder.add(cells)
                if builder.fault and not self.keep_all:
                    raise builder.fault()
        return {(position, role): builders[position][role].finish() for position, role in wanted}


def _spare(source: Source, reading: Reading) -> list[Wanted]:
    """Every column, and each that has few values also in the other roles that a job might give it."""
    named = [position for position, name in enumerate(source.names) if not is_unnamed(name)][:MAX_DIM]
    roles = (Role(), Role(label=True), Role(text=True), Role(text=True, as_written=True))
    return [
        (position, role)
        for position in named
        for role in (roles if source.has_few_values(position) else [reading.role(source.names[position])])
    ]


def _choose(source: Source, reading: Reading) -> tuple[dict[str, Wanted], dict[str, Wanted]]:
    """The columns to read and the ids, by key. An index or a column with no name is read only on request."""
    keys = [key(name) for name in source.names]
    for name in reading.required:
        if not key(name) or key(name) not in keys:
            found = f" Its columns are {listed(map(tidy, source.names))}."
            raise refusal(f"{source.title} has no column {quoted(name)}. Check the name.", "", found, "")
    ids, ignored = set(map(key, reading.ids)), set(map(key, reading.ignore))
    features = set(map(key, (*(reading.columns or ()), *reading.optional))) - ignored
    named = features | ids | {key(reading.label)}
    ordinary = {own for at, own in enumerate(keys) if at not in source.index}
    positions: dict[str, int] = {}
    for position, (own, name) in enumerate(zip(keys, source.names, strict=True)):
        if position in source.index:
            wanted = own in named and own not in ordinary
        else:
            wanted = own in named or not (reading.columns is not None or own in ignored or is_unnamed(name))
        if own and wanted and positions.setdefault(own, position) != position:
            raise InputError(
                f"{source.title}: columns {positions[own] + 1} and {position + 1} are both named "
                f"{quoted(tidy(name))}, case aside. Rename one, or pass `ignore` with both."
            )
    if reading.columns is None:
        _refuse_ignored_twins(source, reading.ignore)
    if not 0 < len(positions) <= MAX_DIM:
        raise InputError(
            f"{source.title} has {len(positions):,} columns to read, but a model takes 1 to {MAX_DIM:,}. "
            "Choose some with `columns`."
        )
    chosen = {
        own: (at, ID if own in ids - features else reading.role(source.names[at]))
        for own, at in positions.items()
    }
    return chosen, {own: (positions[own], ID) for own in ids}


def _refuse_ignored_twins(source: Source, ignore: Sequence[str]) -> None:
    """Names are matched whatever their case, so to ignore X would also drop x."""
    names = {tidy(name) for at, name in enumerate(source.names) if at not in source.index}
    for name in sorted(names.intersection(spelt := set(map(tidy, ignore)))):
        for twin in sorted(other for other in names - spelt if key(other) == key(name)):
            raise InputError(
                f"{source.title}: {quoted(name)} and {quoted(twin)} are one name, case aside, so "
                f"`ignore={quoted(name)}` would drop both. Rename one, or pass `ignore` with both."
            )


def _owner(array: object) -> object:
    while (base := getattr(array, "base", None)) is not None:
        array = base
    return array


def _common_view(columns: Sequence[Column]) -> Floats | None:
    arrays = [part for column in columns for part in column.parts if isinstance(part, np.ndarray)]
    if not arrays or any(len(column.parts) > 1 for column in columns) or len(arrays) < len(columns):
        return None
    first = arrays[0]
    gaps = set(np.diff([array.ctypes.data for array in arrays]).tolist()) or {first.itemsize}
    alike = all((array.dtype, array.strides) == (first.dtype, first.strides) for array in arrays)
    if len(gaps) > 1 or not alike or len({id(_owner(array)) for array in arrays}) > 1:
        return None
    return as_strided(first, (len(first), len(arrays)), (first.strides[0], gaps.pop()), writeable=False)
