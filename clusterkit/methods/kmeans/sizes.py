"""k-means with limits on the rows in each cluster: each assignment is the best that they allow."""

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.rows.local import local
from clusterkit.errors import OptionError
from clusterkit.events import Listener
from clusterkit.methods.kmeans import transport
from clusterkit.methods.kmeans.balancing import Balancer
from clusterkit.methods.kmeans.lloyd import settle
from clusterkit.methods.kmeans.partition import Partition
from clusterkit.methods.kmeans.repair import TRIAL_ITERATIONS, search
from clusterkit.methods.run_plan import RunPlan
from clusterkit.options import Sizes
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, chunks


def size_limits(sizes: Sizes, n: int, k: int) -> tuple[Ints, Ints]:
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


class SizedPartition(Partition):
    def __init__(self, data: Dataset, k: int, sizes: Sizes, runs: int, listen: Listener) -> None:
        rows, (least, self.most) = local(data.rows, "--sizes"), size_limits(sizes, data.rows.n, k)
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
