"""Sites that code one column differently: 0/1 beside 1/2, M/F beside male/female, or kg beside lb.

Sites may differ a great deal for honest reasons, so a difference counts only if it has the shape of a
recoding, and only if no chain of similar sites leads from one side to the other, as it does under a drift.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from bitlogit.caching import cached_property
from bitlogit.data.checks.names import suggests_tally, suggests_time, words
from bitlogit.data.checks.rows import Rows
from bitlogit.data.labels import TRUTH
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.spelling import key, listed

LOOKED_AT = 1024
FEWEST_ROWS = 20
CODES = range(-1, 11)
"""Larger numbers among codes, such as 99, stand for an unknown value. So do 9 and 10 if there is no 8."""
COMMON = 0.05
"""Beside two codes that each have this share of the rows, others that together have less are left out."""
STEPS = 4
"""A spread is rounded to this many steps in a doubling, and a mean to this many in a spread."""
FAR = 5
"""Values this many median deviations from the median, such as 999 for unknown, are left out of both."""
FEW_LEVELS = 6
PAIRS = [{"yes", "no"}, {"y", "n"}, {"true", "false"}, {"m", "f"}, {"male", "female"}]
"""A site that has one of a pair, and another word in the other's place, has translated it."""
OTHER_SIDE = {((0, 1), (2,)), ((1, 2), (0,))}
"""Two codes, and the only code of a site that has numbered them otherwise, such as a women's hospital."""
RECODED = "which looks like another coding"
OLDEST = 110
NUMBERINGS = (r"[ivx]+[abc]?", r"\d{3}[\w-]*|[a-z]{1,2}\d\w*( \w+)?")
"""Roman numerals and postcodes. Two sites that both use one of these differ only in their rows."""

Packed = int | tuple[Annotated[int, Meta(gt=-400 * STEPS, lt=400 * STEPS)], int]
"""A `Coding` as it travels: a bit for each of its codes, or its size."""


@dataclass(frozen=True)
class Coding:
    """All that a site says of how it codes a column of numbers. It may be nothing."""

    codes: tuple[int, ...] = ()  # its values, if they are a few small whole numbers
    size: tuple[int, int] | None = None  # otherwise its spread and its mean, in steps

    @property
    def varies(self) -> bool:
        return bool(self.size) or len(self.codes) > 1

    @cached_property
    def spread(self) -> float:
        return 2 ** (self.size[0] / STEPS) if self.size else float(np.std(self.codes))

    @cached_property
    def mean(self) -> float:
        return self.size[1] / STEPS * self.spread if self.size else float(np.mean(self.codes))

    def packed(self) -> Packed:
        return self.size or sum(1 << CODES.index(code) for code in self.codes)

    @classmethod
    def unpacked(cls, packed: Packed) -> Self:
        if isinstance(packed, int):
            return cls(tuple(code for place, code in enumerate(CODES) if packed >> place & 1))
        return cls(size=packed)


AtSite = tuple[Coding, Sequence[str]]
"""A column at one site: the coding of its numbers, or its levels."""


def describe(rows: Rows, features: Sequence[Column], min_cell: int) -> list[Packed]:
    numeric, span = [column for column in features if not column.is_text], rows.spread(LOOKED_AT)
    ordered = np.sort(
        np.ascontiguousarray(rows.select(rows.table.numbers(numeric, span), span).T, np.float64)
    )
    found = dict(zip(numeric, _codings(ordered, min_cell), strict=True))
    return [found.get(column, Coding()).packed() for column in features]


