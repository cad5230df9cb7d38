"""The rounds of `pooled`: what a site sums over its rows, and how the coordinator asks for it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Kind, Request, State
from bitlogit.quantisers.entropy import Reader, encode, encode_exact, encode_positive
from bitlogit.schemes import hessian as hessian
from bitlogit.schemes.hessian import CERTAIN_LOGIT, Answer, HessianSum, Query, ask_hessian, ask_sites
from bitlogit.schemes.task import Spans, Task

LOSS_PRECISION = 1e-6
"""Relative. It is about what float32 rows allow."""
SHIFT_PRECISION = 0.125
LEAST_SHIFT = 1e-4


class SiteLostError(Exception):
    """Earlier sums cover rows that later ones won't, so the search must start again."""


@dataclass(frozen=True)
class Sums:
    """Totals over the sites at one θ, penalty included."""

    loss: float
    gradient: Floats  # (dim,)
    resolution: Floats | None  # (dim,): of each site's gradient; None if it is exact
    shift: float  # the most that the step to θ moved the logit of a row that isn't certain at both ends
    hessian: Floats | None  # (dim, dim)


@dataclass(frozen=True)
class Objective:
    """The penalised loss of some of the sites' rows. Each call is one round."""

    task: Task
    spans: Spans
    penalty: Floats

    @property
    def rows(self) -> int:
        return sum(map(len, self.spans.values()))

    @property
    def largest_values(self) -> Floats:
        """A rough limit on each column's entries: one outlier may hold all of a unit variance."""
        largest = np.full(self.task.dim, math.sqrt(self.rows))
        largest[[column for factor in self.task.columns.factors for column in factor]] = 1
        return largest

    def sums(self, query: Query, step: Floats, resolution: Floats | None, with_hessian: bool) -> Sums:
        """`step` led to the query's θ. A site rounds its gradient to `resolution`, or sends it exactly."""
        theta, state = query.theta, _state(step, "hessian" if with_hessian else "gradient")
        if resolution is not None:
            state["resolution"] = resolution = resolution.astype(np.float32)

        def read(reader: Reader) -> tuple[float, float, Floats]:
            shift, loss, dim = _read_shift(reader), reader.read_positive(1, LOSS_PRECISION)[0], len(theta)
            return shift, loss, reader.read_exact(dim) if resolution is None else reader.read(dim, resolution)

        total = None
        if with_hessian:
            total, answers = ask_hessian(self.task, query, self.spans, state, read, Kind.SUMS)
            total += np.diag(self.penalty)
        else:
            answers = self._ask(query, state, read)
        self.require_all(answers)
        shifts, losses, gradients = zip(*answers.values(), strict=True)
        loss = sum(losses) + float(self.penalty @ theta**2) / 2
        return Sums(loss, sum(gradients, self.penalty * theta), resolution, max(shifts), total)

    def shift(self, query: Query, step: Floats) -> float:
        """`Sums.shift` alone."""
        shifts = self._ask(query, _state(step, "shift"), _read_shift)
        self.require_all(shifts)
        return max(shifts.values())

    def require_all(self, answers: Mapping[int, object]) -> None:
        if answers.keys() != self.spans.keys():
            raise SiteLostError

    def _ask(self, query: Query, state: State, read: Callable[[Reader], Answer]) -> dict[int, Answer]:
        state = {**query.state(), **state}
        return dict(ask_sites(self.task, Kind.SUMS, state, self.spans, lambda site, reader: read(reader)))


def summarise(request: Request, blocks: Iterator[Block]) -> bytes:
    """The site's half. A row that is predicted rightly and with certainty counts for nothing."""
    if request.budget.kind is Kind.SUMMARY:
        return hessian.summarise(request, blocks)
    total = HessianSum(request)
    dtype = total.query.dtype
    theta = total.query.theta.astype(dtype)
    wanted, step, resolution = _read_state(request.state, theta)
    loss, gradient, shift = 0.0, np.zeros(len(theta)), LEAST_SHIFT
    for block in blocks:
        hessian.require_width(block, len(theta))
        features, signs = block.features.astype(dtype, copy=False), 2 * block.labels - 1
        margins, gains = signs * (features @ theta), signs * (features @ step)
        uncertain, wrong = margins < CERTAIN_LOGIT, margins < 0
        shift = max(shift, float((np.abs(gains) * (uncertain | (margins - gains < CERTAIN_LOGIT))).max()))
        if wanted == "shift":
            continue
        odds = np.exp(-np.minimum(np.abs(margins), CERTAIN_LOGIT)) * uncertain
        loss += float((np.log1p(odds) - np.minimum(margins, 0)).sum(dtype=np.float64))
        gradient -= (signs * np.maximum(odds, wrong) / (1 + odds)) @ features
        if wanted == "hessian":
            total.add(block, odds / (1 + odds) ** 2)
    answer = encode_positive(shift * math.exp(SHIFT_PRECISION / 2), SHIFT_PRECISION)  # never rounded down
    if wanted != "shift":
        answer += encode_positive(loss, LOSS_PRECISION)
        answer += encode_exact(gradient) if resolution is None else encode(gradient, resolution)
    return total.encode() + answer if wanted == "hessian" else answer


def _read_shift(reader: Reader) -> float:
    return float(reader.read_positive(1, SHIFT_PRECISION)[0])


def _state(step: Floats, wanted: str) -> dict[str, object]:
    return {"step": step.astype(np.float32), "wanted": wanted}


def _read_state(state: State, theta: Floats) -> tuple[str, Floats, Floats | None]:
    wanted, step, resolution = str(state.get("wanted")), state.get("step", 0), state.get("resolution")
    shapes = {theta.shape, np.shape(step), np.shape(step if resolution is None else resolution)}
    if len(shapes) > 1 or wanted not in ("shift", "gradient", "hessian"):
        raise ProtocolError("The coordinator's request for sums is malformed.")
    return wanted, step.astype(theta.dtype), resolution
