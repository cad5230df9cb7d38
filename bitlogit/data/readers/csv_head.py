"""What the first lines of a CSV file show: its separator, its header and its decimal mark."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import islice

from bitlogit.data.readers.numerals import possible_marks
from bitlogit.data.readers.spelling import key

SEPARATORS = "\t;|, "
"""In the order that settles a tie: the later ones also turn up inside cells."""
SEARCHED_ROWS = 100
ENOUGH_VOTES = 200


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    last_line: int


def records(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record with the number of its last line, as far as the text can be parsed."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, cells
    except csv.Error:
        return


def find_header(head: str, wanted: Set[str]) -> Header | None:
    """The first row with the most `wanted` keys, and then most like a full row. Above it is a title."""
    ranked = []
    for separator in SEPARATORS:
        first_rows = islice(records(io.StringIO(head, newline=""), separator), SEARCHED_ROWS)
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


def shown_mark(rows: Iterable[Sequence[str]]) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only."""
    votes: Counter[str] = Counter()
    for cells in rows:
        votes.update(possible_marks(cell) for cell in cells if "." in cell or "," in cell)
        if votes["."] + votes[","] >= ENOUGH_VOTES:
            break
    if not votes["."] + votes[","]:
        return None
    return "," if votes[","] > votes["."] else "."


def doubtful_cell(column: Sequence[str], separator: str) -> int | None:
    """In a file that shows no mark, the first cell such as 1,234 that may as well be in thousands."""
    # Thousands points belong with semicolons. Elsewhere it takes whole numbers beside them to raise doubt.
    points = separator == ";" or (separator != "," and any(cell.strip().isdigit() for cell in column))
    marked = (row for row, cell in enumerate(column) if "," in cell or (points and "." in cell))
    return next((row for row in marked if possible_marks(column[row]) == ".,"), None)
