"""A CSV file, plain or gzipped. It is decoded once, and DuckDB parses it a few megabytes at a time."""

import gzip
import io
import re
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from itertools import islice
from typing import IO, TextIO

import duckdb

from bitlogit.data.readers.csv_head import doubtful_cell, find_header, records, shown_mark
from bitlogit.data.readers.database import address, fetch, to_cells
from bitlogit.data.readers.source import Cells, Reading
from bitlogit.data.readers.spelling import key, quoted
from bitlogit.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
HEAD_CHARACTERS = 2**18
WINDOW_CHARACTERS = 2**22
WINDOW_CHARACTERS_A_COLUMN = 2**15
"""A wide table gets longer windows, or planning each query would take longer than running it."""
LONGEST_LINE = 2**21
MOST_LINES_IN_A_CELL = 1000
FIRST_ROWS = 50
PLAIN_CELL = re.compile(r" *([-+]?[\d.,]+([eE][-+]?\d+)?)?")
# Left to itself, DuckDB would read 1_2 as twelve, and 1.400 as under two whatever the file's mark.
UNDERSCORED = re.compile(rb"_(?<=\d_)\d")
NUMBER = "if(contains($cell, '_'), NULL, try_cast($digits AS DOUBLE))"
DECIMAL_COMMA = "replace(replace($cell, '.', '?'), ',', '.')"


