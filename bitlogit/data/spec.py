"""Which model to fit to the sites' tables, and how to read them, as the user said it."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

from bitlogit.caching import cached_property
from bitlogit.data.source import Model
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport

if TYPE_CHECKING:
    from bitlogit.data.readers.tables import Tabular
    from bitlogit.data.schema import Schema
    from bitlogit.data.synthetic import SyntheticShard

REVISION = 4
"""It rises whenever the survey's questions, their answers or the model matrix change."""
IN_MEMORY = "(a table in memory)"


@dataclass(frozen=True)
class TableSpec:
    label: str = ""  # a formula or a schema may name it instead
    positive: str | None = None
    columns: tuple[str, ...] | None = None  # None for all
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    reference: "str | Tabular | None" = None  # public unlabelled rows, or their path at the coordinator
    encoding: str = "utf-8"
    decimal: str | None = None  # "." or ",", for a file that doesn't show which it uses
    formula: str | None = None
    weights: str | None = None  # this and the next three name columns
    trials: str | None = None
    offset: str | None = None
    cluster: str | None = None
    complete: tuple[str, ...] = ()  # columns, or interactions a:b, that choose rows as if they were fitted
    leave_out: tuple[str, ...] = ()  # sites
    schema: str | None = None  # the text of a public schema, which replaces the survey
    as_is: tuple[str, ...] = ()  # columns that really are as they look, or "*" for all
    allow_copies: bool = False  # sites may hold the same rows
    design: ClassVar[None] = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"`decimal` is {self.decimal!r}, but must be '.' or ','.")
        if self.columns is not None and not any(map(str.strip, self.columns)):
            raise InputError("`columns` names no column. Name some, or drop it to fit them all.")
        for option in ("formula", "weights", "trials", "offset", "cluster", "schema"):
            if (value := getattr(self, option)) is not None and not value.strip():
                raise InputError(f"`{option}` is empty. Give it a value, or drop it.")
        choosers = [name for name in ("formula", "schema", "columns") if getattr(self, name) is not None]
        if len(choosers) > 1:
            raise InputError(
                f"`{choosers[0]}` and `{choosers[1]}` both choose the columns. Drop one of them."
            )
        if not (self.label or self.formula or self.schema):
            raise InputError("No column is named as the label. Pass `label` or `formula`.")
        if self.trials and self.positive is not None:
            raise InputError("With `trials` the label counts successes, so it has no `positive`. Drop that.")

    @property
    def needs(self) -> list[str]:
        optional = ("reference", "schema", "weights", "trials", "offset", "cluster")
        return ["files", *(name for name in optional if getattr(self, name) is not None)]

    @cached_property
    def parsed_schema(self) -> "Schema | None":
        if self.schema is None:
            return None
        from bitlogit.data.schema import parse_schema

        return parse_schema(self.schema)

    def drawn_shards(self, seed: int) -> list["SyntheticShard"]:
        return []

    @property
    def hides_copies(self) -> bool:
        """Whether copies are unwanted, and yet the sites send nothing that would show one."""
        return not self.allow_copies and (self.reference is not None or bool(self.schema))

    def model(self, transport: Transport, seed: int, l2: float, private: bool = False) -> Model:
        from bitlogit.data.model import agree_on_model  # a synthetic run needs none of its imports

        return agree_on_model(self, transport, seed, l2, private)

    def to_json(self) -> dict[str, Any]:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        if not isinstance(self.reference, str | None):
            stored["reference"] = IN_MEMORY
        return {name: list(item) if isinstance(item, tuple) else item for name, item in stored.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "TableSpec":
        """Release 0.1 stored an empty list for all the columns."""
        given: dict[str, Any] = stored | {"columns": stored.get("columns") or None}
        lists: dict[str, Any] = {name: tuple(item) for name, item in given.items() if isinstance(item, list)}
        return cls(**given | lists)
