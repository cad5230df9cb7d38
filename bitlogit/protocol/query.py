"""A query is a type: it holds its public values, says what its answer discloses, and computes that answer.

It travels as the `State` of a request. A field is a public value, None, a tuple of them, or a `State`
of its own. A query checks its fields in `__post_init__`, as at a node they come from the coordinator.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import count, takewhile
from typing import Any, ClassVar, Generic, Self, TypeVar

from bitlogit.arrays import Bits
from bitlogit.errors import ProtocolError
from bitlogit.protocol.blocks import Block
from bitlogit.protocol.budget import Budget, Kind
from bitlogit.protocol.request import State

Answer = TypeVar("Answer")

NAME = "query"
"""The key of a request's state that names its query's type."""


@dataclass(frozen=True)
class Query:
    discloses: ClassVar[str]
    """What the answer tells of the rows, for the node's log and the privacy page."""

    def state(self) -> State:
        state: dict[str, Any] = {NAME: type(self).__name__}
        for name, value in ((field.name, getattr(self, field.name)) for field in fields(self)):
            if isinstance(value, Mapping):
                state |= {f"{name}.{key}": part for key, part in value.items()}
            elif isinstance(value, tuple):
                state |= {f"{name}#{place}": part for place, part in enumerate(value)}
            elif value is not None:
                state[name] = value
        return state

    def values(self) -> State:
        """What a replay compares. A query that packs its values unpacks them here."""
        return self.state()

    @classmethod
    def from_state(cls, state: State) -> Self:
        """A field that `state` lacks takes its default."""
        values = {field.name: _field(state, field.name) for field in fields(cls)}
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except (TypeError, ValueError, LookupError, AttributeError):
            raise ProtocolError(f"The coordinator's query {cls.__name__} is malformed.") from None


class RowQuery(Query, ABC):
    """Each row answers with a message under the run's budget, once."""

    @abstractmethod
    def encoder(self, budget: Budget) -> Callable[[Block], Bits]:
        """Called once for each request. Its result maps a block to (messages, k) bits."""


class SumQuery(Query, ABC, Generic[Answer]):
    """A site answers once for a span of its rows."""

    kind: ClassVar[Kind]
    """SUMS, or SUMMARY if the answer needs no labels, which it is then not shown."""
    any_order: ClassVar[bool] = False
    """Whether the blocks may hold the span's rows in any order, which spares a shuffled copy."""

    def cuts(self, site: int) -> Iterable[int]:
        """Positions inside the span at which rows begin to count differently, so that each part is a sum."""
        return ()

    @abstractmethod
    def answer(self, blocks: Iterable[Block]) -> bytes:
        """The site's half. It may pass over the blocks more than once."""

    @abstractmethod
    def read(self, payload: bytes, seed: int, site: int) -> Answer:
        """The coordinator's half. It also vets each frame, so it has no effect but to raise ProtocolError."""


def _field(state: State, name: str) -> Any:
    if name in state:
        return state[name]
    items = takewhile(state.__contains__, (f"{name}#{place}" for place in count()))
    nested = {
        key.removeprefix(f"{name}."): value for key, value in state.items() if key.startswith(f"{name}.")
    }
    return tuple(state[key] for key in items) or nested or None
