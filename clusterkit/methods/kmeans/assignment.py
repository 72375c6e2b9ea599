"""One span's labels, the exact step that defines them, and cluster sums without rounding error."""

import math
from dataclasses import dataclass
from functools import reduce

import numpy as np

from clusterkit.data.distances import ByColumns, Distance
from clusterkit.data.products import distance_table
from clusterkit.data.rows import Span
from clusterkit.data.statistics import Extent
from clusterkit.support.arrays import CACHE_CELLS, Floats, Ints, chunks

# The number of rows that the last pass moved, and the sums.
type Reassignment = tuple[int, Floats]
# Well above the error of `distance_table`.
_GAP_MARGIN = 1e-7


class Assignment:
    """Measures every row in every pass. A screen overrides hooks, to skip some of that."""

    def __init__(self, span: Span, distance: Distance, grid: SumGrid, largest: float) -> None:
        self.span, self.distance, self.grid = span, distance, grid
        self.largest = largest
        self.labels: Ints = span.workspace.empty((span.n,), np.int32)

    def _begin(self, anchors: Floats) -> None:
        """A run starts from these anchors."""

    def _pass(self, anchors: Floats) -> int:
        """Give every row to its nearest centre. Returns the rows moved."""
        return self._decide(np.arange(self.span.n), anchors)

    def _forget(self, rows: Ints) -> None:
        """These rows were moved by another hand."""

    def _close_calls(self) -> Ints:
        """The rows that the last pass may have found tied."""
        return np.arange(self.span.n)

    def release(self) -> None:
        """Let go of what only this run needs. No pass may follow until the next."""

    def restart(self, anchors: Floats) -> Reassignment:
        """Forget all labels, and give each row to its nearest centre."""
        self.labels.fill(len(anchors))
        self.sums = self.grid.zeros(*anchors.shape)
        self._begin(anchors)
        return self.reassign(anchors)

    def reassign(self, anchors: Floats) -> Reassignment:
        return self._pass(anchors), self.sums

    def untie(self, anchors: Floats) -> Reassignment:
        """After a pass with these anchors, give each tied row to the lowest number."""
        return self._decide(self._close_calls(), anchors, ties_stay=False), self.sums

    def _decide(self, unsure: Ints, anchors: Floats, ties_stay: bool = True) -> int:
        moved = 0
        for part in chunks(len(unsure), max(anchors.shape)):
            rows = unsure[part]
            # fmin puts a dropped cluster, whose centre is NaN, out of reach.
            distances = np.fmin(self.distance.between(self.span.read(rows), anchors), np.inf)
            own = self.labels.take(rows)
            best = nearest(distances, own) if ties_stay else distances.argmin(axis=0)
            movers = (best != own).nonzero()[0]
            moved += self.move(rows[movers], best[movers])
        return moved

    def move(self, rows: Ints, targets: Ints) -> int:
        span = self.span
        for part in chunks(len(rows) if self.sums.size else 0, self.sums[0].size):
            chosen = rows[part]
            weights = None if span.weights is None else span.weights[chosen]
            pieces = self.grid.pieces(span.read(chosen), weights)
            self.grid.move(self.sums, pieces, self.labels[chosen], targets[part])
        self.labels[rows] = targets
        return len(rows)

    def transfer(self, positions: Ints, targets: Ints) -> Floats:
        """Move rows, given by their place among all rows, whether or not that is nearer."""
        rows = positions - self.span.first
        is_here = (rows >= 0) & (rows < len(self.labels))
        self.move(rows[is_here], targets[is_here])
        self._forget(rows[is_here])
        return self.sums

    def own_distances(self, anchors: Floats, part: slice) -> Floats:
        return self.distance.paired(self.span.read(part), anchors.take(self.labels[part], axis=0))

    def costs(self, anchors: Floats) -> list[Floats]:
        """Per block, each cluster's weighted sum of distances."""
        factor = self.distance.factor(self.span.p)
        tables = (self._costs_by_column(block, anchors) for block in self.span.blocks())
        return [table.sum(axis=1) * factor for table in tables]

    def _costs_by_column(self, block: slice, anchors: Floats) -> Floats:
        """A column's terms are added in row order, which a kernel can match digit for digit."""
        span, distance = self.span, self.distance
        table = np.zeros(anchors.shape)
        for part in span.chunks(span.p, block):
            own = self.labels[part].astype(np.intp)
            if isinstance(distance, ByColumns):
                terms = distance.folded(span.read(part) - anchors.take(own, axis=0))
            else:
                terms = self.own_distances(anchors, part)[:, None]
            cells = (own * span.p)[:, None] + np.arange(terms.shape[1])
            np.add.at(table.ravel(), cells.ravel(), span.weighted(terms.T, part).T.ravel())
        return table

    def farthest(self, anchors: Floats, masses: Floats) -> tuple[float, int]:
        """The distance and position of the row farthest from its centre, among those that
        carry weight and would not leave their cluster empty."""
        distance, position = -1.0, -1
        for part in self.span.chunks(self.span.row_cells):
            weights = 1.0 if self.span.weights is None else self.span.weights[part]
            can_leave = (weights > 0) & (masses[self.labels[part]] > weights)
            distances = np.where(can_leave, self.own_distances(anchors, part), -1.0)
            if distances.max() > distance:
                distance = float(distances.max())
                position = self.span.first + part.start + int(distances.argmax())
        return distance, position

    def first_labels(self, count: int) -> Ints:
        return self.labels[: max(0, count - self.span.first)].copy()

    def numbered(self) -> Ints:
        """A copy of the labels that counts from 1."""
        numbers = self.span.workspace.empty(self.labels.shape, np.int32)
        np.add(self.labels, 1, out=numbers)
        return numbers


