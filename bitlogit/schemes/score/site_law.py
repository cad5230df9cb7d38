"""The law of X when only the sites have it: the coordinator asks them for label-free sums."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.glm.logistic import LEAST_VARIANCE
from bitlogit.glm.roots import invert, root_of
from bitlogit.quantisers.base import row_norms
from bitlogit.schemes.first_look import LEAST_ROWS_PER_COLUMN, cheap_rows, first_look, prefix
from bitlogit.schemes.hessian_code import DOUBLE_RIDGE, harmless_ridge, inflations
from bitlogit.schemes.score.channel import DecodedRound
from bitlogit.schemes.score.lengths import LengthLaw, Weighting
from bitlogit.schemes.score.parts import Probe, Round
from bitlogit.schemes.score.summaries import (
    BIN_NORMS,
    MANY_VALUES,
    ColumnRanges,
    Correction,
    Hessian,
    LengthCounts,
    Lengths,
    Rises,
)
from bitlogit.schemes.score.whitening import Whitening
from bitlogit.schemes.task import Spans, Task

FIRST, INTERIM, FINAL = 0.05, 0.1, 0.02
"""The Hessian's precision: at θ = 0, between rounds, and for the standard errors."""
CORRECTION_PRECISION = 0.02
"""Of the quantisation noise in a coordinate."""
RAREST_ROWS = 200
"""A large table's Hessian comes from a sample with about this many rows of its rarest level."""
FINAL_SAMPLE = 8
"""The sample is this many times larger for the standard errors."""
LOOK_AHEAD = 4
"""Lengths are measured as far as this many times the rows that will have spoken after the next round."""


