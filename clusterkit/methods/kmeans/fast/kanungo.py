"""The filtering algorithm of Kanungo et al., for few columns and many clusters.

The rows are sorted once into nested boxes. Each box hands down only the centres that may be nearest
to some point of it, and the innermost measure their rows against those few as the exact step does.
"""

from typing import Any

import numpy as np

from clusterkit.methods.kmeans.fast.carrying import add_costs, move_short
from clusterkit.methods.kmeans.fast.screens import KanungoScreen, Labelling, Tree
from clusterkit.native import lanes as v
from clusterkit.native.jit import helper
from clusterkit.native.lanes import DOUBLES
from clusterkit.native.signatures import (
    LabelMatrix,
    Labels,
    LongMatrix,
    Matrix,
    Out,
    Stored,
    Vector,
)
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import cell, index, whole

_LEAF_ROWS = 80
_SUM_MARGIN = 1e-10  # the share that a sum of squares may lose
_UNDERFLOW_MARGIN = 1e-300  # a square that loses digits


@helper
def _put_lower_first(values: Any, keys: Any, cut: float) -> Any:
    """Swapping at every step spares a branch that would be guessed wrong half the time."""
    count = index(0)
    for i in range(index(len(values))):
        is_lower = keys[i] < cut
        values[i], values[count] = values[count], values[i]
        count += index(is_lower)
    return whole(count)


def build_tree(X: Stored, tree: Tree, waiting: Out[LongMatrix]) -> int:
    """Fill the tree, at most as deep as `waiting` is long. Returns the number of boxes."""
    p, n, columns = len(tree.columns), len(tree.order), tree.columns
    for i in range(n):
        tree.order[i] = i
        for j in range(p):
            columns[j, i] = cell(X, i, j)
    boxes, pending = 0, 1
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = 0, n, 0
    while pending:
        pending -= 1
        start, stop, depth = waiting[pending, 0], waiting[pending, 1], waiting[pending, 2]
        tree.boxes[boxes, 0], tree.boxes[boxes, 1], tree.boxes[boxes, 2] = start, stop, depth
        widest, width, cut = 0, -1.0, 0.0
        for j in range(p):
            low, high, total = np.inf, -np.inf, 0.0
            for i in range(index(start), index(stop)):
                value = columns[j, i]
                low, high, total = min(low, value), max(high, value), total + value
            tree.corners[boxes, 0, j], tree.corners[boxes, 1, j] = low, high
            if high - low > width:
                widest, width, cut = j, high - low, total / (stop - start)
        boxes += 1
        has_room = depth + 1 < len(waiting) and boxes + pending + 2 <= len(tree.boxes)
        if stop - start > _LEAF_ROWS and has_room:
            keys = columns[widest, start:stop]
            middle = start + _put_lower_first(tree.order[start:stop], keys, cut)
            for step in range(1, p + 1):  # the keys' own column goes last
                _put_lower_first(columns[(widest + step) % p, start:stop], keys, cut)
            for first, end in ((middle, stop), (start, middle)):
                if start < middle < stop:
                    waiting[pending, 0], waiting[pending, 1], waiting[pending, 2] = (
                        first,
                        end,
                        depth + 1,
                    )
                    pending += 1
    return boxes


def note_reaches(labels: Labels, tree: Tree, anchors: Matrix, waiting: Out[Vector]) -> None:
    """From the innermost boxes outward. `waiting` holds a zero for each depth."""
    for box in range(len(tree.boxes) - 1, -1, -1):
        depth = tree.boxes[box, 2]
        reach, waiting[depth + 1] = waiting[depth + 1], 0.0
        for place in range(tree.boxes[box, 0], tree.boxes[box, 1] * _is_innermost(tree, box)):
            own, distance = index(labels[index(tree.order[index(place)])]), 0.0
            for j in range(index(len(tree.columns))):
                distance += (tree.columns[j, index(place)] - anchors[own, j]) ** 2
            reach = max(reach, distance if distance == distance else np.inf)
        tree.reaches[box], waiting[depth] = reach, max(waiting[depth], reach)


@helper
def _is_innermost(tree: Tree, box: int) -> Any:
    return box + 1 == len(tree.boxes) or tree.boxes[box + 1, 2] <= tree.boxes[box, 2]


