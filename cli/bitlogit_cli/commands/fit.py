"""`bitlogit fit`: a model of files, with one local node process for each."""

from argparse import ArgumentParser, Namespace
from importlib import import_module

from bitlogit_cli import jobs

READERS = (
    "bitlogit.data.shard",
    "bitlogit.data.readers.csv_source",
    "bitlogit.data.readers.parquet_source",
    "numpy.ma",
)
"""What every node will need. It is imported once, before they are forked."""


def add_arguments(parser: ArgumentParser) -> None:
    jobs.add_site_arguments(parser)
    jobs.add_table_arguments(parser)
    jobs.add_run_arguments(parser)
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    job = jobs.job_from(arguments, jobs.table_from(arguments))
    for module in READERS:
        import_module(module)
    return jobs.run_at_sites(arguments, job)
