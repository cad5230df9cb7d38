"""A node's side of one stream: say hello, then answer requests within the node's own limits."""

from collections.abc import Iterator
from dataclasses import dataclass

from bitlogit import randomness
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.engine.responder import DEFAULT_MIN_ROWS, Responder
from bitlogit.errors import BitlogitError, InputError, ProtocolError
from bitlogit.protocol import Shard
from bitlogit_node.account import Account
from bitlogit_node.connection import Connection
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.messages import MAX_REASON, VERSION, decode_request, decode_shard, encode_frame
from bitlogit_proto.state import StateReader, require_state_size

OUT_OF_BYTES = wire.Uplink(refusal=wire.Refusal(bad_input=True))
"""The last word of a node at its `max_uplink`. Every other message must leave room for it."""


@dataclass(frozen=True)
class Limits:
    max_uplink: int | None = None
    min_rows: int = DEFAULT_MIN_ROWS


@dataclass(frozen=True)
class Data:
    shard: Shard
    fingerprint: str  # never leaves the node


class Conversation:
    def __init__(self, connection: Connection, account: Account, limits: Limits) -> None:
        self._connection, self._account, self._limits = connection, account, limits

    def join(self, name: str, data: Data | None) -> tuple[str, Data]:
        """The node's name in the run, and its rows: its own, or those that it is told to draw."""
        hello = wire.Hello(
            version=VERSION,
            name=name,
            identity=self._account.identity,
            randomness=bytes.fromhex(randomness.fingerprint()),
            has_file=data is not None,
        )
        if not self._send(wire.Uplink(hello=hello)):
            raise self._out_of_bytes()
        welcome = self._connection.receive().welcome
        return welcome.name, data or Data(decode_shard(welcome.shard), f"{welcome.shard.rows_seed:x}")

    def serve(self, data: Data) -> None:
        """Return when the run has finished."""
        reader, state = StateReader(), bytearray()
        while not (message := self._connection.receive()).finished:
            require_state_size(len(state) + len(message.state))
            state += message.state
            if message.HasField("ask"):
                for frame in self._answer(message.ask, reader, bytes(state), data):
                    if not self._send(frame, data.fingerprint):
                        raise self._refuse(self._out_of_bytes())
                state.clear()
        self._connection.close_uplink()
        self._connection.await_end()

    def _answer(self, ask: wire.Ask, reader: StateReader, state: bytes, data: Data) -> Iterator[wire.Uplink]:
        responder = Responder(data.shard, self._limits.min_rows, self._account.spent[data.fingerprint])
        try:
            request = decode_request(ask.terms, [ask.span], reader.read(state))
            for frame in responder.answer(request, ask.span.site, ask.first_frame):
                yield encode_frame(ask.round, frame)
        except BitlogitError as error:
            raise self._refuse(error) from None
        except Exception as error:
            # A scheme's own fault, or values that it didn't expect. Its text might quote rows, so only a
            # node with synthetic ones sends it.
            detail = f": {error}" if isinstance(data.shard, SyntheticShard) else ""
            failure = ProtocolError(f"The scheme {ask.terms.scheme!r} raised {type(error).__name__}{detail}.")
            if not detail:
                failure.add_note(str(error))
            raise self._refuse(failure) from None

    def _refuse(self, error: BitlogitError) -> BitlogitError:
        reason = str(error)[:MAX_REASON].encode(errors="backslashreplace").decode()
        refusal = wire.Refusal(reason=reason, bad_input=isinstance(error, InputError))
        if self._send(wire.Uplink(refusal=refusal)) or self._send(OUT_OF_BYTES):
            self._connection.await_end()
        return error

    def _send(self, message: wire.Uplink, data: str | None = None) -> bool:
        """False, with nothing sent, if `max_uplink` has no room for it."""
        serialised, limit = message.SerializeToString(), self._limits.max_uplink
        reserve = 0 if message is OUT_OF_BYTES else OUT_OF_BYTES.ByteSize()
        if limit is not None and self._account.sent_bytes + len(serialised) + reserve > limit:
            return False
        self._connection.await_room()
        self._account.pay(len(serialised), data)
        self._connection.send(serialised)
        return True

    def _out_of_bytes(self) -> InputError:
        return InputError(
            f"The next message would pass the node's `max_uplink` of {self._limits.max_uplink:,} bytes, "
            f"of which {self._account.sent_bytes:,} are spent. Raise it, or use fewer bits."
        )
