"""A picture or a volume, its distinct pixels, and clusters painted as one."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.data.input import Input, as_matrix, local_rows
from clusterkit.data.schema import Schema
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.io import arrow
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Floats, Ints, cuts
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import count

GREY, RGB = ["grey"], ["red", "green", "blue"]
_DEPTHS = {"uint8": "8-bit", "uint16": "16-bit", "int8": "signed 8-bit"}


@dataclass
class Picture:
    values: NDArray[Any]  # (rows, columns, bands), or (rows, columns, pages, bands)
    alpha: NDArray[Any] | None = None  # for each pixel, of the values' type; 0 is clear
    name: str = "the picture"
    is_rgb: bool = False  # whether the first three bands are red, green and blue
    is_negative: bool = False  # whether 0 is shown as white
    is_void: Flags | None = None  # the pixels that have no data, by a mask or a mark
    marks: tuple[Any, ...] = ()  # the values that stand for no data
    warnings: tuple[str, ...] = ()
    # To pass on. The last two are in the terms of the format that they were read from.
    dpi: tuple[float, float] | None = None
    icc_profile: bytes | None = None
    georeference: tuple[Any, ...] = ()
    band_metadata: bytes | None = None

    @classmethod
    def of_array(cls, image: Any, channels: bool) -> Picture:
        values = np.asarray(image)
        if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
            raise DataError(
                "a picture is numbers in (rows, columns) or (rows, columns, channels), "
                f"not {values.dtype} of shape {values.shape}"
            )
        values = values.view(np.uint8) if values.dtype == bool else values
        values = values if channels and values.ndim == 3 else values[..., None]
        mask = getattr(image, "mask", False) if isinstance(image, np.ndarray) else False
        is_void = np.reshape(mask, values.shape).any(axis=-1) if np.any(mask) else None
        return cls(values, is_rgb=values.shape[-1] == 3, is_void=is_void)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def bands(self) -> int:
        return int(self.values.shape[-1])

    @property
    def depth(self) -> str:
        return _DEPTHS.get(self.values.dtype.name, self.values.dtype.name)

    @property
    def schema(self) -> Schema:
        named = RGB if self.is_rgb else GREY if self.bands == 1 else []
        units = [_DEPTHS.get(self.values.dtype.name, "")] * self.bands
        return Schema(named + band_names(self.bands)[len(named) :], units)

    @cached_property
    def shown(self) -> Flags | None:
        """The pixels that are neither clear nor without data; None if that is all of them."""
        shown = np.True_ if self.alpha is None else self.alpha > 0
        if self.is_void is not None:
            shown = shown & ~self.is_void
        if self.values.dtype.kind == "f":
            shown = shown & np.isfinite(self.values).all(axis=-1)
        if not shown.any():
            raise DataError(f"every pixel of {self.name} is clear or has no data")
        return None if shown.all() else np.asarray(shown)

    def marked(self, marks: Sequence[Any]) -> Picture:
        """Without the pixels that have one of `marks` in every band."""
        if not marks:
            return self
        matches = np.zeros(self.values.shape, bool)
        for mark in marks:
            matches |= self.values == mark
            # The extreme float is a common mark, and is seldom written with all its digits.
            if mark.dtype.kind == "f" and abs(mark) > 0.999 * (most := np.finfo(mark.dtype).max):
                matches |= self.values == np.copysign(most, mark)
        is_void, warnings = np.asarray(matches.all(axis=-1)), self.warnings
        # Zero, and any value of a byte, is as likely to be a measurement.
        if self.bands > 1 and self.values.itemsize > 1 and all(marks):
            partly = int(np.count_nonzero(matches.any(axis=-1) & ~is_void))
            message = (
                f"{self.name}: the mark for no data is in only some bands of "
                f"{count(partly, 'pixel')}, where it is clustered as a value"
            )
            warnings += (message,) * bool(partly)
        is_void = is_void if self.is_void is None else is_void | self.is_void
        return replace(self, is_void=is_void, marks=(*self.marks, *marks), warnings=warnings)

    def without(self, na: Sequence[str]) -> Picture:
        """Likewise for marks as a user types them."""
        marks = [as_sample(text, self.values.dtype) for text in na]
        for text, mark in zip(na, marks, strict=True):
            if mark is None:
                raise OptionError(f"--na {text} is no value that {self.depth} pixels can have")
        return self.marked(marks)

    def spread(self, per_pixel: NDArray[Any]) -> NDArray[Any]:
        """A value for each pixel that is shown, column by column, in the picture's shape."""
        if self.shown is None:
            return per_pixel.reshape(self.shape, order="F")
        whole = np.zeros(self.shape[::-1], per_pixel.dtype)
        whole[self.shown.T] = per_pixel
        return whole.T

    def as_input(self, threads: int | None, workspace: Workspace) -> Input:
        """Each distinct pixel once, weighted by how often it occurs."""
        axes = (*range(len(self.shape))[::-1], -1)
        pixels = self.values.transpose(axes)  # column by column, as MATLAB's reshape takes them
        distinct, repeats = _distinct(pixels if self.shown is None else pixels[self.shown.T])
        counts = np.zeros(len(distinct))
        np.add.at(counts, repeats, 1.0)
        rows = local_rows(as_matrix(distinct, workspace), counts, threads, workspace)
        return Input(rows, self.schema, name=self.name, is_private=True, repeats=repeats)

    @contextmanager
    def naming_pixels(self, source: Input) -> Iterator[None]:
        """A faulty row of `source` inside the block is reported by a pixel that it stands for."""
        try:
            yield
        except RowError as error:
            is_faulty = self.spread(np.asarray(source.repeats == error.row))
            at = np.unravel_index(is_faulty.argmax(), self.shape)
            names = "row", "column", "page"
            place = ", ".join(f"{name} {i + 1}" for name, i in zip(names, at, strict=False))
            advice = "; --na 0 leaves it out" if error.remedy and not self.values[at].any() else ""
            raise DataError(f"{self.name}, the pixel at {place}: {error.cause}{advice}") from None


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