def nearest(distances: Floats, own: Ints) -> Ints:
    """Each column's nearest centre. A tie stays with `own`, or else goes to the lowest number."""
    best, columns = distances.argmin(axis=0), np.arange(len(own))
    held = np.minimum(own, len(distances) - 1)
    is_tied = (held == own) & (distances[held, columns] == distances[best, columns])
    return np.where(is_tied, own, best)


@dataclass(frozen=True)
class SumGrid:
    """Each value is cut into pieces on a fixed grid of powers of two, so coarse that the pieces of
    all the rows add up exactly in a double (Rump, Ogita and Oishi's extraction). Sums can then be
    updated from the moved rows alone, in any order, on any threads or machines, and never drift.
    """

    # Adding and taking off a splitter rounds a value to that level's grid; coarsest first.
    splitters: Floats
    # Weights are summed as one more column, in this unit, which keeps them on the same grid.
    unit_mass: float

    @classmethod
    def covering(cls, found: Extent, n: int) -> SumGrid:
        largest = found.largest or 1.0
        top = math.frexp(largest)[1] + math.frexp(found.heaviest)[1]
        digits = found.digits if found.lightest == found.heaviest == 1 else 53
        finest = math.frexp(min(found.finest, largest))[1] + math.frexp(found.lightest)[1]
        bottom = finest - digits - 2
        bits = min(50, 52 - n.bit_length())
        units = range(top - bits, max(bottom, -1074) - bits, -bits)
        splitters = [math.ldexp(1.5, max(unit, -1074) + 52) for unit in units]
        return cls(np.array(splitters), math.ldexp(0.5, math.frexp(largest)[1]))

    @classmethod
    def absent(cls) -> SumGrid:
        """For work that needs labels but no sums."""
        return cls(np.empty(0), 1.0)

    def zeros(self, k: int, p: int) -> Floats:
        """Sums for k clusters, and for a last one that holds the rows not yet assigned."""
        return np.zeros((k + 1, len(self.splitters), p + 1))

    def pieces(self, X: Floats, weights: Floats | None) -> Floats:
        """(n, pieces * (p + 1)): what each row adds to its cluster's sums."""
        rest = np.empty((len(X), X.shape[1] + 1))
        rest[:, :-1], rest[:, -1] = X, self.unit_mass
        if weights is not None:
            rest *= weights[:, None]
        pieces = np.empty((len(X), len(self.splitters), rest.shape[1]))
        for level, splitter in enumerate(self.splitters.tolist()):
            pieces[:, level] = piece = (rest + splitter) - splitter
            rest -= piece
        return pieces.reshape(len(X), -1)

    @staticmethod
    def move(sums: Floats, pieces: Floats, old: Ints, new: Ints) -> None:
        """Carry rows' pieces from their old clusters to their new ones."""
        flat = sums.reshape(len(sums), -1)
        if len(sums) <= 64:
            clusters = np.arange(len(sums))[:, None]
            flat += np.subtract(clusters == new, clusters == old, dtype=np.float64) @ pieces
        else:
            width = flat.shape[1]
            for labels, signed in ((new, pieces), (old, -pieces)):
                cells = labels.astype(np.intp)[:, None] * width + np.arange(width)
                np.add.at(flat.reshape(-1), cells.ravel(), signed.ravel())

    def read(self, parts: list[Floats]) -> tuple[Floats, Floats]:
        """Each cluster's sum of rows (k, p) and mass (k,), from every span's sums."""
        if parts[0].size <= CACHE_CELLS:
            total = _total(parts, slice(-1))
        else:
            total = np.empty((len(parts[0]) - 1, parts[0].shape[2]))
            for some in chunks(len(total), parts[0][0].size):
                total[some] = _total(parts, some)
        return total[:, :-1], total[:, -1] / self.unit_mass


