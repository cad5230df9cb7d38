"""Rows of a model matrix, held as the table has them: numbers on their own scale, and text as codes.

Column j of the matrix is (raw_j − centre_j) / scale_j. Products apply that to the small operand, so that
the numbers can be a view of the user's array, and the dummies of a wide factor are never written out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers, sum_of_rows
from bitlogit.caching import cached_property

Picked = slice | Integers | NDArray[np.bool_]

MODEST_CENTRE, MODEST_SCALE = 64, 2.0**20
"""Raw numbers within these lose only a few bits to cancellation, and their squares fit in float32."""
NARROW_FACTOR = 8
"""Up to this many dummies, writing them out for a matrix product is quicker than counting by level."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Where a table's numbers and codes stand in the model matrix."""

    dim: int
    intercept: bool  # whether column 0 holds ones
    numeric: Integers  # the columns that hold numbers
    centres: Floats  # (dim,)
    scales: Floats  # (dim,)
    factors: tuple[range, ...] = ()  # in each of these stretches a row has at most one 1

    @cached_property
    def is_modest(self) -> bool:
        near = np.abs(self.centres) <= MODEST_CENTRE * self.scales
        return bool(np.all(near & (self.scales < MODEST_SCALE) & (self.scales > 1 / MODEST_SCALE)))

    @cached_property
    def deferred(self) -> tuple[Floats, Floats]:
        """The centres and scales that `ModelMatrix.values` have yet to be given."""
        if self.is_modest:
            return self.centres[self.numeric], self.scales[self.numeric]
        return np.zeros(len(self.numeric)), np.ones(len(self.numeric))


