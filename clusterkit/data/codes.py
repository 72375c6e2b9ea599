"""Points rounded to a byte a column. `code_kernels.py` makes and multiplies these codes."""

import math
from typing import NamedTuple

import numpy as np

from clusterkit.native.signatures import ByteMatrix, LabelMatrix, Matrix32, Out, Vector, Vector32
from clusterkit.support.arrays import Floats, aligned_zeros, round_up
from clusterkit.support.memory import Workspace

# Narrower rows do not repay coding, and the products of wider ones could overflow.
COLUMNS = range(32, 1 << 16)
# A point's facts: what one step of its codes stands for, the length of what rounding took off it,
# and its own length.
STEP, ERROR, LENGTH = range(3)


class Frame(NamedTuple):
    """Screen units are (x - origin) * scale."""

    origin: Vector
    scale: float
    point: Out[Vector32]  # room for one, padded with zeros


class Coded(NamedTuple):
    codes: Out[ByteMatrix]  # (n, p padded to whole registers)
    facts: Out[Matrix32]  # (3, n) in screen units
    offsets: Out[LabelMatrix]  # of centres only: see `dots.with_one`


def screen_scale(largest: float) -> float:
    """The power of two that brings differences of such values to about 2^50, so that they square
    and add up within float32's range. The cap keeps whatever underflows in float64 well inside
    the screens' margins for underflow in float32."""
    return math.ldexp(1.0, min(50 - math.frexp(2 * largest)[1], 400))


def frame_about(origin: Floats, largest: float, singles: int) -> Frame:
    return Frame(origin, screen_scale(largest), aligned_zeros(round_up(len(origin), 2 * singles)))


def room_for_rows(n: int, frame: Frame, space: Workspace) -> Coded:
    codes = space.empty((n, len(frame.point)), np.uint8)
    return Coded(codes, space.empty((3, n), np.float32), np.empty((0, 0), np.int32))


def room_for_centres(k: int, frame: Frame, singles: int) -> Coded:
    codes = aligned_zeros(k, len(frame.point), dtype=np.uint8)
    return Coded(codes, aligned_zeros(3, k), aligned_zeros(k, singles // 2, dtype=np.int32))
