"""Whether a run of `score` settled, which columns its bits can't identify, and what would help."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.protocol.limits import MAX_BITS
from bitlogit.quantisers.spherical import typical_energy
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.score.certainty import uncertain_columns
from bitlogit.schemes.score.knowledge import Knowledge
from bitlogit.schemes.score.priors import LEVEL_SPREAD
from bitlogit.schemes.task import Task

MOST_LOGIT_VARIANCE = 1.0
"""Once a typical row's fitted logit is this uncertain, the Hessian at the estimate says little."""
SAFE_LOGIT_VARIANCE = 0.4
MOST_COLUMN_NOISE = 1.25
"""Half the prior's spread, in logits. Beyond it an estimate owes much to the prior."""
MOST_NAMES = 8
SEPARATION_REMEDY = "If the classes are separated, `scheme='pooled'` says by what, and `l2` is the remedy."


def judge(task: Task, fit: Fit, knowledge: Knowledge, hessian: Floats, trouble: str | None) -> Fit:
    """The fit, with its failure and warnings. `trouble` is any that the search has met already."""
    assert fit.covariance is not None and fit.noise_covariance is not None
    variance = float((fit.covariance * knowledge.gram).sum())
    gaps, names = knowledge.shapes.gaps, np.array(task.columns.names)
    doubtful = outlying = np.zeros(task.dim, bool)
    if task.columns.intercept:
        doubtful, outlying = uncertain_columns(task, knowledge, fit.theta, hessian, fit.noise_covariance)
    failure = fit.failure
    if not failure and outlying.any():
        failure = (
            f"The estimate didn't settle: it hangs on outlying values of {listed(names[outlying])}, whose "
            "rows may all be of one class. Cap or transform them, or use `scheme='pooled'`, which also says "
            "whether `l2` is needed."
        )
    if not failure and (variance > MOST_LOGIT_VARIANCE or trouble):
        cause = trouble or f"a row's logit is uncertain by ±{variance**0.5:.2g}"
        failure = f"The estimate didn't settle: {cause}. {_remedy(task, fit, variance)}"

    spreads = np.sqrt(np.diag(fit.covariance if variance > MOST_LOGIT_VARIANCE else fit.noise_covariance))
    # Outliers can make a number's standard deviation, and so its coefficient, large but well known.
    vague = (
        doubtful
        | outlying
        | (np.where(gaps > 0, gaps, np.abs(fit.theta) < 4 * spreads) * spreads > MOST_COLUMN_NOISE)
    )
    vague |= gaps**2 * np.diag(fit.covariance) > 0.6 * LEVEL_SPREAD**2
    vague[0] &= not task.columns.intercept  # which is vague only because some column is
    warning = (
        f"The bits can't identify {listed(names[vague])}: too rare, too like other columns, or separated. "
        "Don't rely on those estimates. More `bits` may help, and `scheme='pooled'` tells which it is."
    )
    return replace(
        widened(fit, doubtful / np.where(gaps > 0, gaps, 1)),
        failure=failure,
        warnings=(warning,) if vague.any() else (),
        details={**fit.details, "logit_variance": variance, "unidentified": names[vague].tolist()},
    )


def widened(fit: Fit, scales: Floats) -> Fit:
    """With the prior's whole spread added, times `scales`, for columns whose Hessian misleads."""
    assert fit.covariance is not None and fit.noise_covariance is not None
    extra = np.diag((LEVEL_SPREAD * scales) ** 2)
    return replace(fit, covariance=fit.covariance + extra, noise_covariance=fit.noise_covariance + extra)


def listed(names: NDArray[np.str_]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def _remedy(task: Task, fit: Fit, variance: float) -> str:
    dim, bits, rows = task.dim - len(fit.redundant), task.options.budget.bits, sum(fit.rows.values())
    # An estimate that has run off overstates the variance, so the rows that this many bits need set a limit.
    usual = max(30 * typical_energy(dim, bits) / rows, 4)
    shortfall = min(max(variance, MOST_LOGIT_VARIANCE) / SAFE_LOGIT_VARIANCE, usual)
    wanted = typical_energy(dim, bits) / shortfall
    enough = next((more for more in range(bits, MAX_BITS + 1) if typical_energy(dim, more) <= wanted), None)
    more_rows = f"about {float(f'{rows * shortfall:.2g}'):,.0f} rows"
    advice = f"Try `bits={enough}`, or {more_rows}." if enough else f"More `bits` won't do: try {more_rows}."
    if task.options.rows_per_message > 1:
        advice += " A lower `rows_per_message` may do too."
    if task.design is None:
        advice += f" {SEPARATION_REMEDY}"
    return advice
