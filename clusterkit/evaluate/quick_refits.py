"""Refits of plain k-means on resamples. It feeds `refit_kernel.py`."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np

from clusterkit import native
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.rows import local
from clusterkit.native.signatures import (
    ABREAST,
    Matrix,
    Matrix32,
    Out,
    Vector,
    Vector32,
    steps_a_call,
)
from clusterkit.support.arrays import Floats, Floats32, Ints, chunks, cuts, round_up

KERNEL = "clusterkit.evaluate.refit_kernel"
_MOST_PASSES = 300
# By then a poor start has fallen behind, and only the leader goes on.
_TRIAL_PASSES = 4
# Starts are tried on about this many rows, or this many for each cluster.
_TRIAL_ROWS, _TRIAL_ROWS_EACH = 1000, 100
Tiles = Annotated[Floats32, "float32", 3]
type Empty = Callable[..., Any]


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
        self.tickets = None if self.chances is None else self.chances.cumsum()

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
        if self.tickets is not None and self.chances is not None:
            evenly = (np.arange(self.trial_rows) + draws.random(self.trial_rows)) / self.trial_rows
            picks = self.tickets.searchsorted(evenly * self.tickets[-1], "right")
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
