"""`describe`: a study's first table, by site and by class.

A figure that a site hides is None, and so is any total that would need it. Such a total has the sum of what
the other sites gave under "given".
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bitlogit.data.checks import codings
from bitlogit.data.labels import choose_positive, distinct_values, is_positive
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.selection import ROLES, Selection, select
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Sites, require_categorical
from bitlogit.data.wire import selection_state
from bitlogit.engine.describe_site import Cell, Cohort, CohortQuery, Levels, Moments, Numbers
from bitlogit.engine.job import Job
from bitlogit.engine.result import Result
from bitlogit.engine.site_result import site_result
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport
from bitlogit.schemes.options import Options

GROUPS = ("all", "negative", "positive")

Figures = dict[str, Any]
"""One column in one group of rows."""


@dataclass(frozen=True)
class _Share:
    """A column at one site."""

    site: str
    cohort: Cohort
    column: Numbers | Levels

    @property
    def kind(self) -> str:
        return "text" if isinstance(self.column, Levels) else "number"

    @property
    def is_empty(self) -> bool:
        return isinstance(self.column, Numbers) and all(not part.weight for part in self.column.parts)

    def rows(self, group: str) -> int | None:
        return _split((self.cohort.rows, self.cohort.events), group)


def describe_job(spec: TableSpec, seed: int = 0) -> Job:
    for option in (*ROLES, "schema", "reference", "complete"):
        if getattr(spec, option) not in (None, ()):
            raise InputError(f"A description takes no `{option}`. Drop it.")
    return Job(Options("pooled"), spec, seed, "describe")


def describe(job: Job, transport: Transport) -> Result:
    if not isinstance(job.data, TableSpec):
        raise InputError("Only tables can be described. Give the sites' files.")
    selection, names = select(job.data), transport.names
    sites = Sites.but_for(job.data.leave_out, transport, job.public_seed)
    cohorts: dict[int, Cohort] = sites.ask(CohortQuery(), selection_state(selection))
    _check_options(selection, list(cohorts.values()))
    filled = {names[site]: cohort for site, cohort in cohorts.items() if cohort.rows}
    if not filled:
        raise InputError(f"No site has a row with a value of {quoted(selection.label)}. Check the files.")
    shares = _by_column(filled)
    overall = {
        "label": selection.label,
        "positive": _positive(selection, [cohort.values for cohort in filled.values()]),
        "events": _total(cohort.events for cohort in filled.values()),
        "columns": [_entry(own) for own in shares],
    }
    by_site = {site: _site_keys(cohorts.get(site), names[site], shares) for site in range(len(names))}
    warnings = [text for own in shares for text in _differences(own, list(filled), selection)]
    warnings += [
        f"{names[site]} withholds some rows, so that this table and its earlier sums can't single them out."
        for site, cohort in cohorts.items()
        if cohort.withheld or any(column.withheld for column in cohort.columns)
    ]
    return site_result(job, transport, overall, by_site, warnings)


def _site_keys(cohort: Cohort | None, name: str, shares: Sequence[Sequence[_Share]]) -> dict[str, Any]:
    if cohort is None:
        return {"rows": 0, "events": None, "dropped": None, "withheld": None, "columns": []}
    columns = [
        _entry([share], own) | {"withheld": share.column.withheld}
        for own in shares
        for share in own
        if share.site == name
    ]
    counts = {field: getattr(cohort, field) for field in ("rows", "events", "dropped", "withheld")}
    return counts | {"columns": columns}


def _by_column(cohorts: Mapping[str, Cohort]) -> list[list[_Share]]:
    shares: dict[str, list[_Share]] = {}
    for site, cohort in cohorts.items():
        for column in cohort.columns:
            shares.setdefault(key(column.name), []).append(_Share(site, cohort, column))
    return list(shares.values())


def _entry(shares: Sequence[_Share], everywhere: Sequence[_Share] = ()) -> dict[str, Any]:
    """A column over some of the sites that have it, with the name and the levels that it has at them all."""
    everywhere = everywhere or shares
    kind = next((share.kind for share in (*shares, *everywhere) if not share.is_empty), "number")
    spellings = _spellings(
        [list(share.column.levels) for share in everywhere if isinstance(share.column, Levels)]
    )
    entry: dict[str, Any] = {"name": everywhere[0].column.name, "kind": kind}
    for group in GROUPS:
        if kind == "text":
            entry[group] = _add([_level_figures(share, group, spellings) for share in shares])
        else:
            entry[group] = _add([_number_figures(share, group) for share in shares])
    return entry


def _spellings(sites: Sequence[list[str]]) -> dict[str, list[str]]:
    """Each level's spellings, under its first. Case tells levels apart only if it does at some site."""
    levels = [level for own in sites for level in own]
    if all(own == sorted(own) for own in sites):  # no site declares an order
        levels.sort()
    same = key if all(len(set(map(key, own))) == len(own) for own in sites) else str
    found: dict[str, list[str]] = {}
    for level in dict.fromkeys(levels):
        found.setdefault(same(level), []).append(level)
    return {texts[0]: texts for texts in found.values()}


