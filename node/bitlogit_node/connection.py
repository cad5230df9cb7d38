"""One stream to the coordinator, as blocking calls to send and to receive."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Semaphore
from typing import Any

import grpc

from bitlogit.journal.invite import Invite
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import (
    ADMITTED,
    DEFAULT_DEADLINE,
    METHOD,
    SERVICE,
    authorisation,
    call_failure,
    open_channel,
)
from bitlogit_proto.messages import parse


class Connection:
    def __init__(self, channel: grpc.Channel, token: str) -> None:
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._room = Semaphore(1)  # one frame travels while the next is made, and no more wait in memory
        exchange: Any = channel.stream_stream(f"/{SERVICE}/{METHOD}")
        self._call = exchange(self._outgoing(), metadata=[authorisation(token)])

    def await_admission(self) -> None:
        if ADMITTED not in (self._call.initial_metadata() or ()):
            raise call_failure(self._call)

    def await_room(self) -> None:
        """Call this before each `send`, and pay in between: nothing is paid for on a dead stream."""
        while not self._call.done():
            if self._room.acquire(timeout=0.1):
                return
        raise call_failure(self._call)

    def send(self, message: bytes) -> None:
        self._outbox.put(message)

    def receive(self) -> wire.Downlink:
        try:
            return parse(wire.Downlink, next(self._call))
        except (grpc.RpcError, StopIteration):
            raise call_failure(self._call) from None

    def close_uplink(self) -> None:
        self._outbox.put(None)

    def await_end(self) -> None:
        """Let all that was sent arrive, until the coordinator closes the stream."""
        with suppress(grpc.RpcError):
            for _ in self._call:
                pass

    def _outgoing(self) -> Iterator[bytes]:
        for message in iter(self._outbox.get, None):
            yield message
            self._room.release()


@contextmanager
def connect(invite: Invite, deadline: float = DEFAULT_DEADLINE) -> Iterator[Connection]:
    with open_channel(invite, deadline) as channel:
        connection = Connection(channel, invite.token)
        try:
            connection.await_admission()
            yield connection
        finally:
            connection.close_uplink()
