"""`bitlogit audit`: recount a finished run's bits and recompute its estimate."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit.engine.result import Result, result_json, reworded
from bitlogit_cli.flags import as_flags
from bitlogit_cli.terminal import log, print_table
from bitlogit_coordinator.audit import audit


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's folder")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the run's reference, if it has moved")
    parser.add_argument("--json", action="store_true", help="print the recomputed result")


def execute(arguments: Namespace) -> int:
    found = audit(arguments.folder, arguments.reference)
    result = reworded(found.result, as_flags)
    if arguments.json:
        print(result_json(result))
    else:
        header = ["site", "rows", "messages", "message bits", "summary bits", "bytes up", "bytes down"]
        rows = [_row(site["name"], site) for site in result["sites"]]
        print_table("Recounted from the journal", header, [*rows, _row("all", result)])
    compared = (
        f"It agrees with {', '.join(found.checked)}." if found.checked else "There are no outputs to compare."
    )
    log(f"The journal is intact, with digest {found.digest}. {compared}")
    return 0


def _row(name: str, part: Result) -> list[str]:
    counts = (part["rows"], *part["uplink"].values(), part["downlink"]["wire_bytes"])
    return [name, *(f"{count:,}" for count in counts)]
