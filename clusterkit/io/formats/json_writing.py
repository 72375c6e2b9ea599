"""Typed columns as JSON, and as the text of cells."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from clusterkit.io import arrow
from clusterkit.io.formats import times
from clusterkit.io.formats.typed import as_text

_BINARY = pa.binary(), pa.large_binary(), pa.binary_view()


def lines(names: Sequence[str], columns: Sequence[arrow.Array]) -> bytes:
    """An object for each row. A first column that has no name holds records to add to."""
    opening = columns[0] if len(columns) > len(names) else "{"
    members = _members(names, arrow.by_type(_values, columns[-len(names) :]), "")
    return arrow.to_bytes(arrow.join([opening, *members, "}\n"], null="null"))


def cell_text(column: arrow.Array) -> arrow.Array:
    """Bytes are in hexadecimal, and a list or a structure is JSON."""
    kind = (column := plain(column)).type
    if pa.types.is_nested(kind):
        return _values(column, " ", is_inner=True)
    if kind in _BINARY or pa.types.is_fixed_size_binary(kind):
        return arrow.hexadecimal(column)
    return as_text(column)


def plain(column: arrow.Array) -> arrow.Array:
    """The same values, without a dictionary, runs, or an extension that has no text of its own."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        column = arrow.cast(column, arrow.without_views(kind))
        return plain(arrow.call("array_take", column.dictionary, column.indices))
    if pa.types.is_run_end_encoded(kind):
        return plain(arrow.call("run_end_decode", column))
    if isinstance(kind, pa.BaseExtensionType) and not (times.is_period(kind) or kind == pa.uuid()):
        return plain(column.storage)
    return column


def _values(column: arrow.Array, space: str = "", is_inner: bool = False) -> arrow.Array:
    """Each cell as JSON, or null. `space` follows commas and colons."""
    kind = (column := plain(column)).type
    if pa.types.is_floating(kind):
        return _numbers(column, is_inner)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return as_text(column)
    is_null = arrow.to_numpy(arrow.call("is_null", column))
    if pa.types.is_union(kind):
        text = arrow.from_strings([_dumps(value) for value in column.to_pylist()])
    elif pa.types.is_struct(kind):
        fields = [_values(field, space, True) for field in column.flatten()]
        members = _members([field.name for field in kind], fields, space)
        text = arrow.join([arrow.repeated("{", len(column)), *members, "}"], null="null")
    elif pa.types.is_nested(kind):
        text = _lists(column, space)
    else:
        text = _strings(arrow.join([cell_text(column)]))
    return arrow.blank_out(text, is_null)


def _members(names: Sequence[str], values: Sequence[arrow.Array], space: str) -> list[Any]:
    keys = [f"{f',{space}' * bool(at)}{_dumps(name)}:{space}" for at, name in enumerate(names)]
    return [part for pair in zip(arrow.from_strings(keys), values, strict=True) for part in pair]


def _numbers(column: arrow.Array, is_inner: bool) -> arrow.Array:
    """JSON has no number for NaN, which is null, or for an infinity, which is a string."""
    doubles = arrow.cast(column, pa.float64())
    text, values = as_text(doubles if is_inner else column), arrow.to_numpy(doubles)
    if is_inner and (values == np.trunc(values)).any():  # a list of integers would be no embedding
        text = arrow.substitute(text, r"^-?\d+$", r"\0.0")
    if np.isinf(values).any():
        text = arrow.substitute(text, "-?inf", r'"\0"')
    return arrow.blank_out(text, np.isnan(values))


def _lists(column: arrow.Array, space: str) -> arrow.Array:
    """A map is a list of pairs, since its keys may repeat and need not be text."""
    kind, comma = column.type, f",{space}"
    if pa.types.is_map(kind):
        column = arrow.cast(column, pa.list_(pa.struct([kind.key_field, kind.item_field])))
        pairs = [_values(half, space, True) for half in column.flatten().flatten()]
        items = arrow.join(["[", arrow.join(pairs, comma, "null"), "]"])
    else:
        items = arrow.join([_values(column.flatten(), space, True)], null="null")
    lengths = arrow.to_numpy(arrow.call("list_value_length", column), 0)
    return arrow.join(["[", arrow.join_lists(items, np.append(0, lengths.cumsum()), comma), "]"])


def _strings(text: arrow.Array) -> arrow.Array:
    if arrow.matches(text, r'["\\\x00-\x1f]').any():
        text = arrow.replace(arrow.replace(text, "\\", "\\\\"), '"', '\\"')
        for code in set(arrow.to_bytes(text)) & set(range(32)):
            text = arrow.replace(text, chr(code), _dumps(chr(code))[1:-1])
    return arrow.join(['"', text, '"'])


_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
