"""The label-free sums that `score` needs over real rows: a site's, or the reference's."""

from collections.abc import Iterable

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.schemes.score.messages import logits_of
from bitlogit.schemes.score.parts import Probe

MANY_VALUES = -1


def column_sums(blocks: Iterable[Floats]) -> tuple[Floats, Floats]:
    """Σx² and Σx⁴ (2, dim); and the gap between each column's two values, which is 0 if it is constant."""
    ends: list[Floats] = []
    powers, is_many = [], np.zeros(1, bool)
    for block in blocks:
        squares = np.square(block, dtype=float)
        powers.append([np.ones(len(block)) @ squares, np.einsum("ij,ij->j", squares, squares)])
        if not (ends and is_many[1:].all()):  # the first column may be the intercept
            ends += [block.min(axis=0), block.max(axis=0)]
            is_many = is_many | ((block > ends[-2]) & (block < ends[-1])).any(axis=0)
    least, most = np.min(ends, axis=0), np.max(ends, axis=0)
    is_many = is_many | ((ends > least) & (ends < most)).any(axis=0)
    return np.sum(powers, axis=0), np.where(is_many, MANY_VALUES, most - least)


def ranges_and_gaps(powers: Floats, gaps: Floats, factors: tuple[range, ...]) -> tuple[Floats, Floats]:
    """From `column_sums`: the powers added up over the sites, and a row of gaps for each site."""
    ranges = np.sqrt(powers[1] / np.maximum(powers[0], 1e-30))
    gap = gaps.max(axis=0) * (gaps != MANY_VALUES).all(axis=0)
    for factor in factors:
        ranges[factor.start : factor.stop] = gap[factor.start : factor.stop] = 1
    return ranges, gap


def correction(features: Floats, theta: Floats, earlier: Floats) -> Floats:
    """Σ (p(θ) − p(earlier))·x."""
    change: Floats = (sigmoid(logits_of(features, theta)) - sigmoid(logits_of(features, earlier))) @ features
    return change


def probe_sums(features: Floats, theta: Floats, steps: Floats) -> Floats:
    """(4, steps): Σ |p(θ ± s) − p(θ)|·|x·s| for each sign, then Σ (x·s)⁴ and Σ (x·s)⁶."""
    logits, moves = logits_of(features, theta)[:, None], logits_of(features, steps.T)
    rises = [
        sign * np.einsum("ij,ij->j", sigmoid(logits + sign * moves) - sigmoid(logits), moves)
        for sign in (1, -1)
    ]
    squares = np.square(moves, dtype=float)
    fourth = squares * squares
    return np.array([*rises, fourth.sum(axis=0), np.einsum("ij,ij->j", fourth, squares)])


def probe_of(sums: Floats) -> Probe:
    """From `probe_sums`. Such high powers see only the farthest rows, however few or many they are."""
    squares = (sums[3] + 1e-300) / (sums[2] + 1e-200)
    return Probe(sums[:2], np.sqrt(squares), sums[2] / squares**2)
