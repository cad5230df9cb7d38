"""Lloyd and Max's scalar quantiser of least squared error."""

import numpy as np

from bitlogit.arrays import Floats, Integers


def lloyd_max(points: Floats, mass: Floats, edges: Floats, steps: int) -> tuple[Integers, Floats]:
    """Each point's cell, and the cells' centroids, after so many steps from these inner `edges`."""
    levels = len(edges) + 1
    for _ in range(steps):
        cells = np.searchsorted(edges, points)
        centroids = np.bincount(cells, mass * points, levels) / np.bincount(cells, mass, levels).clip(1e-300)
        edges = (centroids[1:] + centroids[:-1]) / 2
    return cells, centroids
