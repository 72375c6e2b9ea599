"""Screens skip the rows whose cluster cannot have changed. They never decide a close call.

Both keep a `lead` per row: a lower bound on how much nearer its own centre is than any other, in
plain (not squared) distance. A move of the centres wears the lead down, and only rows whose lead
has run out are measured again.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from clusterkit import compiled, products
from clusterkit.arrays import Floats, Ints, aligned_zeros, chunks, cuts, read_only, round_up
from clusterkit.compiled import records
from clusterkit.distances import Geometry
from clusterkit.hard.sketch import Sketch, sketch_for

if TYPE_CHECKING:
    from clusterkit.hard.assignment import Assignment

# A sketch that fails on this share of many rows is given up.
_USELESS_SKETCH = 0.7
_SCAN_ROWS = 1 << 18


class Screen:
    """What the two screens share: leads, and how far the centres have moved."""

    def __init__(self, members: "Assignment", dtype: type) -> None:
        self.span = members.span
        self.distance = members.distance
        self.absolute = members.distance.geometry is Geometry.ABSOLUTE
        self.leads = self.span.workspace.empty((len(self.span.X),), dtype)

    def restart(self, members: "Assignment", anchors: Floats) -> None:
        self.leads.fill(0)
        self.anchors = anchors
        self.origin = products.middle(anchors)

    def forget(self, rows: Ints) -> None:
        """These rows were moved by another hand, so their leads mean nothing."""
        self.leads[rows] = -np.inf

    def follow(self, anchors: Floats) -> Floats:
        """The most that the centres' last move can have taken off each cluster's leads."""
        gaps, self.anchors = anchors - self.anchors, anchors
        shifts = np.abs(gaps).sum(axis=1) if self.absolute else np.sqrt(np.vecdot(gaps, gaps))
        # fmax clears a dropped cluster's NaN, and covers underflow.
        known = np.fmax(shifts, 1e-150)
        order = known.argsort()
        steps = np.zeros(len(shifts) + 1)
        # A dropped cluster may still hold rows of weight 0, and fmin makes their leads run out.
        np.fmin(shifts + known[order[-1]], np.inf, out=steps[:-1])
        steps[order[-1]] = min(np.inf, shifts[order[-1]] + known[order[-2 % len(order)]])
        return steps * (1 + 1e-6)

    def sift(self, members: "Assignment", anchors: Floats) -> tuple[int, Iterator[Ints]]:
        """Settle the clear rows. Returns how many of them moved, and batches of the others."""
        raise NotImplementedError


class ArrayScreen(Screen):
    """In NumPy, for jobs too short to repay loading Numba."""

    def __init__(self, members: "Assignment") -> None:
        super().__init__(members, np.float64)

    def sift(self, members: "Assignment", anchors: Floats) -> tuple[int, Iterator[Ints]]:
        X, labels = self.span.X, members.labels
        self.leads -= self.follow(anchors).take(labels)
        expired = np.flatnonzero(self.leads <= 0)
        targets = products.Targets(anchors, self.origin)
        dropped = np.isnan(anchors[:, 0])
        moved, unsure = 0, []
        for part in chunks(len(expired), max(len(anchors), X.shape[1]) // 2):
            rows = expired[part]
            values = X.take(rows, axis=0)
            if self.absolute:
                table = self.distance.between(values, anchors) / self.distance.factor(X.shape[1])
                blur: Floats | float = 0.0
            else:
                lifted = products.lift(values, self.origin)
                table = targets.factors @ lifted
                blur = lifted[-1] * (8 * (X.shape[1] + 8) * 2.0**-53) + 1e-300
            table[dropped] = np.inf
            own = labels.take(rows)
            best, leads = self._rank(table, own, blur)
            self.leads[rows] = leads
            is_clear = leads > 0
            movers = np.flatnonzero(is_clear & (best != own))
            moved += members.move(rows[movers], best[movers])
            unsure.append(rows[~is_clear])
        return moved, iter(unsure)

    def _rank(self, table: Floats, own: Ints, blur: Floats | float) -> tuple[Ints, Floats]:
        """Each column's nearest centre and its lead."""
        k, m = table.shape
        near = table.min(axis=0)
        # Most rows stay put, and argmin down columns is slow, so it runs only on the rest.
        best, places = np.minimum(own, k - 1).astype(np.intp), np.arange(m)
        others = np.flatnonzero(table.take(best * m + places) != near)
        best[others] = table[:, others].argmin(axis=0)
        table.put(best * m + places, np.inf)
        near, far = near + blur, np.maximum(table.min(axis=0) - blur, 0)
        if not self.absolute:
            near, far = np.sqrt(near), np.sqrt(far)
        return best, far * (1 - 1e-9) - near