def _level_figures(share: _Share, group: str, spellings: Mapping[str, Sequence[str]]) -> Figures:
    column, rows = share.column, share.rows(group)
    if not isinstance(column, Levels):
        none = 0 if share.is_empty else None
        missing = rows if share.is_empty else None
        return {"rows": rows, "missing": missing, "other": none, "levels": dict.fromkeys(spellings, none)}
    other = _split(column.other, group)
    levels = {
        name: next(
            (_split(column.levels[text], group) for text in texts if text in column.levels),
            0 if other == 0 else None,  # the site may have it among those that it doesn't name
        )
        for name, texts in spellings.items()
    }
    return {"rows": rows, "missing": _split(column.missing, group), "other": other, "levels": levels}


def _number_figures(share: _Share, group: str) -> Figures:
    column, parts, missing = share.column, [Moments(None, 1, None, None)], None
    if isinstance(column, Numbers) and group == "all":
        parts, missing = column.parts, column.missing
    elif isinstance(column, Numbers) and len(column.parts) == 2:
        parts = [column.parts[group == "positive"]]
        missing = parts[0].missing
    return {"rows": share.rows(group), "missing": missing, "moments": parts}


def _add(parts: Sequence[Figures]) -> Figures:
    exact, given = _sum_figures(parts, all_known=True), _sum_figures(parts, all_known=False)
    return exact if exact == given else exact | {"given": given}


def _sum_figures(parts: Sequence[Figures], all_known: bool) -> Figures:
    add, counts = _total if all_known else _given, ("rows", "missing", "other")
    total: Figures = {field: add(part[field] for part in parts) for field in counts if field in parts[0]}
    if "levels" in parts[0]:
        levels = {name: add(part["levels"][name] for part in parts) for name in parts[0]["levels"]}
        return total | {"levels": levels}
    moments = [own for part in parts for own in part["moments"] if own.weight]
    known = [(own.weight, own.mean, own.deviation or 0) for own in moments if own.mean is not None]
    if not known or (all_known and len(known) < len(moments)):
        return total | {"mean": None, "sd": None}
    count, origin = sum(rows for rows, _, _ in known), known[0][1]
    shift = sum(rows * (mean - origin) for rows, mean, _ in known) / count
    squares = sum((rows - 1) * sd**2 + rows * (mean - origin - shift) ** 2 for rows, mean, sd in known)
    return total | {"mean": origin + shift, "sd": math.sqrt(squares / (count - 1)) if count > 1 else None}


def _total(counts: Iterable[int | None]) -> int | None:
    every = list(counts)
    return None if None in every else _given(every)


def _given(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _split(cell: Cell, group: str) -> int | None:
    total, positive = cell
    if group == "negative":
        return None if total is None or positive is None else total - positive
    return total if group == "all" else positive


def _positive(selection: Selection, values: Sequence[Sequence[str]]) -> str | None:
    """A cohort may have one class, but not two values that leave the positive one in doubt."""
    every = distinct_values([value for own in values for value in own])
    if len(every) > 1:
        return choose_positive(selection.label, values, selection.positive)
    return next((value for value in every if is_positive(value, selection.positive)), selection.positive)


def _check_options(selection: Selection, cohorts: Sequence[Cohort]) -> None:
    for number, name in enumerate(selection.ignore):
        if not any(number in cohort.ignored for cohort in cohorts):
            raise InputError(f"`ignore={quoted(name)}` names no column at any site. Check the spelling.")
    require_categorical(selection, (column.name for cohort in cohorts for column in cohort.columns))


def _differences(shares: Sequence[_Share], sites: Sequence[str], selection: Selection) -> Iterator[str]:
    name = shares[0].column.name
    column, filled = f"The column {quoted(name)}", [share for share in shares if not share.is_empty]
    if lacking := [site for site in sites if site not in {share.site for share in shares}]:
        yield f"{column} is not at {listed(lacking)}."
    kinds: dict[str, str] = {}
    seen: dict[str, codings.AtSite] = {}
    for share in filled:
        if isinstance(own := share.column, Levels):
            kinds.setdefault("text", share.site)
            seen[share.site] = codings.Coding(), list(own.levels)
        else:
            kinds.setdefault(f"in {own.unit}" if own.unit else "numeric", share.site)
            seen[share.site] = codings.Coding.unpacked(own.coding), []
    if len(kinds) > 1:
        yield f"{column} is {', but '.join(f'{kind} at {site}' for kind, site in kinds.items())}."
    elif not {"*", key(name)} & set(map(key, selection.as_is)) and (how := codings.difference(name, seen)):
        yield f"{column} {how}."
    constant = {share.site: parts[0].mean for share in filled if (parts := _constant_parts(share.column))}
    if constant and len(constant) < len(filled):
        site, value = next(iter(constant.items()))
        yield f"{column} is {value:g} in every row at {site}, but varies elsewhere. That may mean unmeasured."


def _constant_parts(column: Numbers | Levels) -> list[Moments]:
    parts = [part for part in column.parts if part.weight] if isinstance(column, Numbers) else []
    return parts if all(part.deviation == 0 and part.mean == parts[0].mean for part in parts) else []
