"""The law and the channel that `score` is given when the sites send nothing but messages."""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.source import Columns
from bitlogit.errors import InputError
from bitlogit.glm.roots import null_directions, root_of
from bitlogit.schemes.score.known_laws import DesignLaw
from bitlogit.schemes.score.learning.channel import LearningChannel
from bitlogit.schemes.score.learning.codes import LEAST_BITS
from bitlogit.schemes.score.learning.law import LearnedLaw
from bitlogit.schemes.score.learning.needs import MARGIN, least_rows, task_codes
from bitlogit.schemes.score.parts import Channel, FeatureLaw
from bitlogit.schemes.score.privacy import PrivateChannel
from bitlogit.schemes.task import Task

WIDENING = 1 / 8
"""The power of the rows by which a single rung rises. Under a wrong model, shortening rows moves the answer.
This makes that vanish with the noise, and costs the noise little."""


def parts(task: Task) -> tuple[FeatureLaw, Channel]:
    options, columns = task.options, task.columns
    if (
        options.quantiser
        or options.average
        or options.rows_per_message > 1
        or options.budget.bits < LEAST_BITS
    ):
        raise InputError(
            "With `schema`, `reference`, `unknown_law` or `epsilon`, each row sends its own message of "
            f"{LEAST_BITS} `bits` or more. "
            "Drop `quantiser`, `average` and `rows_per_message`, or raise `bits`."
        )
    if task.design:
        return DesignLaw(task.design, task.seed), PrivateChannel(task, task.design)
    codes, ridge = task_codes(task, options.budget.bits, options.epsilon), np.zeros(task.dim)
    ridge[[column for factor in columns.factors for column in factor]] = 1 / sum(task.rows.values())
    plenty = MARGIN * least_rows(codes)
    for code in (*codes.scores, *codes.hessian):
        if code.one_rung and not options.unknown_law:
            code.widening = max(sum(task.rows.values()) / plenty, 1) ** WIDENING
    gram = _even_gram(columns)
    redundant: list[int] = []
    if task.reference is not None:
        gram = task.reference.T.astype(float) @ task.reference / len(task.reference)
        redundant = list(null_directions(root_of(gram), 3e-6 * np.sqrt(np.diag(gram))))
        ridge[redundant] = 1
    channel = LearningChannel(task, codes, gram, ridge)
    return LearnedLaw(task, channel, tuple(redundant)), channel


def _even_gram(columns: Columns) -> Floats:
    """The mean of xxᵀ if the columns were independent, numbers standard, and levels equally common."""
    means, spread = np.zeros(len(columns.names)), np.eye(len(columns.names))
    for factor in columns.factors:
        share, block = 1 / (len(factor) + 1), slice(factor.start, factor.stop)
        means[block], spread[block, block] = share, share * (np.eye(len(factor)) - share)
    if columns.intercept:
        means[0], spread[0, 0] = 1, 0
    return spread + np.outer(means, means)
