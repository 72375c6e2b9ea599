"""Columns of lists of numbers, such as embeddings. Each is a block of features.

The column rules see one number in its place, which is then widened to `name[1]`, `name[2]`...
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.data.list_columns import EMBEDDING
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block
from clusterkit.io.choice import Choice
from clusterkit.io.formats.typed import ArrowBlock, ArrowTable
from clusterkit.io.naming import Finder, unique_names
from clusterkit.io.numerals import NumberReader
from clusterkit.io.requests import ColumnRequest, ReadOptions
from clusterkit.io.table import Features
from clusterkit.support import limits
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Spool, Workspace
from clusterkit.support.words import listing

_BESIDE, _UNEQUAL = "beside an embedding", "lists of unequal lengths"
_BATCH_CELLS, _PEEKED_ROWS = 1 << 21, 256
# Goes through the named columns, or all, about that many rows at a time.
type ReadColumns = Callable[[int, list[str] | None], Iterable[pa.RecordBatch]]


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _item_type(kind: pa.DataType) -> pa.DataType | None:
    """Of a list of numbers."""
    kind = getattr(kind, "storage_type", kind)
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return kind.value_type if is_list and _is_number(kind.value_type) else None


def _lengths(lists: arrow.Array) -> Floats:
    """NaN where there is no list."""
    lengths = arrow.call("list_value_length", getattr(lists, "storage", lists))
    return arrow.to_numpy(arrow.cast(lengths, pa.float64()))


class VectorBlock(ArrowBlock):
    def __init__(self, batch: pa.RecordBatch, first_row: int, vectors: Iterable[int]) -> None:
        super().__init__(batch, first_row)
        for column in vectors:
            batch = batch.set_column(column, "", arrow.from_numpy(np.full(self.rows, 0.5)))
        self._stand_in = ArrowBlock(batch, first_row)

    def numbers(self, columns: list[int], reader: NumberReader) -> Floats | None:
        return self._stand_in.numbers(columns, reader)

    def cells(self, rows: slice, columns: list[int]) -> arrow.Array:
        return self._stand_in.cells(rows, columns)


class VectorTable(ArrowTable):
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
        self._widths: dict[int, int] = {}  # of the columns of lists that are features
        self._beside: dict[int, str] = {}  # the columns that give way to an embedding
        self._needs_lists = True
        super().__init__(name, schema, length, lambda rows: read(rows, None), options, workspace)
        self.is_in_memory = False

    def keep_lists(self) -> None:
        self._needs_lists = True

    def blocks(self) -> Iterator[Callable[[], Block]]:
        if not self._widths:
            yield from super().blocks()
            return
        typed, first = self._schema.names, 0
        unread = [] if self._needs_lists else sorted(self.unwritten)
        names = [name for column, name in enumerate(typed) if column not in unread]
        step = 1 + _BATCH_CELLS // (sum(self._widths.values()) + len(typed))
        for batch in self._read(step, names):
            for column in unread:
                batch = batch.add_column(column, typed[column], pa.nulls(batch.num_rows))
            yield partial(VectorBlock, batch, first, self._widths)
            first += batch.num_rows

    def load(self, request: ColumnRequest | None = None) -> Features:
        request = self._settle(request or ColumnRequest())
        self._needs_lists = False
        features = super().load(request)
        if not self._widths:
            return features
        vectors = {column: self._whole(column) for column in self._widths}
        features.values = self._widened(features.values, features.names, vectors)
        features.units = self._spread(features.names, features.units, lambda unit, _: unit)
        features.names = self._spread(features.names, features.names, "{}[{}]".format)
        features.notes += [
            f'rows written as CSV or a workbook go without "{self.names[column]}"'
            for column in self.unwritten
        ]
        features.unasked += [name for name, why in features.left_out if why == _BESIDE]
        return features

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        request, first = self._settle(request), 0
        self._needs_lists, names = True, list(request.exact or ())
        for block, values in super().stream(request):
            vectors = {c: self._matrix(c, block.stored(c), first) for c in self._widths}
            yield block, self._widened(values, names, vectors) if vectors else values
            first += block.rows
        if self._widths:
            self.units = self._spread(names, self.units, lambda unit, _: unit)

    def _choose(self, request: ColumnRequest) -> Choice:
        reasons = (self.unusable | self._beside).items()
        unusable = {column: why for column, why in reasons if column not in self._widths}
        return Choice(request, self.name, self.names, self.labels, unusable)

    def _settle(self, request: ColumnRequest) -> ColumnRequest:
        """Choose among the lists. Returns the request with a single name for each."""
        types, self._widths, self._beside = self._schema.types, {}, {}
        lists = [column for column, kind in enumerate(types) if _item_type(kind)]
        if not lists or len(set(self._schema.names)) < len(types):
            return request
        finder = Finder(self.name, self.names)
        excluded = finder.select(request.exclude or (), "--exclude")
        lists = [column for column in lists if column not in excluded]
        if request.exact is not None:
            request = self._settle_for_model(request, lists)
        elif request.columns is not None:
            asked = finder.select(request.columns, "--columns")
            self._widths = {
                column: self._first_length(column) for column in lists if column in asked
            }
        else:
            self._settle_unasked(lists, bool(request.categorical))
        for column, width in self._widths.items():
            if not width:
                raise DataError(f'{self.name}: column "{self.names[column]}" is empty')
        limits.enforce(sum(self._widths.values()), limits.COLUMNS, "columns")
        self.unwritten = {column for column, width in self._widths.items() if width >= EMBEDDING}
        return request

    def _settle_unasked(self, lists: list[int], wants_categories: bool) -> None:
        """Lists of whole numbers are mostly tags or tokens, unless there is nothing else."""
        types = self._schema.types
        fractions = [pa.types.is_floating(_item_type(kind) or kind) for kind in types]
        lists = [column for column in lists if fractions[column] or not any(fractions)]
        for column in lists:
            self._widths[column] = width = self._first_length(column)
            is_sure = len(types) == 1 or (fractions[column] and width >= EMBEDDING)
            if not (width and (is_sure or self._is_even(column))):
                self.unusable[column] = _UNEQUAL if width else "empty"
                del self._widths[column]
        long = [column for column, width in self._widths.items() if width >= EMBEDDING]
        if len(long) > 1:
            found = listing([f'"{self.names[column]}"' for column in long])
            raise DataError(f"{self.name} has several embeddings, {found}; choose with --columns")
        for column, kind in enumerate(types if long else ()):
            is_number = _is_number(kind) or pa.types.is_decimal(kind)
            if column in self._widths or (is_number and column not in self.unusable):
                self._beside[column] = _BESIDE
            elif column not in self.unusable and not wants_categories:
                self._beside[column] = "text"
        self._widths = {column: self._widths[column] for column in long} or self._widths

    def _settle_for_model(self, request: ColumnRequest, lists: list[int]) -> ColumnRequest:
        exact = list(request.exact or ())
        is_nameless = exact == unique_names([""] * len(exact)) and exact[0] not in self.names
        for column in lists:
            name = self.names[column]
            own = [known for known in exact if known.rpartition("[")[0] == name]
            if is_nameless and self._first_length(column) == len(request.exact or ()):
                if self._widths:
                    problem = "has several columns of lists that fit the model, which has no names"
                    raise DataError(f"{self.name} {problem}; keep only one")
                exact, self._widths = [name], {column: len(exact)}
            elif own:
                exact[exact.index(own[0]) : exact.index(own[-1]) + 1] = [name]
                self._widths[column] = len(own)
        return replace(request, exact=tuple(exact))

    def _pieces(self, column: int, rows: int) -> Iterator[arrow.Array]:
        name = self._schema.names[column]
        return (batch.column(name) for batch in self._read(rows, [name]) if batch.num_rows)

    def _first_length(self, column: int) -> int:
        found = (_lengths(lists) for lists in self._pieces(column, _PEEKED_ROWS))
        return next((int(length) for lengths in found for length in lengths[lengths > 0]), 0)

    def _is_even(self, column: int) -> bool:
        width = self._widths[column]
        found = map(_lengths, self._pieces(column, 1 + _BATCH_CELLS // width))
        return not any((abs(lengths - width) > 0).any() for lengths in found)

    def _matrix(self, column: int, lists: arrow.Array, first: int) -> NDArray[Any]:
        """A view if it can be. A row with no list is all missing."""
        width, lengths, name = self._widths[column], _lengths(lists), self.names[column]
        if (is_odd := abs(lengths - width) > 0).any():
            row = int(is_odd.argmax())
            raise DataError(
                f'{self.name}, row {first + row + 1}, column "{name}": the list has '
                f"{lengths[row]:,.0f} numbers where {width:,} are expected; to be clustered, "
                "a column's lists must all have the same length"
            )
        items = arrow.call("list_flatten", getattr(lists, "storage", lists))
        is_narrow = items.type.bit_width <= 16 or items.type == pa.float32()
        items = arrow.cast(items, pa.float32() if is_narrow else pa.float64())
        values = arrow.to_numpy(items).reshape(-1, width)
        if len(values) == len(lists):
            return values
        matrix = np.full((len(lists), width), np.nan, values.dtype)
        matrix[lengths == width] = values
        return matrix

    def _whole(self, column: int) -> NDArray[Any]:
        width, spool = self._widths[column], None
        step = self._length if self.is_in_memory else 1 + _BATCH_CELLS // width
        for lists in self._pieces(column, step):
            piece = self._matrix(column, lists, spool.rows if spool else 0)
            if len(piece) == self._length:
                return piece
            spool = spool or Spool(self._workspace, piece.dtype, (width,), self._length)
            spool.append(piece)
        assert spool
        return spool.finish()

    def _widened(self, values: Floats, names: list[str], vectors: dict[int, Any]) -> NDArray[Any]:
        """`values` of the columns with these names, with each vector in its stand-in's place."""
        named = {self.names[column]: matrix for column, matrix in vectors.items()}
        parts = [named.get(name, values[:, at, None]) for at, name in enumerate(names)]
        if len(parts) == 1:
            return np.asarray(parts[0])
        wide = self._workspace.empty((len(values), sum(part.shape[1] for part in parts)))
        return np.concatenate(parts, axis=1, out=wide)

    def _spread(self, names: list[str], items: list[str], each: Callable[..., str]) -> list[str]:
        """An item for each name, with `each(item, number)` for the numbers of a list."""
        widths = {self.names[column]: width for column, width in self._widths.items()}
        return [
            each(item, number + 1) if name in widths else item
            for name, item in zip(names, items, strict=True)
            for number in range(widths.get(name, 1))
        ]
