"""Columns with a large offset, measured from a nearer origin inside powers and interactions.

The cube of a year lies within a millionth of the span of its lower powers, which float32 can't hold. The cube
of (year − 2010) is far from that span, and gives the same model if the model has those lower terms too.
"""

import math
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.model_spec import ModelSpec
from bitlogit.data.readers.spelling import key

LARGE_OFFSET = 8
"""Scales from 0 to a centre. Each power loses about this factor of precision, so up to it little is lost."""

Monomial = tuple[frozenset[tuple[int, int]], frozenset[tuple[str, int]]]
"""A column of the matrix: the picks of its other variables, and its power of each column that may move."""
ONE: Monomial = (frozenset(), frozenset())


def move_origins(model: ModelSpec) -> tuple[ModelSpec, Floats]:
    """An equivalent model, and the (dim, dim) matrix that turns its coefficients into those of `model`."""
    plain = {key(item.column): item for item in model.variables if item.is_plain and not item.constant}
    far = {name: item for name, item in plain.items() if abs(item.centre) > LARGE_OFFSET * item.scale}
    origins = {name: item.centre for name, item in far.items() if _should_move(model, name)}
    change = _change(model, origins)
    assert change is not None  # each column may move alone, and so they may together
    variables = [
        replace(item, origin=origins[name], centre=0.0, scale=far[name].scale ** item.degree)
        if (name := key(item.column)) in origins and item.degree
        else item
        for item in model.variables
    ]
    return replace(model, variables=tuple(variables)), change


def _should_move(model: ModelSpec, name: str) -> bool:
    """With an intercept, a main effect's centre comes off anyway, and its numbers need no copy."""
    own = {
        n: item.degree for n, item in enumerate(model.variables) if key(item.column) == name and item.degree
    }
    in_product = max(own.values()) > 1 or any(len(term) > 1 and own.keys() & term for term in model.terms)
    return (in_product or not model.intercept) and _change(model, {name: 1.0}) is not None


def _change(model: ModelSpec, origins: dict[str, float]) -> Floats | None:
    """Each of the moved model's columns in terms of the model's own, or None if one is outside their span."""
    change = np.eye(model.dim)
    monomials = _monomials(model, set(origins)) if origins else []
    known = dict(zip(monomials, np.eye(model.dim), strict=False))
    for span in model.spans:  # a factor with all its levels stands in for the intercept
        if span.is_factor and all(part.picks.start == 0 for part in span.parts):
            known.setdefault(ONE, change[span.columns.start : span.columns.stop].sum(axis=0))

    def coordinates(monomial: Monomial) -> Floats | None:
        """A baseline's dummy is 1 less the other levels'."""
        others, powers = monomial
        baselines = (
            [] if monomial in known else [n for n, pick in others if not pick and model.variables[n].levels]
        )
        for number in sorted(baselines):
            rest, levels = others - {(number, 0)}, range(1, len(model.variables[number].levels))
            parts = [
                coordinates((picks, powers)) for picks in (rest, *(rest | {(number, k)} for k in levels))
            ]
            if len(found := [part for part in parts if part is not None]) == len(parts):
                return found[0] - sum(found[1:])
        return known.get(monomial)

    for column, (others, powers) in enumerate(monomials):
        for lower, factor in _expansion(dict(powers), origins):
            if (part := coordinates((others, lower))) is None:
                return None
            change[:, column] += factor * part
    return change


def _monomials(model: ModelSpec, moved: set[str]) -> list[Monomial]:
    monomials = [ONE] * model.intercept
    for span in model.spans:
        powers, others = Counter[str](), []
        for part in span.parts:
            variable = model.variables[part.variable]
            if variable.degree and key(variable.column) in moved:
                powers[key(variable.column)] += variable.degree
            else:
                others.append([(part.variable, pick) for pick in part.picks])
        monomials += [(frozenset(picks), frozenset(powers.items())) for picks in product(*others)]
    return monomials


def _expansion(
    powers: dict[str, int], origins: dict[str, float]
) -> list[tuple[frozenset[tuple[str, int]], float]]:
    """The lower terms of Π (x − origin)^power, with their binomial factors."""
    terms = []
    for chosen in product(*(range(power + 1) for power in powers.values())):
        lower = dict(zip(powers, chosen, strict=True))
        factor = math.prod(
            math.comb(powers[x], k) * (-origins[x]) ** (powers[x] - k) for x, k in lower.items()
        )
        terms.append((frozenset((x, k) for x, k in lower.items() if k), factor))
    return terms[:-1]
