"""`bitlogit validate`: score a saved model where the rows are."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit.engine.result import read_result
from bitlogit.engine.validate import validate_job
from bitlogit_cli import jobs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT", help="a fit's result.json, or its folder")
    jobs.add_site_arguments(parser)
    add = parser.add_argument_group("rows").add_argument
    add("--leave-out", action="append", default=[], metavar="SITE", help="do without this site (repeatable)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="of a file that doesn't show it: . or ,")
    add("--encoding", metavar="NAME", help="of text files (default: as in the fit)")
    jobs.add_output_arguments(parser)
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    result = read_result(arguments.result)
    job = validate_job(result, arguments.seed, arguments.leave_out, arguments.encoding, arguments.decimal)
    return jobs.run_at_sites(arguments, job)
