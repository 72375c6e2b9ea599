"""Reading rows in a kernel, whichever way they are held: one at a time, or a tile.

A tile is a few rows turned on their side, one row to a lane, so that a vector holds one column.
Indices are made unsigned in inner loops, which spares Numba's check for negative ones.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clusterkit.native import lanes as v
from clusterkit.native.jit import helper, loose_helper
from clusterkit.native.lanes import address_of, call_llvm, spread, vector_of, written
from clusterkit.native.signatures import Stored
from clusterkit.support.arrays import Floats, Ints

index: Any = np.uint64
# A helper is compiled again for each type of argument, and each constant is a type of its own.
whole: Any = np.int64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
# Multiplying by the inverse of its length, which is quicker than dividing, moves a row less far.
UNIT_MARGIN = 1e-15


@helper
def cell(X: Stored, i: int, j: int) -> Any:
    """As `Span.read` gives it, digit for digit."""
    value = X.singles[index(i), index(j)] if len(X.singles) else X.doubles[index(i), index(j)]
    return value / X.lengths[index(i)] if len(X.lengths) else value


@helper
def read_row(X: Stored, i: int, row: Floats) -> None:
    """The same for a whole row."""
    p = index(X.doubles.shape[1])
    if len(X.singles):
        for j in range(p):
            row[j] = X.singles[index(i), j]
    else:
        for j in range(p):
            row[j] = X.doubles[index(i), j]
    if len(X.lengths):
        length = X.lengths[index(i)]
        for j in range(p):
            row[j] /= length


@helper
def inverse_length(X: Stored, i: int) -> Any:
    return 1 / X.lengths[index(i)] if len(X.lengths) else 1.0


@loose_helper
def squared_gap(X: Any, i: int, factor: Any, Y: Any, c: int) -> Any:
    """From X[i] * factor to Y[c], added up in any order, in the precision of `factor`."""
    total = factor - factor
    for j in range(index(Y.shape[1])):
        gap = X[index(i), j] * factor - Y[index(c), j]
        total += gap * gap
    return total


@helper
def squared_distance(X: Stored, i: int, Y: Floats, c: int) -> Any:
    """To rounding, and to within `UNIT_MARGIN` if the rows have lengths."""
    if len(X.singles):
        return squared_gap(X.singles, i, inverse_length(X, i), Y, c)
    return squared_gap(X.doubles, i, inverse_length(X, i), Y, c)


@helper
def fill_tile(X: Floats, origin: Floats, scale: float, tile: Any, listed: Ints, first: int) -> None:
    """Fill the tile with (x - origin) * scale of the rows listed from `first` on, and send for the
    next tile's. So the list must hold some row's number that far, even past its real end."""
    _fill(X, origin[:0], origin, scale, tile, listed, first)


@helper
def fill_tile_from(
    X: Stored, origin: Floats, scale: float, tile: Any, listed: Ints, first: int
) -> None:
    if len(X.singles):
        _fill(X.singles, X.lengths, origin, scale, tile, listed, first)
    else:
        _fill(X.doubles, X.lengths, origin, scale, tile, listed, first)


@helper
def _fill(
    X: Any, lengths: Floats, origin: Floats, scale: float, tile: Any, listed: Ints, first: int
) -> None:
    p, width = len(origin), tile.shape[1]
    for lane in range(0, width, 8):
        numbers, coming = _eight(listed, first + lane), _eight(listed, first + lane + width)
        for step in range(8):
            v.prefetch(X, coming[step] * p)
        for j in range(0, p, 8):
            turn_square(X, numbers, lengths, origin, j, scale, tile, lane)
            for step in range(8):
                v.prefetch(X, coming[step] * p + j + 7)


@helper
def _eight(listed: Ints, first: int) -> Any:
    def at(step: int) -> Any:
        return listed[index(first + step)]

    return at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)


@helper
def added(x: Any, centre: Any, so_far: Any, absolute: bool) -> Any:
    gaps = v.subtract(x, centre)
    return v.add(so_far, v.magnitude(gaps)) if absolute else v.multiply_add(gaps, gaps, so_far)


@helper
def measure_abreast(tile: Any, centres: Any, c: int, p: int, absolute: bool) -> Any:
    """Sums of squared or absolute differences from the tile's rows to centres c to c + 3."""
    d0 = d1 = d2 = d3 = v.like(tile, 0)
    for j in range(p):
        x = v.load(tile, j * tile.shape[1])
        d0 = added(x, v.like(tile, centres[c, j]), d0, absolute)
        d1 = added(x, v.like(tile, centres[c + 1, j]), d1, absolute)
        d2 = added(x, v.like(tile, centres[c + 2, j]), d2, absolute)
        d3 = added(x, v.like(tile, centres[c + 3, j]), d3, absolute)
    return d0, d1, d2, d3


