"""Two sites that hold the same rows, in any order or format. No row's own hash leaves a site.

An exact copy shows in a digest of sums by class, which says no more than a fit's own sums. A copy that has
gained or lost some rows shows in a sketch (Charikar's SimHash): each bit is the sign of a sum of ±1 over
many rows, so two sites' bits agree the more often, the more rows they share.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from bitlogit.data.checks.rows import Hashes, Rows, classes, hash_text, hash_values, mix, unique
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.spelling import key

DIGEST_BITS, SKETCH_BITS = 32, 128
FEWEST_SKETCHED, MOST_SKETCHED = 100, 1024
MOST_UNLIKE_BITS = 28
"""Unrelated sites come this close once in 10^10 pairs, and two that share 90% of their rows nearly always."""
MOST_COLUMNS, MOST_MEASURED = 16, 3
"""Enough columns to tell rows apart. Those that hold fractions do it sooner."""
SURPRISE_BITS = 7
"""Small tables of a few levels can agree by chance. That must be this unlikely over all pairs of sites."""


class Signature(Struct, array_like=True):
    digest: int
    rarity: int  # roughly −log₂ of the chance that a site of other rows has the same sums
    sketch: Annotated[bytes, Meta(max_length=SKETCH_BITS // 8)]  # empty if the rows are few, or mostly alike


def sign(rows: Rows, features: Sequence[Column], label: Column | None) -> Signature:
    columns = _telling(rows, features)
    if not rows.count or not columns:
        return Signature(0, 0, b"")
    sums = {column: np.zeros((2, len(column.levels) or 1)) for column in columns}
    smallest, positives = np.empty(0, np.uint64), 0
    is_positive = classes(label) if label is not None and label.is_text else None
    level_hashes = {
        column: hash_values(column, np.arange(len(column.levels))) for column in columns if column.is_text
    }
    for span in rows.pieces():
        cells = [rows.read(column, span) for column in columns]
        positive = np.zeros(len(cells[0]), bool)
        if label is not None:
            labels = rows.read(label, span)
            positive = labels > 0 if is_positive is None else is_positive[labels]
        positives += int(np.count_nonzero(positive))
        hashes, weights = positive.astype(np.uint64), positive.astype(np.float64)
        for column, values in zip(columns, cells, strict=True):
            if column.is_text:
                size = len(column.levels)
                sums[column] += np.bincount(values + size * positive, minlength=2 * size).reshape(2, size)
                hashes += level_hashes[column][values]
            else:
                numbers = values + np.float64(0)
                sums[column][:, 0] += numbers.sum(), np.einsum("i,i->", numbers, weights)
                hashes += numbers.view(np.uint64)
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
        # Sites that share rows choose the same ones: those with the smallest hashes.
        if len(smallest) == MOST_SKETCHED:
            hashes = hashes[hashes < smallest[-1]]
        smallest = np.sort(np.concatenate([smallest, hashes]))[:MOST_SKETCHED]
    stated = sorted(
        f"{key(column.name)}={key(level)}: {first:.9g} {second:.9g}"
        for column, total in sums.items()
        for level, (first, second) in zip(column.levels or ("",), total.T, strict=True)
        if first or second
    )
    digest = hash_text(f"{rows.count} {positives} {stated}") % 2**DIGEST_BITS
    return Signature(digest, _rarity(rows, columns, positives), _sketch(smallest))


def find(signatures: Mapping[str, Signature], rows: Mapping[str, int]) -> str:
    """Which two sites hold the same rows, if any do."""
    needed = SURPRISE_BITS + math.log2(max(math.comb(len(signatures), 2), 1))
    for (site, own), (other, theirs) in combinations(signatures.items(), 2):
        if (rows[site], own.digest) == (rows[other], theirs.digest) and own.rarity >= needed:
            return f"{site} and {other} hold the same rows"
        unlike = (int.from_bytes(own.sketch) ^ int.from_bytes(theirs.sketch)).bit_count()
        if own.sketch and theirs.sketch and unlike <= MOST_UNLIKE_BITS:
            return f"{site} and {other} hold mostly the same rows"
    return ""


def _telling(rows: Rows, features: Sequence[Column]) -> list[Column]:
    """The same few columns at a site and at its copy, whatever their order."""
    ordered = sorted(features, key=lambda column: key(column.name))
    chosen: list[Column] = []
    measured = 0
    for column in ordered:
        if len(chosen) == MOST_COLUMNS or measured == MOST_MEASURED:
            break
        chosen.append(column)
        measured += not column.is_text and not rows.whole_numbers([column])
    return chosen


def _rarity(rows: Rows, columns: Sequence[Column], positives: int) -> int:
    """Two independent sums of whole numbers, each of variance v, are equal once in √(1 + 4πv) times."""
    span = rows.spread(MOST_SKETCHED)
    bits = math.log2(1 + 4 * math.pi * positives * (1 - positives / rows.count)) / 2
    for column in columns:
        values = rows.read(column, span).astype(np.float64)
        if len(values) and not column.is_text and (values % 1).any():
            values = np.unique(values, return_inverse=True)[1].astype(np.float64)
        variance = float(values.var()) if len(values) else 0.0
        bits += sum(
            math.log2(1 + 4 * math.pi * variance * size) / 2 for size in (positives, rows.count - positives)
        )
    return int(min(bits, DIGEST_BITS))


def _sketch(smallest: Hashes) -> bytes:
    distinct = unique(smallest)
    if len(distinct) < max(FEWEST_SKETCHED, 0.9 * len(smallest)):
        return b""
    words = np.column_stack([mix(distinct ^ np.uint64(word)) for word in range(SKETCH_BITS // 64)]).astype(
        "<u8"
    )
    signs = 2 * np.unpackbits(words.view(np.uint8), axis=1).sum(axis=0) > len(distinct)
    return np.packbits(signs).tobytes()
