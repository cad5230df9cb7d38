"""An upper bound on the error of `grouped` on the class-conditional design, with probability 1 − δ.

Each group is measured in the norm of its curvature H at the true θ, where its gradient has unit variance.
The proof is in docs/theory.md. Nothing in it is asymptotic.
"""

import math
from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.bounds.growth import distance_bound
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.schemes.grouped import Grouping
from bitlogit.schemes.grouped.patterns import BOX

DELTA = 0.05
CURVATURE_SHARE, BALL_SHARE, TOTAL_SHARE = 0.05, 0.01, 0.94
"""How δ is spent. The first two only enter corrections, so they can do with little."""
SLACK = 3.0
"""A Gaussian vector's length is within this of its mean, but for a chance of exp(−SLACK²/2)."""


def certify(
    design: Design, bits: int, theta: Floats, group_rows: Sequence[int], delta: float = DELTA
) -> dict[str, float] | None:
    """The `certificate` of a result. None on other designs, and when the rows are too few to localise."""
    if design.name != "class-conditional":
        return None
    parts = [theta[group.start : group.stop] for group in Grouping(design.dim, bits).groups]
    rows, widths = np.array(group_rows), np.array([len(part) for part in parts])
    margins = np.array([np.abs(part).sum() for part in parts])  # the largest logit
    floors = np.array([_least_curvature(part) for part in parts])
    if not np.all(rows * floors > 1):
        return None

    # Matrix Chernoff: every group's empirical curvature at θ is at least `kept`·H.
    kept = 1 - np.sqrt(widths * math.log(design.dim / (CURVATURE_SHARE * delta)) / (2 * floors * rows))
    if kept.min() <= 0:
        return None
    # The slopes a, scaled to Euclidean length over the growth, are sums of small independent vectors.
    variances = 1 / (rows * floors * kept**2)
    largest = float((np.sqrt(widths) * sigmoid(margins) / (rows * floors * kept)).max())
    one = length_bound(np.full(widths.max(), variances.max()), largest, BALL_SHARE * delta / len(parts))
    total = length_bound(np.repeat(variances, widths), largest, TOTAL_SHARE * delta)

    # Over a distance D, log p(1 − p) falls by at most √width·D: that fixes a ball, where it falls slower.
    stretch = math.sqrt(widths.max())
    if stretch * one >= 1:
        return None
    radius = one / _mean_curvature(stretch * one)
    if np.abs(theta).max() + radius >= BOX:
        return None
    growth = _mean_curvature(stretch * one * math.tanh((margins.max() + stretch * radius) / 2))
    # The empirical risk grows about its own minimiser as well as about θ, which doubles κ.
    squared_error = distance_bound(2 * growth, total) ** 2
    smoothness = (1 + float(np.sum(np.tanh(theta / 2) ** 2))) / 4
    return {"delta": delta, "squared_error": squared_error, "excess_risk": smoothness * squared_error / 2}


def length_bound(variances: Floats, largest: float, delta: float) -> float:
    """A length that a sum of independent, centred vectors exceeds with probability at most δ.

    The sum's covariance is at most diag(`variances`), and no term is longer than `largest`. Bernstein's bound
    on E exp(λᵀξ) is averaged over a Gaussian λ that is cut off at a radius, which gives nearly Chernoff's
    bound for a χ² law.
    """
    rates = np.linspace(0.01, 0.99, 99) / variances.max()
    confidence = delta * (1 - math.exp(-(SLACK**2) / 2))
    levels = -2 * math.log(confidence) - np.log1p(-np.outer(rates, variances)).sum(axis=1)
    reach = np.sqrt(rates) * (np.sqrt(len(variances) + levels) + SLACK) * largest
    with np.errstate(over="ignore"):
        inflation = 2 * (np.expm1(reach) - reach) / reach**2
    return math.sqrt((levels * inflation / rates).min())


def _least_curvature(theta: Floats) -> float:
    population = Population(Design("class-conditional", len(theta)), theta)
    return float(np.linalg.eigvalsh(population.hessian(theta))[0])


def _mean_curvature(fall: float) -> float:
    """The mean of exp(−c·t) from 0 to the distance D at which its integral is `fall` / c."""
    return -fall / math.log1p(-fall)