def difference(name: str, sites: Mapping[str, AtSite]) -> str:
    """How two of the sites differ, if they fall into groups that code the column differently."""
    apart = {site: own for site, own in sites.items() if own[0].varies or len(own[1]) > 1}
    if not apart:
        return ""
    first = next(iter(apart))
    if len({own[0] for own in apart.values()}) == 1 and not (suggests_tally(name) or suggests_time(name)):
        codes = sites[first][0].codes
        for site in (site for site, own in sites.items() if (codes, own[0].codes) in OTHER_SIDE):
            lone = sites[site][0].codes[0]
            return f"is {codes[0]}/{codes[1]} at {first}, but always {lone} at {site}, {RECODED}"
    reached = [apart.pop(first)]
    for own in reached:
        reached += [apart.pop(site) for site in list(apart) if not _contrast(name, own, apart[site])]
    for other in apart:
        here, there, verdict = _contrast(name, sites[first], sites[other])
        return f"{here} at {first}, but {there} at {other}, {verdict}"
    return ""


def _codings(ordered: NDArray[Any], min_cell: int) -> Iterator[Coding]:
    """From each column's values in order. None of it is a value that fewer than `min_cell` rows share."""
    fewest, count = max(min_cell, 3), ordered.shape[1]
    are_whole, are_enough = (ordered == np.rint(ordered)).all(axis=1), count >= max(FEWEST_ROWS, 2 * min_cell)
    sizes = _usual_sizes(ordered) if are_enough else [Coding()] * len(ordered)
    for values, is_whole, size in zip(ordered, are_whole, sizes, strict=True):
        if is_whole and (codes := _codes(values, fewest)):
            yield Coding(codes=codes)
        else:
            yield (_two_values(values, fewest) if are_enough else None) or size


def _two_values(ordered: NDArray[Any], fewest: int) -> Coding | None:
    """As the codes 0/100 or 10/20 would be."""
    low, high, lows = ordered[0], ordered[-1], bisect_right(ordered, ordered[0])
    is_pair = fewest <= lows <= len(ordered) - fewest and ordered[lows] == high >= low + 1 >= 1
    return _sized((high - low) / 2, (high + low) / 2) if is_pair else None


def _usual_sizes(ordered: NDArray[Any]) -> list[Coding]:
    """Of all the columns at once, since threads would queue for Python's lock between small steps."""
    middle = ordered.shape[1] // 2
    offsets = ordered - ordered[:, middle, None]
    usual = np.abs(offsets) <= FAR * np.sort(np.abs(offsets))[:, middle, None]
    spreads, means = offsets.std(axis=1, where=usual), ordered[:, middle] + offsets.mean(axis=1, where=usual)
    steps = np.count_nonzero((np.diff(offsets) != 0) & usual[:, 1:] & usual[:, :-1], axis=1)
    # A column that is about half one value or more has no spread to speak of.
    varies = (usual.mean(axis=1) >= 0.6) & (steps >= 2) & (spreads > 1e-100)
    return [_sized(*size) if own else Coding() for own, *size in zip(varies, spreads, means, strict=True)]


def _sized(spread: float, mean: float) -> Coding:
    steps = round(STEPS * math.log2(spread))
    return Coding(size=(steps, round(STEPS * float(mean) / 2 ** (steps / STEPS))))


def _codes(ordered: NDArray[Any], fewest: int) -> tuple[int, ...]:
    codes = ordered[(ordered >= CODES[0]) & (ordered <= (CODES[-1] if 8 in ordered else 8))]
    if len(codes) <= 0.75 * len(ordered):
        return ()
    values, counts = np.unique(codes, return_counts=True)
    if values[-1] + 1 in ordered:  # a count, whose tail goes on
        return ()
    is_common = counts >= COMMON * len(ordered)
    if np.count_nonzero(is_common) == 2 and counts[~is_common].sum() < COMMON * len(ordered):
        values, counts = values[is_common], counts[is_common]
    is_telling = len(values) > 1 or counts[0] == len(ordered)
    return tuple(map(int, values)) if is_telling and counts.min() >= fewest else ()


