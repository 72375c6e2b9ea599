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
from clusterkit.io import arrow
from clusterkit.io.blocks import BLOCK_CELLS, LEAST_BLOCK_ROWS, Block
from clusterkit.io.choice import NESTED
from clusterkit.io.formats import times
from clusterkit.io.guess.decimal_mark import SAMPLE_CELLS, find_decimal_mark
from clusterkit.io.numerals import NumberReader
from clusterkit.io.table import Table
from clusterkit.options import ReadOptions
from clusterkit.support.arrays import Floats, cuts
from clusterkit.support.memory import Workspace

_TEXT = pa.string(), pa.large_string(), pa.string_view()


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


def as_text(stored: arrow.Array) -> arrow.Array:
    kind = stored.type
    if pa.types.is_dictionary(kind):
        return arrow.call("array_take", as_text(stored.dictionary), stored.indices)
    if pa.types.is_timestamp(kind) and kind.tz:
        return times.zoned_text(stored)
    if times.is_period(kind):
        return times.period_text(stored)
    if kind == pa.uuid():
        groups = "(.{8})(.{4})(.{4})(.{4})"
        return arrow.substitute(arrow.hexadecimal(stored.storage), f"^{groups}", r"\1-\2-\3-\4-")
    try:
        return arrow.cast(stored, pa.string())
    except pa.ArrowNotImplementedError:  # lists and structures
        return arrow.from_strings(["" if v is None else str(v) for v in stored.to_pylist()])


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
                values[:, at] = arrow.to_numpy(arrow.cast(stored, pa.float64()))
            elif (parsed := reader.plain(self.text(column))) is not None:
                values[:, at] = parsed
            else:
                return None
        return values


class ArrowTable(Table):
    """`batches(rows)` goes through the table from the top, about that many rows at a time."""

    is_typed = True

    def __init__(
        self,
        name: str,
        schema: pa.Schema,
        length: int,
        batches: Callable[[int], Iterable[pa.RecordBatch]],
        options: ReadOptions,
        workspace: Workspace,
    ) -> None:
        labels = None if options.header is False else schema.names
        super().__init__(name, labels, len(schema), workspace)
        self._schema, self._length, self._batches = schema, length, batches
        self.reader = NumberReader(options.decimal or self._find_decimal_mark(schema), options.na)
        for column, kind in enumerate(schema.types):
            if pa.types.is_temporal(kind) or times.is_period(kind):
                self.unusable[column] = "dates"
            elif pa.types.is_dictionary(kind):
                self.unusable[column] = "categories"
            elif pa.types.is_nested(getattr(kind, "storage_type", kind)):
                self.unusable[column] = NESTED

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def _expected_rows(self, first: Block) -> int:
        return self._length

    def arrow_columns(self, names: list[str]) -> pa.Table:
        """Without a copy."""
        places = {name: place for place, name in enumerate(self.names)}
        whole = pa.Table.from_batches(self._batches(self._length))
        return whole.select([places[name] for name in names]).rename_columns(names)

    def _find_decimal_mark(self, schema: pa.Schema) -> str | None:
        """For numbers that are stored as text."""
        texts = [column for column, kind in enumerate(schema.types) if kind in _TEXT]
        batches = self._batches(1 + SAMPLE_CELLS // len(texts)) if texts else ()
        for batch in islice(batches, 1):
            return find_decimal_mark(pa.concat_arrays(map(ArrowBlock(batch, 0).text, texts)))
        return None

    def blocks(self) -> Iterator[Callable[[], Block]]:
        first_row = 0
        for batch in self._batches(max(LEAST_BLOCK_ROWS, BLOCK_CELLS // max(1, len(self.names)))):
            yield partial(ArrowBlock, batch, first_row)
            first_row += batch.num_rows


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
