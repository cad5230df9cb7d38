"""A synthetic run's error beside the theory."""

from collections.abc import Iterable, Mapping
from typing import Any

from bitlogit.engine.result import Result
from bitlogit.report.tables import LOSS_NAMES, Table, number


def error_tables(result: Result) -> list[Table]:
    certificate, bounds = result["certificate"], result["bounds"]
    lines = {
        f"Upper bound, with probability {1 - certificate['delta']:g}" if certificate else "": certificate,
        "Measured in this run": result["truth"],
        "Predicted for this scheme": result["predicted"],
        "PrivUnit on float vectors: a yardstick, not a bound": result.get("yardstick"),
        "Pooled fit, with no bit limit": result["unlimited"],
        "Best lower bound": bounds,
    }
    rows = [[name, *(number(part[loss]) for loss in LOSS_NAMES)] for name, part in lines.items() if part]
    tables = [Table("Error", ("", *LOSS_NAMES.values()), rows)]
    if bounds:
        tables.append(bound_table("Lower bounds on the mean error at the worst θ", bounds["all"]))
    return tables


def bound_table(title: str, bounds: Iterable[Mapping[str, Any]]) -> Table:
    rows = [
        (bound["name"], LOSS_NAMES[bound["loss"]], number(bound["value"]), remark(bound)) for bound in bounds
    ]
    return Table(title, ("Result", "Loss", "Bound", "Note"), rows)


def remark(entry: Mapping[str, Any]) -> str:
    return f"{'does not apply: ' * (entry['value'] is None)}{entry['note']}"