def _contrast(name: str, one: AtSite, other: AtSite) -> tuple[str, ...]:
    """Words for the column at each site and for their difference, or none if they may be alike."""
    (here, own_levels), (there, other_levels) = one, other
    if own_levels or other_levels:
        renamed = _are_renamed(name, set(map(key, own_levels)), set(map(key, other_levels)))
        return (f"has the levels {listed(own_levels)}", listed(other_levels), RECODED) if renamed else ()
    if suggests_tally(name) or ("age" in words(name) and _is_in_years(here) and _is_in_years(there)):
        return ()
    if here.codes and there.codes:
        own, theirs = ("/".join(map(str, coding.codes)) for coding in (here, there))
        return (f"is {own}", theirs, RECODED) if _are_shifted(here.codes, there.codes) else ()
    if _are_rescaled(here, there):
        return f"is about {here.mean:.2g}", f"about {there.mean:.2g}", "which looks like another unit"
    return ()


def _is_in_years(age: Coding) -> bool:
    return age.size is not None and age.spread / 2 < age.mean < OLDEST and age.mean > 1


def _are_shifted(codes: tuple[int, ...], others: tuple[int, ...]) -> bool:
    if len(codes) != len(others) or codes == others:
        return False
    shifts = set(np.subtract(codes, others).tolist())
    other_yes = len(codes) == 2 and codes[0] == others[0] == 0 and 1 in (codes[1], others[1])
    return other_yes or shifts in ({1}, {-1}) or {codes, others} < {(0, 1), (1, 2), (-1, 1)}


def _are_rescaled(one: Coding, other: Coding) -> bool:
    small, large = sorted((one, other), key=lambda coding: math.hypot(coding.mean, coding.spread))
    ratio = math.hypot(large.mean, large.spread) / math.hypot(small.mean, small.spread)
    spreads = large.spread / small.spread
    distance = abs(large.mean - small.mean) / math.hypot(large.spread, small.spread)
    # A change of unit multiplies the mean and the spread alike, where a change of population seldom does.
    in_step = small.mean * large.mean > 0 and abs(math.log2(ratio / spreads)) < 0.6
    fahrenheit = abs(1.8 * small.mean + 32 - large.mean) < 2 * large.spread and 1.4 < spreads < 2.3
    off_centre = abs(small.mean) > small.spread / 2
    return (
        (ratio > 50 and spreads > 25)
        or (in_step and ((ratio > 8 and off_centre) or (ratio > 1.5 and distance > 2)))
        or (fahrenheit and distance > 3)
        or (ratio > 10 and spreads > 3 and distance > 4)  # standardised at one site
        or (ratio > 20 and distance > 50)  # an age beside a year of birth
    )


def _are_renamed(name: str, levels: set[str], others: set[str]) -> bool:
    own, theirs = levels - others, others - levels
    if not own or not theirs or suggests_time(name):
        return False
    if (levels | others) <= set(map(str, CODES)):
        return _are_shifted(tuple(sorted(map(int, levels))), tuple(sorted(map(int, others))))
    if any(all(re.fullmatch(pattern, level) for level in levels | others) for pattern in NUMBERINGS):
        return False
    if not levels & others and max(len(levels), len(others)) <= FEW_LEVELS:
        return True
    shared = levels & others
    if (
        len(own) == len(theirs) == 1
        and len(shared) <= 2
        and any({word, lone} in PAIRS for word, lone in product(shared, own | theirs))
    ):
        return True
    short = min(own, theirs, key=len)
    if max(len(own), len(theirs)) > FEW_LEVELS:
        return False
    twins = {level for pair in product(own, theirs) if _are_synonyms(*pair) for level in pair}
    return short <= twins


def _are_synonyms(level: str, other: str) -> bool:
    """As M and male are, or non-smoker and "non smoker", or yes and true."""
    short, long = sorted(
        (re.sub(r"(?<=[^\W\d])[-_ ](?=[^\W\d])", "", text) for text in (level, other)), key=len
    )
    abbreviated = short.isalpha() and long.isalpha() and long.startswith(short) and len(long) > len(short) + 1
    return short == long or abbreviated or TRUTH.get(short, 0) is TRUTH.get(long)
