"""The lengths that scores may have, for which a quantiser is planned."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.quantisers import NormLaw
from bitlogit.randomness import Stream
from bitlogit.schemes.score.parts import FeatureLaw
from bitlogit.schemes.score.whitening import Whitening
from bitlogit.schemes.task import Spans

LEAST_DOUBT, MOST_DOUBT = 0.004, 0.8
"""The share of labels that the quantiser should expect to be coin flips, whatever the model says."""
SUM_DRAWS, MOST_SUMMED = 2048, 32


@dataclass(frozen=True)
class Weighting:
    """One choice of the rows' weights c(x), and what it does to the quantised coordinates."""

    norms: Floats  # (atoms,) lengths that a weighted score may have
    believed: Floats  # (atoms,) how often, if the model is right
    doubted: Floats  # (atoms,) how often, if labels are coin flips
    reach: float
    temper: float = 0.0  # c is the worst length to the power −temper, or less if that is past the reach
    undo: Floats | None = None  # (coordinates, coordinates): makes up for the weights, on average

    @property
    def magnification(self) -> float:
        """Of isotropic noise, by `undo`."""
        return 1.0 if self.undo is None else float((self.undo**2).sum() / len(self.undo))

    @property
    def energy(self) -> float:
        """E‖z‖², if the model is right."""
        return float(self.believed @ self.norms**2 / self.believed.sum())

    def law(self, excess: float) -> NormLaw:
        """With enough doubt of the model to make the scores' energy `excess` times what it foresees."""
        room = float(self.doubted @ self.norms**2) / max(float(self.believed @ self.norms**2), 1e-30) - 1
        doubt = min(max((excess - 1) / max(room, 1e-9), LEAST_DOUBT), MOST_DOUBT)
        return NormLaw.binned(self.norms, (1 - doubt) * self.believed + doubt * self.doubted, self.reach)


class LengthLaw(FeatureLaw):
    """A law that also knows how long the rows are, which `WhitenedScores` needs."""

    unit = 1
    """Rounds take a site's rows in multiples of this."""

    @abstractmethod
    def weightings(self, theta: Floats, whitening: Whitening, spans: Spans) -> list[Weighting]:
        """The choices for these rows."""


def label_law(chances: Floats, norms: Floats) -> tuple[Floats, Floats, Floats]:
    """The two lengths that each row's score may have, and their chances by the model and by a coin."""
    lengths = np.append((1 - chances) * norms, chances * norms)
    return lengths, np.append(chances, 1 - chances), np.full(len(lengths), 0.5)


def row_weights(worst: Floats, temper: float, reach: float) -> Floats:
    """c(x), from the length that a row's score would have under its less likely label."""
    worst = np.maximum(worst, 1e-12)
    weights: Floats = np.minimum(worst**-temper, reach / worst)
    return weights


def law_of_sums(law: NormLaw, dim: int, rows: int, excess: float) -> NormLaw:
    """Of ‖Σ z‖ / √rows, roughly: the rows' mean square, blurred as the products between them blur it."""
    stream = Stream(0, "sums")
    picks = np.searchsorted(np.cumsum(law.chances)[:-1], stream.uniform((SUM_DRAWS, min(rows, MOST_SUMMED))))
    squares = (law.norms[picks] ** 2).mean(axis=1)
    squares = law.energy + (squares - law.energy) * math.sqrt(picks.shape[1] / rows)
    # The cube of a normal is close to a chi-square.
    spread = 2 * (1 - 1 / rows) / (9 * dim)
    squares *= np.maximum(1 - spread + math.sqrt(spread) * stream.normal(SUM_DRAWS), 0) ** 3
    # Sites with different classes have different means, so a large excess isn't shared evenly.
    squares *= 1 - (excess - 1) * np.log(stream.uniform(SUM_DRAWS))
    return NormLaw.binned(np.sqrt(squares), np.ones(SUM_DRAWS), law.reach * math.sqrt(rows))
