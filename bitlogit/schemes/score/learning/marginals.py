"""The first rows each tell the value of one column, which gives the numbers' centres and scales.

A schema's range may be thousands of times a column's spread. The Hessian's own questions would take a round
to halve that, where a pass here divides it by about 20.
"""

import math

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.protocol.blocks import Messages
from bitlogit.quantisers.privacy import candour
from bitlogit.schemes.score.learning.decoder import read_answers
from bitlogit.schemes.score.learning.plan import (
    LOTS,
    MOST_RUNGS,
    Frame,
    Plan,
    Question,
    Subject,
    coded_columns,
)
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit.schemes.task import Spans, Task

PASSES = 4
ANSWERS = 100
"""For each column in a pass. They give its scale to about a tenth."""
TOP, SPAN, MOST_RATIO = 8.0, 1e4, 3.0
"""The top rung in scales; its ratio to the lowest, if there are rungs enough; and that of neighbours."""
PRIVATE_WIDTH, FAINTEST = 4, 0.05
"""Under privacy few rungs are best, and a pass is sized to show one that holds this share of the rows."""
MOST_SHARE = 0.03
"""Of all the rows, for one pass. Where privacy's noise would take more, the guess stands."""


class Marginals:
    def __init__(self, task: Task, named: tuple[range, ...], gram: Floats) -> None:
        """`gram` is the guess at the mean of xxᵀ."""
        self._task, self._named, self._gram, budget = task, named, gram, task.options.budget
        self._coded = coded_columns(named, task.dim)
        dummies = [column for factor in task.columns.factors for column in factor]
        self._numeric = ~np.isin(self._coded, [0, *dummies])
        self._width = min(budget.bits, PRIVATE_WIDTH if budget.epsilon else 7)
        self._candour = candour(budget.epsilon, 1, 2**self._width) if budget.epsilon else 1.0
        self._stray = (1 - self._candour) / 2**self._width
        self._means = gram[0].copy()
        self._deviations = np.sqrt(np.maximum(np.diag(gram) - gram[0] ** 2, 0))
        self._guessed = self._means.copy(), self._deviations.copy()
        rows = len(self._coded) * (ANSWERS + self._stray * (3 / FAINTEST / self._candour) ** 2)
        affordable = rows <= max(MOST_SHARE * sum(task.rows.values()), len(self._coded) * ANSWERS)
        useful = (
            task.columns.intercept
            and (self._deviations[self._coded] * self._numeric).any()
            and self._width > 2
        )
        self.pass_rows = math.ceil(rows) if useful and affordable else 0
        self.heard = 0

    @property
    def gram(self) -> Floats:
        """The guess, shifted and stretched to the centres and scales that were heard."""
        means, deviations = self._guessed
        stretches = np.divide(self._deviations, deviations, out=np.ones(len(means)), where=deviations > 0)
        moved = np.diag(stretches)
        moved[1:, 0] = (self._means - stretches * means)[1:]
        gram: Floats = moved @ self._gram @ moved.T
        return gram

    def ask(self, spans: Spans) -> bool:
        """One pass. True if every centre and scale was near enough already to be seen well."""
        coded, rungs = self._coded, min(2 ** (self._width - 1) - 1, MOST_RUNGS)
        means, deviations = self._means[coded], np.where(self._deviations > 0, self._deviations, 1)[coded]
        lengths = TOP / min(SPAN ** (1 / (rungs - 1)), MOST_RATIO) ** np.arange(rungs)[::-1]
        question = Question(
            Subject.COLUMN, (), range(LOTS), 0, self._width, 0, lengths, np.ones(rungs, np.intp)
        )
        offsets = np.zeros((sum(map(len, self._named)), len(coded)))
        frame = Frame(self._named, means, 1 / deviations, np.eye(len(coded)), offsets)
        plan = Plan(np.zeros(self._task.dim), frame, 1e30, 1e30, 0.5, 1, (question,))
        query = PlanQuery.from_bytes(plan.to_bytes())
        counts, asked = np.zeros((len(coded), 2 * rungs)), np.zeros((len(coded), 1))

        def receive(messages: Messages) -> None:
            answers = read_answers(query.plan, query.plan.questions[0], messages)
            places = answers.rungs + rungs * (answers.directions[:, 0] < 0)
            np.add.at(counts, ((answers.tickets % len(coded)).astype(np.intp), places), 1)
            np.add.at(asked, (messages.numbers % len(coded)).astype(np.intp), 1)
            self.heard += messages.rows

        self._task.listen(query, spans, receive)
        counts -= asked * self._stray
        counts[counts < 3 * np.sqrt(asked * self._stray)] = 0
        shares = counts / np.maximum(np.maximum(asked * self._candour, counts.sum(axis=1, keepdims=True)), 1)
        values = np.append(lengths, -lengths)
        shifts = shares @ values
        spreads = np.sqrt(np.maximum(shares @ values**2 - shifts**2, 0) + (shifts / 10) ** 2)
        seen = self._numeric & (spreads > 0) & (self._deviations[coded] > 0)
        self._means[coded[seen]] += (shifts * deviations)[seen]
        self._deviations[coded[seen]] *= spreads[seen]
        return bool(
            np.all(
                ~seen | ((np.abs(shifts) < 2 * spreads) & (spreads > 4 * lengths[0]) & (spreads < TOP / 2))
            )
        )
