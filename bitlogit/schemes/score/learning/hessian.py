"""The Hessian, as the messages teach it.

It is kept in three parts, so that it is positive definite whatever the noise: the weight h of each cell of
the named levels; the mean of the other columns at each level; and their spread about those means. Each is a
running mean that forgets as θ moves. The spread starts from a guess, and forgets that as soon as a round
contradicts it.
"""

import math
from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.learning.codes import USUAL_CURVATURE, Code, Codes
from bitlogit.schemes.score.learning.plan import Frame, Subject, coded_columns
from bitlogit.schemes.score.learning.rounds import PlanRound, Tally, cell_rows, explained

GUESS_ERROR = 0.5
"""The relative error that the first guess is credited with."""
EDGE = 2.2
"""Noise alone moves no eigenvalue by more than twice their root mean square error, in many dimensions."""
STALENESS = 0.5
"""The Hessian's mean square relative change, for each unit of variance that the logits gain along θ."""
COLLINEAR, CONSTANT = 1e-6, 1e-11
"""The least spread of a column: as a share of its own variance, and of its mean square or 1."""
LEVEL_HITS = 30
"""A level's own count of h outweighs that of |y − p|/2 once it has this many answers that aren't zero."""


class LearnedHessian:
    def __init__(self, guess: Floats, codes: Codes, intercept: bool, ridge: Floats) -> None:
        """`ridge` is added to the diagonal, so that a column with no rows still has some curvature."""
        self._codes, self._intercept, self._named = codes, intercept, codes.named
        self._coded = coded = coded_columns(codes.named, len(guess))
        self._ridge = ridge[coded]
        self.held = dict.fromkeys((*codes.scores, *codes.hessian), 0.0)  # the answers behind each part
        self.spread_error = GUESS_ERROR**2  # the mean square of its eigenvalues' relative errors
        self._spread: Floats = guess[np.ix_(coded, coded)]
        self._seen = 0
        self._measured_at: Floats = np.zeros(len(guess))
        if self._named:
            self._cells = cell_rows(self._named, len(guess))
            # (cells, levels), with the baselines: a column for each level of each factor.
            dummies = [self._cells[:, factor.start : factor.stop] for factor in self._named]
            self._levels = np.hstack(
                [part for own in dummies for part in (1 - own.sum(1, keepdims=True), own)]
            )
            self._ends = np.cumsum([0, *(len(factor) + 1 for factor in self._named)])
            self._means = np.tile(guess[0, coded] / guess[0, 0] / len(dummies), (self._ends[-1], 1))
            self._spread = self._spread - np.outer(guess[0, coded], guess[0, coded]) / guess[0, 0]
            self._counts = np.zeros((2, len(self._cells)))  # of |y − p|/2, and of h
            self._weights = np.full(len(self._cells), guess[0, 0] / len(self._cells))
        self._spread = self._spread + np.diag(self._floor())
        self._root = np.linalg.cholesky(self._spread)  # its columns are the directions of the last change
        self.matrix, self.relative_error = self._assemble(), 1.0  # of the eigenvalues, in root mean square

    @property
    def curvature(self) -> float:
        """The mean of h."""
        return max(float(self.matrix[0, 0]), 1e-6) if self._intercept else USUAL_CURVATURE

    def frame(self) -> Frame:
        if not self._named:
            return whitening_frame(self._spread, self._intercept)
        plain = whitening_frame(self._spread, False)
        baselines = self._means[self._ends[:-1]]
        steps = np.delete(
            self._means - np.repeat(baselines, np.diff(self._ends), axis=0), self._ends[:-1], axis=0
        )
        return Frame(
            self._named,
            baselines.sum(axis=0),
            plain.scales,
            plain.mixing,
            steps * plain.scales @ plain.mixing,
        )

    def error(self, code: Code) -> float:
        """The part's share of the squared Frobenius norm of the whitened Hessian's error."""
        if code.subject is Subject.SQUARE:
            return self.spread_error * code.dim
        return code.noise(self.curvature) / max(self.held[code], 1)

    def flat_columns(self) -> list[int]:
        """Those that have little curvature of their own, beyond the floor's."""
        own = 1 / np.diag(np.linalg.inv(self._spread))
        return list(self._coded[(own < 2 * self._floor()) & (self._ridge == 0)])

    def along(self, theta: Floats) -> Floats:
        """Its product with a move is the move's whitened length in the direction of θ."""
        pulled: Floats = self.matrix @ theta
        return pulled / math.sqrt(max(float(theta @ pulled), 1e-300))

    def staleness(self, theta: Floats) -> float:
        """The square of the relative error that is due to θ having moved since the answers were given.

        A move along θ scales every logit, so its effects add up. Those of other moves mostly cancel.
        """
        move = theta - self._measured_at
        along = float(move @ self.along(theta)) ** 2
        return STALENESS * (along + float(move @ self.matrix @ move) / len(move)) / self.curvature

    def forget(self, theta: Floats, rows: int) -> None:
        """Before a round of so many rows at θ."""
        fresh = self.spread_error / (self.spread_error + self.staleness(theta))
        self._keep(fresh * math.sqrt((self._seen + 1) / (self._seen + rows + 1)) if self._seen else 1)
        self._seen += rows

    def learn(self, rounds: Sequence[PlanRound]) -> None:
        """From the answers on the Hessian that have come since the last call, to any round."""
        news = {
            code: [
                (round_.plan.frame, tally)
                for round_ in rounds
                for tally in round_.tallies
                if tally.code is code and tally.asked
            ]
            for code in self._codes.hessian
        }
        gain = 0.5
        if len(self._coded):
            gain = self._learn_spread(news[self._codes.hessian[-1]])
        if self._named:
            self._learn_weights(rounds[-1].tallies[0], news[self._codes.hessian[0]])
            self._learn_means([news[code] for code in self._codes.hessian[1:-1]])
        self._measured_at = self._measured_at + gain * (rounds[-1].theta - self._measured_at)
        for _, tally in (pair for pairs in news.values() for pair in pairs):
            tally.clear()
        self.matrix = rounds[-1].hessian = self._assemble()
        self.relative_error = math.sqrt(sum(map(self.error, self._codes.hessian)) / len(self.matrix))

    def _keep(self, share: float) -> None:
        self.spread_error = min(self.spread_error / share, 4.0)
        self.held = {code: share * held for code, held in self.held.items()}
        if self._named:
            self._counts *= share

    def _learn_spread(self, news: list[tuple[Frame, Tally]]) -> float:
        """A Kalman filter on the eigenvalues, in the frame where the spread so far is the identity."""
        asked, dim = sum(tally.asked for _, tally in news), len(self._coded)
        if not asked:
            return 0.0
        root = self._root
        measured, noise, longest = np.diag(self._floor()), 0.0, 0.0
        for frame, tally in news:
            back = frame.unwhitening[self._coded]
            measured = measured + back @ tally.outer() @ back.T / asked
            scale = (np.linalg.solve(root, back) ** 2).sum() / dim / asked
            noise, longest = (
                noise + tally.energies.sum() * scale**2 / dim,
                max(longest, tally.longest * scale),
            )
        whitened = np.linalg.solve(root, np.linalg.solve(root, measured).T)
        values, vectors = np.linalg.eigh(whitened)
        # The gain uses the foreseen noise. The heard noise would slight the rounds that hold a rare long row.
        foreseen = news[0][1].code.noise(self.curvature) / asked / dim
        edge = (EDGE + 2 / dim) * math.sqrt(noise + min(self.spread_error, noise))
        # Along a direction that was picked beforehand, the noise is √(2/dim) of that.
        narrow = 2.5 * math.sqrt(2 / dim * (noise + min(self.spread_error, noise)))
        surprise = max(
            values[-1] - 1 - edge - 2 * longest, 1 - values[0] - edge, 1 - np.diag(whitened).min() - narrow, 0
        )
        kept = self.spread_error / (self.spread_error + surprise**2)
        self.spread_error /= kept
        for code in self._codes.hessian[1:-1]:
            self.held[code] *= kept
        gain = self.spread_error / (self.spread_error + foreseen)
        # An eigenvalue below the noise isn't known yet. The next round, whitened anew, will see it better.
        values = np.maximum(
            1 + gain * (values - 1), 1 - gain + gain * min(math.sqrt(noise), 1) / 2 + gain / asked
        )
        stretch = float(np.mean(1 / values)) ** 2
        self.spread_error = ((1 - gain) ** 2 * self.spread_error + gain**2 * noise) * stretch
        self._root = root @ vectors * np.sqrt(values)
        self._spread = self._root @ self._root.T
        return gain

    def _learn_weights(self, residuals: Tally, news: list[tuple[Frame, Tally]]) -> None:
        """If the model is right, |y − p|/2 has the mean h. Far more rows send it, which rare levels need."""
        for kind, tallies in enumerate(([residuals], [tally for _, tally in news])):
            for tally in tallies:
                self._counts[kind] += tally.magnitudes / (2 - kind)
                self.held[tally.code] += tally.asked
        proxy, counted = self._counts + 0.02 * np.diff(self._ends).max() / len(self._cells)
        weights, asked = proxy / max(self.held[residuals.code], 1), self.held[self._codes.hessian[0]]
        for group in (np.ones((len(weights), 1)), *np.split(self._levels, self._ends[1:-1], axis=1)):
            weights *= group @ (
                (counted @ group + LEVEL_HITS / 4) / (asked * weights @ group + LEVEL_HITS / 4)
            )
        self._weights = weights

    def _learn_means(self, news: list[list[tuple[Frame, Tally]]]) -> None:
        """A step of ridge regression of the coded columns on the levels."""
        if not news:
            return
        levels, pulls = self._levels * self._weights[:, None], np.zeros_like(self._means)
        codes, fitted = self._codes.hessian[1:-1], self._levels @ self._means
        for code, pairs, start, stop in zip(codes, news, self._ends[:-1], self._ends[1:], strict=True):
            for frame, tally in pairs:
                misfit = explained(frame, self._cells[:, frame.dummies]) - fitted
                pulls[start:stop] += tally.sums @ frame.unwhitening[self._coded].T
                pulls[start:stop] += tally.asked * levels[:, start:stop].T @ misfit
                self.held[code] += tally.asked
        held = np.repeat([max(self.held[code], 1) for code in codes], np.diff(self._ends))
        # A priori, a level's mean is within about one deviation of the others'.
        noises = [code.noise(self.curvature) / code.levels / code.dim * self.curvature / 2 for code in codes]
        ridge = np.diag(np.repeat(noises, np.diff(self._ends)) / held)
        self._means += np.linalg.solve(levels.T @ self._levels + ridge, pulls / held[:, None])

    def _floor(self) -> Floats:
        variances = squares = np.diag(self._spread)
        if self._named:
            squares = variances + self._weights @ (self._levels @ self._means) ** 2
        elif self._intercept:
            variances = np.maximum(squares - self._spread[0] ** 2 / self._spread[0, 0], 0)
        floor: Floats = self._ridge + COLLINEAR * variances + CONSTANT * np.maximum(squares, 1)
        return floor

    def _assemble(self) -> Floats:
        if not self._named:
            return self._spread
        rows = self._cells.copy()
        rows[:, self._coded] = self._levels @ self._means
        matrix: Floats = (rows.T * self._weights) @ rows
        matrix[np.ix_(self._coded, self._coded)] += self._spread
        return matrix


def whitening_frame(hessian: Floats, intercept: bool) -> Frame:
    """With no named levels. Centres and scales come off first, so the mixing needs few digits."""
    centres, centred = np.zeros(len(hessian)), hessian.copy()
    if intercept:
        centres[1:] = hessian[0, 1:] / hessian[0, 0]
        centred -= np.outer(hessian[0], hessian[0]) / hessian[0, 0]
        centred[0, 0] = hessian[0, 0]
    scales = np.diag(centred) ** -0.5
    mixing = np.linalg.inv(np.linalg.cholesky(centred * np.outer(scales, scales))).T
    return Frame((), centres, scales, mixing, np.zeros((0, len(hessian))))
