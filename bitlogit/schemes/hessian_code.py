"""A Hessian on its way from a site: summed no more finely than needed, and coded as its root.

Each column of the root R is rounded in proportion to its own pivot, after the rounding errors of the columns
before it are fed forward. The decoded root is then (I + F)·R, with F small, so the error is small *relative
to the Hessian in every direction*, however ill-conditioned that is and with nothing known beforehand. Bits
go only to the correlations that are there.
"""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.errors import ProtocolError
from bitlogit.glm.matrix import ModelMatrix
from bitlogit.glm.roots import add_roots, column_norms, invert, root_of
from bitlogit.protocol import cut
from bitlogit.quantisers.entropy import MAX_WIDTH, Reader, encode, encode_positive
from bitlogit.randomness import Stream

# A ridge is the share of its own diagonal that may be added to a Hessian. It says how finely to sum.
SINGLE_RIDGE = 2e-7
"""Enough to cover float32's rounding, which is twice as fast."""
DOUBLE_RIDGE = 1e-13
"""Enough to cover float64's. For less, nearly collinear columns are summed again as their differences."""
LEAST_RIDGE = 1e-28
"""Enough to cover the rounding of those differences."""
WEAK_INFLATION = 1e8
"""Up to this variance inflation factor, a float64 sum of squares gives a pivot to six digits or so."""
MOST_PASSES = 3
"""Each gains up to seven digits, and float64 has sixteen."""
PANEL = 32
"""Rows of a factor to which earlier errors are fed in one matrix product."""
MOST_BYTES = 2**20
"""Leaves 64 KiB of a frame for what a scheme adds."""


def harmless_ridge(precision: float, inflation: float) -> float:
    """A ridge whose effect is well within `precision`, given the largest variance inflation factor."""
    return max(0.1 * min(precision, 0.01) / inflation, LEAST_RIDGE)


def inflations(root: Floats, inverse: Floats) -> Floats:
    """Each column's variance inflation factor, which says how much rounding errors are magnified."""
    return (column_norms(root) * column_norms(inverse.T)) ** 2


def sum_dtype(ridge: float) -> type[np.floating]:
    return np.float32 if ridge >= SINGLE_RIDGE else np.float64


def site_root(
    gram: Floats, ridge: float, again: Callable[[], Iterable[tuple[ModelMatrix, Floats]]]
) -> Floats:
    """The root of a site's XᵀWX, with the ridge. `again` goes through X and the diagonal of W once more.

    For the finest ridges, each column that the earlier ones nearly span is replaced by what they leave of it,
    and summed anew. That is as accurate as a QR factorisation of the rows, but keeps text as codes.
    """
    if not np.isfinite(gram).all():
        raise ProtocolError("The Hessian is not finite at the coefficients that the coordinator sent.")
    if ridge >= DOUBLE_RIDGE:
        return root_of(gram, ridge)
    floors, basis, gram = math.sqrt(ridge) * np.sqrt(np.diag(gram)), np.eye(len(gram)), gram.copy()
    changed = np.zeros(len(gram), bool)
    for _ in range(MOST_PASSES):
        weak, projections = _weak_columns(gram, floors)
        if not weak.any():
            break
        basis[:, weak], changed = basis[:, weak] - basis @ projections, changed | weak
        across, within = np.zeros_like(gram[changed]), np.zeros((changed.sum(),) * 2)
        for matrix, weights in again():
            remainders = matrix @ basis[:, changed]
            weighted = remainders.T * weights
            across += [matrix.sum_rows(row) for row in weighted]
            within += weighted @ remainders
        gram[changed], gram[:, changed] = across, across.T
        gram[np.ix_(changed, changed)] = within
    root = add_roots(root_of(_without_noise(gram, floors)) @ invert(basis), np.diag(floors))
    return root * (floors > 0)


def pool_roots(roots: Sequence[Floats], ridge: float) -> Floats:
    """The root of the sum of some Hessians, to within the ridge."""
    if ridge < DOUBLE_RIDGE:
        return add_roots(*roots)
    return root_of(sum((root.T @ root for root in roots[1:]), roots[0].T @ roots[0]))


