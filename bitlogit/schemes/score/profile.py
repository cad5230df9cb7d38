"""Errors that hold where a coefficient rests on few rows: far values, or a rare level.

Two things then defeat the Hessian. The score stops rising once those rows are saturated, so noise that looks
small can hide a distant answer. Each coefficient is therefore moved along its profile, both ways, until the
score has risen by more than noise explains. And a far row with an unexpected label may have sent a message
that doesn't show it, so the error also covers as many such rows as could have been missed.
"""

import numpy as np
from numpy.typing import NDArray

from bitlogit.arrays import Floats, Integers
from bitlogit.schemes.score.objective import FAR_LOGITS, Objective

REACH = 5.0
"""The stated error is such that this many of it span the whole move."""
SAFE_RISE, SAFE_LEVEL_RISE = 4.0, 3.0
"""In standard deviations of the score's noise. A quadratic loss would rise by REACH. A number needs more
than a level, since no prior limits how far off its answer may be if noise passes for a rise."""
SAFE_CHANCE = 0.003
"""That more far rows were missed than REACH − 1 errors cover."""
PROBES, MOST_GROWTH = 5, 4.0
CERTAIN = 20.0
"""A move of so many logits takes a row's fitted probability to 0 or 1."""


def profile(objective: Objective, theta: Floats, inverse: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """For each column: the factor that its error must grow by, and how far a typical logit is in doubt.

    `inverse` inverts the objective's Hessian. Rows that are far in several columns lie on no coefficient's
    profile. And a profile moves the other rows too, whose rise would pass for the far rows' once those are
    saturated. So an outlying column's coefficient is also moved alone, as its row of the Hessian makes it.
    """
    hessian, outlying, dim = objective.hessian, objective.outlying, len(theta)
    contrasts = np.vstack([np.eye(dim), (hessian / np.diag(hessian)).T[outlying]])
    plain, slack = (np.einsum("ij,ij->i", contrasts @ each, contrasts) for each in (noise, inverse))
    if not (np.minimum(plain, slack) > 0).all():  # the Hessian is singular, to within rounding
        raise np.linalg.LinAlgError
    errors, flat = _errors(objective, theta, contrasts @ theta, contrasts @ inverse, np.sqrt(plain), slack)
    doubts = np.sqrt(np.abs(errors**2 - plain) / slack / (objective.weighted_rows * objective.label_variance))
    doubts[flat] = np.inf
    doubts[:dim][outlying] = np.maximum(doubts[:dim][outlying], doubts[dim:])
    return (errors / np.sqrt(plain))[:dim], doubts[:dim]


def widening(objective: Objective, factors: Floats, inverse: Floats, noise: Floats) -> Floats:
    """The covariance that grows the errors by these factors.

    If far rows have misplaced a coefficient, the others have followed it along its profile.
    """
    outlying = objective.outlying
    usual, extra = np.where(outlying, 1, factors), (factors**2 - 1) * np.diag(noise)
    profiles = (inverse / np.diag(inverse))[:, outlying]
    added: Floats = noise * (np.outer(usual, usual) - 1) + (profiles * extra[outlying]) @ profiles.T
    return added


def _errors(
    objective: Objective, theta: Floats, values: Floats, responses: Floats, errors: Floats, slack: Floats
) -> tuple[Floats, Integers]:
    """Of some contrasts c, widened; and those along which the score never rose enough.

    `responses` is inverse·c for each, and `slack` is c·inverse·c.
    """
    law, channel, weights, full = objective.law, objective.channel, objective.weights, objective.full(theta)
    profiles = responses / slack[:, None]
    held = (profiles @ (objective.prior + objective.penalty(objective.weighted_rows)) * profiles).sum(axis=1)
    directions = np.zeros((len(values), len(full)))
    directions[:, objective.kept] = profiles
    moves, unsure = REACH * errors, np.arange(len(values))
    probe = law.probe(full, channel.rounds, weights, steps := directions * moves[:, None])
    if probe is None:
        return errors, unsure[:0]

    extremes = probe.extremes / moves
    far_noise, chances = channel.far_noise(weights, steps, probe)
    missed = np.minimum(np.log(SAFE_CHANCE) / np.log(chances.clip(1e-300, 0.99)), probe.far_rows)
    # Such rows can pull a coefficient no further than to where it stops contradicting them.
    pulled = missed * (chances > 0) * extremes * slack / objective.inflation
    pulled = np.minimum(pulled, np.abs(values) + FAR_LOGITS / extremes)
    # But if they hold it where it is, the other rows may want it anywhere, so the profile must outweigh them.
    unseen, is_held = (pulled / (REACH - 1)) ** 2, np.abs(values) * extremes < FAR_LOGITS
    errors = np.sqrt(errors**2 + far_noise * (slack / moves) ** 2 + unseen * is_held)

    safe = np.full(len(values), SAFE_RISE)
    safe[np.flatnonzero(law.gaps[objective.kept])] = SAFE_LEVEL_RISE
    for number in range(1, PROBES + 1):
        slopes = probe.rises.min(axis=0) / moves[unsure] + (held * moves)[unsure]
        rises = slopes * (slack / errors)[unsure]
        is_flat = rises < safe[unsure]
        unsure, rises = unsure[is_flat], rises[is_flat]
        moves[unsure] *= REACH / np.maximum(rises, REACH / MOST_GROWTH)
        if not unsure.size or number == PROBES:
            break
        probe = law.probe(full, channel.rounds, weights, (directions * moves[:, None])[unsure]) or probe
    return np.sqrt(np.maximum(moves / REACH, errors) ** 2 + unseen * ~is_held), unsure


def separable(objective: Objective, theta: Floats) -> NDArray[np.bool_]:
    """The columns that rest on a level whose rows may all have one label, for all that the messages say.

    Along a level the score can rise by no more than its count of one label. If noise could explain that
    count, only the prior bounds the coefficient on that side, however ordinary its estimate looks.
    """
    rounds, weights, levels = objective.channel.rounds, objective.weights, _indicators(objective)
    noise = sum(weight**2 * round_.noise for weight, round_ in zip(weights, rounds, strict=True))
    needed = SAFE_LEVEL_RISE * np.sqrt((levels @ noise * levels).sum(axis=1).clip(0))
    # Σ p(1 − p) is under both counts, so most levels need no question.
    unsure = (
        objective.weighted_rows * (levels @ objective.full(objective.hessian) * levels).sum(axis=1) < needed
    )
    levels, needed, probe = levels[unsure], needed[unsure], None
    if unsure.any() and not objective.task.options.l2:
        probe = objective.law.probe(objective.full(theta), rounds, weights, CERTAIN * levels)
    if probe is None:
        return np.zeros(len(theta), bool)
    pull = levels @ objective.full(objective.prior @ theta)  # events that the prior keeps out of the fit
    counts = np.minimum(probe.rises[0] / CERTAIN - pull, probe.rises[1] / CERTAIN + pull)
    columns: NDArray[np.bool_] = levels[counts < needed].any(axis=0)[objective.kept]
    return columns


def _indicators(objective: Objective) -> Floats:
    """(levels, dim): sums of columns that are 1 at a level's rows and 0 elsewhere, baselines included.

    A number whose two values include 0 counts as a text column.
    """
    columns, gaps, kept = objective.task.columns, objective.law.gaps, objective.kept
    dummies = kept[gaps[kept] > 0]
    own, groups = np.eye(len(gaps))[dummies] / gaps[dummies, None], np.arange(len(gaps))
    for factor in columns.factors:
        groups[factor.start : factor.stop] = factor.start
    baselines = np.eye(1, len(gaps)) - np.equal.outer(sorted(set(groups[dummies])), groups[dummies]) @ own
    return np.vstack([own, baselines]) if columns.intercept else own
