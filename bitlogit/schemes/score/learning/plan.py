"""A round's plan: all that a lone row needs to make its message. docs/device-protocol.md gives its bytes.

A plan comes from a coordinator that the sender needn't trust, so `Plan.from_bytes` accepts only one that
the encoder can follow for every row.
"""

import math
import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.errors import ProtocolError
from bitlogit.protocol.limits import MAX_BITS, MAX_DIM

LOTS = 256
"""A ticket's public lot is a whole number below this."""
MOST_FACTORS, MOST_QUESTIONS, MOST_RUNGS, MOST_AXES, MOST_WIDTH = 8, 16, 32, 512, 32
STAGE_BITS = 8
STAGE_AXES = 2 ** (STAGE_BITS - 1)
OFFSET_STEP = 1 / 8

_HEAD = struct.Struct("<HBBH")
_QUESTION = struct.Struct("<BBBBHBBB")


class Subject(IntEnum):
    """What a question asks for. u is the row's whitened vector, and h is p(1 − p)."""

    SCORE = 0  # (y − p)·u
    RESIDUAL = 1  # y − p
    MEAN = 2  # h·u
    WEIGHT = 3  # h
    SQUARE = 4  # h·uuᵀ
    COLUMN = 5  # one entry of u, picked by the ticket, with no weight

    @property
    def uses_label(self) -> bool:
        return self in (Subject.SCORE, Subject.RESIDUAL)

    @property
    def scalar(self) -> bool:
        return self in (Subject.RESIDUAL, Subject.WEIGHT, Subject.COLUMN)

    @property
    def signs(self) -> int:
        """The words that each axis gives: one where a vector and its opposite mean the same."""
        return 1 if self in (Subject.WEIGHT, Subject.SQUARE) else 2


@dataclass(frozen=True, eq=False)
class Question:
    """Its answer is an index of `width` bits, then `stages` words that refine the direction.

    The index says "zero", or names the row's levels, a rung of the ladder and one of that rung's words.
    """

    subject: Subject
    factors: tuple[int, ...]  # places in the plan's `named`: those whose levels the answer names
    lots: range  # of the tickets that answer
    start: int  # the answer's first bit in the message
    width: int
    stages: int
    lengths: Floats  # (rungs,) rising
    axes: Integers  # (rungs,) how many of the codebook's axes each rung may use

    @property
    def share(self) -> float:
        return len(self.lots) / LOTS

    @property
    def bits(self) -> slice:
        return slice(self.start, self.start + self.width + STAGE_BITS * self.stages)

    @cached_property
    def first_words(self) -> Integers:
        """(rungs + 1,): where each rung's words start among a cell's, and where the last ends."""
        return np.append(0, np.cumsum(self.axes * self.subject.signs))


@dataclass(frozen=True, eq=False)
class Frame:
    """u = ((x[others] − centres)·scales) @ mixing − x[named] @ offsets, from a row x of the model matrix."""

    named: tuple[range, ...]  # the dummies of the factors whose levels are named; the intercept is then apart
    centres: Floats  # (coded,)
    scales: Floats  # (coded,)
    mixing: Floats  # (coded, coded) upper triangular
    offsets: Floats  # (dummies, coded)

    @cached_property
    def dummies(self) -> Integers:
        return np.array([column for factor in self.named for column in factor], np.intp)

    @cached_property
    def coded(self) -> Integers:
        """The columns that u is made of."""
        return coded_columns(self.named, len(self.centres) + len(self.dummies) + bool(self.named))

    @cached_property
    def unwhitening(self) -> Floats:
        """(dim, coded): from u to the part of x that the named levels leave unexplained."""
        unwhitening = np.zeros((len(self.coded) + len(self.dummies) + bool(self.named), len(self.coded)))
        unwhitening[self.coded] = np.linalg.inv(self.mixing).T / self.scales[:, None]
        if not self.named:  # any intercept is coded, and the centres are multiples of it
            unwhitening += np.outer(self.centres, unwhitening[0])
        return unwhitening

    def cells(self, factors: tuple[int, ...]) -> tuple[int, ...]:
        """How many levels each of these factors has."""
        return tuple(len(self.named[factor]) + 1 for factor in factors)


def coded_columns(named: tuple[range, ...], dim: int) -> Integers:
    apart = [0, *(column for factor in named for column in factor)] if named else []
    return np.delete(np.arange(dim), apart)


