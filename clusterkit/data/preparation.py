"""From the data's own units to the working units of a fit, and back.

Each step has in one place how it is learned, applied, undone and saved. To add one, write its class
and put it in `STEPS`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.distances import (
    OBSERVED,
    SQEUCLIDEAN,
    Distance,
    centred_rows,
    medians,
    unit_rows,
)
from clusterkit.data.rows import Rewrite, Rows, Span, local
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.options import GAP_DISTANCES, PrepareOptions
from clusterkit.support.arrays import Flags, Floats
from clusterkit.support.saved import Saved

_ROUNDING = 2.0**-51  # two steps from one double to the next
# Ranges between these powers of two square and add up safely as they are.
_SAFE_POWERS = (-60, 400)
# An offset of this many ranges starts to cost digits in a mean.
_FAR_OFFSET = 1024
_LONG_SKEW = 1.5
_LEFT_BY_LOG = 0.8
_LEAST_VALUES = 10
_OF_TYPICAL = 0.01
_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_TO_WHITE_UNITS = _TO_XYZ / _TO_XYZ.sum(axis=1, keepdims=True)
_OPPONENTS = np.array([[0.0, 116, 0], [500, -500, 0], [0, 200, -200]])
_KNEE = 6 / 29


@dataclass(frozen=True)
class ExactScale:
    """A shift and a power of two, which keep extreme offsets and units from costing digits.

    It comes last, after the distance has put the rows in its own form.
    """

    origin: Floats | None = None
    binary_scale: int = 0

    def __bool__(self) -> bool:
        return self.origin is not None or self.binary_scale != 0

    @classmethod
    def learn(cls, found: Extent) -> Self:
        half_range = float((found.high / 2 - found.low / 2).max())
        # Values within a factor of two of each other subtract exactly.
        is_far = np.abs(found.low) / _FAR_OFFSET > 2 * half_range
        power = math.frexp(half_range)[1]
        scale = -power if power < _SAFE_POWERS[0] else min(0, _SAFE_POWERS[1] - power)
        return cls(np.where(is_far, found.low, 0.0) if is_far.any() else None, scale)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        if saved["binary_scale"] not in range(-1074, 1075):
            raise ValueError('"binary_scale" should be a whole number, and an exponent of a double')
        origin = None if saved["origin"] is None else saved.per_column("origin")
        return cls(origin, int(saved["binary_scale"]))

    def apply(self, X: Floats, first: int = 0) -> Floats:
        X = X if self.origin is None else X - self.origin
        return np.ldexp(X, self.binary_scale) if self.binary_scale else X

    def undo(self, centres: Floats) -> Floats:
        centres = np.ldexp(centres, -self.binary_scale)
        return centres if self.origin is None else centres + self.origin


@dataclass(frozen=True)
class Preparation:
    """The steps that were learned, then the distance's own form, then the exact scale."""

    steps: tuple[Step, ...] = ()
    distance: Distance = SQEUCLIDEAN
    scale: ExactScale = field(default_factory=ExactScale)

    @classmethod
    def load(cls, saved: Saved, distance: Distance) -> Preparation:
        steps = tuple(filter(None, (kind.load(saved) for kind in STEPS)))
        return cls.of(steps, distance, ExactScale.load(saved))

    @classmethod
    def of(
        cls, steps: tuple[Step, ...], distance: Distance, scale: ExactScale | None = None
    ) -> Preparation:
        """With the form of `distance` that the steps call for."""
        keeps_gaps = any(isinstance(step, KeepGaps) for step in steps)
        return cls(steps, OBSERVED if keeps_gaps else distance, scale or ExactScale())

    def fields(self) -> dict[str, Any]:
        fields = {key: value for kind in STEPS for key, value in kind.unused.items()}
        for step in self.steps:
            fields |= step.fields()
        return fields | vars(self.scale)

    def step[Kind: Step](self, kind: type[Kind]) -> Kind | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    @property
    def changes_rows(self) -> bool:
        changing = [step for step in self.steps if not isinstance(step, KeepGaps)]
        return bool(changing or self.scale) or self.distance.power == 0

    @property
    def fills_gaps(self) -> bool:
        return self.step(FillGaps) is not None

    @property
    def standardizes_rows(self) -> bool:
        return self.step(StandardizeRows) is not None

    @property
    def is_ours(self) -> bool:
        """Whether the rows are other than a script would hand to MATLAB. Colours are not."""
        return any(not isinstance(step, ToLab) for step in self.steps)

    def is_placed(self, working: Floats) -> Flags:
        """Which of these rows have the values that it takes to give them a cluster."""
        gaps = np.isnan(working)
        return np.asarray(~(gaps.all(axis=1) if self.distance.takes_gaps else gaps.any(axis=1)))

    def usable(self, span: Span) -> Flags:
        """`is_placed` of a span's own rows, from as few steps as decide it."""
        deciding = Preparation(tuple(step for step in self.steps if step.decides_rows))
        is_usable = np.ones(span.n, bool)
        for part in span.chunks(span.p):
            gaps = np.flatnonzero(np.isnan(deciding.apply(span.read(part)))) // span.p
            if self.distance.takes_gaps:
                gaps = np.flatnonzero(np.bincount(gaps) == span.p)
            is_usable[part.start + gaps] = False
        return is_usable

    @property
    def _steps_of_centres(self) -> tuple[Step, ...]:
        """Standardized rows have no way back, so their centres are in those units."""
        rows = self.step(StandardizeRows)
        return self.steps[self.steps.index(rows) :] if rows else self.steps

    def apply(self, X: Floats, first: int = 0) -> Floats:
        """Rows in working units. `first` is the number of rows before them, for errors."""
        for step in self.steps:
            X = step.apply(X)
        return self.scale.apply(self.distance.prepare(X, first))

    def centres_in(self, centres: Floats) -> Floats:
        """Centres from the data's units to working units; the inverse of `centres_out`."""
        for step in self._steps_of_centres:
            centres = step.to_centres(centres)
        return self.scale.apply(centres)

    def centres_out(self, centres: Floats) -> Floats:
        centres = self.scale.undo(centres)
        for step in reversed(self._steps_of_centres):
            centres = step.undo(centres)
        return centres

    def covariances_out(self, covariances: Floats) -> Floats:
        scores = self.step(Standardize)
        units = scores.deviation if scores else np.ones(covariances.shape[1])
        with np.errstate(over="ignore"):
            return self.distances_out(covariances) * units * units[:, None]

    def can_measure(self, points: Floats) -> bool:
        """Whether squared distances to these points, in the data's units, stay finite."""
        with np.errstate(over="ignore"):
            return not (self.distance.power and (np.abs(self.centres_in(points)) > 1e150).any())

    def can_reach(self, found: Extent) -> bool:
        """The same for rows of this extent."""
        return self.standardizes_rows or self.can_measure(np.stack([found.low, found.high]))

    def distances_out(self, values: Floats | float) -> Floats:
        """Distances or their sums without the binary scale. They stay in z-units."""
        if not self.scale.binary_scale:
            return np.asarray(values)
        with np.errstate(over="ignore"):
            return np.asarray(np.ldexp(values, -self.scale.binary_scale * self.distance.power))


