"""The coordinator's side of the survey: from the sites' answers to one model spec.

It takes two rounds, so that no level leaves any site until every site's columns have passed.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from bitlogit.data import checks
from bitlogit.data.answers import (
    Contents,
    ContentsQuery,
    Counts,
    CountsQuery,
    Outline,
    OutlineQuery,
    TableQuery,
    read_levels,
    read_location,
)
from bitlogit.data.labels import choose_positive, distinct_values
from bitlogit.data.location import Location
from bitlogit.data.model_spec import ModelSpec, require_dim
from bitlogit.data.pooling import Described, pool_model
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.selection import Selection
from bitlogit.data.wire import from_peer, model_state, selection_state
from bitlogit.errors import BitlogitError, InputError
from bitlogit.protocol import Budget, Frame, Kind, Request, State
from bitlogit.protocol.transport import Transport

NOTABLE_LOSS = 0.1
"""The share of a site's rows whose loss deserves a warning."""

T = TypeVar("T")


@dataclass(frozen=True)
class Survey:
    selection: Selection
    model: ModelSpec
    state: State  # both of those, as the sites get them
    counts: Mapping[int, Counts]  # by site, for those that answered
    remarks: Sequence[str] = ()
    positive: str | None = None  # as the files spell it; None if the label's values stayed at the sites
    values: Sequence[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sites:
    """Those that take part, and the way to them."""

    transport: Transport
    seed: int
    numbers: Sequence[int]

    @classmethod
    def but_for(cls, left_out: Iterable[str], transport: Transport, seed: int) -> "Sites":
        names = list(transport.names)
        for name in left_out:
            if name not in names:
                raise InputError(f"`leave_out={quoted(name)}` names no site. The sites are {listed(names)}.")
        numbers = [site for site, name in enumerate(names) if name not in left_out]
        if not numbers:
            raise InputError("`leave_out` names every site. Keep at least one.")
        return cls(transport, seed, numbers)

    def ask(
        self, query: TableQuery[Any], state: State, parse: Callable[[int, Any], T] = lambda _, answer: answer
    ) -> dict[int, T]:
        """Each site's answer, as `parse` makes it from the site's number and the query's reading."""

        def read(frame: Frame) -> T:
            with from_peer(f"The answer of {self.transport.names[frame.site]} about its table"):
                return parse(frame.site, query.read(frame.payload))

        spans = {site: range(0) for site in self.numbers if site not in self.transport.lost}
        request = Request("", Budget(Kind.SURVEY), spans, self.seed, {**state, **query.state()}, vet=read)
        answers = {frame.site: read(frame) for frame in self.transport.ask(request)}
        if not answers:
            raise BitlogitError("Every site was lost before it had described its table.")
        return answers


def survey_sites(selection: Selection, sites: Sites, allow_copies: bool = False) -> Survey:
    state, names = selection_state(selection), sites.transport.names
    everyone = sites.ask(OutlineQuery(), state, lambda _, outline: _vetted(outline, selection))
    counts = {site: _counts(outline) for site, outline in everyone.items()}
    require_rows(counts, names, selection)
    outlines = {site: outline for site, outline in everyone.items() if outline.rows}
    _check_options(selection, list(everyone.values()))
    _check_columns(selection, {names[site]: outline for site, outline in outlines.items()})

    def parse(site: int, contents: Contents) -> tuple[Contents, Described, checks.Findings]:
        findings = checks.Findings.from_json(json.loads(contents.findings), len(outlines[site].names))
        return contents, _described(selection, outlines[site], contents), findings

    answers = replace(sites, numbers=list(outlines)).ask(ContentsQuery(), state, parse)
    contents, described, findings = zip(*answers.values(), strict=True)
    outlines = {site: outlines[site] for site in answers}
    positive = choose_positive(selection.label, [own.values for own in contents], selection.positive)
    site_names = [names[site] for site in answers]
    checks.across(
        dict(zip(site_names, findings, strict=True)),
        {names[site]: outline.names for site, outline in outlines.items()},
        {
            names[site]: _levels_by_feature(outlines[site], own)
            for site, own in zip(answers, described, strict=True)
        },
        {names[site]: outline.rows for site, outline in outlines.items()},
        selection.as_is,
        allow_copies,
    )
    first = next(iter(outlines.values()))
    units = {name: first.units.get(number, "") for number, name in enumerate(first.names)}
    model = pool_model(selection, units, described, [outline.rows for outline in outlines.values()])

    state = model_state(selection, model, surveyed=True)
    for site, own in zip(answers, contents, strict=True):
        counts[site].digest = own.digest
    if any(variable.knots for variable in model.variables):  # a node's floor may keep back more rows now
        counts |= replace(sites, numbers=list(answers)).ask(CountsQuery(digest=True), state)
    remarks = [text for site in everyone for text in _remarks(names[site], everyone[site], selection)]
    values = distinct_values([value for own in contents for value in own.values])
    return Survey(selection, model, state, counts, remarks, positive, values)


def count_rows(selection: Selection, model: ModelSpec, sites: Sites) -> Survey:
    """Under a model that came from other rows, or from none, the sites need say only how many they have."""
    state = model_state(selection, model)
    if sizes := sites.transport.sizes:
        counts = {site: Counts(rows) for site, rows in sizes.items()}
    else:
        counts = sites.ask(CountsQuery(), state)
    return Survey(selection, model, state, counts, positive=selection.positive)


def require_rows(counts: Mapping[int, Counts], names: Sequence[str], selection: Selection) -> None:
    if not any(own.rows for own in counts.values()):
        causes = (text for site, own in counts.items() for text in losses(names[site], own, selection))
        raise InputError(f"No site has rows to fit. {next(causes)}")


def losses(site: str, counts: Counts, selection: Selection) -> Iterator[str]:
    """What the user should hear of the rows that a site doesn't fit."""
    total, incomplete = counts.rows + counts.dropped + counts.withheld, counts.dropped - counts.unlisted
    if not total:
        yield f"{site} has a header but no rows, and is left out."
        return
    if incomplete > NOTABLE_LOSS * total and counts.dropped_by_column:
        emptiest = max(counts.dropped_by_column, key=counts.dropped_by_column.__getitem__)
        lost = f"drops {incomplete:,} of its {total:,} rows"
        zeros = " or zeros" * (key(emptiest) in (key(selection.weights or ""), key(selection.trials or "")))
        optional = selection.features is None and key(emptiest) not in map(
            key, (selection.label, *selection.named)
        )
        yield (
            f"{site} {lost if incomplete < total else 'is left out, as all its rows are dropped'} "
            f"for missing cells{zeros}, most often in {quoted(emptiest)}."
            + f" Pass `ignore={quoted(emptiest)}` to do without it."
            * optional
        )
    # Choosing rows by their features biases no coefficient. Taking them for the baseline level would.
    if counts.unlisted:
        yield f"{site} drops {counts.unlisted:,} rows that have a level which the model lacks."
    if counts.withheld:
        yield (
            f"{site} withholds {counts.withheld:,} of its rows, which its sums would single out. "
            "Merge rare levels or leave them out, or ask the site's owner to lower `min_cell`."
        )
    if not counts.rows and incomplete < total:
        yield f"{site} has no rows to fit, and is left out."


def require_categorical(selection: Selection, features: Iterable[str]) -> None:
    known = {key(name) for name in (*features, selection.label, *selection.ignore, *selection.named)}
    for name in selection.categorical:
        if key(name) not in known:
            raise InputError(
                f"`categorical={quoted(name)}` names no column of the model. Check the spelling."
            )


def _vetted(outline: Outline, selection: Selection) -> Outline:
    if selection.features is not None and list(map(key, outline.names)) != list(map(key, selection.features)):
        raise ValueError
    return outline


def _counts(outline: Outline) -> Counts:
    names = outline.names
    by_column = {names[n] if isinstance(n, int) else n: rows for n, rows in outline.dropped_by_column.items()}
    return Counts(outline.rows, outline.dropped, by_column, withheld=outline.withheld)


def _described(selection: Selection, outline: Outline, contents: Contents) -> Described:
    sizes = dict(zip(map(key, outline.names), outline.levels, strict=True))
    described = {}
    for item, summary in zip(selection.expressions(outline.names), contents.summaries, strict=True):
        size = sizes[key(item.column)]
        described[item.meaning] = own = (
            read_levels(summary) if size else read_location(summary, bool(item.df))
        )
        if not isinstance(own, Location) and (len(own) != size or item.needs_numbers):
            raise ValueError
    return described


def _levels_by_feature(outline: Outline, described: Described) -> list[list[str]]:
    levels = {item.column: list(own) for item, own in described.items() if not isinstance(own, Location)}
    return [levels.get(key(name), []) for name in outline.names]


def _remarks(site: str, outline: Outline, selection: Selection) -> Iterator[str]:
    if outline.unnamed and selection.features is None:
        yield f"{site}: columns with no name, such as row numbers, are left out. Name one to have it fitted."
    if outline.index and selection.features is None:
        yield f"{site}: the stored index {listed(outline.index)} is left out. Name it in `columns` to fit it."


def _check_options(selection: Selection, outlines: list[Outline]) -> None:
    """A misspelt name would otherwise give another model without a word."""
    for number, name in enumerate(selection.ignore):
        if not any(number in outline.ignored for outline in outlines):
            raise InputError(f"`ignore={quoted(name)}` names no column at any site. Check the spelling.")
    require_categorical(selection, (name for outline in outlines for name in outline.names))


def _check_columns(selection: Selection, outlines: Mapping[str, Outline]) -> None:
    names: dict[str, str] = {}
    kinds: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by column and site
    widths: dict[str, int] = {}
    for site, outline in outlines.items():
        for number, (name, levels) in enumerate(zip(outline.names, outline.levels, strict=True)):
            name, unit = names.setdefault(key(name), name), outline.units.get(number)
            kinds[name][site] = "text" if levels else f"in {unit}" if unit else "numeric"
            widths[name] = max(widths.get(name, 1), levels - 1)
    for name, by_site in kinds.items():
        column, some = quoted(name), next(iter(by_site))
        if lacking := [site for site in outlines if site not in by_site]:
            raise InputError(
                f"The column {column} is at {some}, but not at {listed(lacking)}. "
                f"Add it there, or pass `ignore={column}`."
            )
        (one, kind), *_, (other, other_kind) = sorted(2 * [*by_site.items()], key=lambda pair: pair[1])
        if kind != other_kind:
            as_levels = f"pass `categorical={column}`, or " * ((kind, other_kind) == ("numeric", "text"))
            raise InputError(
                f"The column {column} is {kind} at {one}, but {other_kind} at {other}. "
                f"Recode one of them, or {as_levels}leave it out, as with `ignore={column}`."
            )
    require_dim(widths, intercept=selection.formula is None)
