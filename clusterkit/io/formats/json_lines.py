"""Tables in JSON Lines: an object on each line, with a column for every key that any has."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa

from clusterkit.data.schema import sources_of
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, read_ahead
from clusterkit.io.byte_source import ByteSource, as_utf8, changed
from clusterkit.io.choice import NESTED
from clusterkit.io.formats.json_records import SCATTERED, JsonRecords, Parsed, as_json
from clusterkit.io.formats.typed import ArrowBlock, as_text
from clusterkit.io.formats.vectors import VectorTable
from clusterkit.io.guess.payload import find_encoding
from clusterkit.io.naming import Finder, beside, is_result, unique_names
from clusterkit.io.table import Features
from clusterkit.io.text.splitting import enforce_line
from clusterkit.options import ColumnRequest, ReadOptions
from clusterkit.support import limits
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace

# Parsed columns are kept for later passes while this many times their size would fit.
_ROOM = 3
_LEAST_LINES, _KEYS_PER_LINE = 256, 8
_FEW_CELLS = 1 << 22  # of records times keys, which cost little however empty they are


class _RecordBlock(ArrowBlock):
    """Its lines are parsed only if a cell is asked for."""

    def __init__(self, table: JsonLinesTable, records: JsonRecords, parsed: Parsed | None) -> None:
        self._table, self._records, self._known = table, records, parsed
        self.rows = parsed.rows if parsed else len(records.line_numbers)
        self.width = len(table.names)

    @cached_property
    def _parsed(self) -> Parsed:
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


class JsonLinesTable(VectorTable):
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
        self._lists: set[str] = set()
        self._dates: list[pa.Field] = []
        first = next(self._records(peek=True)).parse(self._dates)
        self._kept = [first]  # the first blocks
        self._learn(first)
        lists = self._name_columns()
        super().__init__(self.name, self._schema, first.rows, self._columns, options, workspace)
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

    def _learn(self, parsed: Parsed) -> None:
        self._lists |= parsed.lists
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
            _FEW_CELLS, SCATTERED * self._uses.total()
        )
        keys = self.keys if is_scattered else ()
        self.rare = {key for key in keys if SCATTERED * self._uses[key] < self._length}
        self.gathering = beside(self.keys, ["rare keys"])[0] if self.rare else None
        if self.gathering:
            self.keys = [*(key for key in self.keys if key not in self.rare), self.gathering]
        self.labels, self.names = self.keys, unique_names(self.keys)
        kinds = (self.kinds.get(key, pa.string()) for key in self.keys)
        self._schema = pa.schema(zip(self.names, kinds, strict=True))
        nested = {*self._lists, self.gathering}
        return {at: NESTED for at, key in enumerate(self.keys) if key in nested}

    def parse(self, records: JsonRecords) -> Parsed:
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
                f"{len(self.rare):,} keys, each in under {1 / SCATTERED:.0%} of the records, "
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
