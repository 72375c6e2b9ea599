"""Clusters as a picture, before any format stores it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clusterkit.pictures.picture import Picture, full_scale
from clusterkit.support.arrays import Floats, Ints


@dataclass
class Canvas:
    """What is known of an output before the fit, which is enough to tell if a format holds it."""

    source: Picture
    as_numbers: bool  # whether a pixel holds its cluster's number, or else its colour
    clusters: int

    @property
    def kind(self) -> np.dtype[Any]:
        return np.min_scalar_type(self.clusters) if self.as_numbers else self.source.values.dtype

    @property
    def bands(self) -> int:
        return 1 if self.as_numbers else self.source.bands

    def painted(self, labels: Ints, colours: Floats) -> Painting:
        source = self.source
        if self.as_numbers:
            numbers = np.arange(self.clusters + 1, dtype=self.kind)[:, None]
            plain = Picture(labels[..., None], dpi=source.dpi, georeference=source.georeference)
            return Painting(labels, numbers, plain, as_numbers=True)
        return Painting(labels, palette(colours, self.kind), source, as_numbers=False)


@dataclass
class Painting:
    labels: Ints
    palette: NDArray[Any]  # the samples of a pixel with no cluster, then those of each cluster
    like: Picture  # whose alpha, place and other tags it takes
    as_numbers: bool

    @property
    def has_gaps(self) -> bool:
        """Whether some pixels must be marked as having no cluster. Among numbers, 0 says so."""
        return not (self.as_numbers or self.labels.all())

    def free_value(self) -> Any:
        """A value that no cluster has in any band, to stand for no data; None if all are taken.

        The source's own mark comes first."""
        kind, taken = self.palette.dtype, set(self.palette[1:].ravel().tolist())
        if kind.kind == "f":
            spare: Any = [np.nan]
        else:
            ends = np.iinfo(kind)
            spare = [ends.min, *range(ends.max, max(ends.min, ends.max - len(taken) - 1), -1)]
        return next((kind.type(v) for v in (*self.like.marks, *spare) if v not in taken), None)

    def samples(self, gap: Any = 0) -> NDArray[Any]:
        """(rows, columns, bands), with any pages in front. `gap` is for pixels with no cluster."""
        colours = self.palette.copy()
        colours[0] = gap
        return np.asarray(colours[np.ascontiguousarray(_pages_first(self.labels))])

    def with_alpha(self) -> NDArray[Any]:
        """`samples` and one more band, which is the source's alpha where there is a cluster."""
        kind = self.palette.dtype
        alpha = kind.type(full_scale(kind)) if self.like.alpha is None else self.like.alpha
        alpha = _pages_first(np.where(self.labels > 0, alpha, 0))
        return np.concatenate([self.samples(), alpha[..., None]], axis=-1)


def _pages_first(plane: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(plane, 2, 0) if plane.ndim == 3 else plane


def palette(centres: Floats, kind: np.dtype[Any]) -> NDArray[Any]:
    """The value for a pixel with no cluster, then each centre's, as pixels of this kind."""
    colours = np.vstack([np.full(centres.shape[1], np.nan), centres])
    if kind.kind == "f":
        return np.asarray(colours.clip(np.finfo(kind).min, np.finfo(kind).max).astype(kind))
    # The largest 64-bit integer rounds up as a double, to a value that would wrap round.
    most = np.ceil(np.nextafter(float(np.iinfo(kind).max), 0))
    return np.asarray(np.nan_to_num(colours).round().clip(np.iinfo(kind).min, most).astype(kind))
