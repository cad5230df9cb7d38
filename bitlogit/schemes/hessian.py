"""The Hessian H = Σ p(1 − p)·xxᵀ, which needs no labels: summed at each site, coded, and added up.

A site sends the Cholesky factor L of its sum. Each row is rounded in proportion to its own pivot, after the
rounding errors of the rows above are fed forward. The decoded factor is then L·(I + F), with F small, so the
error is small *relative to H in every direction*, however ill-conditioned H is and with nothing known
beforehand. Bits go only to the correlations that are there. A whitening saves more if the sites are alike.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.errors import BitlogitError, ProtocolError
from bitlogit.protocol import BLOCK_ROWS, Block, Kind, Request, State
from bitlogit.quantisers.entropy import Reader, encode, encode_positive
from bitlogit.randomness import Stream
from bitlogit.schemes.task import Spans, Task

Answer = TypeVar("Answer")

LEAST_RIDGE = 1e-13
"""The share of its diagonal that makes a float64 sum positive definite in spite of rounding."""
SINGLE_RIDGE = 2e-7
"""The same for float32, which is twice as fast, and is used where so large a ridge does no harm."""
MOST_BYTES = 2**20
"""Leaves 64 KiB of a frame for what a scheme adds."""
CERTAIN_LOGIT = 25.0
"""Past this, p(1 − p) is below 2e-11. Holding it there keeps slow subnormal numbers out of the products."""


@dataclass(frozen=True)
class Query:
    """What the sites are asked for. Both ends build the same one."""

    theta: Floats  # (dim,)
    precision: float  # the most that the relative error of vᵀHv should be, as a standard deviation
    ridge: float = LEAST_RIDGE
    whitening: Floats | None = None  # (dim, kept), with z = x @ whitening; its other rows are zero

    @classmethod
    def after(
        cls, previous: Floats, theta: Floats, precision: float, whitening: Floats | None = None
    ) -> "Query":
        """A query that is no more exact than needed, given an earlier H over the kept columns."""
        scale = np.sqrt(np.diag(previous))
        inflation = float(np.diag(np.linalg.inv(previous / np.outer(scale, scale))).max(initial=1))
        return cls(theta, precision, harmless_ridge(precision, inflation), whitening)

    @classmethod
    def from_state(cls, state: State) -> "Query":
        theta, whitening = np.asarray(state.get("theta")), state.get("whitening")
        precision, ridge = state.get("precision", 0), state.get("ridge", 0)
        fits = theta.ndim == 1 and (whitening is None or np.shape(whitening)[:-1] == theta.shape)
        if not (fits and 1e-6 <= precision <= 1 and LEAST_RIDGE <= ridge <= 1):
            raise ProtocolError("The coordinator's request for Hessian is malformed.")
        return cls(theta, precision, ridge, whitening)

    def state(self) -> State:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.ridge >= SINGLE_RIDGE else np.float64

    @property
    def size(self) -> int:
        return len(self.theta) if self.whitening is None else int(self.whitening.shape[1])

    @property
    def step(self) -> float:
        """Of F's entries. With variance σ², they add noise √2·σ to vᵀHv, and a bias of up to size·σ²."""
        return math.sqrt(12 * min(self.precision**2 / 2, self.precision / (2 * self.size)))

    def read(self, reader: Reader, seed: int, site: int) -> Floats:
        """One site's sum, (size, size), still whitened. It is exactly zero at columns that the site lacks."""
        present = np.flatnonzero(reader.read(self.size) == 0)
        pivots = reader.read_positive(len(present), self.step / 2)
        below = np.tri(len(present), k=-1, dtype=bool)
        factor = np.eye(len(present))
        factor[below] = (reader.read(int(below.sum())) - _dither(seed, site, below)[below]) * self.step
        factor *= pivots[:, None]
        total = np.zeros((self.size, self.size))
        total[np.ix_(present, present)] = factor @ factor.T
        return total

    def unwhiten(self, total: Floats) -> Floats:
        """A sum of `read`s as H, (dim, dim). It is zero at the columns that the whitening leaves out."""
        if self.whitening is None:
            return total
        kept = np.flatnonzero(self.whitening.any(axis=1))
        inverse = np.zeros((self.size, len(self.theta)))
        inverse[:, kept] = np.linalg.inv(self.whitening[kept].astype(np.float64))
        return inverse.T @ total @ inverse


class HessianSum:
    """The site's half: feed it blocks, then `encode`."""

    def __init__(self, request: Request) -> None:
        self.query = Query.from_state(request.state)
        self._seed, self._site = request.seed, 0
        self._theta = self.query.theta.astype(self.query.dtype)
        self._total: Floats | float = 0.0

    def add(self, block: Block, weights: Floats | None = None) -> None:
        """Add a block's rows, with p(1 − p) as `weights` if the caller has it already."""
        require_width(block, len(self._theta))
        features, self._site = block.features, block.site
        if weights is None:
            weights = logistic_weights(features @ self._theta)
        scaled = features * np.sqrt(weights, dtype=self.query.dtype)[:, None]
        self._total = self._total + (scaled.T @ scaled).astype(np.float64, copy=False)

    def encode(self) -> bytes:
        query, total = self.query, self._total + np.zeros((len(self._theta),) * 2)
        if query.whitening is not None:
            total = query.whitening.T @ total @ query.whitening
        if not np.isfinite(total).all():
            raise ProtocolError("The Hessian is not finite at the coefficients that the coordinator sent.")
        present, ridge = np.diag(total) > 0, query.ridge
        total = total[np.ix_(present, present)]
        while True:
            # Only a singular sum goes round again: rounding outweighs the ridge, or tiny pivots fill a frame.
            with contextlib.suppress(np.linalg.LinAlgError):
                coded = self._encode_factor(np.linalg.cholesky(total + np.diag(ridge * np.diag(total))))
                if len(coded) <= MOST_BYTES or ridge > 1:
                    return encode(~present) + coded
            ridge *= 4

    def _encode_factor(self, factor: Floats) -> bytes:
        step, below = self.query.step, np.tri(len(factor), k=-1, dtype=bool)
        coded_pivots = encode_positive(np.diag(factor), step / 2)
        pivots = Reader(coded_pivots).read_positive(len(factor), step / 2)
        levels = _round_factor(factor, pivots, step, _dither(self._seed, self._site, below))
        return coded_pivots + encode(levels[below])


