"""Bare matrices, dense or sparse: .npy, .npz and Matrix Market."""

import io
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit import places
from clusterkit.data.sparse_rows import compressed
from clusterkit.errors import DataError, OptionError
from clusterkit.io.blocks import Block
from clusterkit.io.columns import Finder
from clusterkit.io.formats.typed import MatrixBlock, MatrixTable, damaged
from clusterkit.io.table import Features, Table
from clusterkit.options import TRUTH, WEIGHTS, ColumnRequest, ReadOptions
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import listing


def matrix_table(name: str, matrix: Any, options: ReadOptions, workspace: Workspace) -> Table:
    kind = MatrixTable if isinstance(matrix, np.ndarray) else SparseTable
    return kind(name, matrix, options, workspace)


def npy_matrix(name: str, content: NDArray[np.uint8]) -> NDArray[Any]:
    """A view of `content`, which may be a mapped file or a pipe's bytes."""
    with damaged(name, "a .npy file"):
        head = io.BytesIO(content[: 1 << 16].tobytes())
        npy = np.lib.format
        first_version = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(head)
        if dtype.hasobject:
            raise DataError(f"{name} holds Python objects, not a matrix of numbers")
        values = np.frombuffer(content, dtype, math.prod(shape), head.tell())
        return values.reshape(shape, order="F" if fortran else "C")


def is_npz(head: bytes) -> bool:
    """Whether the first member of a zip file is an array."""
    length = int.from_bytes(head[26:28], "little")
    return head.startswith(b"PK\x03\x04") and head[30 : 30 + length].endswith(b".npy")


def npz_matrix(name: str, content: NDArray[np.uint8]) -> Any:
    """What `scipy.sparse.save_npz` wrote, or the only array of `numpy.savez`."""
    with damaged(name, "a .npz file"), np.load(io.BytesIO(content.data)) as arrays:
        if {"format", "shape", "data"} <= set(arrays):
            from scipy.sparse import load_npz

            return load_npz(io.BytesIO(content.data))
        if len(arrays) > 1:
            found = listing(list(arrays))
            raise DataError(f"{name} holds {found}; save the one to cluster with numpy.save")
        return arrays[arrays.files[0]]


def market_matrix(name: str, content: NDArray[np.uint8]) -> Any:
    from scipy.io import mmread

    with damaged(name, "Matrix Market"):
        return mmread(io.BytesIO(content.data), spmatrix=False)


class SparseTable(Table):
    """Its features stay sparse, and its rows are never written back: results stand alone."""

    is_carried = False

    def __init__(self, name: str, matrix: Any, options: ReadOptions, workspace: Workspace) -> None:
        if options.na:
            raise OptionError(f"--na is not for {name}, a sparse matrix; store NaN for a gap")
        super().__init__(name, None, 0, workspace)
        self._matrix = compressed(matrix, name)
        self.rows, width = self._matrix.shape
        self.names, self.loses = [f"x{j}" for j in range(1, width + 1)], "its sparse matrix"

    def blocks(self) -> Iterator[Callable[[], Block]]:
        yield self._block

    def _block(self) -> Block:
        """All the rows, with none of their cells."""
        return MatrixBlock(np.empty((self._matrix.shape[0], 0)), slice(0, None))

    def _expected_rows(self, first: Block) -> int:
        return first.rows

    def load(self, request: ColumnRequest | None = None) -> Features:
        X, names = self._matrix, self.names
        features = Features(X, names, notes=self.notes, units=[""] * len(names))
        if request in (None, ColumnRequest()):
            return features
        places.refuse(places.SPARSE, *["--categorical"] * bool(request.categorical))
        finder = Finder(self.name, names)
        barred = request.refused(finder.select)
        if request.weights is not None:
            barred[column := finder.one(request.weights, "--weights")] = WEIGHTS
            features.weights = X[:, [column]].toarray()[:, 0]
        if request.truth is not None:
            barred[column := finder.one(request.truth, "--truth")] = TRUTH
            classes, features.truth = np.unique(X[:, [column]].toarray()[:, 0], return_inverse=True)
            features.truth[np.isnan(classes)[features.truth]] = -1
            features.truth_names = [f"{value:.15g}" for value in classes[~np.isnan(classes)]]
        used = [j for j in finder.select(request.columns or "1-", "--columns") if j not in barred]
        features.values, features.names = X[:, used], [names[j] for j in used]
        features.units = [""] * len(used)
        features.left_out = [(names[j], why) for j, why in barred.items()]
        return features

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        X, wanted = self._matrix, list(request.exact or self.names)
        # A model of x1 to x9 does not fit more columns, which may be another vocabulary's.
        if wanted != self.names[: len(wanted)] and set(wanted) <= set(self.names):
            X = X[:, Finder(self.name, self.names).exactly(wanted)]
        if X.shape[1] != len(wanted):
            counts = f"{X.shape[1]:,} columns, but the model has {len(wanted):,}"
            raise DataError(f"{self.name} has {counts}")
        yield self._block(), X
