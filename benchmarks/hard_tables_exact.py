"""The right answer for a hard table, found without any of bitlogit's code."""

from dataclasses import dataclass

import numpy as np
from hard_tables_data import Table
from scipy.optimize import linprog
from statsmodels.discrete.discrete_model import Logit

Wide = np.longdouble
LAST_SHIFT = 1e-5
"""Newton's method ends when a step moves no logit by more than this share of its size, plus one."""


@dataclass(frozen=True)
class Exact:
    theta: np.ndarray
    errors: np.ndarray
    statsmodels_distance: float  # of its own fit from θ, in standard errors


def is_separated(table: Table) -> bool:
    """Whether some direction raises a margin and lowers none (Konis, 2007).

    Scaling a row or changing the basis can't alter that. Doing both keeps far rows from shrinking the others
    to within the solver's tolerance.
    """
    columns = np.column_stack(list(table.model().values())).astype(Wide)
    columns[:, 1:] -= np.median(columns[:, 1:], axis=0)
    columns /= [np.median(np.abs(column[column != 0])) for column in columns.T]
    rows = _unit_rows(_orthonormal(_unit_rows(columns))[0]).astype(float) * (2 * table.labels[:, None] - 1)
    active = np.arange(len(rows)) % (len(rows) // 300) == 0
    while True:  # few constraints bind, so they are added as they are broken
        best = linprog(-rows.sum(axis=0), -rows[active], np.zeros(active.sum()), bounds=(-1, 1))
        broken = np.flatnonzero(~active & (rows @ best.x < -1e-9))
        if not len(broken):
            return bool(-best.fun > 1e-3)
        active[broken[np.argsort(rows[broken] @ best.x)[:200]]] = True


def exact_fit(table: Table) -> Exact:
    """statsmodels is given orthonormal columns, on which it does best."""
    rows = _signed_rows(table)
    basis, back = _orthonormal(rows)
    signs = 2 * table.labels[:, None] - 1
    try:
        theirs = back @ Logit(table.labels, (signs * basis).astype(float)).fit(disp=0, maxiter=200).params
    except np.linalg.LinAlgError:
        theirs = np.full(len(back), np.nan)
    theta = min(np.zeros_like(theirs), theirs, key=lambda start: _loss(rows @ start))
    for _ in range(500):
        margins = rows @ theta
        odds = np.exp(-np.abs(margins))
        _, inverse = _orthonormal(rows * (np.sqrt(odds) / (1 + odds))[:, None])
        step = inverse @ (np.where(margins > 0, odds, 1) / (1 + odds) @ rows @ inverse)
        gains = rows @ step
        if np.all(np.abs(gains) < LAST_SHIFT * (1 + np.abs(margins))):
            errors = np.sqrt((inverse**2).sum(axis=1))
            distance = np.nan_to_num((np.abs(theirs - theta) / errors).max(), nan=np.inf)
            return Exact((theta + step).astype(float), errors.astype(float), float(distance))
        length, loss = Wide(1), _loss(margins)
        while not _loss(margins + length * gains) <= loss * (1 + Wide(1e-17)):
            length /= 2
        theta = theta + length * step
    raise RuntimeError(f"{table} has an optimum, but the reference fit didn't find it.")


def _signed_rows(table: Table) -> np.ndarray:
    """Their products with θ are the margins."""
    return np.column_stack(list(table.model().values())).astype(Wide) * (2 * table.labels[:, None] - 1)


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.sqrt((rows**2).sum(axis=1, keepdims=True))


def _loss(margins: np.ndarray) -> np.floating:
    return np.logaddexp(0, -margins).sum()


def _orthonormal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Q and T with Q = columns·T, by Gram-Schmidt done twice. LAPACK has no extended precision."""
    basis, back = columns.T.copy(), np.eye(columns.shape[1], dtype=Wide)
    for index, column in enumerate(basis):
        for _ in range(2):
            shares = np.dot(basis[:index], column)
            column -= np.dot(shares, basis[:index])
            back[index] -= shares @ back[:index]
        length = np.sqrt(column @ column)
        column /= length
        back[index] /= length
    return basis.T, back.T
