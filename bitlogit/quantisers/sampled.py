"""A code for an average budget: each row sends a number of words in proportion to its length.

A word is the nearest of some random axes, and all of a block's words have one length, which opens the block.
Only the words' sum is wanted, so nothing is spent on saying which rows they came from.
"""

import math

import numpy as np

from bitlogit.arrays import Bits, Floats
from bitlogit.protocol import BLOCK_ROWS, cut
from bitlogit.protocol.packing import from_bits, to_bits
from bitlogit.quantisers.base import NormLaw, row_norms
from bitlogit.quantisers.sphere import Scramble, cosine_law, draw_axes
from bitlogit.randomness import Stream

SCALE_BITS = 14
SCALE_STEPS = 256
"""Scales in an octave. The scale is rounded up, which leaves 0.1% of the budget unused."""
WORD_BITS = range(2, 11)
CODEBOOK_WORDS = BLOCK_ROWS // 4
"""Words that share a codebook."""


class SampledWords:
    def __init__(self, dim: int, bits: int) -> None:
        self._dim, self._bits = dim, bits
        self._gain = 1 / _mean_cosine(dim, bits)

    def encode(self, vectors: Floats, room: int, stream: Stream) -> Bits:
        """At most `room` bits, flat."""
        norms, most = row_norms(vectors).astype(float), (room - SCALE_BITS) // self._bits
        step = math.ceil(SCALE_STEPS * math.log2(max(norms.sum() / most, 1e-30))) + 2 ** (SCALE_BITS - 1)
        step = min(max(step, 0), 2**SCALE_BITS - 1)
        # Systematic sampling: a row's count is its length in scales, rounded at random, and the total fits.
        ends = np.cumsum(norms) / _scale(step)
        places = np.arange(most) + float(stream.uniform(1)[0])
        speakers = np.searchsorted(ends, places[places < ends[-1]])
        words = [to_bits(np.array(step), SCALE_BITS)]
        for piece in cut(range(len(speakers)), CODEBOOK_WORDS):
            scramble, axes = self._draw(stream, len(piece))
            products = scramble.apply(vectors[speakers[piece.start : piece.stop]]) @ axes.T
            best = np.abs(products).argmax(axis=1)
            words.append(to_bits(2 * best + (products[np.arange(len(piece)), best] < 0), self._bits).ravel())
        return np.concatenate(words)

    def decode(self, bits: Bits, stream: Stream) -> Floats:
        """(words, dim)."""
        count = max(len(bits) - SCALE_BITS, 0) // self._bits
        words = from_bits(bits[SCALE_BITS : SCALE_BITS + count * self._bits].reshape(count, self._bits))
        stream.uniform(1)  # the encoder's draw for sampling
        decoded = [np.zeros((0, self._dim), np.float32)]
        for piece in cut(range(count), CODEBOOK_WORDS):
            scramble, axes = self._draw(stream, len(piece))
            chosen = words[piece.start : piece.stop]
            decoded.append(scramble.undo(axes[chosen >> 1] * (1 - 2 * (chosen & 1))[:, None]))
        return np.concatenate(decoded) * (_scale(int(from_bits(bits[:SCALE_BITS]))) * self._gain)

    def _draw(self, stream: Stream, words: int) -> tuple[Scramble, Floats]:
        return Scramble(stream, words, self._dim), draw_axes(stream, (2 ** (self._bits - 1), self._dim))


def plan_words(dim: int, bits: int, law: NormLaw) -> tuple[float, float, int]:
    """The least noise for each row, the words' energy there, and the length of word that gives them."""

    def plan(word_bits: int) -> tuple[float, float, int]:
        rate = bits / word_bits
        scale = float(law.chances @ law.norms) / rate
        part = law.norms / scale % 1
        energy = rate * (scale / _mean_cosine(dim, word_bits)) ** 2
        return energy + scale**2 * (float(law.chances @ (part * (1 - part))) - rate), energy, word_bits

    return min(map(plan, WORD_BITS))


def _mean_cosine(dim: int, bits: int) -> float:
    return cosine_law(dim).best_of(2 ** (bits - 1)) if dim > 1 else 1.0


def _scale(step: int) -> float:
    return float(2 ** ((step - 2 ** (SCALE_BITS - 1)) / SCALE_STEPS))
