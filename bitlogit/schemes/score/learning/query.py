"""The one query of a fit from messages alone, and of every fit under local privacy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Bits, Integers
from bitlogit.caching import cached_property
from bitlogit.errors import ProtocolError
from bitlogit.protocol.blocks import Block
from bitlogit.protocol.budget import Budget, Kind
from bitlogit.protocol.packing import to_bits
from bitlogit.protocol.query import RowQuery
from bitlogit.protocol.request import State
from bitlogit.quantisers.privacy import Favourites
from bitlogit.schemes.score.learning.encoder import answers
from bitlogit.schemes.score.learning.plan import STAGE_BITS, Plan


@dataclass(frozen=True, eq=False)
class PlanQuery(RowQuery):
    discloses: ClassVar[str] = (
        "For each row, k bits about its score or, by public lot, about its share of the Hessian. "
        "They may name its levels."
    )

    packed: NDArray[np.uint8]  # the plan's bytes

    def __post_init__(self) -> None:
        _ = self.plan

    @cached_property
    def plan(self) -> Plan:
        return Plan.from_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        return self.packed.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> "PlanQuery":
        return cls(np.frombuffer(data, np.uint8))

    def values(self) -> State:
        """Unpacked, so that a replay on another processor may differ in a last digit."""
        plan, frame = self.plan, self.plan.frame
        exact = [(q.subject, q.factors, q.lots, q.bits, q.width, q.axes.tolist()) for q in plan.questions]
        reals = [plan.theta, plan.reach, plan.ceiling, plan.step, *(q.lengths for q in plan.questions)]
        reals += [frame.centres, frame.scales, frame.mixing, frame.offsets]
        return {"exact": repr((exact, frame.named, plan.favoured))} | {str(n): x for n, x in enumerate(reals)}

    def encoder(self, budget: Budget) -> Callable[[Block], Bits]:
        plan = self.plan
        self._require_room(budget)
        if plan.favoured != 1:
            raise ProtocolError("The coordinator's plan is for private messages, but the run has no ε.")

        def encode(block: Block) -> Bits:
            self._require_columns(block)
            bits = np.zeros((len(block.features), budget.bits), np.uint8)
            for question, rows, indices, words in answers(
                plan, block.features, block.labels, block.seed, block.numbers
            ):
                refinements = to_bits(words, STAGE_BITS).reshape(len(rows), STAGE_BITS * question.stages)
                bits[rows, question.bits] = np.hstack([to_bits(indices[:, 0], question.width), refinements])
            return bits

        return encode

    def favourites(self, budget: Budget) -> Favourites:
        """For `private_encoder`: the messages that would best tell each row's answer."""
        plan = self.plan
        self._require_room(budget)

        def favour(block: Block) -> Integers:
            self._require_columns(block)
            favoured = np.tile(np.arange(plan.favoured), (len(block.features), 1))
            for _, rows, indices, _ in answers(plan, block.features, block.labels, block.seed, block.numbers):
                favoured[rows] = indices
            return favoured

        return Favourites(
            max((question.width for question in plan.questions), default=0), plan.favoured, favour
        )

    def _require_room(self, budget: Budget) -> None:
        needed = max((question.bits.stop for question in self.plan.questions), default=0)
        if budget.kind is not Kind.STRICT or needed > budget.bits:
            raise ProtocolError(f"The coordinator's plan needs {needed} bits from each row, past the budget.")

    def _require_columns(self, block: Block) -> None:
        if block.features.shape[1] != len(self.plan.theta):
            raise ProtocolError("The coordinator's plan is for a model with other columns.")
