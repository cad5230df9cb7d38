"""The public model spec: how every site turns a row of its table into a row of the model matrix.

Invariants:
- Column j of the matrix is (raw_j − centres[j]) / scales[j], where raw_j is on the files' own scale
  unless a variable has an origin.
- Without an intercept nothing is centred, and dummies never are.
- This module needs NumPy alone, since devices import it.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.data.contrasts import choose_codings
from bitlogit.data.readers.spelling import key, quoted
from bitlogit.data.transforms import MAX_KNOTS, Step, natural_spline, objection, transform
from bitlogit.errors import InputError
from bitlogit.glm.logistic import Chunk
from bitlogit.glm.matrix import Layout, ModelMatrix
from bitlogit.protocol.limits import MAX_DIM

MAX_ORDER = 6
"""Variables in one interaction."""

Values = Sequence[NDArray[Any]]
"""For each variable, (rows,) numbers of its column, or places among its levels."""


@dataclass(frozen=True)
class Variable:
    """One column as a model sees it: text if it has levels, a spline if it has knots, or else a number."""

    name: str  # such as age or log(age)
    column: str
    steps: tuple[Step, ...] = ()
    levels: tuple[str, ...] = ()  # the baseline first
    knots: tuple[float, ...] = ()  # with the outer two, after the steps
    centre: float = 0.0  # after the steps
    scale: float = 1.0
    constant: bool = False  # in the rows that the model came from
    unit: str = ""
    bounds: tuple[float, float] | None = None  # a schema's range
    origin: float = 0.0  # is taken off the column before its steps

    def __post_init__(self) -> None:
        numbers = (self.centre, self.scale, self.origin, *self.knots)
        ordered = all(low < high for low, high in pairwise(self.knots))
        sound = all(map(math.isfinite, numbers)) and self.scale > 0 and not objection(self.steps)
        if not (sound and ordered and 1 != len(self.knots) <= MAX_KNOTS and (self.degree or not self.origin)):
            raise ValueError(f"The variable {self.name!r} is malformed.")

    @property
    def is_plain(self) -> bool:
        """Whether it is a column's own numbers."""
        return not (self.levels or self.steps or self.knots or self.origin)

    @property
    def degree(self) -> int:
        """k if it is a column to the whole power k, and otherwise 0."""
        is_power = all(step.kind == "power" and step.is_polynomial for step in self.steps)
        has_degree = is_power and not self.levels and not self.knots
        return int(math.prod(step.number for step in self.steps)) if has_degree else 0

    @classmethod
    def numeric(
        cls, column: str, centre: float, scale: float, bounds: tuple[float, float] | None = None
    ) -> "Variable":
        return cls(column, column, centre=centre, scale=scale, bounds=bounds)

    @classmethod
    def categorical(cls, column: str, levels: Iterable[str]) -> "Variable":
        return cls(column, column, levels=tuple(levels))

    def transformed(self, values: Floats) -> Floats:
        return transform(values, (Step("add", -self.origin), *self.steps) if self.origin else self.steps)

    def numbers(self, values: Floats) -> Floats:
        """(rows, columns): one column, or a spline's basis."""
        values = self.transformed(values)
        return natural_spline(values, self.knots) if self.knots else values[:, None]


@dataclass(frozen=True)
class Part:
    """One variable's share in a run of columns."""

    variable: int
    picks: range  # the levels that have a dummy, or a spline's columns
    is_text: bool


@dataclass(frozen=True)
class Span:
    """A run of a term's columns: every product of one pick from each part. The last part runs fastest."""

    term: int
    parts: tuple[Part, ...]
    columns: range

    @cached_property
    def is_factor(self) -> bool:
        """Whether the columns are dummies, of which a row has at most one."""
        return all(part.is_text for part in self.parts)


