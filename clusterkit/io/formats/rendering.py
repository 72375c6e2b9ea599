"""Typed columns as JSON and as the text of cells, where Arrow's own cast will not do."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from clusterkit.errors import DataError
from clusterkit.io import arrow

_BINARY = pa.binary(), pa.large_binary(), pa.binary_view()

_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode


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


def as_text(stored: arrow.Array) -> arrow.Array:
    kind = stored.type
    if pa.types.is_dictionary(kind):
        return arrow.call("array_take", as_text(stored.dictionary), stored.indices)
    if pa.types.is_timestamp(kind) and kind.tz:
        return _zoned_text(stored)
    if is_period(kind):
        return _period_text(stored)
    if kind == pa.uuid():
        groups = "(.{8})(.{4})(.{4})(.{4})"
        return arrow.substitute(arrow.hexadecimal(stored.storage), f"^{groups}", r"\1-\2-\3-\4-")
    try:
        return arrow.cast(stored, pa.string())
    except pa.ArrowNotImplementedError:  # lists and structures
        return arrow.from_strings(["" if v is None else str(v) for v in stored.to_pylist()])


def plain(column: arrow.Array) -> arrow.Array:
    """The same values, without a dictionary, runs, or an extension that has no text of its own."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        column = arrow.cast(column, arrow.without_views(kind))
        return plain(arrow.call("array_take", column.dictionary, column.indices))
    if pa.types.is_run_end_encoded(kind):
        return plain(arrow.call("run_end_decode", column))
    if isinstance(kind, pa.BaseExtensionType) and not (is_period(kind) or kind == pa.uuid()):
        return plain(column.storage)
    return column


def _values(column: arrow.Array, space: str = "", is_inner: bool = False) -> arrow.Array:
    """Each cell as JSON, or null. `space` follows commas and colons."""
    kind = (column := plain(column)).type
    if pa.types.is_floating(kind):
        return _numbers(column, is_inner)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return as_text(column)
    is_null = arrow.is_null(column)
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


def is_period(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "pandas.period"


def _period_text(periods: arrow.Array) -> arrow.Array:
    return arrow.cast(pa.array(periods.to_pandas().astype("string")), pa.string())


def check_zones(kinds: Iterable[pa.DataType]) -> None:
    """Refuse what `_zoned_text` would, also inside lists and structures."""
    for kind in set(kinds):
        if pa.types.is_timestamp(kind) and kind.tz:
            _zoned_text(pa.nulls(1, kind))
        check_zones(kind.field(at).type for at in range(kind.num_fields))


def _zoned_text(times: arrow.Array) -> arrow.Array:
    """Local time and offset. Arrow would ask the system for the zone, and Windows has none."""
    unit, zone = times.type.unit, times.type.tz
    ticks = arrow.to_numpy(times.view(pa.int64()), 0)
    absent = arrow.is_null(times)
    local, offsets = ticks, "Z"
    if zone != "UTC":
        import pandas as pd

        moments = ticks.view(f"datetime64[{unit}]")
        try:
            clocks = pd.DatetimeIndex(moments, tz="UTC").tz_convert(zone).tz_localize(None)
        except KeyError, ValueError:
            raise DataError(f'the time zone "{zone}" is unknown; write Parquet instead') from None
        local = clocks.to_numpy().view(np.int64)
        minutes = (clocks.to_numpy() - moments) / np.timedelta64(1, "m")
        shifts, which = np.unique(minutes.astype(int), return_inverse=True)
        texts = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}{abs(m) % 60:02}" for m in shifts]
        offsets = arrow.take(arrow.from_strings(texts), which)
    naive = arrow.cast(arrow.from_numpy(local).view(pa.timestamp(unit)), pa.string())
    return arrow.blank_out(arrow.join([naive, offsets]), absent)
