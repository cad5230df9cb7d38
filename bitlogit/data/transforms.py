"""The closed list of things that a model may do to a column of numbers. It needs NumPy alone.

A node takes these from the coordinator, so the list leaves out whatever could single out one row in a sum:
a pole at a chosen value, or a power so high that only the largest value counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bitlogit.arrays import Floats

MAX_STEPS = 6
MAX_POWER = 6
MAX_KNOTS = 21


@dataclass(frozen=True)
class Step:
    kind: Literal["add", "multiply", "power", "log"]
    number: float = 0.0

    @property
    def is_polynomial(self) -> bool:
        """Whether it is defined for every value."""
        return self.kind != "log" and (self.kind != "power" or (self.number > 0 and self.number % 1 == 0))


def objection(steps: Sequence[Step]) -> str | None:
    """Why these steps are not on the list, if they aren't."""
    if len(steps) > MAX_STEPS:
        return f"has over {MAX_STEPS} operations"
    if not all(math.isfinite(step.number) for step in steps):
        return "has a number that isn't finite"
    if any(step.kind == "multiply" and step.number <= 0 for step in steps):
        return "multiplies by a number that isn't positive"
    if not 0 < math.prod(abs(step.number) for step in steps if step.kind == "power") <= MAX_POWER:
        return f"has a power of 0, or of over {MAX_POWER}"
    for place, step in enumerate(steps):
        shifts = [earlier.number for earlier in steps[:place] if earlier.kind == "add"]
        if step.kind == "power" and step.number < 0 and shifts:
            return "shifts a column before a negative power"
        if not step.is_polynomial and min(shifts, default=0) < 0:
            return "subtracts from a column before a log or a root"
    return None


def transform(values: Floats, steps: Sequence[Step]) -> Floats:
    """NaN or an infinity stands where a step is undefined."""
    with np.errstate(all="ignore"):
        for step in steps:
            values = values.astype(np.float64, copy=False)
            match step.kind:
                case "add":
                    values = values + step.number
                case "multiply":
                    values = values * step.number
                case "power":
                    values = values**step.number
                case "log":
                    values = np.log(values)
    return values


def natural_spline(values: Floats, knots: Sequence[float]) -> Floats:
    """(rows, knots − 1): a basis of the natural cubic splines that are zero at the first knot.

    Column j is 1 at knot j + 1 and 0 at the others, so its coefficient is a log odds ratio against the first
    knot. This is the cubic regression spline of Wood, Generalized Additive Models, section 5.3.1.
    """
    edges = np.array(knots, np.float64)
    gaps, identity = np.diff(edges), np.eye(len(edges))
    bands = np.diag((gaps[:-1] + gaps[1:]) / 3)
    bands += np.diag(gaps[1:-1] / 6, 1)[: len(bands), : len(bands)]
    bands += np.triu(bands, 1).T
    slopes = np.diff(identity, axis=0) / gaps[:, None]
    bends = np.zeros_like(identity)  # each basis function's second derivative at each knot
    bends[1:-1] = np.linalg.solve(bands, np.diff(slopes, axis=0))

    left = np.searchsorted(edges[1:-1], values)
    gap = gaps[left, None]
    along = (values - edges[left])[:, None] / gap
    inside = along.clip(0, 1)

    def cubic(share: Floats, beyond: Floats) -> Floats:
        """share³ − share, which goes on along its tangent past the outer knots."""
        return share**3 - share + (3 * share**2 - 1) * beyond

    curved = cubic(1 - inside, inside - along) * bends[left] + cubic(inside, along - inside) * bends[left + 1]
    basis: Floats = (1 - along) * identity[left] + along * identity[left + 1] + gap**2 / 6 * curved
    return basis[:, 1:]
