"""Tables whose cells already have types: Arrow data and bare matrices."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from clusterkit.errors import ClusterkitError, DataError
from clusterkit.io import arrow, lists
from clusterkit.io.blocks import BLOCK_CELLS, LEAST_BLOCK_ROWS, Block
from clusterkit.io.columns import (
    CATEGORIES,
    DATES,
    NESTED,
)
from clusterkit.io.formats import rendering
from clusterkit.io.formats.rendering import as_text
from clusterkit.io.guess.numbers import SAMPLE_CELLS, find_decimal_mark
from clusterkit.io.lists import PEEKED_ROWS, ListTable, is_text
from clusterkit.io.numerals import NumberReader
from clusterkit.io.table import Features, Table
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support.arrays import Floats, cuts
from clusterkit.support.memory import Workspace

# Goes through the named columns, or all, about that many rows at a time.
type ReadColumns = Callable[[int, list[str] | None], Iterable[pa.RecordBatch]]


@contextmanager
def damaged(name: str, kind: str) -> Iterator[None]:
    """Readers of binary formats raise errors of every type when a file is not what it claims."""
    try:
        yield
    except ClusterkitError, MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise DataError(f"{name} cannot be read as {kind}: {cause}") from error


class _TypedBlock(Block):
    def __init__(self, first_row: int, rows: int, width: int) -> None:
        self._first_row, self.rows, self.width = first_row, rows, width

    def text(self, column: int) -> arrow.Array:
        return arrow.join([as_text(self.stored(column))])

    def cells(self, rows: slice, columns: list[int]) -> arrow.Array:
        return arrow.by_rows([self.text(column)[rows] for column in columns])

    def place(self, row: int) -> str:
        return f"row {self._first_row + row + 1}"


class ArrowBlock(_TypedBlock):
    def __init__(self, batch: pa.RecordBatch, first_row: int) -> None:
        super().__init__(first_row, batch.num_rows, batch.num_columns)
        self._columns = batch.columns

    def stored(self, column: int) -> arrow.Array:
        return self._columns[column]

    def numbers(self, columns: list[int], reader: NumberReader) -> Floats | None:
        values = np.empty((self.rows, len(columns)))
        for at, column in enumerate(columns):
            stored = self.stored(column)
            # Arrow's own cast of a decimal is not the nearest double.
            if pa.types.is_decimal(stored.type):
                values[:, at] = NumberReader().plain(self.text(column))
            elif pa.types.is_integer(stored.type) or pa.types.is_floating(stored.type):
                values[:, at] = arrow.to_doubles(stored)
            elif (parsed := reader.plain(self.text(column))) is not None:
                values[:, at] = parsed
            else:
                return None
        return values


class ArrowTable(ListTable):
    """Its columns of lists are read only when they are needed."""

    is_typed = True

    def __init__(
        self,
        name: str,
        schema: pa.Schema,
        length: int,
        read: ReadColumns,
        options: ReadOptions,
        workspace: Workspace,
    ) -> None:
        labels = None if options.header is False else schema.names
        super().__init__(name, labels, len(schema), workspace)
        self.schema, self._length, self._read = schema, length, read
        self._needs_lists = True
        self.reader = NumberReader(options.decimal or self._find_decimal_mark(schema), options.na)
        for column, kind in enumerate(schema.types):
            if pa.types.is_temporal(kind) or rendering.is_period(kind):
                self.unusable[column] = DATES
            elif pa.types.is_dictionary(kind):
                self.unusable[column] = CATEGORIES
            elif pa.types.is_nested(getattr(kind, "storage_type", kind)):
                self.unusable[column] = NESTED

    def blocks(self) -> Iterator[Callable[[], Block]]:
        typed, first, names = self.schema.names, 0, None
        unread = [] if self._needs_lists or not self._lists else sorted(self.unwritten)
        step = max(LEAST_BLOCK_ROWS, BLOCK_CELLS // max(1, len(typed)))
        if self._lists:
            names = [name for column, name in enumerate(typed) if column not in unread]
            step = 1 + lists.BATCH_CELLS // (sum(self._lists.values()) + len(typed))
        for batch in self._read(step, names):
            for column in unread:
                batch = batch.add_column(column, typed[column], pa.nulls(batch.num_rows))
            yield partial(ArrowBlock, batch, first)
            first += batch.num_rows

    def keep_lists(self) -> None:
        self._needs_lists = True

    def load(self, request: ColumnRequest | None = None) -> Features:
        self._needs_lists = False
        return super().load(request)

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        self._needs_lists = True
        return super().stream(request)

    def _types(self) -> list[pa.DataType]:
        """Lists are read by name, so none can be found where names repeat."""
        return self.schema.types if len(set(self.schema.names)) == len(self.schema) else []

    def _first_cells(self, columns: list[int]) -> dict[int, arrow.Array]:
        names = [self.schema.field(column).name for column in columns]
        for batch in self._read(PEEKED_ROWS, names):
            return {c: batch.column(n)[:PEEKED_ROWS] for c, n in zip(columns, names, strict=True)}
        return {}

    def _pieces(self, column: int, rows: int) -> Iterator[arrow.Array]:
        name = self.schema.field(column).name
        return (batch.column(name) for batch in self._read(rows, [name]) if batch.num_rows)

    def _expected_rows(self, first: Block) -> int:
        return self._length

    def arrow_columns(self, names: list[str]) -> pa.Table:
        """Without a copy."""
        places = {name: place for place, name in enumerate(self.names)}
        whole = pa.Table.from_batches(self._read(self._length, None))
        return whole.select([places[name] for name in names]).rename_columns(names)

    def _find_decimal_mark(self, schema: pa.Schema) -> str | None:
        """For numbers that are stored as text."""
        texts = [column for column, kind in enumerate(schema.types) if is_text(kind)]
        batches = self._read(1 + SAMPLE_CELLS // len(texts), None) if texts else ()
        for batch in islice(batches, 1):
            return find_decimal_mark(pa.concat_arrays(map(ArrowBlock(batch, 0).text, texts)))
        return None


class MatrixBlock(_TypedBlock):
    def __init__(self, matrix: NDArray[Any], rows: slice) -> None:
        kind: DTypeLike = np.uint8 if matrix.dtype == bool else matrix.dtype.newbyteorder("=")
        if matrix.dtype.kind == "f" and matrix.dtype.itemsize != 4:
            kind = np.float64
        self._matrix = np.ascontiguousarray(matrix[rows], kind)
        super().__init__(rows.start, *self._matrix.shape)

    def stored(self, column: int) -> arrow.Array:
        values = self._matrix[:, column]
        return arrow.from_numpy(values, np.isnan(values))

    def every_cell(self) -> arrow.Array:
        values = self._matrix.ravel()
        return arrow.from_numpy(values, np.isnan(values))

    def numbers(self, columns: list[int], reader: NumberReader) -> Floats | None:
        chosen = self._matrix if len(columns) == self.width else self._matrix[:, columns]
        return np.asarray(chosen, np.float64)


class MatrixTable(Table):
    def __init__(
        self, name: str, matrix: NDArray[Any], options: ReadOptions, workspace: Workspace
    ) -> None:
        if matrix.dtype.kind not in "biuf" or matrix.ndim not in (1, 2):
            raise DataError(
                f"{name} holds {matrix.dtype} of shape {matrix.shape}, not a matrix of real numbers"
            )
        self._matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        self._as_stored = not options.na
        super().__init__(name, None, self._matrix.shape[1], workspace)
        self.reader = NumberReader(na=options.na)

    def blocks(self) -> Iterator[Callable[[], Block]]:
        step = max(1, BLOCK_CELLS // max(1, len(self.names)))
        return (partial(MatrixBlock, self._matrix, rows) for rows in cuts(len(self._matrix), step))

    def _expected_rows(self, first: Block) -> int:
        return len(self._matrix)

    def _mapped(self, used: list[int]) -> Floats | None:
        matrix = self._matrix
        ready = (
            matrix.dtype in (np.float64, np.float32)
            and matrix.flags.c_contiguous
            and matrix.flags.aligned
        )
        is_whole = used == list(range(len(self.names)))
        return matrix if ready and self._as_stored and is_whole else None
