"""Tables in JSON Lines: an object on each line, with a column for every key that any has.

A nested object's keys become columns such as `user.age`.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from clusterkit.data.schema import sources_of
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, read_ahead
from clusterkit.io.byte_source import ByteSource, as_utf8, changed
from clusterkit.io.columns import NESTED, Finder, beside, is_result, unique_names
from clusterkit.io.formats.rendering import as_text
from clusterkit.io.formats.splitting import enforce_line
from clusterkit.io.formats.typed import ArrowBlock, ArrowTable
from clusterkit.io.guess.file_kind import find_encoding
from clusterkit.io.table import Features
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Workspace

# _Parsed columns are kept for later passes while this many times their size would fit.
_ROOM = 3
_LEAST_LINES, _KEYS_PER_LINE = 256, 8
_FEW_CELLS = 1 << 22  # of records times keys, which cost little however empty they are

_EXACT = 2**53  # up to which a double holds every integer
_LONG_INTEGER = re.compile(rb"[:,\[]\s*-?\d{16,}\s*[,}\]]")
_KEY = re.compile(rb'"([^"]*)"\s*:')
# A table has scattered keys if it has this many cells for each value.
_SCATTERED = 50
_SAMPLED_LINES = 128
_SPACE = b" \t\r"


class JsonLinesTable(ArrowTable):
    """It has the keys of its first lines until `keep` has looked through all."""

    is_json = True

    def __init__(self, source: ByteSource, options: ReadOptions, workspace: Workspace) -> None:
        self.name, self._source, self._skip_rows = source.name, source, options.skip_rows or 0
        self._encoding, self._bom = find_encoding(source, options.encoding)
        self.has_all_columns = False
        self.kinds: dict[str, pa.DataType] = {}
        self.rare: set[str] = set()  # keys that share one column, the `gathering`
        self.gathering: str | None = None
        self._uses, self._length = Counter[str](), 0
        self._list_keys: set[str] = set()
        self._dates: list[pa.Field] = []
        first = next(self._records(peek=True)).parse(self._dates)
        self._kept = [first]  # the first blocks
        self._learn(first)
        lists = self._name_columns()
        super().__init__(self.name, self.schema, first.rows, self._columns, options, workspace)
        self.unusable = lists
        self.loses = "the lines that --skip-rows passes over" if self._skip_rows else None

    def close(self) -> None:
        self._source.close()

    def keep(self) -> None:
        if self.has_all_columns:
            return
        self._source.keep()
        size, later = 0, self._records(peek=False)
        next(later)
        for parsed in read_ahead(lambda records: records.parse(self._dates), later):
            self._learn(parsed)
            size += sum(cells.nbytes for cells in parsed.columns.values())
            if self._workspace.fits(_ROOM * size):
                self._kept.append(parsed)
            else:
                size = 1 << 62  # so that those kept stay the first
        self.unusable, self.has_all_columns = self._name_columns(), True

    def _learn(self, parsed: _Parsed) -> None:
        self._list_keys |= parsed.lists
        self._length += parsed.rows
        for key, cells in parsed.columns.items():
            self.kinds[key] = _wider(self.kinds.get(key, cells.type), cells.type)
            self._uses[key] += len(cells) - cells.null_count
        limits.enforce(len(self.kinds), limits.COLUMNS, "columns")

    def _name_columns(self) -> dict[int, str]:
        """Returns the columns that hold lists."""
        # A null in place of an object is a gap in that object's columns.
        objects = {key[: dot.start()] for key in self.kinds for dot in re.finditer(r"\.", key)}
        self.keys = [k for k, kind in self.kinds.items() if k not in objects or kind != pa.null()]
        # Where keys are data, such as words or users, a column for each would be mostly gaps.
        is_scattered = self._length * len(self.keys) > max(
            _FEW_CELLS, _SCATTERED * self._uses.total()
        )
        keys = self.keys if is_scattered else ()
        self.rare = {key for key in keys if _SCATTERED * self._uses[key] < self._length}
        self.gathering = beside(self.keys, ["rare keys"])[0] if self.rare else None
        if self.gathering:
            self.keys = [*(key for key in self.keys if key not in self.rare), self.gathering]
        self.labels, self.names = self.keys, unique_names(self.keys)
        kinds = (self.kinds.get(key, pa.string()) for key in self.keys)
        self.schema = pa.schema(zip(self.names, kinds, strict=True))
        nested = {*self._list_keys, self.gathering}
        return {at: NESTED for at, key in enumerate(self.keys) if key in nested}

    def parse(self, records: JsonRecords) -> _Parsed:
        parsed = records.parse(self._dates)
        for key in parsed.columns.keys() - self.kinds.keys():
            if self.has_all_columns:
                raise changed(self.name)
            if is_result(key):  # too late to give ours another name
                raise DataError(
                    f'{self.name}: only later records have the key "{key}", which the results '
                    "would repeat; remove it, or use --emit idx"
                )
        return parsed

    def blocks(self) -> Iterator[Callable[[], Block]]:
        kept = iter(self._kept)
        for records in self._records(peek=False):
            yield partial(_RecordBlock, self, records, next(kept, None))

    def _columns(self, _: int, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        """Only of the first lines, until a pipe can be read twice."""
        runs, kept = self._records(peek=not self.has_all_columns), iter(self._kept)
        for records in islice(runs, None if self.has_all_columns else 1):
            yield _RecordBlock(self, records, next(kept, None)).batch(names or self.names)

    def load(self, request: ColumnRequest | None = None) -> Features:
        features = super().load(request)
        if self.gathering:
            features.notes.append(
                f"{len(self.rare):,} keys, each in under {1 / _SCATTERED:.0%} of the records, "
                f'share the column "{self.gathering}"'
            )
        return features

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        wanted = sources_of(request.exact or (), request.levels)
        if None in map(Finder(self.name, self.names).named, wanted):
            self.keep()
        return super().stream(request)

    def _records(self, peek: bool) -> Iterator[JsonRecords]:
        """Runs of whole lines, the same on every pass."""
        rest, line, to_skip = b"", 1, self._skip_rows
        for piece in _deep_enough(as_utf8(self._source, self._encoding, self._bom, peek)):
            end = piece.rfind(b"\n") + 1
            text, rest = (rest + piece[:end], piece[end:]) if end else (b"", rest + piece)
            enforce_line(len(rest), self.name, line)
            *skipped, text = text.split(b"\n", to_skip)
            line, to_skip = line + len(skipped), to_skip - len(skipped)
            if text and not text.isspace():
                yield JsonRecords(text, line, self.name)
            line += int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        if rest.strip() and not to_skip:
            yield JsonRecords(rest + b"\n", line, self.name)


class _RecordBlock(ArrowBlock):
    """Its lines are parsed only if a cell is asked for."""

    def __init__(self, table: JsonLinesTable, records: JsonRecords, parsed: _Parsed | None) -> None:
        self._table, self._records, self._known = table, records, parsed
        self.rows = parsed.rows if parsed else len(records.line_numbers)
        self.width = len(table.names)

    @cached_property
    def _parsed(self) -> _Parsed:
        return self._known or self._table.parse(self._records)

    def stored(self, column: int) -> arrow.Array:
        key = self._table.keys[column]
        if key == self._table.gathering:
            return self._records.gathered(self._table.rare)
        cells = self._parsed.column(key) if key in self._parsed.columns else None
        kind = self._table.kinds[key] if self._table.has_all_columns else None
        if cells is None or cells.null_count == self.rows:
            return pa.nulls(self.rows, pa.string() if kind in (None, pa.null()) else kind)
        if kind is None or cells.type == kind:
            return cells
        return self._text(key) if kind == pa.string() else arrow.cast(cells, kind)

    def batch(self, names: list[str]) -> pa.RecordBatch:
        places = {name: place for place, name in enumerate(self._table.names)}
        return pa.RecordBatch.from_arrays([self.stored(places[name]) for name in names], names)

    def text(self, column: int) -> arrow.Array:
        key = self._table.keys[column]
        return arrow.join([self._text(key)]) if key in self._parsed.lists else super().text(column)

    def _text(self, key: str) -> arrow.Array:
        """Arrow gives each object in a list the keys of all, so those are read again."""
        cells = self._parsed.column(key)
        cells = self._records.one_by_one.column(key) if "struct" in str(cells.type) else cells
        return as_json(cells.to_pylist()) if pa.types.is_nested(cells.type) else as_text(cells)

    def place(self, row: int) -> str:
        return f"line {self._records.line_numbers[row]}"

    def records(self) -> arrow.Array:
        return self._records.opened()


def _deep_enough(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Work on a block goes key by key, so records with many keys must come many at a time."""
    held, lines, keys = list[bytes](), 0, 0
    for piece in pieces:
        held.append(piece)
        first = piece.find(b"\n") + 1
        end = piece.find(b"\n", first)
        keys = max(keys, piece.count(b'":', *((first, end) if end > 0 else ())))
        wanted = min(_LEAST_LINES, keys // _KEYS_PER_LINE)
        lines += piece.count(b"\n") if wanted > 1 else wanted
        if lines >= wanted or sum(map(len, held)) > 4 * limits.LINE_BYTES:
            yield b"".join(held)
            held, lines, keys = [], 0, 0
    yield b"".join(held)


def _wider(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds both. Text holds anything."""
    if one == other:
        return one
    try:
        schemas = [pa.schema([("", kind)]) for kind in (one, other)]
        both = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
    # Arrow cannot cast a list's objects to others with more keys, in every release.
    return pa.string() if "struct" in str(both) and pa.null() not in (one, other) else both


@dataclass
class _Parsed:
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

    def compacted(self) -> _Parsed:
        for key, cells in self.columns.items():
            if _SCATTERED * (self.rows - cells.null_count) < self.rows and cells.type != pa.null():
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

    def parse(self, dates: list[pa.Field]) -> _Parsed:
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
                return _Parsed(rows, columns, lists).compacted()
        return self.one_by_one

    def _has_scattered_keys(self) -> bool:
        """A key that is on just one line of a sample stands for others that the sample missed."""
        _, starts, ends = self._bounds
        if len(starts) <= 2 * _SCATTERED:
            return False
        size = min(_SAMPLED_LINES, len(starts) // 32)
        # The golden ratio keeps the sample out of step with any pattern in the lines.
        lines = (np.arange(size) * 0.6180339887 % 1 * len(starts)).astype(int)
        spans = zip(starts[lines].tolist(), ends[lines].tolist(), strict=True)
        uses = Counter(key for span in spans for key in set(_KEY.findall(self.text, *span)))
        unseen = max(0, list(uses.values()).count(1) - 2) * len(starts) / size
        return len(uses) + unseen > _SCATTERED * (1 + uses.total() / size)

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
    def one_by_one(self) -> _Parsed:
        """The slow way, for anything. Mixed types, and lists of all but numbers, become text."""
        cells: defaultdict[str, dict[int, Any]] = defaultdict(dict)
        for row, record in enumerate(self._objects()):
            for name, value in _members(record):
                cells[name][row] = value
        parsed = _Parsed(len(self.line_numbers), {})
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
        if (kind := _undated(each.type, kinds.get(each.name))) is not None:
            kinds[each.name] = kind
    return [pa.field(name, kind) for name, kind in kinds.items()]


def _undated(kind: pa.DataType, known: pa.DataType | None) -> pa.DataType | None:
    if pa.types.is_struct(kind):
        return pa.struct(inner) if (inner := _dated(kind, known or ())) else None
    if pa.types.is_list(kind):
        item = _undated(kind.value_type, None if known is None else known.value_type)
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
