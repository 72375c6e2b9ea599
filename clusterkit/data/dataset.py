"""Rows made ready for a fit: checked, with gaps dealt with, and in working units."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.distances import SQEUCLIDEAN, Distance, Geometry
from clusterkit.data.exact_scale import ExactScale
from clusterkit.data.input import Input
from clusterkit.data.preparation import Preparation
from clusterkit.data.preparation_steps import STEPS, FillGaps, StandardizeRows, Step, Training
from clusterkit.data.rows.local import local
from clusterkit.data.rows.spans import Rows, Span
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, DataWarning, OptionError, warn
from clusterkit.options import PrepareOptions, refuse_on_sparse
from clusterkit.support.arrays import Flags, Floats, Ints

# Unit vectors that agree to this many decimals differ by rounding alone.
_DIRECTION_DECIMALS = 12
# From this many columns, dividing rows each time that they are read beats making a copy.
_WIDE = 64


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
            self._known_distinct = self._count_distinct(enough, decimals)
        return min(enough, self._known_distinct)

    def _count_distinct(self, enough: int, decimals: int | None) -> int:
        return statistics.distinct_rows(self.rows, enough, decimals)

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
        count = min(count, self.rows.n)
        raw = self.raw.take(np.arange(min(self.raw.n, count + self.raw.n - self.rows.n)))
        kept = np.flatnonzero(self.preparation.is_placed(self.preparation.apply(raw)))[:count]
        return kept + 1, raw[kept], self.rows.take(np.arange(count))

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
        found = statistics.extent(rows)
        return Dataset(rows, found, self.preparation, rows, found)


def prepare(source: Input, distance: Distance, options: PrepareOptions) -> Dataset:
    """Learn the steps that `options` ask for, and apply them."""
    options.check_distance(distance.name)
    if options.standardize_rows and source.schema.levels:
        raise OptionError("--standardize-rows would mix levels with numbers; drop --categorical")
    raw, found, steps = source.rows, _dense_extent(source.rows), tuple[Step, ...]()
    for kind in STEPS:
        training = Training(raw, source.schema, found, distance, options, Preparation(steps).apply)
        if step := kind.learn(training):
            steps += (step,)
    data = prepared(raw, found, Preparation.of(steps, distance))
    if not data.rows.n:
        raise DataError("--standardize-rows needs rows whose values differ, and there are none")
    if distance.power and (scale := ExactScale.learn(data.extent)):
        data.preparation = Preparation.of(steps, distance, scale)
        data.rows = data.rows.rewritten(scale.apply)
        data.extent = statistics.extent(data.rows)
    _warn_of_gaps(data, options)
    return data


def prepare_as(source: Input, preparation: Preparation, options: PrepareOptions) -> Dataset:
    """Apply a model's steps as they are, for a fit that carries on from it."""
    raw, found = source.rows, _dense_extent(source.rows)
    if not preparation.step(FillGaps):  # for its refusals of gaps
        as_given = Preparation().apply
        FillGaps.learn(Training(raw, source.schema, found, preparation.distance, options, as_given))
    data = prepared(raw, found, preparation)
    _warn_of_gaps(data, options)
    return data


def _dense_extent(rows: Rows) -> Extent:
    refuse_on_sparse("anything but kmeans" if rows.is_sparse else None, "use that")
    return with_weight(statistics.extent(rows))


def with_weight(found: Extent) -> Extent:
    if not found.heaviest:
        raise DataError("every weight is 0")
    return found


def _warn_of_gaps(data: Dataset, options: PrepareOptions) -> None:
    n, incomplete = data.raw.n, data.raw_extent.incomplete
    gaps = 0 if options.missing in ("mean", "median", "partial") else incomplete
    if options.standardize_rows and incomplete and not gaps:
        message = (
            f"gaps in {incomplete:,} of {n:,} rows were filled from their columns, which "
            "bends the shape of a row that lies high or low; --missing skip leaves them out"
        )
        warn(DataWarning(message))
    hint = "" if options.standardize_rows else " (--missing mean, median or partial keeps them)"
    lack = "no spread to standardize" if options.standardize_rows else "no values"
    warn_of_left_out(gaps, n, "missing values", hint)
    warn_of_left_out(n - data.rows.n - gaps, n, lack)


def warn_of_left_out(count: int, n: int, cause: str, hint: str = "") -> None:
    if count:
        has, was = ("has", "was") if count == 1 else ("have", "were")
        message = f"{count:,} of {n:,} rows {has} {cause} and {was} left out{hint}"
        warn(DataWarning(message))


def prepared(raw: Rows, found: Extent, preparation: Preparation) -> Dataset:
    """Apply a known preparation, leaving out the rows that stay incomplete."""
    has_gaps = found.incomplete and not preparation.step(FillGaps)
    if has_gaps and preparation.distance.takes_gaps:
        has_gaps = sum(raw.spans.map(count_usable, preparation)) < raw.n
    must_skip = has_gaps or preparation.step(StandardizeRows)
    if not (must_skip or preparation.changes_rows):
        return Dataset(raw, found, preparation, raw, found)
    is_in_place = raw.p >= _WIDE and not (must_skip or preparation.steps or preparation.scale)
    rows = (raw.divided(preparation.distance.divisors) if is_in_place else None) or raw.rewritten(
        preparation.apply, partial(usable_rows, preparation) if must_skip else None
    )
    return Dataset(raw, found, preparation, rows, statistics.extent(rows) if rows.n else found)


def usable_rows(preparation: Preparation, span: Span) -> Flags:
    deciding = Preparation(tuple(step for step in preparation.steps if step.decides_rows))
    is_usable = np.ones(span.n, bool)
    for part in span.chunks(span.p):
        gaps = np.flatnonzero(np.isnan(deciding.apply(span.read(part)))) // span.p
        if preparation.distance.takes_gaps:
            gaps = np.flatnonzero(np.bincount(gaps) == span.p)
        is_usable[part.start + gaps] = False
    return is_usable


def count_usable(span: Span, preparation: Preparation) -> int:
    return int(usable_rows(preparation, span).sum())
