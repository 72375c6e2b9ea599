"""The k-means distances. Each knows its input check, preparation, formula and centre rule.

`between` is the definition of every distance. Faster code may only skip work that it would do, and
runs only for a distance that declares a geometry.
"""

from abc import ABC, abstractmethod
from enum import IntEnum

import numpy as np

from clusterkit import options
from clusterkit.errors import RowError
from clusterkit.support.arrays import Floats, Ints, chunks


class Geometry(IntEnum):
    """The shape of a distance, as a code that compiled loops can take."""

    SQUARED = 0  # squared differences, around means
    SPHERICAL = 1  # the same on the unit sphere
    ABSOLUTE = 2  # absolute differences, around medians


class Distance(ABC):
    """A new one needs a name, a power and `paired`, and then `register`."""

    name: str
    geometry: Geometry | None = None
    # Distances grow as the data's units to this power; 0 if the data has no units.
    power: int
    # Whether a centre follows from its cluster's sum, and so merges across spans; else a median.
    from_sums = True
    takes_gaps = False

    @property
    def is_euclidean(self) -> bool:
        return self.geometry in (Geometry.SQUARED, Geometry.SPHERICAL)

    @abstractmethod
    def paired(self, X: Floats, anchors: Floats) -> Floats:
        """The distance from each row to the anchor in the same place, or to a single anchor."""

    def between(self, X: Floats, anchors: Floats) -> Floats:
        """(k, n) distances."""
        return np.stack([self.paired(X, anchor) for anchor in anchors])

    def prepare(self, X: Floats, first: int = 0) -> Floats:
        """Check the rows and put them in the form that the formula takes. NaN passes through."""
        return X

    def divisors(self, X: Floats) -> Floats | None:
        """What `prepare` divides each row by, if that is all it does to them."""
        return None

    def prepare_start(self, centres: Floats) -> Floats:
        return self.prepare(centres)

    def anchors(self, centres: Floats) -> Floats:
        """The points that rows are measured against."""
        return centres

    def centres(self, sums: Floats, masses: Floats) -> Floats:
        return sums / masses[:, None]

    def factor(self, columns: int) -> float:
        """Turns a sum of squared or absolute differences into this distance."""
        return 1.0


class ByColumns(Distance):
    """A sum of squared or absolute differences."""

    def between(self, X: Floats, anchors: Floats) -> Floats:
        """Columns are added in order, so no value depends on its neighbours."""
        (n, p), k = X.shape, len(anchors)
        if n * p * k <= 1 << 16 or n == 1:
            return self._between(X, anchors)
        table = np.empty((k, n))
        for part in chunks(n, p * k):
            table[:, part] = self._between(X[part], anchors)
        return table

    def _between(self, X: Floats, anchors: Floats) -> Floats:
        # NumPy is quick only along a long last axis, so the longer side goes there.
        if len(anchors) > len(X):
            return self._between(anchors, X).T
        columns = np.ascontiguousarray(X.T)
        gaps = np.subtract(columns[:, None, :], anchors.T[:, :, None], order="C")
        return self._scaled(np.add.reduce(self.folded(gaps), axis=0), X.shape[1])

    def paired(self, X: Floats, anchors: Floats) -> Floats:
        return self._scaled(_row_sums(self.folded(X - anchors)), X.shape[1])

    def folded(self, gaps: Floats) -> Floats:
        """Squared or absolute values, in place."""
        (np.abs if self.geometry is Geometry.ABSOLUTE else np.square)(gaps, out=gaps)
        return gaps

    def _scaled(self, sums: Floats, columns: int) -> Floats:
        factor = self.factor(columns)
        return sums if factor == 1 else np.multiply(sums, factor, out=sums)


class SquaredEuclidean(ByColumns):
    name = "sqeuclidean"
    geometry = Geometry.SQUARED
    power = 2


class Observed(SquaredEuclidean):
    """On the cells that a row has. A row with none, like a dropped centre, is at NaN."""

    geometry = None  # type: ignore[assignment]
    takes_gaps = True

    def between(self, X: Floats, anchors: Floats) -> Floats:
        table = super().between(X, anchors)
        table[np.isnan(anchors).all(axis=1)] = table[:, np.isnan(X).all(axis=1)] = np.nan
        return table

    def folded(self, gaps: Floats) -> Floats:
        return np.fmax(np.square(gaps, out=gaps), 0, out=gaps)

    def centres(self, sums: Floats, masses: Floats) -> Floats:
        """`sums` go on with each cell's mass. A cluster with no cell takes the column's mean."""
        totals, cells = np.hsplit(sums, 2)
        means = np.tile(totals.sum(axis=0) / np.maximum(cells.sum(axis=0), 1e-300), (len(sums), 1))
        means[np.isnan(masses)] = np.nan
        return np.asarray(np.divide(totals, cells, out=means, where=cells > 0))


class Cityblock(ByColumns):
    name = "cityblock"
    geometry = Geometry.ABSOLUTE
    power = 1
    from_sums = False


