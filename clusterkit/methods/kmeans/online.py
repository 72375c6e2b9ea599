"""Work by single-row moves: the online phase, and `--refine`'s search past a local minimum.

The online phase sweeps the rows, each time from exactly recomputed centres.

After the default fit's remedy, the search swaps: move a centre onto a costly row and descend by
single-row moves, at first keeping slight losses too (annealing). Where the data is too large for
many such tries, it first breathes (after Fritzke's breathing k-means): add centres to the costliest
clusters, then take out the least useful. That works at the batch loop's speed.
"""

import copy
import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from clusterkit import native
from clusterkit.data.distances import Geometry
from clusterkit.data.products import distance_table
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import local
from clusterkit.errors import OptionError
from clusterkit.events import Listener, Progress, ignore, without_runs
from clusterkit.methods.kmeans import lloyd, moves, remedy
from clusterkit.methods.kmeans.assignment import Assignment
from clusterkit.methods.kmeans.lloyd import Descent, Partition, announce
from clusterkit.methods.kmeans.moves import Activity, Clusters, Points
from clusterkit.native.signatures import steps_a_call
from clusterkit.options import SAFETY_ITERATIONS
from clusterkit.support.arrays import CACHE_CELLS, Floats, Ints, sums_by

# Python's time for one difference in `moves`, times the sweeps that a run tends to take.
_SECONDS_PER_CELL = 4e-7 * 3
# How much of the compiled search Python is given, which takes it several times as long.
_PYTHONS_SHARE = 0.003
_DEEPEST_BREATH = 5
_LEAST_GAIN = 1e-11
# Swaps are cut down to about this many differences, which take a second or two.
_SWAP_BUDGET = 5e9
# At each stage, the loss that a swap may bring and still be kept, as a share of a cluster's cost.
_HEATS = np.geomspace(0.04, 0.002, 12).tolist()
_SHIFT_SHARE = 0.3
_EARLY_STAGES, _MOST_ROUNDS = 2, 3
# Far more than the rounding by which these costs can differ from the loop's.
_SLACK = 1 + 1e-6
_FEWEST_ROWS = 32


