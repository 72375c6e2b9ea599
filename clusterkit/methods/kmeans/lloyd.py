"""Lloyd's loop, which MATLAB calls the batch phase: recompute the centres, reassign the rows,
until no row moves. It works on a `Partition`."""

from dataclasses import dataclass
from operator import methodcaller

import numpy as np

from clusterkit.data import starts
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import medians
from clusterkit.data.rows import PerSpan, local
from clusterkit.errors import FitError
from clusterkit.events import Iteration, Listener, Preview, Reassigned, ignore
from clusterkit.methods.kmeans.assignment import Assignment, CellGrid, Reassignment, SumGrid
from clusterkit.methods.kmeans.fast.screens import assignments
from clusterkit.options import SAFETY_ITERATIONS
from clusterkit.support.arrays import Floats, Ints, chunks, cuts

_FIRST_CHECKPOINT = 64
_MEDIAN_CELLS = 1 << 22


@dataclass
class Descent:
    iterations: int = 0
    converged: bool = False
    cycled: bool = False
    # The first iteration at which a cluster was left empty, if one was.
    emptied_at: int | None = None
    checkpoint: bytes = b""


class EmptyClusterError(FitError):
    """A cluster lost all its rows under `--empty-action error`."""


def descend(partition: Partition, max_iter: int, empty_action: str, listen: Listener) -> Descent:
    """Iterate from a started partition. Its centres end as those of its final labels."""
    descent, moved = Descent(), partition.data.rows.n
    while moved:
        descent.iterations += 1
        partition.recentre()
        if partition.has_empty:
            _treat_empty_clusters(partition, descent, empty_action)
        announce(partition, descent.iterations, 1, moved, listen)
        if descent.iterations >= max_iter or _has_cycled(partition, descent):
            return descent
        moved = partition.reassign()
        listen(Reassigned(moved, partition.preview))
    descent.converged = True
    return descent


def _treat_empty_clusters(partition: Partition, descent: Descent, action: str) -> None:
    descent.emptied_at = descent.emptied_at or descent.iterations
    if action == "error":
        raise EmptyClusterError(f"Empty cluster created at iteration {descent.iterations}")
    if action == "singleton":
        for cluster in np.flatnonzero(partition.masses == 0).tolist():
            partition.fill_with_farthest(cluster)


def _has_cycled(partition: Partition, descent: Descent) -> bool:
    """Only rounding in the centres can bring a run back to where it was (Brent's check)."""
    if descent.iterations >= _FIRST_CHECKPOINT:
        state = partition.state()
        descent.cycled = state == descent.checkpoint
        if descent.iterations.bit_count() == 1:
            descent.checkpoint = state
    return descent.cycled


def settle(partition: Partition, centres: Floats, max_iter: int = SAFETY_ITERATIONS) -> Descent:
    """A silent run from these centres."""
    partition.start(centres)
    return descend(partition, max_iter, "singleton", ignore)


def announce(partition: Partition, number: int, phase: int, moved: int, listen: Listener) -> None:
    preparation = partition.data.preparation
    listen(
        Iteration(
            number,
            phase,
            moved,
            lambda: float(preparation.distances_out(partition.total())),
            lambda: preparation.centres_out(partition.centres),
            partition.preview,
        )
    )


