"""Writing Parquet."""

import io
from collections.abc import Iterable
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.errors import OutputError
from clusterkit.io import arrow

SIGNATURE = b"PAR1"
_GROUP_BYTES = 16 << 20


def codec_of(content: NDArray[np.uint8]) -> str | None:
    import pyarrow.parquet as pq

    about = pq.read_metadata(pa.BufferReader(pa.py_buffer(content)))
    if not (about.num_row_groups and about.num_columns):
        return None
    name = str(about.row_group(0).column(0).compression).lower()
    return {"uncompressed": "none", "lz4_raw": "lz4"}.get(name, name)


def check_types(schema: pa.Schema) -> None:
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


def write(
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
