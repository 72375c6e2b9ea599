"""k-means on sparse rows: the same loop, with work in proportion to the cells that are stored.

The centres have far more cells than the rows that move in an iteration. So rows are measured
against the clusters' sums, which change only where a moved row has a cell, and the centres are
worked out only when they are asked for.
"""

from typing import Any, cast

import numpy as np

from clusterkit import native
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Distance, Geometry
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import PerSpan, Span
from clusterkit.data.sparse_distances import (
    CentreTable,
    blank_tables,
    row_squares,
    slots_for,
    sparse_paired,
)
from clusterkit.data.sparse_rows import (
    SparseRows,
    SparseSpan,
    across,
    spread,
)
from clusterkit.data.starts import Sampler, draw
from clusterkit.events import Listener, Progress
from clusterkit.methods.kmeans.assignment import Assignment, SumGrid, nearest
from clusterkit.methods.kmeans.lloyd import Partition
from clusterkit.native.signatures import steps_a_call
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, Sparse, cuts, sums_by

# Beyond this factor from 1, a mass or a sum's length does not square safely.
_TAME = 1e20
_KERNELS = "clusterkit.methods.kmeans.sparse_kernels"
_TABLE_CELLS = 1 << 18
# Lengths up to this multiply safely in float32, and its inverse allows for underflow.
_WIDEST = 1e18
# For each cell, twice what float32 can put between two scores, with lengths of 1.
_SINGLE_MARGIN = 2.0**-21