class Partition:
    """All the rows' labels, which stay with the spans, and their centres."""

    plus_start = staticmethod(starts.plus)
    centres: Floats  # (k, p) in working units; NaN for an empty or dropped cluster
    anchors: Floats
    sums: Floats  # (k, p)
    masses: Floats  # (k,)

    def __init__(self, data: Dataset, k: int, runs: int, max_iter: int, listen: Listener) -> None:
        self.data, self.distance = data, data.distance
        grid = CellGrid if self.distance.takes_gaps else SumGrid
        self._grid = grid.covering(data.extent, data.rows.n)
        self.assignments = assignments(data, self._grid, k, runs, max_iter, listen)

    @staticmethod
    def numbers(data: Dataset, anchors: Floats, listen: Listener) -> PerSpan[Ints]:
        """Each row's nearest centre, from 1, with no sums kept."""
        once = assignments(data, SumGrid.absent(), len(anchors), 1, 1, listen)
        return once.spawn(_numbered_once, anchors)

    @property
    def has_empty(self) -> bool:
        return bool(np.count_nonzero(self.masses) < len(self.masses))

    def start(self, centres: Floats) -> None:
        """Give every row to the nearest of these centres."""
        self._set_centres(centres)
        self._labels_at_medians: Ints | None = None
        self._take_in(self.assignments.map(methodcaller("restart", self.anchors)))

    def release(self) -> None:
        """Make room for drawing the next start."""
        self.assignments.map(methodcaller("release"))

    def reassign(self) -> int:
        """Give every row to its nearest centre. Returns the rows moved."""
        return self._take_in(self.assignments.map(Assignment.reassign, self.anchors))

    def untie(self) -> int:
        """Give each tied row to the lowest number, as `predict` does. Returns the rows moved."""
        return self._take_in(self.assignments.map(methodcaller("untie", self.anchors)))

    def transfer(self, positions: Ints, targets: Ints) -> None:
        sums = self.assignments.map(Assignment.transfer, positions, targets)
        self.sums, self.masses = self._grid.read(sums)

    def _take_in(self, results: list[Reassignment]) -> int:
        self.sums, self.masses = self._grid.read([sums for _, sums in results])
        return sum([moved for moved, _ in results])

    def _set_centres(self, centres: Floats) -> None:
        self.centres = centres
        self.anchors = np.ascontiguousarray(self.distance.anchors(centres))

    def recentre(self) -> None:
        if not self.distance.from_sums:
            self._set_centres(self._medians())
            return
        masses = np.where(self.masses, self.masses, np.nan) if self.has_empty else self.masses
        self._set_centres(self.distance.centres(self.sums, masses))

    def fill_with_farthest(self, cluster: int) -> None:
        """Make the row farthest from its own centre the only member of an empty cluster."""
        candidates = self.assignments.map(Assignment.farthest, self.anchors, self.masses)
        _, position = max(candidates, key=lambda candidate: candidate[0])
        self.transfer(np.array([position]), np.array([cluster]))
        self.recentre()

    def costs(self) -> Floats:
        """Each cluster's sum of distances, in working units."""
        parts = self.assignments.per_block(methodcaller("costs", self.anchors))
        return np.where(self.masses > 0, sum(parts[1:], parts[0]), 0.0)

    def total(self) -> float:
        return float(self.costs().sum())

    def state(self) -> bytes:
        """All that decides how a run goes on."""
        return self.sums.tobytes() + self.masses.tobytes()

    def labels(self) -> Ints:
        """A copy of all the labels, for work on one machine."""
        pieces = self.assignments.map(lambda assignment: assignment.labels)
        labels = local(self.data.rows).workspace.empty((self.data.rows.n,), np.int32)
        return np.concatenate(pieces, out=labels)

    def preview(self, count: int) -> Preview:
        numbers, values, working = self.data.head(count)
        distances = self.data.preparation.distances_out(
            self.distance.between(working, self.anchors)
        )
        labels = np.concatenate(self.assignments.map(Assignment.first_labels, count))
        return Preview(numbers, values, distances.T, labels, None, self.data.rows.n)

    def _medians(self) -> Floats:
        """Medians of the clusters whose members changed; the others keep theirs."""
        rows, k = local(self.data.rows), len(self.centres)
        labels, before = self.labels(), self._labels_at_medians
        self._labels_at_medians = labels
        is_stale = np.full(k, before is None)
        if before is not None:
            movers = np.flatnonzero(labels != before)
            is_stale[labels[movers]] = is_stale[before[movers]] = True
        centres = np.where(self.masses[:, None] > 0, self.centres, np.nan)
        read = rows.whole().read

        def update(cluster: int) -> None:
            members = np.flatnonzero(labels == cluster)
            weights = None if rows.weights is None else rows.weights[members]
            for group in cuts(rows.p, max(1, _MEDIAN_CELLS // len(members))):
                columns = np.empty((group.stop - group.start, len(members)))
                for part in chunks(len(members), rows.p):
                    columns[:, part] = read(members[part])[:, group].T
                centres[cluster, group] = medians(columns, weights)

        stale = np.flatnonzero(is_stale & (self.masses > 0)).tolist()
        rows.threads_worth_using.map(update, stale)
        return centres


def _numbered_once(assignment: Assignment, anchors: Floats) -> Ints:
    """As `Assignment.numbered`, but without a copy, since no pass follows."""
    assignment.restart(anchors)
    return np.add(assignment.labels, 1, out=assignment.labels)


def partition_kind(data: Dataset) -> type[Partition]:
    """Sparse rows are measured against the clusters' sums, not their centres."""
    if not data.rows.is_sparse:
        return Partition
    from clusterkit.methods.kmeans.sparse import SparsePartition

    return SparsePartition
