"""`bitlogit report`: a run or a sweep as one HTML page, with its figures as files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit_cli.terminal import plain


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="DIR", help="the folder of a run or a sweep, or a result.json")
    add("--out", type=Path, metavar="DIR", help="for report.html and figures/ (default: that folder)")


def execute(arguments: Namespace) -> int:
    from bitlogit.report.write import FIGURES, write_report

    page = write_report(arguments.source, arguments.out)
    print(plain(f"Wrote {page}. Its figures are in {page.parent / FIGURES}."))
    return 0
