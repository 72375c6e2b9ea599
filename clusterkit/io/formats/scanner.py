"""Delimited text: where its cells end, and the plain decimal numbers in them."""

from typing import Any

import numpy as np

from clusterkit.native import lanes as v
from clusterkit.native.jit import callee, helper
from clusterkit.native.signatures import Bytes, Labels, Longs, Out, Vector
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import index

_SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b' "+-0e'
_MOST_DIGITS = 19  # that a word holds
_POWERS = np.array([float(10**power) for power in range(23)])  # those that a double holds exactly


@helper
def _digits(text: Bytes, at: Any, end: Any, number: Any) -> tuple[Any, Any]:
    """Where a run of digits stops, and `number` with them appended."""
    while at < end and np.uint8(text[at] - _ZERO) < 10:
        number, at = number * index(10) + index(text[at] - _ZERO), at + index(1)
    return at, number


@helper
def _sign(text: Bytes, at: Any) -> tuple[Any, int]:
    return at + index((text[at] == _MINUS) | (text[at] == _PLUS)), 1 - 2 * (text[at] == _MINUS)


@callee
def _long_quotient(number: Any, divisor: float) -> Any:
    """For a number of more than 53 bits. NaN if it lies too near half way between two doubles."""
    high, low = np.float64(number & ~index(2047)), np.float64(number & index(2047))
    rough = high / divisor
    rest = (v.fused(-rough, divisor, high) + low) / divisor
    below, above = rough + (rest - rough * 1e-25), rough + (rest + rough * 1e-25)
    return below if below == above else np.nan


@helper
def _value(text: Bytes, start: Any, end: Any, point: int) -> Any:
    first, sign = _sign(text, start)
    at, number = _digits(text, first, end, index(0))
    digits, power = np.int64(at - first), np.int64(0)
    if at < end and text[at] == point:
        first = at + index(1)
        at, number = _digits(text, first, end, number)
        power = -np.int64(at - first)
        digits -= power
    if at + index(1) < end and text[at] | 32 == _E:
        first, direction = _sign(text, at + index(1))
        at, exponent = _digits(text, first, end, index(0))
        power += direction * np.int64(exponent) if 0 < at - first < 4 else 1000
    if at != end or not 0 < digits <= _MOST_DIGITS or abs(power) >= len(_POWERS):
        return np.nan
    # One operation on two exact doubles rounds correctly (Clinger, 1990).
    scale = _POWERS[index(abs(power))]
    if number < index(2**53):
        whole = np.float64(sign * np.int64(number)) if number else sign * 0.0
        return whole * scale if power > 0 else whole / scale
    return np.nan if power > 0 else sign * _long_quotient(number, scale)


def read_cells(text: Bytes, starts: Labels, ends: Labels, point: int, values: Out[Vector]) -> int:
    """Give each cell its nearest double, or NaN to leave it to Arrow. Returns the number of NaNs.

    A byte must follow each cell.
    """
    unread = 0
    for cell in range(index(len(values))):
        start, end = index(starts[cell]), index(ends[cell])
        while start < end and text[start] == _SPACE:
            start += index(1)
        if text[start] == _QUOTE and start + index(1) < end and text[end - index(1)] == _QUOTE:
            start, end = start + index(1), end - index(1)
        values[cell] = value = _value(text, start, end, point)
        unread += value != value
    return unread


def list_ends(packed: Bytes, places: Out[Longs]) -> None:
    """`np.flatnonzero` of packed flags, in a quarter of its time. `places` needs eight to spare."""
    count = 0
    for byte in range(len(packed)):
        count = v.list_bits(index(packed[index(byte)]), 8 * byte, places, count)


KERNELS = read_cells, list_ends


def self_test(kernels: Kernels) -> bool:
    text = np.frombuffer(b'1.5,-2e3, 0.1,"7",x,0.12345678901234567,', np.uint8)
    places, values = np.empty(6 + 8, np.int64), np.empty(6)
    kernels.list_ends(np.packbits(text == ord(","), bitorder="little"), places)
    if places[:6].tolist() != [3, 8, 13, 17, 19, 39]:
        return False
    starts, ends = np.append(0, places[:5] + 1).astype(np.int32), places[:6].astype(np.int32)
    unread = kernels.read_cells(text, starts, ends, ord("."), values)
    expected = [1.5, -2e3, 0.1, 7, np.nan, 0.12345678901234567]
    return unread == 1 and np.array_equal(values, expected, equal_nan=True)
