"""FCM's passes over large data, fused: a strip of rows stays in cache from distances to sums."""

import math
from typing import Any

from clusterkit.arrays import Floats
from clusterkit.compiled import lanes as v
from clusterkit.compiled.jit import helper
from clusterkit.compiled.lanes import DOUBLES
from clusterkit.compiled.records import ABREAST, STRIP, Matrix, Strip, Vector
from clusterkit.compiled.tiles import fill_tile, measure_abreast

# ln(m) = 2s(1 + s^2/3 + s^4/5...) for s = (m - 1)/(m + 1), and 2^f by Taylor; highest power first.
_LOG_TERMS = tuple(2 / math.log(2) / (2 * power + 1) for power in range(9, -1, -1))
_EXP_TERMS = tuple(math.log(2) ** power / math.factorial(power) for power in range(13, -1, -1))


@helper
def _log2(x: Any) -> Any:
    """To about 15 digits, and -inf for anything below 2^-1000."""
    one = v.doubles(1)
    whole = v.binary_exponent(v.multiply(x, v.doubles(math.sqrt(2))))
    mantissa = v.times_two_to(x, v.subtract(v.doubles(0), whole))
    s = v.divide(v.subtract(mantissa, one), v.add(mantissa, one))
    log = v.multiply_add(s, _polynomial(_LOG_TERMS, v.multiply(s, s)), whole)
    return v.if_less(whole, v.doubles(-1000), v.doubles(-math.inf), log)


@helper
def _exp2(x: Any) -> Any:
    """For x <= 0: to about 15 digits, and 0 for anything below 2^-1000."""
    whole = v.rounded(x)
    result = v.times_two_to(_polynomial(_EXP_TERMS, v.subtract(x, whole)), whole)
    return v.if_less(x, v.doubles(-1000), v.doubles(0), result)


