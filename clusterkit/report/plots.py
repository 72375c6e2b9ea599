"""The plots of results, evaluations and comparisons. The commands and the library share them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterkit import options, places
from clusterkit.data.input import Input
from clusterkit.data.preparation import Standardize, StandardizeRows
from clusterkit.data.rows import Rows, local
from clusterkit.errors import OptionError
from clusterkit.evaluate.criteria import of_labels
from clusterkit.evaluate.disclosure import Disclosure
from clusterkit.evaluate.result import Result
from clusterkit.io.columns import Finder
from clusterkit.options import Selection
from clusterkit.report.figures import Panel, Plot, colour, marker, shaded
from clusterkit.report.scatter import (
    View,
    add_legend,
    add_shade_key,
    draw_clusters,
    legend_labels,
    legend_width,
    shortened,
    spread,
    telling_columns,
    working_cells,
)
from clusterkit.vocabulary import count

if TYPE_CHECKING:
    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.comparison import Contest

_SILHOUETTE_BARS = 2000
_MOST_TICKS = 30
_MOST_LINES, _MOST_CELLS = 3000, 300_000
_ENDS = 0.02, 0.98
_MOST_PANELS = 30


def result_plot(disclosure: Disclosure, kind: str, columns: Selection | None) -> Plot:
    kind = options.choice(kind, tuple(_KINDS), "--plot-kind")
    check_rows(disclosure.result.rows, kind)
    return _KINDS[kind](disclosure.result, _named(disclosure, columns, kind))


def evaluation_plot(evaluation: Evaluation, kind: str | None = None) -> Plot:
    """Each criterion and then the elbow, or only the one that `kind` names."""
    curves = {**evaluation.criteria, "elbow": evaluation.totals}
    names = list(curves) if kind is None else [options.choice(kind, tuple(curves), "kind")]

    def draw(name: str, axes: Any) -> None:
        values, is_names = curves[name], "-" in name and "partition" not in name
        label = name.title() if is_names else name.replace("-", " ").capitalize()
        if name == "elbow":
            axes.set_title(label)
            label = "Total" if evaluation.method == "kmeans" else "Objective"
        axes.set(xlabel="Number of clusters", ylabel=label)
        errors = evaluation.gap_errors if name == "gap" else None
        axes.errorbar(
            evaluation.k, values, errors, fmt="o-", color=colour(0), markersize=4, capsize=2
        )
        axes.set_xlim(evaluation.k[0] - 0.5, evaluation.k[-1] + 0.5)
        _whole_ticks(axes)
        if choice := evaluation.choices.get(name):
            chosen = values[evaluation.k == choice][0]
            axes.plot(choice, chosen, "o", color=colour(5), ms=12, mfc="none", mew=1.8)
            axes.set_title(f"Picks {choice}")
        axes.margins(y=0.1)

    across = 3 if len(names) > 4 else min(2, len(names))
    down = -(-len(names) // across)
    panels = [Panel(partial(draw, name), (down, across, at)) for at, name in enumerate(names, 1)]
    return Plot(panels, (3.9 * across, 3.2 * down))


def comparison_plot(contests: Sequence[Contest], columns: Selection | None) -> Plot:
    """Both methods' clusters at the last k, and their times at each."""
    last, counts = contests[-1], [contest.k for contest in contests]
    disclosure = Disclosure(last.kmeans)
    view = View(disclosure.result, _named(disclosure, columns, "clusters"))

    def draw_times(axes: Any) -> None:
        axes.set(xlabel="Number of clusters", ylabel="Elapsed time (ms)", title="Time")
        replicates = len(last.kmeans.replicates)
        names = f"k-means ({count(replicates, 'replicate')})", "Fuzzy c-means"
        for side, (name, line) in enumerate(zip(names, ("o-", "s--"), strict=True)):
            times = [1000 * contest.seconds[side] for contest in contests]
            axes.plot(counts, times, line, color=("black", "0.5")[side], label=name)
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
        axes.set_xlim(counts[0] - 0.5, counts[-1] + 0.5)
        _whole_ticks(axes)
        add_legend(axes, below=True)

    hard = partial(_draw_fit, view, last.kmeans, below=True)
    soft = partial(_draw_fit, view, last.fcm, styles=last.between.matches, below=True)
    is_solid = len(view.axes) == 3
    panels = [Panel(hard, (1, 3, 1), is_solid), Panel(soft, (1, 3, 2), is_solid)]
    return Plot([*panels, Panel(draw_times, (1, 3, 3))], (14, 5.2 + 0.07 * min(last.k, 48)))


