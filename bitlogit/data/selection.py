"""What every site is told to take from its table. It is public, and comes before any level is known."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from bitlogit.data.formula import Expression, Formula, parse_formula
from bitlogit.data.labels import label_key
from bitlogit.data.model_spec import ModelSpec, Variable, differ_in_case_alone
from bitlogit.data.readers.reading import Reading
from bitlogit.data.readers.spelling import MISSING, key, quoted
from bitlogit.data.spec import TableSpec
from bitlogit.errors import InputError

SITE = "site"
"""A column that a node fills with its own name, unless its table has one."""
ROLES = ("weights", "trials", "offset", "cluster")
_SPLINE = re.compile(r"(^|:)\s*ns\(")


class Selection(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    label: str
    positive: str | None = None
    classes: tuple[str, ...] = ()  # the label's only values, if a schema lists them
    features: tuple[str, ...] | None = None  # None for every column that has no other use
    formula: Formula | None = None  # None for an intercept and a main effect of each feature
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()  # columns that a model already knows to be text
    weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    cluster: str | None = None
    complete: tuple[tuple[str, ...], ...] = ()  # terms that choose rows as if they were fitted
    splines: Formula | None = None  # those of these terms that have a spline, whose knots choose rows too
    as_is: tuple[str, ...] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    known_levels: tuple[str, ...] = ()  # under `every_row`, those that a column of junk must not crowd out
    labelled: bool = True  # whether a row needs its label
    every_row: bool = False  # whether a row that can't be fitted stays, as zeros, so that nothing shows it

    @property
    def roles(self) -> dict[str, str]:
        """The columns of weights and the like, by option."""
        return {role: name for role in ROLES if (name := getattr(self, role))}

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that are asked for by name, but for the label."""
        return _distinct([*self._with_values, *self.roles.values()])

    @property
    def _with_values(self) -> tuple[str, ...]:
        """Those whose values matter, as a cluster's don't."""
        roles = (name for role, name in self.roles.items() if role != "cluster")
        splines = (item.column for item in self.splines.expressions) if self.splines else ()
        return _distinct(
            [*(self.features or ()), *roles, *(name for term in self.complete for name in term), *splines]
        )

    @property
    def columns(self) -> tuple[str, ...] | None:
        """Every column that is read, or None for all that aren't ignored."""
        return None if self.features is None else _distinct([self.label, *self.named])

    @property
    def reading(self) -> Reading:
        named = self._with_values
        return Reading(
            label=self.label,
            columns=None if self.features is None else (),
            optional=named,
            ignore=tuple(name for name in self.ignore if key(name) not in map(key, named)),
            categorical=self.categorical,
            text=self.text,
            ids=(self.cluster,) if self.cluster else (),
            as_is=self.as_is,
            label_is_text=not self.trials,
            labelled=self.labelled,
            encoding=self.encoding,
            decimal=self.decimal,
            lenient=self.every_row,
            known_levels=self.known_levels,
        )

    def expressions(self, features: Iterable[str]) -> tuple[Expression, ...]:
        """The model's variables at a site that has these features."""
        return (
            self.formula.expressions if self.formula else tuple(Expression(name, name) for name in features)
        )

    @property
    def unfitted(self) -> tuple[Expression, ...]:
        """The splines that only choose rows. The survey places their knots as it does a model's."""
        return tuple(item for item in self.splines.expressions if item.df) if self.splines else ()

    def with_knots(self, knots: Mapping[Expression, Sequence[float]]) -> "Selection":
        """`knots` has all those of each unfitted spline."""
        if not self.splines:
            return self
        placed = {
            item: replace(item, knots=tuple(inner), boundary=(low, high))
            for item, (low, *inner, high) in knots.items()
        }
        expressions = tuple(placed.get(item, item) for item in self.splines.expressions)
        return replace(self, splines=replace(self.splines, expressions=expressions))

    def model(self, variables: Sequence[Variable]) -> ModelSpec:
        if self.formula:
            return ModelSpec(tuple(variables), self.formula.terms, self.formula.intercept)
        return ModelSpec.additive(variables)

    def under(self, model: ModelSpec, every_row: bool = False) -> "Selection":
        """For tables that had no part in making the model."""
        text = _distinct(variable.column for variable in model.variables if variable.levels)
        features = _distinct(variable.column for variable in model.variables)
        levels = (*self.classes, *(level for variable in model.variables for level in variable.levels))
        known = _distinct(levels) if every_row else ()
        literal = (item.column for item in model.variables if MISSING.intersection(map(key, item.levels)))
        chosen = replace(
            self, features=features, ignore=(), text=text, as_is=_distinct([*self.as_is, *literal])
        )
        cased = (item.column for item in model.variables if differ_in_case_alone(item.levels))
        categorical = _distinct([*self.categorical, *cased])
        return replace(chosen, categorical=categorical, known_levels=known, every_row=every_row)

    def unlabelled(self) -> "Selection":
        """For rows that are only to be laid out, such as those to predict."""
        unused = (*self.ignore, *(name for role, name in self.roles.items() if role != "offset"))
        label = "" if self.trials else self.label  # counts of successes are no classes
        bare = replace(self, label=label, weights=None, trials=None, cluster=None, complete=(), splines=None)
        return replace(bare, ignore=unused, labelled=False, every_row=False)


