"""Each centre across the columns, with the rows behind it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from clusterkit.data.preparation import Standardize, StandardizeRows
from clusterkit.data.rows import local
from clusterkit.methods.base_result import Result
from clusterkit.report.figures import Panel, Plot, colour, marker, shaded
from clusterkit.report.scatter import add_legend, add_shade_key, legend_labels, legend_width
from clusterkit.report.view import shortened, spread, telling_columns, working_cells

_MOST_LINES, _MOST_CELLS = 3000, 300_000
_ENDS = 0.02, 0.98
_MOST_TICKS, _MOST_PANELS = 30, 30


def profiles(result: Result, columns: Sequence[int]) -> Plot:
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
        rows = local(result.rows, "a plot")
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
