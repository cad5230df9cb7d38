"""The jobs that Python's keywords describe. Each keyword is the option of that name on the command line."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from bitlogit.api.result import Saved, stored
from bitlogit.engine import keywords
from bitlogit.engine.job import Job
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


class ReadingOptions(Seeded, total=False):
    leave_out: Sequence[str]
    encoding: str
    decimal: str | None


class TableOptions(ReadingOptions, total=False):
    positive: str | float | None
    columns: Sequence[str] | None
    ignore: Sequence[str]
    categorical: Sequence[str]
    as_is: Sequence[str]
    allow_copies: bool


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


def fit(label: str | None, options: FitOptions) -> Job:
    named = options.get("formula") or options.get("schema")
    given = checked(options, FitOptions) | {"label": label or (None if named else "label")}
    return keywords.fit_job(given, keywords.table_spec(given))


def describe(label: str, options: TableOptions) -> Job:
    from bitlogit.engine.describe import describe_job

    return describe_job(
        keywords.table_spec(checked(options, TableOptions) | {"label": label}), options.get("seed", 0)
    )


def validate(model: Saved, options: ReadingOptions) -> Job:
    from bitlogit.engine.validate import validate_job

    given = checked(options, ReadingOptions)
    given["leave_out"] = keywords.names(given.get("leave_out", ()))
    return validate_job(stored(model), **given)


def checked(given: Mapping[str, Any], allowed: Any) -> dict[str, Any]:
    """A misspelt keyword would otherwise give another model without a word."""
    if unknown := given.keys() - allowed.__optional_keys__:
        known = ", ".join(sorted(allowed.__optional_keys__))
        raise TypeError(f"There is no keyword {min(unknown)!r}. The options are {known}.")
    return dict(given)
