"""The two parts that `score`'s estimator is given: a channel for the labels, and a law for the features.

Vectors and matrices here are over all the columns of the model matrix, and zero at redundant ones.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.schemes.task import Spans


class Round(Protocol):
    """What the rows that were asked at one θ have said so far. Late messages may still add to it."""

    @property
    def theta(self) -> Floats:
        """(dim,), exactly as it was sent."""

    @property
    def rows(self) -> float: ...

    @property
    def score(self) -> Floats:
        """(dim,): an unbiased estimate of Σ (y − p)·x over the rows."""

    @property
    def noise(self) -> Floats:
        """(dim, dim): the covariance that quantising gives `score`."""

    @property
    def covariance(self) -> Floats:
        """(dim, dim): the covariance of `score` from quantising and from sampling the rows."""


class Channel(ABC):
    """Asks rows for their scores, and decodes their messages."""

    schedule: Sequence[Spans]  # the rows of each round
    rounds: Sequence[Round]  # those asked so far
    inflation: float  # foreseen: a row's variance over that with no bit limit
    other_rows: int = 0  # that have spoken outside the rounds
    excess: float = 1.0  # the latest round's energy as it was foreseen, over the model's
    least_rows: float = 0.0  # with fewer, it is of no use to ask

    @abstractmethod
    def ask(self, theta: Floats, hessian: Floats, spans: Spans) -> None:
        """Add a round, at θ or a rounding of it. `hessian` is the same object until it is measured anew."""

    def remedy(self, rows: float) -> str | None:
        """The budget that would do in place of so many `rows`, if this channel has its own way to tell."""
        return None

    def usual_share(self, round_: Round) -> float:
        """The share of a round's noise that sets its weight. A weight that fell with each far message would
        hide the very rows that sent them."""
        return 1.0

    def far_noise(self, weights: Floats, steps: Floats, probe: "Probe") -> tuple[Floats, Floats]:
        """For each of the steps that were probed: the variance that far messages add to the weighted scores'
        product with it, and the chance that a message would show little of its farthest rows' scores."""
        return np.zeros(len(steps)), np.zeros(len(steps))


class Probe(NamedTuple):
    """How the rows that have spoken respond when θ moves by each of m steps s, or by its opposite."""

    rises: Floats  # (2, m): Σ weight·|p(θ ± s) − p(θ)|·|x·s|
    stale: Floats  # (m,): Σ (weight·(p(θ) − p(the round's θ))·x·s)²
    extremes: Floats  # (m,): the size of x·s at the farthest rows
    far_rows: Floats  # (m,): how many are about that far
    lengths: Floats  # (m,): of those rows, in the coordinates that are quantised


class FeatureLaw(ABC):
    """All that the estimator needs and that takes no labels. It reads the attributes anew in each round."""

    gram: Floats  # (dim, dim): the mean of xxᵀ
    ranges: Floats  # (dim,): the size of the values that carry each column's variance
    gaps: Floats  # (dim,): between a column's two values; 0 if it has more
    redundant: tuple[int, ...] = ()
    own_rows = False  # whether its sums are over the very rows that spoke, and not a population like them
    follows_theta = False  # whether it is the law that the estimate implies
    learns = False  # whether its Hessian improves with every round

    @property
    def kept(self) -> Integers:
        return np.delete(np.arange(len(self.gram)), self.redundant)

    @abstractmethod
    def correction(self, theta: Floats, rounds: Sequence[Round], weights: Floats) -> Floats:
        """Σ weight·(p(θ) − p(the round's θ))·x over the rounds' rows: what their scores would lose at θ."""

    @abstractmethod
    def hessian(self, theta: Floats, final: bool) -> Floats:
        """The mean of p(1 − p)·xxᵀ. A `final` one is for the standard errors."""

    def error(self, theta: Floats, rounds: Sequence[Round], weights: Floats) -> Floats | float:
        """The covariance that the law's own error gives `correction`."""
        return 0.0

    def probe(self, theta: Floats, rounds: Sequence[Round], weights: Floats, steps: Floats) -> Probe | None:
        """None if no row is far enough for such steps to matter, or if the law can't tell."""
        return None

    def trouble(self, theta: Floats, rounds: Sequence[Round]) -> str | None:
        """A failure that only this law can see, with its remedy."""
        return None
