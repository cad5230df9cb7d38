"""Arrow's typed arrays as cells. Every format comes through here, so a type means the same in all.

Buffers are read directly, because PyArrow's own conversions import pandas, which takes longer than most fits.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bitlogit.data.readers.cells import Cells
from bitlogit.data.readers.numerals import SINCE_1970, plain_pattern

POOL = pa.system_memory_pool()
"""The default allocator reserves a gigabyte of address space, which `ulimit -v` may not allow."""
TICKS_A_DAY = {"s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
PERIODS = {
    "Y-DEC": ("Y", 1, 0),
    "Q-DEC": ("M", 3, 0),
    "W-SUN": ("D", 7, -10),
    "min": ("m", 1, 0),
    **{unit: (unit, 1, 0) for unit in "MDhs"},
}
"""By pandas' frequency: NumPy's unit, how many make a period, and where period 0 starts."""
FEW_TEXTS = 200
"""Python parses this many distinct cells sooner than Arrow's kernels are imported."""


def to_cells(array: Any, as_text: bool, decimal: str | None) -> Cells:
    kind, types = array.type, pa.types
    if types.is_floating(kind):
        return Cells(_fill(_values(array, "f"), array, np.nan))
    if isinstance(kind, pa.BaseExtensionType):
        return _extension(array, as_text, decimal)
    if types.is_dictionary(kind):
        # Polars' Categorical, which alone has unsigned codes, lists its levels in the order that it met them.
        ordered = kind.ordered or not types.is_unsigned_integer(kind.index_type)
        return replace(coded(array), categories=True, ordered=ordered)
    if is_string(kind):
        return strings(_call("dictionary_encode", array), as_text, decimal)
    if types.is_null(kind):
        return Cells(np.full(len(array), np.nan, np.float32))
    if types.is_boolean(kind):
        which = _fill(_bits(array, 1).view(np.int8), array, -1)
        return Cells(texts=("false", "true"), which=which, categories=True)
    if types.is_nested(kind) or types.is_interval(kind):
        return Cells(np.full(len(array), np.nan, np.float32), unreadable="lists, records or the like")
    if as_text:
        return coded(_call("dictionary_encode", array))
    if types.is_temporal(kind):
        return _times(array)
    if types.is_decimal(kind):  # a direct cast may miss the nearest float, which CSV's parser finds
        return to_cells(_cast(_cast(array, pa.string()), pa.float64()), as_text, decimal)
    return Cells(_fill(_values(array, "u" if types.is_unsigned_integer(kind) else "i"), array, np.nan))


def is_string(kind: Any) -> bool:
    return str(kind).removeprefix("large_").startswith(("string", "binary", "fixed_size_binary"))


def index_names(schema: Any) -> list[str]:
    """The columns in which pandas has stored a frame's index."""
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in stored if isinstance(name, str) and name in schema.names]


def coded(array: Any) -> Cells:
    """The cells of a dictionary array, all as text."""
    letter = "u" if pa.types.is_unsigned_integer(array.type.index_type) else "i"
    which = _fill(_values(array.indices, letter).astype(np.int32, copy=False), array.indices, -1)
    return Cells(texts=_texts(array.dictionary), which=which)


def strings(array: Any, as_text: bool, decimal: str | None) -> Cells:
    """The cells of a dictionary array of strings. Plain numbers among many are parsed here, for speed."""
    words = array.dictionary
    if as_text or len(words) <= FEW_TEXTS or "string" not in str(words.type):
        return coded(array)
    from pyarrow import compute

    words = _call("ascii_trim_whitespace", _cast(words, pa.large_string()))
    plain = compute.match_substring_regex(words, plain_pattern(decimal), memory_pool=POOL)
    digits = _call("filter", words, plain)
    if decimal == ",":
        digits = compute.replace_substring(digits, ",", ".", memory_pool=POOL)
    is_plain = np.append(_bits(plain, 1), False)  # the last entry is for the nulls
    numbers = np.full(len(is_plain), np.nan)
    numbers[is_plain] = _values(_cast(digits, pa.float64()), "f")
    places = np.where(is_plain, -1, np.cumsum(~is_plain) - 1)
    places[-1] = -1
    which = _fill(_values(array.indices, "i"), array.indices, -1)
    return Cells(numbers[which], _texts(_call("filter", words, _call("invert", plain))), places[which])


