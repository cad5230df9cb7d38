"""What a node would let leave, worked out from its file with no coordinator."""

from collections.abc import Iterator

import numpy as np

from bitlogit.data.answers import ContentsQuery, CountsQuery, OutlineQuery
from bitlogit.data.matrix import Matrix
from bitlogit.data.passes import level_counts
from bitlogit.data.readers.reading import Reading
from bitlogit.data.readers.spelling import is_unnamed, key, quoted, tidy
from bitlogit.data.reference import model_of
from bitlogit.data.sample import Sample
from bitlogit.data.schema import parse_schema
from bitlogit.data.shard import TableShard
from bitlogit.data.wire import model_state, selection_state
from bitlogit.data.withholding import rows_with_value, without_small_cells
from bitlogit.engine.disclosed import Disclosed
from bitlogit.engine.policy import JOBS, Policy, Terms
from bitlogit.engine.queries import job_queries
from bitlogit.engine.table_guard import TableGuard, blank_rows_in_words
from bitlogit.errors import InputError
from bitlogit.protocol import Budget, Kind, Request
from bitlogit.protocol.query import Query, RowQuery
from bitlogit.schemes import load_scheme


def dry_run(shard: TableShard, policy: Policy, terms: Terms) -> Iterator[str]:
    """Lines for the site's owner. It raises what the node would refuse with."""
    yield f"Terms: {terms}."
    yield f"Policy: {policy}."
    policy.check_job((terms.kind,) if terms.kind else policy.jobs or JOBS)
    if terms.bits:
        policy.check_bits(terms.bits, terms.average)
    if terms.kind and not terms.selection:
        raise InputError("The invite is for synthetic rows, and takes no file.")
    yield from _under_terms(shard, policy, terms) if terms.selection else _column_by_column(shard, policy)
    yield "The coordinator may ask for:"
    yield from (f"- {text}." for text in dict.fromkeys(kind.discloses for kind in _queries(policy, terms)))
    if terms.kind == "fit" and not load_scheme(terms.scheme).queries:
        yield f"- whatever the scheme {terms.scheme} computes, which it doesn't declare."
    yield "Nothing has been sent."


def _under_terms(shard: TableShard, policy: Policy, terms: Terms) -> Iterator[str]:
    assert terms.selection is not None
    guard, state = TableGuard(shard, policy, terms, Disclosed(), ""), selection_state(terms.selection)
    if terms.schema:
        model = parse_schema(terms.schema).model
        state = model_state(terms.selection.under(model, every_row=True), model)
    sample = guard.sample(state)
    if terms.selection.every_row:
        yield f"{sample.table.title}: all {sample.rows:,} rows would send one message each."
        yield from blank_rows_in_words(shard.matrix(state, sample)) if terms.schema else ()
        return
    yield (
        f"{sample.table.title}: {sample.rows:,} rows would take part, {sample.incomplete:,} are incomplete, "
        f"and {sample.withheld:,} would be withheld."
    )
    if not terms.sums or not sample.rows:
        return
    policy.require_rows(sample.rows)
    if terms.kind != "describe":
        survey = Request("", Budget(Kind.SURVEY), {}, 0, state)
        size = sum(len(guard.survey(survey, query)) for query in (OutlineQuery(), ContentsQuery()))
        matrix = Matrix(sample, model_of(sample))
        guard.require_enough(matrix, shard.rows(matrix, 0, 0))
        if terms.kind == "fit":
            yield f"The survey would take {size:,} bytes."
    if terms.kind != "validate":
        yield from _names(sample)


def _names(sample: Sample) -> Iterator[str]:
    yield f"The label's values would leave: {', '.join(map(quoted, sample.label_values(sample.kept)))}."
    for column in sample.features:
        if not column.levels:
            yield f"{quoted(column.name)} holds numbers."
            continue
        counts = (level_counts(column, rows) for rows in (sample.complete, sample.kept))
        levels = [
            (quoted(level), kept) for level, held, kept in zip(column.levels, *counts, strict=True) if held
        ]
        leave, stay = (
            ", ".join(sorted(text for text, kept in levels if bool(kept) is side)) for side in (True, False)
        )
        yield f"{quoted(column.name)} would name its levels {leave}." + f" These stay here: {stay}." * bool(
            stay
        )


def _column_by_column(shard: TableShard, policy: Policy) -> Iterator[str]:
    """With no job to go by, what each column would cost a model that used it."""
    header = [tidy(name) for name in shard.tabular.header(Reading()) if not is_unnamed(name)]
    for name in policy.columns or ():
        if key(name) not in map(key, header):
            yield f"The policy allows {quoted(name)}, which the file doesn't have."
    for name in header:
        if policy.columns is not None and key(name) not in map(key, policy.columns):
            yield f"{quoted(name)} stays here."
            continue
        try:
            table = shard.tabular.table(Reading(columns=(name,), labelled=False))
        except InputError as error:
            yield f"{quoted(name)} can't be used: {error.revealed()}"
            continue
        column = table.columns[key(name)]
        present = rows_with_value(column, table.rows)
        rare = np.count_nonzero(present & ~without_small_cells(present, [(column,)], policy.min_cell))
        holds = f"{len(column.levels):,} levels" if column.is_text else "numbers"
        yield (
            f"{quoted(name)} holds {holds} in {np.count_nonzero(present):,} of {table.rows:,} rows"
            f"{f', of which {rare:,} would be withheld' if rare else ''}."
        )


def _queries(policy: Policy, terms: Terms) -> list[type[Query]]:
    jobs = (terms.kind,) if terms.kind else JOBS if policy.jobs is None else policy.jobs
    schemes = [terms.scheme] if terms.kind else ["pooled", *["score"] * (policy.max_bits != 0)]
    queries = [kind for job in jobs for kind in job_queries(job)]
    queries += [kind for name in schemes if "fit" in jobs for kind in load_scheme(name).queries]
    return [kind for kind in queries if terms.sums or issubclass(kind, RowQuery | CountsQuery)]
