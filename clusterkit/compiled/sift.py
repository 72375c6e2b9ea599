"""The compiled screen: settle every row whose nearest centre is clear beyond rounding error.

A row's `lead` is a lower bound on how much nearer its own centre is than any other (Hamerly).
Rows whose lead has run out are measured in float32, a tile at a time: first by their sketch, if
they have one, and then in full. Close calls are measured again in float64, and those still too
close to call are marked for the exact step.

Distances here are plain, not squared, and in screen units: (x - origin) * scale.
"""

from typing import Any

import numpy as np

from clusterkit.arrays import Floats, Floats32, Ints
from clusterkit.compiled import lanes as v
from clusterkit.compiled.host import SINGLES
from clusterkit.compiled.jit import helper, loose_helper
from clusterkit.compiled.records import ABREAST, BATCH, Centres, Members, Scratch, Space
from clusterkit.compiled.tiles import SHORT_ROW, added, fill_tile, index, measure_abreast

_ROUNDING = 2.0**-24
_SHRINK = np.float32(1 - 4 * _ROUNDING)
_UNDERFLOW = 2.0**-53  # covers squares too small for float32, in any number of columns
_BEST, _LOWER, _UPPER, _BLUR = range(4)


@helper
def _expire(rows: Members, steps: Floats32, start: int, stop: int, expired: Ints) -> Any:
    count = index(0)
    for i in range(index(start), index(stop)):
        lead = (rows.leads[i] - steps[np.uint32(rows.labels[i])]) * _SHRINK
        rows.leads[i] = lead
        expired[count] = i
        count += index(lead <= 0)
    return np.int64(count)


@helper
def _move(rows: Members, X: Floats, i: int, target: int, rest: Floats) -> None:
    """Carry row i's share of the exact sums to another cluster, as `SumGrid.move` does."""
    p, limbs = index(X.shape[1]), index(rows.splitters.size)
    row, old, new = index(i), index(rows.labels[index(i)]), index(target)
    rows.labels[row] = target
    if not limbs:
        return
    weight = rows.weights[row] if rows.weights.size else 1.0
    if p <= SHORT_ROW:
        for j in range(p + index(1)):
            value = weight * (X[row, j] if j < p else rows.unit_mass)
            for limb in range(limbs):
                value -= _carry(rows, value, old, new, limb, j)
                if value == 0:
                    break
        return
    for j in range(p):
        rest[j] = weight * X[row, j]
    rest[p] = weight * rows.unit_mass
    for limb in range(limbs):
        for j in range(p + index(1)):
            rest[j] -= _carry(rows, rest[j], old, new, limb, j)


@helper
def _carry(rows: Members, value: float, old: int, new: int, limb: int, j: int) -> Any:
    piece = (value + rows.splitters[limb]) - rows.splitters[limb]
    rows.sums[new, limb, j] += piece
    if old < len(rows.sums) - 1:  # the sums of rows without a cluster are never read
        rows.sums[old, limb, j] -= piece
    return piece


@loose_helper
def _second_look(X: Floats, i: int, exact: Floats, absolute: bool) -> tuple[int, float]:
    """The nearest centre and its lead in float64, in the data's units."""
    best, near, far = 0, np.inf, np.inf
    for c in range(len(exact)):
        distance = 0.0
        for j in range(X.shape[1]):
            gap = X[i, j] - exact[c, j]
            distance += abs(gap) if absolute else gap * gap
        if distance < near:
            best, near, far = c, distance, near
        elif distance < far:
            far = distance
    if not absolute:
        near, far = np.sqrt(near), np.sqrt(far)
    return best, far * (1 - 1e-10) - near - 1e-150


@helper
def _settle(
    rows: Members, X: Floats, centres: Centres, scratch: Scratch, i: int, best: int
) -> None:
    if not rows.leads[i] > 0:
        best, lead = _second_look(X, i, centres.exact, centres.absolute)
        if not lead > 0:
            rows.leads[i] = -np.inf
            scratch.tally[1] += 1
            return
        rows.leads[i] = np.float32(lead * centres.scale) * _SHRINK
    if best != rows.labels[i]:
        _move(rows, X, i, best, scratch.rest)
        scratch.tally[0] += 1


@helper
def _plain(sums: Any, absolute: bool) -> Any:
    return sums if absolute else v.root(sums)


