"""Errors that hold where a coefficient rests on few rows: far values, or a rare level.

Two things then defeat the Hessian. The score stops rising once those rows are saturated, so noise that looks
small can hide a distant answer. Each coefficient is therefore moved along its profile, both ways, until the
score has risen by more than noise explains. And a far row with an unexpected label may have sent a message
that doesn't show it, so the error also covers as many such rows as could have been missed.
"""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.objective import FAR_LOGITS, Objective

REACH = 5.0
"""The stated error is such that this many of it span the whole move."""
SAFE_RISE = 3.0
"""In standard deviations of the score's noise. A quadratic loss would rise by REACH."""
SAFE_CHANCE = 0.003
"""That more far rows were missed than REACH − 1 errors cover."""
PROBES, MOST_GROWTH = 5, 4.0


def profile(objective: Objective, theta: Floats, inverse: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """For each column: the factor that its error must grow by, and how far a typical logit is in doubt.

    `inverse` inverts the objective's Hessian. Rows that are far in several columns lie on no coefficient's
    profile, so the logit of each column's outlying rows is tested too.
    """
    gram, outlying, dim = objective.gram, objective.outlying, len(theta)
    contrasts = np.vstack([np.eye(dim), (gram / np.diag(gram)).T[outlying]])
    plain, slack = (np.einsum("ij,ij->i", contrasts @ each, contrasts) for each in (noise, inverse))
    errors = _errors(objective, theta, contrasts @ theta, contrasts @ inverse, np.sqrt(plain), slack)
    doubts = np.sqrt(np.abs(errors**2 - plain) / slack / (objective.weighted_rows * objective.label_variance))
    doubts[:dim][outlying] = np.maximum(doubts[:dim][outlying], doubts[dim:])
    return (errors / np.sqrt(plain))[:dim], doubts[:dim]


def _errors(
    objective: Objective, theta: Floats, values: Floats, responses: Floats, errors: Floats, slack: Floats
) -> Floats:
    """Of some contrasts c, widened. `responses` is inverse·c for each, and `slack` is c·inverse·c."""
    law, channel, weights, full = objective.law, objective.channel, objective.weights, objective.full(theta)
    profiles = responses / slack[:, None]
    held = (profiles @ (objective.prior + objective.penalty(objective.weighted_rows)) * profiles).sum(axis=1)
    directions = np.zeros((len(values), len(full)))
    directions[:, objective.kept] = profiles
    moves, unsure = REACH * errors, np.arange(len(values))
    probe = law.probe(full, channel.rounds, weights, directions * moves[:, None])
    if probe is None:
        return errors

    extremes = probe.extremes / moves
    far_noise, chances = channel.far_noise(weights, directions, probe.lengths)
    errors = np.sqrt(errors**2 + far_noise * slack**2)
    missed = np.minimum(np.log(SAFE_CHANCE) / np.log(chances.clip(1e-300, 0.99)), probe.far_rows)
    # Such rows can pull a coefficient no further than to where it stops contradicting them.
    pulled = missed * (chances > 0) * extremes * slack / objective.inflation
    pulled = np.minimum(pulled, np.abs(values) + FAR_LOGITS / extremes)

    for number in range(1, PROBES + 1):
        slopes = probe.rises.min(axis=0) / moves[unsure] + (held * moves)[unsure]
        rises = slopes * (slack / errors)[unsure]
        unsure, rises = unsure[rises < SAFE_RISE], rises[rises < SAFE_RISE]
        moves[unsure] *= REACH / np.maximum(rises, REACH / MOST_GROWTH)
        if not unsure.size or number == PROBES:
            break
        probe = law.probe(full, channel.rounds, weights, (directions * moves[:, None])[unsure]) or probe
    widened: Floats = np.hypot(np.maximum(moves / REACH, errors), pulled / (REACH - 1))
    return widened
