"""The likelihood-ratio test of one fitted model against a larger one."""

from typing import Any

from bitlogit.data.nesting import is_nested, same_rows
from bitlogit.data.readers.spelling import quoted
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
        raise InputError(
            f"The models were fitted on different rows ({first['rows']:,} and {second['rows']:,}), so their "
            f"likelihoods can't be compared. Fit both at the same sites with {_remedy(small, large)}."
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


def _remedy(small: Result, large: Result) -> str:
    """Naming the terms that only one of them has."""
    own, other = (_terms(result) for result in (small, large))
    names = ",".join(sorted(own ^ other))
    return f"`complete={quoted(names)}`" if names else "`complete` naming the columns of both"


def _terms(result: Result) -> set[str]:
    model = saved_model(result).model
    return {":".join(model.variables[place].column for place in term) for term in model.terms}
