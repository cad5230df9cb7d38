"""Exact expectations over a synthetic design's X, with no Monte Carlo error.

sigmoid(t) − ½ = ∫₀^∞ sin(ωt) / sinh(πω) dω, and the characteristic function of θᵀX is a product over the
design's independent columns. So each expectation is one integral over ω, which the midpoint rule gets to
rounding error.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design

Complexes = NDArray[np.inexact[Any]]
TOP_FREQUENCY = 11.0
"""1 / sinh(πω) is below 1e-14 from here on."""


@dataclass(frozen=True)
class Population:
    """The law of X when the parameter is `truth`, on which only the class-conditional design depends."""

    design: Design
    truth: Floats

    def moment(self, theta: Floats) -> Floats:
        """E[(sigmoid(θᵀX) − ½)·X]. At θ = truth it is E[Y·X] / 2, for labels ±1."""
        _, weights, value, first, _ = self.transform(theta)
        moment: Floats = self.design.mixing @ -((weights * value.prod(axis=1)) @ first).real
        return moment

    def hessian(self, theta: Floats) -> Floats:
        """E[p·(1 − p)·X·Xᵀ], with p = sigmoid(θᵀX)."""
        frequencies, weights, value, first, second = self.transform(theta)
        weighted = weights * frequencies * value.prod(axis=1)
        inner = -((first.T * weighted) @ first).real
        np.fill_diagonal(inner, -(weighted @ second).real)
        mixing = self.design.mixing
        hessian: Floats = mixing @ inner @ mixing.T if self.design.correlation else inner
        return hessian

    def risk(self, theta: Floats) -> float:
        """The expected logistic loss of θ."""
        return self._risk(theta, self.moment(self.truth))

    def excess_risk(self, theta: Floats) -> float:
        moment = self.moment(self.truth)
        return self._risk(theta, moment) - self._risk(self.truth, moment)

    def _risk(self, theta: Floats, moment: Floats) -> float:
        frequencies, weights, value, _, _ = self.transform(theta)
        return math.log(2) + float((weights / frequencies) @ (1 - value.prod(axis=1).real) - theta @ moment)

    def transform(self, theta: Floats) -> tuple[Floats, Floats, Complexes, Complexes, Complexes]:
        """Nodes ω and weights (Q,), and each independent column's φ, φ′/φ and φ″/φ there (Q, dim)."""
        loadings = self.design.mixing.T @ theta
        # The rule is exact for logits within 2π / step, less a margin; heavy tails need more room.
        spreads = {"student-t": 200, "laplace": 25}.get(self.design.name, 12)
        drift = np.abs(loadings @ np.tanh(self.truth / 2)) if self.design.name == "class-conditional" else 0
        step = 2 * math.pi / min(40 + drift + spreads * float(np.linalg.norm(loadings)), 5000)
        frequencies = np.arange(step / 2, TOP_FREQUENCY, step)
        value, first, second = self._column_transforms(np.outer(frequencies, loadings))
        return frequencies, step / np.sinh(np.pi * frequencies), value, first, second

    def _column_transforms(self, t: Floats) -> tuple[Complexes, Complexes, Complexes]:
        """φ(t), φ′(t)/φ(t) and φ″(t)/φ(t) of the independent columns."""
        match self.design.name:
            case "gaussian":
                return np.exp(-(t**2) / 2), -t, t**2 - 1
            case "laplace":
                value = 1 / (1 + t**2 / 2)
                return value, -t * value, 2 * (t * value) ** 2 - value
            case "student-t":
                return _student_transforms(t, self.design.degrees)
            case "uniform":
                return np.cos(t), -np.tan(t), -np.ones_like(t)
        # Every expectation above is even in X, so Y·X, whose columns are independent, can stand in for it.
        mean = np.tanh(self.truth / 2)
        shifted = np.cos(t) + 1j * mean * np.sin(t)
        return shifted, (1j * mean * np.cos(t) - np.sin(t)) / shifted, -np.ones_like(t)


def _student_transforms(t: Floats, degrees: float) -> tuple[Floats, Floats, Floats]:
    from scipy.special import kve

    order, scale = degrees / 2, math.sqrt(degrees - 2)
    # Nearer zero the Bessel function overflows, and the ratios have long reached their limits.
    x = np.maximum(scale * np.abs(t), 10 ** (-100 / order))
    bessel = kve(order, x)
    value = np.exp(order * np.log(x / 2) + np.log(2 * bessel) - x - math.lgamma(order))
    ratio = kve(order - 1, x) / bessel / x
    return value, -(scale**2) * t * ratio, scale**2 * (1 - (degrees - 1) * ratio)
