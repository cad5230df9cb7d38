"""Columns that earlier columns span, found from the sites' Hessian at θ = 0."""

from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.schemes.hessian import Query, mean_hessian, prefix_spans
from bitlogit.schemes.task import Task

SPANNED = 1e-11
"""A column is redundant if earlier ones leave less than this share of its variance: 3e-6 of its spread.
Rows are float32, so a smaller remainder couldn't be fitted to 0.01 standard errors."""
CHEAP_PRODUCTS = 2**28
"""Rows × dim² that take about 10 ms."""
LEAST_ROWS_PER_COLUMN = 50


@dataclass(frozen=True)
class FirstLook:
    hessian: Floats  # (dim, dim): the mean of xxᵀ/4, which no θ's mean Hessian exceeds
    redundant: tuple[int, ...]

    @property
    def kept(self) -> Integers:
        return np.delete(np.arange(len(self.hessian)), self.redundant)


def first_look(task: Task, precision: float) -> FirstLook:
    """One SUMMARY round, or two if a large table's first rows leave a column in doubt.

    The scheme's `summarise` must answer a bare `Query` as `Hessian.summarise` does. A penalty tells
    collinear columns apart, so under `l2` they are kept, and share their effect. Constant ones still go.
    """
    query, wanted = Query(np.zeros(task.dim), precision), cheap_rows(task.dim)
    while True:
        hessian, rows = mean_hessian(task, query, prefix_spans(task.sites, wanted))
        diagonal, wanted = np.diag(hessian), sum(task.sites.values())
        spreads = diagonal - (hessian[0] ** 2 / hessian[0, 0] if task.columns.intercept else 0)
        penalty = np.where(spreads > SPANNED * diagonal, task.columns.penalty / wanted, 0)
        redundant = tuple(null_directions(hessian + np.diag(penalty)))
        if rows == task.sites or (not redundant and rows.keys() == task.sites.keys()):
            return FirstLook(hessian, redundant)


def cheap_rows(dim: int) -> int:
    """Rows enough for a rough Hessian, or as many as cost next to nothing."""
    return max(CHEAP_PRODUCTS // max(dim, 32) ** 2, LEAST_ROWS_PER_COLUMN * dim)


def null_directions(hessian: Floats, tolerance: float = SPANNED) -> dict[int, Floats]:
    """For each column that earlier ones span, a v with H·v ≈ 0 that is 1 there, and 0 at other such columns.

    This is Gram-Schmidt in the columns' order. A remainder is judged against all the terms that cancelled
    in it, since a small difference of large columns inherits their rounding errors.
    """
    diagonal, dim = np.diag(hessian), len(hessian)
    basis = np.zeros((dim, dim))
    found: dict[int, Floats] = {}
    for column in range(dim):
        earlier, end = basis[:column, :column], column + 1
        direction = np.zeros(dim)
        direction[:end] = np.append(-(earlier @ hessian[column, :column]) @ earlier, 1)
        remainder = direction[:end] @ hessian[:end, :end] @ direction[:end]
        if remainder > tolerance * (direction**2 @ diagonal):
            basis[column] = direction / np.sqrt(remainder)
        else:
            found[column] = direction
    return found
