"""Whether a fleet's devices came in random order. Nodes shuffle their rows, but nobody shuffles a fleet.

Later rounds weigh more, so an order that isn't random pulls the estimate off the pooled fit. The test sets
the mean score of the rounds just before each point against that of the rounds just after it. Their θs are
close, so little of a difference can be put down to the Hessian, however far the run has travelled.
"""

from collections.abc import Iterator

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.inference import chi2_tail
from bitlogit.schemes.score.objective import Objective

LEVEL = 1e-3
"""For each of some hundred contrasts. Each variance is counted twice, so false alarms are far rarer."""
HESSIAN_CHANGE = 0.5
"""The share by which the Hessian may differ from the last, a logit or more away from the answer."""


def with_arrival(objective: Objective, theta: Floats, failure: str | None) -> str | None:
    """A fleet's failure, given any other. An order that isn't random brings on most kinds."""
    if all(chi2_tail(statistic, len(theta)) > LEVEL for statistic in _contrasts(objective, theta)):
        return failure and f"{failure} Devices that don't come in random order can also cause this."
    return (
        "The messages that came early are unlike those that came late, so the estimate can't be trusted. "
        "Have each device send at a random time."
        + f" If they did, this may be why. {failure}"
        * bool(failure)
    )


def _contrasts(objective: Objective, theta: Floats) -> Iterator[float]:
    """Chi-squares, for each round and for 1, 2, 4 and more rounds on either side of its start."""
    heard, hessian = objective.rows > 0, objective.hessian
    rounds = [round_ for round_ in objective.channel.rounds if round_.rows]
    weights, rows, count = objective.weights[heard], objective.rows[heard], len(rounds)
    scores, thetas, covariances = (
        np.array([objective.part(getattr(round_, name)) for round_ in rounds])
        for name in ("score", "theta", "covariance")
    )
    inverse = np.linalg.pinv(hessian)
    # A few rounds' own covariance misses what is rare, and that of all misses how poor their θ was.
    usual = np.tensordot(weights, covariances, 1) / max(weights @ rows, 1e-300)
    for start in range(1, count):
        distance = (theta - thetas[start]) @ hessian @ (theta - thetas[start]) / objective.label_variance
        for power in range((max(start, count - start) - 1).bit_length() + 1):
            before, after = slice(max(start - 2**power, 0), start), slice(start, start + 2**power)
            shares, covariance = np.zeros(count), np.zeros_like(hessian)
            for sign, side in ((-1, before), (1, after)):
                own = weights[side] / (weights[side] @ rows[side])
                shares[side] = sign * own
                covariance += np.tensordot(own**2, covariances[side], 1) + own**2 @ rows[side] * usual
                covariance += objective.law_error(thetas[start], rounds[side], own)
            move, earlier = (shares * rows) @ thetas, shares[before] @ scores[before]
            unsettled = earlier @ inverse @ earlier + move @ hessian @ move
            covariance += HESSIAN_CHANGE**2 * min(distance, 1) * unsettled * hessian
            contrast = shares @ scores + hessian @ move
            yield float(contrast @ np.linalg.lstsq(covariance, contrast)[0])