def periods(array: Any, frequency: str, as_text: bool) -> Cells:
    """pandas' periods, which it stores as their ordinals, as the instants at which they start."""
    if frequency not in PERIODS:
        unreadable = f"periods of the frequency {frequency}, which must first be made timestamps"
        return Cells(np.full(len(array), np.nan, np.float32), unreadable=unreadable)
    unit, length, first = PERIODS[frequency]
    ordinals = np.pad(_fill(_values(array, "i"), array, 0), (array.offset, 0))
    starts = (first + length * ordinals).astype(f"M8[{unit}]").astype("M8[s]").view(np.int64)
    buffers = [array.buffers()[0], pa.py_buffer(starts)]
    instants = pa.Array.from_buffers(pa.timestamp("s"), len(array), buffers, offset=array.offset)
    return to_cells(instants, as_text, None)


def _extension(array: Any, as_text: bool, decimal: str | None) -> Cells:
    if array.type.extension_name == "pandas.period":
        return periods(array.storage, array.type.freq, as_text)
    if array.type.extension_name == "arrow.bool8":
        return to_cells(_cast(array.storage, pa.bool_()), as_text, decimal)
    return to_cells(array.storage, as_text, decimal)


def _times(array: Any) -> Cells:
    """In days, whatever unit they were stored in. An instant is counted in UTC, whatever its zone."""
    kind, ticks = array.type, _values(array, "i")
    a_day = 1 if pa.types.is_date32(kind) else TICKS_A_DAY[getattr(kind, "unit", "ms")]
    whole, rest = np.divmod(ticks, np.int64(a_day))
    if pa.types.is_duration(kind):
        unit = "days"
    elif pa.types.is_time(kind):
        unit = "days since midnight"
    else:
        unit = SINCE_1970 + " UTC" * bool(getattr(kind, "tz", None))
    return Cells(_fill(whole + rest / a_day, array, np.nan), unit=unit, ticks=a_day)


def _texts(array: Any) -> list[str]:
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "pandas.interval":  # the bands that `pandas.cut` makes
            opens, closes = "(["[kind.closed in ("left", "both")], ")]"[kind.closed in ("right", "both")]
            return [f"{opens}{band['left']}, {band['right']}{closes}" for band in array.storage.to_pylist()]
        return _texts(array.storage)
    if pa.types.is_duration(kind):
        return [f"{day:.15g} days" for day in np.asarray(_times(array).numbers).tolist()]
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        unit = "D" if pa.types.is_date32(kind) else getattr(kind, "unit", "ms")
        instants = _values(array, "i").astype(f"datetime64[{unit}]")
        return [text.replace("T", " ") for text in np.datetime_as_string(instants, "auto").tolist()]
    return [text_of(value) for value in array.to_pylist()]


def text_of(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return "" if value is None else str(value)


def _values(array: Any, letter: str) -> NDArray[Any]:
    """A view of the fixed-width values. Those under nulls are arbitrary."""
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)


def _bits(array: Any, buffer: int) -> NDArray[np.bool_]:
    skipped, offset = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[skipped:]
    return np.unpackbits(packed, count=offset + len(array), bitorder="little")[offset:].view(bool)


def _fill(values: NDArray[Any], array: Any, empty: float) -> NDArray[Any]:
    return np.where(_bits(array, 0), values, empty) if array.null_count else values


def _call(function: str, *arrays: Any) -> Any:
    from pyarrow import compute

    return compute.call_function(function, arrays, memory_pool=POOL)


def _cast(array: Any, kind: Any) -> Any:
    return array.cast(kind, memory_pool=POOL)
