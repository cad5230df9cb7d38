"""Naming a row's levels, in place of quantising their dummies.

A text column with 40 levels takes 39 coordinates, but under 6 bits name its level exactly. With a triangular
whitening, the first coordinates depend on the intercept and the named columns alone, and the rest are what
those leave unexplained. A message holds both parts side by side, or, when bits are few, one part, by lot.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Bits, Floats, Integers
from bitlogit.protocol import State
from bitlogit.protocol.packing import from_bits, to_bits
from bitlogit.quantisers.ladder import round_to_table
from bitlogit.quantisers.spherical import typical_energy
from bitlogit.randomness import Stream

STEP_CHOICES = (1, 2, 3, 4, 6, 8, 16, 64, 1024)
MOST_BITS = 62
WORTHWHILE = 0.97
"""A column is named only if that is predicted to leave at most this share of the variance."""
USUAL_VARIANCE = 0.12
"""The mean of p(1 − p) that the choice of columns assumes, as it is made before any label is heard."""


@dataclass(frozen=True)
class LevelCode:
    """Word 0 says that the residual rounded to zero. The others give the levels, its sign and its size."""

    factors: tuple[range, ...]  # the dummies of each named column
    coordinates: int  # whitened coordinates that they and the intercept span
    steps: int  # sizes of residual
    share: float  # of the rows that name their levels; at 1, every row sends both parts

    @classmethod
    def from_state(cls, state: State) -> "LevelCode":
        factors = tuple(range(start, stop) for start, stop in state["factors"].tolist())
        return cls(factors, state["coordinates"], state["steps"], state["share"])

    def state(self) -> State:
        ends = np.array([(factor.start, factor.stop) for factor in self.factors])
        return vars(self) | {"factors": ends}

    @property
    def columns(self) -> list[int]:
        return [0, *(column for factor in self.factors for column in factor)]

    @property
    def bits(self) -> int:
        return (2 * self.steps * _combinations(self.factors)).bit_length()

    @property
    def shares(self) -> tuple[float, float]:
        """Of the rows that send the named part, and of those that send the rest."""
        return self.share, 1 - self.share if self.share < 1 else 1

    def other_bits(self, bits: int) -> int:
        return bits if self.share < 1 else bits - self.bits

    def deal(self, stream: Stream, rows: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which rows send the named part, and which the rest."""
        names = stream.uniform(rows) < self.share
        return names, ~names if self.share < 1 else names

    def encode(self, features: Floats, residuals: Floats, chance: Floats) -> Bits:
        words = np.zeros(len(features), np.int64)
        for factor in self.factors:
            levels = features[:, factor.start : factor.stop] @ np.arange(1, len(factor) + 1, dtype=np.float32)
            words = words * (len(factor) + 1) + levels.astype(np.int64)
        sizes = round_to_table(np.abs(residuals), _sizes(self.steps), chance)
        return to_bits(np.where(sizes > 0, (2 * words + (residuals < 0)) * self.steps + sizes, 0), self.bits)

    def decode(self, bits: Bits, whitening: Floats) -> Floats:
        """(rows, coordinates) scores, given the whitening's first columns."""
        words = from_bits(bits)
        signed, sizes = np.divmod(words - 1, self.steps)
        residuals = _sizes(self.steps)[sizes + 1] * (1 - 2 * (signed & 1)) * (words > 0)
        scores, rest = np.tile(whitening[0], (len(bits), 1)), signed >> 1
        for factor in reversed(self.factors):
            rest, levels = np.divmod(rest, len(factor) + 1)
            scores += np.pad(whitening[factor.start : factor.stop], ((1, 0), (0, 0)))[levels]
        scores *= residuals[:, None]
        return scores


def choose_levels(factors: tuple[range, ...], kept: Integers, bits: int) -> tuple[LevelCode | None, float]:
    """Add text columns one by one, while the predicted energy falls. Gives that energy too."""
    best, least = None, typical_energy(len(kept), bits)
    while True:
        named = best.factors if best else ()
        trials = [
            trial
            for factor in factors
            if factor not in named
            for trial in _layouts((*named, factor), kept, bits)
        ]
        energy, code = min(trials, key=lambda trial: trial[0], default=(math.inf, None))
        if energy > WORTHWHILE * least:
            return best, least
        best, least = code, energy


@lru_cache(maxsize=256)
def rounding_inflation(steps: int, variance: float) -> float:
    """E[rounded residual²] / E[residual²], if p has the symmetric Beta law with this mean of p(1 − p)."""
    shape = 2 * variance / max(1 - 4 * variance, 0.01)
    residuals = (np.arange(4099) + 0.5) / 4099
    chances = (4 * residuals * (1 - residuals)) ** (shape - 1) * (1 - residuals)
    sizes = _sizes(steps)
    return float(chances @ np.interp(residuals, sizes, sizes**2) / (chances @ residuals**2))


def _layouts(factors: tuple[range, ...], kept: Integers, bits: int) -> list[tuple[float, LevelCode]]:
    """Each way to fit these columns into a message, with its predicted energy."""
    code = LevelCode(factors, 0, 1, 1.0)
    named = len(set(code.columns) & set(kept.tolist()))
    others, layouts = len(kept) - named, []
    most = (2 ** min(bits, MOST_BITS) - 1) // (2 * _combinations(factors))
    for steps in sorted({min(choice, most) for choice in STEP_CHOICES} - {0}):
        code = replace(code, coordinates=named, steps=steps)
        energy = named * rounding_inflation(steps, USUAL_VARIANCE)
        if not others:
            layouts.append((energy, code))
            continue
        if code.bits < bits:
            layouts.append((energy + typical_energy(others, bits - code.bits), code))
        first, second = math.sqrt(energy), math.sqrt(typical_energy(others, bits))
        layouts.append(((first + second) ** 2, replace(code, share=first / (first + second))))
    return layouts


def _combinations(factors: tuple[range, ...]) -> int:
    return math.prod(len(factor) + 1 for factor in factors)


def _sizes(steps: int) -> Floats:
    """Closer together near zero, where most residuals lie."""
    return np.linspace(0, 1, steps + 1) ** 1.3
