"""The steps from the data's own units to the working units of a fit.

Each has in one place how it is learned, applied, undone and saved. To add one, write its class and
put it in `STEPS`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.colour import from_lab, to_lab
from clusterkit.data.distances import Distance, centred_rows, medians, unit_rows
from clusterkit.data.rows.local import local
from clusterkit.data.rows.spans import Rewrite, Rows
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.data.tails import log_scales, signed_exp, signed_log
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.options import GAP_DISTANCES, PrepareOptions
from clusterkit.support.arrays import Flags, Floats
from clusterkit.support.saved import Saved

_ROUNDING = 2.0**-51  # two steps from one double to the next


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
            problem = "the value is missing or NaN; use --missing skip, mean or median to go on"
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
        if found.incomplete == rows.n:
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
    span = local(rows, "--missing median").whole()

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
        step.log_scale[step.log] = log_scales(training.rows, step.log)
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
        return self._through(signed_log, centres)

    def undo(self, centres: Floats) -> Floats:
        return self._through(signed_exp, centres)

    def _through(self, function: Callable[[Floats, Floats], Floats], X: Floats) -> Floats:
        changed = X.astype(np.float64)
        changed[:, self.log] = function(changed[:, self.log], self.log_scale[self.log])
        return changed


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
        return from_lab(centres) * self.lab_white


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
