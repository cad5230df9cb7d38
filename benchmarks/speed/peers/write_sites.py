"""Writes a file for each site. PyArrow writes them, as it does most files that people have.

Neighbouring columns have correlation 0.8, and the scales run from 0.1 to 100. A seed gives the same rows in
either format.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

ROW_GROUP = 2**20  # PyArrow's own
CSV_DECIMALS = 5
CORRELATION, SCALES = 0.8, (0.1, 100)
LEVEL_EFFECT = 0.3


class Law:
    """The numbers' part of the logit has variance 1."""

    def __init__(self, dim: int, levels: list[int], seed: int) -> None:
        self.random, places = np.random.default_rng(seed), np.arange(dim)
        theta = self.random.standard_normal(dim)
        self.theta = theta / np.sqrt(theta @ CORRELATION ** np.abs(places - places[:, None]) @ theta)
        self.scales = self.random.permutation(np.geomspace(*SCALES, dim))
        self.effects = [self.random.normal(0, LEVEL_EFFECT, count) for count in levels]

    def draw(self, rows: int, rounded: bool) -> pa.Table:
        features = self.random.standard_normal((len(self.theta), rows))
        for column in range(1, len(features)):
            features[column] *= np.sqrt(1 - CORRELATION**2)
            features[column] += CORRELATION * features[column - 1]
        logits = self.theta @ features
        features *= self.scales[:, None]
        columns = {f"x{i}": x.round(CSV_DECIMALS) if rounded else x for i, x in enumerate(features, 1)}
        for number, effects in enumerate(self.effects, 1):
            codes = self.random.integers(len(effects), size=rows)
            columns[f"group{number}"] = pa.array([f"g{code}" for code in range(len(effects))]).take(codes)
            logits += effects[codes]
        return pa.table(columns | {"y": (self.random.logistic(size=rows) < logits).astype(np.int8)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    for option in ("--rows", "--dim", "--seed"):
        parser.add_argument(option, type=int, required=True)
    parser.add_argument("--levels", type=int, nargs="*", default=[], help="of each text column")
    arguments = parser.parse_args()
    law, rows = Law(arguments.dim, arguments.levels, arguments.seed), arguments.rows // len(arguments.paths)
    for path in arguments.paths:
        as_csv = path.suffix == ".csv"
        with (csv.CSVWriter if as_csv else parquet.ParquetWriter)(path, law.draw(0, as_csv).schema) as writer:
            for start in range(0, rows, ROW_GROUP):
                writer.write_table(law.draw(min(ROW_GROUP, rows - start), as_csv))
        with path.open("rb") as file:
            os.fsync(file.fileno())  # or the writing would go on during the first timing


if __name__ == "__main__":
    main()
