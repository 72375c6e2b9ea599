"""One span's labels, and the exact step that defines them."""

import numpy as np

from clusterkit.data.distances import ByColumns, Distance
from clusterkit.data.rows.spans import Span
from clusterkit.methods.kmeans.sums import SumGrid
from clusterkit.support.arrays import Floats, Ints, chunks

# The number of rows that the last pass moved, and the sums.
type Reassignment = tuple[int, Floats]


def nearest(distances: Floats, own: Ints) -> Ints:
    """Each column's nearest centre. A tie stays with `own`, or else goes to the lowest number."""
    best, columns = distances.argmin(axis=0), np.arange(len(own))
    held = np.minimum(own, len(distances) - 1)
    is_tied = (held == own) & (distances[held, columns] == distances[best, columns])
    return np.where(is_tied, own, best)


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

    def _decide(self, doubtful: Ints, anchors: Floats, ties_stay: bool = True) -> int:
        moved = 0
        for part in chunks(len(doubtful), max(anchors.shape)):
            rows = doubtful[part]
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
            limbs = self.grid.limbs(span.read(chosen), weights)
            self.grid.move(self.sums, limbs, self.labels[chosen], targets[part])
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