@dataclass(frozen=True)
class ModelSpec:
    variables: tuple[Variable, ...]
    terms: tuple[tuple[int, ...], ...]  # the variables of each, by number; main effects come first
    intercept: bool = True

    def __post_init__(self) -> None:
        known = set(range(len(self.variables)))
        if not all(0 < len(known.intersection(term)) == len(term) <= MAX_ORDER for term in self.terms):
            raise ValueError("A term is malformed.")
        widths = Counter[str]()
        for span in self.spans:
            widths[self.term_name(span.term)] += span.columns.stop - span.columns.start
        require_dim(widths, self.intercept)

    @classmethod
    def additive(cls, variables: Iterable[Variable]) -> "ModelSpec":
        """An intercept, and a main effect for each variable."""
        variables = tuple(variables)
        return cls(variables, tuple((number,) for number in range(len(variables))))

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        text = {number for number, variable in enumerate(self.variables) if variable.levels}
        spans, start = [], int(self.intercept)
        for term, codings in enumerate(choose_codings(self.terms, text, self.intercept)):
            for coding in codings:
                used = [number for number in self.terms[term] if number in coding or number not in text]
                parts = tuple(self._part(number, coding.get(number, False)) for number in used)
                width = math.prod(len(part.picks) for part in parts)
                spans.append(Span(term, parts, range(start, start := start + width)))
        return tuple(spans)

    @property
    def dim(self) -> int:
        return self.spans[-1].columns.stop if self.spans else int(self.intercept)

    @cached_property
    def factors(self) -> tuple[range, ...]:
        return tuple(span.columns for span in self.spans if span.is_factor)

    @cached_property
    def numeric(self) -> Integers:
        """The columns that are neither the intercept nor in `factors`."""
        return np.array([j for span in self.spans if not span.is_factor for j in span.columns], np.intp)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """No two are alike: one that is taken, as by the intercept, gains a number."""
        names = ["intercept"] * self.intercept
        for span in self.spans:
            names += map(":".join, product(*map(self._pick_names, span.parts)))
        taken, seen = set(names), set()
        for column, name in enumerate(names):
            if name in seen:
                free = (new for count in range(2, MAX_DIM + 2) if (new := f"{name} ({count})") not in taken)
                names[column] = next(free)
                taken.add(names[column])
            seen.add(name)
        return tuple(names)

    @property
    def term_columns(self) -> dict[str, list[int]]:
        """By name. A term that earlier ones span has none, and is left out."""
        columns: dict[str, list[int]] = {}
        for span in self.spans:
            columns.setdefault(self.term_name(span.term), []).extend(span.columns)
        return columns

    def term_name(self, term: int) -> str:
        return ":".join(self.variables[number].name for number in self.terms[term])

    @cached_property
    def centres(self) -> Floats:
        return np.array([centre for centre, _ in self._standardisation])

    @cached_property
    def scales(self) -> Floats:
        return np.array([scale for _, scale in self._standardisation])

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.dim, self.intercept, self.numeric, self.centres, self.scales, self.factors)

    def numbers(self, values: Values, rows: int) -> Floats:
        """(rows, len(numeric)) on the files' scale."""

        @cache
        def picked(part: Part) -> NDArray[Any]:
            own = values[part.variable]
            return own == np.c_[part.picks] if part.is_text else self.variables[part.variable].numbers(own).T

        def crossed(left: Floats, right: Floats) -> Floats:
            products: Floats = np.multiply(left[:, None], right, dtype=np.float64)
            return products.reshape(len(left) * len(right), rows)

        blocks = [reduce(crossed, map(picked, span.parts)) for span in self.spans if not span.is_factor]
        return np.concatenate([np.empty((0, rows)), *blocks]).T

    def codes(self, values: Values) -> tuple[Integers, ...]:
        codes = []
        for first, *others in (span.parts for span in self.spans if span.is_factor) if self.factors else ():
            code = values[first.variable] - first.picks.start
            for part in others:
                place = values[part.variable] - part.picks.start
                code = np.where((code < 0) | (place < 0), -1, code * len(part.picks) + place)
            codes.append(code.astype(np.int16, copy=False))
        return tuple(codes)

    def expand(self, values: Values) -> ModelMatrix:
        """For a model that has a variable."""
        return ModelMatrix(self.layout, self.numbers(values, len(values[0])), self.codes(values))

    def logits(self, chunk: Chunk, estimates: Floats) -> Floats:
        """`estimates` is (dim,) on the files' scale."""
        logits: Floats = chunk.matrix.numbers @ estimates[self.numeric] + estimates[: self.intercept].sum()
        for columns, code in zip(self.factors, chunk.matrix.codes, strict=True):
            logits += np.append(estimates[columns.start : columns.stop], 0)[code]
        return logits if chunk.offsets is None else logits + chunk.offsets

    def _part(self, number: int, with_baseline: bool) -> Part:
        """A lone level keeps its dummy, to be named as redundant like any constant."""
        variable = self.variables[number]
        if not variable.levels:
            return Part(number, range(max(len(variable.knots) - 1, 1)), is_text=False)
        count = len(variable.levels)
        return Part(number, range(count > 1 and not with_baseline, count), is_text=True)

    def _pick_names(self, part: Part) -> list[str]:
        variable = self.variables[part.variable]
        if part.is_text:
            return [f"{variable.name}={variable.levels[level]}" for level in part.picks]
        return [f"{variable.name}[{pick + 1}]" for pick in part.picks] if variable.knots else [variable.name]

    @cached_property
    def _standardisation(self) -> list[tuple[float, float]]:
        pairs = [(0.0, 1.0)] * self.intercept
        for span in self.spans:
            variables = [self.variables[part.variable] for part in span.parts]
            plain = [variable for variable in variables if not variable.levels and not variable.knots]
            centred = self.intercept and len(plain) == len(variables)
            pairs += [_of_product(plain, centred)] * len(span.columns)
        return pairs


def differ_in_case_alone(levels: Collection[str]) -> bool:
    """Whether some do, as the genotypes AA and Aa do. Their spelling must then be matched exactly."""
    return len(set(map(key, levels))) < len(levels)


def _of_product(variables: list[Variable], centred: bool) -> tuple[float, float]:
    """The centre and scale of a product, as if its variables were independent."""
    centre, scale = 1.0, 0.0
    for variable in variables:
        scale = math.hypot(scale * variable.centre, centre * variable.scale, scale * variable.scale)
        centre *= variable.centre
    if centred and len(variables) == 1:
        return centre, scale
    return (centre, power_of_two(scale)) if centred else (0.0, power_of_two(math.hypot(centre, scale)))


def power_of_two(number: float) -> float:
    """The nearest one. Dividing by it is exact, so whole numbers stay whole in float32."""
    fraction, exponent = math.frexp(number)
    return math.ldexp(1, exponent - (fraction < math.sqrt(0.5)))


def require_dim(widths: Mapping[str, int], intercept: bool = True) -> None:
    """Refuse a model that is too wide, given the coefficients that each term needs at least."""
    dim = intercept + sum(widths.values())
    if dim > MAX_DIM:
        widest = max(widths, key=widths.__getitem__)
        raise InputError(
            f"The model needs {dim:,} coefficients or more, and the limit is {MAX_DIM:,}. {quoted(widest)} "
            f"takes {widths[widest]:,}. Leave it out, with `ignore`, `columns` or `formula`."
        )
