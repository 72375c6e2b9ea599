"""Writing results, alone or beside the rows they belong to, a block at a time."""

import io
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import DataError, OutputError
from clusterkit.io import arrow
from clusterkit.io.blocks import BLOCK_CELLS, LEAST_BLOCK_ROWS, Block, quote, read_ahead
from clusterkit.io.byte_source import changed
from clusterkit.io.columns import Finder, beside
from clusterkit.io.destination import Sink, names_a_format, refuse_headless
from clusterkit.io.formats import arrow_files, rendering, sheets
from clusterkit.io.formats.rendering import cell_text
from clusterkit.io.formats.typed import ArrowTable
from clusterkit.io.guess.numbers import Spellings, spellings_of
from clusterkit.io.table import Table
from clusterkit.options import OUTPUT_FORMATS, SPACES, ColumnRequest, Style
from clusterkit.support.arrays import Columns, Floats, Ints

# The new columns for rows start:stop. An integer 0 and a NaN are written as empty cells.
type Results = Callable[[int, int], Columns]
_PLAIN = Style()
_LEAST_ROWS, _MOST_CELLS = 64, 1 << 21  # of the results in a part, where they are many
_NO_LINES = Block.placeholders
_JSON_LINES = (*OUTPUT_FORMATS["jsonl"], ".json")
_BINARY: dict[str, Callable[..., None]] = {
    ".parquet": arrow_files.write_parquet,
    ".arrows": partial(arrow_files.write_arrow, is_stream=True),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), arrow_files.write_arrow),
}
_LOOKS = {"profile": sheets.rounded}  # by a sheet's title

# Spark and Avro go by these lists of columns, and so would not see the results.
_OTHER_SCHEMAS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
)


def prepare_rows(
    table: Table, suffix: str, header: bool, clustered: Collection[str], words: str = ""
) -> list[pa.DataType]:
    """Refuse rows that could not be written, with results that hold these `words`.

    Returns the `types` for their sink.
    """
    output = _Output(Sink(io.BytesIO(), suffix), table.style, header, table, clustered)
    if not (output.has_types or table.is_json):
        output.encode(words.encode(errors="surrogateescape"), is_ours=True)
    return output.types


def write_rows(table: Table, results: Results, sink: Sink, header: bool = True) -> None:
    """Write a loaded table's rows as they were typed, with `results` after them."""
    output = _Output(sink, table.style, header, table)

    def carry(make: Callable[[], Block]) -> tuple[int, list[arrow.Array]]:
        block = make()
        return block.rows, output.carry(block)

    def parts() -> Iterator[_Part]:
        start = 0
        for rows, own in read_ahead(carry, table.blocks()):
            if start + rows <= (table.rows or 0):
                yield from output.parts(start, rows, own, results)
            start += rows
        if start != table.rows:
            raise changed(table.name)

    output.write(parts())


def stream_rows(
    table: Table,
    request: ColumnRequest,
    check: Callable[[Floats], None],
    assign: Callable[[Floats, int], Columns],
    sink: Sink,
    header: bool = True,
    with_input: bool = True,
) -> None:
    """Read, `assign(values, first_row)` and write in one pass. `table.notes` is then complete.

    `check` sees the values of the first block before anything is written.
    """
    if with_input:
        output = _Output(sink, table.style, header, table, request.exact or ())
    else:
        output = _Output(sink, _PLAIN, header)

    def parts() -> Iterator[_Part]:
        first = 0
        for block, values in table.stream(request):
            if not first:
                check(values)
            results = partial(assign_some, values, first)
            yield from output.parts(first, block.rows, output.carry(block), results)
            first += block.rows
        if not first:
            raise DataError(f"{table.name} has no rows of data")

    def assign_some(values: Floats, first: int, start: int, stop: int) -> Columns:
        return assign(values[start - first : stop - first], start)

    output.write(parts() if with_input else _with_places(parts(), lambda: table.placeholders))