@dataclass
class Training:
    """What a step learns from: the rows as given, and the steps before it as one function."""

    rows: Rows
    schema: Schema
    extent: Extent
    distance: Distance
    options: PrepareOptions
    so_far: Rewrite


class Step(ABC):
    # Its keys in every model's file, with their values if the step is not taken. A step that
    # earlier files lack has none, and loads by `saved.get`.
    unused: ClassVar[dict[str, Any]]
    # Whether it can give a row its values, or take them away and so leave the row out.
    decides_rows: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def learn(cls, training: Training) -> Self | None:
        """The step, or None if it is not wanted."""

    @classmethod
    @abstractmethod
    def load(cls, saved: Saved) -> Self | None:
        """The inverse of `fields`."""

    def fields(self) -> dict[str, Any]:
        return vars(self)

    def apply(self, X: Floats) -> Floats:
        return self.to_centres(X)

    def to_centres(self, centres: Floats) -> Floats:
        """`apply` for centres, which a step that cannot be undone leaves alone."""
        return centres

    def undo(self, centres: Floats) -> Floats:
        return centres


@dataclass
class FillGaps(Step):
    fill: Floats  # kept even if the training rows have no gap
    unused: ClassVar = {"fill": None}
    decides_rows = True

    @classmethod
    def learn(cls, training: Training) -> Self | None:
        rows, found, missing = training.rows, training.extent, training.options.missing
        if missing == "error" and found.first_gap:
            rules = "skip, mean or median" if rows.can_keep_gaps else "skip"
            problem = f"the value is missing or NaN; use --missing {rules} to go on"
            raise RowError(problem, *found.first_gap)
        by_cells = missing in ("mean", "median", "partial")
        moments = statistics.moments(rows, whole_rows=False) if by_cells else None
        is_empty = moments.mass == 0 if moments else np.isnan(found.low)
        if is_empty.any():
            problem = "this column has no value in any row that counts"
            raise RowError(problem, 0, int(is_empty.argmax()))
        if missing == "partial":
            return None
        if moments:
            fill = moments.mean if missing == "mean" else _column_medians(rows)
            return cls(fill.round() if training.distance.name == "hamming" else fill)
        if found.incomplete == rows.n and rows.can_keep_gaps:
            raise DataError(
                "every row has a missing value; leave out the sparse columns with --exclude, "
                "or use --missing partial or mean"
            )
        return None

    @classmethod
    def load(cls, saved: Saved) -> Self | None:
        return None if saved["fill"] is None else cls(saved.per_column("fill"))

    def apply(self, X: Floats) -> Floats:
        return np.where(np.isnan(X), self.fill, X)


