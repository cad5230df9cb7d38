"""The least squared error on Gaussian rows, by reverse water-filling. docs/theory.md has the proof."""

import math
from functools import lru_cache

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.population import Population

BISECTIONS = 80


@lru_cache(maxsize=256)
def least_error_a_row(design: Design, bits: int, signal: float) -> float:
    """n times the least squared error as n grows, for any θ with √(θᵀΣθ) equal to `signal`."""
    theta = np.array([signal, 0.0])
    along, across = np.diag(Population(Design("gaussian", 2), theta).hessian(theta))
    # By interlacing, the directions across any θ cost at least the d − 1 smallest of these.
    costs = np.sort(1 / np.linalg.eigvalsh(design.covariance))
    return float((costs[:-1] / kept_shares(costs[:-1], bits)).sum() / across + costs[0] / along)


def kept_shares(costs: Floats, bits: int) -> Floats:
    """The shares s that minimise Σ cost / s, subject to Σ −½·log₂(1 − s) ≤ `bits`.

    At the optimum cost·(1 − s) / s² is one price for all. Its logarithm is found by bisection.
    """
    nats = 2 * bits * math.log(2)
    low, high, shares = -nats - 50, 50.0, costs
    for _ in range(BISECTIONS):
        log_ratios = (price := (low + high) / 2) - np.log(costs)
        shares = 2 / (1 + np.sqrt(1 + 4 * np.exp(log_ratios)))
        spent = -(log_ratios + 2 * np.log(shares)).sum()
        low, high = (price, high) if spent > nats else (low, price)
    return shares
