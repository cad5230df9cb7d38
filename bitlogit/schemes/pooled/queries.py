"""What `pooled` asks of a site while it searches: sums over the site's rows at some θ."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.glm.logistic import CERTAIN_LOGIT, Chunk, Terms
from bitlogit.protocol import Block, Kind
from bitlogit.quantisers.entropy import MAX_WIDTH, Reader, encode, encode_exact
from bitlogit.randomness import Stream
from bitlogit.schemes.first_look import CodedSum, SiteRows, require_precision
from bitlogit.schemes.hessian_code import LEAST_RIDGE, read_root, sum_dtype

LOSS_STEP = 2.0**-12
"""To which a site rounds its loss, unless it is asked for exact sums."""
EXACT = -1
"""In place of the loss: exact sums follow. A far row on the wrong side can make rounded ones overflow."""
MATTERING_LOGIT = 25.0
"""Past this a row has next to no weight, so its logit may move in proportion to its size."""


def require_vectors(first: Floats, *others: Floats | Integers | None) -> None:
    shapes = {vector.shape for vector in (first, *others) if vector is not None}
    if first.ndim != 1 or len(shapes) > 1 or not np.isfinite(first).all():
        raise ValueError


@dataclass(frozen=True)
class Sums:
    """One site's answer to `Derivatives`."""

    loss: float
    gradient: Floats  # (dim,)
    root: Floats | None  # (dim, dim), of the Hessian


@dataclass(frozen=True)
class Derivatives(CodedSum[Sums]):
    theta: Floats  # (dim,), in the narrowest type that will do
    precision: float | None = None  # of the Hessian, which is not wanted without it
    ridge: float = LEAST_RIDGE
    exponents: Integers | None = (
        None  # (dim,): the gradient is rounded to 2^(exponent + coarseness), or exact
    )
    coarseness: int = 0
    margin: float | None = None  # rows that are predicted rightly by more logits than this are left out
    firth: Floats | None = None  # the upper triangle of a root S of the inverse Hessian, for Firth's score
    kind: ClassVar[Kind] = Kind.SUMS
    discloses: ClassVar[str] = (
        "the loss of given coefficients, its gradient, and at times its Hessian, each summed over the rows"
    )

    def __post_init__(self) -> None:
        require_vectors(self.theta, self.exponents)
        require_precision(self.precision or 1, self.ridge)
        dim = len(self.theta)
        is_triangle = self.firth is None or self.firth.shape == (dim * (dim + 1) // 2,)
        if not (is_triangle and abs(self.coarseness) < 512 and (self.margin or 1) > 0):
            raise ValueError

    @property
    def steps(self) -> Floats | None:
        return None if self.exponents is None else 2.0 ** (self.exponents + np.float64(self.coarseness))

    def answer(self, blocks: Iterable[Block]) -> bytes:
        dim, steps = len(self.theta), self.steps
        rows, loss, gradient = SiteRows(blocks, dim), 0.0, np.zeros(dim)
        gram = np.zeros((dim, dim) if self.precision else ())
        for chunk in rows:
            terms = self._terms(chunk)
            loss += terms.loss
            gradient += chunk.matrix.sum_rows(terms.residuals)
            if self.precision:
                gram += chunk.matrix.gram(terms.variances, sum_dtype(self.ridge))
        if steps is not None and max(loss / LOSS_STEP, *np.abs(gradient / steps)) < 2.0 ** (MAX_WIDTH - 2):
            answer = encode(loss, LOSS_STEP) + encode(gradient, steps)
        else:
            answer = encode(EXACT) + encode_exact(np.append(loss, gradient))
        if self.precision:
            answer += rows.coded_gram(
                lambda chunk: self._terms(chunk).variances, self.precision, self.ridge, gram
            )
        return answer

    def parse(self, reader: Reader, dither: Stream) -> Sums:
        dim, steps = len(self.theta), self.steps
        loss = reader.read(1)
        if loss == EXACT or steps is None:
            values = reader.read_exact(dim + 1)
        else:
            values = np.append(loss * LOSS_STEP, reader.read(dim, steps))
        root = read_root(reader, dim, self.precision, dither) if self.precision else None
        return Sums(float(values[0]), values[1:], root)

    def _terms(self, chunk: Chunk) -> Terms:
        """Firth's score is the ordinary one once each row gains half its leverage in each class."""
        terms = chunk.at(self.theta.astype(np.float64))
        if self.firth is None:
            return terms if self.margin is None else terms.without_certain(self.margin)
        inverse = np.zeros((len(self.theta),) * 2)
        inverse[np.triu_indices_from(inverse)] = self.firth
        leverages = terms.variances * ((chunk.matrix @ inverse) ** 2).sum(axis=1)
        weights = 1.0 if chunk.weights is None else chunk.weights
        return Terms(
            terms.logits,
            (weights * chunk.labels + leverages / 2) / (weights + leverages),
            weights + leverages,
        )


@dataclass(frozen=True)
class Shift(CodedSum[float]):
    """The most that a step from θ moves any row's logit, rounded up to one of three grades."""

    theta: Floats  # (dim,)
    move: Floats  # (dim,), in units of `limit`, as the grades are
    limit: float
    kind: ClassVar[Kind] = Kind.SUMS
    discloses: ClassVar[str] = "whether a small change of the coefficients moves any row's logit far"
    GRADES: ClassVar[tuple[float, ...]] = (1, 16, math.inf)

    def __post_init__(self) -> None:
        require_vectors(self.move, self.theta)
        require_precision(self.limit, 1)

    def answer(self, blocks: Iterable[Block]) -> bytes:
        largest, theta, move = 0.0, self.theta.astype(np.float64), self.move.astype(np.float64)
        for chunk in SiteRows(blocks, len(theta)):
            moves = chunk.matrix @ move
            far = np.flatnonzero(np.abs(moves) > 1)
            if len(far):
                logits, signs = chunk[far].logits(theta), 2 * chunk.labels[far] - 1
                margins = np.minimum(signs * logits, signs * (logits + self.limit * moves[far]))
                counts = (margins < CERTAIN_LOGIT) | (np.abs(signs) < 1)
                shifts = np.abs(moves[far]) / np.maximum(np.abs(logits) / MATTERING_LOGIT, 1)
                largest = max(largest, float(shifts.max(initial=0, where=counts)))
        return encode(np.searchsorted(self.GRADES, largest))

    def parse(self, reader: Reader, dither: Stream) -> float:
        return self.limit * self.GRADES[int(reader.read(1)[0].clip(0, len(self.GRADES) - 1))]
