"""From a Hessian to standard errors, and from those to tests."""

import math
from collections.abc import Collection
from statistics import NormalDist

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.glm.roots import invert

INTERVAL_WIDTH = NormalDist().inv_cdf(0.975)
"""Standard errors from an estimate to either end of its 95% interval."""
WALD_FIELDS = ("z", "p", "ci_low", "ci_high", "odds_ratio", "odds_ratio_low", "odds_ratio_high")
LARGEST_EXPONENT = 709
"""Past this an odds ratio is no float, and JSON has no infinity."""
LEAST_EIGENVALUE = 1e-13
"""Of a correlation matrix. A smaller one is rounding."""


def covariance(root: Floats, frozen: Collection[int] = ()) -> Floats:
    """The inverse of the Hessian whose root is given. It is zero at the `frozen` columns."""
    inverse = invert(root, frozen)
    return inverse @ inverse.T


def sandwich(inverse: Floats, meat: Floats) -> Floats:
    """The covariance of θ, from S with S·Sᵀ the inverse Hessian, and the root of the score's covariance."""
    half = meat @ inverse @ inverse.T
    return half.T @ half


def wald(estimate: float | None, std_error: float | None) -> dict[str, float | None]:
    """One coefficient's test against zero, 95% interval and odds ratio. All are None without an error."""
    if estimate is None or not std_error:
        return dict.fromkeys(WALD_FIELDS)
    z, reach = estimate / std_error, INTERVAL_WIDTH * std_error
    low, high = estimate - reach, estimate + reach
    odds = [math.exp(value) if value <= LARGEST_EXPONENT else None for value in (estimate, low, high)]
    return dict(zip(WALD_FIELDS, [z, math.erfc(abs(z) / math.sqrt(2)), low, high, *odds], strict=True))


def joint_wald(estimates: Floats, covariance: Floats) -> tuple[float, int, float]:
    """The χ² statistic, degrees of freedom and p-value for all the estimates being zero.

    The degrees are the covariance's rank, which few clusters can leave below the number of estimates.
    """
    errors = np.sqrt(np.diag(covariance))
    values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
    kept = values > LEAST_EIGENVALUE * len(values)
    statistic = float(((estimates / errors @ vectors[:, kept]) ** 2 / values[kept]).sum())
    return statistic, int(kept.sum()), chi2_tail(statistic, int(kept.sum()))


def chi2_tail(statistic: float, degrees: int) -> float:
    """P(χ² > statistic), by its finite series. SciPy has it too, but takes longer to import than a fit."""
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    powers = (degrees / 2 - count for count in range(1, degrees // 2 + 1))
    series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
    return min(series + degrees % 2 * math.erfc(math.sqrt(half)), 1.0)
