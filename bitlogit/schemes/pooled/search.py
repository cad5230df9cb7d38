"""Minimise the pooled loss in few rounds and few bytes, with the trust-region solver.

The search starts thrifty: θ and the gradients are rounded to what the next step needs, and BFGS updates stand
in for most Hessians. If that runs into trouble it turns careful: Newton's method on exact sums.

It ends on a proof. When a Newton step from a fine Hessian shifts no row's logit by over MOST_SHIFT, no row's
weight changes by more than that share. The optimum then exists, and the standard errors hold there.
"""

import math
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.newton import Evaluation, Step, TrustRegion, minimise
from bitlogit.schemes.hessian_code import DOUBLE_RIDGE
from bitlogit.schemes.pooled.objective import Objective, Point
from bitlogit.schemes.pooled.queries import Derivatives, Shift
from bitlogit.schemes.pooled.thrift import gradient_exponents, logit_noise, narrowed, ridge_for

ROUGH = 0.2
"""Precision of the Hessian that guides steps."""
FINE = 0.003
"""Precision of the Hessian that gives the standard errors, whose own noise is at most half of this."""
MOST_SHIFT = 0.009
MOST_NOISE = 0.02
"""The `logit_noise` that the last gradient may have. It moves a coefficient by a small part of that."""
SLOW, PATIENCE = 0.4, 3
"""A step that leaves over this share of the decrement calls for a new Hessian, if the last is so old."""
BLUR = 0.03
"""A rough Hessian blurs a long step by many standard errors. So much damping keeps that off rare levels."""
HOPED_RATE = 0.3
"""The next step is planned to leave no more than this share, however the last one went."""
LEVEL = 0.01
"""A decrement so small needs a fine Hessian to say whether the search has arrived."""
THRIFTY_ROUNDS = 30
LEAP = 50
"""Multiplying a logit of 2 or more by this makes its row certain."""
STEPS_BETWEEN_LEAPS = 4
POLISHING_STEPS = 6
"""Each gains over two digits."""


@dataclass(frozen=True)
class Scale:
    """What the search measures its steps by."""

    metric: Floats  # (any, dim): turns a move of θ into typical moves of the logits
    products: Floats  # (dim, dim): the root of XᵀX
    strictness: float  # multiplies FINE, MOST_SHIFT and MOST_NOISE
    last_step: float  # in standard errors: the longest step that may be taken unchecked


@dataclass(frozen=True)
class Start:
    """A first θ, with guesses at what will be found there."""

    theta: Floats
    root: Floats  # of the Hessian
    error: float  # the decrement after the first step
    rate: float  # the share of the decrement that a step will leave
    is_rough: bool  # whether that Hessian is


