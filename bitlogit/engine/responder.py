"""The node's side of the exchange: check a request, pick its rows, and hold the answer to its budget.

Invariants:
- The terms and the policy are checked before any row is read.
- By the time a frame is given, `disclosed` has every entry that must be stored before the frame leaves.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from bitlogit.arrays import Bits
from bitlogit.caching import cached_property
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.engine.disclosed import Disclosed
from bitlogit.engine.policy import Policy, Terms
from bitlogit.engine.queries import find_query, in_words
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.memory import keep_freed_memory
from bitlogit.protocol import Block, Frame, Kind, Request, Rows, Shard
from bitlogit.protocol.blocks import Blocks
from bitlogit.protocol.packing import pack
from bitlogit.protocol.query import Query, SumQuery
from bitlogit.schemes import load_scheme

if TYPE_CHECKING:
    from bitlogit.engine.table_guard import TableGuard

PRIVATE = "private"
"""The scope in which a row sends one private message: the whole invite, since ε is spent for good."""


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

    def answer(self, request: Request, site: int, first_frame: int = 0) -> Iterator[Frame]:
        """Accept or refuse the request now, and give its frames lazily."""
        self.terms.check_scheme(request.scheme)  # before its code is loaded
        query, jobs = find_query(request)
        self.terms.check(request, jobs)
        self.policy.check(request, jobs)
        if request.budget.kind.spends_rows:
            return self._messages(request, site, first_frame)
        survey = request.budget.kind is Kind.SURVEY
        payload = self._survey(request, query) if survey else self._sums(request, site, query)
        frame = Frame(site, 0, 8 * len(payload), payload)
        request.check(frame)
        return iter([frame])

    def in_words(self, request: Request, site: int) -> str:
        """For the node's log. It describes even a request that is refused."""
        with suppress(BitlogitError):
            return in_words(request, site)
        return "A request that this node can't read"

    def take_remarks(self) -> list[str]:
        """What the site's owner should hear since the last call. None of it may leave the node."""
        if self._table is None:
            return []
        remarks, self._table.remarks = self._table.remarks, []
        return remarks

    @cached_property
    def _table(self) -> "TableGuard | None":
        """None for rows that are nobody's."""
        if isinstance(self.shard, SyntheticShard):
            return None
        from bitlogit.data.shard import TableShard  # a synthetic run needn't load the readers
        from bitlogit.engine.table_guard import TableGuard

        if not isinstance(self.shard, TableShard):
            return None
        return TableGuard(self.shard, self.policy, self.terms, self.disclosed, self.version)

    def _survey(self, request: Request, query: Query | None) -> bytes:
        if self._table is None:
            raise ProtocolError("The coordinator asked about a file, but this node draws synthetic rows.")
        return self._table.survey(request, query)

    def _sums(self, request: Request, site: int, query: Query | None) -> bytes:
        span = request.spans[site]
        rows, _ = self._open(request, site)
        self.policy.require_rows(len(span))
        if self._table:
            rows = self._table.rows_to_sum(
                request, site, query.cuts(site) if isinstance(query, SumQuery) else ()
            )
        any_order = isinstance(query, SumQuery) and query.any_order
        blocks = Blocks(rows, span, site, request.seed, request.budget, any_order)
        if request.scheme:
            return load_scheme(request.scheme).answer(request, blocks)
        assert isinstance(query, SumQuery)
        return replace(query, min_cell=self.policy.min_cell).answer(blocks)  # type: ignore[call-arg]

    def _messages(self, request: Request, site: int, first_frame: int) -> Iterator[Frame]:
        budget, digest = request.budget, request.digest(site)
        encode, (rows, order) = _encoder(request), self._open(request, site)
        self.disclosed.claim(PRIVATE if budget.epsilon else self.job, order, digest, request.spans[site])

        def frame(index: int) -> Frame:
            span = request.frame_span(site, index)
            if (sent := self.disclosed.frames.get((digest, index))) is not None:
                return Frame(site, index, len(span) * budget.bits, sent)
            blocks = Blocks(rows, span, site, request.seed, budget)
            bits = np.concatenate([_within_budget(request, block, encode(block)) for block in blocks])
            if budget.epsilon:  # fresh noise for a repeat could be averaged away
                self.disclosed.add_frame(digest, index, pack(bits))
            return Frame(site, index, bits.size, pack(bits))

        return map(frame, range(first_frame, request.frame_count(site)))

    def _open(self, request: Request, site: int) -> tuple[Rows, str]:
        """The rows, and a name for their order."""
        rows: Rows
        if self._table:
            rows, order = self._table.open(request, site)
        else:
            rows, order = self.shard.open(request, site), f"{self.version} {request.seed}"
        span = request.spans[site]
        if not 0 <= span.start <= span.stop <= len(rows):
            raise ProtocolError(f"Rows {span.start:,} to {span.stop:,} were asked for, of {len(rows):,}.")
        return rows, order


def _encoder(request: Request) -> Callable[[Block], Bits]:
    scheme = load_scheme(request.scheme)
    if request.budget.epsilon is None:
        return scheme.encoder_for(request)
    from bitlogit.quantisers.privacy import private_encoder

    return private_encoder(scheme.query(request), request.budget)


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