def write_columns(
    n: int,
    results: Results,
    sink: Sink,
    style: Style = _PLAIN,
    header: bool = True,
    placeholders: Ints = _NO_LINES,
) -> None:
    """Write `n` rows of results alone, and an empty one for each of a table's `placeholders`.

    Columns may also hold text or flags.
    """
    output = _Output(sink, style, header)
    parts = output.parts(0, n, [], results) if n else [_Part([], results(0, 0))]
    output.write(_with_places(parts, lambda: placeholders))


def with_blanks(values: NDArray[Any], before: Ints, axis: int = 0) -> NDArray[Any]:
    """`values` with an empty result before each of those rows."""
    blank: Any = {"f": np.nan, "O": ""}.get(values.dtype.kind, 0)
    return np.insert(values, before, blank, axis) if len(before) else values


def json_items(values: NDArray[Any]) -> bytes:
    """What goes between the brackets of an array in JSON. An empty or infinite value is null."""
    items = arrow.join([arrow.cast(_to_arrow(_finite(values.ravel())), pa.string())], null="null")
    for length in values.shape[:0:-1]:
        items = arrow.join(["[", arrow.join_runs(items, length, ","), "]"])
    return arrow.to_bytes(arrow.join_runs(items, len(items), ","))


def _with_places(parts: Iterable[_Part], placeholders: Callable[[], Ints]) -> Iterator[_Part]:
    """`placeholders` is asked anew for each part, since a stream finds the lines as it goes."""
    first = placed = 0
    for part in parts:
        stop = first + len(next(iter(part.new.values())))
        before = placeholders()[placed : placeholders().searchsorted(stop)] - first
        yield _Part([], {name: with_blanks(cells, before) for name, cells in part.new.items()})
        first, placed = stop, placed + len(before)
    if len(after := placeholders()[placed:] - first):
        yield _Part([], {name: with_blanks(cells[:0], after) for name, cells in part.new.items()})


@dataclass(frozen=True)
class _Part:
    """Some rows of output: the input's share, in the form that the format needs, and ours."""

    carried: list[arrow.Array]
    new: Columns


