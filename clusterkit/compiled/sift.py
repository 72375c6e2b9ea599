"""The compiled screen: settle every row whose nearest centre is clear beyond rounding error.

A row's `lead` is a lower bound on how much nearer its own centre is than any other (Hamerly).
Rows whose lead has run out are measured in float32, a tile at a time; close calls again in
float64; and those still too close to call are marked for the exact step. Wide rows also keep a
lower bound per centre (Elkan), so that only the centres that could have won are measured.

Distances here are plain, not squared, and in screen units: (x - origin) * scale.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.types import boolean, float64

from clusterkit.arrays import Floats, Floats32, Ints
from clusterkit.compiled import lanes as v
from clusterkit.compiled.jit import array, helper, kernel, loose_helper, record
from clusterkit.compiled.lanes import WIDTH

BATCH = 4096
ABREAST = 4  # centres measured against a tile at once
_ROUNDING = 2.0**-24
_SHRINK = np.float32(1 - 4 * _ROUNDING)
_UNDERFLOW = 2.0**-53  # covers squares too small for float32, in any number of columns
_UNSURE = np.float32(-np.inf)


class Members(NamedTuple):
    X: Floats  # (n, p)
    weights: Floats  # (n,), or empty
    labels: Ints  # (n,) k for a row that has no cluster yet
    leads: Floats32  # (n,)
    sums: Floats  # (k + 1, limbs, p + 1), see hard/sums.py
    splitters: Floats  # (limbs,)
    unit_mass: float
    lower: Floats32  # (n * k + WIDTH,) bound + the centre's drift at the time; or empty
    upper: Floats  # (n,) bound on the own distance - that centre's drift at the time


class Centres(NamedTuple):
    exact: Floats  # (k, p) NaN for a dropped cluster
    narrow: Floats32  # (k, p) padded with infinite centres and zero columns
    steps: Floats32  # (k + 1,) what the last move may have taken off a member's lead
    drift: Floats32  # (k,) each centre's path so far, padded with -inf
    numbers: Floats32  # 0, 1, 2... as long as `drift`
    origin: Floats
    scale: float
    absolute: bool


class Scratch(NamedTuple):
    expired: Ints  # (BATCH,) row numbers
    rivals: Ints  # (k,)
    tile: Floats32  # (p, WIDTH)
    spill: Floats32  # (k padded, WIDTH)
    ranks: Floats32  # (3, WIDTH) nearest centre, lead, upper bound
    row: Floats32  # (p padded,)
    rest: Floats  # (p + 1,)
    tally: Ints  # rows moved, rows unsure


@helper
def _expire(rows: Members, steps: Floats32, start: int, stop: int, expired: Ints) -> int:
    count = np.uint64(0)
    for i in range(np.uint64(start), np.uint64(stop)):
        lead = (rows.leads[i] - steps[np.uint32(rows.labels[i])]) * _SHRINK
        rows.leads[i] = lead
        expired[count] = i
        count += np.uint64(lead <= 0)
    return np.int64(count)  # type: ignore[return-value]


@helper
def _prefetch_row(X: Floats, i: int) -> None:
    p = X.shape[1]
    for j in range(0, min(p, 128), 8):
        v.prefetch(X, i * p + j)


@helper
def _move(rows: Members, i: int, target: int, rest: Floats) -> None:
    """Carry row i's share of the exact sums to another cluster, as `SumGrid.move` does."""
    p = np.uint64(rows.X.shape[1])
    row, old, new = np.uint64(i), np.uint64(rows.labels[i]), np.uint64(target)
    rows.labels[row] = target
    weight = rows.weights[row] if rows.weights.size else 1.0
    for j in range(p):
        rest[j] = weight * rows.X[row, j]
    rest[p] = weight * rows.unit_mass
    for limb in range(np.uint64(rows.splitters.size)):
        splitter = rows.splitters[limb]
        for j in range(np.uint64(rest.size)):
            piece = (rest[j] + splitter) - splitter
            rest[j] -= piece
            rows.sums[new, limb, j] += piece
            rows.sums[old, limb, j] -= piece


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
    rows: Members, centres: Centres, scratch: Scratch, i: int, best: int, lead: Any, upper: Any
) -> None:
    if not lead > 0:
        best, exact_lead = _second_look(rows.X, i, centres.exact, centres.absolute)
        if not exact_lead > 0:
            rows.leads[i] = _UNSURE
            scratch.tally[1] += 1
            return
        lead, upper = np.float32(exact_lead * centres.scale) * _SHRINK, np.float32(np.inf)
    rows.leads[i] = lead
    if rows.lower.size:
        rows.upper[i] = np.float64(upper) - centres.drift[best]
    if best != rows.labels[i]:
        _move(rows, i, best, scratch.rest)
        scratch.tally[0] += 1


