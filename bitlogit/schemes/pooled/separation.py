"""Separation: a direction in which the loss falls for ever, so that no maximum-likelihood fit exists."""

from dataclasses import replace

import numpy as np

from bitlogit.arrays import Integers
from bitlogit.data.source import Columns
from bitlogit.glm.roots import column_norms
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.pooled.objective import Objective, Point
from bitlogit.schemes.pooled.queries import LOSS_STEP, Derivatives

SHOWN_COEFFICIENT = 15.0
"""The result holds a point this far along the direction: the limit itself is infinite."""
LEADING_SHARE = 0.1
"""When every row is separated, columns are named if their coefficient is this share of the largest."""
INVOLVED_SHARE = 1e-6
"""Smaller entries of a null direction are rounding noise."""
FAR = 1e4
"""How many times further than the search has gone that a free direction is followed."""
MOST_NAMES = 10


def with_free_columns(fit: Fit, objective: Objective, point: Point) -> Fit:
    """The verdict on a fit whose uncertain rows leave some directions free.

    The other coefficients are those of the uncertain rows, and keep their errors.
    """
    assert fit.covariance is not None
    columns, norms = objective.task.columns, column_norms(point.evaluation.root)
    sizes = np.abs(np.array(list(point.null.values()))) * np.where(norms > 0, norms, 1)
    free = np.flatnonzero((sizes >= INVOLVED_SHARE * sizes.max(axis=1, keepdims=True)).any(axis=0))
    covariance = fit.covariance.copy()
    covariance[free] = covariance[:, free] = np.nan
    if not _is_separated(objective, point):
        warning = (
            f"The data say nothing of {_listed(_names(columns, free))}: other columns predict the label of "
            "every row that bears on it with certainty. It has no standard error."
        )
        return replace(fit, covariance=covariance, warnings=(*fit.warnings, warning))
    is_complete, sizes = not norms.any(), np.abs(point.theta)
    names = _names(columns, np.flatnonzero(sizes >= LEADING_SHARE * sizes.max()) if is_complete else free)
    kind, rows = ("Complete", "every row") if is_complete else ("Quasi-complete", "some rows")
    others = " The other estimates and their errors hold." * (
        len(free) + len(fit.redundant) < len(columns.names)
    )
    failure = (
        f"{kind} separation by {_listed(names)}: the label of {rows} is predicted perfectly, so the data "
        f"can't bound those estimates.{others} Pass `firth=True` or `l2=1`, or leave out those columns or "
        "rows."
    )
    excess = 1 - SHOWN_COEFFICIENT / max(float(np.abs(point.unbounded).max()), SHOWN_COEFFICIENT)
    return replace(
        fit,
        theta=fit.theta - excess * point.unbounded,  # rows that aren't separated keep their logits
        covariance=covariance,
        separated=tuple(free.tolist()),
        failure=failure,
        details={"separated": names},
    )


def _is_separated(objective: Objective, point: Point) -> bool:
    """Whether the loss stays down, far along a free direction. Certain rows may block it at both ends."""
    loss = sum(part.loss for part in point.parts.values())
    for direction in (point.unbounded, *(sign * free for free in point.null.values() for sign in (1, -1))):
        if direction.any():
            length = FAR * (1 + np.abs(point.unbounded).max()) / np.abs(direction).max()
            parts = objective.ask(Derivatives(point.theta + length * direction))
            if sum(part.loss for part in parts.values()) <= 1.001 * loss + LOSS_STEP:
                return True
    return False


def _names(columns: Columns, chosen: Integers) -> list[str]:
    """The intercept only places the boundary, so it is named only if nothing else is."""
    return [columns.names[j] for j in chosen if j or not columns.intercept or len(chosen) == 1]


def _listed(names: list[str]) -> str:
    rest = len(names) - MOST_NAMES
    return ", ".join(names[:MOST_NAMES]) + f" and {rest} more" * (rest > 0)