class _Output:
    """What can be known not to fit the format is refused at once."""

    def __init__(
        self,
        sink: Sink,
        style: Style,
        header: bool,
        table: Table | None = None,
        clustered: Collection[str] = (),
    ) -> None:
        table, suffix = table if table and table.is_carried else None, sink.suffix
        has_records = table is not None and table.is_json
        if has_records and not names_a_format(suffix):
            suffix = _JSON_LINES[0]
        if not header:
            refuse_headless(suffix)
        if suffix == ".tsv":
            style = replace(style, delimiter="\t")
        elif suffix == ".csv" and style.delimiter.isspace():
            style = replace(style, delimiter=",")
        self._sink, self._table, self._style, self._has_header = sink, table, style, header
        self._is_json = suffix in _JSON_LINES
        self._keeps_records = has_records and self._is_json
        self._holds_lists = self._is_json or suffix in _BINARY
        self.has_types = (self._holds_lists or suffix == ".xlsx") and not self._keeps_records
        # Text and matrices lie row after row. They stay so until enough rows have gathered.
        self._goes_by_rows = bool(table and self.has_types and not table.is_typed)
        self._step, self.types = _LEAST_ROWS, sink.types or []
        if table:
            self._prepare(table, clustered)

    def _prepare(self, table: Table, clustered: Collection[str]) -> None:
        suffix = self._sink.suffix
        if table.is_json and not self._keeps_records:
            table.keep()  # a header needs every record's keys
        if self._holds_lists:
            table.keep_lists()
        if isinstance(table, ArrowTable) and suffix == ".parquet":
            arrow_files.check_parquet_types(table.schema)
        elif isinstance(table, ArrowTable) and suffix not in _BINARY:
            rendering.check_zones(table.schema.types)
        if self.has_types and self._sink.types is None:
            top = int(self._has_header) if suffix == ".xlsx" else None
            self.types = _survey(table, clustered, top)

    def _labels(self) -> list[str]:
        if not (table := self._table):
            return []
        labels = table.labels or table.names
        return [labels[column] for column in _written_columns(table, self._holds_lists)]

    def _unhidden(self) -> list[bool]:
        if not (table := self._table):
            return []
        written = _written_columns(table, self._holds_lists)
        return [table.names[column] not in self._sink.hidden for column in written]

    def carry(self, block: Block) -> list[arrow.Array]:
        if self._table is None:
            return []
        if self._keeps_records:
            return [block.records()]
        if self._goes_by_rows:
            return [pa.FixedSizeListArray.from_arrays(block.every_cell(), block.width)]
        if not self._table.is_typed:
            return [block.lines(self._style.delimiter)]
        columns = _stored_columns(self._table, block, self._holds_lists)
        return columns if self.has_types else arrow.by_type(self._cells, columns)

    def parts(
        self, first: int, rows: int, own: list[arrow.Array], results: Results
    ) -> Iterator[_Part]:
        """Ask for results in portions. The first, a small one, tells how wide they are."""
        done = 0
        while done < rows:
            stop = min(rows, done + self._step)
            new = results(first + done, first + stop)
            usual, most = (cells // max(1, len(new)) for cells in (BLOCK_CELLS, _MOST_CELLS))
            self._step = max(_LEAST_ROWS, usual, min(most, LEAST_BLOCK_ROWS))
            yield _Part([column.slice(done, stop - done) for column in own], new)
            done = stop

    def write(self, parts: Iterable[_Part]) -> None:
        remaining = _gathered(parts) if self._goes_by_rows else iter(parts)
        # Two parts are made before anything is written, so that a small table fails cleanly.
        opening = list(islice(remaining, 2))
        existing = self._table.names if self._table else []
        new_names = beside(existing, list(opening[0].new))
        parts = chain(opening, remaining)
        if write := _BINARY.get(self._sink.suffix):
            columns = read_ahead(self._columns, parts)
            first = next(columns)
            schema = _schema_of(self._table, [*existing, *new_names], first)
            batches = (pa.record_batch(each, schema=schema) for each in chain([first], columns))
            write(self._sink.file, schema, batches, self._sink.codec)
        elif self._is_json:
            names = new_names if self._keeps_records else [*existing, *new_names]
            for text in read_ahead(lambda p: rendering.lines(names, self._columns(p)), parts):
                self._sink.write(text)
        elif self.has_types:
            is_shown = [*self._unhidden(), *[True] * len(new_names)]
            columns = (list(compress(self._columns(part), is_shown)) for part in parts)
            self._write_workbook(list(compress([*self._labels(), *new_names], is_shown)), columns)
        else:
            top = "\ufeff".encode() if self._style.bom else b""
            if self._has_header:
                top += self._header(new_names) + self._style.newline.encode()
            self._sink.write(self.encode(top))
            for text in read_ahead(self._lines, parts):
                self._sink.write(text)

    def _columns(self, part: _Part) -> list[arrow.Array]:
        own, new = part.carried, part.new.values()
        if self._table and self._goes_by_rows:
            own = _typed_columns(self._table, own[0].flatten(), self.types)
        return [*own, *map(_to_arrow, map(_finite, new) if self._is_json else new)]

    def _write_workbook(self, names: list[str], parts: Iterable[list[arrow.Array]]) -> None:
        tables = {self._sink.title: (names * self._has_header, parts)}
        for title, table in self._sink.appendix.items():
            tables[title] = list(table), [list(map(_to_arrow, table.values()))]
        book = [sheets.Sheet(title, *table, _LOOKS.get(title)) for title, table in tables.items()]
        sheets.write(self._sink.file, book)

    def _header(self, new_names: list[str]) -> bytes:
        table, delimiter = self._table, self._style.delimiter
        typed, names = [], new_names
        if table and table.header_line and delimiter == table.style.delimiter:
            typed = [table.header_line]
        elif table:
            names = [*self._labels(), *new_names]
        quoted = quote(arrow.from_strings(names), delimiter).view(pa.binary()).to_pylist()
        return delimiter.encode().join([*typed, *quoted])

    def _lines(self, part: _Part) -> bytes:
        style = self._style
        new = list(map(_to_arrow, part.new.values()))
        cells = [*part.carried, *arrow.by_type(self._cells, new)]
        # An empty cell would vanish in a run of spaces, and a blank line is passed over.
        empty = "NaN" if style.delimiter == SPACES else '""' if len(cells) == 1 else ""
        lines = arrow.join([arrow.join(cells, style.delimiter, empty), style.newline])
        return self.encode(arrow.to_bytes(lines))

    def _cells(self, column: arrow.Array) -> arrow.Array:
        style, kind, cells = self._style, column.type, rendering.cell_text(column)
        if pa.types.is_floating(kind) and style.decimal != ".":
            cells = arrow.replace(cells, ".", style.decimal)
        is_bare = pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_()
        if is_bare and style.delimiter in ",;|\t ".replace(style.decimal, ""):
            return cells
        return quote(cells, style.delimiter)

    def encode(self, utf8: bytes, is_ours: bool = False) -> bytes:
        if self._style.encoding == "utf-8":
            return utf8
        text, encoding = utf8.decode(errors="surrogateescape"), self._style.encoding
        try:
            return text.encode(encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise OutputError(
                f'the rows are in {encoding}, which has no "{text[error.start]}"; '
                "write a .xlsx or .parquet file instead" + ", or change --names" * is_ours
            ) from None


def _gathered(parts: Iterable[_Part]) -> Iterator[_Part]:
    """A wide table's blocks have few rows, and each part costs something for every column."""

    def joined() -> _Part:
        own = pa.concat_arrays([part.carried[0] for part in short])
        new = {name: np.concatenate([part.new[name] for part in short]) for name in short[0].new}
        return _Part([own], new)

    short, rows = list[_Part](), 0
    for part in parts:
        short.append(part)
        rows += len(part.carried[0])
        if rows >= LEAST_BLOCK_ROWS or len(part.new) >= part.carried[0].type.list_size:
            yield joined() if len(short) > 1 else part
            short, rows = [], 0
    if short:
        yield joined()


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isinf(values), np.nan, values) if values.dtype.kind == "f" else values


def _to_arrow(values: NDArray[Any]) -> arrow.Array:
    match values.dtype.kind:
        case "f":
            return arrow.from_numpy(values.astype(np.float64, copy=False), np.isnan(values))
        case "i" | "u":
            return arrow.from_numpy(values.astype(np.int64, copy=False), values == 0)
        case "b":
            return arrow.from_numpy(values)
        case _:
            # Text, or else flags, with None for an empty cell. Few of them are distinct.
            cells = values.tolist()
            places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
            absent = np.array([cell in (None, "") for cell in places], bool)
            if places.keys() <= {True, False, None}:
                distinct = arrow.from_numpy(np.array(list(places), bool))
            else:
                distinct = arrow.from_strings(list(map(str, places)))
            codes = np.fromiter(map(places.__getitem__, cells), np.intp, len(cells))
            return arrow.take(arrow.blank_out(distinct, absent), codes)


def _written_columns(table: Table, holds_lists: bool) -> list[int]:
    """As text in a cell, an embedding would bury the rest."""
    return [c for c in range(len(table.names)) if holds_lists or c not in table.unwritten]


def _stored_columns(table: Table, block: Block, holds_lists: bool) -> list[arrow.Array]:
    """Of a table that `is_typed`."""

    def stored(column: int) -> arrow.Array:
        cells: arrow.Array = block.stored(column)
        # Only its text knows which keys each object in a list had.
        is_text = table.is_json and not holds_lists and pa.types.is_nested(cells.type)
        return block.text(column) if is_text else cells

    return list(map(stored, _written_columns(table, holds_lists)))


def _survey(table: Table, clustered: Collection[str], sheet_top: int | None) -> list[pa.DataType]:
    """A type for each column of text, by a pass that also refuses any cell that cannot be written.

    For a workbook, `sheet_top` is the number of rows above the table's.
    """
    is_sheet = sheet_top is not None
    if not (table.is_text or table.is_json or is_sheet):
        return []
    table.keep()
    columns, is_clustered = _written_columns(table, not is_sheet), np.zeros(len(table.names), bool)
    places = map(Finder(table.name, table.names).named, clustered)
    is_clustered[[place for place in places if place is not None]] = True

    def look(make: Callable[[], Block]) -> tuple[int, list[int], arrow.Array, Spellings | None]:
        block = make()
        if table.is_text:
            cells = _as_unicode(table, block.every_cell())
            return block.rows, columns, cells, spellings_of(cells, table.reader, is_clustered)
        stored = enumerate(_stored_columns(table, block, not is_sheet) if table.is_typed else ())
        wordy = {
            at: cells
            for at, cells in stored
            if cells.type == pa.string() or (is_sheet and not pa.types.is_primitive(cells.type))
        }
        texts = arrow.by_type(cell_text, list(wordy.values())) or [arrow.from_strings([])]
        return block.rows, list(wordy), _as_unicode(table, arrow.by_rows(texts)), None

    found, rows = Spellings.blank(len(columns)), sheet_top or 0
    for count, looked_at, cells, spellings in read_ahead(look, table.blocks()):
        if is_sheet:
            sheets.check_lengths(cells, rows, looked_at)
        found, rows = found | spellings if spellings else found, rows + count
    if is_sheet:
        sheets.check_sheet_size(rows, len(columns))
    return found.types() if table.is_text else []


def _as_unicode(table: Table, cells: arrow.Array) -> arrow.Array:
    if not arrow.is_utf8(cells):
        raise DataError(f"{table.name} is not all UTF-8; name its --encoding")
    return cells


def _typed_columns(
    table: Table, cells: arrow.Array, types: Sequence[pa.DataType]
) -> list[arrow.Array]:
    """`cells` are whole rows, one after another. With no `types`, they have their own."""
    width, reader = len(table.names), table.reader
    rows, groups = len(cells) // width, dict[pa.DataType, list[int]]()
    for column, kind in enumerate(types or [cells.type] * width):
        groups.setdefault(kind, []).append(column)
    columns: list[arrow.Array] = [None] * width
    for kind, group in groups.items():
        some = arrow.take(cells, np.add.outer(group, np.arange(rows) * width).ravel())
        if kind != some.type and kind == pa.int64():
            some = arrow.trim(some)
            some = arrow.cast(arrow.blank_out(some, arrow.is_in(some, reader.marks)), kind)
        elif kind != some.type:
            values = reader.plain(arrow.trim(some))
            assert values is not None
            some = arrow.from_numpy(values, np.isnan(values))
        for place, column in enumerate(group):
            columns[column] = some.slice(place * rows, rows)
    return columns


def _schema_of(table: Table | None, names: list[str], columns: list[arrow.Array]) -> pa.Schema:
    """Of the output, with whatever the input's schema says of itself and of its columns."""
    fields = [pa.field(name, cells.type) for name, cells in zip(names, columns, strict=True)]
    if not isinstance(table, ArrowTable):
        return pa.schema(fields)
    for at, field in enumerate(table.schema):
        fields[at] = field.with_name(names[at]).with_type(fields[at].type)
    notes = {k: v for k, v in (table.schema.metadata or {}).items() if k not in _OTHER_SCHEMAS}
    if b"pandas" in notes and table.names == table.schema.names:
        notes[b"pandas"] = json.dumps(_for_pandas(table.schema.pandas_metadata, table.names))
    else:
        notes.pop(b"pandas", None)  # it goes by names
    return pa.schema(fields, notes or None)


def _for_pandas(about: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A named range of rows has become a column, and the results are labelled with text."""
    described = {column.get("field_name") for column in about.get("columns", ())}
    for place, index in enumerate(about.get("index_columns", ())):
        if isinstance(index, dict) and (name := str(index["name"])) in set(names) - described:
            kinds = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            about["index_columns"][place] = name
            about["columns"].append({"name": index["name"], "field_name": name, **kinds})
    levels = about.get("column_indexes", ())
    if len(levels) != 1 or levels[0].get("pandas_type") not in ("unicode", "object"):
        about["column_indexes"] = []
    return about
