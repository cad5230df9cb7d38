"""The closing tables of a synthetic run: its bits, and its error beside the theory."""

from collections.abc import Iterable, Mapping
from typing import Any

from bitlogit.engine.result import Result
from bitlogit_cli.terminal import plain, print_table

LOSSES = {"squared_error": "Squared error", "excess_risk": "Excess risk"}


def show(result: Result) -> None:
    data, uplink = result["job"]["data"], result["uplink"]
    traffic = [
        ("Messages", uplink["messages"]),
        ("Message bits", uplink["message_bits"]),
        ("Summary bits", uplink["summary_bits"]),
        ("Uplink bytes, serialised", uplink["wire_bytes"]),
        ("Downlink bytes, serialised", result["downlink"]["wire_bytes"]),
    ]
    title = (
        f"{result['scheme']} on the {data['design']['name']} design: d = {data['design']['dim']}, "
        f"n = {result['rows']:,}, {describe_budget(result['job']['options'])}, nodes: {len(result['sites'])}"
    )
    print_table(title, ("Traffic", "Total"), [(name, f"{count:,}") for name, count in traffic])

    lines = [
        ("Measured in this run", result["truth"]),
        ("Predicted for this scheme", result["predicted"]),
        ("Pooled fit, with no bit limit", result["unlimited"]),
        ("Best lower bound", result["bounds"]),
    ]
    if certificate := result["certificate"]:
        lines.insert(0, (f"Upper bound, with probability {1 - certificate['delta']:g}", certificate))
    rows = [(name, *(figure(errors[loss]) for loss in LOSSES)) for name, errors in lines if errors]
    print_table("Error", ("", *LOSSES.values()), rows)
    if result["bounds"]:
        show_bounds("Lower bounds on the mean error at the worst θ", result["bounds"]["all"])
    for warning in result["warnings"]:
        print(plain(f"Warning: {warning}"))
    if not result["converged"]:
        print(plain(f"Not converged: {result['reason']}"))


def show_bounds(title: str, bounds: Iterable[Mapping[str, Any]]) -> None:
    rows = [(bound["name"], LOSSES[bound["loss"]], figure(bound["value"]), remark(bound)) for bound in bounds]
    print_table(title, ("Result", "Loss", "Bound", "Note"), rows)


def describe_budget(options: Mapping[str, Any]) -> str:
    if options["bits"] is None:
        return "no bit budget"
    if options["rows_per_message"] > 1:
        return f"k = {options['bits']} for each {options['rows_per_message']:,} rows"
    return f"k = {options['bits']}{' on average' * options['average']}"


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3e}"


def remark(entry: Mapping[str, Any]) -> str:
    return f"{'does not apply: ' * (entry['value'] is None)}{entry['note']}"