@helper
def _within_reach(low: Any, high: Any, reach: float, anchors: Any, given: Any, kept: Any) -> int:
    """Keep the centres that are no further from the box than some row in it is from its own."""
    count = 0
    for c in given:
        distance = 0.0
        for j in range(index(len(low))):
            at = anchors[index(c), j]
            nearest = low[j] if low[j] > at else at
            distance += ((high[j] if high[j] < nearest else nearest) - at) ** 2
        kept[index(count)] = c
        count += distance * (1 - _SUM_MARGIN) <= reach + _UNDERFLOW_MARGIN
    return count


@helper
def _filter(low: Any, high: Any, anchors: Any, given: Any, kept: Any) -> int:
    """Keep the centres that the one nearest the box's middle does not beat all over it."""
    p, best, near, count = index(len(low)), index(0), np.inf, 0
    for c in given:
        distance = 0.0
        for j in range(p):
            distance += (low[j] + high[j] - 2 * anchors[index(c), j]) ** 2
        if distance < near:
            best, near = index(c), distance
    margin = _UNDERFLOW_MARGIN
    for j in range(p):
        margin += _SUM_MARGIN * max(anchors[best, j] - low[j], high[j] - anchors[best, j]) ** 2
    for c in given:
        # What it loses to that one changes linearly along each column, so is least at an end.
        loss = 0.0
        for j in range(p):
            at, other = anchors[index(c), j], anchors[best, j]
            at_low = (1 - _SUM_MARGIN) * (low[j] - at) ** 2 - (low[j] - other) ** 2
            at_high = (1 - _SUM_MARGIN) * (high[j] - at) ** 2 - (high[j] - other) ** 2
            loss += at_low if at_low < at_high else at_high
        kept[index(count)] = c
        count += loss <= margin
    return count


@helper
def _rank(columns: Any, first: int, anchors: Any, factor: float, kept: Any, ranks: Any) -> None:
    """The first of the nearest centres to a vector of rows, and its distance, digit for digit."""
    near, best = v.doubles(np.inf), v.doubles(0)
    for c in kept:
        distance = v.doubles(0)
        for j in range(len(columns)):
            values = v.load(columns, j * columns.shape[1] + first)
            gaps = v.subtract(values, v.doubles(anchors[index(c), j]))
            distance = v.add(distance, v.multiply(gaps, gaps))
        distance = v.multiply(distance, v.doubles(factor))
        best, near = v.if_less(distance, near, v.doubles(c), best), v.lesser(distance, near)
    v.store(ranks, 0, best)
    v.store(ranks, DOUBLES, near)


def screen_rows(
    X: Stored,
    rows: Labelling,
    tree: Tree,
    lists: Out[LabelMatrix],
    ranks: Out[Matrix],
    anchors: Matrix,
    factor: float,
    ties_stay: bool,
    first_box: int,
    last_box: int,
) -> int:
    """Line d of `lists` is room for a count, and the centres handed to a box at depth d. Returns
    the number of rows moved."""
    columns, moved = tree.columns, 0
    for box in range(first_box, last_box):
        start, stop, depth = tree.boxes[box, 0], tree.boxes[box, 1], tree.boxes[box, 2]
        given, kept = lists[depth, 1 : 1 + lists[depth, 0]], lists[depth + 1, 1:]
        low, high = tree.corners[box, 0], tree.corners[box, 1]
        has_reach, is_innermost = tree.reaches[box] < np.inf, _is_innermost(tree, box)
        if has_reach:
            given = kept[: _within_reach(low, high, tree.reaches[box], anchors, given, kept)]
        count = len(given)
        if is_innermost or not has_reach:
            count = _filter(low, high, anchors, given, kept)
        lists[depth + 1, 0] = count
        if not is_innermost:
            continue
        rows.measured[0] += (stop - start) * count
        for first in range(start, stop, DOUBLES):
            _rank(columns, first, anchors, factor, kept[:count], ranks)
            for lane in range(min(DOUBLES, stop - first)):
                i, target = tree.order[index(first + lane)], whole(ranks[0, lane])
                own, held = rows.labels[index(i)], 0.0
                if own == target:
                    continue
                may_stay = ties_stay and own < len(anchors)
                for j in range(len(columns) if may_stay else 0):
                    held += (columns[j, first + lane] - anchors[own, j]) ** 2
                if not (may_stay and held * factor == ranks[1, lane]):
                    move_short(rows, X, i, target)
                    moved += 1
    return moved


KERNELS = build_tree, note_reaches, screen_rows, add_costs


def self_test(kernels: Kernels) -> bool:
    return KanungoScreen.passes_self_test(kernels, 40, 2)
