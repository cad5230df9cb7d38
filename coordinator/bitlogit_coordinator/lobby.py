"""Where a node's stream is until a run takes it: before its hello, and in a standing study between jobs."""

from collections.abc import Callable
from threading import RLock

from grpc import StatusCode

from bitlogit.errors import ProtocolError
from bitlogit_coordinator.dispatcher import Dispatcher
from bitlogit_coordinator.outbox import RECONNECTED, Outbox
from bitlogit_coordinator.roster import Refused, check_hello, taken
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.messages import parse

SPARE_ROOM = 8
CROWDED = Refused(StatusCode.UNAVAILABLE, "too many streams have yet to say hello")


class Lobby:
    """No stream here can touch a run, so whatever it sends ends that stream alone."""

    def __init__(self, nodes: int, synthetic: bool, standing: bool, log: Callable[[str], None]) -> None:
        self.room = nodes + SPARE_ROOM  # for silent streams, which would otherwise take every thread
        self._synthetic, self._standing, self._log = synthetic, standing, log
        self._lock = RLock()
        self._silent: list[Outbox] = []
        self._waiting: dict[str, tuple[Outbox, wire.Hello, int]] = {}  # by site, with the hello's size
        self._run: Dispatcher | None = None
        self._taken: dict[Outbox, Dispatcher] = {}
        self._farewell: Refused | None = None

    def open(self, run: Dispatcher) -> None:
        """Hand the nodes that wait, and those that come, to this run."""
        with self._lock:
            self._run = run
            for site in list(filter(run.wants, self._waiting)):
                self._hand_over(run, *self._waiting.pop(site))

    def shut(self, farewell: Refused) -> None:
        with self._lock:
            self._farewell = farewell
            for outbox in [*self._silent, *(outbox for outbox, _, _ in self._waiting.values())]:
                outbox.close(farewell)

    # Called by the streams' threads.

    def enter(self, outbox: Outbox) -> None:
        with self._lock:
            if self._farewell:
                outbox.close(self._farewell)
            self._silent.append(outbox)
            if len(self._silent) > self.room:
                self._silent.pop(0).close(CROWDED)

    def run_of(self, outbox: Outbox) -> Dispatcher | None:
        with self._lock:
            return self._taken.get(outbox)

    def receive(self, outbox: Outbox, serialised: bytes) -> None:
        if run := self.run_of(outbox):
            run.receive(outbox, serialised)
            return
        with self._lock:
            try:
                if not outbox.closed:
                    self._greet(outbox, parse(wire.Uplink, serialised), len(serialised))
            except ProtocolError as error:
                self.refuse(outbox, Refused.of(error))

    def refuse(self, outbox: Outbox, refusal: Refused) -> None:
        self._log(f"Refused {outbox.site or 'a node'}: {refusal}")
        outbox.close(refusal)

    def hang_up(self, outbox: Outbox, orderly: bool) -> None:
        """The node has closed its side, or the connection is gone."""
        with self._lock:
            run = self._taken.pop(outbox, None)
            self._silent = [other for other in self._silent if other is not outbox]
            self._waiting = {site: entry for site, entry in self._waiting.items() if entry[0] is not outbox}
        if run:
            run.hang_up(outbox, orderly)
        outbox.close()

    def _greet(self, outbox: Outbox, message: wire.Uplink, size: int) -> None:
        if outbox not in self._silent or not message.HasField("hello"):
            raise Refused(StatusCode.OUT_OF_RANGE, "A node must say hello first, and then wait to be asked.")
        self._silent.remove(outbox)
        hello = message.hello
        check_hello(hello, outbox.site, self._synthetic)
        if self._run and (not self._standing or self._run.wants(outbox.site)):
            self._hand_over(self._run, outbox, hello, size)
            return
        if earlier := self._waiting.get(outbox.site):
            if earlier[1].identity != hello.identity:
                raise taken(outbox.site)
            earlier[0].close(RECONNECTED)
        self._waiting[outbox.site] = outbox, hello, size

    def _hand_over(self, run: Dispatcher, outbox: Outbox, hello: wire.Hello, size: int) -> None:
        self._taken[outbox] = run
        run.welcome(outbox, hello, size)
