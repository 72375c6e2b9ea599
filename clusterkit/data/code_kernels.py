"""Rounding points to bytes, bounding their distances by products of those, and k-means++ by them.

If rounding took e off a row x and f off a centre c, the product of their codes is within
|e| |c| + (|x| + |e|) |f| of x.c, by Cauchy's inequality.
"""

from typing import Any

import numpy as np

from clusterkit.data.codes import (
    ERROR,
    LENGTH,
    STEP,
    Coded,
    Frame,
    frame_about,
    room_for_centres,
    room_for_rows,
)
from clusterkit.native import dots
from clusterkit.native import lanes as v
from clusterkit.native.host import SINGLES
from clusterkit.native.jit import callee, helper
from clusterkit.native.signatures import Matrix, Out, Stored, Vector, stored
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import UNIT_MARGIN, index, inverse_length, squared_distance, whole
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace

# In screen units. Anything much smaller would vanish from a float32 square.
_LEAST_STEP = 2.0**-30
_UNDERFLOW_MARGIN = 2.0**-30
# The share of |x|^2 + |c|^2 that float32 may lose for each column, and for 32 more. Rounding the
# points, their lengths, their errors (which are no longer than they) and the estimate takes less.
_SUM_MARGIN = 2.0**-23


@helper
def _place(X: Any, i: int, factor: float, frame: Frame) -> None:
    for j in range(index(len(frame.origin))):
        frame.point[j] = (X[index(i), j] * factor - frame.origin[j]) * frame.scale


@callee
def _encode(point: Any, limits: Any, offset: int, slack: float, coded: Coded, i: int) -> None:
    largest = squares = lost = v.singles(0)
    for j in range(0, len(point), SINGLES):
        values = v.load(point, j)
        largest = v.greater(largest, v.magnitude(values))
        squares = v.multiply_add(values, values, squares)
    # The columns of two lanes meet in one 16-bit sum, and rounding adds up to a half to each.
    room = limits[1] - 0.5 * np.sqrt(2 * len(point) / SINGLES)
    by_length = np.sqrt(2 * v.greatest(squares)) / room
    step = np.float32(max(v.greatest(largest) / limits[0], by_length, _LEAST_STEP))
    per_step = v.singles(1 / step)
    for j in range(0, len(point), SINGLES):
        steps = v.multiply(v.load(point, j), per_step)
        codes = v.rounded(steps)
        dots.store_codes(coded.codes, i * len(point) + j, codes, offset)
        gaps = v.subtract(steps, codes)
        lost = v.multiply_add(gaps, gaps, lost)
    length = np.sqrt(v.total(squares))
    error = step * np.sqrt(v.total(lost)) + _UNDERFLOW_MARGIN + slack
    coded.facts[STEP, i], coded.facts[ERROR, i], coded.facts[LENGTH, i] = step, error, length


@helper
def encode_row(X: Stored, i: int, frame: Frame, coded: Coded, place: int) -> None:
    if len(X.singles):
        _place(X.singles, i, inverse_length(X, i), frame)
    else:
        _place(X.doubles, i, inverse_length(X, i), frame)
    slack = UNIT_MARGIN * frame.scale if len(X.lengths) else 0.0
    _encode(frame.point, dots.ROW_LIMITS, whole(dots.ROW_OFFSET), slack, coded, place)


@helper
def encode_centre(centres: Floats, c: int, frame: Frame, coded: Coded, place: int) -> None:
    _place(centres, c, 1.0, frame)
    _encode(frame.point, dots.CENTRE_LIMITS, whole(0), np.float64(0), coded, whole(place))
    dots.note_offsets(coded.codes, place, coded.offsets)


@helper
def estimate(products: Any, rows: Coded, i: int, steps: Any, errors: Any, lengths: Any) -> Any:
    """Squared distances from row i to a vector of centres, and how far they may be off."""
    error, length = rows.facts[ERROR, index(i)], rows.facts[LENGTH, index(i)]
    squares = v.multiply_add(lengths, lengths, v.singles(length * length))
    products = v.multiply(products, v.singles(np.float32(-2) * rows.facts[STEP, index(i)]))
    rounding = v.singles((rows.codes.shape[1] + 32) * _SUM_MARGIN)
    tolerance = v.multiply_add(lengths, v.singles(error + error), v.multiply(squares, rounding))
    tolerance = v.multiply_add(errors, v.singles(np.float32(2) * (length + error)), tolerance)
    # A centre at infinity must stay there when the tolerance is taken off.
    return v.multiply_add(products, steps, squares), v.lesser(tolerance, v.singles(2.0**126))


@helper
def estimate_one(rows: Coded, i: int, centres: Coded, c: int) -> Any:
    facts, place = centres.facts, index(c)
    product = v.singles(dots.with_one(rows.codes, i, centres.codes, centres.offsets, c))
    step, error = v.singles(facts[STEP, place]), v.singles(facts[ERROR, place])
    middle, tolerance = estimate(product, rows, i, step, error, v.singles(facts[LENGTH, place]))
    return v.first(middle), v.first(tolerance)


def draw_nearer(
    X: Stored,
    latest: Matrix,
    nearest: Out[Vector],
    factor: float,
    frame: Frame,
    rows: Coded,
    centre: Coded,
    is_first: bool,
) -> None:
    """Lower `nearest` where the centre in `latest` is nearer. The first call codes the rows, and
    only the few that their codes leave within reach are read again."""
    encode_centre(latest, 0, frame, centre, 0)
    unit = factor / frame.scale / frame.scale
    for i in range(len(nearest)):
        if is_first:
            encode_row(X, i, frame, rows, i)
        middle, tolerance = estimate_one(rows, i, centre, 0)
        if (middle - tolerance) * unit < nearest[index(i)]:
            nearest[index(i)] = min(nearest[index(i)], factor * squared_distance(X, i, latest, 0))


KERNELS = (draw_nearer,)


def self_test(kernels: Kernels) -> bool:
    X = np.sin(np.arange(37 * 150.0) ** 2).reshape(37, 150)
    frame, nearest = frame_about(X[9], 1.0, kernels.singles), np.full(len(X), np.inf)
    coded = room_for_rows(len(X), frame, Workspace()), room_for_centres(1, frame, kernels.singles)
    for c in range(5):
        kernels.draw_nearer(stored(X), X[c : c + 1], nearest, 1.0, frame, *coded, not c)
    return np.allclose(nearest, np.square(X[:, None] - X[:5]).sum(axis=2).min(axis=1))
