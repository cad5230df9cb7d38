"""A scikit-learn classifier. It needs the extra: pip install 'bitlogit[sklearn]'."""

import warnings
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bitlogit.api.result import NotConvergedError
from bitlogit.api.runs import fit
from bitlogit.api.sites import Site
from bitlogit.arrays import Floats, Integers, sigmoid
from bitlogit.data.readers.spelling import key
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_NODES, require_range

LABEL, WEIGHT = "(label)", "(sample weight)"
TOLERANCE, FEW_CELLS = 1e-9, 10_000
"""scikit-learn's checks want a small table's fit to seven digits, which costs it only a few more rounds."""
Selector = slice | NDArray[np.bool_] | Integers


class BitlogitClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Binary logistic regression, fitted from the messages that sites would send.

    `l2` is 1 / C, and its default is that of `LogisticRegression`. With `bits`, each row sends one message of
    that length; without, sites send sums and the fit is exact. Rows are cut into `n_sites` sites unless `fit`
    is told their own. `result_` holds the standard errors and the traffic.
    """

    def __init__(self, *, l2: float = 1.0, bits: int | None = None, n_sites: int = 4, seed: int = 0) -> None:
        self.l2, self.bits, self.n_sites, self.seed = l2, bits, n_sites, seed

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sites: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """`sites` names the site of each row. A `sample_weight` counts a row so many times."""
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        self.classes_ = np.unique(labels)
        check_classification_targets(self.classes_)
        if len(self.classes_) > 2:
            raise InputError("Only binary classification is supported. Use OneVsRestClassifier for more.")
        if len(self.classes_) < 2:
            raise InputError("The labels hold only one class, and a fit needs two.")
        weights = (
            None
            if sample_weight is None
            else _check_sample_weight(sample_weight, features, ensure_non_negative=True)
        )
        positive = labels == self.classes_[1]
        dealt = self._deal(len(labels), sites)
        if weights is not None and not weights.all():  # a site would warn of such rows, as lost by mistake
            counted = {name: np.arange(len(labels))[rows][weights[rows] > 0] for name, rows in dealt.items()}
            dealt = {name: rows for name, rows in counted.items() if len(rows)}
        tables = {name: self._site(features, positive, weights, rows) for name, rows in dealt.items()}
        try:
            # The caller holds every row already, and has chosen these columns as features.
            self.result_ = fit(
                tables,
                LABEL,
                weights=None if weights is None else WEIGHT,
                as_is="*",
                allow_copies=True,
                min_rows=1,
                l2=self.l2,
                bits=self.bits,
                seed=self.seed,
                parameters={"tolerance": TOLERANCE}
                if self.bits is None and features.size <= FEW_CELLS
                else {},
            )
        except NotConvergedError as error:
            warnings.warn(str(error), ConvergenceWarning, stacklevel=2)
            self.result_ = error.result
        theta = np.array([coefficient.estimate or 0.0 for coefficient in self.result_.coefficients.values()])
        self.intercept_, self.coef_ = theta[:1], theta[None, 1:]
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The logit of `classes_[1]`."""
        check_is_fitted(self)
        logits: Floats = validate_data(self, X, reset=False) @ self.coef_[0] + self.intercept_[0]
        return logits

    def predict_proba(self, X: ArrayLike) -> Floats:
        logits = self.decision_function(X)
        return sigmoid(np.column_stack([-logits, logits]))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        positive = self.decision_function(X) > 0
        predicted: NDArray[Any] = self.classes_[positive.astype(int)]
        return predicted

    def _deal(self, rows: int, sites: ArrayLike | None) -> dict[str, Selector]:
        if sites is None:
            require_range("n_sites", self.n_sites, 1, MAX_NODES)
            ends = np.linspace(0, rows, min(self.n_sites, rows) + 1).astype(int).tolist()
            return {str(site): slice(*pair) for site, pair in enumerate(pairwise(ends))}
        if (homes := np.asarray(sites)).shape != (rows,):
            raise InputError(f"sites has shape {homes.shape}, but must name one site for each row.")
        return {str(name): homes == name for name in np.unique(homes)}

    def _site(
        self, features: Floats, labels: NDArray[np.bool_], weights: Floats | None, rows: Selector
    ) -> Site:
        """A slice of the rows is not copied."""
        names = getattr(self, "feature_names_in_", ())
        if len(set(map(key, names)) - {""}) < self.n_features_in_:  # none, or some that differ in case alone
            if weights is None:
                return features[rows], labels[rows]
            names = [f"x{column + 1}" for column in range(self.n_features_in_)]
        columns = dict(zip(names, features[rows].T, strict=True)) | {LABEL: labels[rows]}
        return columns if weights is None else columns | {WEIGHT: weights[rows]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
