"""The page's picture of the rows, as places from 0 to 100 across and down.

The browser draws it, so it fits any width, and Matplotlib's second of loading is spared.
"""

import math
from dataclasses import dataclass

import numpy as np

from clusterkit.evaluate.result import Result
from clusterkit.report.figures import shaded
from clusterkit.report.view import Axis, View
from clusterkit.support.arrays import Floats

_MOST_POINTS, _SHADES, _MARGIN = 6000, 5, 0.07
_GREY = "#999999"


@dataclass
class Scale:
    axis: Axis
    ticks: list[tuple[float, str]]
    edges: list[float]  # beyond which the rows are not to scale


@dataclass
class Chart:
    x: Scale
    y: Scale
    dots: list[tuple[str, str]]  # a colour, and an SVG path with a dot for each row
    dot_size: float
    centres: list[tuple[int, float, float]]
    shape: float  # width over height
    drawn: int
    off_scale: int
    is_sample: bool
    is_shaded: bool


def css_colour(rgb: Floats) -> str:
    return "#" + bytes((255 * rgb).round().astype(np.uint8)).hex()


def plain_number(value: float, largest: float, digits: int) -> str:
    """With separators only beside numbers of five digits, so that a year stays a year."""
    return f"{value + 0.0:{',' if largest >= 10_000 else ''}.{digits}g}"


def chart_of(result: Result) -> Chart:
    view, strengths = View(result, most=_MOST_POINTS), result.strengths()
    (x, y), points = view.axes, view.framed(view.points)

    def placed(points: Floats) -> Floats:
        return np.column_stack([_along(x, points[:, 0]), 100 - _along(y, points[:, 1])])

    depths = np.ones(len(points)) if strengths is None else strengths[view.positions]
    shades = (np.nan_to_num(depths) * (_SHADES - 1)).round().astype(int)
    marks: dict[tuple[int, int], list[str]] = {}
    for shade, label, (across, down) in zip(
        shades.tolist(), view.labels.tolist(), placed(points).tolist(), strict=True
    ):
        marks.setdefault((shade, label), []).append(f"M{across:.1f} {down:.1f}h0")
    dots = [
        (
            _GREY if label < 0 else css_colour(shaded(label, np.array([shade / (_SHADES - 1)]))[0]),
            "".join(marks[shade, label]),
        )
        for shade, label in sorted(marks)
    ]
    centres = placed(view.framed(view.centres)).tolist()
    shape = 1.5
    if view.aspect and x.high > x.low:
        shape = float(np.clip((x.high - x.low) / (y.high - y.low) / view.aspect, 0.7, 2.5))
    return Chart(
        _scale(x, points[:, 0]),
        _scale(y, points[:, 1], is_whole=view.is_strip),
        dots,
        float(np.clip(45 / (len(points) or 1) ** 0.33, 3, 9)),
        [
            (j, across, down)
            for j, (across, down) in enumerate(centres)
            if math.isfinite(across + down)
        ],
        shape,
        len(points),
        int((points != view.points).any(axis=1).sum()),
        view.is_sample,
        strengths is not None,
    )


def _along(axis: Axis, values: Floats) -> Floats:
    low, high = axis.stretched(axis.widened(_MARGIN))
    return 50 + 100 * (axis.stretched(values) - float(low + high) / 2) / float(high - low or 1)


def _scale(axis: Axis, values: Floats, is_whole: bool = False) -> Scale:
    ticks = axis.round_values(is_whole)
    labels = [plain_number(tick, abs(ticks).max(), 10) for tick in ticks]
    if max(map(len, labels)) > 9 and len({*(short := [f"{t:.3g}" for t in ticks])}) == len(ticks):
        labels = short
    edges = _along(axis, axis.edges_passed(values)).tolist()
    return Scale(axis, list(zip(_along(axis, ticks).tolist(), labels, strict=True)), edges)
