"""A pandas DataFrame, or any Arrow stream, as a table."""

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from clusterkit.io import arrow
from clusterkit.io.columns import (
    CATEGORIES,
)
from clusterkit.io.formats.typed import ArrowTable, damaged
from clusterkit.options import ReadOptions
from clusterkit.support.memory import Workspace

if TYPE_CHECKING:
    import pandas as pd

_FRAME, INDEX = "the DataFrame", "a pandas index"


def ruled_out_by_pandas(schema: pa.Schema) -> dict[int, str]:
    """The columns that were no features in the DataFrame, though stored as plain numbers."""
    about = schema.pandas_metadata or {}
    reasons: dict[str, str] = {
        column.get("field_name"): CATEGORIES
        for column in about.get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    indexes = [index for index in about.get("index_columns", ()) if isinstance(index, str)]
    indexes += [label for label in schema.names if label.startswith("__index_level_")]
    reasons |= dict.fromkeys(indexes, INDEX)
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
            has_names, described = True, ruled_out_by_pandas(data.schema)
    flags = {column for column, kind in enumerate(data.schema.types) if kind == pa.bool_()}
    # True and false count as 1 and 0, as they do in an array.
    columns = [c.cast(pa.uint8()) if c.type == pa.bool_() else c for c in data.columns]
    data = pa.table(columns, names=data.column_names)
    options = options or ReadOptions(header=has_names)

    def batches(rows: int, names: list[str] | None) -> list[pa.RecordBatch]:
        return list((data if names is None else data.select(names)).to_batches(rows))

    table = ArrowTable(name, data.schema, len(data), batches, options, workspace)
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
