"""The messages of device.proto without the protobuf library, which a device doesn't load.

All their fields are strings of bytes, numbered from 1, so a message is read and written as a list of those.
"""

import hashlib
import struct
from collections.abc import Sequence
from typing import NamedTuple

from bitlogit.errors import ProtocolError

SERVICE = "bitlogit.device.Fleet"
FETCH, SEND = "Fetch", "Send"
NUMBER_BYTES, TICKET_BYTES = 8, 24
LENGTH_DELIMITED = 2
"""The protobuf wire type of a string."""

_TERMS = struct.Struct("<IdQ8s")


class OfferTerms(NamedTuple):
    """What the coordinator will take a message to mean. A device holds this to its invite."""

    bits: int
    epsilon: float  # infinite without privacy
    seed: int
    columns: bytes  # from `columns_digest`

    def to_bytes(self) -> bytes:
        return _TERMS.pack(*self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "OfferTerms":
        if len(data) != _TERMS.size:
            raise ProtocolError("The coordinator's offer has no terms.")
        return cls(*_TERMS.unpack(data))


def columns_digest(label: str, coefficients: Sequence[str]) -> bytes:
    return hashlib.sha256("\n".join([label, *coefficients]).encode()).digest()[:8]


def join_fields(*fields: bytes) -> bytes:
    joined = bytearray()
    for number, field in enumerate(fields, 1):
        joined.append(number << 3 | LENGTH_DELIMITED)
        length = len(field)
        while length >= 0x80:
            joined.append(length & 0x7F | 0x80)
            length >>= 7
        joined.append(length)
        joined += field
    return bytes(joined)


def split_fields(message: bytes, count: int) -> list[bytes]:
    """The first `count` fields. One that is absent is empty."""
    fields, end = [b""] * count, 0
    while end < len(message):
        tag, start = _varint(message, end)
        length, start = _varint(message, start)
        end = start + length
        if tag & 7 != LENGTH_DELIMITED or end > len(message):
            raise ProtocolError("A message is not one of device.proto.")
        if 1 <= tag >> 3 <= count:
            fields[(tag >> 3) - 1] = message[start:end]
    return fields


def ticket_number(ticket: bytes) -> int:
    return int.from_bytes(ticket[:NUMBER_BYTES], "little")


def _varint(message: bytes, start: int) -> tuple[int, int]:
    """The value at `start`, and where it ends."""
    value = 0
    for place, byte in enumerate(message[start : start + 5]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, start + place + 1
    raise ProtocolError("A message is not one of device.proto.")
