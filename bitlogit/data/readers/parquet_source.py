"""A Parquet file, read a few columns at a time so that little memory is touched."""

from collections.abc import Iterator, Mapping, Set
from typing import IO

import duckdb

from bitlogit.data.readers.database import address, connection, fetch, to_cells
from bitlogit.data.readers.source import Cells, Reading
from bitlogit.errors import InputError
from bitlogit.protocol import cut

WINDOW_CELLS = 2**20
NUMERIC_TYPES = ("INT", "INTEGER", "DOUBLE", "FLOAT")


class ParquetSource:
    blank_rows = 0
    categories: Set[int] = frozenset()

    def __init__(self, file: IO[bytes], title: str, reading: Reading) -> None:
        self.title, self.decimal = title, reading.spec.decimal
        self._table = f"read_parquet('{address(file)}')"
        try:
            with connection().cursor() as cursor:
                schema = cursor.execute(f"DESCRIBE SELECT * FROM {self._table}").fetchall()
            self._rows = int(fetch(["count(*)"], self._table)[0][0])
        except duckdb.Error:
            raise self._damaged() from None
        # pandas stores a frame's row numbers under such a name. They are no data.
        self.names = ["" if name.startswith("__index_level_") else name for name, *_ in schema]
        self._types = [str(kind) for _, kind, *_ in schema]

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        positions = list(as_text)
        casts = {position: "VARCHAR" if as_text[position] else self._cast(position) for position in positions}
        aliases = ", ".join(f"c{position}" for position in range(len(self.names)))
        for rows in cut(range(self._rows), WINDOW_CELLS):
            window = f"{self._table} AS t({aliases})"
            if len(rows) < self._rows:
                window += f" WHERE file_row_number BETWEEN {rows[0]} AND {rows[-1]}"
            for group in cut(range(len(positions)), WINDOW_CELLS // len(rows)):
                chosen = positions[group.start : group.stop]
                try:
                    arrays = fetch([f"c{position}::{casts[position]}" for position in chosen], window)
                except duckdb.Error:
                    raise self._damaged() from None
                for position, array in zip(chosen, arrays, strict=True):
                    is_text = casts[position] in ("VARCHAR", "BOOLEAN")
                    yield position, to_cells(None, array) if is_text else to_cells(array, None)

    def place(self, row: int) -> str:
        return f"{self.title}, row {row + 1}"

    def _cast(self, position: int) -> str:
        kind = self._types[position]
        if kind in ("FLOAT", "BOOLEAN"):
            return kind
        return "DOUBLE" if kind.endswith(NUMERIC_TYPES) or kind.startswith("DECIMAL") else "VARCHAR"

    def _damaged(self) -> InputError:
        return InputError(
            f"{self.title} starts as a Parquet file, but is cut short or damaged. Export it again."
        )
