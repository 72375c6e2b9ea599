"""FCM's passes over large data, fused: a strip of rows stays in cache from distances to sums."""

from typing import Any

import numpy as np

from clusterkit.methods.fcm.compiled import STRIP, Strip, room_for
from clusterkit.native import lanes as v
from clusterkit.native.jit import helper
from clusterkit.native.lanes import DOUBLES, raise_to
from clusterkit.native.signatures import ABREAST, Cube, Matrix, Out, Vector
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import fill_tile, index, measure_abreast
from clusterkit.support.arrays import Floats


@helper
def _begin_strip(X: Floats, weights: Floats, scratch: Strip, start: int) -> int:
    """List the rows from `start` on, with their weights. Returns the number of tiles."""
    rows = min(STRIP * DOUBLES, len(X) - start)
    for i in range(STRIP * DOUBLES):
        scratch.weights[i] = i < rows
    for i in range(rows if weights.size else 0):
        scratch.weights[i] = weights[start + i]
    for i in range((STRIP + 1) * DOUBLES):
        scratch.places[i] = min(start + i, len(X) - 1)
    return (rows + DOUBLES - 1) // DOUBLES


@helper
def _measure(tile: Floats, points: Floats, table: Floats) -> None:
    """A tile's squared distances."""
    for group in range(len(points) // ABREAST):
        distances = measure_abreast(tile, points, group * ABREAST, points.shape[1], False)
        for place in range(ABREAST):
            v.store(table, (group * ABREAST + place) * DOUBLES, distances[place])


@helper
def _to_ratios(table: Floats, ratios: Floats) -> None:
    """A tile's least squared distance over each of them, as `updates.py` gives."""
    least, one = v.load(table, 0), v.doubles(1)
    for at in range(DOUBLES, ratios.size, DOUBLES):
        least = v.lesser(v.load(table, at), least)
    for at in range(0, ratios.size, DOUBLES):
        squared = v.load(table, at)
        v.store(ratios, at, v.if_less(least, squared, v.divide(least, squared), one))


@helper
def _share(table: Floats) -> Any:
    """One over the sum of a tile's lines."""
    total = v.doubles(0)
    for at in range(0, table.size, DOUBLES):
        total = v.add(total, v.load(table, at))
    return v.divide(v.doubles(1), total)


@helper
def _weigh(scratch: Strip, slots: int, exponent: float, power: float, is_given: bool) -> None:
    """Turn the ratios into U^m, as `SpanSums` does in NumPy, and add up the spreads.

    Given memberships stand in for the ratios; at the power m - 1 they need no factor.
    """
    affinities = scratch.ratios
    if power != 1:
        affinities = scratch.affinities
        raise_to(power, scratch.ratios, affinities, slots * affinities[0].size)
    for slot in range(slots):
        v.store(
            scratch.factors, slot * DOUBLES, v.doubles(1) if is_given else _share(affinities[slot])
        )
    raise_to(exponent, scratch.factors, scratch.factors, slots * DOUBLES)
    for slot in range(slots):
        factor, table = v.load(scratch.factors, slot * DOUBLES), scratch.tables[slot]
        factor = v.multiply(factor, v.load(scratch.weights, slot * DOUBLES))
        for at in range(0, affinities[0].size, DOUBLES):
            weight = v.multiply(v.load(scratch.ratios[slot], at), v.load(affinities[slot], at))
            weight = v.multiply(weight, factor)
            spread = v.multiply_add(weight, v.load(table, at), v.load(scratch.spreads, at))
            v.store(scratch.spreads, at, spread)
            v.store(table, at, weight)


@helper
def _add_products(tiles: Floats, tables: Floats, sums: Floats) -> None:
    """sums += weights times tiles, two clusters by two columns, which fit the registers."""
    for c in range(0, len(sums), 2):
        for j in range(0, tiles.shape[1], 2):
            a0 = a1 = b0 = b1 = v.doubles(0)
            for slot in range(len(tiles)):
                column, row = (
                    (slot * tiles.shape[1] + j) * DOUBLES,
                    (slot * tables.shape[1] + c) * DOUBLES,
                )
                x, y = v.load(tiles, column), v.load(tiles, column + DOUBLES)
                a0, b0 = _both(v.load(tables, row), x, y, a0, b0)
                a1, b1 = _both(v.load(tables, row + DOUBLES), x, y, a1, b1)
            at, below = (c * tiles.shape[1] + j) * DOUBLES, tiles.shape[1] * DOUBLES
            _add_to(sums, at, a0)
            _add_to(sums, at + DOUBLES, b0)
            _add_to(sums, at + below, a1)
            _add_to(sums, at + below + DOUBLES, b1)


@helper
def _add_to(sums: Floats, at: int, lanes: Any) -> None:
    v.store(sums, at, v.add(v.load(sums, at), lanes))


@helper
def _both(weight: Any, x: Any, y: Any, a: Any, b: Any) -> Any:
    return v.multiply_add(weight, x, a), v.multiply_add(weight, y, b)


def weighted_sums(
    X: Matrix,
    weights: Vector,
    origin: Vector,
    centres: Matrix,
    scratch: Strip,
    draws: Matrix,
    exponent: float,
    power: float,
    sums: Out[Cube],
) -> None:
    """Add the tiles' columns to `sums`, and squared distances to the spreads, weighted by U^m.

    U comes from the distances or, if there are any, from the `draws` (n, c) for each row. Each
    lane has its own sums.
    """
    for start in range(0, len(X), STRIP * DOUBLES):
        slots = _begin_strip(X, weights, scratch, start)
        tiles = scratch.tiles[:slots]
        for slot in range(slots):
            ratios = scratch.ratios[slot]
            fill_tile(X, origin, 1.0, tiles[slot], scratch.places, slot * DOUBLES)
            _measure(tiles[slot], centres, scratch.tables[slot])
            if draws.size:
                fill_tile(draws, scratch.zeros, 1.0, ratios, scratch.places, slot * DOUBLES)
                share = _share(ratios)
                for at in range(0, ratios.size, DOUBLES):
                    v.store(ratios, at, v.multiply(v.load(ratios, at), share))
            else:
                _to_ratios(scratch.tables[slot], ratios)
        _weigh(scratch, slots, exponent, power, draws.size > 0)
        _add_products(tiles, scratch.tables, sums)


def try_seeds(
    X: Matrix,
    weights: Vector,
    origin: Vector,
    seeds: Matrix,
    scratch: Strip,
    nearest: Out[Matrix],
    offset: int,
    each: int,
    keep: bool,
) -> None:
    """Add to the spreads what each seed would leave of `nearest`, which has a line for `each`
    seeds. With `keep`, there is one seed to a line, and `nearest` is lowered. X's rows start at
    `offset` in each line, and a line ends in room for a tile."""
    for first in range(0, len(X), DOUBLES):
        slot = first // DOUBLES % STRIP
        if not slot:
            _begin_strip(X, weights, scratch, first)
        tile, table = scratch.tiles[slot], scratch.tables[slot]
        fill_tile(X, origin, 1.0, tile, scratch.places, slot * DOUBLES)
        _measure(tile, seeds, table)
        counts = v.load(scratch.weights, slot * DOUBLES)
        for line in range(len(nearest)):
            so_far = v.load(nearest, line * nearest.shape[1] + offset + first)
            for at in range(line * each * DOUBLES, (line + 1) * each * DOUBLES, DOUBLES):
                left = v.lesser(v.load(table, at), so_far)
                v.store(
                    scratch.spreads, at, v.multiply_add(left, counts, v.load(scratch.spreads, at))
                )
            # Lanes past the last row stand over the next block's places.
            for lane in range(index(min(DOUBLES, len(X) - first) if keep else 0)):
                row = index(offset + first) + lane
                nearest[line, row] = min(table[line, lane], nearest[line, row])


KERNELS = weighted_sums, try_seeds


def self_test(kernels: Kernels) -> bool:
    draws = np.random.default_rng(1).random(407)
    X, empty, origin = draws.reshape(37, 11), np.empty(0), np.zeros(11)
    centres, sums = X[:3] + 0.1, np.zeros((ABREAST, 12, DOUBLES))
    squared = np.square(X - centres[:, None]).sum(axis=2)
    weights = (squared**-2 / (squared**-2).sum(axis=0)) ** 1.5
    room = room_for(centres, DOUBLES)
    kernels.weighted_sums(X, empty, origin, *room, np.empty((0, 0)), 1.5, 2.0, sums)
    nearest = np.full((3, len(X) + DOUBLES), 2.0)
    kernels.try_seeds(X, empty, origin, *room, nearest, 0, 1, True)
    return np.allclose(sums[:3, :11].sum(axis=2), weights @ X) and np.allclose(
        nearest[:, : len(X)], np.minimum(squared, 2)
    )