class Hamming(ByColumns):
    name = "hamming"
    geometry = Geometry.ABSOLUTE
    power = 0

    def prepare(self, X: Floats, first: int = 0) -> Floats:
        is_other = np.abs(X * (X - 1)) > 0
        if is_other.any():
            row, column = (int(index) for index in np.argwhere(is_other)[0])
            problem = f"hamming distance needs 0 or 1, not {X[row, column]:g}; try cityblock"
            raise RowError(problem, first + row, column)
        return X

    def prepare_start(self, centres: Floats) -> Floats:
        """A centre may hold 0.5, so starts are not held to 0 and 1."""
        return centres

    def centres(self, sums: Floats, masses: Floats) -> Floats:
        """The median of bits is the majority, or 0.5 on a tie."""
        return np.heaviside(2 * sums - masses[:, None], 0.5)

    def factor(self, columns: int) -> float:
        return 1 / columns


class Cosine(ByColumns):
    """For unit vectors, 1 - cosine is half the squared distance, which loses no digits."""

    name = "cosine"
    geometry = Geometry.SPHERICAL
    power = 0

    def prepare(self, X: Floats, first: int = 0) -> Floats:
        return unit_rows(X, first, "cosine distance is undefined for a row of zeros")

    def divisors(self, X: Floats) -> Floats | None:
        squares, extreme = _squared_lengths(X)
        return None if len(extreme) else np.sqrt(squares)

    def anchors(self, centres: Floats) -> Floats:
        lengths = np.sqrt(np.square(centres).cumsum(axis=1)[:, -1])  # added in order
        if (lengths == 0).any():
            # Rows that cancel have the same total for every direction, so any will do.
            spare = self.prepare(np.eye(1, centres.shape[1]))
            return self.anchors(np.where(lengths[:, None] == 0, spare, centres))
        return np.asarray(centres / lengths[:, None])

    def factor(self, columns: int) -> float:
        return 0.5


class Correlation(Cosine):
    name = "correlation"

    def prepare(self, X: Floats, first: int = 0) -> Floats:
        problem = "correlation distance is undefined for a row whose values are all equal"
        return unit_rows(centred_rows(X), first, problem)

    def divisors(self, X: Floats) -> None:
        return None


SQEUCLIDEAN, OBSERVED = SquaredEuclidean(), Observed()
DISTANCES: dict[str, Distance] = {
    known.name: known for known in (SQEUCLIDEAN, Cityblock(), Cosine(), Correlation(), Hamming())
}


def register(distance: Distance) -> None:
    """Let calls in this process ask for a distance by its name."""
    DISTANCES[distance.name] = distance
    options.DISTANCES = tuple(DISTANCES)


def _row_sums(X: Floats) -> Floats:
    """Each row's sum, which depends on that row alone. NumPy's own is slow on short rows."""
    if X.shape[1] > 4:
        return np.asarray(np.einsum("ij->i", X))
    sums = X[:, 0].copy()
    for column in X.T[1:]:
        sums += column
    return sums


def centred_rows(X: Floats) -> Floats:
    # Taking off the first value makes a constant row exactly zero.
    shifted = X - X[:, :1]
    shifted -= _row_sums(shifted)[:, None] / X.shape[1]
    return shifted


def _squared_lengths(X: Floats) -> tuple[Floats, Ints]:
    """And the rows for which those come near to underflow or overflow."""
    with np.errstate(over="ignore"):
        squares = _row_sums(X * X)
    return squares, np.flatnonzero((squares < 1e-280) | (squares > 1e280))


def unit_rows(X: Floats, first: int = 0, problem: str = "the row is all zeros") -> Floats:
    squares, extreme = _squared_lengths(X)
    if len(extreme):
        largest = np.abs(X[extreme]).max(axis=1, keepdims=True)
        if not largest.all():
            raise RowError(problem, first + int(extreme[largest.argmin()]), remedy="remove the row")
        X = X.copy()
        X[extreme] /= largest
        squares[extreme] = _row_sums(X[extreme] ** 2)
    return X / np.sqrt(squares)[:, None]


def medians(columns: Floats, weights: Floats | None) -> Floats:
    """The median of each of `columns` (p, n), which it shuffles. Weights count as repeats."""
    n = columns.shape[1]
    if weights is None:
        middle = n // 2
        columns.partition(middle, axis=1)
        upper = columns[:, middle]
        return upper if n % 2 else (columns[:, :middle].max(axis=1) + upper) / 2
    order = columns.argsort(axis=1)
    cumulative = weights[order].cumsum(axis=1)
    half = cumulative[:, -1:] / 2
    # Within rounding of half the weight counts as half, so the median lies between two rows.
    ends = np.stack([(cumulative < half * side).sum(axis=1) for side in (1 - 1e-12, 1 + 1e-12)], 1)
    return np.asarray(np.take_along_axis(columns, np.take_along_axis(order, ends, 1), 1).mean(1))
