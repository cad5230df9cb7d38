"""A quantiser plans a code at the coordinator, and both ends build that code from the plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bitlogit.arrays import Bits, Floats
from bitlogit.protocol import State
from bitlogit.randomness import Stream

HEDGE = 0.001
"""The share of the energy that a hedged law puts in each octave."""


@dataclass(frozen=True)
class NormLaw:
    """What is expected of the vectors' lengths. Only `reach` bears on bias; the rest is for tuning."""

    norms: Floats  # (atoms,) rising
    chances: Floats  # (atoms,) summing to 1
    reach: float  # no vector is longer

    @property
    def energy(self) -> float:
        """E‖z‖²."""
        return float(self.chances @ self.norms**2)

    def hedged(self) -> "NormLaw":
        """With some weight on every octave up to the reach, so that no surprise is coded too coarsely."""
        octaves = self.reach / 2.0 ** np.arange(max(np.log2(self.reach / np.sqrt(self.energy)) - 1, 0))
        chances = np.append(self.chances, HEDGE * self.energy / octaves**2)
        return NormLaw.binned(np.append(self.norms, octaves), chances, self.reach)

    def blurred(self, factors: Floats, reach: float) -> "NormLaw":
        """The law of the length times one of `factors`, each as likely."""
        chances = np.repeat(self.chances / len(factors), len(factors))
        return NormLaw.binned(np.outer(self.norms, factors).ravel(), chances, reach)

    @classmethod
    def binned(cls, norms: Floats, weights: Floats, reach: float) -> "NormLaw":
        """The law of a weighted sample, merged into bins a twelfth of an octave wide."""
        norms = np.minimum(norms, reach)
        floor = 1e-2 * np.sqrt(weights @ norms**2 / weights.sum()) + 1e-30
        bins = (12 * np.log2(np.maximum(norms, floor) / floor)).astype(np.intp)
        mass, energy = np.bincount(bins, weights), np.bincount(bins, weights * norms**2)
        held = mass > 0
        return cls(np.sqrt(energy[held] / mass[held]), mass[held] / mass.sum(), reach)


@dataclass(frozen=True)
class Plan:
    state: State  # all that `build` needs; it is sent to the nodes
    noise: float  # predicted E‖decoded − z‖², from which the standard errors take their share of noise


class Code(Protocol):
    """E[decode(encode(z))] = z over the streams, for ‖z‖ up to the reach. Both calls get equal streams."""

    def encode(self, vectors: Floats, stream: Stream) -> Bits:
        """(rows, dim) float32 to (rows, bits). A row's bits depend on no other row."""

    def decode(self, bits: Bits, stream: Stream) -> Floats:
        """(rows, bits) to (rows, dim). Every pattern of bits decodes to a finite vector."""


@dataclass(frozen=True)
class Quantiser:
    plan: Callable[..., Plan]  # from (dim, bits, law), and the parameters by name
    build: Callable[[int, int, State], Code]  # from (dim, bits, the plan's state)
    parameters: Mapping[str, bool | int | float | str] = field(default_factory=dict)  # with their defaults


def row_norms(vectors: Floats) -> Floats:
    norms: Floats = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return norms
