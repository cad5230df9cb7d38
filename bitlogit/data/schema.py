"""A public schema: the label, and each column's range or levels. It stands in for a survey of the rows.

Devices import this module, so it needs NumPy alone.
"""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.caching import cached_property
from bitlogit.data.labels import label_key, places_among
from bitlogit.data.model_spec import ModelSpec, Variable, power_of_two
from bitlogit.data.readers.numerals import LARGEST, parse_number
from bitlogit.data.readers.spelling import key, listed, quoted, tidy
from bitlogit.errors import InputError

NUMBER_KEYS = ("range", "centre", "scale")
FARTHEST = 1e12
"""Scales from the centre to either end of a range. Squares of such values still fit in float32."""


@dataclass(frozen=True)
class Schema:
    label: str
    classes: tuple[str, str]  # negative, then positive
    variables: tuple[Variable, ...]

    @cached_property
    def model(self) -> ModelSpec:
        return ModelSpec.additive(self.variables)

    def encode(self, row: Mapping[str, object]) -> tuple[Floats, float]:
        """The row of the model matrix, and its label. Both are zero for a row that doesn't fit the schema."""
        cells = {key(str(name)): value for name, value in row.items()}
        if lacking := [
            name for name in (self.label, *(v.column for v in self.variables)) if key(name) not in cells
        ]:
            raise InputError(f"The row has no {listed(lacking)}. Give None for a value that is missing.")
        label = _place(cells[key(self.label)], self.classes)
        parts = [_entries(variable, cells[key(variable.column)]) for variable in self.variables]
        if label is None or None in parts:
            return np.zeros(self.model.dim, np.float32), 0.0
        return np.array([1, *(entry for part in parts for entry in part or ())], np.float32), float(label)

    def to_json(self) -> dict[str, Any]:
        """With the keys of the TOML."""
        columns = {
            variable.column: {"levels": list(variable.levels)}
            if variable.levels
            else {"range": list(variable.bounds or ()), "centre": variable.centre, "scale": variable.scale}
            for variable in self.variables
        }
        return {"label": self.label, "classes": list(self.classes), "columns": columns}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Schema":
        _require_keys("The schema", stored, ("label", "classes", "columns"))
        label, columns = stored.get("label"), stored.get("columns")
        if not isinstance(label, str) or not key(label):
            raise InputError('The schema names no label. Start it with a line such as label = "late".')
        classes = _levels('The schema\'s "classes"', stored.get("classes"))
        if len(classes) != 2:
            raise InputError(
                'The schema\'s "classes" must be the negative value and the positive, as in ["0", "1"].'
            )
        if not isinstance(columns, dict) or not columns:
            raise InputError(
                "The schema has no columns. List them under [columns], each with its range or levels."
            )
        names = [key(name) for name in (label, *columns)]
        if repeated := [name for name in columns if names.count(key(name)) > 1 or not key(name)]:
            raise InputError(
                f"The schema's column {quoted(repeated[0])} is the label, unnamed or repeated. Remove it."
            )
        return cls(tidy(label), (classes[0], classes[1]), tuple(_variable(*item) for item in columns.items()))


def parse_schema(text: str) -> Schema:
    try:
        return Schema.from_json(tomllib.loads(text.removeprefix("\ufeff")))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"The schema is not TOML: {error}. `bitlogit schema` drafts one.") from None


def _variable(name: str, entry: object) -> Variable:
    place = f"The schema's column {quoted(name)}"
    if not isinstance(entry, dict) or ("range" in entry) == ("levels" in entry):
        raise InputError(f'{place} needs either {{ range = [0, 100] }} or {{ levels = ["a", "b"] }}.')
    _require_keys(place, entry, ("levels",) if "levels" in entry else NUMBER_KEYS)
    if "levels" in entry:
        if len(levels := _levels(place, entry["levels"])) < 2:
            raise InputError(f"{place} needs two levels or more. Add one, or remove the column.")
        return Variable.categorical(tidy(name), levels)
    ends = entry["range"]
    if not (isinstance(ends, list) and len(ends) == 2 and all(map(_is_number, ends)) and ends[0] < ends[1]):
        raise InputError(f"{place} needs a range of two finite numbers, the lower first, as in [0, 100].")
    low, high = map(float, ends)
    centre, scale = (
        entry.get("centre", min(max(0, low), high)),
        entry.get("scale", power_of_two((high - low) / 4)),
    )
    if not (
        _is_number(centre) and _is_number(scale) and low <= centre <= high and high - low < FARTHEST * scale
    ):
        raise InputError(f"{place} needs a centre within its range, and a scale in proportion to it.")
    return Variable.numeric(tidy(name), float(centre), float(scale), (low, high))


def _levels(place: str, values: object) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(isinstance(value, str | int | float) for value in values):
        raise InputError(f'{place} must be a list of texts, as in ["no", "yes"].')
    levels = tuple(tidy(str(value)) for value in values)
    keys = list(map(label_key, levels))
    if repeated := [level for level, own in zip(levels, keys, strict=True) if keys.count(own) > 1 or not own]:
        raise InputError(f"{place} lists {listed(repeated)}, which are empty or read as one value. Keep one.")
    return levels


def _require_keys(place: str, entry: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if unknown := [name for name in entry if name not in known]:
        raise InputError(f"{place} has the key {quoted(unknown[0])}, but takes only {listed(known)}.")


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= LARGEST


def _entries(variable: Variable, value: Any) -> list[float] | None:
    if variable.levels:
        place = _place(value, variable.levels)
        return None if place is None else [float(place == level) for level in range(1, len(variable.levels))]
    try:
        number = parse_number(value, None) if isinstance(value, str) else float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    low, high = variable.bounds or (-math.inf, math.inf)
    return (
        [(number - variable.centre) / variable.scale]
        if number is not None and low <= number <= high
        else None
    )


def _place(value: object, levels: tuple[str, ...]) -> int | None:
    (place,) = places_among(["" if value is None else str(value)], levels)
    return place if place >= 0 else None
