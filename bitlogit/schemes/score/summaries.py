"""The label-free queries that `score` puts to the sites."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bitlogit.arrays import Floats, Integers, sigmoid
from bitlogit.glm.logistic import variances
from bitlogit.protocol import Block, Kind
from bitlogit.protocol.query import Answer
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.entropy import Reader, encode, encode_positive
from bitlogit.randomness import Stream
from bitlogit.schemes.first_look import CodedSum, SiteRows, require_precision
from bitlogit.schemes.hessian_code import read_root
from bitlogit.schemes.score.lengths import label_law
from bitlogit.schemes.score.messages import logits_of
from bitlogit.schemes.score.whitening import Coded, Whitening

PRECISION = 0.1
"""Relative, of sizes that only guide the run."""
RISE_PRECISION, RISE_POWERS = 0.04, np.array([[1], [1], [2], [4], [6], [6]])
MANY_VALUES = -1
BINS_PER_OCTAVE, LOWEST_OCTAVE, BINS = 4, -3, 72
BIN_NORMS = 2 ** (LOWEST_OCTAVE + (np.arange(BINS) + 0.5) / BINS_PER_OCTAVE)
COUNT_STEP = 0.1
"""Of a count's fourth root, which keeps a single surprising row visible and a large count cheap."""


class Summary(CodedSum[Answer]):
    kind = Kind.SUMMARY
    any_order = False  # the rows' shuffled copy, which their messages need, is also the quickest to read


@dataclass(frozen=True, eq=False)
class Hessian(Summary[Floats]):
    """Its answer is the root of the sum."""

    discloses = "the sum of each product of two columns, with each row weighted by its fitted p·(1 − p)"

    theta: Floats
    precision: float
    ridge: float

    def __post_init__(self) -> None:
        require_precision(self.precision, self.ridge)

    def answer(self, blocks: Iterable[Block]) -> bytes:
        rows = SiteRows(blocks, len(self.theta))
        return rows.coded_gram(lambda chunk: variances(chunk.logits(self.theta)), self.precision, self.ridge)

    def parse(self, reader: Reader, dither: Stream) -> Floats:
        return read_root(reader, len(self.theta), self.precision, dither)


@dataclass(frozen=True, eq=False)
class ColumnRanges(Summary[tuple[Floats, Floats]]):
    discloses = "for each column, its sums of squares and fourth powers, and the gap if it has two values"

    dim: int

    def answer(self, blocks: Iterable[Block]) -> bytes:
        """The gap is 0 for a constant column, and MANY_VALUES for one with over two."""
        powers, is_many = np.zeros((2, self.dim)), np.zeros(self.dim, bool)
        ends: list[Floats] = []
        for block in blocks:
            values = block.features
            powers += _even_powers(values)
            if not (ends and is_many[1:].all()):  # the first column may be the intercept
                ends += [values.min(axis=0), values.max(axis=0)]
                is_many |= ((values > ends[-2]) & (values < ends[-1])).any(axis=0)
        least, most = np.min(ends, axis=0), np.max(ends, axis=0)
        gaps = np.where(is_many | ((ends > least) & (ends < most)).any(axis=0), MANY_VALUES, most - least)
        sizes = np.append(powers + 1e-3, gaps[gaps > 0])
        return encode(np.sign(gaps)) + encode_positive(sizes, PRECISION)

    def parse(self, reader: Reader, dither: Stream) -> tuple[Floats, Floats]:
        gaps = np.sign(reader.read(self.dim))
        sizes = reader.read_positive(2 * self.dim + int((gaps > 0).sum()), PRECISION)
        gaps[gaps > 0] = sizes[2 * self.dim :]
        return sizes[: 2 * self.dim].reshape(2, -1), gaps


def _even_powers(values: Floats) -> Floats:
    """(2, dim): sums of squares and of fourth powers, in the values' precision unless they overflow it."""
    with np.errstate(over="ignore", invalid="ignore"):
        ones, squares = np.ones(len(values), values.dtype), np.square(values)
        sums = np.array([ones @ squares, ones @ np.square(squares, out=squares)])
    return sums if values.dtype == float or np.isfinite(sums).all() else _even_powers(values.astype(float))


class LengthCounts(NamedTuple):
    counts: Floats  # (2, BINS): by the model and by a coin
    longest: float  # rounded up


