"""The result of a run as JSON values, and the progress that leads to it."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.readers.spelling import quoted
from bitlogit.data.source import Model
from bitlogit.engine.job import Job
from bitlogit.protocol.transport import Transport
from bitlogit.schemes.fit import Fit

FORMAT = 1
INTERVAL_WIDTH = NormalDist().inv_cdf(0.975)
"""Standard errors from an estimate to either end of its 95% interval."""

Result = dict[str, Any]


@dataclass(frozen=True)
class Progress:
    """An interim estimate's cost and quality. The errors and their bounds are None for files."""

    done: float  # share of the run, 0 to 1
    message_bits: int
    summary_bits: int
    step: float  # distance from the previous estimate, on the scale of the model matrix
    squared_error: float | None = None
    excess_risk: float | None = None
    squared_error_bound: float | None = None  # for the rows heard so far
    excess_risk_bound: float | None = None
    predicted_squared_error: float | None = None
    predicted_excess_risk: float | None = None
    unlimited_squared_error: float | None = None
    unlimited_excess_risk: float | None = None
    estimates: Mapping[str, float] = field(
        default_factory=dict
    )  # on the user's scale; a result doesn't keep them


Observer = Callable[[Progress], None]


class History:
    """Turns an estimator's interim reports into progress, for the observer and the result."""

    def __init__(
        self,
        model: Model,
        transport: Transport,
        observer: Observer | None,
        measure: Callable[[Floats], dict[str, float | None]] | None = None,
    ) -> None:
        self.steps: list[Progress] = []
        self._names, self._unscaling = model.columns.names, model.unscaling
        self._transport, self._observer, self._measure = transport, observer, measure
        self._previous: Floats | float = 0.0

    def report(self, theta: Floats, done: float) -> None:
        spent = self._transport.ledger.total()
        step = float(np.linalg.norm(theta - self._previous))
        self._previous = theta.copy()
        errors = self._measure(theta) if self._measure else {}
        self.steps.append(
            Progress(done, spent.message_bits, spent.summary_bits, step, **errors, estimates={})
        )
        if self._observer:
            values = theta if self._unscaling is None else self._unscaling @ theta
            self._observer(
                replace(self.steps[-1], estimates=dict(zip(self._names, values.tolist(), strict=True)))
            )


def build_result(job: Job, transport: Transport, model: Model, fit: Fit, history: History) -> Result:
    names, converged = model.columns.names, fit.failure is None
    redundant = [
        f"{quoted(names[column])} is redundant and has no estimate: it is constant, or earlier "
        f"columns determine it{' in the reference' if job.data.reference else ''}."
        for column in fit.redundant
    ]
    coefficients = _coefficients(model, fit)
    lost = [
        f"{transport.names[site]} was lost. The result rests on {fit.rows.get(site, 0):,} of its rows."
        for site in sorted(transport.lost)
    ]
    result = {
        "format": FORMAT,
        "scheme": job.options.scheme,
        "bits": job.options.bits,
        "rows": sum(fit.rows.values()),
        "converged": converged,
        "reason": fit.failure,
        "warnings": [*lost, *model.warnings, *redundant, *fit.warnings],
        "coefficients": [entry | inference(entry, converged) for entry in coefficients],
        "sites": [
            {
                "name": name,
                "rows": fit.rows.get(site, 0),
                "lost": site in transport.lost,
                **model.site_keys.get(site, {}),
            }
            for site, name in enumerate(transport.names)
        ],
        "truth": None,
        "bounds": None,
        "details": dict(fit.details),
        "history": [
            {key: value for key, value in vars(step).items() if key != "estimates"} for step in history.steps
        ],
        "job": job.to_json(),
        **model.keys,
    }
    enter_traffic(result, transport)
    return result


def enter_traffic(result: Result, transport: Transport) -> None:
    """Write the ledger's present totals into a result: for the run, and for each site."""
    for part, site in [(result, None), *((part, site) for site, part in enumerate(result["sites"]))]:
        total = transport.ledger.total(site)
        part["uplink"] = {
            "messages": total.messages,
            "message_bits": total.message_bits,
            "summary_bits": total.summary_bits,
            "wire_bytes": total.uplink_bytes,
        }
        part["downlink"] = {"wire_bytes": total.downlink_bytes}


INFERENCE = ("z", "p", "ci_low", "ci_high", "odds_ratio", "odds_ratio_low", "odds_ratio_high")

LARGEST_EXPONENT = 709
"""Past this an odds ratio is no float, and JSON has no infinity."""


def inference(coefficient: dict[str, Any], converged: bool) -> dict[str, float | None]:
    """Wald's test and 95% interval. A run that didn't converge has no claim to either."""
    estimate, error = coefficient["estimate"], coefficient["std_error"]
    if not converged or estimate is None or not error:
        return dict.fromkeys(INFERENCE)
    z, low, high = estimate / error, estimate - INTERVAL_WIDTH * error, estimate + INTERVAL_WIDTH * error
    odds = [math.exp(value) if value <= LARGEST_EXPONENT else None for value in (estimate, low, high)]
    return dict(zip(INFERENCE, [z, math.erfc(abs(z) / math.sqrt(2)), low, high, *odds], strict=True))


def result_json(result: Result) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    return json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None), indent=1)


def _coefficients(model: Model, fit: Fit) -> list[dict[str, Any]]:
    """On the user's own scale."""
    unscaling = np.eye(len(fit.theta)) if model.unscaling is None else model.unscaling.copy()
    unscaling[:, list(fit.redundant)] = 0

    def errors(covariance: Floats | None) -> Floats:
        if covariance is None:
            return np.full(len(unscaling), np.nan)
        known = np.isfinite(np.diag(covariance))
        variances = (unscaling @ np.where(np.outer(known, known), covariance, 0) * unscaling).sum(axis=1)
        return np.where(unscaling[:, ~known].any(axis=1), np.nan, np.sqrt(variances.clip(0)))

    figures = np.array([unscaling @ fit.theta, errors(fit.covariance), errors(fit.noise_covariance)]).T
    figures[list(fit.redundant)] = np.nan
    keys = ("estimate", "std_error", "quantisation_error")
    return [
        {"name": name}
        | {key: None if math.isnan(value) else value for key, value in zip(keys, row, strict=True)}
        for name, row in zip(model.columns.names, figures.tolist(), strict=True)
    ]


def reworded(result: Result, wording: Callable[[str], str]) -> Result:
    """With its reason and warnings as an interface words them."""
    reason = result["reason"] and wording(result["reason"])
    return result | {"reason": reason, "warnings": list(map(wording, result["warnings"]))}
