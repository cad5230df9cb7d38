"""The options that the commands which run a job share, and the job that they describe."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from bitlogit.data.spec import TableSpec
from bitlogit.data.synthetic import Experiment
from bitlogit.engine import keywords
from bitlogit.engine.job import DEFAULT_BITS, Job
from bitlogit.engine.policy import DEFAULT_MIN_ROWS
from bitlogit.errors import InputError
from bitlogit.schemes import SCHEMES
from bitlogit_cli.options import add_design_arguments, parameter
from bitlogit_cli.process import importing
from bitlogit_node.limits import Limits
from bitlogit_proto.channels import DEFAULT_DEADLINE


def add_experiment_arguments(parser: ArgumentParser) -> None:
    add_design_arguments(parser)
    parser.add_argument(
        "--rows", type=int, default=10**6, metavar="N", help="over all nodes (default 1000000)"
    )
    parser.add_argument("--unknown-law", action="store_true", help="don't tell the estimator the law of X")


def add_site_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="CSV, gzipped CSV or Parquet")
    parser.add_argument(
        "--connect", type=Path, metavar="INVITE", help="ask a standing study, in place of files"
    )


def add_table_arguments(parser: ArgumentParser, required: bool = False) -> None:
    add_column_arguments(parser, required)
    _add_model_arguments(parser)


def add_column_arguments(parser: ArgumentParser, required: bool = False) -> None:
    add = parser.add_argument_group("columns").add_argument
    add("--label", required=required, metavar="COLUMN", help="the column to predict")
    add("--positive", metavar="VALUE", help="the label's value that counts as 1")
    add("--columns", type=_split, action="extend", metavar="A,B", help="use only these columns")
    add("--ignore", action="append", metavar="COLUMN", help="leave a column out (repeatable)")
    add("--categorical", action="append", metavar="COLUMN", help="read as levels (repeatable)")
    add("--as-is", action="append", metavar="COLUMN", help="it only looks like an id, counts or unlike codes")
    add("--allow-copies", action="store_true", help="sites may hold the same rows")
    add("--leave-out", action="append", metavar="SITE", help="do without this site (repeatable)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="of a file that doesn't show it: . or ,")
    add("--encoding", default="utf-8", metavar="NAME", help="of text files (default %(default)s)")


def _add_model_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--formula", metavar="TEXT", help='such as "y ~ age * sex + ns(bmi, df=3) + site"')
    add("--complete", type=_split, action="extend", metavar="A,B", help="choose rows as if these were fitted")
    add("--weights", metavar="COLUMN", help="frequencies, or sampling weights with --robust")
    add("--trials", metavar="COLUMN", help="the label then counts the successes among these")
    add("--offset", metavar="COLUMN", help="added to each row's logit")
    add("--robust", action="store_true", help="sandwich standard errors")
    add("--cluster", metavar="COLUMN", help="errors clustered by this column, within sites")
    add("--firth", action="store_true", help="Firth's correction, for rare events and separation")
    add("--reference", metavar="FILE", help="public unlabelled rows, so that nodes send no summaries")
    add("--schema", metavar="FILE", help="public ranges and levels, so that nodes send only messages")


def add_run_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("scheme").add_argument
    add("--bits", type=int, metavar="K", help=f"for each message (default {DEFAULT_BITS} for synthetic rows)")
    add("--epsilon", type=float, metavar="E", help="make each message ε-locally differentially private")
    add(
        "--scheme",
        metavar="NAME",
        help=f"{', '.join(SCHEMES)} or a plug-in (default: one that suits the data)",
    )
    add("--quantiser", metavar="NAME", help="another quantiser for the score scheme")
    add(
        "--parameter",
        type=parameter,
        action="append",
        metavar="NAME=VALUE",
        help="a plug-in's own (repeatable)",
    )
    add("--average", action="store_true", help="spend K bits a row on average, not on every row")
    add("--rows-per-message", type=int, default=1, metavar="L", help="send one message for each L rows")
    add("--l2", type=float, default=0.0, metavar="STRENGTH", help="a ridge penalty on the summed loss")
    add_output_arguments(parser)


def add_output_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--seed", type=int, default=0, help="of all public randomness (default 0)")
    add("--out", type=Path, metavar="DIR", help="resumes the run that is there (default: new, under runs/)")
    add("--json", action="store_true", help="print the result as JSON, in place of the tables")
    add_deadline(parser, "a node")


def add_limit_arguments(parser: ArgumentParser, min_cell: int = 1) -> None:
    add = parser.add_argument_group("what a node will send").add_argument
    add("--max-uplink", type=_count, metavar="BYTES", help="at most this much in the run, restarts included")
    wording = f"no sums or summaries over fewer rows (default {DEFAULT_MIN_ROWS})"
    add("--min-rows", type=_count, metavar="N", help=wording)
    wording = f"keep back the rows of a level or value that fewer share (default {min_cell})"
    add("--min-cell", type=_count, metavar="N", help=wording)


def limits_from(arguments: Namespace) -> Limits:
    return Limits(arguments.max_uplink, arguments.min_rows, arguments.min_cell)


def experiment_from(arguments: Namespace) -> Experiment:
    return keywords.experiment(vars(arguments))


def table_from(arguments: Namespace) -> TableSpec:
    return keywords.table_spec(vars(arguments))


def job_from(arguments: Namespace, data: Experiment | TableSpec) -> Job:
    with importing():  # the scheme
        return keywords.fit_job(vars(arguments) | {"parameters": dict(arguments.parameter or ())}, data)


def run_at_sites(arguments: Namespace, job: Job) -> int:
    """Run a job on a local node for each file, or in a standing study. Gives the exit status."""
    if bool(arguments.files) == bool(arguments.connect):
        raise InputError("Give a file for each site, or else --connect with a study's invite.")
    if arguments.connect:
        if limits_from(arguments) != Limits():
            raise InputError("In a study, each site's owner sets its limits. Drop --min-rows and the like.")
        from bitlogit_cli.running import run_in_study

        return run_in_study(arguments, job)
    with importing():
        from bitlogit.data.site_names import name_files, refuse_identical
        from bitlogit_cli.launcher import launch

    files = name_files(arguments.files)
    if job.data.design is None and job.data.hides_copies:
        refuse_identical(arguments.files)
    return launch(arguments, job, files, limits_from(arguments))


def add_deadline(parser: ArgumentParser, peer: str) -> None:
    wording = f"how long to wait for {peer} (default {DEFAULT_DEADLINE:g})"
    parser.add_argument(
        "--deadline", type=_seconds, default=DEFAULT_DEADLINE, metavar="SECONDS", help=wording
    )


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
