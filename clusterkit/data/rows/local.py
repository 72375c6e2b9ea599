"""Rows in this process, in memory or mapped."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from clusterkit.data.rows.spans import (
    Keep,
    PerSpan,
    Rewrite,
    Rows,
    Span,
    copy_rows,
    with_gaps,
)
from clusterkit.options import refuse_on_dask
from clusterkit.support.arrays import Flags, Floats, Ints, cuts
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import Threads, one_blas_thread

# Below this many numbers a block is not worth a thread's wake-up or a merge.
_LEAST_BLOCK_CELLS = 1 << 16
_MOST_BLOCKS = 64
_CHEAP_COPY_CELLS = 1 << 19


class LocalPerSpan[Member](PerSpan[Member]):
    def __init__(self, members: list[Member], threads: Threads) -> None:
        self.members = members
        self._threads = threads

    def map[T](self, function: Callable[..., T], *args: Any) -> list[T]:
        return self._threads.map(function, self.members, *args)

    def one[T](self, index: int, function: Callable[..., T], *args: Any) -> T:
        return function(self.members[index], *args)

    def spawn[T](self, function: Callable[..., T], *args: Any) -> LocalPerSpan[T]:
        return LocalPerSpan(self.map(function, *args), self._threads)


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
        return self.threads if len(self.spans.members) > 1 else Threads(1)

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
        spans = self.spans.members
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
        places = [joined[span.first : span.first + span.n] for span in self.spans.members]
        self.threads.map(
            lambda pair: np.copyto(*pair), list(zip(places, shares.members, strict=True))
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


def local(rows: Rows, purpose: str = "this") -> LocalRows:
    """For work that cannot be merged across machines; `purpose` names it if it is refused."""
    refuse_on_dask(None if isinstance(rows, LocalRows) else purpose)
    return cast(LocalRows, rows)
