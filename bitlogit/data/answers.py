"""All that a site says about its table before the fit: each query, and the type that its answer must have."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, TypeVar

import numpy as np
from msgspec import Meta, Struct, msgpack
from numpy.typing import NDArray

from bitlogit.arrays import Integers
from bitlogit.data import checks
from bitlogit.data.formula import Expression
from bitlogit.data.labels import is_binary
from bitlogit.data.location import CENTRE_STEPS, GLANCE_ROWS, MOST_QUANTILES, QUANTILE_STEPS, Location, locate
from bitlogit.data.matrix import Matrix
from bitlogit.data.passes import Derived, at, values_at
from bitlogit.data.readers.columns import MAX_LEVELS
from bitlogit.data.readers.numerals import LARGEST
from bitlogit.data.readers.spelling import key, quoted
from bitlogit.data.sample import COLUMN_DIGEST_BYTES, DIGEST_BYTES, Sample
from bitlogit.data.transforms import transform
from bitlogit.data.wire import decode, encode, from_peer
from bitlogit.errors import InputError, ProtocolError
from bitlogit.protocol.limits import MAX_DIM, MAX_ROWS
from bitlogit.protocol.query import Query

LONGEST_LEVEL = 500

Answer = TypeVar("Answer")
Count = Annotated[int, Meta(ge=0, le=MAX_ROWS)]
Text = Annotated[str, Meta(max_length=4 * LONGEST_LEVEL)]
Digest = Annotated[bytes, Meta(max_length=DIGEST_BYTES + COLUMN_DIGEST_BYTES * (MAX_DIM + 1))]


class Outline(Struct, array_like=True):
    """Features go by their places in the order of their keys."""

    rows: Count
    names: int | str  # a checksum of the features' keys, or on request their names, one on each line
    levels: Annotated[
        list[Annotated[int, Meta(ge=0, le=MAX_LEVELS)]], Meta(max_length=MAX_DIM)
    ]  # 0 for numbers
    dropped: Count = 0
    dropped_by_column: dict[int | Text, Count] = {}  # the label's place is the one after the features'
    withheld: Count = 0
    ignored: list[int] = []  # which of the names after `ignore` the table has
    unnamed: Count = 0  # columns with no name
    index: list[Text] = []  # the columns of a stored index, which are left out
    units: dict[int, Text] = {}

    def __post_init__(self) -> None:
        places = [place for place in self.dropped_by_column if isinstance(place, int)]
        if len(set(map(key, self.features))) != len(self.levels) or len(self.features) != len(self.levels):
            raise ValueError
        if not all(0 <= place <= len(self.levels) for place in places):
            raise ValueError

    @property
    def features(self) -> list[str]:
        """Until their names are known, stand-ins that agree between two sites only if the names do."""
        if isinstance(self.names, int):
            return [f"{self.names} {place}" for place in range(len(self.levels))]
        return sorted(self.names.splitlines(), key=key)


class Declared(Struct, array_like=True, tag=0):
    lines: str
    ranks: list[Count]  # of these levels, in the order that the column's type declares


class Spread(Struct, array_like=True, tag=1):
    """Whole numbers of steps of the spread, which is 2 to the exponent."""

    exponent: int
    centre: int
    quantiles: Annotated[list[int], Meta(max_length=MOST_QUANTILES)] = []


Summary = str | Declared | Spread | float
"""A variable's levels, one on each line, or where its values lie, or the one value that it has."""


class Contents(Struct, array_like=True):
    values: Annotated[list[Text], Meta(min_length=1, max_length=2)]  # of the label
    summaries: list[Summary | None]  # None for the same levels as the first site's
    digest: Digest
    findings: checks.Findings
    names: str  # of the features, in the user's order. Only the sites that are asked first give them


class Counts(Struct, array_like=True):
    rows: Count
    dropped: Count = 0  # as incomplete, or for a level that the model lacks
    dropped_by_column: dict[Text, Count] = {}
    unlisted: Count = 0  # of those, the complete ones
    withheld: Count = 0
    digest: Digest = b""


class TableQuery(Query, ABC, Generic[Answer]):
    """A site answers once for its table."""

    needs_model: ClassVar[bool] = False
    """Whether `answer` takes the Matrix, rather than the Sample."""

    @abstractmethod
    def answer(self, rows: Any) -> bytes:
        """The site's half."""

    @abstractmethod
    def read(self, payload: bytes) -> Answer:
        """The coordinator's half. Nonsense raises one of the errors that `from_peer` catches."""


@dataclass(frozen=True)
class OutlineQuery(TableQuery[Outline]):
    discloses: ClassVar[str] = (
        "the columns' names, units and numbers of levels, and how many rows are fitted, dropped and withheld"
    )
    spell: bool = False

    def answer(self, rows: Sample) -> bytes:
        table, header = rows.table, set(map(key, rows.table.names))
        places = {column.name: place for place, column in enumerate([*rows.features, rows.label]) if column}
        return encode(
            Outline(
                rows.rows,
                "\n".join(rows.names) if self.spell or not rows.rows else names_checksum(rows.names),
                [len(rows.levels(column)) for column in rows.features],
                rows.incomplete,
                {places.get(name, name): count for name, count in rows.dropped.items()},
                rows.withheld,
                [number for number, name in enumerate(rows.selection.ignore) if key(name) in header],
                table.unnamed,
                list(table.stored_index),
                {place: column.unit for place, column in enumerate(rows.features) if column.unit},
            )
        )

    def read(self, payload: bytes) -> Outline:
        return decode(payload, Outline)


