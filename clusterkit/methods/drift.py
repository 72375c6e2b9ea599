"""How new rows differ from those that a model was fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from clusterkit.data.dataset import count_usable
from clusterkit.data.preparation import Preparation
from clusterkit.data.preparation_steps import FillGaps, StandardizeRows
from clusterkit.data.rows.spans import Rows
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError
from clusterkit.methods.baseline import Baseline
from clusterkit.support.arrays import Floats

# A value is far outside if it lies this many training ranges beyond an end of that range.
_FAR_RANGES = 1.0
_TELLING_ROWS = 30
# Rows lie much farther out at this many times the mean distance, or if this share of them is far.
_FARTHER, _FAR_SHARE, _LEAST_ROWS = 1.5, 0.03, 10


@dataclass
class Remoteness:
    """How far rows lie from their centres. Each sum is scaled up from a sample of a block."""

    rows: float = 0.0
    ratios: float = 0.0  # of each row's distance to the mean one in training
    far: float = 0.0

    @classmethod
    def of(cls, n: int, distances: Floats, baseline: Baseline) -> Remoteness:
        if not (len(distances) and baseline.mean_distance):
            return cls()
        ratio = float(distances.mean()) / baseline.mean_distance
        return cls(n, n * ratio, n * float(np.mean(distances > baseline.far_distance)))

    def __add__(self, other: Remoteness) -> Remoteness:
        return Remoteness(self.rows + other.rows, self.ratios + other.ratios, self.far + other.far)

    def doubts(self) -> Iterator[str]:
        if self.rows < _LEAST_ROWS:
            return
        problem = "much farther from their centres than in training"
        if (ratio := self.ratios / self.rows) >= _FARTHER:
            yield f"the rows lie {problem} ({ratio:,.1f} times, on average); consider a refit"
        elif self.far > max(2, _FAR_SHARE * self.rows):
            yield f"{self.far / self.rows:.0%} of the rows lie {problem}; they may be a new group"


@dataclass
class Drift:
    """It adds up over blocks and files."""

    preparation: Preparation
    n: int
    extent: Extent
    gaps: int  # rows that cannot be assigned for a missing value
    flat: int  # and for having no spread to standardize
    remoteness: Remoteness = field(default_factory=Remoteness)
    flatness: ClassVar = "lack of spread"

    @classmethod
    def of(cls, rows: Rows, found: Extent, preparation: Preparation) -> Drift:
        gaps, flat = 0 if preparation.step(FillGaps) else found.incomplete, 0
        if gaps and preparation.distance.takes_gaps:
            gaps = rows.n - sum(rows.spans.map(count_usable, preparation))
        if preparation.step(StandardizeRows):
            flat = rows.n - gaps - sum(rows.spans.map(count_usable, preparation))
        elif not preparation.can_measure(np.stack([found.low, found.high])):
            raise DataError(f"a value of {found.largest:g} is too far from the centres to measure")
        return cls(preparation, rows.n, found, gaps, flat)

    def __add__(self, other: Drift) -> Drift:
        n, extent = self.n + other.n, self.extent + other.extent
        counts = self.gaps + other.gaps, self.flat + other.flat
        return type(self)(self.preparation, n, extent, *counts, self.remoteness + other.remoteness)

    def doubts(self, schema: Schema, low: Floats, high: Floats, centres: Floats) -> Iterator[str]:
        """`low` and `high` are the columns' ends in training."""
        yield from self._of_columns(schema, low, high, centres)
        yield from self.remoteness.doubts()
        for count, cause in ((self.gaps, "missing values"), (self.flat, self.flatness)):
            if count:
                yield f"{count:,} of {self.n:,} rows could not be assigned, for {cause}"

    def _of_columns(
        self, schema: Schema, low: Floats, high: Floats, centres: Floats
    ) -> Iterator[str]:
        least, most, preparation = self.extent.low, self.extent.high, self.preparation
        with np.errstate(over="ignore"):
            margin = _FAR_RANGES * (high - low)
            is_below, is_above = least < low - margin, most > high + margin
        doubts = {
            j: f"reaches {least[j] if is_below[j] else most[j]:g}, far outside "
            f"its training range ({low[j]:g} to {high[j]:g})"
            for j in (is_below | is_above).nonzero()[0]
        }
        # Shrunken values stay inside the range, but the rows of any cluster surround its centre.
        has_units = preparation.distance.power and not preparation.step(StandardizeRows)
        if self.n >= _TELLING_ROWS and has_units:
            first, last = np.fmin.reduce(centres), np.fmax.reduce(centres)
            for j in (((most < first) | (least > last)) & (least < most)).nonzero()[0]:
                doubts.setdefault(
                    j,
                    f"runs from {least[j]:g} to {most[j]:g}, to one side of every centre "
                    f"({first[j]:g} to {last[j]:g})",
                )
        is_level = schema.is_level if doubts else ()
        for j, doubt in doubts.items():
            if not is_level[j]:
                yield f'column "{schema.names[j]}" {doubt}; check its units'
