"""The rows that a call was given, with what is known of their columns."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.rows import LocalRows, Rows
from clusterkit.data.schema import Schema
from clusterkit.data.sparse_rows import SparseRows
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.options import thread_count
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, chunks
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import Threads


@dataclass
class Input:
    rows: Rows
    schema: Schema
    truth: Any = None  # each row's known class
    truth_names: list[str] = field(default_factory=list)
    # Of a table: its name, the columns that are not clustered and why, and how it was read.
    name: str = "X"
    left_out: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # For each line that is no row but keeps a place in the outputs, the rows before it.
    placeholders: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    # Gives the table as a context manager, for another look at the columns that were left out.
    reopen: Callable[[], Any] | None = None
    is_trial: bool = False  # whether its fits are only to be compared, and so get no wider search
    is_private: bool = False  # whether the rows are out of the caller's reach
    header: list[str] = field(default_factory=list)  # all of a table's columns
    like_categories: list[str] = field(default_factory=list)  # left out, but with few levels
    locate: Callable[[int, str | None], str] | None = None  # a cell's place in its file
    index: Any = None  # of a pandas DataFrame, unless it only counts the rows
    # If each row stands for several, as its weight says: the row of each of those, in order.
    repeats: Ints | None = None
    # The columns that --show and --hide name.
    shown: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)

    @property
    def index_name(self) -> str | None:
        return None if self.index is None else str(self.index.name or "index")

    def left_out_as(self, reason: str) -> str | None:
        return next((name for name, why in self.left_out if why == reason), None)

    def place(self, row: int) -> str:
        place = self.locate(row, None) if self.locate else f"row {row + 1}"
        return place.removeprefix(f"{self.name}, ")

    def naming_lines(self) -> AbstractContextManager[None]:
        """A faulty row inside the block is reported by its line, if it came from a file."""
        return located(self.locate, self.schema.names) if self.locate else nullcontext()


@contextmanager
def located(locate: Callable[[int, str | None], str], names: list[str]) -> Iterator[None]:
    try:
        yield
    except RowError as error:
        column = None if error.column is None else names[error.column]
        raise DataError(f"{locate(error.row, column)}: {error.problem}") from None


def is_from(value: Any, package: str) -> bool:
    """Tells a DataFrame or a Dask collection without importing its package."""
    kind: type = type(value)
    return package in _packages(kind)


@lru_cache(maxsize=16)
def _packages(kind: type) -> set[str]:
    return {base.__module__.partition(".")[0] for base in kind.__mro__}


def is_sparse(X: Any) -> bool:
    return is_from(X, "scipy") and hasattr(X, "toarray")


def is_on_dask(X: Any) -> bool:
    return is_from(X, "dask") and dask_client() is not None


def dask_client() -> Any:
    """The current `distributed.Client`, if there is one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def local_rows(X: Floats, weights: Any, threads: int | None, workspace: Workspace) -> LocalRows:
    """`X` is from `as_matrix`, or is a `compressed` sparse one."""
    (n, p), kind = X.shape, SparseRows if is_sparse(X) else LocalRows
    if not n * p:
        raise DataError(f"there is no data to cluster: {n} rows of {p} columns")
    limits.enforce(p, limits.SPARSE_COLUMNS if is_sparse(X) else limits.COLUMNS, "columns")
    if weights is not None:
        weights = as_matrix(weights, workspace, "weights")
        if weights.size != n or 1 not in weights.shape:
            raise OptionError(f"there are {weights.size} weights for {n} rows")
        weights = weights.reshape(-1)
    return kind(X, weights, Threads(thread_count(threads)), workspace)


def as_matrix(X: Any, workspace: Workspace, name: str = "X", singles: bool = False) -> NDArray[Any]:
    """C-ordered doubles; `X` itself if it is that already. A vector is one column. With `singles`,
    float32 stays so."""
    if is_sparse(X):
        X = X.toarray()  # a start or weights; the rows themselves do not come here
    try:
        if is_from(X, "pandas"):
            X = X.to_numpy(np.float64, na_value=np.nan)
        elif is_from(X, "numpy") and hasattr(X, "mask"):
            X = X.astype(np.float64).filled(np.nan)
        values = np.asarray(X)
        if values.dtype.kind == "O":
            values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{name} must be rows of numbers, all of the same length: {error}"
        ) from None
    if values.dtype.kind not in "biuf":
        raise DataError(f"{name} must hold real numbers, not {values.dtype}")
    if values.ndim not in (1, 2):
        raise DataError(f"{name} must have one or two dimensions, not {values.ndim}")
    values = values[:, None] if values.ndim == 1 else values
    kind = np.float32 if singles and values.dtype == np.float32 else np.float64
    if values.dtype == kind and values.flags.c_contiguous and values.flags.aligned:
        return values
    matrix = workspace.empty(values.shape, kind)
    for part in chunks(*values.shape):
        matrix[part] = values[part]
    return matrix
