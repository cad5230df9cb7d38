"""A request's public values on a stream. A name travels once, and a value only when it has changed."""

import math
import struct
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from bitlogit.errors import ProtocolError
from bitlogit.protocol import State
from bitlogit_proto import exchange_pb2 as wire
from bitlogit_proto.messages import parse

MAX_STATE_BYTES = 2**26
"""For one request, and for all that a stream remembers: eight float64 matrices at the largest d."""
SHORT_STATE_BYTES = 2**16
"""A longer one is a matrix of floats, which takes time to deflate for each stream and hardly shrinks."""
FLUSH_MARK = b"\0\0\xff\xff"
MAX_SLOTS = 2**12
MAX_AXES = 8
DTYPES = frozenset(np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefd")
VECTOR = (-1,)
"""The shape of any flat array, whose length its bytes show."""


class Form(NamedTuple):
    dtype: str
    shape: tuple[int, ...] = ()
    column_major: bool = False


Encoded = dict[str, tuple[Form, bytes]]
"""By name, a form and a serialised `wire.State` with that value's data. End to end, those parse as one."""


def encode_state(state: State) -> Encoded:
    encoded: Encoded = {}
    for name, value in state.items():
        form, data = _encode_value(name, value)
        encoded[name] = form, wire.State(data=[data]).SerializeToString()
    require_state_size(sum(len(data) for _, data in encoded.values()))
    return encoded


def require_state_size(size: int) -> None:
    if size > MAX_STATE_BYTES:
        raise ProtocolError(f"A request's public values take over the limit of {MAX_STATE_BYTES:,} bytes.")


class StateWriter:
    def __init__(self) -> None:
        self._latest: Encoded = {}  # in the order of their slots
        self._used = b""

    def write(self, state: Encoded) -> list[bytes]:
        """The parts of a serialised `wire.State`. They are shared between streams, not copied."""
        before, self._latest = self._latest, self._latest | state
        changed = {name for name, value in state.items() if before.get(name) != value}
        head = wire.State(changed=_mask(name in changed for name in self._latest))
        for number, (name, (form, _)) in enumerate(self._latest.items()):
            if name not in before or before[name][0] != form:
                head.slots.add(number=number, name="" if name in before else name, **form._asdict())
        if (used := _mask(name in state for name in self._latest)) != self._used:
            head.used = self._used = used
        return [
            head.SerializeToString(),
            *(self._latest[name][1] for name in self._latest if name in changed),
        ]


class StateReader:
    def __init__(self) -> None:
        self._slots: list[tuple[str, Form]] = []
        self._values: dict[int, Any] = {}
        self._sizes: dict[int, int] = {}
        self._used: list[int] = []

    def read(self, serialised: bytes) -> State:
        state = parse(wire.State, serialised)
        for slot in state.slots:
            self._declare(slot)
        changed = self._numbers(state.changed)
        if len(changed) != len(state.data):
            raise ProtocolError("A request doesn't hold the values that it announces.")
        self._sizes |= zip(changed, map(len, state.data), strict=True)
        require_state_size(sum(self._sizes.values()))
        for number, data in zip(changed, state.data, strict=True):
            self._values[number] = _decode_value(*self._slots[number], data)
        if state.HasField("used"):
            self._used = self._numbers(state.used)
        if not self._values.keys() >= set(self._used):
            raise ProtocolError("A request refers to a value that was never sent.")
        return {self._slots[number][0]: self._values[number] for number in self._used}

    def _declare(self, slot: wire.Slot) -> None:
        if slot.number > min(len(self._slots), MAX_SLOTS) or slot.ByteSize() > MAX_STATE_BYTES // MAX_SLOTS:
            raise ProtocolError("A request names its values out of turn, or past the limits.")
        form = Form(slot.dtype, tuple(slot.shape), slot.column_major)
        if slot.number == len(self._slots):
            self._slots.append((slot.name, form))
        self._slots[slot.number] = self._slots[slot.number][0], form

    def _numbers(self, mask: bytes) -> list[int]:
        bits = int.from_bytes(mask, "little")
        if bits >> len(self._slots):
            raise ProtocolError("A request refers to a value that was never sent.")
        return [number for number in range(len(self._slots)) if bits >> number & 1]


class Deflater:
    """Short states repeat one another's parts, so those of a stream are deflated as one text."""

    def __init__(self) -> None:
        self._stream = zlib.compressobj(wbits=-zlib.MAX_WBITS, memLevel=5)

    def deflate(self, state: bytes) -> bytes:
        return (self._stream.compress(state) + self._stream.flush(zlib.Z_SYNC_FLUSH)).removesuffix(FLUSH_MARK)


class Inflater:
    def __init__(self) -> None:
        self._stream = zlib.decompressobj(-zlib.MAX_WBITS)

    def inflate(self, deflated: bytes) -> bytes:
        with suppress(zlib.error):
            state = self._stream.decompress(deflated + FLUSH_MARK, SHORT_STATE_BYTES + 1)
            if len(state) <= SHORT_STATE_BYTES:
                return state
        raise ProtocolError("A request's public values are not well formed.")


def _mask(flags: Iterable[bool]) -> bytes:
    return np.packbits(np.fromiter(flags, bool), bitorder="little").tobytes().rstrip(b"\0")


def _encode_value(name: str, value: Any) -> tuple[Form, bytes]:
    if isinstance(value, str):
        return Form("str"), value.encode(errors="surrogatepass")
    if isinstance(value, bytes):
        return Form("bytes"), value
    if type(value) is float:
        return Form("float"), struct.pack("<d", value)
    if type(value) in (int, bool) and -(2**63) <= value < 2**63:
        return Form(type(value).__name__), value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
    dtype = value.dtype.newbyteorder("<").str if isinstance(value, np.ndarray | np.generic) else ""
    if dtype not in DTYPES or value.ndim > MAX_AXES:
        raise ProtocolError(f"The public value {name!r} is not a number, a string or a numeric array.")
    # The memory order is kept, since it can change the rounding of a product, and so a message.
    form = Form(dtype, VECTOR if value.ndim == 1 else value.shape, value.flags.fnc)
    return form, np.asarray(value, dtype).tobytes("F" if form.column_major else "C")


def _decode_value(name: str, form: Form, data: bytes) -> Any:
    try:
        match form.dtype:
            case "str":
                return data.decode(errors="surrogatepass")
            case "bytes":
                return data
            case "float":
                return struct.unpack("<d", data)[0]
            case "bool":
                return any(data)
            case "int" if len(data) <= 9:
                return int.from_bytes(data, "little", signed=True)
        modest = len(form.shape) <= MAX_AXES and math.prod(max(n, 1) for n in form.shape) <= MAX_STATE_BYTES
        if form.dtype in DTYPES and modest:
            flat = np.frombuffer(data, form.dtype)
            return flat.reshape(form.shape, order="F" if form.column_major else "C")[()]
    except (ValueError, struct.error):
        pass
    raise ProtocolError(f"The public value {name!r} is not well formed.")
