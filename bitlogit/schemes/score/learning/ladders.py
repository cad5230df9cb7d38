"""The lengths of a question's answers: their law, as the rungs heard show it, and the best ladder for it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.schemes.score.learning.plan import Subject
from bitlogit.schemes.score.learning.response import response

GRID = 2.0 ** (np.arange(-42, 1) / 3)
"""The lengths that a law tells apart, as shares of the top rung."""
RUNGS = (1, 2, 3, 4, 5, 6, 8, 12, 16)
LEAST_GAIN = 0.01
"""The share of the noise that more rungs must save, to be worth their bytes in the plan."""
NEAR_MISS = 1e-12
"""Every rung keeps this chance, since a real length may lie between those of the grid."""
MEMORY = 0.75
"""The share of its evidence that a law keeps from one round to the next."""


@dataclass(frozen=True)
class LengthLaw:
    chances: Floats  # of each length in GRID
    answers: float = 100  # that it counts for, beside a round's

    @classmethod
    def guess(cls, scale: float) -> "LengthLaw":
        """A gamma law of shape ½, which is about that of h·‖u‖² and |y − p|·‖u‖ on normal rows."""
        chances = np.sqrt(GRID / scale) * np.exp(-GRID / scale) + 1e-5 * np.minimum(scale / GRID, 1) ** 3
        return cls(chances / chances.sum())

    @classmethod
    def of(cls, lengths: Floats, chances: Floats | None = None, answers: float = 100) -> "LengthLaw":
        """Of a sample. Each length is split between its neighbours on the grid, so that the mean is kept."""
        binned, chances = np.zeros(len(GRID)), np.ones(len(lengths)) if chances is None else chances
        below, parts = np.divmod(np.interp(lengths, GRID, np.arange(len(GRID)) * (1 - 1e-12)), 1)
        for step, shares in enumerate((1 - parts, parts)):
            np.add.at(binned, below.astype(np.intp) + step, shares * chances)
        return cls(binned / binned.sum(), answers)

    @property
    def mean(self) -> float:
        return float(self.chances @ GRID)

    def scaled(self, factor: float) -> "LengthLaw":
        return self.of(GRID * factor, self.chances, self.answers)

    def rung_chances(self, lengths: Floats) -> Floats:
        """(..., rungs), for ladders (..., rungs)."""
        return _reached(lengths) @ self.chances

    def rung_means(self, lengths: Floats) -> Floats:
        """(rungs,): the mean length of the rows that land on each rung."""
        means: Floats = _reached(lengths) @ (self.chances * GRID) / self.rung_chances(lengths)
        return means.clip(np.append(0, lengths[:-1]), np.append(lengths[1:], 1))

    def updated(self, lengths: Floats, counts: Floats, asked: float) -> "LengthLaw":
        """By a few steps of expectation-maximisation. Smoothing keeps unheard lengths possible."""
        reached = _reached(lengths)
        reached = np.vstack([np.maximum(1 - reached.sum(axis=0), NEAR_MISS), reached])
        heard = np.append(max(asked - counts.sum(), 0), counts) + self.answers * reached @ self.chances
        padded = np.pad(self.chances, 1, "edge") + 1e-30
        chances = np.convolve(padded, [0.1, 0.8, 0.1], "valid")
        for _ in range(3):
            chances = chances * (heard / (reached @ chances) @ reached)
            chances /= chances.sum()
        return LengthLaw(chances, MEMORY * (self.answers + asked) + 1)


class Ladder(NamedTuple):
    noise: float  # the mean square of a decoded answer, over that of the top rung
    lengths: Floats  # as shares of the top rung
    axes: Integers


def best_ladder(
    law: LengthLaw, subject: Subject, dim: int, axes: int, most_axes: int, stages: int, most_rungs: int
) -> Ladder:
    """With `axes` to share out. Rungs are further apart as they rise, and the rare high ones get few axes."""
    # One answer on a high rung with too few axes would swamp the Hessian, in a direction that means little.
    least = min(max(axes // 20, 2), 12) if subject is Subject.SQUARE and dim > 1 else 1
    typical = np.log(law.chances @ GRID**2 / (law.chances @ GRID))
    lowest = np.minimum(typical + np.arange(-2.4, 0.7, 0.2), -0.2)[:, None, None]
    best = None
    for rungs in (rungs for rungs in RUNGS if rungs == 1 or rungs <= min(most_rungs, axes // least)):
        places = np.linspace(1, 0, rungs)[::-1] ** np.array([[1], [1.5], [2.2], [3]])
        spread = 0.85 * places + 0.15 * np.linspace(1, 0, rungs)[::-1]
        lengths = np.exp(lowest * (1 - spread)).reshape(-1, rungs)
        energies = law.rung_chances(lengths) * lengths**2
        wants = np.ones_like(energies) if stages else energies**0.7
        shared = least + (axes - least * rungs) * wants / wants.sum(axis=1, keepdims=True)
        counts = np.minimum(shared + 1e-9, 1 if dim == 1 else most_axes).astype(np.intp)
        noises = (energies / gains(subject, dim, counts, 1, stages) ** 2).sum(axis=1)
        choice = noises.argmin()
        if best is None or noises[choice] < (1 - LEAST_GAIN) * best.noise:
            best = Ladder(float(noises[choice]), lengths[choice], counts[choice])
    assert best is not None
    return best


def gains(subject: Subject, dim: int, axes: Integers, favoured: int, stages: int = 0) -> Floats:
    """What a word must be divided by, to be right on average."""
    reply = response(dim, axes, favoured, stages)
    return reply.cosine if subject.signs == 2 else reply.contrast(dim)


def _reached(lengths: Floats) -> Floats:
    """(..., rungs, GRID): the chance that each length is rounded to each rung."""
    below = np.concatenate([np.zeros_like(lengths[..., :1]), lengths[..., :-1]], axis=-1)
    at_least = ((GRID - below[..., None]) / (lengths - below)[..., None]).clip(0, 1)
    return NEAR_MISS - np.diff(at_least, axis=-2, append=0)
