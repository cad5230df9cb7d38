"""Queries, requests, frames, budgets and the ledger: all that passes between a coordinator and its sites."""

from bitlogit.protocol.blocks import Block, Messages, Rows, cut
from bitlogit.protocol.budget import BLOCK_ROWS, Budget, Kind
from bitlogit.protocol.request import Frame, Request, Shard, State, Vet

__all__ = [
    "BLOCK_ROWS",
    "Block",
    "Budget",
    "Frame",
    "Kind",
    "Messages",
    "Request",
    "Rows",
    "Shard",
    "State",
    "Vet",
    "cut",
]
