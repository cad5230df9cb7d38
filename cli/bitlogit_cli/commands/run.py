"""`bitlogit run`: a synthetic experiment on local node processes."""

from argparse import ArgumentParser, Namespace

from bitlogit_cli import jobs
from bitlogit_cli.launcher import launch
from bitlogit_node.limits import Limits


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--workers", type=int, default=4, metavar="W", help="node processes (default 4)")
    jobs.add_experiment_arguments(parser)
    jobs.add_run_arguments(parser)


def execute(arguments: Namespace) -> int:
    job = jobs.job_from(arguments, jobs.experiment_from(arguments))
    return launch(arguments, job, {}, Limits(min_rows=0))  # these rows are nobody's
