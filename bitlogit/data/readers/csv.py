"""A CSV file, plain or gzipped. Arrow parses it a few megabytes at a time."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from bitlogit.data.readers import arrow
from bitlogit.data.readers.cells import Cells, Fault, Source, refusal
from bitlogit.data.readers.csv_head import Head, doubtful_cell
from bitlogit.data.readers.csv_lines import Malformed, Records, is_plain, windows
from bitlogit.data.readers.reading import Reading
from bitlogit.data.readers.spelling import MISSING, key, quoted
from bitlogit.errors import InputError

WINDOW_BYTES = 2**22
WINDOW_BYTES_A_COLUMN = 2**14
"""A wide table gets longer windows, or handing each column over would take longer than parsing it."""
LONGEST_WINDOW = 2**24
BLOCKS_A_WINDOW = 8
"""Arrow goes over a block once for each column, so it is quicker on one that stays in the core's cache."""
FIRST_ROWS = 50
FEW_VALUES = 100
REWRITTEN_CELLS = 2**18
PLAIN_CELL = re.compile(r" *[-+]?[\d.,]+([eE][-+]?\d+)? *")
TEXT = pa.dictionary(pa.int32(), pa.string())


class CsvSource(Source):
    has_nulls = False

    def __init__(self, head: Head, reading: Reading) -> None:
        self._path, self._encoding, self._first_cells = head.path, head.encoding, head.columns
        self.title, self.names, self.likely_rows = head.path.name, head.header.names, head.likely_rows
        self._separator, self._header_lines = head.header.separator, head.header.last_line
        self._window_bytes = min(max(WINDOW_BYTES, WINDOW_BYTES_A_COLUMN * len(self.names)), LONGEST_WINDOW)
        self._empty = [""]  # the spellings of a missing number that Arrow has met
        # Columns of codes or free text have a say only if those to be fitted show no mark.
        ignored = set(map(key, (*reading.ignore, *reading.categorical, *reading.text, *reading.ids)))
        wanted = set(map(key, self.names if reading.columns is None else reading.required)) - ignored
        fitted = [at for at, name in enumerate(self.names) if key(name) in wanted]
        self.decimal = head.shown_mark(fitted) or reading.decimal or head.shown_mark(range(len(self.names)))

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        # Columns that have held only plain numbers are parsed as such, which is quicker, until one fails.
        plain = {at for at in as_text if not as_text[at] and self._starts_plain(at)}
        blank_rows, more = 0, self._windows()
        for window in more:
            for text, columns in self._parsed(window, more, list(as_text), plain):
                if len(self.names) > 1 and all(array.null_count or array.type == TEXT for array in columns):
                    blank_rows += _blank_rows(text, self._separator, len(self.names))
                for position, array in zip(as_text, columns, strict=True):
                    convert = arrow.strings if array.type == TEXT else arrow.to_cells
                    yield position, convert(array, as_text[position], self.decimal)
        self.blank_rows = blank_rows

    def place(self, row: int) -> str:
        line = next(islice(self._lines_of_rows(), row, None), self._header_lines + row + 1)
        return f"{self.title}, line {line}"

    def doubt(self, position: int) -> Fault | None:
        column = () if self.decimal else self._first_cells[position]
        if (row := doubtful_cell(column, self._separator)) is None:
            return None
        return lambda: refusal(
            f"{self.place(row)}: {quoted(self.names[position])} has ",
            "a number",
            quoted(column[row]),
            ", whose mark may be for decimals or for thousands. "
            'Pass `decimal="."` or `decimal=","` to say which mark the file uses for decimals.',
        )

    def has_few_values(self, position: int) -> bool:
        return len(set(self._first_cells[position])) <= FEW_VALUES

    def _starts_plain(self, position: int) -> bool:
        cells = self._first_cells[position][:FIRST_ROWS]
        others = [cell for cell in cells if not PLAIN_CELL.fullmatch(cell)]
        return len(others) < len(cells) and all(key(cell) in MISSING for cell in others)

    def _windows(self) -> Iterator[bytes]:
        """The lines below the header."""
        above = self._header_lines
        for window in windows(self._path, self._encoding, self._window_bytes):
            start = 0
            for line_end in islice(re.finditer(rb"\r\n?|\n", window), above):
                above, start = above - 1, line_end.end()
            if start < len(window):
                yield window[start:]

    def _parsed(
        self, window: bytes, more: Iterator[bytes], positions: list[int], plain: set[int]
    ) -> Iterator[tuple[bytes, list[Any]]]:
        """Lines, with their columns."""
        block = self._window_bytes // BLOCKS_A_WINDOW
        if is_plain(window, self._separator) and (columns := self._parse(window, positions, plain, block)):
            yield window, columns
            return
        rows = Records(self._separator, len(self.names), self._encoding).parse(window, more)
        try:
            while batch := list(islice(rows, REWRITTEN_CELLS // len(self.names) + 1)):
                text = io.StringIO()
                csv.writer(text, delimiter=self._separator).writerows(batch)
                lines = text.getvalue().encode()
                yield lines, self._parse(lines, positions, plain, len(lines) + 1)
        except Malformed:
            max(self._lines_of_rows())  # which meets the same fault, and knows its line
            raise

    def _parse(self, window: bytes, positions: list[int], plain: set[int], block: int) -> list[Any]:
        """Nothing if a row has the wrong width, or is too long for a `block` of so many bytes.

        A column leaves `plain` once it holds more than numbers.
        """
        names = list(map(str, range(len(self.names))))
        reading = arrow_csv.ReadOptions(use_threads=False, block_size=block, column_names=names)
        parsing = arrow_csv.ParseOptions(delimiter=self._separator, ignore_empty_lines=len(names) > 1)
        while True:
            types = {names[at]: pa.float64() if at in plain else TEXT for at in positions}
            converting = arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=self._empty,
                decimal_point=self.decimal or ".",
            )
            try:
                table = arrow_csv.read_csv(pa.py_buffer(window), reading, parsing, converting, arrow.POOL)
                return [_in_one(column) for column in table.columns]
            except pa.ArrowInvalid as error:
                if not plain or "conversion error" not in str(error):
                    return []
                named = re.fullmatch(r"In CSV column #(\d+):.* invalid value '(.*)'", str(error))
                if named and key(named[2]) in MISSING and named[2] not in self._empty:
                    self._empty.append(named[2])
                else:
                    plain -= {int(named[1])} if named and int(named[1]) in plain else set(plain)

    def _lines_of_rows(self) -> Iterator[int]:
        """The last line of each row. It is slow, so only for placing a fault."""
        strict, more = Records(self._separator, len(self.names), self._encoding), self._windows()
        try:
            for window in more:
                for _ in strict.parse(window, more):
                    yield self._header_lines + strict.line
        except Malformed as fault:
            line, why = fault.args
            raise InputError(f"{self.title}, line {self._header_lines + line}: {why}") from None


def _in_one(column: Any) -> Any:
    """`combine_chunks` would copy even a single one."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks(arrow.POOL)


def _blank_rows(window: bytes, separator: str, width: int) -> int:
    """Rows of bare separators. They keep their places, for predictions to line up, but aren't data."""
    lines = re.findall(f"\n[ \t{separator}]+(?=[\r\n])".encode(), b"\n" + window)
    return sum(line.count(separator.encode()) == width - 1 for line in lines)