class SiteLaw(LengthLaw):
    own_rows = True
    unit = 16  # so that no two sums differ by only a few rows

    def __init__(self, task: Task) -> None:
        look = first_look(task, FIRST)
        self.gram, self.redundant = 4 * look.root.T @ look.root, look.redundant
        self._task, self._root = task, look.root
        powers, gaps = zip(*(answer for _, answer in task.ask(ColumnRanges(task.dim))), strict=True)
        powers, rows = np.sum(powers, axis=0), sum(task.sites.values())
        self.ranges = np.sqrt(powers[1] / powers[0])
        self.gaps = np.max(gaps, axis=0) * (np.min(gaps, axis=0) > MANY_VALUES)
        for factor in task.columns.factors:
            self.ranges[factor.start : factor.stop] = self.gaps[factor.start : factor.stop] = 1
        rarity = (self.ranges**2 * rows / powers[0])[self.kept].max()
        self._sample = max(cheap_rows(task.dim) // 4, LEAST_ROWS_PER_COLUMN * task.dim, RAREST_ROWS * rarity)
        self._whitening: Whitening | None = None
        self._measured: Spans = {}
        self._weightings: list[Weighting] = []
        self._lengths: list[LengthCounts] = []  # under the latest whitening
        self._longest = 0.0

    def hessian(self, theta: Floats, final: bool) -> Floats:
        precision, root = FINAL if final else INTERIM, self._root
        inflation = inflations(root, invert(root, self.redundant)).max()
        query = Hessian(
            theta.astype(np.float32), precision, max(harmless_ridge(precision, inflation), DOUBLE_RIDGE)
        )
        spans = prefix(self._task.sites, self._sample * (FINAL_SAMPLE if final else 1))
        roots, sites = dict(self._task.ask(query, spans)), self._task.sites
        parts = (each.T @ each * (sites[site] / len(spans[site])) for site, each in roots.items())
        hessian = sum(parts, 0 * self.gram) / sum(sites[site] for site in roots)
        self._root = root_of(hessian + LEAST_VARIANCE * self.gram)  # a lost site may take a level with it
        return self._root.T @ self._root

    def weightings(self, theta: Floats, whitening: Whitening, spans: Spans) -> list[Weighting]:
        """The reach is that of the very rows that are about to speak, so none is ever shortened."""
        task, measured = self._task, self._measured
        holds = all(span.stop <= measured[site].stop for site, span in spans.items() if site in measured)
        if whitening.quantised.size and not (whitening is self._whitening and holds):
            sample = prefix(task.sites, cheap_rows(task.dim) // 4)
            if whitening is not self._whitening:
                measured, self._lengths = {}, []
            ahead = {site: self._ahead(sample[site], spans.get(site), site) for site in sample}
            new = {
                site: range(measured[site].stop, span.stop) if measured else span
                for site, span in ahead.items()
            }
            self._measured = {site: ahead[site] if new[site] else measured[site] for site in new}
            self._lengths += [answer for _, answer in task.ask(Lengths(theta, whitening.coded), new)]
            believed, doubted = sum((answer.counts for answer in self._lengths), 1e-9 * (BIN_NORMS < 1))
            reach = max(answer.longest for answer in self._lengths)
            self._weightings = [Weighting(BIN_NORMS, believed, doubted, reach)]
            self._longest = max(reach, self._longest)
        self._whitening = whitening
        return self._weightings

    def correction(self, theta: Floats, rounds: Sequence[Round], weights: Floats) -> Floats:
        assert self._whitening
        theta, matrix = theta.astype(np.float32), self._whitening.matrix
        noise = sum(weight**2 * round_.noise for weight, round_ in zip(weights, rounds, strict=True))
        variance = float(np.vdot(matrix, noise @ matrix)) / matrix.shape[1]
        step = CORRECTION_PRECISION * math.sqrt(12 * max(variance, 1e-6) / len(self._task.sites))
        if np.array_equal(theta, rounds[-1].theta):  # its rows would add nothing
            rounds = rounds[:-1]
        if not rounds:
            return np.zeros(len(theta))
        stops, thetas, spans = self._spoken(rounds)
        weights = weights[: len(rounds)].astype(np.float32)
        query = Correction(theta, self._whitening.coded, stops, weights, thetas, step)
        return sum((answer for _, answer in self._task.ask(query, spans)), np.zeros(len(theta)))

    def probe(self, theta: Floats, rounds: Sequence[Round], weights: Floats, steps: Floats) -> Probe | None:
        assert self._whitening
        whitened = steps @ self._whitening.inverse.T
        sizes, rows = row_norms(whitened), sum(self._task.sites.values())
        # Each row is then a small part of any coefficient's information, and its logit barely moves.
        if not self._whitening.named and self._longest * max(sizes.max(), 10 / math.sqrt(rows)) < 1:
            return None
        stops, thetas, spans = self._spoken(rounds)
        query = Rises(
            theta.astype(np.float32),
            self._whitening.coded,
            stops,
            weights.astype(np.float32),
            thetas,
            (whitened / sizes[:, None]).astype(np.float16),
            sizes.astype(np.float32),
        )
        total = np.sum([answer for _, answer in self._task.ask(query, spans)], axis=0)
        # Such high powers see only the farthest rows, however few or many they are.
        squares, lengths = total[4:] / total[3]
        return Probe(total[:2], total[2], np.sqrt(squares), total[3] / squares**2, np.sqrt(lengths))

    def _ahead(self, sample: range, span: range | None, site: int) -> range:
        """A site's rows from those about to speak, to some way beyond them."""
        rows, stop = self._task.rows[site], max(sample.stop, LOOK_AHEAD * span.stop if span else 0)
        return range(
            span.start if span and span.start > sample.stop else 0, rows if 2 * stop > rows else stop
        )

    def _spoken(self, rounds: Sequence[Round]) -> tuple[Integers, tuple[Floats, ...], Spans]:
        """(rounds, sites) positions at which the rounds end, their θ, and each site's rows in them all."""
        stops = np.zeros((len(rounds), max(self._task.rows) + 1), np.int64)
        for number, round_ in enumerate(cast("Sequence[DecodedRound]", rounds)):
            for site, span in round_.spans.items():
                stops[number:, site] = span.stop
        spans = {site: range(int(stops[-1, site])) for site in self._task.sites}
        return stops.astype(np.min_scalar_type(stops.max())), tuple(each.theta for each in rounds), spans
