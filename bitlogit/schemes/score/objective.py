"""The convex function that `score` minimises, and the covariance of its minimiser.

Round t gives g_t, its rows' score at θ_t. The objective is the label-free loss of the rows heard, plus a term
from the messages that is linear in θ, plus a weak prior. Its gradient is

    Σ_t w_t·[Σ_rows (p(θ) − p(θ_t))·x − g_t] + prior·θ,

which with equal weights and no quantising is that of the pooled likelihood. The weight w_t is one over the
round's inflation: a row's variance in it, over that with no bit limit. So the Hessian is about the inverse of
the covariance. Vectors and matrices here are over the columns that aren't redundant.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.glm.newton import Evaluation
from bitlogit.glm.roots import invert, root_of
from bitlogit.schemes.score.parts import Channel, FeatureLaw, Round
from bitlogit.schemes.score.priors import EARLY_INTERCEPT_SPREAD, early_precision, weak_precision
from bitlogit.schemes.task import Task

STALE_INTERIM, STALE_FINAL = 0.6, 0.1
"""The Hessian is measured anew once the logits have moved this far from where it was measured."""
FAR_LOGITS = 4.0
"""A column's far rows are few, so they may move this many times as far as a typical row."""
OUTLYING_RANGE = 10.0
"""A number with a larger range, in its usual spreads, has outlying values."""
SATURATED = 6.0
"""Beyond this logit, a far row matters only by the ratio in which its logit changes."""
LEAST_FLOOR, FLOOR = 1e-6, 0.1
"""The share of rows' mean p(1 − p) that the whitening credits every row with: always, and at first."""
LEAST_PRIOR = 0.01
"""The prior counts as the quantisation noise does, but for this much at least, so estimates stay finite."""
LEAST_NOISE = 1e-5
"""As a share of the variance. Below it, float32's rounding takes over."""
STRAY_PENALTY = 0.3
"""How much of a score that noise can't explain counts as variance. See `_inflation`."""


