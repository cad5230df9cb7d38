"""A row's answers to a plan. They depend on that row, the plan, the public seed and the row's ticket alone.

Each answer is a vector's length, rounded at random to a rung, and the word nearest to its direction. The
words are random axes, so the mean answer is the vector times a factor that the coordinator can calculate.
"""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers, sigmoid
from bitlogit.randomness import row_words, to_uniform
from bitlogit.schemes.score.learning.plan import STAGE_AXES, Plan, Question, Subject

Tickets = NDArray[np.uint64]

BOOK_TICKETS = 1024
"""Consecutive tickets that share a codebook."""


def answers(
    plan: Plan, features: Floats, labels: Floats, seed: int, tickets: Tickets
) -> Iterator[tuple[Question, Integers, Integers, Integers]]:
    """Each question, the rows that answer it, their indices (rows, favoured) and their words (rows, stages).

    A row of zeros, which stands for an incomplete one, answers "zero". So does a row whose sums overflow.
    """
    lots, chances = draw_lots(seed, tickets)
    with np.errstate(all="ignore"):
        vectors, residuals, curvatures = weigh(plan, features.astype(np.float64), labels)
    for question in plan.questions:
        rows = np.flatnonzero((question.lots.start <= lots) & (lots < question.lots.stop))
        vector = np.ones((len(rows), 1)) if question.subject.scalar else vectors[rows]
        weights = (residuals if question.subject.uses_label else curvatures)[rows]
        if question.subject is Subject.COLUMN:
            weights = vectors[rows, tickets[rows] % vectors.shape[1]]
        norms = np.sqrt(np.einsum("ij,ij->i", vector, vector))
        lengths = np.abs(weights) * norms ** (2 if question.subject is Subject.SQUARE else 1)
        ladder = np.append(0, question.lengths)
        rungs = (np.interp(lengths, ladder, np.arange(len(ladder))) + chances[rows]).astype(np.intp) - 1
        rungs = np.minimum(rungs, len(question.lengths) - 1)

        indices = np.tile(np.arange(plan.favoured), (len(rows), 1))
        words = np.zeros((len(rows), question.stages), np.intp)
        sent = np.flatnonzero(rungs >= 0)
        directions = vector[sent] * (np.sign(weights[sent]) / norms[sent])[:, None]
        nearest, words[sent] = _search(plan, question, directions, rungs[sent], seed, tickets[rows[sent]])
        cells = np.zeros(len(sent), np.intp)
        for factor in (plan.frame.named[place] for place in question.factors):
            dummies = features[rows[sent], factor.start : factor.stop] > 0
            cells = cells * (len(factor) + 1) + (dummies.argmax(axis=1) + 1) * dummies.any(axis=1)
        first = plan.favoured + cells * question.first_words[-1] + question.first_words[rungs[sent]]
        indices[sent] = first[:, None] + nearest
        yield question, rows, indices, words


def weigh(plan: Plan, features: Floats, labels: Floats) -> tuple[Floats, Floats, Floats]:
    """u (rows, coded); and y − p and p(1 − p), each times a weight that takes no label and is mostly 1."""
    frame = plan.frame
    vectors = ((features[:, frame.coded] - frame.centres) * frame.scales) @ frame.mixing
    if frame.named:
        vectors -= features[:, frame.dummies] @ frame.offsets
    chances, squares = sigmoid(features @ plan.theta), np.einsum("ij,ij->i", vectors, vectors)
    curvatures, longest = chances * (1 - chances), np.maximum(chances, 1 - chances) * np.sqrt(squares)
    weights = 1 / np.maximum(1, np.maximum(longest / plan.reach, curvatures * squares / plan.ceiling))
    absent = ~(weights > 0) | ~features.any(axis=1)
    vectors[absent] = 0
    return (
        vectors,
        np.where(absent, 0, weights * (labels - chances)),
        np.where(absent, 0, weights * curvatures),
    )


def draw_lots(seed: int, tickets: Tickets) -> tuple[Integers, Floats]:
    """Each ticket's lot, which picks its questions, and the chance by which it rounds lengths."""
    words = row_words(seed, tickets, 2)
    return (words[:, 0] >> 56).astype(np.intp), to_uniform(words[:, 1])


