"""A synthetic run beside the theory: its estimates are measured against a θ that they never saw."""

from collections.abc import Sequence
from typing import Any, cast

from bitlogit.arrays import Floats
from bitlogit.bounds.certificate import certify
from bitlogit.bounds.forecast import Errors, Forecast
from bitlogit.bounds.minimax import LOSSES, lower_bounds
from bitlogit.data.population import Population
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.protocol.ledger import Ledger
from bitlogit.schemes import Fit
from bitlogit.schemes.options import Options


class Theory:
    def __init__(self, options: Options, shards: Sequence[SyntheticShard], ledger: Ledger) -> None:
        self._options, self._ledger = options, ledger
        self._design, self._truth, self._rows = shards[0].design, shards[0].theta, sum(map(len, shards))
        self._population = Population(self._design, self._truth)
        self._forecast = Forecast(options, self._design, self._truth, self._rows)

    def measure(self, theta: Floats) -> Errors:
        """An interim estimate's errors, and the theory's for the rows heard so far."""
        step, heard, options = self._errors(theta), self._rows, self._options
        if options.bits is not None:
            heard = min(max(self._ledger.total().messages * options.rows_per_message, 1), heard)
            bounds = lower_bounds(self._design, options.budget, heard)
            step |= {f"{loss}_bound": bounds[loss] for loss in LOSSES}
        for name, expected in (
            ("predicted", self._forecast.predicted),
            ("unlimited", self._forecast.unlimited),
        ):
            step |= {f"{name}_{loss}": value for loss, value in expected(heard).items()}
        return step

    def keys(self, fit: Fit) -> dict[str, Any]:
        """What the result gains."""
        options, rows, certificate = self._options, max(sum(fit.rows.values()), 1), None
        if options.scheme == "grouped":
            group_rows = cast(list[int], fit.details["group_rows"])
            certificate = certify(self._design, options.budget.bits, self._truth, group_rows)
        return {
            "truth": {"theta": self._truth.tolist(), **self._errors(fit.theta)},
            "bounds": None if options.bits is None else lower_bounds(self._design, options.budget, rows),
            "predicted": self._forecast.predicted(rows),
            "unlimited": self._forecast.unlimited(rows),
            "certificate": certificate,
        }

    def _errors(self, theta: Floats) -> Errors:
        squared_error = float(((theta - self._truth) ** 2).sum())
        return {"squared_error": squared_error, "excess_risk": self._population.excess_risk(theta)}
