"""`bitlogit report`: a run or a sweep as one HTML page, with its figures as files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit_cli.flags import as_flags
from bitlogit_cli.terminal import plain


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources", nargs="+", type=Path, metavar="DIR", help="of a sweep, of a study, or of runs for one page"
    )
    add("--out", type=Path, metavar="DIR", help="for report.html and figures/ (default: the first)")


def execute(arguments: Namespace) -> int:
    from bitlogit.report.write import FIGURES, write_report

    page = write_report(arguments.sources, arguments.out, as_flags)
    print(plain(f"Wrote {page}. Its figures are in {page.parent / FIGURES}."))
    return 0
