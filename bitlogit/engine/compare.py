"""The likelihood-ratio test of one fitted model against a larger one."""

from typing import Any

from bitlogit.data.model_spec import Variable
from bitlogit.data.nesting import changed_columns, is_nested, same_rows
from bitlogit.data.readers.spelling import key, listed, quoted
from bitlogit.data.saved import saved_model
from bitlogit.engine.result import FORMAT, Result
from bitlogit.errors import InputError
from bitlogit.glm.inference import chi2_tail


def compare(first: Result, second: Result) -> dict[str, Any]:
    """The two may come in either order."""
    for place, result in (("The first result", first), ("The second result", second)):
        if obstacle := _obstacle(result):
            raise InputError(f"{place} {obstacle}.")
    small, large = sorted((first, second), key=_parameters)
    if not same_rows(small, large):
        raise InputError(_other_setting(first, second) or _other_rows(first, second))
    if changed := changed_columns(small, large):
        raise InputError(
            f"The values of {listed(changed)} changed between the two fits, so their likelihoods can't be "
            "compared. Fit both on the same data."
        )
    if not (degrees := _parameters(large) - _parameters(small)) or not is_nested(small, large):
        raise InputError(
            "Neither model is a special case of the other with fewer coefficients, so there is no "
            f"likelihood-ratio test. Their AICs are {first['aic']:,.1f} and {second['aic']:,.1f}."
        )
    statistic = max(2 * (large["log_likelihood"] - small["log_likelihood"]), 0)
    return {
        "format": FORMAT,
        "kind": "compare",
        "statistic": statistic,
        "df": degrees,
        "p": chi2_tail(statistic, degrees),
        "rows": small["rows"],
        "models": [
            {"parameters": _parameters(result)}
            | {key: result[key] for key in ("log_likelihood", "aic", "bic")}
            for result in (small, large)
        ],
    }


def _obstacle(result: Result) -> str:
    options, data = result["job"]["options"], result["job"]["data"]
    if "model" not in result or result.get("kind", "fit") != "fit":
        return "is not a fit of tables"
    if not result["converged"]:
        return "didn't converge, so its likelihood has no maximum"
    if result.get("log_likelihood") is None:
        return "has no likelihood. Fit it again, without `bits`"
    if options["l2"] or options["firth"]:
        return "is penalised, so the test's χ² law doesn't hold. Fit it without `l2` and `firth`"
    if options["robust"] or data["cluster"]:
        return "doesn't trust its own likelihood, as it has `robust` or `cluster`. Use its joint Wald tests"
    return ""


def _parameters(result: Result) -> int:
    return sum(entry["estimate"] is not None for entry in result["coefficients"])


def _other_setting(first: Result, second: Result) -> str:
    """What the user chose differently, of all that the rows' digests rest on."""
    one, other = _settings(first), _settings(second)
    for name in one:
        if key(one[name]) != key(other[name]):
            return (
                f"The models differ in {name} ({one[name]} and {other[name]}), so their likelihoods can't be "
                "compared. Fit both alike."
            )
    return ""


def _settings(result: Result) -> dict[str, str]:
    selection = saved_model(result).selection
    given = {
        "label": selection.label,
        "weights": selection.weights,
        "trials": selection.trials,
        "positive": result.get("positive"),
    }
    left_out = sorted(site["name"] for site in result["sites"] if site.get("left_out"))
    settings = {f"`{name}`": quoted(value) if value else "none" for name, value in given.items()}
    return settings | {"`leave_out`": listed(left_out) if left_out else "none"}


def _other_rows(first: Result, second: Result) -> str:
    """The remedy names the terms that only one of them has, if the counts show that they chose rows."""
    names = ",".join(sorted(_terms(first) ^ _terms(second)))
    remedy = "Fit both on the same data."
    if names and _counts(first) != _counts(second):
        remedy = f"Fit both on the same data, at the same sites, with `complete={quoted(names)}`."
    return (
        f"The models were fitted on different rows ({first['rows']:,} and {second['rows']:,}), or on data "
        f"that changed in between, so their likelihoods can't be compared. {remedy}"
    )


def _counts(result: Result) -> list[list[Any]]:
    names = ("rows", "withheld", "dropped_by_column")
    return [[site.get(name) for name in names] for site in result["sites"]]


def _terms(result: Result) -> set[str]:
    """As `complete` takes them. A term that has a spline is written as in a formula."""
    model, found = saved_model(result).model, set()
    for term in model.terms:
        variables = [model.variables[place] for place in term]
        curved = any(variable.knots for variable in variables)
        found.add(":".join(_in_formula(variable) if curved else variable.column for variable in variables))
    return found


def _in_formula(variable: Variable) -> str:
    name, column = variable.name if variable.knots else variable.column, variable.column
    return name if column.isidentifier() else name.replace(column, f"`{column}`", 1)
