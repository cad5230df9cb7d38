"""What the labels alone say: their totals, and the log-likelihood of a model with only a constant."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.errors import ProtocolError
from bitlogit.glm.logistic import Chunk, Terms
from bitlogit.glm.newton import Evaluation, minimise
from bitlogit.protocol import Block, Kind
from bitlogit.quantisers.entropy import Reader, encode, encode_exact
from bitlogit.randomness import Stream
from bitlogit.schemes.first_look import CodedSum
from bitlogit.schemes.pooled.objective import Objective


@dataclass(frozen=True)
class Totals:
    events: float  # weighted, as are the next four
    others: float
    observations: float  # rows, whatever their trials
    orders: float = 0  # Σ log C(trials, successes), which the log-likelihood has and the loss lacks
    saturated_loss: float = 0  # of a model that gives each row its own share of successes
    has_offsets: float = 0  # at how many sites
    has_clusters: float = 0

    @property
    def weight(self) -> float:
        return self.events + self.others

    @property
    def logit(self) -> float:
        """Of the share of events, with half a row of mean weight added to each class if one is empty."""
        extra = 0 if self.events and self.others else self.weight / self.observations / 2
        return math.log((self.events + extra) / (self.others + extra))


@dataclass(frozen=True)
class LabelTotals(CodedSum[Totals]):
    kind: ClassVar[Kind] = Kind.SUMS
    discloses: ClassVar[str] = "the total weight of each class, and under trials two terms of the likelihood"

    def answer(self, blocks: Iterable[Block]) -> bytes:
        sums, flags = np.zeros(5), [False, False]
        for chunk in (block.chunk for block in blocks):
            sums += _sums(chunk)
            flags = [chunk.offsets is not None, chunk.clusters is not None]
        totals = np.append(sums, flags)
        is_whole = np.array_equal(totals, totals.round()) and totals.max() < 2**53
        return encode(is_whole) + (encode(totals) if is_whole else encode_exact(totals))

    def parse(self, reader: Reader, dither: Stream) -> Totals:
        totals = Totals(*(reader.read(7) if reader.read(1) else reader.read_exact(7)).tolist())
        if min(totals.events, totals.others) < 0 or min(totals.weight, totals.observations) <= 0:
            raise ProtocolError("A site's totals of its labels can't be true.")
        return totals


@dataclass(frozen=True)
class ConstantModel(CodedSum[Floats]):
    """The loss and its first two derivatives, for logits that are a constant plus the offsets."""

    constant: float
    kind: ClassVar[Kind] = Kind.SUMS
    discloses: ClassVar[str] = (
        "the loss of a constant and the offsets, and its derivatives, summed over the rows"
    )

    def __post_init__(self) -> None:
        if not math.isfinite(self.constant):
            raise ValueError

    def answer(self, blocks: Iterable[Block]) -> bytes:
        sums = np.zeros(3)
        for chunk in (block.chunk for block in blocks):
            offsets = np.zeros(len(chunk)) if chunk.offsets is None else chunk.offsets
            terms = Terms(offsets + self.constant, chunk.labels, chunk.weights)
            sums += terms.loss, terms.residuals.sum(), terms.variances.sum()
        return encode_exact(sums)

    def parse(self, reader: Reader, dither: Stream) -> Floats:
        return reader.read_exact(3)


def ask_totals(objective: Objective) -> Totals:
    return Totals(*np.sum([astuple(part) for part in objective.ask(LabelTotals()).values()], axis=0).tolist())


def fit_constant(objective: Objective, totals: Totals) -> tuple[float, float]:
    """The best constant logit, and its loss. Only offsets make that take any rounds."""
    if not totals.has_offsets:
        return totals.logit, Terms(
            np.full(2, totals.logit), np.array([1, 0]), np.array([totals.events, totals.others])
        ).loss

    def evaluate(constant: Floats) -> Evaluation:
        loss, slope, bend = np.sum(list(objective.ask(ConstantModel(float(constant[0]))).values()), axis=0)
        return Evaluation.of(loss, np.array([slope]), np.array([[bend]]))

    solution = minimise(evaluate, np.array([totals.logit]), tolerance=0.01)
    return float(solution.theta[0]), solution.evaluation.loss or 0.0


def _sums(chunk: Chunk) -> tuple[float, ...]:
    if chunk.weights is None:
        events = int(np.count_nonzero(chunk.labels))
        return events, len(chunk) - events, len(chunk), 0, 0
    shares, weights = np.stack([chunk.labels, 1 - chunk.labels]), chunk.weights
    if chunk.trials is None:
        return *shares @ weights, weights.sum(), 0, 0
    copies, log_gamma = weights / chunk.trials, np.vectorize(math.lgamma, otypes=[float])
    orders = log_gamma(chunk.trials + 1) - log_gamma(shares * chunk.trials + 1).sum(axis=0)
    entropies = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=0)
    return *shares @ weights, copies.sum(), copies @ orders, weights @ entropies
