"""The error of `validate`'s overall AUC, which comes from groups of rows that respect the floor."""

import numpy as np
from sklearn.metrics import roc_auc_score

import bitlogit
from bitlogit.arrays import sigmoid

SITES, DRAWS = 4, 40
CASES = [
    (50, None, 0.0),
    (100, None, 0.0),
    (200, None, -2.0),
    (200, 16, 0.0),
    (2000, 300, 0.0),
    (20_000, None, -3.0),
]
"""Rows at each site, the distinct values of the logit if they are few, and its mean."""


def auc_errors(rows: int, distinct: int | None, mean: float, random: np.random.Generator) -> list[float]:
    values = 1.5 * random.standard_normal(distinct or 100 * rows) + mean
    x = random.choice(values, 2000)
    model, errors = bitlogit.fit({"a": {"x": x, "y": random.random(len(x)) < sigmoid(x)}}, label="y"), []
    for _ in range(DRAWS):
        x = random.choice(values, (SITES, rows))
        y = random.random(x.shape) < sigmoid(x)
        sites = {f"site-{site}": {"x": x[site], "y": y[site]} for site in range(SITES)}
        found = bitlogit.validate(model, sites, min_cell=3)
        errors.append(abs(found.auc - roc_auc_score(y.ravel(), x.ravel())))
    return errors


def main() -> None:
    print("| Rows at each site | Logits | Mean error | Largest error |\n| --- | --- | --- | --- |")
    for rows, distinct, mean in CASES:
        errors = auc_errors(rows, distinct, mean, np.random.default_rng(rows))
        logits = f"{distinct or 'all'} distinct, mean {mean:g}"
        print(f"| {rows:,} | {logits} | {np.mean(errors):.5f} | {max(errors):.5f} |")


if __name__ == "__main__":
    main()