def _column_medians(rows: Rows) -> Floats:
    span = local(rows).whole()

    def median(column: Floats) -> Floats:
        given = ~np.isnan(column)
        return medians(column[None, given], None if span.weights is None else span.weights[given])

    return np.concatenate([median(span.column(j)) for j in range(span.p)])


@dataclass
class KeepGaps(Step):
    """It changes no value, but has rows measured on the cells that they have."""

    partial: bool = True
    unused: ClassVar = {}

    @classmethod
    def learn(cls, training: Training) -> Self | None:
        return cls() if training.options.missing == "partial" else None

    @classmethod
    def load(cls, saved: Saved) -> Self | None:
        if not saved.get("partial"):
            return None
        if saved["distance"] not in GAP_DISTANCES or saved["standardize_rows"]:
            raise ValueError('"partial" does not go with its distance or "standardize_rows"')
        return cls()


@dataclass
class ToLab(Step):
    lab_white: float  # the value of a channel at its brightest
    unused: ClassVar = {}

    @classmethod
    def learn(cls, training: Training) -> Self | None:
        if training.options.color_space != "lab":
            return None
        if training.rows.p not in (1, 3):
            raise OptionError(
                f"--color-space lab needs grey or RGB, not {training.rows.p} channels"
            )
        usual = 1.0 if training.extent.largest <= 1 else 255.0
        return cls(
            {"8-bit": 255.0, "16-bit": 65535.0}.get((training.schema.units or [""])[0], usual)
        )

    @classmethod
    def load(cls, saved: Saved) -> Self | None:
        if saved.get("lab_white") is None:
            return None
        if not 0 < saved["lab_white"] < math.inf or len(saved["columns"]) not in (1, 3):
            raise ValueError('"lab_white" must be above 0, and is for one or three columns')
        return cls(float(saved["lab_white"]))

    def to_centres(self, centres: Floats) -> Floats:
        return to_lab(centres / self.lab_white)

    def undo(self, centres: Floats) -> Floats:
        return _from_lab(centres) * self.lab_white


def to_lab(colours: Floats) -> Floats:
    """From sRGB between 0 and 1 to CIELAB (D65), in which distance follows what the eye sees.

    Grey has lightness alone.
    """
    curved = ((np.maximum(colours, 0) + 0.055) / 1.055) ** 2.4
    xyz = _mixed(np.where(colours > 0.04045, curved, colours / 12.92), _TO_WHITE_UNITS)
    roots = np.where(xyz > _KNEE**3, np.cbrt(xyz), xyz / (3 * _KNEE**2) + 4 / 29)
    return _mixed(roots - 4 / 29, _OPPONENTS)[:, : colours.shape[1]]


