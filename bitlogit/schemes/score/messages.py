"""A round's messages: how a node makes them, and how the coordinator reads them.

Decoding gives vectors whose sum has the mean Σ c(x)·(y − p)·Wᵀx. The weight c needs no label. On files it is
1 for every row; elsewhere it may even out the rows' lengths.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bitlogit.arrays import Bits, Floats, sigmoid
from bitlogit.caching import cached_property
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Budget, Kind, Messages, State
from bitlogit.protocol.query import RowQuery
from bitlogit.quantisers import Code, load_quantiser
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.sampled import SampledWords
from bitlogit.schemes.score.lengths import row_weights
from bitlogit.schemes.score.levels import LevelCode
from bitlogit.schemes.score.whitening import Coded, Whitening

LEAST_SHARED_BITS = 256
"""Under an average budget, a block with fewer bits than this can't spare a scale, and codes row by row."""


class RowCode(Protocol):
    def encode(self, block: Block) -> Bits: ...

    def decode(self, messages: Messages) -> Floats:
        """(any number, coordinates)."""


@dataclass(frozen=True, eq=False)
class Scores(RowQuery):
    discloses = "for each row, its residual times its whitened values, rounded at random to the bit budget"

    theta: Floats  # (dim,) float32
    whitening: Coded
    quantiser: str
    code: State = field(default_factory=dict)  # the quantiser's plan
    levels: State = field(default_factory=dict)  # a `LevelCode`, if levels are named
    temper: float = 0.0
    reach: float = 1.0
    word_bits: int = 0  # of sampled words, under an average budget

    def __post_init__(self) -> None:
        if self.theta.shape != self.basis.matrix.shape[:1]:
            raise ValueError("θ and the whitening differ in size")

    @cached_property
    def basis(self) -> Whitening:
        return Whitening.read(self.whitening)

    def encoder(self, budget: Budget) -> Callable[[Block], Bits]:
        return self.row_code(budget).encode

    def row_code(self, budget: Budget) -> RowCode:
        if budget.epsilon is not None:
            raise ProtocolError("The coordinator asked for messages that aren't private, under `epsilon`.")
        if self.levels:
            return _Named(self, budget)
        return {Kind.AVERAGE: _Average, Kind.BATCH: _Batch}.get(budget.kind, _Strict)(self, budget)

    def vector_code(self, bits: int) -> Code:
        return load_quantiser(self.quantiser).build(self.basis.quantised.shape[1], bits, self.code)

    def scores(self, features: Floats, labels: Floats) -> tuple[Floats, Floats]:
        """The rows' residuals, and their weighted scores in the quantised coordinates."""
        chances = sigmoid(logits_of(features, self.theta))
        residuals, scores = labels - chances, features @ self.basis.quantised
        worst = np.maximum(chances, 1 - chances) * row_norms(scores)
        scores *= (residuals * row_weights(worst, self.temper, self.reach))[:, None]
        return residuals, scores


def logits_of(features: Floats, theta: Floats) -> Floats:
    if features.shape[1:] != theta.shape[:1]:
        raise ProtocolError(
            f"The coordinator sent {len(theta)} coefficients for {features.shape[1]} columns."
        )
    return features @ theta


class _Strict:
    def __init__(self, query: Scores, budget: Budget) -> None:
        self._query, self._budget, self._code = query, budget, query.vector_code(budget.bits)

    def encode(self, block: Block) -> Bits:
        return self._code.encode(self._scores(block), block.stream())

    def decode(self, messages: Messages) -> Floats:
        return self._code.decode(messages.bits, messages.stream())

    def _scores(self, block: Block) -> Floats:
        return self._query.scores(block.features, block.labels)[1]


class _Batch(_Strict):
    """Remark 2: one message for the summed score of L rows, scaled to the length of a single one."""

    def encode(self, block: Block) -> Bits:
        scores, size = self._scores(block), self._budget.rows_per_message
        sums = np.add.reduceat(scores, np.arange(0, len(scores), size))
        return self._code.encode(sums / math.sqrt(size), block.stream())

    def decode(self, messages: Messages) -> Floats:
        return super().decode(messages) * math.sqrt(self._budget.rows_per_message)


class _Average(_Strict):
    """Remark 1: a row sends words in proportion to its score's length, where that beats a fixed length."""

    def __init__(self, query: Scores, budget: Budget) -> None:
        super().__init__(query, budget)
        self._words = SampledWords(len(query.basis.inverse), query.word_bits) if query.word_bits else None

    def encode(self, block: Block) -> Bits:
        room = len(block.features) * self._budget.bits
        if self._words and room >= LEAST_SHARED_BITS:
            return self._words.encode(self._scores(block), room, block.stream())
        return super().encode(block).reshape(-1)

    def decode(self, messages: Messages) -> Floats:
        shape = messages.rows, self._budget.bits
        if self._words and math.prod(shape) >= LEAST_SHARED_BITS:
            return self._words.decode(messages.bits, messages.stream())
        return self._code.decode(np.resize(messages.bits, shape), messages.stream())


class _Named:
    """The first coordinates go exactly, as the names of the row's levels, and the rest are quantised."""

    def __init__(self, query: Scores, budget: Budget) -> None:
        self._query, self._levels, self._bits = query, LevelCode.from_state(query.levels), budget.bits
        self._rest = None
        if query.basis.named < len(query.basis.inverse):
            rest = Budget(Kind.STRICT, self._levels.other_bits(budget.bits))  # refuses a share of no bits
            self._rest = query.vector_code(rest.bits)

    def encode(self, block: Block) -> Bits:
        stream, levels, features = block.stream(), self._levels, block.features
        names, others = levels.deal(stream, len(features))
        chance = stream.uniform(len(names))
        residuals, scores = self._query.scores(features, block.labels)
        bits = np.zeros((len(names), self._bits), np.uint8)
        bits[names, : levels.bits] = levels.encode(features[names], residuals[names], chance[names])
        if self._rest and others.any():
            bits[others, -levels.other_bits(self._bits) :] = self._rest.encode(scores[others], stream)
        return bits

    def decode(self, messages: Messages) -> Floats:
        stream, levels, bits, basis = messages.stream(), self._levels, messages.bits, self._query.basis
        names, others = levels.deal(stream, len(bits))
        stream.uniform(len(bits))  # the encoder's draws for rounding
        decoded = np.zeros((len(bits), len(basis.inverse)), np.float32)
        named = levels.decode(bits[names, : levels.bits], basis.matrix[:, : basis.named])
        decoded[names, : basis.named] = named / levels.shares[0]
        if self._rest and others.any():
            rest = self._rest.decode(bits[others, -levels.other_bits(self._bits) :], stream)
            decoded[others, basis.named :] = rest / levels.shares[1]
        return decoded
