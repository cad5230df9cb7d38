"""The error that `score` will have on a synthetic design, by calculation."""

import math

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.channel import quantised_part
from bitlogit.schemes.score.known_laws import DesignLaw
from bitlogit.schemes.score.planning import Planner
from bitlogit.schemes.score.signs import sign_covariance
from bitlogit.schemes.score.whitening import Whitening


def predict(options: Options, design: Design, theta: Floats, rows: int) -> Floats:
    if options.unknown_law or options.epsilon is not None:
        from bitlogit.schemes.score.learning import prediction as learning

        return learning.predict(options, design, theta, rows)
    law = DesignLaw(design, 0)
    hessian = law.hessian(theta, final=True)
    whitening = Whitening.of(hessian + 1e-9 * design.covariance, law.kept, [])
    tuning = Planner(options, design.dim, options.budget.bits).tune(law.weightings(theta, whitening, {}))
    part = quantised_part(whitening, tuning, share=1)
    variance = tuning.variance / tuning.weighting.magnification  # which the part's shape holds
    each_row: Floats = variance * np.linalg.solve(hessian, np.linalg.solve(hessian, part.shape).T)
    signs = sign_covariance(options, design, theta)
    if signs is not None and np.vdot(signs, hessian) < tuning.variance:
        return signs / rows
    # After N rows the whitened error is energy / N, and the next rows' scores are longer by about that share.
    share = float((each_row * hessian).sum()) / rows
    return each_row / rows * (1 + share * math.log1p(1 / share))
