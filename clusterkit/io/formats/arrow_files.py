"""Reading and writing Parquet, and Arrow's own formats: files, also called Feather, and streams."""

import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import OutputError
from clusterkit.io import arrow
from clusterkit.io.formats.frames import INDEX, ruled_out_by_pandas
from clusterkit.io.formats.typed import ArrowTable, ReadColumns, damaged
from clusterkit.io.table import Table
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

PARQUET = b"PAR1"
_GROUP_BYTES = 16 << 20

FILE = b"ARROW1\0\0"
STREAM = b"\xff\xff\xff\xff"
_FRAMES = {b"\x04\x22\x4d\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}
_HEAD = 32 << 20  # which has room for the widest schema


def parquet_table(
    name: str, content: NDArray[np.uint8], options: ReadOptions, workspace: Workspace
) -> Table:
    import pyarrow.parquet as pq

    def batches(rows: int, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        with damaged(name, "Parquet"):
            for group in range(file.num_row_groups):
                yield from file.iter_batches(rows, [group], names)

    with damaged(name, "Parquet"):
        file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)))
        if _register_periods(file.schema_arrow):
            file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)))
        return _stored_table(
            name, file.schema_arrow, file.metadata.num_rows, batches, options, workspace
        )


def arrow_table(
    name: str, content: NDArray[np.uint8], options: ReadOptions, workspace: Workspace
) -> Table:
    is_file = content[: len(FILE)].tobytes() == FILE

    def read() -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
        if is_file:
            file = pa.ipc.open_file(pa.py_buffer(content))
            return file.schema, map(file.get_batch, range(file.num_record_batches))
        stream = pa.ipc.open_stream(pa.py_buffer(content))
        return stream.schema, iter(stream)

    def batches(rows: int, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        return _evened(read()[1] if kept is None else kept, rows)

    # Unpacked batches are kept if they fit. Others are only views of the content.
    kept: list[pa.RecordBatch] | None = []
    length = size = 0
    with damaged(name, "Arrow"):
        _register_periods(read()[0])
        schema, stored = read()
        for batch in stored:
            batch.validate(full=True)
            length, size = length + batch.num_rows, size + batch.get_total_buffer_size()
            if kept is not None and workspace.fits(2 * size):
                kept.append(batch)
            else:
                kept = None
        return _stored_table(name, schema, length, batches, options, workspace)


def _evened(batches: Iterable[pa.RecordBatch], rows: int) -> Iterator[pa.RecordBatch]:
    """Long batches are cut, and short ones, which would be slow, are joined."""
    short, count = list[pa.RecordBatch](), 0
    for batch in batches:
        is_short = 4 * batch.num_rows < rows
        if count and (count >= rows or not is_short):
            yield from _joined(short)
            short, count = [], 0
        if is_short:
            short.append(batch)
            count += batch.num_rows
        else:
            yield from (batch.slice(start, rows) for start in range(0, batch.num_rows, rows))
    if count:
        yield from _joined(short)


def _joined(batches: list[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    yield from pa.Table.from_batches(batches).combine_chunks().to_batches()


def _stored_table(
    name: str,
    schema: pa.Schema,
    length: int,
    stored: ReadColumns,
    options: ReadOptions,
    workspace: Workspace,
) -> Table:
    """A file's batches, with what pandas noted of its index and categories.

    `stored` may give more columns than it is asked for.
    """

    def batches(rows: int, names: list[str] | None) -> Iterator[pa.RecordBatch]:
        first = 0
        for batch in stored(rows, names):
            for label, index in ranges.items():
                part = index[first : first + batch.num_rows]
                values = np.arange(part.start, part.stop, part.step)
                batch = batch.append_column(label, arrow.from_numpy(values))
            first += batch.num_rows
            yield batch if names is None else batch.select(names)

    ranges, described = _named_ranges(schema, length), ruled_out_by_pandas(schema)
    for label in ranges:
        described[len(schema)] = INDEX
        schema = schema.append(pa.field(label, pa.int64()))
    table = ArrowTable(name, schema, length, batches, options, workspace)
    table.unusable |= described
    return table


def _register_periods(schema: pa.Schema) -> bool:
    """Whether to read the file again: a Period is a bare count until pandas has converted one."""
    if all((f.metadata or {}).get(b"ARROW:extension:name") != b"pandas.period" for f in schema):
        return False
    import pandas as pd

    pa.array(pd.period_range("2000", periods=1, freq="D").array)
    return True


def _named_ranges(schema: pa.Schema, length: int) -> dict[str, range]:
    """pandas stores a RangeIndex as three numbers, which go stale if another tool drops rows."""
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in (schema.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] is not None
    }
    return {label: index for label, index in ranges.items() if len(index) == length}


def parquet_codec(content: NDArray[np.uint8]) -> str | None:
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(pa.py_buffer(content)))
    if not (about.num_row_groups and about.num_columns):
        return None
    name = str(about.row_group(0).column(0).compression).lower()
    return {"uncompressed": "none", "lz4_raw": "lz4"}.get(name, name)


def arrow_codec(content: NDArray[np.uint8]) -> str | None:
    """Arrow does not tell, but each compressed buffer is its length and then a frame."""
    found = re.search(b"\0\0\0(%b)" % b"|".join(map(re.escape, _FRAMES)), content[:_HEAD].data)
    return _FRAMES[found[1]] if found else None


def write_parquet(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], codec: str | None
) -> None:
    import pyarrow.parquet as pq

    def flush() -> None:
        rows = pa.Table.from_batches(group, schema)
        writer.write_table(rows if stored == schema else rows.cast(stored))
        group.clear()

    stored, size = _storable(schema), 0
    group: list[pa.RecordBatch] = []
    with pq.ParquetWriter(file, stored, compression=codec or "snappy") as writer:
        for batch in batches:
            if size >= _GROUP_BYTES:
                flush()
                size = 0
            group.append(batch)
            size += batch.nbytes
        flush()


def check_parquet_types(schema: pa.Schema) -> None:
    """Parquet has no unions, for one. Arrow's writer is the judge."""
    import pyarrow.parquet as pq

    for kind, name in dict(zip(schema.types, schema.names, strict=True)).items():
        try:
            pq.ParquetWriter(io.BytesIO(), _storable(pa.schema([(name, kind)]))).close()
        except pa.ArrowException, OSError:
            raise OutputError(
                f'Parquet cannot hold column "{name}", of type {kind}; write an .arrow file instead'
            ) from None


def _storable(schema: pa.Schema) -> pa.Schema:
    fields = [field.with_type(arrow.without_views(field.type)) for field in schema]
    return pa.schema(fields, schema.metadata)


def write_arrow(
    file: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    codec: str | None,
    is_stream: bool = False,
) -> None:
    # A file has one set of categories for all its rows.
    if not is_stream and "dictionary" in str(schema.types):
        try:
            batches = pa.Table.from_batches(batches, schema).unify_dictionaries().to_batches()
        except pa.ArrowException:
            problem = "an Arrow file cannot hold these categories, which differ between batches"
            raise OutputError(f"{problem}; write an .arrows stream instead") from None
    begin = pa.ipc.new_stream if is_stream else pa.ipc.new_file
    with begin(file, schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        for batch in batches:
            writer.write_batch(batch)
