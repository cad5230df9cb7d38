"""The node's side of the exchange: pick the rows, call the scheme's encoder and hold it to the budget."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bitlogit.arrays import Bits, keep_freed_memory
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Frame, Kind, Request, Rows, Shard, cut
from bitlogit.protocol.limits import require_rows
from bitlogit.protocol.packing import pack
from bitlogit.schemes import load_scheme

DEFAULT_MIN_ROWS = 10


@dataclass
class SpentRows:
    """Which positions have spoken in this run, and to which request."""

    seed: int | None = None  # another seed would put other rows at the same positions
    claims: dict[str, tuple[int, int]] = field(default_factory=dict)  # request digest to (start, stop)

    def claim(self, request: Request, site: int) -> None:
        """Record a request's rows. An identical repeat is fine, since its answer tells nothing new."""
        digest, span = request.digest(site), request.spans[site]
        if digest in self.claims:
            return
        overlaps = any(max(start, span.start) < min(stop, span.stop) for start, stop in self.claims.values())
        if overlaps or self.seed not in (None, request.seed):
            raise ProtocolError("The coordinator asked for a second message from rows that have sent one.")
        self.seed = request.seed
        self.claims[digest] = (span.start, span.stop)


@dataclass
class Responder:
    shard: Shard
    min_rows: int = DEFAULT_MIN_ROWS
    spent: SpentRows = field(default_factory=SpentRows)

    def __post_init__(self) -> None:
        keep_freed_memory()

    def answer(self, request: Request, site: int, first_frame: int = 0) -> Iterator[Frame]:
        """Accept or refuse the request now, and give its frames lazily. `spent` is up to date on return."""
        kind, span = request.budget.kind, request.spans[site]
        if kind is Kind.SURVEY:
            return iter([_whole_frame(request, site, self.shard.survey(request, self.min_rows))])
        rows = self.shard.open(request, site)
        if not 0 <= span.start <= span.stop <= len(rows):
            raise ProtocolError(f"Rows {span.start:,} to {span.stop:,} were asked for, of {len(rows):,}.")
        if kind.spends_rows:
            self.spent.claim(request, site)
            return _message_frames(request, site, rows, first_frame)
        require_rows(len(span), self.min_rows)
        payload = load_scheme(request.scheme).answer(request, _blocks(request, site, rows, span))
        return iter([_whole_frame(request, site, payload)])


def _message_frames(request: Request, site: int, rows: Rows, first_frame: int) -> Iterator[Frame]:
    encode = load_scheme(request.scheme).encoder_for(request)
    for index in range(first_frame, request.frame_count(site)):
        blocks = _blocks(request, site, rows, request.frame_span(site, index))
        bits = np.concatenate([_within_budget(request, block, encode(block)) for block in blocks])
        yield Frame(site, index, bits.size, pack(bits))


def _whole_frame(request: Request, site: int, payload: bytes) -> Frame:
    frame = Frame(site, 0, 8 * len(payload), payload)
    request.check(frame)
    return frame


def _blocks(request: Request, site: int, rows: Rows, span: range) -> Iterator[Block]:
    for piece in cut(span, request.budget.block_rows):
        features, labels = rows.read(piece)
        shown = labels[:0] if request.budget.kind is Kind.SUMMARY else labels
        yield Block(features, shown, site, piece.start, request.seed)


def _within_budget(request: Request, block: Block, bits: Bits) -> Bits:
    budget = request.budget
    shape = (budget.messages(len(block.features)), budget.bits)
    fits = bits.size <= shape[0] * shape[1] if budget.kind is Kind.AVERAGE else bits.shape == shape
    if not fits or bits.dtype not in (np.uint8, np.bool_) or bits.max(initial=0) > 1:
        raise ProtocolError(
            f"The scheme {request.scheme!r} broke its budget: it made {bits.dtype} values of shape "
            f"{bits.shape}, where {shape[0]} messages of {shape[1]} bits (uint8, 0 or 1) are allowed."
        )
    return bits.reshape(-1)