class Mover:
    """Hands a partition to the loops in `moves`, and takes back what they did."""

    def __init__(self, partition: Partition) -> None:
        if (geometry := partition.distance.geometry) is None:
            name = partition.distance.name
            raise OptionError(f"{name} distance cannot be used with --online-phase or --refine")
        self.partition, self.geometry = partition, geometry
        self.span = local(partition.data.rows).whole()

    def loops(self, sweeps: float, listen: Listener) -> Any:
        cells = self.span.n * len(self.partition.centres) * (self.span.p + 4)
        saving = cells * sweeps * _SECONDS_PER_CELL
        return native.load("clusterkit.methods.kmeans.fast.compiled_moves", saving, listen) or moves

    @cached_property
    def points(self) -> moves.Points:
        X, weights, space = self.span.read(), self.span.weights, self.span.workspace
        if weights is None:
            weights = space.empty((len(X),))
            weights.fill(1.0)
        shape = X.T.shape if self.geometry is Geometry.ABSOLUTE else (0, 0)
        order, ranks = space.empty(shape, np.int32), space.empty(shape, np.int32)
        for column in range(len(order)):
            order[column] = X[:, column].argsort(kind="stable")
            ranks[column, order[column]] = np.arange(len(X))
        heaviest = float(weights.max())
        return moves.Points(X, weights, order, ranks, heaviest, int(self.geometry))

    def clusters(self, loops: Any) -> moves.Clusters:
        partition, points = self.partition, self.points
        labels, k = partition.labels(), len(partition.centres)
        centres = np.ascontiguousarray(np.stack([partition.centres, partition.anchors], axis=1))
        shape = (k, 2, len(points.order))
        clusters = moves.Clusters(
            labels,
            partition.masses.copy(),
            np.bincount(
                labels if self.span.weights is None else labels[points.weights > 0], None, k
            ),
            centres,
            np.linalg.norm(partition.centres, axis=1),
            np.zeros(shape, np.int64),
            np.zeros(shape),
        )
        for cluster in range(k if len(points.order) else 0):
            loops.bracket_medians(points, clusters, cluster)
        return clusters

    def adopt(self, labels: Ints) -> None:
        """Give the partition these labels, and the centres that go with them."""
        movers = np.flatnonzero(labels != self.partition.labels())
        self.partition.transfer(movers, labels[movers])
        self.partition.recentre()

    def _sweep(self, loops: Any, clusters: moves.Clusters, activity: moves.Activity) -> float:
        if loops is moves:
            return _sieved_sweep(self.points, clusters, activity)
        n, p, k = self.span.n, self.span.p, len(clusters.masses)
        # These loops take one difference at a time, not a vector of them.
        step = steps_a_call(8 * k * (p + 4))
        state = self.points, clusters, activity
        return float(sum(loops.sweep(*state, at, min(at + step, n)) for at in range(-k, n, step)))

    def descend(self, descent: Descent, max_iter: int, listen: Listener) -> None:
        """Sweep until no move helps. Each sweep that moves a row is an iteration, and so is a
        first one that does not. As in MATLAB, the last is shown with 0 rows moved, others with 1.
        """
        partition, loops = self.partition, self.loops(1, listen)
        activity = _fresh_activity(len(partition.centres))
        descent.converged = False
        total, is_pending = partition.total(), False
        while descent.iterations + is_pending < max_iter:
            clusters = self.clusters(loops)
            if not self._sweep(loops, clusters, activity):
                descent.converged = True
                break
            if is_pending:
                descent.iterations += 1
                announce(partition, descent.iterations, 2, 1, listen)
            before = partition.labels()
            self.adopt(clusters.labels)
            is_pending, previous, total = True, total, partition.total()
            if total >= previous:  # the gain was rounding error
                self.adopt(before)
                descent.converged = True
                break
        if descent.iterations < max_iter:
            descent.iterations += 1
            announce(partition, descent.iterations, 2, int(not descent.converged), listen)
        if descent.converged and self.span.weights is not None and partition.reassign():
            partition.recentre()  # rows of weight 0 follow the centres without moving them


def _annealer(listen: Listener) -> tuple[Callable[..., float], float]:
    """`moves.anneal`, and the share of the usual work that it can afford."""
    kernels = native.load("clusterkit.methods.kmeans.fast.compiled_swaps", listen=listen)
    return (kernels.anneal, 1.0) if kernels else (moves.anneal, _PYTHONS_SHARE)


def _fresh_activity(k: int) -> moves.Activity:
    """Every cluster counts as just changed."""
    return moves.Activity(
        np.zeros(k, np.int64), np.zeros(k, np.int64), np.zeros(k), np.zeros(3, np.int64)
    )


def refine(mover: Mover, centres: Floats, stream: RandomStream, listen: Listener) -> lloyd.Descent:
    """Search on from `centres`, and leave the partition at the best minimum found."""
    partition, (k, p) = mover.partition, centres.shape
    # A dropped cluster comes back as a twin of another, goes empty and takes the farthest row.
    centres = np.where(np.isnan(centres), centres[~np.isnan(centres[:, 0])][0], centres)
    lloyd.settle(partition, centres)
    descent = lloyd.settle(partition, remedy.search(partition, partition.costs(), listen)[0])
    n, wanted = partition.data.rows.n, min(6 + 4 * k, round(4 + 0.8 * k**1.5))
    # A swap takes more sweeps as clusters grow, and each sweep looks at the few that changed.
    cost = n * (p + 4) * min(k, 8 + k / 4) * (3 + math.sqrt(n / k) / 2)
    affordable = int(_SWAP_BUDGET / len(_HEATS) / cost)
    if k > 1 and affordable > 1:
        affordable = int(affordable * _annealer(listen)[1])
    if k > 1 and affordable < wanted:
        lloyd.settle(partition, _breathe(partition, stream, listen))
    if k > 1 and affordable > 1:
        _swap(mover, min(wanted, affordable), stream, listen)
    mover.descend(descent, SAFETY_ITERATIONS, without_runs(listen))
    return descent


