"""The serialised bytes that a synthetic run will take, without making it.

A budget fixes the bytes of the messages. The rest follows each scheme's requests, with constants that were
fitted to real runs. benchmarks/plan.py checks them on others.
"""

import math
from dataclasses import astuple
from typing import NamedTuple

import numpy as np

from bitlogit.data.designs import Design
from bitlogit.data.synthetic import Experiment
from bitlogit.protocol import Kind
from bitlogit.protocol.budget import FRAME_BITS
from bitlogit.protocol.request import FRAME_MESSAGES
from bitlogit.quantisers import DEFAULT_QUANTISER
from bitlogit.quantisers.spherical import MOST_NEAREST_BITS, typical_energy
from bitlogit.schemes.hessian import Query, prefix_spans
from bitlogit.schemes.moment.codes import choose_code
from bitlogit.schemes.options import Options
from bitlogit.schemes.pooled.estimator import WARM_PRECISION
from bitlogit.schemes.pooled.search import FINE, ROUGH
from bitlogit.schemes.redundancy import cheap_rows
from bitlogit.schemes.score.estimator import STALE_DURING
from bitlogit.schemes.score.schedule import deal_rounds

HELLO, FRAME_HEAD = 24, 6
"""Bytes from a node: once, and around each frame."""
WELCOME, ASK, VALUE_HEAD = 70, 45, 22
"""Bytes to a node: once, for each request, and around each public value."""
TUNINGS = 4
"""How often `score` plans its quantiser anew in a typical run."""
NEAREST_TABLES, OTHER_TABLES = 470, 180
"""Bytes in a quantiser's plan: the nearest-word code's, and any other's."""


class Traffic(NamedTuple):
    """Bytes, over all nodes."""

    uplink: int
    downlink: int | None  # None for a plug-in, whose requests aren't known


def expected_traffic(options: Options, experiment: Experiment, logit_variance: float) -> Traffic | None:
    """`logit_variance` is the predicted mean square error of a logit. None for a plug-in with no budget."""
    design, nodes, down = experiment.design, experiment.workers, None
    if options.scheme == "pooled":
        up, down = _pooled(experiment)
    elif options.bits is None:
        return None
    else:
        spans = [experiment.rows / nodes]
        if options.scheme == "score":
            spans, down = _score(options, experiment, logit_variance)
        elif options.scheme in ("grouped", "moment"):
            down = ASK + VALUE_HEAD + 8 * nodes  # the sites' offsets
        if options.scheme == "moment" and down:
            values = [*astuple(design), *choose_code(design, options.bits).state.values()]
            down += sum(
                VALUE_HEAD + (value.nbytes if isinstance(value, np.ndarray) else 0) for value in values
            )
        up = sum(_message_bytes(options, rows) for rows in spans)
    return Traffic(round(nodes * (HELLO + up)), down and round(nodes * (WELCOME + down)))


def _message_bytes(options: Options, rows: float) -> float:
    budget = options.budget
    bits = budget.bits * rows / budget.rows_per_message
    frames = (
        rows / budget.block_rows
        if budget.kind is Kind.AVERAGE
        else max(bits / FRAME_BITS, bits / budget.bits / FRAME_MESSAGES)
    )
    return bits / 8 + FRAME_HEAD * math.ceil(frames)


def _score(options: Options, experiment: Experiment, logit_variance: float) -> tuple[list[float], int]:
    """A node's rows in each round, and its downlink: θ each round, and a whitening when θ has moved far."""
    dim, rows = experiment.design.dim, experiment.rows
    energy = typical_energy(dim, options.budget.bits)
    ends = deal_rounds({0: rows}, energy, options.rows_per_message)[:, 0]
    whitenings, whitened_at = 1, 0.0
    for heard in ends[1:-1]:
        moved = logit_variance * rows * (1 / whitened_at - 1 / heard) if whitened_at else math.inf
        if moved > STALE_DURING**2:
            whitenings, whitened_at = whitenings + 1, heard
    rounds, triangle = len(ends) - 1, dim * (dim + 1) + VALUE_HEAD  # in float16
    nearest = options.quantiser in (None, DEFAULT_QUANTISER) and options.budget.bits <= MOST_NEAREST_BITS
    tables = NEAREST_TABLES if nearest and dim > 3 else OTHER_TABLES
    down = rounds * (ASK + 125 + 4 * dim) + whitenings * triangle + min(whitenings, TUNINGS) * tables
    return (np.diff(ends) / experiment.workers).tolist(), down


def _pooled(experiment: Experiment) -> tuple[float, int]:
    """One node's bytes, up and down: a gradient in each round, and the Hessian in two to four of them."""
    design, nodes, signal = experiment.design, experiment.workers, experiment.signal
    rows = -(-experiment.rows // nodes)
    prefix = len(prefix_spans(dict.fromkeys(range(nodes), rows), cheap_rows(design.dim))[0])
    rounds = 7.8 + 0.8 * min(signal, 6) + (prefix < rows) - 2 / design.dim
    hessian = _hessian_bytes(design, prefix, ROUGH, 0) + _hessian_bytes(design, rows, FINE, signal)
    hessian += min(signal / 3, 2) * _hessian_bytes(design, prefix, ROUGH, signal)
    if prefix < rows:
        hessian += _hessian_bytes(design, prefix, WARM_PRECISION, signal)
    up = hessian + rounds * (FRAME_HEAD + 8 + 0.85 * design.dim)
    return up, round(rounds * (ASK + 105) + (rounds - 1.8) * 16 * design.dim)


def _hessian_bytes(design: Design, rows: int, precision: float, signal: float) -> float:
    """The entropy of a Cholesky factor's entries: their sampling noise, correlation and dip along θ."""
    lags, step = np.arange(1, design.dim), Query(np.zeros(design.dim), precision).step
    dip = signal**2 / (2 + signal**2) / design.dim
    spread = np.sqrt((1 + signal**2 / 6) / rows + abs(design.correlation) ** (0.9 * lags) + dip**2) / step
    bits = np.log2(1 + 7 * spread + 2 * math.pi * math.e * spread**2) / 2
    return float((design.dim - lags) @ bits) / 8
