"""The named levels' part of the Hessian: each cell's weight h, and the other columns' mean at each level."""

from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.learning.codes import Codes
from bitlogit.schemes.score.learning.plan import Frame, coded_columns
from bitlogit.schemes.score.learning.rounds import Tally, cell_rows, explained

LEVEL_HITS = 30
"""A level's own count of h outweighs that of |y − p|/2 once it has this many answers that aren't zero."""
TRACE = 0.02
"""Of an answer, credited to every level so that one with no rows has some weight."""


class LevelMeans:
    def __init__(self, guess: Floats, codes: Codes) -> None:
        self._codes, self._coded = codes, coded_columns(codes.named, codes.dim)
        self._cells = cell_rows(codes.named, codes.dim)
        dummies = [self._cells[:, factor.start : factor.stop] for factor in codes.named]
        # (cells, levels): a column for each level of each factor, the baselines included.
        self._levels = np.hstack([part for own in dummies for part in (1 - own.sum(1, keepdims=True), own)])
        self._ends = np.cumsum([0, *(len(factor) + 1 for factor in codes.named)])
        self._means = np.tile(guess[0, self._coded] / guess[0, 0] / len(dummies), (self._ends[-1], 1))
        self._weights = np.full(len(self._cells), guess[0, 0] / len(self._cells))
        self._counts = np.zeros((2, len(self._cells)))  # of |y − p|/2, and of h
        self.held = dict.fromkeys((codes.scores[0], *codes.hessian), 0.0)  # the answers behind each part

    @property
    def matrix(self) -> Floats:
        """(dim, dim): the Hessian, if every row were at its levels' means."""
        rows = self._cells.copy()
        rows[:, self._coded] = self._levels @ self._means
        matrix: Floats = (rows.T * self._weights) @ rows
        return matrix

    def centred(self, frame: Frame) -> Frame:
        """A frame of the coded columns alone, with the levels' means taken off."""
        baselines = self._means[self._ends[:-1]]
        steps = np.delete(self._means - np.repeat(baselines, np.diff(self._ends), axis=0), self._ends[:-1], 0)
        offsets = steps * frame.scales @ frame.mixing
        return Frame(self._codes.named, baselines.sum(axis=0), frame.scales, frame.mixing, offsets)

    def forget(self, kept: float) -> None:
        self._counts *= kept
        self.held = {code: kept * held for code, held in self.held.items()}

    def learn_weights(self, residuals: Tally, weights: Sequence[Tally]) -> None:
        """If the model is right, |y − p|/2 has the mean h. Far more rows send it, which rare levels need."""
        for kind, tallies in enumerate(([residuals], weights)):
            for tally in tallies:
                self._counts[kind] += tally.magnitudes / (2 - kind)
                self.held[tally.code] += tally.asked
        proxy, counted = self._counts + TRACE * np.diff(self._ends).max() / len(self._cells)
        self._weights, asked = proxy / max(self.held[residuals.code], 1), self.held[self._codes.hessian[0]]
        for group in (np.ones((len(proxy), 1)), *np.split(self._levels, self._ends[1:-1], axis=1)):
            expected = asked * self._weights @ group
            self._weights *= group @ ((counted @ group + LEVEL_HITS / 4) / (expected + LEVEL_HITS / 4))

    def learn_means(self, news: Sequence[Sequence[Tally]], growth: float) -> None:
        """A step of ridge regression on the levels. A new whitening makes the noise `growth` times larger."""
        weighted, pulls = self._levels * self._weights[:, None], np.zeros_like(self._means)
        codes, fitted = self._codes.hessian[1:-1], self._levels @ self._means
        for code, tallies, start, stop in zip(codes, news, self._ends[:-1], self._ends[1:], strict=True):
            for tally in tallies:
                misfit = explained(tally.frame, self._cells[:, tally.frame.dummies]) - fitted
                pulls[start:stop] += tally.sums @ tally.frame.unwhitening[self._coded].T
                pulls[start:stop] += tally.asked * weighted[:, start:stop].T @ misfit
                self.held[code] += tally.asked
        held = np.repeat([max(self.held[code], 1) for code in codes], np.diff(self._ends))
        # A priori, a level's mean is within about one deviation of the others'.
        noises = [code.noise() / code.levels / code.dim * code.curvature / 2 for code in codes]
        ridge = np.diag(np.repeat(noises, np.diff(self._ends)) / held)
        self._means += np.linalg.solve(weighted.T @ self._levels + ridge, pulls / held[:, None])
        for code in codes:
            self.held[code] /= max(growth, 1)
