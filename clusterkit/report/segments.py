"""A segmented picture in words, and beside the original."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.methods.model import Model
from clusterkit.pictures.picture import Picture, palette
from clusterkit.pictures.segmentation import pixel_counts
from clusterkit.report.content import LINE_WIDTH, MOST_CLUSTERS, Content, Grid
from clusterkit.report.figures import Panel, Plot, colour
from clusterkit.support.arrays import Floats, Ints
from clusterkit.vocabulary import count, listing, printable

_MOST_IN_LEGEND, _MOST_BANDS, _SHOWN_SIDE = 20, 12, 1400


def picture_report(picture: Picture) -> Content:
    rows, columns, *pages = picture.shape
    size = f"{columns:,} by {rows:,} pixels" + "".join(f" on {count:,} pages" for count in pages)
    kind = f"{picture.depth} {'colour' if picture.is_rgb else 'grey'}"
    kind = kind if _has_colours(picture) else f"{picture.bands:,} bands of {picture.depth}"
    others = ", with alpha" * (picture.alpha is not None)
    others += ", georeferenced" * bool(picture.georeference)
    yield f"{picture.name}: {size}, {kind}{others}"
    hidden = 0 if picture.shown is None else picture.shown.size - np.count_nonzero(picture.shown)
    clear = 0 if picture.alpha is None else np.count_nonzero(picture.alpha <= 0)
    parts = [count(int(clear), "clear pixel")] * bool(clear)
    parts += [f"{count(int(hidden - clear), 'pixel')} with no data"] * bool(hidden - clear)
    if parts:
        yield f"Left out: {' and '.join(parts)}"


def _has_colours(picture: Picture) -> bool:
    """Whether a screen can show all that a pixel holds."""
    return picture.bands == (3 if picture.is_rgb else 1)


@dataclass
class Segments:
    picture: Picture
    labels: Ints
    model: Model
    colours: Floats  # of each cluster, in the picture's own units

    @cached_property
    def _sizes(self) -> Ints:
        return pixel_counts(self.labels, self.model.k)[1:]

    def report(self) -> Content:
        model, sizes, picture = self.model, self._sizes, self.picture
        is_cut = model.k > MOST_CLUSTERS
        order = np.argsort(-sizes, kind="stable")[:MOST_CLUSTERS] if is_cut else np.arange(model.k)
        titles, total = model.titles, max(1, sizes.sum())
        header = ["cluster", "pixels", "share"]
        rows = [[titles[j], f"{sizes[j]:,}", f"{sizes[j] / total:.1%}"] for j in order]
        if _has_colours(picture):
            header.append("colour")
            codes = (255 * self._for_screen(self.colours[order])).round().astype(np.uint8)
            rows = [[*row, f"#{rgb.tobytes().hex()}"] for row, rgb in zip(rows, codes, strict=True)]
        samples = palette(self.colours[order, :_MOST_BANDS], picture.values.dtype)[1:]
        style = ".5g" if samples.dtype.kind == "f" else "d"
        cells = [[format(value, style) for value in row] for row in samples.tolist()]

        def grid(bands: int) -> Grid:
            lines = [row + more[:bands] for row, more in zip(rows, cells, strict=True)]
            return Grid(header + model.columns[:bands], lines)

        shown = samples.shape[1]
        while shown > 3 and grid(shown).width > LINE_WIDTH:
            shown -= 1
        yield grid(shown)
        if is_cut:
            yield f"(the largest {MOST_CLUSTERS} of {model.k:,} clusters)"
        if shown < picture.bands:
            yield f"(the first {shown} of {picture.bands:,} bands)"
        in_view = self.labels.size if picture.shown is None else np.count_nonzero(picture.shown)
        if unassigned := int(in_view - sizes.sum()):
            yield f"No cluster: {count(unassigned, 'pixel')}"

    @cached_property
    def _range(self) -> tuple[float, float]:
        """Deeper pictures are stretched to their range, since few fill theirs."""
        whole, shown = self.picture.values, self.picture.shown
        if whole.dtype == np.uint8:
            return 0, 255
        whole = whole if shown is None else whole[shown]
        return float(whole.min()), float(whole.max())

    def _for_screen(self, values: NDArray[Any]) -> Floats:
        """Grey or colour as RGB from 0 to 1."""
        shares = _shares(values, *self._range)
        shares = 1 - shares if self.picture.is_negative else shares
        return np.broadcast_to(shares, (*values.shape[:-1], 3))

    def plot(self, title: str) -> Plot:
        """Of a volume, the middle page."""
        from matplotlib.patches import Patch

        picture, model, sizes = self.picture, self.model, self._sizes
        step, pages = 1 + max(picture.shape[:2]) // _SHOWN_SIDE, picture.shape[2:]
        view = (slice(None, None, step),) * 2 + tuple(count // 2 for count in pages)
        labels = self.labels[view]
        is_shown = np.ones(labels.shape, bool) if picture.shown is None else picture.shown[view]
        caption = printable(os.path.basename(picture.name))
        caption += "".join(f", page {count // 2 + 1} of {count}" for count in pages)
        if _has_colours(picture):
            pixels, colours = self._for_screen(picture.values[view]), self._for_screen(self.colours)
        else:
            bands = _bands_to_show(picture)
            pixels = _false_colours(picture.values[view][..., bands], is_shown)
            colours = _told_apart(model.k)
            caption += f", bands {listing([band + 1 for band in bands])} as RGB"

        def show(axes: Any, pixels: Floats, opacity: Any, caption: str) -> None:
            axes.imshow(np.dstack([pixels, opacity]), interpolation="antialiased")
            axes.set_title(caption)
            axes.set_axis_off()

        def original(axes: Any) -> None:
            show(axes, pixels, is_shown, caption)

        def segments(axes: Any) -> None:
            show(axes, np.vstack([colours[:1], colours])[labels], labels > 0, title)
            if model.k <= _MOST_IN_LEGEND:
                shares = sizes / (sizes.sum() or 1)
                keys = [
                    Patch(fc=colour, ec="0.4", label=f"{printable(name)} ({share:.1%})")
                    for name, colour, share in zip(model.titles, colours, shares, strict=True)
                ]
                axes.legend(handles=keys, loc="center left", bbox_to_anchor=(1, 0.5))

        height = float(np.clip(5 * picture.shape[0] / picture.shape[1] + 0.5, 4.2, 8))
        return Plot([Panel(original, (1, 2, 1)), Panel(segments, (1, 2, 2))], (11.5, height))


def _shares(values: NDArray[Any], low: Any, high: Any) -> Floats:
    with np.errstate(over="ignore"):  # a mark for no data may be the largest double
        shares = (values.astype(np.float64) - low) / np.where(high > low, high - low, 1)
    return np.asarray(np.nan_to_num(shares).clip(0, 1))


def _bands_to_show(picture: Picture) -> list[int]:
    """Neighbours in a spectrum look alike, so three are taken from across it."""
    if picture.is_rgb or picture.bands <= 3:
        return [0, 1, 2 % picture.bands]
    return [picture.bands * sixths // 6 for sixths in (5, 3, 1)]


def _false_colours(values: NDArray[Any], is_shown: NDArray[Any]) -> Floats:
    """Each band is stretched by itself, and not by its few brightest or darkest pixels."""
    shown = values[is_shown].astype(np.float64)
    return _shares(values, *(np.percentile(shown, [1, 99], axis=0) if len(shown) else (0, 1)))


def _told_apart(k: int) -> Floats:
    """The colours of other plots while those differ, or else steps along a rainbow."""
    from matplotlib import colormaps

    usual = np.array([colour(cluster) for cluster in range(k)])
    if len(np.unique(usual, axis=0)) == k:
        return usual
    return np.asarray(colormaps["turbo"](np.linspace(0, 1, k))[:, :3])
