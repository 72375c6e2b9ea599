"""What the screens that feed a compiled pass have in common."""

from typing import ClassVar

import numpy as np

from clusterkit import native
from clusterkit.data.distances import SQEUCLIDEAN, Geometry
from clusterkit.data.rows import ALL, Span
from clusterkit.methods.kmeans.assignment import Assignment, SumGrid
from clusterkit.methods.kmeans.fast.records import Members
from clusterkit.support.arrays import Floats
from clusterkit.support.memory import Workspace


class KernelScreen(Assignment):
    module: ClassVar[str]
    kernels: native.Kernels

    def _members(self) -> Members:
        weights, grid, row = self.span.weights_of(ALL), self.grid, np.empty(self.span.p + 1)
        return Members(weights, self.labels, self.sums, grid.splitters, grid.unit_mass, row)

    def _largest(self, anchors: Floats) -> float:
        """Of any value in this run, since later centres lie among the rows."""
        ends = np.fmax.reduce(anchors, axis=None), -np.fmin.reduce(anchors, axis=None)
        return float(max(self.largest, *ends))

    def costs(self, anchors: Floats) -> list[Floats]:
        span, (k, p), costs = self.span, anchors.shape, []
        table = np.empty((min(k, span.block_rows), p))
        absolute = self.distance.geometry is Geometry.ABSOLUTE
        for block in span.blocks():
            rows = span.stored(block), span.weights_of(block), self.labels[block]
            lines = np.full(k, -1, np.int32)
            used = self.kernels.add_costs(*rows, anchors, absolute, lines, table)
            costs.append(np.append(table[:used].sum(axis=1), 0.0)[lines] * self.distance.factor(p))
        return costs

    @classmethod
    def passes_self_test(cls, kernels: native.Kernels, k: int, p: int) -> bool:
        """Whether two passes give the exact step's labels, sums and costs."""
        X, grid = np.sin(np.arange(300 * p) ** 2.0).reshape(-1, p), SumGrid(np.array([6144.0]), 1.0)
        given = Span(X, None, 0, len(X), Workspace()), SQEUCLIDEAN, grid, 1.0
        screen, outcomes = cls(*given), []
        screen.kernels = kernels
        for members in (screen, Assignment(*given)):
            members.restart(X[:k])
            anchors = 0.97 * X[:k] + 0.03 * X[-k:]
            members.reassign(anchors)
            outcomes.append((members.labels, members.sums[:k], members.costs(anchors)))
        return all(map(np.array_equal, *outcomes, strict=True))
