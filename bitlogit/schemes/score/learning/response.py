"""How the words that a row sends relate to its unit direction u, on average over the codebooks."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.randomness import Stream
from bitlogit.schemes.score.learning.encoder import nearest_words, refine, word_vectors
from bitlogit.schemes.score.learning.plan import MOST_AXES, STAGE_AXES

CALIBRATION_BOOKS, CALIBRATION_ROWS = 16, 128


class Response(NamedTuple):
    """For the unit vector w along the sum of the words. Each entry may be an array, by rung."""

    cosine: Floats  # E[w] = cosine·u
    square: Floats  # E[(w·u)²]

    def contrast(self, dim: int) -> Floats:
        """E[wwᵀ − I/dim] = contrast·(uuᵀ − I/dim)."""
        return np.maximum((dim * self.square - 1) / (dim - 1), 1e-9) if dim > 1 else self.square


def response(dim: int, axes: Integers, favoured: int = 1, stages: int = 0) -> Response:
    """Exact for a word among the `favoured` nearest of `axes`; close enough to choose a code, with stages."""
    cosine, square = _order_moments(dim, favoured)[:, axes]
    if stages:
        square = 1 - (1 - square) * (1 - _order_moments(dim, 1)[1, STAGE_AXES]) ** stages
        cosine = np.sqrt(square)
    return Response(cosine, square)


@cache
def staged_response(dim: int, axes: int, stages: int, step: float) -> Response:
    """By simulation. With stages every rung has as many axes, so its error only scales a sum near zero."""
    stream, cosines = Stream(0, "stages"), []
    for _ in range(CALIBRATION_BOOKS):
        book, directions = (
            unit(stream.normal((count, dim)).astype(float))
            for count in (max(axes, STAGE_AXES), CALIBRATION_ROWS)
        )
        first = nearest_words(directions, book, np.full(CALIBRATION_ROWS, axes), 1)
        words = np.hstack([first, refine(directions, first[:, 0], book, step, stages)])
        cosines.append((sum_words(words, book, step) * directions).sum(axis=1))
    return Response(np.mean(cosines, keepdims=True)[0], np.mean(np.square(cosines), keepdims=True)[0])


def stage_step(dim: int) -> float:
    return min(float(response(dim, np.array(STAGE_AXES // 2)).cosine), 0.99)


def sum_words(words: Integers, axes: Floats, step: float) -> Floats:
    """(rows, 1 + stages) words to the (rows, dim) unit vectors that they stand for."""
    total = word_vectors(words[:, 0], axes)
    for stage in range(1, words.shape[1]):
        total += (1 - step**2) ** (stage / 2) * word_vectors(words[:, stage], axes)
    return unit(total)


def unit(vectors: Floats) -> Floats:
    units: Floats = vectors / np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-300)[:, None]
    return units


def sphere_cosines(dim: int) -> tuple[Floats, Floats]:
    """Rising values of |cos| between a random axis and a fixed one, and their chances."""
    if dim == 1:
        return np.ones(1), np.ones(1)
    # The angle to the equator has density ∝ cos^(dim − 2), and no mass to speak of past 9 deviations.
    angles = (np.arange(1024) + 0.5) / 1024 * math.asin(min(1, 9 / math.sqrt(dim)))
    masses = np.cos(angles) ** (dim - 2)
    return np.sin(angles), masses / masses.sum()


@cache
def _order_moments(dim: int, favoured: int) -> Floats:
    """(2, MOST_AXES + 1): E|cos| and E cos² for one of the `favoured` nearest among each number of axes."""
    cosines, masses = sphere_cosines(dim)
    nearer = np.cumsum(masses[::-1])[::-1] - masses / 2
    # rivals[j] is the chance that just j of the other axes are nearer. Each pass adds an axis.
    rivals, moments = np.zeros((favoured, len(cosines))), np.zeros((2, MOST_AXES + 1))
    rivals[0], powers = 1, cosines ** np.array([[1], [2]])
    for axes in range(1, MOST_AXES + 1):
        chosen = masses * rivals.sum(axis=0)
        moments[:, axes] = powers @ chosen / chosen.sum()
        moved = rivals * nearer
        rivals -= moved
        rivals[1:] += moved[:-1]
    return moments
