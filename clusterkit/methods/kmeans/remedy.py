"""The remedy for a poor minimum, in which some groups share a centre while others have two.

A swap merges two clusters and splits a third. Its worth is estimated from the centres and a sample
of each cluster, so the rows are gone through again only when there is something to gain.
"""

from collections.abc import Iterator
from itertools import count, product
from typing import NamedTuple

import numpy as np

from clusterkit.data.distances import Distance, Geometry
from clusterkit.data.products import distance_table, own_distances
from clusterkit.events import Listener, Progress, ignore
from clusterkit.methods.kmeans.assignment import Assignment
from clusterkit.methods.kmeans.lloyd import Partition, descend, settle
from clusterkit.options import SAFETY_ITERATIONS
from clusterkit.support.arrays import Floats, Ints, Sparse, chunks, cuts, sums_by

_SAMPLE_ROWS = 400  # of each cluster
_TAKEN_CELLS = 1 << 20
# A trial need not converge to show whether it gains.
TRIAL_ITERATIONS = 25
# Swaps must promise this share of the margin, since the descent that follows adds to their gain.
_PROMISE = 0.4
# Small data affords swaps that promise nothing, and more of them once a gain shows it to be rugged.
_LONG_SHOTS, _MORE_LONG_SHOTS = 4, 25
_LONG_SHOT_ROWS, _LONG_SHOT_DIFFERENCES = 99_999, 30_000_000
ROUNDING = 1e-12  # totals that differ by a smaller share are the same
_POLISHED_CELLS = 1 << 16
_MOST_TIE_ROUNDS = 100  # only rounding could make them go on


class Verdict(NamedTuple):
    fault: str | None  # of the run, which was then remedied
    lowest: float  # of the totals met on the way


