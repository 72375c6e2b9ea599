"""What the loops may ask of rows, wherever they lie, and the rows that lie in this process.

A span is one thread's or one worker's share of the rows. It is made of whole blocks, whose edges
depend on the data's shape alone. Anything that rounds is summed block by block and merged in block
order, so the number of threads cannot change a result.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from clusterkit import places
from clusterkit.native.signatures import Stored, stored
from clusterkit.support.arrays import Flags, Floats, Ints, Sparse, checksum, chunks, cuts
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import Threads, one_blas_thread

if TYPE_CHECKING:
    from clusterkit.data.preparation import Preparation
    from clusterkit.data.statistics import Extent

ALL = slice(None)
# From this many columns, dividing rows each time that they are read beats making a copy.
_WIDE = 64
# (values, number of rows before them) -> new values, row for row.
type Rewrite = Callable[[Floats, int], Floats]
type Keep = Callable[[Span], Flags]
# Below this many numbers a block is not worth a thread's wake-up or a merge.
_LEAST_BLOCK_CELLS = 1 << 16
_MOST_BLOCKS = 64
_CHEAP_COPY_CELLS = 1 << 19


class Rows(ABC):
    n: int
    p: int
    weighted: bool
    place = places.HERE
    can_keep_gaps = True  # by filling them, or by measuring around them
    has_telling_columns = True  # whether a column's range and gaps show what its rows are like
    flatness = "lack of spread"  # why a row without gaps may be left out
    spans: PerSpan[Span]

    @property
    def is_sparse(self) -> bool:
        return self.place is places.SPARSE

    @abstractmethod
    def rewritten(self, rewrite: Rewrite, keep: Keep | None = None) -> Rows:
        """New rows of the same width: those that `keep` marks, passed through `rewrite`."""

    @abstractmethod
    def gather(self, pieces: PerSpan[Ints]) -> Any:
        """Join each span's cluster numbers. Rows that `rewritten` left out get 0."""

    @abstractmethod
    def tabulate(self, function: Callable[[Floats], NDArray[Any]], width: int = 1) -> Any:
        """`function` of all the rows, a few at a time if it needs `width` numbers for each."""

    @abstractmethod
    def first_kept(self, count: int) -> Ints:
        """Where the first rows were before `rewritten` left some out."""

    def extent(self, for_sums: bool = True) -> Extent:
        from clusterkit.data import statistics

        return statistics.extent(self, for_sums)

    def distinct(self, enough: int, decimals: int | None) -> int:
        from clusterkit.data import statistics

        return statistics.distinct_rows(self, enough, decimals)

    def prepared(self, preparation: Preparation, found: Extent) -> Rows:
        """The usable rows in working units; these very rows if nothing changes."""
        if preparation.standardizes_rows or self._incomplete(preparation, found):
            return self.rewritten(preparation.apply, preparation.usable)
        if not preparation.changes_rows:
            return self
        is_in_place = self.p >= _WIDE and not (preparation.steps or preparation.scale)
        divided = self.divided(preparation.distance.divisors) if is_in_place else None
        return divided or self.rewritten(preparation.apply)

    def left_out(self, preparation: Preparation, found: Extent) -> tuple[int, int]:
        """How many rows `prepared` leaves out for their gaps, and how many for `flatness`."""
        gaps = self._incomplete(preparation, found)
        return gaps, self._unusable(preparation) - gaps if preparation.standardizes_rows else 0

    def _incomplete(self, preparation: Preparation, found: Extent) -> int:
        gaps = 0 if preparation.fills_gaps else found.incomplete
        return self._unusable(preparation) if gaps and preparation.distance.takes_gaps else gaps

    def _unusable(self, preparation: Preparation) -> int:
        return self.n - sum(self.spans.map(lambda span: int(preparation.usable(span).sum())))

    def working_sample(self, preparation: Preparation, cells: int, k: int) -> list[Floats | Sparse]:
        """The usable rows of a `sample` in working units, in pieces to suit k centres."""
        X = preparation.apply(self.sample(cells, whole=not preparation.distance.takes_gaps))
        X = X[preparation.is_placed(X)]
        return [X[part] for part in chunks(len(X), k)]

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


@dataclass
class Span:
    cells: NDArray[Any]  # (n, p) float64 or float32; only `Rows` and spans may assume so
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


class PerSpan[Item](ABC):
    """One object per span, kept beside that span's rows. Results come back in row order."""

    @abstractmethod
    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        """`function(item, *args)` for every item."""

    @abstractmethod
    def one[T](self, index: int, function: Callable[..., T], *args: Any) -> T:
        """The same for a single item, which the call must not change."""

    @abstractmethod
    def spawn[T](self, function: Callable[..., T], *args: Any) -> PerSpan[T]:
        """Like `map`, but the results stay where they are, as a new group."""

    def per_block[T](self, function: Callable[..., list[T]], *args: Any) -> list[T]:
        """`map` for a function that returns one result per block."""
        return [result for results in self.map(function, *args) for result in results]


