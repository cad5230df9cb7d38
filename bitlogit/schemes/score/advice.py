"""What would help a run of `score` that didn't settle."""

import math

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats
from bitlogit.protocol.limits import MAX_BITS
from bitlogit.schemes.score.levels import choose_levels
from bitlogit.schemes.score.objective import Objective

SAFE_LOGIT_VARIANCE = 0.4
SEPARATED_SPREAD = 5.0
"""A standard deviation of the logits at which most rows are all but certain."""
USUAL_LABEL_VARIANCE = 1 / 12
MOST_NAMES = 8
SEPARATION = "`scheme='pooled'` says whether the classes are separated, and `l2` is the remedy if so."


def remedy(objective: Objective, interim: Floats, variance: float) -> str:
    """More bits or rows, unless it is the rows themselves that stand in the way."""
    task, gram, outlying = objective.task, objective.gram, objective.outlying
    if task.design or task.options.unknown_law:
        return larger_budget(objective, variance)
    information = objective.rows.sum() * objective.interim_label_variance / objective.channel.inflation
    if outlying.any() and len(gram) < SAFE_LOGIT_VARIANCE * information:
        return outlying_remedy(objective, outlying)
    mean = gram[0] @ interim / math.sqrt(gram[0, 0]) if task.columns.intercept else 0
    if interim @ gram @ interim - mean**2 > SEPARATED_SPREAD**2:
        return f"Many rows' labels look certain, through separation or outlying values. {SEPARATION}"
    return f"{larger_budget(objective, variance)} {SEPARATION}"


def outlying_remedy(objective: Objective, columns: NDArray[np.bool_]) -> str:
    return (
        f"It hangs on outlying values of {listed(objective, columns)}, whose labels the messages don't pin "
        f"down. Cap or transform them, or use more `bits`. {SEPARATION}"
    )


def larger_budget(objective: Objective, variance: float) -> str:
    """The bits, or the rows, that would bring the logits' variance down to a safe one."""
    task, kept, channel = objective.task, objective.kept, objective.channel
    rows, bits = objective.rows.sum() or sum(task.sites.values()), task.options.budget.bits
    # An estimate that has run off overstates the variance, so the rows that this many bits need set a limit.
    usual = channel.inflation * len(kept) / rows / USUAL_LABEL_VARIANCE
    shortfall = min(max(variance, 1), max(usual, 1.6)) / SAFE_LOGIT_VARIANCE
    if own := channel.remedy(rows * shortfall):
        return own

    def energy(bits: int) -> float:
        return choose_levels(task.columns.factors, kept, bits)[1]

    ladder = sorted({min(round(bits * 2 ** (step / 4)), MAX_BITS) for step in range(1, 49)})
    wanted = energy(bits) / shortfall
    if 2 * wanted > len(kept):  # no budget is safe then, but one with little noise will probably do
        wanted = max(wanted, 1.05 * len(kept))
    enough = next((more for more in ladder if more > bits and energy(more) <= wanted < energy(bits)), None)
    more_rows = f"about {float(f'{rows * shortfall:.2g}'):,.0f} rows"
    advice = f"Try `bits={enough}`, or {more_rows}." if enough else f"More `bits` won't do: try {more_rows}."
    return advice + " A lower `rows_per_message` may do too." * (task.options.rows_per_message > 1)


def listed(objective: Objective, columns: NDArray[np.bool_]) -> str:
    names = [objective.task.columns.names[column] for column in objective.kept[columns]]
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more