class Scramble:
    """An isometry for each ticket: a reflection, changes of sign, and a cyclic shift.

    Rows that share a codebook would otherwise share its error wherever they are alike.
    """

    def __init__(self, seed: int, tickets: Tickets, dim: int) -> None:
        words = row_words(seed, tickets, 2 + dim)[:, 2:]
        self._mirrors, self._signs = to_uniform(words) - 0.5, 1.0 - 2.0 * (words & 1)
        self._shifts = (tickets % dim).astype(np.intp)

    def apply(self, vectors: Floats) -> Floats:
        return _shift(self._reflect(vectors) * self._signs, self._shifts)

    def undo(self, vectors: Floats) -> Floats:
        return self._reflect(_shift(vectors, -self._shifts) * self._signs)

    def _reflect(self, vectors: Floats) -> Floats:
        mirrors = self._mirrors
        shares = np.einsum("ij,ij->i", vectors, mirrors) / np.einsum("ij,ij->i", mirrors, mirrors)
        reflected: Floats = vectors - 2 * shares[:, None] * mirrors
        return reflected


def codebooks(question: Question, dim: int, seed: int, tickets: Tickets) -> Iterator[tuple[Integers, Floats]]:
    """Each group of these tickets that share a codebook, with its unit axes (axes, dim)."""
    count = STAGE_AXES * math.ceil(question.axes.max() / STAGE_AXES)
    books = tickets // BOOK_TICKETS
    order = np.argsort(books, kind="stable")
    for group in np.split(order, np.flatnonzero(np.diff(books[order])) + 1) if len(order) else ():
        yield group, _axes(seed, int(books[group[0]]), count, dim)


def nearest_words(directions: Floats, axes: Floats, allowed: Integers, count: int) -> Integers:
    """(rows, count): 2j or 2j + 1 for ±axis j, for the nearest axes among each row's first `allowed`."""
    cosines = directions.astype(np.float32) @ axes[: allowed.max()].astype(np.float32).T
    nearness = np.abs(cosines)
    if allowed.min() < nearness.shape[1]:
        nearness[np.arange(nearness.shape[1]) >= allowed[:, None]] = -1
    best = (
        nearness.argmax(axis=1)[:, None] if count == 1 else np.argpartition(-nearness, count - 1)[:, :count]
    )
    return 2 * best + (np.take_along_axis(cosines, best, axis=1) < 0)


def word_vectors(words: Integers, axes: Floats) -> Floats:
    vectors = axes.take(words >> 1, axis=0)
    vectors *= (1.0 - 2 * (words & 1))[..., None]
    return vectors


def refine(directions: Floats, first: Integers, axes: Floats, step: float, stages: int) -> Integers:
    """(rows, stages): each word is the nearest to what the words before it have left of the direction."""
    words, allowed = [first], np.full(len(first), STAGE_AXES)
    for stage in range(stages):
        directions = directions - step * (1 - step**2) ** (stage / 2) * word_vectors(words[-1], axes)
        words.append(nearest_words(directions, axes, allowed, 1)[:, 0])
    return np.stack(words, axis=1)[:, 1:]


def _search(
    plan: Plan, question: Question, directions: Floats, rungs: Integers, seed: int, tickets: Tickets
) -> tuple[Integers, Integers]:
    """Each row's favoured words among its rung's, and its stages' words."""
    dim = directions.shape[1]
    scrambled = Scramble(seed, tickets, dim).apply(directions)
    first, later = (np.zeros((len(rungs), count), np.intp) for count in (plan.favoured, question.stages))
    for group, axes in codebooks(question, dim, seed, tickets):
        words = nearest_words(scrambled[group], axes, question.axes[rungs[group]], plan.favoured)
        if question.subject.signs == 1:  # the opposite vector means the same, so take the one that is nearer
            scrambled[group] *= 1 - 2 * (words[:, :1] & 1)
            words &= ~1
        first[group] = words * question.subject.signs // 2
        later[group] = refine(scrambled[group], words[:, 0], axes, plan.step, question.stages)
    return first, later


@lru_cache(maxsize=16)
def _axes(seed: int, book: int, count: int, dim: int) -> Floats:
    """Normal vectors by the Box-Muller transform, scaled to unit length. No ticket is as high as 2⁶³."""
    words = row_words(seed, np.array([2**63 + book], np.uint64), count * dim).reshape(count, dim)
    radial, angular = ((words >> 32) + 0.5) / 2**32, ((words & 0xFFFFFFFF) + 0.5) / 2**32
    normal = np.sqrt(-2 * np.log(radial)) * np.cos(2 * math.pi * angular, dtype=np.float32)
    axes: Floats = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    return axes


def _shift(vectors: Floats, shifts: Integers) -> Floats:
    """Entry j of the result is entry j + shift, cyclically."""
    rows, dim = vectors.shape
    shifted: Floats = sliding_window_view(np.hstack([vectors, vectors]), dim, axis=1)[
        np.arange(rows), shifts % dim
    ]
    return shifted
