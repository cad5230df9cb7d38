"""The error to expect at a given θ: from a scheme, and from the pooled fit with no bit limit."""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.bounds.minimax import LOSSES
from bitlogit.caching import cached_property
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.schemes import load_scheme
from bitlogit.schemes.options import Options

Errors = dict[str, float | None]
FLAT = 1e-11
"""A Hessian below this is lost in the quadrature's rounding: the signal is too strong for any forecast."""


class Forecast:
    """For a run of `rows` rows, or for its first `heard` rows. Excess risk is taken to second order."""

    def __init__(self, options: Options, design: Design, theta: Floats, rows: int) -> None:
        self._options, self._design, self._theta, self._rows = options, design, theta, rows
        self._hessian = Population(design, theta).hessian(theta)
        self._values, vectors = np.linalg.eigh(self._hessian)
        self._rotated = theta @ vectors

    def unlimited(self, heard: int) -> Errors:
        if self._values[0] < FLAT:
            return dict.fromkeys(LOSSES)
        information, penalty = heard * self._values, self._options.l2
        errors = (information + (penalty * self._rotated) ** 2) / (information + penalty) ** 2
        return {"squared_error": float(errors.sum()), "excess_risk": float(errors @ self._values) / 2}

    def predicted(self, heard: int) -> Errors:
        """None for each loss if the scheme has no `predict`."""
        if self._whole is None:
            return dict.fromkeys(LOSSES)
        errors = (
            self._whole if heard == self._rows else self._whole + self._variance * (self._rows / heard - 1)
        )
        return dict(zip(LOSSES, errors.tolist(), strict=True))

    def losses(self, moments: Floats) -> Floats:
        """From E[(θ̂ − θ)(θ̂ − θ)ᵀ]."""
        return np.array([np.trace(moments), np.vdot(moments, self._hessian) / 2])

    @cached_property
    def _whole(self) -> Floats | None:
        return self._predict(self._rows)

    @cached_property
    def _variance(self) -> Floats:
        """The part of the error that falls as 1/n. The rest is bias."""
        doubled = self._predict(2 * self._rows)
        assert self._whole is not None and doubled is not None
        return 2 * (self._whole - doubled)

    def _predict(self, rows: int) -> Floats | None:
        predict = load_scheme(self._options.scheme).predict
        if predict is None or self._values[0] < FLAT:
            return None
        return self.losses(predict(self._options, self._design, self._theta, rows))
