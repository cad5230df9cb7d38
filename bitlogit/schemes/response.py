"""The map from the loadings β = Lᵀθ to the moment E[Y·q(U)], and its inverse. Labels are ±1 here."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.glm.newton import Evaluation, minimise
from bitlogit.glm.roots import add_roots
from bitlogit.protocol.limits import MAX_SIGNAL
from bitlogit.schemes.levels import Levels

MAX_STEPS = 20
TOLERANCE = 1e-8
"""Of the moment. One more Newton step from so small a miss leaves only rounding."""
REACH = 2 * MAX_SIGNAL
"""A moment that only a longer β could give is taken to be out of range."""


@dataclass(frozen=True)
class Response:
    """For any design but the class-conditional one, whose columns aren't independent."""

    design: Design
    quantisers: Sequence[tuple[slice, Levels]] = ()  # by stretch of columns; elsewhere q(U) is U

    def __call__(self, loadings: Floats) -> tuple[Floats, Floats]:
        """The moment (dim,) and its Jacobian (dim, dim), by the Fourier integral of `Population`."""
        population = Population(replace(self.design, correlation=0.0), loadings)
        frequencies, weights, *transforms = population.transform(loadings)
        value, first, second = (part.real for part in transforms)
        angles = np.outer(frequencies, loadings)
        wave, slope = -value * first, -value * second
        for columns, levels in self.quantisers:
            wave[:, columns], slope[:, columns] = levels.transform(angles[:, columns])
        others = 2 * weights[:, None] * _product_of_others(value)
        jacobian = (others * wave).T @ (frequencies[:, None] * first)
        np.fill_diagonal(jacobian, frequencies @ (others * slope))
        return (others * wave).sum(axis=0), jacobian

    def invert(self, moment: Floats) -> tuple[Floats, Floats | None]:
        """β and the Jacobian there; or, if no β gives this moment, the first Newton step and None.

        The solver is given half the squared miss, with JᵀJ for a Hessian, so it takes Newton's steps.
        """

        def miss(loadings: Floats) -> Evaluation:
            if not np.linalg.norm(loadings) < REACH:
                raise OverflowError
            reached, jacobian = self(loadings)
            error = reached - moment
            return Evaluation(float(error @ error) / 2, error @ jacobian, add_roots(jacobian))

        start = np.zeros(len(moment))
        with suppress(OverflowError):
            solution = minimise(miss, start, TOLERANCE, MAX_STEPS, radius=REACH)
            if solution.converged:
                return solution.theta, self(solution.theta)[1]
        return np.linalg.solve(self(start)[1], moment), None


def _product_of_others(factors: Floats) -> Floats:
    """Each entry's row product without it. Division would fail where a factor is zero."""
    products = np.ones_like(factors)
    products[:, 1:] = np.cumprod(factors[:, :-1], axis=1)
    products[:, :-1] *= np.cumprod(factors[:, :0:-1], axis=1)[:, ::-1]
    return products
