"""Which columns of the sites' tables to fit, and how to read them."""

from dataclasses import dataclass
from typing import ClassVar

from bitlogit.data.source import Model
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport


@dataclass(frozen=True)
class TableSpec:
    label: str
    positive: str | None = None
    columns: tuple[str, ...] = ()  # empty for all
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    reference: str | None = None  # path of public unlabelled rows, at the coordinator
    encoding: str = "utf-8"
    decimal: str | None = None  # "." or ",", for a file that doesn't show which it uses
    formula: str | None = None
    weights: str | None = None  # this and the next three name columns
    trials: str | None = None
    offset: str | None = None
    cluster: str | None = None
    complete: tuple[str, ...] = ()  # rows are chosen as if these columns were fitted too
    leave_out: tuple[str, ...] = ()  # sites
    as_is: tuple[str, ...] = ()  # columns that only look like ids, counts or unlike codings
    allow_copies: bool = False  # sites may hold the same rows
    schema: str | None = None  # the text of a public schema, which replaces the survey
    design: ClassVar[None] = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` is {self.decimal!r}, but must be '.' or ','.")

    @property
    def needs(self) -> list[str]:
        optional = ("reference", "schema", "weights", "trials", "offset", "cluster")
        return ["files", *(name for name in optional if getattr(self, name))]

    def drawn_shards(self, seed: int) -> list[SyntheticShard]:
        return []

    def model(self, transport: Transport, seed: int, l2: float) -> Model:
        from bitlogit.data.model import agree_on_model  # a synthetic run needs none of its imports

        return agree_on_model(self, transport, seed, l2)