class LocalRows(Rows):
    spans: LocalPerSpan[Span]

    def __init__(
        self,
        X: NDArray[Any],
        weights: Floats | None,
        threads: Threads,
        workspace: Workspace,
        kept: Flags | None = None,
        lengths: Floats | None = None,
    ) -> None:
        self._cells, self.weights, self.kept = X, weights, kept
        self.threads, self.workspace, self._lengths = threads, workspace, lengths
        self.n, self.p = X.shape
        self.weighted = weights is not None
        # A power of two of equal blocks shares out evenly. They grow in both number and size.
        blocks = min(_MOST_BLOCKS, 1 << (X.size // _LEAST_BLOCK_CELLS).bit_length() * 2 // 3)
        self._block_rows = max(1, -(-self.n // blocks))
        blocks = max(1, -(-self.n // self._block_rows))
        shares = min(threads.most, blocks)
        edges = [min(self.n, blocks * i // shares * self._block_rows) for i in range(shares + 1)]
        self.spans = LocalPerSpan([self._span(*ends) for ends in pairwise(edges)], threads)

    @property
    def threads_worth_using(self) -> Threads:
        """For work on these rows that is not shared out by span."""
        return self.threads if len(self.spans.items) > 1 else Threads(1)

    def _span(self, start: int, stop: int) -> Span:
        weights = None if self.weights is None else self.weights[start:stop]
        lengths = None if self._lengths is None else self._lengths[start:stop]
        cells = self._cells[start:stop]
        return Span(cells, weights, start, self._block_rows, self.workspace, lengths)

    def like(self, X: Floats, weights: Floats | None = None) -> LocalRows:
        """Other rows, on the same threads and memory budget."""
        return LocalRows(X, weights, self.threads, self.workspace)

    def divided(self, by: Callable[[Floats], Floats | None]) -> LocalRows | None:
        lengths = self.workspace.empty((self.n,))

        def fill(span: Span) -> bool:
            for part in span.chunks(self.p):
                if (found := by(span.read(part))) is None:
                    return False
                lengths[span.first :][part] = found
            return True

        held = self._cells, self.weights, self.threads, self.workspace, self.kept
        return LocalRows(*held, lengths) if all(self.spans.map(fill)) else None

    def first_kept(self, count: int) -> Ints:
        return np.flatnonzero(cast(Flags, self.kept))[:count]

    def as_doubles(self) -> LocalRows:
        is_ready = self._cells.itemsize == 8 and self._lengths is None
        return self if is_ready else self.rewritten(lambda X, first: X)

    def detached(self) -> LocalRows:
        X = self._cells.copy() if self._cells.size <= _CHEAP_COPY_CELLS else self._cells
        return LocalRows(X, self.weights, self.threads, self.workspace)

    def fingerprint(self, known_checksum: int | None = None) -> object:
        """The checksum shows an edit, and a sample shows a shuffle."""
        if self._cells.size <= _CHEAP_COPY_CELLS:
            return None
        if known_checksum is None:
            known_checksum = sum(self.spans.map(Span.checksum))
        return known_checksum % 256**self._cells.itemsize, self._cells.reshape(-1)[
            :: self._cells.size // 1000 | 1
        ].tobytes()

    def rewritten(self, rewrite: Rewrite, keep: Keep | None = None) -> LocalRows:
        spans = self.spans.items
        masks = self.spans.map(keep) if keep else None
        counts = [int(mask.sum()) for mask in masks] if masks else [s.n for s in spans]
        edges = np.cumsum([0, *counts]).tolist()
        new = LocalRows(
            self.workspace.empty((edges[-1], self.p)),
            self.workspace.empty((edges[-1],)) if self.weighted else None,
            self.threads,
            self.workspace,
            np.concatenate(masks) if masks else self.kept,
        )

        def fill(index: int) -> None:
            into = new._span(edges[index], edges[index + 1])
            copy_rows(spans[index], rewrite, masks[index] if masks else None, into)

        self.threads.map(fill, range(len(spans)))
        return new

    def whole(self) -> Span:
        return self._span(0, self.n)

    def gather(self, pieces: PerSpan[Ints]) -> Any:
        joined, shares = self.workspace.empty((self.n,), np.int64), cast(LocalPerSpan[Ints], pieces)
        places = [joined[span.first : span.first + span.n] for span in self.spans.items]
        self.threads.map(
            lambda pair: np.copyto(*pair), list(zip(places, shares.items, strict=True))
        )
        return with_gaps(joined, self.kept, 0, self.workspace)

    def tabulate(self, function: Callable[[Floats], NDArray[Any]], width: int = 1) -> Any:
        read = self.whole().read
        sample = function(read(slice(1)))
        # Column by column, as distances and memberships are worked out, and as MATLAB holds them.
        table = self.workspace.empty((*sample.shape[1:], self.n), sample.dtype).T
        step = max(16, (1 << 17) // max(self.p, width))

        def fill(part: slice) -> None:
            table[part] = function(read(part))

        with one_blas_thread():
            self.threads.map(fill, list(cuts(self.n, step)))
        return table


class LocalPerSpan[Item](PerSpan[Item]):
    def __init__(self, items: list[Item], threads: Threads) -> None:
        self.items = items
        self._threads = threads

    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        return self._threads.map(function, self.items, *args)

    def one[T](self, index: int, function: Callable[..., T], *args: Any) -> T:
        return function(self.items[index], *args)

    def spawn[T](self, function: Callable[..., T], *args: Any) -> LocalPerSpan[T]:
        return LocalPerSpan(self.map(function, *args), self._threads)


def local(rows: Rows) -> LocalRows:
    """For work that cannot be merged across machines, which `places.LIMITS` has refused by name."""
    places.refuse_as(rows.place & places.DASK, "this")
    return cast(LocalRows, rows)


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
