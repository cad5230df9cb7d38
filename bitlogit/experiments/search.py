"""The least of some values that is enough, when trying one is slow."""

import bisect
from collections.abc import Callable, Sequence


def least_enough(
    values: Sequence[int], strain: Callable[[int], float], scarcity: Callable[[int], float], slack: float = 0
) -> int | None:
    """The first of the rising `values` with a strain of at most 1, or None if the last has more.

    Strain should be roughly linear in `scarcity`, which falls, as 1/n does. Then interpolation needs few
    tries. A value whose strain is within `slack` of 1 ends the search.
    """
    low, high = -1, len(values) - 1  # `low` is too little, and `high` is enough
    tried = [(scarcity(values[high]), strain(values[high]))]
    if not tried[0][1] <= 1:
        return None
    while high - low > 1:
        guess = (low + high) // 2
        if len(tried) % 4 != 1 and tried[-1][1] != tried[-2][1]:  # some halving bounds the worst case
            (before, strain_before), (last, strain_last) = tried[-2:]
            aim = last + (1 - strain_last) * (before - last) / (strain_before - strain_last)
            guess = bisect.bisect_left(values, -aim, key=lambda value: -scarcity(value))
        guess = min(max(guess, low + 1), high - 1)
        tried.append((scarcity(values[guess]), strain(values[guess])))
        if 1 - slack <= tried[-1][1] <= 1:
            return values[guess]
        low, high = (low, guess) if tried[-1][1] <= 1 else (guess, high)
    return values[high]


def round_numbers(least: int, most: int, digits: int) -> list[int]:
    """The two ends, and the numbers between them that have so many significant digits."""
    numbers = {head * 10**power for head in range(1, 10**digits) for power in range(len(str(most)))}
    return sorted({least, most} | {number for number in numbers if least < number < most})
