"""A site's label-free answers under `score`.

It is first asked for its Hessian at θ = 0, and for the sums of its columns' powers. After that, an answer
has up to three parts: the Hessian, the drift of the rows that have spoken, and the lengths of the scores
to come, as histograms and an upper bound. At the very end, a few third moments may be asked for.
"""

from collections.abc import Iterator

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.protocol import Block, Request, State
from bitlogit.quantisers.base import row_norms
from bitlogit.quantisers.entropy import Reader, encode, encode_positive
from bitlogit.schemes import hessian as hessian
from bitlogit.schemes.score.knowledge import cautious_hessians, label_law
from bitlogit.schemes.score.shapes import power_sums, third_moments
from bitlogit.schemes.score.whitening import whitening_matrix

BINS_PER_OCTAVE, LOWEST_OCTAVE, BINS = 4, -3, 72
BIN_NORMS = 2 ** (LOWEST_OCTAVE + (np.arange(BINS) + 0.5) / BINS_PER_OCTAVE)
COUNT_STEP = 0.1
"""Of a count's fourth root, which keeps a single surprising row visible and a large count cheap."""
LONGEST_PRECISION = 0.1


def summarise(request: Request, blocks: Iterator[Block]) -> bytes:
    """The Hessian and the histograms are of the blocks that begin before the site's `sampled` rows end."""
    state = request.state
    if "power_step" in state:
        return encode(power_sums(block.features for block in blocks), state["power_step"])
    if "contrasts" in state:
        moments = third_moments((block.features for block in blocks), state["theta"], state["contrasts"])
        return encode(moments.clip(-1e9 * state["step"], 1e9 * state["step"]), state["step"])
    if "thetas" not in state:
        return hessian.summarise(request, blocks)
    theta = state["theta"].astype(np.float32)
    whitening, drift = whitening_matrix(state, len(theta)), np.zeros(len(theta))
    total = hessian.HessianSum(request) if "precision" in state else None
    lengths = Lengths(whitening, state["named"]) if state["lengths"] else None
    for block in blocks:
        hessian.require_width(block, len(theta))
        logits, sampled = block.features @ theta, block.first < state["sampled"][block.site]
        drift += _drift(block, logits, state)
        if total and sampled:
            total.add(block, cautious_hessians(logits, block.features @ state["earlier"]))
        if lengths:
            lengths.add(block.features, logits if sampled else None)
    coded = encode(drift @ whitening, state["step"])
    return (total.encode() if total else b"") + coded + (lengths.encode() if lengths else b"")


class Lengths:
    """Counts of the quantised part's lengths, by the model and by a coin; and each part's longest row."""

    def __init__(self, whitening: Floats, named: int) -> None:
        self._whitening, self._named = whitening, named
        self._counts, self._longest = np.zeros((2, BINS)), np.full(2, 1e-6)

    def add(self, features: Floats, logits: Floats | None) -> None:
        named, norms = map(row_norms, np.split(features @ self._whitening, [self._named], axis=1))
        self._longest = np.maximum(self._longest, [named.max(), norms.max()])
        if logits is not None:
            lengths, *weights = label_law(sigmoid(logits), norms)
            octaves = np.log2(lengths.clip(BIN_NORMS[0], BIN_NORMS[-1])) - LOWEST_OCTAVE
            bins = (octaves * BINS_PER_OCTAVE).astype(np.intp)
            self._counts += [np.bincount(bins, weight, BINS) for weight in weights]

    def encode(self) -> bytes:
        return encode(self._counts**0.25, COUNT_STEP) + encode_positive(self._longest, LONGEST_PRECISION)

    @staticmethod
    def read(reader: Reader) -> tuple[Floats, Floats]:
        """The counts (2, BINS), and the two lengths, rounded up."""
        counts = reader.read((2, BINS), COUNT_STEP) ** 4
        return counts, reader.read_positive(2, LONGEST_PRECISION) * np.exp(LONGEST_PRECISION / 2)


def _drift(block: Block, logits: Floats, state: State) -> Floats | float:
    ends = (state["ends"][: len(state["thetas"]) + 1, block.site] - block.first).clip(0, len(logits))
    drift: Floats | float = 0.0
    for number in np.flatnonzero(np.diff(ends)):
        rows = slice(ends[number], ends[number + 1])
        change = sigmoid(block.features[rows] @ state["thetas"][number]) - sigmoid(logits[rows])
        drift = drift + state["weights"][number] * (change @ block.features[rows])
    return drift
