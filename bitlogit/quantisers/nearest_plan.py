"""Word lengths and stretches for the nearest-word code.

For a stretch t, word j is nearer than zero by s_j = g_j·t·|cos_j| − g_j²/2, and the s_j are independent. So
the law of the winner is a one-dimensional integral over s, with no sampling. The lengths g follow Lloyd's
rule on the stretched vectors, which descends the variance of the unbiased code.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.quantisers.base import NormLaw, Plan
from bitlogit.quantisers.sphere import Cosine, cosine_law

LLOYD_STEPS = 7
REACH_MARGIN = 1.03
"""How far past the reach the words could carry. At exactly 1 the stretch would be infinite."""
VARIANT_AXES = 16
"""With fewer axes than this, rows draw their lengths at random, so that there are this many in all."""
CLASS_EDGES = np.array([0, 0.01, 0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.6, 0.8])
"""Axes share lengths in classes, which begin at these shares of the axes, counted from the longest."""


@dataclass(frozen=True)
class _Codebook:
    cosine: Cosine
    counts: Integers  # (classes,) axes in each class; the first is the one-sided axis
    lengths: Floats  # (variants, classes), rising within a variant

    def contest(self, stretches: Floats, nodes: int = 8) -> tuple[Floats, Floats, Floats]:
        """P(a class wins) and E[|cos|; it wins], both (variants, classes, stretches), and the response:
        the chosen word's mean length along z."""
        g, t = self.lengths[:, :, None, None].astype(float), stretches[:, None].astype(float)
        # The grid of s gathers points from every class's own range, out to its far tail.
        tails = np.exp(-(np.log(self.counts.sum()) + 12) * np.linspace(0, 1, nodes) ** 2)
        own = np.maximum(g * t * self.cosine.with_tail(tails) - g**2 / 2, 0)
        grid = np.sort(own.swapaxes(1, 2).reshape(len(g), 1, len(t), -1), axis=-1)
        needed = (grid + g**2 / 2) / (g * t)
        beaten = self.cosine.tail(needed)
        beaten[:, 0] /= 2
        log_below = self.counts[:, None, None] * np.log1p(-np.minimum(beaten, 1 - 1e-12))
        # The maximum's chance of each cell is exact, and is shared among the classes by their hazards.
        hazards = np.diff(log_below)
        cells = np.diff(np.exp(log_below.sum(axis=1, keepdims=True)))
        wins = hazards * (cells / np.maximum(hazards.sum(axis=1, keepdims=True), 1e-300))
        cosines = (wins * (needed[..., 1:] + needed[..., :-1])).sum(axis=-1) / 2
        responses = (g[..., 0] * cosines).sum(axis=1).mean(axis=0)
        return wins.sum(axis=-1), cosines, np.maximum.accumulate(responses)

    def wide_stretches(self, count: int) -> Floats:
        """From too weak to reach any word, to as good as endless."""
        return np.geomspace(self.lengths.min() / 2, self.endless_stretch, count)

    @property
    def endless_stretch(self) -> float:
        return float(100 * self.lengths.max() / _mean(self.cosine))


@dataclass(frozen=True)
class _Trial:
    book: _Codebook
    stretches: Floats
    responses: Floats
    energy: float  # E‖word‖²
    centroids: Floats  # of the stretched vectors that each class wins


