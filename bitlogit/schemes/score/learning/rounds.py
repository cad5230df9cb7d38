"""One plan, and the sums of the answers to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.caching import cached_property
from bitlogit.protocol.blocks import Messages
from bitlogit.schemes.score.learning.codes import Code
from bitlogit.schemes.score.learning.decoder import read_answers
from bitlogit.schemes.score.learning.plan import Frame, Plan, Question, Subject
from bitlogit.schemes.score.learning.response import response, staged_response
from bitlogit.schemes.task import Task

MOST_LUCK = 5.0
"""A round whose energy differs from what was foreseen by more than this factor has changed."""


class Tally:
    """The answers to one question. Its estimates are unbiased for sums over the rows that were asked."""

    def __init__(self, code: Code, plan: Plan, question: Question) -> None:
        self.code, self.question, self._lengths = code, question, question.lengths
        self.frame = plan.frame
        self._shares = question.lengths / question.lengths[-1]
        reply = (
            staged_response(code.dim, int(question.axes[0]), code.stages, plan.step)
            if code.stages
            else response(code.dim, question.axes, code.favoured)
        )
        self._cosines, self._contrasts = code.candour * reply.cosine, code.candour * reply.contrast(code.dim)
        if code.subject is Subject.SCORE:  # a rung with one axis tells nothing of uuᵀ, so it is left blurred
            self._contrasts = np.maximum(self._contrasts, code.candour * reply.cosine**2 / 2)
        self._decoded = self._lengths / (self._cosines if code.subject.signs == 2 else self._contrasts)
        # A rung overstates a row's own square. This is what it is worth, by the lengths' law.
        self._squares = self._lengths * code.law.rung_means(self._shares) * question.lengths[-1]
        self._foreseen = code.ladder().noise * question.lengths[-1] ** 2
        self._whitening = code.noise() / (code.ladder().noise * code.top**2)
        self.clear()

    def clear(self) -> None:
        code = self.code
        self.asked = 0
        self.counts = np.zeros((code.cells, len(self._lengths)))
        self.sums = np.zeros((code.cells, code.dim))  # of the vectors, by cell
        self._products = np.zeros((2, code.dim, code.dim))

    def add(self, plan: Plan, messages: Messages) -> Floats:
        """Returns what `sums` gains."""
        code, (asked, _, cells, rungs, directions) = self.code, read_answers(plan, self.question, messages)
        self.asked += asked
        np.add.at(self.counts, (cells, rungs), 1)
        stretches = self._lengths / self._cosines
        places, vectors = cells[:, None] * code.dim + np.arange(code.dim), directions * stretches[rungs, None]
        totals = np.bincount(places.ravel(), vectors.ravel(), self.sums.size)
        sums: Floats = totals.reshape(self.sums.shape).astype(float)
        self.sums += sums
        if code.subject is Subject.SQUARE:
            self._products[0] += (directions.T * (self._lengths / self._contrasts)[rungs]) @ directions
        elif code.subject is Subject.SCORE:
            for products, weights in zip(
                self._products, (self._squares / self._contrasts, stretches**2), strict=True
            ):
                products += (directions.T * weights[rungs]) @ directions
        return sums

    @property
    def hits(self) -> Floats:
        """(rungs,): how many rows landed on each, less what privacy's noise adds."""
        stray = self.asked * self.code.stray(int(self.question.axes[0]))
        hits: Floats = (self.counts.sum(axis=0) - stray) / self.code.candour
        return hits

    @property
    def magnitudes(self) -> Floats:
        """(cells,): the sum of the lengths."""
        return self.counts @ self._lengths

    @property
    def energies(self) -> Floats:
        """(cells,): the sum of the decoded answers' squares."""
        energies: Floats = self.counts @ self._decoded**2
        return energies

    @property
    def longest(self) -> float:
        """Of the decoded answers."""
        return float(self._decoded[self.counts.any(axis=0)].max(initial=0))

    def weighed_energies(self) -> tuple[float, float]:
        """As foreseen and as heard: what the answers add to the whitened variance of their round's score."""
        weight = self._whitening / self.question.share**2
        return self.asked * self._foreseen * weight, float(self.energies.sum()) * weight

    def outer(self) -> Floats:
        """(dim, dim): the sum of h·uuᵀ, or of the scores' own squares. Words blur it towards the identity."""
        blurred, dim = self._products[0], self.code.dim
        trace = self.hits @ (self._lengths if self.code.subject is Subject.SQUARE else self._squares)
        outer: Floats = blurred + (trace - np.trace(blurred)) / dim * np.eye(dim)
        return outer

    def score_moments(self, unwhitening: Floats) -> Floats:
        """(2, dim, dim): the sums of the squares of the rows' scores, and of the decoded ones."""
        if self.code.subject is Subject.SCORE:
            decoded = self._products[1]
            values, vectors = np.linalg.eigh(decoded - self.outer())
            noise = (vectors * np.maximum(values, 0)) @ vectors.T  # a difference of estimates may be negative
            moments: Floats = unwhitening @ np.stack([decoded - noise, decoded]) @ unwhitening.T
            return moments
        own = np.minimum(self.counts @ self._squares, self.energies)
        return np.stack([(unwhitening * cells) @ unwhitening.T for cells in (own, self.energies)])

    def teach(self) -> None:
        """Update the code's law of lengths."""
        hits = self.hits.clip(0, self.asked)
        self.code.law = self.code.law.updated(self._shares, hits, self.asked)


