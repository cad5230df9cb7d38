"""A round's messages: how a node makes them, and how the coordinator reads them.

Decoding gives vectors whose sum has the mean Σ c(x)·(y − p)·Wᵀx. The weight c needs no label. On files it is
1 for every row; elsewhere it may even out the rows' lengths.
"""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from bitlogit.arrays import Bits, Floats, sigmoid
from bitlogit.protocol import Block, Budget, Kind, Messages, Request, State
from bitlogit.quantisers import Code, load_quantiser
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.sampled import SampledWords
from bitlogit.schemes.hessian import require_width
from bitlogit.schemes.score.naming import Naming
from bitlogit.schemes.score.whitening import whitening_matrix

CODE_PREFIX = "code."
"""Marks the quantiser's own keys in a request's state."""
LEAST_SHARED_BITS = 256
"""Under an average budget, a block with fewer bits than this can't spare a scale, and codes row by row."""


class RowCode(Protocol):
    def encode(self, block: Block) -> Bits: ...

    def decode(self, messages: Messages) -> Floats:
        """(any number, coordinates)."""


def encoder(request: Request) -> Callable[[Block], Bits]:
    return row_code(request.budget, request.state).encode


def row_code(budget: Budget, state: State) -> RowCode:
    if "naming.factors" in state:
        return _Named(budget, state)
    if budget.kind is Kind.AVERAGE:
        return _Average(budget, state)
    return _Batch(budget, state) if budget.kind is Kind.BATCH else _Strict(budget, state)


def row_weights(worst: Floats, temper: float, reach: float) -> Floats:
    """c(x), from the length that a row's score would have under its less likely label."""
    worst = np.maximum(worst, 1e-12)
    weights: Floats = np.minimum(worst**-temper, reach / worst)
    return weights


def _planned_code(state: State, dim: int, bits: int) -> Code:
    own = {key.removeprefix(CODE_PREFIX): state[key] for key in state if key.startswith(CODE_PREFIX)}
    return load_quantiser(state["quantiser"]).build(dim, bits, own)


class _Scores:
    """The rows' residuals, and their weighted scores in the coordinates that the quantiser codes."""

    def __init__(self, state: State, first_coordinate: int = 0) -> None:
        self._theta, self._temper, self._reach = state["theta"], state["temper"], state["reach"]
        self._whitening = whitening_matrix(state, len(self._theta))[:, first_coordinate:].copy()
        self.dim = self._whitening.shape[1]

    def __call__(self, block: Block) -> tuple[Floats, Floats]:
        require_width(block, len(self._theta))
        chances = sigmoid(block.features @ self._theta)
        residuals, scores = block.labels - chances, block.features @ self._whitening
        worst = np.maximum(chances, 1 - chances) * row_norms(scores)
        scores *= (residuals * row_weights(worst, self._temper, self._reach))[:, None]
        return residuals, scores


class _Strict:
    def __init__(self, budget: Budget, state: State) -> None:
        self.scores, self._budget = _Scores(state), budget
        self.code = _planned_code(state, self.scores.dim, budget.bits)

    def encode(self, block: Block) -> Bits:
        return self.code.encode(self.scores(block)[1], block.stream())

    def decode(self, messages: Messages) -> Floats:
        return self.code.decode(messages.bits, messages.stream())


class _Batch(_Strict):
    """Remark 2: one message for the summed score of L rows, scaled to the length of a single one."""

    def encode(self, block: Block) -> Bits:
        scores, size = self.scores(block)[1], self._budget.rows_per_message
        sums = np.add.reduceat(scores, np.arange(0, len(scores), size))
        return self.code.encode(sums / math.sqrt(size), block.stream())

    def decode(self, messages: Messages) -> Floats:
        return super().decode(messages) * math.sqrt(self._budget.rows_per_message)


class _Average(_Strict):
    """Remark 1: a row sends words in proportion to its score's length, where that beats a fixed length."""

    def __init__(self, budget: Budget, state: State) -> None:
        super().__init__(budget, state)
        self._words = SampledWords(self.scores.dim, state["word_bits"]) if state["word_bits"] else None

    def encode(self, block: Block) -> Bits:
        room = len(block.features) * self._budget.bits
        if self._words and room >= LEAST_SHARED_BITS:
            return self._words.encode(self.scores(block)[1], room, block.stream())
        return super().encode(block).reshape(-1)

    def decode(self, messages: Messages) -> Floats:
        room = messages.rows * self._budget.bits
        if self._words and room >= LEAST_SHARED_BITS:
            return self._words.decode(messages.bits, messages.stream())
        return self.code.decode(
            np.resize(messages.bits, (messages.rows, self._budget.bits)), messages.stream()
        )


class _Named:
    """The first coordinates go exactly, as the names of the row's levels, and the rest are quantised."""

    def __init__(self, budget: Budget, state: State) -> None:
        self._naming, self._bits = Naming.from_state(state), budget.bits
        self._whitening = whitening_matrix(state, len(state["theta"]))[:, : self._naming.coordinates]
        self._scores = _Scores(state, self._naming.coordinates)
        self._rest = None
        if self._scores.dim:
            rest = Budget(Kind.STRICT, self._naming.other_bits(budget.bits))  # refuses a share of no bits
            self._rest = _planned_code(state, self._scores.dim, rest.bits)

    def encode(self, block: Block) -> Bits:
        stream, naming = block.stream(), self._naming
        names, others = naming.deal(stream, len(block.features))
        chance = stream.uniform(len(names))
        residuals, scores = self._scores(block)
        bits = np.zeros((len(names), self._bits), np.uint8)
        bits[names, : naming.bits] = naming.encode(block.features[names], residuals[names], chance[names])
        if self._rest and others.any():
            bits[others, -naming.other_bits(self._bits) :] = self._rest.encode(scores[others], stream)
        return bits

    def decode(self, messages: Messages) -> Floats:
        stream, naming, bits = messages.stream(), self._naming, messages.bits
        names, others = naming.deal(stream, len(bits))
        stream.uniform(len(bits))  # the encoder's draws for rounding
        decoded = np.zeros((len(bits), naming.coordinates + self._scores.dim), np.float32)
        named = naming.decode(bits[names, : naming.bits], self._whitening)
        decoded[names, : naming.coordinates] = named / naming.shares[0]
        if self._rest and others.any():
            rest = self._rest.decode(bits[others, -naming.other_bits(self._bits) :], stream)
            decoded[others, naming.coordinates :] = rest / naming.shares[1]
        return decoded
