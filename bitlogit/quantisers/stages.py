"""A shape code for up to about a bit a coordinate: a sum of random axes, found by beam search."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.protocol import State
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.digits import largest_fit
from bitlogit.quantisers.sphere import cosine_law, draw_axes, draw_frame
from bitlogit.randomness import Stream

SEARCHES = ((11, 4), (10, 4), (10, 2), (9, 2), (9, 1), (8, 1))
"""(bits a stage, width of the beam), from the best to the quickest."""
WORK = 400_000
"""Multiplications a row may cost, where there is a choice. Longer searches gain a few per cent at most."""
LEAST_PART = 64
"""Below this many coordinates, parts of a vector differ too much in length to share one gain."""
SEARCH_ROWS = 256
"""Rows searched at once, so that their products stay in cache."""

Drawn = tuple[Floats | None, list[Floats]]


@dataclass(frozen=True)
class Stages:
    """Each part of the rotated vector is a weighted sum of one signed axis from each of its stages.

    Digit j is +axis j, and digit 2·axes − 1 − j is −axis j.
    """

    dim: int
    parts: int
    stages: int
    axes: int
    beam: int

    @property
    def radices(self) -> list[int]:
        return [2 * self.axes] * (self.parts * self.stages)

    @property
    def trial_rows(self) -> int:
        return {1: 1024, 2: 512}.get(len(self.radices), 256 if self.dim < 256 else 64)

    def state(self) -> State:
        return {"parts": self.parts, "stages": self.stages, "axes": self.axes, "beam": self.beam}

    def draw(self, stream: Stream, rows: int) -> Drawn:
        rotation = draw_frame(stream, self.dim, self.dim) if self.parts > 1 else None
        shapes = [(self.stages, self.axes, part.stop - part.start) for part in self._slices]
        return rotation, [draw_axes(stream, shape) for shape in shapes]

    def encode(self, units: Floats, drawn: Drawn) -> tuple[Integers, Floats]:
        rotation, codebooks = drawn
        turned = units if rotation is None else units @ rotation
        batches = np.split(turned, range(SEARCH_ROWS, len(units), SEARCH_ROWS))
        digits = np.block(
            [
                [self._search(batch[:, part], codebook) for batch in batches]
                for part, codebook in zip(self._slices, codebooks, strict=True)
            ]
        )
        # Dividing by the cosine that was reached makes the word's component along u exactly 1.
        cosines = np.einsum("ij,ij->i", self._words(digits, codebooks), turned)
        return digits, 1 / np.maximum(cosines, np.float32(1e-6))

    def decode(self, digits: Integers, drawn: Drawn) -> Floats:
        rotation, codebooks = drawn
        words = self._words(digits, codebooks)
        return words if rotation is None else words @ rotation.T

    @cached_property
    def _slices(self) -> list[slice]:
        return [
            slice(*ends) for ends in pairwise(self.dim * part // self.parts for part in range(self.parts + 1))
        ]

    @cached_property
    def _weights(self) -> list[float]:
        """Each stage's axis is as long as what it is expected to take from the remainder."""
        kept = cosine_law(self.dim // self.parts).best_of(self.axes, power=2)
        return [math.sqrt(kept * (1 - kept) ** stage / self.parts) for stage in range(self.stages)]

    def _words(self, digits: Integers, codebooks: list[Floats]) -> Floats:
        """Unit vectors, before the rotation is undone."""
        words = np.zeros((digits.shape[1], self.dim), np.float32)
        for place, chosen in enumerate(digits):
            part, stage = divmod(place, self.stages)
            words[:, self._slices[part]] += _signed(codebooks[part][stage], chosen, self._weights[stage])
        return words / np.maximum(row_norms(words), np.float32(1e-30))[:, None]

    def _search(self, targets: Floats, codebook: Floats) -> Integers:
        """Digits (stages, rows) of the best path that the beam finds."""
        rows = np.arange(len(targets))[:, None]
        residuals, paths = targets[:, None], np.zeros((0, len(targets), 1), np.intp)
        for stage, (axes, weight) in enumerate(zip(codebook, self._weights, strict=True)):
            products = (residuals.reshape(-1, axes.shape[1]) @ axes.T).reshape(len(targets), -1, len(axes))
            merit = np.abs(products)
            if residuals.shape[1] > 1:
                merit -= (row_norms(residuals) ** 2 / np.float32(2 * weight))[:, :, None]
            best = _top(merit.reshape(len(targets), -1), self.beam if stage + 1 < self.stages else 1)
            parent, axis = np.divmod(best, len(axes))
            chosen = np.where(products[rows, parent, axis] < 0, 2 * len(axes) - 1 - axis, axis)
            residuals = residuals[rows, parent] - _signed(axes, chosen, weight)
            paths = np.concatenate([paths[:, rows, parent], chosen[None]])
        return paths[:, :, 0]


def stage_choices(dim: int, bits: int, rungs: int) -> Iterator[Stages]:
    """The best search that the work allows, beside a ladder of `rungs` rungs, if stages could win there."""
    spare = bits - math.log2(rungs)
    if dim < 2 or not 7 <= spare <= min(1.5 * dim + 16, 3 * dim + 5):
        return

    def work(stage_bits: int, beam: int) -> float:
        stages = math.ceil(spare / stage_bits)
        # Scanning the products costs about as much as making them from 48 coordinates.
        return float((dim + 48) * 2 ** (spare / stages - 1) * (1 + beam * (stages - 1)))

    stage_bits, beam = next((search for search in SEARCHES if work(*search) <= WORK), SEARCHES[-1])
    parts = max(min(int(work(stage_bits, beam) / (4 * WORK)), dim // LEAST_PART), 1)
    stages = math.ceil(spare / parts / stage_bits)
    axes = largest_fit(lambda axes: [rungs, *[2 * axes] * (parts * stages)], range(2, 2**stage_bits), bits)
    yield Stages(dim, parts, stages, axes, beam)


def _signed(axes: Floats, digits: Integers, weight: float) -> Floats:
    negative = digits >= len(axes)
    words: Floats = axes[np.where(negative, 2 * len(axes) - 1 - digits, digits)]
    words *= np.where(negative, np.float32(-weight), np.float32(weight))[..., None]
    return words


def _top(merit: Floats, count: int) -> Integers:
    """The columns of each row's `count` highest values. Overwrites `merit`."""
    rows, best = np.arange(len(merit)), np.empty((len(merit), count), np.intp)
    for rank in range(count):
        best[:, rank] = merit.argmax(axis=1)
        merit[rows, best[:, rank]] = -np.inf
    return best
