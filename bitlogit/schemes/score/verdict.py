"""Whether a run of `score` settled, how far each estimate can be trusted, and what would help."""

import math

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.glm.newton import Solution
from bitlogit.glm.roots import invert, root_of
from bitlogit.protocol.limits import MAX_BITS
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.score.levels import choose_levels
from bitlogit.schemes.score.objective import Objective
from bitlogit.schemes.score.priors import LEVEL_SPREAD
from bitlogit.schemes.score.profile import profile_errors

MOST_LOGIT_VARIANCE = 1.0
"""Once a typical row's fitted logit is this uncertain, the Hessian at the estimate says little."""
SAFE_LOGIT_VARIANCE = 0.4
LEAST_MESSAGES = 15
"""For each unit of quantisation noise in a coordinate."""
MOST_COLUMN_NOISE = LEVEL_SPREAD / 2
"""In logits. Beyond it an estimate owes much to the prior."""
MOST_DOUBT = 0.3
"""In a typical row's logit. A number that its far rows leave more in doubt would take the others with it."""
MOST_GRAM = 10.0
"""Saturated rows count for a direction's variance only up to this many times those in the Hessian."""
SEPARATED_SPREAD = 5.0
"""A standard deviation of the logits at which most rows are all but certain."""
MOST_DISCORD = 2.0
"""The chi-square of early rounds against late, over what noise alone gives but one time in 10⁴."""
MOST_NAMES = 8
SEPARATION_REMEDY = "`scheme='pooled'` says whether the classes are separated, and `l2` is the remedy if so."


def hopeless(objective: Objective) -> Fit | None:
    """A failure before any row has spoken, if even the most informative labels would leave it unsettled.

    An experiment runs all the same, since its error is what is wanted.
    """
    task = objective.task
    rows = sum(task.sites.values()) / objective.inflation
    information = rows * objective.gram / 4 + objective.prior + objective.penalty(rows)
    variance = float(np.trace(np.linalg.solve(information, objective.gram)))
    too_few = sum(task.sites.values()) < objective.channel.least_rows
    if task.design or task.options.unknown_law or not (too_few or variance > MOST_LOGIT_VARIANCE):
        return None
    cause = f"a row's logit would be uncertain by ±{variance**0.5:.2g} at best"
    failure = (
        f"The estimate can't settle: with {len(objective.kept):,} coefficients, "
        f"{'the messages would be too few' if too_few else cause}, so no row was asked. "
        f"{_more(objective, 2 * variance)}"
    )
    return Fit(np.zeros(task.dim), task.sites, redundant=objective.law.redundant, failure=failure)


def judge(objective: Objective, solution: Solution, interim: Floats) -> Fit:
    """The fit, with its covariance, its failure and its warnings."""
    task, theta, root = objective.task, solution.theta, solution.evaluation.inverse
    assert root is not None
    inverse, gaps = root @ root.T, objective.law.gaps[objective.kept]
    names = np.array(task.columns.names)[objective.kept]
    is_slope = objective.kept >= task.columns.intercept  # the intercept is vague only because some column is
    noise, sampling = objective.covariances(theta, inverse)
    variance = _logit_variance(objective, noise + sampling)
    cause = _cause(objective, solution, variance)
    failure = objective.law.trouble(objective.full(theta), objective.channel.rounds)
    if cause and not failure:
        failure = f"The estimate didn't settle: {cause}. {_remedy(objective, interim, variance)}"
    failure = failure or _discord(objective, theta)

    if not failure:
        # A population's correction leaves the rows' sampling error in the score too.
        tested = noise if objective.law.own_rows else noise + sampling
        plain = np.sqrt(np.diag(tested))
        errors = profile_errors(objective, theta, inverse, plain)
        noise = noise + tested * (np.outer(errors / plain, errors / plain) - 1)
        doubts = (
            (errors**2 - plain**2) / np.diag(inverse) / objective.weighted_rows / objective.label_variance
        )
        if (outlying := is_slope & (gaps == 0) & (doubts > MOST_DOUBT**2)).any():
            failure = (
                f"The estimate didn't settle: it hangs on outlying values of {listed(names[outlying])}, "
                f"whose labels the messages don't pin down. Cap or transform them. {SEPARATION_REMEDY}"
            )
    spreads = np.sqrt(np.diag(noise + sampling if failure else noise))
    # Outliers can make a number's spread, and so its coefficient, large but well known.
    vague = np.where(gaps > 0, gaps, np.abs(theta) < 4 * spreads) * spreads > MOST_COLUMN_NOISE
    vague = is_slope & (vague | (gaps**2 * np.diag(noise + sampling) > 0.6 * LEVEL_SPREAD**2))
    warning = (
        f"The bits can't identify {listed(names[vague])}: too rare, too like other columns, or separated. "
        "Don't rely on those estimates. More `bits` may help, and `scheme='pooled'` tells which it is."
    )
    return Fit(
        objective.full(theta),
        _heard(objective),
        objective.full(noise + sampling),
        objective.full(noise),
        objective.law.redundant,
        failure,
        (warning,) if vague.any() else (),
        {
            "rounds": len(objective.weights),
            "variance_inflation": objective.inflation,
            "logit_variance": variance,
            "unidentified": names[vague].tolist(),
        },
    )


