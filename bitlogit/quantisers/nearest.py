"""The code for few bits: send the word nearest to a stretched copy of the vector.

The words are zero and ±length·axis on 2^(bits − 1) random axes, of which the shortest is one-sided. By
symmetry the mean of the chosen word points along z, and the stretch makes its length ‖z‖. Of all unbiased
rules for a given codebook, this one has the least variance.
"""

import numpy as np

from bitlogit.arrays import Bits, Floats, Integers
from bitlogit.protocol import State
from bitlogit.protocol.packing import from_bits, to_bits
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.ladder import round_to_table
from bitlogit.quantisers.sphere import Scramble, draw_axes
from bitlogit.randomness import Stream

CODEBOOK_VALUES = 8192
"""Small codebooks are redrawn within a block, until they have about this many entries together. In few
dimensions the noise is small, and a codebook's own quirks would outweigh it, so they get more."""
TINY = np.float32(1e-30)


class NearestWord:
    """Word 2j is +axis j, word 2j + 1 is −axis j, and word 1 is zero instead."""

    def __init__(self, dim: int, bits: int, state: State) -> None:
        self._dim, self._bits = dim, bits
        # (variants, axes): each row draws one variant of the lengths, at random.
        self._lengths = np.repeat(state["lengths"], state["counts"], axis=1).astype(np.float32)
        self._stretches, self._responses = state["stretches"], state["responses"]
        self._width = self._lengths.shape[1].bit_length()

    def encode(self, vectors: Floats, stream: Stream) -> Bits:
        rows = len(vectors)
        scramble, axes, lengths = self._draw(stream, rows)
        norms = row_norms(vectors)
        # Drawing between two tabulated stretches makes the table's interpolation exact.
        stretch = self._stretches[round_to_table(norms, self._responses, stream.uniform(rows))]
        stretched = scramble.apply(vectors)
        stretched *= (stretch / np.maximum(norms, TINY)).astype(np.float32)[:, None]
        bits = np.zeros((rows, self._bits), np.uint8)
        bits[:, : self._width] = to_bits(_nearest(stretched, axes, lengths), self._width)
        return bits

    def decode(self, bits: Bits, stream: Stream) -> Floats:
        rows, words = np.arange(len(bits)), from_bits(bits[:, : self._width])
        scramble, axes, lengths = self._draw(stream, len(bits))
        chosen = words >> 1
        signed = np.broadcast_to(lengths, (len(bits), axes.shape[1]))[rows, chosen]
        signed *= (1 - 2 * (words & 1)) * (words != 1)
        decoded = axes.reshape(-1, self._dim).take(rows % len(axes) * axes.shape[1] + chosen, axis=0)
        decoded *= signed[:, None]
        return scramble.undo(decoded)

    def _draw(self, stream: Stream, rows: int) -> tuple[Scramble, Floats, Floats]:
        """The scramble, axes (codebooks, axes, dim), and lengths (rows, axes) or (1, axes)."""
        variants, count = self._lengths.shape
        affordable = CODEBOOK_VALUES * max(32 // self._dim, 1) // (count * self._dim)
        codebooks = 1 << (min(max(affordable, 1), rows, 128).bit_length() - 1)
        lengths = self._lengths
        if variants > 1:
            lengths = lengths[(stream.uniform(rows) * variants).astype(np.intp)]
        return Scramble(stream, rows, self._dim), draw_axes(stream, (codebooks, count, self._dim)), lengths


def _nearest(points: Floats, axes: Floats, lengths: Floats) -> Integers:
    """The nearest word to each point. Row i uses codebook i modulo their number."""
    rows, (codebooks, count, dim) = np.arange(len(points)), axes.shape
    shared = len(lengths) == 1
    words = axes * lengths[0, :, None] if shared else axes
    if len(points) % codebooks:
        points = np.concatenate([points, np.zeros((-len(points) % codebooks, dim), np.float32)])
    products = np.empty((len(points), count), np.float32)
    np.matmul(
        points.reshape(-1, codebooks, dim).swapaxes(0, 1),
        words.swapaxes(1, 2),
        out=products.reshape(-1, codebooks, count).swapaxes(0, 1),
    )
    products = products[: len(rows)]
    if not shared:
        products *= lengths
    # ⟨point, word⟩ − ‖word‖²/2 is how much nearer a word is than zero.
    nearness = np.abs(products)
    nearness[:, 0] = products[:, 0]
    nearness -= lengths**2 / 2
    best = nearness.argmax(axis=1)
    flat = rows * count + best
    return np.where(nearness.ravel()[flat] > 0, 2 * best + (products.ravel()[flat] < 0), 1)
