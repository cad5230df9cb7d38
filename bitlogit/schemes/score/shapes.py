"""How far a column's coefficient moves the logits of the rows where the column is extreme.

A rare 0/1 column is standardised like any number, yet it behaves like a rare level, and needs the same care.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.schemes.hessian import logistic_weights

TWO_VALUED = 0.9
"""(skewness² + 1) / kurtosis is 1 for a column with two values, and less for any other.
It shows whether sites with two values each have the same two."""
SPIKED_KURTOSIS = 20


@dataclass(frozen=True)
class Shapes:
    ranges: Floats  # (dim,) √(E x⁴ / E x²) about the mean: the size of the values that carry the variance
    gaps: Floats  # (dim,) between a column's two values; 0 if it has more
    spiked: NDArray[np.bool_]  # (dim,) a few far values, much alike, carry nearly all the variance

    @classmethod
    def of(cls, powers: Floats, factors: tuple[range, ...]) -> "Shapes":
        """From `power_sums` over all the rows, divided by their number. They may be rough."""
        mean, second, third, fourth, many = powers
        variance = np.maximum(second - mean**2, 0)
        fourth = np.maximum(fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4, 0)
        third = third - 3 * mean * second + 2 * mean**3
        varies, variance = variance > 0.01, np.maximum(variance, 0.01)
        nearly = varies & (third**2 + variance**3 > TWO_VALUED * variance * fourth)
        ranges = np.sqrt(fourth / variance) * varies
        gaps = np.sqrt((third / variance) ** 2 + 4 * variance) * (nearly & (many == 0))
        for factor in factors:
            ranges[factor.start : factor.stop] = gaps[factor.start : factor.stop] = 1
        return cls(ranges, gaps, nearly & (gaps == 0) & (fourth > SPIKED_KURTOSIS * variance**2))


def level_markers(factors: tuple[range, ...], dim: int) -> Floats:
    """Rows a with x·a equal to each column in turn, and then to 1 at each text column's baseline, else 0."""
    columns = np.eye(dim)
    return np.vstack(
        [columns, *(columns[0] - columns[factor.start : factor.stop].sum(axis=0) for factor in factors)]
    )


def third_moments(blocks: Iterable[Floats], theta: Floats, contrasts: Floats) -> Floats:
    """Σ p(1 − p)(1 − 2p)·(x·a)³ for each row a of `contrasts`: how fast the Hessian changes along it."""
    total = np.zeros(len(contrasts))
    for block in blocks:
        logits, values = block @ theta, block @ contrasts.T
        total += (logistic_weights(logits) * np.tanh(-logits / 2)) @ values**3
    return total


def power_sums(blocks: Iterable[Floats]) -> Floats:
    """(5, dim): sums of four powers, then the number of rows if the column has over two values, else 0."""
    sums, extremes, many = [], [], np.False_
    for block in blocks:
        squares = block * block
        higher = [np.einsum("ij,ij->j", squares, other) for other in (block, squares)]
        sums.append([block.sum(axis=0), squares.sum(axis=0), *higher, np.full(block.shape[1], len(block))])
        extremes += [block.min(axis=0), block.max(axis=0)]
        many |= _has_middle(block, *extremes[-2:])
    total: Floats = np.sum(sums, axis=0, dtype=float)
    total[-1] *= many | _has_middle(np.array(extremes), np.min(extremes, axis=0), np.max(extremes, axis=0))
    return total


def _has_middle(values: Floats, least: Floats, most: Floats) -> Any:
    return ((values > least) & (values < most)).any(axis=0)
