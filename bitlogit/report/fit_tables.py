"""A fit's coefficients and tests as tables."""

from collections.abc import Mapping
from typing import Any

from bitlogit.engine.coefficients import coefficients_of
from bitlogit.engine.result import Result
from bitlogit.report.tables import Table, as_text, p_value, rounded

RESOLUTION = 0.02
"""In standard errors: twice what the seed can move an estimate of `pooled`. No finer digit is shown."""
MOST_SITE_COLUMNS = 12


def coefficient_table(result: Result) -> Table:
    """On the files' own scale."""
    entries = coefficients_of(result)
    partly = not result["converged"] and any(entry["z"] is not None for entry in entries)
    truths = result["truth"]["theta"] if result["truth"] else [None] * len(entries)

    def row(entry: dict[str, Any], truth: float | None) -> dict[str, str]:
        error = entry["std_error"] if entry["z"] is not None else None
        unit = error and RESOLUTION * error

        def logit(field: str) -> str:
            return rounded(entry[field], unit) if unit else ""

        def odds(field: str) -> str:
            return rounded(entry[field], unit and entry[field] and min(unit, 0.1) * entry[field])

        missing = "redundant" if entry["estimate"] is None else "separated" * (partly and not error)
        if result["converged"] and entry["name"] in result["details"].get("unidentified", ()):
            missing = "not identified"
        return {
            "Coefficient": entry["name"],
            "Estimate" if partly or result["converged"] else "Last value, not an estimate": (
                missing or rounded(entry["estimate"], unit)
            ),
            "True θ": rounded(truth, unit),
            "Std. error": logit("std_error"),
            "From quantising": logit("quantisation_error"),
            "z": rounded(entry["z"], entry["z"] and max(RESOLUTION, 0.01 * abs(entry["z"]))),
            "p": p_value(entry["p"]),
            "95% interval": " to ".join(filter(None, map(logit, ("ci_low", "ci_high")))),
            "Odds ratio": odds("odds_ratio"),
            "Its 95% interval": " to ".join(filter(None, map(odds, ("odds_ratio_low", "odds_ratio_high")))),
        }

    return Table.of("Coefficients", list(map(row, entries, truths)))


def wald_table(result: Result) -> Table | None:
    """Only where some term has several coefficients: the others' tests are their z's."""
    tests = result.get("wald_tests", ())
    if all(test["df"] == 1 for test in tests):
        return None
    rows = [
        [
            test["term"],
            rounded(test["statistic"], max(0.01 * test["statistic"], 0.1)),
            str(test["df"]),
            p_value(test["p"]),
        ]
        for test in tests
    ]
    return Table("Joint Wald test of each term", ("Term", "χ²", "df", "p"), rows)


def likelihood_line(result: Result) -> str:
    names = {
        "log_likelihood": "Log-likelihood",
        "null_log_likelihood": "with no features",
        "deviance": "deviance",
        "aic": "AIC",
        "bic": "BIC",
    }
    parts = [f"{name} {result[key]:,.1f}" for key, name in names.items() if result.get(key) is not None]
    return "; ".join(parts) + "." * bool(parts)


def site_estimate_table(result: Result) -> Table | None:
    """Each site's own estimates beside the pooled ones."""
    sites = [site for site in result["sites"] if "estimates" in site][:MOST_SITE_COLUMNS]
    if not sites or len(result["sites"]) < 2:
        return None

    def cell(estimate: float | None, error: float | None) -> str:
        return (
            f"{rounded(estimate, RESOLUTION * error)} ({rounded(error, RESOLUTION * error)})" if error else ""
        )

    def own(site: Mapping[str, Any], column: int, pooled_error: float | None) -> str:
        estimate, error = site["estimates"][column], site["std_errors"][column]
        return cell(estimate, error) or rounded(estimate, pooled_error and RESOLUTION * pooled_error)

    rows = [
        [
            entry["name"],
            cell(entry["estimate"], entry["std_error"]),
            *(own(site, column, entry["std_error"]) for site in sites),
        ]
        for column, entry in enumerate(result["coefficients"])
    ]
    header = ["Coefficient", "Pooled", *(site["name"] for site in sites)]
    job, errors = result["job"], "with standard errors"
    if job["options"].get("robust") or job["data"].get("cluster"):
        sampled = job["data"].get("weights")
        errors = "which have no errors under sampling weights" if sampled else "with model-based errors"
    return Table(f"Each site's own estimates, {errors}", header, rows)


def comparison_text(test: Mapping[str, Any]) -> str:
    table, verdict = comparison_parts(test)
    return f"{as_text(table)}\n\n{verdict}"


def comparison_parts(test: Mapping[str, Any]) -> tuple[Table, str]:
    rows = [
        [name, str(model["parameters"]), *(f"{model[key]:,.2f}" for key in ("log_likelihood", "aic", "bic"))]
        for name, model in zip(("smaller", "larger"), test["models"], strict=True)
    ]
    header = ("Model", "Coefficients", "Log-likelihood", "AIC", "BIC")
    table = Table(f"Likelihood-ratio test, on {test['rows']:,} rows", header, rows)
    return table, f"χ² = {test['statistic']:.2f} on {test['df']} df, p = {test['p']:.2g}"
