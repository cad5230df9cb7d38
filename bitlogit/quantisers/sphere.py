"""Random axes and rotations, and the law of the cosine between a random axis and a fixed direction."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from bitlogit.arrays import Floats
from bitlogit.quantisers.base import row_norms
from bitlogit.randomness import Stream

CELLS = 4096
MOST_REFLECTED = 16
"""Beyond this many dimensions, flips and shifts alone spread a block's rows well enough."""


class Cosine:
    """The law of |cos|, tabulated. In two dimensions or more, the angle has density ∝ sin^(dim − 2)."""

    def __init__(self, dim: int) -> None:
        # Beyond 9 standard deviations there is no mass to speak of.
        self._step = (1 - math.sqrt(1 - min(1, 9 / math.sqrt(dim)))) / CELLS
        self._values: Floats = 1 - (1 - self._step * np.arange(CELLS + 1)) ** 2
        angles = np.arcsin(self._values)
        masses = np.cos((angles[1:] + angles[:-1]) / 2) ** (dim - 2) * np.diff(angles)
        self._tails: Floats = np.append(np.cumsum(masses[::-1])[::-1], 0) / masses.sum()
        self._slopes = np.append(np.diff(self._tails) / np.diff(self._values), 0)

    def tail(self, values: Floats) -> Floats:
        """P(|cos| > value). Cells are even in √(1 − value), so none needs the search of `np.interp`."""
        values = np.minimum(values, self._values[-1])
        cells = ((1 - np.sqrt(1 - values)) / self._step).astype(np.intp)
        tails: Floats = self._tails[cells] + self._slopes[cells] * (values - self._values[cells])
        return tails

    def with_tail(self, tails: Floats) -> Floats:
        return np.interp(-tails, -self._tails, self._values)

    def best_of(self, axes: float, power: int = 1) -> float:
        """E[max |cos|^power] over independent axes."""
        middles = (self._values[1:] + self._values[:-1]) / 2
        return float(np.diff((1 - np.minimum(self._tails, 1)) ** axes) @ middles**power)


@cache
def cosine_law(dim: int) -> Cosine:
    return Cosine(dim)


def draw_axes(stream: Stream, shape: tuple[int, ...]) -> Floats:
    """Independent uniform unit vectors, along the last axis."""
    axes = stream.normal(shape)
    axes /= row_norms(axes)[..., None]
    return axes


def draw_frame(stream: Stream, dim: int, columns: int) -> Floats:
    """The first columns of a uniform rotation: (dim, columns)."""
    frame, triangle = np.linalg.qr(stream.normal((dim, columns)))
    # These signs make the factorisation unique, and so the same with any LAPACK.
    frame[:, np.diagonal(triangle) < 0] *= -1
    return frame


class Scramble:
    """A different cheap isometry for each row: a cyclic shift of its coordinates, then sign flips.

    Rows that share a codebook would otherwise share its error wherever they are alike, as rows of real
    tables are. The flips cancel the error across coordinates, and the shifts even it out along them. In few
    dimensions there are too few of those, so a random reflection comes first.
    """

    def __init__(self, stream: Stream, rows: int, dim: int) -> None:
        self._signs, self._mirrors = stream.signs((rows, dim)), None
        if dim <= MOST_REFLECTED:
            self._mirrors = stream.uniform((rows, dim)) - np.float32(0.5)
            self._mirrors *= (math.sqrt(2) / row_norms(self._mirrors))[:, None]

    def apply(self, vectors: Floats) -> Floats:
        scrambled = _shift(self._reflect(vectors), 1)
        scrambled *= self._signs
        return scrambled

    def undo(self, vectors: Floats) -> Floats:
        return self._reflect(_shift(vectors * self._signs, -1))

    def _reflect(self, vectors: Floats) -> Floats:
        if self._mirrors is None:
            return vectors
        reflected: Floats = vectors - self._mirrors * np.einsum("ij,ij->i", vectors, self._mirrors)[:, None]
        return reflected


def _shift(vectors: Floats, direction: int) -> Floats:
    """Row i, rolled by i places."""
    rows, dim = vectors.shape
    doubled = np.empty((-(-rows // dim) * dim, 2 * dim), np.float32)
    doubled[:rows, :dim] = doubled[:rows, dim:] = vectors
    row, item = doubled.strides
    start = doubled if direction > 0 else doubled[:, dim:]
    skewed = as_strided(start, (len(doubled) // dim, dim, dim), (dim * row, row + direction * item, item))
    return skewed.copy().reshape(-1, dim)[:rows]
