"""Finds the exact fit of some files, and each solver's loosest tolerance that comes near it.

tune.py SOLVERS FILE...    writes exact.json and, for a table of numbers, features.npy and labels.npy
"""

import json
import sys
from pathlib import Path

import glum  # noqa: F401  It needs pandas, which `solvers` would otherwise keep out.
import numpy as np
import polars as pl
from scipy import sparse, special
from solvers import SOLVERS, load

NEAR = 0.02
"""Standard errors, in the slope that is farthest off. A step of the ladder then gives about 0.01."""
LADDERS = {
    "newton-cholesky": [1e-1, 1e-2, 1e-3, 1e-4, 1e-6],
    "lbfgs": [1e-5, 3e-6, 1e-6, 3e-7],
    "glum": [1e-1, 1e-2, 1e-3, 1e-4, 1e-6],
}


def exact_fit(
    numbers: np.ndarray, codes: list[np.ndarray], labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of the numbers and their standard errors, by Newton's method in float64."""
    rows, ones = np.arange(len(labels)), np.ones(len(labels))
    blocks = [ones[:, None], *(sparse.csr_array((ones, (rows, column)))[:, 1:] for column in codes)]
    dummies = sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")
    dim = numbers.shape[1]
    theta = np.zeros(dim + dummies.shape[1])
    while True:
        chances = special.expit(numbers @ theta[:dim] + dummies @ theta[dim:])
        weights, residuals = (chances * (1 - chances))[:, None], labels - chances
        weighted = numbers * weights
        cross = dummies.T @ weighted
        hessian = np.block(
            [[numbers.T @ weighted, cross.T], [cross, (dummies.T @ (dummies * weights)).toarray()]]
        )
        covariance = np.linalg.inv(hessian)
        step = covariance @ np.concatenate([residuals @ numbers, dummies.T @ residuals])
        theta, errors = theta + step, np.sqrt(np.diag(covariance))
        if np.abs(step / errors).max() < NEAR:  # so the next step would be far smaller still
            return theta[:dim], errors[:dim]


def main(solvers: str, *paths: str) -> None:
    folder, (table, labels) = Path(paths[0]).parent, load(list(paths))
    numbers = table.select(pl.col(pl.Float64)).to_numpy(order="c")
    codes = [column.rank("dense").to_numpy() - 1 for column in table.select(pl.col(pl.String))]
    slopes, errors = exact_fit(numbers, codes, labels)
    tolerances = {}
    for solver in solvers.split(",") if solvers else ():
        for tolerance in LADDERS[solver]:
            found = SOLVERS[solver](tolerance)(table if codes else numbers, labels)
            tolerances[solver] = tolerance, float(np.abs((found - slopes) / errors).max())
            if tolerances[solver][1] <= NEAR:
                break
    exact = {"slopes": slopes.tolist(), "errors": errors.tolist(), "tolerances": tolerances}
    (folder / "exact.json").write_text(json.dumps(exact))
    if not codes:
        np.save(folder / "features.npy", numbers)
        np.save(folder / "labels.npy", labels)


if __name__ == "__main__":
    main(*sys.argv[1:])