def least_pivot(size: int, precision: float) -> float:
    """The code raises smaller pivots to this share of their column's length."""
    return 2.0 ** (5 - MAX_WIDTH) / _step(size, precision)


def encode_root(root: Floats, precision: float, stream: Stream) -> bytes:
    """`precision` is the most that the relative error of any vᵀHv should be, as a standard deviation."""
    norms, step = column_norms(root), _step(len(root), precision)
    present = norms > 0
    inner, norms = root[np.ix_(present, present)], norms[present]
    dither, floor = _dither(stream, len(inner)), least_pivot(len(root), precision)
    while True:  # only a singular sum needs the floor: its tiny pivots would overflow a value or a frame
        if np.any(np.diag(inner) < floor * norms):
            inner = add_roots(inner, np.diag(floor * norms))
        coded = encode_positive(np.sqrt(np.diag(inner)), step / 4)
        pivots = _read_pivots(Reader(coded), len(inner), step)
        coded += encode(
            _round_factor(inner.T.copy(), pivots, step, dither)[np.tri(len(inner), k=-1, dtype=bool)]
        )
        if len(coded) <= MOST_BYTES or floor > 1:
            return encode(~present) + coded
        floor *= 32


def read_root(reader: Reader, size: int, precision: float, stream: Stream) -> Floats:
    """(size, size). It is exactly zero at the columns that the site lacks."""
    present, step = np.flatnonzero(reader.read(size) == 0), _step(size, precision)
    pivots, below = _read_pivots(reader, len(present), step), np.tri(len(present), k=-1, dtype=bool)
    factor, root = np.eye(len(present)), np.zeros((size, size))
    factor[below] = (reader.read(int(below.sum())) - _dither(stream, len(present))[below]) * step
    root[np.ix_(present, present)] = factor.T * pivots
    return root


def _read_pivots(reader: Reader, count: int, step: float) -> Floats:
    """They travel as their square roots, which doubles the code's range."""
    return reader.read_positive(count, step / 4) ** 2


def _weak_columns(gram: Floats, floors: Floats) -> tuple[NDArray[np.bool_], Floats]:
    """The columns that earlier ones nearly span, and their coefficients (dim, weak) on earlier sound ones."""
    lengths = np.sqrt(np.diag(gram))
    inverse = invert(root_of(gram) + np.diag(lengths == 0))
    weak = (column_norms(lengths[:, None] * inverse) ** 2 > WEAK_INFLATION) & (lengths > floors)
    sound = ~weak & (lengths > 1000 * floors)  # a shorter one may be little but rounding
    inverse = invert(root_of(gram * np.outer(sound, sound)) + np.diag(~sound)) * sound
    return weak, inverse @ np.triu(inverse.T @ gram, 1)[:, weak]


def _without_noise(gram: Floats, floors: Floats) -> Floats:
    real = np.diag(gram) > floors**2
    return gram * np.outer(real, real)


def _step(size: int, precision: float) -> float:
    """Of F's entries. With variance σ², they add noise √2·σ to vᵀHv, and a bias of up to size·σ²."""
    return math.sqrt(12 * min(precision**2 / 2, precision / (2 * size)))


def _round_factor(factor: Floats, pivots: Floats, step: float, dither: Floats) -> Floats:
    """Whole numbers such that (levels − dither)·step·pivots, with `pivots` on the diagonal, is L·(I + F)."""
    levels, errors = np.zeros_like(factor), np.diag(pivots / np.diag(factor) - 1)
    for panel in cut(range(len(factor)), PANEL):
        rows, start = slice(panel.start, panel.stop), panel.start
        fed = factor[rows].copy()
        fed[:, :start] += factor[rows, :start] @ errors[:start, :start]
        for row in panel:
            entries = fed[row - start, :row] + factor[row, start:row] @ errors[start:row, :row]
            target = entries / (step * pivots[row]) + dither[row, :row]
            levels[row, :row] = rounded = np.rint(target)
            errors[row, :row] = (rounded - target) * (step * pivots[row] / factor[row, row])
    return levels


def _dither(stream: Stream, size: int) -> Floats:
    """Without it, a pattern spread thinly over many entries would round to nothing, at every site alike."""
    return stream.uniform((size, size)).astype(np.float64) - 0.5