class Objective:
    def __init__(self, task: Task, law: FeatureLaw, channel: Channel) -> None:
        self.task, self.law, self.channel, self.kept = task, law, channel, law.kept
        self.weights: Floats = np.zeros(0)
        self._measured_at: Floats = np.zeros(len(self.kept))
        self._measured_after, self._is_final, self._dispersion = 0, False, 1.0
        self._bend: Floats | None = None  # what the correction has beyond its linear part, under this Hessian
        self._set_hessian(self.gram / 4)

    @property
    def gram(self) -> Floats:
        return self.part(self.law.gram)

    @property
    def outlying(self) -> NDArray[np.bool_]:
        outlying: NDArray[np.bool_] = (self.law.gaps == 0) & (self.law.ranges > OUTLYING_RANGE)
        return outlying[self.kept]

    @property
    def rows(self) -> Floats:
        return np.array([round_.rows for round_ in self.channel.rounds], float)

    @property
    def weighted_rows(self) -> float:
        return float(self.weights @ self.rows[: len(self.weights)])

    @property
    def inflation(self) -> float:
        """Of all the rounds together, or as foreseen if no row has spoken."""
        rows = self.rows[: len(self.weights)]
        return float(rows.sum()) / self.weighted_rows if rows.any() else self.channel.inflation

    @property
    def noise_share(self) -> float:
        return max(1 - 1 / self.inflation, LEAST_NOISE)

    @property
    def prior(self) -> Floats:
        """The precision of the weak prior, whose pull vanishes with the quantisation noise."""
        return max(self.noise_share, LEAST_PRIOR) * self._weak

    def penalty(self, weighted_rows: float) -> Floats:
        """`l2`, in step with the rows heard."""
        return np.diag(self.task.columns.penalty[self.kept]) * weighted_rows / sum(self.task.sites.values())

    def interim(self, theta: Floats) -> Callable[[Floats], Evaluation]:
        """The objective between rounds. Its prior is stronger, since noise in θ lengthens every score."""
        self._weigh(theta, final=False)
        early = early_precision(self.gram, theta, self.task.columns.intercept)
        if self.task.columns.intercept and self.law.own_rows:  # a learned law limits its moves instead
            early[0, 0] += EARLY_INTERCEPT_SPREAD**-2
        return partial(self._evaluate, prior=self._weak + early, final=False)

    def final(self, theta: Floats) -> Callable[[Floats], Evaluation]:
        self._refresh(theta, final=True)
        self._weigh(theta, final=True)
        return partial(self._evaluate, prior=self.prior, final=True)

    def floored_hessian(self, theta: Floats) -> Floats:
        """(dim, dim), for the whitening: no direction is so flat that it would be stretched without limit."""
        self._refresh(theta, final=False)
        self.interim_label_variance = self.label_variance
        return self._floored

    def metric(self, theta: Floats) -> Floats:
        """The trust region. Logits may change by a little more than they are large, far rows' too.

        Saturated rows add nothing to the Hessian, until a step swings them to the other side.
        """
        gram, ranges = self.gram, self.law.ranges[self.kept]
        typical = root_of(gram) / (1.5 + math.sqrt(abs(theta @ gram @ theta)))
        far = np.diag(ranges / (FAR_LOGITS + np.abs(theta) * ranges))
        return np.vstack([typical, far[ranges**2 > FAR_LOGITS * np.diag(gram)]])

    def covariances(self, theta: Floats, inverse: Floats) -> tuple[Floats, Floats]:
        """Of θ about the pooled fit, and of that about the truth, given the inverse of the whole Hessian."""
        rounds, rows, weights = self.channel.rounds, self.rows, self.weights
        middle = sum(weight**2 * self._noise(round_) for weight, round_ in zip(weights, rounds, strict=True))
        middle += self.law_error(theta, list(rounds), weights)
        # Uneven weights, and the prior's pull, move the answer from the pooled fit as noise does.
        middle += rows @ (weights - 1 / self.inflation) ** 2 * self.hessian
        middle += max(self.noise_share, LEAST_PRIOR) * self.prior
        information = self.weighted_rows * self.hessian + self.penalty(self.weighted_rows)
        scale = self._dispersion / self.inflation
        return inverse @ middle @ inverse, inverse @ information @ inverse * scale

    def full(self, values: Floats) -> Floats:
        """A vector or matrix over all the columns, zero at the redundant ones."""
        full = np.zeros((self.task.dim,) * values.ndim)
        full[np.ix_(*[self.kept] * values.ndim)] = values
        return full

    def part(self, values: Floats) -> Floats:
        """The reverse of `full`."""
        return values[np.ix_(*[self.kept] * values.ndim)] if self.law.redundant else values

    def _evaluate(self, theta: Floats, prior: Floats, final: bool) -> Evaluation:
        self._refresh(theta, final)
        rounds, weights = self.channel.rounds, self.weights
        gradient = self._correction(theta, final) - self.part(weights @ [round_.score for round_ in rounds])
        pull = prior + self.penalty(self.weighted_rows)
        return Evaluation.of(None, gradient + pull @ theta, self.weighted_rows * self.hessian + pull)

    def _correction(self, theta: Floats, final: bool) -> Floats:
        """Between rounds the sites are asked once for each Hessian, which then gives the change."""
        rounds = self.channel.rounds
        moves = theta - np.array([self.part(round_.theta) for round_ in rounds])
        linear = self.hessian @ (self.weights * self.rows @ moves)
        if final or self._bend is None or not self.law.own_rows:
            self._bend = self.part(self.law.correction(self.full(theta), rounds, self.weights)) - linear
        correction: Floats = linear + self._bend
        return correction

    def _refresh(self, theta: Floats, final: bool) -> None:
        has_learned = self.law.learns and self._measured_after < len(self.channel.rounds)
        has_moved = self._distance(theta) > (STALE_FINAL if final else STALE_INTERIM)
        if has_moved or has_learned or final > self._is_final:
            self._measured_at, self._measured_after, self._is_final = theta, len(self.channel.rounds), final
            self._set_hessian(self.part(self.law.hessian(self.full(theta), final)))

    def _set_hessian(self, hessian: Floats) -> None:
        self.hessian, self._bend, gram = hessian, None, self.gram
        self._weak = self.part(weak_precision(self.task.columns, self.law.gaps, self.law.gram))
        # p(1 − p), on average. An outlying column would give that of its few far rows.
        usual = ~self.outlying | self.outlying.all()
        self.label_variance = float(np.mean(np.diag(hessian) / np.diag(gram), where=usual))
        # Rows that look certain under a rough θ may not be; and the prior is information too.
        doubt = min(self.inflation * len(gram) / max(self.rows.sum(), 1), 1)
        total = sum(self.task.sites.values())
        floor = (LEAST_FLOOR + FLOOR * doubt) * self.label_variance * gram
        floored = hessian + floor + (self.inflation * self.prior + self.penalty(total)) / total
        root = invert(root_of(floored))
        self._floored, self._inverse = self.full(floored), root @ root.T

    def _distance(self, theta: Floats) -> float:
        """How far the logits have moved since the Hessian was measured: of the rows that carry it."""
        change, ranges = theta - self._measured_at, self.law.ranges[self.kept]
        typical = math.sqrt(abs(change @ self.hessian @ change) / self.label_variance)
        nearest = np.minimum(np.abs(theta), np.abs(self._measured_at)) * (self.law.gaps[self.kept] == 0)
        far = np.abs(change) * ranges / np.maximum(nearest * ranges / SATURATED, 1)
        return max(typical, float(far.max()) / FAR_LOGITS)

    def _weigh(self, theta: Floats, final: bool) -> None:
        if not (self.law.own_rows or self.task.design):  # a wrong model's scores are longer at any θ
            self._dispersion = max(self.sampling_size(self.channel.rounds[int(self.rows.argmax())]), 1)
        self.weights = np.array([1 / self._inflation(round_, theta, final) for round_ in self.channel.rounds])

    def _inflation(self, round_: Round, theta: Floats, final: bool) -> float:
        """Far messages would bias the answer if they lowered their own round's weight. Between rounds they
        do lower it, where the correction is exact: in a small round, one can throw θ off for good."""
        coordinates = max(round_.rows, 1) * len(theta)
        share = self.channel.usual_share(round_) if final or not self.law.own_rows else 1
        noise = share * self._noise(round_) + self.law_error(theta, [round_], np.ones(1))
        inflation = 1 + float(np.vdot(self._inverse, noise)) / coordinates
        if self.law.own_rows:
            return inflation
        # A population's correction is inexact, by a share of the score that it cancels. Such errors all point
        # one way, so a round whose score is larger than noise explains counts for less.
        score = self.part(round_.score)
        size = float(score @ self._inverse @ score) / coordinates
        return inflation + STRAY_PENALTY * max(size - (3 + 8 / len(theta)) * inflation, 0)

    def _noise(self, round_: Round) -> Floats:
        """The covariance of a round's score, beyond what its rows would have at the answer with no bit limit.

        A population's correction leaves in the part that is due to a poor θ.
        """
        noise = self.part(round_.noise)
        if self.law.own_rows or not round_.rows:
            return noise
        excess = self.sampling_size(round_) / self._dispersion
        return noise + (1 - 1 / max(excess, 1)) * (self.part(round_.covariance) - noise)

    def sampling_size(self, round_: Round) -> float:
        """A row's variance before quantising, over what the model gives it at the answer."""
        sampling = self.part(round_.covariance - round_.noise)
        return float(np.vdot(self._inverse, sampling)) / (max(round_.rows, 1) * len(sampling))

    def law_error(self, theta: Floats, rounds: list[Round], weights: Floats) -> Floats | float:
        error = self.law.error(self.full(theta), rounds, weights)
        return self.part(error) if isinstance(error, np.ndarray) else error
