"""FCM's `plus` start: greedy k-means++, with each seed then moved to the mean of its rows.

Several starts are drawn side by side, so that they share each pass over the rows or a coreset.
"""

import math
from functools import reduce

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.input import local_rows
from clusterkit.data.products import Targets, middle
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import Span
from clusterkit.data.starts import Sampler, drawn_row
from clusterkit.data.starts import plus as kmeans_plus
from clusterkit.events import Listener, Progress
from clusterkit.methods.fcm.passes import Passes, SpanSums
from clusterkit.methods.fcm.updates import Prototypes
from clusterkit.support.arrays import Floats, sums_by
from clusterkit.support.memory import Workspace

# A kernel reads whole vectors, which may reach this far past the last row.
_MARGIN = 16
_LEAST_ROWS, _ROWS_A_CLUSTER = 2000, 150
_WORTH_SAMPLING = 4  # times as many rows as that


def plus(passes: Passes, starts: int, stream: RandomStream, listen: Listener) -> list[Prototypes]:
    samplers, c = passes.spans.spawn(Samplers, starts), passes.clusters
    totals, seeds = samplers.map(Samplers.totals), np.empty((starts, c, passes.data.rows.p))
    for number in range(c):
        listen(Progress("Drawing plus starts", number, c))
        shares = stream.rand(starts, 2 + int(math.log(c)) if number else 1).tolist()
        candidates = np.array(
            [
                [drawn_row(passes.data, samplers, own, share, start) for share in shares[start]]
                for start, own in enumerate(map(list, zip(*totals, strict=True)))
            ]
        )
        candidates, left = passes.data.completed(candidates), np.zeros((starts, 1))
        if number:
            left = reduce(np.add, samplers.per_block(Samplers.totals_with, candidates))
        seeds[:, number] = candidates[np.arange(starts), left.argmin(axis=1)]
        if number + 1 < c:
            totals = samplers.map(Samplers.add_seeds, seeds[:, number], not number)
    return [at_means(passes, rows) for rows in seeds]


def at_means(passes: Passes, seeds: Floats) -> Prototypes:
    """A centre that starts on a row never leaves it at a high exponent."""
    sums = passes.sums(passes.at(seeds), 1.0, outer=False)[1]
    return passes.at(seeds + sums.first / np.where(sums.divisors > 0, sums.divisors, 1))


class Samplers:
    """One span's sampler for each start."""

    def __init__(self, sums: SpanSums, starts: int) -> None:
        self.sums, n = sums, sums.span.n
        self.nearest = sums.span.workspace.empty((starts, n + _MARGIN))
        self.nearest[:, n:] = 0
        self.samplers = [Sampler(sums.span, line[:n]) for line in self.nearest]

    def totals(self) -> list[list[float]]:
        return [sampler.totals() for sampler in self.samplers]

    def distances(self, start: int) -> Floats:
        return self.samplers[start].nearest

    def row_at(self, start: int, block: int, target: float) -> tuple[int, Floats]:
        return self.samplers[start].row_at(block, target)

    def totals_with(self, candidates: Floats) -> list[Floats]:
        return self.sums.try_seeds(candidates, self.nearest, keep=False)

    def add_seeds(self, seeds: Floats, are_first: bool) -> list[list[float]]:
        if are_first:
            self.nearest[:, :-_MARGIN] = np.inf
        self.sums.try_seeds(seeds[:, None], self.nearest, keep=True)
        return self.totals()


def coreset(data: Dataset, c: int, stream: RandomStream, listen: Listener) -> Dataset | None:
    """A weighted sample that stands for many rows, with their small and far groups; None if the
    rows are few enough as they are, or have gaps.

    Half of it is shared evenly among the clusters of a k-means++ start, and half goes by the
    squared distance to that start (sensitivity sampling; Bachem, Lucic and Krause, 2017).
    """
    size = max(_LEAST_ROWS, _ROWS_A_CLUSTER * c)
    if data.rows.n < _WORTH_SAMPLING * size or data.distance.takes_gaps:
        return None
    nearest = data.rows.spans.spawn(_Nearest, kmeans_plus(data, c, stream, listen))
    totals = np.sum(nearest.per_block(_Nearest.totals), axis=0)
    rates = size / 2 / np.append(np.full(c, c), 1) / np.where(totals > 0, totals, np.inf)
    drawn = nearest.per_block(_Nearest.drawn, rates, float(stream.rand(1)[0]))
    X, weights = map(np.concatenate, zip(*drawn, strict=True))
    # Only their ratios count, and so they stay within the limits on weights.
    sample = data.with_rows(local_rows(X, weights / weights.max(), 1, Workspace()))
    return sample if sample.distinct_rows(c) == c else None


class _Nearest:
    """One span's rows, each with its nearest seed and its squared distance from that."""

    def __init__(self, span: Span, seeds: Floats) -> None:
        self.span, self.count, origin = span, len(seeds), middle(seeds)
        self.owners = span.workspace.empty((span.n,), np.int32)
        self.squared, targets = span.workspace.empty((span.n,)), Targets(seeds, origin)
        for part in span.chunks(max(seeds.shape)):
            X = span.read(part)
            table, self.squared[part] = targets.squared(X, targets.lift(X, origin))
            self.owners[part] = table.argmin(axis=0)

    def totals(self) -> list[Floats]:
        """Per block, each seed's mass and then the whole cost."""

        def of_chunk(part: slice) -> Floats:
            weights = self.span.weighted(np.ones(part.stop - part.start), part)
            masses = sums_by(self.owners[part], weights, self.count)
            return np.append(masses, weights @ self.squared[part])

        return self.span.block_sums(of_chunk, 1)

    def drawn(self, rates: Floats, shift: float) -> list[tuple[Floats, Floats]]:
        """Rows, and the weights that they stand for. `rates` are per unit of each total."""
        span, drawn = self.span, []
        for part in span.chunks(1):
            chances = rates.take(self.owners[part]) + rates[-1] * self.squared[part]
            chances = np.minimum(span.weighted(chances, part), 1)
            # A row's lot follows from its position, by steps of the golden ratio.
            lots = (np.arange(part.start, part.stop) + span.first) * 0.6180339887498949 + shift
            chosen = np.flatnonzero(lots - np.floor(lots) < chances)
            rows = chosen + part.start
            drawn.append((span.read(rows), span.weighted(1 / chances[chosen], rows)))
        return drawn
