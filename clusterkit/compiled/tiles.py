"""A tile is a few rows turned on their side, one row to a lane, so that a vector holds one column.

Indices are made unsigned in inner loops, which spares Numba's check for negative ones.
"""

from typing import Any

import numpy as np

from clusterkit.arrays import Floats, Ints
from clusterkit.compiled import lanes as v
from clusterkit.compiled.jit import helper

# A row of up to this many columns does not repay setting up a loop along it.
SHORT_ROW = 7
index: Any = np.uint64


@helper
def fill_tile(
    X: Floats, origin: Floats, scale: float, tile: Any, chosen: Ints, ahead: Ints
) -> None:
    """Put (x - origin) * scale of the chosen rows in the tile, and send for the rows ahead."""
    p = X.shape[1]
    if p <= SHORT_ROW:
        for j in range(index(p)):
            for lane in range(index(len(chosen))):
                tile[j, lane] = (X[index(chosen[lane]), j] - origin[j]) * scale
        for i in ahead[: len(chosen)]:
            v.prefetch(X, i * p)
        return
    for lane in range(0, len(chosen), 8):
        starts = _eight_starts(chosen, lane, p)
        for i in ahead[lane : lane + 8]:
            v.prefetch(X, i * p)
        for first in range(0, p, 8):
            # The last square may overlap the one before.
            v.turn_square(X, starts, origin, min(first, p - 8), scale, tile, lane)
            for i in ahead[lane : lane + 8]:
                v.prefetch(X, i * p + min(first + 7, p - 1))


@helper
def _eight_starts(chosen: Ints, lane: int, p: int) -> Any:
    def start(step: int) -> Any:
        return chosen[min(lane + step, len(chosen) - 1)] * p

    return start(0), start(1), start(2), start(3), start(4), start(5), start(6), start(7)


@helper
def added(x: Any, centre: Any, so_far: Any, absolute: bool) -> Any:
    gaps = v.subtract(x, centre)
    return v.add(so_far, v.magnitude(gaps)) if absolute else v.multiply_add(gaps, gaps, so_far)


@helper
def measure_abreast(tile: Any, centres: Any, c: int, p: int, absolute: bool) -> Any:
    """Sums of squared or absolute differences from the tile's rows to centres c to c + 3."""
    d0 = d1 = d2 = d3 = v.like(tile, 0)
    for j in range(p):
        x = v.load(tile, j * tile.shape[1])
        d0 = added(x, v.like(tile, centres[c, j]), d0, absolute)
        d1 = added(x, v.like(tile, centres[c + 1, j]), d1, absolute)
        d2 = added(x, v.like(tile, centres[c + 2, j]), d2, absolute)
        d3 = added(x, v.like(tile, centres[c + 3, j]), d3, absolute)
    return d0, d1, d2, d3
