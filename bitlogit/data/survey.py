"""The coordinator's side of the survey: from the sites' answers to one layout.

It takes two rounds, so that no level leaves any site until every site's columns have passed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from bitlogit.data.answers import Outline, parse_contents
from bitlogit.data.labels import choose_positive, distinct_values
from bitlogit.data.model_spec import ModelSpec, Term, require_dim
from bitlogit.data.readers.source import Reading
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.readers.table import Summary
from bitlogit.data.spec import TableSpec
from bitlogit.data.wire import Question, from_peer, inflate, spec_state
from bitlogit.errors import BitlogitError, InputError
from bitlogit.protocol import Budget, Frame, Kind, Request
from bitlogit.protocol.transport import Transport

ID_SHARE, ID_LEVELS = 0.9, 20
"""A column is an id if it has more levels than this share of the rows, and more than this number."""
NOTABLE_LOSS = 0.1
"""The share of a site's rows whose loss deserves a warning."""

T = TypeVar("T")


@dataclass(frozen=True)
class Survey:
    model_spec: ModelSpec
    rows: dict[int, int]  # by site, for those that have any
    dropped: dict[int, int]
    warnings: list[str]
    positive: str | None  # as the files spell it; None if the label's values stayed at the sites
    values: list[str]


def ask(
    transport: Transport,
    question: Question,
    model_spec: ModelSpec,
    sites: Iterable[int],
    seed: int,
    parse: Callable[[int, Any], T],
) -> dict[int, T]:
    """Each site's answer, as `parse` makes it from the site's number and JSON. A lost site has none."""

    def decode(frame: Frame) -> T:
        with from_peer(f"The answer of {transport.names[frame.site]} about its table"):
            return parse(frame.site, inflate(frame.payload))

    spans = {site: range(0) for site in sites if site not in transport.lost}
    state = {**spec_state(model_spec), "question": question.value}
    request = Request("", Budget(Kind.SURVEY), spans, seed, state, vet=decode)
    answers = {frame.site: decode(frame) for frame in transport.ask(request)}
    if not answers:
        raise BitlogitError("Every site was lost before it had described its table.")
    return answers


def survey_sites(spec: TableSpec, transport: Transport, seed: int) -> Survey:
    blank, sites = ModelSpec(Reading(spec), ()), range(len(transport.names))
    everyone = ask(transport, Question.OUTLINE, blank, sites, seed, lambda _, answer: Outline(*answer))
    warnings = [text for site in everyone for text in _remarks(transport.names[site], everyone[site], spec)]
    outlines = {site: outline for site, outline in everyone.items() if outline.rows}
    if not outlines:
        raise InputError(f"No site has rows to fit. {warnings[0]}")
    _check_options(spec, list(everyone.values()))
    _check_columns(spec, {transport.names[site]: outline for site, outline in outlines.items()})

    contents = ask(
        transport,
        Question.CONTENTS,
        blank,
        outlines,
        seed,
        lambda site, answer: parse_contents(answer, outlines[site]),
    )
    rows = {site: outlines[site].rows for site in contents}
    values = [value for own_values, _ in contents.values() for value in own_values]
    summaries: defaultdict[str, list[Summary]] = defaultdict(list)
    for site, (_, own_summaries) in contents.items():
        for name, summary in zip(outlines[site].names, own_summaries, strict=True):
            summaries[key(name)].append(summary)
    positive = choose_positive(spec.label, values, spec.positive)
    names = outlines[min(rows)].names
    terms = tuple(pool(name, summaries[key(name)], list(rows.values()), spec) for name in names)
    dropped = {site: outline.dropped for site, outline in everyone.items()}
    return Survey(ModelSpec(blank.reading, terms), rows, dropped, warnings, positive, distinct_values(values))


def pool(name: str, summaries: list[Summary], rows: list[int], spec: TableSpec) -> Term:
    """One column's term, from its summary and the number of rows at each site."""
    if summaries[0].levels:
        same = str if key(name) in map(key, spec.categorical) else key
        spellings = Counter(level for summary in summaries for level in summary.levels)
        commonest = {same(level): level for level, _ in reversed(spellings.most_common())}
        return Term.of_levels(name, list(commonest.values()))
    offsets = np.array([summary.mean - summaries[0].mean for summary in summaries])
    deviations = np.array([summary.deviation for summary in summaries])
    shift = float(np.average(offsets, weights=rows))
    variance = float(np.average(deviations**2 + (offsets - shift) ** 2, weights=rows))
    return Term.of_numbers(name, summaries[0].mean + shift, variance**0.5)


def require_categorical(spec: TableSpec, names: Iterable[str]) -> None:
    known = {key(name) for name in (*names, spec.label, *spec.ignore)}
    for name in spec.categorical:
        if key(name) not in known:
            raise InputError(
                f"`categorical={quoted(name)}` names no column of the model. Check the spelling."
            )


def _remarks(site: str, outline: Outline, spec: TableSpec) -> Iterator[str]:
    emptiest = quoted([*outline.names, spec.label][outline.emptiest])
    if not outline.rows + outline.dropped:
        yield f"{site} has a header but no rows, and is left out."
    elif outline.dropped > NOTABLE_LOSS * (outline.rows + outline.dropped):
        lost = f"{outline.dropped:,} of its {outline.rows + outline.dropped:,} rows"
        remedy = f" Pass `ignore={emptiest}` to do without it." if outline.emptiest >= 0 else ""
        yield (
            f"{site} {f'drops {lost}' if outline.rows else 'is left out, as all its rows are dropped'} "
            f"for missing cells, most often in {emptiest}.{remedy}"
        )
    if outline.unnamed and not spec.columns:
        yield f"{site}: columns with no name, such as row numbers, are left out. Name one to have it fitted."


def _check_options(spec: TableSpec, outlines: list[Outline]) -> None:
    """A misspelt name would otherwise give another model without a word."""
    for index, name in enumerate(spec.ignore):
        if not any(index in outline.ignored for outline in outlines):
            raise InputError(f"`ignore={quoted(name)}` names no column at any site. Check the spelling.")
    require_categorical(spec, (name for outline in outlines for name in outline.names))


def _check_columns(spec: TableSpec, outlines: Mapping[str, Outline]) -> None:
    names: dict[str, str] = {}
    levels: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by column and site
    for site, outline in outlines.items():
        for name, count in zip(outline.names, outline.levels, strict=True):
            levels[names.setdefault(key(name), name)][site] = count
    rows = sum(outline.rows for outline in outlines.values())
    for name, counts in levels.items():
        column = quoted(name)
        if lacking := [site for site in outlines if site not in counts]:
            raise InputError(
                f"The column {column} is at {next(iter(counts))}, but not at {listed(lacking)}. "
                f"Add it there, or pass `ignore={column}`."
            )
        fewest, most = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
        if counts[most] and not counts[fewest]:
            raise InputError(
                f"The column {column} is numeric at {fewest}, but text at {most}. "
                f"Recode one of them, or pass `categorical={column}` or `ignore={column}`."
            )
        is_id = sum(counts.values()) > max(ID_SHARE * rows, ID_LEVELS)
        if is_id and key(name) not in map(key, spec.categorical):
            raise InputError(
                f"The column {column} has another value in almost every row, as an id or free text would. "
                f"Pass `ignore={column}`, or `categorical={column}` if these are levels."
            )
    require_dim({name: max(max(counts.values()) - 1, 1) for name, counts in levels.items()})
