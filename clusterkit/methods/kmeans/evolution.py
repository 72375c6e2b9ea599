"""The wider search on prepared rows: Fränti's genetic algorithm (2000), on a sample.

A child gets the centres of two parents and a few costly rows, and Ward's merges bring them back to
k. All children then take a few of Lloyd's steps side by side, and the best live on. The sample is
rounded to whole numbers small enough for float32 to multiply and add exactly, so no BLAS can change
the course of the search.
"""

from typing import Any, NamedTuple

import numpy as np

from clusterkit.data.distances import Distance, Geometry, medians
from clusterkit.data.random_stream import RandomStream
from clusterkit.events import Listener, Progress
from clusterkit.methods.kmeans import remedy
from clusterkit.methods.kmeans.lloyd import Partition, settle
from clusterkit.support.arrays import Floats, Floats32, Ints, best_matching, sums_by

_CHILDREN, _SURVIVORS, _ELITE, _MUTATIONS = 16, 8, 2, 2
_STEPS, _FINAL_STEPS, _MOST_GENERATIONS = 5, 10, 14
_FINALISTS = 4
_OVERSHOOT = 0.6  # of a step's length, which shortens Lloyd's slow approach
_SAME_TOTAL = 1e-4  # closer than this, two members are taken for one
_ROWS, _ROWS_A_CLUSTER, _FINAL_ROWS = 1600, 40, 5  # the last is a multiple of the first two
_MOST_CELLS = 1 << 23
# In multiplications, of which this many take about 40 ms; a larger job may spend more.
_BUDGET, _BUDGET_A_DIFFERENCE = 1.1e9, 10
_RADIUS = 2000  # a squared distance then stays below 2^24
_BITS, _LEAST_THRESHOLDS = 160, 8  # for a row, and for a column


