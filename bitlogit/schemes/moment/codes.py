"""The two ways in which `moment` puts a row's Y·U into k bits, and the choice between them."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from bitlogit.arrays import Bits, Floats
from bitlogit.caching import cached_property
from bitlogit.data.designs import SIGN_DESIGNS, Design
from bitlogit.protocol import State
from bitlogit.protocol.packing import from_bits, to_bits
from bitlogit.quantisers import Code, NormLaw, Plan, load_quantiser
from bitlogit.randomness import Stream
from bitlogit.schemes.levels import best_levels, cells
from bitlogit.schemes.response import Response

MAX_DEPTH = 6
"""Bits for one column. Six keep all but 0.2% of a normal's variance."""
WORTHWHILE = 1.1
"""The vector code is slower, so it must lower the error by this factor."""
NORM_VALUES = 2**16
"""Entries of U from which the law of ‖U‖ is drawn. It tunes the vector code, and can't bias it."""
CLIPPED = 1e-6
"""The vector code reaches so far that no more than this is cut from a column's mean size."""


@dataclass(frozen=True)
class ColumnCode:
    """min(k, d) columns, each quantised alone, with the bits shared evenly among them."""

    design: Design
    bits: int

    @property
    def state(self) -> State:
        return {}

    @property
    def width(self) -> int:
        return min(self.bits, self.design.dim)

    @property
    def response(self) -> Response:
        return Response(self.design, [(part, best_levels(self.design, depth)) for part, depth in self._parts])

    @property
    def energies(self) -> Floats:
        """The mean square of each column's decoded value."""
        quantisers = self.response.quantisers
        return np.concatenate([np.full(part.stop - part.start, levels.kept) for part, levels in quantisers])

    @property
    def _parts(self) -> list[tuple[slice, int]]:
        """Stretches of a message's columns, and the bits for each column there."""
        dim, most = self.design.dim, 1 if self.design.name in SIGN_DESIGNS else MAX_DEPTH
        depth, extra = divmod(min(max(self.bits, dim), most * dim), dim)
        return [(slice(0, extra), depth + 1)] * bool(extra) + [(slice(extra, dim), depth)]

    def encode(self, vectors: Floats, stream: Stream) -> Bits:
        codes = [
            to_bits(np.searchsorted(best_levels(self.design, depth).thresholds, vectors[:, part]), depth)
            if depth > 1
            else (vectors[:, part] > 0).view(np.uint8)
            for part, depth in self._parts
        ]
        bits = np.hstack([code.reshape(len(vectors), -1) for code in codes])
        return np.pad(bits, ((0, 0), (0, self.bits - bits.shape[1])))

    def decode(self, bits: Bits, stream: Stream) -> Floats:
        values, start = np.empty((len(bits), self.width)), 0
        for part, depth in self._parts:
            stop = start + values[:, part].shape[1] * depth
            codes = from_bits(bits[:, start:stop].reshape(len(bits), -1, depth))
            values[:, part], start = best_levels(self.design, depth).values[codes], stop
        return values


@dataclass(frozen=True)
class VectorCode:
    """All d columns at once, through the unbiased quantiser of `score`."""

    design: Design
    bits: int
    plan: Plan

    @property
    def state(self) -> State:
        return {**self.plan.state, "noise": self.plan.noise}

    @property
    def width(self) -> int:
        return self.design.dim

    @property
    def response(self) -> Response:
        return Response(self.design)

    @property
    def energies(self) -> Floats:
        return np.full(self.width, 1 + self.plan.noise / self.width)

    @cached_property
    def _code(self) -> Code:
        return load_quantiser(None).build(self.width, self.bits, self.plan.state)

    def encode(self, vectors: Floats, stream: Stream) -> Bits:
        return self._code.encode(vectors, stream)

    def decode(self, bits: Bits, stream: Stream) -> Floats:
        return self._code.decode(bits, stream)


MomentCode = ColumnCode | VectorCode


@cache
def choose_code(design: Design, bits: int) -> MomentCode:
    """The code with less error at a weak signal. It is the vector code from about k = 4 to k = d."""
    columns, dim = ColumnCode(design, bits), design.dim
    # With no fourth moment, a sample says too little of the law of ‖U‖.
    if design.name in SIGN_DESIGNS or (design.name == "student-t" and design.degrees <= 4):
        return columns
    vector = VectorCode(design, bits, load_quantiser(None).plan(dim, bits, _norm_law(design)))
    column_error = dim / columns.width * (1 / columns.energies).sum()
    return vector if column_error > WORTHWHILE * vector.energies.sum() else columns


def read_code(design: Design, bits: int, state: State) -> MomentCode:
    """The node's copy of the code whose `state` the coordinator sent."""
    return (
        VectorCode(design, bits, Plan(state, state["noise"]))
        if "noise" in state
        else ColumnCode(design, bits)
    )


def _norm_law(design: Design) -> NormLaw:
    centres, _, mass = cells(design)
    chances = Stream(0, "norms").uniform((max(NORM_VALUES // design.dim, 512), design.dim))
    norms = np.linalg.norm(np.interp(chances, np.cumsum(mass) - mass / 2, centres), axis=1)
    norms *= math.sqrt(design.dim / np.mean(norms**2))
    outlier = centres[np.cumsum((mass * centres)[::-1])[::-1] > CLIPPED][-1]
    return NormLaw.binned(norms, np.ones(len(norms)), math.hypot(norms.max(), outlier))
