"""How many rows, bits or ε a fit from messages needs."""

from collections.abc import Callable

from bitlogit.protocol.limits import MAX_EPSILON
from bitlogit.schemes.score.learning.codes import Codes, choose_codes
from bitlogit.schemes.task import Task

MOST_ERROR = 0.3
"""The relative error of the Hessian's eigenvalues, beyond which intervals stop covering."""
MOST_HESSIAN_SHARE = 0.6
MARGIN = 4
"""Rows that do, over those that would with a perfect start and no heavy tails."""
WIDTHS = (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


def least_rows(codes: Codes) -> float:
    """With fewer, the Hessian's error or the logits' would be too large even from a perfect start."""
    hessian = codes.hessian_noise() / codes.dim / MOST_ERROR**2 / MOST_HESSIAN_SHARE
    return max(hessian, codes.score_noise() / codes.scores[0].curvature / (1 - MOST_HESSIAN_SHARE))


def task_codes(task: Task, bits: int, epsilon: float | None) -> Codes:
    factors = task.columns.factors if task.columns.intercept else ()
    return choose_codes(task.dim, factors, bits, epsilon, task.options.unknown_law)


def advice(task: Task, rows: float, cost: Callable[[Codes], float]) -> str:
    """`rows` would do with the task's own budget, and the rows that another needs go as its `cost`."""
    budget = task.options.budget
    affordable = cost(task_codes(task, budget.bits, budget.epsilon)) * sum(task.rows.values()) / rows
    trials: list[tuple[int, float | None]]
    if budget.epsilon is None:
        name, trials = "bits", [(bits, None) for bits in WIDTHS if bits > budget.bits]
    else:
        name = "epsilon"
        trials = [
            (budget.bits, more)
            for step in (1.5, 2, 3, 4, 6, 8)
            if (more := budget.epsilon * step) <= MAX_EPSILON
        ]
    enough = next((trial for trial in trials if cost(task_codes(task, *trial)) <= affordable), None)
    more_rows = f"about {float(f'{rows:.2g}'):,.0f} rows"
    if enough is None:
        return f"No `{name}` would do alone: try {more_rows}, or fewer columns."
    return f"Try `{name}={enough[1] or enough[0]:g}`, or {more_rows}."
