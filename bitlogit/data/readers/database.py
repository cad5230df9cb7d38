"""DuckDB, which parses the files. No user's path or name ever enters its SQL."""

from collections.abc import Sequence
from functools import cache
from typing import IO, Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from bitlogit.data.readers.source import Cells

SETTINGS: dict[str, Any] = {
    "threads": 1,  # the sites of a local run already share the cores
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,  # nothing is read twice
    "temp_directory": "",
}


@cache
def connection() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=SETTINGS)
    # Reading ahead doubles the memory that is touched, for no gain on a local disk.
    database.execute("SET GLOBAL disable_parquet_prefetching = true; SET GLOBAL read_ahead_depth = 0")
    return database


def address(file: IO[bytes]) -> str:
    """A name for an open file that DuckDB can't take for a pattern, a URL or a partition."""
    return f"/dev/fd/{file.fileno()}"


def fetch(expressions: Sequence[str], source: str) -> list[NDArray[Any]]:
    """One array for each expression, masked where it is NULL."""
    selected = ", ".join(f"{expression} AS out{index}" for index, expression in enumerate(expressions))
    with connection().cursor() as cursor:
        return list(cursor.execute(f"SELECT {selected} FROM {source}").fetchnumpy().values())


def to_cells(numbers: NDArray[Any] | None, texts: NDArray[Any] | None) -> Cells:
    """From the fetched numbers of a column, its texts, or both."""
    if texts is None:
        assert numbers is not None
        return Cells(_filled(numbers))
    rows = np.flatnonzero(~texts.mask) if hasattr(texts, "mask") else np.arange(len(texts))
    filled = np.full(len(texts), np.nan) if numbers is None else _filled(numbers)
    return Cells.with_texts(filled, rows, np.asarray(texts)[rows])


def _filled(numbers: NDArray[Any]) -> NDArray[Any]:
    return np.where(numbers.mask, np.nan, np.asarray(numbers)) if hasattr(numbers, "mask") else numbers