class Search:
    def __init__(self, objective: Objective, start: Start, scale: Scale) -> None:
        self.objective, self.scale, self.region = objective, scale, TrustRegion(scale.metric)
        self.optimum: Floats | None = None
        self._blur = BLUR * start.is_rough
        guess = Evaluation(None, 0 * start.theta, start.root, objective.redundant, objective.loss_error)
        self.is_careful = objective.needs_care or ridge_for(guess, FINE) < DOUBLE_RIDGE
        self.rounds, self._rate, self._exponents = 1, start.rate, gradient_exponents(guess)
        self._age, self._wait = 0, 0  # steps since a Hessian was sent, and until a leap is worth trying
        self._second_leaps = count()
        theta = narrowed(start.theta, guess, self.region, error=1, shift=MOST_SHIFT)
        self.here = objective.at(self._query(theta, guess, None, start.error), guess)

    def advance(self, to_finish: bool = True) -> None:
        """Spend a round or a few. Without `to_finish`, nothing is spent on standard errors."""
        here = self.here.evaluation
        if not self.is_careful and (self.rounds >= THRIFTY_ROUNDS or ridge_for(here, FINE) < DOUBLE_RIDGE):
            self._turn_careful()
            return
        blur = self._blur * here.decrement if here.decrement > 3 and not self.is_careful else 0
        step, is_due = self.region.step(here, blur**2), self._wait <= 0 or self._rate < 0.1
        if here.decrement < self.scale.last_step and is_due and self._is_fine():
            self._try_to_finish(step)
        else:
            self._try(step, FINE if to_finish and self._may_end_next(step) else self._rough_if_slow())

    def polished(self, tolerance: float) -> Floats:
        """The optimum after exact Newton steps: to within `tolerance` standard errors, if rounding allows."""
        assert self.optimum is not None

        def evaluate(theta: Floats) -> Evaluation:
            return self._ask(Derivatives(theta, FINE)).evaluation

        return minimise(evaluate, self.optimum, tolerance, POLISHING_STEPS, self.scale.metric).theta

    def _try_to_finish(self, step: Step) -> None:
        limit = MOST_SHIFT * self.scale.strictness
        shift = math.inf if step.is_damped else self._shift(step, limit)
        if shift <= limit:
            self.optimum = self.here.theta + step.move
        elif shift < math.inf or self._wait > 0:
            self._try(step, FINE)
        elif self.is_careful:
            self._leap()
        else:
            self._turn_careful()

    def _turn_careful(self) -> None:
        self.is_careful, here = True, self.here
        self.here = self._ask(self._query(here.theta, here.evaluation, FINE, 0))

    def _leap(self) -> None:
        """Logits still move while the loss stands still, so some rows may be heading for certainty.

        Newton's method takes them there at one logit a round, and their losses sum to about the square of
        the decrement. So step as if they had arrived, and go far along any direction that is left free.

        That fails if a row that was left out holds some coefficient in place. The free directions are then
        tried with no other move: at one leap all of them, and at later ones each alone.
        """
        margin = min(max(-2 * math.log(self.here.evaluation.decrement + 1e-300) - 2, 2), 20)
        rest, region = self._ask(replace(self.here.query, margin=margin)), self.region
        move = TrustRegion(radius=math.inf).step(rest.evaluation).move
        is_taken = self._try(Step(move + LEAP * (rest.unbounded - self.here.unbounded), False), FINE)
        free = [
            rest.theta[column] * rest.null[column] for column in rest.null if column not in self.here.null
        ]
        if free and not is_taken:
            tries = [np.sum(free, axis=0), *free] if len(free) > 1 else free
            is_taken = self._try(Step(LEAP * tries[next(self._second_leaps) % len(tries)], False), FINE)
            move = 0 * move
        self.region = replace(region, radius=max(region.radius, is_taken * region.size(move)))
        self._wait = 1 if is_taken else STEPS_BETWEEN_LEAPS

    def _try(self, step: Step, precision: float | None) -> bool:
        before, rate = self.here.evaluation, min(self._rate, HOPED_RATE)
        theta: Floats = self.here.theta + step.move
        if not self.is_careful:  # to within a third of what the step is expected to leave
            error, shift = rate * before.decrement / 3, rate * self.region.size(step.move) / 3
            theta = narrowed(theta, before, self.region, error, shift)
        step = replace(step, move=theta - self.here.theta)
        there = self._ask(self._query(theta, before, precision, rate * before.decrement), step.move)
        is_better, self.region = self.region.after(step, before, there.evaluation)
        self._wait, self._rate = self._wait - 1, 1.0
        if is_better:
            self.here, self._age = there, self._age + 1
            self._rate = min(there.evaluation.decrement / (before.decrement or 1), 1)
            if there.query.precision:
                self._age, self._exponents = 0, gradient_exponents(there.evaluation)
        return is_better

    def _is_fine(self) -> bool:
        """Whether the latest sums would do for the standard errors."""
        query, here = self.here.query, self.here.evaluation
        if query.steps is None:
            return True
        if query.precision in (None, ROUGH) or query.ridge > 4 * ridge_for(
            here, FINE * self.scale.strictness
        ):
            return False
        return self._noise(here, query.steps) < MOST_NOISE * self.scale.strictness

    def _may_end_next(self, step: Step) -> bool:
        """The metric gives a typical shift, and the largest is taken to be five times that."""
        rate, decrement = min(self._rate, HOPED_RATE), self.here.evaluation.decrement
        is_short = 5 * rate * self.region.size(step.move) < MOST_SHIFT * self.scale.strictness
        is_near = rate * decrement < self.scale.last_step / 2 and (is_short or decrement < LEVEL)
        return is_near or self.here.query.precision not in (None, ROUGH)

    def _rough_if_slow(self) -> float | None:
        return ROUGH if self._rate > SLOW and self._age >= PATIENCE else None

    def _query(self, theta: Floats, before: Evaluation, precision: float | None, error: float) -> Derivatives:
        """`error` is the decrement that is expected at θ. Rounding the gradient adds a tenth or so."""
        strictness = self.scale.strictness
        if self.is_careful:
            return Derivatives(theta, FINE * strictness)
        if precision == FINE:
            precision *= strictness
            unit = MOST_NOISE * strictness / 2 / self._noise(before, 2.0 ** self._exponents.astype(float))
        else:
            unit = 0.15 * error * math.sqrt(12 / len(theta) / len(self.objective.spans))
        query = Derivatives(theta, exponents=self._exponents, coarseness=math.frexp(max(unit, 1e-9))[1] - 1)
        if precision is None:
            return query
        return replace(query, precision=precision, ridge=max(ridge_for(before, precision), DOUBLE_RIDGE))

    def _noise(self, here: Evaluation, steps: Floats) -> float:
        return logit_noise(here, steps, len(self.objective.spans), self.scale.products)

    def _ask(self, query: Derivatives, move: Floats | None = None) -> Point:
        self.rounds += 1
        return self.objective.at(query, self.here.evaluation, move)

    def _shift(self, step: Step, limit: float) -> float:
        self.rounds, move = self.rounds + 1, step.move / limit
        if not self.is_careful:
            move = narrowed(move, self.here.evaluation, self.region, error=math.inf, shift=0.01)
        return max(self.objective.ask(Shift(self.here.query.theta, move, limit)).values())
