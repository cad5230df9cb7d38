"""The public layout: how every site turns a row of its table into a row of the model matrix."""

import math
from dataclasses import dataclass
from typing import Any

from bitlogit.data.readers.numerals import parse_number
from bitlogit.data.readers.source import Reading
from bitlogit.data.readers.spelling import quoted
from bitlogit.data.spec import TableSpec
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_DIM

CENTRE_STEPS = 4
"""A centre is a multiple of the scale over this."""


@dataclass(frozen=True)
class Term:
    """One column of the tables: text if it has levels, and otherwise numbers."""

    name: str
    levels: tuple[str, ...] = ()  # the baseline first
    centre: float = 0.0
    scale: float = 1.0
    constant: bool = False  # in the rows that the layout came from

    @property
    def dummies(self) -> range:
        """The levels that have a column. A lone level has one, to be named as redundant like any constant."""
        return range(len(self.levels) > 1, len(self.levels))

    @property
    def names(self) -> list[str]:
        return [f"{self.name}={self.levels[level]}" for level in self.dummies] or [self.name]

    @classmethod
    def of_levels(cls, name: str, levels: list[str]) -> "Term":
        numbers = {level: number for level in levels if (number := parse_number(level, None)) is not None}
        ordered = sorted(levels)
        return cls(
            name, tuple(sorted(ordered, key=numbers.__getitem__) if len(numbers) == len(levels) else ordered)
        )

    @classmethod
    def of_numbers(cls, name: str, mean: float, deviation: float) -> "Term":
        """The scale is a power of two and the centre is round, so whole numbers stay exact in float32."""
        if not deviation:
            return cls(name, centre=mean, constant=True)
        scale = 2.0 ** round(math.log2(deviation))
        return cls(name, centre=round(mean / scale * CENTRE_STEPS) * scale / CENTRE_STEPS, scale=scale)


@dataclass(frozen=True)
class ModelSpec:
    reading: Reading
    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        require_dim({term.name: len(term.dummies) or 1 for term in self.terms})

    @property
    def names(self) -> tuple[str, ...]:
        return ("intercept", *(name for term in self.terms for name in term.names))

    def spans(self) -> list[tuple[Term, range]]:
        """Each term with its columns of the model matrix."""
        spans, start = [], 1
        for term in self.terms:
            spans.append((term, range(start, start := start + (len(term.dummies) or 1))))
        return spans


def require_dim(widths: dict[str, int]) -> None:
    """Refuse a model that is too wide, given the coefficients that each column needs at least."""
    dim = 1 + sum(widths.values())
    if dim > MAX_DIM:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The model needs {dim:,} coefficients or more, and the limit is {MAX_DIM:,}. "
            f"{quoted(widest)} takes {widths[widest]:,}. Pass `ignore={quoted(widest)}`, or `columns`."
        )


def terms_from_json(stored: list[dict[str, Any]]) -> tuple[Term, ...]:
    return tuple(
        Term(
            str(term["name"]),
            tuple(map(str, term["levels"])),
            float(term["centre"]),
            float(term["scale"]),
            bool(term["constant"]),
        )
        for term in stored
    )


def spec_from_json(stored: dict[str, Any]) -> TableSpec:
    lists: dict[str, Any] = {name: tuple(item) for name, item in stored.items() if isinstance(item, list)}
    return TableSpec(**stored | lists)