@helper
def _gather(gaps: Any, so_far: Any, absolute: bool) -> Any:
    if absolute:
        return v.add(so_far, v.magnitude(gaps))
    return v.multiply_add(gaps, gaps, so_far)


@helper
def _plain(sums: Any, absolute: bool) -> Any:
    return sums if absolute else v.root(sums)


@helper
def _rank_tile(centres: Centres, scratch: Scratch, keeps_bounds: bool, absolute: bool) -> None:
    """Measure the tile's rows against every centre, and fill in `scratch.ranks`."""
    tile, narrow = scratch.tile, centres.narrow
    p = len(tile)
    zero = length = best = v.splat(0)
    near = far = v.splat(np.inf)
    for j in range(p):
        length = _gather(v.load(tile, j * WIDTH), length, absolute)
    # Narrowing blurs a distance in step with the row's length; adding up, with the distance.
    blur = v.multiply_add(_plain(length, absolute), v.splat(3 * _ROUNDING), v.splat(_UNDERFLOW))
    less, more = v.splat(1 - (p + 8) * _ROUNDING), v.splat(1 + (p + 8) * _ROUNDING)
    below = v.subtract(zero, blur)
    for group in range(len(narrow) // ABREAST):
        c = group * ABREAST
        d0 = d1 = d2 = d3 = zero
        for j in range(p):
            x = v.load(tile, j * WIDTH)
            d0 = _gather(v.subtract(x, v.splat(narrow[c, j])), d0, absolute)
            d1 = _gather(v.subtract(x, v.splat(narrow[c + 1, j])), d1, absolute)
            d2 = _gather(v.subtract(x, v.splat(narrow[c + 2, j])), d2, absolute)
            d3 = _gather(v.subtract(x, v.splat(narrow[c + 3, j])), d3, absolute)
        best, near, far = _rank(d0, c, centres.numbers, best, near, far)
        best, near, far = _rank(d1, c + 1, centres.numbers, best, near, far)
        best, near, far = _rank(d2, c + 2, centres.numbers, best, near, far)
        best, near, far = _rank(d3, c + 3, centres.numbers, best, near, far)
        if keeps_bounds:
            for place, sums in enumerate((d0, d1, d2, d3)):
                bound = v.multiply_add(_plain(sums, absolute), less, below)
                v.store(scratch.spill, (c + place) * WIDTH, bound)
    upper = v.multiply_add(_plain(near, absolute), more, blur)
    v.store(scratch.ranks, 0, best)
    v.store(scratch.ranks, WIDTH, v.subtract(v.multiply_add(_plain(far, absolute), less, below), upper))
    v.store(scratch.ranks, 2 * WIDTH, upper)


@helper
def _rank(distance: Any, c: int, numbers: Floats32, best: Any, near: Any, far: Any) -> Any:
    return (
        v.if_less(distance, near, v.splat(numbers[np.uint64(c)]), best),
        v.lesser(distance, near),
        v.lesser(far, v.greater(distance, near)),
    )


@helper
def _measure_tiles(rows: Members, centres: Centres, scratch: Scratch, count: int) -> None:
    X, expired, k = rows.X, scratch.expired, np.uint64(len(centres.exact))
    for first in range(0, count, WIDTH):
        size = np.uint64(min(WIDTH, count - first))
        for lane in range(size):
            i = np.uint64(expired[np.uint64(first) + lane])
            if first + WIDTH + np.int64(lane) < count:
                _prefetch_row(X, expired[np.uint64(first + WIDTH) + lane])
            for j in range(np.uint64(X.shape[1])):
                scratch.tile[j, lane] = (X[i, j] - centres.origin[j]) * centres.scale
        _rank_tile(centres, scratch, rows.lower.size > 0, centres.absolute)
        for lane in range(size):
            i = np.uint64(expired[np.uint64(first) + lane])
            if rows.lower.size:
                for c in range(k):
                    rows.lower[i * k + c] = (scratch.spill[c, lane] + centres.drift[c]) * _SHRINK
            best, lead = np.int64(scratch.ranks[0, lane]), scratch.ranks[1, lane]
            _settle(rows, centres, scratch, np.int64(i), best, lead, scratch.ranks[2, lane])


@helper
def _bounds(rows: Members, centres: Centres, i: int, first: int, own: int) -> Any:
    """Row i's lower bounds for WIDTH centres from `first`; infinite for `own` and the padding."""
    stored = v.load(rows.lower, i * len(centres.exact) + first)
    offsets = v.magnitude(v.subtract(v.load(centres.numbers, first), v.splat(own)))
    bounds = v.subtract(stored, v.load(centres.drift, first))
    return v.if_less(offsets, v.splat(0.5), v.splat(np.inf), bounds)


@helper
def _nearest_rival(rows: Members, centres: Centres, i: int, own: int) -> Any:
    least = v.splat(np.inf)
    for first in range(0, len(centres.exact), WIDTH):
        least = v.lesser(_bounds(rows, centres, i, first, own), least)
    return v.least(least)


@helper
def _pair(row: Floats32, narrow: Floats32, c: int, absolute: bool) -> Any:
    """The distance from `row` to centre c, or to the origin if c is negative."""
    sums = v.splat(0)
    for j in range(0, len(row), WIDTH):
        x = v.load(row, j)
        gaps = x if c < 0 else v.subtract(x, v.load(narrow, c * len(row) + j))
        sums = _gather(gaps, sums, absolute)
    return v.total(sums) if absolute else np.sqrt(v.total(sums))


@helper
def _renew_leads(rows: Members, centres: Centres, expired: Ints, count: int) -> int:
    """Let the per-centre bounds clear what they can without the row itself; keep the rest."""
    k, kept = len(centres.exact), 0
    for slot in range(count):
        i, own = expired[slot], rows.labels[expired[slot]]
        if slot + 8 < count:
            for first in range(0, k + 15, 16):
                v.prefetch(rows.lower, expired[slot + 8] * k + first)
        if own < k and rows.leads[i] != _UNSURE:
            upper = rows.upper[i] + centres.drift[own]
            rows.leads[i] = np.float32(_nearest_rival(rows, centres, i, own) - upper) * _SHRINK
        expired[kept] = i
        kept += not rows.leads[i] > 0
    return kept


@helper
def _measure_rivals(rows: Members, centres: Centres, scratch: Scratch, count: int) -> int:
    """Measure rows against just the centres that could have won; keep those with many such."""
    X, expired, row, absolute = rows.X, scratch.expired, scratch.row, centres.absolute
    k, kept = len(centres.exact), 0
    error = (len(row) // WIDTH + WIDTH + 8) * _ROUNDING
    less, more = np.float32(1 - error), np.float32(1 + error)
    for slot in range(count):
        i, own = expired[slot], np.int64(rows.labels[expired[slot]])
        expired[kept] = i
        if own == k:
            kept += 1
            continue
        if slot + 2 < count:
            _prefetch_row(X, expired[slot + 2])
        for j in range(np.uint64(X.shape[1])):
            row[j] = (X[np.uint64(i), j] - centres.origin[j]) * centres.scale
        blur = np.float32(_pair(row, centres.narrow, -1, absolute) * 3 * _ROUNDING + _UNDERFLOW)
        distance = _pair(row, centres.narrow, own, absolute)
        rows.lower[i * k + own] = (distance * less - blur + centres.drift[own]) * _SHRINK
        best, upper, rivals = own, distance * more + blur, 0
        for first in range(0, k, WIDTH):
            flags = v.at_most(_bounds(rows, centres, i, first, own), v.splat(upper))
            while flags:
                scratch.rivals[rivals] = first + trailing_zeros(flags)
                rivals += 1
                flags &= flags - 1
        if rivals > 8 + k // 4:
            kept += 1
            continue
        for place in range(rivals):
            c = scratch.rivals[place]
            distance = _pair(row, centres.narrow, c, absolute)
            rows.lower[i * k + c] = (distance * less - blur + centres.drift[c]) * _SHRINK
            if distance * more + blur < upper:
                best, upper = c, distance * more + blur
        lead = (_nearest_rival(rows, centres, i, best) - upper) * _SHRINK
        _settle(rows, centres, scratch, i, best, lead, upper)
    return kept


_F32, _F64, _I64 = array("float32"), array("float64"), array("int64")
_GRID32 = array("float32", 2)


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
        _F32,
        _F64,
    ),
    record(Centres, array("float64", 2), _GRID32, _F32, _F32, _F32, _F64, float64, boolean),
    record(Scratch, _I64, _I64, _GRID32, _GRID32, _GRID32, _F32, _F64, _I64),
)
def sift(rows: Members, centres: Centres, scratch: Scratch) -> None:
    """Bring labels, leads and sums up to date. Rows left unsure get a lead of -inf."""
    scratch.tally[0] = scratch.tally[1] = 0
    batch = BATCH // 8 if rows.lower.size else BATCH
    for start in range(0, len(rows.X), batch):
        stop = min(start + batch, len(rows.X))
        count = _expire(rows, centres.steps, start, stop, scratch.expired)
        if rows.lower.size:
            count = _renew_leads(rows, centres, scratch.expired, count)
            count = _measure_rivals(rows, centres, scratch, count)
        _measure_tiles(rows, centres, scratch, count)
