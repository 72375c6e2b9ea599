"""Array type names, and cutting rows into cache-sized pieces."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Floats32 = NDArray[np.float32]
type Ints = NDArray[np.integer[Any]]
type Flags = NDArray[np.bool_]
type Sparse = Any  # a SciPy array of compressed rows
type Columns = dict[str, NDArray[Any]]

CACHE_CELLS = 1 << 16


def cuts(rows: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most `step` rows."""
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Slices whose temporaries, at `width` doubles a row, stay in a core's own cache."""
    return cuts(rows, max(1, CACHE_CELLS // max(1, width)))


def checksum(values: NDArray[Any]) -> int:
    """The sum of the values' bits, which adds up over pieces, modulo 2^64 or for float32 2^32."""
    word = np.dtype(f"u{values.itemsize}")
    return int(values.view(word).sum(dtype=word))


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned_zeros(*shape: int, dtype: type = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, since a vector load across two costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    skip = -buffer.ctypes.data % 64
    return buffer[skip : skip + size].view(dtype).reshape(shape)


def sums_by(labels: Ints, values: Floats, count: int) -> Floats:
    """The sum of the values under each label from 0 to `count` - 1."""
    return np.asarray(np.bincount(labels, values, count), np.float64)
