"""What `score` needs that takes no labels, when the coordinator can work it out alone.

The *drift* carries the rounds' scores from the θ_t at which they were taken to one θ:
Σ_t weight_t · Σ_rows (p(θ_t) − p(θ))·x. It shrinks with the estimates' own errors, so an inexact law of X
adds a little noise to the answer, and no lasting bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.protocol import cut
from bitlogit.quantisers.base import row_norms
from bitlogit.randomness import derive_seed
from bitlogit.schemes.hessian import logistic_weights
from bitlogit.schemes.redundancy import null_directions
from bitlogit.schemes.score.evidence import Round
from bitlogit.schemes.score.messages import row_weights
from bitlogit.schemes.score.recipe import Weighting
from bitlogit.schemes.score.shapes import Shapes, power_sums, third_moments
from bitlogit.schemes.score.whitening import Whitening

SAMPLE_ROWS = 4096
INEXACT_SIGNAL = 10
"""Beyond it, the integrals' error for heavy tails can outweigh the little Hessian that is left along θ."""
TEMPERS = (0.0, 0.5, 1.0)
REFERENCE_MARGIN = 4
"""How far the sites' rows may lie beyond the reference's before they are given less weight."""


@dataclass(frozen=True)
class Question:
    theta: Floats  # (dim,)
    earlier: Floats  # (dim,): θ at the measurement before
    rounds: Sequence[Round]
    weights: Floats  # (rounds,)
    whitening: Whitening  # the latest
    precision: float | None  # that the Hessian needs; None if it isn't wanted
    tolerance: float  # the error that the whitened drift may have

    @property
    def weighted_rows(self) -> Floats:
        return np.multiply(self.weights, [round_.rows for round_ in self.rounds])


class Knowledge(Protocol):
    gram: Floats  # (dim, dim): the mean of xxᵀ
    shapes: Shapes
    redundant: tuple[int, ...]
    own_rows: bool  # whether the drift is that of the very rows that spoke

    def covers(self, round_number: int) -> bool:
        """Whether the latest reach holds for this round's rows."""

    def measure(self, question: Question) -> tuple[Floats, Floats | None]:
        """The drift (dim,), and the mean Hessian (dim, dim) if it is wanted."""

    def weightings(self, theta: Floats, whitening: Whitening) -> list[Weighting]: ...

    def third_moments(self, theta: Floats, contrasts: Floats) -> Floats:
        """The mean of `shapes.third_moments` over the rows, to about 0.03."""


def label_law(chances: Floats, norms: Floats) -> tuple[Floats, Floats, Floats]:
    """The two lengths that each row's score may have, and their chances by the model and by a coin."""
    lengths = np.append((1 - chances) * norms, chances * norms)
    return lengths, np.append(chances, 1 - chances), np.full(len(lengths), 0.5)


def cautious_hessians(logits: Floats, earlier: Floats) -> Floats:
    """p(1 − p), or its mean along the last move for a row whose logit that move carried through zero.

    Outlying rows can be saturated at both ends of a step. Newton's method would miss them, and swing on.
    """
    hessians, crossed = logistic_weights(logits), np.flatnonzero(logits * earlier < -1)
    now, then = logits[crossed], earlier[crossed]
    hessians[crossed] = np.maximum(hessians[crossed], (sigmoid(now) - sigmoid(then)) / (now - then))
    return hessians


