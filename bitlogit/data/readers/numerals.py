"""Numbers as people write them, with either decimal mark."""

import re
from datetime import UTC, datetime, timedelta

from bitlogit.data.readers.spelling import tidy

LARGEST = 1e100
"""Past this size a value is taken for infinite: its square must still fit in a float."""

_ASCII = str.maketrans("−–－＋．，’", "---+.,'")
_NUMERALS = {
    mark: re.compile(
        rf"[+-]?(?=[{point}]?\d)([1-9]\d{{0,2}}([{groups} ']\d{{3}})+|\d*)([{point}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, point, groups in [(".", ".", ","), (",", ",", "."), (None, ".", "")]
}
_QUANTITY = re.compile(r"[-+(<>~]? ?[$€£¥]? ?-?\d[\d.,' ]*(\)|-|[%$€£¥]|°\w?| [^\W\d][\w/]{0,7}|[kmc][gml])?")

SINCE_1970 = "days since 1970-01-01"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?")


def plain_pattern(mark: str | None) -> str:
    """A regular expression for the numbers that any parser reads."""
    return rf"^-?[0-9]{{1,50}}([{mark or '.'}][0-9]*)?([eE][-+]?[0-9][0-9]?)?$"


def parse_number(text: str, mark: str | None) -> float | None:
    """The cell's value, or None. With no known decimal mark, a comma is never taken for anything."""
    plain = tidy(text).translate(_ASCII)
    if not _NUMERALS[mark].fullmatch(plain):
        return None
    digits = plain.replace(" ", "").replace("'", "")
    value = float(digits.replace(".", "").replace(",", ".") if mark == "," else digits.replace(",", ""))
    return value if abs(value) <= LARGEST else None


def parse_date(text: str) -> tuple[float, str] | None:
    """An ISO 8601 date or timestamp, with its unit. One that has a zone is counted in UTC."""
    if not _ISO_DATE.fullmatch(text := text.strip()):
        return None
    try:
        instant = datetime.fromisoformat(text.replace(" UTC", "Z"))
    except ValueError:
        return None
    since = instant - datetime(1970, 1, 1, tzinfo=UTC if instant.tzinfo else None)
    days, rest = divmod(since, day := timedelta(1))
    return days + rest / day, SINCE_1970 + " UTC" * bool(instant.tzinfo)


def possible_marks(text: str) -> str:
    """The decimal marks under which the cell is a number: "." for 1.5, but ".," for 1.500."""
    return "".join(mark for mark in ".," if parse_number(text, mark) is not None)


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def is_quantity(text: str) -> bool:
    """Whether a cell is a number in some dress, such as $1,200 or 45% or 12 kg."""
    return _QUANTITY.fullmatch(text) is not None
