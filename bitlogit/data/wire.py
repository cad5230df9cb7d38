"""The survey's questions and answers as bytes: JSON, deflated."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from enum import StrEnum
from typing import Any

import numpy as np

from bitlogit.data.model_spec import ModelSpec, spec_from_json, terms_from_json
from bitlogit.data.readers.source import Reading
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.protocol import State

MAX_JSON_BYTES = 2**23
RAW_DEFLATE = -15


class Question(StrEnum):
    OUTLINE = "outline"  # names, kinds and counts
    CONTENTS = "contents"  # levels, scales and the label's values
    COUNTS = "counts"  # row counts alone, under a layout that came from a public file


def deflate(value: object) -> bytes:
    return zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 9, RAW_DEFLATE)


def inflate(payload: bytes) -> Any:
    return json.loads(zlib.decompressobj(RAW_DEFLATE).decompress(payload, MAX_JSON_BYTES))


@contextmanager
def from_peer(what: str) -> Iterator[None]:
    """Whatever goes wrong in taking a peer's bytes apart is that peer's fault."""
    try:
        yield
    except BitlogitError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, zlib.error):
        raise ProtocolError(f"{what} is malformed.") from None


def spec_state(model_spec: ModelSpec) -> State:
    """The reference's path is the coordinator's own business, so it stays out."""
    reading = replace(model_spec.reading, spec=replace(model_spec.reading.spec, reference=None))
    return {"layout": np.frombuffer(deflate(asdict(replace(model_spec, reading=reading))), np.uint8)}


def spec_bytes(state: State) -> bytes:
    return np.asarray(state.get("layout", ())).tobytes()


def parse_spec(payload: bytes) -> ModelSpec:
    with from_peer("The coordinator's layout of the table"):
        stored = inflate(payload)
        spec = spec_from_json(stored["reading"]["spec"])
        text = tuple(stored["reading"]["text"])
        names = (
            spec.label,
            spec.positive or "",
            spec.encoding,
            *spec.columns,
            *spec.ignore,
            *spec.categorical,
        )
        terms = terms_from_json(stored["terms"])
        sound = all(np.isfinite(term.centre) and 0 < term.scale < np.inf for term in terms)
        if not sound or not all(isinstance(name, str) for name in (*names, *text)):
            raise ValueError
        return ModelSpec(Reading(spec, text, bool(stored["reading"]["private"])), terms)
