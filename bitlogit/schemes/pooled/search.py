"""Minimise the pooled loss in few rounds and few bytes: a quasi-Newton method in a trust region.

The search starts thrifty: gradients rounded to what the next step needs, and rough Hessian only when
progress slows. If the loss proves nearly flat, it turns careful: Newton's method on exact gradients.

It ends on a proof. When a Newton step from fine Hessian shifts no row's logit by over MOST_DRIFT, no row's
weight changes by more than that share. The optimum then exists, and the standard errors hold there.
"""

import math

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.hessian import LEAST_RIDGE, Query, harmless_ridge
from bitlogit.schemes.pooled.quadratic import Quadratic
from bitlogit.schemes.pooled.sums import LOSS_PRECISION, Objective, Sums
from bitlogit.schemes.redundancy import SPANNED, null_directions

ROUGH = 0.15
"""Precision of the Hessian that guides steps."""
FINE = 0.003
"""Precision of the Hessian that gives the standard errors, whose own noise is at most half of this."""
MOST_DRIFT = 0.009
LAST_STEP = 0.15
"""In standard errors. Fine Hessian and drift put an error of about 1% in a step, so this one is safe."""
LEAST_NOISE = 0.002
"""What rounding the last gradient may add to a logit. A coefficient gets half that in standard errors."""
SLOW = 0.4
"""A step that leaves more than this share of the decrement calls for new Hessian."""
FIRST_STRETCH = 1.5
"""Curvature is greatest at θ = 0, so the first Newton step falls short, and any stretch under 2 descends."""
FALLING_ROUNDS = 5
"""In these first rounds, Hessian falls in every direction as the logits spread."""
REACH = 3.0
"""A coefficient may move by this much, plus its own size, in one step."""
CREEP = 0.5
"""On an exponential tail, each Newton step shifts logits by about 1, however little loss is left to gain."""
LEAP_AFTER, LEAP = 4, 20.0
"""After so many careful steps along a tail, one long step saves about that many rounds."""
LEVEL_SLOPE = 1e-4
"""A row that is certain and wrong has no Hessian either, but it has a slope of about 1."""
LEVEL_ROUNDS = 12
"""A separated row at the edge of certainty may flicker across it, and never let the logits rest."""
THRIFTY_ROUNDS = 30
IGNORED = 1e12
"""A resolution at which any gradient rounds to zero."""


