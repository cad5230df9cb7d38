"""Separation: a direction in which the loss falls for ever, so that no maximum-likelihood fit exists."""

from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.source import Columns

SHOWN_COEFFICIENT = 15.0
"""The result holds a point this far along the direction: the limit itself is infinite."""
LEADING_SHARE = 0.1
"""When every row is separated, columns are named if their coefficient is this share of the largest."""
INVOLVED_SHARE = 1e-3
"""Smaller entries of a null direction are rounding noise."""
MOST_NAMES = 10


@dataclass(frozen=True)
class Separation:
    direction: Floats  # (dim,): the part of θ that grows without end
    involved: np.typing.NDArray[np.bool_]  # (dim,)
    complete: bool

    @classmethod
    def of_all_rows(cls, theta: Floats) -> "Separation":
        """From a θ that classifies every row rightly."""
        return cls(theta, np.abs(theta) >= LEADING_SHARE * np.abs(theta).max(), complete=True)

    @classmethod
    def of_some_rows(cls, theta: Floats, null: dict[int, Floats]) -> "Separation":
        """From the optimum of the uncertain rows, and the directions in which only certain rows vary."""
        directions = np.array(list(null.values()))
        sizes = np.abs(directions)
        involved = (sizes >= INVOLVED_SHARE * sizes.max(axis=1, keepdims=True)).any(axis=0)
        return cls(theta[list(null)] @ directions, np.asarray(involved), complete=False)

    def drawn_back(self, theta: Floats) -> Floats:
        """θ with no huge coefficient. Rows that aren't separated keep their logits."""
        excess = 1 - SHOWN_COEFFICIENT / max(float(np.abs(self.direction).max()), SHOWN_COEFFICIENT)
        return theta - excess * self.direction

    def names(self, columns: Columns) -> list[str]:
        """The intercept only places the boundary, so it is named only if nothing else is."""
        involved = np.flatnonzero(self.involved)
        return [columns.names[j] for j in involved if j or not columns.intercept or len(involved) == 1]

    def explain(self, columns: Columns) -> str:
        names = self.names(columns)
        listed = ", ".join(names[:MOST_NAMES])
        if len(names) > MOST_NAMES:
            listed += f" and {len(names) - MOST_NAMES} more"
        kind, rows = ("Complete", "every row") if self.complete else ("Quasi-complete", "some rows")
        remedy = "Pass a larger `l2`" if columns.penalty.any() else "Pass `l2` (try `l2=1`)"
        return (
            f"{kind} separation by {listed}: the label of {rows} is predicted perfectly, so the data "
            f"can't bound the estimates. {remedy}, or leave out those columns or rows."
        )
