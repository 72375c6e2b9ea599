"""Typed times as text, where Arrow's own cast will not do."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from clusterkit.errors import DataError
from clusterkit.io import arrow


def is_period(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "pandas.period"


def period_text(periods: arrow.Array) -> arrow.Array:
    return arrow.cast(pa.array(periods.to_pandas().astype("string")), pa.string())


def check_zones(kinds: Iterable[pa.DataType]) -> None:
    """Refuse what `zoned_text` would, also inside lists and structures."""
    for kind in set(kinds):
        if pa.types.is_timestamp(kind) and kind.tz:
            zoned_text(pa.nulls(1, kind))
        check_zones(kind.field(at).type for at in range(kind.num_fields))


def zoned_text(times: arrow.Array) -> arrow.Array:
    """Local time and offset. Arrow would ask the system for the zone, and Windows has none."""
    unit, zone = times.type.unit, times.type.tz
    ticks = arrow.to_numpy(times.view(pa.int64()), 0)
    absent = arrow.to_numpy(arrow.call("is_null", times))
    local, offsets = ticks, "Z"
    if zone != "UTC":
        import pandas as pd

        moments = ticks.view(f"datetime64[{unit}]")
        try:
            clocks = pd.DatetimeIndex(moments, tz="UTC").tz_convert(zone).tz_localize(None)
        except KeyError, ValueError:
            raise DataError(f'the time zone "{zone}" is unknown; write Parquet instead') from None
        local = clocks.to_numpy().view(np.int64)
        minutes = (clocks.to_numpy() - moments) / np.timedelta64(1, "m")
        shifts, which = np.unique(minutes.astype(int), return_inverse=True)
        texts = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}{abs(m) % 60:02}" for m in shifts]
        offsets = arrow.take(arrow.from_strings(texts), which)
    naive = arrow.cast(arrow.from_numpy(local).view(pa.timestamp(unit)), pa.string())
    return arrow.blank_out(arrow.join([naive, offsets]), absent)
