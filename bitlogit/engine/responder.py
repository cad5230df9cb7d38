"""The node's side of the exchange: pick the rows, call the scheme's encoder and hold it to the budget."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bitlogit.arrays import Bits, keep_freed_memory
from bitlogit.engine.disclosed import Disclosed
from bitlogit.engine.policy import DEFAULT_MIN_ROWS as DEFAULT_MIN_ROWS
from bitlogit.engine.policy import Policy, Terms
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Block, Frame, Kind, Request, Rows, Shard, cut
from bitlogit.protocol.packing import pack
from bitlogit.schemes import load_scheme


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
    policy: Policy = field(default_factory=Policy)
    terms: Terms = field(default_factory=Terms)
    disclosed: Disclosed = field(default_factory=Disclosed)
    version: str = ""  # the fingerprint of the site's rows
    job: str = ""  # which job of a standing study is being answered

    def __post_init__(self) -> None:
        keep_freed_memory()
        self._spent = self.terms if isinstance(self.terms, SpentRows) else None
        if isinstance(self.policy, int):
            self.policy, self.terms = Policy(1, self.policy), Terms()

    def answer(self, request: Request, site: int, first_frame: int = 0) -> Iterator[Frame]:
        """Accept or refuse the request now, and give its frames lazily.

        `disclosed` covers each frame by the time that it is given.
        """
        kind, span = request.budget.kind, request.spans[site]
        self.terms.check(request, ("fit",))
        self.policy.check(request.budget, ("fit",))
        self.disclosed.add_version(self.version)
        if kind is Kind.SURVEY:
            return iter([_whole_frame(request, site, self.shard.survey(request, self.policy.min_rows))])
        rows = self.shard.open(request, site)
        if not 0 <= span.start <= span.stop <= len(rows):
            raise ProtocolError(f"Rows {span.start:,} to {span.stop:,} were asked for, of {len(rows):,}.")
        if kind.spends_rows:
            if self._spent:
                self._spent.claim(request, site)
            # A row's privacy is spent for good, so there the scope is the whole invite.
            scope = self.job if request.budget.epsilon is None else "private"
            self.disclosed.claim(scope, f"{self.version} {request.seed} {site}", request.digest(site), span)
            return self._message_frames(request, site, rows, first_frame)
        self.policy.require_rows(len(span))
        payload = load_scheme(request.scheme).answer(request, _blocks(request, site, rows, span))
        return iter([_whole_frame(request, site, payload)])

    def in_words(self, request: Request, site: int) -> str:
        return f"{request.budget.kind} over {len(request.spans[site]):,} rows"

    def _message_frames(self, request: Request, site: int, rows: Rows, first_frame: int) -> Iterator[Frame]:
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
