"""What the estimator knows of the features when it has nothing but messages."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.readers.spelling import listed
from bitlogit.schemes.score.learning.channel import LearningChannel
from bitlogit.schemes.score.learning.hessian import LearnedHessian
from bitlogit.schemes.score.learning.needs import MOST_ERROR
from bitlogit.schemes.score.learning.rounds import PlanRound
from bitlogit.schemes.score.parts import FeatureLaw, Round
from bitlogit.schemes.task import Task

BENDING = 0.6
"""The second-order term of a row's whitened score, over √h times the variance of the change in its logit."""


class LearnedLaw(FeatureLaw):
    """The loss is taken as quadratic, with the learned Hessian."""

    learns = True

    def __init__(self, task: Task, channel: LearningChannel, redundant: tuple[int, ...]) -> None:
        self._task, self._channel, self.redundant = task, channel, redundant
        self.gaps = np.zeros(task.dim)
        self.gaps[[column for factor in task.columns.factors for column in factor]] = 1

    @property
    def _learned(self) -> LearnedHessian:
        return self._channel.learned

    @property
    def gram(self) -> Floats:  # type: ignore[override]
        """Of the rows that carry the curvature."""
        return self._learned.matrix / self._learned.curvature

    @property
    def ranges(self) -> Floats:  # type: ignore[override]
        return np.maximum(np.sqrt(np.diag(self.gram)), self.gaps)

    def correction(self, theta: Floats, rounds: Sequence[Round], weights: Floats) -> Floats:
        return self._learned.matrix @ (
            weights * [round_.rows for round_ in rounds] @ (theta - [round_.theta for round_ in rounds])
        )

    def hessian(self, theta: Floats, final: bool) -> Floats:
        return self._learned.matrix

    def error(self, theta: Floats, rounds: Sequence[Round], weights: Floats) -> Floats:
        hessian, rows = self._learned.matrix, weights * [round_.rows for round_ in rounds]
        plans, moves = cast(Sequence[PlanRound], rounds), theta - [round_.theta for round_ in rounds]
        linear = self._learned.relative_error**2 * float(rows @ moves @ hessian @ (rows @ moves))
        lengths = [
            max(move @ hessian @ move, move @ round_.hessian @ move)
            for move, round_ in zip(moves, plans, strict=True)
        ]
        bent = (BENDING * rows @ lengths) ** 2 / self._learned.curvature
        along = self._learned.along(theta)
        stale = self._learned.staleness(theta) / 2 * float(rows @ moves @ along) ** 2
        error: Floats = linear / len(theta) * hessian + (bent + stale) * np.outer(along, along)
        if len(rounds) > 1:
            return error
        # One round is asked about for its weight. Its error adds to the like ones of the rounds before it.
        return error * (1 + plans[0].earlier_rows / max(plans[0].rows, 1) / 2)

    def trouble(self, theta: Floats, rounds: Sequence[Round]) -> str | None:
        if self._learned.curvature * sum(round_.rows for round_ in rounds) < len(theta):
            return (
                "The estimate didn't settle: nearly every message was that of a zero score. The rows may be "
                "incomplete or outside the schema, or all of one class. Check the schema's classes, ranges "
                "and levels against a few rows."
            )
        if flat := self._learned.flat_columns():
            names = listed(self._task.columns.names[column] for column in flat)
            return (
                f"The estimate didn't settle: the messages show next to no variation in {names}, or "
                "none that other columns don't determine. Leave out a constant or redundant column."
            )
        error = max(self._learned.relative_error, self._learned.worst_error / 2)
        if error <= MOST_ERROR:
            return None
        remedy = self._channel.remedy(2 * sum(round_.rows for round_ in rounds))
        return f"The estimate didn't settle: the messages give its Hessian only to ±{error:.0%}. {remedy}"
