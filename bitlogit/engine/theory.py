"""A synthetic run beside the theory: its estimates are measured against a θ that they never saw."""

from collections.abc import Sequence
from typing import Any, cast

from bitlogit.arrays import Floats
from bitlogit.bounds.assumptions import mixes_rows, sends_sums
from bitlogit.bounds.certificate import certify
from bitlogit.bounds.forecast import Errors, Forecast
from bitlogit.bounds.minimax import LOSSES, lower_bounds
from bitlogit.caching import cached_property
from bitlogit.data.population import Population
from bitlogit.data.synthetic import SyntheticShard
from bitlogit.protocol.ledger import Ledger
from bitlogit.quantisers import DEFAULT_QUANTISER, QUANTISERS
from bitlogit.schemes import SCHEMES, Fit
from bitlogit.schemes.options import Options


class Theory:
    def __init__(self, options: Options, shards: Sequence[SyntheticShard], ledger: Ledger) -> None:
        self._options, self._ledger = options, ledger
        self._design, self._truth, self._rows = shards[0].design, shards[0].theta, sum(map(len, shards))
        self._signal, self._void, self._vetted = shards[0].signal, "", 0
        self._population = Population(self._design, self._truth)
        self._forecast = Forecast(options, self._design, self._truth, self._rows)

    def measure(self, theta: Floats) -> Errors:
        """An interim estimate's errors, and the theory's for the rows heard so far."""
        step, heard, options = self._errors(theta), self._rows, self._options
        if options.bits is not None:
            heard = min(max(self._ledger.total().messages * options.rows_per_message, 1), heard)
            bounds = self._bounds(heard)
            step |= {f"yardstick_{loss}": value for loss, value in (self._yardstick(heard) or {}).items()}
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
            "bounds": None if options.bits is None else self._bounds(rows),
            "predicted": self._forecast.predicted(rows),
            "unlimited": self._forecast.unlimited(rows),
            "certificate": certificate,
            "yardstick": self._yardstick(rows),
        }

    def _yardstick(self, rows: int) -> Errors | None:
        """Under ε, the error that PrivUnit would give on float vectors."""
        each = self._privunit_a_row
        return {loss: value / rows for loss, value in each.items()} if each else None

    @cached_property
    def _privunit_a_row(self) -> dict[str, float] | None:
        if self._options.epsilon is None:
            return None
        from bitlogit.schemes.score.privacy import privunit_error

        moments = self._rows * privunit_error(self._design, self._truth, self._rows, self._options.epsilon)
        return dict(zip(LOSSES, self._forecast.losses(moments).tolist(), strict=True))

    def _bounds(self, rows: int) -> dict[str, Any]:
        options, requests = self._options, list(self._ledger.requests.values())
        # The tests hold the built-in encoders to their own rows, and private noise would fail any probe.
        foreign = options.scheme not in SCHEMES or (options.quantiser or DEFAULT_QUANTISER) not in QUANTISERS
        probed = foreign and not (options.average or options.epsilon)
        for request in requests[self._vetted :]:
            if sends_sums(request):
                self._void = "the scheme also sends sums, which no k limits"
            elif probed and mixes_rows(request, self._design, self._truth):
                self._void = "a message of this scheme depends on other rows than its own"
        self._vetted = len(requests)
        return lower_bounds(self._design, options.budget, rows, self._signal, self._void)

    def _errors(self, theta: Floats) -> Errors:
        squared_error = float(((theta - self._truth) ** 2).sum())
        return {"squared_error": squared_error, "excess_risk": self._population.excess_risk(theta)}