def plotted_columns(
    selection: Selection | None, kind: str, source: Input, table: str, names: Sequence[str]
) -> list[int]:
    """Places among the clustered columns; a category or a list stands for all of its own.

    Positions in `selection` count along `names`.
    """
    if selection is None:
        return []
    schema, owners = source.schema, source.schema.owners(source.header)
    names, columns = list(dict.fromkeys([*names, *schema.names, *owners])), []
    for position in Finder(table, names).select(selection, "--plot-columns"):
        name = names[position]
        own = [j for j, pair in enumerate(zip(schema.names, owners, strict=True)) if name in pair]
        if not own:
            raise OptionError(f'--plot-columns: "{name}" is not one of the columns clustered on')
        columns += own
    if len(columns) > 3 and kind != "profiles":
        raise OptionError(f"--plot-columns takes up to three columns, not {len(columns)}")
    return columns


def check_rows(rows: Rows, kind: str) -> None:
    places.refuse(rows.place, "--plot", f"--plot-kind {kind}")


def _named(disclosure: Disclosure, columns: Selection | None, kind: str) -> list[int]:
    schema = disclosure.own_schema
    source = replace(disclosure.result.source, schema=schema)
    return plotted_columns(columns, kind, source, "the fit", schema.names)


def _whole_ticks(axes: Any) -> None:
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _draw_fit(
    view: View, result: Result, axes: Any, styles: Any = None, below: bool = False
) -> None:
    is_shaded = draw_clusters(axes, view, result, styles)
    axes.set_title(result.title)
    add_legend(axes, below)
    if is_shaded:
        add_shade_key(axes, result.model.k, below)


def _clusters(result: Result, columns: Sequence[int]) -> Plot:
    view = View(result, columns)
    panel = Panel(partial(_draw_fit, view, result), is_solid=len(columns) == 3)
    return Plot([panel], (6.2 + legend_width(result), 5.2))


def _path(result: Result, columns: Sequence[int]) -> Plot:
    view, path = View(result, columns), result.origin.course(result.source, result.objective)

    def draw_tracks(axes: Any) -> None:
        draw_clusters(axes, view, result, faint=True)
        # The last point differs from the run's own if --refine went on from there.
        steps = [view.of_centres(centres) for centres in (*path.centres, result.model.centres)]
        for j, track in enumerate(view.framed(np.stack(steps, axis=1))):
            axes.plot(*track.T, ".-", color=0.8 * colour(j), linewidth=1.4, markersize=4, zorder=3)
            axes.plot(*track[:1].T, "x", color="black", zorder=3, label=None if j else "start")
        axes.set_title(result.title)
        add_legend(axes)

    def draw_objective(axes: Any) -> None:
        iterations = np.arange(len(path.objectives)) + 1
        axes.plot(iterations, path.objectives, "o-", color=colour(0), markersize=3)
        axes.set(xlabel="Iteration", ylabel="Objective")
        _whole_ticks(axes)

    panels = [Panel(draw_tracks, (1, 2, 2), len(columns) == 3), Panel(draw_objective, (1, 2, 1))]
    return Plot(panels, (10.4 + legend_width(result), 5))


