"""The two screens that suit any rows.

Both keep a `lead` per row: a lower bound on how much nearer its own centre is than any other, in
plain (not squared) distance. A move of the centres wears the lead down, and only rows whose lead
has run out are measured again.
"""

import numpy as np

from clusterkit.data import products
from clusterkit.data.codes import screen_scale
from clusterkit.data.distances import Geometry
from clusterkit.methods.kmeans.assignment import Assignment
from clusterkit.methods.kmeans.fast import records
from clusterkit.methods.kmeans.fast.kernel_screen import KernelScreen
from clusterkit.methods.kmeans.fast.sketch import Sketch, may_pay, sketch_for
from clusterkit.native.signatures import ABREAST, BATCH, Stored, steps_a_call, stored
from clusterkit.support.arrays import Floats, Ints, aligned_zeros, chunks, cuts, round_up
from clusterkit.support.threads import stop_if_asked

# A sketch that fails on this share of many rows is given up.
_USELESS_SKETCH = 0.7


class LeadScreen(Assignment):
    precision: type

    def _begin(self, anchors: Floats) -> None:
        self.absolute = self.distance.geometry is Geometry.ABSOLUTE
        self.leads = self.span.workspace.empty((self.span.n,), self.precision)
        self.leads.fill(0)
        self.anchors, self.origin = anchors, products.middle(anchors)

    def _forget(self, rows: Ints) -> None:
        self.leads[rows] = -np.inf

    def _close_calls(self) -> Ints:
        return np.flatnonzero(self.leads <= 0)


class ArrayScreen(LeadScreen):
    """In NumPy, for jobs too short to repay compiled code."""

    precision = np.float64

    def _follow(self, anchors: Floats) -> Floats:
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

    def _pass(self, anchors: Floats) -> int:
        p, labels = self.span.p, self.labels
        self.leads -= self._follow(anchors).take(labels)
        expired = np.flatnonzero(self.leads <= 0)
        targets = products.Targets(anchors, self.origin)
        dropped = np.isnan(anchors[:, 0])
        moved = 0
        for part in chunks(len(expired), max(len(anchors), p) // 2):
            rows = expired[part]
            values = self.span.read(rows)
            if self.absolute:
                table = self.distance.between(values, anchors) / self.distance.factor(p)
                blur: Floats | float = 0.0
            else:
                lifted = products.lift(values, self.origin)
                table = targets.factors @ lifted
                blur = lifted[-1] * (8 * (p + 8) * 2.0**-53) + 1e-300
            table[dropped] = np.inf
            own = labels.take(rows)
            best, leads = self._rank(table, own, blur)
            self.leads[rows] = leads
            is_clear = leads > 0
            movers = np.flatnonzero(is_clear & (best != own))
            moved += self.move(rows[movers], best[movers])
            moved += self._decide(rows[~is_clear], anchors)
        return moved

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


class TileScreen(LeadScreen, KernelScreen):
    """Feeds `tile_pass.py`."""

    precision = np.float32
    module = "clusterkit.methods.kmeans.fast.tile_pass"

    def _begin(self, anchors: Floats) -> None:
        super()._begin(anchors)
        (k, p), width = anchors.shape, self.kernels.singles
        vectors = aligned_zeros(p + 4, width)
        self.scratch = records.Scratch(
            self.leads,
            np.zeros(min(BATCH, len(self.leads)) + 2 * width, np.int64),
            vectors[:p],
            vectors[p:],
            np.empty(width, np.int64),
            np.zeros(3, np.int64),
        )
        scale = screen_scale(self._largest(anchors))
        formula = self.absolute, self.distance.factor(anchors.shape[1])
        self.centres = records.Centres(
            anchors.copy(), np.empty(k), np.zeros(k + 1, np.float32), scale, *formula
        )
        self.rows = self._members()
        self.passes, self.calls = 0, list(cuts(self.span.n, steps_a_call(anchors.size + k)))
        self.full = _space(self.span.stored(), self.origin, k, 0.0)
        self.sketch: Sketch | None = None
        self.brief = _NO_SKETCH
        self.may_sketch = not self.absolute and may_pay(self.span, k)

    def _pass(self, anchors: Floats) -> int:
        self.passes += 1
        # Starts are often single rows, so the first means are the first to show the directions.
        if self.passes == 2 and self.may_sketch:
            self.sketch = sketch = sketch_for(self.span, self.origin, anchors)
            if sketch:
                origin = np.zeros(sketch.rows.shape[1])
                self.brief = _space(stored(sketch.rows), origin, len(anchors), sketch.error)
        if self.sketch:
            # fmin turns a dropped cluster's NaN into a centre at infinity.
            points = self.sketch.of(anchors) * self.centres.scale
            np.fmin(points, np.inf, out=self.brief.narrow[: len(anchors)])
        state = self.rows, self.full, self.brief, self.centres, self.scratch
        for part in self.calls:
            stop_if_asked()
            self.kernels.screen_rows(*state, anchors, part.start, part.stop)
        moved, sketched, unsettled = self.scratch.tally.tolist()
        if unsettled > max(_USELESS_SKETCH * sketched, len(self.leads) / 8):
            self.sketch, self.brief = None, _NO_SKETCH
        return int(moved)


def _space(X: Stored, origin: Floats, k: int, error: float) -> records.Space:
    narrow = np.empty((round_up(k, ABREAST), len(origin)), np.float32)
    narrow[k:] = np.inf
    return records.Space(X, origin, narrow, error)


_NO_SKETCH = _space(stored(np.empty((0, 0))), np.empty(0), 0, 0.0)
