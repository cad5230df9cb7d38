"""`bitlogit devices`: each row of the files, in random order, acts as a device with calls of its own."""

import os
import secrets
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.matrix import Matrix
from bitlogit.data.readers.files import TableFile
from bitlogit.data.rows import TableRows
from bitlogit.data.sample import Sample
from bitlogit.data.schema import Schema
from bitlogit.data.selection import Selection
from bitlogit.device import RunEnded, Sender, row_key
from bitlogit.protocol.blocks import Rows
from bitlogit_cli import jobs
from bitlogit_cli.terminal import log

AT_ONCE = 256
"""Devices whose calls are in progress together."""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="one row for each device")
    add("--invite", type=Path, required=True, metavar="PATH", help="the coordinator's invite; may come later")
    add("--state", type=Path, metavar="DIR", help="keeps what is sent (default ~/.local/state/bitlogit)")
    add("--encoding", default="utf-8", metavar="NAME", help="of a text file (default %(default)s)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="of a file that doesn't show it: . or ,")
    jobs.add_deadline(parser, "the coordinator")


def execute(arguments: Namespace) -> int:
    files = {path.resolve(): TableFile(path) for path in arguments.files}
    with closing(Sender(arguments.invite, arguments.state, arguments.deadline, log)) as sender:
        fleets = {
            path: read_rows(file, sender.schema, arguments.encoding, arguments.decimal)
            for path, file in files.items()
        }
        total = sum(map(len, fleets.values()))
        try:
            for group in groups(fleets):
                sender.deliver(*group)
        except RunEnded:
            if not sender.acknowledged:
                raise
            log(f"The run ended when {sender.acknowledged:,} of {total:,} devices had sent their message.")
        else:
            earlier = total - sender.acknowledged
            log(
                f"{total:,} devices have sent their message"
                + f", {earlier:,} of them earlier" * bool(earlier)
                + "."
            )
    return 0


def read_rows(file: TableFile, schema: Schema, encoding: str = "utf-8", decimal: str | None = None) -> Rows:
    """In random order."""
    selection = Selection(schema.label, schema.classes[1], schema.classes, encoding=encoding, decimal=decimal)
    selection = selection.under(schema.model, every_row=True)
    table = file.table(selection.reading)
    matrix = Matrix(Sample(table, selection), schema.model)
    if blank := sum(np.count_nonzero(chunk.weights == 0) for chunk in matrix.chunks()):
        log(
            f"{table.title}: {blank:,} of {matrix.rows:,} rows are incomplete or outside the schema, "
            f"and send a zero score."
        )
    return TableRows(matrix, secrets.randbits(63), site=0)


def groups(fleets: Mapping[Path, Rows]) -> Iterator[tuple[list[bytes], Floats, Floats]]:
    """Keys, features and labels, drawn from all the files alike.

    A row's key is its file, its values and its rank among its equals, so a change to other rows leaves it be.
    """
    generator, ranks = np.random.default_rng(), Counter[bytes]()
    left = np.array([len(rows) for rows in fleets.values()])
    while left.any():
        drawn = generator.multivariate_hypergeometric(left, min(left.sum(), AT_ONCE))
        keys, parts = [], []
        for (path, rows), start, count in zip(fleets.items(), left.tolist(), drawn.tolist(), strict=True):
            parts.append(np.column_stack(rows.read(range(len(rows) - start, len(rows) - start + count))))
            for values in parts[-1]:
                ranks[alike := row_key(os.fsencode(path) + values.tobytes())] += 1
                keys.append(row_key(b"%b%d" % (alike, ranks[alike])))
        left -= drawn
        order = generator.permutation(len(keys))
        group = np.vstack(parts)[order]
        yield [keys[row] for row in order], group[:, :-1], group[:, -1]
