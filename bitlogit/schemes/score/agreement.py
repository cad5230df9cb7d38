"""Whether the messages bear out the law of X that the coordinator used. If they don't, the answer is wrong.

Too little Hessian at the sites makes the estimate creep, and shows as a direction with too little energy.
Too much makes it swing, and shows as rounds that contradict each other.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.fit import Fit
from bitlogit.schemes.score.evidence import Round
from bitlogit.schemes.score.knowledge import DesignKnowledge, ReferenceKnowledge
from bitlogit.schemes.score.shapes import level_markers
from bitlogit.schemes.score.verdict import listed, widened
from bitlogit.schemes.task import Task

LEAST_SHARE = 0.2
"""Of the reference's Hessian in any direction. Below a half the error no longer falls as 1/n, but energy
stands for Hessian only as far as the model is true, and on real tables it can be three times less."""
ALLOWED_ROWS = 8.0
"""Curvature added to both sides for each level, since a rare one may by chance have had no surprising row."""
MOST_DISCORD = 3.0
"""The late rounds' chi-square, over what noise alone gives but one time in 10⁴."""
LATE_ROUNDS = 5
LEAST_SURPRISE, TELLING_MESSAGES = 0.35, 100
"""A design's model is true, so a round with this many messages can't have under this share of its energy."""


def design_trouble(
    design: DesignKnowledge, theta: Floats, rounds: Sequence[Round], messages: int
) -> str | None:
    """With a strong signal, the law at a poor estimate can be far from the true one."""
    if messages >= TELLING_MESSAGES and rounds[-1].surprise()[-1] < LEAST_SURPRISE:
        return "the classes are far better separated than it says"
    if _discordant_direction(rounds, design.drifts(rounds, theta), design.gram) is not None:
        return "its rounds contradict each other"
    return None


def hold_to_reference(task: Task, fit: Fit, reference: ReferenceKnowledge, rounds: Sequence[Round]) -> Fit:
    """The fit, failed if the sites' rows are plainly unlike the reference's, and with no false precision."""
    kept = np.delete(np.arange(task.dim), fit.redundant)
    names, gram = np.array(task.columns.names)[kept], reference.gram[np.ix_(kept, kept)]
    direction = _starved_direction(rounds[-1], reference.shapes.gaps[kept])
    if direction is None:
        direction = _discordant_direction(rounds, reference.drifts(rounds, fit.theta)[:, kept], gram)
    if direction is not None:
        sizes = np.abs(direction[1:]) * np.sqrt((np.diag(gram) - gram[0] ** 2).clip(0))[1:]
        culprits = listed(names[1:][sizes >= sizes.max(initial=0) / 2])
        failure = (
            f"The sites' rows are unlike the reference's, most of all in {culprits}, so the estimate can't "
            "be trusted. Use a reference that is drawn like the pooled rows, or none."
        )
        return replace(fit, failure=failure)
    # Nothing is known of a level that no message named, but for the prior.
    markers = level_markers(task.columns.factors, task.dim)
    unheard = markers[_heard_shares(rounds, markers[:, kept]) < 1e-4]
    return widened(fit, unheard.any(axis=0) * np.isin(np.arange(task.dim), kept).astype(float))


def _starved_direction(round_: Round, gaps: Floats) -> Floats | None:
    """A change of θ that the sites' rows feel far less than the reference's, if this round shows one."""
    recipe, surprise = round_.recipe, round_.surprise()
    whitening = np.linalg.inv(recipe.unwhitening).T
    for part in recipe.parts:
        moment = round_.products[part, part] / round_.rows
        identity, model = np.eye(len(moment)), float(recipe.signal[part].mean())
        energy = float((recipe.energy * surprise)[part].mean())
        if part.stop == recipe.whitening.named:  # these are exact but for a factor
            seen = moment * model / recipe.energy[part].mean()
            blur, least = 0.0, LEAST_SHARE
        else:
            # Noise adds the same in every direction. It also exaggerates differences, so it lowers the bar.
            model /= recipe.excess
            signal = float(recipe.excess * model * surprise[part].mean())
            seen = moment - (energy - signal) * identity
            blur = 4 * math.sqrt(len(moment) / round_.rows) * energy / model
            least = LEAST_SHARE * signal / energy
        marked = whitening[:, part] * gaps[:, None]
        allowance = ALLOWED_ROWS * energy / model / round_.rows * marked.T @ marked
        root = np.linalg.inv(np.linalg.cholesky(model * identity + allowance))
        shares, directions = np.linalg.eigh(root @ (seen + allowance) @ root.T)
        if shares[0] + blur < least:
            direction: Floats = whitening[:, part] @ root.T @ directions[:, 0]
            return direction
    return None


def _discordant_direction(rounds: Sequence[Round], drifts: Floats, gram: Floats) -> Floats | None:
    """Where the late rounds disagree with the answer, if they do. `drifts` is (rounds, kept)."""
    residuals = []
    for round_, drift in list(zip(rounds, drifts, strict=True))[-LATE_ROUNDS:]:
        recipe = round_.recipe
        residual = round_.score + round_.rows * drift
        spreads = np.sqrt(max(round_.rows, 1) * (recipe.noise + recipe.signal) * round_.surprise())
        residuals.append(
            (float((np.linalg.solve(recipe.unwhitening, residual) ** 2) @ spreads**-2), residual)
        )
    freedom = len(residuals) * len(gram)
    if sum(size for size, _ in residuals) < MOST_DISCORD * (freedom + 4 * math.sqrt(2 * freedom)):
        return None
    return np.linalg.solve(gram, max(residuals, key=lambda pair: pair[0])[1])


def _heard_shares(rounds: Sequence[Round], markers: Floats) -> Floats:
    """Each marker's decoded energy over what was expected. It is 0 for a level that no message named."""
    heard, expected = np.zeros(len(markers)), np.full(len(markers), 1e-300)
    for round_ in rounds:
        whitened = markers @ round_.recipe.unwhitening
        heard += ((whitened @ round_.products) * whitened).sum(axis=1)
        expected += round_.rows * whitened**2 @ round_.recipe.energy
    heard /= expected
    return heard
