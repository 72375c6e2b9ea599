"""The two loops over the cells of sparse rows: finding each row's centre, and moving rows."""

from typing import Any

import numpy as np

from clusterkit.native import lanes as v
from clusterkit.native.host import SINGLES
from clusterkit.native.jit import helper
from clusterkit.native.signatures import (
    Cube,
    Labels,
    Longs,
    Matrix,
    Matrix32,
    Out,
    Vector,
    Vector32,
)
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import index

_AHEAD = 24  # cells, whose lines of the table are sent for early


@helper
def _add_products(values: Any, lines: Any, table: Any, first: int, count: int, dots: Any) -> None:
    """A row's dot products with `count` vectors of anchors, up to four, from the `first` on."""
    a = b = c = d = v.singles(0)
    for cell in range(index(len(values))):
        value, at = v.singles(values[cell]), lines[cell] + first
        a = v.multiply_add(value, v.load(table, at), a)
        if count > 1:
            b = v.multiply_add(value, v.load(table, at + SINGLES), b)
        if count > 2:
            c = v.multiply_add(value, v.load(table, at + 2 * SINGLES), c)
        if count > 3:
            d = v.multiply_add(value, v.load(table, at + 3 * SINGLES), d)
    v.store(dots, first, a)
    v.store(dots, first + SINGLES, b)
    v.store(dots, first + 2 * SINGLES, c)
    v.store(dots, first + 3 * SINGLES, d)


def find_nearest(
    ends: Labels,
    columns: Labels,
    values: Vector,
    margins: Vector,
    slots: Labels,
    table: Matrix32,
    factors: Vector,
    squares: Vector,
    nearest: Out[Labels],
    lines: Out[Longs],
    dots: Out[Vector32],
) -> None:
    """Each row's least of squares + factors * dots, or -1 if another lies within its margin."""
    k, width, last = len(squares), table.shape[1], len(columns) - 1
    for row in range(len(nearest)):
        start, stop = ends[row], ends[row + 1]
        for cell in range(index(stop - start)):
            lines[cell] = slots[index(columns[index(start) + cell])] * width
            coming = (
                slots[index(columns[index(min(start + np.int64(cell) + _AHEAD, last))])] * width
            )
            for step in range(index(min(width, 128) // 16)):
                v.prefetch(table, coming + 16 * np.int64(step))
        for first in range(0, k, 4 * SINGLES):
            count = (k - first + SINGLES - 1) // SINGLES
            _add_products(values[start:stop], lines, table, first, count, dots)
        best, least, second = 0, np.inf, np.inf
        for j in range(k):
            score = squares[index(j)] + factors[index(j)] * dots[index(j)]
            # A dropped cluster's NaN fails each test.
            worse = least if score < least else score
            second = worse if worse < second else second
            best = j if score < least else best
            least = score if score < least else least
        nearest[row] = best if second - least > margins[row] else -1


def carry_rows(
    ends: Labels,
    columns: Labels,
    values: Vector,
    weights: Vector,
    rows: Longs,
    clusters: Labels,
    sign: float,
    slots: Labels,
    splitters: Vector,
    pieces: Out[Cube],
    table: Out[Matrix],
    narrow: Out[Matrix32],
) -> None:
    """Add rows to their clusters' exact sums, or take them off, and round those into the tables."""
    for row in rows:
        cluster, weight = index(clusters[row]), weights[row] if len(weights) else 1.0
        for cell in range(index(ends[row]), index(ends[row + 1])):
            line, rest = index(slots[index(columns[cell])]), values[cell] * weight
            for level in range(index(len(splitters))):
                piece = (rest + splitters[level]) - splitters[level]
                pieces[cluster, line, level] += sign * piece
                rest -= piece
            total = 0.0
            for level in range(len(splitters) - 1, -1, -1):
                total += pieces[cluster, line, index(level)]
            table[line, cluster] = narrow[line, cluster] = total


KERNELS = (find_nearest, carry_rows)


def self_test(kernels: Kernels) -> bool:
    k = 5 * SINGLES - 3
    slots = labels = np.arange(k, dtype=np.int32)
    rows = np.arange(k + 1, dtype=np.int32), slots, np.full(k, 1.25)
    pieces, table = np.zeros((k, k, 2)), np.zeros((k + 1, k + 3))
    narrow = table.astype(np.float32)
    moves = np.empty(0), np.arange(k), labels, 1.0
    kernels.carry_rows(*rows, *moves, slots, 1.5 * 2.0 ** np.array([52, 4]), pieces, table, narrow)
    nearest, scratch = (
        np.empty(k, np.int32),
        (np.empty(1, np.int64), np.empty(k + 4 * SINGLES, np.float32)),
    )
    centres = slots, narrow, np.full(k, -2.0), np.ones(k)
    kernels.find_nearest(*rows, np.zeros(k), *centres, nearest, *scratch)
    return np.array_equal(nearest, labels) and np.array_equal(table[:k, :k], 1.25 * np.eye(k))
