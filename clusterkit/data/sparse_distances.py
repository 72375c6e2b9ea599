"""Distances from sparse rows to dense anchors, as |x|^2 - 2 x.a + |a|^2.

That costs a row's stored cells alone, but it rounds otherwise than the definition, which `_exact`
follows. So `_exact` has the last word on a close call, and wherever the digits have cancelled.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clusterkit.data.distances import Distance, Geometry
from clusterkit.data.sparse_rows import across, spread
from clusterkit.support.arrays import (
    Flags,
    Floats,
    Floats32,
    Ints,
    Sparse,
    aligned_zeros,
    cuts,
    round_up,
)

# A distance below this share of the squared lengths has lost five digits.
_CANCELLED = 1e-5
_MERGED_CELLS = 1 << 19
_LINE = 16  # singles to a cache line


def sparse_table(distance: Distance, X: Sparse, anchors: Floats) -> Floats:
    """(k, n) distances."""
    return CentreTable.of(distance, anchors, *slots_for(X.indices, X.shape[1])).distances(X)


def sparse_paired(
    distance: Distance, X: Sparse, anchors: Floats, labels: Ints, squares: Floats | None = None
) -> Floats:
    """Each row's distance to the anchor that its label names. `squares` are the rows', if known."""
    squares = row_squares(distance, X) if squares is None else squares
    sizes = squares + _squared_lengths(distance, anchors).take(labels)
    sums = sizes - 2 * _dots(X, anchors, labels)
    rows = np.flatnonzero(sums < _CANCELLED * sizes)
    sums[rows] = _exact(distance, X, rows, anchors.__getitem__, labels[rows])
    return sums * distance.factor(X.shape[1])


@dataclass
class CentreTable:
    """k anchors on their side, so that each cell of a row meets them all in one run of memory."""

    distance: Distance
    slots: Ints  # (p,) each column's line of the table, if the rows have a cell in it
    table: Floats  # a column for each anchor, which is that column times its scale
    narrow: Floats32  # the same for the kernel, which waits on memory
    scales: Floats  # (k,)
    squares: Floats  # (k,) the anchors' squared lengths; NaN for a dropped cluster
    anchors_of: Callable[[Ints], Floats]

    def __len__(self) -> int:
        return len(self.scales)

    @classmethod
    def of(cls, distance: Distance, anchors: Floats, used: Ints, slots: Ints) -> Self:
        (table, narrow), k = blank_tables(len(used), len(anchors)), len(anchors)
        for part in cuts(len(used), 256):
            table[part] = anchors[:, used[part]].T
        with np.errstate(over="ignore"):
            narrow[:, :k] = table
        squares = _squared_lengths(distance, anchors)
        return cls(distance, slots, table, narrow, np.ones(k), squares, anchors.__getitem__)

    @property
    def rounding(self) -> float:
        """The most that the formula and the definition differ, as a share of |x|^2 + |a|^2."""
        return 8 * (len(self.slots) + 8) * 2.0**-53

    def estimates(self, X: Sparse) -> tuple[Floats, Floats]:
        """(n, k) sums of squared differences, and |x|^2 + |a|^2 for each."""
        packed = type(X)((X.data, self.slots[X.indices], X.indptr), (X.shape[0], len(self.table)))
        sizes = row_squares(self.distance, X)[:, None] + self.squares
        return sizes - packed @ self.table * (2 * self.scales), sizes

    def contenders(self, X: Sparse) -> Floats:
        """(k, n) figures that are least, and tied, just where the exact distances are."""
        table, sizes = self.estimates(X)
        margin = sizes * self.rounding + 1e-300
        may_win = table - margin <= np.fmin.reduce(table + margin, axis=1)[:, None]
        is_close = may_win & (may_win.sum(axis=1) > 1)[:, None]
        if _is_spherical(self.distance):
            is_close &= table != 2  # a row with no column in common, whose figure is exact
        self._correct(X, table, is_close)
        return np.where(may_win, table, np.inf).T

    def distances(self, X: Sparse) -> Floats:
        """(k, n), good to about ten digits."""
        table, sizes = self.estimates(X)
        self._correct(X, table, table < _CANCELLED * sizes)
        return table.T * self.distance.factor(X.shape[1])

    def _correct(self, X: Sparse, table: Floats, is_unsure: Flags) -> None:
        rows, clusters = np.nonzero(is_unsure)
        table[rows, clusters] = _exact(self.distance, X, rows, self.anchors_of, clusters)


def slots_for(columns: Ints, p: int) -> tuple[Ints, Ints]:
    """Those of p columns that occur, and each one's place among them."""
    occurs = np.zeros(p, bool)
    occurs[columns] = True
    return np.flatnonzero(occurs), occurs.cumsum(dtype=np.int32) - 1


def blank_tables(lines: int, k: int) -> tuple[Floats, Floats32]:
    """A kernel reads whole vectors of the second, which may reach into one more line."""
    return np.zeros((lines + 1, k)), aligned_zeros(lines + 1, round_up(k, _LINE))


def _is_spherical(distance: Distance) -> bool:
    return distance.geometry is Geometry.SPHERICAL


def _squared_lengths(distance: Distance, anchors: Floats) -> Floats:
    """On the sphere they are 1 by definition, so that rounding breaks no tie."""
    return anchors[:, 0] * 0 + 1 if _is_spherical(distance) else np.vecdot(anchors, anchors)


def row_squares(distance: Distance, X: Sparse) -> Floats:
    return np.ones(X.shape[0]) if _is_spherical(distance) else across(X, np.square(X.data))


def _exact(
    distance: Distance, X: Sparse, rows: Ints, anchors_of: Callable[[Ints], Floats], clusters: Ints
) -> Floats:
    """For pairs of a row and a cluster, the squared differences added up in column order.

    Zeros add nothing, so these are the digits that dense rows get. On the sphere it is 2 - 2 x.a
    unless that cancels, which leaves a row that shares no column with any anchor tied, as it is.
    """
    sums = np.empty(len(rows))
    if not len(rows):
        return sums
    distinct, clusters = np.unique(clusters, return_inverse=True)
    anchors, left = anchors_of(distinct), np.arange(len(rows))
    if _is_spherical(distance):
        for part in cuts(len(rows), 1 + _MERGED_CELLS // (1 + int(np.diff(X.indptr).max()))):
            sums[part] = 2 - 2 * _dots(X[rows[part]], anchors, clusters[part])
        left = np.flatnonzero(sums < 2 * _CANCELLED)
    if len(left):
        A = _without_zeros(anchors, type(X))
        cells = np.diff(X.indptr)[rows[left]] + np.diff(A.indptr)[clusters[left]]
        for pairs in np.split(left, 1 + np.flatnonzero(np.diff(cells.cumsum() // _MERGED_CELLS))):
            gaps = X[rows[pairs]] - A[clusters[pairs]]
            sums[pairs] = across(gaps, np.square(gaps.data))
    return sums


def _without_zeros(anchors: Floats, kind: Any) -> Sparse:
    """Several times as quick as SciPy's own conversion."""
    (k, p), cells = anchors.shape, np.flatnonzero(anchors != 0)
    return kind((anchors.take(cells), cells % p, cells.searchsorted(np.arange(k + 1) * p)), (k, p))


def _dots(X: Sparse, anchors: Floats, labels: Ints) -> Floats:
    if len(anchors) == 1:
        return np.asarray(X @ anchors[0])
    cells = spread(X, labels.astype(np.intp) * X.shape[1]) + X.indices
    return across(X, X.data * anchors.take(cells))
