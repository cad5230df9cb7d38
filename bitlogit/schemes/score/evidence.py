"""What the rounds have said so far, and how far each is to be trusted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.recipe import Recipe

TOLERATED_SURPRISE = 1.4
"""A round loses weight only for energy beyond this multiple of the prediction. Weights that followed every
fluctuation would depend on the noise that they multiply, and so bias the answer."""
DRIFT_DOUBT = 0.3
"""How much a round's weight falls once its score is larger than noise explains. Such errors all point one
way and add up over the rounds, so they count for more than their own size."""


@dataclass
class Round:
    theta: Floats  # (dim,) float32, as it was sent
    recipe: Recipe
    products: Floats  # (kept, kept) the decoded vectors' sum of outer products; empty if it isn't wanted
    tallies: dict[int, Floats] = field(default_factory=dict)  # by site: decoded sums, and sums of squares
    site_rows: dict[int, int] = field(default_factory=dict)

    def add(self, site: int, rows: int, decoded: Floats) -> None:
        tally = np.stack(
            [np.ones(len(decoded), decoded.dtype) @ decoded, np.einsum("ij,ij->j", decoded, decoded)]
        )
        self.tallies[site] = self.tallies.get(site, 0) + tally.astype(float)
        self.site_rows[site] = self.site_rows.get(site, 0) + rows
        if self.products.size:
            self.products += decoded.T @ decoded

    def keep_only(self, sites: Mapping[int, int]) -> None:
        for site in set(self.tallies) - set(sites):
            del self.tallies[site], self.site_rows[site]

    @property
    def rows(self) -> int:
        return sum(self.site_rows.values())

    @property
    def score(self) -> Floats:
        """An unbiased estimate of Σ (y − p)·x over the round's rows."""
        score: Floats = self.recipe.unwhitening @ self._total()[0]
        return score

    def surprise(self) -> Floats:
        """The decoded energy over the predicted, for each coordinate's part."""
        surprise, squares = np.ones(len(self.recipe.energy)), self._total()[1]
        for part in self.recipe.parts:
            # One message as predicted is counted in, so that a round of zero words isn't taken as exact.
            predicted = self.recipe.energy[part].sum()
            surprise[part] = (squares[part].sum() + predicted) / ((self.rows + 1) * predicted)
        return surprise

    def _total(self) -> Floats:
        return sum(self.tallies.values(), np.zeros((2, len(self.recipe.energy))))


class Scales:
    """Measures the rounds' noise in the metric of one Hessian, where a row's own score has variance 1.

    Without `own_rows`, the drift is a population's, so a round at a poor θ is noisier still.
    """

    def __init__(self, hessian: Floats, whitening: Floats, own_rows: bool) -> None:
        self._hessian, self._whitening, self._own_rows = hessian, whitening, own_rows
        self._costs: dict[Recipe, Floats] = {}

    def inflation(self, round_: Round) -> float:
        """A row's expected variance in this round, over that with no bit limit."""
        variances = self._variances(round_.recipe, np.maximum(round_.surprise() / TOLERATED_SURPRISE, 1))
        inflation = 1 + float((variances * self._cost(round_.recipe)).mean())
        if self._own_rows:
            return inflation
        # A population's drift is inexact, by a share of itself. It is as large as the score that it cancels.
        size = float(np.mean((round_.score @ self._whitening) ** 2)) / max(round_.rows, 1)
        return inflation + DRIFT_DOUBT * max(size - (3 + 8 / len(variances)) * inflation, 0)

    def noise(self, rounds: Iterable[Round], weights: Floats) -> Floats:
        """The covariance that the weighted scores have beyond the rows' own."""
        totals: dict[Recipe, Floats] = {}
        for round_, weight in zip(rounds, weights, strict=True):
            variances = weight**2 * round_.rows * self._variances(round_.recipe, round_.surprise())
            totals[round_.recipe] = totals.get(round_.recipe, 0) + variances
        parts = ((recipe.unwhitening * total) @ recipe.unwhitening.T for recipe, total in totals.items())
        return sum(parts, np.zeros_like(self._hessian))

    def _variances(self, recipe: Recipe, surprise: Floats) -> Floats:
        if self._own_rows:
            return recipe.noise * surprise
        signal = recipe.signal * surprise
        beyond = max(1 - 1 / float((signal * self._cost(recipe)).mean()), 0)
        return recipe.noise * surprise + beyond * signal

    def _cost(self, recipe: Recipe) -> Floats:
        """What a unit of variance in each of the recipe's coordinates comes to."""
        if recipe not in self._costs:
            self._costs[recipe] = ((self._whitening.T @ recipe.unwhitening) ** 2).sum(axis=0)
        return self._costs[recipe]
