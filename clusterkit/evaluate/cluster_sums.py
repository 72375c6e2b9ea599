"""Columns summed up by cluster, a piece at a time: enough for their means and their variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterkit.data import statistics
from clusterkit.support.arrays import Floats, Ints, Sparse, sums_by

_MOST_FOR_A_PRODUCT = 40  # clusters; past that, counting beats multiplying by zeros
_FAR_RANGES = 16
_SAFE_POWER = 200  # of two: such values square and add up as they are
_ROUNDING = 1e-14
# Each column's separation, mean and deviation, and its (p, k) means by cluster.
type Figures = tuple[Floats, Floats, Floats, Floats]


@dataclass
class Ruler:
    """Where columns are measured from, and in what, so that squares keep their digits."""

    origin: Floats
    unit: Floats

    def __post_init__(self) -> None:
        self._is_plain = not self.origin.any() and (self.unit == 1).all()

    @classmethod
    def between(cls, low: Floats, high: Floats) -> Self:
        low, high = (np.where(np.isfinite(end), end, 0) for end in (low, high))
        nearest, half_range = np.clip(0, low, high), high / 2 - low / 2
        origin = np.where(np.abs(nearest) / _FAR_RANGES > half_range, nearest, 0)
        power = np.frexp(half_range)[1] - 1
        return cls(origin, np.ldexp(1.0, np.where(np.abs(power) > _SAFE_POWER, power, 0)))

    @classmethod
    def around(cls, X: Floats) -> Self:
        X = np.where(np.isfinite(X), X, np.nan)
        return cls.between(statistics.down(np.fmin, X), statistics.down(np.fmax, X))

    def measured(self, X: Floats) -> Floats:
        return X if self._is_plain else (X - self.origin) / self.unit


@dataclass
class ClusterSums:
    """Over the cells that have a value, in the rows that have a cluster."""

    ruler: Ruler
    masses: Floats  # (k, p)
    sums: Floats  # (k, p)
    squares: Floats  # (p,)

    @classmethod
    def of(cls, X: Floats, IDX: Ints, weights: Floats | None, k: int, ruler: Ruler) -> Self:
        counted = np.where(IDX > 0, 1.0 if weights is None else weights, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            X = ruler.measured(X)
            squares = counted @ np.square(X)
            if np.isfinite(squares).all():
                masses = np.broadcast_to(sums_by(IDX, counted, k + 1)[1:, None], (k, X.shape[1]))
            else:
                is_present = np.isfinite(X) & (counted > 0)[:, None]
                X = np.where(is_present, X, 0)
                masses = _by_cluster(is_present.astype(np.float64), IDX, counted, k)
                squares = counted @ np.square(X)
        return cls(ruler, masses, _by_cluster(X, IDX, counted, k), squares)

    @classmethod
    def of_sparse(cls, X: Sparse, IDX: Ints, weights: Floats | None, k: int, ruler: Ruler) -> Self:
        """The ruler's origin is 0, since every range of sparse rows takes that in."""
        counted, p = np.ones(len(IDX)) if weights is None else weights, X.shape[1]
        cells = X.tocoo()
        labels, shares = IDX[cells.row], counted[cells.row]
        values = np.where(labels > 0, cells.data / ruler.unit[cells.col], 0)
        sums = sums_by(labels * p + cells.col, values * shares, (k + 1) * p).reshape(-1, p)[1:]
        masses = np.broadcast_to(sums_by(IDX, counted, k + 1)[1:, None], (k, p))
        return cls(ruler, masses, sums, sums_by(cells.col, values * values * shares, p))

    @classmethod
    def of_levels(cls, masses: Floats) -> Self:
        """Of the 0/1 columns that stand for levels, from each level's (k, levels) mass."""
        ruler = Ruler(np.zeros(masses.shape[1]), np.ones(masses.shape[1]))
        totals = np.broadcast_to(masses.sum(axis=1, keepdims=True), masses.shape)
        return cls(ruler, totals, masses, masses.sum(axis=0))

    def __add__(self, other: ClusterSums) -> ClusterSums:
        masses, sums = self.masses + other.masses, self.sums + other.sums
        return ClusterSums(self.ruler, masses, sums, self.squares + other.squares)

    def figures(self) -> Figures:
        mass, origin, unit = self.masses.sum(axis=0), self.ruler.origin, self.ruler.unit
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            means, overall = self.sums / self.masses, self.sums.sum(axis=0) / mass
            between = np.nansum(self.masses * np.square(means - overall), axis=0)
            total = self.squares - mass * np.square(overall)
            varies = total > _ROUNDING * self.squares
            separation = np.where(varies, np.minimum(between / total, 1), 0)
            deviation = np.where(varies, np.sqrt(total / mass), 0) * unit
        return separation, origin + overall * unit, deviation, (origin + means * unit).T


def _by_cluster(X: Floats, IDX: Ints, weights: Floats, k: int) -> Floats:
    n, p = X.shape
    if k <= _MOST_FOR_A_PRODUCT and p > 2:
        belongs = np.zeros((k + 1) * n)
        belongs[IDX * n + np.arange(n)] = weights
        return belongs.reshape(k + 1, n)[1:] @ X
    places = (IDX * p)[:, None] + np.arange(p)
    return sums_by(places.ravel(), (X * weights[:, None]).ravel(), (k + 1) * p).reshape(-1, p)[1:]
