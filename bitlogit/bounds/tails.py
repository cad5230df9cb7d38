"""Each design's tail parameters. They hold for the score at every θ, and in every direction.

The definitions are the paper's: E exp(Z²/σ²) ≤ 2, E exp(|Z|/σ) ≤ 2 and E Z² ≤ I₀. By Propositions 1 to 3 the
score inherits those of X. In the class-conditional design X depends on θ, so they are the score's own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import SIGN_DESIGNS, Design

GAUSSIAN_TAIL = 8 / 3
"""σ² of a standard normal, and so of any Z with E exp(tZ) ≤ exp(t²/2)."""


@dataclass(frozen=True)
class Tails:
    sub_gaussian: float | None  # σ², or None if the tail is heavier
    sub_exponential: float | None  # σ
    second_moment: float  # I₀
    full_information: float  # E‖X‖²/4, the most that Tr I can be for a whole row


@cache
def tails_of(design: Design) -> Tails:
    # The class-conditional score has independent entries with a range of 1: Hoeffding's lemma gives ¼.
    variance = 0.25 if design.name == "class-conditional" else _extreme_variances(design)[1]
    sub_gaussian = sub_exponential = None
    if design.name in (*SIGN_DESIGNS, "gaussian"):
        sub_gaussian = GAUSSIAN_TAIL * variance
        sub_exponential = math.sqrt(sub_gaussian / math.log(2))  # by the AM-GM and Jensen inequalities
    if design.name in _ABSOLUTE_MGF:
        sub_exponential = math.sqrt(variance) / _rate_at_two(_ABSOLUTE_MGF[design.name])
    return Tails(sub_gaussian, sub_exponential, variance, design.dim / 4)


def least_curvature(design: Design, box: Floats) -> Floats:
    """λ: a floor on the risk's curvature on the ball of radius 4√d·B, for any truth in the box ±B.

    p(1 − p) is convex in the squared logit, so Jensen's inequality under the weight (uᵀX)² bounds it by its
    value at a ratio of fourth to second moments. It is zero if X has no fourth moment.
    """
    least, most = _extreme_variances(design)
    floor, fourth = np.full_like(box, least), np.full_like(box, most * _kurtosis(design))
    if design.name == "class-conditional":  # Y·X has independent entries, each with a mean within ±drift
        drift = np.tanh(box / 2)
        floor = 1 - drift**2
        fourth = (3**0.25 + math.sqrt(design.dim) * drift) ** 4 / floor
    decay = np.exp(-4 * math.sqrt(design.dim) * box * np.sqrt(fourth))
    curvature: Floats = floor * decay / (1 + decay) ** 2
    return curvature


@cache
def _extreme_variances(design: Design) -> tuple[float, float]:
    if not design.correlation:
        return 1.0, 1.0
    values = np.linalg.eigvalsh(design.covariance)
    return float(values[0]), float(values[-1])


def _kurtosis(design: Design) -> float:
    """The largest of any projection: that of one column, or the normal's 3."""
    if design.name == "student-t":
        return 3 + 6 / (design.degrees - 4) if design.degrees > 4 else math.inf
    return 6.0 if design.name == "laplace" else 3.0


def _gaussian_mgf(t: float) -> float:
    return math.exp(t**2 / 2) * (1 + math.erf(t / math.sqrt(2)))


def _laplace_mgf(t: float) -> float:
    """A projection is a scale mixture of normals: E|Z| is at most the normal's, and the rest one column's."""
    scaled = t / math.sqrt(2)
    return 1 / (1 - scaled) - scaled + t * math.sqrt(2 / math.pi)


_ABSOLUTE_MGF = {"gaussian": _gaussian_mgf, "laplace": _laplace_mgf}
"""The most that E exp(t·|Z|) can be, for a unit combination Z of any number of independent columns."""


def _rate_at_two(mgf: Callable[[float], float]) -> float:
    low, high = 0.0, 1.0
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if mgf(middle) <= 2 else (low, middle)
    return low
