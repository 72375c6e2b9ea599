"""FCM's `plus` start: greedy k-means++, with each seed then moved to the mean of its rows.

Several starts are drawn side by side, so that they share each pass over the rows.
"""

import math
from functools import reduce

import numpy as np

from clusterkit.arrays import Floats
from clusterkit.events import Listener, Progress
from clusterkit.fuzzy.loop import Passes
from clusterkit.fuzzy.memberships import Prototypes
from clusterkit.fuzzy.sheet import Sheet
from clusterkit.starts import Lottery, draw
from clusterkit.stream import Stream

# A kernel reads whole vectors, which may reach this far past the last row.
_MARGIN = 16


class Lotteries:
    """One span's lottery for each start."""

    def __init__(self, sheet: Sheet, starts: int) -> None:
        self.sheet, n = sheet, len(sheet.span.X)
        self.nearest = sheet.span.workspace.empty((starts, n + _MARGIN))
        self.nearest[:, n:] = 0
        self.lotteries = [Lottery(sheet.span, line[:n]) for line in self.nearest]

    def totals(self) -> list[list[float]]:
        return [lottery.totals() for lottery in self.lotteries]

    def holder(self, start: int, block: int, ticket: float) -> tuple[int, Floats]:
        return self.lotteries[start].holder(block, ticket)

    def totals_with(self, candidates: Floats) -> list[Floats]:
        return self.sheet.try_seeds(candidates, self.nearest, keep=False)

    def add_seeds(self, seeds: Floats, are_first: bool) -> list[list[float]]:
        if are_first:
            self.nearest[:, :-_MARGIN] = np.inf
        self.sheet.try_seeds(seeds[:, None], self.nearest, keep=True)
        return self.totals()


def plus(passes: Passes, starts: int, stream: Stream, listen: Listener) -> list[Prototypes]:
    lotteries, c = passes.sheets.spawn(Lotteries, starts), passes.clusters
    totals, seeds = lotteries.map(Lotteries.totals), np.empty((starts, c, passes.data.rows.p))
    for number in range(c):
        listen(Progress("Drawing plus starts", number, c))
        shares = stream.rand(starts, 2 + int(math.log(c)) if number else 1).tolist()
        candidates = np.array(
            [
                [draw(lotteries, own, share, start)[1] for share in shares[start]]
                for start, own in enumerate(map(list, zip(*totals, strict=True)))
            ]
        )
        left = np.zeros((starts, 1))
        if number:
            left = reduce(np.add, lotteries.per_block(Lotteries.totals_with, candidates))
        seeds[:, number] = candidates[np.arange(starts), left.argmin(axis=1)]
        if number + 1 < c:
            totals = lotteries.map(Lotteries.add_seeds, seeds[:, number], not number)
    # A centre that starts on a row never leaves it at a high exponent.
    nearest = [passes.moments(Prototypes(rows), 1.0, outer=False) for rows in seeds]
    return [Prototypes(rows + sums.first / sums.mass[:, None]) for rows, sums in nearest]
