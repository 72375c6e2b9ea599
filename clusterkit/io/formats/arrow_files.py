"""Arrow's own formats: files, also called Feather, and streams."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import OutputError
from clusterkit.io.formats.frames import register_periods, stored_table
from clusterkit.io.formats.typed import damaged
from clusterkit.io.table import Table
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

_FILE = b"ARROW1\0\0"
SIGNATURES = _FILE, b"\xff\xff\xff\xff"
_FRAMES = {b"\x04\x22\x4d\x18": "lz4", b"\x28\xb5\x2f\xfd": "zstd"}
_HEAD = 32 << 20  # which has room for the widest schema


def arrow_table(
    name: str, content: NDArray[np.uint8], options: ReadOptions, workspace: Workspace
) -> Table:
    is_file = content[: len(_FILE)].tobytes() == _FILE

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
        register_periods(read()[0])
        schema, stored = read()
        for batch in stored:
            batch.validate(full=True)
            length, size = length + batch.num_rows, size + batch.get_total_buffer_size()
            if kept is not None and workspace.fits(2 * size):
                kept.append(batch)
            else:
                kept = None
        return stored_table(name, schema, length, batches, options, workspace)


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


def codec_of(content: NDArray[np.uint8]) -> str | None:
    """Arrow does not tell, but each compressed buffer is its length and then a frame."""
    found = re.search(b"\0\0\0(%b)" % b"|".join(map(re.escape, _FRAMES)), content[:_HEAD].data)
    return _FRAMES[found[1]] if found else None


def write_stream(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], codec: str | None
) -> None:
    _write(pa.ipc.new_stream, file, schema, batches, codec)


def write_file(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], codec: str | None
) -> None:
    if "dictionary" in str(schema.types):  # a file has one set of categories for all its rows
        try:
            batches = pa.Table.from_batches(batches, schema).unify_dictionaries().to_batches()
        except pa.ArrowException:
            problem = "an Arrow file cannot hold these categories, which differ between batches"
            raise OutputError(f"{problem}; write an .arrows stream instead") from None
    _write(pa.ipc.new_file, file, schema, batches, codec)


def _write(
    begin: Callable[..., Any],
    file: IO[bytes],
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    codec: str | None,
) -> None:
    with begin(file, schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        for batch in batches:
            writer.write_batch(batch)
