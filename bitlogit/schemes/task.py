"""What an estimator is given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.source import Columns
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.protocol import Budget, Kind, Messages, Request, State, Vet
from bitlogit.protocol.blocks import cut
from bitlogit.protocol.packing import unpack
from bitlogit.protocol.query import Answer, Query, RowQuery, SumQuery
from bitlogit.protocol.request import Frame
from bitlogit.protocol.transport import Transport
from bitlogit.schemes.options import Options

Spans = Mapping[int, range]
Receiver = Callable[[Messages], object]


@dataclass(frozen=True)
class Task:
    """All that an estimator may know, and its only way to the sites."""

    options: Options
    columns: Columns
    rows: Mapping[int, int]  # by site number
    seed: int  # public
    transport: Transport
    report: Callable[[Floats, float], None]  # shows the user an interim estimate, and the share of work done
    design: Design | None = None  # the law of X, if it is known
    reference: Floats | None = None  # (rows, dim) public unlabelled rows, if there are any
    shared: State = field(default_factory=dict)  # goes with every request, for the shards to read
    messages_only: bool = False  # whether the sites may be asked for nothing but row messages
    _receivers: list[Receiver] = field(default_factory=list, init=False, repr=False)  # of the rounds so far

    @property
    def dim(self) -> int:
        return len(self.columns.names)

    @property
    def ended(self) -> bool:
        """Whether a fleet has sent all that it will. Nodes answer for as long as they are asked."""
        return self.transport.ended

    @property
    def sites(self) -> dict[int, int]:
        """Rows by site number, without the sites that have been lost so far."""
        return {site: rows for site, rows in self.rows.items() if site not in self.transport.lost}

    @property
    def everyone(self) -> dict[int, range]:
        """The spans of all those sites' rows."""
        return {site: range(rows) for site, rows in self.sites.items()}

    def messages(self, state: State | RowQuery, spans: Spans | None = None) -> Iterator[Messages]:
        """One round of row messages under the user's budget: from all rows, unless `spans` says which."""
        request = self._request(
            self.options.budget, state.state() if isinstance(state, Query) else state, spans
        )
        for frame in self.transport.ask(request):
            yield from _ticketed(request, frame) if frame.tickets else request.split(frame)

    def listen(self, query: RowQuery, spans: Spans | None, receive: Receiver) -> None:
        """One round of row messages, from nodes or from a fleet.

        A fleet's round has at least as many rows as `spans`, unless the run ends during it. Messages that
        come late go to their own round's `receive`, during a later call.
        """
        if not self.ended:
            self._receivers.append(receive)
            for messages in self.messages(query, spans):
                self._receivers[-1 - messages.late](messages)

    def ask(self, query: SumQuery[Answer], spans: Spans | None = None) -> Iterator[tuple[int, Answer]]:
        """One round of sums: each answer with its site number. A lost site has none."""

        @cache  # a frame is read when it is vetted, and needn't be read again
        def read(site: int, payload: bytes) -> Answer:
            try:
                return query.read(payload, self.seed, site)
            except ProtocolError as error:
                raise error.at(self.transport.names[site]) from None

        for site, payload in self.summaries(
            query.kind, query.state(), spans, lambda frame: read(frame.site, frame.payload)
        ):
            yield site, read(site, payload)
        if not self.sites:
            raise BitlogitError("Every site was lost, so there is nothing to fit.")

    def summaries(
        self, kind: Kind, state: State, spans: Spans | None = None, vet: Vet | None = None
    ) -> Iterator[tuple[int, bytes]]:
        """One round of SUMS or SUMMARY answers, with their sites. One that fails `vet` is refused."""
        request = replace(self._request(Budget(kind), state, spans), vet=vet)
        return ((frame.site, frame.payload) for frame in self.transport.ask(request))

    def _request(self, budget: Budget, state: State, spans: Spans | None) -> Request:
        spans = self.everyone if spans is None else spans
        asked = {site: span for site, span in spans.items() if span and site not in self.transport.lost}
        return Request(self.options.scheme, budget, asked, self.seed, {**self.shared, **state})


def _ticketed(request: Request, frame: Frame) -> Iterator[Messages]:
    """A frame of devices' messages, block by block."""
    tickets, width = np.frombuffer(frame.tickets, "<u8"), request.budget.bits
    for span in cut(range(len(tickets)), request.budget.block_rows):
        bits = unpack(frame.payload, span.start * width, len(span) * width).reshape(-1, width)
        yield Messages(
            bits, len(span), frame.site, 0, request.seed, tickets[span.start : span.stop], frame.late
        )
