"""Between the nodes' streams and the journal: admit nodes, post requests, and check and store frames.

Every stream has its own threads. All state, the journal's included, is guarded by `changed`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition

from grpc import StatusCode

from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.protocol import Request
from bitlogit_coordinator.journal import Journal
from bitlogit_coordinator.outbox import RECONNECTED, Outbox, Round
from bitlogit_coordinator.roster import Refused, admit, start, vacate
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto import journal_pb2 as stored
from bitlogit_proto.messages import MAX_REASON, decode_frame, encode_shard, encode_span, encode_terms, parse
from bitlogit_proto.state import StateWriter, encode_state

SYNC_BYTES = 2**22
"""Frames are synced once a round, and whenever this much would have to be sent again after a power cut."""
OUT_OF_BYTES = "The node has reached its `max_uplink`. Raise it, or use fewer bits."
PAUSED = Refused(StatusCode.UNAVAILABLE, "the coordinator has stopped")
FAILED = Refused(StatusCode.ABORTED, "The run has failed. Its log says why.")  # which is not for other sites


class Dispatcher:
    def __init__(
        self, journal: Journal, log: Callable[[str], None], job: wire.StudyJob | None = None
    ) -> None:
        self.journal, self.log, self.job = journal, log, job
        self.changed = Condition()
        self.outboxes: dict[int, Outbox] = {}  # by member
        self.refusals: dict[int, BitlogitError] = {}  # by member
        self.failure: BitlogitError | None = None
        self.left: set[int] = set()  # members that have confirmed the end
        self._open: dict[int, Round] = {}  # rounds that still lack frames
        self._writer = StateWriter()
        self._finished = False
        self._farewell: Refused | None = None
        self._seen = {number for number, member in enumerate(journal.members) if member.identity}
        settings = journal.settings
        self._shards = settings.job.data.drawn_shards(settings.job.seed)
        if settings.files and not journal.sites:  # there is no need to wait for names that are known
            start(journal)

    # Called by the streams' threads.

    def wants(self, site: str) -> bool:
        """Whether the run can still use this site's node."""
        with self.changed:
            refused = any(self.journal.members[number].name == site for number in self.refusals)
            return site in self.journal.settings.files and not (self._finished or self._farewell or refused)

    def welcome(self, outbox: Outbox, hello: wire.Hello, size: int) -> None:
        with self._guarded(outbox) as is_open:
            if is_open:
                number = self._welcome(outbox, hello)
                self.journal.write(stored.Record(traffic=stored.Traffic(member=number, uplink_bytes=size)))

    def receive(self, outbox: Outbox, serialised: bytes) -> None:
        with self._guarded(outbox) as is_open:
            if is_open and outbox.member is not None:
                self._take(outbox, outbox.member, serialised)

    def count_downlink(self, outbox: Outbox, round_number: int, size: int) -> None:
        with self.changed:
            if outbox.member is not None and not self._farewell:
                traffic = stored.Traffic(member=outbox.member, round=round_number, downlink_bytes=size)
                try:
                    self.journal.write(stored.Record(traffic=traffic))
                except BitlogitError as error:
                    self.fail(error)

    def hang_up(self, outbox: Outbox, orderly: bool) -> None:
        """The node has closed its side, or the connection is gone."""
        with self.changed:
            if outbox.member is not None and not outbox.closed:
                if self._finished and orderly:
                    self.left.add(outbox.member)
                else:
                    self.log(f"Lost the connection to {self.journal.members[outbox.member].name}.")
            self.close(outbox)

    # Called by the run's thread.

    def post(self, number: int, request: Request) -> None:
        """Journal a request unless it is there already, and ask the sites whose frames are missing."""
        asked = Round(number, request, encode_state(request.state))
        state = self._writer.write(asked.state)
        with self.changed:
            if number > self.journal.rounds:
                spans = [encode_span(request, site) for site in request.spans]
                record = stored.Round(terms=encode_terms(request), spans=spans, state=b"".join(state))
                record.all_rows = bool(request.state.get("all_rows"))
                self.journal.write(stored.Record(round=record))
            self.journal.file.sync()  # a request acknowledges the frames that led to it
            self._open = {
                old.number: old
                for old in [*self._open.values(), asked]
                if any(self.owes(old, site) for site in old.request.spans)
            }
            for member, outbox in self.outboxes.items():
                self._ask(outbox, member, asked)

    def owes(self, asked: Round, site: int) -> bool:
        if site not in asked.request.spans or site in self.journal.lost:
            return False
        return self.journal.frame_count(asked.number, site) < asked.request.frame_count(site)

    def debtors(self) -> list[int]:
        sites = range(len(self.journal.sites))
        return [site for site in sites if any(self.owes(asked, site) for asked in self._open.values())]

    def finish(self) -> None:
        with self.changed:
            self.journal.file.sync()
            self._finished = True
            for outbox in self.outboxes.values():
                outbox.say(0, wire.Downlink(finished=True))

    def shut(self, farewell: Refused) -> None:
        """Close every stream, now and from now on. No stream touches the journal after this."""
        with self.changed:
            self._farewell = self._farewell or farewell
            for outbox in list(self.outboxes.values()):
                self.close(outbox, farewell)

    def fail(self, error: BitlogitError) -> None:
        with self.changed:
            self.failure = self.failure or error
            self.changed.notify_all()

    def close(self, outbox: Outbox, refusal: Refused | None = None) -> None:
        outbox.close(refusal)
        if outbox.member is not None and self.outboxes.get(outbox.member) is outbox:
            del self.outboxes[outbox.member]
        self.changed.notify_all()

    @contextmanager
    def _guarded(self, outbox: Outbox) -> Iterator[bool]:
        """Says whether the stream is still open. A bad message closes that stream, and no other."""
        with self.changed:
            if self._farewell:
                outbox.close(self._farewell)
            try:
                try:
                    yield not outbox.closed
                except ProtocolError as error:
                    self._refuse(outbox, Refused.of(error))
            except BitlogitError as error:  # the journal can't be written
                self.fail(error)
            self.changed.notify_all()

    def _refuse(self, outbox: Outbox, refusal: Refused) -> None:
        peer = outbox.site or "a node" if outbox.member is None else self.journal.members[outbox.member].name
        self.log(f"Refused {peer}: {refusal}")
        self.close(outbox, refusal)
        if outbox.member is not None and not self.journal.sites:
            vacate(self.journal, outbox.member)

    def _take(self, outbox: Outbox, number: int, serialised: bytes) -> None:
        # Bytes are counted whatever they turn out to hold.
        record = stored.Record(traffic=stored.Traffic(member=number, uplink_bytes=len(serialised)))
        try:
            message = parse(wire.Uplink, serialised)
            if message.HasField("refusal"):
                self._note_refusal(number, message.refusal)
            else:
                self._take_frame(outbox, self.journal.members[number].site, message, record)
        finally:
            self.journal.write(record)
        if self.journal.file.unsynced_bytes > SYNC_BYTES:
            self.journal.file.sync()

    def _welcome(self, outbox: Outbox, hello: wire.Hello) -> int:
        journal = self.journal
        number = outbox.member = admit(journal, hello, bool(outbox.site), self.outboxes.keys())
        name = journal.members[number].name
        if number in self.outboxes:  # the node noticed the loss of its last connection before we did
            self.close(self.outboxes[number], RECONNECTED)
        self.outboxes[number] = outbox
        if number in self._seen and journal.sites:
            self.log(f"{name} is back.")
            journal.file.sync()  # its next request acknowledges the frames that it sent before
        self._seen.add(number)
        welcome = wire.Welcome(
            name=name,
            shard=encode_shard(self._shards[number]) if self._shards else None,
            scheme=journal.settings.job.options.scheme,
            revision=journal.revision,
            job=self.job,
        )
        outbox.say(0, wire.Downlink(welcome=welcome))
        if self._finished:
            outbox.say(0, wire.Downlink(finished=True))
        for asked in self._open.values():
            self._ask(outbox, number, asked)
        return number

    def _ask(self, outbox: Outbox, member: int, asked: Round) -> None:
        site = self.journal.members[member].site
        if site is not None and self.owes(asked, site):
            outbox.ask(asked, site, self.journal.frame_count(asked.number, site))

    def _note_refusal(self, number: int, refusal: wire.Refusal) -> None:
        if self.journal.members[number].site not in self.debtors():
            raise Refused(StatusCode.OUT_OF_RANGE, "A node may refuse only what it has been asked.")
        kind, name = InputError if refusal.bad_input else ProtocolError, self.journal.members[number].name
        self.refusals[number] = kind(refusal.reason[:MAX_REASON] or OUT_OF_BYTES).at(name)

    def _take_frame(
        self, outbox: Outbox, site: int | None, message: wire.Uplink, record: stored.Record
    ) -> None:
        """Put a new and sound frame into `record`."""
        number, index = message.round, message.index
        place = f"Frame {index} of round {number}"
        if site is None or not 1 <= number <= self.journal.rounds:
            raise Refused(StatusCode.OUT_OF_RANGE, f"{place} is out of turn.")
        record.traffic.round = number
        frame, due = decode_frame(site, message), self.journal.frame_count(number, site)
        if index < due:
            if frame != self.journal.frame(number, site, index):
                raise Refused(StatusCode.DATA_LOSS, f"{place} differs from the one that was sent before.")
            self.journal.file.sync()
            outbox.say(number, wire.Downlink(receipt=wire.Receipt(round=number, index=index)))
            return
        if index > due or number not in self._open or not self.owes(self._open[number], site):
            raise Refused(StatusCode.OUT_OF_RANGE, f"{place} is out of turn.")
        self._open[number].request.check(frame)
        record.frame.CopyFrom(stored.Frame(round=number, site=site, bits=frame.bits, payload=frame.payload))
