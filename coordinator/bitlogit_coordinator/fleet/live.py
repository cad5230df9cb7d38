"""The transport of a live fleet: a replay that collects messages into its journal whenever it runs out."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from bitlogit.protocol import Frame, Request
from bitlogit.protocol.packing import pack
from bitlogit.schemes.score.learning.query import PlanQuery
from bitlogit_coordinator.fleet.replay import FleetReplay, count_tickets
from bitlogit_coordinator.fleet.service import ENDED, Arrival, Round, Server
from bitlogit_coordinator.fleet.tickets import first_number, round_of
from bitlogit_coordinator.journal import Journal
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.device_wire import OfferTerms
from bitlogit_proto.messages import encode_span, encode_terms
from bitlogit_proto.state import StateWriter, encode_state

TICK, NOTICE_SECONDS = 0.25, 15.0
QUIET, LINGER = 0.25, 5.0
"""At the end, devices are told so until none has called for QUIET seconds, but for no more than LINGER."""


class LiveFleet(FleetReplay):
    def __init__(
        self, journal: Journal, server: Server, columns: bytes, deadline: float, log: Callable[[str], None]
    ) -> None:
        super().__init__(journal)
        self._server, self._columns, self._log = server, columns, log
        self._used = count_tickets(journal)[1]
        self._closing, self._notice = time.monotonic() + deadline, time.monotonic() + NOTICE_SECONDS
        self._unoffered: Round | None = None
        self._entered = (0, 0)  # the server's bytes, up and down, that the journal has

    def ask(self, request: Request) -> Iterator[Frame]:
        yield from super().ask(request)
        self._server.offer(None)
        if self.ended:
            self._server.refuse(ENDED, self._used)

    def finish(self) -> None:
        server, leaving = self._server, time.monotonic() + LINGER
        server.refuse(ENDED, self._used)
        while time.monotonic() < min(server.last_call + QUIET, leaving):
            time.sleep(QUIET / 5)
        self._write(stored.Record())

    def _begin(self, number: int, request: Request) -> None:
        if number > self.journal.rounds:
            state = b"".join(StateWriter().write(encode_state(request.state)))
            spans = [encode_span(request, site) for site in request.spans]
            self.journal.write(
                stored.Record(round=stored.Round(terms=encode_terms(request), spans=spans, state=state))
            )
            self.journal.file.sync()
        budget = request.budget
        terms = OfferTerms(budget.bits, budget.epsilon or math.inf, request.seed, self._columns)
        self._unoffered = Round(
            terms.to_bytes(),
            PlanQuery.from_state(request.state).to_bytes(),
            first_number(self.journal.attempts, number),
            len(request.spans.get(0, ())),
        )

    def _await_frame(self, index: int) -> bool:
        journal = self.journal
        while index == len(journal.frames) and not journal.closed:
            if self._unoffered:  # not sooner, since a resumed run passes through rounds that are over
                self._server.offer(self._unoffered)
                self._unoffered = None
            now = time.monotonic()
            if now >= self._closing:
                self._write(stored.Record(closed=True))
                journal.file.sync()
            elif arrivals := self._server.arrivals(min(TICK, self._closing - now)):
                self._commit(arrivals)
            if now > self._notice:
                self._log(f"{len(self._used):,} of {self.devices:,} devices have answered.")
                self._notice = now + NOTICE_SECONDS
        return index < len(journal.frames)

    def _commit(self, arrivals: list[Arrival]) -> None:
        """One write to the disk for them all. Those past the last device wait for the run's refusal."""
        fresh: defaultdict[int, list[Arrival]] = defaultdict(list)
        for arrival in arrivals:
            if len(self._used) < self.devices and self._used.add(arrival.number):
                fresh[round_of(arrival.number)].append(arrival)
        for number, group in sorted(fresh.items()):
            octets = np.frombuffer(b"".join(arrival.message for arrival in group), np.uint8)
            bits = np.unpackbits(octets.reshape(len(group), -1), axis=1, count=self._server.bits)
            tickets = np.array([arrival.number for arrival in group], "<u8").tobytes()
            self._write(
                stored.Record(
                    frame=stored.Frame(round=number, bits=bits.size, payload=pack(bits), tickets=tickets)
                )
            )
        self.journal.file.sync()
        self._server.acknowledge([arrival for arrival in arrivals if arrival.number in self._used])

    def _write(self, record: stored.Record) -> None:
        """With the bytes that have passed since the last record."""
        uplink, downlink = passed = self._server.uplink_bytes, self._server.downlink_bytes
        record.traffic.round = self.rounds
        record.traffic.uplink_bytes = uplink - self._entered[0]
        record.traffic.downlink_bytes = downlink - self._entered[1]
        self.journal.write(record)
        self._entered = passed
