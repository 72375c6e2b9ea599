"""Rows as points: the plane (or space) to show them in, and the part of it worth showing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterkit.data.preparation import Log
from clusterkit.data.rows import Rows, local, with_gaps
from clusterkit.data.schema import in_embedding, list_of, place_of
from clusterkit.methods.base_result import Result
from clusterkit.support.arrays import Floats, Ints, cuts
from clusterkit.support.memory import Workspace
from clusterkit.support.words import printable

_CELLS, _SAMPLE_CELLS, _READ_CELLS = 100_000_000, 200_000, 1 << 18
_SPARSE_COLUMNS = 300
_MOST_DRIVERS, _DRIVEN_SHARE = 3, 0.75
# The bulk of the rows is all but this share at each end.
_TAIL, _LEAST_FOR_TAILS = 0.02, 12
_RIM, _TICKS = 0.04, 7


def shortened(text: str, most: int = 28) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def spread(positions: Ints, most: int) -> Ints:
    """At most this many of them, the same on every run."""
    if len(positions) <= most:
        return positions
    return np.sort(np.random.default_rng(0).choice(positions, most, replace=False))


def frame_of(values: Floats) -> tuple[float, float]:
    """The range to show: all of it, unless a few far values would squeeze the rest."""
    values = values[np.isfinite(values)]
    if not len(values):
        return 0.0, 0.0
    whole = float(values.min()), float(values.max())
    if len(values) < _LEAST_FOR_TAILS:
        return whole
    tail = math.ceil(_TAIL * len(values))
    low, high = np.partition(values, (tail, -1 - tail))[[tail, -1 - tail]]
    near = values[(values >= low - (high - low) / 2) & (values <= high + (high - low) / 2)]
    is_squeezed = 0 < np.ptp(near) < (whole[1] - whole[0]) / 2
    return (float(near.min()), float(near.max())) if is_squeezed else whole


@dataclass
class Axis:
    name: str
    drivers: str = ""  # of a component
    log_scale: float = 0.0  # where a logarithmic axis bends into a line; 0 for a plain one
    low: float = 0.0
    high: float = 0.0

    @property
    def is_logged(self) -> bool:
        return self.log_scale > 0

    def stretched(self, values: Floats) -> Floats:
        """In proportion to their places along the axis."""
        return np.arcsinh(values / self.log_scale) if self.is_logged else values

    def widened(self, share: float) -> Floats:
        """Its two ends, each moved out by this share of its length."""
        low, high = self.stretched(np.array([self.low, self.high]))
        rims = share * (high - low) * np.array([-1, 1])
        # A step along a logarithmic axis grows with the value.
        steps = np.hypot(self.log_scale, [self.low, self.high]) if self.is_logged else 1
        return np.asarray([self.low, self.high] + rims * steps)

    def edges_passed(self, values: Floats) -> Floats:
        """Where to part the frame from the values that lie beyond it."""
        edges = self.widened(_RIM / 2)
        return edges[[(values < edges[0]).any(), (values > edges[1]).any()]]

    def round_values(self, is_whole: bool = False) -> Floats:
        if self.is_logged:
            tens = 10.0 ** (np.arange(19) + math.ceil(math.log10(self.log_scale)))
            ticks = np.concatenate([-tens[::-1], [0], tens])
            if len(ticks := ticks[(ticks >= self.low) & (ticks <= self.high)]) > 1:
                return ticks[:: 1 + len(ticks) // (_TICKS + 1)]
        least = max(self.high / _TICKS - self.low / _TICKS, is_whole)
        if not least:
            return np.array([self.low])
        power = 10.0 ** math.floor(math.log10(least))
        step = next(times * power for times in (1, 2, 5, 10) if times * power >= least)
        return np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1.0) * step

    def fit(self, values: Floats) -> None:
        stretched = self.stretched(values)
        low, high = frame_of(stretched)
        inside = values[(stretched >= low) & (stretched <= high)]
        if len(inside):
            self.low, self.high = float(inside.min()), float(inside.max())


class View:
    """Chosen columns in the data's units, or the first two principal components of the fit's.

    `points`, `labels` and `positions` are those of the rows that can be placed, or of a sample if
    there are more than `most`. A lone column is set against the cluster's number.
    """

    def __init__(self, result: Result, columns: Sequence[int] = (), most: int = _CELLS) -> None:
        self.model, self._rows = result.model, local(result.rows, "a plot")
        self._every_label, names, p = result.labels, result.columns, self._rows.p
        self.columns = list(columns) or (list(range(p)) if p <= 2 else [])
        places = [place_of(names[j]) for j in self.columns]
        if places == ["latitude", "longitude"] and not columns:
            self.columns.reverse()
            places.reverse()
        self._result, logs = result, self.model.preparation.step(Log)
        scales = logs.log_scale * logs.log if logs else np.zeros(p)
        self._kept: slice | list[int] = slice(None)
        if self._rows.is_sparse:
            self._kept = self.columns or telling_columns(result, _SPARSE_COLUMNS)
            p = len(self._kept)
        positions = spread(np.arange(self._rows.n), min(most, max(200, _CELLS // p)))
        self.is_sample = len(positions) < self._rows.n
        if self.columns:
            self.axes = [Axis(printable(names[j]), "", scales[j]) for j in self.columns]
        else:
            self._find_components(self._working(spread(positions, max(200, _SAMPLE_CELLS // p))))
        parts = cuts(len(positions), max(1, _READ_CELLS // p))
        points = np.vstack([self._of_working(self._working(positions[part])) for part in parts])
        is_placed = ~np.isnan(points).any(axis=1)
        self.positions, self.points = positions[is_placed], points[is_placed]
        self.labels = self._every_label[self.positions]
        self.centres = self.of_centres(self.model.centres)
        jitter = partial(np.random.default_rng(0).uniform, size=len(self.points))
        for at in np.flatnonzero(self.model.schema.is_level[self.columns]):
            self.points[:, at] += jitter(-0.1, 0.1)
        for axis, values in zip(self.axes, self.points.T, strict=True):
            axis.fit(values)
        self.is_strip = len(self.axes) == 1
        if self.is_strip:
            self.points = np.column_stack([self.points, self.labels + 1 + jitter(-0.2, 0.2)])
            self.axes.append(Axis("Cluster", low=0.5 - (self.labels < 0).any()))
            self.axes[1].high = self.model.k + 0.5
        # A degree of longitude is shorter than one of latitude, away from the equator.
        self.aspect: float | None = None
        if places == ["longitude", "latitude"] and -90 < self.axes[1].low < self.axes[1].high < 90:
            self.aspect = 1 / math.cos(math.radians((self.axes[1].low + self.axes[1].high) / 2))

    def _working(self, positions: Ints) -> Floats:
        X = working_cells(self._result, self._rows, positions, self._kept)
        labels = self._every_label[positions]
        if self.columns or not (is_gap := np.isnan(X)).any():
            return X
        # A row that has a cluster in spite of gaps is taken to be like its centre in those.
        centres = self.model.working_centres[:, self._kept]
        return np.where(is_gap & (labels >= 0)[:, None], centres[labels], X)

    def _find_components(self, sample: Floats) -> None:
        sample = sample[~np.isnan(sample).any(axis=1)]
        sample = sample if len(sample) > 1 else np.zeros((2, sample.shape[1]))
        self._mean = sample.mean(axis=0)
        _, lengths, axes = np.linalg.svd(sample - self._mean, full_matrices=False)
        # An axis's sign is arbitrary, so its largest entry is made positive.
        self._basis = axes[:2].T * np.sign(axes[[0, 1], np.abs(axes[:2]).argmax(axis=1)])
        shares = lengths**2 / (lengths @ lengths or 1)
        names = np.array(self.model.columns, object)[self._kept].tolist()
        scope = f" in {len(names)} columns" * (len(names) < self._rows.p)
        self.axes = [
            Axis(
                f"Principal component {j + 1} ({shares[j]:.0%} of variance{scope})",
                _drivers(self._basis[:, j], names),
            )
            for j in (0, 1)
        ]

    def _of_working(self, X: Floats) -> Floats:
        preparation = self.model.preparation
        if self.columns and not self._rows.is_sparse:
            return preparation.centres_out(X)[:, self.columns]
        points = X if self.columns else (X - self._mean) @ self._basis
        return np.asarray(np.ldexp(points, -preparation.scale.binary_scale))

    def of_centres(self, centres: Floats) -> Floats:
        points = self._of_working(self.model.preparation.centres_in(centres)[:, self._kept])
        numbers = [np.arange(1, len(points) + 1)] * (points.shape[1] == 1)
        return np.column_stack([points, *numbers])

    def framed(self, points: Floats) -> Floats:
        """With those that lie far outside moved to just past the frame's edge."""
        low, high = np.array([axis.widened(_RIM) for axis in self.axes]).T
        return np.asarray(np.clip(points, low, high))

    def stretched(self, points: Floats) -> Floats:
        return np.column_stack([axis.stretched(points[:, j]) for j, axis in enumerate(self.axes)])


