"""Separation: a direction in which the loss falls for ever, so that no maximum-likelihood fit exists."""

from dataclasses import dataclass, replace

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.data.source import Columns
from bitlogit.glm.roots import column_norms
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.pooled.objective import Point

SHOWN_COEFFICIENT = 15.0
"""The result holds a point this far along the direction: the limit itself is infinite."""
LEADING_SHARE = 0.1
"""When every row is separated, columns are named if their coefficient is this share of the largest."""
INVOLVED_SHARE = 1e-6
"""Smaller entries of a null direction are rounding noise."""
MOST_NAMES = 10


@dataclass(frozen=True)
class Separation:
    direction: Floats  # (dim,): the part of θ that grows without end
    unbounded: Integers  # the columns that the uncertain rows leave free
    named: Integers
    complete: bool

    @classmethod
    def of(cls, point: Point) -> "Separation":
        """From the optimum of the uncertain rows, and the directions in which only certain rows vary."""
        norms = column_norms(point.evaluation.root)
        sizes = np.abs(np.array(list(point.null.values()))) * np.where(norms > 0, norms, 1)
        unbounded = np.flatnonzero((sizes >= INVOLVED_SHARE * sizes.max(axis=1, keepdims=True)).any(axis=0))
        if norms.any():
            return cls(point.unbounded, unbounded, unbounded, complete=False)
        leading = np.flatnonzero(np.abs(point.theta) >= LEADING_SHARE * np.abs(point.theta).max())
        return cls(point.theta, unbounded, leading, complete=True)

    def entered_in(self, fit: Fit, columns: Columns) -> Fit:
        """The other coefficients are those of the uncertain rows, and keep their errors.

        θ is drawn back to have no huge coefficient. Rows that aren't separated keep their logits.
        """
        assert fit.covariance is not None
        covariance = fit.covariance.copy()
        covariance[self.unbounded] = covariance[:, self.unbounded] = np.nan
        excess = 1 - SHOWN_COEFFICIENT / max(float(np.abs(self.direction).max()), SHOWN_COEFFICIENT)
        return replace(
            fit,
            theta=fit.theta - excess * self.direction,
            covariance=covariance,
            separated=tuple(self.unbounded.tolist()),
            failure=self._explain(columns),
            details={"separated": self._names(columns)},
        )

    def _names(self, columns: Columns) -> list[str]:
        """The intercept only places the boundary, so it is named only if nothing else is."""
        return [columns.names[j] for j in self.named if j or not columns.intercept or len(self.named) == 1]

    def _explain(self, columns: Columns) -> str:
        names = self._names(columns)
        listed = ", ".join(names[:MOST_NAMES])
        if len(names) > MOST_NAMES:
            listed += f" and {len(names) - MOST_NAMES} more"
        kind, rows = ("Complete", "every row") if self.complete else ("Quasi-complete", "some rows")
        others = " The other estimates and their errors hold." * (len(self.unbounded) < len(columns.names))
        return (
            f"{kind} separation by {listed}: the label of {rows} is predicted perfectly, so the data can't "
            f"bound those estimates.{others} Pass `firth=True` or `l2=1`, or leave out those columns or rows."
        )
