"""The whitening that nodes apply to their rows, and how it travels.

It is a triangle W with WᵀHW ≈ I, once the named columns are put first. Any W leaves the answer unbiased, so
long as both ends use the same one. So it travels as a coarsely rounded root of H, at a bit or two an entry.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.errors import ProtocolError
from bitlogit.glm.roots import invert, root_of
from bitlogit.protocol.limits import MAX_DIM
from bitlogit.quantisers.entropy import Reader, encode
from bitlogit.randomness import Stream
from bitlogit.schemes.hessian_code import encode_root, read_root

PRECISION = 0.005
"""Rounding to this adds half as much to the share of noise."""
LEFT_OUT, NAMED, QUANTISED = range(3)

Coded = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Whitening:
    coded: Coded
    matrix: Floats  # (dim, coordinates) float32, zero at redundant columns
    inverse: Floats  # (coordinates, dim): x = z @ inverse
    named: int  # the first coordinates, which depend on the named columns alone

    @staticmethod
    def of(hessian: Floats, kept: Integers, named: list[int]) -> "Whitening":
        roles = np.full(len(hessian), LEFT_OUT)
        roles[kept] = np.where(np.isin(kept, named), NAMED, QUANTISED)
        order = _order(roles)
        root = encode_root(root_of(hessian[np.ix_(order, order)]), PRECISION, Stream(0, "whitening"))
        return _read(encode([len(roles)]) + encode(roles) + root)

    @staticmethod
    def read(coded: Coded) -> "Whitening":
        return _read(coded.tobytes())

    @cached_property
    def quantised(self) -> Floats:
        """The columns of `matrix` that aren't named."""
        return np.ascontiguousarray(self.matrix[:, self.named :])


@lru_cache(maxsize=2)  # a whitening serves several rounds
def _read(payload: bytes) -> Whitening:
    reader = Reader(payload)
    dim = int(reader.read(1)[0])
    if not 0 < dim <= MAX_DIM:
        raise ProtocolError("The coordinator's whitening is malformed.")
    roles = reader.read(dim)
    order = _order(roles)
    root = read_root(reader, len(order), PRECISION, Stream(0, "whitening"))
    if not np.diag(root).all():
        raise ProtocolError("The coordinator's whitening is singular.")
    matrix, inverse = np.zeros((dim, len(order)), np.float32), np.zeros((len(order), dim))
    matrix[order], inverse[:, order] = invert(root), root
    matrix[np.abs(matrix) < 1e-20] = 0  # subnormal numbers would slow every product
    return Whitening(np.frombuffer(payload, np.uint8), matrix, inverse, int((roles == NAMED).sum()))


def _order(roles: Floats | Integers) -> Integers:
    return np.append(np.flatnonzero(roles == NAMED), np.flatnonzero(roles == QUANTISED))
