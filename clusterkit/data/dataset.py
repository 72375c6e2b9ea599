"""Rows made ready for a fit: checked, with gaps dealt with, and in working units."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.distances import SQEUCLIDEAN, Distance, Geometry
from clusterkit.data.input import Input
from clusterkit.data.preparation import (
    STEPS,
    ExactScale,
    FillGaps,
    Preparation,
    StandardizeRows,
    Step,
    Training,
)
from clusterkit.data.products import distance_table
from clusterkit.data.rows import Rows, Span, local, with_gaps
from clusterkit.data.schema import Schema, level_name
from clusterkit.data.sparse_rows import working_rows
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, DataWarning, OptionError, warn
from clusterkit.options import PrepareOptions
from clusterkit.support.arrays import Floats, Ints, Sparse
from clusterkit.support.memory import Workspace

# Unit vectors that agree to this many decimals differ by rounding alone.
_DIRECTION_DECIMALS = 12


@dataclass
class Dataset:
    raw: Rows  # as given, gaps included
    raw_extent: Extent
    preparation: Preparation
    rows: Rows  # the rows that take part, in working units
    extent: Extent
    repeats: Ints | None = None  # as in `Input`
    schema: Schema | None = None
    _known_distinct: int = field(default=0, init=False)

    @property
    def distance(self) -> Distance:
        """Rows that may have gaps, but have none, take the fast paths."""
        distance = self.preparation.distance
        return SQEUCLIDEAN if distance.takes_gaps and not self.extent.incomplete else distance

    def completed(self, X: Floats) -> Floats:
        """Working rows with each column's mean in their gaps, to serve as centres."""
        return np.where(np.isnan(X), self._means, X) if self.distance.takes_gaps else X

    @cached_property
    def _means(self) -> Floats:
        return statistics.moments(self.rows, whole_rows=False).mean

    def distinct_rows(self, enough: int) -> int:
        """The number of distinct rows, or `enough` if there are that many."""
        if self._known_distinct < enough:
            on_sphere = self.distance.geometry is Geometry.SPHERICAL
            rounded = on_sphere or self.preparation.step(StandardizeRows)
            decimals = _DIRECTION_DECIMALS if rounded else None
            self._known_distinct = self.rows.distinct(enough, decimals)
        return min(enough, self._known_distinct)

    def require_rows_for(self, clusters: int) -> None:
        asked, n = f"cannot make {clusters} clusters from", self.rows.n
        if clusters > n:
            complete = " complete" if n < self.raw.n else ""
            noun = "row" if self.repeats is None else "colour"
            raise DataError(f"{asked} {n}{complete} {noun}{'s' * (n != 1)}; ask for fewer")
        distinct = self.distinct_rows(clusters)
        if clusters > distinct:
            on_sphere = self.distance.geometry is Geometry.SPHERICAL
            kind = f" under {self.distance.name} distance" if on_sphere else ""
            kind += " with a weight above 0" if self.rows.weighted else ""
            plural = "s" * (distinct != 1)
            raise DataError(f"{asked} {distinct} distinct row{plural}{kind}; ask for fewer")

    def head(self, count: int) -> tuple[Ints, Floats, Floats]:
        """The first rows that take part: their numbers from 1, own values and working values."""
        places = np.arange(min(count, self.rows.n))
        given = places if self.rows.n == self.raw.n else self.rows.first_kept(len(places))
        return given + 1, self.raw.take(given), self.rows.take(places)

    def expanded(self) -> Dataset:
        """With every repeat as a row of its own."""
        if self.repeats is None:
            return self
        rows = local(self.rows)
        whole = rows.like(rows.whole().read(slice(None)).take(self.repeats, axis=0))
        found = replace(self.extent, lightest=1.0, heaviest=1.0)
        return Dataset(whole, found, self.preparation, whole, found)

    def with_rows(self, rows: Rows) -> Dataset:
        """Other rows that are in these working units already."""
        found = rows.extent()
        return Dataset(rows, found, self.preparation, rows, found)


def prepare(source: Input, distance: Distance, options: PrepareOptions) -> Dataset:
    """Learn the steps that `options` ask for, and apply them."""
    options.check_distance(distance.name)
    if options.standardize_rows and source.schema.levels:
        raise OptionError("--standardize-rows would mix levels with numbers; drop --categorical")
    raw, found, steps = source.rows, _checked_extent(source.rows), tuple[Step, ...]()
    for kind in STEPS:
        training = Training(raw, source.schema, found, distance, options, Preparation(steps).apply)
        if step := kind.learn(training):
            steps += (step,)
    data = prepared(raw, found, Preparation.of(steps, distance))
    if distance.power and (scale := ExactScale.learn(data.extent)):
        del data  # to make room
        data = prepared(raw, found, Preparation.of(steps, distance, scale))
    _tell_of_left_out(data, options)
    return data


