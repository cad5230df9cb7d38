"""One model spec from the sites' summaries of each variable."""

from collections import Counter
from collections.abc import Mapping, Sequence

from bitlogit.data.formula import Expression
from bitlogit.data.location import Location, choose_knots, pool_locations
from bitlogit.data.model_spec import ModelSpec, Variable, differ_in_case_alone
from bitlogit.data.readers.numerals import parse_number
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.selection import Selection
from bitlogit.errors import InputError

Levels = Mapping[str, int | None]
"""A site's levels of one column, each with its declared rank if it has one."""
Described = Mapping[Expression, Levels | Location]
"""All of a site's variables, by their meaning."""


def pool_model(
    selection: Selection, units: Mapping[str, str], sites: Sequence[Described], rows: Sequence[int]
) -> ModelSpec:
    """`units` has each feature's, by name and in the model's order."""
    variables, unit_of = [], {key(name): unit for name, unit in units.items()}
    for item in selection.expressions(units):
        own = [site[item.meaning] for site in sites]
        if locations := [summary for summary in own if isinstance(summary, Location)]:
            pooled = pool_locations(locations, rows)
            variable = Variable(
                item.name,
                item.column,
                item.steps,
                knots=choose_knots(item, locations, rows) if item.df else (),
                centre=pooled.centre,
                scale=pooled.spread or 1.0,
                constant=not pooled.spread,
                unit=unit_of[key(item.column)],
            )
        else:
            listings = [summary for summary in own if not isinstance(summary, Location)]
            levels = _pool_levels(listings, key(item.column) in map(key, selection.categorical))
            variable = Variable.categorical(item.column, _with_base(item, levels))
        variables.append(variable)
    return selection.model(variables)


def _pool_levels(sites: Sequence[Levels], as_written: bool) -> list[str]:
    """In their declared order, if they have one. Otherwise they are sorted, by value if all are numbers."""
    same = str if as_written or any(map(differ_in_case_alone, sites)) else key
    spellings = Counter(level for site in sites for level in site)
    commonest = {same(level): level for level, _ in reversed(spellings.most_common())}
    levels = sorted(commonest.values())
    numbers = {level: number for level in levels if (number := parse_number(level, None)) is not None}
    if len(numbers) == len(levels):
        levels.sort(key=numbers.__getitem__)
    # A site whose type lacks some levels gives the others lower ranks, so the highest is nearest the truth.
    ranks: dict[str, int] = {}
    in_order = True
    for site in sites:
        declared = {commonest[same(text)]: n for text, n in site.items() if n is not None}
        in_order &= list(declared) == [level for level in levels if level in declared]
        ranks |= {level: max(rank, ranks.get(level, 0)) for level, rank in declared.items()}
    return levels if in_order else sorted(levels, key=lambda level: (level not in ranks, ranks.get(level, 0)))


def _with_base(expression: Expression, levels: list[str]) -> list[str]:
    if (base := expression.base) is None:
        return levels
    alike = [base] if base in levels else [level for level in levels if key(level) == key(base)]
    if len(alike) != 1:
        raise InputError(
            f"The term {quoted(expression.name)} has the base {quoted(base)}, which is no level of the "
            f"fitted rows. Choose one of {listed(levels)}."
        )
    return [*alike, *(level for level in levels if level not in alike)]