def apply(partition: Partition, masses: Floats, costs: Floats, listen: Listener) -> Verdict:
    """Go on from the centres of a converged run with these masses and costs.

    If it has a fault, the partition is left at a sound result.
    """
    original = partition.centres
    partition.reassign()
    partition.untie()
    has_ties = (partition.masses != masses).any()
    centres, found, lowest = search(partition, costs, listen)
    # Beside a few large groups, a small one is worth less than the margin but more than is typical.
    # Twice the median. NumPy's own would import its masked arrays, a delay to every small run.
    middles = np.sort(found)[[(len(found) - 1) // 2, len(found) // 2]]
    fall = min(_margin(costs), float(middles.sum()) or np.inf)
    if found.sum() < costs.sum() - fall * _PROMISE:
        settle(partition, centres)
        untie(partition)
        if partition.total() < costs.sum() - fall:
            return Verdict("a poor minimum, which was mended", lowest)
    if not has_ties:
        return Verdict(None, lowest)
    settle(partition, original)
    untie(partition)
    return Verdict("ties that predict would break otherwise, so those rows were moved", lowest)


def untie(partition: Partition) -> None:
    """Descend until every tied row is with the lowest number, as `predict` would have it."""
    for _ in range(_MOST_TIE_ROUNDS):
        if partition.reassign() + partition.untie() == 0:
            break
        descend(partition, SAFETY_ITERATIONS, "singleton", ignore)


def search(partition: Partition, costs: Floats, listen: Listener) -> tuple[Floats, Floats, float]:
    """The best centres found from a converged partition with these costs, and their costs. Also
    the lowest total met, since a slight gain is not followed up.

    The partition is left at the last trial, if there was one.
    """
    centres, first, n = partition.centres, costs.sum(), partition.data.rows.n
    lowest = float(first)
    affordable = min(_LONG_SHOT_ROWS // n, _LONG_SHOT_DIFFERENCES // (n * centres.size))
    for rounds in count(1):
        listen(Progress("Looking for merged groups", rounds, None))
        total, step = costs.sum(), _margin(costs)
        long_shots = _MORE_LONG_SHOTS if total < first - step / 5 else _LONG_SHOTS
        for swaps in _trials(partition, costs, min(affordable, long_shots)):
            settle(partition, _swapped(centres, swaps), TRIAL_ITERATIONS)
            found = partition.costs()
            if found.sum() < total + step / 2 and polish(partition):
                found = partition.costs()
            lowest = min(lowest, float(found.sum()))
            if found.sum() < total - step / 50:
                centres, costs = partition.centres, found
                break
        else:
            break
    return centres, costs, lowest


def _margin(costs: Floats) -> float:
    """By how much a total must fall to be clearly better: half an average cluster's cost."""
    return float(costs.mean() / 2)


def polish(partition: Partition) -> bool:
    """Move single rows by Hartigan's rule, where clusters are small enough for one row to shift
    them. No two moves of a pass share a cluster, so each gains what it promised."""
    rows, k = partition.data.rows, len(partition.masses)
    if partition.distance.geometry is not Geometry.SQUARED or rows.n * k > _POLISHED_CELLS:
        return False
    before = partition.centres
    for _ in range(TRIAL_ITERATIONS):
        found = partition.assignments.per_block(_single_moves, partition.anchors, partition.masses)
        busy, moves = dict[int, tuple[float, int, int]](), []
        for gain, position, own, target in sorted(found, reverse=True):
            move = gain, own, target  # which equal rows make together
            if busy.get(own, move) == busy.get(target, move) == move:
                busy[own] = busy[target] = move
                moves.append((position, target))
        if not moves:
            break
        partition.transfer(*np.array(moves).T)
        partition.recentre()
    return partition.centres is not before


def _single_moves(
    assignment: Assignment, anchors: Floats, masses: Floats
) -> list[tuple[float, int, int, int]]:
    """The gain, position, cluster and target of each row that gains by moving."""
    span, own = assignment.span, assignment.labels
    # If one of a heavy row's repeats gains, so do the rest.
    weights = np.minimum(span.weighted(np.ones(len(own)), slice(None)), 1)
    places = np.arange(len(own))
    table = distance_table(assignment.distance, span.compact(), anchors) * masses[:, None]
    left = masses[own] - weights
    savings = table[own, places] / np.where(left > 0, left, np.inf)
    table /= masses[:, None] + weights
    table[own, places] = np.inf
    gains = weights * (savings * (1 - 1e-9) - table.min(axis=0))
    rows = np.flatnonzero(gains > 0)
    columns = gains[rows], span.first + rows, own[rows], table[:, rows].argmin(axis=0)
    return list(zip(*(column.tolist() for column in columns), strict=True))


class Split(NamedTuple):
    gain: float
    cluster: int
    halves: Floats  # (2, p)


class Merge(NamedTuple):
    loss: float
    kept: int
    freed: int
    centre: Floats


type Swap = tuple[Split, Merge]


def _swapped(centres: Floats, swaps: list[Swap]) -> Floats:
    centres = centres.copy()
    for split, merge in swaps:
        # If the split cluster is one of the pair, its halves take the place of both.
        kept, freed = (merge.freed, merge.kept) if split.cluster == merge.freed else merge[1:3]
        centres[kept] = merge.centre
        centres[[split.cluster, freed]] = split.halves
    return centres


def _trials(partition: Partition, costs: Floats, long_shots: int) -> list[list[Swap]]:
    """Sets of swaps to try: all that pay at once, and then the best single ones."""
    if len(costs) == 1 or not costs.any():
        return []
    merges = _merges(partition)
    # A split gains no more than its cluster costs, which rules out all on well-parted groups.
    candidates = np.flatnonzero((costs > merges[0].loss) | bool(long_shots))
    splits = sorted(_splits(partition, costs, candidates), key=lambda split: -split.gain)
    paying, busy = list[Swap](), set[int]()
    for split in splits:
        if split.cluster not in busy:
            merge = next((m for m in merges if m.kept not in busy and m.freed not in busy), None)
            if merge is None or merge.loss >= split.gain:
                break
            paying.append((split, merge))
            busy |= {split.cluster, merge.kept, merge.freed}
    singles = list(product(splits[:long_shots], merges[:long_shots]))
    singles.sort(key=lambda swap: swap[1].loss - swap[0].gain)
    promised = sum(split.gain - merge.loss for split, merge in paying)
    return [paying] * (promised > _PROMISE * _margin(costs)) + [[s] for s in singles[:long_shots]]


def _merges(partition: Partition) -> list[Merge]:
    """Each cluster with the one that it joins most cheaply, by Ward's formula; cheapest first."""
    distance, anchors, masses = partition.distance, partition.anchors, partition.masses
    k = len(masses)
    partners, losses = np.empty(k, np.intp), np.empty(k)
    for part in chunks(k, k):
        table = distance_table(distance, anchors, anchors[part])
        table *= masses[part, None] / (masses[part, None] + masses) * masses
        np.fill_diagonal(table[:, part], np.inf)
        partners[part], losses[part] = table.argmin(axis=1), table.min(axis=1)
    shares = (masses / (masses + masses[partners]))[:, None]
    merged = shares * partition.centres + (1 - shares) * partition.centres[partners]
    is_repeat = (partners[partners] == np.arange(k)) & (partners > np.arange(k))
    order = [c for c in losses.argsort(kind="stable").tolist() if not is_repeat[c]]
    return [Merge(float(losses[c]), int(partners[c]), c, merged[c]) for c in order]


def _splits(partition: Partition, costs: Floats, clusters: Ints) -> Iterator[Split]:
    """A split of each of these clusters, from a sample of its rows."""
    distance, rates = partition.distance, np.zeros((2, len(costs)))
    rates[0, clusters] = _SAMPLE_ROWS / partition.masses[clusters]
    missed = []
    for cluster, X, weights in _samples(partition, rates):
        anchor, alike = partition.anchors[cluster, None], np.zeros(len(weights), np.intp)
        seen = weights @ own_distances(distance, X, anchor, alike)
        if costs[cluster] - seen > _PROMISE * _margin(costs):
            missed.append(cluster)
        else:
            yield _split(distance, cluster, X, weights)
    # Cost that the sample does not explain lies in a few far rows, so rows are drawn by cost too.
    rates[1, missed] = _SAMPLE_ROWS / costs[missed]
    for cluster, X, weights in _samples(partition, rates * (rates[1] > 0)):
        yield _split(distance, cluster, X, weights)


def _samples(partition: Partition, rates: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Each cluster that has a rate, with some of its rows and the weight that they stand for."""
    if not rates.any():
        return
    rows = partition.data.rows
    positions, labels, weights = drawn(partition, rates)
    order = labels.argsort(kind="stable")
    clusters, starts = np.unique(labels[order], return_index=True)
    edges = [*starts.tolist(), len(order)]
    for batch in cuts(len(clusters), 1 + _TAKEN_CELLS // (_SAMPLE_ROWS * rows.p)):
        chosen = order[edges[batch.start] : edges[batch.stop]]
        X, first = rows.compact(positions[chosen]), edges[batch.start]
        if partition.distance.takes_gaps:  # in a gap, a row is taken to be like its centre
            X = np.where(np.isnan(X), partition.anchors[labels[chosen]], X)
        for at in range(batch.start, batch.stop):
            own = slice(edges[at] - first, edges[at + 1] - first)
            yield int(clusters[at]), X[own], weights[chosen[own]]


def drawn(partition: Partition, rates: Floats) -> tuple[Ints, Ints, Floats]:
    """The positions and labels of a sample, and the weight that each row stands for."""
    parts = partition.assignments.per_block(_draw, partition.anchors, rates)
    positions, labels, weights = map(np.concatenate, zip(*parts, strict=True))
    return positions, labels, weights


def _draw(
    assignment: Assignment, anchors: Floats, rates: Floats
) -> list[tuple[Ints, Ints, Floats]]:
    """A row's chance is its weight times its cluster's first rate, plus its cost times the second.

    Its lot follows from its position alone, by steps of the golden ratio.
    """
    span, parts = assignment.span, []
    for part in span.chunks(span.row_cells if rates[1].any() else 1):
        labels = assignment.labels[part]
        rate = rates[0].take(labels)
        if rates[1].any():
            rate += rates[1].take(labels) * assignment.own_distances(anchors, part)
        first, chances = span.first + part.start, np.minimum(span.weighted(rate, part), 1)
        lots = (np.arange(len(labels), dtype=np.uint32) + first % 2**32) * np.uint32(0x9E3779B9)
        chosen = np.flatnonzero(lots < chances * 2.0**32)
        weights = span.weighted(1 / chances[chosen].clip(1e-300), chosen + part.start)
        parts.append((first + chosen, labels[chosen], weights))
    return parts


def _along_longest(X: Floats | Sparse, shares: Floats, mean: Floats) -> Floats:
    """Each row's place along the rows' longest direction."""
    if not isinstance(X, np.ndarray):
        from clusterkit.methods.kmeans.sparse import along_longest

        return along_longest(X, shares, mean)
    centred = X - mean
    centred /= np.abs(centred).max() or 1
    along = centred @ centred[np.vecdot(centred, centred).argmax()]
    for _ in range(3):  # power iterations
        along = centred @ ((shares * along) @ centred)
        along /= np.abs(along).max() or 1
    return np.asarray(along)


def _split(distance: Distance, cluster: int, X: Floats | Sparse, weights: Floats) -> Split:
    """The best cut across the rows' longest direction."""
    shares = weights / weights.sum()
    mean = shares @ X
    along = _along_longest(X, shares, mean)
    order = along.argsort(kind="stable")
    below, moment = shares[order[:-1]].cumsum(), (shares * along)[order[:-1]].cumsum()
    if not along.any() or len(along) < 2:
        return Split(0.0, cluster, np.stack([mean, mean]))
    sides = np.zeros(len(along), np.intp)
    before = own_distances(distance, X, distance.anchors(mean[None]), sides)
    sides[order[1 + (moment**2 / np.maximum(below * (1 - below), 1e-300)).argmax() :]] = 1
    side_weights = np.stack([1 - sides, sides]) * weights
    halves = side_weights @ X / sums_by(sides, weights, 2)[:, None]
    after = own_distances(distance, X, distance.anchors(halves), sides)
    return Split(float(weights @ (before - after)), cluster, halves)
