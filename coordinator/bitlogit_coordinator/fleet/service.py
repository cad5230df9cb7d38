"""The fleet's gRPC server: two unary calls on one event loop, in a thread beside that of the run.

Invariants:
- A message is acknowledged only by `Server.acknowledge`, which the run calls once the journal is on disk.
- A call that waits, for a plan or for the disk, holds no thread.
- Calls change the state below on the loop alone. The run's thread reaches it through `_on_loop`.
"""

import asyncio
import hmac
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, NamedTuple, TypeVar

import grpc
from grpc import StatusCode
from grpc_health.v1 import health, health_pb2_grpc

from bitlogit.errors import ProtocolError
from bitlogit_coordinator.fleet.tickets import COUNT_BITS, Signer, UsedTickets
from bitlogit_proto.device_wire import FETCH, SEND, SERVICE, join_fields, split_fields, ticket_number

MAX_CALL_OVERHEAD = 256
"""Bytes that a call may have beyond its message: room for a token or a ticket."""
MAX_CALLS = 4096
"""In progress at once. More are turned away and try again, which bounds the memory."""
IDLE_SECONDS = 10
"""After which a device's connection is closed."""
GATHER_SECONDS = 0.002
"""That a message waits for others to share its write to the disk."""
SPARE_TICKETS = 64
STOP_GRACE = 1.0

Value = TypeVar("Value")
Context = grpc.aio.ServicerContext[bytes, bytes]


class Refusal(NamedTuple):
    code: StatusCode
    reason: str


PAUSED = Refusal(StatusCode.UNAVAILABLE, "The coordinator has stopped.")
BUSY = Refusal(StatusCode.UNAVAILABLE, "This round has enough tickets out. Try again soon.")
ENDED = Refusal(StatusCode.FAILED_PRECONDITION, "The run has ended.")
WRONG_TOKEN = Refusal(StatusCode.UNAUTHENTICATED, "The token is not this run's.")
FORGED = Refusal(StatusCode.PERMISSION_DENIED, "The ticket is not one of this run.")


class Arrival(NamedTuple):
    number: int  # of its ticket
    message: bytes
    stored: asyncio.Future[bool]


@dataclass
class Round:
    """What devices are given while a round is open."""

    terms: bytes
    plan: bytes
    first_number: int
    wanted: int  # messages
    issued: int = 0
    opened: float = field(default_factory=time.monotonic)

    @property
    def allowance(self) -> float:
        """Tickets that may be out by now.

        A crowd that came at once would all answer the first and worst plan, so there is a limit. It grows
        with time, so devices that take a ticket and vanish hold up nobody.
        """
        return min((self.wanted + SPARE_TICKETS) * (2 + time.monotonic() - self.opened), 2**COUNT_BITS)


class Server:
    def __init__(self, bits: int) -> None:
        self.uplink_bytes = self.downlink_bytes = 0
        self.last_call = time.monotonic()
        self.bits, self._message_bytes = bits, -(-bits // 8)
        self._arrivals: SimpleQueue[Arrival] = SimpleQueue()
        self._unsettled: set[Arrival] = set()
        self._open = asyncio.Event()  # there is a round, or a refusal
        self._round: Round | None = None
        self._refusal: Refusal | None = None
        self._used = UsedTickets()
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.grpc = self._finish(self._create())

    def start(self, token: str, signer: Signer) -> None:
        self._token, self._signer = token.encode(), signer
        self._finish(self.grpc.start())

    def offer(self, round_: Round | None) -> None:
        """With None, devices that ask for a plan wait for the next."""

        def change() -> None:
            self._round = round_
            self._open.set() if round_ else self._open.clear()

        self._on_loop(change)

    def arrivals(self, timeout: float) -> list[Arrival]:
        """The checked messages that have come since the last call. It waits for the first."""
        try:
            first = self._arrivals.get(timeout=timeout)
        except Empty:
            return []
        time.sleep(GATHER_SECONDS)
        return [first, *(self._arrivals.get() for _ in range(self._arrivals.qsize()))]

    def acknowledge(self, arrivals: list[Arrival]) -> None:
        self._on_loop(lambda: _settle(arrivals, True))

    def refuse(self, refusal: Refusal, used: UsedTickets) -> None:
        """From now on, every call but the repeat of a message whose ticket is in `used`."""

        def change() -> None:
            self._refusal, self._used = refusal, used
            self._open.set()
            _settle(self._unsettled, False)

        self._on_loop(change)

    def stop(self) -> None:
        if not self._refusal:  # no ticket is vouched for, since the last few may not have reached the disk
            self.refuse(PAUSED, UsedTickets())
        self._finish(self.grpc.stop(STOP_GRACE))
        self._on_loop(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _create(self) -> grpc.aio.Server:
        calls: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            FETCH: grpc.unary_unary_rpc_method_handler(self._fetch),
            SEND: grpc.unary_unary_rpc_method_handler(self._send),
        }
        server = grpc.aio.server(
            handlers=[grpc.method_handlers_generic_handler(SERVICE, calls)],
            options=[
                ("grpc.so_reuseport", 0),  # or a second coordinator would silently share the port
                ("grpc.max_receive_message_length", self._message_bytes + MAX_CALL_OVERHEAD),
                ("grpc.max_connection_idle_ms", 1000 * IDLE_SECONDS),
            ],
            maximum_concurrent_rpcs=MAX_CALLS,
        )
        health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
        return server

    async def _fetch(self, greeting: bytes, context: Context) -> bytes:
        [token] = self._read(greeting, 1)
        if not hmac.compare_digest(token, self._token):
            await context.abort(*WRONG_TOKEN)
        self._count(greeting)
        while not self._open.is_set():
            await self._open.wait()
        round_ = self._round
        if self._refusal or round_ is None or round_.issued >= round_.allowance:
            await context.abort(*self._refusal or BUSY)
        offer = join_fields(
            self._signer.issue(round_.first_number + round_.issued), round_.terms, round_.plan
        )
        round_.issued += 1
        self.downlink_bytes += len(offer)
        return offer

    async def _send(self, answer: bytes, context: Context) -> bytes:
        ticket, message = self._read(answer, 2)
        if not self._signer.is_genuine(ticket):
            await context.abort(*FORGED)
        if len(message) != self._message_bytes or message[-1] % 2 ** (-self.bits % 8):
            reason = f"A message must be {self.bits} bits, padded with zeros to whole bytes."
            await context.abort(StatusCode.INVALID_ARGUMENT, reason)
        self._count(answer)
        number = ticket_number(ticket)
        if not self._refusal:
            arrival = Arrival(number, message, self._loop.create_future())
            self._arrivals.put(arrival)
            self._unsettled.add(arrival)
            try:
                if await arrival.stored:
                    return b""
            finally:
                self._unsettled.remove(arrival)
        if number not in self._used:
            await context.abort(*self._refusal or PAUSED)
        return b""

    def _read(self, call: bytes, count: int) -> list[bytes]:
        """A call that can't be read has no token or ticket, and is refused for that."""
        try:
            return split_fields(call, count)
        except ProtocolError:
            return [b""] * count

    def _count(self, call: bytes) -> None:
        self.uplink_bytes += len(call)
        self.last_call = time.monotonic()

    def _on_loop(self, action: Callable[[], None]) -> None:
        self._loop.call_soon_threadsafe(action)

    def _finish(self, work: Coroutine[Any, Any, Value]) -> Value:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _settle(arrivals: Iterable[Arrival], stored: bool) -> None:
    for arrival in arrivals:
        with suppress(asyncio.InvalidStateError):  # its device has hung up
            arrival.stored.set_result(stored)
