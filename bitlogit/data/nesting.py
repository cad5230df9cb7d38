"""Whether two results may be compared by their likelihoods. It needs no row, and no word with any site."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.data.model_spec import ModelSpec, Variable
from bitlogit.data.readers.numerals import parse_number
from bitlogit.data.readers.spelling import key
from bitlogit.data.sample import COLUMN_DIGEST_BYTES
from bitlogit.data.saved import saved_model
from bitlogit.randomness import Stream

ROWS_A_COLUMN = 12
"""Enough that nearly every cell of an interaction has a row."""
TOLERANCE = 1e-7
"""What is left of a column of length 1 that lies in a span: rounding, magnified by the span's condition."""


def same_rows(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Each site gave a digest of which rows it fitted, and of their labels, weights and trials."""
    first, second = (
        sorted((site["rows"], site.get("rows_digest") or "") for site in result["sites"] if site["rows"])
        for result in (one, other)
    )
    return first == second and all(digest for _, digest in first)


def changed_columns(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """Of two fits of the same rows, the shared columns whose values differ at some site."""
    first, second = _column_digests(one), _column_digests(other)
    return [name for column, (name, own) in first.items() if second.get(column, (name, own))[1] != own]


def _column_digests(result: Mapping[str, Any]) -> dict[tuple[str, bool, int], tuple[str, list[str]]]:
    """Each column's name and the sites' digests. Those of numbers and of levels can't be compared."""
    saved = saved_model(result)
    columns = sorted({key(variable.column): variable for variable in saved.model.variables}.items())
    if offset := saved.selection.offset:
        columns.append((key(offset), Variable.numeric(offset, 0, 1)))
    sites = [digest for site in result["sites"] if (digest := site.get("columns_digest"))]
    width = 2 * COLUMN_DIGEST_BYTES
    return {
        (name, bool(variable.levels), len(sites)): (
            variable.column,
            sorted(site[place * width :][:width] for site in sites),
        )
        for place, (name, variable) in enumerate(columns)
    }


def is_nested(small: Mapping[str, Any], large: Mapping[str, Any]) -> bool:
    """Whether the larger model can give every logit that the smaller can, as ns(x) can those of x.

    Both are laid out on the same made-up rows, on which one matrix must lie in the span of the other.
    """
    inner, outer = saved_model(small), saved_model(large)
    offsets = [saved.selection.offset for saved in (inner, outer)]
    variables = [*inner.model.variables, *outer.model.variables]
    variables += [Variable.numeric(name, 0, 1) for name in offsets if name]
    rows = ROWS_A_COLUMN * (inner.model.dim + outer.model.dim)
    columns = {
        name: _made_up([variable for variable in variables if key(variable.column) == name], rows)
        for name in {key(variable.column) for variable in variables}
    }
    with np.errstate(all="ignore"):
        wanted, given = (_matrix(saved.model, columns, rows) for saved in (inner, outer))
    own, other = (_numbers(columns[key(name)]) if name else np.zeros(rows) for name in offsets)
    wanted = np.column_stack([wanted, own - other])
    usable = np.isfinite(wanted).all(axis=1) & np.isfinite(given).all(axis=1)
    wanted, given = (_unit_columns(part[usable]) for part in (wanted, given))
    left = wanted - given @ np.linalg.lstsq(given, wanted)[0]
    same_label = key(inner.selection.label) == key(outer.selection.label)
    return bool(same_label and usable.any() and np.linalg.norm(left, axis=0).max() < TOLERANCE)


def _unit_columns(matrix: Floats) -> Floats:
    lengths = np.linalg.norm(matrix, axis=0)
    units: Floats = matrix / np.where(lengths > 0, lengths, 1)
    return units


def _numbers(cells: NDArray[Any]) -> Floats:
    """The other model may take these numbers as levels."""
    numbers = [parse_number(cell, None) for cell in cells] if cells.dtype == object else cells
    return np.array(numbers, np.float64)


def _made_up(variables: list[Variable], rows: int) -> NDArray[Any]:
    """Cells of the column that these variables read: its levels, or numbers of the sizes that they expect."""
    draws = Stream(0, "nesting", key(variables[0].column)).uniform(2 * rows).reshape(2, rows)
    if levels := next((variable.levels for variable in variables if variable.levels), ()):
        return np.array([levels[int(draw * len(levels))] for draw in draws[0]], object)
    ends = np.array([_reach(variable) for variable in variables])[(draws[0] * len(variables)).astype(np.intp)]
    cells: Floats = ends[:, 0] + draws[1] * (ends[:, 1] - ends[:, 0])
    return cells


def _reach(variable: Variable) -> tuple[float, float]:
    """Two values of the column, between which the variable runs a little past its usual range."""
    low, high = variable.knots[:: len(variable.knots) - 1] if variable.knots else (variable.centre,) * 2
    ends = np.array([low - 2 * variable.scale, high + 2 * variable.scale])
    for step in reversed(variable.steps):
        match step.kind:
            case "add":
                ends = ends - step.number
            case "multiply":
                ends = ends / step.number
            case "power":
                ends = np.abs(ends).clip(np.abs(ends).max() / 8) ** (1 / step.number) * [0.5, 1]
            case "log":
                ends = np.exp(ends)
    return float(ends[0]), float(ends[1])


def _matrix(model: ModelSpec, columns: Mapping[str, NDArray[Any]], rows: int) -> Floats:
    if not model.variables:
        return np.ones((rows, 1))
    values = []
    for variable in model.variables:
        cells = columns[key(variable.column)]
        if variable.levels:
            places = {key(level): place for place, level in enumerate(variable.levels)}
            places |= {level: place for place, level in enumerate(variable.levels)}
            cells = np.array([places.get(cell, places.get(key(cell), 0)) for cell in cells], np.int16)
        values.append(cells if variable.levels else _numbers(cells))
    return model.expand(values).dense(np.float64)
