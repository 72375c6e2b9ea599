"""How well each cluster comes back when the rows are resampled (Hennig 2007).

Plain k-means is refitted by `refit_kernel.py`, and anything else by its own fit.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

import numpy as np

from clusterkit import native
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import local
from clusterkit.errors import warnings_kept
from clusterkit.evaluate.result import Result
from clusterkit.events import Listener, Progress
from clusterkit.native.signatures import (
    ABREAST,
    Matrix,
    Matrix32,
    Out,
    Vector,
    Vector32,
    steps_a_call,
)
from clusterkit.options import REFIT_STARTS
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Floats32, Ints, chunks, cuts, round_up
from clusterkit.support.threads import Threads, one_blas_thread

REFITS = 50
# From the times that each row was drawn, and the rows that were: those rows' clusters, from 1.
type Refit = Callable[[Ints, Ints, np.random.Generator], Ints]
KERNEL = "clusterkit.evaluate.refit_kernel"
_MOST_PASSES = 300
# By then a poor start has fallen behind, and only the leader goes on.
_TRIAL_PASSES = 4
# Starts are tried on about this many rows, or this many for each cluster.
_TRIAL_ROWS, _TRIAL_ROWS_EACH = 1000, 100
Tiles = Annotated[Floats32, "float32", 3]
type Empty = Callable[..., Any]


def stability(result: Result, data: Dataset, listen: Listener) -> Floats:
    """Each cluster's mean Jaccard overlap with its best match; NaN if it has no rows."""
    rows, k = local(data.rows), result.model.k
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


class Resample(NamedTuple):
    tiles: Tiles
    weights: Vector32  # 0 for the lanes past the last row


class RunState(NamedTuple):
    centres: Out[Matrix32]  # filled up with centres at infinity
    labels: Out[Vector32]  # -1 for a row that is in no sum yet
    sums: Out[Matrix]  # each cluster's, then its mass
    candidates: Out[Matrix32]  # for the next centre of a start
    spare: Out[Vector32]
    outcome: Out[Vector]  # the total, and whether the run has settled

    @classmethod
    def on(cls, rows: Resample, k: int, empty: Empty) -> RunState:
        _, p, lanes = rows.tiles.shape
        centres = np.full((round_up(k, ABREAST), p), np.inf, np.float32)
        labels = empty(rows.weights.shape, np.float32)
        labels.fill(-1)
        return cls(
            centres,
            labels,
            np.zeros((k, p + 1)),
            np.empty((ABREAST, p), np.float32),
            np.empty(lanes, np.float32),
            np.zeros(2),
        )


def laid_out(
    kernels: native.Kernels,
    X: Floats,
    origin: Floats,
    scale: float,
    chosen: Ints,
    weights: Floats,
    empty: Empty,
) -> Resample:
    lanes = kernels.singles
    count = -(-len(chosen) // lanes)
    rows = Resample(
        empty((count, X.shape[1], lanes), np.float32), np.zeros(count * lanes, np.float32)
    )
    rows.weights[: len(chosen)] = weights
    listed = np.concatenate([chosen, np.full(2 * lanes, chosen[0])])
    kernels.lay_out(X, origin, scale, listed, rows.tiles)
    return rows


class QuickRefits:
    """Each is the best of some starts, which on many rows are tried on a sample."""

    def __init__(self, kernels: native.Kernels, data: Dataset, k: int, starts: int) -> None:
        rows, found = local(data.rows), data.extent
        self.kernels, self.k, self.empty = kernels, k, rows.workspace.empty
        self.X, self.origin = rows.whole().read(), found.low / 2 + found.high / 2
        self.scale = 1 / float((found.high - found.low).max())
        self.weights = None if rows.weights is None else rows.weights / found.heaviest
        self.draws = starts, k, ABREAST
        self.trial_rows = 2 * max(_TRIAL_ROWS, _TRIAL_ROWS_EACH * k)
        self.chances = self._chances() if rows.n > self.trial_rows else None
        self.cumulative = None if self.chances is None else self.chances.cumsum()

    @staticmethod
    def can_resolve(data: Dataset, total: float) -> bool:
        """Whether float32 can tell apart the rows of a fit that has this total."""
        reach = float((data.extent.high - data.extent.low).max())
        least = 1e-9 * reach * reach * data.rows.n * data.extent.heaviest
        return bool(total > data.preparation.distances_out(least))

    def _chances(self) -> Floats:
        """Half by weight and half by distance from the mean, so that a small group that lies far
        out is in every sample (Bachem, Lucic and Krause's lightweight coreset)."""
        X, weights = self.X, np.ones(len(self.X)) if self.weights is None else self.weights
        mean = weights @ X / weights.sum()
        far = np.concatenate([SQEUCLIDEAN.paired(X[part], mean) for part in chunks(*X.shape)])
        return np.asarray(weights * (1 / weights.sum() + far / (weights @ far)) / 2)

    def _resample(self, chosen: Ints, times: Floats | Ints) -> Resample:
        weights = np.multiply(times, 1.0 if self.weights is None else self.weights[chosen])
        return laid_out(self.kernels, self.X, self.origin, self.scale, chosen, weights, self.empty)

    def __call__(self, counts: Ints, drawn: Ints, draws: np.random.Generator) -> Ints:
        rows = trial = self._resample(drawn, counts.take(drawn))
        if self.cumulative is not None and self.chances is not None:
            evenly = (np.arange(self.trial_rows) + draws.random(self.trial_rows)) / self.trial_rows
            picks = self.cumulative.searchsorted(evenly * self.cumulative[-1], "right")
            picks = picks[counts[picks] > 0]
            trial = self._resample(picks, counts[picks] / self.chances[picks] / len(counts))
        run = RunState.on(rows, self.k, self.empty)
        trying = RunState.on(trial, self.k, self.empty), draws.random(self.draws)
        self.kernels.best_of(
            trial, *trying, run.centres, _TRIAL_PASSES if trial is rows else _MOST_PASSES
        )
        for part in cuts(_MOST_PASSES, steps_a_call(rows.tiles.size * self.k)):
            self.kernels.descend(rows, run, part.stop - part.start)
            if run.outcome[1]:
                break
        return run.labels[: len(drawn)].astype(np.intp) + 1
