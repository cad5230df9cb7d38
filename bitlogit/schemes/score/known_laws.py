"""The law of X on a synthetic design, where the coordinator works out every expectation alone."""

from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.glm.logistic import variances
from bitlogit.quantisers.base import row_norms
from bitlogit.randomness import derive_seed
from bitlogit.schemes.score.lengths import LengthLaw, Weighting, label_law, row_weights
from bitlogit.schemes.score.parts import Probe, Round
from bitlogit.schemes.score.whitening import Whitening
from bitlogit.schemes.task import Spans

SAMPLE_ROWS = 4096
INEXACT_SIGNAL = 10
"""Beyond it, the integrals' error for heavy tails can outweigh the little that the Hessian has along θ."""
TEMPERS = (0.0, 0.5, 1.0)
TEMPERED_SIGNAL = 5
"""Beyond it, few rows carry the Hessian, and two factors no longer undo their weights."""


class DesignLaw(LengthLaw):
    """A known design. Where the law of X depends on θ, the estimate stands in for it."""

    def __init__(self, design: Design, seed: int) -> None:
        self._design, self._seed = design, derive_seed(seed, "sample")
        self.gram, self.ranges, self.gaps = design.covariance, np.ones(design.dim), np.zeros(design.dim)
        self.follows_theta = design.name == "class-conditional"
        self._moments: dict[bytes, Floats] = {}  # by θ

    def correction(self, theta: Floats, rounds: Sequence[Round], weights: Floats) -> Floats:
        population = Population(self._design, theta)
        if self.follows_theta:
            self._moments.clear()
        thetas = [theta, *(round_.theta for round_ in rounds)]
        for point in thetas:
            if point.tobytes() not in self._moments:
                self._moments[point.tobytes()] = population.moment(point.astype(float))
        moments = np.array([self._moments[point.tobytes()] for point in thetas])
        correction: Floats = (weights * [round_.rows for round_ in rounds]) @ (moments[0] - moments[1:])
        return correction

    def hessian(self, theta: Floats, final: bool) -> Floats:
        hessian = Population(self._design, theta).hessian(theta)
        if theta @ self.gram @ theta > INEXACT_SIGNAL**2:
            values, vectors = np.linalg.eigh(hessian)
            hessian = (vectors * np.abs(values)) @ vectors.T + 1e-9 * self.gram
        return hessian

    def probe(self, theta: Floats, rounds: Sequence[Round], weights: Floats, steps: Floats) -> Probe | None:
        """A design has no far rows, but one of few patterns has next to no rows near a steep boundary."""
        long = np.flatnonzero((steps @ self.gram * steps).sum(axis=1) > 1)
        if not long.size:
            return None
        moment, rises = Population(self._design, theta).moment, np.full((2, len(steps)), np.inf)
        for number in long:
            changes = [moment(theta + sign * steps[number]) - moment(theta) for sign in (1, -1)]
            rises[:, number] = np.abs(changes @ steps[number]) * (weights @ [each.rows for each in rounds])
        none = np.zeros(len(steps))
        return Probe(rises, none, np.ones(len(steps)), none, none)

    def weightings(self, theta: Floats, whitening: Whitening, spans: Spans) -> list[Weighting]:
        """Here the model is true, so any weights that need no label leave the score's mean zero at θ.

        They change with θ sooner than the Hessian does, so they are worked out for each round.
        """
        theta = theta.astype(float)
        features = self._design.draw(theta, SAMPLE_ROWS, self._seed)[0]
        logits, whitened = features @ theta, features @ whitening.matrix
        chances, norms = sigmoid(logits), row_norms(whitened)
        worst = np.maximum(chances, 1 - chances) * norms
        # Weights change the score's slope in θ by one factor along θ, and by another across it.
        along = whitening.inverse @ (theta if theta.any() else np.ones_like(theta))
        along /= np.linalg.norm(along)
        squares = (whitened @ along) ** 2
        slopes = variances(logits) * np.stack([squares, np.maximum(norms**2 - squares, 1e-9)])
        weightings = []
        for temper in TEMPERS if theta @ self.gram @ theta < TEMPERED_SIGNAL**2 else TEMPERS[:1]:
            reach = float(worst.max() ** (1 - temper)) * (1 + 0.1 * (1 - temper))
            weights = row_weights(worst, temper, reach)
            lengthwise, crosswise = slopes.sum(axis=1) / (slopes @ weights)
            undo = crosswise * np.eye(len(along)) + (lengthwise - crosswise) * np.outer(along, along)
            weightings.append(Weighting(*label_law(chances, weights * norms), reach, temper, undo))
        return weightings
