"""The Hessian, as the messages teach it.

It is the sum of two parts, so that it is positive definite whatever the noise: that of the named levels, and
the other columns' spread about those levels' means. Each forgets as θ moves.
"""

import math
from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.learning.codes import Code, Codes
from bitlogit.schemes.score.learning.level_means import LevelMeans
from bitlogit.schemes.score.learning.plan import Frame, Subject, coded_columns
from bitlogit.schemes.score.learning.rounds import PlanRound, Tally
from bitlogit.schemes.score.learning.spread import Spread

STALENESS = 0.2
"""The Hessian's mean square relative change, for each unit of variance in the change of the logits."""
LEVEL_MEMORY = 0.1
"""The variance in the change of the logits that halves the evidence on the levels."""
COLLINEAR, CONSTANT = 3e-7, 1e-11
"""The least spread that a plan's digits can show, over a column's variance and over its mean square."""


class LearnedHessian:
    def __init__(self, guess: Floats, codes: Codes, intercept: bool, ridge: Floats) -> None:
        """`ridge` is added to the diagonal, so that a column with no rows still has some curvature."""
        self._codes, self._intercept = codes, intercept
        self._coded = coded = coded_columns(codes.named, codes.dim)
        self._ridge, self._square = ridge[coded], np.ix_(coded, coded)
        self._levels = LevelMeans(guess, codes) if codes.named else None
        self.matrix, self.relative_error = guess, 1.0  # of the eigenvalues, in root mean square
        self._least = CONSTANT * np.diag(guess)[coded]
        spread = (guess - np.outer(guess[0], guess[0]) / guess[0, 0] * bool(codes.named))[self._square]
        self._spread = Spread(spread + np.diag(self._floor()))
        self._rows = 0
        self._measured_at: Floats = np.zeros(codes.dim)

    @property
    def curvature(self) -> float:
        """The mean of h."""
        score = self._codes.scores[0]
        # With no intercept to show it: |y − p| has the mean 2h, and ‖u‖² is about dim/h.
        mean = self.matrix[0, 0] if self._intercept else (score.law.mean * score.top / 2) ** 2 / score.dim
        return min(max(float(mean), 1e-6), 0.25)

    @property
    def worst_error(self) -> float:
        """The relative error in the direction of the spread that is least well known."""
        return float(self._spread.errors.max(initial=0))

    def frame(self) -> Frame:
        frame = whitening_frame(self._spread.matrix, self._intercept and not self._levels)
        return self._levels.centred(frame) if self._levels else frame

    def error(self, code: Code) -> float:
        """The share of that question's part in the squared Frobenius norm of the whitened Hessian's error."""
        if code.subject is Subject.SQUARE or not self._levels:
            return float(self._spread.errors.mean()) ** 2 * code.dim
        return code.noise() / max(self._levels.held[code], 1)

    def flat_columns(self) -> list[int]:
        """Those whose coefficients would owe much of their precision to the floor."""
        inverse = np.linalg.inv(self.matrix)[self._square]
        shares = inverse**2 @ (self._floor() - self._ridge) / np.diag(inverse)
        return [column for column in self._coded[shares > 1 / 3] if column >= self._intercept]

    def along(self, theta: Floats) -> Floats:
        """Its product with a move is the move's whitened length in the direction of θ."""
        pulled: Floats = self.matrix @ theta
        return pulled / math.sqrt(max(float(theta @ pulled), 1e-300))

    def staleness(self, theta: Floats) -> float:
        """The variance of the logits' change since the answers were given, as far as it changes the Hessian.

        A move along θ scales every logit, so its effects add up. Those of other moves mostly cancel.
        """
        move = theta - self._measured_at
        along = float(move @ self.along(theta)) ** 2
        return (along + float(move @ self.matrix @ move) / len(move)) / self.curvature

    def forget(self, theta: Floats, rows: int) -> None:
        """Before a round of so many rows at θ."""
        stale, kept = self.staleness(theta), math.sqrt((self._rows + 1) / (self._rows + rows + 1))
        self._spread.forget(kept, STALENESS * stale, len(self._coded) * stale, theta[self._coded])
        if self._levels:
            self._levels.forget(kept * LEVEL_MEMORY / (LEVEL_MEMORY + stale))
        self._rows += rows

    def learn(self, rounds: Sequence[PlanRound]) -> None:
        """From the answers on the Hessian that have come since the last call, to any round."""
        tallies = [tally for round_ in rounds for tally in round_.tallies if tally.asked]
        news = [[tally for tally in tallies if tally.code is code] for code in self._codes.hessian]
        gain, growth = self._learn_spread(news[-1]) if len(self._coded) and news[-1] else (0.5, 1.0)
        self._measured_at = self._measured_at + gain * (rounds[-1].theta - self._measured_at)
        matrix = np.zeros_like(self.matrix)
        if self._levels:
            self._levels.learn_weights(rounds[-1].tallies[0], news[0])
            if len(self._coded):
                self._levels.learn_means(news[1:-1], growth)
            matrix = self._levels.matrix
        matrix[self._square] += self._spread.matrix
        self.matrix = rounds[-1].hessian = matrix + np.diag(CONSTANT / 10 * np.diag(matrix))
        self.relative_error = math.sqrt(sum(map(self.error, self._codes.hessian)) / len(matrix))
        for tally in (tally for own in news for tally in own):
            tally.clear()

    def _learn_spread(self, tallies: Sequence[Tally]) -> Sequence[float]:
        asked, dim = sum(tally.asked for tally in tallies), len(self._coded)
        measured, heard = np.diag(self._floor()), 0.0
        for tally in tallies:
            back = tally.frame.unwhitening[self._coded]
            measured = measured + back @ tally.outer() @ back.T / asked
            heard += tally.energies.sum() * (self._spread.scale_of(back) / asked) ** 2 / dim
        foreseen = tallies[0].code.noise() / asked / dim
        return self._spread.update(measured, heard, foreseen)

    def _floor(self) -> Floats:
        matrix = self.matrix
        variances = np.maximum(np.diag(matrix) - self._intercept * matrix[0] ** 2 / matrix[0, 0], 0)
        floor: Floats = (COLLINEAR * variances + CONSTANT * np.diag(matrix))[self._coded]
        return floor + self._ridge + self._least


def whitening_frame(hessian: Floats, intercept: bool) -> Frame:
    """With no named levels. Centres and scales come off first, so the mixing needs few digits."""
    centres, centred = np.zeros(len(hessian)), hessian + np.diag(CONSTANT / 10 * np.diag(hessian))
    if intercept:
        centres[1:] = hessian[0, 1:] / hessian[0, 0]
        centred[1:, 1:] -= np.outer(hessian[0, 1:], centres[1:])
        centred[0, 1:] = centred[1:, 0] = 0
    scales = np.diag(centred) ** -0.5
    correlations = centred * np.outer(scales, scales) + COLLINEAR / 10 * np.eye(len(scales))
    values, vectors = np.linalg.eigh(correlations)  # rounding may have left one below zero
    root = np.linalg.cholesky((vectors * np.maximum(values, COLLINEAR / 10)) @ vectors.T)
    return Frame((), centres, scales, np.linalg.inv(root).T, np.zeros((0, len(hessian))))
