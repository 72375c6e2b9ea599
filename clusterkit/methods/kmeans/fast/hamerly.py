"""Hamerly's pass, which suits any rows. It measures each row no more finely than it must.

Rows whose separation has run out are measured in float32, a tile at a time: first by their sketch,
if they have one, and then in full. Close calls are measured again in float64, and those still too
close to call are decided as the exact step would, digit for digit.

Distances here are plain, not squared, and in screen units: (x - origin) * scale.
"""

from typing import Any

import numpy as np

from clusterkit.methods.kmeans.fast.carrying import add_costs, folded, move_long, move_short
from clusterkit.methods.kmeans.fast.screens import Centres, HamerlyScreen, Labelling, Scratch, Space
from clusterkit.native import lanes as v
from clusterkit.native.host import SINGLES
from clusterkit.native.jit import callee, helper, loose_helper
from clusterkit.native.signatures import ABREAST, BATCH, Matrix, Stored
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import added, fill_tile_from, index, measure_abreast, read_row
from clusterkit.support.arrays import Floats, Floats32, Ints

# A row of up to this many columns does not repay setting up a loop along it.
_SHORT_ROW = 7
# Rounding a row to float32 moves it by less than this share of its length.
_NARROWING_MARGIN = 3 * 2.0**-24
# What a sum loses: in float32 for each column, and in float64 in all.
_SUM32_MARGIN, _SUM64_MARGIN = 2.0**-24, 1e-10
# Distances whose squares lose digits: in float32, and in float64 and the data's own units.
_UNDERFLOW32_MARGIN, _UNDERFLOW64_MARGIN = 2.0**-53, 1e-150
# A separation is rounded down whenever it is stored. This and the sums' margins leave enough to
# spare for the rounding of the centres' shifts, which add up to less while a row is skipped.
_STORING_MARGIN = 4 * 2.0**-24
_SHRINK = np.float32(1 - _STORING_MARGIN)
_BEST, _LOWER, _UPPER, _TOLERANCE = range(4)


@helper
def _expire(
    labels: Ints, held: Floats32, steps: Floats32, start: int, stop: int, expired: Ints
) -> Any:
    """Reduce the separations, and list the rows that have none left."""
    count, even = 0, stop - (stop - start) % SINGLES
    for first in range(start, even, SINGLES):
        separations = v.subtract(v.load(held, first), v.look_up(steps, labels, first))
        v.store(held, first, v.multiply(separations, v.singles(_SHRINK)))
        bits = v.not_positive(separations)
        for lane in range(0, SINGLES, 8):
            count = v.list_bits(bits >> index(lane), first + lane, expired, count)
    # The few that do not fill a vector are simply measured every time.
    for i in range(even, stop):
        expired[count] = i
        count += 1
    return count


@loose_helper
def _sum_of_gaps(row: Floats, Y: Floats, c: int, absolute: bool) -> float:
    distance = 0.0
    for j in range(Y.shape[1]):
        distance += folded(row[j] - Y[c, j], absolute)
    return distance


@callee
def _decide(row: Floats, centres: Centres, own: int) -> int:
    """`assignment.nearest` of `Distance.between`, for one row."""
    best, near = 0, np.inf
    for c in range(len(centres.exact)):
        distance = 0.0
        for j in range(centres.exact.shape[1]):
            distance += folded(row[j] - centres.exact[c, j], centres.absolute)
        distance *= centres.factor
        if distance < near or (distance == near and c == own):
            best, near = c, distance
    return best


@helper
def _second_look(row: Floats, exact: Floats, absolute: bool) -> tuple[int, float]:
    """The nearest centre and its separation in float64, in the data's units."""
    best, near, far = 0, np.inf, np.inf
    for c in range(len(exact)):
        distance = _sum_of_gaps(row, exact, c, absolute)
        if distance < near:
            best, near, far = c, distance, near
        elif distance < far:
            far = distance
    if not absolute:
        near, far = np.sqrt(near), np.sqrt(far)
    return best, far * (1 - _SUM64_MARGIN) - near - _UNDERFLOW64_MARGIN


@helper
def _settle(
    rows: Labelling, X: Stored, centres: Centres, scratch: Scratch, i: int, best: int
) -> None:
    if not scratch.separations[i] > 0:
        read_row(X, i, rows.row)
        best, separation = _second_look(rows.row, centres.exact, centres.absolute)
        if not separation > 0:
            best, separation = _decide(rows.row, centres, rows.labels[i]), 0.0
        scratch.separations[i] = np.float32(separation * centres.scale) * _SHRINK
    if best != rows.labels[i]:
        if centres.exact.shape[1] <= _SHORT_ROW:
            move_short(rows, X, i, best)
        else:
            move_long(rows, X, i, best)
        scratch.tally[0] += 1


@helper
def _plain(sums: Any, absolute: bool) -> Any:
    return sums if absolute else v.root(sums)


