"""`bitlogit audit`: verify a run's journal and, with the run's own revision, recompute its result."""

from argparse import ArgumentParser, Namespace
from dataclasses import astuple
from pathlib import Path

from bitlogit.engine.result import result_json
from bitlogit.errors import BitlogitError
from bitlogit_cli.flags import as_flags
from bitlogit_cli.terminal import log, print_table
from bitlogit_coordinator.audit import Audit, audit
from bitlogit_coordinator.folder import RESULT


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the run's folder")
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the run's reference, if it has moved")
    parser.add_argument("--json", action="store_true", help="print the result, recomputed if it can be")


def execute(arguments: Namespace) -> int:
    found = audit(arguments.folder, arguments.reference, as_flags)
    if not arguments.json:
        header = ["site", "messages", "message bits", "summary bits", "bytes up", "bytes down"]
        rows = [_row(found, name, site) for site, name in [*enumerate(found.sites), (None, "all")]]
        print_table("Recounted from the journal", header, rows)
    verb = "is" if len(found.checked) == 1 else "are"
    outputs = f", and so {verb} {', '.join(found.checked)}" if found.checked else ""
    log(f"The journal is intact, with digest {found.digest}{outputs}.")
    log("Verified: the chain, the digests, each frame's length and the bits.")
    if found.obstacle:
        log(f"Not recomputed. {found.obstacle}")
    else:
        log("Recomputed from the frames." + f" Every number in {RESULT} agrees." * (RESULT in found.checked))
    if arguments.json:
        if found.result is None:
            raise BitlogitError("There is no result to print: the folder has none, and none was recomputed.")
        print(result_json(found.result))
    return 0


def _row(found: Audit, name: str, site: int | None) -> list[str]:
    return [name, *(f"{count:,}" for count in astuple(found.ledger.total(site)))]
