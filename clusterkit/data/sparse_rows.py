"""Rows in a SciPy matrix of compressed rows. Only what keeps a zero at zero is done to them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit import places
from clusterkit.data.distances import Geometry
from clusterkit.data.preparation import Preparation
from clusterkit.data.rows import ALL, Keep, LocalRows, Rewrite, Span
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, RowError
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Floats, Ints, Sparse, cuts

_DISTANCES = "sqeuclidean", "cosine"
_SAMPLE_ROWS = 500


class SparseRows(LocalRows):
    """Of a `compressed` matrix, which nobody else holds."""

    place, can_keep_gaps, flatness = places.SPARSE, False, "having only zeros"
    has_telling_columns = False  # they are mostly zeros, so any new word would be out of range
    _cells: Sparse

    @property
    def matrix(self) -> Sparse:
        return self._cells

    def _span(self, start: int, stop: int) -> SparseSpan:
        weights = None if self.weights is None else self.weights[start:stop]
        cells = self._cells if stop - start == self.n else self._cells[start:stop]
        return SparseSpan(cells, weights, start, self._block_rows, self.workspace)

    def _replaced(self, X: Sparse, kept: Flags | None) -> SparseRows:
        """`X` in place of the rows that are kept."""
        weights = self.weights if kept is None or self.weights is None else self.weights[kept]
        return SparseRows(X, weights, self.threads, self.workspace, kept)

    def rewritten(self, rewrite: Rewrite, keep: Keep | None = None) -> SparseRows:
        kept = np.concatenate(self.spans.map(keep)) if keep else None
        return self._replaced(rewrite(self._cells if kept is None else self._cells[kept], 0), kept)

    def extent(self, for_sums: bool = True) -> Extent:
        """Every column's range takes in 0."""
        X = self.matrix
        found, sizes = Extent(np.zeros(self.p), np.zeros(self.p), np.inf, 0), np.abs(X.data)
        values, columns = X.data, X.indices
        if not np.isfinite(sizes.max(initial=0)):
            if (is_infinite := np.isinf(values)).any():
                place = int(_rows_of(X, is_infinite)[0]), int(columns[is_infinite.argmax()])
                raise RowError("the value is infinite; correct it", *place)
            gaps = _rows_of(X, is_gap := np.isnan(values))
            found.incomplete = len(np.unique(gaps))
            found.first_gap = int(gaps[0]), int(columns[is_gap.argmax()])
            values, columns = values[~is_gap], columns[~is_gap]
        found.finest = float(sizes.min(initial=np.inf, where=sizes > 0))
        np.minimum.at(found.low, columns, values)
        np.maximum.at(found.high, columns, values)
        if self.weighted and self.n:
            weighed = self.like(np.zeros((self.n, 1)), self.weights).extent()
            found.lightest, found.heaviest = weighed.lightest, weighed.heaviest
        return found

    def distinct(self, enough: int, decimals: int | None) -> int:
        X, weights, seen = self.matrix, self.weights, set[bytes]()
        for row in range(self.n) if weights is None else np.flatnonzero(weights):
            cells = slice(*X.indptr[row : row + 2])
            values = X.data[cells] if decimals is None else X.data[cells].round(decimals)
            seen.add(X.indices[cells][values != 0].tobytes() + values[values != 0].tobytes())
            if len(seen) == enough:
                break
        return len(seen)

    def prepared(self, preparation: Preparation, found: Extent) -> SparseRows:
        X, kept = working_rows(self.matrix, preparation)
        return self if X is self.matrix else self._replaced(X, None if kept.all() else kept)

    def left_out(self, preparation: Preparation, found: Extent) -> tuple[int, int]:
        usable = int(_usable(self.matrix, preparation).sum())
        return found.incomplete, self.n - found.incomplete - usable

    def working_sample(self, preparation: Preparation, cells: int, k: int) -> list[Sparse]:
        return [working_rows(self.matrix[:: 1 + self.n // _SAMPLE_ROWS], preparation)[0]]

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


def working_rows(X: Sparse, preparation: Preparation) -> tuple[Sparse, Flags]:
    """The usable rows in working units, and which they are."""
    kept = _usable(X, preparation)
    X = X if kept.all() else X[kept]
    if preparation.distance.geometry is Geometry.SPHERICAL:
        # A power of two first brings each row to where its squares neither overflow nor vanish.
        powers = np.frexp(np.maximum.reduceat(np.abs(X.data), X.indptr[:-1]))[1]
        values = np.ldexp(X.data, spread(X, -powers)) if (abs(powers) > 400).any() else X.data
        return _with_values(X, values / spread(X, np.sqrt(across(X, np.square(values))))), kept
    return _with_values(X, preparation.scale.apply(X.data)) if preparation.scale else X, kept


def _usable(X: Sparse, preparation: Preparation) -> Flags:
    """The rows that can be measured. It refuses a preparation that would make them dense."""
    distance = preparation.distance
    if distance.name not in _DISTANCES:
        places.refuse_as(
            places.SPARSE, f"{distance.name} distance", f"use {' or '.join(_DISTANCES)}"
        )
    if preparation.steps or preparation.scale.origin is not None:
        places.refuse_as(places.SPARSE, "this model's preparation", "fit one on sparse rows")
    is_usable = (np.diff(X.indptr) > 0) | (distance.geometry is not Geometry.SPHERICAL)
    is_usable[_rows_of(X, np.isnan(X.data))] = False
    return np.asarray(is_usable)


def _with_values(X: Sparse, values: Floats) -> Sparse:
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


def _rows_of(X: Sparse, is_marked: Flags) -> Ints:
    return np.asarray(X.indptr.searchsorted(np.flatnonzero(is_marked), "right") - 1)
