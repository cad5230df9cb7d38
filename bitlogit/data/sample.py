"""The rows of a site's table that a selection fits: the complete ones that the node lets take part."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, sum_of_rows
from bitlogit.caching import cached_property
from bitlogit.data import checks
from bitlogit.data.formula import Expression
from bitlogit.data.labels import distinct_values, is_positive, label_key, places_among
from bitlogit.data.passes import (
    Cells,
    Derived,
    Mask,
    Readable,
    at,
    level_counts,
    pieces,
    rows_where,
    values_at,
)
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.numerals import LARGEST
from bitlogit.data.readers.spelling import key, listed, quoted, tidy
from bitlogit.data.readers.tables import Table
from bitlogit.data.selection import SITE, Selection
from bitlogit.data.transforms import transform
from bitlogit.errors import InputError
from bitlogit.protocol import cut

DIGEST_BYTES = 4
"""A digest guards against a mistake, and no more of it need leave the node."""
COLUMN_DIGEST_BYTES = 2
PIECE_CELLS = 2**20
GOLDEN = (5**0.5 - 1) / 2
"""The fractions of its multiples give each row a weight of its own."""

Screen = Callable[[Mask, Cells, Any], Mask]
"""From the complete rows, the model's cells and the label, the rows that may take part."""


class Sample:
    def __init__(
        self,
        table: Table,
        selection: Selection,
        screen: Screen | None = None,
        site: str = "",
        secret: bytes = b"",
        min_cell: int = 1,
    ) -> None:
        """`secret` keys the digest of the rows, so that nobody can find the labels by trying them all."""
        self.table, self.selection, self.screen, self.min_cell = table, selection, screen, min_cell
        self._site, self._secret = site, secret
        self.label = table.label
        self.roles = {
            role: table.ids[key(name)] if role == "cluster" else self.column(name)
            for role, name in selection.roles.items()
        }
        self.names = [self.column(name).name for name in self._feature_names()]  # as the user orders them
        self.features = [self.column(name) for name in sorted(self.names, key=key)]  # alike at every site
        self.expressions = selection.expressions(column.name for column in self.features)
        self.surveyed = (*self.expressions, *selection.unfitted)
        self.dropped: dict[str, int] = {}  # by column; a row that lacks two cells counts under both
        self.complete = np.ones(table.rows, bool)
        if not selection.every_row:
            self._drop_incomplete_rows()
            self._refuse_bad_roles()
            self._refuse_ids_and_counts()
        self.kept = self.screened(self.complete, self.cells) if screen else self.complete
        self.rows = int(np.count_nonzero(self.kept))
        complete = int(np.count_nonzero(self.complete))
        self.incomplete = max(table.rows - table.blank_rows - complete, 0)
        self.withheld = complete - self.rows
        self.largest = {item: self._largest(item) for item in self.surveyed if not selection.every_row}

    def column(self, name: str) -> Column:
        if key(name) in self.table.columns:
            return self.table.columns[key(name)]
        if key(name) == SITE and self._site:
            codes = np.broadcast_to(np.int16(0), self.table.rows)
            return Column(name, [codes], levels=(tidy(self._site),), counts=(self.table.rows,))
        fault = f"{self.table.title} has no column {quoted(name)}. Check the name."
        raise InputError(fault).with_private(
            f"{fault} Its columns are {listed(map(tidy, self.table.names))}."
        )

    def screened(self, rows: Mask, cells: Cells) -> Mask:
        if self.screen is None or self.selection.every_row or not rows.any():
            return rows
        return self.screen(rows, cells, self.label)

    @cached_property
    def cells(self) -> Cells:
        """Each column that chooses rows, and each interaction."""
        widths = Counter[str]()
        for expression in self.expressions:
            widths[key(expression.column)] += expression.df or 1
        for expression in self.selection.unfitted:
            widths[key(expression.column)] = max(widths[key(expression.column)], expression.df)
        terms = [(column.name,) for column in self.features] + list(self.selection.complete)
        terms += [(name,) for term in self.selection.complete for name in term]
        terms += [(column.name,) for role, column in self.roles.items() if role != "cluster"]
        for formula in filter(None, (self.selection.formula, self.selection.splines)):
            terms += [(item.column,) for item in formula.expressions]
            terms += [tuple(formula.expressions[number].column for number in term) for term in formula.terms]
        distinct = dict.fromkeys(tuple(dict.fromkeys(map(key, term))) for term in terms)
        columns = {name: self._as_cells(name, widths[name]) for term in distinct for name in term}
        return [tuple(columns[name] for name in term) for term in distinct]

    def levels(self, column: Column) -> dict[str, int]:
        """Those that the sample's rows have, with their codes."""
        counts = _counts(column, self.kept)
        return {tidy(column.levels[code]): code for code, count in enumerate(counts) if count}

    def labels(self, rows: range) -> Floats:
        """0 or 1, or the share of the trials. NaN where there is none."""
        if self.label is not None and "trials" in self.roles:
            with np.errstate(all="ignore"):
                shares: Floats = self.label.read(rows).astype(np.float64) / self.roles["trials"].read(rows)
            return shares
        if self.label is None or not self.label.levels:
            return np.full(len(rows), np.nan, np.float32)
        return self._classes.take(self.label.read(rows))

    def label_values(self, kept: Mask) -> list[str]:
        """The one or two that these rows have. Successes out of trials count as 0s and 1s."""
        if self.label is None or "trials" in self.roles:
            return [value for value, rows in zip("01", self.count_classes(kept), strict=True) if rows]
        label, counts = self.label, _counts(self.label, kept)
        present = {text: count for text, count in zip(label.levels, counts, strict=True) if count}
        if len(values := distinct_values(list(present))) <= 2:
            return values
        code = label.levels.index(min(present, key=present.__getitem__))
        row = int(rows_where(label, len(kept), lambda codes: codes == code).argmax())
        found = f"the label {quoted(label.name)} has {len(values):,} values"
        remedy = "It must have two. Recode it, or choose another `label`."
        raise InputError(f"{self.table.title}: {found}. {remedy}").with_private(
            f"{self.table.place(row)}: {found} ({listed(values)}), of which the rarest is here. {remedy}"
        )

    def count_label_values(self) -> list[int]:
        """The rows that have each value. Two values may fall in one class, if neither is the positive one."""
        if self.label is None or "trials" in self.roles:
            return list(self.events)
        counts = Counter[str]()
        for text, count in zip(self.label.levels, _counts(self.label, self.kept), strict=True):
            counts[label_key(text)] += count
        return list(counts.values())

    def count_classes(self, kept: Mask) -> tuple[int, int]:
        """The rows that have a failure, and those that have a success."""
        counts = np.zeros(2, np.int64)
        for labels in values_at(Derived("", (), self.labels), kept):
            counts += np.count_nonzero(labels < 1), np.count_nonzero(labels > 0)
        return int(counts[0]), int(counts[1])

    @cached_property
    def events(self) -> tuple[int, int]:
        return self.count_classes(self.kept)

    def digest(self, kept: Mask) -> bytes:
        """Equal for two models only if they fit the same rows, with the same labels and weights.

        Digests of the features and the offset follow, unless the key already changes with any cell.
        """
        digest = hashlib.sha256(self._secret + np.packbits(kept).tobytes())
        for labels in values_at(Derived("", (), self.labels), kept):
            digest.update(labels.tobytes() if "trials" in self.roles else np.packbits(labels > 0).tobytes())
        for role in sorted(self.roles.keys() & {"weights", "trials"}):
            for values in values_at(self.roles[role], kept):
                digest.update(values.astype(np.float64).tobytes())
        return digest.digest()[:DIGEST_BYTES] + (b"" if self._secret else self._column_digests(kept))

    def refuse(self, column: Readable, bad: Mask, fault: str, remedy: str) -> None:
        """If any row is bad. Which row, and its cell, are for the table's owner alone."""
        if bad.any():
            row = int(bad.argmax())
            (cell,) = column.read(range(row, row + 1)).tolist()
            shown = quoted(column.levels[cell]) if column.levels else f"{cell:.12g}"
            raise InputError(f"{self.table.title}: {fault}. {remedy}").with_private(
                f"{self.table.place(row)}: {quoted(column.name)} is {shown}, but {fault}. {remedy}"
            )

    @cached_property
    def _classes(self) -> Floats:
        """By the label's code, and last for a missing one."""
        assert self.label is not None
        values, selection = self.label.levels, self.selection
        if selection.classes:
            return np.array([0, 1, np.nan], np.float32)[[*places_among(values, selection.classes), -1]]
        return np.array([*(is_positive(value, selection.positive) for value in values), np.nan], np.float32)

    def _column_digests(self, kept: Mask) -> bytes:
        """Of weighted sums over all the rows, rounded so that the order of adding doesn't show."""
        offset = [self.roles["offset"]] if "offset" in self.roles else []
        # In the table's own order they can be read where they lie.
        numbers = [column for column in (*map(self.column, self.names), *offset) if not column.levels]
        by_level = {column: np.zeros(len(column.levels)) for column in self.features if column.levels}
        totals = np.zeros(len(numbers))
        for rows in cut(range(len(kept)), PIECE_CELLS // max(len(numbers), 32)):
            chosen = slice(None) if kept[at(rows)].all() else kept[at(rows)]
            multiples = np.arange(rows.start, rows.stop)[chosen] * GOLDEN
            weights = 1 + multiples - np.floor(multiples)
            if numbers:
                totals += sum_of_rows(weights, self.table.numbers(numbers, rows)[chosen])
            for column, sums in by_level.items():
                sums += np.bincount(column.read(rows)[chosen], weights, len(sums))
        found = by_level | dict(zip(numbers, totals[:, None], strict=True))
        columns = self.features + offset
        texts = (sorted(f"{total:.9g}" for total in found[column] if total) for column in columns)
        return b"".join(hashlib.sha256(repr(text).encode()).digest()[:COLUMN_DIGEST_BYTES] for text in texts)

    def _feature_names(self) -> list[str]:
        selection = self.selection
        if selection.features is not None:
            return list(selection.features)
        used = set(map(key, (selection.label, *selection.ignore, *selection.roles.values())))
        return [column.name for name, column in self.table.columns.items() if name not in used]

    def _drop_incomplete_rows(self) -> None:
        """A row of no weight, or of no trials, is dropped too."""
        label = [self.label] if self.label is not None and self.selection.labelled else []
        required = [*label, *self.features, *map(self.column, self.selection.named)]
        counts = {self.roles[role].name for role in self.roles.keys() & {"weights", "trials"}}
        for column in {column.name: column for column in required}.values():
            if column.missing or column.name in counts:
                absent = rows_where(column, self.table.rows, _is_missing)
                if column.name in counts and not column.levels:
                    absent |= rows_where(column, self.table.rows, lambda values: values == 0)
                self.complete &= ~absent
                if (rows := int(np.count_nonzero(absent)) - self.table.blank_rows) > 0:
                    self.dropped[column.name] = rows

    def _refuse_bad_roles(self) -> None:
        for role, column in self.roles.items():
            if role != "cluster" and column.levels:
                raise column.not_a_number()
        if weights := self.roles.get("weights"):
            fault = f"the weights in {quoted(weights.name)} must not be negative"
            self.refuse(weights, self._complete_where(weights, lambda w: w < 0), fault, "Fix the cells.")
        if (trials := self.roles.get("trials")) and (label := self.label):
            if label.levels:
                raise label.not_a_number()
            for column in (trials, label):
                fault = f"with `trials`, {quoted(column.name)} must hold whole numbers from 0 up"
                bad = self._complete_where(column, lambda counts: (counts < 0) | (counts % 1 > 0))
                self.refuse(column, bad, fault, "Give the counts of successes and of trials.")
            bad = self._complete_where(Derived("", (), self.labels), lambda shares: shares > 1)
            fault = (
                f"the successes in {quoted(label.name)} must not exceed the trials in {quoted(trials.name)}"
            )
            self.refuse(label, bad, fault, "Fix the cells.")

    def _refuse_ids_and_counts(self) -> None:
        if self.label is not None and self.selection.labelled and self.complete.any():
            weighted = bool(self.roles.keys() & {"weights", "trials"})
            checks.refuse_ids_and_counts(
                self.table, self.features, self.label, self.complete, self.selection.as_is, weighted
            )

    def _complete_where(self, column: Readable, test: Callable[[Floats], NDArray[Any]]) -> Mask:
        return self.complete & rows_where(column, self.table.rows, test)

    def _largest(self, expression: Expression) -> float:
        """A bound on the size of a variable's values. This refuses one that some row has no value for."""
        column, term = self.column(expression.column), quoted(expression.name)
        if expression.needs_numbers and column.levels:
            raise InputError(
                f"{self.table.title}: the term {term} needs numbers, but {quoted(column.name)} is text. "
                "Change the term, or the column."
            )
        if not expression.steps:
            return column.largest
        largest, bad = 0.0, np.zeros(self.table.rows, bool)
        for rows in pieces(self.table.rows):
            sizes = np.where(self.kept[at(rows)], np.abs(transform(column.read(rows), expression.steps)), 0)
            bad[at(rows)] = ~(sizes <= LARGEST)
            largest = max(largest, float(sizes.max()))
        fault = f"the term {term} needs a finite value in every row"
        remedy = (
            f"A log needs {quoted(column.name)} above 0, and a root 0 or more. Change the term, or the cells."
        )
        self.refuse(column, bad, fault, remedy)
        return largest

    def _as_cells(self, name: str, width: int) -> Readable:
        """Powers or a spline of a column with few values give each value a coefficient, like a level."""
        column, distinct = self.column(name), np.empty(0)
        if width < 2 or column.levels:
            return column
        for values in values_at(column, self.complete):
            if len(distinct := np.union1d(distinct, values)) > width + 1:
                return column
        return Derived(
            column.name, [""] * len(distinct), lambda rows: distinct.searchsorted(column.read(rows))
        )


def _counts(column: Column, kept: Mask) -> Sequence[int]:
    """Of each level, in these rows."""
    return column.counts if kept.all() or not column.levels else level_counts(column, kept).tolist()


def _is_missing(values: NDArray[Any]) -> NDArray[np.bool_]:
    missing: NDArray[np.bool_] = np.isnan(values) if values.dtype.kind == "f" else values < 0
    return missing