def telling_columns(result: Result, most: int) -> list[int]:
    """Those in which the centres differ most, the best first."""
    centres, shares = np.nan_to_num(result.model.working_centres), result.sizes / result.sizes.sum()
    between = shares @ np.square(centres - shares @ centres)
    return list(np.argsort(-between, kind="stable")[:most].tolist())


def working_cells(
    result: Result, rows: Rows, positions: Ints, columns: slice | list[int]
) -> Floats:
    """In working units. Sparse rows are filled in for these columns alone."""
    preparation = result.model.preparation
    if not rows.is_sparse:
        return preparation.apply(rows.take(positions))[:, columns]
    from clusterkit.data.sparse_rows import working_rows

    working, kept = working_rows(rows.compact(positions), preparation)
    return np.asarray(with_gaps(working[:, columns].toarray(), kept, np.nan, Workspace()))


def _drivers(loadings: Floats, names: Sequence[str]) -> str:
    """The few columns that make up most of a component, with the way that each runs along it."""
    order = np.argsort(-np.abs(loadings), kind="stable")
    needed = 1 + int(np.searchsorted(np.cumsum(loadings[order] ** 2), _DRIVEN_SHARE))
    named = order[: min(needed, _MOST_DRIVERS)]
    if in_embedding(names)[named].any():
        return "from " + shortened(", ".join(dict.fromkeys(list_of(names[j]) for j in named)), 60)
    signs = np.where(loadings[named] > 0, "+", "\N{MINUS SIGN}")
    signed = (f"{sign}{shortened(names[j], 22)}" for sign, j in zip(signs, named, strict=True))
    return ", ".join(signed) + ", …" * (needed > _MOST_DRIVERS)
