"""A node's side of one stream: say hello, then answer one job's requests within the node's own limits."""

from collections.abc import Callable, Iterator

from bitlogit import randomness
from bitlogit.engine.responder import Responder
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.protocol import Request
from bitlogit_node.account import Account
from bitlogit_node.connection import Connection
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.messages import MAX_REASON, VERSION, decode_request, encode_frame
from bitlogit_proto.state import Inflater, StateReader, require_state_size

OUT_OF_BYTES = wire.Uplink(refusal=wire.Refusal(bad_input=True))
"""The last word of a node at its `max_uplink`. Every other message must leave room for it."""


class Conversation:
    def __init__(
        self,
        connection: Connection,
        account: Account,
        max_uplink: int | None,
        log: Callable[[str], None],
        candid: bool,
    ) -> None:
        """A `candid` node is its coordinator's own, so its refusals may quote its rows."""
        self._connection, self._account, self._max_uplink = connection, account, max_uplink
        self._log, self._candid = log, candid
        self._reader, self._terms, self._span = StateReader(), wire.Terms(), wire.Span()

    def join(self, name: str, has_file: bool) -> wire.Welcome:
        """In a standing study, this waits for the next job."""
        hello = wire.Hello(
            version=VERSION,
            name=name,
            identity=self._account.identity,
            randomness=bytes.fromhex(randomness.fingerprint()),
            has_file=has_file,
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
        asked: tuple[Request, Responder] | None = None
        spent, site = self._account.sent_bytes, self._span.site

        def frames() -> Iterator[tuple[wire.Uplink, Responder]]:
            nonlocal asked
            try:
                request, responder = asked = (
                    decode_request(self._terms, [self._span], self._reader.read(state)),
                    make(),
                )
                for frame in responder.answer(request, site, ask.first_frame):
                    yield encode_frame(ask.round, frame), responder
            except Exception as error:
                raise self._refuse(_as_refusal(error, self._terms.scheme)) from None

        try:
            for frame, responder in frames():
                if not self._send(frame, responder.job, responder.version):
                    raise self._refuse(self._out_of_bytes())
        finally:
            question = asked[1].in_words(asked[0], site).rstrip(".") if asked else "A request"
            self._log(f"{place}: {question}. Sent {self._account.sent_bytes - spent:,} bytes.")

    def _refuse(self, error: BitlogitError) -> BitlogitError:
        """Tell the coordinator what may leave, and give the error that the site's owner should see."""
        told = str(error.revealed() if self._candid else error)
        reason = told[:MAX_REASON].encode(errors="backslashreplace").decode()
        refusal = wire.Refusal(reason=reason, bad_input=isinstance(error, InputError))
        if self._send(wire.Uplink(refusal=refusal)) or self._send(OUT_OF_BYTES):
            self._connection.await_end()
        return error.revealed()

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
