"""Which counts of a table to hide, so that no small one is shown or can be had by subtraction."""

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Integers

Flags = NDArray[np.bool_]


def is_small(counts: Integers | int, floor: int) -> Flags:
    return (np.asarray(counts) > 0) & (np.asarray(counts) < floor)


def hidden_cells(counts: Integers, floor: int) -> tuple[Flags, Flags]:
    """For (levels, classes) counts whose class totals are known: the levels whose total is hidden, and the
    levels whose split by class is."""
    totals = _hide(counts.sum(axis=1, keepdims=True), floor, np.zeros(len(counts), bool))
    return totals, _hide(counts, floor, totals)


def _hide(counts: Integers, floor: int, hidden: Flags) -> Flags:
    """Beside a small count, a large one of its class is hidden too: the least, as that costs the least."""
    hidden = hidden | is_small(counts, floor).any(axis=1)
    for column in counts.T:
        large = column >= floor
        if is_small(column, floor).any() and not (large & hidden).any():
            hidden |= (
                np.arange(len(column)) == np.where(large, column, np.inf).argmin() if large.any() else True
            )
    return hidden