class CsvSource:
    categories: Set[int] = frozenset()

    def __init__(self, file: IO[bytes], title: str, reading: Reading, encoding: str) -> None:
        self.title, self.decimal, self.blank_rows = title, reading.spec.decimal, 0
        self._file, self._reading, self._encoding = file, reading, encoding
        with self._text() as text:
            self._head = _whole_records(text, HEAD_CHARACTERS)
        self._encode(self._head, 0)
        header = find_header(self._head, set(map(key, reading.required)))
        if header is None:
            raise InputError(f"{title} is empty: it has not even a header. Export it again, or leave it out.")
        self.names, self._separator, self._header_lines = header.names, header.separator, header.last_line

    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        numeric = [position for position in as_text if not as_text[position]]
        self._settle_decimal(numeric)
        # Columns that have held only plain numbers are parsed as such, at half the cost, until one fails.
        first_rows = list(islice(self._head_rows(), FIRST_ROWS))
        plain = {at for at in numeric if all(PLAIN_CELL.fullmatch(cells[at]) for cells in first_rows)}
        with tempfile.TemporaryFile() as file:
            for window in self._windows():
                file.seek(0)
                file.write(window)
                file.truncate()
                cells = None if UNDERSCORED.search(window) else self._parse(file, as_text, plain)
                cells = cells or self._parse(file, as_text, set())
                if cells is None:
                    raise self._malformed()
                plain = {position for position in plain if not cells[position].texts}
                yield from cells.items()

    def place(self, row: int) -> str:
        with self._text() as text:
            line, _ = next(islice(self._rows(text), row, None), (self._header_lines + row + 1, None))
        return f"{self.title}, line {line}"

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        """From the start, with every line end as \\n. Bytes that don't decode are left for `_encode`."""
        with open(self._file.fileno(), "rb", closefd=False) as raw:
            raw.seek(0)
            stream = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(GZIP_MAGIC) else raw
            try:
                text = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape")
            except (LookupError, ValueError):
                raise InputError(
                    f"`encoding={quoted(self._encoding)}` is unknown. Try utf-8, cp1252 or utf-16."
                ) from None
            try:
                yield text
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise InputError(
                    f"{self.title} is a gzip file that is cut short or damaged. Copy it again."
                ) from None
            except UnicodeError:
                raise self._undecodable(self.title) from None

    def _encode(self, text: str, lines_before: int) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = lines_before + text.count("\n", 0, error.start) + 1
            raise self._undecodable(f"{self.title}, line {line}") from None

    def _undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place}: this is not {self._encoding} text. Pass `encoding` with the file's own, such as "
            "cp1252 or utf-16, or save it as CSV in UTF-8."
        )

    def _windows(self) -> Iterator[bytes]:
        """The rows below the header, in pieces of UTF-8."""
        size = max(WINDOW_CHARACTERS, WINDOW_CHARACTERS_A_COLUMN * len(self.names))
        blank = re.compile(f"\n[ \t{self._separator}]+(?=\n)".encode())
        with self._text() as text:
            lines = len(list(islice(text, self._header_lines)))
            while piece := _whole_records(text, size):
                yield blank.sub(self._blank_line, self._encode(f"\n{piece}\n", lines - 1))[1:-1]
                lines += piece.count("\n")

    def _blank_line(self, match: re.Match[bytes]) -> bytes:
        """A full row of empty cells keeps its place, for predictions to line up. Other blank lines go."""
        if len(self.names) > 1 and match[0].count(self._separator.encode()) == len(self.names) - 1:
            self.blank_rows += 1
            return match[0]
        return b"\n"

    def _parse(
        self, file: IO[bytes], as_text: Mapping[int, bool], plain: set[int]
    ) -> dict[int, Cells] | None:
        """None if a row is malformed, or a `plain` column holds anything but numbers and empty cells."""
        types = ", ".join(
            f"c{at}: '{'DOUBLE' if at in plain else 'VARCHAR'}'" for at in range(len(self.names))
        )
        table = (
            f"read_csv('{address(file)}', columns = {{{types}}}, delim = '{self._separator}', "
            "header = false, auto_detect = false, quote = '\"', escape = '\"', new_line = '\\n', "
            f"decimal_separator = '{self.decimal or '.'}', max_line_size = {LONGEST_LINE})"
        )
        cast = NUMBER.replace("$digits", DECIMAL_COMMA if self.decimal == "," else "$cell")
        numbers = {at: f"c{at}" for at in as_text if not as_text[at]}
        numbers |= {at: cast.replace("$cell", cell) for at, cell in numbers.items() if at not in plain}
        texts = {at: f"c{at}" for at in as_text if at not in plain}
        texts |= {at: f"if({numbers[at]} IS NULL, c{at}, NULL)" for at in texts if at in numbers}
        try:
            arrays = iter(fetch([*numbers.values(), *texts.values()], table))
        except duckdb.Error:
            return None
        got_numbers, got_texts = ({at: next(arrays) for at in wanted} for wanted in (numbers, texts))
        return {at: to_cells(got_numbers.get(at), got_texts.get(at)) for at in as_text}

    def _rows(self, text: TextIO, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The rows that DuckDB sees, with their lines. Slow, so only for the head and to place a fault."""
        for line, cells in records(text, self._separator, strict):
            is_row = any(map(str.strip, cells)) or max(len(cells), 1) == len(self.names)
            if line > self._header_lines and is_row:
                yield line, cells

    def _head_rows(self) -> Iterator[list[str]]:
        return (
            cells + [""] * (len(self.names) - len(cells)) for _, cells in self._rows(io.StringIO(self._head))
        )

    def _settle_decimal(self, positions: list[int]) -> None:
        self.decimal = (
            shown_mark([cells[at] for at in positions] for cells in self._head_rows()) or self.decimal
        )
        rows = [] if self.decimal else list(self._head_rows())
        for position in positions:
            column = [cells[position] for cells in rows]
            if (row := doubtful_cell(column, self._separator)) is not None:
                raise InputError(
                    f"{self.place(row)}: {quoted(self.names[position])} has "
                    f"{self._reading.show(column[row])}, whose mark may be for decimals or for thousands. "
                    "Pass `decimal='.'` or `decimal=','` to say which mark the file uses for decimals."
                )

    def _malformed(self) -> InputError:
        """DuckDB's own message quotes whole rows, and counts lines from the start of a window."""
        last_line, width = self._header_lines, len(self.names)
        with self._text() as text:
            for line, cells in self._rows(text, strict=True):
                if len(cells) < width or any(cells[width:]):
                    return InputError(
                        f"{self.title}, line {line}: the header has {width} cells, but this row has "
                        f"{len(cells)}. Remove the line, or mend its separators and quotes."
                    )
                last_line = line
        return InputError(
            f"{self.title}, line {last_line + 1}: a quote is out of place or never closed, or a line is too "
            'long. A cell with a quote in it must stand in quotes, with its own doubled: "5"" nail".'
        )


def _whole_records(text: TextIO, size: int) -> str:
    """About `size` characters, up to a line end that is outside quotes."""
    lines = [text.read(size), text.readline(LONGEST_LINE)]
    quotes = sum(line.count('"') for line in lines)
    while quotes % 2 and len(lines) < MOST_LINES_IN_A_CELL:
        lines.append(text.readline(LONGEST_LINE))
        quotes += lines[-1].count('"')
    return "".join(lines).removeprefix("\ufeff")
