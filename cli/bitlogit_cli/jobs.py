"""The options that `run`, `fit`, `coordinator` and `node` share, and the job that they describe."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine.job import DEFAULT_BITS, Job, complete_job
from bitlogit.engine.responder import DEFAULT_MIN_ROWS
from bitlogit.schemes import SCHEMES
from bitlogit.schemes.options import Options
from bitlogit_cli.options import add_design_arguments, design_from
from bitlogit_node.conversation import Limits
from bitlogit_proto.channels import DEFAULT_DEADLINE


def add_experiment_arguments(parser: ArgumentParser) -> None:
    add_design_arguments(parser)
    parser.add_argument(
        "--rows", type=int, default=10**6, metavar="N", help="over all nodes (default 1000000)"
    )


def add_table_arguments(parser: ArgumentParser, required: bool) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--label", required=required, metavar="COLUMN", help="the column to predict")
    add("--positive", metavar="VALUE", help="the label's value that counts as 1")
    add("--columns", action="append", default=[], metavar="A,B", help="fit only these columns")
    add("--ignore", action="append", default=[], metavar="COLUMN", help="leave a column out (repeatable)")
    add("--categorical", action="append", default=[], metavar="COLUMN", help="read as levels (repeatable)")
    add("--reference", metavar="FILE", help="public unlabelled rows, so that nodes send no summaries")
    add("--decimal", choices=(".", ","), metavar="MARK", help="of a file that doesn't show it: . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="of text files (default %(default)s)")


def add_run_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("scheme").add_argument
    add("--bits", type=int, metavar="K", help=f"for each message (default {DEFAULT_BITS} for synthetic rows)")
    add(
        "--scheme",
        metavar="NAME",
        help=f"{', '.join(SCHEMES)} or a plug-in (default: one that suits the data)",
    )
    add("--quantiser", metavar="NAME", help="another quantiser for the score scheme")
    add("--average", action="store_true", help="spend K bits a row on average, not on every row")
    add("--rows-per-message", type=int, default=1, metavar="L", help="send one message for each L rows")
    add("--l2", type=float, default=0.0, metavar="STRENGTH", help="a ridge penalty on the summed loss")
    add("--seed", type=int, default=0, help="of all randomness (default 0)")
    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, metavar="DIR", help="resumes the run that is there (default: new, under runs/)")
    add("--json", action="store_true", help="print the result as JSON, in place of the tables")
    add_deadline(parser, "a node")


def add_deadline(parser: ArgumentParser, peer: str) -> None:
    wording = f"how long to wait for {peer} (default {DEFAULT_DEADLINE:g})"
    parser.add_argument(
        "--deadline", type=_seconds, default=DEFAULT_DEADLINE, metavar="SECONDS", help=wording
    )


def add_limit_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what a node will send").add_argument
    add("--max-uplink", type=_count, metavar="BYTES", help="at most this much in the run, restarts included")
    wording = "no sums or summaries over fewer rows (default %(default)s)"
    add("--min-rows", type=_count, default=DEFAULT_MIN_ROWS, metavar="N", help=wording)


def limits_from(arguments: Namespace) -> Limits:
    return Limits(arguments.max_uplink, arguments.min_rows)


def experiment_from(arguments: Namespace) -> Experiment:
    return Experiment(design_from(arguments), arguments.rows, arguments.signal, arguments.workers)


def table_from(arguments: Namespace) -> TableSpec:
    return TableSpec(
        arguments.label,
        arguments.positive,
        columns=tuple(name for names in arguments.columns for name in _split(names)),
        ignore=tuple(arguments.ignore),
        categorical=tuple(arguments.categorical),
        reference=arguments.reference and os.fspath(Path(arguments.reference).absolute()),
        encoding=arguments.encoding,
        decimal=arguments.decimal,
    )


def job_from(arguments: Namespace, data: Experiment | TableSpec) -> Job:
    given = Options(
        arguments.scheme or "",
        arguments.bits,
        arguments.quantiser,
        arguments.average,
        arguments.rows_per_message,
        arguments.l2,
    )
    return complete_job(given, data, arguments.seed)


def _split(names: str) -> list[str]:
    """As a line of CSV, so that a name with a comma can be quoted."""
    import csv

    return [name for row in csv.reader(names.splitlines()) for name in row]


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)
