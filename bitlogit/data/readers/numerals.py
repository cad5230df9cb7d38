"""Numbers as people write them, with either decimal mark."""

import re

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


def parse_number(text: str, mark: str | None) -> float | None:
    """The cell's value, or None. With no known decimal mark, a comma is never taken for anything."""
    plain = tidy(text).translate(_ASCII)
    if not _NUMERALS[mark].fullmatch(plain):
        return None
    digits = plain.replace(" ", "").replace("'", "")
    value = float(digits.replace(".", "").replace(",", ".") if mark == "," else digits.replace(",", ""))
    return value if abs(value) <= LARGEST else None


def possible_marks(text: str) -> str:
    """The decimal marks under which the cell is a number: "." for 1.5, but ".," for 1.500."""
    return "".join(mark for mark in ".," if parse_number(text, mark) is not None)


def is_quantity(text: str) -> bool:
    """Whether a cell is a number in some dress, such as $1,200 or 45% or 12 kg."""
    return _QUANTITY.fullmatch(text) is not None
