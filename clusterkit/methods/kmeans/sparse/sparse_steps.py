"""The steps around the loop, for sparse rows: the `plus` start, a split, and a model's work."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Distance
from clusterkit.data.preparation import Preparation
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows.spans import Rows, Span, with_gaps
from clusterkit.data.rows.sparse_rows import SparseRows, across
from clusterkit.data.sparse.marks import Marks, row_squares, slots_for, sparse_paired, sparse_table
from clusterkit.data.sparse.sparse_dataset import (
    prepared_sparse,
    sparse_extent,
    usable_sparse_rows,
    working_rows,
)
from clusterkit.data.starts import Sampler, draw
from clusterkit.data.statistics import Extent
from clusterkit.events import Listener, Progress
from clusterkit.methods.drift import Drift, Fitted
from clusterkit.methods.kmeans.sparse.sparse_assignment import SparseAssignment, sparse_kernels
from clusterkit.support.arrays import Floats, Sparse
from clusterkit.support.memory import Workspace


class SparseSampler(Sampler):
    def __init__(self, span: Span, distance: Distance) -> None:
        super().__init__(span)
        self.distance, self.squares = distance, row_squares(distance, span.compact())

    def add_centre(self, centre: Floats, is_first: bool) -> list[float]:
        X, labels = self.span.compact(), np.zeros(self.span.n, np.intp)
        distances = sparse_paired(self.distance, X, centre[None], labels, self.squares)
        np.minimum(distances, np.inf if is_first else self.nearest, out=self.nearest)
        return self.totals()


def sparse_plus(data: Dataset, k: int, stream: RandomStream, listen: Listener) -> Floats:
    """The draws of `starts.plus`."""
    sampler = data.rows.spans.spawn(SparseSampler, data.distance)
    totals, centres = sampler.map(Sampler.totals), np.empty((k, data.rows.p))
    for number, share in enumerate(stream.rand(k).tolist()):
        listen(Progress("Choosing the start", number, k))
        centres[number] = draw(sampler, totals, share)[1]
        totals = sampler.map(SparseSampler.add_centre, centres[number], not number)
    return centres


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


class SparseDrift(Drift):
    flatness = "having only zeros"

    @classmethod
    def seen(cls, rows: Rows, preparation: Preparation) -> Drift:
        found, X = sparse_extent(rows), cast(SparseRows, rows).matrix
        empty = rows.n - found.incomplete - int(usable_sparse_rows(X, preparation).sum())
        drift = Drift.of(rows, found, preparation)
        return cls(preparation, rows.n, found, drift.gaps, empty)

    def _of_columns(self, training: Fitted) -> Iterator[str]:
        """A column's range says little where it is mostly zeros: any new word would be outside."""
        return iter(())


def sparse_labels(
    rows: Rows, found: Extent, preparation: Preparation, anchors: Floats, listen: Listener
) -> Any:
    """Each row's cluster from 1, or 0 if it cannot be measured."""
    working = prepared_sparse(rows, found, preparation).rows
    if not working.n:
        return np.zeros(rows.n, np.int64)
    kernels = sparse_kernels(working.matrix, len(anchors), 1, listen)
    marks = Marks.of(preparation.distance, anchors, *slots_for(working.matrix.indices, rows.p))
    members = working.spans.spawn(SparseAssignment, preparation.distance, kernels)
    members.map(SparseAssignment.label, marks, False)
    return working.gather(members.spawn(SparseAssignment.numbered))


def sparse_measure(X: Sparse, preparation: Preparation, anchors: Floats) -> Floats:
    """(n, k) distances, with NaN for a row that cannot be measured."""
    working, kept = working_rows(X, preparation)
    table = preparation.distances_out(sparse_table(preparation.distance, working, anchors))
    return cast(Floats, with_gaps(table.T, kept, np.nan, Workspace()))
