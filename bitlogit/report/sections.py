"""What is said of a result, once for the terminal, for Python's summary, for Jupyter and for the page."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from bitlogit.engine.result import Result
from bitlogit.errors import printable
from bitlogit.report.fit_tables import coefficient_table, likelihood_line, site_estimate_table, wald_table
from bitlogit.report.tables import Table, as_text, number
from bitlogit.report.theory_tables import error_tables

Part = Table | str
OTHER_KINDS = {"describe": ("Cohort", "cohort_tables"), "validate": ("Validation", "validation_tables")}


def title(result: Result) -> str:
    if result.get("truth"):
        return f"{result['scheme']} on the {result['job']['data']['design']['name']} design"
    outcome = f"{result['label']} is {result['positive'] or '1, yes or true'} (the positive value)"
    opening = {"describe": "The cohort, by whether", "validate": "Validating the odds that"}
    return f"{opening.get(result.get('kind', 'fit'), 'Log-odds that')} {outcome}"


def outline(result: Result) -> str:
    """The rows, and every setting that bears on the figures."""
    job, sites = result["job"], len(result["sites"])
    options, data = job["options"], job["data"]
    parts = [f"{result['rows']:,} rows at {sites:,} site{'s' * (sites != 1)}"]
    if "coefficients" in result:
        correlation = data.get("design", {}).get("correlation")
        parts += [
            f"d = {len(result['coefficients']):,}",
            f"signal {data['signal']:g}" if result["truth"] else f"scheme {result['scheme']}",
            correlation and f"correlation {correlation:g}",
            budget_words(options),
            options.get("unknown_law") and "the law of X unknown",
            options["quantiser"] and f"quantiser {options['quantiser']}",
            *(f"{name} = {value}" for name, value in options.get("parameters", {}).items()),
            options["l2"] and f"shrunk by the ridge penalty l2 = {options['l2']:g}",
            options.get("firth") and "Firth's correction",
            options.get("robust") and "robust errors",
            *(
                f"{name} {data[name]}"
                for name in ("weights", "trials", "offset", "cluster")
                if data.get(name)
            ),
        ]
    return (
        ", ".join(filter(None, [*parts, f"seed {job['seed']}"]))
        + "."
        + " NOT CONVERGED." * (not result["converged"])
    )


def budget_words(options: Mapping[str, Any]) -> str:
    if options["bits"] is None:
        return "no bit budget"
    each = f"for each {options['rows_per_message']:,} rows" if options["rows_per_message"] > 1 else "a row"
    private = f" at ε = {options['epsilon']:g}" if options.get("epsilon") else ""
    return f"k = {options['bits']:,} {each}{' on average' * options['average']}{private}"


def alerts(result: Result) -> list[str]:
    warnings = [f"Warning: {warning}" for warning in result["warnings"]]
    return warnings if result["converged"] else [*warnings, f"Not converged: {result['reason']}"]


def sections(result: Result, full: bool = False) -> dict[str, list[Part]]:
    """By heading. Without `full`, what would crowd a terminal is left out."""
    found: dict[str, list[Part | None]] = {}
    if kind := OTHER_KINDS.get(result.get("kind", "fit")):
        found[kind[0]] = import_module(f"bitlogit.report.{kind[1]}").tables(result)
    elif result["truth"]:
        found["Coefficients"] = [coefficient_table(result) if full else None]
        found["Error"] = [*error_tables(result)]
    else:
        formula = result["job"]["data"].get("formula")
        found["Coefficients"] = [
            formula and f"Formula: {formula}",
            coefficient_table(result),
            *_codings(result),
            wald_table(result),
            likelihood_line(result),
        ]
        found["Sites"] = [site_estimate_table(result) if full else None]
    found["Traffic"] = [_site_table(result), *_losses(result), _bits_a_row(result)]
    return {heading: kept for heading, parts in found.items() if (kept := list(filter(None, parts)))}


def text_of(result: Result, full: bool = False) -> str:
    parts = [part for parts in sections(result, full).values() for part in parts]
    blocks = [as_text(part) if isinstance(part, Table) else printable(part) for part in parts]
    head, foot = (
        "\n".join(map(printable, lines)) for lines in ([title(result), outline(result)], alerts(result))
    )
    return "\n\n".join(filter(None, [head, *blocks, foot]))


def _codings(result: Result) -> list[str]:
    from bitlogit.data.saved import saved_model  # a synthetic run needs none of its imports

    variables = saved_model(result).model.variables
    notes = {
        "Baselines": [f"{each.column}={each.levels[0]}" for each in variables if each.levels[1:]],
        "Units": [f"{each.column} in {each.unit}" for each in variables if each.unit],
        "Knots": [
            f"{each.name} at {' '.join(f'{knot:g}' for knot in each.knots)}"
            for each in variables
            if each.knots
        ],
    }
    return [f"{name}: {', '.join(dict.fromkeys(items))}" for name, items in notes.items() if items]


def _site_table(result: Result) -> Table:
    def row(site: Mapping[str, Any]) -> dict[str, str]:
        counts = {
            "Rows used": site["rows"],
            "Dropped": site.get("dropped"),
            "Withheld": site.get("withheld") or None,
            "Messages": site["uplink"]["messages"],
            "Message bits": site["uplink"]["message_bits"],
            "Summary bits": site["uplink"]["summary_bits"],
            "Bytes up": site["uplink"]["wire_bytes"] or None,  # a run in one process has no wire
            "Bytes down": site["downlink"]["wire_bytes"] or None,
        }
        name = (
            site["name"] + " (lost)" * site.get("lost", False) + " (left out)" * site.get("left_out", False)
        )
        return {"Site": name} | {column: number(count, ",") for column, count in counts.items()}

    sites, total = result["sites"], result | {"name": "Total"}
    for key in ("dropped", "withheld"):
        counts = [site[key] for site in sites if site.get(key) is not None]
        total[key] = sum(counts) if counts else None
    return Table.of("Sites", [row(site) for site in (*sites, total)])


def _losses(result: Result) -> list[str]:
    return [
        f"{site['name']} dropped rows for: " + ", ".join(f"{name} {n:,}" for name, n in counts.items())
        for site in result["sites"]
        if (counts := site.get("dropped_by_column"))
    ]


def _bits_a_row(result: Result) -> str:
    uplink = result["uplink"]
    if not (result.get("bits") and uplink["summary_bits"] and result["rows"]):
        return ""
    each = (uplink["message_bits"] + uplink["summary_bits"]) / result["rows"]
    return f"With the summaries counted, the sites sent {each:,.2f} bits for each row."
