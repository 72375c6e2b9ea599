"""Single-row moves that allow for the shift of both centres (Hartigan's rule), and `--refine`'s
swaps: move a centre, descend by such moves, keep or undo.

These are bare loops. Python runs them as they are on small jobs, and `fast/` compiles the same
functions for large ones, with the same arithmetic.

Costs are sums of squared or absolute differences, without a distance's constant factor.
"""

import math
from typing import Any, NamedTuple

from clusterkit.data.distances import Geometry
from clusterkit.native.signatures import (
    Cube,
    LabelMatrix,
    Labels,
    LongCube,
    LongMatrix,
    Longs,
    Matrix,
    Out,
    Vector,
)
from clusterkit.support.arrays import Floats

SQUARED, SPHERICAL, ABSOLUTE = (int(geometry) for geometry in Geometry)
# A move must gain more than rounding could explain, or ties would go back and forth for ever.
_MARGIN = 1 - 1e-12
# Gains dwindle from sweep to sweep, so a swap that is this many sweeps' gain behind is given up.
_HOPE = 3.0
# Rounding in the centres can feign gains for ever, and compiled code cannot be interrupted.
_MOST_SWEEPS = 200


class Points(NamedTuple):
    X: Matrix  # (n, p)
    weights: Vector  # (n,)
    order: LabelMatrix  # (p, n) each column's rows in ascending order; medians only
    ranks: LabelMatrix  # (p, n) the inverse of `order`
    heaviest: float
    geometry: int


class Clusters(NamedTuple):
    labels: Out[Labels]  # (n,)
    masses: Out[Vector]  # (k,)
    sizes: Out[Longs]  # (k,) members that carry weight
    # (k, 2, p). For means: the mean, and its direction on the sphere. For medians: the least and
    # greatest value that the median can take when one row joins or leaves.
    centres: Out[Cube]
    lengths: Out[Vector]  # (k,) of the mean, on the sphere
    cursors: Out[LongCube]  # (k, 2, p) the ranks of those two values; medians only
    below: Out[Cube]  # (k, 2, p) the members' weight at lower ranks


class Activity(NamedTuple):
    """A row need only be tried against the clusters that changed since it was last tried."""

    changed_in: Out[Longs]  # (k,) the sweep
    live: Out[Longs]  # (k,) clusters that changed in this sweep or the last
    # (k,) at most the squared gap to any centre worth trying, times that one's discount on joining.
    clearance: Out[Vector]
    tally: Out[Longs]  # this sweep's number, live clusters, distances measured


def _squared(first: Floats, second: Floats) -> float:
    distance = 0.0
    for j in range(len(first)):
        distance += (first[j] - second[j]) * (first[j] - second[j])
    return distance


def _cost(points: Points, clusters: Clusters, i: int, c: int, sign: float) -> float:
    """What row i adds to cluster c by joining (sign 1), or saves by leaving it (sign -1).

    For medians with unequal weights this errs towards moving, and `exact_cost` decides.
    """
    X, centres = points.X, clusters.centres
    weight: float = points.weights[i]
    mass: float = clusters.masses[c]
    distance = 0.0
    if points.geometry == ABSOLUTE:
        for j in range(X.shape[1]):
            if sign > 0:
                distance += max(centres[c, 0, j] - X[i, j], X[i, j] - centres[c, 1, j], 0.0)
            else:
                distance += max(X[i, j] - centres[c, 0, j], centres[c, 1, j] - X[i, j])
        return min(weight, mass) * distance
    distance = _squared(X[i], centres[c, points.geometry])
    if points.geometry == SQUARED:
        after = mass + sign * weight
        return weight * distance * mass / after if after > 0 else 0.0
    # On the sphere a cluster costs twice its mass less twice the length of its sum.
    length: float = mass * clusters.lengths[c]
    aligned, bend = length + sign * weight, weight * length * distance
    actual = math.sqrt(max(aligned * aligned - sign * bend, 0.0))
    return 2 * bend / (aligned + actual) if aligned > 0 else 2 * (actual - aligned)


def exact_cost(points: Points, clusters: Clusters, i: int, c: int, sign: float) -> float:
    """A median's cost is the area under min(weight below, weight above) along each column."""
    if points.geometry != ABSOLUTE:
        return _cost(points, clusters, i, c, sign)
    X, weight, mass = points.X, points.weights[i], clusters.masses[c]
    spare, cost = weight if sign < 0 else 0.0, 0.0
    for j in range(X.shape[1]):
        x, left, right = X[i, j], clusters.centres[c, 0, j], clusters.centres[c, 1, j]
        cost += min(weight, mass) * max(left - x, x - right, 0.0)
        below = clusters.below[c, 0, j]
        for rank in range(clusters.cursors[c, 0, j], clusters.cursors[c, 1, j] + 1):
            member = points.order[j, rank]
            if clusters.labels[member] == c:
                right = X[member, j]
                split, excess = min(max(x, left), right), 2 * below - mass
                cost += (split - left) * min(max(spare + excess, 0.0), weight)
                cost += (right - split) * min(max(spare - excess, 0.0), weight)
                left, below = right, below + points.weights[member]
    return cost