def _from_lab(lab: Floats) -> Floats:
    count = lab.shape[1]
    roots = _mixed(lab, np.linalg.inv(_OPPONENTS)[:, :count]) + 4 / 29
    xyz = np.where(roots > _KNEE, roots**3, (roots - 4 / 29) * 3 * _KNEE**2)
    linear = _mixed(xyz, np.linalg.inv(_TO_WHITE_UNITS))[:, :count]
    curved = 1.055 * np.maximum(linear, 0) ** (1 / 2.4) - 0.055
    return np.where(linear > 0.04045 / 12.92, curved, linear * 12.92)


def _mixed(values: Floats, matrix: Floats) -> Floats:
    """Without BLAS, whose rounding depends on a row's neighbours."""
    return np.asarray((values[:, None, :] * matrix).sum(axis=2))


@dataclass
class Log(Step):
    log: Flags
    log_scale: Floats  # 1 for a column that is not logged
    unused: ClassVar = {}
    decides_rows = True  # it can make a row flat

    @classmethod
    def learn(cls, training: Training) -> Self | None:
        if not (chosen := set(training.options.log or ())):
            return None
        step = cls(
            np.array([name in chosen for name in training.schema.names]), np.ones(training.rows.p)
        )
        step.log_scale[step.log] = _log_scales(training.rows, step.log)
        return step

    @classmethod
    def load(cls, saved: Saved) -> Self | None:
        if saved.get("log") is None:
            return None
        log = saved.per_column("log") != 0
        scale = saved.per_column("log_scale") if saved["version"] > 2 else np.ones(len(log))
        if not (scale > 0).all():
            raise ValueError('"log_scale" must be above 0')
        return cls(log, scale)

    def to_centres(self, centres: Floats) -> Floats:
        return self._through(_signed_log, centres)

    def undo(self, centres: Floats) -> Floats:
        return self._through(_signed_exp, centres)

    def _through(self, function: Callable[[Floats, Floats], Floats], X: Floats) -> Floats:
        changed = X.astype(np.float64)
        changed[:, self.log] = function(changed[:, self.log], self.log_scale[self.log])
        return changed


def _signed_log(X: Floats, scale: Floats) -> Floats:
    sizes = np.abs(X)
    with np.errstate(over="ignore"):
        logs = np.log1p(sizes / scale)
    if np.isinf(logs).any():
        with np.errstate(divide="ignore"):
            logs = np.where(np.isinf(logs), np.log(sizes) - np.log(scale), logs)
    return np.copysign(logs, X)


def _signed_exp(X: Floats, scale: Floats) -> Floats:
    with np.errstate(over="ignore"):
        sizes = np.expm1(np.abs(X)) * scale
        if np.isinf(sizes).any():
            sizes = np.where(np.isinf(sizes), np.exp(np.abs(X) + np.log(scale)), sizes)
    return np.copysign(sizes, X)


def _log_scales(rows: Rows, columns: Flags) -> Floats:
    """Where each of these columns' logarithms bends into a line, whatever its unit.

    It is the smallest size above zero or, if that is more, a hundredth of their geometric mean.
    """
    return _scales(np.array(rows.spans.per_block(_block_sizes, columns)))


def _block_sizes(span: Span, columns: Flags) -> list[Floats]:
    def of_chunk(part: slice) -> Floats:
        return _sizes(
            span.read(part)[:, columns], span.weighted(np.ones(part.stop - part.start), part)
        )

    return [_merged(np.array(list(map(of_chunk, span.chunks(span.p, b))))) for b in span.blocks()]


def _sizes(X: Floats, weights: Floats) -> Floats:
    """Three lines: the least size that counts, the sum of the logs, and their mass."""
    sizes = np.abs(X.T, order="C")
    counts = (sizes > 0) & (weights > 0)
    logs = np.log(sizes, out=np.zeros_like(sizes), where=counts)
    least = sizes.min(axis=1, where=counts, initial=np.inf)
    return np.stack([least, (logs * weights).sum(axis=1), (counts * weights).sum(axis=1)])


