"""`bitlogit compare`: the likelihood-ratio test of two fits."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit.engine.compare import compare
from bitlogit.engine.result import read_result
from bitlogit.report.fit_tables import comparison_text

FILE_NAME = "comparison.json"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results",
        nargs=2,
        type=Path,
        metavar="RESULT",
        help="a fit's result.json, or the folder that holds it",
    )
    add("--json", action="store_true", help="print the test as JSON")
    add("--out", type=Path, metavar="DIR", help=f"also write it to a new DIR/{FILE_NAME}")
    add("--seed", type=int, help="taken as by the other commands, though the test draws nothing")


def execute(arguments: Namespace) -> int:
    test = compare(*map(read_result, arguments.results))
    stored = json.dumps(test, indent=1)
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        with (arguments.out / FILE_NAME).open("x") as file:
            print(stored, file=file)
    print(stored if arguments.json else comparison_text(test))
    return 0
