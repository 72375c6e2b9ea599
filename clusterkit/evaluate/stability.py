"""How well each cluster comes back when the rows are resampled (Hennig 2007)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clusterkit import native
from clusterkit.data.dataset import Dataset
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import local
from clusterkit.errors import warnings_kept
from clusterkit.evaluate.quick_refits import KERNEL, QuickRefits
from clusterkit.events import Listener, Progress
from clusterkit.methods.base_result import Result
from clusterkit.options import REFIT_STARTS
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, cuts
from clusterkit.support.threads import Threads, one_blas_thread

REFITS = 50
# From the times that each row was drawn, and the rows that were: those rows' clusters, from 1.
type Refit = Callable[[Ints, Ints, np.random.Generator], Ints]


def stability(result: Result, data: Dataset, listen: Listener) -> Floats:
    """Each cluster's mean Jaccard overlap with its best match; NaN if it has no rows."""
    rows, k = local(data.rows, "--stability"), result.model.k
    limits.enforce(k * k, limits.CONFUSION_CELLS, "pairs of clusters for --stability")
    numbers = result.IDX if rows.kept is None else result.IDX[rows.kept]
    refit, threads = _refits(result, data, listen)

    def overlaps(number: int) -> Floats:
        draws = np.random.default_rng([result.seed, number])
        counts = np.bincount(draws.integers(rows.n, size=rows.n), minlength=rows.n)
        drawn = np.flatnonzero(counts > 0 if rows.weights is None else counts * rows.weights > 0)
        if not len(drawn):
            return np.full(k, np.nan)
        weights = None if rows.weights is None else rows.weights[drawn]
        return best_overlaps(numbers.take(drawn), refit(counts, drawn, draws), k, weights)

    found = []
    with one_blas_thread():
        for part in cuts(REFITS, threads.most):
            listen(Progress("Refitting on resamples", part.start, REFITS))
            found += threads.map(overlaps, range(part.start, part.stop))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(found, axis=0) / np.isfinite(found).sum(axis=0))


def best_overlaps(old: Ints, new: Ints, k: int, weights: Floats | None) -> Floats:
    """For each old cluster, the most that it shares with a new one, over all that the two hold.

    Clusters count from 1, and 0 is none. NaN for a cluster with no row here.
    """
    shared = np.bincount(old * (k + 1) + new, weights, (k + 1) ** 2).reshape(k + 1, k + 1)
    sizes = shared.sum(axis=1, keepdims=True)
    either = np.where(sizes > 0, sizes + shared.sum(axis=0) - shared, np.nan)
    return np.asarray((shared / either)[1:, 1:].max(axis=1))


def _refits(result: Result, data: Dataset, listen: Listener) -> tuple[Refit, Threads]:
    """And the threads on which to run them side by side."""
    is_quick = result.is_plain and QuickRefits.can_resolve(data, result.objective)
    if is_quick and (kernels := native.load(KERNEL, listen=listen)):
        starts = max(REFIT_STARTS, len(result.replicates))
        quick = QuickRefits(kernels, data, result.model.k, starts)
        return quick, local(data.rows).threads_worth_using
    return partial(_own_refit, result, data), Threads(1)


def _own_refit(
    result: Result, data: Dataset, counts: Ints, drawn: Ints, draws: np.random.Generator
) -> Ints:
    rows, times = local(data.rows), counts[drawn]
    repeated = drawn.repeat(times)
    weights = None if rows.weights is None else rows.weights[repeated]
    resample = data.with_rows(rows.like(rows.whole().read(repeated), weights))
    with warnings_kept(hushed=True):
        numbers = result.refitted(resample, RandomStream(int(draws.integers(1, 2**32))))
    return np.asarray(numbers[times.cumsum() - 1])
