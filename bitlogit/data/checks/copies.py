"""Two sites that hold the same rows, in any order or format. No row's own hash leaves a site.

An exact copy shows in a digest of sums by class, which says no more than a fit's own sums. A copy that has
gained or lost some rows shows in a sketch (Charikar's SimHash): each bit is the sign of a sum of ±1 over
many rows, so two sites' bits agree the more often, the more rows they share. A file that pools all the others
shows in a checksum, which adds up.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from bitlogit.data.checks.rows import Hashes, Rows, hash_text, hash_values, unique
from bitlogit.data.readers.columns import Column
from bitlogit.data.readers.spelling import key
from bitlogit.randomness import mix

DIGEST_BITS, SKETCH_BITS = 32, 128
CHECKSUMS = 2**16
FEWEST_SKETCHED, MOST_SKETCHED = 100, 1024
MOST_UNLIKE_BITS = 28
"""Unrelated sites come this close once in 10^10 pairs, and two that share 90% of their rows nearly always."""
MOST_COLUMNS, MOST_MEASURED = 16, 3
"""Enough columns to tell rows apart. Those that hold fractions do it sooner."""
SURPRISE_BITS = 7
"""Small tables of a few levels can agree by chance. That must be this unlikely over all pairs of sites."""


class Signature(Struct, array_like=True, omit_defaults=True):
    digest: int = 0
    rarity: int = 0  # roughly −log₂ of the chance that a site of other rows has the same sums
    sketch: Annotated[bytes, Meta(max_length=SKETCH_BITS // 8)] = b""  # none if the rows are few or alike
    checksum: int = 0  # the sum of the rows' hashes, which goes only with a sketch


def sign(rows: Rows, features: Sequence[Column], label: Column | None) -> Signature:
    columns = _telling(rows, features)
    if not rows.count or not columns:
        return Signature()
    sums = {column: np.zeros((2, len(column.levels) or 1)) for column in columns}
    smallest, positives, checksum = np.empty(0, np.uint64), 0, 0
    for span in rows.pieces():
        positive = rows.classes(label, span)
        positives += int(np.count_nonzero(positive))
        hashes = positive.astype(np.uint64)
        for column in columns:
            values = rows.read(column, span)
            values = values if column.is_text else values.astype(np.float64)
            sums[column] += _sums_by_class(column, values, positive)
            hashes += hash_values(column, values, np.float32)  # a copy may have been stored so
        # Sites that share rows choose the same ones: those with the smallest hashes.
        hashes = mix(hashes)
        checksum += int(hashes.sum())
        if len(smallest) == MOST_SKETCHED:
            hashes = hashes[hashes < smallest[-1]]
        smallest = np.sort(np.concatenate([smallest, hashes]))[:MOST_SKETCHED]
    stated = sorted(
        f"{key(column.name)}={key(level)}: {first:.9g} {second:.9g}"
        for column, total in sums.items()
        for level, (first, second) in zip(column.levels or ("",), total.T, strict=True)
        if first or second
    )
    digest, sketch = hash_text(f"{rows.count} {positives} {stated}") % 2**DIGEST_BITS, _sketch(smallest)
    return Signature(digest, _rarity(rows, columns, positives), sketch, checksum % CHECKSUMS if sketch else 0)


def find(signatures: Mapping[str, Signature], rows: Mapping[str, int]) -> str:
    """Which sites hold the same rows, if any do."""
    needed = SURPRISE_BITS + math.log2(max(math.comb(len(signatures), 2), 1))
    for (site, own), (other, theirs) in combinations(signatures.items(), 2):
        if (rows[site], own.digest) == (rows[other], theirs.digest) and own.rarity >= needed:
            return f"{site} and {other} hold the same rows"
        unlike = (int.from_bytes(own.sketch) ^ int.from_bytes(theirs.sketch)).bit_count()
        if own.sketch and theirs.sketch and unlike <= MOST_UNLIKE_BITS:
            return f"{site} and {other} hold mostly the same rows"
    largest, *others = sorted(signatures, key=rows.__getitem__, reverse=True)
    whole, parts = signatures[largest], sum(signatures[site].checksum for site in others) % CHECKSUMS
    if whole.sketch and (rows[largest], whole.checksum) == (sum(rows[site] for site in others), parts):
        return f"{largest} holds the rows of all the other sites"
    return ""


def _sums_by_class(column: Column, values: NDArray[Any], positive: NDArray[np.bool_]) -> NDArray[Any]:
    if size := len(column.levels):
        return np.bincount(values + size * positive, minlength=2 * size).reshape(2, size)
    return np.array([[values.sum()], [(values * positive).sum()]])


def _telling(rows: Rows, features: Sequence[Column]) -> list[Column]:
    """The same few columns at a site and at its copy, whatever their order.

    Weights and trials come first, since tables of counts differ in those alone. A site's name is left out.
    """
    roles = [
        column for column in rows.table.columns.values() if column not in features and not column.is_text
    ]
    varied = [column for column in features if len(column.levels) != 1]
    ordered = [column for group in (roles, varied) for column in sorted(group, key=lambda own: key(own.name))]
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
    words = np.column_stack([mix(distinct ^ np.uint64(word)) for word in range(SKETCH_BITS // 64)])
    signs = 2 * np.unpackbits(words.astype("<u8").view(np.uint8), axis=1).sum(axis=0) > len(distinct)
    return np.packbits(signs).tobytes()