class SparsePartition(Partition):
    def __init__(self, data: Dataset, k: int, runs: int, max_iter: int, listen: Listener) -> None:
        self.data, self.distance, self._k = data, data.distance, k
        self._rows = rows = cast(SparseRows, data.rows)
        limits.enforce(k * rows.p, limits.SPARSE_CENTRE_CELLS, "cells of C", "lower -k")
        self._grid = SumGrid.covering(data.extent, rows.n)
        self._kernels = _kernels_for(rows.matrix, k, runs * min(max_iter, 30), listen)
        self._used, self._slots = slots_for(rows.matrix.indices, rows.p)
        self._assignments = rows.spans.spawn(SparseAssignment, self.distance, self._kernels)
        self.assignments = cast(Any, self._assignments)
        self._pieces = np.zeros((k, len(self._used), len(self._grid.splitters)))
        self._table, self._narrow = blank_tables(len(self._used), k)
        self._summed: Ints = np.full(rows.n, -1, np.int32)  # the labels that the sums are of
        self._centres: Floats | None = None
        self._anchors: Floats | None = None

    @staticmethod
    def plus_start(data: Dataset, k: int, stream: RandomStream, listen: Listener) -> Floats:
        """The draws of `starts.plus`."""
        sampler = data.rows.spans.spawn(SparseSampler, data.distance)
        totals, centres = sampler.map(Sampler.totals), np.empty((k, data.rows.p))
        for number, share in enumerate(stream.rand(k).tolist()):
            listen(Progress("Choosing the start", number, k))
            centres[number] = draw(sampler, totals, share)[1]
            totals = sampler.map(SparseSampler.add_centre, centres[number], not number)
        return centres

    @staticmethod
    def numbers(data: Dataset, anchors: Floats, listen: Listener) -> PerSpan[Ints]:
        X = cast(SparseRows, data.rows).matrix
        kernels = _kernels_for(X, len(anchors), 1, listen)
        lookup = CentreTable.of(data.distance, anchors, *slots_for(X.indices, X.shape[1]))
        once = data.rows.spans.spawn(SparseAssignment, data.distance, kernels)
        once.map(SparseAssignment.label, lookup, False)
        return once.spawn(SparseAssignment.numbered)

    @property
    def centres(self) -> Floats:  # type: ignore[override]
        if self._centres is None:
            self._centres = self._centres_of(np.arange(self._k))
        return self._centres

    @property
    def anchors(self) -> Floats:  # type: ignore[override]
        if self._anchors is None:
            self._anchors = self.distance.anchors(self.centres)
        return self._anchors

    def _centres_of(self, clusters: Ints) -> Floats:
        sums = np.zeros((len(clusters), self._rows.p))
        for part in cuts(len(self._used), 1024):
            sums[:, self._used[part]] = self._table[part, clusters].T
        return np.divide(sums, self._divisors[clusters, None], out=sums)

    def start(self, centres: Floats) -> None:
        self._centres, self._anchors = centres, None
        self._lookup = CentreTable.of(self.distance, self.anchors, self._used, self._slots)
        self.untie()

    def reassign(self) -> int:
        return self._weigh(self._assignments.map(SparseAssignment.label, self._lookup, True))

    def untie(self) -> int:
        return self._weigh(self._assignments.map(SparseAssignment.label, self._lookup, False))

    def transfer(self, positions: Ints, targets: Ints) -> None:
        for assignment in self._assignments.items:
            rows = positions - assignment.span.first
            is_here = (rows >= 0) & (rows < assignment.span.n)
            assignment.labels[rows[is_here]] = targets[is_here]
        self._weigh([])

    def _weigh(self, moved: list[int]) -> int:
        self._labels, weights = self.labels(), self._rows.weights
        self.masses = sums_by(self._labels, cast(Floats, weights), self._k)
        return sum(moved)

    def state(self) -> bytes:
        return self._labels.tobytes()

    def recentre(self) -> None:
        movers = np.flatnonzero(self._labels != self._summed)
        self._carry(movers[self._summed[movers] >= 0], self._summed, -1.0)
        self._carry(movers, self._labels, 1.0)
        self._summed, self._centres, self._anchors = self._labels, None, None
        self._divisors = divisors = np.where(self.masses > 0, self.masses, np.nan)
        with np.errstate(over="ignore"):
            squares = np.einsum("ij,ij->j", self._table, self._table)
        if self.distance.geometry is Geometry.SPHERICAL:
            divisors, squares = np.sqrt(squares) + 0 * divisors, 1 + 0 * divisors
        elif not (divisors < 1 / _TAME).any():
            squares = squares / divisors / divisors
        if ((divisors < 1 / _TAME) | (divisors > _TAME)).any():
            self._lookup = CentreTable.of(self.distance, self.anchors, self._used, self._slots)
        else:
            sums = self._table, self._narrow, 1 / divisors, squares
            self._lookup = CentreTable(self.distance, self._slots, *sums, self._anchors_of)

    def _anchors_of(self, clusters: Ints) -> Floats:
        return self.distance.anchors(self._centres_of(clusters))

    def _carry(self, rows: Ints, clusters: Ints, sign: float) -> None:
        """Add these rows to their clusters' exact sums, or take them off."""
        X, weights, splitters = self._rows.matrix, self._rows.weights, self._grid.splitters
        if self._kernels:
            cells = X.indptr, X.indices, X.data, np.empty(0) if weights is None else weights
            sums = self._slots, splitters, self._pieces, self._table, self._narrow
            self._kernels.carry_rows(*cells, rows, clusters, sign, *sums)
        elif (X := X[rows]).nnz:
            places = spread(X, clusters[rows]), self._slots[X.indices]
            values = X.data if weights is None else X.data * spread(X, weights[rows])
            pieces = self._grid.pieces(values[:, None], None)[:, ::2]
            np.add.at(self._pieces, places, sign * pieces)
            self._table[places[::-1]] = self._pieces[places][:, ::-1].cumsum(axis=1)[:, -1]


