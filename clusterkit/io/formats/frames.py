"""Tables that arrive as Arrow data: Parquet files, DataFrames and any Arrow stream."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.io import arrow
from clusterkit.io.formats.typed import ArrowTable, damaged
from clusterkit.io.formats.vectors import ReadColumns, VectorTable
from clusterkit.io.table import Table
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

if TYPE_CHECKING:
    import pandas as pd

_FRAME = "the DataFrame"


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
        if register_periods(file.schema_arrow):
            file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(content)))
        return stored_table(
            name, file.schema_arrow, file.metadata.num_rows, batches, options, workspace
        )


def stored_table(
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

    ranges, described = _named_ranges(schema, length), _ruled_out_by_pandas(schema)
    for label in ranges:
        described[len(schema)] = "a pandas index"
        schema = schema.append(pa.field(label, pa.int64()))
    table = VectorTable(name, schema, length, batches, options, workspace)
    table.unusable |= described
    return table


def register_periods(schema: pa.Schema) -> bool:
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


def _ruled_out_by_pandas(schema: pa.Schema) -> dict[int, str]:
    """The columns that were no features in the DataFrame, though stored as plain numbers."""
    about = schema.pandas_metadata or {}
    reasons = {
        column.get("field_name"): "categories"
        for column in about.get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    indexes = [index for index in about.get("index_columns", ()) if isinstance(index, str)]
    indexes += [label for label in schema.names if label.startswith("__index_level_")]
    reasons |= dict.fromkeys(indexes, "a pandas index")
    return {at: reasons[label] for at, label in enumerate(schema.names) if label in reasons}


def frame_table(
    frame: Any,
    wanted: Sequence[str] | None,
    workspace: Workspace,
    name: str = _FRAME,
    options: ReadOptions | None = None,
) -> ArrowTable:
    """A pandas DataFrame or an Arrow stream. `wanted` are the names that will be looked for."""
    from clusterkit.data.input import is_from

    if is_from(frame, "pandas"):
        labels = _labels(list(frame.columns), wanted)
        arrays = [_to_arrow(series) for _, series in frame.items()]
        data = pa.table(arrays, names=labels or [""] * len(arrays))
        has_names, described = labels is not None, {}
    else:
        with damaged("X", "an Arrow table"):
            data = pa.RecordBatchReader.from_stream(frame).read_all()
            has_names, described = True, _ruled_out_by_pandas(data.schema)
    flags = {column for column, kind in enumerate(data.schema.types) if kind == pa.bool_()}
    # True and false count as 1 and 0, as they do in an array.
    columns = [c.cast(pa.uint8()) if c.type == pa.bool_() else c for c in data.columns]
    data = pa.table(columns, names=data.column_names)
    options = options or ReadOptions(header=has_names)

    def batches(rows: int, names: list[str] | None) -> list[pa.RecordBatch]:
        return list((data if names is None else data.select(names)).to_batches(rows))

    table = VectorTable(name, data.schema, len(data), batches, options, workspace)
    table.is_in_memory = True
    table.unusable |= described
    table.flags = flags
    return table


def _labels(labels: list[Any], wanted: Sequence[str] | None) -> list[str] | None:
    """Labels 0, 1, 2... are no names: a model knows them as x1, x2, x3..., in any order."""
    typed = [str(label) for label in labels]
    numbered = [
        f"x{int(label) + 1}" if isinstance(label, Integral) else str(label) for label in labels
    ]
    for names in (typed, numbered) if wanted else ():
        if set(wanted or ()) <= set(names):
            return names
    is_default = all(isinstance(label, Integral) and label == at for at, label in enumerate(labels))
    return None if is_default else typed


def _to_arrow(series: pd.Series[Any]) -> arrow.Array:
    if series.dtype == np.float64:  # NaN means missing here too, so no copy is needed
        return arrow.from_numpy(series.to_numpy())
    values: Any = series.array
    try:
        return pa.array(
            values.to_dense() if hasattr(values, "to_dense") else series, from_pandas=True
        )
    except pa.ArrowException, TypeError, OverflowError:  # mixed objects
        return pa.array(series.astype(object).astype("string"))
