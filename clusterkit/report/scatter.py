"""Drawing the rows of a view, with their legend."""

from typing import Any

import numpy as np

from clusterkit.evaluate.result import Result
from clusterkit.report.figures import PALEST, colour, marker, shaded
from clusterkit.report.view import View, shortened
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.words import count

_MANY_POINTS = 20_000
_LEGEND_LINES, MOST_IN_LEGEND = 17, 48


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