def bracket_medians(points: Points, clusters: Clusters, c: int) -> None:
    """Walk cluster c's cursors to the members that bracket its median."""
    order, weights, labels, mass = points.order, points.weights, clusters.labels, clusters.masses[c]
    for side in range(2):
        # The first member at which the running weight passes `goal`. The nudge widens the bracket
        # over rounding, but not over a whole row's weight.
        goal = (mass + (2 * side - 1) * points.heaviest * (1 - 1e-9)) / 2
        for j in range(len(order)):
            rank, below = clusters.cursors[c, side, j], clusters.below[c, side, j]
            while rank > 0:
                rank -= 1
                if labels[order[j, rank]] == c and weights[order[j, rank]] > 0:
                    below -= weights[order[j, rank]]
                    if below <= goal:
                        break
            for ahead in range(rank, len(labels)):
                member = order[j, ahead]
                if labels[member] == c and weights[member] > 0:
                    clusters.centres[c, side, j] = points.X[member, j]
                    clusters.cursors[c, side, j], clusters.below[c, side, j] = ahead, below
                    below += weights[member]
                    if below > goal:
                        break


def _shift(points: Points, clusters: Clusters, i: int, c: int, sign: float) -> None:
    X, centres, weight = points.X, clusters.centres, sign * points.weights[i]
    clusters.masses[c] += weight
    clusters.sizes[c] += int(sign)
    if points.geometry == ABSOLUTE:
        for side in range(2):
            for j in range(X.shape[1]):
                if points.ranks[j, i] < clusters.cursors[c, side, j]:
                    clusters.below[c, side, j] += weight
        bracket_medians(points, clusters, c)
        return
    share, squares = weight / clusters.masses[c], 0.0
    for j in range(X.shape[1]):
        centres[c, 0, j] += share * (X[i, j] - centres[c, 0, j])
        squares += centres[c, 0, j] * centres[c, 0, j]
    if points.geometry == SPHERICAL:
        clusters.lengths[c] = math.sqrt(squares)
        for j in range(X.shape[1]):
            centres[c, 1, j] = centres[c, 0, j] / clusters.lengths[c] if squares else 0.0


def can_leave(points: Points, clusters: Clusters, i: int) -> bool:
    own = clusters.labels[i]
    return bool(clusters.sizes[own] > 1 and 0 < points.weights[i] < clusters.masses[own])


def _discount(points: Points, clusters: Clusters, c: int) -> float:
    """Joining cluster c costs a row at least this share of its weighted distance."""
    heft: float = clusters.masses[c] * (
        clusters.lengths[c] if points.geometry == SPHERICAL else 1.0
    )
    return heft / (heft + points.heaviest)


def _note_gaps(points: Points, clusters: Clusters, activity: Activity, c: int) -> None:
    """Live cluster c is worth trying for every row, and every cluster for c's rows."""
    if points.geometry == ABSOLUTE:
        return
    centre, discount, own = (
        clusters.centres[c, points.geometry],
        _discount(points, clusters, c),
        math.inf,
    )
    for other in range(len(clusters.masses)):
        if other != c and clusters.sizes[other]:
            gap = _squared(centre, clusters.centres[other, points.geometry])
            activity.clearance[other] = min(activity.clearance[other], gap * discount)
            own = min(own, gap * _discount(points, clusters, other))
    activity.clearance[c] = own


def move(points: Points, clusters: Clusters, activity: Activity, i: int, target: int) -> None:
    own, clusters.labels[i] = clusters.labels[i], target
    for end in range(2):
        c = target if end else own
        _shift(points, clusters, i, c, 2.0 * end - 1)
        if activity.changed_in[c] < activity.tally[0] - 1:
            activity.live[activity.tally[1]] = c
            activity.tally[1] += 1
        activity.changed_in[c] = activity.tally[0]


def cheapest(
    points: Points, clusters: Clusters, activity: Activity, i: int, to_beat: float, everywhere: bool
) -> tuple[int, float]:
    """The other cluster that row i joins most cheaply, or -1 if none is under `to_beat`."""
    best, count = -1, len(clusters.masses) if everywhere else activity.tally[1]
    for place in range(count):
        c = place if everywhere else activity.live[place]
        if c != clusters.labels[i] and clusters.sizes[c]:
            cost = _cost(points, clusters, i, c, 1.0)
            if cost < to_beat and points.geometry == ABSOLUTE:
                cost = exact_cost(points, clusters, i, c, 1.0)
            if cost < to_beat:
                best, to_beat = c, cost
    activity.tally[2] += count + 1
    return best, to_beat


