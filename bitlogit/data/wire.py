"""The survey's values as bytes: MessagePack, deflated. Whatever a peer sends is checked against its type."""

import hashlib
import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Annotated, Any, TypeVar

import numpy as np
from msgspec import DecodeError, Meta, Struct, msgpack
from msgspec.structs import astuple

from bitlogit.data.formula import Expression
from bitlogit.data.model_spec import ModelSpec, Variable, differ_in_case_alone
from bitlogit.data.readers.spelling import key
from bitlogit.data.sample import Sample
from bitlogit.data.selection import Selection
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.protocol import State

MAX_INFLATED_BYTES = 2**23
RAW_DEFLATE = -15
SALTS = 256

T = TypeVar("T")


class Tags(Struct, array_like=True):
    """Levels by a short hash of each, which is all that a site needs to place the levels that it reported."""

    hashes: bytes
    width: Annotated[int, Meta(ge=1, le=8)]
    salt: Annotated[int, Meta(ge=0, lt=SALTS)]
    cased: bool = False  # whether the hash is of a level's spelling, rather than its key


class Setting(Struct, array_like=True):
    """What a model spec adds to the selection, for one variable. So it can add no term and no transform."""

    place: Annotated[int, Meta(ge=0)]  # among the selection's expressions
    levels: Tags | str = ""  # or their names, one on each line
    scale: int | float = 0  # 0 for text
    centre: int | float = 0
    origin: int | float = 0
    unit: str = ""
    knots: tuple[float, ...] = ()
    bounds: tuple[float, float] | None = None
    constant: bool = False


def encode(value: object) -> bytes:
    return zlib.compress(msgpack.encode(_trimmed(value)), 9, RAW_DEFLATE)


def decode(payload: bytes, kind: type[T]) -> T:
    return msgpack.decode(zlib.decompressobj(RAW_DEFLATE).decompress(payload, MAX_INFLATED_BYTES), type=kind)


@contextmanager
def from_peer(what: str) -> Iterator[None]:
    """Whatever goes wrong in taking a peer's bytes apart is that peer's fault."""
    try:
        yield
    except BitlogitError:
        raise
    except (ArithmeticError, DecodeError, LookupError, RecursionError, TypeError, ValueError, zlib.error):
        raise ProtocolError(f"{what} is malformed.") from None


def selection_state(selection: Selection) -> State:
    return {"selection": np.frombuffer(encode(selection), np.uint8)}


def model_state(selection: Selection, model: ModelSpec, surveyed: bool = False) -> State:
    """`surveyed` says that the model lists every level of the sites' rows, so that tags can't be mistaken."""
    names = sorted(key(variable.column) for variable in model.variables)
    settings = []
    for number, variable in enumerate(model.variables):
        levels: Tags | str = "\n".join(variable.levels)
        if surveyed and variable.levels:
            levels = _tags(variable.levels)
        place = number if selection.formula else names.index(key(variable.column))
        numbers = (
            0 if variable.levels else _short(variable.scale),
            _short(variable.centre),
            _short(variable.origin),
        )
        constant = variable.constant and not surveyed
        settings.append(
            Setting(place, levels, *numbers, variable.unit, variable.knots, variable.bounds, constant)
        )
    return {**selection_state(selection), "model": np.frombuffer(encode(settings), np.uint8)}


def selection_bytes(state: State) -> bytes:
    return np.asarray(state.get("selection", ())).tobytes()


def model_bytes(state: State) -> bytes:
    return np.asarray(state.get("model", ())).tobytes()


def parse_selection(state: State) -> Selection:
    return _selection(selection_bytes(state))


@lru_cache(maxsize=4)  # every request of a run repeats it
def _selection(payload: bytes) -> Selection:
    with from_peer("The coordinator's selection of columns"):
        return decode(payload, Selection)


def parse_model(state: State, sample: Sample) -> ModelSpec:
    """The model spec as a site sees it. A level that came as a tag, and that the site lacks, has no name."""
    formula, expressions = sample.selection.formula, sample.expressions
    with from_peer("The coordinator's model"):
        settings = decode(model_bytes(state), list[Setting])
        places = [setting.place for setting in settings]
        if (places if formula else sorted(places)) != list(range(len(expressions))):
            raise ValueError
        variables = tuple(_variable(expressions[setting.place], setting, sample) for setting in settings)
        return sample.selection.model(variables)


def _variable(expression: Expression, setting: Setting, sample: Sample) -> Variable:
    if len(setting.knots) != (expression.df and expression.df + 1) or (
        setting.levels and expression.needs_numbers
    ):
        raise ValueError
    if isinstance(tags := setting.levels, str):
        levels = tags.split("\n") if tags else []
    else:
        levels = list(sample.levels(sample.column(expression.column)))
        own = {_tag(level, tags.width, tags.salt, tags.cased): level for level in levels}
        starts = range(0, len(tags.hashes), tags.width)
        levels = [own.get(tags.hashes[start : start + tags.width], "") for start in starts]
    numbers: dict[str, Any] = {
        name: getattr(setting, name) for name in ("knots", "constant", "unit", "bounds")
    }
    return Variable(
        expression.name,
        expression.column,
        expression.steps,
        tuple(levels),
        origin=float(setting.origin),
        centre=float(setting.centre),
        scale=float(setting.scale or 1),
        **numbers,
    )


def _tags(levels: Sequence[str]) -> Tags:
    """The shortest that tell the levels apart."""
    cased = differ_in_case_alone(levels)
    pairs = len(levels) ** 2 / 2  # a salt keeps them all apart with chance exp(−pairs / tags)
    widths = (width for width in count(1) if pairs / 256**width < math.log(SALTS))
    for width, salt in ((width, salt) for width in widths for salt in range(SALTS)):
        hashes: dict[bytes, str] = {}
        if all(hashes.setdefault(_tag(level, width, salt, cased), level) == level for level in levels):
            break
    return Tags(b"".join(_tag(level, width, salt, cased) for level in levels), width, salt, cased)


def _tag(level: str, width: int, salt: int, cased: bool) -> bytes:
    return hashlib.blake2s(
        (level if cased else key(level)).encode(), digest_size=width, salt=bytes([salt])
    ).digest()


def _trimmed(value: object) -> object:
    """A struct that goes as an array, without its empty last fields, which must then be its defaults."""
    if isinstance(value, list):
        return list(map(_trimmed, value))
    if not isinstance(value, Struct) or not (config := value.__struct_config__).array_like:
        return value
    fields = list(astuple(value))
    for _ in value.__struct_defaults__:
        if not fields[-1]:
            fields.pop()
    return _trimmed(fields if config.tag is None else [config.tag, *fields])


def _short(number: float) -> int | float:
    """A whole number takes fewer bytes as an integer."""
    return int(number) if number % 1 == 0 and abs(number) < 2**53 else number
