"""The coordinator's half of `pooled`, from the first look at the columns to the verdict."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from bitlogit.errors import InputError
from bitlogit.glm.inference import covariance
from bitlogit.glm.roots import add_roots
from bitlogit.schemes.first_look import FirstLook, first_look, prefix_spans
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.pooled import robust
from bitlogit.schemes.pooled.likelihood import Totals, ask_totals, fit_constant
from bitlogit.schemes.pooled.objective import FirthObjective, Objective, SiteLostError
from bitlogit.schemes.pooled.queries import Derivatives
from bitlogit.schemes.pooled.search import ROUGH, Scale, Search, Start
from bitlogit.schemes.pooled.separation import with_free_columns
from bitlogit.schemes.pooled.site_fits import site_fits
from bitlogit.schemes.pooled.thrift import gradient_exponents, ridge_for
from bitlogit.schemes.task import Task

TOLERANCE = 0.01
"""What the search achieves unasked, in standard errors."""
MOST_ROUNDS = 300
AT_REST = 1e-5
"""A penalised optimum needs no proof that it exists, and under a minute penalty rounding can prevent one."""
LAST_STEP = 0.3
"""In standard errors. The fine Hessian and the shift put an error of about 1% in a step, so this is safe."""
FIRTH_LAST_STEP = 0.001
"""Steps towards Firth's fit use only a likeness of its Hessian, so each leaves a fair share of itself."""
NARROW_MODEL = 24
"""With fewer coefficients, each takes more of the rounding, and finer sums cost only a few bytes."""
WARM_ROUNDS = 15
WARM_PRIOR = 1 / 2.5**2
"""A weak prior on each coefficient, since a prefix of the rows may be separated where the whole is not."""
WARM_PRECISION = 0.005


def estimate(task: Task) -> Fit:
    while True:  # each pass has fewer sites than the last
        with contextlib.suppress(SiteLostError):
            return _estimate(task)


def _estimate(task: Task) -> Fit:
    rows, look = task.sites, first_look(task, ROUGH)
    if not len(look.kept):
        raise InputError("Every column of the model is zero in all the rows, so there is nothing to fit.")
    kind = FirthObjective if task.options.firth else Objective
    objective = kind(task, task.everyone, task.columns.penalty, look.redundant)
    # Drawn rows have no weights, offsets or intercept, and each pass over them draws them all again.
    is_drawn, count = task.design is not None, objective.rows
    totals = Totals(count / 2, count / 2, count) if is_drawn else ask_totals(objective)
    constant, null_loss = fit_constant(objective, totals)
    scale = _scale(objective, look, totals)
    search = Search(objective, _start(objective, look, scale, totals, constant), scale)
    farthest, done = search.here.evaluation.decrement, 0.0
    while search.optimum is None and search.rounds < MOST_ROUNDS:
        search.advance()
        left = math.log1p(search.here.evaluation.decrement / LAST_STEP) / math.log1p(farthest / LAST_STEP + 1)
        done = max(done, 0.9 * (1 - left)) if search.optimum is None else 1.0
        task.report(search.here.theta if search.optimum is None else search.optimum, done)
    if search.optimum is None and objective.penalty.any() and search.here.evaluation.decrement < AT_REST:
        search.optimum = search.here.theta
    if search.optimum is None:
        failure = f"The fit didn't settle in {MOST_ROUNDS} rounds. Look for extreme values, or pass `l2`."
        return Fit(search.here.theta, rows, redundant=look.redundant, failure=failure)
    fit = _conclude(search, totals)
    if (tolerance := float(task.options.parameters.get("tolerance", TOLERANCE))) < TOLERANCE:
        fit = replace(fit, theta=search.polished(tolerance))
    if search.here.null:
        fit = with_free_columns(fit, objective, search.here)
    elif len(rows) > 1 and not is_drawn:
        fits, stepped = site_fits(objective, search.here)
        fit = replace(fit, site_fits=fits, details={"one_step_sites": stepped})
    return fit if is_drawn else replace(fit, null_log_likelihood=totals.orders - null_loss)


def _scale(objective: Objective, look: FirstLook, totals: Totals) -> Scale:
    """A move is measured along each whitened column, in root mean square, and at each level.

    Under weights that average less than 1, a standard error of the model's is too long a yardstick.
    """
    task, mean_weight = objective.task, totals.weight / objective.rows
    dummies = np.eye(task.dim)[[column for factor in task.columns.factors for column in factor]]
    is_robust = task.options.robust or totals.has_clusters
    strictness = (robust.STRICTNESS if is_robust else 1) * min(mean_weight, 1) ** 0.5
    strictness *= min(task.dim / NARROW_MODEL, 1)
    metric = np.concatenate([2 * look.root / math.sqrt(mean_weight), dummies])
    last_step = (FIRTH_LAST_STEP if task.options.firth else LAST_STEP) * strictness
    return Scale(metric, 2 * look.root * math.sqrt(objective.rows), max(strictness, 1e-3), last_step)


def _start(objective: Objective, look: FirstLook, scale: Scale, totals: Totals, constant: float) -> Start:
    """From the model with only a constant; or, on a large table, from the fit of a prefix of its rows."""
    task, theta = objective.task, np.zeros(objective.task.dim)
    variance = 0.25
    if task.columns.intercept:
        theta[0], variance = constant, 1 / (2 + 2 * math.cosh(totals.logit))

    def cold(objective: Objective) -> Start:
        root = 2 * look.root * math.sqrt(variance * objective.rows)
        if objective.penalty.any():
            root = add_roots(root, np.diag(np.sqrt(objective.penalty)))
        return Start(theta, root, error=0.05 * math.sqrt(objective.rows), rate=0.1, is_rough=True)

    spans = prefix_spans(task)
    share = sum(map(len, spans.values())) / objective.rows
    if share == 1:
        return cold(objective)
    prior = WARM_PRIOR * totals.weight / objective.rows
    prefix = Objective(task, spans, share * objective.penalty + prior, look.redundant)
    search = Search(prefix, cold(prefix), scale)
    # The prefix's optimum is √dim of its standard errors from the whole table's, so nearer is no better.
    while search.here.evaluation.decrement > math.sqrt(task.dim) and search.rounds < WARM_ROUNDS:
        search.advance(to_finish=False)
    here = search.here.evaluation
    theta = search.here.theta + search.region.step(here).move
    query = Derivatives(theta, WARM_PRECISION, ridge_for(here, WARM_PRECISION), gradient_exponents(here))
    root = prefix.at(query, here).evaluation.root
    return Start(
        theta, root / math.sqrt(share), error=math.sqrt(task.dim / share) / 100, rate=0.02, is_rough=False
    )


def _conclude(search: Search, totals: Totals) -> Fit:
    objective, point, theta = search.objective, search.here, search.optimum
    task, here = objective.task, point.information
    assert theta is not None
    warnings: tuple[str, ...] = ()
    if task.options.robust or totals.has_clusters:
        errors, warnings = robust.robust_covariance(objective, theta, here, bool(totals.has_clusters))
    else:
        errors = covariance(here.root, here.frozen)
    parts, move = point.parts.values(), theta - point.theta
    # The plain loss after the last step, to second order.
    bend = float(np.sum((here.root @ move) ** 2) - objective.penalty @ move**2)
    loss = sum(part.loss + float(part.gradient @ move) for part in parts) + bend / 2
    return Fit(
        theta,
        {site: len(span) for site, span in objective.spans.items()},
        errors,
        redundant=objective.redundant,
        warnings=warnings,
        log_likelihood=totals.orders - loss,
        deviance=2 * (loss - totals.saturated_loss),
        observations=totals.observations,
    )
