"""The compiled screen: settle every row whose nearest centre is clear beyond rounding error.

A row's `lead` is a lower bound on how much nearer its own centre is than any other (Hamerly).
Rows whose lead has run out are measured in float32, a tile at a time; close calls again in
float64; and those still too close to call are marked for the exact step. Where a full measurement
is costly, a row also keeps a shortlist of its nearest centres with a bound for each (Drake), and is
measured against those alone for as long as the rest stay out of reach.

Distances here are plain, not squared, and in screen units: (x - origin) * scale.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.types import boolean, float64, int64

from clusterkit.arrays import Floats, Floats32, Ints
from clusterkit.compiled import lanes as v
from clusterkit.compiled.jit import array, helper, kernel, loose_helper, record
from clusterkit.compiled.lanes import SINGLES as WIDTH
from clusterkit.compiled.tiles import ABREAST, SHORT_ROW, added, fill_tile, index, measure_abreast

BATCH = 2048
LISTED = 8  # centres on a shortlist
# After a shortlist's bounds come one for all other centres, and the upper bound on the own one.
_OUTER, _UPPER = LISTED, LISTED + 1
_ROUNDING = 2.0**-24
_SHRINK, _GROW = np.float32(1 - 4 * _ROUNDING), np.float32(1 + 4 * _ROUNDING)
_UNDERFLOW = 2.0**-53  # covers squares too small for float32, in any number of columns
_UNSURE, _FAR = np.float32(-np.inf), np.float32(np.inf)


class Members(NamedTuple):
    X: Floats  # (n, p)
    weights: Floats  # (n,), or empty
    labels: Ints  # (n,) k for a row that has no cluster yet
    leads: Floats32  # (n,)
    sums: Floats  # (k + 1, limbs, p + 1), see hard/sums.py
    splitters: Floats  # (limbs,)
    unit_mass: float
    shortlists: Ints  # (n, LISTED), or empty
    bounds: Floats32  # (n, LISTED + 2), each offset by its centre's drift at the time


class Centres(NamedTuple):
    exact: Floats  # (k, p) NaN for a dropped cluster
    narrow: Floats32  # (k, p) padded with infinite centres and zero columns
    steps: Floats32  # (k + 1,) what the last move may have taken off a member's lead
    drift: Floats32  # each padded centre's path so far, and last the sum of the longest steps
    origin: Floats
    scale: float
    absolute: bool
    tag_mask: int  # clears the low bits of a float32, to make room for a centre's number


class Scratch(NamedTuple):
    expired: Ints  # (BATCH,) row numbers
    tile: Floats32  # (p, WIDTH)
    ranks: Floats32  # (3, WIDTH) nearest centre, lead, upper bound
    nearest: Floats32  # (LISTED + 1, WIDTH) the least distances, tagged; then their lower bounds
    tags: Ints  # (LISTED + 1, WIDTH)
    row: Floats32  # (p padded,)
    rest: Floats  # (p + 1,)
    tally: Ints  # rows moved, rows unsure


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
def _move(rows: Members, i: int, target: int, rest: Floats) -> None:
    """Carry row i's share of the exact sums to another cluster, as `SumGrid.move` does."""
    p, limbs = index(rows.X.shape[1]), index(rows.splitters.size)
    row, old, new = index(i), index(rows.labels[index(i)]), index(target)
    rows.labels[row] = target
    weight = rows.weights[row] if rows.weights.size else 1.0
    if p <= SHORT_ROW:
        for j in range(p + index(1)):
            value = weight * (rows.X[row, j] if j < p else rows.unit_mass)
            for limb in range(limbs):
                value -= _carry(rows, value, old, new, limb, j)
        return
    for j in range(p):
        rest[j] = weight * rows.X[row, j]
    rest[p] = weight * rows.unit_mass
    for limb in range(limbs):
        for j in range(p + index(1)):
            rest[j] -= _carry(rows, rest[j], old, new, limb, j)


@helper
def _carry(rows: Members, value: float, old: int, new: int, limb: int, j: int) -> Any:
    piece = (value + rows.splitters[limb]) - rows.splitters[limb]
    rows.sums[new, limb, j] += piece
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
def _settle(rows: Members, centres: Centres, scratch: Scratch, i: int, best: int, lead: Any) -> None:
    if not lead > 0:
        best, exact_lead = _second_look(rows.X, i, centres.exact, centres.absolute)
        if rows.bounds.size:
            rows.bounds[i, _UPPER] = _FAR
        if not exact_lead > 0:
            rows.leads[i] = _UNSURE
            scratch.tally[1] += 1
            return
        lead = np.float32(exact_lead * centres.scale) * _SHRINK
    rows.leads[i] = lead
    if best != rows.labels[i]:
        _move(rows, i, best, scratch.rest)
        scratch.tally[0] += 1


@helper
def _plain(sums: Any, absolute: bool) -> Any:
    return sums if absolute else v.root(sums)


@helper
def _rank(distance: Any, number: Any, best: Any, near: Any, far: Any) -> Any:
    return (
        v.if_less(distance, near, number, best),
        v.lesser(distance, near),
        v.lesser(far, v.greater(distance, near)),
    )


