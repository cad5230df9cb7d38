"""The coordinator's side of the survey: from the sites' answers to one model spec.

Outlines come first, so that no level leaves any site until every site's columns have passed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np

from bitlogit.data import checks
from bitlogit.data.answers import (
    Contents,
    ContentsQuery,
    Counts,
    CountsQuery,
    Outline,
    OutlineQuery,
    TableQuery,
    levels_checksum,
    names_checksum,
    read_levels,
    read_location,
)
from bitlogit.data.formula import Expression
from bitlogit.data.labels import choose_positive, distinct_values
from bitlogit.data.location import Location, choose_knots
from bitlogit.data.model_spec import ModelSpec, require_dim
from bitlogit.data.pooling import Described, Levels, pool_model
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.sample import Sample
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
    values: Sequence[str] = ()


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
        self,
        query: TableQuery[Any],
        state: State,
        parse: Callable[[int, Any], T] = lambda _, answer: answer,
        required: bool = True,
    ) -> dict[int, T]:
        """Each site's answer, as `parse` makes it from the site's number and the query's reading."""

        @cache  # a frame is read when it is vetted, and needn't be read again
        def read(frame: Frame) -> T:
            with from_peer(f"The answer of {self.transport.names[frame.site]} about its table"):
                return parse(frame.site, query.read(frame.payload))

        spans = {site: range(0) for site in self.numbers if site not in self.transport.lost}
        request = Request("", Budget(Kind.SURVEY), spans, self.seed, {**state, **query.state()}, vet=read)
        answers = {frame.site: read(frame) for frame in self.transport.ask(request)} if spans else {}
        if required and not answers:
            raise BitlogitError("Every site was lost before it had described its table.")
        return answers

    def only(self, numbers: Iterable[int]) -> "Sites":
        return replace(self, numbers=list(numbers))


@dataclass(frozen=True)
class Reply:
    """A site's contents, once they have been checked against its outline."""

    contents: Contents
    described: Described


def survey_sites(selection: Selection, sites: Sites, allow_copies: bool = False) -> Survey:
    state, names = selection_state(selection), sites.transport.names
    everyone = _outlines(selection, sites, state)
    outlines = {site: outline for site, outline in everyone.items() if outline.rows}
    if not outlines:
        require_rows({site: _counts(everyone[site], selection) for site in everyone}, names, selection)
    replies = _contents(
        selection, sites, state, outlines, ContentsQuery(signed=not allow_copies and len(outlines) > 1)
    )
    first = next(iter(replies))
    for outline in outlines.values():
        outline.names = replies[first].contents.names
    outlines, features = {site: outlines[site] for site in replies}, outlines[first].features

    require_categorical(selection, features)
    values = [reply.contents.values for reply in replies.values()]
    positive = choose_positive(selection.label, values, selection.positive)
    checks.across(
        {names[site]: reply.contents.findings for site, reply in replies.items()},
        {names[site]: features for site in replies},
        {names[site]: _levels_by_feature(features, reply.described) for site, reply in replies.items()},
        {names[site]: outline.rows for site, outline in outlines.items()},
        selection.as_is,
        allow_copies,
    )
    units = {name: outlines[first].units.get(place, "") for place, name in enumerate(features)}
    model = pool_model(
        selection,
        {name: units[name] for name in replies[first].contents.names.splitlines()},
        [reply.described for reply in replies.values()],
        [outline.rows for outline in outlines.values()],
    )
    selection = selection.with_knots({item: _knots(item, replies, outlines) for item in selection.unfitted})

    state = model_state(selection, model, surveyed=True)
    counts = {site: _counts(outline, selection) for site, outline in everyone.items()}
    for site, reply in replies.items():
        counts[site].digest = reply.contents.digest
    if selection.splines or any(variable.knots for variable in model.variables):
        # A node's floor may keep back more rows, now that it knows the knots.
        counts |= sites.only(replies).ask(CountsQuery(digest=True), state)
    remarks = [text for site in everyone for text in _remarks(names[site], everyone[site], selection)]
    spellings = distinct_values([value for own in values for value in own])
    return Survey(selection, model, state, counts, remarks, positive, spellings)