@dataclass(frozen=True)
class ContentsQuery(TableQuery[Contents]):
    discloses: ClassVar[str] = (
        "the label's two values, the names of the columns and their levels, a rough median and spread of "
        "each number, rough quantiles for each spline, and short digests of the rows as a whole and, "
        "where the floor is off, of each column's sum"
    )
    signed: bool = True  # whether copies of the site are being looked for
    known: Integers | None = None  # checksums of the levels that an earlier site gave, if any has answered

    def answer(self, rows: Sample) -> bytes:
        values, known = rows.label_values(rows.kept), set(np.ravel(() if self.known is None else self.known))
        summaries = [(item, summarise(item, rows)) for item in rows.surveyed]
        news = [None if levels_checksum(item, summary) in known else summary for item, summary in summaries]
        found = checks.findings(
            rows.table,
            rows.features,
            rows.label,
            rows.kept,
            rows.min_cell,
            rows.selection.as_is,
            self.signed,
        )
        names = "\n".join(rows.names) if self.known is None else ""
        return encode(Contents(values, news, rows.digest(rows.kept), found, names))

    def read(self, payload: bytes) -> Contents:
        return decode(payload, Contents)


@dataclass(frozen=True)
class CountsQuery(TableQuery[Counts]):
    discloses: ClassVar[str] = "how many rows are fitted, dropped and withheld"
    needs_model: ClassVar[bool] = True
    digest: bool = False
    all_rows: bool = False  # tells the ledger that the answer is only the number of messages to come
    reference: NDArray[np.uint8] | None = None  # the bytes that say how a reference codes each feature

    def answer(self, rows: Matrix) -> bytes:
        sample, selection = rows.sample, rows.sample.selection
        if self.all_rows != selection.every_row:
            raise ProtocolError("The coordinator's query CountsQuery contradicts its selection of columns.")
        if selection.every_row:
            return encode(Counts(rows.rows))
        if rows.rows:
            rows.check_range()
            if self.reference is not None:
                with from_peer("The coordinator's description of its reference"):
                    checks.refuse_unlike_reference(
                        sample.table,
                        sample.features,
                        rows.kept,
                        np.asarray(self.reference).tobytes(),
                        selection.as_is,
                        sample.min_cell,
                    )
            if not is_binary([sample.label_values(rows.kept)], selection.positive):
                remedy = "Check `positive`" if selection.positive else "Pass `positive` with the one you want"
                label = quoted(selection.label)
                raise InputError(f"{sample.table.title}: the positive value of {label} is unclear. {remedy}.")
        names = dict.fromkeys([*sample.dropped, *rows.unlisted])
        by_column = {name: sample.dropped.get(name, 0) + rows.unlisted.get(name, 0) for name in names}
        unlisted = sample.rows - int(np.count_nonzero(rows.listed))
        digest = sample.digest(rows.kept) if self.digest else b""
        return encode(
            Counts(rows.rows, sample.incomplete + unlisted, by_column, unlisted, rows.withheld, digest)
        )

    def read(self, payload: bytes) -> Counts:
        return decode(payload, Counts)


SURVEY_QUERIES: tuple[type[TableQuery[Any]], ...] = (OutlineQuery, ContentsQuery, CountsQuery)


def names_checksum(names: Iterable[str]) -> int:
    return zlib.crc32(msgpack.encode(sorted(map(key, names))))


def levels_checksum(expression: Expression, summary: Summary | None) -> int | None:
    is_text = isinstance(summary, str | Declared)
    return zlib.crc32(msgpack.encode((key(expression.column), summary))) if is_text else None


def summarise(expression: Expression, sample: Sample) -> Summary:
    """For a sample that has rows."""
    column = sample.column(expression.column)
    if column.levels:
        ranks = sample.levels(column)
        lines = "\n".join(ranks if column.declared else sorted(ranks))
        return Declared(lines, list(ranks.values())) if column.declared else lines
    numbers = Derived("", (), lambda rows: transform(column.read(rows), expression.steps))
    stride = range(0, sample.table.rows, sample.rows // GLANCE_ROWS | 1)
    glance = numbers.read(stride)[sample.kept[at(stride)]]
    if 2 * len(glance) < min(sample.rows, GLANCE_ROWS):  # the stride fell in step with the dropped rows
        glance = np.concatenate([values[:: stride.step] for values in values_at(numbers, sample.kept)])
    found = locate(glance, values_at(numbers, sample.kept), sample.largest[expression], bool(expression.df))
    if not found.spread:
        return found.centre
    quantiles = [round(value / found.spread * QUANTILE_STEPS) for value in found.quantiles]
    return Spread(
        round(math.log2(found.spread)), round(found.centre / found.spread * CENTRE_STEPS), quantiles
    )


def read_levels(summary: Summary | None) -> dict[str, int | None]:
    """Each level, with its declared rank if it has one."""
    if not isinstance(summary, str | Declared):
        raise ValueError
    levels = (summary if isinstance(summary, str) else summary.lines).split("\n")
    if not all(0 < len(level) <= LONGEST_LEVEL for level in levels):
        raise ValueError
    return (
        dict.fromkeys(levels) if isinstance(summary, str) else dict(zip(levels, summary.ranks, strict=True))
    )


def read_location(summary: Summary | None, for_spline: bool) -> Location:
    if isinstance(summary, Spread) and bool(summary.quantiles) == for_spline:
        spread = math.ldexp(1, summary.exponent)
        quantiles = tuple(steps * spread / QUANTILE_STEPS for steps in summary.quantiles)
        location = Location(summary.centre * spread / CENTRE_STEPS, spread, quantiles)
    elif isinstance(summary, float):
        location = Location(summary, 0.0, (summary,) * for_spline)
    else:
        raise ValueError
    if not all(abs(size) <= 4 * LARGEST for size in (location.centre, location.spread, *location.quantiles)):
        raise ValueError
    return location
