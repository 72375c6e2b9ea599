"""Arrow data that may have columns of lists, which are read only when they are needed."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pyarrow as pa

from clusterkit.io import arrow, list_table
from clusterkit.io.blocks import Block
from clusterkit.io.formats.typed import ArrowBlock, ArrowTable
from clusterkit.io.list_table import PEEKED_ROWS, ListTable
from clusterkit.io.table import Features
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace

# Goes through the named columns, or all, about that many rows at a time.
type ReadColumns = Callable[[int, list[str] | None], Iterable[pa.RecordBatch]]


class VectorTable(ListTable, ArrowTable):
    def __init__(
        self,
        name: str,
        schema: pa.Schema,
        length: int,
        read: ReadColumns,
        options: ReadOptions,
        workspace: Workspace,
    ) -> None:
        self._read, self._schema = read, schema
        self._needs_lists = True
        super().__init__(name, schema, length, lambda rows: read(rows, None), options, workspace)

    def keep_lists(self) -> None:
        self._needs_lists = True

    def blocks(self) -> Iterator[Callable[[], Block]]:
        if not self._widths:
            yield from super().blocks()
            return
        typed, first = self._schema.names, 0
        unread = [] if self._needs_lists else sorted(self.unwritten)
        names = [name for column, name in enumerate(typed) if column not in unread]
        step = 1 + list_table.BATCH_CELLS // (sum(self._widths.values()) + len(typed))
        for batch in self._read(step, names):
            for column in unread:
                batch = batch.add_column(column, typed[column], pa.nulls(batch.num_rows))
            yield partial(ArrowBlock, batch, first)
            first += batch.num_rows

    def load(self, request: ColumnRequest | None = None) -> Features:
        self._needs_lists = False
        return super().load(request)

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        self._needs_lists = True
        return super().stream(request)

    def _types(self) -> list[pa.DataType]:
        """Lists are read by name, so none can be found where names repeat."""
        return self._schema.types if len(set(self._schema.names)) == len(self._schema) else []

    def _first_cells(self, columns: list[int]) -> dict[int, arrow.Array]:
        names = [self._schema.field(column).name for column in columns]
        for batch in self._read(PEEKED_ROWS, names):
            return {c: batch.column(n)[:PEEKED_ROWS] for c, n in zip(columns, names, strict=True)}
        return {}

    def _pieces(self, column: int, rows: int) -> Iterator[arrow.Array]:
        name = self._schema.field(column).name
        return (batch.column(name) for batch in self._read(rows, [name]) if batch.num_rows)
