"""Columns of lists of numbers, such as embeddings: which are features, and reading their cells.

A list may be wrapped in other lists or structures, be one of Spark's vectors, or be text.
"""

import shlex
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.data.schema import EMBEDDING, list_of
from clusterkit.errors import DataError, RowError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block
from clusterkit.io.columns import EMPTY, TEXT, Finder, unique_names
from clusterkit.io.guess.numbers import CUT_SHORT, SPARSE, are_lists, runs
from clusterkit.io.table import Features, Table
from clusterkit.options import ColumnRequest
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Floats, Ints
from clusterkit.support.memory import Spool
from clusterkit.vocabulary import listing

_BESIDE, _UNEQUAL = "beside an embedding", "lists of unequal lengths"
BATCH_CELLS, PEEKED_ROWS = 1 << 21, 256

_TEXT = pa.string(), pa.large_string(), pa.string_view()
_MARKS = b"[]{}(),;|"
_TO_SPACES = bytes.maketrans(_MARKS, b" " * len(_MARKS))
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_PEEKED_CELLS = 16
_APART = "save the vectors as a column of plain lists"


class ListTable(Table):
    is_in_memory = False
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
        features.notes += [
            f'rows written as CSV or a workbook go without "{self.names[column]}"'
            for column in self.unwritten
            if column in self._lists
        ]
        features.unasked += [name for name, why in features.left_out if why == _BESIDE]
        return features

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        yield from super().stream(self._settle(request))

    def _with_lists(
        self, numbers: Floats, used: list[int], block: tuple[int, Block] | None = None
    ) -> Floats:
        def items(column: int) -> NDArray[Any]:
            if block is None:
                return self._whole(column)
            first, rows = block
            return self._matrix(column, rows.stored(column) or rows.text(column), first)

        if self._lists.keys().isdisjoint(used):
            return numbers
        plain = iter(numbers.T)
        parts = [items(c) if c in self._lists else next(plain)[:, None] for c in used]
        if len(parts) == 1:
            return np.asarray(parts[0])
        wide = self._workspace.empty((len(numbers), sum(part.shape[1] for part in parts)))
        return np.concatenate(parts, axis=1, out=wide)

    def _settle(self, request: ColumnRequest) -> ColumnRequest:
        """Choose among the lists. Returns the request with a single name for each."""
        self._request, self._lists, self._beside = request, {}, {}
        types = self._types()
        self._hidden = self._find_hidden(types)
        lists = [c for c, kind in enumerate(types) if c in self._hidden or _item_type(kind)]
        if not lists:
            return request
        finder = Finder(self.name, self.names)
        others = set(request.refused(finder.select))
        for name, flag in ((request.truth, "--truth"), (request.weights, "--weights")):
            others |= {finder.one(name, flag)} if name else set()
        lists = [column for column in lists if column not in others]
        if request.exact is not None:
            request = self._settle_for_model(request, lists)
        elif request.columns is not None:
            asked = set(finder.select(request.columns, "--columns"))
            self._lists = {c: self._first_length(c) for c in lists if c in asked}
        else:
            self._settle_unasked(lists, types)
        for column, width in self._lists.items():
            if not width:
                raise DataError(f'{self.name}: column "{self.names[column]}" is empty')
        limits.enforce(sum(self._lists.values()), limits.COLUMNS, "columns")
        # A list that came as text can go out as it came.
        long = (column for column, width in self._lists.items() if width >= EMBEDDING)
        self.unwritten = {column for column in long if not is_text(types[column])}
        return request

    def _find_hidden(self, types: list[pa.DataType]) -> dict[int, arrow.Array]:
        exact = self._request.exact
        if exact is not None and len(exact) < EMBEDDING:
            return {}
        columns = [column for column, kind in enumerate(types) if _may_hide_lists(kind)]
        found = self._first_cells(columns).items() if columns else ()
        marks = self.reader.marks
        return {c: cells for c, cells in found if _hides_embedding(cells, marks)}

    def _settle_unasked(self, lists: list[int], types: list[pa.DataType]) -> None:
        """Lists of whole numbers are mostly tags or tokens, unless there is nothing else."""
        widths = {column: self._first_length(column) for column in lists}
        fine = {column for column in lists if self._holds_fractions(column, types[column])}
        has_fractions = bool(fine) or any(map(pa.types.is_floating, types))
        tags = [column for column in lists if has_fractions and column not in fine]
        self._lists = chosen = dict[int, int]()
        for column in sorted(set(lists) - set(tags)):
            is_sure = len(types) == 1 or (column in fine and widths[column] >= EMBEDDING)
            if widths[column] and (is_sure or self._is_even(column, widths[column])):
                chosen[column] = widths[column]
            else:
                self.unusable[column] = _UNEQUAL if widths[column] else EMPTY
        long = [column for column, width in self._lists.items() if width >= EMBEDDING]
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
        item: Any = _item_type(kind)
        if column in self._hidden:
            items = _items_of(self._first_lists(column))
            item = items.type
            if is_text(kind):
                return bool((arrow.to_numpy(items) % 1 > 0).any())
        is_rounded = item.bit_width == 8 and self._first_length(column) >= EMBEDDING
        return is_rounded or bool(pa.types.is_floating(item))

    def _refuse_sparse_parts(self, lists: list[int]) -> None:
        """As JSON holds a sparse vector. Its values alone mean nothing."""
        places = {self.names[column]: column for column in lists}
        for name, column in places.items():
            other = places.get(name.removesuffix("values") + "indices")
            is_used = column in self._lists or max(self._lists.values(), default=0) < EMBEDDING
            if name.endswith(".values") and other is not None and is_used:
                raise DataError(
                    f'{self.name}: "{name.removesuffix(".values")}" holds sparse vectors; save '
                    "them as plain lists, or name other --columns"
                )

    def _give_way(self, embedding: int, types: list[pa.DataType]) -> None:
        beside: dict[int, str] = {}
        for column, kind in enumerate(types):
            is_numeric = _is_number(kind) or pa.types.is_decimal(kind)
            if column in self._lists or (is_numeric and column not in self.unusable):
                beside[column] = _BESIDE
            elif column not in self.unusable and not self._request.categorical:
                beside[column] = TEXT
        self._beside, self._lists = beside, {embedding: self._lists[embedding]}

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
        self._lists = widths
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
                lists = _as_lists(cells, self.reader.marks)
            yield _lengths_of(lists)
            first += len(cells)

    def _first_lists(self, column: int) -> arrow.Array:
        with self._naming(column, 0):
            return _as_lists(self._hidden[column], self.reader.marks)

    def _first_length(self, column: int) -> int:
        found = self._lengths(column, PEEKED_ROWS)
        if column in self._hidden:
            found = iter([_lengths_of(self._first_lists(column))])
        return next((int(length) for lengths in found for length in lengths[lengths > 0]), 0)

    def _is_even(self, column: int, width: int) -> bool:
        found = self._lengths(column, 1 + BATCH_CELLS // width)
        return not any((abs(lengths - width) > 0).any() for lengths in found)

    def _matrix(self, column: int, cells: arrow.Array, first: int) -> NDArray[Any]:
        """A view if it can be. A row with no list is all missing."""
        with self._naming(column, first):
            lists = _as_lists(cells, self.reader.marks)
            width, lengths = self._lists[column], _lengths_of(lists)
            if (is_odd := abs(lengths - width) > 0).any():
                row = int(is_odd.argmax())
                counts = f"{lengths[row]:,.0f} numbers where {width:,} are expected"
                raise RowError(f"the list has {counts}; give all the same length", row)
        items = _items_of(lists)
        is_narrow = items.type.bit_width <= 16 or items.type == pa.float32()
        items = arrow.cast(items, pa.float32() if is_narrow else pa.float64())
        values = self.reader.without_codes(arrow.to_numpy(items)).reshape(-1, width)
        if len(values) == len(lists):
            return values
        matrix = np.full((len(lists), width), np.nan, values.dtype)
        matrix[lengths == width] = values
        return matrix

    def _whole(self, column: int) -> NDArray[Any]:
        width, rows, spool = self._lists[column], self.rows or 0, None
        for cells in self._pieces(column, rows if self.is_in_memory else 1 + BATCH_CELLS // width):
            piece = self._matrix(column, cells, spool.rows if spool else 0)
            if len(piece) == rows:
                return piece
            spool = spool or Spool(self._workspace, piece.dtype, (width,), rows)
            spool.append(piece)
        assert spool
        return spool.finish()


def _as_lists(cells: arrow.Array, missing: arrow.Array) -> arrow.Array:
    """`missing` are the marks that stand for no list in text. A RowError counts from `cells`."""
    cells = getattr(cells, "storage", cells)
    if _item_type(cells.type):
        return cells
    if _is_spark_vector(cells.type):
        return _densified(cells)
    if _is_list_of_text(cells.type):
        return _parsed(_joined(cells), missing)
    if not _has_lists(cells.type):
        if pa.types.is_nested(cells.type):  # in these rows, JSON had only empty lists
            return pa.nulls(len(cells), pa.list_(pa.float64()))
        return _parsed(arrow.cast(cells, pa.string()), missing)
    if pa.types.is_struct(cells.type):
        parts = [part for part in cells.flatten() if _has_lists(part.type)]
        long = [part for part in parts if len(parts) > 1 and _hides_embedding(part, missing)]
        if len(long) > 1:
            raise RowError(f"the cell holds several lists; {_APART}", 0)
        return _as_lists((long or parts)[0], missing)
    # A row's inner lists are joined end to end.
    inner = _as_lists(_items_of(cells), missing)
    ends = _offsets(_lengths_of(inner))[_offsets(_lengths_of(cells))]
    return _lists(ends, _items_of(inner), np.diff(ends) == 0)


def _hides_embedding(cells: arrow.Array, missing: arrow.Array) -> bool:
    """Whether the first cells of text or structures hold lists as long as an embedding."""
    cells = getattr(cells, "storage", cells)
    if is_text(cells.type):
        cells = arrow.cast(cells, pa.string())
        filled = np.flatnonzero(~(arrow.is_null(cells) | arrow.is_in(cells, missing)))
        return are_lists(arrow.to_strings(arrow.take(cells, filled[:_PEEKED_CELLS])))
    if _is_spark_vector(cells.type):
        return bool((_spark_sizes(cells) >= EMBEDDING).any())
    if _item_type(cells.type):
        return bool((_lengths_of(cells) >= EMBEDDING).any())
    if _is_list_of_text(cells.type):
        return _hides_embedding(_joined(cells), missing)
    parts = [_items_of(cells)] if _is_list(cells.type) else cells.flatten()
    return any(_hides_embedding(part, missing) for part in parts if _has_lists(part.type))


def _may_hide_lists(kind: pa.DataType) -> bool:
    return is_text(kind) or (_item_type(kind) is None and _has_lists(kind))


def _item_type(kind: pa.DataType) -> pa.DataType | None:
    """Of a plain list of numbers."""
    kind = _stored_type(kind)
    return kind.value_type if _is_list(kind) and _is_number(kind.value_type) else None


def _lengths_of(lists: arrow.Array) -> Floats:
    """NaN where there is no list."""
    return arrow.to_doubles(arrow.call("list_value_length", getattr(lists, "storage", lists)))


def _items_of(lists: arrow.Array) -> arrow.Array:
    return arrow.call("list_flatten", getattr(lists, "storage", lists))


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind in _TEXT


def _stored_type(kind: pa.DataType) -> pa.DataType:
    return getattr(kind, "storage_type", kind)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_list_of_text(kind: pa.DataType) -> bool:
    return _is_list(kind) and is_text(kind.value_type)


def _is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_FIELDS


def _has_lists(kind: pa.DataType) -> bool:
    kind = _stored_type(kind)
    if _item_type(kind) or _is_list_of_text(kind) or _is_spark_vector(kind):
        return True
    if pa.types.is_struct(kind):
        return any(_has_lists(field.type) for field in kind)
    return _is_list(kind) and _has_lists(kind.value_type)


def _joined(lists: arrow.Array) -> arrow.Array:
    """Lists of text, each as one text."""
    texts = arrow.cast(lists, pa.list_(pa.string()))
    return arrow.call("binary_join", texts, arrow.from_strings([" "])[0])


def _offsets(lengths: Floats) -> Ints:
    return np.append(0, np.nan_to_num(lengths).astype(np.int64).cumsum())


def _lists(offsets: Ints, items: arrow.Array, absent: Flags) -> arrow.Array:
    mask = arrow.from_numpy(absent) if absent.any() else None
    return pa.LargeListArray.from_arrays(arrow.from_numpy(offsets), items, mask=mask)


def _parsed(cells: arrow.Array, missing: arrow.Array) -> arrow.Array:
    cells = arrow.trim(arrow.join([cells]))
    absent = arrow.is_in(cells, missing) | arrow.is_in(cells, arrow.from_strings(["[]"]))
    with suppress(pa.ArrowInvalid):
        return _split(cells, absent)
    # There are words round the lists, as in array([...], dtype=float32).
    texts = arrow.to_strings(cells)
    for row in np.flatnonzero(~absent).tolist():
        if len(found := runs(texts[row])) != 1:
            raise RowError(_fault(texts[row], len(found)), row)
        texts[row] = found[0]
    return _split(arrow.from_strings(texts), absent)


def _split(cells: arrow.Array, absent: Flags) -> arrow.Array:
    if SPARSE.match(arrow.to_strings(cells[int(absent.argmin()) :][:1])[0]):
        raise RowError(f"the cell is a sparse vector as text; {_APART}", int(absent.argmin()))
    spaced = arrow.blank_out(arrow.trim(arrow.translate(cells, _TO_SPACES)), absent)
    words = arrow.call("ascii_split_whitespace", spaced)
    items = _items_of(words)
    arrow.cast(items[:64], pa.float64())  # Arrow would word an error for every bad item
    return _lists(_offsets(_lengths_of(words)), arrow.cast(items, pa.float64()), absent)


def _fault(text: str, lists: int) -> str:
    if CUT_SHORT.match(text):
        return 'the list was cut short with "..." when it was saved; save it whole, as Parquet does'
    if lists:
        return f"the cell holds several lists; {_APART}"
    return "the cell is not a list of numbers like the others; correct it"


def _spark_sizes(vectors: arrow.Array) -> Floats:
    """Only a sparse vector states its size."""
    parts = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    sizes = arrow.to_doubles(parts["size"])
    return np.where(np.isnan(sizes), _lengths_of(parts["values"]), sizes)


def _densified(vectors: arrow.Array) -> arrow.Array:
    parts = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    sizes, is_sparse = _spark_sizes(vectors), ~arrow.is_null(parts["size"])
    if not is_sparse.any():
        return parts["values"]
    limits.enforce(int(np.nanmax(sizes)), limits.COLUMNS, "columns")
    stored, offsets = _offsets(_lengths_of(parts["values"])), _offsets(np.maximum(sizes, 0))
    rows = np.repeat(np.arange(len(vectors)), np.diff(stored))
    places = np.arange(len(rows)) - stored[rows]
    is_odd = np.nan_to_num(_lengths_of(parts["indices"])) != np.diff(stored) * is_sparse
    if not is_odd.any():
        places[is_sparse[rows]] = arrow.to_numpy(_items_of(parts["indices"]), -1)
        is_odd[rows[(places < 0) | (places >= sizes[rows])]] = True
    if is_odd.any():
        raise RowError("the vector's indices do not fit it; correct it", int(is_odd.argmax()))
    items = np.zeros(offsets[-1])
    items[offsets[rows] + places] = arrow.to_doubles(_items_of(parts["values"]))
    return _lists(offsets, arrow.from_numpy(items), np.isnan(sizes))
