"""Whether a run of `score` settled, and which of its estimates can't be relied on."""

import math

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.glm.newton import Solution
from bitlogit.glm.roots import column_norms, invert, root_of
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.score.advice import larger_budget, listed, outlying_remedy, remedy
from bitlogit.schemes.score.arrival import with_arrival
from bitlogit.schemes.score.objective import Objective
from bitlogit.schemes.score.priors import LEVEL_SPREAD
from bitlogit.schemes.score.profile import profile, separable, widening

MOST_LOGIT_VARIANCE = 1.3
"""Once a typical row's fitted logit is this uncertain, the Hessian at the estimate says little."""
HOPELESS_VARIANCE, HOPELESS_NOISE = 1.0, 0.4
"""The same with every label a coin flip, and quantising's part in that. Real tables end at three or more
times this variance, and with a signal so weak that they don't, such noise would drown it."""
MOST_GRAM = 10.0
"""Saturated rows count for a direction's variance only up to this many times those in the Hessian."""
MOST_DOUBT = 0.3
"""In a typical row's logit. A number that its far rows leave more in doubt would take the others with it.
Where there are none, the profile is only less steep than the Hessian says, and the limit is 1."""
LEAST_REMAINDER = 2e-6
"""The share of a column's length that earlier ones must leave, since rows are whitened in float32."""
LEAST_MESSAGES = 15
"""For each unit of quantisation noise in a coordinate."""
LEAST_ENERGY = 0.8
"""Of the last round's scores, as a share of what the estimate implies. No θ gives less than the true one."""
MOST_DISCORD, LATE_ROUNDS = 2.0, 5
"""The late rounds' chi-square, over what noise alone gives but one time in 10⁴."""


def hopeless(objective: Objective) -> Fit | None:
    """A failure before any row has spoken, if even the most informative labels would leave it unsettled.

    An experiment runs all the same, since its error is what is wanted.
    """
    task, gram, count = objective.task, objective.gram, sum(objective.task.sites.values())
    if task.design or task.options.unknown_law:
        return None
    rows = count / objective.inflation
    information = rows * gram / 4 + objective.penalty(rows)
    root, inverse = root_of(information), invert(root_of(information + objective.prior))
    variance = float(np.vdot(inverse, gram @ inverse))
    size = f"with {len(gram):,} coefficients"
    is_uncertain = variance > HOPELESS_VARIANCE or variance * objective.noise_share > HOPELESS_NOISE
    if is_uncertain or count < objective.channel.least_rows:
        cause = f"{size}, the messages would be too few"
        if is_uncertain:
            cause = f"{size}, a row's logit would be uncertain by ±{variance**0.5:.2g} at best"
        advice = larger_budget(objective, 3 * variance)
    elif (spanned := np.diag(root) < LEAST_REMAINDER * column_norms(root)).any():
        cause = f"earlier columns all but determine {listed(objective, spanned)}"
        advice = "Take differences, centre powers or mend far values; or use `scheme='pooled'`, which copes."
    else:
        return None
    failure = f"The estimate can't settle: {cause}, so no row was asked. {advice}"
    return Fit(np.zeros(task.dim), task.sites, redundant=objective.law.redundant, failure=failure)


def judge(objective: Objective, solution: Solution, interim: Floats) -> Fit:
    """The fit, with its covariance, its failure and its warnings."""
    theta, root = solution.theta, invert(solution.evaluation.root)
    inverse = root @ root.T
    noise, sampling = objective.covariances(theta, inverse)
    variance = _logit_variance(objective, noise + sampling)
    failure = objective.law.trouble(objective.full(theta), objective.channel.rounds)
    if not failure and (cause := _cause(objective, solution, variance)):
        failure = f"The estimate didn't settle: {cause}. {remedy(objective, interim, variance)}"
    if objective.task.transport.sizes:  # a fleet, whose rows come in an order of their own
        failure = with_arrival(objective, theta, failure)
    else:
        failure = failure or _discord(objective, theta) or _too_short(objective)
    if not failure:
        # A population's correction leaves the rows' sampling error in the score too.
        tested = noise if objective.law.own_rows else noise + sampling
        factors, doubts = profile(objective, theta, inverse, tested)
        noise = noise + widening(objective, factors, inverse, tested)
        failure = _unbounded(objective, doubts)

    vague = np.zeros(len(theta), bool) if failure else _unidentified(objective, theta, noise, sampling)
    warning = (
        f"The bits can't identify {listed(objective, vague)}: too rare, too like other columns, or "
        "separated. Don't rely on those estimates. More `bits` may help, and `scheme='pooled'` tells which."
    )
    return Fit(
        objective.full(theta),
        _heard(objective),
        covariance=objective.full(noise + sampling),
        noise_covariance=objective.full(noise),
        redundant=objective.law.redundant,
        failure=failure,
        warnings=(warning,) if vague.any() else (),
        details={
            "rounds": len(objective.weights),
            "variance_inflation": objective.inflation,
            "logit_variance": variance,
            "unidentified": [objective.task.columns.names[column] for column in objective.kept[vague]],
        },
    )