def improve(
    partition: Partition, masses: Floats, costs: Floats, stream: RandomStream, listen: Listener
) -> None:
    """Search on from a converged run with these masses and costs.

    The partition is left at the lowest total found, numbered as like the run as can be.
    """
    (k, p), n = partition.centres.shape, partition.data.rows.n
    original = partition.centres
    partition.reassign()
    size = min(max(_ROWS, _ROWS_A_CLUSTER * k), max(2 * k, _MOST_CELLS // _FINAL_ROWS // p))
    small, large = (_Sample(partition, masses, costs, times * size) for times in (1, _FINAL_ROWS))
    centres, found, _ = remedy.search(partition, costs, listen)
    total = float(found.sum())
    budget = _BUDGET + _BUDGET_A_DIFFERENCE * n * p * (k + 10)
    for finalist in _finalists(small, large, centres, budget, stream, listen):
        settle(partition, finalist)
        remedy.polish(partition)
        if (reached := partition.total()) < total:
            centres, total = partition.centres, reached
    is_lower = total < costs.sum() * (1 - remedy.ROUNDING)
    settle(partition, large.in_old_order(centres) if is_lower else original)


class _Population(NamedTuple):
    centres: Floats  # (members, k, columns) in a sample's coordinates
    totals: Floats
    costs: Floats32  # (members, rows)

    def taken(self, members: Ints | slice) -> _Population:
        return _Population(self.centres[members], self.totals[members], self.costs[members])

    def joined(self, others: _Population) -> _Population:
        pairs: Any = zip(self, others, strict=True)
        return _Population(*map(np.concatenate, pairs))

    def fittest(self, most: int) -> _Population:
        order = self.totals.argsort(kind="stable")
        is_new = np.diff(self.totals[order], prepend=-np.inf) > _SAME_TOTAL * self.totals.min()
        return self.taken(order[is_new][:most])


def _finalists(
    small: _Sample,
    large: _Sample,
    centres: Floats,
    budget: float,
    stream: RandomStream,
    listen: Listener,
) -> list[Floats]:
    """Centres that are worth a run on all the rows."""
    k, (n, width) = len(centres), small.points.shape
    work = _CHILDREN * k * ((_STEPS + 3) * n * (width + 40) + 100 * k * k + 200 * width)
    generations = min(_MOST_GENERATIONS, int(budget / work))
    if k == 1 or not generations:
        return []
    population = small.descend(small.placed(centres)[None], 2)
    for generation in range(generations):
        listen(Progress("Searching more widely", generation, generations))
        children = _children(small, population, stream, is_first=not generation)
        # The best go on descending, so that no child wins for having had more steps.
        bred = small.descend(np.concatenate([children, population.centres[:_ELITE]]), _STEPS)
        population = bred.joined(population.taken(slice(_ELITE, None))).fittest(_SURVIVORS)
    best = [small.centres_of(member) for member in population.centres[:_FINALISTS]]
    if small.is_whole:
        return best
    # Minima of nearly equal totals change places from one sample to another.
    final = large.descend(np.stack(list(map(large.placed, [centres, *best]))), _FINAL_STEPS)
    if not final.totals.min() < final.totals[0] * (1 - 2 * _SAME_TOTAL):
        return []
    return [large.centres_of(final.centres[final.totals.argmin()])]


def _children(
    sample: _Sample, population: _Population, stream: RandomStream, is_first: bool
) -> Floats:
    """The first generation has no parents, and is made of rows alone."""
    members, k, _ = population.centres.shape
    running = (population.costs[0] * sample.weights).cumsum()
    shares = stream.rand(_CHILDREN, 2 * k if is_first else _MUTATIONS)
    centres = sample.points[running[:-1].searchsorted(shares * running[-1], "right")]
    if is_first:
        centres = sample.step(centres)[0]
    else:
        parents = population.centres[(stream.rand(2, _CHILDREN) * members).astype(np.intp)]
        centres = np.concatenate([*parents, centres], axis=1)
    means, masses, _ = sample.step(centres)
    return merged(means, masses, k)


def merged(means: Floats, masses: Floats, k: int) -> Floats:
    """Each set of (sets, clusters, columns) means, joined down to k by Ward's rule."""
    means, masses = np.rint(means), masses + 1e-9
    sets, clusters = np.arange(len(means)), np.arange(means.shape[1])
    squares = np.vecdot(means, means)
    losses = squares[:, :, None] + squares[:, None] - 2 * means @ means.mT
    losses *= masses[:, :, None] * masses[:, None] / (masses[:, :, None] + masses[:, None])
    losses[:, clusters, clusters] = np.inf
    is_left = np.ones(masses.shape, bool)
    for _ in range(len(clusters) - k):
        a, b = np.divmod(losses.reshape(len(sets), -1).argmin(axis=1), len(clusters))
        first, second = masses[sets, a, None], masses[sets, b, None]
        # Lance and Williams' update
        anew = (first + masses) * losses[sets, a] + (second + masses) * losses[sets, b]
        anew = (anew - masses * losses[sets, a, b, None]) / (first + second + masses)
        means[sets, a] = (first * means[sets, a] + second * means[sets, b]) / (first + second)
        masses[sets, a] += second[:, 0]
        losses[sets, a] = losses[sets, :, a] = anew
        losses[sets, b] = losses[sets, :, b] = np.inf
        is_left[sets, b] = False
    return means[is_left].reshape(len(sets), k, -1)


class _Sample:
    """About `size` rows, half drawn by weight and half by cost, as points with whole coordinates.

    Every distance is squared distance between such points. For an absolute one, a column becomes a
    bit for each of some thresholds, so a median is a majority.
    """

    def __init__(self, partition: Partition, masses: Floats, costs: Floats, size: int) -> None:
        data, k = partition.data, len(masses)
        self.distance: Distance = partition.distance
        self.is_whole = data.rows.n <= size
        rates = [size / 2 / masses.sum(), size / 2 / (costs.sum() or np.inf)]
        rates = [2 / max(data.extent.lightest, 1e-200), 0] if self.is_whole else rates
        positions, self._labels, self.weights = remedy.drawn(partition, np.outer(rates, np.ones(k)))
        self._rows = data.rows.take(positions)
        self._filled = data.completed(self._rows)
        self._origin, self._scale = np.zeros(1), 1.0
        if self.distance.geometry is Geometry.ABSOLUTE:
            self._columns, self._thresholds, self._steps = _thresholds(self._rows)
        elif self.distance.geometry is not Geometry.SPHERICAL:
            self._origin = self._filled.mean(axis=0)
        # Rows with gaps may have a centre that joins the far cells of several.
        reach = np.square(self.placed(self._filled))
        longest = reach.max(axis=0).sum() if self.distance.takes_gaps else reach.sum(axis=1).max()
        if self.distance.geometry is Geometry.ABSOLUTE:
            longest = np.square(self._steps).sum()
        self._scale = _RADIUS / (np.sqrt(longest) or 1)
        self.points = np.rint(self.placed(self._filled))
        ones = np.ones((len(positions), 1))
        has_cell = 1.0 - np.isnan(self._rows) if self.distance.takes_gaps else ones
        cells = self.points * has_cell
        lifted = np.hstack([cells, has_cell, np.vecdot(cells, cells)[:, None]])
        self._lifted = np.ascontiguousarray(lifted.T, np.float32)
        terms = np.hstack([cells, has_cell, ones]) * self.weights[:, None]
        self._units = (2**24 - len(terms)) / np.abs(terms).sum(axis=0).clip(1e-200)
        self._terms = np.rint(terms * self._units).astype(np.float32)

    def placed(self, X: Floats) -> Floats:
        """Rows or centres in these coordinates."""
        if self.distance.geometry is Geometry.ABSOLUTE:
            return np.asarray((X[:, self._columns] > self._thresholds) * self._steps * self._scale)
        return (self.distance.anchors(X) - self._origin) * self._scale

    def _table(self, centres: Floats) -> Floats32:
        """(sets, k, rows) distances. A fraction breaks ties in favour of the lowest number."""
        (sets, k, _), geometry = centres.shape, self.distance.geometry
        if geometry is Geometry.ABSOLUTE:
            steps = self._steps * self._scale
            centres = (2 * centres > steps) * steps
        elif geometry is Geometry.SPHERICAL:
            lengths = np.sqrt(np.square(centres).sum(axis=2, keepdims=True))
            centres = centres * (_RADIUS / lengths.clip(1))
        centres = np.rint(centres.clip(-_RADIUS, _RADIUS))
        squares = np.square(centres)
        squares = squares if self.distance.takes_gaps else squares.sum(axis=2, keepdims=True)
        factors = np.concatenate([-2 * centres, squares, np.ones((sets, k, 1))], 2, dtype="f4")
        table: Floats32 = (factors.reshape(sets * k, -1) @ self._lifted).reshape(sets, k, -1)
        table += np.arange(k, dtype=np.float32)[:, None] / 4
        return table

    def step(self, centres: Floats) -> tuple[Floats, Floats, Floats32]:
        """One of Lloyd's steps for each set: the new means, their masses, and each row's cost."""
        table, (sets, k, width) = self._table(centres), centres.shape
        costs = table.min(axis=1, keepdims=True)
        belongs = np.equal(table, costs, out=table).reshape(sets * k, -1)
        sums = (belongs @ self._terms).reshape(sets, k, -1) / self._units
        cells = sums[..., width:-1]
        means = np.divide(sums[..., :width], cells, out=centres.copy(), where=cells > 0)
        return means, sums[..., -1], costs[:, 0]

    def descend(self, centres: Floats, steps: int) -> _Population:
        for step in range(steps):
            means, _, costs = self.step(centres)
            centres = means + _OVERSHOOT * (means - centres) if 0 < step < steps - 2 else means
        return _Population(centres, (costs * self.weights).sum(axis=1), costs)

    def centres_of(self, member: Floats) -> Floats:
        """In working units, by the distance's own rule. One with no rows takes a costly row."""
        table = self._table(member[None])[0]
        labels, spares = table.argmin(axis=0), iter(table.min(axis=0).argsort(kind="stable")[::-1])
        centres = np.empty((len(member), self._rows.shape[1]))
        for cluster, centre in enumerate(centres):
            rows, weights = self._rows[labels == cluster], self.weights[labels == cluster]
            if not len(rows):
                centre[:] = self._filled[next(spares, 0)]
            elif self.distance.geometry is Geometry.ABSOLUTE:
                centre[:] = medians(rows.T.copy(), weights)
            else:
                masses = (~np.isnan(rows) * weights[:, None]).sum(axis=0)
                centre[:] = self._filled[labels == cluster][0]
                np.divide(np.nansum(rows * weights[:, None], 0), masses, centre, where=masses > 0)
        return centres

    def in_old_order(self, centres: Floats) -> Floats:
        """Such that as many rows as can be keep the cluster that they were drawn from."""
        k, labels = len(centres), self._table(self.placed(centres)[None])[0].argmin(axis=0)
        shared = sums_by(self._labels * k + labels, self.weights, k * k).reshape(k, k)
        return centres[best_matching(shared)]


def _thresholds(X: Floats) -> tuple[Ints, Floats, Floats]:
    """Each bit's column and threshold, and the root of the stretch that it stands for."""
    each = max(_LEAST_THRESHOLDS, _BITS // X.shape[1])
    places = np.linspace(0, len(X) - 1, each + 1).astype(np.intp)
    cuts = np.sort(X, axis=0)[places].T
    columns, lower = np.nonzero(np.diff(cuts))
    low, high = cuts[columns, lower], cuts[columns, lower + 1]
    return columns, (low + high) / 2, np.sqrt(high - low)
