"""The report on one run."""

from typing import Any

from bitlogit.engine.result import Result, inference
from bitlogit.report.page import Page
from bitlogit.report.run_figures import run_charts
from bitlogit.report.tables import LOSS_NAMES, Table, interval, number

LEAST_P = 1e-16


def run_page(result: Result) -> Page:
    page, charts = Page(_title(result)), {chart.name: chart for chart in run_charts(result)}
    page.paragraph(_outline(result))
    if not result["converged"]:
        page.paragraph(f"Not converged. {result['reason']}", alert=True)
    for warning in result["warnings"]:
        page.paragraph(warning, alert=True)

    page.heading("Coefficients")
    page.chart(charts["coefficients"])
    page.table(_coefficients(result))
    if result["truth"] is None:
        terms = [term for term in result["model"]["terms"] if term["levels"][1:]]
        if baselines := ", ".join(f"{term['name']}={term['levels'][0]}" for term in terms):
            page.paragraph(f"Baselines: {baselines}")
    if result["truth"] or "progress" in charts:
        page.heading("Error" if result["truth"] else "Progress")
    if "progress" in charts:
        page.chart(charts["progress"])
    for table in _errors(result) if result["truth"] else ():
        page.table(table)
    page.heading("Traffic")
    page.chart(charts["traffic"])
    page.table(_sites(result))
    return page


def _title(result: Result) -> str:
    if result["truth"]:
        return f"{result['scheme']} on the {result['job']['data']['design']['name']} design"
    return f"Log-odds that {result['label']} is {result['positive'] or 'true'}"


def _outline(result: Result) -> str:
    job, bits = result["job"], result["bits"]
    options, data = job["options"], job["data"]
    each = f"for each {options['rows_per_message']:,} rows" if options["rows_per_message"] > 1 else "a row"
    parts = [
        f"{result['rows']:,} rows at {len(result['sites']):,} node{'s' * (len(result['sites']) > 1)}",
        f"d = {len(result['coefficients']):,}",
        f"signal {data['signal']:g}" if result["truth"] else f"scheme {result['scheme']}",
        result["truth"]
        and data["design"]["correlation"]
        and f"correlation {data['design']['correlation']:g}",
        bits and f"k = {bits:,} {each}{' on average' * options['average']}",
        options["quantiser"] and f"quantiser {options['quantiser']}",
        options["l2"] and f"l2 = {options['l2']:g}",
        f"seed {job['seed']}",
    ]
    return f"{', '.join(filter(None, parts))}.{' Converged.' * result['converged']}"


def _coefficients(result: Result) -> Table:
    def row(index: int, entry: dict[str, Any]) -> dict[str, str]:
        tests, value = inference(entry, result["converged"]), number(entry["estimate"], "#.4g")
        cells = {"Name": entry["name"], "Estimate" if result["converged"] else "Last value": value}
        if result["truth"]:
            cells["True θ"] = number(result["truth"]["theta"][index], "#.4g")
        if result["converged"]:
            tiny = tests["p"] is not None and tests["p"] < LEAST_P
            cells |= {
                "Standard error": number(entry["std_error"], "#.3g"),
                "From quantising": number(entry["quantisation_error"], "#.3g"),
                "95% interval": interval(tests["ci_low"], tests["ci_high"], "#.4g"),
                "z": number(tests["z"], ".2f"),
                "p": f"<{LEAST_P}" if tiny else number(tests["p"], "#.2g"),
                "Odds ratio": number(tests["odds_ratio"], "#.4g"),
            }
        return cells | {"Note": "no estimate" * (entry["estimate"] is None)}

    rows = [row(index, entry) for index, entry in enumerate(result["coefficients"])]
    return _table(
        "All coefficients" if result["truth"] else "All coefficients, on the files' own scale", rows
    )


def _errors(result: Result) -> list[Table]:
    certificate, bounds = result["certificate"], result["bounds"]
    lines = {
        f"Upper bound, with probability {1 - certificate['delta']:g}" if certificate else "": certificate,
        "Measured in this run": result["truth"],
        "Predicted for this scheme": result["predicted"],
        "Pooled fit, with no bit limit": result["unlimited"],
        "Best lower bound": bounds,
    }
    rows = [[name, *(number(part[loss]) for loss in LOSS_NAMES)] for name, part in lines.items() if part]
    tables = [Table("At the end of the run", ("", *LOSS_NAMES.values()), rows)]
    if bounds:
        rows = [
            [
                bound["name"],
                LOSS_NAMES[bound["loss"]],
                number(bound["value"]),
                "Does not apply: " * (bound["value"] is None) + bound["note"],
            ]
            for bound in bounds["all"]
        ]
        tables.append(Table("Lower bounds", ("Result", "Loss", "Bound", "Note"), rows))
    return tables


def _sites(result: Result) -> Table:
    def row(site: dict[str, Any]) -> dict[str, str]:
        counts = {
            "Rows used": site["rows"],
            "Rows dropped": site.get("dropped"),
            "Messages": site["uplink"]["messages"],
            "Message bits": site["uplink"]["message_bits"],
            "Summary bits": site["uplink"]["summary_bits"],
            "Bytes up": site["uplink"]["wire_bytes"] or None,  # a run in one process has no wire
            "Bytes down": site["downlink"]["wire_bytes"] or None,
        }
        name = site["name"] + " (lost)" * site.get("lost", False)
        return {"Node": name} | {column: number(count, ",") for column, count in counts.items()}

    dropped = [site["dropped"] for site in result["sites"] if site.get("dropped") is not None]
    total = result | {"name": "All nodes", "dropped": sum(dropped) if dropped else None}
    return _table("The ledger", [row(site) for site in (*result["sites"], total)])


def _table(title: str, rows: list[dict[str, str]]) -> Table:
    """Without the columns that are empty throughout."""
    header = [column for column in rows[0] if any(row[column] for row in rows)]
    return Table(title, header, [[row[column] for column in header] for row in rows])
