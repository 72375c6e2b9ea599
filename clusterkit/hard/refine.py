"""The search past a local minimum. It only ever keeps a lower total.

First it breathes (after Fritzke's breathing k-means): add centres to the costliest clusters, then
take out the least useful. That mends gross faults at any size, at the batch loop's speed. Then it
swaps: move one to three centres onto costly rows and descend by single-row moves, which finds the
last per cent on data small enough to afford thousands of tries.
"""

import numpy as np

from clusterkit import starts
from clusterkit.arrays import Floats, Ints
from clusterkit.events import Listener, Progress, ignore
from clusterkit.hard import batch, moves
from clusterkit.hard.assignment import Assignment
from clusterkit.hard.online import Mover, fresh_activity
from clusterkit.hard.partition import Partition
from clusterkit.options import SAFETY_ITERATIONS
from clusterkit.products import distance_table
from clusterkit.stream import Stream

_DEEPEST_BREATH = 5
# A trial need not converge to show whether it gains.
_TRIAL_ITERATIONS = 25
_LEAST_GAIN = 1e-11
# Swapping stops after this many differences, about a second's work, however many tries that is.
_SWAP_BUDGET = 1.5e9
_LEAST_TRIES = 20
PATIENCE = (30, 8)
ROUNDS = 2


def refine(mover: Mover, centres: Floats, stream: Stream, listen: Listener) -> batch.Descent:
    """Search on from `centres`, and leave the partition at the best minimum found."""
    partition, (k, p) = mover.partition, centres.shape
    # A dropped cluster comes back as a twin of another, goes empty and takes the farthest row.
    centres = np.where(np.isnan(centres), centres[~np.isnan(centres[:, 0])][0], centres)
    if k > 1:
        can_swap = partition.data.rows.n * k * (p + 4) * 20 * _LEAST_TRIES < _SWAP_BUDGET
        if not can_swap:
            centres = _breathe(partition, centres, stream, listen)
        else:
            centres = _swap(mover, centres, stream, listen)
    descent = _settle(partition, centres, SAFETY_ITERATIONS)
    mover.descend(descent, SAFETY_ITERATIONS, ignore)
    return descent


def _settle(partition: Partition, centres: Floats, max_iter: int) -> batch.Descent:
    partition.start(centres)
    return batch.descend(partition, max_iter, "singleton", ignore)


def _row_costs(partition: Partition) -> Floats:
    def of_span(members: Assignment) -> list[Floats]:
        parts = members.span.chunks(partition.data.rows.p)
        return [members.span.weighted(members.own_distances(partition.anchors, part), part) for part in parts]

    return np.concatenate(partition.members.per_block(of_span))


def _costly_rows(costs: Floats, shares: Floats) -> Ints:
    """Rows drawn in proportion to their cost."""
    running = costs.cumsum()
    return np.minimum(running.searchsorted(shares * running[-1], "right"), len(costs) - 1)


def _usefulness(partition: Partition) -> Floats:
    """What each cluster's members would lose by going to their second choice."""
    k = len(partition.anchors)

    def of_span(members: Assignment) -> list[Floats]:
        losses = []
        for part in members.span.chunks(k):
            table = distance_table(partition.distance, members.span.X[part], partition.anchors)
            own = members.labels[part], np.arange(table.shape[1])
            kept = table[own]
            table[own] = np.inf
            losses.append(np.bincount(own[0], members.span.weighted(table.min(axis=0) - kept, part), k))
        return losses

    return np.asarray(np.sum(partition.members.per_block(of_span), axis=0))


def _breathe(partition: Partition, centres: Floats, stream: Stream, listen: Listener) -> Floats:
    k, data = len(centres), partition.data
    depth = data.distinct_rows(k + min(k, _DEEPEST_BREATH)) - k
    _settle(partition, centres, SAFETY_ITERATIONS)
    best, centres, breaths = partition.total(), partition.centres, 0
    while depth and best:
        listen(Progress("Refining", breaths := breaths + 1, None))
        labels, costs = partition.labels(), _row_costs(partition)
        costliest = np.bincount(labels, costs, k).argsort(kind="stable")[-depth:]
        added = [_costly_rows(costs * (labels == c), stream.rand(1))[0] for c in costliest]
        more = np.concatenate([partition.centres, data.rows.take(np.array(added))])
        _settle(partition, more, _TRIAL_ITERATIONS)
        _settle(partition, _most_useful(partition, k), 2 * _TRIAL_ITERATIONS)
        total = partition.total()
        if total > best * (1 - 1e-4):
            depth -= 1
        if total < best:
            best, centres = total, partition.centres
    return centres


def _most_useful(partition: Partition, k: int) -> Floats:
    """Drop centres down to k. Two neighbours each look useless, so dropping one spares the other."""
    anchors, usefulness = partition.anchors, _usefulness(partition)
    is_kept = np.ones(len(anchors), bool)
    for _ in range(len(anchors) - k):
        candidates = np.flatnonzero(is_kept)
        dropped = candidates[usefulness[candidates].argmin()]
        is_kept[dropped] = False
        gaps = partition.distance.paired(anchors, anchors[dropped])
        usefulness[np.where(is_kept, gaps, np.inf).argmin()] = np.inf
    return partition.centres[is_kept]


def _swap(mover: Mover, centres: Floats, stream: Stream, listen: Listener) -> Floats:
    partition, (k, p) = mover.partition, centres.shape
    loops = mover.loops(np.inf, listen)
    activity = fresh_activity(k)
    best, best_centres = np.inf, centres
    for attempt in range(ROUNDS):
        if attempt:
            centres = starts.plus(partition.data, k, stream, listen)
        _settle(partition, centres, SAFETY_ITERATIONS)
        clusters = mover.clusters(loops)
        activity.changed_in[:] = activity.tally[0] + 2
        loops.try_swaps(mover.points, clusters, activity, np.empty((0, 2), np.int64), 0.0)
        improved = True
        while improved:
            mover.adopt(clusters.labels)
            costs = _row_costs(partition)
            total = costs.sum()
            if total < best:
                best, best_centres = total, partition.centres
            listen(Progress("Refining", int(activity.tally[2] * (p + 4)), int(_SWAP_BUDGET)))
            least = _LEAST_GAIN * total / partition.distance.factor(p)
            base = mover.clusters(loops)
            tries = PATIENCE[0] + PATIENCE[1] * k
            plans = np.stack([(k * stream.rand(3 * tries)).astype(np.int64), _costly_rows(costs, stream.rand(3 * tries))], axis=1).reshape(tries, 3, 2)
            improved = False
            for t, plan in enumerate(plans):
                clusters = moves.Clusters(*[a.copy() for a in base])
                if loops.try_swaps(mover.points, clusters, activity, plan[: (1,1,2,1,2,3)[t % 6]], least) > least:
                    improved = True
                    break
    return best_centres
