"""Array types, and the logistic function."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Bits = NDArray[np.uint8]
"""One bit, 0 or 1, in each entry."""


def sigmoid(logits: Floats) -> Floats:
    """1 / (1 + exp(−t)) in the input's precision. SciPy has one, but nodes can't afford its import."""
    with np.errstate(over="ignore"):
        odds_against: Floats = np.exp(-logits)
    return 1 / (1 + odds_against)


def sum_of_rows(weights: Floats, matrix: Floats) -> Floats:
    """weights @ matrix. `@` holds Python's lock when its result is small, and `dot` copies a strided view."""
    total: Floats = np.dot(weights, matrix) if matrix.flags.forc else weights @ matrix
    return total
