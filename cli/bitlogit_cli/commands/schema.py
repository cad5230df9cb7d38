"""`bitlogit schema`: draft a schema from pilot or public rows, on standard output."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from bitlogit.data.shard import FileShard
from bitlogit.data.site_names import name_files
from bitlogit.engine.draft_schema import draft_schema
from bitlogit_cli import jobs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV, gzipped CSV or Parquet")
    jobs.add_column_arguments(parser, required=True)


def execute(arguments: Namespace) -> int:
    shards = {name: FileShard(path, name=name) for name, path in name_files(arguments.files).items()}
    sys.stdout.buffer.write(draft_schema(jobs.table_from(arguments), shards).encode())  # TOML is always UTF-8
    return 0
