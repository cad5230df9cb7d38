"""Newton's method in a trust region, for a convex loss.

`minimise` is the whole loop. A caller for whom an evaluation is a round of messages drives it step by step:
`TrustRegion.step` proposes a move, and `TrustRegion.after` judges it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.caching import cached_property
from bitlogit.glm.roots import add_roots, column_norms, invert, root_of

RADIUS = 5.0
"""A move of this many logits takes a probability from a half to under 1%."""
RESIZE = 4.0
"""The factor by which a region shrinks after a bad step, or grows after a good one that it held back."""
LOSS_ROUNDING = 1e-13
"""Relative. A smaller rise of a float64 sum is no rise."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A loss and its derivatives at one θ."""

    loss: float | None  # without it, a step is judged by the slope at its end
    gradient: Floats  # (dim,)
    root: Floats  # (dim, dim) upper triangular, with rootᵀ·root the Hessian
    frozen: tuple[int, ...] = ()  # columns that no step may move
    loss_error: float = 0.0  # what the loss may be out by, beyond float64's rounding
    known_inverse: Floats | None = None  # given with a root that isn't triangular

    @classmethod
    def of(cls, loss: float | None, gradient: Floats, hessian: Floats) -> "Evaluation":
        return cls(loss, gradient, root_of(hessian))

    @cached_property
    def inverse(self) -> Floats | None:
        """S, with S·Sᵀ the inverse of the Hessian; or None if it has none."""
        if self.known_inverse is not None:
            return self.known_inverse
        try:
            return invert(self.root, self.frozen)
        except np.linalg.LinAlgError:
            return None

    @property
    def decrement(self) -> float:
        """The Newton step's length in standard errors. No coefficient's own move is longer."""
        return math.inf if self.inverse is None else float(np.linalg.norm(self.gradient @ self.inverse))

    def with_prior(self, theta: Floats, precisions: Floats, means: Floats) -> "Evaluation":
        """With Σ precision·(θ − mean)² / 2 added to the loss."""
        pull = precisions * (theta - means)
        loss = None if self.loss is None else self.loss + float(pull @ (theta - means)) / 2
        root = add_roots(self.root, np.diag(np.sqrt(precisions)))
        return replace(self, loss=loss, gradient=self.gradient + pull, root=root, known_inverse=None)

    def moved(self, move: Floats, loss: float, gradient: Floats) -> "Evaluation":
        """At the end of a move where no Hessian was found: this one stands in, after the BFGS update.

        The update is of rank one in both the root and its inverse, which are then no longer triangular.
        """
        root, inverse, change, pushed = self.root, self.inverse, gradient - self.gradient, self.root @ move
        seen, expected = float(change @ move), float(pushed @ pushed)
        if inverse is not None and 1e-3 * expected < seen < 1e3 * expected:  # else noise, or no quadratic
            surprise = change / math.sqrt(seen) - pushed @ root / math.sqrt(expected)
            root = root + np.outer(pushed / math.sqrt(expected), surprise)
            inverse = inverse - np.outer(move / math.sqrt(seen), surprise @ inverse)
        return replace(self, loss=loss, gradient=gradient, root=root, known_inverse=inverse)


@dataclass(frozen=True, eq=False)
class Step:
    move: Floats  # (dim,)
    is_damped: bool


@dataclass(frozen=True, eq=False)
class TrustRegion:
    """The moves for which no entry of metric·move passes the radius."""

    metric: Floats | None = None  # (any, dim), of full rank; None for the identity
    radius: float = RADIUS

    def size(self, move: Floats) -> float:
        return float(np.abs(move if self.metric is None else self.metric @ move).max(initial=0))

    def step(self, here: Evaluation, damping: float = 0.0) -> Step:
        """The Newton step, damped further until it fits, in the manner of Levenberg and Marquardt.

        Damping holds back the flat directions, such as a rare level's, and leaves the rest their whole step.
        """
        while True:
            inverse = self._damped_inverse(here, damping) if damping else here.inverse
            if inverse is None:
                damping = max(float(np.abs(here.gradient).max()) / self.radius, 1.0) * 1e-9
                continue
            move = -inverse @ (here.gradient @ inverse)
            size = self.size(move)
            if not size > self.radius:
                return Step(move, bool(damping))
            # Hebden's rule, aimed a little inside: one over the length is nearly linear in the damping.
            along = move if self.metric is None else self.metric @ move
            pull = (along if self.metric is None else along @ self.metric) @ inverse
            damping += float(along @ along / (pull @ pull)) * (1.25 * size / self.radius - 1)

    def after(self, step: Step, here: Evaluation, there: Evaluation) -> tuple[bool, "TrustRegion"]:
        """Whether to take the step that led from `here` to `there`, and the region for the next."""
        before, after = float(here.gradient @ step.move), float(there.gradient @ step.move)
        if here.loss is None or there.loss is None:
            is_better = after < -before / 2
        else:  # by convexity, a loss that is still falling has fallen all the way
            slack = here.loss_error + there.loss_error + LOSS_ROUNDING * abs(here.loss)
            is_better = after <= 0 or there.loss <= here.loss + slack
        if not is_better:
            return False, replace(self, radius=min(self.size(step.move), self.radius) / RESIZE or self.radius)
        if step.is_damped and after <= -before / 4:
            return True, replace(self, radius=RESIZE * self.radius)
        return True, self

    def _damped_inverse(self, here: Evaluation, damping: float) -> Floats:
        metric = np.eye(len(here.root)) if self.metric is None else self.metric
        root = root_of(here.root.T @ here.root + damping * (metric.T @ metric))
        if not np.all(np.diag(root) > 1e-4 * column_norms(root)):  # only then is the slower way needed
            root = add_roots(here.root, math.sqrt(damping) * metric)
        return invert(root, here.frozen)


@dataclass(frozen=True, eq=False)
class Solution:
    theta: Floats
    evaluation: Evaluation  # the last one that was accepted: once converged, under `tolerance` from θ
    converged: bool
    steps: int


def minimise(
    evaluate: Callable[[Floats], Evaluation],
    start: Floats,
    tolerance: float = 1e-4,
    most_steps: int = 100,
    metric: Floats | None = None,
    radius: float = RADIUS,
) -> Solution:
    """It ends with a Newton step of under `tolerance` standard errors, which leaves about its square.

    Where the loss only flattens out, as under separation, that happens too, at a Hessian near to singular.
    """
    theta, here, region = start, evaluate(start), TrustRegion(metric, radius)
    for steps in range(most_steps):
        step = region.step(here)
        if here.decrement < tolerance and not step.is_damped:
            return Solution(theta + step.move, here, True, steps)
        there = evaluate(theta + step.move)
        is_better, region = region.after(step, here, there)
        if is_better:
            theta, here = theta + step.move, there
    return Solution(theta, here, False, most_steps)
