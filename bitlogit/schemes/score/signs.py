"""With very few bits and a weak signal, the signs of a row's columns say more than its quantised score.

An unbiased code must leave room for the longest score. Where the law of X is known, `moment`'s biased code
can be used instead, since its mean at any θ is known exactly. Each round takes whichever has less variance.
"""

from collections import defaultdict
from dataclasses import asdict

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.protocol import Kind, Messages
from bitlogit.schemes import moment
from bitlogit.schemes.moment.codes import ColumnCode, choose_code
from bitlogit.schemes.options import Options
from bitlogit.schemes.single_round import site_offsets
from bitlogit.schemes.task import Task

MOST_BITS = 4
"""With more, the signs are never better by over 1%."""


def sign_covariance(options: Options, design: Design | None, theta: Floats) -> Floats | None:
    """Of θ, from one row's signs; or None if this run can't use them."""
    budget = options.budget
    if not design or design.name == "class-conditional" or options.quantiser:
        return None
    if budget.kind is not Kind.STRICT or budget.bits > MOST_BITS:
        return None
    if not isinstance(choose_code(design, budget.bits), ColumnCode):
        return None
    return moment.predict(options, design, theta, design.dim) * design.dim


class SignRound:
    """A `Round`, whose score is the signs' departure from their mean at θ, carried to a score's slope."""

    def __init__(self, task: Task, theta: Floats, hessian: Floats, covariance: Floats) -> None:
        assert task.design
        self.theta, self._task, design = theta, task, task.design
        self.query = moment.SignedRow(site_offsets(task), asdict(design))
        self._code = ColumnCode(design, task.options.budget.bits)
        self._mean, jacobian = self._code.response(design.mixing.T @ theta)
        self._carry = hessian @ np.linalg.inv(jacobian @ design.mixing.T) * design.dim / self._code.width
        self._hessian, self.variance = hessian, hessian @ covariance @ hessian  # of one row's score
        self._sums: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(design.dim))
        self._rows: defaultdict[int, int] = defaultdict(int)

    def receive(self, messages: Messages) -> None:
        columns = moment.held_columns(self._code, self.query.turns(messages, messages.rows))
        departures = self._code.decode(messages.bits, messages.stream()) - self._mean[columns]
        self._sums[messages.site] += np.bincount(columns.ravel(), departures.ravel(), len(self.theta))
        self._rows[messages.site] += messages.rows

    @property
    def rows(self) -> int:
        return sum(self._rows[site] for site in self._task.sites)

    @property
    def score(self) -> Floats:
        score: Floats = self._carry @ sum(self._sums[site] for site in self._task.sites)
        return score

    @property
    def noise(self) -> Floats:
        return self.rows * (self.variance - self._hessian)

    @property
    def covariance(self) -> Floats:
        return self.rows * self.variance
