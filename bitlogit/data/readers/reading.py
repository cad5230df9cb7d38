"""What is asked of a table: which columns, and what each is for."""

from dataclasses import dataclass, replace

from bitlogit.caching import cached_property
from bitlogit.data.readers.spelling import key


@dataclass(frozen=True)
class Role:
    """What decides how one column's cells are read."""

    label: bool = False
    text: bool = False  # its cells are levels, even if they are digits
    as_written: bool = False  # and letter case tells them apart
    is_id: bool = False  # there may be any number of them
    literal: bool = False  # NA is a level like any other
    lenient: bool = False  # a cell that doesn't fit is missing, and never a reason to refuse
    known: frozenset[str] = frozenset()  # keys of the levels that a lenient column must not lose


@dataclass(frozen=True)
class Reading:
    label: str = ""
    columns: tuple[str, ...] | None = None  # None for all
    optional: tuple[str, ...] = ()  # read too, if the table has them
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()  # columns that a model already knows to be text
    ids: tuple[str, ...] = ()
    as_is: tuple[str, ...] = ()
    label_is_text: bool = True
    labelled: bool = True  # whether the table must have the label
    encoding: str = "utf-8"
    decimal: str | None = None
    lenient: bool = False  # whether no refusal may depend on a cell. Columns not named as text are numbers
    known_levels: tuple[str, ...] = ()

    @property
    def required(self) -> tuple[str, ...]:
        """The columns that the table must have."""
        label = (self.label,) if self.label and self.labelled else ()
        return (*label, *(self.columns or ()), *self.ids)

    @cached_property
    def _known_keys(self) -> frozenset[str]:
        return frozenset(map(key, self.known_levels))

    def role(self, name: str) -> Role:
        own, base = key(name), Role(lenient=self.lenient, known=self._known_keys)
        if own == key(self.label):
            return replace(base, label=self.label_is_text)
        as_written = own in map(key, self.categorical)
        text = as_written or own in map(key, self.text)
        return replace(base, text=text, as_written=as_written, literal=own in map(key, self.as_is))


ID = Role(text=True, as_written=True, is_id=True)