@dataclass(frozen=True, eq=False)
class Plan:
    theta: Floats  # (dim,)
    frame: Frame
    reach: float  # a row gets less weight if its score could be longer than this,
    ceiling: float  # or if h·‖u‖² is above this
    step: float  # the share of what is left of a direction that each stage's word takes
    favoured: int  # messages that a row favours under local privacy; otherwise 1
    questions: tuple[Question, ...]

    def to_bytes(self) -> bytes:
        frame = self.frame
        parts: list[tuple[Any, str]] = [
            ([(factor.start, len(factor)) for factor in frame.named], "<u2"),
            ([self.reach, self.ceiling, self.step, *self.theta, *frame.centres, *frame.scales], "<f4"),
            (frame.mixing[np.triu_indices(len(frame.mixing))], "<f2"),
            (np.rint(frame.offsets / OFFSET_STEP).clip(-127, 127), "i1"),
        ]
        data = _HEAD.pack(len(self.theta), len(frame.named), len(self.questions), self.favoured)
        data += b"".join(np.asarray(values, kind).tobytes() for values, kind in parts)
        for question in self.questions:
            mask, lots = sum(1 << factor for factor in question.factors), question.lots
            place = (question.start, question.width, question.stages, len(question.lengths))
            data += _QUESTION.pack(question.subject, mask, lots[0], lots[-1], *place)
            data += question.lengths.astype("<f2").tobytes() + question.axes.astype("<u2").tobytes()
        return data

    @classmethod
    def from_bytes(cls, data: bytes) -> "Plan":
        reader = _Reader(data)
        dim, factors, questions, favoured = reader.fields(_HEAD)
        _require(
            0 < dim <= MAX_DIM and factors <= MOST_FACTORS and questions <= MOST_QUESTIONS and favoured > 0
        )
        spans = reader.array("<u2", 2 * factors).astype(int).reshape(-1, 2).tolist()
        named = tuple(range(start, start + size) for start, size in spans)
        dummies = [column for factor in named for column in factor]
        _require(all(named) and len(set(dummies)) == len(dummies) and set(dummies) <= set(range(1, dim)))
        coded = len(coded_columns(named, dim))
        reach, ceiling, step = reader.array("<f4", 3).tolist()
        _require(reach > 0 and ceiling > 0 and 0 < step < 1)
        theta, centres, scales = (reader.array("<f4", count) for count in (dim, coded, coded))
        mixing = np.zeros((coded, coded))
        mixing[np.triu_indices(coded)] = reader.array("<f2", coded * (coded + 1) // 2)
        offsets = reader.array("i1", len(dummies) * coded).reshape(len(dummies), coded) * OFFSET_STEP
        frame = Frame(named, centres, scales, mixing, offsets)
        asked = tuple(_read_question(reader, frame, favoured) for _ in range(questions))
        _require(reader.place == len(data))
        return cls(theta, frame, reach, ceiling, step, favoured, asked)


def _read_question(reader: "_Reader", frame: Frame, favoured: int) -> Question:
    subject, mask, first, last, start, width, stages, rungs = reader.fields(_QUESTION)
    _require(subject < len(Subject) and mask < 2 ** len(frame.named) and 0 < rungs <= MOST_RUNGS)
    factors = tuple(factor for factor in range(len(frame.named)) if mask >> factor & 1)
    lengths, axes = reader.array("<f2", rungs), reader.array("<u2", rungs).astype(np.intp)
    question = Question(
        Subject(subject), factors, range(first, last + 1), start, width, stages, lengths, axes
    )
    _require(
        bool(np.all(np.diff(lengths, prepend=0) > 0)) and favoured <= axes.min() <= axes.max() <= MOST_AXES
    )
    words = favoured + math.prod(frame.cells(factors)) * int(question.first_words[-1])
    _require(first <= last and width <= MOST_WIDTH and words <= 2**width and question.bits.stop <= MAX_BITS)
    _require(question.subject in (Subject.RESIDUAL, Subject.WEIGHT) or len(frame.centres) > 0)
    return question


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.place = data, 0

    def fields(self, layout: struct.Struct) -> tuple[int, ...]:
        return layout.unpack(self._take(layout.size))

    def array(self, kind: str, count: int) -> NDArray[np.float64]:
        values = np.frombuffer(self._take(count * np.dtype(kind).itemsize), kind)
        _require(bool(np.isfinite(values).all()))
        return values.astype(np.float64)

    def _take(self, size: int) -> bytes:
        self.place += size
        _require(self.place <= len(self._data))
        return self._data[self.place - size : self.place]


def _require(condition: bool) -> None:
    if not condition:
        raise ProtocolError("The coordinator's plan is malformed.")