@dataclass(frozen=True, eq=False)
class Lengths(Summary[LengthCounts]):
    discloses = "a rough histogram of the whitened rows' lengths, and the longest of them to within 10%"

    theta: Floats
    whitening: Coded

    def answer(self, blocks: Iterable[Block]) -> bytes:
        matrix, counts, longest = Whitening.read(self.whitening).quantised, np.zeros((2, BINS)), 1e-6
        for block in blocks:
            norms = row_norms(logits_of(block.features, matrix))
            lengths, *chances = label_law(sigmoid(logits_of(block.features, self.theta)), norms)
            octaves = np.log2(lengths.clip(BIN_NORMS[0], BIN_NORMS[-1])) - LOWEST_OCTAVE
            bins = (octaves * BINS_PER_OCTAVE).astype(np.intp)
            counts += [np.bincount(bins, chance, BINS) for chance in chances]
            longest = max(longest, float(norms.max()))
        return encode(counts**0.25, COUNT_STEP) + encode_positive([longest], PRECISION)

    def parse(self, reader: Reader, dither: Stream) -> LengthCounts:
        counts = reader.read((2, BINS), COUNT_STEP) ** 4
        return LengthCounts(counts, float(reader.read_positive(1, PRECISION)[0] * np.exp(PRECISION / 2)))


@dataclass(frozen=True, eq=False)
class OverRounds(Summary[Answer]):
    """A sum over the rows that have spoken, each with the weight of its round."""

    theta: Floats  # (dim,) float32
    whitening: Coded
    stops: Integers  # (rounds, sites): where each round's rows end. It may go on to later rounds
    weights: Floats  # (rounds so far,)
    thetas: tuple[Floats, ...]  # by round

    def cuts(self, site: int) -> list[int]:
        return [int(stop) for stop in self.stops[: len(self.weights), site]]

    def pieces(self, blocks: Iterable[Block]) -> Iterator[tuple[int, Floats]]:
        """Rows, each run of them with the number of its round."""
        for block in blocks:
            ends = (np.array([0, *self.cuts(block.site)]) - block.first).clip(0, len(block.features))
            for number in np.flatnonzero(np.diff(ends)).tolist():
                yield number, block.features[ends[number] : ends[number + 1]]

    def changes(self, number: int, features: Floats) -> Floats:
        """In the fitted probabilities of these rows, since they spoke in that round."""
        now, then = (sigmoid(logits_of(features, theta)) for theta in (self.theta, self.thetas[number]))
        return now - then


@dataclass(frozen=True, eq=False)
class Correction(OverRounds[Floats]):
    discloses = "the sum of the rows, each times the change in its fitted probability since it spoke"

    step: float  # to which the whitened sum is rounded

    def answer(self, blocks: Iterable[Block]) -> bytes:
        total = np.zeros(len(self.theta))
        for number, features in self.pieces(blocks):
            total += self.weights[number] * (self.changes(number, features) @ features)
        return encode(total @ Whitening.read(self.whitening).matrix, self.step)

    def parse(self, reader: Reader, dither: Stream) -> Floats:
        inverse = Whitening.read(self.whitening).inverse
        return reader.read(len(inverse), self.step) @ inverse


@dataclass(frozen=True, eq=False)
class Rises(OverRounds[Floats]):
    discloses = "for each of some changes to the coefficients, rough sums of how far the rows' logits move"

    directions: Floats  # (steps, coordinates) float16, whitened
    sizes: Floats  # (steps,) float32

    def answer(self, blocks: Iterable[Block]) -> bytes:
        """(6, steps) norms: a `Probe`'s `rises` and `stale`; then with u = x·step, Σu⁴, Σu⁶ and Σu⁴·‖z‖²."""
        whitening = Whitening.read(self.whitening)
        steps, total = whitening.matrix @ (self.directions.T * self.sizes), np.zeros((6, len(self.sizes)))
        for number, features in self.pieces(blocks):
            logits, moves = logits_of(features, self.theta)[:, None], logits_of(features, steps)
            chances = sigmoid(logits)
            for side, sign in enumerate((1, -1)):
                changes = sigmoid(logits + sign * moves) - chances
                total[side] += sign * self.weights[number] * np.einsum("ij,ij->j", changes, moves)
            squares = np.square(moves, dtype=float)
            fourths, lengths = squares * squares, row_norms(features @ whitening.quantised).astype(float)
            total[2] += (self.weights[number] * self.changes(number, features)) ** 2 @ squares
            total[3:] += [fourths.sum(axis=0), np.einsum("ij,ij->j", fourths, squares), lengths**2 @ fourths]
        return encode_positive(total.clip(1e-30) ** (1 / RISE_POWERS), RISE_PRECISION)

    def parse(self, reader: Reader, dither: Stream) -> Floats:
        norms = reader.read_positive((6, len(self.sizes)), RISE_PRECISION)
        total: Floats = norms.clip(1e-40, 1e40) ** RISE_POWERS
        return total
