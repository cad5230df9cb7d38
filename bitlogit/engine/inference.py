"""From an estimator's fit to coefficients, tests and likelihoods, on the user's scale."""

import math
from collections.abc import Collection
from typing import Any, cast

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.source import Model
from bitlogit.glm.inference import joint_wald, wald
from bitlogit.schemes.fit import Fit


def inference_keys(model: Model, fit: Fit) -> dict[str, Any]:
    """A fit that failed has no claim to tests, unless separation spoilt only some of its columns."""
    tested = fit.failure is None or bool(fit.separated)
    unidentified = cast(list[str], fit.details.get("unidentified", []))
    estimates, covariance = _unscaled(model, fit.theta, fit.covariance, fit.redundant)
    noise = _unscaled(model, fit.theta, fit.noise_covariance, fit.redundant)[1]
    figures = zip(*map(_or_none, (estimates, _errors(covariance), _errors(noise))), strict=True)
    coefficients = [
        {"name": name, "estimate": estimate, "std_error": error, "quantisation_error": noise_error}
        | wald(estimate, error if tested and name not in unidentified else None)
        for name, (estimate, error, noise_error) in zip(model.columns.names, figures, strict=True)
    ]
    tests = [
        {"term": term}
        | dict(
            zip(
                ("statistic", "df", "p"),
                joint_wald(estimates[kept], covariance[np.ix_(kept, kept)]),
                strict=True,
            )
        )
        for term, columns in model.terms.items()
        if (kept := [column for column in columns if column not in fit.redundant])
        and all(coefficients[column]["p"] is not None for column in kept)
    ]
    return {
        "coefficients": coefficients,
        "covariance": None if fit.covariance is None else _or_none(covariance),
        "wald_tests": tests,
        **_likelihoods(fit),
    }


def own_estimates(model: Model, fit: Fit, site: int, sampled: bool) -> dict[str, Any]:
    """What the site's rows alone give, if the scheme knows. Under sampling weights its errors don't hold."""
    if site not in fit.site_fits:
        return {}
    scales = 1 if model.columns.scales is None else model.columns.scales
    estimates, errors = (values / scales for values in fit.site_fits[site])
    return {"estimates": _or_none(estimates), "std_errors": _or_none(errors * np.nan if sampled else errors)}


def _likelihoods(fit: Fit) -> dict[str, float | None]:
    if fit.log_likelihood is None:
        return {}
    misfit, parameters = -2 * fit.log_likelihood, len(fit.theta) - len(fit.redundant)
    return {
        "log_likelihood": fit.log_likelihood,
        "null_log_likelihood": fit.null_log_likelihood,
        "deviance": fit.deviance,
        "aic": misfit + 2 * parameters,
        "bic": misfit + parameters * math.log(fit.observations or sum(fit.rows.values())),
    }


def _unscaled(
    model: Model, theta: Floats, covariance: Floats | None, redundant: Collection[int]
) -> tuple[Floats, Floats]:
    """NaN marks what is unknown: a redundant column, and all that rests on one with no finite variance."""
    dim, gone = len(theta), list(redundant)
    covariance = np.full((dim, dim), np.nan) if covariance is None else covariance
    unknown = ~np.isfinite(np.diag(covariance))
    theta, covariance = np.nan_to_num(theta), np.where(unknown | unknown[:, None], 0, covariance)
    if model.unscaling is not None:
        unscaling = model.unscaling.copy()
        unscaling[:, gone] = 0
        gone = [column for column in gone if not unscaling[column].any()]  # a moved origin leaves it a share
        theta, unknown = unscaling @ theta, np.count_nonzero(unscaling[:, unknown], axis=1) > 0
        if covariance.any():
            covariance = unscaling @ covariance @ unscaling.T
    theta[gone], unknown[gone] = np.nan, True
    return theta, np.where(unknown | unknown[:, None], np.nan, (covariance + covariance.T) / 2)


def _errors(covariance: Floats) -> Floats:
    errors: Floats = np.sqrt(np.diag(covariance).clip(0))
    return errors


def _or_none(values: Floats) -> Any:
    return np.where(np.isfinite(values), values, np.array(None)).tolist()
