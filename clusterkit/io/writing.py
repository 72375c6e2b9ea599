"""Writing results, alone or beside the rows they belong to, a block at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import DataError, OutputError
from clusterkit.io import arrow
from clusterkit.io.blocks import BLOCK_CELLS, Block, quote, read_ahead
from clusterkit.io.byte_source import changed
from clusterkit.io.destination import Sink, names_a_format
from clusterkit.io.formats import arrow_files, json_writing, parquet, sheets
from clusterkit.io.naming import beside
from clusterkit.io.requests import SPACES, ColumnRequest, Style
from clusterkit.io.table import Table
from clusterkit.options import OUTPUT_FORMATS
from clusterkit.support.arrays import Columns, Floats, Ints

# The new columns for rows start:stop. An integer 0 and a NaN are written as empty cells.
type Results = Callable[[int, int], Columns]
_PLAIN = Style()
_LEAST_ROWS = 64
NO_LINES = Block.held
_JSON_LINES = (*OUTPUT_FORMATS["jsonl"], ".json")
_BINARY = {
    ".parquet": parquet.write,
    ".arrows": arrow_files.write_stream,
    **dict.fromkeys((".arrow", ".feather", ".ipc"), arrow_files.write_file),
}


@dataclass(frozen=True)
class _Part:
    """Some rows of output: the input's share, in the form that the format needs, and ours."""

    carried: list[arrow.Array]
    new: Columns


def write_rows(table: Table, results: Results, sink: Sink, header: bool = True) -> None:
    """Write a loaded table's rows as they were typed, with `results` after them."""
    output = _Output(sink, table.style, table)

    def carry(make: Callable[[], Block]) -> tuple[int, list[arrow.Array]]:
        block = make()
        return block.rows, output.carry(block)

    def parts() -> Iterator[_Part]:
        start = 0
        for rows, carried in read_ahead(carry, table.blocks()):
            if start + rows <= (table.rows or 0):
                yield from output.parts(start, rows, carried, results)
            start += rows
        if start != table.rows:
            raise changed(table.name)

    output.write(parts(), header)


def stream_rows(
    table: Table,
    request: ColumnRequest,
    assign: Callable[[Floats, int], Columns],
    sink: Sink,
    header: bool = True,
    with_input: bool = True,
) -> None:
    """Read, `assign(values, first_row)` and write in one pass. `table.notes` is then complete."""
    output = _Output(sink, table.style, table) if with_input else _Output(sink, _PLAIN)

    def parts() -> Iterator[_Part]:
        first = 0
        for block, values in table.stream(request):
            results = partial(assign_some, values, first)
            yield from output.parts(first, block.rows, output.carry(block), results)
            first += block.rows
        if not first:
            raise DataError(f"{table.name} has no rows of data")

    def assign_some(values: Floats, first: int, start: int, stop: int) -> Columns:
        return assign(values[start - first : stop - first], start)

    output.write(parts() if with_input else _with_places(parts(), lambda: table.held), header)


def write_columns(
    n: int,
    results: Results,
    sink: Sink,
    style: Style = _PLAIN,
    header: bool = True,
    held: Ints = NO_LINES,
) -> None:
    """Write `n` rows of results alone, and an empty one for each line that a table `held`.

    Columns may also hold text or flags.
    """
    output = _Output(sink, style)
    parts = output.parts(0, n, [], results) if n else [_Part([], results(0, 0))]
    output.write(_with_places(parts, lambda: held), header)


def with_blanks(values: NDArray[Any], before: Ints, axis: int = 0) -> NDArray[Any]:
    """`values` with an empty result before each of those rows."""
    blank: Any = {"f": np.nan, "O": ""}.get(values.dtype.kind, 0)
    return np.insert(values, before, blank, axis) if len(before) else values


def _with_places(parts: Iterable[_Part], held: Callable[[], Ints]) -> Iterator[_Part]:
    """`held` is asked anew for each part, since a stream finds the lines as it goes."""
    first = placed = 0
    for part in parts:
        stop = first + len(next(iter(part.new.values())))
        before = held()[placed : held().searchsorted(stop)] - first
        yield _Part([], {name: with_blanks(cells, before) for name, cells in part.new.items()})
        first, placed = stop, placed + len(before)
    if len(after := held()[placed:] - first):
        yield _Part([], {name: with_blanks(cells[:0], after) for name, cells in part.new.items()})


def json_items(values: NDArray[Any]) -> bytes:
    """What goes between the brackets of an array in JSON. An empty or infinite value is null."""
    flat = values.ravel()
    flat = np.where(np.isinf(flat), np.nan, flat) if flat.dtype.kind == "f" else flat
    items = arrow.join([arrow.cast(_to_arrow(flat), pa.string())], null="null")
    for length in values.shape[:0:-1]:
        items = arrow.join(["[", arrow.join_runs(items, length, ","), "]"])
    return arrow.to_bytes(arrow.join_runs(items, len(items), ","))