@cache
def plain_layout(dim: int) -> Layout:
    return Layout(dim, False, np.arange(dim), np.zeros(dim), np.ones(dim))


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    layout: Layout
    numbers: Floats  # (rows, len(layout.numeric)), raw, with any strides; never written to
    codes: tuple[Integers, ...] = ()  # for each factor, (rows,): the place of the row's 1, or −1 for none

    @classmethod
    def of(cls, dense: Floats) -> "ModelMatrix":
        return cls(plain_layout(dense.shape[1]), dense)

    @classmethod
    def join(cls, parts: Sequence["ModelMatrix"]) -> "ModelMatrix":
        codes = tuple(map(np.concatenate, zip(*(part.codes for part in parts), strict=True)))
        return cls(parts[0].layout, np.concatenate([part.numbers for part in parts]), codes)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Picked) -> "ModelMatrix":
        return ModelMatrix(self.layout, self.numbers[rows], tuple(codes[rows] for codes in self.codes))

    @cached_property
    def values(self) -> Floats:
        """The numbers in float64. They are standardised here only if `Layout.deferred` would lose digits."""
        layout = self.layout
        if layout.is_modest:
            return self.numbers.astype(np.float64, copy=False)
        return (self.numbers - layout.centres[layout.numeric]) / layout.scales[layout.numeric]

    def dense(self, dtype: type[np.floating] = np.float64) -> Floats:
        """(rows, dim), standardised."""
        layout = self.layout
        if layout is plain_layout(layout.dim):
            return self.numbers.astype(dtype, copy=False)
        dense, (centres, scales) = np.zeros((len(self), layout.dim), dtype), layout.deferred
        dense[:, : int(layout.intercept)] = 1
        starts = np.flatnonzero(np.diff(layout.numeric, prepend=-2) > 1)
        for start, stop in zip(starts, [*starts[1:], len(centres)], strict=False):
            first, centred = layout.numeric[start], self.values[:, start:stop] - centres[start:stop]
            np.multiply(centred, 1 / scales[start:stop], out=dense[:, first : first + stop - start])
        for factor, codes in zip(layout.factors, self.codes, strict=True):
            rows = np.flatnonzero(codes >= 0)
            dense[rows, factor.start + codes[rows]] = 1
        return dense

    def __matmul__(self, theta: Floats) -> Floats:
        """X·θ, for θ of shape (dim,) or (dim, k)."""
        layout, (centres, scales) = self.layout, self.layout.deferred
        slopes = (theta[layout.numeric].T / scales).T
        product: Floats = self.values @ slopes
        product += layout.intercept * theta[0] - centres @ slopes
        for factor, places in zip(layout.factors, self._places, strict=True):
            product += np.concatenate([0 * theta[:1], theta[factor.start : factor.stop]]).take(places, axis=0)
        return product

    def sum_rows(self, weights: Floats) -> Floats:
        """Xᵀ·weights, (dim,)."""
        layout, (centres, scales) = self.layout, self.layout.deferred
        sums = np.full(layout.dim, total := weights.sum(dtype=np.float64))
        sums[layout.numeric] = (sum_of_rows(weights, self.values) - total * centres) / scales
        for factor, places in zip(layout.factors, self._places, strict=True):
            sums[factor.start : factor.stop] = np.bincount(places, weights, len(factor) + 1)[1:]
        return sums

    def gram(self, weights: Floats, dtype: type[np.floating] = np.float64) -> Floats:
        """Xᵀ·diag(weights)·X, (dim, dim) float64, from products in `dtype` unless they overflow it."""
        layout, gram = self.layout, np.zeros((self.layout.dim,) * 2)
        with np.errstate(over="ignore", invalid="ignore"):
            roots = np.sqrt(weights).astype(dtype, copy=False)
            columns, scales, scaled = self._narrow_columns(roots)
            products = np.dot(scaled.T, scaled)
        if dtype is not np.float64 and not np.isfinite(products).all():
            return self.gram(weights)
        gram[np.ix_(columns, columns)] = products / np.outer(scales, scales)
        if layout.intercept:
            gram[0, 0] = weights.sum(dtype=np.float64)
            gram[0, columns] = gram[columns, 0] = sum_of_rows(roots, scaled) / scales
        wide = [
            pair for pair in zip(layout.factors, self._places, strict=True) if len(pair[0]) > NARROW_FACTOR
        ]
        if not wide:
            return gram
        weighted = np.multiply(scaled.T, roots, dtype=np.float64, order="C")
        for index, (factor, places) in enumerate(wide):
            size, own = len(factor) + 1, slice(factor.start, factor.stop)
            totals = np.bincount(places, weights, size)[1:]
            gram[own, 0] = gram[0, own] = totals if layout.intercept else gram[0, own]
            gram[factor, factor] = totals
            for column, scale, values in zip(columns, scales, weighted, strict=True):
                gram[own, column] = gram[column, own] = np.bincount(places, values, size)[1:] / scale
            for other, others in wide[:index]:
                cells = np.bincount(others * size + places, weights, (len(other) + 1) * size)
                gram[other.start : other.stop, own] = cells.reshape(-1, size)[1:, 1:]
                gram[own, other.start : other.stop] = gram[other.start : other.stop, own].T
        return gram

    @cached_property
    def _places(self) -> list[Integers]:
        """Codes that count from 1, with 0 for none, as `take` and `bincount` want them."""
        return [np.add(codes, 1, dtype=np.intp) for codes in self.codes]

    def _narrow_columns(self, roots: Floats) -> tuple[Integers, Floats, Floats]:
        """The columns of numbers and narrow factors, the scales that they still need, and their values."""
        layout, (centres, scales) = self.layout, self.layout.deferred
        dummies = [
            (column, codes == place)
            for factor, codes in zip(layout.factors, self.codes, strict=True)
            if len(factor) <= NARROW_FACTOR
            for place, column in enumerate(factor)
        ]
        shape = len(self), len(scales) + len(dummies)
        scaled = np.empty_like(self.values, roots.dtype, "F" if dummies else "K", shape=shape)
        scaled[:, : len(scales)] = self.values
        if centres.any():
            scaled[:, : len(scales)] -= centres.astype(scaled.dtype)
        for position, (_, holds) in enumerate(dummies, len(scales)):
            scaled[:, position] = holds
        scaled *= roots[:, None]
        columns = np.array([*layout.numeric, *(column for column, _ in dummies)], np.intp)
        return columns, np.append(scales, np.ones(len(dummies))), scaled
