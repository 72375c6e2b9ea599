"""k-means with limits on the rows in each cluster: each assignment is the best that they allow."""

from itertools import chain
from typing import Any

import numpy as np

from clusterkit import native
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Distance
from clusterkit.data.products import distance_table
from clusterkit.data.rows import LocalRows, Span, local
from clusterkit.data.starts import RunPlan
from clusterkit.errors import OptionError
from clusterkit.events import Listener
from clusterkit.methods.kmeans import transport
from clusterkit.methods.kmeans.lloyd import Partition, settle
from clusterkit.methods.kmeans.remedy import TRIAL_ITERATIONS, search
from clusterkit.native.signatures import steps_a_call
from clusterkit.options import Sizes
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, chunks

_KERNELS = "clusterkit.methods.kmeans.fast.compiled_transport"
# Some rows: their positions, how many clusters each lists, those clusters and their costs.
type _Listed = tuple[Ints, Ints, Ints, Floats]
# While many rows move, the change in the prices is first found on one row in so many.
_THINNING, _LEAST_THINNED_SIZE = 16, 40


class SizedPartition(Partition):
    def __init__(self, data: Dataset, k: int, sizes: Sizes, runs: int, listen: Listener) -> None:
        rows, (least, self.most) = local(data.rows), _size_limits(sizes, data.rows.n, k)
        if rows.weights is not None and not rows.weights.all():
            raise OptionError("--sizes counts rows, so remove those of weight 0")
        super().__init__(data, k, runs, 1, listen)
        self._balancer = Balancer(rows, data.distance, least, self.most, listen)

    def free_start(self, centres: Floats, plan: RunPlan) -> Floats:
        """Drawn centres after a run without limits, in the order of the sizes asked for."""
        free = Partition(self.data, len(centres), 1, TRIAL_ITERATIONS, plan.listen)
        settle(free, centres, TRIAL_ITERATIONS)
        if plan.start is None:
            settle(free, search(free, free.costs(), plan.listen)[0], 1)
        if (self.most == self.most[0]).all():
            return free.centres
        by_size = np.bincount(free.labels(), minlength=len(centres)).argsort(kind="stable")
        return free.centres[by_size[self.most.argsort(kind="stable").argsort()]]

    def start(self, centres: Floats) -> None:
        super().start(centres)
        self._balancer.restart(self.total() / self.data.rows.n or 1.0)
        self.transfer(*self._best_moves(self.labels()))

    def _best_moves(self, before: Ints) -> tuple[Ints, Ints]:
        self._balancer.assign(self.anchors)
        movers = np.flatnonzero(self._balancer.labels != before)
        return movers, self._balancer.labels[movers]

    def reassign(self) -> int:
        before = self.labels()
        movers, targets = self._best_moves(before)
        span, distance = local(self.data.rows).whole(), self.distance
        old = new = 0.0
        for part in chunks(len(movers), span.p):
            X, rows = span.read(movers[part]), movers[part]
            old += span.weighted(distance.paired(X, self.anchors[before[rows]]), rows).sum()
            new += span.weighted(distance.paired(X, self.anchors[targets[part]]), rows).sum()
        if new >= old * (1 - transport.TIE):  # rows would only change places with their equals
            return 0
        self.transfer(movers, targets)
        return len(movers)


