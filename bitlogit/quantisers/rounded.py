"""A shape code for a bit a coordinate or more: rotate, and round each coordinate as a Gaussian."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.protocol import State
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.digits import largest_fit
from bitlogit.quantisers.lloyd import lloyd_max
from bitlogit.quantisers.sphere import cosine_law, draw_frame
from bitlogit.randomness import Stream

MAX_LEVELS = 256
"""Here the noise is 0.004% of the sampling variance. Further bits are sent as zeros."""
GRID_END, GRID_SIZE = 6.0, 4096
"""Cells are looked up on an even grid over ±GRID_END standard deviations, which beats a search."""
TRIAL_VALUES = 2**15


@dataclass(frozen=True)
class Rounded:
    dim: int
    size: int  # levels beyond the first, over all coordinates; below `dim`, only that many signs are sent

    @property
    def radices(self) -> list[int]:
        return [levels for count, levels in self._groups for _ in range(count)]

    @property
    def trial_rows(self) -> int:
        return 16 * min(-(-TRIAL_VALUES // (16 * min(self.size, self.dim))), 256)

    def state(self) -> State:
        return {"size": self.size}

    def draw(self, stream: Stream, rows: int) -> Floats:
        return draw_frame(stream, self.dim, min(self.size, self.dim))

    def encode(self, units: Floats, frame: Floats) -> tuple[Integers, Floats]:
        turned = frame.T @ units.T
        places = turned * np.float32(math.sqrt(self.dim) * GRID_SIZE / (2 * GRID_END)) + GRID_SIZE // 2
        digits = self._look_up(places.clip(0, GRID_SIZE - 1).astype(np.intp), table=0)
        if self.size < self.dim:
            # The cosine of a few signs varies too much to divide by. Its mean is known exactly.
            return digits, np.full(len(units), 1 / (math.sqrt(self.size) * cosine_law(self.dim).best_of(1)))
        return digits, 1 / np.maximum(np.einsum("ij,ji->i", self._words(digits), turned), np.float32(1e-6))

    def decode(self, digits: Integers, frame: Floats) -> Floats:
        return self._words(digits) @ frame.T

    @property
    def _groups(self) -> list[tuple[int, int]]:
        """(coordinates, levels), for those with one level more and for the rest."""
        each, finer = divmod(self.size, self.dim)
        return [(finer, each + 2), (self.dim - finer if each else 0, each + 1)]

    def _look_up(self, indices: Integers, table: int) -> np.ndarray:
        parts = zip(np.split(indices, [self._groups[0][0]]), self._groups, strict=True)
        return np.vstack([_cells(levels)[table][part] for part, (_, levels) in parts])

    def _words(self, digits: Integers) -> Floats:
        words: Floats = self._look_up(digits, table=1).T
        return words / np.maximum(row_norms(words), np.float32(1e-30))[:, None]


def rounded_choices(dim: int, bits: int, rungs: int) -> Iterator[Rounded]:
    """The finest rounding that fits beside a ladder of `rungs` rungs."""
    sizes = range(1, dim * (MAX_LEVELS - 1) + 1)
    if size := largest_fit(lambda size: [rungs, *Rounded(dim, size).radices], sizes, bits):
        yield Rounded(dim, size)


@cache
def _cells(levels: int) -> tuple[Integers, Floats]:
    """Lloyd-Max cells of a standard normal: each grid point's cell, and the cells' centroids."""
    grid = (np.arange(GRID_SIZE) + 0.5) * (2 * GRID_END / GRID_SIZE) - GRID_END
    density = np.exp(-(grid**2) / 2)
    # Cells of equal mass under a normal of variance 3 are best in the limit; Lloyd's rule does the rest.
    edges = np.array([NormalDist(0, math.sqrt(3)).inv_cdf(cell / levels) for cell in range(1, levels)])
    cells, centroids = lloyd_max(grid, density, edges, steps=6 if levels < 16 else 1)
    return cells, centroids.astype(np.float32)
