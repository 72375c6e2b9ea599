"""Array type names, cutting rows into cache-sized pieces, and small sums over arrays."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.support.threads import stop_if_asked

type Floats = NDArray[np.float64]
type Floats32 = NDArray[np.float32]
type Ints = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]
type Sparse = Any  # a SciPy array of compressed rows
type Columns = dict[str, NDArray[Any]]

CACHE_CELLS = 1 << 16


def cuts(rows: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` rows. A thread that is told to stop does so here."""
    for start in range(0, rows, step):
        stop_if_asked()
        yield slice(start, min(start + step, rows))


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices whose temporaries, at `width` doubles a row, stay in a core's own cache."""
    return cuts(rows, max(1, CACHE_CELLS // max(1, width)))


def checksum(values: NDArray[Any]) -> int:
    """The sum of the values' bits, which adds up over pieces, modulo 2^64 or for float32 2^32."""
    word = np.dtype(f"u{values.itemsize}")
    return int(values.view(word).sum(dtype=word))


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned_zeros(*shape: int, dtype: type = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, since a vector load across two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    skip = -buffer.ctypes.data % 64
    return buffer[skip : skip + size].view(dtype).reshape(shape)


def sums_by(labels: Ints, values: Floats, count: int) -> Floats:
    """The sum of the values under each label from 0 to `count` - 1."""
    return np.asarray(np.bincount(labels, values, count), np.float64)


def best_matching(gains: NDArray[Any]) -> Ints:
    """For each line of `gains`, its column in the matching that gains most; -1 if it has none.

    This is the Hungarian method. SciPy's takes 0.2 s to import.
    """
    lines, columns = gains.shape
    if lines > columns:
        matches = np.full(lines, -1)
        matches[best_matching(gains.T)] = np.arange(columns)
        return matches
    matches, owners, prices = np.full(lines, -1), np.full(columns, -1), np.zeros(columns)
    for first in range(lines):
        # Dijkstra's search for the cheapest chain of displacements that ends at a free column.
        reach, before = np.full(columns, np.inf), np.full(columns, first)
        is_open, line, offset = np.ones(columns, bool), first, 0.0
        while line >= 0:
            costs = prices - gains[line] + offset
            is_nearer = is_open & (costs < reach)
            reach[is_nearer], before[is_nearer] = costs[is_nearer], line
            nearest = np.flatnonzero(is_open & (reach == reach[is_open].min()))
            column = nearest[owners[nearest].argmin()]  # a free one if there is a choice
            is_open[column], line = False, owners[column]
            offset = reach[column] - prices[column] + gains[line, column]
        prices[~is_open] += reach[column] - reach[~is_open]
        while column >= 0:
            owners[column] = line = before[column]
            matches[line], column = column, matches[line]
    return matches