def _silhouettes(result: Result, columns: Sequence[int]) -> Plot:
    labels, k, values = result.labels, result.model.k, result.silhouettes
    if values is None:
        data = result.working()
        values = of_labels(data, np.where(labels < 0, np.nan, labels), data.distance.name)
    is_scored = (labels >= 0) & ~np.isnan(values)
    n = max(1, int(is_scored.sum()))

    def draw(axes: Any) -> None:
        is_squared = result.model.preparation.distance.name == "sqeuclidean"
        label = "Silhouette value" + " (squared distances)" * is_squared
        axes.set(xlabel=label, ylabel="Cluster", title=result.title)
        top, middles = 0.0, []
        for j in range(k):
            ranked = np.sort(values[is_scored & (labels == j)])[::-1]
            if len(ranked):
                bars = min(len(ranked), 2 + _SILHOUETTE_BARS * len(ranked) // n)
                edges = np.linspace(top, top + len(ranked), bars + 1)
                heights = ranked[np.linspace(0, len(ranked) - 1, bars).round().astype(int)]
                axes.stairs(heights, edges, orientation="horizontal", fill=True, color=colour(j))
            middles.append(top + len(ranked) / 2)
            top += len(ranked) + 0.1 * n / k
        step = 1 + (k - 1) // _MOST_TICKS
        axes.set_yticks(middles[::step], legend_labels(result)[::step])
        axes.set(ylim=(top, -0.1 * n / k), xlim=(None, 1))
        if is_scored.any():
            mean = values[is_scored].mean()
            axes.axvline(mean, color="black", linestyle="--", linewidth=1, label=f"mean {mean:.3f}")
            axes.legend(loc="upper left", bbox_to_anchor=(1.0, 1.0))

    return Plot([Panel(draw)], (7.6, max(5, 0.25 * min(k, _MOST_TICKS))))


def _profiles(result: Result, columns: Sequence[int]) -> Plot:
    """All the clusters together, then each alone."""
    lines, k = _Lines(result, columns), result.model.k
    across = min(k, 3 if k <= 9 and k != 4 else 4 if k <= 16 else 5)
    down = -(-k // across) if 1 < k <= _MOST_PANELS else 0
    panels = [Panel(lines.draw_all, (2 + down, across, (1, 2 * across)))]
    for j in range(k if down else 0):
        draw = partial(lines.draw_one, j, j + across >= k, across)
        panels.append(Panel(draw, (2 + down, across, 2 * across + j + 1)))
    width = max(6.5, 2.2 * across * bool(down)) + legend_width(result)
    return Plot(panels, (width, 4.8 + 1.9 * down))


class _Lines:
    """In the units that the fit compared, so in z-scores if it was standardized."""

    def __init__(self, result: Result, columns: Sequence[int]) -> None:
        model, preparation = result.model, result.model.preparation
        self.result, self.titles = result, legend_labels(result)
        rows = local(result.rows)
        usual = telling_columns(result, _MOST_TICKS) if rows.is_sparse else range(rows.p)
        shown, scale = list(columns or usual), preparation.scale
        if scale.origin is not None:
            scale = replace(scale, origin=scale.origin[shown])
        self.names = [shortened(model.columns[j]) for j in shown]
        self.centres = scale.undo(model.working_centres[:, shown])
        is_scored = preparation.step(Standardize) or preparation.step(StandardizeRows)
        units = ["z-score"] * bool(is_scored) + ["after --log"] * bool(model.logged)
        self.label = "Centre" + f" ({', '.join(units)})" * bool(units)
        labels, strengths = result.labels, result.strengths()
        each = max(1, min(_MOST_LINES, _MOST_CELLS // len(usual)) // model.k)
        self.is_shaded, self.rows, self.depths = strengths is not None, [], []
        for j in range(model.k):
            members = spread(np.flatnonzero(labels == j), min(each, 400))
            depths = np.full(len(members), 0.45) if strengths is None else strengths[members]
            order = depths.argsort(kind="stable")  # the firmest members lie on top
            self.rows.append(scale.undo(working_cells(result, rows, members[order], shown)))
            self.depths.append(depths[order])
        # Each column's outliers may run off the scale, but never a centre.
        drawn = np.vstack([*self.rows, self.centres])
        ends = np.quantile(np.where(np.isnan(drawn), np.nanmean(self.centres, 0), drawn), _ENDS, 0)
        low = min(np.min(ends), np.nanmin(self.centres))
        high = max(np.max(ends), np.nanmax(self.centres))
        rim = 0.12 * (high - low) or 1
        self.limits = low - rim, high + rim

    def _draw_rows(self, axes: Any, j: int, alpha: float) -> None:
        from matplotlib.collections import LineCollection

        rows = self.rows[j]
        places = np.arange(rows.shape[1]) if rows.shape[1] > 1 else np.array([-0.1, 0.1])
        segments = np.stack(np.broadcast_arrays(places, rows), axis=2)
        colours = shaded(j, self.depths[j])
        behind = LineCollection(list(segments), colors=colours, linewidths=0.6, alpha=alpha)
        behind.set(rasterized=sum(each.size for each in self.rows) > 5000, zorder=1)
        axes.add_collection(behind)

    def _name_columns(self, axes: Any, most: int, room: int, **font: Any) -> None:
        ticks = range(0, len(self.names), 1 + (len(self.names) - 1) // most)
        names = [self.names[tick] for tick in ticks]
        if len(names) * max(map(len, names)) > room:
            font |= {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(ticks, names, **font)
        axes.set_ylim(self.limits)

    def draw_all(self, axes: Any) -> None:
        from matplotlib.patheffects import withStroke

        axes.set(ylabel=self.label, title=self.result.title)
        size = 5 if len(self.names) <= _MOST_TICKS else 0
        halo = [withStroke(linewidth=3.6, foreground="white")]
        for j, (centre, title) in enumerate(zip(self.centres, self.titles, strict=True)):
            self._draw_rows(axes, j, 0.3)
            look = {"marker": marker(j), "ms": size, "color": colour(j), "path_effects": halo}
            axes.plot(centre, linewidth=2, label=title, **look)
        self._name_columns(axes, _MOST_TICKS, 60)
        add_legend(axes)
        if self.is_shaded:
            add_shade_key(axes, len(self.centres))

    def draw_one(self, j: int, is_lowest: bool, across: int, axes: Any) -> None:
        self._draw_rows(axes, j, 0.7)
        axes.plot(self.centres[j], color="black", linewidth=1.5)
        axes.set_title(self.titles[j], fontsize="small")
        self._name_columns(axes, 10, 24, fontsize="x-small")
        axes.tick_params(labelbottom=is_lowest, labelleft=j % across == 0)


_KINDS: dict[str, Callable[[Result, Sequence[int]], Plot]] = {
    "clusters": _clusters,
    "silhouette": _silhouettes,
    "profiles": _profiles,
    "path": _path,
}
