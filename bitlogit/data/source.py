"""Where a run's rows come from. A synthetic design and the sites' tables answer the same few questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.protocol import State
from bitlogit.protocol.transport import Transport

if TYPE_CHECKING:
    from bitlogit.data.synthetic import SyntheticShard


@dataclass(frozen=True)
class Columns:
    """The model matrix. A table's has ones first, then standardised numbers and 0/1 dummies."""

    names: tuple[str, ...]
    penalty: Floats  # (dim,): `l2` adds Σ penalty_j·θ_j² / 2 to the summed loss
    intercept: bool = False
    factors: tuple[range, ...] = ()  # the dummies of each text column, of which a row has at most one
    centres: Floats | None = (
        None  # (dim,): column j is (raw_j − centres_j) / scales_j. None if rows are as drawn
    )
    scales: Floats | None = None

    @classmethod
    def numbered(cls, dim: int, l2: float = 0.0) -> "Columns":
        return cls(tuple(f"x{column + 1}" for column in range(dim)), np.full(dim, l2))


@dataclass(frozen=True)
class Model:
    """What the coordinator and the sites have settled before the fit."""

    columns: Columns
    rows: Mapping[int, int]  # by site number
    state: State = field(default_factory=dict)  # goes with every request, for the shards to read
    reference: Floats | None = None  # (rows, dim) public unlabelled rows, if there are any
    unscaling: Floats | None = None  # (dim, dim): from θ on the model matrix to θ on the user's own scale
    warnings: Sequence[str] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)  # JSON values that the result gains
    site_keys: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)  # and that its sites gain
    terms: Mapping[str, Sequence[int]] = field(default_factory=dict)  # the columns of each, for joint tests


class Source(Protocol):
    @property
    def design(self) -> Design | None:
        """The law that the rows are drawn from, or None for real rows."""

    @property
    def reference(self) -> object:
        """Public rows at the coordinator, or their path, or None."""

    @property
    def needs(self) -> Sequence[str]:
        """What a scheme must list in `takes` to fit these rows."""

    def drawn_shards(self, seed: int) -> Sequence["SyntheticShard"]:
        """What each node is to draw, by site number. Empty if the sites bring their own rows."""

    def model(self, transport: Transport, seed: int, l2: float, private: bool = False) -> Model:
        """Agree on the model matrix with the sites. If `private`, no row may bear on it."""
