"""The coordinator's quadratic model of the loss."""

import math
from collections.abc import Collection

import numpy as np

from bitlogit.arrays import Floats


class Quadratic:
    """A Hessian and its inverse, over the columns that aren't `frozen`. Steps are zero at the others."""

    def __init__(self, hessian: Floats, frozen: Collection[int]) -> None:
        self.hessian, self.frozen = hessian, frozen
        free = np.delete(np.arange(len(hessian)), list(frozen))
        self._block = np.ix_(free, free)
        self.inverse = self._invert(hessian)

    @property
    def variances(self) -> Floats:
        return np.diag(self.inverse)

    @property
    def inflation(self) -> float:
        """The largest variance inflation factor, which says how much rounding errors are magnified."""
        return float((self.variances * np.diag(self.hessian)).max(initial=1))

    def decrement(self, gradient: Floats) -> float:
        """The Newton step's length in standard errors. No coefficient's own move is longer."""
        return math.sqrt(max(float(gradient @ self.inverse @ gradient), 0))

    def step(self, gradient: Floats, radius: Floats, damping: float = 0.0) -> Floats:
        """The Newton step, damped further until no entry passes its `radius`.

        Damping holds back the flat directions, such as a rare level's, and leaves the rest their whole step.
        """
        while True:
            inverse = self._invert(self.hessian + np.diag(damping / radius**2)) if damping else self.inverse
            step: Floats = -inverse @ gradient
            if not np.abs(step / radius).max() > 1:
                return step
            hessian_along = (step @ self.hessian @ step) / ((step / radius) ** 2).sum()
            damping = max(3 * damping, 0.3 * hessian_along, 1e-15)

    def learn(self, step: Floats, change: Floats, rescale: bool) -> None:
        """The BFGS update, for a `change` of gradient over `step`.

        With `rescale`, a fall in Hessian along the step is first taken to hold in every direction.
        """
        pushed = self.hessian @ step
        seen, expected = float(change @ step), float(pushed @ step)
        if not 1e-3 * expected < seen < 1e3 * expected:  # rounding noise, or too far for a quadratic
            return
        scale = min(seen / expected, 1) if rescale else 1
        known = np.outer(change, change) / seen
        self.hessian = scale * (self.hessian - np.outer(pushed, pushed) / expected) + known
        pulled = self.inverse @ change / scale
        cross = np.outer(step, (1 + change @ pulled / seen) * step / 2 - pulled) / seen
        self.inverse = self.inverse / scale + cross + cross.T

    def _invert(self, matrix: Floats) -> Floats:
        inverse, scale = np.zeros_like(matrix), np.sqrt(np.diag(matrix[self._block]))
        scales = np.outer(scale, scale)
        inverse[self._block] = np.linalg.inv(matrix[self._block] / scales) / scales
        return inverse
