"""What the loops may ask of data, wherever it lies.

A span is one thread's or one worker's share of the rows. It is made of whole blocks, whose edges
depend on the data's shape alone. Anything that rounds is summed block by block and merged in block
order, so the number of threads cannot change a result.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clusterkit.native.signatures import Stored, stored
from clusterkit.support.arrays import Flags, Floats, Ints, Sparse, checksum, chunks, cuts
from clusterkit.support.memory import Workspace

ALL = slice(None)


@dataclass
class Span:
    cells: NDArray[Any]  # (n, p) float64 or float32; only this folder may assume so
    weights: Floats | None  # (n,)
    first: int  # number of rows in earlier spans
    block_rows: int
    workspace: Workspace
    lengths: Floats | None = None  # (n,) what each row is divided by as it is read
    # No call changes a span, so none need be made again if a worker is lost.
    is_stateless: ClassVar = True

    def __post_init__(self) -> None:
        (self.n, self.p), self.bytes = self.cells.shape, self.cells.nbytes
        self.digits = 24 if self.cells.itemsize == 4 and self.lengths is None else 53

    def read(self, which: slice | Ints = ALL) -> Floats:
        """Some rows as C-ordered doubles, which may be a view and must not be changed."""
        X = self.cells[which] if isinstance(which, slice) else self.cells.take(which, axis=0)
        return np.asarray(X if self.lengths is None else X / self.lengths[which, None], np.float64)

    def column(self, j: int) -> Floats:
        held = self.cells[:, j]
        return np.asarray(held if self.lengths is None else held / self.lengths, np.float64)

    def stored(self, part: slice = ALL) -> Stored:
        """For kernels."""
        return stored(self.cells[part], None if self.lengths is None else self.lengths[part])

    def pieces(self) -> Iterable[NDArray[Any]]:
        """All the rows, in float64 or float32, and in one piece if that takes no copy."""
        return [self.cells] if self.lengths is None else map(self.read, self.chunks(self.p))

    def checksum(self, part: slice = ALL) -> int:
        return checksum(self.cells[part])

    def blocks(self) -> Iterator[slice]:
        return cuts(self.n, self.block_rows)

    def chunks(self, width: int, block: slice | None = None) -> Iterator[slice]:
        """Cache-sized pieces of one block, or of each in turn."""
        for part in self.blocks() if block is None else [block]:
            for piece in chunks(part.stop - part.start, width):
                yield slice(part.start + piece.start, part.start + piece.stop)

    def block_sums[T](self, of_chunk: Callable[[slice], T], width: int) -> list[T]:
        """For each block, `of_chunk(rows)` added up over its pieces in order."""
        pieces = (self.chunks(width, block) for block in self.blocks())
        return [reduce(operator.add, map(of_chunk, parts)) for parts in pieces]

    def compact(self, which: slice | Ints = ALL) -> Floats | Sparse:
        """As `read`, but sparse rows stay sparse."""
        return self.read(which)

    @property
    def row_cells(self) -> int:
        """The width to give `chunks` for work on compact rows."""
        return int(self.p)

    def weights_of(self, part: slice) -> Floats:
        """For kernels, which take an empty array for no weights."""
        return np.empty(0) if self.weights is None else self.weights[part]

    def weighted(self, values: Floats, part: slice | Ints) -> Floats:
        """`values`, whose last axis runs over the rows `part`, times those rows' weights."""
        return values if self.weights is None else values * self.weights[part]


class PerSpan[Member](ABC):
    """One object per span, kept beside that span's rows. Results come back in row order."""

    @abstractmethod
    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        """`function(member, *args)` for every member."""

    @abstractmethod
    def one[T](self, index: int, function: Callable[..., T], *args: Any) -> T:
        """The same for a single member, which the call must not change."""

    @abstractmethod
    def spawn[T](self, function: Callable[..., T], *args: Any) -> PerSpan[T]:
        """Like `map`, but the results stay where they are, as a new group."""

    def per_block[T](self, function: Callable[..., list[T]], *args: Any) -> list[T]:
        """`map` for a function that returns one result per block."""
        return [result for results in self.map(function, *args) for result in results]


# (values, number of rows before them) -> new values, row for row.
type Rewrite = Callable[[Floats, int], Floats]
type Keep = Callable[[Span], Flags]


class Rows(ABC):
    n: int
    p: int
    weighted: bool
    is_sparse = False
    spans: PerSpan[Span]

    @abstractmethod
    def rewritten(self, rewrite: Rewrite, keep: Keep | None = None) -> Rows:
        """New rows of the same width: those that `keep` marks, passed through `rewrite`."""

    @abstractmethod
    def gather(self, pieces: PerSpan[Ints]) -> Any:
        """Join each span's cluster numbers. Rows that `rewritten` left out get 0."""

    @abstractmethod
    def tabulate(self, function: Callable[[Floats], NDArray[Any]], width: int = 1) -> Any:
        """`function` of all the rows, a few at a time if it needs `width` numbers for each."""

    def divided(self, by: Callable[[Floats], Floats | None]) -> Rows | None:
        """Each row over its length, with no copy; None if that cannot be, or `by` gives none."""
        return None

    def as_doubles(self) -> Rows:
        """These rows, held so that reading them takes no copy."""
        return self

    def detached(self) -> Rows:
        """These rows, out of the caller's reach if a copy is cheap."""
        return self

    def fingerprint(self, known_checksum: int | None = None) -> object:
        """Of detached rows: changes if the caller changes the array."""
        return None

    def take(self, positions: Ints) -> Floats:
        """The rows at `positions`, in that order."""
        taken = np.empty((len(positions), self.p))
        for slots, values in self.spans.map(_own_rows, positions):
            taken[slots] = values
        return taken

    def compact(self, positions: Ints) -> Floats | Sparse:
        """As `take`, but sparse rows stay sparse."""
        return self.take(positions)

    def sample(self, cells: int, whole: bool = True) -> Floats:
        """Some rows that make up about `cells` numbers; with `whole`, those without gaps."""
        size = min(self.n, max(200, cells // self.p))
        # Steps of the golden ratio spread evenly without falling in with any period in the rows.
        spread_out = (np.arange(size) * 0.6180339887498949 % 1 * self.n).astype(np.int64)
        sample = self.take(np.arange(size) if size == self.n else spread_out)
        return sample[~np.isnan(sample).any(axis=1)] if whole else sample


def _own_rows(span: Span, positions: Ints) -> tuple[Ints, Floats]:
    local = positions - span.first
    slots = np.flatnonzero((local >= 0) & (local < span.n))
    return slots, span.read(local[slots])


def copy_rows(span: Span, rewrite: Rewrite, kept: Flags | None, into: Span) -> None:
    """Fill `into` with the rewritten rows of `span` that are kept."""
    filled = 0
    for part in span.chunks(span.p):
        chosen = slice(None) if kept is None else kept[part]
        values = rewrite(span.read(part), span.first + part.start)[chosen]
        into.cells[filled : filled + len(values)] = values
        if span.weights is not None and into.weights is not None:
            into.weights[filled : filled + len(values)] = span.weights[part][chosen]
        filled += len(values)


def with_gaps(values: NDArray[Any], kept: Flags | None, fill: float, space: Workspace) -> Any:
    """`values` spread over the places that `kept` marks."""
    if kept is None:
        return values
    spread = space.empty((len(kept), *values.shape[1:]), values.dtype)
    spread.fill(fill)
    spread[kept] = values
    return spread
