"""The scalar quantiser of least squared error (Lloyd and Max) for one of a design's independent columns."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.caching import cached_property
from bitlogit.data.designs import SIGN_DESIGNS, Design
from bitlogit.quantisers.lloyd import lloyd_max

EDGES = 0.25 * np.sinh(np.linspace(0, 11, 1025))
"""Cells of |U|: about 1% wide, and out to 7,000 standard deviations for the sake of heavy tails."""
ANGLES = 0.3 * np.sinh(np.linspace(1e-6, 8.5, 512))
"""Where a quantiser's transform is tabulated. Interpolation between them is good to 3 parts in 10⁵."""
LLOYD_STEPS = 30


@dataclass(frozen=True)
class Levels:
    """q(U), the mean of U over the interval that it falls in. It is odd, so the cells cover U > 0 only."""

    thresholds: Floats  # (2^depth − 1,), rising
    values: Floats  # (2^depth,)
    centres: Floats  # (cells,)
    widths: Floats
    weights: Floats  # each cell's probability times its q

    @property
    def kept(self) -> float:
        """E[q(U)²], which is also E[q(U)·U]: the share of the column's variance that is kept."""
        return float(self.weights @ self.centres)

    def transform(self, t: Floats) -> tuple[Floats, Floats]:
        """ψ(t) = E[q(U)·sin(tU)], and ψ′(t)."""
        if len(self.centres) == 1:  # U is ±1, and ψ oscillates for ever
            return np.sin(t), np.cos(t)
        table, size = self._table, np.abs(t)
        slope = np.gradient(table, ANGLES, edge_order=2)
        return t * np.interp(size, ANGLES, table / ANGLES), np.interp(size, ANGLES, slope)

    @cached_property
    def _table(self) -> Floats:
        waves = np.sin(np.outer(ANGLES, self.centres)) * np.sinc(np.outer(ANGLES, self.widths / (2 * np.pi)))
        table: Floats = waves @ self.weights
        return table


@cache
def best_levels(design: Design, depth: int) -> Levels:
    """The quantiser with 2^depth levels. A ±1 column has depth 1."""
    if design.name in SIGN_DESIGNS:
        return Levels(np.zeros(1), np.array([-1.0, 1.0]), np.ones(1), np.zeros(1), np.ones(1))
    centres, widths, mass = cells(design)
    # At high resolution the best levels are as dense as the cube root of the density.
    spread = np.cumsum(np.cbrt(mass * widths**2))
    cuts = np.searchsorted(spread, spread[-1] * np.arange(2 ** (depth - 1)) / 2 ** (depth - 1))
    cell, means = lloyd_max(centres, mass, EDGES[cuts[1:]], LLOYD_STEPS)
    weights, starts = mass * means[cell], np.searchsorted(cell, np.arange(len(means)))
    thresholds = np.r_[-EDGES[starts[:0:-1]], EDGES[starts]]
    return Levels(thresholds, np.r_[-means[::-1], means], centres, widths, weights)


def cells(design: Design) -> tuple[Floats, Floats, Floats]:
    """The law of a continuous column's size |U|: each cell's centre, width and probability."""
    centres, widths = (EDGES[1:] + EDGES[:-1]) / 2, np.diff(EDGES)
    mass = _density(design, centres) * widths
    held = mass > 1e-16
    return centres[held], widths[held], mass[held] / mass.sum()


def _density(design: Design, u: Floats) -> Floats:
    """Up to a factor."""
    if design.name == "student-t":
        return (1 + u**2 / (design.degrees - 2)) ** (-(design.degrees + 1) / 2)
    return np.exp(-(u**2) / 2 if design.name == "gaussian" else -np.sqrt(2) * u)
