"""Whole k-means runs on a resample, in float32, for the many refits that stability makes.

The rows lie in tiles, and a row drawn twice has twice the weight.
"""

import numpy as np

from clusterkit.evaluate.stability import Resample, RunState, Tiles, laid_out
from clusterkit.native import lanes as v
from clusterkit.native.host import SINGLES
from clusterkit.native.jit import callee, helper
from clusterkit.native.signatures import (
    ABREAST,
    Cube,
    Longs,
    Matrix,
    Matrix32,
    Out,
    Vector,
    Vector32,
)
from clusterkit.native.store import Kernels
from clusterkit.native.tiles import added, fill_tile, index, measure_abreast

# A run has settled when its centres' moves come to a hundredth of the clusters' radius.
_SETTLED = 1e-4


def lay_out(X: Matrix, origin: Vector, scale: float, listed: Longs, tiles: Out[Tiles]) -> None:
    for t in range(len(tiles)):
        fill_tile(X, origin, scale, tiles[t], listed, t * SINGLES)


@helper
def _reassign(rows: Resample, run: RunState) -> float:
    """Returns the total."""
    p, total, found = rows.tiles.shape[1], 0.0, run.spare
    for t in range(len(rows.tiles)):
        tile, least, best = rows.tiles[t], v.singles(np.inf), v.singles(0)
        for c in range(0, len(run.centres), ABREAST):
            distances = measure_abreast(tile, run.centres, c, p, False)
            for step in range(ABREAST):
                best = v.if_less(distances[step], least, v.singles(c + step), best)
                least = v.lesser(distances[step], least)
        total += v.total(v.multiply(least, v.load(rows.weights, t * SINGLES)))
        if v.total(v.magnitude(v.subtract(best, v.load(run.labels, t * SINGLES)))):
            v.store(found, 0, best)
            for lane in range(SINGLES):
                i = index(t * SINGLES + lane)
                if found[lane] != run.labels[i]:
                    if run.labels[i] >= 0:
                        _add(tile, lane, -rows.weights[i], run.sums[index(run.labels[i])])
                    _add(tile, lane, rows.weights[i], run.sums[index(found[lane])])
                    run.labels[i] = found[lane]
    return total


@helper
def _add(tile: Matrix32, lane: int, weight: float, sums: Vector) -> None:
    for j in range(index(len(tile))):
        sums[j] += np.float64(weight) * tile[j, index(lane)]
    sums[len(tile)] += weight


@callee
def descend(rows: Resample, run: RunState, passes: int) -> None:
    p = rows.tiles.shape[1]
    for _ in range(passes):
        total, moves, mass = _reassign(rows, run), 0.0, 0.0
        for c in range(len(run.sums)):
            mass += run.sums[c, p]
            for j in range(p if run.sums[c, p] > 1e-9 else 0):
                mean = np.float32(run.sums[c, j] / run.sums[c, p])
                moves += (mean - run.centres[c, j]) ** 2
                run.centres[c, j] = mean
        run.outcome[0], run.outcome[1] = total, moves * mass <= _SETTLED * total
        if run.outcome[1]:
            break


@helper
def _best_candidate(rows: Resample, run: RunState, candidates: Matrix32) -> int:
    """The one that would lower the total most. The labels hold each row's least distance."""
    t0 = t1 = t2 = t3 = v.singles(0)
    for t in range(len(rows.tiles)):
        d0, d1, d2, d3 = measure_abreast(rows.tiles[t], candidates, 0, candidates.shape[1], False)
        least, weights = v.load(run.labels, t * SINGLES), v.load(rows.weights, t * SINGLES)
        t0 = v.multiply_add(v.lesser(d0, least), weights, t0)
        t1 = v.multiply_add(v.lesser(d1, least), weights, t1)
        t2 = v.multiply_add(v.lesser(d2, least), weights, t2)
        t3 = v.multiply_add(v.lesser(d3, least), weights, t3)
    totals, best = (v.total(t0), v.total(t1), v.total(t2), v.total(t3)), 0
    for place in range(ABREAST):
        best = place if totals[place] < totals[best] else best
    return best


@helper
def _draw_nearer(rows: Resample, run: RunState, c: int) -> float:
    """Lower each row's least distance for the new centre c. Returns the total."""
    total = v.singles(0)
    for t in range(len(rows.tiles)):
        tile, least = rows.tiles[t], v.singles(0)
        for j in range(len(tile)):
            least = added(v.load(tile, j * SINGLES), v.singles(run.centres[c, j]), least, False)
        if c:
            least = v.lesser(least, v.load(run.labels, t * SINGLES))
        v.store(run.labels, t * SINGLES, least)
        total = v.multiply_add(least, v.load(rows.weights, t * SINGLES), total)
    return float(v.total(total))


@helper
def _copy(source: Vector32, target: Vector32) -> None:
    for j in range(len(source)):
        target[j] = source[j]


@helper
def _drawn(rows: Resample, run: RunState, target: float) -> int:
    """The row at which weight times least distance adds up to the target."""
    first = 0
    while first + SINGLES < len(rows.weights):
        held = v.total(v.multiply(v.load(run.labels, first), v.load(rows.weights, first)))
        if target < held:
            break
        target, first = target - held, first + SINGLES
    for i in range(first, first + SINGLES):
        target -= run.labels[i] * rows.weights[i]
        if target < 0:
            return i
    return first


def best_of(rows: Resample, run: RunState, draws: Cube, best: Out[Matrix32], passes: int) -> None:
    """The best centres of runs from greedy k-means++ starts. `draws` is (runs, k, ABREAST)."""
    lowest, candidates = np.inf, run.candidates
    for shares in draws:
        run.labels.fill(1)
        total = float(rows.weights.sum())
        for c in range(len(shares)):
            for place in range(ABREAST if c else 1):
                t, lane = divmod(_drawn(rows, run, shares[c, place] * total), SINGLES)
                _copy(rows.tiles[t, :, lane], candidates[place])
            _copy(candidates[_best_candidate(rows, run, candidates) if c else 0], run.centres[c])
            total = _draw_nearer(rows, run, c)
        run.labels.fill(-1)
        run.sums.fill(0)
        descend(rows, run, passes)
        if run.outcome[0] < lowest:
            lowest = run.outcome[0]
            for c in range(len(shares)):
                _copy(run.centres[c], best[c])


KERNELS = lay_out, descend, best_of


def self_test(kernels: Kernels) -> bool:
    groups = np.arange(41) % 3
    X = np.sin(np.arange(451.0)).reshape(41, 11)
    X += 20 * groups[:, None]
    rows = laid_out(kernels, X, np.zeros(11), 1.0, np.arange(41), np.ones(41), np.empty)
    best, draws = np.empty((3, 11), np.float32), np.linspace(0.1, 0.9, 24).reshape(2, 3, ABREAST)
    kernels.best_of(rows, RunState.on(rows, 3, np.empty), draws, best, 20)
    means = [X[groups == group].mean(axis=0) for group in range(3)]
    return np.allclose(best[best[:, 0].argsort()], means, atol=1e-4)