def _total(parts: list[Floats], clusters: slice) -> Floats:
    """The spans add up exactly, and then the pieces from the finest."""
    sums = reduce(np.add, [part[clusters] for part in parts])
    return np.asarray(np.add.reduce(sums[:, ::-1], axis=1))


class CellGrid(SumGrid):
    """For rows with gaps. Its sums are (k, 2 p): of the observed cells, then of their mass."""

    def zeros(self, k: int, p: int) -> Floats:
        return super().zeros(k, 2 * p)

    def pieces(self, X: Floats, weights: Floats | None) -> Floats:
        gaps = np.isnan(X)
        return super().pieces(np.hstack([np.where(gaps, 0, X), ~gaps * self.unit_mass]), weights)

    def read(self, parts: list[Floats]) -> tuple[Floats, Floats]:
        sums, masses = super().read(parts)
        sums[:, sums.shape[1] // 2 :] /= self.unit_mass
        return sums, masses


class GapScreen(Assignment):
    """Hamerly's bound, for rows with gaps: on some cells, a centre moves no more than on all."""

    def _begin(self, anchors: Floats) -> None:
        self._anchors = anchors
        self._bounds = self.span.workspace.empty((self.span.n,))
        self._bounds.fill(0)

    def _pass(self, anchors: Floats) -> int:
        shifts = np.linalg.norm(anchors - self._anchors, axis=1) * (1 + _GAP_MARGIN)
        # A dropped centre only recedes, but one that comes back could be anywhere.
        shifts = np.where(np.isnan(anchors[:, 0]), 0, np.fmin(shifts, np.inf))
        losses, self._anchors = np.append(shifts, 0) + shifts.max(), anchors
        for part in self.span.chunks(1):
            self._bounds[part] -= losses.take(self.labels[part])
        due, moved = self._close_calls(), 0
        for part in chunks(len(due), max(anchors.shape)):
            moved += self._measure(due[part], anchors)
        return moved

    def _measure(self, rows: Ints, anchors: Floats) -> int:
        table = np.fmin(distance_table(self.distance, self.span.read(rows), anchors), np.inf)
        best, least = table.argmin(axis=0), table.min(axis=0)
        table[best, np.arange(len(rows))] = np.inf
        bounds = np.sqrt(table.min(axis=0)) * (1 - _GAP_MARGIN) - np.sqrt(least)
        self._bounds[rows], is_clear = np.minimum(bounds, 1e300), bounds > 0
        movers = is_clear & (best != self.labels.take(rows))
        return self.move(rows[movers], best[movers]) + self._decide(rows[~is_clear], anchors)

    def _forget(self, rows: Ints) -> None:
        self._bounds[rows] = 0

    def _close_calls(self) -> Ints:
        return np.flatnonzero(self._bounds <= 0)
