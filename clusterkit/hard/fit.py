"""k-means from start to finish: replicates, the best of them, and refinement."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterkit import starts
from clusterkit.arrays import Flags, Floats, Ints
from clusterkit.dataset import Dataset
from clusterkit.errors import ConvergenceWarning, FitError
from clusterkit.events import Listener, Note, RunChosen, RunEnded, RunStarted, ignore
from clusterkit.hard import batch
from clusterkit.hard.assignment import Assignment
from clusterkit.hard.partition import Partition
from clusterkit.options import SAFETY_ITERATIONS, KMeansOptions
from clusterkit.rows.base import Crew, Span
from clusterkit.stream import Stream
from clusterkit.survey import unchanged


@dataclass(frozen=True)
class Replicate:
    iterations: int
    total: float  # NaN if the replicate failed
    converged: bool


@dataclass
class HardFit:
    """The best partition, in working units."""

    numbers: Crew[Ints]  # each row's cluster, from 1
    centres: Floats
    costs: Floats
    chosen: int
    converged: bool
    replicates: list[Replicate]

    @property
    def total(self) -> float:
        return float(self.costs.sum())


def fit(
    data: Dataset,
    k: int,
    start: str | Floats,
    replicates: int,
    options: KMeansOptions,
    stream: Stream,
    listen: Listener,
) -> HardFit:
    """`start` is a rule's name, or (replicates, k, p) centres in the data's own units."""
    data.require_rows_for(k)
    if not isinstance(start, str):
        start = np.array([starts.in_working_units(data, centres) for centres in start])
    max_iter = options.max_iter or SAFETY_ITERATIONS
    partition = Partition(data, k, replicates + 20 * options.refine, max_iter, listen)
    if options.online_phase or options.refine:
        from clusterkit.hard.online import Mover

        mover = Mover(partition)
    runs: list[Replicate] = []
    best: HardFit | None = None

    def keep_if_best(chosen: int, converged: bool) -> float:
        nonlocal best
        costs = np.where(partition.masses > 0, partition.costs(), 0.0)
        if best is None or costs.sum() < best.total:
            numbers = partition.members.spawn(Assignment.numbered)
            best = HardFit(numbers, partition.centres, costs, chosen, converged, runs)
        return float(data.scaling.distances_out(costs.sum()))

    for number in range(1, replicates + 1):
        centres = (
            _DRAWERS[start](data, k, stream, listen)
            if isinstance(start, str)
            else start[number - 1]
        )
        partition.start(centres)
        shown = partial(data.scaling.centres_out, centres)
        listen(RunStarted("kmeans", options.distance, number, replicates, shown, partition.preview))
        during = f" during replicate {number}" if replicates > 1 else ""
        try:
            descent = batch.descend(partition, max_iter, options.empty_action, listen)
        except batch.EmptyClusterError as error:
            if replicates == 1:
                raise FitError(f"{error}; --empty-action singleton would go on") from None
            _warn(f"{error}{during}; that replicate is given up.")
            runs.append(Replicate(0, np.nan, False))
            continue
        if options.online_phase and descent.converged:
            mover.descend(descent, max_iter, listen)
        total = keep_if_best(number, descent.converged)
        runs.append(Replicate(descent.iterations, total, descent.converged))
        if descent.emptied_at and options.empty_action == "drop":
            _warn(f"Empty cluster created at iteration {descent.emptied_at}{during}.")
        if descent.cycled:
            _warn(f"Some rows go back and forth{during}: they differ only in their last digits.")
        elif not descent.converged:
            _warn(f"Failed to converge in {max_iter} iterations{during}.")
        listen(RunEnded(number, descent.iterations, total, descent.converged))

    if best is None:
        raise FitError("Empty cluster created in every replicate; try --empty-action singleton")
    if options.refine:
        from clusterkit.hard.refine import refine

        before = runs[best.chosen - 1].total
        descent = refine(mover, best.centres, stream.aside(), listen)
        after = keep_if_best(best.chosen, descent.converged)
        gain = f"Refining lowered the total from {before:g} to {after:g}."
        listen(Note(gain if after < before else "Refining found no lower total."))
    listen(RunChosen(best.chosen, float(data.scaling.distances_out(best.total))))
    return best


def _warn(message: str) -> None:
    warnings.warn(message, ConvergenceWarning, stacklevel=2)


def _cluster_start(data: Dataset, k: int, stream: Stream, listen: Listener) -> Floats:
    """The centres of a random tenth of the rows."""
    tenth = data.rows.n // 10
    if tenth > k:
        chosen = starts.distinct_positions(data.rows.n, tenth, stream)
        subset = data.with_rows(data.rows.rewritten(unchanged, partial(_is_among, chosen)))
        if subset.distinct_rows(k) == k:
            partition = Partition(subset, k, 1, SAFETY_ITERATIONS, listen)
            partition.start(starts.sample(subset, k, stream, listen))
            batch.descend(partition, SAFETY_ITERATIONS, "singleton", ignore)
            return partition.centres
    return starts.sample(data, k, stream, listen)


def _is_among(positions: Ints, span: Span) -> Flags:
    start, stop = positions.searchsorted([span.first, span.first + len(span.X)])
    is_chosen = np.zeros(len(span.X), bool)
    is_chosen[positions[start:stop] - span.first] = True
    return is_chosen


_DRAWERS: dict[str, Callable[[Dataset, int, Stream, Listener], Floats]] = {
    "plus": starts.plus,
    "sample": starts.sample,
    "uniform": starts.uniform,
    "cluster": _cluster_start,
}