def _unbounded(objective: Objective, doubts: Floats) -> str | None:
    task, kept = objective.task, objective.kept
    is_number = (objective.law.gaps[kept] == 0) & (kept >= task.columns.intercept)
    columns = is_number & (doubts > np.where(objective.outlying, MOST_DOUBT, 1))
    if not columns.any():
        return None
    if task.design:
        return (
            f"The estimate didn't settle: the messages don't bound {listed(objective, columns)}, since the "
            "classes are all but separated. Try a weaker `signal`, or more `rows`."
        )
    return f"The estimate didn't settle. {outlying_remedy(objective, columns)}"


def _unidentified(objective: Objective, theta: Floats, noise: Floats, sampling: Floats) -> NDArray[np.bool_]:
    """Coefficients that owe much to the prior or to the noise. The intercept does so only through them."""
    gaps, errors = objective.law.gaps[objective.kept], np.sqrt(np.diag(noise).clip(0))
    # Outliers can make a number's spread, and so its coefficient, large but well known.
    is_noisy = np.where(gaps > 0, gaps, np.abs(theta) < 4 * errors) * errors > LEVEL_SPREAD / 2
    is_prior = gaps**2 * np.diag(noise + sampling) > 0.6 * LEVEL_SPREAD**2
    vague: NDArray[np.bool_] = is_noisy | is_prior | separable(objective, theta)
    return vague & (objective.kept >= objective.task.columns.intercept)


def _logit_variance(objective: Objective, covariance: Floats) -> float:
    """The mean of xᵀ·covariance·x. Where `profile` sees to the far rows, it is of the others."""
    if not objective.law.own_rows:
        return float(np.vdot(covariance, objective.gram))
    root = root_of(objective.hessian / objective.label_variance)
    sizes, axes = np.linalg.eigh(invert(root).T @ objective.gram @ invert(root))
    return float((axes.T @ root @ covariance * (axes.T @ root)).sum(axis=1) @ sizes.clip(0, MOST_GRAM))


def broken_down(objective: Objective) -> Fit:
    """The failure of a run whose Hessian has ceased to be finite and regular."""
    failure = f"The estimate didn't settle: its Hessian became singular. {larger_budget(objective, math.inf)}"
    return Fit(
        np.zeros(objective.task.dim), _heard(objective), redundant=objective.law.redundant, failure=failure
    )


def _heard(objective: Objective) -> dict[int, int]:
    task = objective.task
    return (
        dict.fromkeys(task.sites, round(objective.rows.sum()) + objective.channel.other_rows)
        if task.ended
        else task.sites
    )


def _cause(objective: Objective, solution: Solution, variance: float) -> str | None:
    # A message's noise is in proportion to the error that it reports, so few of them can't settle.
    messages = objective.rows.sum() / objective.task.options.rows_per_message
    if messages < max(LEAST_MESSAGES * (objective.channel.inflation - 1), 1):
        return "there were too few messages"
    if not variance <= MOST_LOGIT_VARIANCE:
        return f"a row's logit is uncertain by ±{variance**0.5:.2g}"
    return None if solution.converged else "it kept moving"


def _discord(objective: Objective, theta: Floats) -> str | None:
    """Rounds that are drawn from the law that was assumed agree with the answer, to within their noise."""
    if objective.law.own_rows:
        return None
    late = [round_ for round_ in objective.channel.rounds[-LATE_ROUNDS:] if round_.rows]
    chi_square, one = 0.0, np.ones(1)
    for round_ in late:
        residual = objective.part(
            round_.score - objective.law.correction(objective.full(theta), [round_], one)
        )
        covariance = objective.part(round_.covariance) + objective.law_error(theta, [round_], one)
        chi_square += float(residual @ np.linalg.solve(covariance, residual))
    freedom = len(late) * len(theta)
    if chi_square <= MOST_DISCORD * (freedom + 4 * math.sqrt(2 * freedom)):
        return None
    return f"The estimate didn't settle: its rounds contradict each other. {larger_budget(objective, 0)}"


def _too_short(objective: Objective) -> str | None:
    """A law that follows the estimate can agree with a θ that is far too short, in all but the energy."""
    last = objective.channel.rounds[-1]
    if not (objective.law.follows_theta and last.rows) or objective.task.options.epsilon:  # noise hides it
        return None
    allowance = 1 + 4 / math.sqrt(last.rows / objective.task.options.rows_per_message)
    if objective.sampling_size(last) * objective.channel.excess * allowance >= LEAST_ENERGY:
        return None
    return (
        "The estimate didn't settle: the classes are further apart than it has found. Try a weaker `signal`."
    )
