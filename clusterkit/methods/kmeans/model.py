"""A k-means model: a row belongs to its nearest centre."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clusterkit import options
from clusterkit.data.dataset import distances_to, prepared
from clusterkit.data.distances import DISTANCES
from clusterkit.data.rows import Rows
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.events import Listener, ignore
from clusterkit.methods.kmeans.lloyd import partition_kind
from clusterkit.methods.model import Model, numbered_columns
from clusterkit.support.arrays import Columns, Floats, Ints, Sparse
from clusterkit.support.saved import Saved
from clusterkit.support.threads import one_blas_thread


class KMeansModel(Model):
    method = "kmeans"

    @classmethod
    def load(cls, saved: Saved, schema: Schema) -> Self:
        name = options.choice(saved["distance"], tuple(DISTANCES), '"distance"')
        return cls._loaded(saved, schema, DISTANCES[name], name, gaps=True)

    @property
    def _anchors(self) -> Floats:
        return np.ascontiguousarray(self.preparation.distance.anchors(self.working_centres))

    def measure(self, X: Floats | Sparse) -> Floats:
        return distances_to(self._anchors, X, self.preparation)

    def costs(self, X: Floats | Sparse) -> Floats:
        return np.asarray(np.fmin.reduce(self.measure(X), axis=1))

    def labels(self, rows: Rows, found: Extent, listen: Listener = ignore) -> Any:
        data = prepared(rows, found, self.preparation)
        if not data.rows.n:
            return rows.tabulate(lambda X: np.zeros(X.shape[0], np.int64))
        with one_blas_thread():
            return data.rows.gather(partition_kind(data).numbers(data, self._anchors, listen))

    def local_votes(self, rows: Rows, numbers: Ints, pixels: Ints) -> Iterator[NDArray[Any]]:
        from scipy.ndimage import correlate1d

        labels, ones = numbers.astype(np.int32)[pixels], np.ones(self.smooth)
        for cluster in range(1, self.k + 1):
            yield correlate1d(correlate1d((labels == cluster).astype(np.int16), ones, 0), ones, 1)

    def row_columns(self, emit: str, X: Floats, labels: Callable[[], Ints]) -> Columns:
        return (
            numbered_columns("distance", self.measure(X)) if emit == "D" else {"cluster": labels()}
        )
