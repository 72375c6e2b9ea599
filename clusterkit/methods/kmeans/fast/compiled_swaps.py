"""The swaps of `kmeans/moves.py`, compiled."""

import copy

import numpy as np

from clusterkit.methods.kmeans import moves
from clusterkit.methods.kmeans.fast.compiled_moves import (
    muddled_line,  # also lets kernels call the loops of `moves`
)
from clusterkit.native.jit import callee
from clusterkit.native.store import Kernels

for _function in (moves.sweep, moves._relocate, moves._copy, moves._copy_clusters):
    callee(_function)

KERNELS = (moves.anneal,)


def self_test(kernels: Kernels) -> bool:
    points, clusters, activity = muddled_line()
    for cluster in range(2):
        moves.bracket_medians(points, clusters, cluster)
    labels = clusters.labels.copy()
    plan = moves.Plan(np.array([[1, 3]]), np.zeros(1), 1e-9, copy.deepcopy(clusters), labels)
    gain = kernels.anneal(points, clusters, activity, plan)
    return bool(gain == 8 and labels.tolist() == [0, 0, 0, 1, 1, 1])
