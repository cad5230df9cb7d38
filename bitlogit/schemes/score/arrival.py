"""Whether a fleet's devices came in random order. Nodes shuffle their rows, but nobody shuffles a fleet.

Later rounds weigh more, so an order that isn't random pulls the estimate off the pooled fit. The test sets
the mean score of the rounds just before each point against that of the rounds just after it. Their θs are
close, so little of a difference can be put down to the Hessian, however far the run has travelled.

Each contrast is tested whole, and for a shift in the intercept alone. A change in the rate of events is the
likeliest, and among many coefficients the first test is slow to see it.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.inference import chi2_tail
from bitlogit.schemes.score.objective import Objective

LEVEL = 1e-5
"""For each of some hundred contrasts, which overlap, and whose variances are overstated."""
USUAL_SHARE = 0.25
"""Of a usual row's covariance, added to each. That of a few rounds alone misses the rare levels."""
HESSIAN_CHANGE = 0.25
"""The share by which the Hessian may differ from the last, a logit or more away from the answer."""


def with_arrival(objective: Objective, theta: Floats, failure: str | None) -> str | None:
    """A fleet's failure, given any other. An order that isn't random brings on most kinds."""
    whole, shift = np.max([(0.0, 0.0), *_contrasts(objective, theta)], axis=0)
    if (
        chi2_tail(whole, len(theta)) > LEVEL
        and chi2_tail(shift * objective.task.columns.intercept, 1) > LEVEL
    ):
        return failure and f"{failure} Devices that don't come in random order can also cause this."
    return (
        "The messages that came early are unlike those that came late, so the estimate can't be trusted. "
        "Have each device send at a random time."
        + f" If they did, this may be why. {failure}"
        * bool(failure)
    )


def _contrasts(objective: Objective, theta: Floats) -> Iterator[tuple[float, float]]:
    """Both chi-squares, for the start of each round, with 1, 2, 4 and more rounds on either side of it."""
    rounds, hessian = [round_ for round_ in objective.channel.rounds if round_.rows], objective.hessian
    if len(rounds) < 2:
        return
    rows, inverse = np.array([round_.rows for round_ in rounds]), np.linalg.pinv(hessian)
    scores, thetas, covariances = (
        np.array([objective.part(getattr(round_, name)) for round_ in rounds])
        for name in ("score", "theta", "covariance")
    )
    # The objective's own weights would hide the rounds that lie far from the answer.
    weights = rows / np.tensordot(covariances, inverse).clip(1)
    usual = np.tensordot(weights, covariances, 1) / (weights @ rows)

    def mean(side: slice, junction: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean score of these rounds, their mean θ, and the covariance of that score at `junction`."""
        own = weights[side] / (weights[side] @ rows[side])
        noise = np.tensordot(own**2, covariances[side], 1) + USUAL_SHARE * (own**2 @ rows[side]) * usual
        bending = objective.law_error(junction, rounds[side], own)
        return own @ scores[side], (own * rows[side]) @ thetas[side], noise + bending

    for start, junction in enumerate(thetas[1:], 1):
        distance = (theta - junction) @ hessian @ (theta - junction) / objective.label_variance
        before = [mean(slice(max(start - width, 0), start), junction) for width in _widths(start)]
        after = [mean(slice(start, start + width), junction) for width in _widths(len(rounds) - start)]
        for (early, left, first), (late, right, second) in product(before, after):
            move = right - left
            unsettled = min(distance, 1) * (early @ inverse @ early + move @ hessian @ move)
            covariance = first + second + HESSIAN_CHANGE**2 * unsettled * hessian
            contrast = late - early + hessian @ move
            pair = np.column_stack([contrast, hessian[0]])  # the second is what a shift does to the score
            (whole, shared), (_, unit) = pair.T @ np.linalg.lstsq(covariance, pair)[0]
            yield whole, shared**2 / unit if unit > 0 else 0.0


def _widths(most: int) -> list[int]:
    return [2**power for power in range((most - 1).bit_length() + 1)]
