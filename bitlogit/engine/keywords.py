"""From what a user gave, as flags or as Python keywords, to a job."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from bitlogit.data.designs import Design
from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import Job, complete_job
from bitlogit.errors import InputError
from bitlogit.schemes.options import Options

Settings = TypeVar("Settings", Options, TableSpec, Experiment, Design)


def fit_job(keywords: Mapping[str, Any], data: Experiment | TableSpec) -> Job:
    given = from_keywords(Options, keywords, scheme=keywords.get("scheme") or "")
    return complete_job(given, data, keywords.get("seed", 0))


def experiment(keywords: Mapping[str, Any]) -> Experiment:
    return from_keywords(
        Experiment, keywords, design=from_keywords(Design, keywords, name=keywords["design"])
    )


def table_spec(keywords: Mapping[str, Any]) -> TableSpec:
    """From a user's keywords, in which a list of names may be a lone one, and `schema` a path or TOML."""
    changes: dict[str, Any] = {"label": keywords.get("label") or ""}
    for name in ("columns", "ignore", "categorical", "complete", "leave_out", "as_is"):
        if keywords.get(name) is not None:
            changes[name] = names(keywords[name])
    if isinstance(complete := keywords.get("complete"), str):  # as `compare` advises it
        changes["complete"] = tuple(complete.split(","))
    if "columns" in changes and not (changes["columns"] and all(map(str.strip, changes["columns"]))):
        raise InputError("`columns` is empty, or has an empty name. Name some, or leave it out to fit all.")
    if not any(keywords.get(name) for name in ("label", "formula", "schema")):
        raise InputError("Name the column to predict with `label`, or give a `formula` or a `schema`.")
    if (positive := keywords.get("positive")) is not None:
        changes["positive"] = str(positive)
    if isinstance(reference := keywords.get("reference"), str | os.PathLike):
        changes["reference"] = str(Path(reference).absolute())
    elif reference is not None:
        from bitlogit.data.readers.memory import TableInMemory

        changes["reference"] = TableInMemory(reference)
    if (schema := keywords.get("schema")) is not None:
        changes["schema"] = schema if "\n" in str(schema) else read_text(Path(schema))
    return from_keywords(TableSpec, keywords, **changes)


def names(given: Iterable[object]) -> tuple[str, ...]:
    """A lone name is not a list of its letters."""
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def from_keywords(kind: type[Settings], keywords: Mapping[str, Any], **changes: Any) -> Settings:
    """Settings from those of a user's keywords that name their fields. None leaves the default."""
    given = {field.name: keywords.get(field.name) for field in fields(kind)} | changes
    return kind(**{name: value for name, value in given.items() if value is not None})


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as such.") from None