def _turn_square(
    context: Any,
    X: Any,
    numbers: Any,
    lengths: Any,
    origin: Any,
    j: Any,
    scale: Any,
    tile: Any,
    lane: Any,
) -> Any:
    """Up to eight columns, from j on, of the eight rows of X with these numbers, into eight
    lanes of `tile` from `lane` on, as (x / length - origin) * scale; `lengths` may be empty."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def address(place: int, index: Any, kind: Any) -> Any:
            return address_of(context, builder, signature.args[place], args[place], index, kind)

        def size(place: int) -> Any:
            return context.make_array(signature.args[place])(context, builder, args[place]).nitems

        def columns(place: int, index: Any) -> Any:
            held = ir.VectorType(vector_of(signature.args[place].dtype).element, 8)
            name, at = (
                f"masked.load.v8{held.element.intrinsic_name}.p0",
                address(place, index, held),
            )
            values = call_llvm(builder, name, held, at, _INT32(4), is_column, held(None))
            return builder.fpext(values, doubles)

        lanes, left = vector_of(tile.dtype), builder.sub(size(3), args[4])
        doubles, target = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(lanes.element, 8)
        steps = ir.VectorType(_INT64, 8)(list(range(8)))
        is_column = builder.icmp_signed("<", steps, spread(builder, left, 8))
        chosen = cgutils.unpack_tuple(builder, args[1])
        starts = (builder.add(builder.mul(number, size(3)), args[4]) for number in chosen)
        cells = [cgutils.alloca_once_value(builder, columns(0, start)) for start in starts]
        with builder.if_then(cgutils.is_true(builder, size(2))):
            for cell, number in zip(cells, chosen, strict=True):
                length = spread(builder, builder.load(address(2, number, doubles.element)), 8)
                builder.store(builder.fdiv(builder.load(cell), length), cell)
        shift, factor = columns(3, args[4]), spread(builder, args[5], 8)
        rows = [builder.fmul(builder.fsub(builder.load(cell), shift), factor) for cell in cells]
        rows = [builder.fptrunc(row, target) for row in rows]
        # Three rounds of interleaving the first half with the second transpose eight rows.
        masks = [
            ir.VectorType(_INT32, 8)([h + i // 2 + 8 * (i % 2) for i in range(8)]) for h in (0, 4)
        ]
        for _ in range(3):
            rows = [
                builder.shuffle_vector(rows[i], rows[i + 4], m) for i in range(4) for m in masks
            ]
        for step, column in enumerate(rows):
            first = builder.mul(builder.add(args[4], _INT64(step)), _INT64(lanes.count))
            with builder.if_then(builder.icmp_signed("<", _INT64(step), left)):
                builder.store(column, address(6, builder.add(first, args[7]), target), align=4)

    kinds = X, numbers, lengths, origin, types.intp, types.float64, written(tile), types.intp
    return types.void(*kinds), generate


turn_square: Any = intrinsic(_turn_square)
