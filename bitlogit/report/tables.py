"""Numbers and tables as text, for a terminal and for a page alike."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bitlogit.errors import printable

LOSS_NAMES = {"squared_error": "Squared error", "excess_risk": "Excess risk"}


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, title: str, rows: Sequence[Mapping[str, str]]) -> "Table":
        """From rows of named cells, without the columns that are empty throughout."""
        header = [column for column in rows[0] if any(row[column] for row in rows)]
        return cls(title, header, [[row[column] for column in header] for row in rows])

    def holds_figures(self, column: int) -> bool:
        """Such a column is set right. The first column names the rows."""
        cells = [row[column] for row in self.rows if row[column] not in ("", "hidden")]
        figures = sum(cell.lstrip("-−+<≥[ ")[:1].isdigit() for cell in cells)
        return column > 0 and 2 * figures >= len(cells) > 0


def as_text(table: Table) -> str:
    """No cell is ever cut short, and none can steer a terminal."""
    columns = []
    for place, column in enumerate(zip(table.header, *table.rows, strict=True)):
        name, *cells = map(printable, column)
        width, right = max(map(_width, (name, *cells))), table.holds_figures(place)
        columns.append([_pad(cell, width, right) for cell in (name, "─" * width, *cells)])
    return "\n".join(
        [printable(table.title), *("  ".join(row).rstrip() for row in zip(*columns, strict=True))]
    )


def number(value: float | None, style: str = ".2e") -> str:
    """Empty if the value isn't known."""
    return "" if value is None or math.isnan(value) else format(value, style).removesuffix(".")


def interval(low: float | None, high: float | None, style: str = ".2e") -> str:
    return " to ".join(filter(None, (number(low, style), number(high, style))))


def rounded(value: float | None, uncertainty: float | None) -> str:
    """To the last digit whose unit is no smaller than `uncertainty`, so that no digit shown is noise."""
    if value is None or not uncertainty or not math.isfinite(uncertainty):
        return number(value, "#.4g")
    place = math.ceil(math.log10(uncertainty))
    value, lead = round(value, -place), math.floor(math.log10(max(abs(value), 10.0**place)))
    if -5 <= lead < 7 and place <= 1:
        return f"{value:z.{max(-place, 0)}f}"
    return f"{value:z.{max(lead - place, 0)}e}"


def p_value(p: float | None) -> str:
    """Further out in the tail, a change of 0.3% in a standard error changes even the first digit."""
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def _width(text: str) -> int:
    """Terminal cells: none for an accent, and two for an East Asian character."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))


def _pad(text: str, width: int, right: bool) -> str:
    spaces = " " * (width - _width(text))
    return spaces + text if right else text + spaces
