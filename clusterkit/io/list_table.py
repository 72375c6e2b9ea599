"""Tables with columns of lists of numbers, such as embeddings. Each list is a block of features.

The column rules see one number in its place, which is then widened to `name[1]`, `name[2]`...
"""

import shlex
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.data.schema import EMBEDDING, list_of
from clusterkit.errors import DataError, RowError
from clusterkit.io import arrow, list_cells
from clusterkit.io.blocks import Block
from clusterkit.io.census import Scan, scan
from clusterkit.io.choice import Choice
from clusterkit.io.list_cells import is_number, item_type, items_of, lengths_of
from clusterkit.io.naming import Finder, unique_names
from clusterkit.io.table import Features, Table
from clusterkit.options import ColumnRequest
from clusterkit.support import limits
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Spool
from clusterkit.support.words import listing

_BESIDE, _UNEQUAL = "beside an embedding", "lists of unequal lengths"
BATCH_CELLS, PEEKED_ROWS = 1 << 21, 256
_STAND_IN = 0.5


class ListTable(Table):
    is_in_memory = False
    _widths: Mapping[int, int] = {}  # of the columns of lists that are features
    _beside: Mapping[int, str] = {}  # the columns that give way to an embedding
    _hidden: Mapping[int, arrow.Array] = {}  # the first cells of those that wrap an embedding
    _request = ColumnRequest()

    @abstractmethod
    def _types(self) -> list[pa.DataType]:
        """Of each column."""

    @abstractmethod
    def _first_cells(self, columns: list[int]) -> dict[int, arrow.Array]:
        """Of those that may hold lists. A pipe is not used up."""

    @abstractmethod
    def _pieces(self, column: int, rows: int) -> Iterator[arrow.Array]:
        """A column from the top, about that many rows at a time."""

    def load(self, request: ColumnRequest | None = None) -> Features:
        self.keep()
        features = super().load(self._settle(request or ColumnRequest()))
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
        names = list(request.exact or ())
        for block, values in super().stream(request):
            cells = {c: block.stored(c) or block.text(c) for c in self._widths}
            vectors = {column: self._matrix(column, cells[column], first) for column in cells}
            yield block, self._widened(values, names, vectors) if vectors else values
            first += block.rows
        if self._widths:
            self.units = self._spread(names, self.units, lambda unit, _: unit)

    def _ruled_out(self) -> dict[int, str]:
        reasons = {**self.unusable, **self._beside}
        return {column: why for column, why in reasons.items() if column not in self._widths}

    def _scan(self, block: Block, choice: Choice) -> Scan:
        if not self._widths:
            return super()._scan(block, choice)
        others = [column for column in choice.to_read if column not in self._widths]
        scanned = scan(block, self.reader, others, choice.census.awkward)
        scanned.values[:, list(self._widths)] = _STAND_IN
        return scanned

    def _settle(self, request: ColumnRequest) -> ColumnRequest:
        """Choose among the lists. Returns the request with a single name for each."""
        self._request, self._widths, self._beside = request, {}, {}
        types = self._types()
        self._hidden = self._find_hidden(types)
        lists = [c for c, kind in enumerate(types) if c in self._hidden or item_type(kind)]
        if not lists:
            return request
        finder = Finder(self.name, self.names)
        others = set(request.refused(finder.select))
        others |= {finder.one(request.truth, "--truth")} if request.truth else set()
        lists = [column for column in lists if column not in others]
        if request.exact is not None:
            request = self._settle_for_model(request, lists)
        elif request.columns is not None:
            asked = set(finder.select(request.columns, "--columns"))
            self._widths = {c: self._first_length(c) for c in lists if c in asked}
        else:
            self._settle_unasked(lists, types)
        for column, width in self._widths.items():
            if not width:
                raise DataError(f'{self.name}: column "{self.names[column]}" is empty')
        limits.enforce(sum(self._widths.values()), limits.COLUMNS, "columns")
        # A list that came as text can go out as it came.
        long = (column for column, width in self._widths.items() if width >= EMBEDDING)
        self.unwritten = {column for column in long if not list_cells.is_text(types[column])}
        return request

    def _find_hidden(self, types: list[pa.DataType]) -> dict[int, arrow.Array]:
        exact = self._request.exact
        if exact is not None and len(exact) < EMBEDDING:
            return {}
        columns = [column for column, kind in enumerate(types) if list_cells.may_hide_lists(kind)]
        found = self._first_cells(columns).items() if columns else ()
        marks = self.reader.marks
        return {c: cells for c, cells in found if list_cells.hides_embedding(cells, marks)}

    def _settle_unasked(self, lists: list[int], types: list[pa.DataType]) -> None:
        """Lists of whole numbers are mostly tags or tokens, unless there is nothing else."""
        widths = {column: self._first_length(column) for column in lists}
        fine = {column for column in lists if self._holds_fractions(column, types[column])}
        has_fractions = bool(fine) or any(map(pa.types.is_floating, types))
        tags = [column for column in lists if has_fractions and column not in fine]
        self._widths = chosen = dict[int, int]()
        for column in sorted(set(lists) - set(tags)):
            is_sure = len(types) == 1 or (column in fine and widths[column] >= EMBEDDING)
            if widths[column] and (is_sure or self._is_even(column, widths[column])):
                chosen[column] = widths[column]
            else:
                self.unusable[column] = _UNEQUAL if widths[column] else "empty"
        long = [column for column, width in self._widths.items() if width >= EMBEDDING]
        if len(long) > 1:
            found = listing([f'"{self.names[column]}"' for column in long])
            raise DataError(f"{self.name} has several embeddings, {found}; choose with --columns")
        self._refuse_sparse_parts(lists)
        if long:
            self._give_way(long[0], types)
        for column in () if long else tags:
            if widths[column] >= EMBEDDING and self._is_even(column, widths[column]):
                raise DataError(
                    f'{self.name}: column "{self.names[column]}" holds lists of '
                    f"{widths[column]:,} whole numbers; cluster them with --columns "
                    f"{shlex.quote(self.names[column])}, or the rest with {self._exclusion(column)}"
                )

    def _holds_fractions(self, column: int, kind: pa.DataType) -> bool:
        """Or else fractions that were rounded to a byte each, as tokens never are."""
        item: Any = item_type(kind)
        if column in self._hidden:
            items = items_of(self._first_lists(column))
            item = items.type
            if list_cells.is_text(kind):
                return bool((arrow.to_numpy(items) % 1 > 0).any())
        is_rounded = item.bit_width == 8 and self._first_length(column) >= EMBEDDING
        return is_rounded or bool(pa.types.is_floating(item))

    def _refuse_sparse_parts(self, lists: list[int]) -> None:
        """As JSON holds a sparse vector. Its values alone mean nothing."""
        places = {self.names[column]: column for column in lists}
        for name, column in places.items():
            other = places.get(name.removesuffix("values") + "indices")
            is_used = column in self._widths or max(self._widths.values(), default=0) < EMBEDDING
            if name.endswith(".values") and other is not None and is_used:
                raise DataError(
                    f'{self.name}: "{name.removesuffix(".values")}" holds sparse vectors; save '
                    "them as plain lists, or name other --columns"
                )

    def _give_way(self, embedding: int, types: list[pa.DataType]) -> None:
        beside = {}
        for column, kind in enumerate(types):
            is_numeric = is_number(kind) or pa.types.is_decimal(kind)
            if column in self._widths or (is_numeric and column not in self.unusable):
                beside[column] = _BESIDE
            elif column not in self.unusable and not self._request.categorical:
                beside[column] = "text"
        self._beside, self._widths = beside, {embedding: self._widths[embedding]}

    def _settle_for_model(self, request: ColumnRequest, lists: list[int]) -> ColumnRequest:
        exact, widths = list(request.exact or ()), dict[int, int]()
        if exact == unique_names([""] * len(exact)) and exact[0] not in self.names:
            widths = {c: len(exact) for c in lists if self._first_length(c) == len(exact)}
            if len(widths) > 1:
                problem = "has several columns of lists that fit the model, which has no names"
                raise DataError(f"{self.name} {problem}; keep only one")
            exact = [self.names[column] for column in widths] or exact
        else:
            places = {self.names[column]: column for column in lists}
            owners = [own if (own := list_of(name)) in places else name for name in exact]
            for name, own in zip(exact, owners, strict=True):
                if own != name:
                    widths[places[own]] = widths.get(places[own], 0) + 1
            exact = list(dict.fromkeys(owners))
        self._widths = widths
        return replace(request, exact=tuple(exact))

    def _exclusion(self, column: int) -> str:
        return self._choose(ColumnRequest(exclude=self._request.exclude)).exclusion(column)

    @contextmanager
    def _naming(self, column: int, first: int) -> Iterator[None]:
        """A faulty cell is told by its place, in rows that begin with row `first`."""
        try:
            yield
        except RowError as error:
            place = self.locate(first + error.row, self.names[column])
            is_unasked = self._request.exact is None and self._request.columns is None
            remedy = f", or pass {self._exclusion(column)}" if is_unasked and self.names[1:] else ""
            raise DataError(f"{place}: {error.problem}{remedy}") from None

    def _lengths(self, column: int, rows: int) -> Iterator[Floats]:
        first = 0
        for cells in self._pieces(column, rows):
            with self._naming(column, first):
                lists = list_cells.as_lists(cells, self.reader.marks)
            yield lengths_of(lists)
            first += len(cells)

    def _first_lists(self, column: int) -> arrow.Array:
        with self._naming(column, 0):
            return list_cells.as_lists(self._hidden[column], self.reader.marks)

    def _first_length(self, column: int) -> int:
        found = self._lengths(column, PEEKED_ROWS)
        if column in self._hidden:
            found = iter([lengths_of(self._first_lists(column))])
        return next((int(length) for lengths in found for length in lengths[lengths > 0]), 0)

    def _is_even(self, column: int, width: int) -> bool:
        found = self._lengths(column, 1 + BATCH_CELLS // width)
        return not any((abs(lengths - width) > 0).any() for lengths in found)

    def _matrix(self, column: int, cells: arrow.Array, first: int) -> NDArray[Any]:
        """A view if it can be. A row with no list is all missing."""
        with self._naming(column, first):
            lists = list_cells.as_lists(cells, self.reader.marks)
            width, lengths = self._widths[column], lengths_of(lists)
            if (is_odd := abs(lengths - width) > 0).any():
                row = int(is_odd.argmax())
                counts = f"{lengths[row]:,.0f} numbers where {width:,} are expected"
                raise RowError(f"the list has {counts}; give all the same length", row)
        items = items_of(lists)
        is_narrow = items.type.bit_width <= 16 or items.type == pa.float32()
        items = arrow.cast(items, pa.float32() if is_narrow else pa.float64())
        values = self.reader.without_codes(arrow.to_numpy(items)).reshape(-1, width)
        if len(values) == len(lists):
            return values
        matrix = np.full((len(lists), width), np.nan, values.dtype)
        matrix[lengths == width] = values
        return matrix

    def _whole(self, column: int) -> NDArray[Any]:
        width, rows, spool = self._widths[column], self.rows or 0, None
        for cells in self._pieces(column, rows if self.is_in_memory else 1 + BATCH_CELLS // width):
            piece = self._matrix(column, cells, spool.rows if spool else 0)
            if len(piece) == rows:
                return piece
            spool = spool or Spool(self._workspace, piece.dtype, (width,), rows)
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
