"""The error that a fit from plans will have on a synthetic design, by calculation."""

import math

import numpy as np

from bitlogit.arrays import Floats, sigmoid
from bitlogit.data.designs import Design
from bitlogit.quantisers.base import row_norms
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.known_laws import DesignLaw
from bitlogit.schemes.score.learning.channel import ERROR_COST, WANTED_ERROR, first_rows
from bitlogit.schemes.score.learning.codes import choose_codes
from bitlogit.schemes.score.learning.hessian import whitening_frame
from bitlogit.schemes.score.learning.ladders import LengthLaw
from bitlogit.schemes.score.privacy import SAMPLE_ROWS, Shortening

WARM_ROUNDS = 9
"""About so many of the first rounds are lost, while θ and the Hessian are still far off."""


def predict(options: Options, design: Design, theta: Floats, rows: int) -> Floats:
    hessian = DesignLaw(design, 0).hessian(theta, final=True)
    codes = choose_codes(design.dim, (), options.budget.bits, options.epsilon, options.unknown_law)
    (score,), (square,) = codes.scores, codes.hessian
    if options.unknown_law:
        features, labels = design.draw(theta, SAMPLE_ROWS, 0)
        frame, chances = whitening_frame(hessian, intercept=False), sigmoid(features @ theta)
        norms = row_norms(features * frame.scales @ frame.mixing)
        curvatures, longest = chances * (1 - chances), np.maximum(chances, 1 - chances)
        kept = 1.0  # the share of the Hessian that the rows' weights leave, and by which they are whitened
        weights = np.ones(len(norms))
        for _ in range(5):
            for code in (score, square):
                code.aim(float(np.mean(weights * curvatures * norms)) ** 2 / kept / design.dim, rows)
            weights = np.minimum(score.top * math.sqrt(kept) / (longest * norms), 1)
            kept = float(np.average(weights, weights=curvatures * norms**2))
        score.expect(LengthLaw.of(weights * np.abs(labels - chances) * norms / math.sqrt(kept) / score.top))
        square.expect(LengthLaw.of(weights * curvatures * norms**2 / kept / square.top))
        noise = square.noise() / design.dim
        spent = max(noise / WANTED_ERROR**2, math.sqrt(ERROR_COST * noise * rows))
        lost = 2 * spent + WARM_ROUNDS * first_rows(codes)
        growth = (1 + ERROR_COST * noise / min(spent, rows / 2)) / max(1 - lost / rows, 1 / (2 + lost / rows))
        covariance: Floats = np.linalg.inv(kept * hessian) * score.noise() / design.dim * growth / rows
    else:
        shortening = Shortening.of(design, theta, hessian, 0)
        score.expect(LengthLaw.of(np.array([shortening.mean_length])))
        covariance = shortening.covariance(hessian, score.ladder().noise, rows)
    share = float((covariance * hessian).sum())  # by which noise in θ lengthens the scores
    predicted: Floats = covariance * (1 + share * math.log1p(1 / share))
    return predicted
