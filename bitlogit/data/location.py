"""Roughly where a variable's values lie: what each site says, and the centre, scale and knots that follow.

Medians stand in for means, so that a few far values can't push the ordinary ones out of float32's reach.
Whatever leaves a site is rounded on the scale of the variable's spread there.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.formula import Expression
from bitlogit.data.model_spec import power_of_two
from bitlogit.data.readers.spelling import quoted
from bitlogit.errors import InputError

GLANCE_ROWS = 1024
"""Enough to place a median within a twentieth of the spread."""
CENTRE_STEPS = 2
QUANTILE_STEPS = 8
"""A site's median, and each of its quantiles, is a multiple of the spread over these."""
FARTHEST = 2.0**120
"""Scales from a centre. Float32 ends at 2^128."""
MOST_QUANTILES = 20
GROUP_ROWS = 10
"""Each quantile is the mean of the middle half of a group of at least this many rows, so no row's value."""
OUTER_KNOTS = (0.05, 0.95)
"""The quantiles that Harrell's Regression Modeling Strategies gives for four or five knots."""


@dataclass(frozen=True)
class Location:
    centre: float
    spread: float  # a power of two, or 0 if every row has the centre's value
    quantiles: tuple[float, ...] = ()  # at the middles of equal shares of the rows; only for a spline


def locate(glance: Floats, everything: Iterable[Floats], largest: float, for_spline: bool) -> Location:
    """`glance` is an even sample of the values. `everything` is read only if those are all alike."""
    ordered = np.sort(glance.astype(np.float64))
    median = float(ordered[len(ordered) // 2])
    distances = np.abs(ordered[ordered != median] - median)
    for values in () if len(distances) else everything:
        if len(distances := np.abs(values[values != median].astype(np.float64) - median)):
            break
    if not len(distances):
        return Location(median, 0.0, (median,) * for_spline)
    typical = float(np.sort(distances)[(len(distances) - 1) // 2])
    spread = power_of_two(max(typical, largest / FARTHEST, 1 / FARTHEST**2))
    groups = (
        np.array_split(ordered, max(min(len(ordered) // GROUP_ROWS, MOST_QUANTILES), 1)) if for_spline else []
    )
    means = [float(group[len(group) // 4 : len(group) - len(group) // 4].mean()) for group in groups]
    quantiles = tuple(_rounded(mean, spread / QUANTILE_STEPS) for mean in means)
    return Location(_rounded(median, spread / CENTRE_STEPS), spread, quantiles)


def pool_locations(locations: Sequence[Location], rows: Sequence[int]) -> Location:
    """The centre is round, so that whole numbers stay exact in float32."""
    centres, spreads = np.array([(own.centre, own.spread) for own in locations]).T
    weights = np.array(rows, np.float64)
    centre = _median(centres, weights)
    reaches = np.hypot(spreads, centres - centre)
    if not reaches.any():
        return Location(centre, 0.0)
    typical = _median(reaches[reaches > 0], weights[reaches > 0])
    spread = power_of_two(max(typical, float(spreads.max()) / FARTHEST, float(reaches.max()) / FARTHEST))
    # With no offset to take off, zeros stay zeros, and a 0/1 column is a dummy like any other.
    return Location(_rounded(centre, spread / CENTRE_STEPS) if abs(centre) > spread else 0.0, spread)


def choose_knots(spline: Expression, locations: Sequence[Location], rows: Sequence[int]) -> tuple[float, ...]:
    """All of a spline's knots. Those that the user left open stand at evenly spaced quantiles."""
    if spline.boundary and len(spline.knots) == spline.df - 1:
        return (spline.boundary[0], *spline.knots, spline.boundary[1])
    points = np.concatenate([own.quantiles for own in locations])
    weights = np.concatenate(
        [np.full(len(own.quantiles), n / len(own.quantiles)) for own, n in zip(locations, rows, strict=True)]
    )
    values, which = np.unique(points, return_inverse=True)
    shares = np.bincount(which, weights) / weights.sum()
    spread = pool_locations(locations, rows).spread or 1.0
    digits = -math.floor(math.log10(spread / QUANTILE_STEPS))
    found = np.interp(np.linspace(*OUTER_KNOTS, spline.df + 1), shares.cumsum() - shares / 2, values)
    low, *inner, high = (round(value, digits) + 0.0 for value in found.tolist())
    if spline.knots:
        inner = list(spline.knots)
        low = low if low < inner[0] else inner[0] - spread
        high = high if high > inner[-1] else inner[-1] + spread
    low, high = spline.boundary or (low, high)
    knots = (low, *inner, high)
    if not (np.diff(knots) > 0).all():
        raise InputError(
            f"The term {quoted(spline.name)} needs {len(knots)} different knots, but the rows are too few or "
            "too much alike to place them. Lower its df, or give knots=[...]."
        )
    return knots


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values, kind="stable")
    return float(values[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)])


def _rounded(value: float, step: float) -> float:
    return round(value / step) * step
