"""The weak priors that keep Newton's method finite where the bits say little."""

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.data.source import Columns
from bitlogit.glm.roots import invert, root_of

LEVEL_SPREAD = 2.5
"""The prior standard deviation of the difference between two levels or a column's two values, in logits."""
NUMBER_SPREAD = 1e6
"""That of any other coefficient, for each standard deviation of its column. Outliers can make that as large
as they like, so this prior is flat, and only keeps the algebra regular."""
EARLY_INTERCEPT_SPREAD = 2.5
"""Between rounds. The first few messages can imply a rate of events below zero, which no intercept gives."""


def weak_precision(columns: Columns, gaps: Floats, gram: Floats) -> Floats:
    """(dim, dim). A text column's levels are alike a priori, whichever of them is the baseline."""
    precision = np.diag(np.maximum(gaps / LEVEL_SPREAD, 1 / NUMBER_SPREAD) ** 2)
    for factor in columns.factors:
        centring = np.eye(len(factor)) - 1 / (len(factor) + 1)
        precision[factor.start : factor.stop, factor.start : factor.stop] = 2 * centring / LEVEL_SPREAD**2
    if columns.intercept and gaps.any():
        precision *= np.outer(*[np.where(gaps > 0, _own_shares(gram, gaps == 0), 1)] * 2)
    return precision


def _own_shares(gram: Floats, is_number: NDArray[np.bool_]) -> Floats:
    """The share of each column's spread that the numbers leave unexplained, or 1 if that is over half.

    Beside a column such as year × sex, the coefficient of sex is its effect in the year 0, and may be huge.
    """
    numbers = np.flatnonzero(is_number & (np.diag(gram) > 0))
    explained = (gram[:, numbers] @ invert(root_of(gram[np.ix_(numbers, numbers)]))) ** 2
    left = np.diag(gram) - explained.sum(axis=1)
    shares: Floats = 2 * np.sqrt(left.clip(1e-30) / (np.diag(gram) - explained[:, 0]).clip(1e-30))
    return shares.clip(1 / NUMBER_SPREAD, 1)


def early_precision(gram: Floats, theta: Floats, intercept: bool) -> Floats:
    """For interim estimates only: the logits' spread is unlikely to be far above what it seems so far.

    Noise in a broadcast θ makes every score longer, so it pays to shrink θ while the noise is large.
    """
    spread = gram - np.outer(gram[0], gram[0]) / gram[0, 0] if intercept else gram
    precision: Floats = len(theta) * spread / (2 + 2 * theta @ spread @ theta)
    return precision