class SparseAssignment(Assignment):
    """Labels alone: the sums are the partition's."""

    span: SparseSpan

    def __init__(self, span: Any, distance: Distance, kernels: native.Kernels | None) -> None:
        super().__init__(span, distance, SumGrid.absent(), 0.0)
        self.kernels, self.squares = kernels, row_squares(distance, span.cells)
        counts, lengths = np.diff(span.cells.indptr), np.sqrt(self.squares)
        self._longest, self._reach = int(counts.max()), float(lengths.max())
        self._errors = (counts + 4) * _SINGLE_MARGIN * (lengths + 1 / _WIDEST)
        self.labels.fill(0)

    def label(self, lookup: CentreTable, ties_stay: bool) -> int:
        """Give every row to its nearest centre. Returns the rows moved."""
        best = self._clear_labels(lookup)
        unsure = np.flatnonzero(best < 0)
        for part in cuts(len(unsure), 1 + _TABLE_CELLS // len(lookup)):
            rows = unsure[part]
            table = lookup.contenders(self.span.compact(rows))
            best[rows] = nearest(table, self.labels[rows]) if ties_stay else table.argmin(axis=0)
        moved = int(np.count_nonzero(best != self.labels))
        self.labels[:] = best
        return moved

    def _clear_labels(self, lookup: CentreTable) -> Ints:
        """-1 for a close call."""
        X, best, k = self.span.cells, np.full(self.span.n, -1, np.int32), len(lookup)
        lengths = np.sqrt(lookup.squares)
        if self.kernels and np.fmax.reduce(lengths / lookup.scales, initial=self._reach) < _WIDEST:
            margins = (self.squares + np.fmax.reduce(lookup.squares)) * (2 * lookup.rounding)
            margins += self._errors * np.fmax.reduce(lengths + lookup.scales / _WIDEST)
            centres = lookup.slots, lookup.narrow, -2 * lookup.scales, lookup.squares
            dots = np.empty(k + 4 * self.kernels.singles, np.float32)
            scratch = np.empty(self._longest, np.int64), dots
            for part in cuts(len(best), steps_a_call(k * (2 + X.nnz // len(best)))):
                rows = X.indptr[part.start : part.stop + 1], X.indices, X.data, margins[part]
                self.kernels.find_nearest(*rows, *centres, best[part], *scratch)
        return best

    def own_distances(self, anchors: Floats, part: slice) -> Floats:
        X, labels = self.span.compact(part), self.labels[part]
        return sparse_paired(self.distance, X, anchors, labels, self.squares[part])

    def costs(self, anchors: Floats) -> list[Floats]:
        span, whole = self.span, slice(None)
        costs = span.weighted(self.own_distances(anchors, whole), whole)
        return [sums_by(self.labels[block], costs[block], len(anchors)) for block in span.blocks()]


def _kernels_for(X: Sparse, k: int, passes: int, listen: Listener) -> native.Kernels | None:
    return native.load(_KERNELS, 1e-9 * passes * k * (X.nnz + 10 * X.shape[0]), listen)


class SparseSampler(Sampler):
    def __init__(self, span: Span, distance: Distance) -> None:
        super().__init__(span)
        self.distance, self.squares = distance, row_squares(distance, span.compact())

    def add_centre(self, centre: Floats, is_first: bool) -> list[float]:
        X, labels = self.span.compact(), np.zeros(self.span.n, np.intp)
        distances = sparse_paired(self.distance, X, centre[None], labels, self.squares)
        np.minimum(distances, np.inf if is_first else self.nearest, out=self.nearest)
        return self.totals()


def along_longest(X: Sparse, shares: Floats, mean: Floats) -> Floats:
    """Each row's place along the rows' longest direction. The mean is taken off each product."""
    largest = np.abs(X.data).max(initial=0) or 1
    X, mean = X / largest, mean / largest
    far = int((across(X, np.square(X.data)) - 2 * (X @ mean)).argmax())
    direction = X[far : far + 1].toarray()[0] - mean
    for _ in range(4):  # power iterations
        along = X @ direction - mean @ direction
        along /= np.abs(along).max() or 1
        direction = (shares * along) @ X - (shares @ along) * mean
    return np.asarray(along)
