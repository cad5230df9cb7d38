"""`bitlogit fit`: a model of files, with one local node process for each."""

from argparse import ArgumentParser, Namespace

from bitlogit_cli import jobs


def add_arguments(parser: ArgumentParser) -> None:
    jobs.add_site_arguments(parser)
    jobs.add_table_arguments(parser)
    jobs.add_run_arguments(parser)
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    job = jobs.job_from(arguments, jobs.table_from(arguments))
    return jobs.run_at_sites(arguments, job)