class CompiledScreen(Screen):
    """Feeds `compiled.sift`."""

    def __init__(self, members: "Assignment") -> None:
        super().__init__(members, np.float32)
        self.kernels = kernels = compiled.load("sift")
        p, width = self.span.X.shape[1], kernels.singles
        self.scratch = records.Scratch(
            np.empty(records.BATCH, np.int64),
            aligned_zeros(p, width),
            aligned_zeros(4, width),
            np.empty(width, np.int64),
            np.empty(p + 1),
            np.zeros(4, np.int64),
        )
        self.X = read_only(self.span.X)

    def restart(self, members: "Assignment", anchors: Floats) -> None:
        super().restart(members, anchors)
        # Values of up to 2^50 square and add up within float32's range.
        reach = 2 * max(members.largest, float(np.nanmax(np.abs(anchors))))
        self.scale = math.ldexp(1.0, min(50 - math.frexp(reach)[1], 500))
        weights = read_only(np.empty(0) if self.span.weights is None else self.span.weights)
        grid = members.grid
        self.rows = records.Members(
            weights, members.labels, self.leads, members.sums, grid.splitters, grid.unit_mass
        )
        self.passes = 0
        self.full = self._space(self.X, self.origin, len(anchors), 0.0)
        self._use(None)

    def _space(self, X: Floats, origin: Floats, k: int, error: float) -> Any:
        narrow = np.full((round_up(k, records.ABREAST), X.shape[1]), np.inf, np.float32)
        return records.Space(X, origin, narrow, error)

    def _use(self, sketch: Sketch | None) -> None:
        self.sketch = sketch
        rows, error = (sketch.rows, sketch.error) if sketch else (self.X[:0, :0], 0.0)
        self.brief = self._space(rows, np.zeros(rows.shape[1]), len(self.anchors), error)

    def _narrow(self, points: Floats, space: Any) -> None:
        # fmin turns a dropped cluster's NaN into a centre at infinity.
        np.fmin((points - space.origin) * self.scale, np.inf, out=space.narrow[: len(points)])

    def sift(self, members: "Assignment", anchors: Floats) -> tuple[int, Iterator[Ints]]:
        self.passes += 1
        # Starts are often single rows, so the first means are the first to show the directions.
        if self.passes == 2 and not self.absolute:
            self._use(sketch_for(self.span, self.origin, anchors))
        self._narrow(anchors, self.full)
        if self.sketch:
            self._narrow(self.sketch.of(anchors), self.brief)
        steps = (self.follow(anchors) * self.scale + 1e-30).astype(np.float32)
        centres = records.Centres(anchors.copy(), steps, self.scale, self.absolute)
        self.scratch.tally.fill(0)
        self.kernels.sift(self.rows, self.full, self.brief, centres, self.scratch)
        moved, unsure, sketched, unsettled = self.scratch.tally.tolist()
        if unsettled > max(_USELESS_SKETCH * sketched, len(self.X) / 8):
            self._use(None)
        parts = cuts(len(self.leads) if unsure else 0, _SCAN_ROWS)
        return moved, (part.start + np.flatnonzero(self.leads[part] == -np.inf) for part in parts)
