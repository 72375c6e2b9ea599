"""What all plots share: their panels, the file, the style, each cluster's colour and marker."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterkit.errors import ClusterkitWarning, OptionError, warn
from clusterkit.io.destination import Destination
from clusterkit.support.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart,
# then three of Paul Tol's. The markers tell clusters apart without colour.
_PALETTE = "0072B2 E69F00 009E73 CC79A7 56B4E9 D55E00 F0E442 333333 882255 999933 332288"
_RGB = np.array(list(bytes.fromhex(_PALETTE))).reshape(-1, 3) / 255
PALEST = 0.12
_MARKERS = "osD^vP"
# For scripts that Matplotlib's own font lacks, if they are installed.
_SPARE_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
_LITERAL: dict[Any, Any] = {"text.parse_math": False}  # a $ in a column's name is a dollar sign
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "clusterkit",
    "pdf.fonttype": 42,
}


def colour(cluster: int) -> Floats:
    return np.asarray(_RGB[cluster % len(_RGB)])


def shaded(cluster: int, strengths: Floats) -> Floats:
    """Its colour for each strength, from very pale at 0 to full at 1."""
    depths = PALEST + (1 - PALEST) * strengths
    return np.asarray((1 - depths[:, None] * (1 - colour(cluster))).clip(0, 1))


def marker(cluster: int) -> str:
    """Six markers against eleven colours give 66 different pairs."""
    return _MARKERS[cluster % len(_MARKERS)]


@dataclass
class Panel:
    draw: Callable[[Any], None]  # on a Matplotlib Axes
    place: tuple[int, int, int | tuple[int, int]] = (1, 1, 1)  # as for `add_subplot`
    is_solid: bool = False


@dataclass
class Plot:
    """What to draw, wherever it goes. The main panel comes first."""

    panels: list[Panel]
    size: tuple[float, float] = (7.6, 5.0)

    def fill(self, figure: Figure) -> Axes:
        depth: dict[str, Any] = {"projection": "3d", "computed_zorder": False}
        for panel in self.panels:
            down, across, at = panel.place
            panel.draw(figure.add_subplot(down, across, at, **(depth if panel.is_solid else {})))
        return figure.axes[0]

    def show(self, ax: Axes | Sequence[Axes] | None) -> Axes:
        """On a new pyplot figure, or as many panels as there are Axes, in the caller's style."""
        from matplotlib import rc_context
        from matplotlib.axes import Axes

        if ax is None:
            from matplotlib import pyplot

            # The first figure sets up a notebook's backend, which leaving a context would undo.
            figure = pyplot.figure(figsize=self.size, layout="constrained")
            with rc_context(_style()):
                return self.fill(figure)
        given: list[Axes] = np.ravel(np.array(ax, object)).tolist()
        if not given or not all(isinstance(axes, Axes) for axes in given):
            raise OptionError("ax must be a Matplotlib Axes, or one for each panel")
        for panel, axes in zip(self.panels, given, strict=False):
            if panel.is_solid != (axes.name == "3d"):
                raise OptionError('three columns, and only three, need projection="3d"')
            with rc_context(_LITERAL):
                panel.draw(axes)
        return given[0]


def _style() -> dict[Any, Any]:
    from matplotlib import font_manager

    installed = font_manager.get_font_names()
    fonts = ["DejaVu Sans", *(name for name in _SPARE_FONTS if name in installed)]
    return _STYLE | _LITERAL | {"font.family": fonts}


class PlotFile:
    """Where a plot goes. The name and the place are checked at once."""

    def __init__(self, path: str) -> None:
        if not path.lower().endswith((".png", ".svg", ".pdf")):
            raise OptionError(f"--plot writes .png, .svg or .pdf files, not {path}")
        self._destination = Destination(path)

    def write(self, plot: Plot) -> None:
        from matplotlib import style
        from matplotlib.figure import Figure

        with style.context(["default", _style()]):
            figure = Figure(figsize=plot.size, layout="constrained")
            plot.fill(figure)
            kind = self._destination.suffix[1:]
            # Without a date, the same run gives the same file.
            undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(kind)
            with self._destination.open() as sink, warnings.catch_warnings(record=True) as caught:
                figure.savefig(sink.file, format=kind, dpi=200, metadata=undated)
        if kind != "svg" and any("missing from font" in str(each.message) for each in caught):
            message = (
                "no installed font has all the characters in the plot; .svg keeps them as text"
            )
            warn(ClusterkitWarning(message))
