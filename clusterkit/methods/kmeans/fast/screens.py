"""Screens, which skip work that cannot change a label, and the choice among them.

A screen rules out a centre only by a bound that allows for its own rounding. Each such allowance,
here and in the kernels, is a constant named `..._MARGIN`, and `make margins` shows that a test
fails without it. The loops of the compiled screens are in `hamerly.py`, `elkan.py` and
`kanungo.py`.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import ClassVar, NamedTuple

import numpy as np

from clusterkit import native
from clusterkit.data import codes, products, starts
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN, Distance, Geometry
from clusterkit.data.rows import ALL, PerSpan, Rows, Span
from clusterkit.events import Listener
from clusterkit.methods.kmeans.assignment import Assignment, GapScreen, Reassignment, SumGrid
from clusterkit.native.signatures import (
    ABREAST,
    BATCH,
    Cube,
    LabelMatrix,
    Labels,
    LongMatrix,
    Longs,
    Matrix,
    Matrix32,
    Out,
    ShortMatrix,
    Shorts,
    Stored,
    Vector,
    Vector32,
    steps_a_call,
    stored,
)
from clusterkit.support.arrays import Floats, Ints, aligned_zeros, chunks, cuts, round_up
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import stop_if_asked

# Below this many differences a pass, a screen's bookkeeping costs more than it saves.
_WORTH_SCREENING = 40_000
_TYPICAL_PASSES = 40
# The fewest clusters for which the tree pays, by the number of columns; and times the passes.
_KANUNGO_CLUSTERS, _KANUNGO_PASSES = {1: 80, 2: 80, 3: 160, 4: 320}, 1000
# The fewest clusters, and numbers in all the centres, for which bytes pay.
_ELKAN_CLUSTERS, _ELKAN_CELLS = 12, 4096
# Bytes are too coarse for rows with less of their spread than this off their main directions. Over
# several passes of rows that are not very wide, a sketch does better up to the second share.
_CODED_SPREAD, _SKETCHED_SPREAD, _SKETCHED_COLUMNS = 0.01, 0.03, 320
# That is found from a few rows, if a pass has so many differences.
_PROBED_ROWS, _MAIN_DIRECTIONS, _WORTH_PROBING = 96, 24, 100_000_000

type Maker = Callable[[Span, Distance, SumGrid, float], Assignment]


def assignments(
    data: Dataset, grid: SumGrid, k: int, runs: int, max_iter: int, listen: Listener
) -> PerSpan[Assignment]:
    """Labels for each span, screened to suit so many runs of at most `max_iter` passes."""
    passes, is_plain = runs * min(max_iter, _TYPICAL_PASSES), data.distance.geometry is None
    plain = GapScreen if data.distance.takes_gaps else Assignment
    make = plain if is_plain else choose_screen(data, k, passes, listen)
    return data.rows.spans.spawn(make, data.distance, grid, data.extent.largest)


def choose_screen(data: Dataset, k: int, passes: int, listen: Listener) -> Maker:
    """The quickest way to the same labels."""
    n, p = data.rows.n, data.rows.p
    if n * k * p < _WORTH_SCREENING:
        slower, seconds = Assignment, 15e-6 + 1e-9 * n * k * p
    elif data.distance.geometry is Geometry.ABSOLUTE:
        slower, seconds = NumpyHamerlyScreen, 50e-6 + 1e-9 * n * (10 + 0.25 * k * p)
    else:
        slower, seconds = (
            NumpyHamerlyScreen,
            50e-6 + 1e-9 * n * (8 + 0.4 * k + 0.6 * p + 0.01 * k * p),
        )
    kind = _compiled_kind(data, k, passes)
    # The first pass measures and moves every row, which costs as much as several later ones.
    saving, start = seconds * (passes + 6), [starts.plus_module(data, k)] * (passes > 1)
    kernels = native.load(kind.module, saving, listen, slower is NumpyHamerlyScreen, start)
    return partial(compiled, kind) if kernels else slower


def _compiled_kind(data: Dataset, k: int, passes: int) -> type[KernelScreen]:
    n, p = data.rows.n, data.rows.p
    if not data.distance.is_euclidean:
        return HamerlyScreen
    if k >= _KANUNGO_CLUSTERS.get(p, np.inf) and k * passes >= _KANUNGO_PASSES:
        return KanungoScreen
    if k < _ELKAN_CLUSTERS or k * p < _ELKAN_CELLS or p not in codes.COLUMNS:
        return HamerlyScreen
    least_off = _SKETCHED_SPREAD if passes > 1 and p < _SKETCHED_COLUMNS else _CODED_SPREAD
    is_flat = n * k * p >= _WORTH_PROBING and _off_main(data.rows) < least_off
    return HamerlyScreen if is_flat else ElkanScreen


def _off_main(rows: Rows) -> float:
    """The share of some rows' spread that lies off their main directions. Each counts alike."""
    sample = rows.sample(0)[:_PROBED_ROWS]
    sample -= products.middle(sample)
    sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-300
    spreads = np.linalg.eigvalsh(sample @ sample.T)
    return float(spreads[: -min(_MAIN_DIRECTIONS, rows.p // 2)].sum() / (spreads.sum() or 1))


def compiled(
    kind: type[KernelScreen], span: Span, distance: Distance, grid: SumGrid, largest: float
) -> Assignment:
    """Each span asks for itself, since a Dask worker may lack what its client has."""
    if span.n and (kernels := native.load(kind.module)):
        screen = kind(span, distance, grid, largest)
        screen.kernels = kernels
        return screen
    return NumpyHamerlyScreen(span, distance, grid, largest)


class Screen(Assignment):
    @cached_property
    def measured(self) -> Ints:
        """(1,) how many distances from a row to a centre it has taken over all the columns."""
        return aligned_zeros(8, dtype=np.int64)[:1]  # threads must not share a cache line


class Labelling(NamedTuple):
    weights: Vector  # (n,), or empty
    labels: Out[Labels]  # (n,) k for a row that has no cluster yet
    sums: Out[Cube]  # (k + 1, levels, p + 1), see `SumGrid`
    splitters: Vector  # (levels,)
    unit_mass: float
    row: Out[Vector]  # (p + 1,) room for one
    measured: Out[Longs]  # see `Screen`


class KernelScreen(Screen):
    """One that feeds a compiled pass."""

    module: ClassVar[str]
    kernels: native.Kernels

    def _labelling(self) -> Labelling:
        weights, grid, row = self.span.weights_of(ALL), self.grid, np.empty(self.span.p + 1)
        return Labelling(
            weights, self.labels, self.sums, grid.splitters, grid.unit_mass, row, self.measured
        )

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
        for step in (screen, Assignment(*given)):
            step.restart(X[:k])
            anchors = 0.97 * X[:k] + 0.03 * X[-k:]
            step.reassign(anchors)
            outcomes.append((step.labels, step.sums[:k], step.costs(anchors)))
        return all(map(np.array_equal, *outcomes, strict=True))


# A sum of squares is off by less than this share, in whatever order it is added. What is to spare
# covers the rounding of the centres' shifts, which add up to less than the distance that it is
# taken from while a row is skipped.
_SUM_MARGIN = 1e-9
# A matrix product loses this share of the row's squared length for each column.
_PRODUCT_MARGIN = 8 * 2.0**-53
_UNDERFLOW_MARGIN = 1e-150  # a distance whose square loses digits


class _HamerlyBounds(Screen):
    """Hamerly's bounds, which suit any rows. Only their difference is kept: a row's separation is
    at most how much nearer its own centre is than any other, in plain (not squared) distance.
    Moves of the centres reduce it, and the row is measured again once none is left."""

    precision: type

    def _begin(self, anchors: Floats) -> None:
        self.absolute = self.distance.geometry is Geometry.ABSOLUTE
        self.separations = self.span.workspace.empty((self.span.n,), self.precision)
        self.separations.fill(0)
        self.anchors, self.origin = anchors, products.middle(anchors)

    def _forget(self, rows: Ints) -> None:
        self.separations[rows] = -np.inf

    def _close_calls(self) -> Ints:
        return np.flatnonzero(self.separations <= 0)


class NumpyHamerlyScreen(_HamerlyBounds):
    """In NumPy, for jobs too short to repay compiled code."""

    precision = np.float64

    def _follow(self, anchors: Floats) -> Floats:
        """The most that the centres' last move can have taken off each cluster's separations."""
        gaps, self.anchors = anchors - self.anchors, anchors
        shifts = np.abs(gaps).sum(axis=1) if self.absolute else np.sqrt(np.vecdot(gaps, gaps))
        known = np.fmax(shifts, _UNDERFLOW_MARGIN)  # also clears a dropped cluster's NaN
        order = known.argsort()
        steps = np.zeros(len(shifts) + 1)
        # A dropped cluster may still hold rows of weight 0, and fmin has them measured again.
        np.fmin(shifts + known[order[-1]], np.inf, out=steps[:-1])
        steps[order[-1]] = min(np.inf, shifts[order[-1]] + known[order[-2 % len(order)]])
        return steps

    def _pass(self, anchors: Floats) -> int:
        p, labels = self.span.p, self.labels
        self.separations -= self._follow(anchors).take(labels)
        expired = np.flatnonzero(self.separations <= 0)
        self.measured[0] += len(expired) * len(anchors)
        targets = products.Targets(anchors, self.origin)
        dropped = np.isnan(anchors[:, 0])
        moved = 0
        for part in chunks(len(expired), max(len(anchors), p) // 2):
            rows = expired[part]
            values = self.span.read(rows)
            if self.absolute:
                table = self.distance.between(values, anchors) / self.distance.factor(p)
                tolerance: Floats | float = 0.0
            else:
                lifted = products.lift(values, self.origin)
                table = targets.factors @ lifted
                tolerance = lifted[-1] * ((p + 8) * _PRODUCT_MARGIN) + _UNDERFLOW_MARGIN**2
            table[dropped] = np.inf
            own = labels.take(rows)
            best, separations = self._rank(table, own, tolerance)
            self.separations[rows] = separations
            is_clear = separations > 0
            movers = np.flatnonzero(is_clear & (best != own))
            moved += self.move(rows[movers], best[movers])
            moved += self._decide(rows[~is_clear], anchors)
        return moved

    def _rank(self, table: Floats, own: Ints, tolerance: Floats | float) -> tuple[Ints, Floats]:
        """Each column's nearest centre and its separation."""
        k, m = table.shape
        near = table.min(axis=0)
        # Most rows stay put, and argmin down columns is slow, so it runs only on the rest.
        best, places = np.minimum(own, k - 1).astype(np.intp), np.arange(m)
        others = np.flatnonzero(table.take(best * m + places) != near)
        best[others] = table[:, others].argmin(axis=0)
        table.put(best * m + places, np.inf)
        near, far = near + tolerance, np.maximum(table.min(axis=0) - tolerance, 0)
        if not self.absolute:
            near, far = np.sqrt(near), np.sqrt(far)
        return best, far * (1 - _SUM_MARGIN) - near


class Space(NamedTuple):
    """The rows and centres themselves, or their sketches."""

    X: Stored  # empty if there is no sketch
    origin: Vector
    narrow: Out[Matrix32]  # (k, p) in screen units, padded with infinite centres
    error: float  # of a distance, as a share of the row's length, before any narrowing


class Centres(NamedTuple):
    exact: Out[Matrix]  # (k, p) NaN for a dropped cluster
    shifts: Out[Vector]  # (k,) the length of each one's last move
    steps: Out[Vector32]  # (k + 1,) what the last move may have taken off a row's separation
    scale: float
    absolute: bool
    factor: float  # see `Distance.factor`


class Scratch(NamedTuple):
    separations: Out[Vector32]  # (n,)
    expired: Out[Longs]  # row numbers: a batch, and two tiles more
    tile: Out[Matrix32]  # (p, SINGLES)
    ranks: Out[
        Matrix32
    ]  # (4, SINGLES) nearest centre, bounds on the second and on it, the tolerance
    lanes: Out[Longs]  # (SINGLES,)
    tally: Out[Longs]  # rows moved, tried by their sketch, and not settled by it


class HamerlyScreen(_HamerlyBounds, KernelScreen):
    """In float32, a tile of rows at a time."""

    precision = np.float32
    module = "clusterkit.methods.kmeans.fast.hamerly"

    def _begin(self, anchors: Floats) -> None:
        super()._begin(anchors)
        (k, p), width = anchors.shape, self.kernels.singles
        vectors = aligned_zeros(p + 4, width)
        self.scratch = Scratch(
            self.separations,
            np.zeros(min(BATCH, len(self.separations)) + 2 * width, np.int64),
            vectors[:p],
            vectors[p:],
            np.empty(width, np.int64),
            np.zeros(3, np.int64),
        )
        scale = codes.screen_scale(self._largest(anchors))
        formula = self.absolute, self.distance.factor(anchors.shape[1])
        self.centres = Centres(
            anchors.copy(), np.empty(k), np.zeros(k + 1, np.float32), scale, *formula
        )
        self.rows = self._labelling()
        self.passes, self.calls = 0, list(cuts(self.span.n, steps_a_call(anchors.size + k)))
        self.full = _space(self.span.stored(), self.origin, k, 0.0)
        self.sketch: Sketch | None = None
        self.brief = _NO_SKETCH
        self.may_sketch = not self.absolute and _sketch_may_pay(self.span, k)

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
        if unsettled > max(_USELESS_SKETCH * sketched, len(self.separations) / 8):
            self.sketch, self.brief = None, _NO_SKETCH
        return int(moved)


def _space(X: Stored, origin: Floats, k: int, error: float) -> Space:
    narrow = np.empty((round_up(k, ABREAST), len(origin)), np.float32)
    narrow[k:] = np.inf
    return Space(X, origin, narrow, error)


_NO_SKETCH = _space(stored(np.empty((0, 0))), np.empty(0), 0, 0.0)


# A sketch that fails on this share of many rows is given up.
_USELESS_SKETCH = 0.7
_WIDTHS = (8, 16, 24, 32)
# A sketch pays if it is at most this share of a row, and leaves little of the centres' spread.
_SHARE_OF_ROW, _LEFT_OVER = 1 / 3, 0.002
_LEAST_ROWS_PER_CENTRE, _LEAST_CELLS = 30, 1 << 17
# What the squared length left over loses, as a share of the row's, for each axis and column.
_SKETCH_MARGIN = 8 * 2.0**-53


class Sketch:
    """Of wide rows whose centres span only a few directions: each point's coordinates along those,
    and then the length of what is left. The distance between two sketches is never more than that
    between the points, and if little is left of one of them it is hardly less."""

    def __init__(self, span: Span, origin: Floats, axes: Floats) -> None:
        self.origin, self.axes = origin, np.ascontiguousarray(axes.T)
        # The length left over comes from a difference of squares, so it has half the digits.
        self.error = math.sqrt(len(axes) * (len(origin) + 8) * _SKETCH_MARGIN)
        self.rows = span.workspace.empty((span.n, len(axes) + 1))
        for part in span.chunks(len(origin)):
            self.rows[part] = self.of(span.read(part))

    def of(self, points: Floats) -> Floats:
        shifted = points - self.origin
        along = shifted @ self.axes
        left = np.vecdot(shifted, shifted) - np.vecdot(along, along)
        return np.column_stack([along, np.sqrt(np.maximum(left, 0))])


def _sketch_may_pay(span: Span, k: int) -> bool:
    n, p = span.n, span.p
    is_wide = _WIDTHS[0] <= _SHARE_OF_ROW * p and _WIDTHS[0] < k
    return is_wide and n >= _LEAST_ROWS_PER_CENTRE * k and n * p >= _LEAST_CELLS


def sketch_for(span: Span, origin: Floats, anchors: Floats) -> Sketch | None:
    """Sketches along the anchors' main directions, if those would pay and fit in memory."""
    n, p, k = span.n, span.p, len(anchors)
    widths = [width for width in _WIDTHS if width <= _SHARE_OF_ROW * p]
    if np.isnan(anchors).any():
        return None
    _, lengths, axes = np.linalg.svd(anchors - origin, full_matrices=False)
    shares = (lengths / (lengths[0] or 1)) ** 2
    for width in widths:
        # With few centres any data would seem to fit, until they move.
        if k > width and shares[width - 1 :].sum() <= _LEFT_OVER * shares.sum():
            return (
                Sketch(span, origin, axes[: width - 1])
                if span.workspace.fits(8 * n * width)
                else None
            )
    return None


_BATCH = 48
_TYPICAL_CENTRES = 256  # that stand for all in choosing an origin and a fixed-point scale
# Bounds of 16 bits then reach 16 times as far as a typical centre lies from the origin.
_TYPICAL_FIXED = 4096
# What a fit may take beside the rows, as a share of their size; the bytes that a row needs beside
# its codes and bounds; and about how many copies of the centres a fit holds, beside their sums.
_MEMORY_SHARE, _ROW_BYTES, _CENTRE_COPIES = 0.75, 64, 3.5
_ROWS_AT_A_TIME = 2048  # where there is only one pass


class Slots(NamedTuple):
    """The centres in the order of measuring. Slot s is in group s modulo the number of groups."""

    numbers: Labels  # (slots,) the centre in each
    places: Labels  # (k + 1,) each centre's slot
    coded: codes.Coded  # of the slots and one more; an empty one lies at infinity
    panels: Out[LabelMatrix]  # the codes again, a vector of slots abreast: see `dots.with_panel`
    narrow: Out[Matrix32]  # (k, p) by number, times the scale; empty unless the rows are float32
    remoteness: float  # the origin's length, times the scale


class Bounds(NamedTuple):
    upper: Out[Vector32]  # (n,) on the distance to the row's own centre
    lower: Out[ShortMatrix]  # (n, groups) on that to any other centre of the group, in fixed point
    shifts: Out[Vector32]  # (k + 1,) the length of each centre's last move
    drifts: Out[Shorts]  # (groups,) the longest of those in each group, in fixed point
    fixed_scale: float  # a screen unit in fixed point


class Batch(NamedTuple):
    """Room for a batch of rows."""

    listed: Out[LabelMatrix]  # the slots to measure for each; a last line lists them all
    table: Out[Matrix32]  # their products, and then lower bounds on their squared distances
    counts: Out[Labels]  # of groups listed
    crowded: Out[Labels]  # the rows that are measured against every slot
    found: Out[Labels]  # (slots,) places in one row's list


class ElkanScreen(KernelScreen):
    """For wide rows and many clusters."""

    module = "clusterkit.methods.kmeans.fast.elkan"
    can_go_on = False

    def restart(self, anchors: Floats) -> Reassignment:
        """The same labels follow from the last run's, whose bounds hold for centres that stay."""
        fits = self.can_go_on and self._largest(anchors) <= self.reach
        if fits and len(anchors) == len(self.anchors):
            return self.untie(anchors)
        return super().restart(anchors)

    def _begin(self, anchors: Floats) -> None:
        self.release()
        k, singles, space = len(anchors), self.kernels.singles, self.span.workspace
        typical = anchors[~np.isnan(anchors[:, 0])][:: 1 + k // _TYPICAL_CENTRES]
        self.reach: float = self._largest(anchors)
        frame = codes.frame_about(products.middle(typical), self.reach, singles)
        length = float(np.median(np.linalg.norm(typical - frame.origin, axis=1))) * frame.scale
        # Without sums the centres cannot move, so nothing need be kept for a later pass.
        self.is_once = not self.sums.size
        held = min(self.span.n, _ROWS_AT_A_TIME) if self.is_once else self.span.n
        most = k if self.is_once else max(1, self._most_groups(frame, k) // singles) * singles
        group_size = -(-k // most)
        groups = round_up(-(-k // group_size), singles)
        self.bounds = Bounds(
            space.empty((held,), np.float32),
            space.empty((held, groups), np.uint16),
            np.full(k + 1, np.inf, np.float32),
            np.zeros(groups, np.uint16),
            _TYPICAL_FIXED / max(length, 1.0),
        )
        self.coded, self.frame = codes.room_for_rows(held, frame, space), frame
        self.slots = _slots(
            k, groups * group_size, frame, singles, len(self.span.stored().singles) > 0
        )
        self.batch = _batch(groups * group_size, singles)
        self.anchors: Floats = anchors
        self.passes, self.can_go_on = 0, not self.is_once

    def release(self) -> None:
        vars(self).update(bounds=None, coded=None, can_go_on=False)

    def _most_groups(self, frame: codes.Frame, k: int) -> int:
        """The more bounds a row has, the fewer centres it must measure."""
        n, p = self.span.n, self.span.p
        spare = _MEMORY_SHARE * self.span.bytes - self.sums.nbytes - _CENTRE_COPIES * 8 * k * p
        affordable = int(spare / n - len(frame.point) - _ROW_BYTES) // 2
        # Where the centres leave next to no room, thrift would cost time and save little.
        return min(affordable, p) if affordable >= p // 8 else p // 2

    def _arrange(self, order: Ints) -> None:
        """Fill the groups one after another with these centres."""
        slots, groups = self.slots, len(self.bounds.drifts)
        group, member = np.divmod(np.arange(len(order)), len(slots.numbers) // groups)
        slots.places[order] = places = member * groups + group
        slots.numbers[places] = order
        slots.coded.facts[codes.LENGTH] = np.inf
        self.bounds.upper.fill(np.inf)

    def _forget(self, rows: Ints) -> None:
        self.bounds.upper[rows] = np.inf

    def untie(self, anchors: Floats) -> Reassignment:
        return self._pass(anchors, ties_stay=False), self.sums

    def _pass(self, anchors: Floats, ties_stay: bool = True) -> int:
        self.passes += 1
        k, is_first, bounds = len(anchors), self.passes == 1, self.bounds
        # A group's bound falls as fast as its fastest centre moves, and clusters of a size move
        # alike. The first pass shows the sizes, and the second has little use for its bounds.
        is_new_order = is_first or (self.passes == 2 and k > len(bounds.drifts))
        if is_new_order:
            self._arrange(np.bincount(self.labels, minlength=k)[:k].argsort(kind="stable"))
        self.kernels.follow(self.slots, bounds, self.anchors, anchors, self.frame, is_new_order)
        self.anchors, rule = anchors, (self.distance.factor(self.span.p), ties_stay)
        state = self.span.stored(), self._labelling(), self.coded, bounds, self.slots, self.batch
        moved = 0
        for part in cuts(self.span.n, min(len(bounds.upper), 4 * steps_a_call(anchors.size))):
            rows = part.start, part.stop, is_first, self.is_once
            moved += self.kernels.screen_rows(*state, self.frame, anchors, *rule, *rows)
        return moved


def _slots(k: int, count: int, frame: codes.Frame, singles: int, is_narrow: bool) -> Slots:
    words = (len(frame.point) + singles) // 4 * singles
    return Slots(
        np.zeros(count, np.int32),
        np.zeros(k + 1, np.int32),
        codes.room_for_centres(count + 1, frame, singles),
        aligned_zeros(count // singles, words, dtype=np.int32),
        aligned_zeros(k * is_narrow, len(frame.origin)),
        float(np.linalg.norm(frame.origin * frame.scale)),
    )


def _batch(slots: int, singles: int) -> Batch:
    listed = np.empty((_BATCH + 1, slots + singles), np.int32)
    listed[-1] = np.arange(slots + singles)
    counts, crowded, found = (np.zeros(size, np.int32) for size in (_BATCH, _BATCH + 8, slots))
    return Batch(listed, aligned_zeros(_BATCH, slots + 2 * singles), counts, crowded, found)


_DEEPEST = 48
_ROWS_A_BOX = 12  # at least, on average
# With fewer rows to a cluster than this times 3^p, a box holds several centres, and none of them
# beats many others all over it. How far its rows are from their own then tells more.
_FEW_ROWS = 10
_BOXES_A_CALL = 20_000


class Tree(NamedTuple):
    """Rows in nested boxes. A box comes just before those inside it."""

    columns: Out[Matrix]  # (p, n and a vector more) the rows on their side, box by box
    order: Out[Longs]  # (n,) their numbers
    boxes: Out[LongMatrix]  # (boxes, 3) first place, end and depth
    corners: Out[Cube]  # (boxes, 2, p) lowest and highest
    reaches: Out[Vector]  # (boxes,) no row in it has a greater squared distance to its own centre


class KanungoScreen(KernelScreen):
    """For few columns and many clusters."""

    module = "clusterkit.methods.kmeans.fast.kanungo"

    @cached_property
    def _tree(self) -> Tree:
        n, p, empty = self.span.n, self.span.p, self.span.workspace.empty
        most = n // _ROWS_A_BOX + 1
        columns = empty((p, n + self.kernels.doubles))
        columns[:, n:] = 0
        tree = Tree(
            columns,
            empty((n,), np.int64),
            empty((most, 3), np.int64),
            empty((most, 2, p)),
            empty((most,)),
        )
        boxes = self.kernels.build_tree(self.span.stored(), tree, np.empty((_DEEPEST, 3), np.int64))
        return tree._replace(boxes=tree.boxes[:boxes])

    def _begin(self, anchors: Floats) -> None:
        self.lists = np.empty((_DEEPEST + 1, 1 + len(anchors)), np.int32)
        self._tree.reaches.fill(np.inf)
        self.lists[0] = np.append(len(anchors), np.arange(len(anchors)))

    def untie(self, anchors: Floats) -> Reassignment:
        return self._pass(anchors, ties_stay=False), self.sums

    def _pass(self, anchors: Floats, ties_stay: bool = True) -> int:
        k, p = anchors.shape
        if self.labels[0] < k and self.span.n < _FEW_ROWS * 3**p * k:
            self.kernels.note_reaches(self.labels, self._tree, anchors, np.zeros(_DEEPEST + 1))
        state = self.span.stored(), self._labelling(), self._tree, self.lists
        rule = anchors, self.distance.factor(self.span.p), ties_stay
        ranks, parts = (
            np.empty((2, self.kernels.doubles)),
            cuts(len(self._tree.boxes), _BOXES_A_CALL),
        )
        return sum(
            self.kernels.screen_rows(*state, ranks, *rule, part.start, part.stop) for part in parts
        )
