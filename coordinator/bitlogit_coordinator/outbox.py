"""What the coordinator has yet to say on one node's stream."""

from collections.abc import Iterator
from dataclasses import dataclass
from queue import SimpleQueue

from grpc import StatusCode

from bitlogit.protocol import Request
from bitlogit_coordinator.roster import Refused
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.channels import PIECE_BYTES
from bitlogit_proto.messages import changes, encode_span, encode_terms
from bitlogit_proto.state import SHORT_STATE_BYTES, Deflater, Encoded, StateWriter

RECONNECTED = Refused(StatusCode.UNAVAILABLE, "The node has connected again.")


@dataclass(frozen=True)
class Round:
    number: int
    request: Request
    state: Encoded


class Outbox:
    """Any thread may queue messages. The stream's own thread takes them."""

    def __init__(self, site: str = "") -> None:
        self.site = site  # the name that its token proves; empty under a shared invite
        self.member: int | None = None  # known after the hello
        self.closed = False
        self.refusal: Refused | None = None
        self._outbox: SimpleQueue[tuple[int, Iterator[wire.Downlink]] | None] = SimpleQueue()
        self._writer, self._deflater = StateWriter(), Deflater()
        self._terms, self._span = wire.Terms(), wire.Span()

    def say(self, round_number: int, message: wire.Downlink) -> None:
        self._outbox.put((round_number, iter([message])))

    def ask(self, asked: Round, site: int, first_frame: int) -> None:
        terms = changes(encode_terms(asked.request), self._terms)
        span = changes(encode_span(asked.request, site), self._span)
        ask = wire.Ask(round=asked.number, terms=terms, span=span, first_frame=first_frame)
        self._outbox.put((asked.number, self._carry(self._writer.write(asked.state), ask)))

    def close(self, refusal: Refused | None = None) -> None:
        """The first call sets the stream's status."""
        if not self.closed:
            self.refusal, self.closed = refusal, True
            self._outbox.put(None)

    def messages(self) -> Iterator[tuple[int, bytes]]:
        """Each serialised message with its round, until the outbox is closed."""
        for round_number, messages in iter(self._outbox.get, None):
            for message in messages:
                yield round_number, message.SerializeToString()

    def _carry(self, parts: list[bytes], ask: wire.Ask) -> Iterator[wire.Downlink]:
        if 0 < sum(map(len, parts)) <= SHORT_STATE_BYTES:
            yield wire.Downlink(deflated=self._deflater.deflate(b"".join(parts)), ask=ask)
        else:
            yield from _pieces(parts, ask)


def _pieces(parts: list[bytes], ask: wire.Ask) -> Iterator[wire.Downlink]:
    """Lazily, so that no stream holds its own copy of a large matrix."""
    piece = b""
    for whole in parts:
        part = memoryview(whole)
        while len(piece) + len(part) > PIECE_BYTES:
            room = PIECE_BYTES - len(piece)
            yield wire.Downlink(state=piece + part[:room])
            piece, part = b"", part[room:]
        piece += part
    yield wire.Downlink(state=piece, ask=ask)
