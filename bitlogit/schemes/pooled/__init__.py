"""`pooled`: the exact pooled fit, from a few coded sums over each site's rows."""

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.data.designs import Design
from bitlogit.data.population import Population
from bitlogit.schemes.first_look import Products
from bitlogit.schemes.options import Options
from bitlogit.schemes.pooled.estimator import TOLERANCE, estimate
from bitlogit.schemes.pooled.likelihood import ConstantModel, LabelTotals
from bitlogit.schemes.pooled.queries import Derivatives, Shift
from bitlogit.schemes.pooled.robust import Meat
from bitlogit.schemes.pooled.site_fits import OwnFit
from bitlogit.schemes.scheme import Scheme


def predict(options: Options, design: Design, theta: Floats, rows: int) -> Floats:
    """The inverse of the Fisher information, or with `l2` a sandwich and the square of the bias."""
    information = rows * Population(design, theta).hessian(theta)
    inverse = np.linalg.inv(information + options.l2 * np.eye(design.dim))
    bias = options.l2 * inverse @ theta
    error: Floats = inverse @ information @ inverse + np.outer(bias, bias)
    return error


SCHEME = Scheme(
    estimate,
    predict=predict,
    least_bits=None,
    takes=frozenset({"files", "l2", "weights", "trials", "offset", "cluster", "robust", "firth"}),
    queries=(Products, LabelTotals, ConstantModel, Derivatives, Shift, Meat, OwnFit),
    parameters={"tolerance": TOLERANCE},
    revision=4,
)
