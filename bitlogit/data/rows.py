"""A site's model matrix in a seeded order, since real files come sorted by label or date.

The order depends on the seed, the site and the matrix's shape alone. A small matrix is shuffled in memory.
A large one is dealt out to pages of a file, like cards, and each page is then shuffled on its own.
"""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.data.matrix import Matrix
from bitlogit.data.passes import Mask, at
from bitlogit.errors import BitlogitError
from bitlogit.glm.logistic import Chunk
from bitlogit.glm.matrix import Layout, ModelMatrix
from bitlogit.memory import map_pages
from bitlogit.protocol import cut
from bitlogit.randomness import Stream

MEMORY_BYTES = 2**27
"""The most that any one copy of the rows may take, so that memory stays flat in their number."""
PAGE_BYTES = 2**24
CHUNK_NUMBERS = 2**19
"""In a chunk of a sum: few enough to stay in cache, and enough that threads seldom wait for Python's lock."""
CHUNK_ROWS = 2**15
MOST_JOINED = 32
"""Chunks whose chosen rows make one. Even a view of so many has its labels and codes copied."""
ODD_LINE = 16
"""So many float32 numbers fill a cache line."""


class Order:
    """Which row stands at each position. Rows are dealt to pages, like cards, and each page is shuffled."""

    def __init__(self, rows: int, pages: int, seed: int, site: int) -> None:
        self.pages, self._seed, self._site = pages, seed, site
        self._deals, extra = divmod(rows, pages)
        self.starts = [page * self._deals + min(page, extra) for page in range(pages + 1)]

    @cached_property
    def _first_pages(self) -> Integers:
        """Each deal starts at a random page, or labels that alternate could fill a page with one class."""
        drawn = Stream(self._seed, "deal", self._site).raw(self._deals) % np.uint64(self.pages)
        return np.append(drawn.astype(np.int64), 0)

    def pages_of(self, rows: Integers) -> Integers:
        return (rows + self._first_pages[rows // self.pages]) % self.pages

    def shuffle(self, page: int) -> Integers:
        """The deals, in the order in which their rows stand on the page."""
        size = self.starts[page + 1] - self.starts[page]
        return Stream(self._seed, "order", self._site, page).permutation(size)

    def rows_at(self, span: range) -> Integers:
        return np.concatenate([np.empty(0, np.int64), *self.rows_by_page(span)])

    def rows_by_page(self, span: range) -> Iterator[Integers]:
        for page, (start, stop) in enumerate(pairwise(self.starts)):
            if start < span.stop and span.start < stop:
                deals = self.shuffle(page)[max(span.start - start, 0) : span.stop - start]
                turns = (page - self._first_pages[deals]) % self.pages if self.pages > 1 else 0
                yield deals * self.pages + turns


class TableRows:
    """A site's rows under one model. Sums read them where they lie; only messages need a shuffled copy."""

    def __init__(self, matrix: Matrix, seed: int, site: int) -> None:
        self._matrix, self._layout = matrix, matrix.model.layout
        self._width = 1 + len(self._layout.numeric) + len(self._layout.factors)
        # Columns that lie a power of two apart compete for the same few places in the cache.
        self._chunk_rows = min(CHUNK_NUMBERS // self._width, CHUNK_ROWS) | ODD_LINE
        size = matrix.rows * (4 * self._width + 16)  # a permutation takes 16 bytes a row to draw
        self._order = Order(matrix.rows, 1 if size <= MEMORY_BYTES else -(-size // PAGE_BYTES), seed, site)
        self._held: dict[bool, tuple[object, list[Chunk]]] = {}  # all the rows, and the latest part of them

    def __len__(self) -> int:
        return self._matrix.rows

    def origins(self, span: range) -> Integers:
        """The row of the table at each position."""
        rows = self._order.rows_at(span)
        return rows if len(self) == self._matrix.table_rows else np.flatnonzero(self._matrix.kept)[rows]

    def marked(self, span: range) -> Mask:
        """The rows of the table that stand at these positions."""
        among, marks = np.zeros(len(self), bool), np.zeros(self._matrix.table_rows, bool)
        for rows in self._order.rows_by_page(span):
            among[rows] = True
        marks[self._matrix.kept] = among
        return marks

    def scan(self, span: range, hidden: Mask | None = None) -> Iterator[Chunk]:
        """In the table's order. `hidden` marks rows of the table to leave out."""
        is_whole = len(span) == len(self) and hidden is None
        if 8 * self._width * len(span) > MEMORY_BYTES:
            return self._gather(span, hidden)
        which = span, None if hidden is None else np.flatnonzero(hidden).tobytes()
        if is_whole not in self._held or self._held[is_whole][0] != which:
            self._held[is_whole] = which, list(self._gather(span, hidden))
        # A new matrix each time, or each would keep the float64 copy that it makes of float32 numbers.
        return (chunk[:] for chunk in self._held[is_whole][1])

    def read(self, span: range) -> tuple[Floats, Floats]:
        return self._shuffled(span)

    def _chunks(self) -> Iterator[Chunk]:
        chunks = map(self._matrix.read, cut(range(self._matrix.table_rows), self._chunk_rows))
        return filter(len, chunks)

    def _gather(self, span: range, hidden: Mask | None) -> Iterator[Chunk]:
        if len(span) == len(self) and hidden is None:
            yield from self._chunks()
            return
        wanted, start = np.sort(self._order.rows_at(span)), 0
        if hidden is not None:
            wanted = wanted[~hidden[self._matrix.kept][wanted]]
        if not len(wanted):
            return
        stretch = self._chunk_rows * min(len(self) // len(wanted), MOST_JOINED)
        # A view costs nothing to read, so its rows can be picked at once, and copied only once.
        step = stretch if self._matrix.is_view else self._chunk_rows
        for rows in cut(range(self._matrix.table_rows), stretch):
            parts = []
            for chunk in map(self._matrix.read, cut(rows, step)):
                first, last = wanted.searchsorted([start, start + len(chunk)])
                parts.append(chunk[wanted[first:last] - start])
                start += len(chunk)
            yield from filter(len, [Chunk.join(parts)])

    @cached_property
    def _shuffled(self) -> Callable[[range], tuple[Floats, Floats]]:
        """Gives the features and labels at some positions."""
        order, start, dim = self._order, 0, self._layout.dim
        unpack = partial(_unpack, replace(self._layout, centres=np.zeros(dim), scales=np.ones(dim)))
        if order.pages == 1:
            rows, places = np.empty((len(self), self._width), np.float32), np.empty(len(self), np.intp)
            map_pages(rows)
            places[order.shuffle(0)] = np.arange(len(self))
            whole_row = np.dtype((np.void, rows.strides[0]))  # which NumPy moves at one stroke
            for chunk in self._chunks():
                packed = np.ascontiguousarray(_pack(chunk)).view(whole_row)
                rows.view(whole_row).put(places[start : (start := start + len(chunk))], packed)
            if self._layout.factors:
                return lambda span: unpack(rows[at(span)])
            features, labels = unpack(rows)
            return lambda span: (features[at(span)], labels[at(span)])
        file, ends = _RowFile(self._width), order.starts[:-1]
        for chunk in self._chunks():
            pages = order.pages_of(np.arange(start, start := start + len(chunk)))
            ordered = _pack(chunk)[np.argsort(pages, kind="stable")]
            for page, part in enumerate(np.split(ordered, np.bincount(pages).cumsum()[:-1])):
                file.write(ends[page], part)
                ends[page] += len(part)
        for page, (start, stop) in enumerate(pairwise(order.starts)):
            file.write(start, file.read(range(start, stop)).take(order.shuffle(page), axis=0))
        return lambda span: unpack(file.read(span))


class _RowFile:
    """float32 rows in a temporary file, which has no name and so can't outlive the process."""

    def __init__(self, width: int) -> None:
        self._width, self._file = width, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, first: int, rows: Floats) -> None:
        try:
            self._file.seek(4 * self._width * first)
            self._file.write(rows.reshape(-1).data)
            self._file.flush()
        except OSError as error:
            raise BitlogitError(
                f"Shuffled rows can't be written: {error.strerror}. Set TMPDIR to a folder with more room."
            ) from None

    def read(self, span: range) -> Floats:
        rows = np.empty((len(span), self._width), np.float32)
        os.preadv(self._file.fileno(), [rows.reshape(-1).data], 4 * self._width * span.start)
        return rows


def _pack(chunk: Chunk) -> Floats:
    """float32: the label, the standardised numbers, and the codes. A row of no weight has NaN for a label."""
    matrix, (centres, scales) = chunk.matrix, chunk.matrix.layout.deferred
    packed = np.empty_like(matrix.values, np.float32, shape=(len(chunk), 1 + len(scales) + len(matrix.codes)))
    packed[:, 0], numbers = chunk.labels, packed[:, 1 : 1 + len(scales)]
    np.subtract(matrix.values, centres, out=numbers)
    numbers *= (1 / scales).astype(np.float32)
    for position, codes in enumerate(matrix.codes, 1 + len(scales)):
        packed[:, position] = codes
    if chunk.weights is not None:
        packed[chunk.weights == 0] = [np.nan, *0 * scales, *[-1] * len(matrix.codes)]
    return packed


def _unpack(layout: Layout, packed: Floats) -> tuple[Floats, Floats]:
    """Features and labels. With no factors to write out, the features take the place of `packed`."""
    labels, present = np.fmax(packed[:, 0], 0), ~np.isnan(packed[:, 0])
    if layout.factors:
        count = 1 + len(layout.numeric)
        codes = tuple(packed[:, count:].T.astype(np.int16))
        features = ModelMatrix(layout, packed[:, 1:count], codes).dense(np.float32)
    else:
        features = packed if layout.intercept else packed[:, 1:]
    if layout.intercept:
        features[:, 0] = present
    features.flags.writeable = labels.flags.writeable = False
    return features, labels
