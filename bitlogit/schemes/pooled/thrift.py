"""How coarsely θ may go down to the sites, and their gradients come back, without slowing the search."""

import math

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.glm.newton import Evaluation, TrustRegion
from bitlogit.glm.roots import column_norms
from bitlogit.schemes.hessian_code import LEAST_RIDGE, harmless_ridge, inflations


def narrowed(values: Floats, here: Evaluation, region: TrustRegion, error: float, shift: float) -> Floats:
    """In the narrowest type whose rounding is within `error` standard errors and `shift` logits."""
    for dtype in (np.float16, np.float32):
        with np.errstate(over="ignore", invalid="ignore"):
            narrow: Floats = values.astype(dtype)
            rounding = narrow - values
            if np.linalg.norm(here.root @ rounding) <= error and region.size(rounding) <= shift:
                return narrow
    return values


def ridge_for(here: Evaluation, precision: float) -> float:
    """The largest ridge that would do no harm to a Hessian like this one."""
    if here.inverse is None:
        return LEAST_RIDGE
    return harmless_ridge(precision, float(inflations(here.root, here.inverse).max(initial=1)))


def gradient_exponents(here: Evaluation) -> Integers:
    """Of the power of two nearest to one over each standard error. A frozen column's is huge."""
    errors = np.ones(len(here.root)) if here.inverse is None else column_norms(here.inverse.T)
    exponents: Floats = np.rint(-np.log2(errors.clip(2.0**-100, 2.0**100)))
    return exponents.astype(np.int8)


def logit_noise(here: Evaluation, steps: Floats, sites: int, products: Floats) -> float:
    """What rounding each site's gradient to `steps` does to the logits after a Newton step.

    It is the root of their summed squares, given `products`, the root of XᵀX. So it bounds the effect on any
    one row, and is at least twice that on any coefficient, in standard errors.
    """
    if here.inverse is None:
        return math.inf
    return float(np.linalg.norm(products @ here.inverse @ (here.inverse.T * steps))) * math.sqrt(sites / 12)