def _row_costs(partition: Partition) -> Floats:
    def of_span(assignment: Assignment) -> list[Floats]:
        parts = assignment.span.chunks(partition.data.rows.p)
        return [
            assignment.span.weighted(assignment.own_distances(partition.anchors, part), part)
            for part in parts
        ]

    return np.concatenate(partition.assignments.per_block(of_span))


def _in_proportion(costs: Floats, shares: Floats) -> Ints:
    """Places drawn in proportion to `costs`."""
    running = costs.cumsum()
    return np.asarray(running[:-1].searchsorted(shares * running[-1], "right"))


def _usefulness(partition: Partition) -> Floats:
    """What each cluster's rows would lose by going to their second choice."""
    k = len(partition.anchors)

    def of_span(assignment: Assignment) -> list[Floats]:
        losses = []
        for part in assignment.span.chunks(k):
            table = distance_table(
                partition.distance, assignment.span.read(part), partition.anchors
            )
            own = assignment.labels[part], np.arange(table.shape[1])
            kept = table[own]
            table[own] = np.inf
            losses.append(
                sums_by(own[0], assignment.span.weighted(table.min(axis=0) - kept, part), k)
            )
        return losses

    return np.asarray(np.sum(partition.assignments.per_block(of_span), axis=0))


def _breathe(partition: Partition, stream: RandomStream, listen: Listener) -> Floats:
    k, data = len(partition.centres), partition.data
    depth = data.distinct_rows(k + min(k, _DEEPEST_BREATH)) - k
    best, centres, breaths = partition.total(), partition.centres, 0
    while depth and best:
        listen(Progress("Refining", breaths := breaths + 1, None))
        labels, costs = partition.labels(), _row_costs(partition)
        costliest = sums_by(labels, costs, k).argsort(kind="stable")[-depth:]
        added = [_in_proportion(costs * (labels == c), stream.rand(1))[0] for c in costliest]
        more = np.concatenate([partition.centres, data.rows.take(np.array(added))])
        lloyd.settle(partition, more, remedy.TRIAL_ITERATIONS)
        lloyd.settle(partition, _most_useful(partition, k), 2 * remedy.TRIAL_ITERATIONS)
        total = partition.total()
        if total > best * (1 - 1e-4):
            depth -= 1
        if total < best:
            best, centres = total, partition.centres
    return centres


def _most_useful(partition: Partition, k: int) -> Floats:
    """Drop centres down to k. Two neighbours both look useless, so one of them is spared."""
    anchors, usefulness = partition.anchors, _usefulness(partition)
    is_kept = np.ones(len(anchors), bool)
    for _ in range(len(anchors) - k):
        candidates = np.flatnonzero(is_kept)
        dropped = candidates[usefulness[candidates].argmin()]
        is_kept[dropped] = False
        gaps = partition.distance.paired(anchors, anchors[dropped])
        usefulness[np.where(is_kept, gaps, np.inf).argmin()] = np.inf
    return partition.centres[is_kept]


def _plan(
    partition: Partition, clusters: moves.Clusters, tries: int, heat: float, stream: RandomStream
) -> moves.Plan:
    costs, usefulness = _row_costs(partition), _usefulness(partition)
    rows = _in_proportion(costs, stream.rand(tries))
    # The least useful centres are moved most often, and some just shift within their own cluster.
    spare = 1 / (np.maximum(usefulness, 0) / (usefulness.mean() or 1) + 0.1) ** 2
    moved = _in_proportion(spare, stream.rand(tries))
    moved = np.where(stream.rand(tries) < _SHIFT_SHARE, clusters.labels[rows], moved)
    total = costs.sum() / partition.distance.factor(partition.data.rows.p)
    allowances = -np.log1p(-stream.rand(tries)) * heat * total / len(usefulness)
    kept = copy.deepcopy(clusters)
    return moves.Plan(
        np.column_stack([moved, rows]),
        allowances,
        _LEAST_GAIN * total,
        kept,
        clusters.labels.copy(),
    )


