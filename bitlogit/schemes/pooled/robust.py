"""Standard errors that don't take the model on trust: White's sandwich, by row or by cluster."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bitlogit.arrays import Floats
from bitlogit.errors import InputError, ProtocolError
from bitlogit.glm.inference import sandwich
from bitlogit.glm.matrix import ModelMatrix
from bitlogit.glm.newton import Evaluation
from bitlogit.protocol import BLOCK_ROWS, Block, Kind, cut
from bitlogit.quantisers.entropy import Reader, encode
from bitlogit.randomness import Stream
from bitlogit.schemes.first_look import CodedSum, SiteRows, require_precision
from bitlogit.schemes.hessian_code import pool_roots, read_root, site_root
from bitlogit.schemes.pooled.objective import Objective
from bitlogit.schemes.pooled.queries import require_vectors
from bitlogit.schemes.pooled.thrift import ridge_for

PRECISION = 0.002
STRICTNESS = 0.25
"""The Hessian stands twice in a sandwich, and its errors are magnified where the meat is unlike it."""
FEW_CLUSTERS = 30
"""With fewer, clustered errors are known to run small."""


@dataclass(frozen=True)
class Meat(CodedSum[tuple[int, Floats]]):
    """The number of clusters, and the root of Σ score·scoreᵀ over them, or over the rows."""

    theta: Floats  # (dim,)
    ridge: float
    clustered: bool
    kind: ClassVar[Kind] = Kind.SUMS
    discloses: ClassVar[str] = (
        "the products of each row's or cluster's gradient with itself, summed over them"
    )

    def __post_init__(self) -> None:
        require_vectors(self.theta)
        require_precision(PRECISION, self.ridge)

    def answer(self, blocks: Iterable[Block]) -> bytes:
        rows = SiteRows(blocks, len(self.theta))
        if not self.clustered:
            return encode(0) + rows.coded_gram(
                lambda chunk: chunk.at(self.theta).residuals ** 2, PRECISION, self.ridge
            )
        scores = ModelMatrix.of(self._cluster_scores(rows))
        ones = np.ones(len(scores))
        root = site_root(scores.gram(ones), self.ridge, lambda: [(scores, ones)])
        return encode(len(scores)) + rows.coded_root(root, PRECISION)

    def parse(self, reader: Reader, dither: Stream) -> tuple[int, Floats]:
        return int(reader.read(1)[0]), read_root(reader, len(self.theta), PRECISION, dither)

    def _cluster_scores(self, rows: SiteRows) -> Floats:
        """(clusters, dim)."""
        names = np.empty(0, np.intp)
        for chunk in rows:
            if chunk.clusters is None:
                raise ProtocolError("The coordinator asked for sums by cluster, but named no column of them.")
            names = np.union1d(names, chunk.clusters)
        scores = np.zeros((len(names), len(self.theta)))
        for chunk in (
            whole[span.start : span.stop] for whole in rows for span in cut(range(len(whole)), BLOCK_ROWS)
        ):
            assert chunk.clusters is not None
            ordered = chunk[np.argsort(chunk.clusters, kind="stable")]
            present, starts = np.unique(np.sort(chunk.clusters), return_index=True)
            terms = ordered.matrix.dense() * ordered.at(self.theta).residuals[:, None]
            scores[names.searchsorted(present)] += np.add.reduceat(terms, starts)
        return scores


def robust_covariance(
    objective: Objective, theta: Floats, here: Evaluation, clustered: bool
) -> tuple[Floats, tuple[str, ...]]:
    """With any warning. It is statsmodels' HC0, or by cluster its usual correction for a small sample."""
    assert here.inverse is not None
    query = Meat(theta, ridge_for(here, PRECISION / 100), clustered)
    counts, roots = zip(*objective.ask(query).values(), strict=True)
    covariance, clusters = sandwich(here.inverse, pool_roots(roots, query.ridge)), sum(counts)
    if not clustered:
        return covariance, ()
    if clusters < 2:
        raise InputError("All the rows are in one cluster, so they give no errors. Drop `cluster`.")
    rows, estimated = objective.rows, here.inverse.shape[1]
    covariance *= clusters / (clusters - 1) * (rows - 1) / max(rows - estimated, 1)
    warning = f"There are only {clusters} clusters, so the standard errors are rough, and probably too small."
    return covariance, (warning,) * (clusters < FEW_CLUSTERS)
