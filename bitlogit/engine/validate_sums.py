"""What a site sums over its rows to score a saved model."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, TypeVar

import numpy as np
from msgspec import Meta, Struct

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.wire import decode, encode, from_peer
from bitlogit.engine.validate_ranks import MOST_GROUPS, Logits, ordered_pairs
from bitlogit.glm.logistic import Terms
from bitlogit.glm.newton import Evaluation, minimise
from bitlogit.protocol import Block, Kind
from bitlogit.protocol.query import SumQuery

TIE_DIGITS = 10
"""Equal rows must tie at every site, though a product's last bits depend on where the row stands."""
LARGEST_ERROR = 1e3
"""A standard error beyond this belongs to a line that doesn't exist: the logits are constant, or separate."""
LARGEST_SUM = 1e300
"""A bound that NaN and infinity fail."""

Answer = TypeVar("Answer")
Finite = Annotated[float, Meta(ge=-LARGEST_SUM, le=LARGEST_SUM)]
Total = Annotated[float, Meta(ge=0, le=LARGEST_SUM)]
Groups = Annotated[
    list[tuple[Finite, Annotated[float, Meta(gt=0, le=LARGEST_SUM)], bool]],
    Meta(max_length=2 * MOST_GROUPS + 1),
]


class Calibration(Struct, array_like=True):
    """The logistic regression of the labels on the model's logits. `in_the_large` holds the slope at 1."""

    intercept: Finite | None
    intercept_std_error: Total | None
    slope: Finite | None
    slope_std_error: Total | None
    in_the_large: Finite | None
    in_the_large_std_error: Total | None


class Performance(Struct, array_like=True):
    loss: Total
    squared_error: Total
    pairs: Total  # of the site's own rows, in the right order
    negative: Groups
    positive: Groups
    calibration: Calibration


LineSums = tuple[Finite, Finite, Finite, Total, Finite, Total, Total, Finite, Total]
"""The loss at a line, its gradient, and the upper triangles of its Hessian and of the sandwich's meat."""


@dataclass(frozen=True)
class Scored:
    """A site's rows under the model."""

    logits: Floats
    labels: Floats  # 0 or 1, or the share of the trials
    weights: Floats

    @classmethod
    def of(cls, blocks: Iterable[Block], theta: Floats) -> "Scored":
        parts = [
            (
                chunk.logits(theta).round(TIE_DIGITS),
                chunk.labels,
                np.ones(len(chunk)) if chunk.weights is None else chunk.weights,
            )
            for chunk in (block.chunk for block in blocks)
        ]
        return cls(*(np.concatenate(part, dtype=np.float64) for part in zip(*parts, strict=True)))

    def classes(self) -> tuple[Logits, Logits]:
        shares = (self.weights * (1 - self.labels), self.weights * self.labels)
        negative, positive = (Logits.of(self.logits[share > 0], share[share > 0]) for share in shares)
        return negative, positive

    def line_sums(self, line: Floats, robust: bool) -> Floats:
        """The meat is 0 unless `robust`."""
        terms = Terms(line[0] + line[1] * self.logits, self.labels, self.weights)
        residuals, variances, logits = terms.residuals, terms.variances, self.logits
        moments = [
            total
            for part in (variances, robust * residuals**2)
            for total in (part.sum(), part @ logits, part @ logits**2)
        ]
        return np.array([terms.loss, residuals.sum(), residuals @ logits, *moments])


def calibrate(line_sums: Callable[[Floats], Floats], robust: bool) -> Calibration:
    """`line_sums` gives the `LineSums` at an intercept and a slope."""

    def solve(free: int) -> list[float | None]:
        def sums_at(start: Floats) -> tuple[float, Floats, Floats, Floats]:
            sums = line_sums(np.append(start, 1.0)[:2])
            hessian, meat = sums[3:].reshape(2, 3)[:, np.add.outer(range(free), range(free))]
            return sums[0], sums[1 : 1 + free], hessian, meat

        def evaluate(start: Floats) -> Evaluation:
            return Evaluation.of(*sums_at(start)[:3])

        solution = minimise(evaluate, np.array([0.0, 1.0])[:free], tolerance=1e-4, most_steps=50)
        inverse = solution.evaluation.inverse if solution.converged else None
        if inverse is None or not (errors := np.linalg.norm(inverse, axis=1)).max() < LARGEST_ERROR:
            return [None, None] * free
        if robust:
            bread = inverse @ inverse.T
            errors = np.sqrt(np.diag(bread @ sums_at(solution.theta)[3] @ bread).clip(0))
        return [float(value) for pair in zip(solution.theta, errors, strict=True) for value in pair]

    return Calibration(*solve(2), *solve(1))