class Search:
    def __init__(
        self, objective: Objective, theta: Floats, hessian: Floats, redundant: tuple[int, ...], error: float
    ) -> None:
        """`Hessian` is a guess, and so is `error`, the decrement that the first step will leave."""
        self.objective, self.theta, self.redundant = objective, theta, redundant
        self.model = Quadratic(hessian + np.diag(objective.penalty), redundant)
        self.null: dict[int, Floats] = {}  # directions that no uncertain row varies in, by frozen column
        self.rounds, self.settled, self._careful = 0, False, False
        self._age = 0  # rounds since Hessian was sent
        self._drift = math.inf  # the most that a logit has moved since fine Hessian was sent
        self._shift = math.inf  # the most that the next Newton step is expected to move one
        self._from_zero = not theta.any()
        self._ratio = 0.1 if self._from_zero else 0.01  # of the decrement to the one before
        self._trust, self._creeps, self._level_rounds = 1.0, 0, 0
        self._stretch = FIRST_STRETCH if self._from_zero else 1.0
        self.here = self._ask(np.zeros_like(theta), None, error)

    @property
    def decrement(self) -> float:
        return self.model.decrement(self.here.gradient)

    def next_step(self) -> Floats:
        # Rough Hessian blurs a long step by many standard errors, which would throw rare levels far off.
        blur = ROUGH * self.decrement if self._falling else 0
        return self.model.step(self.here.gradient, self._radius, blur**2)

    def query(self, theta: Floats, precision: float = ROUGH) -> Query:
        ridge = LEAST_RIDGE if self._careful else harmless_ridge(precision, self.model.inflation)
        return Query(theta, precision, ridge)

    def advance(self, to_finish: bool = True) -> None:
        """Spend one round. Without `to_finish`, nothing is spent on standard errors."""
        step = self.next_step()
        if self._may_be_last(step):
            self._try_last(step)
        else:
            self._try(step, self._next_precision(to_finish))
        self._careful |= self.rounds >= THRIFTY_ROUNDS
        if self.null and self.decrement < LEVEL_SLOPE:
            self._level_rounds += 1
            self.settled |= self._level_rounds >= LEVEL_ROUNDS

    @property
    def _radius(self) -> Floats:
        radius: Floats = self._trust * (REACH + np.abs(self.theta))
        return radius

    @property
    def _falling(self) -> bool:
        return self._from_zero and self.rounds <= FALLING_ROUNDS and self._drift > MOST_DRIFT

    def _may_be_last(self, step: Floats) -> bool:
        hopeless = self._careful and self._shift > 5 * MOST_DRIFT
        if self._drift > MOST_DRIFT or self.decrement > LAST_STEP or hopeless:
            return False
        undamped = np.array_equal(step, -self.model.inverse @ self.here.gradient)
        used = self.here.resolution  # chosen before the fine Hessian was known
        return undamped and (used is None or bool(np.all(used <= 2 * self._resolution(0))))

    def _try_last(self, step: Floats) -> None:
        self.rounds += 1
        shift = self.objective.shift(self.query(self.theta + step), step)
        if self._drift + shift <= MOST_DRIFT:
            self.theta, self.settled = self.theta + step, True
        else:  # the Hessian is fresh, so what the step leaves is of the second order
            self._drift, self._shift, self._ratio = math.inf, shift, min(shift, 1)
            self._careful |= shift > CREEP

    def _next_precision(self, to_finish: bool) -> float | None:
        if self._careful:
            return FINE
        near = self._shift * self._ratio < 0.4 * MOST_DRIFT or self.decrement < 2 * MOST_DRIFT
        if to_finish and near and self._drift > MOST_DRIFT:
            return FINE
        waiting = 2 if self.decrement > 1 else 4  # near the end, fine Hessian is due soon anyway
        return ROUGH if self._ratio > SLOW and self._age >= waiting else None

    def _try(self, step: Floats, precision: float | None) -> None:
        before, stretch, self._stretch = self.decrement, self._stretch, 1.0
        reach_used, step = float(np.abs(step / self._radius).max()), step * stretch
        there = self._ask(step, precision, 0 if precision == FINE else before * min(self._ratio, 0.3))
        if there.loss > self.here.loss * (1 + 4 * LOSS_PRECISION):
            self._trust *= reach_used / 4 if stretch == 1 else 1
            self._ratio = 1
            return
        if reach_used < 0.3:
            self._trust = min(3 * self._trust, 1)
        else:  # nearly collinear columns need long steps, which hardly shift the logits
            self._trust *= min(max(2 / there.shift, 1.5), 100)
        self._accept(step, there, precision)
        self._ratio = min(self.decrement / before, 1) if before else 0
        self._shift = there.shift * self._ratio
        if there.shift > CREEP and before < LAST_STEP / 3:
            self._careful, self._creeps = True, self._creeps + 1
            self._stretch = LEAP if self._creeps == LEAP_AFTER else 1

    def _accept(self, step: Floats, there: Sums, precision: float | None) -> None:
        self._drift += there.shift
        if there.hessian is not None:
            self._age, self._drift = 0, 0.0 if precision == FINE else math.inf
            self._adopt(there.hessian, there.gradient)
        elif self._drift > MOST_DRIFT:
            self.model.learn(step, there.gradient - self.here.gradient, rescale=self._falling)
        self.theta, self.here = self.theta + step, there

    def _adopt(self, hessian: Floats, gradient: Floats) -> None:
        hessian[self.redundant, :] = hessian[:, self.redundant] = 0
        self._careful |= bool(np.count_nonzero(np.diag(hessian) == 0) > len(self.redundant))
        if self._careful:
            self.null = {
                column: direction
                for column, direction in null_directions(hessian, SPANNED / 10).items()
                if column not in self.redundant and abs(gradient @ direction) < LEVEL_SLOPE
            }
        self.model = Quadratic(hessian, [*self.redundant, *self.null])

    def _ask(self, step: Floats, precision: float | None, error: float) -> Sums:
        self.rounds, self._age = self.rounds + 1, self._age + 1
        resolution = None if self._careful else self._resolution(error)
        query = self.query(self.theta + step, precision or ROUGH)
        return self.objective.sums(query, step, resolution, with_hessian=precision is not None)

    def _resolution(self, error: float) -> Floats:
        """Steps for a site's gradient whose noise is a tenth of `error`, the decrement that is expected."""
        variances = np.maximum(self.model.variances, 0)
        logit_error = float((np.sqrt(variances) * self.objective.largest_values).max(initial=2))
        noise = max(
            0.1 * error / math.sqrt(len(variances) * variances.max(initial=1)), LEAST_NOISE / logit_error
        )
        with np.errstate(divide="ignore"):
            steps: Floats = noise * np.sqrt(12 / len(self.objective.spans) / variances)
        return np.clip(steps, 1e-15 * self.objective.rows, IGNORED)