def listed(names: NDArray[np.str_]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more


def _logit_variance(objective: Objective, covariance: Floats) -> float:
    """The mean of xᵀ·covariance·x. Where `profile_errors` sees to the far rows, it is of the others."""
    if not objective.law.own_rows:
        return float(np.vdot(covariance, objective.gram))
    root = root_of(objective.hessian / objective.label_variance)
    sizes, axes = np.linalg.eigh(invert(root).T @ objective.gram @ invert(root))
    return float((axes.T @ root @ covariance * (axes.T @ root)).sum(axis=1) @ sizes.clip(0, MOST_GRAM))


def _heard(objective: Objective) -> dict[int, int]:
    task = objective.task
    return dict.fromkeys(task.sites, round(objective.rows.sum())) if task.ended else task.sites


def _cause(objective: Objective, solution: Solution, variance: float) -> str | None:
    # A message's noise is in proportion to the error that it reports, so few of them can't settle.
    messages = objective.rows.sum() / objective.task.options.rows_per_message
    if messages < max(LEAST_MESSAGES * (objective.channel.inflation - 1), 1):
        return "there were too few messages"
    if not variance <= MOST_LOGIT_VARIANCE:
        return f"a row's logit is uncertain by ±{variance**0.5:.2g}"
    return None if solution.converged else "it kept moving"


def _discord(objective: Objective, theta: Floats) -> str | None:
    """Rounds that are drawn alike, from the law that was assumed, agree with the answer to within noise."""
    law, rounds, full = objective.law, objective.channel.rounds, objective.full(theta)
    if law.own_rows:
        return None
    weights, one = objective.weights, np.ones(1)
    residuals = [objective.part(each.score - law.correction(full, [each], one)) for each in rounds]
    covariance = np.tensordot(weights**2, [each.covariance for each in rounds], 1)
    covariance = objective.part(covariance + law.error(full, rounds, weights))
    sums, shares = np.cumsum(weights[:, None] * residuals, axis=0), np.cumsum(weights * objective.rows)
    shares /= shares[-1]
    splits = (shares > 0.05) & (shares < 0.95)
    contrasts = (sums - np.outer(shares, sums[-1]))[splits].T / np.sqrt(shares * (1 - shares))[splits]
    chi_square = (contrasts * np.linalg.solve(covariance, contrasts)).sum(axis=0).max(initial=0)
    if chi_square < MOST_DISCORD * (len(theta) + 4 * math.sqrt(2 * len(theta)) + 8):
        return None
    if objective.task.design:
        return f"The estimate didn't settle: its rounds contradict each other. {_more(objective, 0)}"
    return (
        "The estimate didn't settle: the rows that came early are unlike those that came late. "
        "Have the devices send at random times."
    )


def _remedy(objective: Objective, interim: Floats, variance: float) -> str:
    task, gram = objective.task, objective.gram
    if task.design:
        return _more(objective, variance)
    mean = gram[0] @ interim / math.sqrt(gram[0, 0]) if task.columns.intercept else 0
    if interim @ gram @ interim - mean**2 > SEPARATED_SPREAD**2:
        return f"Some rows' labels look certain, through separation or outlying values. {SEPARATION_REMEDY}"
    return f"{_more(objective, variance)} {SEPARATION_REMEDY}"


def _more(objective: Objective, variance: float) -> str:
    """The bits, or the rows, that would bring the logits' variance down to a safe one."""
    task, kept, rows = (
        objective.task,
        objective.kept,
        objective.rows.sum() or sum(objective.task.sites.values()),
    )
    bits, energy = task.options.budget.bits, objective.channel.inflation * len(kept)
    # An estimate that has run off overstates the variance, so the rows that this many bits need set a limit.
    shortfall = min(max(variance, MOST_LOGIT_VARIANCE) / SAFE_LOGIT_VARIANCE, max(30 * energy / rows, 4))
    if remedy := objective.channel.remedy(rows * shortfall):
        return remedy
    wanted = choose_levels(task.columns.factors, kept, bits)[1] / shortfall
    ladder = sorted({min(round(bits * 2 ** (step / 4)), MAX_BITS) for step in range(1, 49)})
    enough = next((k for k in ladder if choose_levels(task.columns.factors, kept, k)[1] <= wanted), None)
    more_rows = f"about {float(f'{rows * shortfall:.2g}'):,.0f} rows"
    advice = f"Try `bits={enough}`, or {more_rows}." if enough else f"More `bits` won't do: try {more_rows}."
    return advice + " A lower `rows_per_message` may do too." * (task.options.rows_per_message > 1)
