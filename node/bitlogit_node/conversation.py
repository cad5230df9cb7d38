"""A node's side of one stream: say hello, then answer one job's requests within the node's own limits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bitlogit import randomness
from bitlogit.engine.responder import Responder
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit_node.connection import Connection
from bitlogit_node.site import Site
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.messages import MAX_REASON, VERSION, decode_request, encode_frame
from bitlogit_proto.state import Inflater, StateReader, require_state_size

OUT_OF_BYTES = wire.Uplink(refusal=wire.Refusal(bad_input=True))
"""The last word of a node at its `max_uplink`. Every other message must leave room for it."""


class Conversation:
    def __init__(self, connection: Connection, site: Site) -> None:
        self._connection, self._site = connection, site
        self._account, self._max_uplink = site.account, site.policy.max_uplink
        self._reader, self._terms, self._span = StateReader(), wire.Terms(), wire.Span()

    def join(self) -> wire.Welcome:
        """In a standing study, this waits for the next job."""
        hello = wire.Hello(
            version=VERSION,
            name=self._site.name,
            identity=self._account.identity,
            randomness=bytes.fromhex(randomness.fingerprint()),
            has_file=bool(self._site.file),
        )
        if not self._send(wire.Uplink(hello=hello)):
            raise self._out_of_bytes()
        return self._connection.receive().welcome

    def serve(self, responder: Callable[[], Responder], place: str) -> None:
        """Return when the job has finished. What `responder` raises is the node's refusal."""
        state, inflater = bytearray(), Inflater()
        while not (message := self._connection.receive()).finished:
            require_state_size(len(state) + len(message.state))
            state += inflater.inflate(message.deflated) if message.deflated else message.state
            if message.HasField("ask"):
                self._answer(message.ask, bytes(state), responder, f"{place} {message.ask.round}")
                state.clear()
        self._connection.close_uplink()
        self._connection.await_end()

    def _answer(self, ask: wire.Ask, state: bytes, make: Callable[[], Responder], place: str) -> None:
        self._terms.MergeFrom(ask.terms)
        self._span.MergeFrom(ask.span)
        site, spent, question = self._span.site, self._account.sent_bytes, "A request"
        try:
            with self._refusing():
                request, responder = (
                    decode_request(self._terms, [self._span], self._reader.read(state)),
                    make(),
                )
                question = responder.in_words(request, site).rstrip(".")
                for frame in responder.answer(request, site, ask.first_frame):
                    if not self._send(encode_frame(ask.round, frame), responder.job, responder.version):
                        raise self._out_of_bytes()
            for remark in responder.take_remarks():
                self._site.warn(remark)
        finally:
            self._site.log(f"{place}: {question}. Sent {self._account.sent_bytes - spent:,} bytes.")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Tell the coordinator as much of a fault as may leave, and raise all of it for the site's owner."""
        try:
            yield
        except Exception as fault:
            error = _as_refusal(fault, self._terms.scheme)
            told = str(error.revealed() if self._site.local else error)
            reason = told[:MAX_REASON].encode(errors="backslashreplace").decode()
            refusal = wire.Refusal(reason=reason, bad_input=isinstance(error, InputError))
            # If the fault is that the stream has ended, this raises that again, and nothing is paid.
            if self._send(wire.Uplink(refusal=refusal)) or self._send(OUT_OF_BYTES):
                self._connection.await_end()
            raise error.revealed() from None

    def _send(self, message: wire.Uplink, job: str = "", version: str | None = None) -> bool:
        """False, with nothing sent, if `max_uplink` has no room for it."""
        serialised, limit = message.SerializeToString(), self._max_uplink
        reserve = 0 if message is OUT_OF_BYTES else OUT_OF_BYTES.ByteSize()
        if limit is not None and self._account.sent_bytes + len(serialised) + reserve > limit:
            return False
        self._connection.await_room()
        self._account.pay(len(serialised), job, version)
        self._connection.send(serialised)
        return True

    def _out_of_bytes(self) -> InputError:
        return InputError(
            f"The next message would pass the node's `max_uplink` of {self._max_uplink:,} bytes, "
            f"of which {self._account.sent_bytes:,} are spent. Raise it, or use fewer bits."
        )


def _as_refusal(error: Exception, scheme: str) -> BitlogitError:
    if isinstance(error, BitlogitError):
        return error
    if isinstance(error, MemoryError):
        return BitlogitError("The node has run out of memory. Give it more, or fit fewer columns.")
    # A scheme's own fault, or values that it didn't expect. Its text might quote rows.
    fault = f"The scheme {scheme!r} raised {type(error).__name__}"
    return ProtocolError(f"{fault}.").with_private(f"{fault}: {error}.")
