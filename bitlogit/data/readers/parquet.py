"""A Parquet file or a folder of parts, read a column and a window at a time, to touch little memory."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow._parquet import ParquetReader  # `pyarrow.parquet` would also load three cloud file systems

from bitlogit.data.readers import arrow
from bitlogit.data.readers.cells import Cells, Source, refusal
from bitlogit.data.readers.spelling import quoted
from bitlogit.errors import InputError

WINDOW_ROWS = 2**16
BUFFER_BYTES = 2**16
"""Without a buffer, a column of a whole row group would be read at once, however many rows that has."""
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetSource(Source):
    def __init__(self, root: Path, parts: list[Path], decimal: str | None) -> None:
        self.title, self.decimal, self._root, self._parts = root.name, decimal, root, parts
        with self._reader(parts[0]) as reader:
            schema = reader.schema_arrow
            self.index = frozenset(map(schema.names.index, arrow.index_names(schema)))
        self.names: list[str] = self._names(parts[0], schema)

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        units: dict[int, str] = {}
        for part in self._parts:
            for position, cells in self._read_part(part, as_text):
                is_empty = cells.numbers is not None and not cells.unit and np.isnan(cells.numbers[:1]).all()
                if not is_empty and units.setdefault(position, cells.unit) != cells.unit:
                    raise self._unlike(part, f"another type for {quoted(self.names[position])}")
                yield position, cells

    def place(self, row: int) -> str:
        for part in self._parts:
            with self._reader(part) as reader:
                if row < reader.metadata.num_rows:
                    break
                row -= reader.metadata.num_rows
        return f"{self._title(part)}, row {row + 1}"

    def _read_part(self, part: Path, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        with self._reader(part) as reader:
            schema, rows = reader.schema_arrow, reader.metadata.num_rows
            leaves = {path[0]: leaf for leaf, path in enumerate(reader.column_paths)}
        names = self._names(part, schema)
        if sorted(names) != sorted(self.names):
            raise self._unlike(part, "other columns")
        strings = {leaves[field.name] for field in schema if arrow.is_string(field.type)}
        # Parquet keeps a dictionary only for strings. That other values were categories, pandas notes.
        noted = (schema.pandas_metadata or {}).get("columns", ())
        categories = {entry.get("field_name") for entry in noted if entry.get("pandas_type") == "categorical"}
        # Only a process that has imported pandas knows its periods by their type.
        types = {entry.get("field_name"): str(entry.get("numpy_type")) for entry in noted}
        with self._reader(part, read_dictionary=list(strings)) as reader:
            for position, text in as_text.items():
                name = self.names[position]
                if name not in leaves:
                    value = self._partitions(part)[name]
                    for start in range(0, rows, WINDOW_ROWS):
                        which = np.zeros(min(WINDOW_ROWS, rows - start), np.int8)
                        yield position, Cells(texts=["" if value == NULL_PARTITION else value], which=which)
                    continue
                leaf, is_category = leaves[name], name in categories
                for batch in reader.iter_batches(WINDOW_ROWS, range(reader.num_row_groups), [leaf], False):
                    array = batch.column(0)
                    if leaf in strings and pa.types.is_dictionary(array.type):
                        cells = arrow.strings(array, text or is_category, self.decimal)
                    elif array.type == pa.int64() and types.get(name, "").startswith("period["):
                        cells = arrow.periods(array, types[name].removeprefix("period[")[:-1], text)
                    else:
                        cells = arrow.to_cells(array, text or is_category, self.decimal)
                    yield position, replace(cells, categories=True) if is_category else cells

    def _names(self, part: Path, schema: Any) -> list[str]:
        return [*schema.names, *(name for name in self._partitions(part) if name not in schema.names)]

    def _partitions(self, part: Path) -> dict[str, str]:
        """The columns that the names of a part's folders hold, as in year=2024/part-0.parquet."""
        pairs = (folder.partition("=") for folder in part.relative_to(self._root).parent.parts)
        return {unquote(name): unquote(value) for name, equals, value in pairs if equals}

    def _title(self, part: Path) -> str:
        return self.title if part == self._root else f"{self.title}, part {self._parts.index(part) + 1}"

    def _unlike(self, part: Path, what: str) -> InputError:
        wording = f" has {what} than the first part. Keep one table's parts in a folder."
        return refusal("", self._title(part), str(part), wording)

    @contextmanager
    def _reader(self, part: Path, **options: object) -> Iterator[Any]:
        with pa.OSFile(os.fsencode(part), memory_pool=arrow.POOL) as file:
            try:
                reader = ParquetReader(arrow.POOL)
                reader.open(
                    file,
                    buffer_size=BUFFER_BYTES,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    **options,
                )
                yield reader
            except (InputError, MemoryError):
                raise
            except (pa.ArrowException, OSError, ValueError) as error:
                found = f"{self._title(part)} starts as a Parquet file, but is cut short or damaged"
                raise refusal(found, "", f" ({quoted(str(error))})", ". Export it again.") from None
