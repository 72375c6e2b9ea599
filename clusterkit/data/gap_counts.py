"""Each column's gaps, and those that leave rows out."""

import numpy as np

from clusterkit.data.rows.spans import Rows, Span
from clusterkit.data.schema import Schema, level_name
from clusterkit.data.statistics import Extent
from clusterkit.support.arrays import Ints


def gaps_by_column(rows: Rows, found: Extent, schema: Schema) -> Ints:
    """A category's gaps are counted under its level for empty cells."""
    blanks = {level_name(column, "") for column in schema.levels}
    gaps = np.zeros(rows.p, np.int64)
    if found.incomplete:
        gaps += np.sum(rows.spans.map(_gaps_by_column), axis=0) * ~schema.is_level
    if places := [j for j, name in enumerate(schema.names if blanks else ()) if name in blanks]:
        gaps[places] = np.sum(rows.spans.map(_rows_at_levels, places), axis=0)
    return gaps


def _rows_at_levels(span: Span, places: list[int]) -> list[int]:
    return [int(np.count_nonzero(span.column(j))) for j in places]


def rows_lost(rows: Rows) -> tuple[Ints, Ints, Ints]:
    """The columns with gaps, most first; their gaps; the rows made whole without the first few."""
    gaps = np.sum(rows.spans.map(_gaps_by_column), axis=0)
    columns = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    last_gaps = np.sum(rows.spans.map(_rows_by_last_gap, columns), axis=0)
    return columns, gaps[columns], last_gaps[1:].cumsum()


def _gaps_by_column(span: Span) -> Ints:
    counts = np.zeros(span.p, np.int64)
    for part in span.chunks(span.p):
        counts += np.bincount(np.flatnonzero(np.isnan(span.read(part))) % span.p, minlength=span.p)
    return counts


def _rows_by_last_gap(span: Span, columns: Ints) -> Ints:
    """Counted by the place, from 1, of the last of `columns` in which a row has a gap."""
    counts, places = np.zeros(len(columns) + 1, np.int64), np.arange(1, len(columns) + 1)[:, None]
    for part in span.chunks(span.p):
        last = (np.isnan(span.read(part).T[columns]) * places).max(axis=0)
        counts += np.bincount(last, minlength=len(counts))
    return counts
