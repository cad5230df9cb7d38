"""The rows that the checks look at, and their hashes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from bitlogit.data.labels import TRUTH, is_positive, label_key
from bitlogit.data.passes import pieces
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.spelling import key
from bitlogit.data.readers.tables import Table
from bitlogit.randomness import mix

Mask = NDArray[np.bool_] | None
"""Which of a table's rows count, or None for all."""
Hashes = NDArray[np.uint64]

GLANCE = 256


class Rows:
    def __init__(self, table: Table, kept: Mask) -> None:
        self.count = table.rows if kept is None else int(np.count_nonzero(kept))
        self.table, self._kept = table, None if self.count == table.rows else kept

    def read(self, column: Column, span: range) -> NDArray[Any]:
        return self.select(column.read(span), span)

    def select(self, values: NDArray[Any], span: range) -> NDArray[Any]:
        return values if self._kept is None else values[self._kept[span.start : span.stop : span.step]]

    def first(self, count: int) -> range:
        """The span of the first `count` rows that count, or of all."""
        if self._kept is None or count >= self.count:
            return range(min(count, self.table.rows) if self._kept is None else self.table.rows)
        end = count
        while (short := count - np.count_nonzero(self._kept[:end])) > 0:
            end += max(int(short), end // 8)
        return range(min(end, self.table.rows))

    def spread(self, count: int) -> range:
        """About `count` rows from all over the table, or all. The step is odd, as rows often alternate."""
        return range(0, self.table.rows, self.count // count | 1)

    def pieces(self) -> Iterator[range]:
        return pieces(self.table.rows)

    def classes(self, label: Column | None, span: range) -> NDArray[np.bool_]:
        """The rows in two classes, alike at sites that have the same values of the label, or synonyms."""
        if label is None or not label.is_text:
            return self.select(np.zeros(len(span), bool), span)
        chosen = np.array([is_positive(level, None) for level in label.levels])
        if not set(map(label_key, label.levels)) <= TRUTH.keys():
            last = max(map(key, label.levels))
            chosen = np.array([key(level) == last for level in label.levels])
        return chosen.take(self.read(label, span))

    def whole_numbers(self, columns: Sequence[Column]) -> list[Column]:
        """Those that hold plain integers, at a glance."""
        span = self.first(GLANCE)
        plain = {column: self.read(column, span) for column in columns if not (column.is_text or column.unit)}
        return [column for column, values in plain.items() if (values == np.rint(values)).all()]


def unique(values: NDArray[Any]) -> NDArray[Any]:
    """As `np.unique`, which is slower and imports numpy.ma."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def hash_values(
    column: Column, values: NDArray[Any], precision: type[np.floating[Any]] = np.float64
) -> Hashes:
    """Equal for equal cells of columns of one name, at any site. A row's hash is the sum of its cells'."""
    if column.is_text:
        return _level_hashes(column.name, column.levels).take(values)
    with np.errstate(over="ignore"):
        words = (values.astype(precision) + np.float64(0)).view(np.uint64)  # the sum makes −0 into 0
    return mix(words ^ np.uint64(hash_text(column.name)))


@lru_cache(64)
def _level_hashes(name: str, levels: tuple[str, ...]) -> Hashes:
    return np.array([hash_text(f"{name}={text}") for text in levels], np.uint64)


def hash_text(text: str) -> int:
    return xxhash.xxh3_64_intdigest(key(text).encode(errors="replace"))
