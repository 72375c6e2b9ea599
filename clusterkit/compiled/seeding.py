"""The pass that k-means++ makes for each new centre."""

import numpy as np
from numba.types import boolean, float64

from clusterkit.arrays import Floats, Ints
from clusterkit.compiled import lanes as v
from clusterkit.compiled.jit import array, kernel
from clusterkit.compiled.lanes import DOUBLES
from clusterkit.compiled.tiles import added, fill_tile, index

_F64 = array("float64")


@kernel(
    array("float64", 2, readonly=True),
    _F64,
    _F64,
    _F64,
    array("int32"),
    float64,
    boolean,
    array("float64", 2),
    array("int64"),
)
def draw_nearer(
    X: Floats,
    centre: Floats,
    reach: Floats,
    nearest: Floats,
    owners: Ints,
    factor: float,
    absolute: bool,
    tile: Floats,
    batch: Ints,
) -> None:
    """Lower `nearest` where the new centre, whose number is the last in `reach`, is nearer.

    A row within `reach` of the centre that owns it cannot gain, by the triangle inequality.
    """
    for start in range(0, len(X), len(batch)):
        count = 0
        for i in range(index(start), index(min(start + len(batch), len(X)))):
            batch[index(count)] = i
            count += nearest[i] > reach[np.uint32(owners[i])]
        for first in range(0, count, DOUBLES):
            chosen = batch[first : min(first + DOUBLES, count)]
            fill_tile(X, centre, 1.0, tile, chosen, batch[first + DOUBLES : count])
            sums = zero = v.doubles(0)
            for j in range(len(tile)):
                sums = added(v.load(tile, j * DOUBLES), zero, sums, absolute)
            v.store(tile, 0, v.multiply(sums, v.doubles(factor)))
            for lane in range(index(len(chosen))):
                i = index(chosen[lane])
                # Arithmetic, since a branch here would be guessed wrong half the time.
                owners[i] += (tile[0, lane] < nearest[i]) * (len(reach) - 1 - owners[i])
                nearest[i] = min(tile[0, lane], nearest[i])