def _swap(mover: Mover, tries: int, stream: RandomStream, listen: Listener) -> None:
    """Make `tries` swaps at each heat, and leave the partition at the best labels met."""
    partition, (k, p) = mover.partition, mover.partition.centres.shape
    loops, activity = mover.loops(np.inf, listen), _fresh_activity(k)
    anneal, share = _annealer(listen)
    mover.descend(lloyd.Descent(), SAFETY_ITERATIONS, ignore)
    best, best_labels = partition.total(), partition.labels()
    factor, stages = partition.distance.factor(p), len(_HEATS)
    for stage, heat in enumerate(_HEATS * _MOST_ROUNDS):
        total = partition.total()
        if stage == stages or not total or activity.tally[2] * (p + 4) > 2 * _SWAP_BUDGET * share:
            break
        listen(Progress("Refining", stage, stages))
        clusters = mover.clusters(loops)
        plan = _plan(partition, clusters, tries, heat, stream)
        lowest = total - factor * anneal(mover.points, clusters, activity, plan)
        # A gain after a round's first stages shows a rugged problem, which gets another round.
        if lowest < best * (1 - 1e-9) and stages - stage <= len(_HEATS) - _EARLY_STAGES:
            stages += len(_HEATS)
        if lowest < best:
            best, best_labels = lowest, plan.best_labels
        mover.adopt(clusters.labels)
    mover.adopt(best_labels)


def _sieved_sweep(points: Points, clusters: Clusters, activity: Activity) -> float:
    """`moves.sweep` without compiled code. Only the few rows that might move go through it."""
    (n, p), k = points.X.shape, len(clusters.masses)
    gain = moves.sweep(points, clusters, activity, -k, 0)
    start, most = 0, max(1, CACHE_CELLS // (k * p))
    window = _FEWEST_ROWS
    while start < n:
        stop = min(start + min(window, most), n)
        for i in _hopefuls(points, clusters, slice(start, stop)).tolist():
            if step := moves.sweep(points, clusters, activity, i, i + 1):
                # Two centres have shifted, so the rest of the window must be looked at again.
                gain, stop = gain + step, i + 1
                break
        start, window = stop, max(2 * (stop - start), _FEWEST_ROWS)
    return gain


def _hopefuls(points: Points, clusters: Clusters, part: slice) -> Ints:
    X, weights, own = points.X[part], points.weights[part], clusters.labels[part]
    with np.errstate(all="ignore"):
        savings = _costs(points.geometry, clusters, X, weights, own, -1.0)
        every = np.arange(len(clusters.masses))[:, None]
        costs = _costs(points.geometry, clusters, X, weights, every, 1.0)
        is_shut = (every == own) | (clusters.sizes[every] == 0) | (costs >= savings * _SLACK)
    return np.flatnonzero(~is_shut.all(axis=0) & (weights > 0)) + int(part.start)


def _costs(
    geometry: int, clusters: Clusters, X: Floats, weights: Floats, chosen: Ints, sign: float
) -> Floats:
    """`moves._cost` of the rows, for the clusters that `chosen` sets beside them."""
    centres, masses = clusters.centres[chosen], clusters.masses[chosen]
    if geometry == moves.ABSOLUTE:
        beyond = np.maximum(sign * (centres[..., 0, :] - X), sign * (X - centres[..., 1, :]))
        return np.asarray(np.minimum(weights, masses) * np.maximum(beyond, 0).sum(axis=-1))
    gaps = X - centres[..., geometry, :]
    distances = np.einsum("...j,...j->...", gaps, gaps)
    if geometry == moves.SQUARED:
        return np.asarray(weights * distances * masses / (masses + sign * weights))
    lengths = masses * clusters.lengths[chosen]
    aligned, bend = lengths + sign * weights, weights * lengths * distances
    actual = np.sqrt(np.maximum(aligned * aligned - sign * bend, 0))
    return np.asarray(np.where(aligned > 0, 2 * bend / (aligned + actual), 2 * (actual - aligned)))