def select(spec: TableSpec) -> Selection:
    """At the coordinator, since it reads the formula's text or the schema's file."""
    label, positive, features, categorical = spec.label, spec.positive, spec.columns, spec.categorical
    formula, classes = None, tuple[str, ...]()
    if spec.formula:
        label, formula = parse_formula(spec.formula)
        features = _distinct(expression.column for expression in formula.expressions)
        categorical += tuple(item.column for item in formula.expressions if item.categorical)
    if schema := spec.parsed_schema:
        label, classes, positive = schema.label, tuple(schema.classes), schema.classes[1]
        features = tuple(variable.column for variable in schema.model.variables)
        if spec.positive is not None and label_key(spec.positive) != label_key(positive):
            raise InputError(
                f"`positive` is {quoted(spec.positive)}, but the schema's is {quoted(positive)}. Drop it."
            )
    if spec.label and key(spec.label) != key(label):
        raise InputError(
            f"`label` is {quoted(spec.label)}, but the model's is {quoted(label)}. Drop `label`."
        )
    roles = {role: getattr(spec, role) for role in ROLES}
    _check_uses(spec, label, features or (), {role: name for role, name in roles.items() if name})
    if features is not None and not spec.formula:
        unwanted = {key(name) for name in (label, "", *spec.ignore)}
        features = _distinct(name for name in features if key(name) not in unwanted)
    complete = [text for text in _rejoined(spec.complete) if key(text) not in ("", key(label))]
    curved = [text for text in complete if _SPLINE.search(text)]
    return Selection(
        label,
        positive,
        classes,
        features,
        formula,
        spec.ignore,
        categorical,
        **roles,
        complete=tuple(_term(text) for text in complete if text not in curved),
        splines=parse_formula(f"`{label}` ~ {' + '.join(curved)}")[1] if curved else None,
        as_is=spec.as_is,
        encoding=spec.encoding,
        decimal=spec.decimal,
    )


def _check_uses(spec: TableSpec, label: str, features: tuple[str, ...], roles: dict[str, str]) -> None:
    for role, name in roles.items():
        if key(name) == key(label):
            raise InputError(f"`{role}` is {quoted(name)}, which is the label. Name another column.")
    for name in spec.ignore if spec.columns is None else ():
        if key(name) in map(key, features):
            raise InputError(f"{quoted(name)} is both in the model and in `ignore`. Remove it from one.")


def _rejoined(texts: Iterable[str]) -> Iterator[str]:
    """A list that was split at its commas has cut a spline's brackets."""
    term = ""
    for text in texts:
        term += "," * bool(term) + text
        if not _SPLINE.search(term) or term.count("(") <= term.count(")"):
            yield term
            term = ""
    yield term


def _term(text: str) -> tuple[str, ...]:
    """Backticks keep a name that has a colon whole."""
    whole = text.strip().startswith("`") and text.count("`") == 2 and text.strip().endswith("`")
    return tuple(name.strip().strip("`") for name in ([text] if whole else text.split(":")))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    """The first spelling of each."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(key(name), name)
    return tuple(first.values())
