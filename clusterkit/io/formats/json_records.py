"""Lines of JSON objects as columns. A nested object's keys become columns such as `user.age`."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.support.arrays import Ints

_EXACT = 2**53  # up to which a double holds every integer
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,}\]]")
_KEY = re.compile(rb'"([^"]*)"\s*:')
# A table has scattered keys if it has this many cells for each value.
SCATTERED = 50
_SAMPLED_LINES = 128
_SPACE = b" \t\r"


@dataclass
class Parsed:
    rows: int
    columns: dict[str, arrow.Array]
    lists: set[str] = field(default_factory=set)  # the columns that hold any
    # A key that few records have keeps only its values, and here their rows.
    places: dict[str, Ints] = field(default_factory=dict)

    def column(self, key: str) -> arrow.Array:
        if key not in self.places:
            return self.columns[key]
        order = np.full(self.rows, -1)
        order[self.places[key]] = np.arange(len(self.places[key]))
        return arrow.call("array_take", self.columns[key], arrow.from_numpy(order, order < 0))

    def compacted(self) -> Parsed:
        for key, cells in self.columns.items():
            if SCATTERED * (self.rows - cells.null_count) < self.rows and cells.type != pa.null():
                self.places[key] = np.flatnonzero(arrow.to_numpy(arrow.call("is_valid", cells)))
                self.columns[key] = arrow.take(cells, self.places[key])
        return self


class JsonRecords:
    """Whole lines of a file, each of which ends in a line feed."""

    def __init__(self, text: bytes, first_line: int, table: str) -> None:
        self.text, self._first_line, self._table = text, first_line, table

    @cached_property
    def _bounds(self) -> tuple[Ints, Ints, Ints]:
        """For each line that is not blank: its number, and where its braces are."""
        data = np.frombuffer(self.text, np.uint8)
        feeds = np.flatnonzero(data == ord("\n"))
        starts = np.append(0, feeds[:-1] + 1)
        ends = feeds - 1 - (data[feeds - 1] == ord("\r"))
        is_record = (data[starts] == ord("{")) & (data[ends] == ord("}"))
        for line in np.flatnonzero(~is_record).tolist():
            typed = self.text[starts[line] : feeds[line]]
            if bare := typed.strip(_SPACE):
                if not (bare.startswith(b"{") and bare.endswith(b"}")):
                    self._refuse(self._first_line + line, "is not one whole {...} object")
                starts[line] += typed.index(b"{")
                ends[line], is_record[line] = starts[line] + len(bare) - 1, True
        return self._first_line + np.flatnonzero(is_record), starts[is_record], ends[is_record]

    @property
    def line_numbers(self) -> Ints:
        return self._bounds[0]

    def opened(self) -> arrow.Array:
        """Each record as typed, ready for another member: without its last brace, with a comma."""
        _, starts, ends = self._bounds
        data = np.frombuffer(self.text, np.uint8).copy()
        has_members = np.ones(len(starts), bool)
        for row in np.flatnonzero(data[starts + 1] != ord('"')).tolist():
            has_members[row] = bool(self.text[starts[row] + 1 : ends[row]].strip())
        data[ends] = ord(",")
        return arrow.slices(data.tobytes(), starts, ends + has_members)

    def parse(self, dates: list[pa.Field]) -> Parsed:
        """`dates` are where earlier lines had text that Arrow would turn into times. It is kept
        up to date, since finding them takes a second reading."""
        rows = len(self.line_numbers)
        if self._has_scattered_keys():  # Arrow would make a cell for every record and key
            return self.one_by_one
        # Arrow refuses a key whose type varies, and rounds integers that pass 64 bits.
        with suppress(pa.ArrowException, UnicodeError, KeyError):
            table = self._by_arrow(dates)
            order = [name for name, _ in _leaves(table)]
            if _dated(table.schema):
                dates[:] = _dated(table.schema, dates)
                table = self._by_arrow(dates)
            found = dict(_leaves(table))
            columns = {name: found[name] for name in order}
            if len(table) == rows and len(found) == len(order) and not self._is_rounded(columns):
                lists = {name for name, cells in columns.items() if pa.types.is_nested(cells.type)}
                return Parsed(rows, columns, lists).compacted()
        return self.one_by_one

    def _has_scattered_keys(self) -> bool:
        """A key that is on just one line of a sample stands for others that the sample missed."""
        _, starts, ends = self._bounds
        if len(starts) <= 2 * SCATTERED:
            return False
        size = min(_SAMPLED_LINES, len(starts) // 32)
        # The golden ratio keeps the sample out of step with any pattern in the lines.
        lines = (np.arange(size) * 0.6180339887 % 1 * len(starts)).astype(int)
        spans = zip(starts[lines].tolist(), ends[lines].tolist(), strict=True)
        uses = Counter(key for span in spans for key in set(_KEY.findall(self.text, *span)))
        unseen = max(0, list(uses.values()).count(1) - 2) * len(starts) / size
        return len(uses) + unseen > SCATTERED * (1 + uses.total() / size)

    def _by_arrow(self, texts: list[pa.Field]) -> pa.Table:
        from pyarrow import json as arrow_json

        return arrow_json.read_json(
            pa.BufferReader(self.text),
            arrow_json.ReadOptions(use_threads=False, block_size=len(self.text)),
            arrow_json.ParseOptions(explicit_schema=pa.schema(list(texts))),
        )

    def _is_rounded(self, columns: dict[str, arrow.Array]) -> bool:
        doubles = (arrow.to_numpy(c) for c in columns.values() if pa.types.is_floating(c.type))
        is_large = any((np.abs(values) >= _EXACT).any() for values in doubles)
        return is_large and _LONG_INTEGER.search(self.text) is not None

    @cached_property
    def one_by_one(self) -> Parsed:
        """The slow way, for anything. Mixed types, and lists of all but numbers, become text."""
        cells: defaultdict[str, dict[int, Any]] = defaultdict(dict)
        for row, record in enumerate(self._objects()):
            for name, value in _members(record):
                cells[name][row] = value
        parsed = Parsed(len(self.line_numbers), {})
        for name, by_row in cells.items():
            values = list(by_row.values())
            kinds = set(map(type, values)) - {type(None)}
            parsed.columns[name] = _column(values, kinds)
            parsed.lists |= {name} if list in kinds else set()
            if len(values) < parsed.rows:
                parsed.places[name] = np.fromiter(by_row, np.intp, len(values))
        return parsed

    def gathered(self, keys: Collection[str]) -> arrow.Array:
        """Those of the keys that each record has, as the text of one object."""
        found = ({k: v for k, v in _members(record) if k in keys} for record in self._objects())
        return as_json([members or None for members in found])

    def _objects(self) -> Iterator[dict[str, Any]]:
        for line, start, end in zip(*(each.tolist() for each in self._bounds), strict=True):
            try:
                yield json.loads(self.text[start : end + 1].decode(errors="surrogateescape"))
            except (ValueError, RecursionError) as error:
                self._refuse(line, f"is not valid JSON ({_cause(error)})")

    def _refuse(self, line: int, problem: str) -> None:
        remedy = "pass --skip-rows 1" if line == 1 else "delete it"
        raise DataError(f"{self._table}, line {line} {problem}; correct it, or {remedy}")


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"{error.msg.removesuffix(' at')} at character {error.colno}"
    return str(error)


def _leaves(table: pa.Table) -> Iterator[tuple[str, arrow.Array]]:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    for name, column in zip(table.column_names, table.columns, strict=True):
        yield name, column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _dated(fields: Any, known: Any = ()) -> list[pa.Field]:
    """Only the fields that lead to a time, or are `known` to, with text in its place."""
    kinds = {each.name: each.type for each in known}
    for each in fields:
        if (kind := _as_text(each.type, kinds.get(each.name))) is not None:
            kinds[each.name] = kind
    return [pa.field(name, kind) for name, kind in kinds.items()]


def _as_text(kind: pa.DataType, known: pa.DataType | None) -> pa.DataType | None:
    if pa.types.is_struct(kind):
        return pa.struct(inner) if (inner := _dated(kind, known or ())) else None
    if pa.types.is_list(kind):
        item = _as_text(kind.value_type, None if known is None else known.value_type)
        return None if item is None else pa.list_(item)
    return pa.string() if pa.types.is_timestamp(kind) else None


def _members(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if type(value) is dict:
            yield from _members(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _column(values: list[Any], kinds: set[type]) -> arrow.Array:
    if not kinds:
        return pa.nulls(len(values))
    absent = np.array([value is None for value in values])
    widest = max((abs(value) for value in values if type(value) is int), default=0)
    kind: type | None = None
    if kinds == {bool} or (kinds == {int} and widest < 2**63):
        kind = bool if bool in kinds else np.int64
    elif kinds <= {int, float} and widest <= _EXACT:
        kind = float
    if kind:
        return arrow.from_numpy(np.array([0 if v is None else v for v in values], kind), absent)
    if kinds == {list}:
        items = [item for value in values for item in value or ()]
        inner = set(map(type, items)) - {type(None)}
        if inner <= {int, float} and (flat := _column(items, inner)).type != pa.string():
            ends = np.cumsum([0, *(len(value or ()) for value in values)], dtype=np.int32)
            lists = pa.ListArray.from_arrays(arrow.from_numpy(ends), flat)
            return arrow.blank_out(lists, absent)
    return as_json(values)


def as_json(values: list[Any]) -> arrow.Array:
    """Text stays as it is, and None is null."""
    absent = np.array([value is None for value in values], bool)
    texts = (v if type(v) is str else json.dumps(v, ensure_ascii=False) for v in values)
    # An escape may stand for half a character, which no encoding has.
    whole = [
        t if t.isascii() else re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", t) for t in texts
    ]
    return arrow.blank_out(arrow.from_strings(whole), absent)
