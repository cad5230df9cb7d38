"""Tr I_M of equation (10), Σ_m p(m)·‖E[S | m]‖²: the Fisher information that an encoder really keeps.

The receiver knows the shared randomness, which differs from row to row. So each place in a block is an
encoder of its own: the place is held fixed while the row in it varies, and the places are averaged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, sigmoid
from bitlogit.bounds.scores import scores
from bitlogit.data.designs import SIGN_DESIGNS, Design
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.protocol import Block, Kind, Request
from bitlogit.protocol.packing import to_bits
from bitlogit.randomness import derive_seed
from bitlogit.schemes import Fit, load_scheme
from bitlogit.schemes.grouped import Grouping
from bitlogit.schemes.options import Options

Packed = NDArray[np.uint8]
Send = Callable[[Floats, Floats], Packed]
"""From a block's features and labels to its messages, each packed into whole bytes."""

ENUMERATED_DIM = 11
PLACES = 64
DRAWS_PER_MESSAGE, LEAST_DRAWS, MOST_DRAWS = 16, 2**12, 2**15
MOST_VALUES = 2**24
"""Entries of X that are drawn: a limit on time and memory."""
TRIAL_DRAWS, MOST_DISTINCT = 512, 0.97
"""If this share of the first draws' messages differ, they will never repeat enough."""
MOST_LONE = 0.02
"""A message that is seen once says nothing of E[S | m]. Past this share of them, sampling is given up."""


@dataclass(frozen=True)
class Information:
    trace: float | None  # for each row; None if no method serves
    standard_error: float | None
    method: str


def kept_information(
    options: Options, shard: SyntheticShard, rehearse: Callable[[], tuple[Request, Fit]], seed: int = 0
) -> Information:
    """For any scheme with a bit budget. `rehearse` gives one of a run's requests, and its fit."""
    if shard.design.name == "class-conditional" and options.scheme in ("grouped", "moment"):
        return _of_shown_signs(options, shard.theta, shard.rows)
    request, fit = rehearse()
    return encoder_information(request, shard.design, shard.theta, seed) or _from_covariance(fit)


def encoder_information(request: Request, design: Design, theta: Floats, seed: int = 0) -> Information | None:
    """For one request. None if its messages vary in length, or are too many to sample."""
    budget = request.budget
    batch, site = budget.rows_per_message, min(request.spans)
    draws = min(max(DRAWS_PER_MESSAGE << budget.bits, LEAST_DRAWS), MOST_DRAWS)
    draws = min(draws, MOST_VALUES // (2 * batch * design.dim))
    if budget.kind is Kind.AVERAGE or draws < LEAST_DRAWS:
        return None
    places = min(PLACES, MOST_VALUES // (draws * batch * design.dim), budget.block_rows // batch)
    encode = load_scheme(request.scheme).encoder_for(request)

    def send(features: Floats, labels: Floats) -> Packed:
        block = Block(features, labels, site, request.spans[site].start, request.seed)
        return np.packbits(encode(block), axis=1)

    if design.name in SIGN_DESIGNS and design.dim <= ENUMERATED_DIM and batch == 1:
        return _enumerated(send, design, theta)
    return _sampled(send, design, theta, (draws, places, batch), seed)


def _enumerated(send: Send, design: Design, theta: Floats) -> Information:
    table = to_bits(np.arange(2 << design.dim), design.dim + 1).astype(np.float32)
    features, labels = 2 * table[:, 1:] - 1, table[:, 0]
    products = features * (2 * labels[:, None] - 1)
    chance = sigmoid(products @ theta) if design.name == "uniform" else sigmoid(products * theta).prod(axis=1)
    chance /= chance.sum()
    weighted = chance[:, None] * scores(design, theta, features, labels)
    messages = [
        send(np.tile(x, (PLACES, 1)), np.full(PLACES, y)) for x, y in zip(features, labels, strict=True)
    ]
    traces = []
    for place in np.stack(messages, axis=1):
        sums = _sums_by_message(place, np.column_stack([chance, weighted]))
        traces.append(((sums[:, 1:] ** 2).sum(axis=1) / np.maximum(sums[:, 0], 1e-300)).sum())
    return _mean_over_places(traces, "exact")


def _sampled(
    send: Send, design: Design, theta: Floats, shape: tuple[int, int, int], seed: int
) -> Information | None:
    """Within each message, the mean product of two different draws' scores is unbiased for ‖E[S | m]‖²."""
    draws, places, batch = shape
    summed, messages = np.empty((places, draws, design.dim), np.float32), []
    for draw in range(draws):
        features, labels = design.draw(theta, places * batch, derive_seed(seed, "information", draw))
        summed[:, draw] = scores(design, theta, features, labels).reshape(places, batch, -1).sum(axis=1)
        messages.append(send(features, labels))
        if draw == TRIAL_DRAWS and len({message[0].tobytes() for message in messages}) > MOST_DISTINCT * draw:
            return None
    traces = []
    for place, score in zip(np.stack(messages, axis=1), summed, strict=True):
        sums = _sums_by_message(place, np.column_stack([np.ones(draws), (score**2).sum(axis=1), score]))
        counts, products = sums[:, 0], (sums[:, 2:] ** 2).sum(axis=1) - sums[:, 1]
        if (counts == 1).sum() > MOST_LONE * draws:
            return None
        traces.append((products / np.maximum(counts - 1, 1)).sum() / (draws * batch))
    return _mean_over_places(traces, f"Monte Carlo, {draws:,} draws")


def _mean_over_places(traces: list[float], method: str) -> Information:
    error = round(float(np.std(traces, ddof=1)) / math.sqrt(len(traces)), 12)
    return Information(float(np.mean(traces)), error, f"{method} at each of {len(traces)} places")


def _sums_by_message(messages: Packed, values: Floats) -> Floats:
    _, message = np.unique(messages.view(f"V{messages.shape[1]}").ravel(), return_inverse=True)
    return np.column_stack([np.bincount(message, column) for column in values.T])


def _of_shown_signs(options: Options, theta: Floats, rows: int) -> Information:
    """These messages show some of the independent signs Y·X_j, and keep exactly their information."""
    bits, dim = options.budget.bits, len(theta)
    shares = np.full(dim, min(bits / dim, 1))
    if options.scheme == "grouped":
        grouping = Grouping(dim, bits)
        shares = np.repeat(grouping.rows(rows) / rows, [len(group) for group in grouping.groups])
    return Information(float(shares @ (sigmoid(theta) * sigmoid(-theta))), 0.0, "exact, in closed form")


def _from_covariance(fit: Fit) -> Information:
    """By the Cramér-Rao inequality, an unbiased estimator's precision is no more than its messages carry."""
    if fit.covariance is None or fit.failure or fit.warnings:
        return Information(None, None, "the messages can't be sampled, and the estimate is unsound")
    trace = float(np.trace(np.linalg.inv(fit.covariance))) / sum(fit.rows.values())
    return Information(trace, None, "at least this, from the estimate's covariance")
