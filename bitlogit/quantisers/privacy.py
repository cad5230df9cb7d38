"""ε-local differential privacy, enforced by the sender. Every private message is drawn here.

A query names m favourite messages for each row, among K. The sender picks one of the favourites with chance
q, and otherwise one of all K. So each message has chance (1 − q)/K or (1 − q)/K + q/m, whatever the row and
whatever the query, and q makes the second e^ε times the first. docs/local-privacy.md has the proof.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from bitlogit.arrays import Bits, Floats, Integers
from bitlogit.errors import ProtocolError
from bitlogit.protocol.blocks import Block
from bitlogit.protocol.budget import Budget, Kind
from bitlogit.protocol.packing import to_bits
from bitlogit.randomness import private_uniforms

MOST_PRIVATE_BITS = 10
"""log₂ K at most. More would gain little below ε = 10. The rest of a longer message is zeros."""
MARGIN = 2.0**-40
"""Taken off q. It outweighs the rounding of q, and that of drawing from 52-bit uniforms."""


class Favourites(NamedTuple):
    width: int  # log₂ K
    favoured: int  # m
    of: Callable[[Block], Integers]  # (rows, m)


@runtime_checkable
class Favouring(Protocol):
    def favourites(self, budget: Budget) -> Favourites: ...


def candour(epsilon: float, favoured: int, messages: int) -> float:
    """q. Past ε = 50 it is 1 − MARGIN to the last bit, so the cap changes nothing."""
    odds = favoured * math.expm1(min(epsilon, 50))
    return max(odds / (odds + messages) - MARGIN, 0.0)


def private_encoder(
    query: object, budget: Budget, uniforms: Callable[[tuple[int, int]], Floats] | None = None
) -> Callable[[Block], Bits]:
    """In place of the query's own encoder. Only tests and golden vectors pass `uniforms`."""
    (width, favoured, favour), candid = _vetted(query, budget)

    def encode(block: Block) -> Bits:
        rows = len(block.features)
        lots, picks = (uniforms or private_uniforms)((rows, 2)).T
        favourite = favour(block)[np.arange(rows), (picks * favoured).astype(np.intp)]
        bits = np.zeros((rows, budget.bits), np.uint8)
        bits[:, :width] = to_bits(
            np.where(lots < candid, favourite, (picks * 2**width).astype(np.intp)), width
        )
        return bits

    return encode


def message_chances(query: object, budget: Budget, block: Block) -> Floats:
    """(rows, K): the chance that `private_encoder` sends each message."""
    (width, favoured, favour), candid = _vetted(query, budget)
    rows = len(block.features)
    chances = np.full((rows, 2**width), (1 - candid) / 2**width)
    np.add.at(chances, (np.arange(rows)[:, None], favour(block)), candid / favoured)
    return chances


def _vetted(query: object, budget: Budget) -> tuple[Favourites, float]:
    """The query's favourites, held to what the proof needs: for each row, m different messages. And q."""
    if budget.epsilon is None or budget.kind is not Kind.STRICT or not isinstance(query, Favouring):
        raise ProtocolError("The coordinator asked for messages that can't be made ε-private.")
    width, favoured, named = query.favourites(budget)
    if not (0 < width <= min(budget.bits, MOST_PRIVATE_BITS) and 0 < favoured <= 2**width):
        raise ProtocolError(f"A private message can't favour {favoured:,} of the values of {width} bits.")

    def favour(block: Block) -> Integers:
        favourites = np.sort(named(block).reshape(len(block.features), favoured), axis=1)
        # A refusal here would depend on the row, so a row with unfit favourites takes the first m.
        unfit = (np.diff(favourites, axis=1, prepend=-1, append=2**width) <= 0).any(axis=1)
        favourites[unfit] = np.arange(favoured)
        return favourites

    return Favourites(width, favoured, favour), candour(budget.epsilon, favoured, 2**width)