@dataclass(frozen=True)
class ValidationQuery(SumQuery[Answer]):
    kind: ClassVar[Kind] = Kind.SUMS
    any_order: ClassVar[bool] = True
    answer_type: ClassVar[object]

    theta: Floats  # (dim,) on the scale of the model matrix
    min_cell: int = 1  # the node puts its own here
    robust: bool = False  # whether the weights are sampling weights

    @abstractmethod
    def sums(self, rows: Scored) -> Answer: ...

    def answer(self, blocks: Iterable[Block]) -> bytes:
        return encode(self.sums(Scored.of(blocks, self.theta)))

    def read(self, payload: bytes, seed: int, site: int) -> Answer:
        with from_peer("The answer about the model's performance"):
            return decode(payload, self.answer_type)  # type: ignore[arg-type]


@dataclass(frozen=True)
class PerformanceQuery(ValidationQuery[Performance]):
    discloses: ClassVar[str] = (
        "the model's log-loss, Brier score, AUC and calibration line at the site, and for each class the "
        "size and mean logit of groups of rows with neighbouring logits"
    )
    answer_type: ClassVar[object] = Performance

    def sums(self, rows: Scored) -> Performance:
        negative, positive = rows.classes()
        errors = (
            negative.weights @ sigmoid(negative.values) ** 2
            + positive.weights @ sigmoid(-positive.values) ** 2
        )
        return Performance(
            Terms(rows.logits, rows.labels, rows.weights).loss,
            float(errors),
            ordered_pairs(negative, positive),
            negative.groups(self.min_cell),
            positive.groups(self.min_cell),
            calibrate(lambda line: rows.line_sums(line, self.robust), self.robust),
        )


@dataclass(frozen=True, kw_only=True)
class PairsQuery(ValidationQuery[float]):
    """With N and P for the classes, and a prime for what the groups say of them, the ordered pairs are

    N·P = N'·P + N·P' − N'·P' + (N − N')·(P − P'). A site adds its share of the first two terms, and the part
    of the last that lies within its own rows. The parts between sites are too small to matter.
    """

    discloses: ClassVar[str] = "one number: how the site's logits rank among those of all the sites"
    answer_type: ClassVar[object] = Finite

    quantiles: Floats  # (2, points): of the negative and the positive rows of all the sites
    totals: Floats  # (2,): their weights

    def sums(self, rows: Scored) -> float:
        negative, positive = rows.classes()
        own = [Logits.from_groups(part.groups(self.min_cell)) for part in (negative, positive)]
        pooled = self.pooled()
        within = ordered_pairs(negative, positive) + ordered_pairs(*own)
        within -= ordered_pairs(own[0], positive) + ordered_pairs(negative, own[1])
        return ordered_pairs(pooled[0], positive) + ordered_pairs(negative, pooled[1]) + within

    def pooled(self) -> list[Logits]:
        parts = zip(self.quantiles, self.totals, strict=True)
        return [Logits.of(points, np.full(len(points), total / len(points))) for points, total in parts]


@dataclass(frozen=True, kw_only=True)
class LineQuery(ValidationQuery[LineSums]):
    discloses: ClassVar[str] = (
        "the loss of one calibration line, with its gradient and Hessian, and under sampling weights the "
        "summed products of each row's gradient with itself"
    )
    answer_type: ClassVar[object] = LineSums

    line: Floats  # (2,): an intercept and a slope

    def sums(self, rows: Scored) -> LineSums:
        return tuple(rows.line_sums(self.line, self.robust).tolist())


VALIDATION_QUERIES = (PerformanceQuery, PairsQuery, LineQuery)
