"""Rounds of plans: what share of the rows answers each question, and with which ladder."""

import math
from collections.abc import Sequence

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.learning.codes import Code, Codes
from bitlogit.schemes.score.learning.hessian import LearnedHessian
from bitlogit.schemes.score.learning.needs import MARGIN, MOST_HESSIAN_SHARE, advice, least_rows
from bitlogit.schemes.score.learning.plan import LOTS, Frame, Plan, Question, Subject
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit.schemes.score.learning.response import stage_step
from bitlogit.schemes.score.learning.rounds import PlanRound
from bitlogit.schemes.score.parts import Channel
from bitlogit.schemes.task import Spans, Task

GROWTH = 1.13
"""Of the rows heard, from round to round."""
FIRST_ERROR = 0.6
"""The relative error of the Hessian from the first round alone. With more, a poor guess would stay."""
MOST_FIRST_SHARE = 0.04
WANTED_ERROR = 0.2
"""The relative error that the Hessian should reach as soon as it can."""
ERROR_COST = 1.0
"""The estimate's variance grows by about this many times the Hessian's mean square relative error."""


class LearningChannel(Channel):
    def __init__(self, task: Task, codes: Codes, learned: LearnedHessian) -> None:
        self._task, self._codes, self.learned = task, codes, learned
        self.rounds: list[PlanRound] = []
        self.inflation = codes.score_noise() / task.dim
        self.schedule = deal_rounds(task, first_rows(codes))
        self.least_rows, self._asked = least_rows(codes), 0

    def ask(self, theta: Floats, hessian: Floats, spans: Spans) -> None:
        """The estimator's `hessian` is this channel's own, so it isn't needed."""
        codes, learned, rows = self._codes, self.learned, sum(map(len, spans.values()))
        self._asked += rows
        learned.forget(theta, rows)
        every, curvature = (*codes.scores, *codes.hessian), learned.curvature
        plan = write_plan(
            theta, learned.frame(), every, self._lots(rows), [code.top(curvature) for code in every]
        )
        self.rounds.append(round_ := PlanRound(self._task, plan.plan, every))
        round_.earlier_rows = self._asked - rows
        self._task.listen(plan, spans, round_.receive)
        for tally in round_.tallies:
            tally.teach()
        learned.learn(self.rounds)

    def remedy(self, rows: float) -> str:
        """The codes' laws of lengths are those heard by now, so heavy tails count."""
        return advice(self._task, max(rows, MARGIN * least_rows(self._codes)), least_rows)

    def _lots(self, rows: int) -> list[range]:
        """For each code. Each part of the Hessian gets what would bring its error down to what is wanted."""
        codes, learned, dim = self._codes, self.learned, self._task.dim
        noises = np.array([code.noise(learned.curvature) for code in codes.hessian])
        errors = np.array([learned.error(code) for code in codes.hessian])
        soon = np.sqrt(noises) * np.sqrt(noises).sum() / dim / WANTED_ERROR**2
        wanted = np.maximum(soon, np.sqrt(ERROR_COST * noises / dim * self._asked))
        shares = np.maximum(wanted - noises / np.maximum(errors, 1e-12), 0) / rows
        # Until the spread is known, the other parts are measured in a poor frame.
        shares[1:-1] *= min(WANTED_ERROR**2 / learned.spread_error, 1) ** 0.5
        shares /= max(shares.sum() / MOST_HESSIAN_SHARE, 1)
        hessian = np.maximum(np.rint(LOTS * shares), 1).astype(int)
        left = LOTS - int(hessian.sum())
        scores = [range(left)] * len(codes.scores)
        if not codes.side_by_side:
            first, second = (math.sqrt(code.noise(learned.curvature)) for code in codes.scores)
            cut = min(max(round(left * first / (first + second)), left // 8), left - left // 8)
            scores = [range(cut), range(cut, left)]
        ends = left + np.cumsum(hessian)
        return [*scores, *(range(end - count, end) for end, count in zip(ends, hessian, strict=True))]


def first_rows(codes: Codes) -> float:
    last = codes.hessian[-1]
    return last.noise() / last.dim / FIRST_ERROR**2 / MOST_HESSIAN_SHARE * (1 + bool(codes.named))


def write_plan(
    theta: Floats, frame: Frame, codes: Sequence[Code], lots: Sequence[range], tops: Sequence[float]
) -> PlanQuery:
    """Its `plan` is rounded as the senders get it."""
    questions, limits = [], {Subject.SCORE: 1e30, Subject.SQUARE: 1e30}
    for code, own, top in zip(codes, lots, tops, strict=True):
        ladder = code.ladder()
        lengths = (ladder.lengths * top).clip(2.0**-14, 2.0**15).astype(np.float16).astype(float)
        distinct = np.diff(lengths, append=np.inf) > 0
        questions.append(
            Question(
                code.subject,
                code.factors,
                own,
                code.start,
                code.width,
                code.stages,
                lengths[distinct],
                ladder.axes[distinct],
            )
        )
        limits[code.subject] = lengths[-1]
    step = stage_step(max(len(frame.centres), 1))
    plan = Plan(
        theta, frame, limits[Subject.SCORE], limits[Subject.SQUARE], step, codes[0].favoured, tuple(questions)
    )
    return PlanQuery.from_bytes(plan.to_bytes())


def deal_rounds(task: Task, first: float, growth: float = GROWTH) -> list[Spans]:
    """No round has fewer rows than the `first`, and every site gives its share to each."""
    total = sum(task.rows.values())
    least, shares = min(first / total, MOST_FIRST_SHARE), [0.0]
    while shares[-1] < 1:
        shares.append(max(shares[-1] * growth, shares[-1] + least))
    held = np.array(list(task.rows.values()))
    # Sites round their shares at staggered points, so that many small ones don't all wait for the same round.
    ends = (np.outer(np.divide(shares, shares[-1]), held) + (np.arange(len(held)) + 0.5) / len(held)).astype(
        int
    )
    rounds = (
        dict(zip(task.rows, map(range, starts, stops), strict=True))
        for starts, stops in zip(ends[:-1].tolist(), ends[1:].tolist(), strict=True)
    )
    return [spans for spans in rounds if any(spans.values())]
