"""The score of a row, and a numerical check that its tails are within the design's parameters."""

import math
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.bounds.tails import tails_of
from bitlogit.data.designs import Design
from bitlogit.protocol import BLOCK_ROWS
from bitlogit.randomness import derive_seed

BLOCKS = 32


@dataclass(frozen=True)
class TailCheck:
    name: str
    quantity: str
    value: float  # the largest over the directions that were tried
    standard_error: float
    limit: float


def scores(design: Design, theta: Floats, features: Floats, labels: Floats) -> Floats:
    """∇ log p(x, y), (rows, dim). In the class-conditional design the law of X adds to it."""
    if design.name == "class-conditional":
        score: Floats = (labels[:, None] - 0.5) * features - np.tanh(theta / 2) / 2
    else:
        score = (labels - sigmoid(features @ theta))[:, None] * features
    return score


def check_propositions(design: Design, theta: Floats, seed: int = 0) -> list[TailCheck]:
    """Those of Propositions 1 to 3 that apply, by Monte Carlo along θ, an axis, and X's widest direction."""
    tails, widest = tails_of(design), np.linalg.eigh(design.covariance)[1][:, -1]
    directions = np.column_stack([theta, np.eye(design.dim)[0], np.ones(design.dim), widest])
    directions /= np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
    blocks = (design.draw(theta, BLOCK_ROWS, derive_seed(seed, "tails", block)) for block in range(BLOCKS))
    sizes = np.abs(np.concatenate([scores(design, theta, *block) @ directions for block in blocks]))

    def check(number: int, quantity: str, values: Floats, limit: float) -> TailCheck:
        worst = values[:, values.mean(axis=0).argmax()]
        error = float(worst.std()) / math.sqrt(len(worst))
        return TailCheck(f"Proposition {number}", quantity, float(worst.mean()), error, limit)

    checks = []
    if tails.sub_gaussian:
        checks.append(check(1, "E exp((uᵀS)²/σ²)", np.exp(sizes**2 / tails.sub_gaussian), 2))
    if tails.sub_exponential:
        checks.append(check(2, "E exp(|uᵀS|/σ)", np.exp(sizes / tails.sub_exponential), 2))
    return [*checks, check(3, "E (uᵀS)²", sizes**2, tails.second_moment)]
