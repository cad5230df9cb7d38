"""The logistic loss of some rows, and its first two derivatives.

A row with logit t, label y and weight w costs w·(log(1 + eᵗ) − y·t). Both tails keep their full relative
accuracy, since a far value can multiply a tiny residual into a large one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bitlogit.arrays import Floats, Integers
from bitlogit.caching import cached_property
from bitlogit.glm.matrix import ModelMatrix, Picked
from bitlogit.glm.newton import Evaluation

CERTAIN_LOGIT = 100.0
"""A row that is predicted rightly by more than this counts for exactly nothing. Its true residual is under
10⁻⁴³, which even a value of 10³⁸ can't make matter."""
LEAST_VARIANCE = 1e-16
"""Of a row that is predicted wrongly. So only rows with no gradient lack a Hessian."""


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some rows of a table, under a model."""

    matrix: ModelMatrix
    labels: Floats  # (rows,): 0 or 1, or with trials the share that succeeded
    weights: Floats | None = None  # already multiplied by the trials
    trials: Floats | None = None
    offsets: Floats | None = None  # added to the logits
    clusters: Integers | None = None

    @classmethod
    def of(cls, features: Floats, labels: Floats, weights: Floats | None = None) -> "Chunk":
        return cls(ModelMatrix.of(features), labels, weights)

    @classmethod
    def join(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        if len(chunks) == 1:
            return chunks[0]
        parts = zip(*(chunk.vectors for chunk in chunks), strict=True)
        vectors: list[Any] = [None if part[0] is None else np.concatenate(part) for part in parts]
        return cls(ModelMatrix.join([chunk.matrix for chunk in chunks]), *vectors)

    @property
    def vectors(self) -> tuple[Any, ...]:
        return self.labels, self.weights, self.trials, self.offsets, self.clusters

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: Picked) -> "Chunk":
        vectors: list[Any] = [None if vector is None else vector[rows] for vector in self.vectors]
        return Chunk(self.matrix[rows], *vectors)

    def logits(self, theta: Floats) -> Floats:
        logits = self.matrix @ theta
        return logits if self.offsets is None else logits + self.offsets

    def at(self, theta: Floats) -> "Terms":
        return Terms(self.logits(theta), self.labels, self.weights)


@dataclass(frozen=True, eq=False)
class Terms:
    """Each row's part in the loss and in its derivatives with respect to the logit. All are weighted."""

    logits: Floats
    labels: Floats
    weights: Floats | None = None

    def without_certain(self, margin: float) -> "Terms":
        """With no weight for the rows whose label is predicted by more than `margin` logits."""
        return replace(
            self, weights=self._weighted(1.0 * ((np.abs(self.logits) < margin) | (self._missed != 0)))
        )

    @property
    def loss(self) -> float:
        return float(self._weighted(np.log1p(self._odds) + self._missed * self.logits).sum())

    @property
    def residuals(self) -> Floats:
        """p − y. The gradient is Xᵀ·residuals, which is minus the score."""
        return self._weighted(self._missed - np.copysign(self._smaller, self.logits))

    @property
    def variances(self) -> Floats:
        """p·(1 − p). The Hessian is Xᵀ·diag(variances)·X."""
        floor = LEAST_VARIANCE * np.abs(self._missed)
        return self._weighted(np.maximum(self._smaller * (1 - self._smaller), floor))

    @cached_property
    def _odds(self) -> Floats:
        """Of the less likely label."""
        sizes = np.abs(self.logits)
        odds: Floats = np.exp(-np.minimum(sizes, CERTAIN_LOGIT)) * (sizes < CERTAIN_LOGIT)
        return odds

    @cached_property
    def _smaller(self) -> Floats:
        """min(p, 1 − p)."""
        return self._odds / (1 + self._odds)

    @cached_property
    def _missed(self) -> Floats:
        """The likelier label minus the true one."""
        missed: Floats = np.subtract(~np.signbit(self.logits), self.labels, dtype=self.logits.dtype)
        return missed

    def _weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights


def variances(logits: Floats) -> Floats:
    """p·(1 − p) in the input's precision, and never so small that its products are slow subnormal numbers."""
    odds: Floats = np.maximum(np.exp(-np.minimum(np.abs(logits), CERTAIN_LOGIT / 2)), LEAST_VARIANCE)
    return odds / (1 + odds) ** 2


def evaluate(chunks: Iterable[Chunk], theta: Floats) -> Evaluation:
    """The summed loss, gradient and Hessian."""
    loss, gradient, hessian = 0.0, np.zeros(len(theta)), np.zeros((len(theta),) * 2)
    for chunk in chunks:
        terms = chunk.at(theta)
        loss += terms.loss
        gradient += chunk.matrix.sum_rows(terms.residuals)
        hessian += chunk.matrix.gram(terms.variances)
    return Evaluation.of(loss, gradient, hessian)