def summarise(request: Request, blocks: Iterator[Block]) -> bytes:
    """Answer a request for the Hessian alone."""
    total = HessianSum(request)
    for block in blocks:
        total.add(block)
    return total.encode()


def ask_hessian(
    task: Task,
    query: Query,
    spans: Spans,
    state: State,
    read_rest: Callable[[Reader], Answer],
    kind: Kind = Kind.SUMMARY,
) -> tuple[Floats, dict[int, Answer]]:
    """One round. Gives H, summed over the sites that answered, and what each put after its Hessian.

    `state` joins the request. `read_rest` must have no side effects.
    """

    def read(site: int, reader: Reader) -> tuple[Floats, Answer]:
        return query.read(reader, task.seed, site), read_rest(reader)

    total, rest = np.zeros((query.size, query.size)), {}
    for site, (part, answer) in ask_sites(task, kind, {**query.state(), **state}, spans, read):
        total += part
        rest[site] = answer
    return query.unwhiten(total), rest


def mean_hessian(task: Task, query: Query, spans: Spans) -> tuple[Floats, dict[int, int]]:
    """One round of the Hessian alone: its mean over the rows that answered, and their number by site."""
    total, answered = ask_hessian(task, query, spans, {}, lambda reader: None)
    rows = {site: len(spans[site]) for site in answered}
    return total / sum(rows.values()), rows


def ask_sites(
    task: Task, kind: Kind, state: State, spans: Spans, read: Callable[[int, Reader], Answer]
) -> Iterator[tuple[int, Answer]]:
    """One round of coded answers, each with its site number.

    `read` must use up the answer and have no side effects, since it also vets each frame as it arrives.
    """

    @cache  # a frame is read when it is vetted, and needn't be read again
    def decode(site: int, payload: bytes) -> Answer:
        reader = Reader(payload)
        try:
            answer = read(site, reader)
            reader.finish()
        except ProtocolError as error:
            raise error.at(task.transport.names[site]) from None
        return answer

    for site, payload in task.summaries(kind, state, spans, lambda frame: decode(frame.site, frame.payload)):
        yield site, decode(site, payload)
    if not task.sites:
        raise BitlogitError("Every site was lost, so there is nothing to fit.")


def harmless_ridge(precision: float, inflation: float) -> float:
    """A ridge whose effect is well within `precision`, given the largest variance inflation factor."""
    return max(0.1 * min(precision, 0.01) / inflation, LEAST_RIDGE)


def prefix_spans(rows: Mapping[int, int], wanted: int) -> dict[int, range]:
    """About `wanted` rows in all, from the start of each site's shuffled rows, or all if that is near.

    A site gives at least a block, if it has one, so that a prefix never runs into its `min_rows`.
    """
    share = wanted / sum(rows.values())
    counts = {site: min(max(math.ceil(share * count), BLOCK_ROWS), count) for site, count in rows.items()}
    whole = 2 * sum(counts.values()) > sum(rows.values())
    return {site: range(count) for site, count in (rows if whole else counts).items()}


def logistic_weights(logits: Floats) -> Floats:
    """p(1 − p), with full relative accuracy in both tails."""
    odds: Floats = np.exp(-np.minimum(np.abs(logits), CERTAIN_LOGIT))
    return odds / (1 + odds) ** 2


def require_width(block: Block, dim: int) -> None:
    if block.features.shape[1] != dim:
        raise ProtocolError(f"The coordinator sent {dim} coefficients for {block.features.shape[1]} columns.")


def _round_factor(factor: Floats, pivots: Floats, step: float, dither: Floats) -> Floats:
    """Whole numbers such that (levels − dither)·step·pivots, with `pivots` on the diagonal, is L·(I + F)."""
    levels, errors = np.zeros_like(factor), np.diag(pivots / np.diag(factor) - 1)
    for row in range(1, len(factor)):
        entries, unit = factor[row, :row], step * pivots[row]
        target = (entries + entries @ errors[:row, :row]) / unit + dither[row, :row]
        levels[row, :row] = np.rint(target)
        errors[row, :row] = (levels[row, :row] - target) * (unit / factor[row, row])
    return levels


def _dither(seed: int, site: int, below: np.typing.NDArray[np.bool_]) -> Floats:
    """Without it, a pattern spread thinly over many entries would round to nothing, at every site alike."""
    return Stream(seed, "curvature", site).uniform(below.shape).astype(np.float64) - 0.5
