"""The keywords of the Python API. Each is the option of that name on the command line."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from bitlogit.protocol.plugins import Parameters


class Seeded(TypedDict, total=False):
    seed: int


class SchemeOptions(Seeded, total=False):
    scheme: str | None
    bits: int | None
    epsilon: float | None
    quantiser: str | None
    parameters: Parameters
    average: bool
    rows_per_message: int
    l2: float


class TableOptions(Seeded, total=False):
    positive: str | float | None
    columns: Sequence[str] | None
    ignore: Sequence[str]
    categorical: Sequence[str]
    as_is: Sequence[str]
    allow_copies: bool
    leave_out: Sequence[str]
    encoding: str
    decimal: str | None


class FitOptions(SchemeOptions, TableOptions, total=False):
    formula: str | None
    complete: Sequence[str]
    weights: str | None
    trials: str | None
    offset: str | None
    robust: bool
    cluster: str | None
    firth: bool
    reference: Any  # a path or a data frame
    schema: str | os.PathLike[str] | None


def checked(given: Mapping[str, Any], allowed: Any) -> dict[str, Any]:
    """A misspelt keyword would otherwise give another model without a word."""
    if unknown := given.keys() - allowed.__optional_keys__:
        known = ", ".join(sorted(allowed.__optional_keys__))
        raise TypeError(f"There is no keyword {min(unknown)!r}. The options are {known}.")
    return dict(given)
