"""Which of a label's values is the positive one."""

from collections.abc import Iterable, Sequence

from bitlogit.data.readers.numerals import parse_number
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.errors import InputError

TRUTH = {
    **dict.fromkeys(["1", "yes", "y", "true", "t"], True),
    **dict.fromkeys(["0", "-1", "no", "n", "false", "f"], False),
}


def label_key(value: str) -> str:
    """Equal for two spellings of one value, such as Yes and yes, or +1 and 1.0."""
    number = parse_number(value, None)
    return key(value) if number is None else repr(number + 0.0).removesuffix(".0")


def is_positive(value: str, positive: str | None) -> bool:
    """`positive` is the user's choice, if any. A site can tell alone, so its values needn't leave it."""
    own = label_key(value)
    return TRUTH.get(own, False) if positive is None else own == label_key(positive)


def places_among(cells: Iterable[str], values: Sequence[str]) -> list[int]:
    """Each cell's place among values that a person has listed, or −1. 2.0 is 2, and true is also 1."""
    places = {label_key(value): place for place, value in enumerate(values)}
    places = {"true": places.get("1", -1), "false": places.get("0", -1)} | places
    exact = {value: place for place, value in enumerate(values)}
    return [exact.get(cell, places.get(label_key(cell), -1)) for cell in cells]


def distinct_values(values: Sequence[str]) -> list[str]:
    """The first spelling of each value."""
    return sorted({label_key(value): value for value in reversed(values)}.values())


def is_binary(sites: Iterable[Sequence[str]], positive: str | None) -> bool:
    """Whether `is_positive` splits the sites' values with no guess. One may say 0/1, and another ±1."""
    keys = [set(map(label_key, values)) for values in sites]
    if positive is None:
        return all(own <= TRUTH.keys() and not {"0", "-1"} <= own for own in keys)
    chosen = label_key(positive)
    others = [own - {chosen} for own in keys]
    negatives = set[str]().union(*others)
    opposite = chosen in TRUTH and all(TRUTH.get(value) is (not TRUTH[chosen]) for value in negatives)
    return all(len(own) <= 1 for own in others) and (len(negatives) <= 1 or opposite)


def choose_positive(label: str, sites: Sequence[Sequence[str]], positive: str | None) -> str:
    """The positive one among all the sites' values, if they make two classes."""
    values = distinct_values([value for own in sites for value in own])
    found = f"The label {quoted(label)} has the values {listed(values)}"
    chosen, binary = [value for value in values if is_positive(value, positive)], is_binary(sites, positive)
    if binary and 0 < len(chosen) < len(values):
        return chosen[0]
    if len(values) == 1 or (binary and positive is None):
        raise InputError(
            f"The label {quoted(label)} is {' or '.join(map(quoted, values))} in every complete row. "
            "A fit needs two classes."
        )
    if len(values) > 2:
        raise InputError(f"{found}, but must have two. Recode it, or choose another `label`.")
    if positive is None:
        raise InputError(f"{found}. Pass `positive` with the one whose probability is wanted.")
    raise InputError(f"{found}, and `positive={quoted(positive)}` doesn't single out one. Pass one of them.")
