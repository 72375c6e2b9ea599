"""`kmeans/moves.py`, compiled."""

import numpy as np

from clusterkit.methods.kmeans import moves
from clusterkit.native.jit import callee, helper
from clusterkit.native.store import Kernels

for _small in (
    moves._squared,
    moves._discount,
    moves._cost,
    moves.can_leave,
    moves.cheapest,
    moves.begin_sweep,
):
    helper(_small)
for _large in (moves.exact_cost, moves._note_gaps, moves._shift, moves.move, moves.bracket_medians):
    callee(_large)

KERNELS = moves.bracket_medians, moves.sweep


def self_test(kernels: Kernels) -> bool:
    points, clusters, activity = muddled_line()
    for cluster in range(2):
        kernels.bracket_medians(points, clusters, cluster)
    gain = kernels.sweep(points, clusters, activity, -2, 6)
    return bool(gain == 8 and clusters.labels.tolist() == [0, 0, 0, 1, 1, 1])


def muddled_line() -> tuple[moves.Points, moves.Clusters, moves.Activity]:
    """0, 1, 2 and 10, 11, 12 by cityblock distance, with the 10 in the wrong cluster."""
    X, order = np.array([[0.0], [1], [2], [10], [11], [12]]), np.arange(6, dtype=np.int32)[None]
    labels, sizes, shape = np.array([0, 0, 0, 0, 1, 1], np.int32), np.array([4, 2]), (2, 2, 1)
    medians = np.zeros(shape), np.zeros(2), np.zeros(shape, np.int64), np.zeros(shape)
    return (
        moves.Points(X, np.ones(6), order, order, 1.0, moves.ABSOLUTE),
        moves.Clusters(labels, sizes * 1.0, sizes, *medians),
        moves.Activity(
            np.zeros(2, np.int64), np.zeros(2, np.int64), np.zeros(2), np.zeros(3, np.int64)
        ),
    )
