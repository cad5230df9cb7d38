"""A scikit-learn classifier. It needs the extra: pip install 'bitlogit[sklearn]'."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from bitlogit.api.result import NotConvergedError
from bitlogit.api.runs import fit
from bitlogit.arrays import Floats, sigmoid
from bitlogit.errors import InputError
from bitlogit.protocol.limits import MAX_NODES, require_range


class BitlogitClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Binary logistic regression, fitted from the messages that sites would send.

    `l2` is 1 / C, and its default is that of `LogisticRegression`. With `bits`, each row sends one message of
    that length; without, sites send sums and the fit is exact. Rows are dealt to `n_sites` sites unless `fit`
    is told their own. `result_` holds the standard errors and the traffic.
    """

    def __init__(self, *, l2: float = 1.0, bits: int | None = None, n_sites: int = 4, seed: int = 0) -> None:
        self.l2, self.bits, self.n_sites, self.seed = l2, bits, n_sites, seed

    def fit(self, X: ArrayLike, y: ArrayLike, sites: ArrayLike | None = None) -> Self:
        """`sites` names the site of each row."""
        features, labels = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(labels)
        if type_of_target(labels) != "binary":
            raise InputError("Only binary classification is supported. Use OneVsRestClassifier for more.")
        self.classes_, labels = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("The labels hold only one class, and a fit needs two.")
        require_range("n_sites", self.n_sites, 1, MAX_NODES)
        homes = np.arange(len(labels)) % self.n_sites if sites is None else np.asarray(sites)
        if homes.shape != labels.shape:
            raise InputError(f"sites has shape {homes.shape}, but must name one site for each row.")
        names, numbers = np.unique(homes, return_inverse=True)
        shards = {str(name): (features[numbers == i], labels[numbers == i]) for i, name in enumerate(names)}
        try:
            # The caller holds every row already, so a least number of rows would protect nothing.
            self.result_ = fit(shards, l2=self.l2, bits=self.bits, seed=self.seed, min_rows=1)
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