def prepare_as(source: Input, preparation: Preparation, options: PrepareOptions) -> Dataset:
    """Apply a model's steps as they are, for a fit that carries on from it."""
    raw, found = source.rows, _checked_extent(source.rows)
    if not preparation.fills_gaps:  # for its refusals of gaps
        as_given = Preparation().apply
        FillGaps.learn(Training(raw, source.schema, found, preparation.distance, options, as_given))
    data = prepared(raw, found, preparation)
    if not preparation.can_reach(found):
        raise DataError("the data lie too far from the model in --start to measure")
    _tell_of_left_out(data, options)
    return data


def prepared(raw: Rows, found: Extent, preparation: Preparation) -> Dataset:
    """Apply a known preparation, leaving out the rows that cannot be measured."""
    rows = raw.prepared(preparation, found)
    return Dataset(
        raw, found, preparation, rows, rows.extent() if rows is not raw and rows.n else found
    )


def distances_to(anchors: Floats, X: Floats | Sparse, preparation: Preparation) -> Floats:
    """(n, k) for a block of rows as given, with NaN for a row that cannot be measured."""
    is_dense = isinstance(X, np.ndarray)
    working, kept = (preparation.apply(X), None) if is_dense else working_rows(X, preparation)
    table = preparation.distances_out(distance_table(preparation.distance, working, anchors))
    return np.asarray(with_gaps(table.T, kept, np.nan, Workspace()))


def _checked_extent(rows: Rows) -> Extent:
    if not (found := rows.extent()).heaviest:
        raise DataError("every weight is 0")
    return found


def _tell_of_left_out(data: Dataset, options: PrepareOptions) -> None:
    n, incomplete, by_rows = data.raw.n, data.raw_extent.incomplete, options.standardize_rows
    if not data.rows.n:
        raise DataError(
            "--standardize-rows needs rows whose values differ, and there are none"
            if data.preparation.standardizes_rows
            else "every row has a missing value or, under cosine distance, only zeros"
        )
    gaps = 0 if options.missing in ("mean", "median", "partial") else incomplete
    if by_rows and incomplete and not gaps:
        message = (
            f"gaps in {incomplete:,} of {n:,} rows were filled from their columns, which "
            "bends the shape of a row that lies high or low; --missing skip leaves them out"
        )
        warn(DataWarning(message))
    hint = " (--missing mean, median or partial keeps them)" * (
        data.raw.can_keep_gaps and not by_rows
    )
    _warn_of_left_out(gaps, n, "missing values", hint)
    lack = "only zeros, and so no cosine distance,"
    if by_rows or data.preparation.distance.takes_gaps:
        lack = "no spread to standardize" if by_rows else "no values"
    _warn_of_left_out(n - data.rows.n - gaps, n, lack)


def _warn_of_left_out(count: int, n: int, cause: str, hint: str = "") -> None:
    if count:
        has, was = ("has", "was") if count == 1 else ("have", "were")
        message = f"{count:,} of {n:,} rows {has} {cause} and {was} left out{hint}"
        warn(DataWarning(message))


def gaps_by_column(rows: Rows, found: Extent, schema: Schema) -> Ints:
    """A category's gaps are counted under its level for empty cells."""
    blanks = {level_name(column, "") for column in schema.levels}
    gaps = np.zeros(rows.p, np.int64)
    if found.incomplete:
        gaps += np.sum(rows.spans.map(_gaps_by_column), axis=0) * ~schema.is_level
    if places := [j for j, name in enumerate(schema.names if blanks else ()) if name in blanks]:
        gaps[places] = np.sum(rows.spans.map(_rows_at_levels, places), axis=0)
    return gaps


def rows_lost(rows: Rows) -> tuple[Ints, Ints, Ints]:
    """The columns with gaps, most first; their gaps; the rows made whole without the first few."""
    gaps = np.sum(rows.spans.map(_gaps_by_column), axis=0)
    columns = np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)]
    last_gaps = np.sum(rows.spans.map(_rows_by_last_gap, columns), axis=0)
    return columns, gaps[columns], last_gaps[1:].cumsum()


def _rows_at_levels(span: Span, places: list[int]) -> list[int]:
    return [int(np.count_nonzero(span.column(j))) for j in places]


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