class DesignKnowledge:
    """A known design. Where the law of X depends on θ, the estimate stands in for it."""

    redundant: tuple[int, ...] = ()
    own_rows = False

    def __init__(self, design: Design, seed: int) -> None:
        self._design, self._seed = design, derive_seed(seed, "sample")
        self._moments: list[Floats] = []  # at each round's θ
        self.gram = design.covariance
        self.shapes = Shapes(np.ones(design.dim), np.zeros(design.dim), np.zeros(design.dim, bool))

    def covers(self, round_number: int) -> bool:
        return True

    def measure(self, question: Question) -> tuple[Floats, Floats | None]:
        drift = question.weighted_rows @ self.drifts(question.rounds, question.theta)
        if not question.precision:
            return drift, None
        hessian = Population(self._design, question.theta).hessian(question.theta)
        if question.theta @ self.gram @ question.theta > INEXACT_SIGNAL**2:
            values, vectors = np.linalg.eigh(hessian)
            hessian = (vectors * np.abs(values)) @ vectors.T
        return drift, hessian

    def drifts(self, rounds: Sequence[Round], theta: Floats) -> Floats:
        """(rounds, dim): the mean drift of one of each round's rows."""
        population = Population(self._design, theta)
        if self._design.name == "class-conditional":
            self._moments.clear()
        self._moments += [
            population.moment(past.theta.astype(float)) for past in rounds[len(self._moments) :]
        ]
        return np.array(self._moments) - population.moment(theta)

    def weightings(self, theta: Floats, whitening: Whitening) -> list[Weighting]:
        """Here the model is true, so any weights that need no label leave the score's mean zero at θ."""
        features = self._design.draw(theta, SAMPLE_ROWS, self._seed)[0]
        logits, whitened = features @ theta, features @ whitening.matrix
        chances, norms, hessians = sigmoid(logits), row_norms(whitened), logistic_weights(logits)
        worst = np.maximum(chances, 1 - chances) * norms
        # Weights change the score's slope in θ by one factor along θ, and by another across it.
        along = whitening.inverse @ (theta if theta.any() else np.ones_like(theta))
        along /= np.linalg.norm(along)
        squares = (whitened @ along) ** 2
        slopes = hessians * np.stack([squares, np.maximum(norms**2 - squares, 1e-9)])
        weightings = []
        for temper in TEMPERS:
            reach = float(worst.max() ** (1 - temper)) * (1 + 0.1 * (1 - temper))
            weights = row_weights(worst, temper, reach)
            lengthwise, crosswise = slopes.sum(axis=1) / (slopes @ weights)
            undo = crosswise * np.eye(len(along)) + (lengthwise - crosswise) * np.outer(along, along)
            weightings.append(Weighting(*label_law(chances, weights * norms), reach, temper, undo))
        return weightings

    def third_moments(self, theta: Floats, contrasts: Floats) -> Floats:
        sample = self._design.draw(theta, SAMPLE_ROWS, self._seed)[0]
        return third_moments([sample], theta, contrasts) / SAMPLE_ROWS


class ReferenceKnowledge:
    """Public rows that stand for the sites' rows."""

    own_rows = False

    def __init__(self, features: Floats, factors: tuple[range, ...]) -> None:
        self._blocks = [features[span.start : span.stop] for span in cut(range(len(features)), SAMPLE_ROWS)]
        self._rows = len(features)
        self.gram = 4 * self._hessian(*np.zeros((2, features.shape[1])))
        self.shapes = Shapes.of(power_sums(self._blocks) / self._rows, factors)
        self.redundant = tuple(null_directions(self.gram))

    def covers(self, round_number: int) -> bool:
        return True

    def measure(self, question: Question) -> tuple[Floats, Floats | None]:
        drift = question.weighted_rows @ self.drifts(question.rounds, question.theta)
        return drift, self._hessian(question.theta, question.earlier) if question.precision else None

    def drifts(self, rounds: Sequence[Round], theta: Floats) -> Floats:
        """(rounds, dim): the mean drift of one of each round's rows."""
        thetas = np.stack([*(round_.theta for round_ in rounds), theta])
        means: Floats = (
            np.sum([sigmoid(thetas @ block.T) @ block for block in self._blocks], axis=0) / self._rows
        )
        return means[:-1] - means[-1:]

    def weightings(self, theta: Floats, whitening: Whitening) -> list[Weighting]:
        chances = np.concatenate([sigmoid(block @ theta) for block in self._blocks])
        norms = np.concatenate(
            [row_norms(block @ whitening.matrix[:, whitening.named :]) for block in self._blocks]
        )
        return [Weighting(*label_law(chances, norms), REFERENCE_MARGIN * float(norms.max()))]

    def third_moments(self, theta: Floats, contrasts: Floats) -> Floats:
        return third_moments(self._blocks, theta, contrasts) / self._rows

    def _hessian(self, theta: Floats, earlier: Floats) -> Floats:
        sums = (
            (block.T * cautious_hessians(block @ theta, block @ earlier)) @ block for block in self._blocks
        )
        return sum(sums, np.zeros((len(theta), len(theta)))) / self._rows
