"""The penalised loss of the sites' rows, as the coordinator sees it. Each call is one round."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.newton import Evaluation
from bitlogit.glm.roots import add_roots, column_norms, invert, null_directions
from bitlogit.protocol.query import Answer, SumQuery
from bitlogit.schemes.first_look import rounding_floors
from bitlogit.schemes.hessian_code import least_pivot, pool_roots
from bitlogit.schemes.pooled.queries import LOSS_STEP, Derivatives, Sums
from bitlogit.schemes.task import Spans, Task

FIRTH_PRECISION = 1e-5
"""Of the Hessian whose determinant is part of Firth's loss, and whose inverse gives the leverages."""


class SiteLostError(Exception):
    """Earlier sums cover rows that later ones won't, so the search must start again."""


@dataclass(frozen=True)
class Point:
    """What the sites have said about one θ."""

    query: Derivatives
    parts: Mapping[int, Sums]  # by site number, with no penalty
    evaluation: Evaluation  # for steps
    information: Evaluation  # for standard errors: the same, but for Firth's correction
    null: Mapping[int, Floats]  # directions in which only certain rows vary, by the column that is frozen

    @property
    def theta(self) -> Floats:
        return self.query.theta.astype(np.float64)

    @property
    def unbounded(self) -> Floats:
        """The part of θ that lies along the null directions."""
        theta = self.theta
        return sum((theta[column] * direction for column, direction in self.null.items()), 0 * theta)


@dataclass(frozen=True)
class Objective:
    task: Task
    spans: Spans
    penalty: Floats  # (dim,)
    redundant: tuple[int, ...]
    needs_care: ClassVar[bool] = False  # whether it takes only exact sums

    @property
    def rows(self) -> int:
        return sum(map(len, self.spans.values()))

    @property
    def loss_error(self) -> float:
        """Of a total of rounded losses."""
        return len(self.spans) * LOSS_STEP / 2

    def ask(self, query: SumQuery[Answer]) -> dict[int, Answer]:
        answers = dict(self.task.ask(query, self.spans))
        if answers.keys() != self.spans.keys():
            raise SiteLostError
        return answers

    def at(self, query: Derivatives, before: Evaluation, move: Floats | None = None) -> Point:
        """Without a new Hessian, the one from `before` stands in, updated for the `move` that led here."""
        parts, theta = self.ask(query), query.theta.astype(np.float64)
        loss = sum(part.loss for part in parts.values()) + float(self.penalty @ theta**2) / 2
        gradient = sum((part.gradient for part in parts.values()), self.penalty * theta)
        is_exact = query.steps is None
        null: dict[int, Floats] = {}
        if roots := [part.root for part in parts.values() if part.root is not None]:
            if self.penalty.any():
                roots.append(np.diag(np.sqrt(self.penalty)))
            root = pool_roots(roots, query.ridge)
            if is_exact and not self.penalty.any():
                null = self._null(root, query.precision or 1)
            evaluation = Evaluation(
                loss, gradient, root, (*self.redundant, *null), 0 if is_exact else self.loss_error
            )
        else:
            evaluation = before.moved(0 * theta if move is None else move, loss, gradient)
        return Point(query, parts, evaluation, evaluation, null)

    def _null(self, root: Floats, precision: float) -> dict[int, Floats]:
        kept = root.copy()
        kept[:, self.redundant] = 0
        coded = 2 * least_pivot(len(root), precision) * column_norms(root)
        found = null_directions(kept, np.maximum(rounding_floors(root, self.task.columns), coded))
        return {column: direction for column, direction in found.items() if column not in self.redundant}


class FirthObjective(Objective):
    """The loss less half the Hessian's log-determinant. One round gives that, and a second its gradient."""

    needs_care: ClassVar[bool] = True

    def at(self, query: Derivatives, before: Evaluation, move: Floats | None = None) -> Point:
        plain = super().at(replace(query, precision=FIRTH_PRECISION), before)
        kept = np.delete(np.arange(self.task.dim), self.redundant)
        root, inverse = add_roots(plain.evaluation.root[:, kept]), np.zeros((self.task.dim,) * 2)
        if plain.null or plain.evaluation.loss is None:
            return replace(plain, evaluation=replace(before, loss=math.inf, gradient=-before.gradient))
        inverse[np.ix_(kept, kept)] = invert(root)
        adjusted = super().at(replace(query, firth=inverse[np.triu_indices_from(inverse)]), before)
        loss = plain.evaluation.loss - float(np.log(np.diag(root)).sum())
        return replace(
            plain, evaluation=replace(adjusted.evaluation, loss=loss, loss_error=FIRTH_PRECISION * len(kept))
        )
