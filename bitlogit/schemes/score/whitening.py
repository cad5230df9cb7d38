"""The whitening that nodes apply to their rows, and how it travels."""

from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.protocol import State

MOST_HALF_PRECISION_STRETCH = 30.0
"""Half precision rounds to 1 in 2,000. Up to this stretch of a standardised column, that does no harm."""


@dataclass(frozen=True)
class Whitening:
    """An upper triangle W with WᵀHW ≈ I, once the named columns are put first.

    Any W leaves the answer unbiased, so long as both ends use the same one. So it is sent rounded.
    """

    state: State
    matrix: Floats  # (dim, kept) float32, zero at redundant columns
    inverse: Floats  # (kept, kept)
    variances: Floats  # (kept,) of the whitened score, under the model
    named: int  # coordinates

    @classmethod
    def of(cls, hessian: Floats, floor: Floats, kept: Integers, dim: int, named: list[int]) -> "Whitening":
        """`floor` is added to the Hessian, so that no direction is stretched without limit."""
        is_named, floored = np.isin(kept, named), hessian + floor
        order = np.argsort(~is_named, kind="stable")
        upper = np.linalg.inv(np.linalg.cholesky(floored[np.ix_(order, order)])).T
        stretch = np.abs(upper * np.sqrt(np.diag(floored))[order, None]).max()
        rough = stretch < MOST_HALF_PRECISION_STRETCH and 1e-2 < np.diag(upper).min() <= upper.max() < 1e3
        triangle = upper[np.triu_indices(len(kept))]
        triangle[np.abs(triangle) < 1e-9] = 0  # subnormal numbers would slow every product
        state = {
            "whitening.triangle": triangle.astype(np.float16 if rough else np.float32),
            "whitening.order": kept[order].astype(np.int16),
        }
        matrix = whitening_matrix(state, dim)
        square = matrix[kept].astype(float)
        variances = ((hessian @ square) * square).sum(axis=0)
        return cls(state, matrix, np.linalg.inv(square), variances, int(is_named.sum()))


def whitening_matrix(state: State, dim: int) -> Floats:
    order = state["whitening.order"]
    matrix, (rows, columns) = np.zeros((dim, len(order)), np.float32), np.triu_indices(len(order))
    matrix[order[rows], columns] = state["whitening.triangle"]
    return matrix