@helper
def _enlist(nearest: Floats32, distance: Any, mask: int, c: int) -> None:
    """Insert a distance in order. Its low bits carry the centre's number along."""
    entry = v.tagged(v.lesser(distance, v.singles(3e38)), mask, c)
    for place in range(LISTED + 1):
        held = v.load(nearest, place * WIDTH)
        v.store(nearest, place * WIDTH, v.lesser(held, entry))
        entry = v.greater(held, entry)


@helper
def _rank_tile(centres: Centres, scratch: Scratch, makes_lists: bool) -> None:
    """Measure the tile's rows against every centre, and fill in `ranks` and `nearest`."""
    tile, narrow, absolute, mask = scratch.tile, centres.narrow, centres.absolute, centres.tag_mask
    p = len(tile)
    zero = length = best = number = v.singles(0)
    near = far = v.singles(np.inf)
    for place in range((LISTED + 1) * makes_lists):
        v.store(scratch.nearest, place * WIDTH, far)
    for group in range(len(narrow) // ABREAST):
        c = group * ABREAST
        d0, d1, d2, d3 = measure_abreast(tile, narrow, c, p, absolute)
        best, near, far = _rank(d0, number, best, near, far)
        best, near, far = _rank(d1, v.add(number, v.singles(1)), best, near, far)
        best, near, far = _rank(d2, v.add(number, v.singles(2)), best, near, far)
        best, near, far = _rank(d3, v.add(number, v.singles(3)), best, near, far)
        number = v.add(number, v.singles(ABREAST))
        if makes_lists:
            for place, sums in enumerate((d0, d1, d2, d3)):
                _enlist(scratch.nearest, sums, mask, c + place)
    # Narrowing blurs a distance in step with the row's length; adding up, with the distance.
    for j in range(p):
        length = added(v.load(tile, j * WIDTH), zero, length, absolute)
    blur = v.multiply_add(_plain(length, absolute), v.singles(3 * _ROUNDING), v.singles(_UNDERFLOW))
    less, more = v.singles(1 - (p + 8) * _ROUNDING), v.singles(1 + (p + 8) * _ROUNDING)
    below = v.subtract(zero, blur)
    upper = v.multiply_add(_plain(near, absolute), more, blur)
    lower = v.multiply_add(_plain(far, absolute), less, below)
    v.store(scratch.ranks, 0, best)
    v.store(scratch.ranks, WIDTH, v.subtract(lower, upper))
    v.store(scratch.ranks, 2 * WIDTH, upper)
    for place in range((LISTED + 1) * makes_lists):
        entry = v.load(scratch.nearest, place * WIDTH)
        v.store(scratch.tags, place * WIDTH, entry)
        bound = v.multiply_add(_plain(v.tagged(entry, mask, 0), absolute), less, below)
        v.store(scratch.nearest, place * WIDTH, bound)


@helper
def _prefetch_row(X: Floats, i: int) -> None:
    p = X.shape[1]
    v.prefetch(X, i * p + p - 1)
    for j in range(0, min(p, 128), 8):
        v.prefetch(X, i * p + j)


@helper
def _measure_tiles(rows: Members, centres: Centres, scratch: Scratch, count: int) -> None:
    ranks, drift, makes_lists = scratch.ranks, centres.drift, rows.bounds.size > 0
    for first in range(0, count, WIDTH):
        chosen = scratch.expired[first : min(first + WIDTH, count)]
        fill_tile(rows.X, centres.origin, centres.scale, scratch.tile, chosen, scratch.expired[first + WIDTH : count])
        _rank_tile(centres, scratch, makes_lists)
        for lane in range(index(len(chosen) * makes_lists)):
            i = index(chosen[lane])
            for place in range(LISTED):
                rows.shortlists[i, place] = c = scratch.tags[place, lane] & ~centres.tag_mask
                rows.bounds[i, place] = (scratch.nearest[place, lane] + drift[c]) * _SHRINK
            rows.bounds[i, _OUTER] = (scratch.nearest[_OUTER, lane] + drift[-1]) * _SHRINK
            rows.bounds[i, _UPPER] = ranks[2, lane] * _GROW - drift[int(ranks[0, lane])] * _SHRINK
        # Most rows stay where they are. Picking out the others first spares a branch on each.
        others = index(0)
        for lane in range(index(len(chosen))):
            i = index(chosen[lane])
            rows.leads[i] = ranks[1, lane]
            scratch.tags[0, others] = lane
            others += index((np.int32(ranks[0, lane]) != rows.labels[i]) | (not ranks[1, lane] > 0))
        for other in range(others):
            lane = index(scratch.tags[0, other])
            _settle(rows, centres, scratch, chosen[lane], int(ranks[0, lane]), ranks[1, lane])


@helper
def _rival_bound(rows: Members, drift: Floats32, i: int, own: int, first: int) -> Any:
    """The least lower bound among the shortlisted centres from place `first` on, but `own`."""
    least = _FAR
    for place in range(first, LISTED):
        c = np.uint32(rows.shortlists[i, place])
        least = min(least, _FAR if c == own else rows.bounds[i, place] - drift[c])
    return least


@helper
def _renew_leads(rows: Members, centres: Centres, expired: Ints, count: int) -> int:
    """Let the shortlists' bounds clear what they can without the row itself; keep the rest."""
    drift, kept = centres.drift, 0
    for slot in range(count):
        i = index(expired[slot])
        own = rows.labels[i]
        if own < len(centres.exact) and rows.leads[i] != _UNSURE:
            lower = min(_rival_bound(rows, drift, i, own, 0), rows.bounds[i, _OUTER] - drift[-1])
            rows.leads[i] = (lower - (rows.bounds[i, _UPPER] + drift[own]) * _GROW) * _SHRINK
        expired[kept] = i
        kept += not rows.leads[i] > 0
    return kept


@helper
def _measure_listed(row: Floats32, narrow: Floats32, listed: Ints, absolute: bool) -> Any:
    """The distances from one row to four centres, and its length."""
    width = len(row)
    zero = length = d0 = d1 = d2 = d3 = v.singles(0)
    for j in range(0, width, WIDTH):
        x = v.load(row, j)
        length = added(x, zero, length, absolute)
        d0 = added(x, v.load(narrow, listed[0] * width + j), d0, absolute)
        d1 = added(x, v.load(narrow, listed[1] * width + j), d1, absolute)
        d2 = added(x, v.load(narrow, listed[2] * width + j), d2, absolute)
        d3 = added(x, v.load(narrow, listed[3] * width + j), d3, absolute)
    return (v.total(d0), v.total(d1), v.total(d2), v.total(d3)), v.total(length)


@helper
def _measure_shortlists(rows: Members, centres: Centres, scratch: Scratch, count: int) -> int:
    """Measure rows against their shortlists; keep those that another centre might have won."""
    X, expired, row, drift, absolute = rows.X, scratch.expired, scratch.row, centres.drift, centres.absolute
    error = (len(row) // WIDTH + WIDTH + 8) * _ROUNDING
    less, more, kept = np.float32(1 - error), np.float32(1 + error), 0
    for slot in range(count):
        i = index(expired[slot])
        expired[kept] = i
        own = rows.labels[i]
        outer = rows.bounds[i, _OUTER] - drift[-1]
        if own == len(centres.exact) or not outer > rows.bounds[i, _UPPER] + drift[own]:
            kept += 1
            continue
        if slot + 2 < count:
            _prefetch_row(X, expired[slot + 2])
        for j in range(index(X.shape[1])):
            row[j] = (X[i, j] - centres.origin[j]) * centres.scale
        best, upper = 0, _FAR
        for first in range(0, LISTED, ABREAST):
            if first and _rival_bound(rows, drift, i, -1, first) > upper:
                break
            sums, length = _measure_listed(row, centres.narrow, rows.shortlists[i, first:], absolute)
            blur = np.float32((length if absolute else np.sqrt(length)) * 3 * _ROUNDING + _UNDERFLOW)
            for place in range(ABREAST):
                c, distance = rows.shortlists[i, first + place], sums[place]
                distance = distance if absolute else np.sqrt(distance)
                rows.bounds[i, first + place] = (distance * less - blur + drift[c]) * _SHRINK
                best = c if distance * more + blur < upper else best
                upper = min(upper, distance * more + blur)
        if not outer > upper:
            kept += 1
            continue
        rows.bounds[i, _UPPER] = upper * _GROW - drift[best] * _SHRINK
        lead = (min(_rival_bound(rows, drift, i, best, 0), outer) - upper) * _SHRINK
        _settle(rows, centres, scratch, np.int64(i), best, lead)
    return kept


_F32, _F64, _I64 = array("float32"), array("float64"), array("int64")
_GRID32, _INT_GRID = array("float32", 2), array("int32", 2)


@kernel(
    record(
        Members,
        array("float64", 2, readonly=True),
        array("float64", readonly=True),
        array("int32"),
        _F32,
        array("float64", 3),
        _F64,
        float64,
        _INT_GRID,
        _GRID32,
    ),
    record(Centres, array("float64", 2), _GRID32, _F32, _F32, _F64, float64, boolean, int64),
    record(Scratch, _I64, _GRID32, _GRID32, _GRID32, _INT_GRID, _F32, _F64, _I64),
)
def sift(rows: Members, centres: Centres, scratch: Scratch) -> None:
    """Bring labels, leads and sums up to date. Rows left unsure get a lead of -inf."""
    scratch.tally[0] = scratch.tally[1] = 0
    for start in range(0, len(rows.X), BATCH):
        stop = min(start + BATCH, len(rows.X))
        count = _expire(rows, centres.steps, start, stop, scratch.expired)
        if rows.bounds.size:
            count = _renew_leads(rows, centres, scratch.expired, count)
            count = _measure_shortlists(rows, centres, scratch, count)
        _measure_tiles(rows, centres, scratch, count)
