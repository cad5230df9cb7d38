"""The coordinator's half of `pooled`, from the first look at the columns to the verdict."""

import contextlib
import math

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.hessian import mean_hessian, prefix_spans
from bitlogit.schemes.pooled.search import LAST_STEP, ROUGH, Search
from bitlogit.schemes.pooled.separation import Separation
from bitlogit.schemes.pooled.sums import Objective, SiteLostError
from bitlogit.schemes.redundancy import FirstLook, cheap_rows, first_look
from bitlogit.schemes.task import Task

MOST_ROUNDS = 150
WARM_ROUNDS = 15
WARM_PRIOR = 1 / 2.5**2
"""A weak prior on each coefficient, since a prefix of the rows may be separated where the whole is not."""
WARM_PRECISION = 0.005
ALL_RIGHT_LOSS = 0.5
"""A row that is classified wrongly costs at least ln 2, so a total below this proves complete separation."""


def estimate(task: Task) -> Fit:
    while True:  # each pass has fewer sites than the last
        with contextlib.suppress(SiteLostError):
            return _estimate(task)


def _estimate(task: Task) -> Fit:
    look = first_look(task, ROUGH)
    rows = task.sites
    objective = Objective(task, {site: range(count) for site, count in rows.items()}, task.columns.penalty)
    theta, hessian, error = _warm_start(task, look, objective.rows)
    search = Search(objective, theta, hessian * objective.rows, look.redundant, error)
    farthest, done = search.decrement, 0.0
    while not search.settled and search.rounds < MOST_ROUNDS:
        if search.here.loss < ALL_RIGHT_LOSS and not objective.penalty.any():
            return _separated(task, search, Separation.of_all_rows(search.theta))
        search.advance()
        left = math.log1p(search.decrement / LAST_STEP) / math.log1p(farthest / LAST_STEP + 1)
        done = 1.0 if search.settled else max(done, 0.9 * (1 - left))
        task.report(search.theta, done)
    if not search.settled:
        failure = f"The fit didn't settle in {MOST_ROUNDS} rounds. Look for extreme values, or pass `l2`."
        return Fit(search.theta, rows, redundant=look.redundant, failure=failure)
    if search.null:
        return _separated(task, search, Separation.of_some_rows(search.theta, search.null))
    return Fit(search.theta, rows, search.model.inverse, redundant=look.redundant)


def _warm_start(task: Task, look: FirstLook, rows: int) -> tuple[Floats, Floats, float]:
    """θ, the mean Hessian there, and its rough distance from the optimum in standard errors.

    A large table's first steps are taken on a prefix of its rows.
    """
    theta, spans = np.zeros(task.dim), prefix_spans(task.sites, cheap_rows(task.dim))
    share = sum(map(len, spans.values())) / rows
    if share == 1:
        return theta, look.hessian, 0.1 * math.sqrt(rows)
    prefix = Objective(task, spans, share * task.columns.penalty + WARM_PRIOR)
    search = Search(prefix, theta, look.hessian * prefix.rows, look.redundant, 0.1 * math.sqrt(prefix.rows))
    # The prefix's optimum is √dim of its standard errors from the whole table's, so nearer is no better.
    while search.decrement > math.sqrt(task.dim) and search.rounds < WARM_ROUNDS:
        search.advance(to_finish=False)
    theta = search.theta + search.next_step()
    hessian, answered = mean_hessian(task, search.query(theta, WARM_PRECISION), spans)
    prefix.require_all(answered)
    # The prefix may lack a rare level. The prior's Hessian keeps every column in play.
    return (
        theta,
        hessian + WARM_PRIOR / rows * np.eye(task.dim),
        math.sqrt(task.dim / share) / 100,
    )


def _separated(task: Task, search: Search, separation: Separation) -> Fit:
    return Fit(
        separation.drawn_back(search.theta),
        task.sites,
        redundant=search.redundant,
        failure=separation.explain(task.columns),
        details={"separated": separation.names(task.columns)},
    )
