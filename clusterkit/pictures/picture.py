"""A picture or a volume, and its distinct pixels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.data.input import Input, local_rows
from clusterkit.data.schema import Schema
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.support.arrays import Flags, Ints, cuts
from clusterkit.support.memory import Workspace

_DEPTHS = {np.dtype(np.uint8): "8-bit", np.dtype(np.uint16): "16-bit"}
_CHANNELS = {1: ["grey"], 3: ["red", "green", "blue"]}


@dataclass
class Picture:
    values: NDArray[Any]  # (rows, columns, channels), or (rows, columns, pages, channels)
    alpha: NDArray[Any] | None = None  # for each pixel; 0 is clear
    name: str = "the picture"
    tags: dict[str, Any] = field(default_factory=dict)  # to pass on, by Pillow's names

    @classmethod
    def of_array(cls, image: Any, channels: bool) -> Picture:
        values = np.asarray(image)
        if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
            raise DataError(
                "a picture is numbers in (rows, columns) or (rows, columns, channels), "
                f"not {values.dtype} of shape {values.shape}"
            )
        values = values.view(np.uint8) if values.dtype == bool else values
        return cls(values if channels and values.ndim == 3 else values[..., None])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1]

    @property
    def schema(self) -> Schema:
        count = self.values.shape[-1]
        names = _CHANNELS.get(count) or Schema.unnamed(count).names
        return Schema(names, [_DEPTHS.get(self.values.dtype, "")] * count)

    @cached_property
    def shown(self) -> Flags | None:
        """The pixels that are neither clear nor missing; None if that is all of them."""
        shown = np.True_ if self.alpha is None else self.alpha > 0
        if self.values.dtype.kind == "f":
            shown = shown & ~np.isnan(self.values).any(axis=-1)
        if not shown.any():
            raise DataError(f"every pixel of {self.name} is clear")
        return None if shown.all() else np.asarray(shown)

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
        counts = sum(np.bincount(repeats[part], None, len(distinct)) for part in _pieces(repeats))
        rows = local_rows(distinct.astype(np.float64), counts, threads, workspace)
        return Input(rows, self.schema, name=self.name, is_private=True, repeats=repeats)


def _pieces(values: NDArray[Any]) -> Iterator[slice]:
    """NumPy widens indices to 64 bits, which must not be done to all the pixels at once."""
    return cuts(len(values), 1 << 22)


def looked_up(table: NDArray[Any], places: Ints) -> NDArray[Any]:
    found = np.empty(len(places), table.dtype)
    for part in _pieces(places):
        table.take(places[part], out=found[part], mode="clip")
    return found


def _distinct(pixels: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """Arrow's hash table is several times as quick on whole words, so short pixels are padded."""
    count, size = pixels.shape[-1], pixels.dtype.itemsize
    width = count * size if count * size > 8 else 1 << (count * size - 1).bit_length()
    padded = np.zeros((*pixels.shape[:-1], width // size), pixels.dtype)
    # The pixels come transposed, so a few rows at a time keep the copy within the cache.
    strips = cuts(pixels.shape[-2], 128 if pixels.ndim > 2 else 1 << 16)
    for strip, channel in product(strips, range(count)):
        padded[..., strip, channel] = pixels[..., strip, channel]
    kind = pa.binary(width) if width > 8 else pa.from_numpy_dtype(np.dtype(f"u{width}"))
    keys = pa.Array.from_buffers(kind, padded.nbytes // width, [None, pa.py_buffer(padded)])
    coded = arrow.call("dictionary_encode", keys)
    cells = len(coded.dictionary) * width // size
    distinct = np.frombuffer(coded.dictionary.buffers()[1], pixels.dtype, cells)
    return distinct.reshape(-1, width // size)[:, :count], arrow.to_numpy(coded.indices)
