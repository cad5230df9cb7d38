"""Planning the quantiser for a round, and what the coordinator then expects to hear."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.protocol import State
from bitlogit.quantisers import NormLaw, load_quantiser
from bitlogit.quantisers.sampled import plan_words
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.lengths import Weighting, law_of_sums

SLACK, SMALL_ROUND_SLACK, SMALL_ROUND = 0.05, 0.3, 0.02
"""How far the norms may move before the quantiser is planned anew; and so in a round with few of the rows."""
HEADROOM = 1.2
"""A plan reaches this much further than it must, so that it may serve again."""


@dataclass(frozen=True)
class Tuning:
    """A planned quantiser. The three sums are over the quantised coordinates, for one row."""

    weighting: Weighting
    law: NormLaw  # that it was planned for
    code: State
    word_bits: int  # of sampled words, or 0 if they don't pay
    noise: float  # E‖decoded − z‖²
    signal: float  # E‖z‖²
    energy: float  # E‖decoded‖²

    @property
    def variance(self) -> float:
        """Of a row's decoded score, once its weight is undone, if the model is right."""
        return (1 + self.noise / self.signal) * self.weighting.energy * self.weighting.magnification

    @property
    def span(self) -> float:
        """The longest score that it must carry, over a typical one."""
        return self.weighting.reach / math.sqrt(self.signal)


class Planner:
    """Planning takes longer than a small round, so a plan is kept while it fits well enough."""

    def __init__(self, options: Options, dim: int, bits: int) -> None:
        self._options, self._dim, self._bits = options, dim, bits
        self._latest: Tuning | None = None

    def tune(self, weightings: list[Weighting], excess: float = 1.0, share: float = 1.0) -> Tuning:
        """For a round with this `share` of the rows, whose energy is `excess` times the model's."""
        latest, choices = self._latest, {each.temper: each for each in weightings}
        if latest and (weighting := choices.get(latest.weighting.temper)):
            law, slack = self._law(weighting, excess), SMALL_ROUND_SLACK if share < SMALL_ROUND else SLACK
            if law.reach <= latest.law.reach and _distance(law, latest.law) < slack:
                ratio = law.energy / latest.law.energy
                sums = {name: ratio * getattr(latest, name) for name in ("noise", "signal", "energy")}
                return replace(latest, weighting=weighting, **sums)
        trials = [self._plan(weighting, excess) for weighting in weightings]
        self._latest = min(trials, key=lambda each: each.variance)
        return self._latest

    def _law(self, weighting: Weighting, excess: float) -> NormLaw:
        rows = self._options.rows_per_message
        law = weighting.law(excess) if rows == 1 else law_of_sums(weighting.law(1), self._dim, rows, excess)
        return law.hedged()

    def _plan(self, weighting: Weighting, excess: float) -> Tuning:
        options, law = self._options, self._law(weighting, excess)
        law = replace(law, reach=law.reach * HEADROOM ** (1 - weighting.temper))
        quantiser = load_quantiser(options.quantiser)
        given = {name: options.parameters.get(name, usual) for name, usual in quantiser.parameters.items()}
        plan = quantiser.plan(self._dim, self._bits, law, **given)
        noise, energy, word_bits = plan.noise, plan.noise + law.energy, 0
        if options.average and self._bits <= 2 * self._dim + 8:  # beyond, words gain nothing and are slow
            noise, energy, word_bits = min((noise, energy, 0), plan_words(self._dim, self._bits, law))
        # In a batch the excess is mostly the rows' common mean, which a sum gathers and is no noise.
        signal = law.energy / (excess if options.rows_per_message > 1 else 1)
        return Tuning(weighting, law, plan.state, word_bits, noise, signal, energy)


def _distance(first: NormLaw, second: NormLaw) -> float:
    """The largest relative difference in the scale of the norms, by their first three moments."""
    powers = np.arange(1, 4)
    moments: list[Floats] = [law.chances @ law.norms[:, None] ** powers for law in (first, second)]
    return float(np.abs(np.log(moments[0] / moments[1]) / powers).max())