def begin_sweep(activity: Activity, skip: int) -> None:
    activity.tally[0] += skip
    activity.tally[1] = 0
    for c in range(len(activity.live)):
        if activity.changed_in[c] >= activity.tally[0] - 1:
            activity.live[activity.tally[1]] = c
            activity.tally[1] += 1


def sweep(points: Points, clusters: Clusters, activity: Activity, first: int, last: int) -> float:
    """Go through the rows in order, moving each that lowers the total. Returns the gain.

    A sweep has a step for each cluster, numbered from -k, and then one for each row. This call
    makes those from `first` to before `last`.
    """
    k = len(clusters.masses)
    if first == -k:
        begin_sweep(activity, 1)
        for c in range(k):
            activity.clearance[c] = 0.0 if points.geometry == ABSOLUTE else math.inf
    for place in range(first + k, min(last + k, activity.tally[1])):
        _note_gaps(points, clusters, activity, activity.live[place])
    gain = 0.0
    for i in range(max(first, 0), last):
        if not can_leave(points, clusters, i):
            continue
        own = clusters.labels[i]
        own_changed = activity.changed_in[own] >= activity.tally[0] - 1
        saving = _cost(points, clusters, i, own, -1.0)
        # By the triangle inequality, a row within half the clearance has nowhere better to go.
        if 4 * saving < activity.clearance[own] * points.weights[i]:
            continue
        target, cost = cheapest(points, clusters, activity, i, saving * _MARGIN, own_changed)
        if target >= 0:
            saving = exact_cost(points, clusters, i, own, -1.0)
            if cost < saving * _MARGIN:
                move(points, clusters, activity, i, target)
                _note_gaps(points, clusters, activity, own)
                _note_gaps(points, clusters, activity, target)
                gain += saving - cost
    return gain


class Plan(NamedTuple):
    swaps: LongMatrix  # (trials, 2) a cluster, and the row to move it to
    allowances: Vector  # (trials,) the loss that each may bring and still be kept
    least_gain: float
    kept: Clusters  # room for a copy
    best_labels: Out[Labels]


def _relocate(points: Points, clusters: Clusters, activity: Activity, c: int, seed: int) -> float:
    """Make row `seed` the only member of cluster c. Returns the gain, which is mostly a loss."""
    gain = 0.0
    for step in range(-1, len(points.X)):
        i = seed if step < 0 else step
        own = clusters.labels[i]
        if (own == c) == (i == seed) or not can_leave(points, clusters, i):
            continue
        if i == seed:
            target, cost = c, exact_cost(points, clusters, i, c, 1.0)
        else:
            target, cost = cheapest(points, clusters, activity, i, math.inf, True)
        if target >= 0:
            gain += exact_cost(points, clusters, i, own, -1.0) - cost
            move(points, clusters, activity, i, target)
    return gain


def _copy(source: Any, target: Any) -> None:
    for place in range(source.size):
        target.flat[place] = source.flat[place]


def _copy_clusters(source: Clusters, target: Clusters) -> None:
    _copy(source.labels, target.labels)
    _copy(source.masses, target.masses)
    _copy(source.sizes, target.sizes)
    _copy(source.centres, target.centres)
    _copy(source.lengths, target.lengths)
    _copy(source.cursors, target.cursors)
    _copy(source.below, target.below)


def anneal(points: Points, clusters: Clusters, activity: Activity, plan: Plan) -> float:
    """Try each swap of the plan in turn, sweeping to a standstill after it.

    `clusters` ends at the last swap kept. Returns the greatest gain on the way, whose labels are
    left in the plan.
    """
    _copy_clusters(clusters, plan.kept)
    level = best = 0.0
    for trial in range(len(plan.swaps)):
        begin_sweep(activity, 2)
        gain = _relocate(points, clusters, activity, plan.swaps[trial, 0], plan.swaps[trial, 1])
        needed, step = -plan.allowances[trial], math.inf
        for _ in range(_MOST_SWEEPS):
            if not (step > plan.least_gain and gain + _HOPE * step > needed):
                break
            step = sweep(points, clusters, activity, -len(clusters.masses), len(points.X))
            gain += step
        if gain > needed:
            level += gain
            _copy_clusters(clusters, plan.kept)
            if level > best + plan.least_gain:
                best = level
                _copy(clusters.labels, plan.best_labels)
        else:
            _copy_clusters(plan.kept, clusters)
    return best
