"""A table's own cells on their way into a format that has types."""

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, read_ahead
from clusterkit.io.formats import sheets
from clusterkit.io.formats.json_writing import cell_text
from clusterkit.io.formats.typed import ArrowTable
from clusterkit.io.guess.number_types import Spellings, spellings_of
from clusterkit.io.naming import Finder
from clusterkit.io.table import Table

# Spark and Avro go by these lists of columns, and so would not see the results.
_OTHER_SCHEMAS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
)


def written_columns(table: Table, holds_lists: bool) -> list[int]:
    """As text in a cell, an embedding would bury the rest."""
    return [c for c in range(len(table.names)) if holds_lists or c not in table.unwritten]


def stored_columns(table: Table, block: Block, holds_lists: bool) -> list[arrow.Array]:
    """Of a table that `is_typed`."""

    def stored(column: int) -> arrow.Array:
        cells: arrow.Array = block.stored(column)
        # Only its text knows which keys each object in a list had.
        is_text = table.is_json and not holds_lists and pa.types.is_nested(cells.type)
        return block.text(column) if is_text else cells

    return list(map(stored, written_columns(table, holds_lists)))


def survey(table: Table, clustered: Collection[str], sheet_top: int | None) -> list[pa.DataType]:
    """A type for each column of text, by a pass that also refuses any cell that cannot be written.

    For a workbook, `sheet_top` is the number of rows above the table's.
    """
    is_sheet = sheet_top is not None
    if not (table.is_text or table.is_json or is_sheet):
        return []
    table.keep()
    columns, is_clustered = written_columns(table, not is_sheet), np.zeros(len(table.names), bool)
    places = map(Finder(table.name, table.names).named, clustered)
    is_clustered[[place for place in places if place is not None]] = True

    def look(make: Callable[[], Block]) -> tuple[int, list[int], arrow.Array, Spellings | None]:
        block = make()
        if table.is_text:
            cells = _checked(table, block.every_cell())
            return block.rows, columns, cells, spellings_of(cells, table.reader, is_clustered)
        stored = enumerate(stored_columns(table, block, not is_sheet) if table.is_typed else ())
        wordy = {
            at: cells
            for at, cells in stored
            if cells.type == pa.string() or (is_sheet and not pa.types.is_primitive(cells.type))
        }
        texts = arrow.by_type(cell_text, list(wordy.values())) or [arrow.from_strings([])]
        return block.rows, list(wordy), _checked(table, arrow.by_rows(texts)), None

    found, rows = Spellings.blank(len(columns)), sheet_top or 0
    for count, looked_at, cells, spellings in read_ahead(look, table.blocks()):
        if is_sheet:
            sheets.check_lengths(cells, rows, looked_at)
        found, rows = found | spellings if spellings else found, rows + count
    if is_sheet:
        sheets.check_sheet_size(rows, len(columns))
    return found.types() if table.is_text else []


def _checked(table: Table, cells: arrow.Array) -> arrow.Array:
    if not arrow.is_utf8(cells):
        raise DataError(f"{table.name} is not all UTF-8; name its --encoding")
    return cells


def typed_columns(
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


def schema_of(table: Table | None, names: list[str], columns: list[arrow.Array]) -> pa.Schema:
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
