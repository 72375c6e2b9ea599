"""Elkan's pass, for wide rows. It measures few distances, and most of those in bytes.

A row keeps a bound on its distance to its own centre, and one on that to each other centre or, if
memory is short, to each small group of them. Moves of the centres loosen these. A centre that the
bounds no longer rule out is measured by its codes, and one that those cannot rule out in floats.
What is still too close to call is decided as the exact step would, digit for digit.
"""

from typing import Any

import numpy as np

from clusterkit.data.code_kernels import encode_centre, encode_row, estimate, estimate_one
from clusterkit.data.codes import ERROR, LENGTH, STEP, Coded, Frame
from clusterkit.methods.kmeans.fast.carrying import add_costs, move_long
from clusterkit.methods.kmeans.fast.screens import Batch, Bounds, ElkanScreen, Labelling, Slots
from clusterkit.native import dots
from clusterkit.native import lanes as v
from clusterkit.native.host import SINGLES
from clusterkit.native.jit import helper
from clusterkit.native.signatures import Matrix, Stored
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import (
    UNIT_MARGIN,
    cell,
    index,
    inverse_length,
    squared_distance,
    squared_gap,
    whole,
)

# A bound is rounded outward whenever it is stored in float32. What is to spare dwarfs the rounding
# of any sum in float64, and so of the centres' shifts.
_STORING_MARGIN = 2.0**-21
_SHRINK, _GROW = np.float32(1 - _STORING_MARGIN), np.float32(1 + _STORING_MARGIN)
# Rounding a point to float32 moves it by less than this share of its length.
_NARROWING_MARGIN = 2.0**-21
_SUM_MARGIN = 2.0**-24  # what a sum in float32 loses for each column
_UNDERFLOW_MARGIN = 2.0**-50  # a distance whose square loses digits in float32
_MOST_FIXED = np.float32(65535)
# A row that needs more than this share of the centres is measured against all, a panel at a time.
_CROWDED = 0.35 if dots.IN_ONE_STEP else 0.65


def follow(
    slots: Slots, bounds: Bounds, before: Matrix, anchors: Matrix, frame: Frame, is_new_order: bool
) -> None:
    """Take up new anchors: how far each has moved, and the codes of those that have."""
    for group in range(len(bounds.drifts)):
        bounds.drifts[group] = 0
    for c in range(len(anchors)):
        slot, is_same = slots.places[c], True
        for j in range(index(anchors.shape[1])):
            is_same &= anchors[c, j] == before[c, j]
        shift = 0.0 if is_same else np.sqrt(squared_gap(anchors, c, 1.0, before, c))
        shift = shift * frame.scale + _UNDERFLOW_MARGIN**2 * (not is_same)
        bounds.shifts[c] = shift = shift if shift == shift else np.inf
        if np.isnan(anchors[c, 0]):  # a dropped cluster
            slots.coded.facts[LENGTH, slot] = np.inf
        elif is_new_order or not is_same:
            group, drift = (
                slot % len(bounds.drifts),
                min(np.ceil(shift * bounds.fixed_scale), _MOST_FIXED),
            )
            bounds.drifts[group] = max(bounds.drifts[group], drift)
            encode_centre(anchors, c, frame, slots.coded, slot)
            dots.shelve(slots.coded.codes, slot, slots.coded.offsets, slots.panels)
            for j in range(index(anchors.shape[1] if len(slots.narrow) else 0)):
                slots.narrow[c, j] = anchors[c, j] * frame.scale


@helper
def _in_fixed_point(upper: Any, fixed_scale: float) -> Any:
    return np.uint16(min(upper * np.float32(fixed_scale) * _GROW, _MOST_FIXED))


@helper
def _expired(coded: Coded, i: int, own: int, slots: Slots, bounds: Bounds, listed: Any) -> int:
    """Loosen row i's bounds, list the groups that may hold a nearer centre, and count them."""
    groups, slot, shift = len(bounds.drifts), slots.places[index(own)], bounds.shifts[index(own)]
    upper = bounds.upper[index(i)] = (bounds.upper[index(i)] + shift) * _GROW
    if not upper < np.inf:
        return groups
    lower, limit, bits, count = (
        bounds.lower[index(i)],
        _in_fixed_point(upper, bounds.fixed_scale),
        index(0),
        0,
    )
    for first in range(0, groups, SINGLES):
        dots.subtract_saturating(lower, bounds.drifts, first)
        bits |= dots.at_most(lower, first, limit)
    if not bits:
        return 0
    if shift:
        middle, tolerance = estimate_one(coded, i, slots.coded, slot)
        upper = bounds.upper[index(i)] = min(upper, np.sqrt(middle + tolerance) * _GROW)
        limit = _in_fixed_point(upper, bounds.fixed_scale)
    # The row's own group is measured whenever another is.
    home = np.uint32(slot) % np.uint32(groups)
    kept, lower[home] = lower[home], 0
    for first in range(0, groups, 64):
        bits = index(0)
        for lane in range(0, min(64, groups - first), SINGLES):
            bits |= dots.at_most(lower, first + lane, limit) << index(lane)
        while bits:
            listed[index(count)] = first + v.lowest_bit(bits)
            bits, count = bits & bits - index(1), count + 1
    lower[home] = kept
    return count if count > 1 or kept <= limit else 0


