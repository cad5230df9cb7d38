"""`bitlogit fit`: a model of files, with one local node process for each."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path

from bitlogit.data.site_names import name_files
from bitlogit_cli import jobs
from bitlogit_cli.launcher import launch

READERS = (
    "bitlogit.data.shard",
    "bitlogit.data.readers.csv_source",
    "bitlogit.data.readers.parquet_source",
    "numpy.ma",
)
"""What every node will need. It is imported once, before they are forked."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV, gzipped CSV or Parquet")
    jobs.add_table_arguments(parser, required=True)
    jobs.add_run_arguments(parser)
    jobs.add_limit_arguments(parser)


def execute(arguments: Namespace) -> int:
    files = name_files(arguments.files)
    job = jobs.job_from(arguments, jobs.table_from(arguments))
    for module in READERS:
        import_module(module)
    return launch(arguments, job, files, jobs.limits_from(arguments))
