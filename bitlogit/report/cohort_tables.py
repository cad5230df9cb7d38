"""A study's first table, by class and by site."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from bitlogit.engine.result import Result
from bitlogit.report.tables import Table, number, rounded

HIDDEN = "hidden"
NOTE = (
    "A site hides its small cells, and enough others that subtraction can't find them. "
    "A count after ≥, or a mean before *, lacks the share of such a site."
)

Figures = Mapping[str, Any]
Group = tuple[int | None, int | None, Mapping[str, Figures]]
"""A column of the table: its rows, its events, and the figures of each of the data's columns."""


def tables(result: Result) -> list[Table | str]:
    def group(part: Mapping[str, Any], name: str) -> Group:
        rows, events = part["rows"], part["events"]
        figures = {column["name"]: column[name] for column in part["columns"]}
        if name == "all":
            return rows, events, figures
        return None if events is None else events if name == "positive" else rows - events, None, figures

    by_class = {name.capitalize(): group(result, name) for name in ("all", "negative", "positive")}
    by_site = {site["name"]: group(site, "all") for site in result["sites"] if site["rows"]}
    found = [_table("By class", result["columns"], by_class, with_events=False)]
    found.append(_table("By site", result["columns"], by_site, with_events=True))
    hides = any(cell == HIDDEN for table in found for row in table.rows for cell in row)
    return [*found, *[NOTE] * (hides or any("given" in entry["negative"] for entry in result["columns"]))]


def _table(title: str, columns: Sequence[Figures], groups: Mapping[str, Group], with_events: bool) -> Table:
    rows = [["Rows", *(_count(size, None) for size, _, _ in groups.values())]]
    if with_events:
        rows.append(["Events", *(_count(events, size) for size, events, _ in groups.values())])
    for column in columns:
        name = column["name"]
        figures = [own.get(name, {}) for _, _, own in groups.values()]
        if column["kind"] == "number":
            rows.append([f"{name}, mean (SD)", *map(_moments, figures)])
        for level in column["all"].get("levels", ()):
            rows.append([f"{name}={level}", *(_cell(own, level, under="levels") for own in figures)])
        for field, words in (("other", "other or withheld"), ("missing", "missing")):
            if any(own.get(field, 0) != 0 for own in figures):
                rows.append([f"{name}, {words}", *(_cell(own, field) for own in figures)])
    return Table(title, ["", *groups], rows)


def _cell(figures: Figures, field: str, under: str = "") -> str:
    """Empty if the group has no such cell."""
    exact, given = (part.get(under, {}) if under else part for part in (figures, figures.get("given", {})))
    if field not in exact:
        return ""
    if exact[field] is None and given.get(field):
        return f"≥{given[field]:,}"
    return _count(exact[field], figures["rows"])


def _count(count: int | None, rows: int | None) -> str:
    return HIDDEN if count is None else f"{count:,} ({count / rows:.0%})" if count and rows else f"{count:,}"


def _moments(figures: Figures) -> str:
    if "mean" not in figures or (figures["rows"] is not None and figures["missing"] == figures["rows"]):
        return ""
    shown = figures.get("given", figures) if figures["mean"] is None else figures
    mean, sd = shown["mean"], shown["sd"]
    if mean is None:
        return HIDDEN
    step = 10 ** (math.floor(math.log10(sd)) - 2.5) if sd else None  # three digits of the deviation
    text = f"{rounded(mean, step)} ({rounded(sd, step)})" if sd else f"{number(mean, '.6g')} (0)"
    return text + "*" * (figures["mean"] is None)
