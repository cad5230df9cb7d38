"""How far a change of θ goes, and how far Newton's method may go at once."""

import math
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats

MOST_LOGITS = 4.0
"""That one step may move the rows where a column is extreme, beyond what they have moved already."""
LONG_STEP = 0.5
"""In a typical row's logit."""
HEAVY_RANGE = 4.0
"""A column with a larger range, in its own standard deviations, has outliers."""


@dataclass(frozen=True)
class Moves:
    gram: Floats  # (kept, kept)
    ranges: Floats  # (kept,) as in `Shapes`
    gaps: Floats
    farthest: float  # that the logits' root mean square may go

    def newton_step(self, theta: Floats, information: Floats, gradient: Floats) -> Floats:
        """Cut short where the Hessian can't be trusted so far."""
        step = np.linalg.solve(information, gradient)
        # Saturated outliers add nothing to the Hessian, until a step swings them to the other side.
        earned = np.where(step * theta > 0, 2, 0.5) * np.abs(theta) * (self.gaps == 0)
        limits = MOST_LOGITS / np.maximum(self.ranges, 1e-9) + earned
        held = np.abs(step) > limits
        if held.any():
            step[held], free = np.sign(step[held]) * limits[held], ~held
            rest = gradient[free] - information[np.ix_(free, held)] @ step[held]
            step[free] = np.linalg.solve(information[np.ix_(free, free)], rest).clip(
                -limits[free], limits[free]
            )
        radius = 1.5 + math.sqrt(theta @ self.gram @ theta)
        end = theta + step / max(math.sqrt(step @ self.gram @ step) / radius, 1)
        return end / max(math.sqrt(end @ self.gram @ end) / self.farthest, 1) - theta

    def damped(self, step: Floats, previous: Floats) -> Floats:
        """A step that undoes much of a long one shows that the Hessian is too low. The secant mends it."""
        length = float(previous @ self.gram @ previous)
        undone = -float(step @ self.gram @ previous) / length if length > LONG_STEP**2 else 0
        return step / (1 + undone) if undone > 0.5 else step

    def logit_change(self, start: Floats, end: Floats, hessian: Floats) -> float:
        """Of the rows that carry the Hessian, or a quarter of that of a level's or a column's extremes."""
        change = end - start
        typical = float(change @ hessian @ change * np.trace(self.gram) / np.trace(hessian))
        # Outliers far beyond saturation may move a little without harm.
        extreme = (
            np.abs(change) * self.ranges / np.maximum(np.abs(end) * self.ranges * (self.gaps == 0) / 6, 1)
        )
        return max(math.sqrt(max(typical, 0)), float(extreme.max()) / 4)

    def swings_outliers(self, start: Floats, end: Floats) -> bool:
        """Whether outlying rows may have crossed zero, which makes the Hessian at `end` a cautious one."""
        heavy = self.ranges > HEAVY_RANGE * np.sqrt(np.diag(self.gram))
        nearest = np.where(start * end > 0, np.minimum(np.abs(start), np.abs(end)), 0)
        return bool(np.any(heavy & (np.abs(end - start) * self.ranges > 2) & (nearest * self.ranges < 8)))