def stacked(pages: Sequence[Picture], name: str) -> Picture:
    """One picture, or a volume of several, with the tags of the first."""
    first = pages[0]
    if len(pages) == 1:
        return replace(first, name=name)
    if len({(page.values.shape, page.values.dtype, page.is_negative) for page in pages}) > 1:
        raise DataError(f"the pages of {name} differ in size or in kind, so they make no volume")

    def stack(planes: list[Any], usual: Any) -> Any:
        if all(plane is None for plane in planes):
            return None
        whole = np.full(first.shape, usual)
        return np.stack([whole if plane is None else plane for plane in planes], axis=2)

    kind = first.values.dtype
    return replace(
        first,
        name=name,
        values=np.stack([page.values for page in pages], axis=2),
        alpha=stack([page.alpha for page in pages], kind.type(full_scale(kind))),
        is_void=stack([page.is_void for page in pages], False),
        warnings=tuple(dict.fromkeys(message for page in pages for message in page.warnings)),
    )


def band_names(bands: int) -> list[str]:
    return [f"band{number}" for number in range(1, bands + 1)]


def check_size(pixels: int, bands: int) -> None:
    """For a reader to call with what the header says, before it decodes."""
    limits.enforce(pixels, limits.PIXELS, "pixels")
    limits.enforce(bands, limits.COLUMNS, "bands")
    limits.enforce(pixels * bands, limits.MATRIX_CELLS, "samples (pixels times bands)")


def as_sample(text: str, kind: np.dtype[Any]) -> Any:
    """The number as a sample of this type, or None if there is none such."""
    try:
        number = Decimal(text)  # a double would round the ends of 64-bit integers
        rough = float(number)
    except InvalidOperation, ValueError:
        return None
    if kind.kind == "f":
        with np.errstate(over="ignore"):
            sample = kind.type(rough)
        return None if np.isinf(sample) and math.isfinite(rough) else sample
    fits = math.isfinite(rough) and np.iinfo(kind).min <= number <= np.iinfo(kind).max
    return kind.type(int(number)) if fits and number == int(number) else None


def full_scale(kind: np.dtype[Any]) -> float:
    """The value of white, and of an opaque alpha."""
    return 1.0 if kind.kind == "f" else int(np.iinfo(kind).max)


def looked_up(table: NDArray[Any], places: Ints) -> NDArray[Any]:
    found = np.empty(len(places), table.dtype)
    # NumPy widens indices to 64 bits, which must not be done to all the pixels at once.
    for part in cuts(len(places), 1 << 22):
        table.take(places[part], out=found[part], mode="clip")
    return found


def _distinct(pixels: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct pixels in order of appearance, and each pixel's place among them."""
    bands, size = pixels.shape[-1], pixels.dtype.itemsize
    keys = _as_words(pixels) if bands * size <= 8 else _as_bytes(pixels)
    coded = arrow.call("dictionary_encode", keys)
    width = (keys.buffers()[-1].size // len(keys)) // size
    cells = np.frombuffer(
        coded.dictionary.buffers()[-1], pixels.dtype, len(coded.dictionary) * width
    )
    return cells.reshape(-1, width)[:, :bands], arrow.to_numpy(coded.indices)


def _as_words(pixels: NDArray[Any]) -> arrow.Array:
    """Arrow's hash table is several times as quick on whole words, so short pixels are padded."""
    bands, size = pixels.shape[-1], pixels.dtype.itemsize
    width = 1 << (bands * size - 1).bit_length()
    padded = np.zeros((*pixels.shape[:-1], width // size), pixels.dtype)
    # The pixels come transposed, so a few rows at a time keep the copy within the cache.
    strips = cuts(pixels.shape[-2], 128 if pixels.ndim > 2 else 1 << 16)
    for strip, band in product(strips, range(bands)):
        padded[..., strip, band] = pixels[..., strip, band]
    kind = pa.from_numpy_dtype(np.dtype(f"u{width}"))
    return pa.Array.from_buffers(kind, padded.nbytes // width, [None, pa.py_buffer(padded)])


def _as_bytes(pixels: NDArray[Any]) -> arrow.Array:
    """With 64-bit offsets, without which Arrow's hash table ends at 2 GB."""
    packed = np.ascontiguousarray(pixels)
    offsets = np.arange(0, packed.nbytes + 1, packed.shape[-1] * packed.itemsize, dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(packed)]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)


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
