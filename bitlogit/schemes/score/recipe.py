"""What the coordinator tells the nodes for a round, and what it expects to hear back."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.protocol import State
from bitlogit.quantisers import DEFAULT_QUANTISER, NormLaw, load_quantiser
from bitlogit.quantisers.sampled import plan_words
from bitlogit.randomness import Stream
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.messages import CODE_PREFIX
from bitlogit.schemes.score.naming import Naming, rounding_inflation
from bitlogit.schemes.score.whitening import Whitening

LEAST_DOUBT, MOST_DOUBT = 0.004, 0.8
"""The share of labels that the quantiser should expect to be coin flips, whatever the model says."""
SLACK, SMALL_ROUND_SLACK, SMALL_ROUND = 0.05, 0.3, 0.02
"""How far the norms may move before the quantiser is planned anew; and so in a round with few of the rows."""
HEADROOM = 1.2
"""A plan reaches this much further than it must, so that it may serve again."""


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

    def law(self, excess: float) -> NormLaw:
        """With enough doubt of the model to make the scores' energy `excess` times what it foresees."""
        room = float((self.doubted @ self.norms**2) / (self.believed @ self.norms**2)) - 1
        doubt = min(max((excess - 1) / max(room, 1e-9), LEAST_DOUBT), MOST_DOUBT)
        return NormLaw.binned(self.norms, (1 - doubt) * self.believed + doubt * self.doubted, self.reach)


@dataclass(frozen=True, eq=False)
class Recipe:
    state: State  # all but θ, which changes each round
    whitening: Whitening
    unwhitening: Floats  # (kept, kept): from a sum of decoded vectors to a sum of (y − p)·x
    noise: Floats  # (kept,) predicted, for each row: the variance that quantising adds,
    signal: Floats  # the variance before it,
    energy: Floats  # and the decoded vectors' mean square
    excess: float  # the multiple of the model's energy that the quantiser was tuned for

    @property
    def parts(self) -> list[slice]:
        """Coordinates that are coded together, and so are equally noisy."""
        parts = (slice(0, self.whitening.named), slice(self.whitening.named, len(self.noise)))
        return [part for part in parts if part.stop > part.start]


class RecipeWriter:
    """Planning a quantiser takes longer than a small round, so a plan is kept while it fits well enough."""

    def __init__(self, options: Options, naming: Naming | None = None) -> None:
        self._options, self._naming = options, naming
        self._bits = options.budget.bits if naming is None else naming.other_bits(options.budget.bits)
        self._latest: _Tuning | None = None

    def write(
        self,
        whitening: Whitening,
        weightings: list[Weighting],
        excess: float = 1.0,
        mean_hessian: float = 0.25,
        share: float = 1.0,
    ) -> Recipe:
        """For a round with this `share` of the rows. There are no weightings if every coordinate is named."""
        naming, named, size = self._naming, whitening.named, len(whitening.inverse)
        state, unwhitening = {**whitening.state, "temper": 0.0, "reach": 1.0}, whitening.inverse.T
        moments = np.stack([np.zeros(size), whitening.variances, np.zeros(size)])
        noise, signal, energy = moments
        if weightings:
            slack = SMALL_ROUND_SLACK if share < SMALL_ROUND else SLACK
            weighting, law, tuning = self._choose(size - named, weightings, excess, slack)
            state |= {**tuning.state, "temper": weighting.temper, "reach": weighting.reach}
            # In a batch the excess is mostly the rows' common mean, which a sum gathers and is no noise.
            own = law.energy / (excess if self._options.rows_per_message > 1 else 1)
            drift = law.energy / tuning.law.energy
            moments[:, named:] = np.array([[tuning.noise * drift], [own], [tuning.energy * drift]]) / (
                size - named
            )
            if weighting.undo is not None:
                unwhitening = unwhitening @ weighting.undo
        if naming:
            state |= naming.state()
            energy[:named] = (
                signal[:named] * rounding_inflation(naming.steps, mean_hessian) / naming.shares[0]
            )
            energy[named:] /= naming.shares[1]
            noise = np.maximum(energy - signal, 0)
        return Recipe(state, whitening, unwhitening, noise, signal, energy, excess)

    def _choose(
        self, dim: int, weightings: list[Weighting], excess: float, slack: float
    ) -> tuple[Weighting, NormLaw, "_Tuning"]:
        """The latest weighting and tuning if they still fit, else the least noisy."""
        if latest := self._latest:
            weighting = next(weighting for weighting in weightings if weighting.temper == latest.temper)
            law = self._law(dim, weighting, excess)
            if law.reach <= latest.law.reach and _distance(law, latest.law) < slack:
                return weighting, law, latest
        laws = [self._law(dim, weighting, excess) for weighting in weightings]
        trials = [
            (weighting, law, self._tune(dim, weighting.temper, law))
            for weighting, law in zip(weightings, laws, strict=True)
        ]
        best = min(trials, key=lambda trial: (trial[2].noise + trial[1].energy) * trial[0].magnification)
        self._latest = best[2]
        return best

    def _law(self, dim: int, weighting: Weighting, excess: float) -> NormLaw:
        rows = self._options.rows_per_message
        return (
            weighting.law(excess) if rows == 1 else _law_of_sums(weighting.law(1), dim, rows, excess)
        ).hedged()

    def _tune(self, dim: int, temper: float, law: NormLaw) -> "_Tuning":
        law = replace(law, reach=law.reach * HEADROOM ** (1 - temper))
        plan = load_quantiser(self._options.quantiser).plan(dim, self._bits, law)
        noise, energy = plan.noise, plan.noise + law.energy
        state = {CODE_PREFIX + key: value for key, value in plan.state.items()}
        state["quantiser"] = self._options.quantiser or DEFAULT_QUANTISER
        if self._options.average:
            state["word_bits"] = 0
            if self._bits <= 2 * dim + 8:  # beyond this, words gain nothing and are slow
                noise, energy, state["word_bits"] = min((noise, energy, 0), plan_words(dim, self._bits, law))
        return _Tuning(temper, law, state, noise, energy)


@dataclass(frozen=True)
class _Tuning:
    temper: float
    law: NormLaw
    state: State
    noise: float
    energy: float


def _distance(first: NormLaw, second: NormLaw) -> float:
    """The largest relative difference in the scale of the norms, by their first three moments."""
    powers = np.arange(1, 4)
    ours, theirs = (law.chances @ law.norms[:, None] ** powers for law in (first, second))
    return float(np.abs(np.log(ours / theirs) / powers).max())


def _law_of_sums(law: NormLaw, dim: int, rows: int, excess: float) -> NormLaw:
    """Of ‖Σ z‖ / √rows, roughly: the rows' mean square, blurred as the products between them blur it."""
    stream, draws = Stream(0, "sums"), 2048
    picks = np.searchsorted(np.cumsum(law.chances)[:-1], stream.uniform((draws, min(rows, 32))))
    squares = (law.norms[picks] ** 2).mean(axis=1)
    if rows > 32:
        squares = law.energy + (squares - law.energy) * math.sqrt(32 / rows)
    # The cube of a normal is close to a chi-square.
    spread = 2 * (1 - 1 / rows) / (9 * dim)
    squares *= np.maximum(1 - spread + math.sqrt(spread) * stream.normal(draws), 0) ** 3
    # Sites with different classes have different means, so a large excess isn't shared evenly.
    squares *= 1 - (excess - 1) * np.log(stream.uniform(draws))
    return NormLaw.binned(np.sqrt(squares), np.ones(draws), law.reach * math.sqrt(rows))
