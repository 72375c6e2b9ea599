"""A table as blocks of rows, whatever its format, and working on several blocks at once."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from clusterkit.io import arrow
from clusterkit.io.numerals import NumberReader
from clusterkit.options import SPACES
from clusterkit.support.arrays import Floats, Ints

BLOCK_CELLS = 1 << 18
# Some work goes column by column, so wide blocks must not be too short.
LEAST_BLOCK_ROWS = 256
_MOST_THREADS = 8


@dataclass(frozen=True)
class LineWarning:
    """Lines of one kind that were skipped, or kept though they may be no data."""

    place: str  # of the first
    reason: str  # what follows "which"
    count: int
    skipped: bool = True

    def __str__(self) -> str:
        more = f" (and {self.count - 1:,} more like it)" if self.count > 1 else ""
        return f"{'skipped' if self.skipped else 'kept'} {self.place}{more}, which {self.reason}"


class Cells(NamedTuple):
    """One column of one block, as its distinct texts."""

    distinct: arrow.Array
    places: Ints  # of each cell in `distinct`
    counts: Ints


class Block(ABC):
    """Consecutive rows of data. Columns count from 0, and lists of them are in ascending order."""

    rows: int
    width: int
    line_warnings: Sequence[LineWarning] = ()
    # The lines that are no rows but get an empty result, each as the number of rows before it.
    placeholders: Ints = np.empty(0, np.intp)

    @abstractmethod
    def text(self, column: int) -> arrow.Array:
        """One column's cells, without quotes or nulls."""

    @abstractmethod
    def cells(self, rows: slice, columns: list[int]) -> arrow.Array:
        """Row after row of cells."""

    @abstractmethod
    def numbers(self, columns: list[int], reader: NumberReader) -> Floats | None:
        """The columns as a matrix, or None if they are not all plain numbers."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a row is in the file, such as "line 12"."""

    def encoded(self, columns: list[int]) -> list[Cells]:
        coded = (arrow.distinct(self.text(column)) for column in columns)
        return [Cells(texts, places, np.bincount(places)) for texts, places in coded]

    def stored(self, column: int) -> arrow.Array | None:
        """The column, if the format gives it a type."""
        return None

    def every_cell(self) -> arrow.Array:
        """Row after row, where all have one type: text, or a matrix's numbers."""
        return self.cells(slice(None), list(range(self.width)))

    def records(self) -> arrow.Array:
        """Of JSON Lines: each as typed, up to where another member would go."""
        raise NotImplementedError

    def lines(self, delimiter: str) -> arrow.Array:
        """Each row as a line of delimited text, without its line end."""
        cells = arrow.join([arrow.cast(self.every_cell(), pa.string())])
        return arrow.join_runs(quote(cells, delimiter), self.width, delimiter)


def quote(cells: arrow.Array, delimiter: str) -> arrow.Array:
    """Put quotes round the cells that need them."""
    special = r"\t]|^$" if delimiter == SPACES else "]"
    needed = arrow.matches(cells, rf'["\r\n\x{ord(delimiter):02x}{special}')
    if not needed.any():
        return cells
    quoted = arrow.join(['"', arrow.replace(cells, '"', '""'), '"'])
    return arrow.call("if_else", arrow.from_numpy(needed), quoted, cells)


def limit_threads(count: int) -> None:
    """Read and write with at most this many threads, in the whole process."""
    pa.set_cpu_count(count)


def read_ahead[Item, Done](work: Callable[[Item], Done], items: Iterable[Item]) -> Iterator[Done]:
    """`map` on several threads, never more than a few items ahead of its consumer."""
    remaining = iter(items)
    opening = list(islice(remaining, 3))  # fewer do not repay starting threads
    threads = min(pa.cpu_count(), _MOST_THREADS)
    if len(opening) < 3 or threads < 2:
        yield from map(work, chain(opening, remaining))
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Done]] = deque()
        for item in chain(opening, remaining):
            pending.append(pool.submit(work, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
