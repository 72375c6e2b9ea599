"""Squared distances by one matrix product, with the digits that it loses put back.

|x - c|^2 = |x|^2 - 2 x.c + |c|^2 cancels when x is near c and both are far from the origin.
"""

import numpy as np

from clusterkit.data.distances import OBSERVED, SQEUCLIDEAN, Distance
from clusterkit.support.arrays import Floats, Ints, Sparse, chunks

# A distance below this share of the row's squared length has lost five digits and is recomputed.
_CANCELLED = 1e-5
_WIDE = 32
_WORTH_A_PRODUCT = 1 << 16


def middle(points: Floats) -> Floats:
    """An origin near most of the points, even when some are far outliers. NaN rows do not count."""
    count = np.count_nonzero(~np.isnan(points[:, 0]))
    return np.array(np.sort(points, axis=0)[count // 2])


def lift(X: Floats, origin: Floats) -> Floats:
    """(p + 2, n): the columns of X - origin, then ones, then each row's squared length."""
    n, p = X.shape
    # NumPy is quick only along a long run of memory, so the longer side lies along it.
    lifted = np.empty((p + 2, n), order="F" if p >= _WIDE else "C")
    np.subtract(X.T, origin[:, None], out=lifted[:p])
    lifted[p] = 1
    np.einsum("ij,ij->j", lifted[:p], lifted[:p], out=lifted[p + 1])
    return lifted


class Targets:
    """Points to measure lifted rows against."""

    distance: Distance = SQEUCLIDEAN
    lift = staticmethod(lift)

    def __init__(self, points: Floats, origin: Floats) -> None:
        self.points = points
        shifted = points - origin
        self.factors = np.ones((len(points), points.shape[1] + 2))
        self.factors[:, :-2] = -2 * shifted
        self.factors[:, -2] = np.einsum("ij,ij->i", shifted, shifted)

    def squared(
        self, X: Floats, lifted: Floats, out: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """(k, n) squared distances, good to about ten digits, and each row's smallest."""
        table = np.matmul(self.factors, lifted, out=out)
        least = table.min(axis=0)
        floor = _CANCELLED * lifted[-1]
        close = np.flatnonzero(least <= floor)
        if len(close):
            points, slots = np.nonzero(table[:, close] <= floor[close])
            for part in chunks(len(points), X.shape[1]):
                point, row = points[part], close[slots[part]]
                table[point, row] = self.distance.paired(X[row], self.points[point])
            least[close] = table[:, close].min(axis=0)
        return table, least


class GapTargets(Targets):
    """For rows with gaps, which are measured on the cells that they have."""

    distance = OBSERVED

    def __init__(self, points: Floats, origin: Floats) -> None:
        self.points, shifted = points, points - origin
        ends = np.tile([0.0, 1.0], (len(points), 1))
        self.factors = np.hstack([-2 * shifted, shifted**2, ends])

    @staticmethod
    def lift(X: Floats, origin: Floats) -> Floats:
        """(2 p + 2, n): 0 stands in each gap, and the columns are followed by 1 for each cell."""
        n, p = X.shape
        lifted = np.empty((2 * p + 2, n))
        shifted = np.subtract(X.T, origin[:, None], out=lifted[:p])
        np.equal(shifted, shifted, out=lifted[p:-2])
        # fmin and fmax drop NaN without a branch, which gaps at random would mislead.
        np.add(np.fmin(shifted, 0), np.fmax(shifted, 0), out=shifted)
        lifted[-2] = 1
        np.einsum("ij,ij->j", shifted, shifted, out=lifted[-1])
        return lifted


def own_distances(distance: Distance, X: Floats | Sparse, anchors: Floats, own: Ints) -> Floats:
    """Each row's distance to the anchor that `own` names."""
    if not isinstance(X, np.ndarray):
        from clusterkit.data.sparse_distances import sparse_paired

        return sparse_paired(distance, X, anchors, own)
    return distance.paired(X, anchors if len(anchors) == 1 else anchors.take(own, axis=0))


def distance_table(distance: Distance, X: Floats | Sparse, anchors: Floats) -> Floats:
    """`distance.between`, but by a matrix product where the job is large enough to gain."""
    if not isinstance(X, np.ndarray):
        from clusterkit.data.sparse_distances import sparse_table

        return sparse_table(distance, X, anchors)
    is_small = X.size * len(anchors) < _WORTH_A_PRODUCT
    if is_small or not (distance.is_euclidean or distance.takes_gaps) or np.isnan(anchors).any():
        return distance.between(X, anchors)
    origin = middle(anchors)
    targets = (GapTargets if distance.takes_gaps else Targets)(anchors, origin)
    lifted = targets.lift(X, origin)
    table, _ = targets.squared(X, lifted)
    if distance.takes_gaps:
        table[:, ~lifted[X.shape[1] : -2].any(axis=0)] = np.nan
    factor = distance.factor(X.shape[1])
    return table if factor == 1 else np.multiply(table, factor, out=table)
