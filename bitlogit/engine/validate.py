"""`validate`: how well a saved model predicts the sites' rows, overall and at each site."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from bitlogit.arrays import Floats
from bitlogit.data.model import model_columns, site_keys
from bitlogit.data.saved import model_json, saved_model
from bitlogit.data.spec import TableSpec
from bitlogit.data.survey import Sites, count_rows, losses, require_rows
from bitlogit.engine.job import Job
from bitlogit.engine.result import Result
from bitlogit.engine.site_result import site_result
from bitlogit.engine.validate_ranks import Logits, calibration_bins, ordered_pairs, roc_points
from bitlogit.engine.validate_sums import (
    Answer,
    Calibration,
    LineQuery,
    PairsQuery,
    Performance,
    PerformanceQuery,
    ValidationQuery,
    calibrate,
)
from bitlogit.errors import InputError
from bitlogit.protocol.transport import Transport
from bitlogit.schemes import Task
from bitlogit.schemes.options import Options

FIGURES = ("events", "log_loss", "brier", "auc", "calibration", "roc")


class _SiteLostError(Exception):
    """Earlier sums cover rows that later ones won't."""


def validate_job(
    result: Mapping[str, Any],
    seed: int = 0,
    leave_out: Sequence[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
) -> Job:
    """The job holds the model, so that its journal can be replayed without the result that it came from."""
    saved = saved_model(result)
    selection = replace(
        saved.selection,
        encoding=encoding or saved.selection.encoding,
        decimal=decimal or saved.selection.decimal,
        cluster=None,
        complete=(),
        splines=None,
        as_is=("*",),
        every_row=False,
    )
    model = {
        "model": model_json(selection, saved.model, saved.values),
        "coefficients": [{"estimate": estimate} for estimate in saved.estimates.tolist()],
        "positive": result.get("positive"),
        "converged": result.get("converged", True),
        "robust": has_sampling_weights(result),
        "clustered": bool(saved.selection.cluster),
    }
    spec = TableSpec(selection.label, selection.positive, leave_out=tuple(leave_out))
    return Job(Options("pooled"), spec, seed, "validate", model)


def has_sampling_weights(result: Mapping[str, Any]) -> bool:
    """Then the weights count no rows, and errors that take them for counts are far out."""
    options, data = (result.get("job", {}).get(part, {}) for part in ("options", "data"))
    return bool(data.get("weights") and (options.get("robust") or data.get("cluster")))


def validate(job: Job, transport: Transport) -> Result:
    if job.model is None or not isinstance(job.data, TableSpec):
        raise InputError("A job to validate needs a saved model, and the sites' tables.")
    saved, names = saved_model(job.model), transport.names
    sites = Sites.but_for(job.data.leave_out, transport, job.public_seed)
    survey = count_rows(saved.selection, saved.model, sites)
    require_rows(survey.counts, names, saved.selection)
    rows = {site: counts.rows for site, counts in survey.counts.items() if counts.rows}
    columns = model_columns(saved.model, 0.0)
    task = Task(Options(""), columns, rows, sites.seed, transport, lambda *_: None, shared=survey.state)
    theta = saved.estimates * saved.model.scales
    theta[: saved.model.intercept] += saved.estimates @ saved.model.centres
    while True:  # each pass has fewer sites than the last
        with contextlib.suppress(_SiteLostError):
            overall, by_site = _score(task, theta, job.model.get("robust", False))
            break
    if job.model.get("clustered"):  # errors that take the rows as independent would be too small
        for line in (part["calibration"] for part in (overall, *by_site.values())):
            line.update({name: None for name in line if name.endswith("std_error")})
    warnings = [
        text for site, own in survey.counts.items() for text in losses(names[site], own, saved.selection)
    ]
    if not job.model.get("converged", True):
        warnings.append("The model's fit didn't converge, so these figures are of its last values.")
    per_site = {
        site: {"rows": task.sites.get(site, 0), **site_keys(survey, site)}
        | by_site.get(site, dict.fromkeys(FIGURES))
        for site in range(len(names))
    }
    heading = {"label": saved.selection.label, "positive": job.model.get("positive")}
    heading["weights"] = saved.selection.weights
    return site_result(job, transport, heading | overall, per_site, warnings)


def _score(task: Task, theta: Floats, robust: bool) -> tuple[dict[str, Any], dict[int, dict[str, Any]]]:
    found = dict(task.ask(PerformanceQuery(theta, robust=robust)))

    def ask(query: ValidationQuery[Answer]) -> list[Answer]:
        answers = dict(task.ask(query))
        if answers.keys() != found.keys():
            raise _SiteLostError
        return list(answers.values())

    by_site = {site: _figures([own], own.pairs, own.calibration) for site, own in found.items()}
    if len(found) == 1:
        return next(iter(by_site.values())), by_site
    negative, positive = _classes(list(found.values()))
    pairs = 0.0
    if negative.total and positive.total:
        quantiles = np.stack([negative.quantiles(), positive.quantiles()])
        query = PairsQuery(theta, quantiles=quantiles, totals=np.array([negative.total, positive.total]))
        pairs = sum(ask(query)) - ordered_pairs(*query.pooled())
    calibration = calibrate(
        lambda line: np.sum(ask(LineQuery(theta, robust=robust, line=line)), axis=0), robust
    )
    return _figures(list(found.values()), pairs, calibration), by_site


def _classes(sites: Sequence[Performance]) -> tuple[Logits, Logits]:
    negative = Logits.join([Logits.from_groups(site.negative) for site in sites])
    return negative, Logits.join([Logits.from_groups(site.positive) for site in sites])


def _figures(sites: Sequence[Performance], pairs: float, calibration: Calibration) -> dict[str, Any]:
    negative, positive = _classes(sites)
    total, all_pairs = negative.total + positive.total, negative.total * positive.total
    bins = calibration_bins(
        [group for site in sites for group in site.negative],
        [group for site in sites for group in site.positive],
    )
    return {
        "events": round(positive.total),
        "log_loss": sum(site.loss for site in sites) / total,
        "brier": sum(site.squared_error for site in sites) / total,
        "auc": min(max(pairs / all_pairs, 0.0), 1.0) if all_pairs else None,
        "calibration": asdict(calibration) | {"bins": bins},
        "roc": roc_points(negative, positive),
    }
