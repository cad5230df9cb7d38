"""A node's share of a synthetic experiment, drawn in chunks as it is read."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.caching import cached_property
from bitlogit.data.designs import Design
from bitlogit.data.source import Columns, Model
from bitlogit.glm.logistic import Chunk
from bitlogit.protocol import BLOCK_ROWS, Request, cut
from bitlogit.protocol.limits import MAX_NODES, MAX_ROWS, MAX_SIGNAL, require_range
from bitlogit.protocol.transport import Transport
from bitlogit.randomness import derive_seed


@dataclass
class SyntheticShard:
    """The fields are all that a node is told, and none of them reaches the estimator."""

    design: Design
    signal: float
    theta_seed: int
    rows_seed: int
    rows: int

    def __post_init__(self) -> None:
        self._latest: dict[int, tuple[Floats, Floats]] = {}

    @cached_property
    def theta(self) -> Floats:
        return self.design.draw_theta(self.signal, self.theta_seed)

    def open(self, request: Request, site: int) -> "SyntheticShard":
        return self

    def __len__(self) -> int:
        return self.rows

    def read(self, span: range) -> tuple[Floats, Floats]:
        """A row depends on its position alone, so every scheme sees the same data for one seed."""
        features, labels = [], []
        for chunk in range(span.start // BLOCK_ROWS, -(-span.stop // BLOCK_ROWS)):
            if chunk not in self._latest:
                seed = derive_seed(self.rows_seed, chunk)
                self._latest = {chunk: self.design.draw(self.theta, BLOCK_ROWS, seed)}
            part = slice(max(span.start - chunk * BLOCK_ROWS, 0), span.stop - chunk * BLOCK_ROWS)
            features.append(self._latest[chunk][0][part])
            labels.append(self._latest[chunk][1][part])
        return np.concatenate(features), np.concatenate(labels)

    def scan(self, span: range) -> Iterator[Chunk]:
        return (Chunk.of(*self.read(piece)) for piece in cut(span, BLOCK_ROWS))


@dataclass(frozen=True)
class Experiment:
    """Synthetic rows, which the nodes draw themselves."""

    design: Design
    rows: int
    signal: float
    workers: int = 4
    reference: ClassVar[None] = None
    needs: ClassVar[tuple[()]] = ()

    def __post_init__(self) -> None:
        require_range("`workers`", self.workers, 1, MAX_NODES)
        require_range("`rows`", self.rows, self.workers, MAX_ROWS)
        require_range("`signal`", self.signal, 0, MAX_SIGNAL)

    def drawn_shards(self, seed: int) -> list[SyntheticShard]:
        theta_seed = derive_seed(seed, "theta")
        return [
            SyntheticShard(self.design, self.signal, theta_seed, derive_seed(seed, "rows", site), rows)
            for site, rows in self._rows_by_site().items()
        ]

    def model(self, transport: Transport, seed: int, l2: float, private: bool = False) -> Model:
        return Model(Columns.numbered(self.design.dim, l2), self._rows_by_site())

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Experiment":
        return cls(Design(**stored["design"]), stored["rows"], stored["signal"], stored["workers"])

    def _rows_by_site(self) -> dict[int, int]:
        each, extra = divmod(self.rows, self.workers)
        return {site: each + (site < extra) for site in range(self.workers)}


def site_name(site: int) -> str:
    """A synthetic site's name. Names sort in the order of their numbers."""
    return f"node-{site + 1:03}"
