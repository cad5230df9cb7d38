"""A worked scheme: gradient descent with averaging, on k one-bit coordinates of each row's score.

At the true θ, (y − p)·sign(x_j) has mean zero on every design. It lies in [−1, 1], so a biased coin codes it.
"""

from collections.abc import Callable

import numpy as np

from bitlogit.arrays import Bits, Floats, Integers, sigmoid
from bitlogit.protocol import Block, Request
from bitlogit.randomness import Stream
from bitlogit.schemes import Fit, Scheme, Task

ROUNDS, WARM_UP = 64, 16


def columns(stream: Stream, rows: int, bits: int, dim: int) -> Integers:
    """Which columns each row speaks of. Both ends draw them, so they cost no bits."""
    return (stream.raw(rows * bits) % dim).astype(np.intp).reshape(rows, bits)


def encoder(request: Request) -> Callable[[Block], Bits]:
    """The node's half. It sees the public state and its own rows."""
    theta, bits = request.state["theta"], request.budget.bits

    def encode(block: Block) -> Bits:
        stream, residuals = block.stream(), block.labels - sigmoid(block.features @ theta)
        chosen = columns(stream, len(residuals), bits, len(theta))
        values = residuals[:, None] * np.sign(np.take_along_axis(block.features, chosen, axis=1))
        return (stream.uniform(values.shape) < (1 + values) / 2).astype(np.uint8)

    return encode


def estimate(task: Task) -> Fit:
    """The coordinator's half. It sees only bits, and each row may speak once."""
    assert task.design is not None  # as the scheme doesn't take files
    gain = float(task.options.parameters["gain"])
    heard, path = dict.fromkeys(task.rows, 0), list[Floats]([np.zeros(task.dim)])
    for number in range(1, ROUNDS + 1):
        spans = {site: range(heard[site], rows * number // ROUNDS) for site, rows in task.sites.items()}
        sums, count = np.zeros(task.dim), 0
        for messages in task.messages({"theta": path[-1]}, spans):
            chosen = columns(messages.stream(), *messages.bits.shape, task.dim)
            sums += np.bincount(chosen.ravel(), 2.0 * messages.bits.ravel() - 1, task.dim)
            count += messages.bits.size
            heard[messages.site] += messages.rows
        gradient = sums * task.dim / max(count, 1)
        path.append(path[-1] + gain * np.linalg.solve(task.design.covariance, gradient))
        task.report(path[-1], number / ROUNDS)
    settled = np.std([theta @ task.design.mixing for theta in path[WARM_UP:]], axis=0).sum() < task.dim**0.5
    failure = None if settled else "The steps were too noisy to average. Use more --rows or --bits."
    return Fit(np.mean(path[WARM_UP:], axis=0), heard, failure=failure)


# p(1 − p) is at most 1/4, so a gain of 4 doesn't overshoot.
SCHEME = Scheme(estimate, encoder, parameters={"gain": 4.0})
