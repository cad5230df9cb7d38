"""A Hessian H held as its root: an upper-triangular R with RᵀR = H.

The root's condition number is the square root of H's. So float64 can hold a direction that H would lose,
such as the difference of two columns that share a far value.
"""

from collections.abc import Collection

import numpy as np

from bitlogit.arrays import Floats

ROUNDING = 1e-14
"""The share of its diagonal that nearly always makes a float64 sum of squares positive definite."""


def root_of(hessian: Floats, ridge: float = ROUNDING) -> Floats:
    """The root of H + ridge·diag(H), with more ridge if rounding calls for it. Zero columns stay zero."""
    root, present = np.zeros_like(hessian), np.diag(hessian) > 0
    block = np.ix_(present, present)
    inner = hessian[block]
    while True:
        try:
            root[block] = np.linalg.cholesky(inner + np.diag(ridge * np.diag(inner)), upper=True)
        except np.linalg.LinAlgError:
            ridge = max(4 * ridge, ROUNDING)
            if ridge > len(inner):
                raise
        else:
            return root


def add_roots(*roots: Floats) -> Floats:
    """The root of Σ AᵀA, for any matrices A that have dim columns, and at least dim rows between them."""
    root: Floats = np.asarray(np.linalg.qr(np.concatenate(roots), mode="r"))
    signs: Floats = np.copysign(1, np.diag(root))
    return root * signs[:, None]


def invert(root: Floats, frozen: Collection[int] = ()) -> Floats:
    """S, (dim, free), such that S·Sᵀ inverts H over the columns that aren't frozen and is zero elsewhere."""
    free = np.delete(np.arange(len(root)), list(frozen))
    inverse = np.zeros((len(root), len(free)))
    inverse[free] = _invert_triangle(add_roots(root[:, free]) if len(frozen) else root)
    return inverse


def column_norms(matrix: Floats) -> Floats:
    """Of a root, these are the square roots of H's diagonal."""
    norms: Floats = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    return norms


def null_directions(root: Floats, floors: Floats) -> dict[int, Floats]:
    """For each column that earlier ones span, a v with R·v ≈ 0 that is 1 there, and 0 at other such columns.

    `floors` is the length of each column's rounding error. A remainder is judged against those of all the
    terms that cancelled in it, since a small difference of large columns inherits their errors.
    """
    dim = len(root)
    basis, combinations = np.zeros((2, dim, dim))  # orthonormal rows, and the v that R maps to each
    found: dict[int, Floats] = {}
    for column in range(dim):
        end = column + 1
        earlier, remainder, direction = basis[:column, :end], root[:end, column].copy(), np.zeros(dim)
        direction[column] = 1
        for _ in range(2):  # Gram-Schmidt needs a second pass to be accurate
            shares = earlier @ remainder
            remainder -= shares @ earlier
            direction[:column] -= shares @ combinations[:column, :column]
        length = np.linalg.norm(remainder)
        if length > np.linalg.norm(direction * floors):
            basis[column, :end], combinations[column] = remainder / length, direction / length
        else:
            found[column] = direction
    return found


def _invert_triangle(root: Floats) -> Floats:
    """By halves, which takes a sixth of the work of a general inverse. A zero pivot raises LinAlgError."""
    if len(root) <= 64:
        return np.linalg.inv(root)
    half, inverse = len(root) // 2, np.zeros_like(root)
    inverse[:half, :half] = upper = _invert_triangle(root[:half, :half])
    inverse[half:, half:] = lower = _invert_triangle(root[half:, half:])
    inverse[:half, half:] = -upper @ root[:half, half:] @ lower
    return inverse