def _merged(parts: Floats) -> Floats:
    return np.vstack([parts[:, 0].min(axis=0), parts[:, 1:].sum(axis=0)])


def _scales(parts: Floats) -> Floats:
    least, logs, mass = _merged(parts)
    typical = np.exp(logs / np.where(mass > 0, mass, 1))
    return np.where(mass > 0, np.maximum(least, _OF_TYPICAL * typical), 1.0)


def has_long_tail(sample: Floats) -> Flags:
    """The columns skewed to the right in a way that the log lessens, as it does not for 0 and 1.

    The largest value is set aside, since one typo is no tail.
    """
    rest = np.where(sample < np.fmax.reduce(sample, axis=0), sample, np.nan)
    skew = _skewness(rest)
    is_long = (skew > _LONG_SKEW) & (np.count_nonzero(~np.isnan(sample), axis=0) >= _LEAST_VALUES)
    long = rest[:, is_long]
    logs = _signed_log(long, _scales(_sizes(long, np.ones(len(long)))[None]))
    is_long[is_long] = np.abs(_skewness(logs)) < _LEFT_BY_LOG * skew[is_long]
    return np.asarray(is_long)


def _skewness(X: Floats) -> Floats:
    """NaN for a column that is constant or empty."""
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        X = X / np.fmax.reduce(np.abs(X), axis=0)
        gaps = np.nan_to_num(X - np.nansum(X, axis=0) / counts)
        squares = gaps * gaps
        return np.asarray((squares * gaps).sum(axis=0) * counts**0.5 / squares.sum(axis=0) ** 1.5)


@dataclass
class StandardizeRows(Step):
    standardize_rows: bool = True
    unused: ClassVar = {"standardize_rows": False}
    decides_rows = True

    @classmethod
    def learn(cls, training: Training) -> Self | None:
        return cls() if training.options.standardize_rows else None

    @classmethod
    def load(cls, saved: Saved) -> Self | None:
        return cls() if saved["standardize_rows"] else None

    def apply(self, X: Floats) -> Floats:
        X = centred_rows(X)
        X[~X.any(axis=1)] = np.nan  # a flat row has no shape
        return unit_rows(X) * math.sqrt(X.shape[1] - 1)


@dataclass
class Standardize(Step):
    mean: Floats
    deviation: Floats
    unused: ClassVar = {"mean": None, "deviation": None}

    @classmethod
    def learn(cls, training: Training) -> Self | None:
        if not training.options.standardize:
            return None
        # Levels stay 0 and 1, so that their centres are shares.
        numeric = ~training.schema.is_level
        if not numeric.any():
            return None
        before = training.so_far
        rewrite = before if numeric.all() else partial(_columns_of, before, numeric)
        moments = statistics.moments(training.rows, rewrite, training.options.missing != "partial")
        # A column that varies only by rounding is constant, in units that make it stay so.
        size, deviation = np.abs(moments.mean), moments.deviation
        unit = np.where(deviation > 0, np.maximum(size, 1), 1.0)
        step = cls(np.zeros(len(numeric)), np.ones(len(numeric)))
        step.mean[numeric] = moments.mean
        step.deviation[numeric] = np.where(deviation > _ROUNDING * size, deviation, unit)
        return step

    @classmethod
    def load(cls, saved: Saved) -> Self | None:
        if saved["mean"] is None:
            return None
        if not (saved.per_column("deviation") > 0).all():
            raise ValueError('"deviation" must be above 0')
        return cls(saved.per_column("mean"), saved.per_column("deviation"))

    def to_centres(self, centres: Floats) -> Floats:
        return (centres - self.mean) / self.deviation

    def undo(self, centres: Floats) -> Floats:
        return centres * self.deviation + self.mean


def _columns_of(rewrite: Rewrite, chosen: Flags, X: Floats, first: int) -> Floats:
    return rewrite(X, first)[:, chosen]


STEPS: tuple[type[Step], ...] = (FillGaps, KeepGaps, ToLab, Log, StandardizeRows, Standardize)
