"""How a model ranks rows, from groups of rows with neighbouring logits: the AUC, and the points of two plots.

A site sorts each class by logit, cuts it into groups, and sends each group's weight and mean logit. That
gives the pooled distribution of each class roughly. The sites then count their own rows against it exactly,
which cancels the rough part's error to first order.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitlogit.arrays import Floats, sigmoid

MOST_GROUPS = 100
"""For each class at a site. More would say more of its rows, and hardly improve the AUC."""
POINTS_PER_GROUP = 4
"""Spreading a group over a few points halves the AUC's error at small sites."""
QUANTILES = 256
"""That stand for a class's pooled distribution when it is sent to the sites."""
ROC_POINTS = 100
CALIBRATION_BINS = 10

Group = tuple[float, float, bool]
"""A mean logit, a weight, and whether most of the rows tie at exactly that logit."""


@dataclass(frozen=True)
class Logits:
    """The distribution of one class's logits."""

    values: Floats  # (points,) in rising order
    weights: Floats  # (points,)

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Logits":
        order = np.argsort(values, kind="stable")
        return cls(values[order], weights[order])

    @classmethod
    def join(cls, parts: Sequence["Logits"]) -> "Logits":
        return cls.of(
            *(np.concatenate(arrays) for arrays in zip(*((p.values, p.weights) for p in parts), strict=True))
        )

    @classmethod
    def from_groups(cls, groups: Sequence[Group]) -> "Logits":
        """A group that is no tie is spread out towards its neighbours."""
        means, weights, tied = np.array(groups, np.float64).reshape(-1, 3).T
        if not len(means):
            return cls(means, weights)
        shares = (np.arange(POINTS_PER_GROUP) + 0.5) / POINTS_PER_GROUP
        starts = np.cumsum(weights) - weights
        spread = np.interp(starts[:, None] + np.outer(weights, shares), starts + weights / 2, means)
        values = np.where(tied[:, None] > 0, means[:, None], spread)
        return cls.of(values.ravel(), np.repeat(weights / POINTS_PER_GROUP, POINTS_PER_GROUP))

    @property
    def total(self) -> float:
        return float(self.weights.sum())

    def groups(self, floor: int) -> list[Group]:
        """Each has `floor` points or more. A tie stays together, since a tie across sites counts half."""
        _, firsts, counts = np.unique(self.values, return_index=True, return_counts=True)
        points, groups, start = len(self.values), [], 0
        size, edges = max(floor, -(-points // MOST_GROUPS)), np.append(firsts, points)
        while start < len(counts):
            stop = int(np.searchsorted(edges, edges[start] + size))
            if stop > len(counts) or points - edges[stop] < floor:
                stop = len(counts)
            elif counts[stop - 1] >= size and edges[stop - 1] - edges[start] >= floor:
                stop -= 1  # a large tie makes a group of its own
            part, commonest = slice(edges[start], edges[stop]), start + counts[start:stop].argmax()
            tied = bool(counts[commonest] >= max(floor, (part.stop - part.start) / 2))
            mean = (
                self.values[edges[commonest]]
                if tied
                else np.average(self.values[part], weights=self.weights[part])
            )
            groups.append((float(mean), float(self.weights[part].sum()), tied))
            start = stop
        return groups

    def quantiles(self) -> Floats:
        """Points of equal weight that stand for these."""
        ranks = (np.arange(QUANTILES) + 0.5) / QUANTILES * self.total
        return self.values[np.searchsorted(np.cumsum(self.weights), ranks)]

    def below(self, logits: Floats, ties: bool = False) -> Floats:
        """The weight that lies below each of `logits`, with or without the weight at it."""
        places = np.searchsorted(self.values, logits, "right" if ties else "left")
        weights: Floats = np.append(0.0, np.cumsum(self.weights))[places]
        return weights


def ordered_pairs(negative: Logits, positive: Logits) -> float:
    """The weight of the pairs in which the positive row has the greater logit. A tie counts half."""
    return float(
        positive.weights @ (negative.below(positive.values, True) + negative.below(positive.values)) / 2
    )


def roc_points(negative: Logits, positive: Logits) -> list[list[float]]:
    """False and true positive rates, from (0, 0) to (1, 1), at about even steps along the curve."""
    if not negative.total or not positive.total:
        return []
    thresholds = np.unique(np.append(negative.values, positive.values))[::-1]
    rates = np.column_stack([1 - part.below(thresholds) / part.total for part in (negative, positive)])
    steps = np.searchsorted(rates.mean(axis=1), np.linspace(0, 1, ROC_POINTS + 1)[1:])
    return [[0.0, 0.0], *rates[np.unique(steps)].clip(0, 1).round(6).tolist()]


def calibration_bins(negative: Sequence[Group], positive: Sequence[Group]) -> list[dict[str, float]]:
    """The predicted and the observed share of events in about each tenth of the rows. No group is split."""
    means, weights, _ = np.array([*negative, *positive], np.float64).T
    both = Logits.of(means, weights)
    tenths = (CALIBRATION_BINS * both.below(means) / both.total).astype(np.intp)
    events = np.arange(len(means)) >= len(negative)
    sums = zip(
        *(np.bincount(tenths, weights * value).tolist() for value in (1, sigmoid(means), events)), strict=True
    )
    return [{"rows": rows, "predicted": p / rows, "observed": y / rows} for rows, p, y in sums if rows]