@helper
def _rank_tile(space: Space, absolute: bool, scratch: Scratch) -> None:
    """Measure the tile's rows against every centre, and fill in `ranks`."""
    tile, p = scratch.tile, space.X.shape[1]
    zero = length = best = number = v.singles(0)
    near = far = v.singles(np.inf)
    for group in range(len(space.narrow) // ABREAST):
        distances = measure_abreast(tile, space.narrow, group * ABREAST, p, absolute)
        for place in range(ABREAST):
            best = v.if_less(distances[place], near, number, best)
            far = v.lesser(far, v.greater(distances[place], near))
            near = v.lesser(distances[place], near)
            number = v.add(number, v.singles(1))
    # Narrowing blurs a distance in step with the row's length; adding up, with the distance.
    for j in range(p):
        length = added(v.load(tile, j * SINGLES), zero, length, absolute)
    by_length = v.singles(3 * (_ROUNDING + space.error))
    blur = v.multiply_add(_plain(length, absolute), by_length, v.singles(_UNDERFLOW))
    by_distance = (p + 8) * _ROUNDING + space.error
    lower = v.subtract(v.multiply(_plain(far, absolute), v.singles(1 - by_distance)), blur)
    upper = v.multiply_add(_plain(near, absolute), v.singles(1 + by_distance), blur)
    for place, lanes in enumerate((best, lower, upper, blur)):
        v.store(scratch.ranks, place * SINGLES, lanes)


@helper
def _widen(space: Space, scratch: Scratch) -> None:
    """A sketch hides the angle between what it leaves of a row and of a centre, whose lengths are
    its last column. The lower bound took them to be parallel; the upper must take them opposed."""
    ranks, last = scratch.ranks, space.X.shape[1] - 1
    for lane in range(SINGLES):
        hidden = 4.0 * scratch.tile[last, lane] * space.narrow[index(ranks[_BEST, lane]), last]
        upper = np.sqrt(np.float64(ranks[_UPPER, lane]) ** 2 + hidden)
        ranks[_UPPER, lane] = upper * (1 + 8 * _ROUNDING + space.error) + ranks[_BLUR, lane]


@helper
def _measure(
    rows: Members,
    X: Floats,
    space: Space,
    centres: Centres,
    scratch: Scratch,
    count: int,
    is_sketch: bool,
) -> int:
    """Settle the expired rows. A sketch keeps those that it cannot, and returns their number."""
    ranks, expired, kept = scratch.ranks, scratch.expired, 0
    for first in range(0, count, SINGLES):
        chosen = expired[first : min(first + SINGLES, count)]
        fill_tile(
            space.X,
            space.origin,
            centres.scale,
            scratch.tile,
            chosen,
            expired[first + SINGLES : count],
        )
        _rank_tile(space, centres.absolute, scratch)
        if is_sketch:
            _widen(space, scratch)
        # Most rows stay where they are. Picking out the others first spares a branch on each.
        others = index(0)
        for lane in range(index(len(chosen))):
            i = index(chosen[lane])
            rows.leads[i] = lead = ranks[_LOWER, lane] - ranks[_UPPER, lane]
            scratch.lanes[others] = lane
            others += index((np.int32(ranks[_BEST, lane]) != rows.labels[i]) | (not lead > 0))
        for other in range(others):
            lane = index(scratch.lanes[other])
            if is_sketch and not rows.leads[chosen[lane]] > 0:
                expired[kept] = chosen[lane]
                kept += 1
            else:
                _settle(rows, X, centres, scratch, chosen[lane], int(ranks[_BEST, lane]))
    return kept


def sift(rows: Members, full: Space, sketch: Space, centres: Centres, scratch: Scratch) -> None:
    """Bring labels, leads and sums up to date. Rows left unsure get a lead of -inf."""
    for start in range(0, len(full.X), BATCH):
        stop = min(start + BATCH, len(full.X))
        count = _expire(rows, centres.steps, start, stop, scratch.expired)
        for is_sketch in range(sketch.X.size > 0, -1, -1):
            scratch.tally[2] += count * is_sketch
            space = sketch if is_sketch else full
            count = _measure(rows, full.X, space, centres, scratch, count, bool(is_sketch))
            scratch.tally[3] += count


KERNELS = (sift,)
