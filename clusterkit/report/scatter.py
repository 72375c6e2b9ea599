"""Rows as points: the plane or space to show them in, the part worth showing, and the drawing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from clusterkit.data.preparation import Log
from clusterkit.data.rows import Rows, local, with_gaps
from clusterkit.data.schema import in_embedding, list_of, place_of
from clusterkit.evaluate.result import Result
from clusterkit.report.figures import PALEST, colour, marker, shaded
from clusterkit.support.arrays import Floats, Ints, cuts
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import count, printable

_CELLS, _SAMPLE_CELLS, _READ_CELLS = 100_000_000, 200_000, 1 << 18
_SPARSE_COLUMNS = 300
_MOST_DRIVERS, _DRIVEN_SHARE = 3, 0.75
# The bulk of the rows is all but this share at each end.
_TAIL, _LEAST_FOR_TAILS = 0.02, 12
_RIM, _TICKS = 0.04, 7
_MANY_POINTS = 20_000
_LEGEND_LINES, MOST_IN_LEGEND = 17, 48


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
            # Below the bend, a tick would crowd the one at 0.
            first = math.ceil(math.log10(self.log_scale)) - (self.low > 0)
            tens = 10.0 ** (np.arange(19) + first)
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
        self.model, self._rows = result.model, local(result.rows)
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


def _set_up(axes: Any, view: View) -> None:
    is_solid = len(view.axes) == 3
    for letter, axis in zip("xyz", view.axes, strict=False):
        axes.set(**{f"{letter}label": f"{shortened(axis.name, 60)}\n{axis.drivers}".strip()})
        if axis.drivers:
            getattr(axes, f"{letter}axis").label.set_fontsize("small")
        if axis.is_logged and not is_solid:
            getattr(axes, f"set_{letter}scale")("asinh", linear_width=axis.log_scale)
            ticks = axis.round_values()
            getattr(axes, f"set_{letter}ticks")(ticks, [f"{tick:,.10g}" for tick in ticks])
            getattr(axes, f"set_{letter}ticks")([], minor=True)
    if is_solid:
        axes.set_box_aspect(None, zoom=0.88)
    if view.is_strip:
        axes.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    if view.aspect:
        axes.set_aspect(view.aspect, adjustable="datalim")


def _visible(points: Floats) -> Ints:
    """Of many points, one for each tiny cell of the picture: the rest would lie hidden under it.

    Unlike a random sample, this keeps every outlier.
    """
    if len(points) <= _MANY_POINTS:
        return np.arange(len(points))
    shown = np.random.default_rng(0).permutation(len(points))
    side = 400 if points.shape[1] == 2 else 70
    cells = np.zeros(len(shown), np.int64)
    for column in points.T:
        values = column[shown]
        cells = cells * side + (
            (values - values.min()) / (np.ptp(values) or 1) * (side - 1)
        ).astype(np.int64)
    holders = np.full(side ** points.shape[1], -1)
    holders[cells] = shown
    return holders[holders >= 0]


def _mark_edges(axes: Any, view: View, framed: Floats, far_rows: int) -> None:
    look = {"color": "0.4", "linestyle": ":", "linewidth": 1}
    label = f"{count(far_rows, 'row')} off the scale,\ndrawn at its edge"
    axes.plot(*np.empty((len(view.axes), 0)), label=label, **look)
    lines = (axes.axvline, axes.axhline) if len(view.axes) == 2 else ()
    for line, axis, values in zip(lines, view.axes, framed.T, strict=False):
        for edge in axis.edges_passed(values):
            line(edge, **look)


def legend_labels(result: Result) -> list[str]:
    sizes, titles = result.sizes, result.model.titles
    return [f"{shortened(title)} (n = {size:,})" for title, size in zip(titles, sizes, strict=True)]


def draw_clusters(
    axes: Any, view: View, result: Result, styles: Ints | None = None, faint: bool = False
) -> bool:
    """Rows and centres. Returns whether the rows are shaded by membership.

    `styles` gives each cluster another's colour, to match a second plot.
    """
    _set_up(axes, view)
    labels, points, k = result.labels[view.positions], view.points, result.model.k
    if view.is_strip:  # the view may be another fit's
        points = points + np.outer(labels - view.labels, (0, 1))
    framed = view.framed(points)
    points, is_far = framed, (framed != points).any(axis=1)
    shown = _visible(view.stretched(points))
    strengths = None if faint else result.strengths()
    size = float(np.clip(300 / np.sqrt(len(points) or 1), 2.5, 45))
    common = {"s": size, "linewidths": 0, "rasterized": len(shown) > 5000}
    if points.shape[1] == 3:
        common["depthshade"] = False
    shown = shown[labels[shown].argsort(kind="stable")]
    groups = np.split(shown, labels[shown].searchsorted(np.arange(k)))
    nowhere, sizes = np.empty((points.shape[1], 0)), np.bincount(labels + 1, minlength=k + 1)
    for j, (members, label) in enumerate(zip(groups[1:], legend_labels(result), strict=True)):
        style = j if styles is None else int(styles[j])
        depths = np.full(len(members), 0.2 if faint else 1.0)
        depths = depths if strengths is None else strengths[view.positions[members]]
        # A handful of rows must not vanish among a million.
        look = common | {"s": max(size, 12 * (sizes[j + 1] < 50 < len(points) / 20))}
        axes.scatter(*points[members].T, c=shaded(style, depths), marker=marker(style), **look)
        axes.plot(*nowhere, marker(style), color=colour(style), markeredgewidth=0, label=label)
    if len(groups[0]):
        axes.scatter(*points[groups[0]].T, color="0.6", marker="X", **common)
        label = f"none (n = {np.count_nonzero(result.IDX == 0):,})"
        axes.plot(*nowhere, "X", color="0.6", markeredgewidth=0, label=label)
    if is_far.any():
        _mark_edges(axes, view, points, int(is_far.sum()))
    centres = view.framed(view.of_centres(result.model.centres))
    is_few = k <= MOST_IN_LEGEND
    size = 12 if is_few else 4
    axes.plot(*centres.T, "o", mfc="white", mec="black", ms=size, label="centre", zorder=4)
    for j, centre in enumerate(centres if is_few else []):
        if np.isfinite(centre).all():
            axes.text(
                *centre, str(j + 1), ha="center", va="center_baseline", fontsize=7.5, zorder=5
            )
    return strengths is not None


def legend_width(result: Result) -> float:
    """In inches, so that a long legend widens the figure rather than narrowing the plot."""
    if result.model.k > MOST_IN_LEGEND:
        return 0.0
    longest = max(map(len, legend_labels(result)))
    return (0.5 + 0.075 * longest) * -(-(result.model.k + 3) // _LEGEND_LINES)


def add_legend(axes: Any, below: bool = False) -> None:
    handles, labels = axes.get_legend_handles_labels()
    if len(labels) > MOST_IN_LEGEND + 4:
        return
    columns, corner = -(-len(labels) // _LEGEND_LINES), (1.0 + 0.1 * (axes.name == "3d"), 1.0)
    place = (
        {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": 3}
        if below
        else {
            "loc": "upper left",
            "bbox_to_anchor": corner,
            "ncols": columns,
            "title": "Cluster",
        }
    )
    axes.legend(handles, labels, alignment="left", handletextpad=0.3, columnspacing=0.8, **place)


def add_shade_key(axes: Any, c: int, is_alone: bool = False) -> None:
    """At the foot of the legend's side, unless it has that side alone."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    if c > 1:
        greys = LinearSegmentedColormap.from_list("shade", [str(1 - 0.75 * PALEST), "0.25"])
        left = 1.06 + 0.1 * (axes.name == "3d")
        place = axes.inset_axes((left, 0, 0.03, 0.3) if is_alone else (left, -0.03, 0.2, 0.025))
        key = ScalarMappable(Normalize(1 / c, 1), greys)
        way = "vertical" if is_alone else "horizontal"
        bar = axes.figure.colorbar(key, place, orientation=way, ticks=[1 / c, 1], format="%.2g")
        bar.set_label("Membership", fontsize="small", labelpad=0)
        place.tick_params(labelsize="small")
