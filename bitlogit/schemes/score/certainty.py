"""Columns whose estimates hang on rows that are nearly all of one class.

For such rows the sum of p(1 − p) is the count of the other class. If the noise could hide a count of zero,
the true coefficient may lie far beyond an interval from the Hessian at the estimate.
"""

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.schemes.score.knowledge import Knowledge
from bitlogit.schemes.score.shapes import level_markers
from bitlogit.schemes.task import Task

Mask = NDArray[np.bool_]

NEARLY_CERTAIN = 0.25
"""A column is looked at once the Hessian sees less than this share of its variance."""
SAFE_ERRORS = 3.5
"""A count is safely above zero at this many of its standard errors, and LEAST_COUNT more."""
LEAST_COUNT = 0.15


def uncertain_columns(
    task: Task, knowledge: Knowledge, theta: Floats, hessian: Floats, noise: Floats
) -> tuple[Mask, Mask]:
    """Two-valued columns whose marked rows may be separated, and numbers whose outlying rows may be."""
    factors, dim = task.columns.factors, task.dim
    markers = level_markers(factors, dim)
    gaps = np.append(knowledge.shapes.gaps, np.ones(len(factors)))
    slopes = markers @ _centred(hessian)
    seen, whole = (slopes * markers).sum(axis=1), (markers @ _centred(knowledge.gram) * markers).sum(axis=1)
    fitted = (np.diag(noise) > 0) & (np.arange(dim) > 0)
    shunned = (seen < NEARLY_CERTAIN * whole) & np.append(fitted, np.ones(len(factors), bool))
    seen = seen.clip(1e-300)
    # A coefficient's noise with every other one held, but for the intercept.
    held_noise = np.sqrt(((slopes @ noise) * slopes).sum(axis=1).clip(0)) / seen
    counts = sum(task.sites.values()) * hessian[0, 0] * seen / np.where(gaps > 0, gaps, 1) ** 2
    marked = shunned & (gaps > 0) & (SAFE_ERRORS * gaps * held_noise + LEAST_COUNT / counts > 1)

    shapes, held_noise = knowledge.shapes, held_noise[:dim]
    loose = fitted & (shapes.gaps == 0) & (SAFE_ERRORS * shapes.ranges * held_noise > 1)
    outlying, suspects = loose & shapes.spiked & ~shunned[:dim], loose & shunned[:dim]
    if suspects.any():
        # A strong, long-tailed number looks the same so far. But its Hessian comes from ordinary rows, and
        # so changes slowly: by far less than a factor e for each logit of the outlying ones.
        contrasts = (np.eye(dim) - np.outer(hessian[0] / hessian[0, 0], np.eye(dim)[0]))[suspects]
        scales = np.cbrt((shapes.ranges * seen[:dim] * hessian[0, 0])[suspects])
        outlying[suspects] = np.abs(knowledge.third_moments(theta, contrasts / scales[:, None])) > 0.3
    return markers[marked].any(axis=0) & fitted, outlying


def _centred(matrix: Floats) -> Floats:
    """The columns' covariance, under the weights that made this mean of xxᵀ."""
    means = matrix[0] / matrix[0, 0]
    centred: Floats = matrix / matrix[0, 0] - np.outer(means, means)
    return centred