@helper
def _multiply_listed(
    codes: Any, row: int, slots: Slots, listed: Any, table: Any, count: int, groups: int
) -> None:
    """Add the other centres of the groups listed, pad the list with the slot that is always empty,
    and put their products with the row in `table`."""
    size = count * (len(slots.numbers) // groups)
    for place in range(count, size):
        listed[index(place)] = listed[index(place - count)] + groups
    for spare in range(SINGLES):
        listed[index(size + spare)] = len(slots.numbers)
    v.store(table, size, v.singles(0))
    for first in range(0, size, dots.LISTED_AT_ONCE):
        dots.with_listed(codes, row, slots.coded.codes, slots.coded.offsets, listed, first, table)


@helper
def _candidates(
    coded: Coded, i: int, facts: Any, listed: Any, table: Any, size: int, found: Any
) -> Any:
    """Turn products into lower bounds, and find the places of the centres that may be nearest.
    Returns their count, and a bound on the nearest's squared distance."""
    ceilings, count = v.singles(np.inf), 0
    steps, errors, lengths = facts[STEP], facts[ERROR], facts[LENGTH]
    for first in range(0, size, SINGLES):
        if size == len(steps) - 1:  # every slot, in order
            step, error, length = (
                v.load(steps, first),
                v.load(errors, first),
                v.load(lengths, first),
            )
        else:
            step, error = v.look_up(steps, listed, first), v.look_up(errors, listed, first)
            length = v.look_up(lengths, listed, first)
        middle, tolerance = estimate(v.load(table, first), coded, i, step, error, length)
        v.store(table, first, v.subtract(middle, tolerance))
        ceilings = v.lesser(v.add(middle, tolerance), ceilings)
    ceiling = v.least(ceilings)
    for first in range(0, size, SINGLES):
        bits = v.not_positive(v.subtract(v.load(table, first), v.singles(ceiling)))
        while bits:
            place = found[index(count)] = first + v.lowest_bit(bits)
            # The likeliest goes first, since its distance may rule out others.
            if table[index(place)] < table[index(found[0])]:
                found[0], found[index(count)] = place, found[0]
            bits, count = bits & bits - index(1), count + 1
    return count, np.float64(ceiling)


@helper
def _look_closer(
    X: Stored,
    i: int,
    length: float,
    slots: Slots,
    anchors: Any,
    scale: float,
    listed: Any,
    table: Any,
    found: Any,
) -> Any:
    """Measure the candidates in float32 if the row is held so, and then in float64, until one is
    left. Keeps those that may still be nearest. `length` is the row's, in screen units."""
    factor, count, ceiling = inverse_length(X, i) * scale, len(found), np.inf
    for is_narrow in range(len(X.singles) > 0 and 1e-30 < factor < 1e30, -1, -1):
        share, slack = 0.0, UNIT_MARGIN * scale if len(X.lengths) else 0.0
        if is_narrow:
            share = (anchors.shape[1] + 16) * _SUM_MARGIN
            slack = (length + slots.remoteness) * _NARROWING_MARGIN + _UNDERFLOW_MARGIN
        for place in found[:count]:
            if table[place] <= ceiling:
                c = slots.numbers[listed[place]]
                if is_narrow:
                    distance = np.sqrt(
                        squared_gap(X.singles, i, np.float32(factor), slots.narrow, c)
                    )
                else:
                    distance = np.sqrt(squared_distance(X, i, anchors, c)) * scale
                least = max(0.0, distance * (1 - share) - slack)
                table[place] = least**2 * _SHRINK - _UNDERFLOW_MARGIN**2
                ceiling = min(ceiling, (distance * (1 + share) + slack) ** 2)
        before, count = count, 0
        for place in found[:before]:
            found[count] = place
            count += table[place] <= ceiling
        if count == 1:
            break
    return count, ceiling


@helper
def _decide(
    X: Stored,
    i: int,
    anchors: Any,
    factor: float,
    favoured: int,
    numbers: Any,
    listed: Any,
    found: Any,
) -> Any:
    """The place of the candidate that `assignment.nearest` would choose."""
    best, near, held = found[0], np.inf, -1
    for place in found:
        c, distance = numbers[listed[place]], 0.0
        for j in range(anchors.shape[1]):
            distance += (cell(X, i, j) - anchors[c, j]) ** 2
        distance *= factor
        if distance < near or (
            distance == near and held != favoured and (c == favoured or c < held)
        ):
            best, near, held = place, distance, c
    return best


@helper
def _renew(lower: Any, fixed_scale: float, listed: Any, table: Any, count: int, size: int) -> None:
    """Keep the least bound in each of the groups, which are the first `count` listed."""
    spare = len(table) - SINGLES
    for first in range(0, count, SINGLES):
        least = v.load(table, first)
        for member in range(first + count, size, count):
            least = v.lesser(v.load(table, member), least)
        plain = v.multiply(v.root(v.greater(least, v.singles(0))), v.singles(fixed_scale * _SHRINK))
        v.store(table, spare, v.lesser(plain, v.singles(_MOST_FIXED)))
        for lane in range(min(SINGLES, count - first)):
            lower[index(listed[index(first + lane)])] = np.int32(table[index(spare + lane)])


def screen_rows(
    X: Stored,
    rows: Labelling,
    coded: Coded,
    bounds: Bounds,
    slots: Slots,
    batch: Batch,
    frame: Frame,
    anchors: Matrix,
    factor: float,
    ties_stay: bool,
    first: int,
    last: int,
    is_first_pass: bool,
    is_once: bool,
) -> int:
    """Bring the rows from `first` to before `last` up to date, and return how many moved. With
    `is_once`, `coded` and `bounds` have room for those rows alone."""
    moved, groups, height, skipped = 0, len(bounds.drifts), len(batch.table), first * is_once
    group_size, numbers, found = len(slots.numbers) // groups, slots.numbers, batch.found
    for start in range(first, last, height):
        codes, crowd = coded.codes[start - skipped : min(start + height, last) - skipped], 0
        for row in range(len(codes)):
            i, listed = start + row, batch.listed[row]
            if is_first_pass:
                encode_row(X, i, frame, coded, i - skipped)
            count = _expired(coded, i - skipped, rows.labels[index(i)], slots, bounds, listed)
            if count * group_size > _CROWDED * len(anchors):
                batch.crowded[crowd], crowd, count = row, crowd + 1, groups
            elif count:
                _multiply_listed(codes, row, slots, listed, batch.table[row], count, groups)
            batch.counts[row] = count
        for spare in range(dots.ROWS_AT_ONCE):
            batch.crowded[crowd + spare] = batch.crowded[0]
        for panel in range(len(slots.panels)):
            for some in range(0, crowd, dots.ROWS_AT_ONCE):
                dots.with_panel(codes, batch.crowded, some, slots.panels, panel, batch.table)
        for row in range(len(codes)):
            i, count = start + row, whole(batch.counts[row])
            if not count:
                continue
            listed, table = batch.listed[height if count == groups else row], batch.table[row]
            own, size, facts = rows.labels[index(i)], count * group_size, slots.coded.facts
            rows.measured[0] += min(size, len(anchors))
            rivals, ceiling = _candidates(coded, i - skipped, facts, listed, table, size, found)
            if rivals > 1:
                length = coded.facts[LENGTH, index(i - skipped)]
                rivals, ceiling = _look_closer(
                    X, i, length, slots, anchors, frame.scale, listed, table, found[:rivals]
                )
            best, favoured = found[0], own if ties_stay else len(anchors)
            if rivals > 1:
                best = _decide(X, i, anchors, factor, favoured, numbers, listed, found[:rivals])
            if not is_once:
                table[index(best)] = np.inf
                bounds.upper[index(i)] = np.sqrt(ceiling) * _GROW + _UNDERFLOW_MARGIN
                _renew(bounds.lower[index(i)], bounds.fixed_scale, listed, table, count, size)
            target = numbers[index(listed[index(best)])]
            if target != own:
                move_long(rows, X, i, target)
                moved += 1
    return moved


KERNELS = follow, screen_rows, add_costs


def self_test(kernels: Kernels) -> bool:
    return ElkanScreen.passes_self_test(kernels, 70, 150)
