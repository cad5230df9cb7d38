"""What a coordinator asks and a node answers, with no I/O.

Invariants:
- A request is self-contained: the same request to the same site always gets the same frames.
- A site's rows stand in a seeded order, and a request names a span of positions in that order.
- The request alone fixes how a span is cut into frames and blocks, and the length of a fixed-length frame.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from bitlogit.errors import ProtocolError
from bitlogit.protocol.blocks import Messages, Rows, cut
from bitlogit.protocol.budget import FRAME_BITS, Budget, Kind
from bitlogit.protocol.limits import MAX_FRAME_BYTES
from bitlogit.protocol.packing import unpack

State = Mapping[str, Any]
"""Public values by name: int, float, bool, str or a numeric NumPy array."""

FRAME_MESSAGES = 2**16
"""Small enough that the coordinator decodes one frame while the nodes make the next."""


@dataclass(frozen=True)
class Frame:
    """Part of one site's answer: `bits` bits, padded with zeros to whole bytes."""

    site: int
    index: int
    bits: int
    payload: bytes
    tickets: bytes = b""  # of devices: a little-endian uint64 for each message
    late: int = 0


Vet = Callable[[Frame], object]
"""Raises ProtocolError for a payload that can't be read. It has no other effect, and runs on any thread."""


@dataclass(frozen=True)
class Request:
    scheme: str  # the registered name whose encoder answers; empty for a survey
    budget: Budget
    spans: Mapping[int, range]  # the sites that are asked, and the positions of their rows
    seed: int  # the run's public seed
    state: State = field(default_factory=dict)
    vet: Vet | None = field(default=None, compare=False)  # stays at the coordinator

    def frame_count(self, site: int) -> int:
        if not self.budget.kind.spends_rows:
            return 1
        return -(-len(self.spans[site]) // self._frame_rows())

    def frame_span(self, site: int, index: int) -> range:
        if not self.budget.kind.spends_rows:
            return self.spans[site]
        return self.spans[site][index * self._frame_rows() : (index + 1) * self._frame_rows()]

    def frame_order(self) -> Iterator[tuple[int, int]]:
        """The (site, index) pairs in the order that an estimator gets them, however they arrived."""
        counts = {site: self.frame_count(site) for site in sorted(self.spans)}
        for index in range(max(counts.values(), default=0)):
            yield from ((site, index) for site, count in counts.items() if index < count)

    def check(self, frame: Frame) -> None:
        """Refuse a frame that isn't a possible answer to this request."""
        if frame.site not in self.spans or not 0 <= frame.index < self.frame_count(frame.site):
            raise ProtocolError(f"Frame {frame.index} was not asked for.")
        budget = self.budget
        if budget.kind.spends_rows:
            most = budget.bits * budget.messages(len(self.frame_span(frame.site, frame.index)))
            least = 0 if budget.kind is Kind.AVERAGE else most
        else:
            least = most = 8 * min(len(frame.payload), MAX_FRAME_BYTES)
        if not least <= frame.bits <= most or len(frame.payload) != -(-frame.bits // 8):
            allowed = f"exactly {most:,}" if least == most else f"at most {most:,}"
            raise ProtocolError(
                f"A frame has the wrong length: {frame.bits:,} bits in {len(frame.payload):,} bytes, "
                f"where the request allows {allowed} bits."
            )
        if unpack(frame.payload, frame.bits, -frame.bits % 8).any():
            raise ProtocolError("A frame's padding is not zero.")
        if self.vet:
            self.vet(frame)

    def split(self, frame: Frame) -> Iterator[Messages]:
        """A checked frame's messages, block by block."""
        budget, start = self.budget, 0
        for span in cut(self.frame_span(frame.site, frame.index), budget.block_rows):
            if budget.kind is Kind.AVERAGE:
                bits = unpack(frame.payload, 0, frame.bits)
            else:
                count = budget.messages(len(span)) * budget.bits
                bits = unpack(frame.payload, start, count).reshape(-1, budget.bits)
                start += count
            yield Messages(bits, len(span), frame.site, span.start, self.seed)

    def digest(self, site: int) -> str:
        """Equal for two requests exactly when they ask `site` the same thing."""
        head = (self.scheme, self.budget, site, self.spans[site], self.seed)
        digest = hashlib.sha256(repr(head).encode())
        for name, value in sorted(self.state.items()):
            array = np.asarray(value)
            digest.update(repr((name, array.dtype.str, array.shape)).encode() + array.tobytes())
        return digest.hexdigest()

    def _frame_rows(self) -> int:
        budget = self.budget
        if budget.kind is Kind.AVERAGE:
            return budget.block_rows
        messages = min(FRAME_BITS // budget.bits, FRAME_MESSAGES)
        return messages // budget.messages(budget.block_rows) * budget.block_rows


class Shard(Protocol):
    """One site's rows."""

    def open(self, request: Request, site: int) -> Rows:
        """The rows, laid out and ordered as the request's public state and seed say."""
