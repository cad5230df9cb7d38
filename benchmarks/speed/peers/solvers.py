"""One process fits the pooled rows, and prints the slopes with the seconds of the call.

solvers.py SOLVER TOLERANCE FILE...    Polars loads the files
solvers.py SOLVER TOLERANCE FOLDER     the arrays are in features.npy and labels.npy
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

SAMPLED = 64
"""Every 64th row is enough to standardise by."""


def load(paths: list[str]):
    import polars as pl

    scan = pl.scan_csv if paths[0].endswith(".csv") else pl.scan_parquet
    table = scan(paths).collect()
    return table.drop("y"), table["y"].to_numpy()


def logistic_regression():
    """Without the import of pandas, which is here only because glum needs it."""
    sys.modules.setdefault("pandas", None)
    from sklearn.linear_model import LogisticRegression

    if sys.modules["pandas"] is None:
        del sys.modules["pandas"]
    return LogisticRegression


def newton_cholesky(tolerance: float):
    model = logistic_regression()(C=np.inf, solver="newton-cholesky", tol=tolerance)

    def fit(features, labels):
        matrix = features if isinstance(features, np.ndarray) else features.to_numpy(order="c")
        return model.fit(matrix, labels).coef_[0]

    return fit


def lbfgs(tolerance: float):
    """On standardised float32 in row order, which it needs no further copy of."""
    model = logistic_regression()(C=np.inf, solver="lbfgs", tol=tolerance, max_iter=1000)

    def fit(features, labels):
        if isinstance(features, np.ndarray):
            matrix = features.astype(np.float32)
        else:
            import polars as pl

            matrix = features.cast(pl.Float32).to_numpy(order="c", writable=True)
        sample = matrix[:: SAMPLED if len(matrix) > SAMPLED**3 else 1]
        centres, scales = sample.mean(axis=0), sample.std(axis=0)
        matrix -= centres
        matrix /= scales
        return model.fit(matrix, labels).coef_[0] / scales

    return fit


def glum(tolerance: float):
    """A table with text gets standard errors too, as bitlogit always gives them."""
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="binomial",
        alpha=0,
        gradient_tol=tolerance,
        drop_first=True,
        robust=False,
        expected_information=True,
    )

    def fit(features, labels):
        text = []
        if not isinstance(features, np.ndarray):
            import polars as pl

            text = [name for name, kind in features.schema.items() if kind == pl.String]
            features = features.cast(dict.fromkeys(text, pl.Categorical)) if text else features.to_numpy()
        model.fit(features, labels, store_covariance_matrix=bool(text))
        names = model.feature_names_ if text else ["x"] * len(model.coef_)
        return model.coef_[[name.startswith("x") for name in names]]

    return fit


SOLVERS = {"newton-cholesky": newton_cholesky, "lbfgs": lbfgs, "glum": glum}


def main(solver: str, tolerance: str, *paths: str) -> None:
    fit = SOLVERS[solver](float(tolerance))
    if Path(paths[0]).is_dir():
        features, labels = (np.load(Path(paths[0], f"{name}.npy")) for name in ("features", "labels"))
    else:
        features, labels = load(list(paths))
    start = time.perf_counter()
    slopes = fit(features, labels)
    print(json.dumps({"seconds": time.perf_counter() - start, "slopes": slopes.tolist()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
