"""The closed list of things that a model may do to a column of numbers. It needs NumPy alone.

A node takes these from the coordinator, so the list leaves out whatever could single out one row in a sum:
a pole at a chosen value, or a power so high that only the largest value counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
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
    starts, pieces = _spline_pieces(tuple(knots))
    piece = np.searchsorted(starts[1:], values)
    along = values - starts[piece]
    basis: Floats = pieces[0].take(piece, axis=1)
    for coefficients in pieces[1:]:
        basis *= along
        basis += coefficients.take(piece, axis=1)
    return basis.T


@lru_cache(64)
def _spline_pieces(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Where each piece is measured from, and (4, basis, pieces) coefficients, from the cube's down."""
    gaps, values = np.diff(knots)[:, None], np.eye(len(knots))[:, 1:]
    chords, inner = np.diff(values, axis=0) / gaps, len(knots) - 2
    beside = np.eye(inner, k=1) * gaps[1:] / 6
    bends = np.zeros_like(values)  # second derivatives at the knots
    bands = np.eye(inner) * (gaps[:-1] + gaps[1:]) / 3 + beside + beside.T
    bends[1:-1] = np.linalg.solve(bands, np.diff(chords, axis=0))
    slopes = chords - gaps * (2 * bends[:-1] + bends[1:]) / 6
    last_slope, none = chords[-1] + gaps[-1] * bends[-2] / 6, np.zeros(len(knots) - 1)
    pieces = [  # a line comes before the first knot, and after the last
        np.vstack([none, np.diff(bends, axis=0) / (6 * gaps), none]),
        np.vstack([none, bends / 2]),
        np.vstack([slopes[0], slopes, last_slope]),
        np.vstack([values[0], values]),
    ]
    return np.array([knots[0], *knots], np.float64), np.array(pieces).transpose(0, 2, 1).copy()