@helper
def _polynomial(terms: Any, x: Any) -> Any:
    """Odd and even powers apart, which halves the chain of steps that wait for each other."""
    odd, even, squared = v.doubles(terms[0]), v.doubles(terms[1]), v.multiply(x, x)
    for pair in range(1, len(terms) // 2):
        odd = v.multiply_add(odd, squared, v.doubles(terms[2 * pair]))
        even = v.multiply_add(even, squared, v.doubles(terms[2 * pair + 1]))
    return v.multiply_add(odd, x, even)


@helper
def _load_strip(X: Floats, weights: Floats, origin: Floats, scratch: Strip, start: int) -> int:
    """Fill the tiles and their weights from row `start` on. Returns the number of tiles."""
    rows = min(STRIP * DOUBLES, len(X) - start)
    for i in range(STRIP * DOUBLES):
        scratch.weights[i] = i < rows
    for i in range(rows if weights.size else 0):
        scratch.weights[i] = weights[start + i]
    for i in range((STRIP + 1) * DOUBLES):
        scratch.places[i] = min(start + i, len(X) - 1)
    slots = (rows + DOUBLES - 1) // DOUBLES
    for slot in range(slots):
        fill_tile(X, origin, 1.0, scratch.tiles[slot], scratch.places, slot * DOUBLES)
    return slots


@helper
def _measure(tile: Floats, points: Floats, table: Floats) -> None:
    for group in range(len(points) // ABREAST):
        distances = measure_abreast(tile, points, group * ABREAST, points.shape[1], False)
        for place in range(ABREAST):
            v.store(table, (group * ABREAST + place) * DOUBLES, distances[place])


@helper
def _weigh(slot: int, clusters: int, exponent: float, power: float, scratch: Strip) -> None:
    """Turn a tile's squared distances into U^m, as `Sheet` does in NumPy; add up the spreads."""
    table = scratch.tables[slot]
    least, total, one = v.load(table, 0), v.doubles(0), v.doubles(1)
    for c in range(1, clusters):
        least = v.lesser(v.load(table, c * DOUBLES), least)
    # Short loops let the processor overlap the slow steps of neighbouring clusters.
    pulls, cells = scratch.pulls, range(0, clusters * DOUBLES, DOUBLES)
    for at in cells:
        ratio = v.if_less(least, v.load(table, at), v.divide(least, v.load(table, at)), one)
        v.store(table, at, ratio)
        v.store(pulls, at, ratio)
    if power != 1:
        for at in cells:
            v.store(pulls, at, v.multiply(_log2(v.load(pulls, at)), v.doubles(power)))
        for at in cells:
            v.store(pulls, at, _exp2(v.load(pulls, at)))
    for at in cells:
        total = v.add(total, v.load(pulls, at))
    if power == 1:
        factor = v.divide(one, v.multiply(total, total))
    else:
        factor = _exp2(v.multiply(_log2(total), v.doubles(-exponent)))
    factor = v.multiply(factor, v.load(scratch.weights, slot * DOUBLES))
    # A weight times its squared distance is pull * ratio * squared = pull * least.
    spread_factor = v.multiply(factor, least)
    for at in cells:
        pull = v.load(pulls, at)
        v.store(table, at, v.multiply(v.multiply(v.load(table, at), pull), factor))
        spread = v.multiply_add(pull, spread_factor, v.load(scratch.spreads, at))
        v.store(scratch.spreads, at, spread)


@helper
def _add_products(scratch: Strip, slots: int, sums: Floats) -> None:
    """sums += weights times tiles, for four clusters and two columns at a time."""
    tiles, tables = scratch.tiles, scratch.tables
    for group in range(len(sums) // ABREAST):
        c = group * ABREAST
        for pair in range(tiles.shape[1] // 2):
            j = 2 * pair
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = v.doubles(0)
            for slot in range(slots):
                column, row = (
                    (slot * tiles.shape[1] + j) * DOUBLES,
                    (slot * tables.shape[1] + c) * DOUBLES,
                )
                x, y = v.load(tiles, column), v.load(tiles, column + DOUBLES)
                a0, b0 = _both(v.load(tables, row), x, y, a0, b0)
                a1, b1 = _both(v.load(tables, row + DOUBLES), x, y, a1, b1)
                a2, b2 = _both(v.load(tables, row + 2 * DOUBLES), x, y, a2, b2)
                a3, b3 = _both(v.load(tables, row + 3 * DOUBLES), x, y, a3, b3)
            for place, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                sums[c + place, j] += v.total(a)
                sums[c + place, j + 1] += v.total(b)


@helper
def _both(weight: Any, x: Any, y: Any, a: Any, b: Any) -> Any:
    return v.multiply_add(weight, x, a), v.multiply_add(weight, y, b)


def weighted_sums(
    X: Matrix,
    weights: Vector,
    origin: Vector,
    centres: Matrix,
    scratch: Strip,
    clusters: int,
    exponent: float,
    power: float,
    sums: Matrix,
) -> None:
    """Add the tiles' columns to `sums`, and squared distances to the spreads, weighted by U^m."""
    for start in range(0, len(X), STRIP * DOUBLES):
        slots = _load_strip(X, weights, origin, scratch, start)
        for slot in range(slots):
            _measure(scratch.tiles[slot], centres, scratch.tables[slot])
            _weigh(slot, clusters, exponent, power, scratch)
        _add_products(scratch, slots, sums)


def try_seeds(
    X: Matrix,
    weights: Vector,
    origin: Vector,
    seeds: Matrix,
    scratch: Strip,
    nearest: Matrix,
    offset: int,
    each: int,
    keep: bool,
) -> None:
    """Add to the spreads what each seed would leave of `nearest`, which has a line for `each`
    seeds. With `keep`, lower `nearest` to that. X's rows start at `offset` in each line, and a
    line ends in room for a tile."""
    table = scratch.tables[0]
    for first in range(0, len(X), DOUBLES):
        slot = first // DOUBLES % STRIP
        if not slot:
            _load_strip(X, weights, origin, scratch, first)
        _measure(scratch.tiles[slot], seeds, table)
        counts = v.load(scratch.weights, slot * DOUBLES)
        for line in range(len(nearest)):
            place = line * nearest.shape[1] + offset + first
            so_far = v.load(nearest, place)
            for at in range(line * each * DOUBLES, (line + 1) * each * DOUBLES, DOUBLES):
                left = v.lesser(v.load(table, at), so_far)
                v.store(
                    scratch.spreads, at, v.multiply_add(left, counts, v.load(scratch.spreads, at))
                )
                if keep:
                    v.store(nearest, place, v.if_less(v.doubles(0), counts, left, so_far))


KERNELS = weighted_sums, try_seeds
