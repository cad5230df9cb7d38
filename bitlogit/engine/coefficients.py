"""What a statistics package reports for each coefficient, and that table as CSV."""

import csv
import os
from pathlib import Path

from bitlogit.engine.result import INFERENCE, Result

FIELDS = ("estimate", "std_error", *INFERENCE)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(result: Result, path: str | os.PathLike[str]) -> None:
    """One row for each coefficient. An apostrophe keeps a spreadsheet from running a name as a formula."""
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["name", *FIELDS])
        for coefficient in result["coefficients"]:
            name = coefficient["name"]
            shown = f"'{name}" if name.startswith(FORMULA_STARTS) else name
            writer.writerow([shown, *(coefficient.get(field) for field in FIELDS)])