def _size_limits(sizes: Sizes, n: int, k: int) -> tuple[Ints, Ints]:
    """Each cluster's least and most rows. Limits that cannot be met are refused."""
    limits.enforce(k, limits.SIZED_CLUSTERS, "clusters under --sizes")
    if sizes.each:
        if (len(sizes.each), sum(sizes.each)) != (k, n):
            raise OptionError(
                f"--sizes puts {sum(sizes.each):,} rows in {len(sizes.each)} clusters, but there "
                f"are {n:,} rows to cluster and -k is {k}"
            )
        return np.array(sizes.each), np.array(sizes.each)
    least, most = (n // k, -(-n // k)) if sizes.are_equal else (sizes.least, sizes.most or n)
    if not least * k <= n <= most * k:
        bound = f"at least {least * k:,}" if least * k > n else f"at most {most * k:,}"
        raise OptionError(f"under --sizes, {k} clusters hold {bound} rows, but there are {n:,}")
    return np.full(k, least), np.full(k, min(most, n))


class Balancer:
    """Finds the best assignment, by feeding `transport.py` the rows that nearly tie.

    Prices are kept from one assignment to the next, which then has few rows to move.
    """

    def __init__(
        self, rows: LocalRows, distance: Distance, least: Ints, most: Ints, listen: Listener
    ) -> None:
        self._rows, self._distance, self.least, self.most = rows, distance, least, most
        self._loops: Any = native.load(_KERNELS, 2e-5 * rows.n * len(most), listen) or transport
        self._coarse = None
        if (size := rows.n // _THINNING) >= _LEAST_THINNED_SIZE * len(most):
            chosen = np.sort(np.random.default_rng(0).choice(rows.n, size, replace=False))
            thin = rows.like(
                rows.take(chosen), None if rows.weights is None else rows.weights[chosen]
            )
            scaled = least * size // rows.n, -(-most * size // rows.n)
            self._coarse = Balancer(thin, distance, *scaled, listen)

    def restart(self, typical_cost: float) -> None:
        k, self._moved = len(self.most), self._rows.n
        self.prices, self.labels = np.zeros(k), np.zeros(self._rows.n, np.int32)
        # A row is listed for a move from one cluster to another that costs less than this.
        self._reach = np.full((k, k), typical_cost / 16)
        if self._coarse:
            self._coarse.restart(typical_cost)

    def assign(self, anchors: Floats) -> None:
        if self._coarse and _THINNING * self._moved > self._rows.n:
            coarse_prices = self._coarse.prices
            self._coarse.assign(anchors)
            self.prices = self.prices + (self._coarse.prices - coarse_prices)
        before, first_prices, reach = self.labels.copy(), self.prices, self._reach.min()
        while not self._balance(anchors):
            reach = self._reach.min()
        # The next assignment's prices will change about as much as this one's did.
        rises = self.prices - first_prices
        usual = np.median(np.abs(rises - np.median(rises))) / len(rises) ** 0.5
        self._reach = np.full_like(self._reach, max(8 * usual, reach * 0.75))
        self._moved = int(np.count_nonzero(self.labels != before))

    def _balance(self, anchors: Floats) -> bool:
        """Move rows towards the limits. False if that needs more rows than were listed."""
        k, loops, labels, prices = len(self.most), self._loops, self.labels, self.prices
        found, floors = zip(*self._rows.spans.map(self._near_ties, anchors), strict=True)
        lists = zip(*chain.from_iterable(found), strict=True)
        positions, counts, targets, costs = map(np.concatenate, lists)
        starts, floor = np.append(0, counts.cumsum()), np.min(floors, axis=0)
        rows = transport.Candidates(labels[positions], starts, targets, costs, floor.copy())
        # Only a full cluster may have a price, and only one at its least a subsidy.
        sizes, least, most = np.bincount(labels, minlength=k), self.least, self.most
        quotas = np.select([prices > 0, prices < 0], [most, least], sizes.clip(least, most))
        excess = np.append(sizes - quotas, quotas.sum() - len(labels))
        state = transport.Limits(least, most, quotas, excess, prices, np.zeros(k + 1))
        heaps, paths = transport.workspace(k, 2 * len(costs) + 4 * k * k + 4096)
        loops.offer_all(rows, heaps)
        outcome = transport.PAUSED
        while outcome == transport.PAUSED:
            outcome = loops.balance(rows, state, heaps, paths, steps_a_call(64 * k * k + 4096))
        labels[positions], rises = rows.labels, state.rises[:k] - state.rises[k]
        allowed = np.where(quotas > least, 0, -np.inf), np.where(quotas < most, 0, np.inf)
        self.prices = (prices + rises).clip(*allowed)  # against rounding
        spent = 2 * (rises[:, None] - rises)
        self._reach = np.maximum(2 * self._reach, spent * (spent > floor))
        return bool(outcome == transport.BALANCED)

    def _near_ties(self, span: Span, anchors: Floats) -> tuple[list[_Listed], Floats]:
        k, found = len(self.prices), list[_Listed]()
        floors: Floats = np.full((k, k), np.inf)
        for part in span.chunks(max(k, span.p)):
            table = span.weighted(distance_table(self._distance, span.read(part), anchors), part)
            starts = np.zeros(table.shape[1] + 1, np.int64)
            targets, costs = np.empty(table.size, np.int32), np.empty(table.size)
            rows = transport.Candidates(
                self.labels[span.first :][part], starts, targets, costs, floors
            )
            self._loops.list_near_ties(np.ascontiguousarray(table), self.prices, self._reach, rows)
            close, edges = np.flatnonzero(np.diff(starts)), slice(starts[-1])
            listed = np.diff(starts)[close], targets[edges].copy(), costs[edges].copy()
            found.append((span.first + part.start + close, *listed))
        return found, floors
