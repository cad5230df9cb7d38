"""The table of coefficients: its fields, its rows from any stored result, and its CSV file."""

import csv
import os
from pathlib import Path
from typing import Any

from bitlogit.engine.result import Result
from bitlogit.errors import printable
from bitlogit.glm.inference import WALD_FIELDS, wald

FIELDS = ("estimate", "std_error", *WALD_FIELDS)
FORMULA_STARTS = ("=", "+", "-", "@")


def coefficients_of(result: Result) -> list[dict[str, Any]]:
    """Each with all the fields, of which a synthetic run of release 0.1 stored only the first two."""
    return [
        wald(entry["estimate"], entry["std_error"] if result["converged"] else None) | entry
        for entry in result["coefficients"]
    ]


def write_csv(result: Result, path: str | os.PathLike[str]) -> None:
    """One row for each coefficient. An apostrophe keeps a spreadsheet from running a name as a formula."""
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", *FIELDS])
        for entry in coefficients_of(result):
            name = printable(entry["name"])
            writer.writerow(
                ["'" * name.startswith(FORMULA_STARTS) + name, *(entry[field] for field in FIELDS)]
            )
