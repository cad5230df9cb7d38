"""What the lower bounds assume of a run: only k-bit messages, each made from its own rows alone."""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.protocol import Block, Kind, Request
from bitlogit.schemes import load_scheme

PROBED_ROWS = 256


def sends_sums(request: Request) -> bool:
    return not request.budget.kind.spends_rows


def mixes_rows(request: Request, design: Design, theta: Floats) -> bool:
    """Whether a message changes when only other messages' rows do. A probe, which can miss a rare case."""
    budget, (site, span) = request.budget, min(request.spans.items())
    if budget.kind is Kind.AVERAGE:
        return True
    messages = budget.messages(
        min(len(span), max(PROBED_ROWS, 2 * budget.rows_per_message), budget.block_rows)
    )
    rows, encode = messages * budget.rows_per_message, load_scheme(request.scheme).encoder_for(request)
    first, second = (design.draw(theta, rows, seed) for seed in (0, 1))
    swapped = np.arange(messages) % 2 == 1
    mask = np.repeat(swapped, budget.rows_per_message)
    mixed = np.where(mask[:, None], second[0], first[0]), np.where(mask, second[1], first[1])
    one, other, both = (
        encode(Block(x, y, site, span.start, request.seed)) for x, y in (first, second, mixed)
    )
    return not np.array_equal(both, np.where(swapped[:, None], other, one))
