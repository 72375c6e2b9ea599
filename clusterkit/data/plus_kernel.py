"""The pass that k-means++ makes for each new centre."""

import numpy as np

from clusterkit.native import lanes as v
from clusterkit.native.lanes import DOUBLES
from clusterkit.native.signatures import BATCH, Labels, Longs, Matrix, Out, Stored, Vector, stored
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import added, fill_tile_from, index


def draw_nearer(
    X: Stored,
    centre: Vector,
    reach: Vector,
    nearest: Out[Vector],
    owners: Out[Labels],
    factor: float,
    absolute: bool,
    tile: Out[Matrix],
    batch: Out[Longs],
) -> None:
    """Lower `nearest` where the new centre, whose number is the last in `reach`, is nearer.

    A row within `reach` of the centre that owns it cannot gain, by the triangle inequality.
    """
    for start in range(0, len(nearest), BATCH):
        count = 0
        for i in range(index(start), index(min(start + BATCH, len(nearest)))):
            batch[index(count)] = i
            count += nearest[i] > reach[np.uint32(owners[i])]
        for first in range(0, count, DOUBLES):
            chosen = batch[first : min(first + DOUBLES, count)]
            fill_tile_from(X, centre, 1.0, tile, batch, first)
            sums = zero = v.doubles(0)
            for j in range(len(tile)):
                sums = added(v.load(tile, j * DOUBLES), zero, sums, absolute)
            v.store(tile, 0, v.multiply(sums, v.doubles(factor)))
            for lane in range(index(len(chosen))):
                i = index(chosen[lane])
                # Arithmetic, since a branch here would be guessed wrong half the time.
                owners[i] += (tile[0, lane] < nearest[i]) * (len(reach) - 1 - owners[i])
                nearest[i] = min(tile[0, lane], nearest[i])


KERNELS = (draw_nearer,)


def self_test(kernels: Kernels) -> bool:
    X = np.sin(np.arange(407.0)).reshape(37, 11)
    nearest, owners = np.full(len(X), 9.0), np.zeros(len(X), np.int32)
    scratch = np.zeros((11, DOUBLES)), np.zeros(len(X) + 2 * DOUBLES, np.int64)
    kernels.draw_nearer(stored(X), X[3], np.zeros(2), nearest, owners, 1.0, False, *scratch)
    squared = np.square(X - X[3]).sum(axis=1)
    return np.allclose(nearest, np.minimum(squared, 9)) and np.array_equal(owners, squared < 9)
