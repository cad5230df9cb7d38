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


def keep_freed_memory() -> None:
    """Spare each block's temporary arrays being mapped and faulted in anew, which triples the time to decode.

    glibc returns a freed allocation of this size to the system, and from then on keeps smaller ones.
    """
    np.empty(2**24, np.uint8)
