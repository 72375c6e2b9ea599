"""The pass that k-means++ makes for each new centre."""

import numpy as np
from numba.types import boolean, float64, int64

from clusterkit.arrays import Floats, Ints
from clusterkit.compiled.jit import array, kernel, loose_helper


@loose_helper
def _distance(X: Floats, i: int, centre: Floats, absolute: bool) -> float:
    distance = 0.0
    for j in range(np.uint64(len(centre))):
        gap = X[i, j] - centre[j]
        distance += abs(gap) if absolute else gap * gap
    return distance


@kernel(
    array("float64", 2, readonly=True),
    array("float64"),
    int64,
    array("float64"),
    array("float64"),
    array("int32"),
    float64,
    boolean,
)
def draw_nearer(
    X: Floats,
    centre: Floats,
    number: int,
    reach: Floats,
    nearest: Floats,
    owners: Ints,
    factor: float,
    absolute: bool,
) -> None:
    """Lower `nearest` where the new centre is nearer.

    A row within `reach` of the centre that owns it cannot be, by the triangle inequality.
    """
    for i in range(np.uint64(len(X))):
        if nearest[i] > reach[np.uint32(owners[i])]:
            distance = factor * _distance(X, i, centre, absolute)
            if distance < nearest[i]:
                nearest[i], owners[i] = distance, number
