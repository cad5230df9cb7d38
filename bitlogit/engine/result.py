"""The result of a run as JSON values, and the progress that leads to it."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.readers.spelling import quoted
from bitlogit.data.source import Model
from bitlogit.engine.inference import inference_keys, own_estimates
from bitlogit.engine.job import Job
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport
from bitlogit.schemes.fit import Fit

FORMAT = 1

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
    yardstick_squared_error: float | None = None  # under ε: PrivUnit's, by calculation
    yardstick_excess_risk: float | None = None
    estimates: Mapping[str, float] = field(default_factory=dict)
    """By name, on the user's scale. A result's history doesn't keep them."""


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
        f"columns determine it{' in the reference' if 'reference' in job.data.needs else ''}."
        for column in fit.redundant
    ]
    lost = [
        f"{transport.names[site]} was lost. The result rests on {fit.rows.get(site, 0):,} of its rows."
        for site in sorted(transport.lost)
    ]
    result = {
        "format": FORMAT,
        "kind": job.kind,
        "scheme": job.options.scheme,
        "bits": job.options.bits,
        "rows": sum(fit.rows.values()),
        "converged": converged,
        "reason": fit.failure,
        "warnings": [*lost, *model.warnings, *redundant, *fit.warnings],
        **inference_keys(model, fit),
        "sites": [
            {
                "name": name,
                "rows": fit.rows.get(site, 0),
                "lost": site in transport.lost,
                **model.site_keys.get(site, {}),
                **own_estimates(model, fit, site, job.has_sampling_weights),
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


def reworded(result: Result, wording: Callable[[str], str]) -> Result:
    """With its reason and warnings as an interface words them."""
    reason = result["reason"] and wording(result["reason"])
    return result | {"reason": reason, "warnings": list(map(wording, result["warnings"]))}


def result_json(result: Result) -> str:
    """Strict JSON, which has no NaN or infinity: those become null."""
    import msgspec

    return msgspec.json.format(
        msgspec.json.encode(result, enc_hook=lambda value: value.item()), indent=1
    ).decode()


def read_result(source: str | os.PathLike[str]) -> Result:
    """From a result.json, or from the folder that holds one."""
    path = Path(source, "result.json") if Path(source).is_dir() else Path(source)
    if path.with_name("journal").is_file() and not path.exists():
        raise InputError(f"The run in {source} has no result yet. Repeat its command to resume it.")
    try:
        result: Result = {"kind": "fit"} | json.loads(path.read_bytes())
        if result["format"] > FORMAT:
            raise InputError(f"{path} is from a later release. Upgrade bitlogit to read it.")
        if result.keys() >= {"rows", "converged", "reason", "warnings", "sites", "uplink", "downlink", "job"}:
            return result
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}. Check the path.") from None
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError):
        pass
    raise InputError(f"{path} is not a run's result. Give a result.json that bitlogit wrote, or its folder.")
