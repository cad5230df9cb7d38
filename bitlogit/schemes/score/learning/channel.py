"""Rounds of plans: what share of the rows answers each question, and with which ladder."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.learning.codes import Code, Codes
from bitlogit.schemes.score.learning.hessian import LearnedHessian
from bitlogit.schemes.score.learning.marginals import PASSES, Marginals
from bitlogit.schemes.score.learning.needs import MARGIN, MOST_HESSIAN_SHARE, advice, least_rows
from bitlogit.schemes.score.learning.plan import LOTS, Frame, Plan, Question, Subject
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit.schemes.score.learning.response import stage_step
from bitlogit.schemes.score.learning.rounds import PlanRound
from bitlogit.schemes.score.parts import Channel, Round
from bitlogit.schemes.score.schedule import staggered_ends
from bitlogit.schemes.task import Spans, Task

GROWTH = 1.13
"""Of the rows heard, from round to round."""
FIRST_ERROR = 0.6
"""The relative error of the Hessian from the first round alone. With more, a poor guess would stay."""
LEAST_ROUND = 120
"""Rows, for each unit of a decoded score's length. With fewer, θ wanders and the Hessian can't follow it."""
MOST_MOVE = 1.0
"""In a typical row's logit, from round to round. Only the Hessian near θ is known, and Newton's method can
swing ever wider if it goes further."""
MOST_FIRST_SHARE = 0.04
"""So even a small table has some 18 rounds in which to settle."""
WANTED_ERROR = 0.2
"""The relative error that the Hessian should reach as soon as it can."""
ERROR_COST = 1.0
"""The estimate's variance grows by about this many times the Hessian's mean square relative error."""


class LearningChannel(Channel):
    def __init__(self, task: Task, codes: Codes, gram: Floats, ridge: Floats) -> None:
        """`gram` is a guess at the mean of xxᵀ, and `ridge` is as for `LearnedHessian`."""
        self._task, self._codes, self._ridge = task, codes, ridge
        self._marginals = Marginals(task, codes.named, gram)
        self.learned = LearnedHessian(gram / 4, codes, task.columns.intercept, ridge)
        self.rounds: list[PlanRound] = []
        self.inflation, self.least_rows, self._asked = codes.score_noise() / task.dim, least_rows(codes), 0
        self.schedule = deal_rounds(task, first_rows(codes), GROWTH, PASSES * self._marginals.pass_rows)

    def ask(self, theta: Floats, hessian: Floats, spans: Spans) -> None:
        """The estimator's `hessian` is this channel's own, so it isn't needed."""
        if not self.rounds and self._marginals.pass_rows:
            spans = self._ask_marginals(spans)
        codes, learned, rows = self._codes, self.learned, max(sum(map(len, spans.values())), 1)
        self._asked += rows
        if self.rounds:
            move = theta - self.rounds[-1].theta
            logits = math.sqrt(abs(move @ learned.matrix @ move) / learned.curvature)
            theta = self.rounds[-1].theta + move / max(logits / MOST_MOVE, 1)
        learned.forget(theta, rows)
        for code in (every := (*codes.scores, *codes.hessian)):
            code.aim(learned.curvature, self._asked)
        plan = write_plan(theta, learned.frame(), every, self._lots(rows), [code.top for code in every])
        self.rounds.append(round_ := PlanRound(self._task, plan.plan, every))
        round_.earlier_rows = self._asked - rows
        self._task.listen(plan, spans, round_.receive)
        for tally in round_.tallies:
            tally.teach()
        learned.learn(self.rounds)
        self.other_rows = self._marginals.heard

    def usual_share(self, round_: Round) -> float:
        return cast(PlanRound, round_).usual_share

    def remedy(self, rows: float) -> str:
        """The codes' laws of lengths are those heard by now, so heavy tails count."""
        return advice(self._task, max(rows, MARGIN * least_rows(self._codes)), least_rows)

    def _ask_marginals(self, spans: Spans) -> Spans:
        """Returns the rows that are left."""
        share = min(self._marginals.pass_rows / sum(map(len, spans.values())), 1 / (PASSES + 1))
        ends = staggered_ends(spans, share * np.arange(PASSES + 1))
        for starts, stops in pairwise(ends):
            if self._marginals.ask(dict(zip(spans, map(range, starts, stops), strict=True))):
                break
        self.learned = LearnedHessian(self._marginals.gram / 4, self._codes, True, self._ridge)
        return {site: range(stop, span.stop) for (site, span), stop in zip(spans.items(), stops, strict=True)}

    def _lots(self, rows: int) -> list[range]:
        """For each code. Each part of the Hessian gets what would bring its error down to what is wanted."""
        codes, learned, dim = self._codes, self.learned, self._task.dim
        noises = np.array([code.noise() for code in codes.hessian])
        errors = np.array([learned.error(code) for code in codes.hessian])
        soon = np.sqrt(noises) * np.sqrt(noises).sum() / dim / WANTED_ERROR**2
        wanted = np.maximum(soon, np.sqrt(ERROR_COST * noises / dim * self._asked))
        shares = np.maximum(wanted - noises / np.maximum(errors, 1e-12), 0) / rows
        # Until the spread is known, the other parts are measured in a poor frame.
        shares[1:-1] *= WANTED_ERROR / max(learned.worst_error / 2, WANTED_ERROR)
        shares /= max(shares.sum() / MOST_HESSIAN_SHARE, 1)
        hessian = np.maximum(np.rint(LOTS * shares), 1).astype(int)
        left = LOTS - int(hessian.sum())
        scores = [range(left)] * len(codes.scores)
        if not codes.side_by_side:
            first, second = (math.sqrt(code.noise()) for code in codes.scores)
            cut = min(max(round(left * first / (first + second)), left // 8), left - left // 8)
            scores = [range(cut), range(cut, left)]
        ends = left + np.cumsum(hessian)
        return [*scores, *(range(end - count, end) for end, count in zip(ends, hessian, strict=True))]


def first_rows(codes: Codes) -> float:
    last = codes.hessian[-1]
    hessian = last.noise() / last.dim / FIRST_ERROR**2 / MOST_HESSIAN_SHARE * (1 + bool(codes.named))
    return max(hessian, LEAST_ROUND * math.sqrt(codes.score_noise()))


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
        theta.clip(-1e30, 1e30),
        frame,
        limits[Subject.SCORE],
        limits[Subject.SQUARE],
        step,
        codes[0].favoured,
        tuple(questions),
    )
    return PlanQuery.from_bytes(plan.to_bytes())


def deal_rounds(task: Task, least: float, growth: float, extra: int = 0) -> list[Spans]:
    """Rounds of `least` rows or more, the first with `extra` besides. Each site gives its share to each."""
    total = sum(task.rows.values())
    step, shares = min(least / total, MOST_FIRST_SHARE), [0.0]
    while shares[-1] < 1:
        shares.append(max(shares[-1] * growth, shares[-1] + step))
    apart = min(extra / total, 0.5)
    everyone = {site: range(rows) for site, rows in task.rows.items()}
    ends = staggered_ends(everyone, np.append(0, apart + (1 - apart) * np.divide(shares[1:], shares[-1])))
    rounds = (dict(zip(everyone, map(range, *pair), strict=True)) for pair in pairwise(ends))
    return [spans for spans in rounds if any(spans.values())]