def count_rows(
    selection: Selection, model: ModelSpec, sites: Sites, reference: Sample | None = None
) -> Survey:
    """Under a model that came from other rows, or from none, the sites need say only how many they have."""
    state = model_state(selection, model)
    if sizes := sites.transport.sizes:
        counts = {site: Counts(rows) for site, rows in sizes.items()}
    else:
        codings = None
        if reference and not selection.every_row:
            features = [reference.column(name) for name in selection.features or ()]
            codings = np.frombuffer(
                checks.describe_reference(reference.table, features, reference.kept), np.uint8
            )
        counts = sites.ask(CountsQuery(all_rows=selection.every_row, reference=codings), state)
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
        needed = selection.features is not None or key(emptiest) in map(
            key, (selection.label, *selection.named)
        )
        remedy = "" if needed else f" Pass `ignore={quoted(emptiest)}` to do without it."
        yield (
            f"{site} {lost if incomplete < total else 'is left out, as all its rows are dropped'} "
            f"for missing cells{zeros}, most often in {quoted(emptiest)}.{remedy}"
        )
    # Choosing rows by their features biases no coefficient. Taking them for the baseline level would.
    if counts.unlisted:
        yield f"{site} drops {counts.unlisted:,} rows that have a level which the model lacks."
    if counts.withheld:
        yield (
            f"{site} withholds {counts.withheld:,} of its rows, which its sums would single out. "
            "They have a rare level or value, or lie nearly alone between a spline's knots, or the rows are "
            "too near those of an earlier sum, as after a change to the file. Merge rare levels, use fewer "
            "knots, or ask the site's owner to lower `min_cell`."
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


def _outlines(selection: Selection, sites: Sites, state: State) -> dict[int, Outline]:
    """The columns' names are asked of every site only if they are needed to say what is wrong."""

    def checked(query: OutlineQuery) -> dict[int, Outline]:
        outlines: dict[int, Outline] = sites.ask(query, state)
        try:
            _check_columns(
                selection, {sites.transport.names[n]: own for n, own in outlines.items() if own.rows}
            )
        except InputError:
            if query.spell:
                raise
            return checked(OutlineQuery(spell=True))
        return outlines

    outlines = checked(OutlineQuery())
    # A misspelt name would give another model without a word.
    for number, name in enumerate(selection.ignore):
        if not any(number in outline.ignored for outline in outlines.values()):
            raise InputError(f"`ignore={quoted(name)}` names no column at any site. Check the spelling.")
    return outlines


def _contents(
    selection: Selection, sites: Sites, state: State, outlines: Mapping[int, Outline], query: ContentsQuery
) -> dict[int, Reply]:
    """If there is text, one site goes first, so that the others need not repeat the levels that it gives."""
    replies: dict[int, Reply] = {}
    waiting = list(outlines)
    leaders = 1 if any(any(outline.levels) for outline in outlines.values()) else len(waiting)

    def parse_first(site: int, contents: Contents) -> Reply:
        return _reply(selection, outlines[site], contents, contents)

    while not replies:
        asked, waiting = waiting[:leaders], waiting[leaders:]
        replies = sites.only(asked).ask(query, state, parse_first, required=not waiting)
    first = next(iter(replies.values())).contents
    pairs = zip(_surveyed(selection, sorted(first.names.splitlines(), key=key)), first.summaries, strict=True)
    known = np.array([checksum for pair in pairs if (checksum := levels_checksum(*pair))], np.uint32)

    def parse(site: int, contents: Contents) -> Reply:
        return _reply(selection, outlines[site], contents, first)

    return replies | sites.only(waiting).ask(replace(query, known=known), state, parse, required=False)


def _reply(selection: Selection, outline: Outline, contents: Contents, first: Contents) -> Reply:
    features = sorted(first.names.splitlines(), key=key)
    own = outline.names if isinstance(outline.names, int) else names_checksum(outline.features)
    if not own == names_checksum(features) == names_checksum(selection.features or features):
        raise ValueError
    if len(contents.findings.by_feature) != len(features):
        raise ValueError
    sizes = dict(zip(map(key, features), outline.levels, strict=True))
    described: dict[Expression, Levels | Location] = {}
    for item, new, known in zip(
        _surveyed(selection, features), contents.summaries, first.summaries, strict=True
    ):
        if size := sizes.get(key(item.column)):
            described[item.meaning] = levels = read_levels(known if new is None else new)
            if len(levels) != size or item.needs_numbers:
                raise ValueError
        else:
            described[item.meaning] = read_location(new, bool(item.df))
    return Reply(contents, described)


def _surveyed(selection: Selection, features: Iterable[str]) -> tuple[Expression, ...]:
    return (*selection.expressions(features), *selection.unfitted)


def _knots(
    spline: Expression, replies: Mapping[int, Reply], outlines: Mapping[int, Outline]
) -> Sequence[float]:
    locations = [cast(Location, reply.described[spline.meaning]) for reply in replies.values()]
    return choose_knots(spline, locations, [outlines[site].rows for site in replies])


def _counts(outline: Outline, selection: Selection) -> Counts:
    names = [*outline.features, selection.label]
    by_column = {names[n] if isinstance(n, int) else n: rows for n, rows in outline.dropped_by_column.items()}
    return Counts(outline.rows, outline.dropped, by_column, withheld=outline.withheld)


def _levels_by_feature(features: Sequence[str], described: Described) -> list[list[str]]:
    levels = {item.column: list(own) for item, own in described.items() if not isinstance(own, Location)}
    return [levels.get(key(name), []) for name in features]


def _remarks(site: str, outline: Outline, selection: Selection) -> Iterator[str]:
    if outline.unnamed and selection.features is None:
        yield f"{site}: columns with no name, such as row numbers, are left out. Name one to have it fitted."
    if outline.index and selection.features is None:
        yield f"{site}: the stored index {listed(outline.index)} is left out. Name it in `columns` to fit it."


def _check_columns(selection: Selection, outlines: Mapping[str, Outline]) -> None:
    names: dict[str, str] = {}
    kinds: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by column and site
    widths: dict[str, int] = {}
    for site, outline in outlines.items():
        for number, (name, levels) in enumerate(zip(outline.features, outline.levels, strict=True)):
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
        one, other = min(by_site, key=by_site.__getitem__), max(by_site, key=by_site.__getitem__)
        if (kind := by_site[one]) != (other_kind := by_site[other]):
            # As levels, two words such as false and true would still not be the other site's 0 and 1.
            other_way = (
                f", or pass `categorical={column}`"
                if widths[name] > 1
                else ", such as true as 1 and false as 0"
            )
            other_way *= (kind, other_kind) == ("numeric", "text")
            raise InputError(
                f"The column {column} is {kind} at {one}, but {other_kind} at {other}. "
                f"Recode one of them{other_way}, or leave it out, as with `ignore={column}`."
            )
    require_dim(widths, intercept=selection.formula is None)
