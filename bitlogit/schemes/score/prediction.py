"""The error that `score` will have on a synthetic design, by calculation."""

import math

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.schemes.options import Options
from bitlogit.schemes.score.knowledge import DesignKnowledge
from bitlogit.schemes.score.recipe import RecipeWriter
from bitlogit.schemes.score.whitening import Whitening


def predict(options: Options, design: Design, theta: Floats, rows: int) -> Floats:
    hessian, dim = Population(design, theta).hessian(theta), design.dim
    whitening = Whitening.of(hessian, 1e-9 * design.covariance, np.arange(dim), dim, [])
    recipe = RecipeWriter(options).write(whitening, DesignKnowledge(design, 0).weightings(theta, whitening))
    variances = recipe.noise + recipe.signal
    response = np.linalg.solve(hessian, recipe.unwhitening)
    each_row: Floats = (response * variances) @ response.T
    # After N rows the whitened error is energy / N, and the next rows' scores are longer by about that share.
    share = float((each_row * hessian).sum()) / rows
    return each_row / rows * (1 + share * math.log1p(1 / share))
