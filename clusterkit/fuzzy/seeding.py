"""FCM's `plus` start: greedy k-means++, with each seed then moved to the mean of its rows."""

import math
from functools import reduce

import numpy as np

from clusterkit import products
from clusterkit.arrays import Floats
from clusterkit.distances import SQEUCLIDEAN
from clusterkit.fuzzy.loop import Passes
from clusterkit.fuzzy.memberships import Prototypes
from clusterkit.fuzzy.sheet import Sheet
from clusterkit.starts import Lottery, draw
from clusterkit.stream import Stream


class GreedyLottery(Lottery):
    def __init__(self, sheet: Sheet) -> None:
        super().__init__(sheet.span, SQEUCLIDEAN)
        self.sheet = sheet

    def totals_with(self, candidates: Floats) -> list[Floats]:
        """Per block, the total that each candidate would leave."""
        targets = products.Targets(candidates, self.sheet.origin)

        def of_chunk(part: slice, lifted: Floats) -> Floats:
            table = targets.squared(self.span.X[part], lifted)[0]
            np.minimum(table, self.nearest[part], out=table)
            return np.asarray(self.span.weighted(table, part).sum(axis=1))

        return self.sheet.per_block(of_chunk)

    def add_seed(self, seed: Floats, is_first: bool) -> list[float]:
        targets = products.Targets(seed[None], self.sheet.origin)

        def of_chunk(part: slice, lifted: Floats) -> int:
            so_far = np.inf if is_first else self.nearest[part]
            np.minimum(targets.squared(self.span.X[part], lifted)[1], so_far, out=self.nearest[part])
            return 0

        self.sheet.per_block(of_chunk)
        return self.totals()


def plus(passes: Passes, stream: Stream) -> Prototypes:
    lottery, c = passes.sheets.spawn(GreedyLottery), passes.clusters
    totals, seeds = lottery.map(Lottery.totals), []
    for number in range(c):
        shares = stream.rand(2 + int(math.log(c)) if number else 1).tolist()
        candidates = np.array([draw(lottery, totals, share)[1] for share in shares])
        left = reduce(np.add, lottery.per_block(GreedyLottery.totals_with, candidates)) if number else [0]
        seeds.append(candidates[np.argmin(left)])
        if number + 1 < c:
            totals = lottery.map(GreedyLottery.add_seed, seeds[-1], not number)
    # A centre that starts on a row never leaves it at a high exponent.
    sums = reduce(np.add, passes.sheets.per_block(Sheet.nearest_sums, np.array(seeds)))
    return Prototypes(np.array(seeds) + sums[:, :-2] / sums[:, -2:-1])
