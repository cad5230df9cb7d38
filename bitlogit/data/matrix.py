"""A sample under a model spec: which of its rows count, and their rows of the model matrix."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.data.labels import places_among
from bitlogit.data.location import FARTHEST
from bitlogit.data.model_spec import ModelSpec, Variable, differ_in_case_alone
from bitlogit.data.passes import Cells, Derived, Mask, Readable, at, rows_where, values_at
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.numerals import parse_number
from bitlogit.data.readers.spelling import key, quoted, tidy
from bitlogit.data.sample import Sample
from bitlogit.data.transforms import transform
from bitlogit.errors import InputError
from bitlogit.glm.logistic import Chunk
from bitlogit.glm.matrix import ModelMatrix
from bitlogit.protocol import cut

CHUNK_ROWS = 2**14
UNLISTED = -1
UNREAD = np.empty(0)


class Matrix:
    def __init__(self, sample: Sample, model: ModelSpec) -> None:
        self.sample, self.model, self.table_rows = sample, model, sample.table.rows
        self._own = [sample.column(variable.column) for variable in model.variables]
        self.columns = [self._under(*pair) for pair in zip(model.variables, self._own, strict=True)]
        self.unlisted: dict[str, int] = {}  # by column: rows with a level that the model lacks
        self.listed = sample.kept
        for variable, column in zip(model.variables, self._own, strict=True):
            if variable.levels and not sample.selection.every_row:
                self._drop_unlisted(variable, column)
        stretches = self._spline_cells() if sample.screen else []
        again = self.unlisted or stretches
        self.kept = sample.screened(self.listed, sample.cells + stretches) if again else self.listed
        self.rows = int(np.count_nonzero(self.kept))
        self.withheld = sample.withheld + int(np.count_nonzero(self.listed)) - self.rows
        dense = [span.parts for span in model.spans if not span.is_factor]
        numbers = [parts[0].variable for parts in dense if len(parts) == 1]
        plain = [n for n in numbers if model.variables[n].is_plain and self.columns[n] is self._own[n]]
        # If every dense column is one of the table's own, the table can hand them over as they lie.
        self._plain = [self._own[number] for number in plain] if dense and len(plain) == len(dense) else None

    @cached_property
    def events(self) -> tuple[int, int]:
        return self.sample.count_classes(self.kept)

    @cached_property
    def is_view(self) -> bool:
        """Whether `read` gives the table's own numbers, rather than a copy."""
        first = range(min(self.table_rows, 1))
        same = np.shares_memory(self.read(first).matrix.numbers, self.read(first).matrix.numbers)
        return self.rows == self.table_rows and same

    def read(self, rows: range) -> Chunk:
        """Those that count among these rows of the table. Any thread may call it."""
        sample, model, chosen = self.sample, self.model, self.kept[at(rows)]
        kept = slice(None) if self.rows == self.table_rows or chosen.all() else chosen
        lazy = self._plain is not None and not sample.selection.every_row
        values = [
            UNREAD if lazy and not variable.levels else column.read(rows)[kept]
            for variable, column in zip(model.variables, self.columns, strict=True)
        ]
        labels = sample.labels(rows)[kept]
        if sample.selection.every_row:
            return self._with_blanks(values, labels)
        if self._plain:
            numbers = sample.table.numbers(self._plain, rows)
            by_column = kept is chosen and numbers.flags.f_contiguous  # five times as fast that way round
            numbers = numbers.T.compress(chosen, axis=1).T if by_column else numbers[kept]
        else:
            numbers = model.numbers(values, len(labels))
        roles = {role: column.read(rows)[kept] for role, column in sample.roles.items()}
        weights, trials, offsets = (
            roles[role].astype(np.float64) if role in roles else None
            for role in ("weights", "trials", "offset")
        )
        if trials is not None:
            weights = trials if weights is None else weights * trials
        matrix = ModelMatrix(model.layout, numbers, model.codes(values))
        return Chunk(matrix, labels, weights, trials, offsets, roles.get("cluster"))

    def chunks(self, size: int = CHUNK_ROWS) -> Iterator[Chunk]:
        return map(self.read, cut(range(self.table_rows), size))

    def check_range(self) -> None:
        """Refuse numbers that a model from other rows can't hold."""
        for variable, column in zip(self.model.variables, self._own, strict=True):
            place = f"{self.sample.table.title}: {quoted(variable.name)}"
            values = map(variable.transformed, values_at(column, self.kept))
            if variable.constant and any((piece != variable.centre).any() for piece in values):
                raise InputError(
                    f"{place} takes other values than the only one that it has in the reference. "
                    "Use a reference in which it varies, or leave it out."
                )
            if variable.is_plain and column.largest > 2 * FARTHEST * variable.scale:
                raise InputError(f"{place} is out of all proportion to the model's. Check its units.")

    def _under(self, variable: Variable, column: Column) -> Readable:
        """The column as the variable reads it: numbers, or places among the model's levels."""
        if variable.levels:
            if not column.levels:  # it is empty
                return Derived(column.name, variable.levels, lambda rows: np.full(len(rows), UNLISTED))
            places = level_places(variable, column)
            if self.sample.selection.every_row:  # as a device would read the cell
                places = np.array([*places_among(column.levels, variable.levels), UNLISTED], np.int16)
            return Derived(column.name, variable.levels, lambda rows: places[column.read(rows)])
        if column.levels:  # a table's type may call digits categories, where the model's rows had numbers
            numbers = np.array([*(parse_number(text, None) for text in column.levels), np.nan], np.float64)
            if np.isnan(numbers[:-1]).any() and not self.sample.selection.every_row:
                raise column.not_a_number()
            return Derived(column.name, (), lambda rows: numbers[column.read(rows)])
        # Where every row speaks no cell may decide a refusal, so only a unit that the type declares counts.
        is_known = column.unit if self.sample.selection.every_row else column.missing < self.table_rows
        if column.unit != variable.unit and is_known and not variable.bounds:
            own, wanted = (unit or "plain numbers" for unit in (column.unit, variable.unit))
            raise InputError(
                f"{self.sample.table.title}: {quoted(column.name)} is in {own}, but the model has it in "
                f"{wanted}. Convert the column, or fit the model again."
            )
        return column

    def _drop_unlisted(self, variable: Variable, column: Column) -> None:
        lacking = level_places(variable, column) == UNLISTED
        if lacking[:-1].any():
            unlisted = self.sample.kept & rows_where(column, self.table_rows, lacking.__getitem__)
            if unlisted.any():
                self.unlisted[column.name] = int(np.count_nonzero(unlisted))
                self.listed = self.listed & ~unlisted

    def _spline_cells(self) -> Cells:
        """The stretches that a spline can single out: four gaps between knots, or three knots at an end."""
        terms = [[self.model.variables[number] for number in term] for term in self.model.terms]
        if splines := self.sample.selection.splines:
            unfitted = [
                Variable(
                    item.name,
                    item.column,
                    item.steps,
                    knots=(*item.boundary[:1], *item.knots, *item.boundary[1:]),
                )
                for item in splines.expressions
            ]
            terms += [[unfitted[number] for number in term] for term in splines.terms]
        cells: Cells = []
        for term in terms:
            for spline in (variable for variable in term if variable.knots):
                others = [self.sample.column(other.column) for other in term if other is not spline]
                knots = [-np.inf, -np.inf, *spline.knots, np.inf, np.inf]
                stretches = zip(knots, knots[4:], strict=False)
                cells += [(self._within(spline, *ends), *others) for ends in stretches]
        return cells

    def _within(self, spline: Variable, low: float, high: float) -> Readable:
        column = self.sample.column(spline.column)

        def read(rows: range) -> Integers:
            values = transform(column.read(rows), spline.steps)
            return ((low < values) & (values < high)).astype(np.int16)

        return Derived(column.name, ("outside", "inside"), read)

    def _with_blanks(self, values: list[NDArray[Any]], labels: Floats) -> Chunk:
        """Every row stays. One that the model can't take gets ordinary values, and no weight."""
        usable: Mask = ~np.isnan(labels)
        for variable, own in zip(self.model.variables, values, strict=True):
            low, high = variable.bounds or (-np.inf, np.inf)
            if variable.levels:
                usable &= own != UNLISTED
            else:
                near = np.abs(variable.transformed(own) - np.float64(variable.centre))
                own = own.astype(np.float64)
                usable &= (low <= own) & (own <= high) & (near <= FARTHEST * variable.scale)
        with np.errstate(all="ignore"):
            numbers = self.model.numbers(values, len(labels))
        numbers[~usable] = self.model.centres[self.model.numeric]
        codes = tuple(np.where(usable, code, -1) for code in self.model.codes(values))
        matrix = ModelMatrix(self.model.layout, numbers, codes)
        return Chunk(matrix, np.where(usable, labels, 0), usable.astype(np.float64))


def level_places(variable: Variable, column: Column) -> Integers:
    """The place among the variable's levels of each of the column's codes, and last of a missing one."""
    chosen = column.as_written and not column.declared  # the user has said that case matters
    same = tidy if chosen or differ_in_case_alone(variable.levels) else key
    places = {same(level): place for place, level in enumerate(variable.levels)}
    own = [places.get(same(text), UNLISTED) for text in column.levels]
    if UNLISTED in own:  # a time has many spellings, and release 0.1 stored another
        times: dict[datetime | None, int] = {
            time: place for place, time in enumerate(map(_as_time, variable.levels)) if time
        }
        own = [
            times.get(_as_time(text), place) if place == UNLISTED else place
            for text, place in zip(column.levels, own, strict=True)
        ]
    return np.array([*own, UNLISTED], np.int16)


def _as_time(level: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(level)
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
