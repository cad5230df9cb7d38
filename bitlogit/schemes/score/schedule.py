"""Which rows speak in which round."""

import math
from collections.abc import Mapping

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.task import Spans

MOST_ROUNDS = 14
LEAST_GROWTH = 1.25
"""Rounds grow geometrically, as the error falls. Finer steps than this gain under 1%."""
LEAST_FIRST_SHARE, MOST_FIRST_SHARE = 0.005, 0.02
"""After a smaller first round, noise in θ would call for one Hessian after another, and nothing measurable
is gained. A larger would leave Newton's method too few steps."""
LEAST_FIRST_ROWS = 48


def deal_rounds(rows: Mapping[int, int], energy: float, unit: int) -> list[Spans]:
    """Every site gives its share to each round, in whole units of rows. Its last unit takes what is over.

    After `energy` rows, the whitened error is about 1, and a first step is worth taking.
    """
    total, held = sum(rows.values()), np.array(list(rows.values()))
    first = min(max(energy / 3 / total, LEAST_FIRST_ROWS / total, LEAST_FIRST_SHARE), MOST_FIRST_SHARE)
    count = min(MOST_ROUNDS, 1 + math.ceil(-math.log(first) / math.log(LEAST_GROWTH)))
    units = np.maximum(held // unit, 1)
    dealt = np.array(staggered_ends(dict(enumerate(map(range, units))), np.geomspace(first, 1, count)))
    stops = np.where(dealt < units, dealt * unit, held).tolist()
    rounds = [
        {site: range(start, stop) for site, start, stop in zip(rows, *ends, strict=True) if stop > start}
        for ends in zip([[0] * len(held), *stops], stops, strict=False)
    ]
    return [spans for spans in rounds if spans]


def staggered_ends(spans: Spans, shares: Floats) -> list[list[int]]:
    """For each share, the position that far through each site's span.

    Sites round at staggered points, so that many small ones don't all wait for the same round.
    """
    starts, sizes = np.array([(span.start, len(span)) for span in spans.values()]).T
    stagger = (np.arange(len(spans)) + 0.5) / len(spans)
    ends: list[list[int]] = (starts + np.outer(shares, sizes) + stagger).astype(np.int64).tolist()
    return ends
