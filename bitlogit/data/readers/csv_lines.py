"""A CSV file's bytes as windows of whole lines in UTF-8, and those as records.

Arrow's parser is quick but forgiving: it would let one stray quote swallow the rows up to the next. So it
gets only windows whose quotes are plainly in order. Any other is parsed strictly here, and written out again.
"""

import codecs
import csv
import gzip
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bitlogit.data.readers.numerals import possible_marks
from bitlogit.data.readers.spelling import MISSING, key, quoted
from bitlogit.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
LONGEST_LINE = 2**21
QUOTE, LINE_ENDS = ord('"'), b"\r\n"


class Malformed(Exception):
    """A record can't be read. The arguments are its line, counted from where parsing began, and why."""


def windows(path: Path, encoding: str, size: int) -> Iterator[bytes]:
    """Pieces of about `size` bytes that end with a line. Bytes that aren't UTF-8 are left for `Records`."""
    rest = b""
    for piece in _pieces(path, encoding, size):
        # A closing \r may be half of \r\n.
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        if end:
            yield b"".join((rest, memoryview(piece)[:end]))
            rest = b""
        rest += piece[end:]
        if len(rest) > LONGEST_LINE:
            raise InputError(
                f"{path.name} has a line of over {LONGEST_LINE >> 20} MB, so it is no table. Export it again."
            )
    if rest:
        yield rest + b"\n"


def _pieces(path: Path, encoding: str, size: int) -> Iterator[bytes]:
    try:
        "".encode(encoding)
        codec = codecs.lookup(encoding)
    except (LookupError, ValueError):
        raise InputError(f"`encoding={quoted(encoding)}` is unknown. Try utf-8, cp1252 or utf-16.") from None
    decoder = None if codec.name == "utf-8" else codec.incrementaldecoder("surrogateescape")
    with path.open("rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(GZIP_MAGIC) else raw
        try:
            mark, more = codecs.BOM_UTF8, True
            while more:
                piece = stream.read(size)
                more = bool(piece)
                if decoder:
                    piece = decoder.decode(piece, not more).encode(errors="surrogatepass")
                yield piece.removeprefix(mark)
                mark = b""
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(
                f"{path.name} is a gzip file that is cut short or damaged. Copy it again."
            ) from None
        except UnicodeError:
            raise InputError(f"{path.name}: {undecodable(encoding)}") from None


def undecodable(encoding: str) -> str:
    return (
        f"this is not {encoding} text. Pass `encoding` with the file's own, such as cp1252 or utf-16, "
        "or save it as CSV in UTF-8."
    )


def is_plain(window: bytes, separator: str) -> bool:
    """Whether it is UTF-8, and each quote opens a cell, closes it on the same line, or is doubled."""
    try:
        if not window.isascii():
            window.decode()
    except UnicodeError:
        return False
    if QUOTE not in window:
        return True
    data = np.frombuffer(window, np.uint8)  # it ends with a line, which also stands before its first byte
    quotes = np.flatnonzero(data == QUOTE)
    borders = np.zeros(256, bool)
    borders[[QUOTE, ord(separator), *LINE_ENDS]] = True
    if not (borders[data[quotes[::2] - 1]].all() and borders[data[quotes[1::2] + 1]].all()):
        return False
    line_ends = np.flatnonzero(data == (LINE_ENDS[1] if LINE_ENDS[1] in window else LINE_ENDS[0]))
    return not (len(quotes) % 2 or (np.searchsorted(quotes, line_ends) % 2).any())


class Records:
    """Strict parsing of a window, and of as many of the next as it takes to end with a whole record."""

    def __init__(self, separator: str, width: int, encoding: str) -> None:
        self._separator, self._width, self._encoding = separator, width, encoding
        padding = re.compile(rf'(?<=[^\s{separator}]") +(?=[{separator}\r\n])')
        # Ways to read a line. The first that makes a sound record counts, and is tried first for the next.
        self._dialects: list[Callable[[str], str]] = [
            str,
            _double_escaped_quotes,
            lambda line: padding.sub("", line),
        ]
        self._lines: deque[bytes] = deque()
        self.line = 0  # the last that has been parsed

    def parse(self, window: bytes, more: Iterator[bytes]) -> Iterator[list[str]]:
        """The rows, each of the header's width. A full row of empty cells is one, but no other blank line."""
        self._lines = deque(window.splitlines(keepends=True))
        while self._lines:
            cells = self._record(more)
            if any(map(str.strip, cells)) or max(len(cells), 1) == self._width:
                yield (cells or [""])[: self._width]

    def _record(self, more: Iterator[bytes]) -> list[str]:
        faults = []
        for attempt, dialect in enumerate(self._dialects):
            taken: list[bytes] = []
            lines = map(dialect, self._take(taken, more))
            try:
                cells = next(
                    csv.reader(
                        lines, delimiter=self._separator, skipinitialspace=self._separator != " ", strict=True
                    )
                )
                fault = self._fault(cells, taken)
            except csv.Error:
                fault = (
                    "a quote is out of place or never closed, or a cell is too long. A cell with a quote in "
                    'it must stand in quotes, with its own doubled: "5"" nail".'
                )
            if not fault:
                self._dialects.insert(0, self._dialects.pop(attempt))
                self.line += len(taken)
                return cells
            faults.append(fault)
            self._lines.extendleft(reversed(taken))
        raise Malformed(self.line + 1, faults[0])

    def _take(self, taken: list[bytes], more: Iterator[bytes]) -> Iterator[str]:
        while self._lines:
            taken.append(self._lines.popleft())
            try:
                yield taken[-1].decode()
            except UnicodeError:
                raise Malformed(self.line + len(taken), undecodable(self._encoding)) from None
            if not self._lines:
                self._lines.extend(next(more, b"").splitlines(keepends=True))

    def _fault(self, cells: list[str], lines: list[bytes]) -> str:
        if len(lines) > 1 and self._swallows_rows(cells, lines):
            return (
                f"a quote opens a cell here that runs over the next {len(lines) - 1:,} lines, which look "
                "like rows of their own. Remove the quote if it is stray, and otherwise the line breaks."
            )
        if (len(cells) < self._width and any(map(str.strip, cells))) or any(
            map(str.strip, cells[self._width :])
        ):
            return (
                f"the header has {self._width} cells, but this row has {len(cells)}. "
                "Remove the line, or mend its separators and quotes."
            )
        return ""

    def _swallows_rows(self, cells: list[str], lines: list[bytes]) -> bool:
        """Whether the first line is a whole row, and most later ones have numbers where the record has."""
        first, *later = (line.decode().split(self._separator) for line in lines if line.strip())
        numeric = [at for at, cell in enumerate(cells[: self._width]) if possible_marks(cell)]
        like_rows = sum(
            len(row) >= self._width and all(_is_numeric(row[at].strip().strip('"')) for at in numeric)
            for row in later
        )
        return len(first) >= self._width and 2 * like_rows > len(later)


def _is_numeric(cell: str) -> bool:
    return bool(possible_marks(cell)) or key(cell) in MISSING


def _double_escaped_quotes(line: str) -> str:
    r"""R, MySQL and Spark write \" inside quotes."""
    return re.sub(r'\\[\\"]', lambda escape: '""' if escape[0] == '\\"' else escape[0], line)
