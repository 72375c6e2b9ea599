"""The gap statistic (Tibshirani, Walther and Hastie 2001), drawn in MATLAB's order."""

from collections.abc import Callable

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import local
from clusterkit.evaluate import side_by_side
from clusterkit.events import Listener, Progress
from clusterkit.support.arrays import Floats, cuts

REFERENCE_SETS = 100
# Sets are fitted side by side if at least two of them, with all their runs, fit in so many numbers.
_BATCH_CELLS = 1 << 17

# The best total of some replicates from `plus` starts.
type Fit = Callable[[Dataset, int, RandomStream], float]


class References:
    """Sets of rows drawn evenly from the box of the data's principal-component scores."""

    def __init__(self, data: Dataset) -> None:
        self.data, rows = data, local(data.rows, "the gap statistic")
        X, weights = rows.whole().read(), rows.weights
        if weights is not None:
            X, weights = X[weights > 0], weights[weights > 0]
        # Each set has the data's gaps, so that its total covers the same cells.
        self.gaps = np.nonzero(np.isnan(X)) if data.distance.takes_gaps else None
        X = data.completed(X)
        self.rows, self.mean = rows.like(X, weights), X.mean(axis=0)
        centred = X - self.mean
        self.axes = np.linalg.svd(np.linalg.qr(centred, mode="r"), full_matrices=False)[2]
        scores = centred @ self.axes.T
        self.low, self.high = scores.min(axis=0), scores.max(axis=0)

    def scores(self, stream: RandomStream) -> Floats:
        return np.asarray(
            self.low + (self.high - self.low) * stream.rand(self.rows.n, len(self.axes))
        )

    def totals(self, counts: list[int], fit: Fit, stream: RandomStream) -> list[float]:
        """Draw one set, and fit it for each count."""
        X, distance = self.scores(stream) @ self.axes + self.mean, self.data.distance
        X = X.round().clip(0, 1) if distance.name == "hamming" else distance.prepare(X)
        if self.gaps:
            X[self.gaps] = np.nan
        data = self.data.with_rows(self.rows.like(np.ascontiguousarray(X), self.rows.weights))
        return [fit(data, k, stream) if data.distinct_rows(k) == k else 0 for k in counts]

    def many_totals(
        self, sets: int, counts: list[int], replicates: int, fit: Fit, stream: RandomStream
    ) -> Floats:
        """The same as `totals` so many times, from the same draws."""
        bookmarks, scores, draws = [], [], []
        for _ in range(sets):
            bookmarks.append(stream.position())
            scores.append(self.scores(stream))
            draws.append([stream.rand(k, replicates).T for k in counts])
        by_count = (np.array(shares) for shares in zip(*draws, strict=True))
        found = np.column_stack(
            [side_by_side.descend(np.array(scores), shares)[0].min(axis=1) for shares in by_count]
        )
        for number in np.flatnonzero(~(found > 0).all(axis=1)):
            found[number] = self.totals(counts, fit, RandomStream.resumed(bookmarks[number]))
        return found


def expected_log_totals(
    data: Dataset,
    counts: list[int],
    replicates: int,
    fit: Fit,
    is_plain: bool,
    stream: RandomStream,
    listen: Listener,
) -> tuple[Floats, Floats]:
    """For each count, the mean log total of structureless data, and its standard error.

    `is_plain` says that `fit` is sqeuclidean k-means run to convergence, without weights.
    """
    references, totals = References(data), np.empty((REFERENCE_SETS, len(counts)))
    cells = replicates * data.rows.n * max(counts[-1], data.rows.p + 2)
    is_plain = is_plain and not references.gaps
    abreast = max(1, _BATCH_CELLS // cells * (is_plain and counts[-1] < data.rows.n))
    for part in cuts(REFERENCE_SETS, abreast):
        listen(Progress("Clustering reference sets", part.start, REFERENCE_SETS))
        if abreast > 1:
            totals[part] = references.many_totals(
                part.stop - part.start, counts, replicates, fit, stream
            )
        else:
            totals[part] = references.totals(counts, fit, stream)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(totals)
        return logs.mean(axis=0), logs.std(axis=0) * np.sqrt(1 + 1 / REFERENCE_SETS)


def within_one_error(gaps: Floats, errors: Floats) -> int:
    """The place of the smallest count within one standard error of the highest gap."""
    highest = np.nanargmax(gaps)
    return int(np.argmax(gaps >= gaps[highest] - errors[highest]))
