"""Arrow arrays of text, to and from NumPy, without importing pandas.

`pyarrow.array`, `pyarrow.scalar` and `to_numpy` all import pandas, so this goes by buffers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.support.arrays import Flags, Floats, Ints

# `pyarrow.compute` is the public home of the kernels, but writes hundreds of docstrings on import,
# which a small job would feel. The module that it takes them from is a short cut while it lasts.
try:
    import pyarrow._compute as compute
except ImportError:
    from pyarrow import compute

type Array = Any  # pyarrow.Array, which has no type information


def call(kernel: str, *arguments: Array, options: object = None) -> Array:
    return compute.call_function(kernel, arguments, options)


def cast(array: Array, to: pa.DataType) -> Array:
    return call("cast", array, options=compute.CastOptions.unsafe(to))


def from_numpy(values: NDArray[Any], absent: Flags | None = None) -> Array:
    """A vector of numbers or flags, null where `absent`."""
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if absent is None else _bits(~absent)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_numpy(array: Array, null: float = np.nan) -> NDArray[Any]:
    if pa.types.is_boolean(array.type):
        return to_numpy(cast(array, pa.uint8()), 0).view(bool)
    if array.null_count:
        array = call("coalesce", array, cast(from_numpy(np.array([null])), array.type)[0])
    return np.from_dlpack(array)


def to_doubles(array: Array) -> Floats:
    return to_numpy(cast(array, pa.float64()))


def is_null(array: Array) -> Flags:
    return to_numpy(call("is_null", array))


def from_strings(strings: Sequence[str]) -> Array:
    encoded = [string.encode(errors="surrogateescape") for string in strings]
    return _text(b"".join(encoded), np.cumsum([0, *map(len, encoded)], dtype=np.int32))


def repeated(text: str, count: int) -> Array:
    return take(from_strings([text]), np.zeros(count, np.int32))


def to_strings(cells: Array) -> list[str]:
    return [(cell or b"").decode(errors="replace") for cell in cells.view(pa.binary()).to_pylist()]


def _text(data: bytes, offsets: Ints) -> Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def slices(data: bytes, starts: Ints, ends: Ints) -> Array:
    """The texts data[start:end], which must come in order."""
    offsets = np.zeros(2 * starts.size + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts.ravel(), ends.ravel(), len(data)
    return take(_text(data, offsets), np.arange(0, 2 * starts.size, 2, dtype=np.int32))


def take(array: Array, positions: Ints) -> Array:
    return call("array_take", array, from_numpy(positions))


def blank_out(array: Array, absent: Flags) -> Array:
    return call("if_else", from_numpy(absent), pa.nulls(1, array.type)[0], array)


def translate(cells: Array, table: bytes) -> Array:
    validity, offsets, data = cells.buffers()
    buffers = [validity, offsets, pa.py_buffer(data.to_pybytes().translate(table))]
    return pa.Array.from_buffers(pa.string(), len(cells), buffers, offset=cells.offset)


def distinct(cells: Array) -> tuple[Array, Ints]:
    """The different cells in order of first appearance, and each cell's place among them."""
    encoded = call("dictionary_encode", cells)
    return encoded.dictionary, to_numpy(encoded.indices)


def trim(cells: Array) -> Array:
    return call("ascii_trim_whitespace", cells)


def is_in(cells: Array, choices: Array) -> Flags:
    return to_numpy(call("is_in", cells, options=compute.SetLookupOptions(choices)))


def matches(cells: Array, pattern: str) -> Flags:
    options = compute.MatchSubstringOptions(pattern)
    return to_numpy(call("match_substring_regex", cells, options=options))


def find(cells: Array, text: str) -> Ints:
    """The byte at which `text` first occurs in each cell, or -1."""
    return to_numpy(call("find_substring", cells, options=compute.MatchSubstringOptions(text)))


def ends_with(cells: Array, text: str) -> Flags:
    return to_numpy(call("ends_with", cells, options=compute.MatchSubstringOptions(text)))


def lengths(cells: Array) -> Ints:
    """In bytes."""
    return to_numpy(call("binary_length", cells), 0)


def is_utf8(cells: Array) -> bool:
    try:
        cells.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def extract(cells: Array, pattern: str) -> list[Array]:
    """One array for each named group of `pattern`."""
    groups = call("extract_regex", cells, options=compute.ExtractRegexOptions(pattern))
    return list(groups.flatten())


def replace(cells: Array, old: str, new: str) -> Array:
    return call("replace_substring", cells, options=compute.ReplaceSubstringOptions(old, new))


def substitute(cells: Array, pattern: str, new: str) -> Array:
    options = compute.ReplaceSubstringOptions(pattern, new)
    return call("replace_substring_regex", cells, options=options)


def hexadecimal(stored: Array) -> Array:
    cells = cast(stored, pa.binary()).view(pa.string())
    digits = _text(to_bytes(cells).hex().encode(), 2 * (_ends(cells) - _ends(cells)[0]))
    return blank_out(digits, is_null(stored))


def join(parts: Sequence[Array | str], separator: str = "", null: str = "") -> Array:
    """Each row's parts as one text. A string stands for itself in every row."""
    arrays = [from_strings([p])[0] if isinstance(p, str) else p for p in (*parts, separator)]
    return call("binary_join_element_wise", *arrays, options=compute.JoinOptions("replace", null))


def join_runs(cells: Array, length: int, separator: str) -> Array:
    """Every `length` consecutive cells as one text."""
    return join_lists(cells, np.arange(0, len(cells) + 1, length), separator)


def join_lists(cells: Array, offsets: Ints, separator: str) -> Array:
    """The cells from each offset to the next as one text."""
    runs = pa.ListArray.from_arrays(from_numpy(offsets.astype(np.int32)), cells)
    return call("binary_join", runs, from_strings([separator])[0])


def to_bytes(cells: Array) -> bytes:
    """All the texts, end to end."""
    ends = _ends(cells)
    return bytes(memoryview(cells.buffers()[2])[ends[0] : ends[-1]])


def _ends(cells: Array) -> Ints:
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def by_rows(columns: Sequence[Array]) -> Array:
    """The cells of columns of one type, row after row."""
    cells = pa.concat_arrays(columns)
    return take(cells, np.arange(len(cells)).reshape(len(columns), -1).T.ravel())


def by_type(convert: Callable[[Array], Array], columns: Sequence[Array]) -> list[Array]:
    """`convert` for each column. Those of one simple type share a call, as they may be many."""
    groups: dict[object, list[int]] = {}
    for at, column in enumerate(columns):
        kind = column.type
        is_simple = pa.types.is_primitive(kind) or pa.types.is_string(kind)
        groups.setdefault(kind if is_simple else at, []).append(at)
    converted = list(columns)
    for group in groups.values():
        some, rows = [columns[at] for at in group], len(columns[group[0]])
        cells = convert(pa.concat_arrays(some) if len(some) > 1 else some[0])
        for place, at in enumerate(group):
            converted[at] = cells.slice(place * rows, rows)
    return converted


def without_views(kind: pa.DataType) -> pa.DataType:
    """With ordinary text in its dictionaries. Polars uses views, which few kernels take there."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(without_views(field.type))

    if pa.types.is_dictionary(kind):
        ordinary = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}
        values = ordinary.get(kind.value_type, kind.value_type)
        return pa.dictionary(kind.index_type, values, kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return kind