class _Output:
    def __init__(self, sink: Sink, style: Style, table: Table | None = None) -> None:
        table = table if table and table.is_carried else None
        self._sink, self._table = sink, table
        if sink.suffix == ".tsv":
            style = replace(style, delimiter="\t")
        elif sink.suffix == ".csv" and style.delimiter.isspace():
            style = replace(style, delimiter=",")
        self._style = style
        has_records = table is not None and table.is_json
        self._is_json = sink.suffix in _JSON_LINES or (
            has_records and not names_a_format(sink.suffix)
        )
        self._keeps_records = has_records and self._is_json
        has_types = sink.suffix in (*_BINARY, *_JSON_LINES, ".xlsx")
        self._is_typed = has_types and not self._keeps_records
        if table and has_records and not self._is_json:
            table.keep()  # a header needs every record's keys
        if table and sink.suffix == ".xlsx" and table.rows is None:  # sooner than by writing it
            table.keep()
            sheets.check_sheet_size(sum(make().rows for make in table.blocks()), len(table.names))
        self._types = parquet.column_types(table) if self._is_typed and table else []
        self._step = _LEAST_ROWS
        self._holds_lists = self._is_json or sink.suffix in _BINARY
        if table and self._holds_lists:
            table.keep_lists()

    def _kept[Item](self, items: Sequence[Item]) -> list[Item]:
        """Of the table's columns. As text in a cell, an embedding would bury the rest."""
        skipped = self._table.unwritten if self._table and not self._holds_lists else ()
        return [item for column, item in enumerate(items) if column not in skipped]

    def carry(self, block: Block) -> list[arrow.Array]:
        if self._table is None:
            return []
        if self._keeps_records:
            return [block.records()]
        if self._is_typed:
            return self._kept(parquet.typed_columns(self._table, block, self._types))
        delimiter = self._style.delimiter
        if self._table.unwritten:
            self._table.loses = self._table.loses or "its embedding"
            return [quote(block.text(c), delimiter) for c in self._kept(range(block.width))]
        return [block.lines(delimiter)]

    def parts(
        self, first: int, rows: int, carried: list[arrow.Array], results: Results
    ) -> Iterator[_Part]:
        """Ask for results in portions. The first, a small one, tells how wide they are."""
        done = 0
        while done < rows:
            stop = min(rows, done + self._step)
            new = results(first + done, first + stop)
            self._step = max(_LEAST_ROWS, BLOCK_CELLS // max(1, len(new)))
            yield _Part([column[done:stop] for column in carried], new)
            done = stop

    def write(self, parts: Iterable[_Part], header: bool) -> None:
        remaining = iter(parts)
        # Two parts are made before anything is written, so that a small table fails cleanly.
        opening = list(islice(remaining, 2))
        parts = chain(opening, remaining)
        existing = self._table.names if self._table else []
        new_names = beside(existing, list(opening[0].new))
        columns = ([*part.carried, *map(_to_arrow, part.new.values())] for part in parts)
        if write := _BINARY.get(self._sink.suffix):
            write(self._sink.file, [*existing, *new_names], columns)
            return
        if self._is_json:
            names = new_names if self._keeps_records else [*existing, *new_names]
            for text in read_ahead(partial(json_writing.lines, names), columns):
                self._sink.write(text)
            return
        if self._sink.suffix == ".xlsx":
            labels = self._table.labels if self._table else None
            sheets.write(
                self._sink, [*self._kept(labels or existing), *new_names] * header, columns
            )
            return
        style = self._style
        top = "\ufeff".encode() if style.bom else b""
        if header:
            top += self._header(new_names) + style.newline.encode()
        self._sink.write(self._encode(top))
        for text in read_ahead(self._lines, parts):
            self._sink.write(text)

    def _header(self, new_names: list[str]) -> bytes:
        table, delimiter = self._table, self._style.delimiter
        typed, names = [], new_names
        if table and table.header_line and delimiter == table.style.delimiter:
            typed = [table.header_line]
        elif table:
            names = [*self._kept(table.labels or table.names), *new_names]
        quoted = quote(arrow.from_strings(names), delimiter).view(pa.binary()).to_pylist()
        return delimiter.encode().join([*typed, *quoted])

    def _lines(self, part: _Part) -> bytes:
        style = self._style
        cells = [*part.carried, *map(self._cells, part.new.values())]
        # An empty cell would vanish in a run of spaces, and a blank line is passed over.
        empty = "NaN" if style.delimiter == SPACES else '""' if len(cells) == 1 else ""
        lines = arrow.join([arrow.join(cells, style.delimiter, empty), style.newline])
        return self._encode(arrow.to_bytes(lines))

    def _cells(self, values: NDArray[Any]) -> arrow.Array:
        style = self._style
        cells = arrow.cast(_to_arrow(values), pa.string())
        if values.dtype.kind == "f" and style.decimal != ".":
            cells = arrow.replace(cells, ".", style.decimal)
        plain = values.dtype.kind in "biuf" and style.delimiter in ",;|\t ".replace(
            style.decimal, ""
        )
        return cells if plain else quote(cells, style.delimiter)

    def _encode(self, utf8: bytes) -> bytes:
        if self._style.encoding == "utf-8":
            return utf8
        text, encoding = utf8.decode(errors="surrogateescape"), self._style.encoding
        try:
            return text.encode(encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise OutputError(
                f'the rows are in {encoding}, which has no "{text[error.start]}"; '
                "change --names, or write a .xlsx or .parquet file"
            ) from None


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
