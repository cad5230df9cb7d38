"""`bitlogit predict`: a fitted model's probability for each row of a file."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TextIO

from msgspec import json

from bitlogit.arrays import Floats
from bitlogit.data.passes import at
from bitlogit.data.shard import FileShard
from bitlogit.data.site_names import name_files
from bitlogit.engine.predict import apply_model
from bitlogit.engine.result import read_result
from bitlogit.errors import InputError
from bitlogit.protocol import BLOCK_ROWS, cut
from bitlogit_cli.terminal import log

NOT_CONVERGED = 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", type=Path, help="a fit's result.json, or the folder that holds it")
    parser.add_argument("file", type=Path, help="CSV, gzipped CSV or Parquet, with the model's columns")
    parser.add_argument("--out", type=Path, metavar="CSV", help="a new file, in place of standard output")
    parser.add_argument(
        "--json", action="store_true", help="print the figures, and any unsaved rows, as JSON"
    )
    parser.add_argument(
        "--site", help="the rows' site, for a model with that term (default: the file's name)"
    )
    parser.add_argument("--encoding", default="utf-8", help="the file's text encoding (default: utf-8)")
    parser.add_argument("--decimal", choices=".,", help="the decimal mark, if the file doesn't show it")


def execute(arguments: Namespace) -> int:
    if arguments.out and arguments.out.exists():
        raise InputError(f"{arguments.out} already exists. Remove it, or choose another --out.")
    result = read_result(arguments.result)
    (site,) = [arguments.site] if arguments.site else name_files([arguments.file])
    predictions = apply_model(result, FileShard(arguments.file, arguments.encoding, site), arguments.decimal)
    probabilities, quality = predictions.probabilities, predictions.quality()
    figures = {
        "rows": len(probabilities),
        "incomplete": int((probabilities != probabilities).sum()),
        **quality,
    }
    if arguments.out:
        with arguments.out.open("x", encoding="utf-8") as file:
            _write(probabilities, file)
    elif not arguments.json:
        _write(probabilities, sys.stdout)
    if arguments.json:
        rows = {} if arguments.out else {"probabilities": probabilities.tolist()}
        print(json.encode(figures | rows).decode())  # NaN becomes null
    log(f"Predicted {figures['rows']:,} rows, of which {figures['incomplete']:,} lack a feature.")
    if quality["labelled_rows"]:
        auc = "undefined for one class" if quality["auc"] is None else f"{quality['auc']:.5f}"
        log(f"On {quality['labelled_rows']:,} labelled rows: log-loss {quality['log_loss']:.5f}, AUC {auc}.")
    for warning in predictions.warnings:
        log(f"Warning: {warning}")
    if not result.get("converged"):
        log(f"Warning: the model did not converge. {result.get('reason')}")
        return NOT_CONVERGED
    return 0


def _write(probabilities: Floats, file: TextIO) -> None:
    """The row number keeps an empty probability from being a blank line, which readers skip."""
    file.write("row,probability\n")
    for rows in cut(range(len(probabilities)), BLOCK_ROWS):
        pairs = zip(range(rows.start + 1, rows.stop + 1), probabilities[at(rows)].tolist(), strict=True)
        # msgspec writes floats several times as fast as Python does, and as exactly.
        file.write(json.encode(list(pairs)).decode()[2:-2].replace("],[", "\n").replace("null", "") + "\n")
