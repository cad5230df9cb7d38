"""What the first lines of a CSV file show: its separator, its header and its decimal mark."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from bitlogit.data.readers.csv_lines import undecodable, windows
from bitlogit.data.readers.numerals import possible_marks
from bitlogit.data.readers.spelling import key
from bitlogit.errors import InputError

SEPARATORS = "\t;|, "
"""In the order that settles a tie: the later ones also turn up inside cells."""
SEARCHED_ROWS = 100
ENOUGH_VOTES = 20
HEAD_BYTES = 2**18
SPARE = 1.03
"""Later lines may be a little shorter than the first, and so more."""


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    last_line: int


class Head:
    """The header and the first rows."""

    def __init__(self, path: Path, encoding: str, wanted: Set[str]) -> None:
        self.path, self.encoding = path, encoding
        first = next(windows(path, encoding, HEAD_BYTES), b"")
        try:
            text = first.decode()
        except UnicodeDecodeError as error:
            line = len(first[: error.end].splitlines())
            raise InputError(f"{path.name}, line {line}: {undecodable(encoding)}") from None
        lines = list(io.StringIO(text, newline=""))
        if (header := find_header(lines, wanted)) is None:
            raise InputError(
                f"{path.name} is empty: it has not even a header. Export it again, or leave it out."
            )
        self.header, width = header, len(header.names)
        rows = [
            cells + [""] * (width - len(cells))
            for _, cells in records(lines[header.last_line :], header.separator)
            if len(cells) == width or any(map(str.strip, cells))
        ]
        self.columns: list[Sequence[str]] = list(zip(*rows, strict=False)) or [()] * width
        self.likely_rows = round(SPARE * len(lines) * path.stat().st_size / len(first))
        self._votes = cache(lambda position: mark_votes(self.columns[position]))

    def serves(self, encoding: str, wanted: Set[str]) -> bool:
        return encoding == self.encoding and wanted <= set(map(key, self.header.names))

    def shown_mark(self, positions: Iterable[int]) -> str | None:
        """The decimal mark that most of these columns' cells show."""
        votes = sum(map(self._votes, positions), Counter[str]())
        return None if not votes else "," if votes[","] > votes["."] else "."


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of its last line, as far as the text can be parsed."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        return


def find_header(head: list[str], wanted: Set[str]) -> Header | None:
    """The first row with the most `wanted` keys, and then most like a full row. Above it is a title."""
    ranked = []
    for separator in SEPARATORS:
        first_rows = islice(records(head, separator), SEARCHED_ROWS)
        rows = [(line, cells) for line, cells in first_rows if any(map(str.strip, cells))]
        width, regular_rows = max(
            Counter(len(cells) for _, cells in rows).items(), key=lambda pair: pair[::-1], default=(0, 0)
        )
        below_a_full_row = False
        for line, cells in rows:
            # There a row with a number is data, even if one of its cells reads like a name.
            if below_a_full_row and any(map(possible_marks, cells)):
                continue
            known, filled = len(wanted & set(map(key, cells))), 2 * sum(map(bool, cells)) > width
            whole = len(cells) == width
            if known and len(cells) == width - 1 and not below_a_full_row:
                cells = _completed(cells, [row for below, row in rows if below > line and len(row) == width])
            rank = (known, width > 1, len(cells) == width, filled, whole, regular_rows)
            ranked.append((rank, Header(separator, cells, line)))
            below_a_full_row |= whole and filled
            if whole and filled and known == len(wanted):
                break
    return max(ranked, key=lambda entry: entry[0])[1] if ranked else None


def _completed(names: list[str], rows: list[list[str]]) -> list[str]:
    """A header that is one short, as R writes it above row names, with a blank for the name it lacks."""
    if not any(cells[-1].strip() for cells in rows):
        return [*names, ""]
    firsts = {cells[0].strip() for cells in rows}
    measured = all(map(possible_marks, firsts)) and not all(map(str.isdigit, firsts))
    return names if len(firsts) < len(rows) or measured else ["", *names]


def mark_votes(column: Iterable[str]) -> Counter[str]:
    """The decimal marks of the first cells that can be read in one way only."""
    marks = (possible_marks(cell) for cell in column if "." in cell or "," in cell)
    return Counter(islice((mark for mark in marks if len(mark) == 1), ENOUGH_VOTES))


def doubtful_cell(column: Sequence[str], separator: str) -> int | None:
    """In a file that shows no mark, the first cell such as 1,234 that may as well be in thousands."""
    # Thousands points belong with semicolons. Elsewhere it takes whole numbers beside them to raise doubt.
    points = separator == ";" or (separator != "," and any(cell.strip().isdigit() for cell in column))
    marked = (row for row, cell in enumerate(column) if "," in cell or (points and "." in cell))
    return next((row for row in marked if possible_marks(column[row]) == ".,"), None)
