"""Between the library's requests, frames and shards and their protobuf messages."""

from collections.abc import Iterable
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from bitlogit.data.designs import Design
from bitlogit.data.site_names import MAX_NAME
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.errors import ProtocolError
from bitlogit.protocol import Budget, Frame, Kind, Request, State
from bitlogit.protocol.limits import MAX_NODES, MAX_ROWS, MAX_SIGNAL, require_range
from bitlogit_proto import exchange_pb2 as wire

VERSION = 2
MAX_REASON = 2000

AnyMessage = TypeVar("AnyMessage", bound=Message)


def parse(kind: type[AnyMessage], serialised: bytes) -> AnyMessage:
    try:
        return kind.FromString(serialised)
    except DecodeError:
        raise ProtocolError(f"A message is not a well-formed {kind.__name__}.") from None


def is_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME and name.isprintable()


def encode_terms(request: Request) -> wire.Terms:
    budget = request.budget
    return wire.Terms(
        scheme=request.scheme,
        kind=budget.kind.value,
        bits=budget.bits,
        rows_per_message=budget.rows_per_message,
        seed=request.seed,
        epsilon=budget.epsilon or 0,
    )


def encode_span(request: Request, site: int) -> wire.Span:
    return wire.Span(site=site, start=request.spans[site].start, stop=request.spans[site].stop)


def changes(latest: AnyMessage, known: AnyMessage) -> AnyMessage | None:
    """The fields in which `latest` differs from `known`, if any. `known` takes them in, as the peer will."""
    new = {part.name: value for part, value in latest.ListFields() if getattr(known, part.name) != value}
    known.MergeFrom(latest)
    return type(latest)(**new) if new else None


def decode_request(terms: wire.Terms, spans: Iterable[wire.Span], state: State) -> Request:
    if terms.kind not in list(Kind):
        raise ProtocolError(f"A request has the unknown budget {terms.kind!r}.")
    ranges = {span.site: range(span.start, span.stop) for span in spans}
    if not all(site < MAX_NODES and span.start <= span.stop <= MAX_ROWS for site, span in ranges.items()):
        raise ProtocolError("A request's site or rows are out of range.")
    budget = Budget(Kind(terms.kind), terms.bits, terms.rows_per_message, terms.epsilon or None)
    return Request(terms.scheme, budget, ranges, terms.seed, state)


def encode_frame(round_number: int, frame: Frame) -> wire.Uplink:
    return wire.Uplink(round=round_number, index=frame.index, payload=frame.payload, padding=-frame.bits % 8)


def decode_frame(site: int, message: wire.Uplink) -> Frame:
    payload = message.payload
    return Frame(site, message.index, 8 * len(payload) - message.padding, payload)


def encode_shard(shard: SyntheticShard) -> wire.SyntheticShard:
    design = shard.design
    return wire.SyntheticShard(
        design=design.name,
        dim=design.dim,
        correlation=design.correlation,
        degrees=design.degrees,
        signal=shard.signal,
        theta_seed=shard.theta_seed,
        rows_seed=shard.rows_seed,
        rows=shard.rows,
    )


def decode_shard(message: wire.SyntheticShard) -> SyntheticShard:
    require_range("`signal`", message.signal, 0, MAX_SIGNAL)
    require_range("`rows`", message.rows, 1, MAX_ROWS)
    design = Design(message.design, message.dim, message.correlation, message.degrees)
    return SyntheticShard(design, message.signal, message.theta_seed, message.rows_seed, message.rows)
