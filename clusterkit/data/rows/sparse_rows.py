"""Rows in a SciPy matrix of compressed rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.rows.local import LocalRows
from clusterkit.data.rows.spans import ALL, Keep, Rewrite, Span
from clusterkit.errors import DataError
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Floats, Ints, Sparse, cuts


def compressed(X: Any, name: str = "X") -> Sparse:
    """A copy in doubles, with each row's cells in order, none twice and none zero."""
    from scipy.sparse import csr_array

    if X.dtype.kind not in "biuf" or X.ndim not in (1, 2):
        raise DataError(f"{name} holds {X.dtype} of shape {X.shape}, not a matrix of real numbers")
    X = X.reshape(-1, 1) if X.ndim == 1 else X
    limits.enforce(X.shape[1], limits.SPARSE_COLUMNS, "columns")
    limits.enforce(X.nnz + X.shape[0], limits.SPARSE_CELLS, "stored cells and rows")
    try:
        # Neither SciPy's loops nor ours check an index.
        if X.format in ("csr", "csc", "bsr"):
            X = type(X)((X.data, X.indices, X.indptr), X.shape)
            X.check_format()
    except ValueError as error:
        raise DataError(f"{name} is a damaged sparse matrix: {error}") from None
    X = X.tocsr()
    parts = X.data.astype(np.float64), X.indices.astype(np.int32), X.indptr.astype(np.int32)
    X = csr_array(parts, X.shape)
    X.sum_duplicates()
    X.eliminate_zeros()
    return X


def with_values(X: Sparse, values: Floats) -> Sparse:
    """Other values in the same cells."""
    return type(X)((values, X.indices, X.indptr), X.shape)


def across(X: Sparse, values: Floats) -> Floats:
    """Each row's sum of `values`, of which there is one for each cell, added in order."""
    from scipy.sparse import csr_array

    lumped = csr_array((values, np.zeros_like(X.indices), X.indptr), (X.shape[0], 1))
    return np.asarray(lumped @ np.ones(1))


def spread(X: Sparse, values: NDArray[Any]) -> NDArray[Any]:
    """A value of each row, once for each of its cells."""
    return np.repeat(values, np.diff(X.indptr))


class SparseSpan(Span):
    """`read` fills in the zeros, so it is for a few rows only."""

    cells: Sparse

    def __post_init__(self) -> None:
        self.n, self.p = self.cells.shape

    def read(self, which: slice | Ints = ALL) -> Floats:
        return np.asarray(self.compact(which).toarray())

    def compact(self, which: slice | Ints = ALL) -> Sparse:
        is_all = isinstance(which, slice) and which.indices(self.n) == (0, self.n, 1)
        return self.cells if is_all else self.cells[which]

    @property
    def row_cells(self) -> int:
        return 1


class SparseRows(LocalRows):
    """Of a `compressed` matrix, which nobody else holds."""

    is_sparse = True
    _cells: Sparse

    @property
    def matrix(self) -> Sparse:
        return self._cells

    def _span(self, start: int, stop: int) -> SparseSpan:
        weights = None if self.weights is None else self.weights[start:stop]
        cells = self._cells if stop - start == self.n else self._cells[start:stop]
        return SparseSpan(cells, weights, start, self._block_rows, self.workspace)

    def replaced(self, X: Sparse, kept: Flags | None) -> SparseRows:
        """`X` in place of the rows that are kept."""
        weights = self.weights if kept is None or self.weights is None else self.weights[kept]
        return SparseRows(X, weights, self.threads, self.workspace, kept)

    def rewritten(self, rewrite: Rewrite, keep: Keep | None = None) -> SparseRows:
        kept = np.concatenate(self.spans.map(keep)) if keep else None
        return self.replaced(rewrite(self._cells if kept is None else self._cells[kept], 0), kept)

    def detached(self) -> SparseRows:
        return self

    def fingerprint(self, known_checksum: int | None = None) -> object:
        return None

    def compact(self, positions: Ints) -> Sparse:
        return self._cells[positions]

    def tabulate(self, function: Callable[[Sparse], NDArray[Any]], width: int = 1) -> Any:
        # Each call turns the centres on their side, so the parts are long.
        parts = [self._cells[part] for part in cuts(self.n, max(16, (1 << 20) // width))]
        return np.concatenate(self.threads.map(function, parts))
