"""k-means from start to finish: replicates, the best of them, and the search for better."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from clusterkit.data import starts
from clusterkit.data.dataset import Dataset
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import PerSpan, Span
from clusterkit.data.starts import RunPlan
from clusterkit.data.statistics import unchanged
from clusterkit.errors import ConvergenceWarning, FitError, RemedyWarning, warn
from clusterkit.events import Listener, RunChosen, RunEnded, RunStarted, Searched, ignore
from clusterkit.methods.kmeans import lloyd, remedy
from clusterkit.methods.kmeans.assignment import Assignment
from clusterkit.methods.kmeans.lloyd import Partition, partition_kind
from clusterkit.options import SAFETY_ITERATIONS, KMeansOptions
from clusterkit.support.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    from clusterkit.methods.kmeans.online import Mover

_LARGE_JOB = 5e9  # rows x k x columns


@dataclass(frozen=True)
class Replicate:
    iterations: int
    total: float  # NaN if the replicate failed
    converged: bool


@dataclass
class KMeansFit:
    """The best partition, in working units."""

    numbers: PerSpan[Ints]  # each row's cluster, from 1
    centres: Floats
    masses: Floats
    costs: Floats
    chosen: int
    converged: bool
    replicates: list[Replicate]
    # What was done to MATLAB's result. The caller warns, since it may be making many fits.
    remedy: str | None = None
    lowest: float = np.inf  # of the totals that the search for a poor minimum met
    is_searched: bool = False  # whether the wider search was made

    @property
    def total(self) -> float:
        return float(self.costs.sum())


def fit(
    data: Dataset, k: int, options: KMeansOptions, plan: RunPlan, is_prepared: bool = False
) -> KMeansFit:
    """Rows that we prepared have no result in MATLAB to keep, so they get the best one found."""
    data.require_rows_for(k)
    fitter = _Fitter(data, k, options, plan)
    best = fitter.best_replicate()
    may_remedy = plan.start is None and best.converged and bool(best.masses.all())
    if may_remedy and not options.sizes:
        if is_prepared and data.rows.n * k * data.rows.p < _LARGE_JOB:
            best = fitter.searched(best)
        elif not options.refine:
            best = fitter.remedied(best)
    if options.refine:
        best = fitter.refined(best, may_remedy)
    plan.listen(RunChosen(best.chosen, fitter.shown(best.total)))
    return best


class _Fitter:
    def __init__(self, data: Dataset, k: int, options: KMeansOptions, plan: RunPlan) -> None:
        self.data, self.options, self.plan, self.runs = data, options, plan, list[Replicate]()
        self.max_iter, self.starts = (
            options.max_iter or SAFETY_ITERATIONS,
            _replicate_starts(data, k, plan),
        )
        if options.sizes:
            from clusterkit.methods.kmeans.sizes import SizedPartition

            sized = SizedPartition(data, k, options.sizes, plan.replicates, plan.listen)
            self.partition: Partition = sized
            if not isinstance(plan.start, np.ndarray):
                self.starts = (sized.free_start(centres, plan) for centres in self.starts)
        else:
            runs = plan.replicates + 20 * options.refine
            self.partition = partition_kind(data)(data, k, runs, self.max_iter, plan.listen)

    @cached_property
    def mover(self) -> Mover:
        from clusterkit.methods.kmeans.online import Mover

        return Mover(self.partition)

    def shown(self, total: float) -> float:
        return float(self.data.preparation.distances_out(total))

    def _snapshot(self, costs: Floats, chosen: int, converged: bool) -> KMeansFit:
        partition, numbers = self.partition, self.partition.assignments.spawn(Assignment.numbered)
        state = partition.centres, partition.masses, costs
        return KMeansFit(numbers, *state, chosen, converged, self.runs)

    def best_replicate(self) -> KMeansFit:
        best: KMeansFit | None = None
        for number, centres in enumerate(self.starts, 1):
            if not (descent := self._run(number, centres)):
                self.runs.append(Replicate(0, np.nan, False))
                continue
            costs = self.partition.costs()
            if best is None or costs.sum() < best.total:
                best = self._snapshot(costs, number, descent.converged)
            outcome = descent.iterations, self.shown(costs.sum()), descent.converged
            self.runs.append(Replicate(*outcome))
            self.plan.listen(RunEnded(number, *outcome))
            if number < self.plan.replicates:
                self.partition.release()
        if best is None:
            raise FitError("Empty cluster created in every replicate; try --empty-action singleton")
        return best

    def _run(self, number: int, centres: Floats) -> lloyd.Descent | None:
        """One replicate; None if it is given up."""
        partition, options, max_iter = self.partition, self.options, self.max_iter
        replicates, listen = self.plan.replicates, self.plan.listen
        partition.start(centres)
        given = partial(self.data.preparation.centres_out, centres)
        listen(RunStarted("kmeans", options.distance, number, replicates, given, partition.preview))
        during = f" during replicate {number}" if replicates > 1 else ""
        try:
            descent = lloyd.descend(partition, max_iter, options.empty_action, listen)
        except lloyd.EmptyClusterError as error:
            if replicates == 1:
                raise FitError(f"{error}; --empty-action singleton would go on") from None
            _warn(f"{error}{during}; that replicate is given up.")
            return None
        if options.online_phase and descent.converged:
            self.mover.descend(descent, max_iter, listen)
        if descent.emptied_at and options.empty_action == "drop":
            _warn(f"Empty cluster created at iteration {descent.emptied_at}{during}.")
        if descent.cycled:
            _warn(f"Some rows go back and forth{during}: they differ only in their last digits.")
        elif not descent.converged:
            _warn(f"Failed to converge in {max_iter} iterations{during}.")
        return descent

    def refined(self, before: KMeansFit, must_untie: bool) -> KMeansFit:
        from clusterkit.methods.kmeans.online import refine

        best, listen = before, self.plan.listen
        descent = refine(self.mover, before.centres, self.plan.stream.aside(), listen)
        if must_untie:
            remedy.untie(self.partition)
        if (costs := self.partition.costs()).sum() < before.total or must_untie:
            best = self._snapshot(costs, before.chosen, descent.converged)
        best.is_searched = before.is_searched
        self._tell("Refining", before, best)
        return best

    def searched(self, before: KMeansFit) -> KMeansFit:
        from clusterkit.methods.kmeans.evolution import improve

        stream, listen = self.plan.stream.aside(), self.plan.listen
        improve(self._back_at(before), before.masses, before.costs, stream, listen)
        remedy.untie(self.partition)
        best = self._concluded(before)
        best.is_searched = True
        self._tell("A wider search", before, best)
        return best

    def remedied(self, before: KMeansFit) -> KMeansFit:
        listen = self.plan.listen
        verdict = remedy.apply(self._back_at(before), before.masses, before.costs, listen)
        best = before
        if verdict.fault:
            best = self._concluded(before)
            totals = f"total {self.shown(before.total):g}, now {self.shown(best.total):g}"
            best.remedy = f"{verdict.fault} ({totals})"
            self._tell("A search", before, best)
        best.lowest = verdict.lowest
        return best

    def _back_at(self, best: KMeansFit) -> Partition:
        if best.chosen < self.plan.replicates:
            self.partition.start(best.centres)
        return self.partition

    def _concluded(self, before: KMeansFit) -> KMeansFit:
        """Where a search has left the partition."""
        if self.options.online_phase:
            self.mover.descend(lloyd.Descent(), self.max_iter, ignore)
            remedy.untie(self.partition)
        return self._snapshot(self.partition.costs(), before.chosen, True)

    def _tell(self, search: str, before: KMeansFit, after: KMeansFit) -> None:
        self.plan.listen(Searched(search, self.shown(before.total), self.shown(after.total)))


def _replicate_starts(data: Dataset, k: int, plan: RunPlan) -> Iterable[Floats]:
    """Each replicate's first centres, in working units."""
    if isinstance(plan.start, np.ndarray):
        return [starts.in_working_units(data, centres) for centres in plan.start]
    draw = {
        "plus": partition_kind(data).plus_start,
        "sample": starts.sample,
        "uniform": starts.uniform,
        "cluster": _cluster_start,
    }[plan.start or "plus"]
    return (draw(data, k, plan.stream, plan.listen) for _ in range(plan.replicates))


def _cluster_start(data: Dataset, k: int, stream: RandomStream, listen: Listener) -> Floats:
    """The centres of a random tenth of the rows."""
    data = data.expanded()
    tenth = data.rows.n // 10
    if tenth > k:
        chosen = starts.distinct_positions(data.rows.n, tenth, stream)
        subset = data.with_rows(data.rows.rewritten(unchanged, partial(_is_among, chosen)))
        if subset.distinct_rows(k) == k:
            partition = partition_kind(data)(subset, k, 1, SAFETY_ITERATIONS, listen)
            lloyd.settle(partition, starts.sample(subset, k, stream, listen))
            return partition.centres
    return starts.sample(data, k, stream, listen)


def _is_among(positions: Ints, span: Span) -> Flags:
    start, stop = positions.searchsorted([span.first, span.first + span.n])
    is_chosen = np.zeros(span.n, bool)
    is_chosen[positions[start:stop] - span.first] = True
    return is_chosen


def warn_of_remedy(fault: str) -> None:
    message = f"MATLAB's start ended in {fault}. --start plus keeps MATLAB's result."
    warn(RemedyWarning(message))


def _warn(message: str) -> None:
    warn(ConvergenceWarning(message))
