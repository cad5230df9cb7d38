"""Logistic regression on sign patterns. With no intercept, a row matters only through the signs of Y·X."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Bits, Floats, sigmoid
from bitlogit.protocol.packing import from_bits, to_bits

BOX = 15.0
"""No coefficient is let beyond ±BOX. Odds of e¹⁵ to 1 would take tens of millions of rows to measure."""
COUNTED_WIDTH = 14
"""Patterns of up to this many signs are counted. Wider ones seldom repeat, and are kept packed."""
CHUNK_SIGNS = 2**18
MAX_STEPS = 50
TOLERANCE = 1e-4
"""Newton's method converges quadratically, so after a step this short the error is about its square."""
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
        """Newton's method. Where the rows are separated, it stops at the box or where the loss is flat."""
        theta = start
        loss, gradient, hessian = self._derivatives(theta)
        for _ in range(MAX_STEPS):
            values, vectors = np.linalg.eigh(hessian)
            inverse = (vectors / np.maximum(values, LEAST_INFORMATION)) @ vectors.T
            step = -inverse @ gradient
            if np.abs(step).max() < TOLERANCE:
                solved = values[0] > LEAST_INFORMATION
                return Regression(np.clip(theta + step, -BOX, BOX), inverse if solved else None)
            while True:
                trial = np.clip(theta + step, -BOX, BOX)
                lower, gradient, hessian = self._derivatives(trial)
                if lower <= loss or np.abs(step).max() < TOLERANCE:
                    break
                step /= 2
            theta, loss = trial, lower
        return Regression(theta, None)

    def _derivatives(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The summed loss, its gradient and its Hessian."""
        loss, gradient, hessian = 0.0, np.zeros(self.width), np.zeros((self.width, self.width))
        for agrees, counts in self._chunks():
            signs = 2.0 * agrees - 1
            margins = signs @ theta
            miss = sigmoid(-margins)
            loss += float(counts @ np.logaddexp(0, -margins))
            gradient -= (counts * miss) @ signs
            signs *= np.sqrt(counts * miss * (1 - miss))[:, None]
            hessian += signs.T @ signs
        return loss, gradient, hessian

    def _chunks(self) -> Iterator[tuple[Bits, Floats]]:
        seen = np.flatnonzero(self._counts)
        if seen.size:
            yield to_bits(seen, self.width), self._counts[seen]
        packed = np.frombuffer(self._packed, np.uint8).reshape(-1, -(-self.width // 8))
        size = CHUNK_SIGNS // self.width
        for start in range(0, len(packed), size):
            agrees = np.unpackbits(packed[start : start + size], axis=1, count=self.width)
            yield agrees, np.ones(len(agrees))