class PlanRound:
    def __init__(self, task: Task, plan: Plan, codes: Sequence[Code], undo: Floats | None = None) -> None:
        """`undo` makes up for the rows' weights, where the Hessian is that of unweighted rows."""
        self._task, self.plan, self.theta = task, plan, plan.theta
        self.tallies = [
            Tally(code, plan, question) for code, question in zip(codes, plan.questions, strict=True)
        ]
        self._coded = plan.frame.unwhitening if undo is None else plan.frame.unwhitening @ undo
        self._sites: dict[int, _Heard] = {}
        self._moments: Floats | None = None
        self.earlier_rows = 0
        self.hessian = np.zeros((len(plan.theta),) * 2)  # as it was believed to be at this round's θ

    def receive(self, messages: Messages) -> None:
        heard = self._sites.setdefault(messages.site, _Heard(0, np.zeros(len(self.theta))))
        heard.rows += messages.rows
        self._moments = None
        for tally in self.tallies:
            sums = tally.add(self.plan, messages)
            if tally.code.subject.uses_label:
                heard.score += self._unwhitening(tally) @ sums.ravel() / tally.question.share

    @property
    def rows(self) -> float:
        """All that spoke, whatever they were asked. Those on the Hessian add to the noise of the score."""
        return sum(heard.rows for heard in self._kept())

    @property
    def score(self) -> Floats:
        return sum((heard.score for heard in self._kept()), np.zeros(len(self.theta)))

    @property
    def noise(self) -> Floats:
        sampling, decoded = self._score_moments()
        noise: Floats = decoded - sampling
        return noise

    @property
    def covariance(self) -> Floats:
        covariance: Floats = self.noise + self.usual_share * self._score_moments()[0]
        return covariance

    @property
    def usual_share(self) -> float:
        """The energy that was foreseen, over that which was heard. A larger difference isn't luck."""
        scores = [tally for tally in self.tallies if tally.code.subject.uses_label]
        foreseen, heard = np.sum([tally.weighed_energies() for tally in scores], axis=0)
        return min(max(float(foreseen / heard), 1 / MOST_LUCK), MOST_LUCK) if heard else 1.0

    def _score_moments(self) -> Floats:
        if self._moments is None:
            self._moments = np.zeros((2, len(self.theta), len(self.theta)))
            for tally in (tally for tally in self.tallies if tally.code.subject.uses_label):
                shares = tally.question.share ** np.array([1, 2])[:, None, None]
                self._moments += tally.score_moments(self._unwhitening(tally)) / shares
        return self._moments * self.rows / max(sum(heard.rows for heard in self._sites.values()), 1)

    def _kept(self) -> list["_Heard"]:
        """A site that is lost is left out whole."""
        return [heard for site, heard in self._sites.items() if site not in self._task.transport.lost]

    def _unwhitening(self, tally: Tally) -> Floats:
        return self._coded if tally.code.subject is Subject.SCORE else self._cell_rows.T

    @cached_property
    def _cell_rows(self) -> Floats:
        """(cells, dim): the part of x that each cell's levels explain."""
        frame = self.plan.frame
        rows = cell_rows(frame.named, len(self.theta))
        rows[:, frame.coded] = explained(frame, rows[:, frame.dummies])
        return rows


@dataclass
class _Heard:
    rows: int
    score: Floats


def cell_rows(named: tuple[range, ...], dim: int) -> Floats:
    """(cells, dim): the intercept and dummies of each combination of the named levels."""
    sizes = [len(factor) + 1 for factor in named]
    rows = np.zeros((math.prod(sizes), dim))
    rows[:, 0] = 1
    for factor, levels in zip(named, np.unravel_index(np.arange(len(rows)), sizes), strict=True):
        rows[:, factor.start : factor.stop] = levels[:, None] == np.arange(1, len(factor) + 1)
    return rows


def explained(frame: Frame, dummies: Floats) -> Floats:
    """(rows, coded): the values of the coded columns at which u is zero, for rows with these dummies."""
    return frame.centres + dummies @ frame.offsets @ frame.unwhitening[frame.coded].T