@helper
def _rank_tile(space: Space, absolute: bool, scratch: Scratch) -> None:
    """Measure the tile's rows against every centre, and fill in `ranks`."""
    tile, p = scratch.tile, len(space.origin)
    zero = length = best = number = v.singles(0)
    near = far = v.singles(np.inf)
    for group in range(len(space.narrow) // ABREAST):
        distances = measure_abreast(tile, space.narrow, group * ABREAST, p, absolute)
        for place in range(ABREAST):
            best = v.if_less(distances[place], near, number, best)
            far = v.lesser(far, v.greater(distances[place], near))
            near = v.lesser(distances[place], near)
            number = v.add(number, v.singles(1))
    for j in range(p):
        length = added(v.load(tile, j * SINGLES), zero, length, absolute)
    by_length = v.singles(_NARROWING_MARGIN + 3 * space.error)
    tolerance = v.multiply_add(_plain(length, absolute), by_length, v.singles(_UNDERFLOW32_MARGIN))
    by_distance = (p + 8) * _SUM32_MARGIN + space.error
    lower = v.subtract(v.multiply(_plain(far, absolute), v.singles(1 - by_distance)), tolerance)
    upper = v.multiply_add(_plain(near, absolute), v.singles(1 + by_distance), tolerance)
    for place, lanes in enumerate((best, lower, upper, tolerance)):
        v.store(scratch.ranks, place * SINGLES, lanes)


@helper
def _widen(space: Space, scratch: Scratch) -> None:
    """A sketch hides the angle between what it leaves of a row and of a centre, whose lengths are
    its last column. The lower bound took them to be parallel; the upper must take them opposed."""
    ranks, last = scratch.ranks, len(space.origin) - 1
    for lane in range(SINGLES):
        hidden = 4.0 * scratch.tile[last, lane] * space.narrow[index(ranks[_BEST, lane]), last]
        upper = np.sqrt(np.float64(ranks[_UPPER, lane]) ** 2 + hidden)
        ranks[_UPPER, lane] = (
            upper * (1 + 8 * _SUM32_MARGIN + space.error) + ranks[_TOLERANCE, lane]
        )


@helper
def _measure(
    rows: Labelling,
    X: Stored,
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
        fill_tile_from(space.X, space.origin, centres.scale, scratch.tile, expired, first)
        _rank_tile(space, centres.absolute, scratch)
        if is_sketch:
            _widen(space, scratch)
        # Most rows stay where they are. Picking out the others first spares a branch on each.
        others = index(0)
        for lane in range(index(len(chosen))):
            i = index(chosen[lane])
            scratch.separations[i] = separation = ranks[_LOWER, lane] - ranks[_UPPER, lane]
            scratch.lanes[others] = lane
            others += index((np.int32(ranks[_BEST, lane]) != rows.labels[i]) | (not separation > 0))
        for other in range(others):
            lane = index(scratch.lanes[other])
            if is_sketch and not scratch.separations[chosen[lane]] > 0:
                expired[kept] = chosen[lane]
                kept += 1
            else:
                _settle(rows, X, centres, scratch, chosen[lane], int(ranks[_BEST, lane]))
    return kept


@helper
def _follow(centres: Centres, anchors: Floats, full: Space) -> None:
    """Take up new anchors, and work out what their move may have taken off each separation:
    its own centre's shift and the greatest of the others'."""
    k, steps = len(anchors), centres.steps
    greatest = second = 0.0
    for c in range(k):
        shift = _sum_of_gaps(anchors[c], centres.exact, c, centres.absolute)
        centres.shifts[c] = shift = shift if centres.absolute else np.sqrt(shift)
        if shift > second:  # never for a dropped cluster
            greatest, second = max(greatest, shift), min(greatest, shift)
        for j in range(anchors.shape[1]):
            centres.exact[c, j] = anchors[c, j]
            narrow = (anchors[c, j] - full.origin[j]) * centres.scale
            full.narrow[c, j] = narrow if narrow == narrow else np.inf
    for c in range(k):
        shift = centres.shifts[c]
        step = shift + (second if shift == greatest else greatest)
        # A dropped cluster may still hold rows of weight 0, whose separations must run out.
        steps[c] = step * centres.scale + _UNDERFLOW32_MARGIN**2 if step == step else np.inf


def screen_rows(
    rows: Labelling,
    full: Space,
    sketch: Space,
    centres: Centres,
    scratch: Scratch,
    anchors: Matrix,
    first: int,
    last: int,
) -> None:
    """Bring labels, bounds and sums up to date with `anchors`, for the rows from `first` to before
    `last`. A pass begins at row 0, and may take several calls."""
    if not first:
        _follow(centres, anchors, full)
        for place in range(len(scratch.tally)):
            scratch.tally[place] = 0
    for start in range(first, last, BATCH):
        count = _expire(
            rows.labels,
            scratch.separations,
            centres.steps,
            start,
            min(start + BATCH, last),
            scratch.expired,
        )
        for is_sketch in range(len(sketch.origin) > 0, -1, -1):
            scratch.tally[1] += count * is_sketch
            rows.measured[0] += count * len(anchors) * (1 - is_sketch)
            space = sketch if is_sketch else full
            count = _measure(rows, full.X, space, centres, scratch, count, bool(is_sketch))
            scratch.tally[2] += count


KERNELS = screen_rows, add_costs


def self_test(kernels: Kernels) -> bool:
    return HamerlyScreen.passes_self_test(kernels, 5, 11)
