"""`bitlogit describe`: a study's first table, by site and by class."""

from argparse import ArgumentParser, Namespace

from bitlogit.engine.describe import describe_job
from bitlogit_cli import jobs


def add_arguments(parser: ArgumentParser) -> None:
    jobs.add_site_arguments(parser)
    jobs.add_column_arguments(parser, required=True)
    jobs.add_output_arguments(parser)
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    return jobs.run_at_sites(arguments, describe_job(jobs.table_from(arguments), arguments.seed))
