"""What a request allows a site to send."""

import math
from dataclasses import dataclass
from enum import StrEnum

from bitlogit.errors import ProtocolError
from bitlogit.protocol.limits import MAX_BITS, MAX_ROWS_PER_MESSAGE

BLOCK_ROWS = 2048
"""Rows that an encoder sees at once: enough to hide Python's overhead, few enough to stay in cache."""

FRAME_BITS = 8 * 2**20


class Kind(StrEnum):
    STRICT = "strict"  # exactly k bits for each row
    AVERAGE = "average"  # at most k bits a row over each block
    BATCH = "batch"  # exactly k bits for each L rows
    SUMS = "sums"  # one message for the whole span
    SUMMARY = "summary"  # like SUMS, but the encoder isn't shown the labels
    SURVEY = "survey"  # a file's columns, levels and scales

    @property
    def spends_rows(self) -> bool:
        """Whether a row may answer only once in a run."""
        return self in (Kind.STRICT, Kind.AVERAGE, Kind.BATCH)


@dataclass(frozen=True)
class Budget:
    kind: Kind
    bits: int = 0
    rows_per_message: int = 1
    epsilon: float | None = None  # each message is this locally differentially private

    def __post_init__(self) -> None:
        least_bits, most_bits = (1, MAX_BITS) if self.kind.spends_rows else (0, 0)
        most_rows = MAX_ROWS_PER_MESSAGE if self.kind is Kind.BATCH else 1
        if not (least_bits <= self.bits <= most_bits and 1 <= self.rows_per_message <= most_rows):
            raise ProtocolError(
                f"A {self.kind} budget can't have {self.bits} bits for each {self.rows_per_message} rows."
            )
        if self.epsilon is not None and not (self.kind is Kind.STRICT and 0 < self.epsilon < math.inf):
            raise ProtocolError(f"A {self.kind} budget can't have an ε of {self.epsilon}.")

    @property
    def block_rows(self) -> int:
        if self.kind is Kind.AVERAGE:  # longer blocks share their budget better, and each is a frame
            return min(8 * BLOCK_ROWS, FRAME_BITS // self.bits)
        return max(BLOCK_ROWS // self.rows_per_message, 1) * self.rows_per_message

    def messages(self, rows: int) -> int:
        """How many messages `rows` rows make."""
        if self.kind.spends_rows:
            return -(-rows // self.rows_per_message)
        return int(self.kind is Kind.SUMS)
