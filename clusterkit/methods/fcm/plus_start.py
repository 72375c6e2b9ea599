"""FCM's `plus` start: greedy k-means++, with each seed then moved to the mean of its rows.

Several starts are drawn side by side, so that they share each pass over the rows.
"""

import math
from functools import reduce

import numpy as np

from clusterkit.data.random_stream import RandomStream
from clusterkit.data.starts import Sampler, drawn_row
from clusterkit.events import Listener, Progress
from clusterkit.methods.fcm.memberships import Prototypes
from clusterkit.methods.fcm.passes import Passes
from clusterkit.methods.fcm.sums import SpanSums
from clusterkit.support.arrays import Floats

# A kernel reads whole vectors, which may reach this far past the last row.
_MARGIN = 16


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
