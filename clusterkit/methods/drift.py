"""How new rows differ from those that a model was fitted on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from clusterkit.data.dataset import count_usable
from clusterkit.data.preparation import Preparation
from clusterkit.data.preparation_steps import FillGaps, StandardizeRows
from clusterkit.data.rows.spans import Rows
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent, extent
from clusterkit.errors import DataError
from clusterkit.methods.baseline import Baseline
from clusterkit.support.arrays import Floats, Ints

_TELLING_ROWS = 30
# Rows lie much farther out at this many times the mean distance, or if this share of them is far.
_FARTHER, _FAR_SHARE, _LEAST_ROWS = 1.5, 0.03, 10
# A column has far more gaps past this share more than in training, and this many standard errors.
_MORE_GAPS, _GAP_ERRORS, _LEAST_GAPS = 0.1, 4, 5
_UNKNOWN_GAPS = 0.3  # the share to allow a model that does not say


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


class Fitted(Protocol):
    """What a model knows of its training rows."""

    schema: Schema
    low: Floats
    high: Floats
    baseline: Baseline | None

    @property
    def centres(self) -> Floats: ...


def _knows_gaps(training: Fitted) -> bool:
    return training.baseline is not None and training.baseline.gap_shares is not None


def _usual_gaps(training: Fitted) -> Floats:
    shares = training.baseline.gap_shares if training.baseline else None
    return np.full(len(training.low), _UNKNOWN_GAPS) if shares is None else shares


def refuse_empty_columns(rows: Rows, training: Fitted) -> None:
    """Filling a whole column would score the rows on a constant, unless it was as empty before."""
    if rows.n < _TELLING_ROWS:
        return
    suspects = np.isnan(rows.take(np.arange(_TELLING_ROWS))).all(axis=0)
    suspects &= ~training.schema.is_level & (_usual_gaps(training) ** rows.n < 1e-3)
    if suspects.any():
        for j in np.flatnonzero(suspects & np.isnan(extent(rows, for_sums=False).low)):
            raise DataError(
                f'column "{training.schema.names[j]}" has no value in {rows.n:,} rows, so the '
                "model would fill all of it; restore the column, or fit a model without it"
            )


@dataclass
class Drift:
    """It adds up over blocks and files."""

    preparation: Preparation
    n: int
    extent: Extent
    gaps: int  # rows that cannot be assigned for a missing value
    flat: int  # and for having no spread to standardize
    remoteness: Remoteness = field(default_factory=Remoteness)
    cell_gaps: Ints | int = 0  # in each column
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
        n, found = self.n + other.n, self.extent + other.extent
        counts = self.gaps + other.gaps, self.flat + other.flat
        sums = self.remoteness + other.remoteness, self.cell_gaps + other.cell_gaps
        return type(self)(self.preparation, n, found, *counts, *sums)

    def doubts(self, training: Fitted) -> Iterator[str]:
        yield from self._of_columns(training)
        yield from self._of_gaps(training)
        yield from self.remoteness.doubts()
        for count, cause in ((self.gaps, "missing values"), (self.flat, self.flatness)):
            if count:
                yield f"{count:,} of {self.n:,} rows could not be assigned, for {cause}"

    def _of_gaps(self, training: Fitted) -> Iterator[str]:
        """Rows that are left out for their gaps have a warning of their own."""
        usual, schema = _usual_gaps(training), training.schema
        errors = np.sqrt(usual * (1 - usual) / self.n)
        is_more = self.cell_gaps / self.n > usual + _MORE_GAPS + _GAP_ERRORS * errors
        fate = "filled" if self.preparation.step(FillGaps) else "passed over"
        keeps_rows = fate == "filled" or self.preparation.distance.takes_gaps
        for j in np.flatnonzero(is_more & (self.cell_gaps >= _LEAST_GAPS)):
            if keeps_rows or schema.is_level[j]:
                gaps = f"{np.ravel(self.cell_gaps)[j]:,} of {self.n:,} rows"
                before = f", against {usual[j]:.0%} in training" * _knows_gaps(training)
                ending = "" if schema.is_level[j] else f"; those cells were {fate}"
                yield f'column "{schema.sources[j]}" is empty in {gaps}{before}{ending}'

    def _of_columns(self, training: Fitted) -> Iterator[str]:
        least, most, preparation = self.extent.low, self.extent.high, self.preparation
        schema, low, high, centres = training.schema, training.low, training.high, training.centres
        if not training.baseline or (ends := training.baseline.far_range) is None:
            with np.errstate(over="ignore"):
                ends = np.array([low - (high - low), high + (high - low)])
        is_below, is_above = least < ends[0], most > ends[1]

        def usual(j: int) -> str:
            has_stray = low[j] < ends[0, j] or high[j] > ends[1, j]
            return f"{low[j]:g} to {high[j]:g}" + ", but one stray row alone went so far" * bool(
                has_stray
            )

        doubts = {
            j: f"reaches {least[j] if is_below[j] else most[j]:g}, far outside "
            f"its training range ({usual(j)})"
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
