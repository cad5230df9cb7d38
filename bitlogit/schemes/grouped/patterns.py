"""Logistic regression on sign patterns. With no intercept, a row matters only through the signs of Y·X."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Bits, Floats
from bitlogit.glm.inference import covariance
from bitlogit.glm.logistic import Chunk, evaluate
from bitlogit.glm.newton import minimise
from bitlogit.protocol.packing import from_bits, to_bits

BOX = 15.0
"""No coefficient is let beyond ±BOX. Odds of e¹⁵ to 1 would take tens of millions of rows to measure."""
COUNTED_WIDTH = 14
"""Patterns of up to this many signs are counted. Wider ones seldom repeat, and are kept packed."""
CHUNK_SIGNS = 2**18
MAX_STEPS = 50
TOLERANCE = 1e-3
"""In standard errors. After a Newton step this short, the error is about its square."""
LEAST_INFORMATION = 1e-4
"""Below this in any direction, the standard error is over 100: the rows say nothing about it."""


@dataclass(frozen=True)
class Regression:
    theta: Floats  # (width,), inside the box
    covariance: Floats | None  # None if the likelihood has no single maximum inside the box


class Patterns:
    """One group's rows."""

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, 0
        self._counts = np.zeros(2**width if width <= COUNTED_WIDTH else 0)
        self._packed = bytearray()

    def add(self, agrees: Bits) -> None:
        """(rows, width): 1 where the sign of X is that of Y."""
        self.rows += len(agrees)
        if self._counts.size:
            np.add.at(self._counts, from_bits(agrees), 1.0)
        else:
            self._packed += np.packbits(agrees, axis=1).tobytes()

    def fit(self, start: Floats) -> Regression:
        """If the rows are separated, the solver stops where the loss is flat, and θ is clipped."""
        solution = minimise(lambda theta: evaluate(self._chunks(), theta), start, TOLERANCE, MAX_STEPS)
        theta, root = np.clip(solution.theta, -BOX, BOX), solution.evaluation.root
        is_inside = solution.converged and np.array_equal(theta, solution.theta)
        is_solved = is_inside and np.linalg.norm(root, -2) ** 2 > LEAST_INFORMATION
        return Regression(theta, covariance(root) if is_solved else None)

    def _chunks(self) -> Iterator[Chunk]:
        seen = np.flatnonzero(self._counts)
        if seen.size:
            yield Chunk.of(2.0 * to_bits(seen, self.width) - 1, np.ones(len(seen)), self._counts[seen])
        packed = np.frombuffer(self._packed, np.uint8).reshape(-1, -(-self.width // 8))
        size = CHUNK_SIGNS // self.width
        for start in range(0, len(packed), size):
            agrees = np.unpackbits(packed[start : start + size], axis=1, count=self.width)
            yield Chunk.of(2.0 * agrees - 1, np.ones(len(agrees)))
