"""Cells that hold a vector, as plain lists of numbers.

The vector may be wrapped in other lists or structures, be one of Spark's, or be written as text.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from clusterkit.data.schema import EMBEDDING
from clusterkit.errors import RowError
from clusterkit.io import arrow
from clusterkit.io.guess import list_text
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Floats, Ints

_TEXT = pa.string(), pa.large_string(), pa.string_view()
_MARKS = b"[]{}(),;|"
_TO_SPACES = bytes.maketrans(_MARKS, b" " * len(_MARKS))
_SPARK_FIELDS = {"type", "size", "indices", "values"}
_PEEKED_CELLS = 16
_APART = "save the vectors as a column of plain lists"


def is_number(kind: pa.DataType) -> bool:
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


def item_type(kind: pa.DataType) -> pa.DataType | None:
    """Of a plain list of numbers."""
    kind = _stored_type(kind)
    return kind.value_type if _is_list(kind) and is_number(kind.value_type) else None


def may_hide_lists(kind: pa.DataType) -> bool:
    return is_text(kind) or (item_type(kind) is None and _has_lists(kind))


def _has_lists(kind: pa.DataType) -> bool:
    kind = _stored_type(kind)
    if item_type(kind) or _is_list_of_text(kind) or _is_spark_vector(kind):
        return True
    if pa.types.is_struct(kind):
        return any(_has_lists(field.type) for field in kind)
    return _is_list(kind) and _has_lists(kind.value_type)


def lengths_of(lists: arrow.Array) -> Floats:
    """NaN where there is no list."""
    lengths = arrow.call("list_value_length", getattr(lists, "storage", lists))
    return arrow.to_numpy(arrow.cast(lengths, pa.float64()))


def items_of(lists: arrow.Array) -> arrow.Array:
    return arrow.call("list_flatten", getattr(lists, "storage", lists))


def hides_embedding(cells: arrow.Array, missing: arrow.Array) -> bool:
    """Whether the first cells of text or structures hold lists as long as an embedding."""
    cells = getattr(cells, "storage", cells)
    if is_text(cells.type):
        cells = arrow.cast(cells, pa.string())
        filled = np.flatnonzero(~(_is_null(cells) | arrow.is_in(cells, missing)))
        return list_text.are_lists(arrow.to_strings(arrow.take(cells, filled[:_PEEKED_CELLS])))
    if _is_spark_vector(cells.type):
        return bool((_spark_sizes(cells) >= EMBEDDING).any())
    if item_type(cells.type):
        return bool((lengths_of(cells) >= EMBEDDING).any())
    if _is_list_of_text(cells.type):
        return hides_embedding(_joined(cells), missing)
    parts = [items_of(cells)] if _is_list(cells.type) else cells.flatten()
    return any(hides_embedding(part, missing) for part in parts if _has_lists(part.type))


def as_lists(cells: arrow.Array, missing: arrow.Array) -> arrow.Array:
    """`missing` are the marks that stand for no list in text. A RowError counts from `cells`."""
    cells = getattr(cells, "storage", cells)
    if item_type(cells.type):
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
        long = [part for part in parts if len(parts) > 1 and hides_embedding(part, missing)]
        if len(long) > 1:
            raise RowError(f"the cell holds several lists; {_APART}", 0)
        return as_lists((long or parts)[0], missing)
    # A row's inner lists are joined end to end.
    inner = as_lists(items_of(cells), missing)
    ends = _offsets(lengths_of(inner))[_offsets(lengths_of(cells))]
    return _lists(ends, items_of(inner), np.diff(ends) == 0)


def _joined(lists: arrow.Array) -> arrow.Array:
    """Lists of text, each as one text."""
    texts = arrow.cast(lists, pa.list_(pa.string()))
    return arrow.call("binary_join", texts, arrow.from_strings([" "])[0])


def _is_null(cells: arrow.Array) -> Flags:
    return arrow.to_numpy(arrow.call("is_null", cells))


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
        if len(runs := list_text.runs(texts[row])) != 1:
            raise RowError(_fault(texts[row], len(runs)), row)
        texts[row] = runs[0]
    return _split(arrow.from_strings(texts), absent)


def _split(cells: arrow.Array, absent: Flags) -> arrow.Array:
    if list_text.SPARSE.match(arrow.to_strings(cells[int(absent.argmin()) :][:1])[0]):
        raise RowError(f"the cell is a sparse vector as text; {_APART}", int(absent.argmin()))
    spaced = arrow.blank_out(arrow.trim(arrow.translate(cells, _TO_SPACES)), absent)
    words = arrow.call("ascii_split_whitespace", spaced)
    items = items_of(words)
    arrow.cast(items[:64], pa.float64())  # Arrow would word an error for every bad item
    return _lists(_offsets(lengths_of(words)), arrow.cast(items, pa.float64()), absent)


def _fault(text: str, lists: int) -> str:
    if list_text.CUT_SHORT.match(text):
        return 'the list was cut short with "..." when it was saved; save it whole, as Parquet does'
    if lists:
        return f"the cell holds several lists; {_APART}"
    return "the cell is not a list of numbers like the others; correct it"


def _spark_sizes(vectors: arrow.Array) -> Floats:
    """Only a sparse vector states its size."""
    parts = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    sizes = arrow.to_numpy(arrow.cast(parts["size"], pa.float64()))
    return np.where(np.isnan(sizes), lengths_of(parts["values"]), sizes)


def _densified(vectors: arrow.Array) -> arrow.Array:
    parts = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    sizes, is_sparse = _spark_sizes(vectors), ~_is_null(parts["size"])
    if not is_sparse.any():
        return parts["values"]
    limits.enforce(int(np.nanmax(sizes)), limits.COLUMNS, "columns")
    stored, offsets = _offsets(lengths_of(parts["values"])), _offsets(np.maximum(sizes, 0))
    rows = np.repeat(np.arange(len(vectors)), np.diff(stored))
    places = np.arange(len(rows)) - stored[rows]
    is_odd = np.nan_to_num(lengths_of(parts["indices"])) != np.diff(stored) * is_sparse
    if not is_odd.any():
        places[is_sparse[rows]] = arrow.to_numpy(items_of(parts["indices"]), -1)
        is_odd[rows[(places < 0) | (places >= sizes[rows])]] = True
    if is_odd.any():
        raise RowError("the vector's indices do not fit it; correct it", int(is_odd.argmax()))
    items = np.zeros(offsets[-1])
    values = arrow.cast(items_of(parts["values"]), pa.float64())
    items[offsets[rows] + places] = arrow.to_numpy(values)
    return _lists(offsets, arrow.from_numpy(items), np.isnan(sizes))
