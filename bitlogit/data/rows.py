"""A site's model matrix in a seeded order, since real files come sorted by label or date.

The order depends on the seed, the site and the matrix's shape alone. A small matrix is shuffled in memory.
A large one is dealt out to pages of a spool, like cards, and each page is then shuffled on its own.
"""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.matrix import Matrix
from bitlogit.data.readers.spool import Spool
from bitlogit.protocol import Rows
from bitlogit.randomness import Stream

MEMORY_BYTES = 2**27
PAGE_BYTES = 2**24


def shuffle(matrix: Matrix, seed: int, site: int) -> Rows:
    stream = Stream(seed, "order", site)
    fits = matrix.rows * (4 * matrix.dim + 16) <= MEMORY_BYTES  # a permutation takes 16 bytes a row to draw
    return RowsInMemory(matrix, stream) if fits else RowsOnDisk(matrix, stream)


class RowsInMemory:
    def __init__(self, matrix: Matrix, stream: Stream) -> None:
        rows, positions = np.empty((matrix.rows, matrix.dim), np.float32), stream.permutation(matrix.rows)
        for block in matrix.blocks():
            rows[positions[: len(block)]] = block
            positions = positions[len(block) :]
        self._features, self._labels = _split(rows)
        self._features.flags.writeable = self._labels.flags.writeable = False

    def __len__(self) -> int:
        return len(self._labels)

    def read(self, span: range) -> tuple[Floats, Floats]:
        return self._features[span.start : span.stop], self._labels[span.start : span.stop]


class RowsOnDisk:
    def __init__(self, matrix: Matrix, stream: Stream) -> None:
        self._rows = Spool(memory_bytes=1).reserve((matrix.rows, matrix.dim), np.dtype(np.float32))
        pages = -(-matrix.rows * self._rows.row_bytes // PAGE_BYTES)
        deals, extra = divmod(matrix.rows, pages)
        # Each deal starts at a random page, or labels that alternate could fill a page with one class.
        first_pages = np.append((stream.raw(deals) % np.uint64(pages)).astype(np.int64), 0)
        starts = [page * deals + min(page, extra) for page in range(pages + 1)]
        ends, dealt = starts[:-1], 0
        for block in matrix.blocks():
            numbers = np.arange(dealt, dealt := dealt + len(block))
            destinations = (numbers + first_pages[numbers // pages]) % pages
            ordered = block[np.argsort(destinations, kind="stable")]
            cuts = np.bincount(destinations, minlength=pages).cumsum()[:-1]
            for page, rows in enumerate(np.split(ordered, cuts)):
                self._rows.write(ends[page], rows)
                ends[page] += len(rows)
        for start, end in zip(starts, ends, strict=False):
            self._rows.write(
                start, self._rows.read(range(start, end)).take(stream.permutation(end - start), 0)
            )

    def __len__(self) -> int:
        return self._rows.shape[0]

    def read(self, span: range) -> tuple[Floats, Floats]:
        return _split(self._rows.read(span))


def _split(rows: Floats) -> tuple[Floats, Floats]:
    """Take the labels out of column 0, and put the intercept's ones there."""
    labels = rows[:, 0].copy()
    rows[:, 0] = 1
    return rows, labels
