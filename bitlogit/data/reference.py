"""A layout from public rows at the coordinator, so that the sites need say only how many rows they have."""

from dataclasses import replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.answers import Counts
from bitlogit.data.matrix import Matrix
from bitlogit.data.model_spec import ModelSpec
from bitlogit.data.readers.source import Reading
from bitlogit.data.shard import FileShard
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Survey, ask, pool, require_categorical
from bitlogit.data.wire import Question
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport


def read_reference(path: str, spec: TableSpec) -> tuple[ModelSpec, Floats]:
    """The layout for the sites, and the reference's own model matrix. Any label in it plays no part."""
    table = FileShard(path).table(Reading(spec, labelled=False))
    columns = table.features.values()
    require_categorical(spec, (column.name for column in columns))
    if not table.complete_rows or not columns:
        raise InputError(f"The reference {path} has no complete row. Give it rows with the sites' features.")
    terms = tuple(pool(column.name, [table.summaries[column]], [1], spec) for column in columns)
    rows = np.concatenate(list(Matrix(table, ModelSpec(table.reading, terms)).blocks()))
    if len(rows) < rows.shape[1]:
        raise InputError(
            f"The reference {path} has {len(rows):,} complete rows for {rows.shape[1]:,} coefficients. "
            "Give it many more rows, or pass `ignore` for any id or free text."
        )
    at_sites = replace(spec, columns=tuple(term.name for term in terms), ignore=())
    reading = Reading(at_sites, text=tuple(term.name for term in terms if term.levels), private=True)
    return ModelSpec(reading, terms), np.ascontiguousarray(rows)


def count_rows(model_spec: ModelSpec, transport: Transport, seed: int) -> Survey:
    rows, dropped, warnings = {}, {}, []
    answers = ask(
        transport,
        Question.COUNTS,
        model_spec,
        range(len(transport.names)),
        seed,
        lambda _, answer: Counts(*answer),
    )
    for site, counts in answers.items():
        name = transport.names[site]
        dropped[site] = counts.dropped + counts.unlisted
        # Choosing rows by their features biases no coefficient. Taking them for the baseline level would.
        if counts.unlisted:
            warnings.append(
                f"{name} drops {counts.unlisted:,} rows that have a level which the reference lacks. "
                "Add such rows to the reference to have them fitted."
            )
        if counts.rows:
            rows[site] = counts.rows
        else:
            warnings.append(f"{name} has no rows to fit, and is left out.")
    if not rows:
        raise InputError(f"No site has rows to fit. {warnings[0]}")
    return Survey(model_spec, rows, dropped, warnings, model_spec.reading.spec.positive, [])
