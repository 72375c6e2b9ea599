"""The best one-to-one matching, by the Hungarian method. SciPy's takes 0.2 s to import."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.support.arrays import Ints


def best_matching(gains: NDArray[Any]) -> Ints:
    """For each line of `gains`, its column in the matching that gains most; -1 if it has none."""
    lines, columns = gains.shape
    if lines > columns:
        matches = np.full(lines, -1)
        matches[best_matching(gains.T)] = np.arange(columns)
        return matches
    matches, owners, prices = np.full(lines, -1), np.full(columns, -1), np.zeros(columns)
    for first in range(lines):
        # Dijkstra's search for the cheapest chain of displacements that ends at a free column.
        reach, before = np.full(columns, np.inf), np.full(columns, first)
        is_open, line, offset = np.ones(columns, bool), first, 0.0
        while line >= 0:
            costs = prices - gains[line] + offset
            is_nearer = is_open & (costs < reach)
            reach[is_nearer], before[is_nearer] = costs[is_nearer], line
            nearest = np.flatnonzero(is_open & (reach == reach[is_open].min()))
            column = nearest[owners[nearest].argmin()]  # a free one if there is a choice
            is_open[column], line = False, owners[column]
            offset = reach[column] - prices[column] + gains[line, column]
        prices[~is_open] += reach[column] - reach[~is_open]
        while column >= 0:
            owners[column] = line = before[column]
            matches[line], column = column, matches[line]
    return matches
