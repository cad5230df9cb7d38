"""A first look at the columns, with no labels: their sums of products, and which of them are redundant."""

import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.data.source import Columns
from bitlogit.errors import ProtocolError
from bitlogit.glm.logistic import Chunk
from bitlogit.glm.roots import add_roots, column_norms, invert, null_directions
from bitlogit.protocol import BLOCK_ROWS, Block, Kind
from bitlogit.protocol.limits import MAX_DIM
from bitlogit.protocol.query import Answer, SumQuery
from bitlogit.quantisers.entropy import Reader
from bitlogit.randomness import Stream
from bitlogit.schemes.hessian_code import (
    LEAST_RIDGE,
    encode_root,
    inflations,
    pool_roots,
    read_root,
    site_root,
    sum_dtype,
)
from bitlogit.schemes.task import Spans, Task

FIRST_RIDGE = 1e-8
"""If the columns' inflation comes near its inverse, they get a second look, in full precision."""
SPANNED = 5 * math.sqrt(LEAST_RIDGE)
"""A column is redundant if earlier ones leave less than this share of its length."""
RAW_ROUNDING = 5e-16
"""Or no more than the rounding of the raw numbers, which is larger if they have a large offset."""
CHEAP_PRODUCTS = 2**28
"""Rows × dim² that take about 10 ms."""
LEAST_ROWS_PER_COLUMN = 50


class CodedSum(SumQuery[Answer]):
    """Sums in any order of the rows, sent as entropy-coded parts."""

    any_order: ClassVar[bool] = True

    @abstractmethod
    def parse(self, reader: Reader, dither: Stream) -> Answer: ...

    def read(self, payload: bytes, seed: int, site: int) -> Answer:
        reader = Reader(payload)
        answer = self.parse(reader, Stream(seed, "dither", site))
        reader.finish()
        return answer


class SiteRows:
    """The chunks of some blocks, checked against the width that the coordinator expects."""

    def __init__(self, blocks: Iterable[Block], dim: int) -> None:
        self._blocks, self._dim, self._seed, self._site = blocks, dim, 0, 0

    def __iter__(self) -> Iterator[Chunk]:
        for block in self._blocks:
            if (width := block.chunk.matrix.layout.dim) != self._dim:
                raise ProtocolError(f"The coordinator sent {self._dim} coefficients for {width} columns.")
            self._seed, self._site = block.seed, block.site
            yield block.chunk

    def coded_gram(
        self, weigh: Callable[[Chunk], Floats], precision: float, ridge: float, gram: Floats | None = None
    ) -> bytes:
        """Σ weight·xxᵀ, as `read_root` reads it. `gram` is that sum, if the caller has made it already."""
        if gram is None:
            parts = (chunk.matrix.gram(weigh(chunk), sum_dtype(ridge)) for chunk in self)
            gram = sum(parts, np.zeros((self._dim, self._dim)))
        root = site_root(gram, ridge, lambda: ((chunk.matrix, weigh(chunk)) for chunk in self))
        return self.coded_root(root, precision)

    def coded_root(self, root: Floats, precision: float) -> bytes:
        return encode_root(root, precision, Stream(self._seed, "dither", self._site))


def require_precision(precision: float, ridge: float) -> None:
    if not (1e-7 <= precision <= 1 and LEAST_RIDGE <= ridge <= 1):
        raise ValueError


@dataclass(frozen=True)
class Products(CodedSum[Floats]):
    """The root of the Hessian at θ = 0, offsets aside."""

    dim: int
    precision: float
    ridge: float
    kind: ClassVar[Kind] = Kind.SUMMARY
    discloses: ClassVar[str] = "the sum of each product of two columns"

    def __post_init__(self) -> None:
        require_precision(self.precision, self.ridge)
        if not 1 <= operator.index(self.dim) <= MAX_DIM:
            raise ValueError

    def answer(self, blocks: Iterable[Block]) -> bytes:
        def weigh(chunk: Chunk) -> Floats:
            return np.full(len(chunk), 0.25) if chunk.weights is None else chunk.weights / 4

        return SiteRows(blocks, self.dim).coded_gram(weigh, self.precision, self.ridge)

    def parse(self, reader: Reader, dither: Stream) -> Floats:
        return read_root(reader, self.dim, self.precision, dither)


@dataclass(frozen=True)
class FirstLook:
    root: Floats  # (dim, dim): of the mean of xxᵀ/4, which no θ's mean Hessian exceeds
    redundant: tuple[int, ...]

    @property
    def kept(self) -> Integers:
        return np.delete(np.arange(len(self.root)), self.redundant)


def first_look(task: Task, precision: float) -> FirstLook:
    """One round on a prefix of the rows, and a second on all of them if that leaves a column in doubt.

    The scheme must list `Products` among its queries. A penalty tells collinear columns apart, so under `l2`
    they are kept, and share their effect. Constant ones still go.
    """
    root = _mean_root(task, Products(task.dim, precision, FIRST_RIDGE), prefix_spans(task))
    if np.diag(root).all() and inflations(root, invert(root)).max() < 0.01 / FIRST_RIDGE:
        return FirstLook(root, ())
    root, columns = _mean_root(task, Products(task.dim, precision, LEAST_RIDGE), task.everyone), task.columns
    floors = rounding_floors(root, columns)
    varies = column_norms(root[int(columns.intercept) :]) > floors + SPANNED * np.abs(root[0])
    penalty = np.diag(np.sqrt(varies * columns.penalty / sum(task.sites.values())))
    return FirstLook(root, tuple(null_directions(add_roots(root, penalty), floors)))


def rounding_floors(root: Floats, columns: Columns) -> Floats:
    """The length of the rounding error in each column of a root, for `null_directions`."""
    norms = column_norms(root)
    if columns.centres is None or columns.scales is None:
        return SPANNED * norms
    return SPANNED * norms + RAW_ROUNDING * float(norms[0]) * np.abs(columns.centres / columns.scales)


def cheap_rows(dim: int) -> int:
    """Rows enough for a rough Hessian, or as many as cost next to nothing."""
    return max(CHEAP_PRODUCTS // max(dim, 32) ** 2, LEAST_ROWS_PER_COLUMN * dim)


def prefix(sites: Mapping[int, int], wanted: float) -> dict[int, range]:
    """About so many rows in all, from the start of each site's shuffled rows.

    A site gives whole blocks, and at most half its rows or else all, so that no node's floor is in the way.
    """
    blocks = wanted / sum(sites.values()) / BLOCK_ROWS
    counts = {site: math.ceil(blocks * rows) * BLOCK_ROWS for site, rows in sites.items()}
    return {site: range(count if 2 * count <= sites[site] else sites[site]) for site, count in counts.items()}


def prefix_spans(task: Task) -> dict[int, range]:
    """A prefix of about `cheap_rows`, or all the rows if that is near."""
    sites = task.sites
    spans = prefix(sites, cheap_rows(task.dim))
    is_near = 2 * sum(map(len, spans.values())) > sum(sites.values())
    return task.everyone if is_near else spans


def _mean_root(task: Task, query: Products, spans: Spans) -> Floats:
    roots = dict(task.ask(query, spans))
    return pool_roots(list(roots.values()), query.ridge) / math.sqrt(sum(len(spans[site]) for site in roots))
