"""Quantisation errors that hold where a coefficient rests on few rows: far values, or a rare level.

Two things then defeat the Hessian. The score stops rising once those rows are saturated, so noise that looks
small can hide a distant answer. Each coefficient is therefore moved along its profile, both ways, until the
score has risen by more than noise explains. And a far row with an unexpected label may have sent a message
that doesn't show it, so the error also covers as many such rows as could have been missed.
"""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.schemes.score.objective import Objective

REACH = 5.0
"""The stated error is such that this many of it span the whole move."""
SAFE_RISE = 3.0
"""In standard deviations of the score's noise. A quadratic loss would rise by REACH."""
SAFE_CHANCE = 0.003
"""That more far rows were missed than the error covers."""
PROBES, MOST_GROWTH = 5, 4.0


def profile_errors(objective: Objective, theta: Floats, inverse: Floats, errors: Floats) -> Floats:
    """The errors, widened. Row j of `inverse`, the objective's inverse Hessian, is θ_j's profile."""
    law, channel, weights, slack = objective.law, objective.channel, objective.weights, np.diag(inverse)
    profiles, full = inverse / slack[:, None], objective.full(theta)
    held = (profiles @ (objective.prior + objective.penalty(objective.weighted_rows)) * profiles).sum(axis=1)
    directions = np.zeros((len(theta), len(full)))
    directions[:, objective.kept] = profiles
    moves, unsure = REACH * errors, np.arange(len(theta))
    probe = law.probe(full, channel.rounds, weights, directions * moves[:, None])
    if probe is None:
        return errors

    extremes = probe.extremes / moves
    noise, chances = channel.far_noise(weights, directions, probe.lengths)
    errors = np.sqrt(errors**2 + noise * slack**2)
    missed = np.minimum(np.log(SAFE_CHANCE) / np.log(chances.clip(1e-300, 0.99)), probe.far_rows)
    # Such rows can pull a coefficient no further than to where it stops contradicting them.
    pulled = np.minimum(
        missed * (chances > 0) * extremes * slack / objective.inflation, np.abs(theta) + 4 / extremes
    )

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
