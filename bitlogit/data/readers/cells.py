"""What every format gives: the names of its columns, and their cells."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from bitlogit.arrays import Integers
from bitlogit.errors import InputError

Fault = Callable[[], InputError]
"""A refusal that is worded only if a model uses the column, since finding its line takes a pass."""


def refusal(before: str, hidden: str, shown: str, after: str) -> InputError:
    """An error whose middle is `shown` to the rows' owner, and is `hidden` if it leaves a node."""
    return InputError(f"{before}{hidden}{after}").with_private(f"{before}{shown}{after}")


@dataclass(frozen=True)
class Cells:
    """Consecutive cells of one column. A cell with neither a number nor a text is empty."""

    numbers: NDArray[Any] | None = None  # NaN where there is none
    texts: Sequence[str] = ()
    which: Integers | None = None  # each cell's place among the texts, or −1
    unit: str = ""
    ticks: int = 1  # stored in one unit
    categories: bool = False  # whether the column's type says that it holds levels
    ordered: bool = False  # and that `texts` are in their declared order
    norm: float | None = None  # of the numbers, if the source has worked it out
    unreadable: str = ""  # what the column holds, if that is neither numbers nor text

    def __len__(self) -> int:
        array = self.which if self.numbers is None else self.numbers
        return 0 if array is None else len(array)


class Source(ABC):
    """An open table."""

    title: str  # for messages
    names: list[str]
    index: frozenset[int] = frozenset()  # the positions of a data frame's index, read only if it is named
    has_nulls = True  # whether the format can leave a cell empty, so that NA is text like any other
    decimal: str | None  # the mark that its numbers use, if that is known
    blank_rows = 0  # rows of bare separators
    likely_rows = 0  # a generous guess, from a format whose columns can't be read one after another

    @abstractmethod
    def read(self, as_text: Mapping[int, bool]) -> Iterator[tuple[int, Cells]]:
        """These columns by position, a window of rows at a time. `as_text` keeps digits as written."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a user finds this row."""

    def doubt(self, position: int) -> Fault | None:
        """Why this column's numbers can't be trusted, if there is a reason."""
        return None

    def has_few_values(self, position: int) -> bool:
        """Whether it may well hold levels. Only a format that can't read one column alone need say."""
        return False