def plan_nearest(dim: int, bits: int, law: NormLaw) -> Plan:
    cosine, counts = cosine_law(dim), _class_counts(2 ** (bits - 1))

    def attempt(lengths: Floats) -> _Trial:
        book = _within_reach(
            _Codebook(cosine, counts, np.sort(lengths, axis=1).astype(np.float32)), law.reach
        )
        stretches = book.wide_stretches(24)
        return _trial(book, law, stretches, book.contest(stretches, nodes=5)[2], points=10, nodes=8)

    best, rate = attempt(_first_lengths(cosine, counts, law)), 1.0
    for _ in range(LLOYD_STEPS):
        # Where norms crowd near the reach, a full step overshoots.
        trial = attempt(best.book.lengths * (best.centroids / best.book.lengths).clip(0.5, 2) ** rate)
        best, rate = (trial, 1.5 * rate) if trial.energy < best.energy else (best, rate / 3)
    best = _trial(best.book, law, best.stretches, best.responses, points=24, nodes=33)
    # The grid's error goes as the square of its step, so a coarser grid's result takes it from 1e-3 to 1e-4.
    responses = np.maximum.accumulate((4 * best.responses - best.book.contest(best.stretches, 17)[2]) / 3)
    state = {
        "lengths": best.book.lengths,
        "counts": counts.astype(np.int16),
        "stretches": np.append(0, best.stretches).astype(np.float32),
        "responses": np.append(0, responses.clip(0)).astype(np.float32),
    }
    return Plan(state, best.energy - law.energy)


@cache
def _mean(cosine: Cosine) -> float:
    return cosine.best_of(1)


def _class_counts(axes: int) -> Integers:
    edges = np.arange(axes) if axes <= 8 else [*np.round(axes * CLASS_EDGES), 1, axes - 1]
    return np.diff(sorted({*edges, axes}))[::-1].astype(np.intp)


def _first_lengths(cosine: Cosine, counts: Integers, law: NormLaw) -> Floats:
    """Quantiles of the norms, weighted towards the long ones, which matter more."""
    axes = int(counts.sum())
    variants = max(VARIANT_AXES // axes, 1)
    offsets = (np.arange(variants)[:, None] + 0.5) / variants
    places = (np.cumsum(counts) - counts + offsets * counts) / axes
    weights = law.chances * law.norms**1.5
    quantiles = np.interp(places, (np.cumsum(weights) - weights / 2) / weights.sum(), law.norms)
    return 1.4 * quantiles / cosine.best_of(axes - 0.5)


def _within_reach(book: _Codebook, reach: float) -> _Codebook:
    """Lengthen the longest word if an endless stretch would fall short of the reach."""
    if book.contest(np.array([book.endless_stretch]), nodes=16)[2][0] >= REACH_MARGIN * reach:
        return book
    # Each variant's longest word alone carries this share of its length.
    lengths = book.lengths.copy()
    carry = _mean(book.cosine) / (2 if lengths.shape[1] == 1 else 1) / len(lengths)
    lengths[lengths[:, -1].argmax(), -1] += max(REACH_MARGIN * reach / carry - lengths[:, -1].sum(), 0)
    return _Codebook(book.cosine, book.counts, lengths)


def _trial(
    book: _Codebook, law: NormLaw, stretches: Floats, responses: Floats, points: int, nodes: int
) -> _Trial:
    """Tabulate anew, at stretches that answer to the usual norms by a rougher table, and a few wide ones."""
    progress = np.append(0, np.cumsum(np.sqrt(law.chances * law.norms)))
    usual = np.interp(np.linspace(0, progress[-1], points)[1:], progress, np.append(0, law.norms))
    usual = np.append(usual, law.norms[-1] * np.array([0.96, 1.02]))
    useful = np.exp(np.interp(usual, responses, np.log(stretches)))
    stretches = np.sort(np.concatenate([useful, book.wide_stretches(points * 2 // 3)]))
    wins, cosines, responses = book.contest(stretches, nodes)
    place = np.interp(law.norms, np.append(0, responses), np.arange(-1, len(responses)))
    usage = law.chances @ np.maximum(1 - np.abs(place[:, None] - np.arange(len(responses))), 0)
    won = wins @ usage
    centroids = np.where(won > 1e-12, cosines @ (usage * stretches) / np.maximum(won, 1e-12), book.lengths)
    return _Trial(book, stretches, responses, float((book.lengths**2 * won).sum(axis=1).mean()), centroids)
