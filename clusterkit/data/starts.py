"""Starting centres, drawn as MATLAB draws them."""

from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from operator import methodcaller
from typing import Any

import numpy as np

from clusterkit import native
from clusterkit.data import codes, products
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Distance, Geometry
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import PerSpan, Span
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.events import Listener, Progress, without_runs
from clusterkit.native.signatures import BATCH
from clusterkit.support.arrays import Floats, Ints, aligned_zeros, cuts

# Chances are counted in bundles of this many rows, so that a draw need not add up them all.
_BUNDLE = 4096
_REPEATS_AT_A_TIME = 1 << 15
_CELLS_A_REPORT = 1 << 22
_IN_TILES, _IN_BYTES = "clusterkit.data.plus_kernel", "clusterkit.data.code_kernels"
# Codes take as long to make as a few passes over the rows themselves.
_WORTH_CODING = 8


@dataclass(frozen=True)
class RunPlan:
    # A rule's name, (replicates, k, p) centres in the data's own units, or None for MATLAB's
    # start with the remedies.
    start: str | Floats | None
    replicates: int
    stream: RandomStream
    listen: Listener
    # The transforms and log offsets of the FCM model whose centres are the start.
    shapes: tuple[Floats | None, Floats | None] = None, None

    def quiet(self) -> RunPlan:
        """For fits that serve another job: progress and notes are passed on, but not the runs."""
        return replace(self, listen=without_runs(self.listen))


class Sampler:
    """One span's part in a draw. A row's chance is its weight times `nearest`, at first 1.

    Every change returns the new total of each block.
    """

    def __init__(self, span: Span, nearest: Floats | None = None) -> None:
        self.span = span
        self.nearest: Floats = span.workspace.empty((span.n,)) if nearest is None else nearest
        self.nearest.fill(1.0)
        edges = [np.arange(block.start, block.stop, _BUNDLE) for block in span.blocks()]
        self._edges = np.concatenate([*edges, [span.n]]).astype(np.intp)
        self._firsts = np.cumsum([0, *map(len, edges)])  # each block's first bundle

    def totals(self) -> list[float]:
        if self.span.weights is None:
            self._bundles = np.add.reduceat(self.nearest, self._edges[:-1])
        else:
            bundles = starmap(slice, pairwise(self._edges.tolist()))
            self._bundles = np.array([self._chances(bundle).sum() for bundle in bundles])
        return list(np.add.reduceat(self._bundles, self._firsts[:-1]).tolist())

    def distances(self) -> Floats:
        return self.nearest

    def _chances(self, part: slice) -> Floats:
        return self.span.weighted(self.nearest[part], part)

    def withdraw(self, position: int) -> list[float]:
        if 0 <= position - self.span.first < len(self.nearest):
            self.nearest[position - self.span.first] = 0
        return self.totals()

    def row_at(self, block: int, target: float) -> tuple[int, Floats]:
        """The position and values of the row at which one block's running total passes `target`."""
        first, last = self._firsts[block : block + 2].tolist()
        bundle, target = _first_past(self._bundles[first:last], target)
        start, stop = self._edges[first + bundle :][:2].tolist()
        row = start + _first_past(self._chances(slice(start, stop)), target)[0]
        return self.span.first + row, self.span.read(slice(row, row + 1))[0]


class PlusSampler(Sampler):
    """D-squared sampling: `nearest` is each row's distance to the nearest centre so far."""

    def __init__(self, span: Span, distance: Distance, largest: float, module: str | None) -> None:
        super().__init__(span)
        self.distance, self.largest = distance, largest
        self.kernels = native.load(module) if module and span.n else None
        self.module, self.count = module, 0

    def add_centre(self, centre: Floats, reach: Floats) -> list[float]:
        """`centre` is (1, p). Rows within `reach` of their own centres cannot gain."""
        if not self.count:
            self.nearest.fill(np.inf)
        if self.kernels and self.module == _IN_BYTES:
            self._draw_in_bytes(centre, self.kernels)
        elif self.kernels:
            self._draw_in_tiles(centre[0], reach, self.kernels)
        else:
            for part in self.span.chunks(self.span.p):
                distances = self.distance.paired(self.span.read(part), centre[0])
                np.minimum(self.nearest[part], distances, out=self.nearest[part])
        self.count += 1
        return self.totals()

    def _draw_in_bytes(self, centre: Floats, kernels: native.Kernels) -> None:
        span = self.span
        if not self.count:
            origin = products.middle(span.read(np.arange(0, span.n, 1 + span.n // 100)))
            frame = codes.frame_about(origin, self.largest, kernels.singles)
            rows = codes.room_for_rows(span.n, frame, span.workspace)
            self.coded = frame, rows, codes.room_for_centres(1, frame, kernels.singles)
        state = self.nearest, self.distance.factor(span.p), *self.coded
        kernels.draw_nearer(span.stored(), centre, *state, not self.count)

    def _draw_in_tiles(self, centre: Floats, reach: Floats, kernels: native.Kernels) -> None:
        span, distance = self.span, self.distance
        if not self.count:
            self.owners: Ints = span.workspace.empty((span.n,), np.int32)
            self.owners.fill(0)
        formula = distance.factor(span.p), distance.geometry is Geometry.ABSOLUTE
        scratch = (
            aligned_zeros(span.p, kernels.doubles, dtype=np.float64),
            np.zeros(min(BATCH, span.n) + 2 * kernels.doubles, np.int64),
        )
        state = np.append(reach, 0.0), self.nearest, self.owners
        kernels.draw_nearer(span.stored(), centre, *state, *formula, *scratch)


def _first_past(amounts: Floats, target: float) -> tuple[int, float]:
    """The first place whose running total exceeds `target`, and the target counted from there."""
    if len(amounts) == 1:
        return 0, target
    running = amounts.cumsum()
    place = int(running.searchsorted(target, "right"))
    if place == len(amounts):  # rounding put the target just past the end
        place = int(amounts.nonzero()[0][-1])
    return place, target - (float(running[place - 1]) if place else 0.0)


def draw(
    sampler: PerSpan[Any], totals: list[list[float]], share: float, *which: int
) -> tuple[int, Floats]:
    """The first row whose running share of the chances exceeds `share`."""
    amounts = [total for blocks in totals for total in blocks]
    if not any(amounts):
        raise DataError(
            "some rows differ by too little, beside the largest values, to be told apart; "
            "look for a huge stand-in for missing values"
        )
    block, target = _first_past(np.array(amounts), share * sum(amounts))
    span = 0
    while block >= len(totals[span]):
        block, span = block - len(totals[span]), span + 1
    drawn: tuple[int, Floats] = sampler.one(span, methodcaller("row_at", *which, block, target))
    return drawn


def drawn_row(
    data: Dataset, sampler: PerSpan[Any], totals: list[list[float]], share: float, *which: int
) -> Floats:
    """Where rows stand for their repeats, the draw is among those."""
    if data.distance.takes_gaps and not any(map(any, totals)):
        raise DataError(
            "too few rows differ, on the cells that they have, to make so many clusters; "
            "ask for fewer, or fill the gaps with --missing mean"
        )
    if data.repeats is None:
        return draw(sampler, totals, share, *which)[1]
    chances = np.concatenate(sampler.map(methodcaller("distances", *which)))
    row = _drawn_among_repeats(chances, sum(map(sum, totals)), data.repeats, share)
    return np.asarray(data.rows.take(np.array([row]))[0])


def _drawn_among_repeats(chances: Floats, total: float, repeats: Ints, share: float) -> int:
    """The row of the first repeat whose running share of the chances exceeds `share`."""
    # From the nearer end, which halves the search.
    order, target = (
        (repeats, share * total) if share < 0.5 else (repeats[::-1], (1 - share) * total)
    )
    for part in cuts(len(order), _REPEATS_AT_A_TIME):
        amounts = chances.take(order[part])
        if (amount := float(amounts.sum())) > target:
            place = int(amounts.cumsum().searchsorted(target, "right" if share < 0.5 else "left"))
            return int(order[part][min(place, len(amounts) - 1)])
        target -= amount
    return int(chances.argmax())  # rounding put the target just past the end


def plus_module(data: Dataset, k: int) -> str:
    """The kernels that suit the `plus` start."""
    is_wide = data.distance.is_euclidean and data.rows.p in codes.COLUMNS
    return _IN_BYTES if is_wide and k >= _WORTH_CODING else _IN_TILES


def plus(data: Dataset, k: int, stream: RandomStream, listen: Listener) -> Floats:
    """k-means++: each centre is a row, drawn in proportion to its distance from the others."""
    rows, distance = data.rows, data.distance
    saving = 1e-9 * rows.n * k * (rows.p + 4)
    is_fit = max(rows.n, rows.n * rows.p // 32) > _BUNDLE and distance.geometry is not None
    wanted = plus_module(data, k)
    module = wanted if is_fit and native.load(wanted, saving, listen) else None
    sampler = rows.spans.spawn(PlusSampler, distance, data.extent.largest, module)
    totals = sampler.map(Sampler.totals)
    centres = np.empty((k, rows.p))
    # Half the way to the new centre, which is a quarter once squared, less a margin for rounding.
    half_way = (0.5 if distance.geometry is Geometry.ABSOLUTE else 0.25) * (1 - 1e-9)
    draws_a_report = 1 + _CELLS_A_REPORT // (rows.n * rows.p)
    for number, share in enumerate(stream.rand(k).tolist()):
        if number and not number % draws_a_report:
            listen(Progress("Choosing the start", number, k))
        centres[number] = data.completed(drawn_row(data, sampler, totals, share))
        if number + 1 < k:
            earlier, latest = (
                centres[: number * (module == _IN_TILES)],
                centres[number : number + 1],
            )
            reach = half_way * distance.paired(earlier, latest)
            totals = sampler.map(PlusSampler.add_centre, latest, reach)
    return centres


def distinct_positions(n: int, count: int, stream: RandomStream) -> Ints:
    """Rows floor(n * u) until `count` different ones are held, in ascending order."""
    is_held = np.zeros(n, bool)
    while missing := count - int(np.count_nonzero(is_held)):
        is_held[(n * stream.rand(missing)).astype(np.int64)] = True
    return np.flatnonzero(is_held)


def sample(data: Dataset, k: int, stream: RandomStream, listen: Listener) -> Floats:
    if data.repeats is not None:
        positions = data.repeats[distinct_positions(len(data.repeats), k, stream)]
    elif data.rows.weighted:
        sampler = data.rows.spans.spawn(Sampler)
        totals, drawn = sampler.map(Sampler.totals), []
        for share in stream.rand(k).tolist():
            drawn.append(draw(sampler, totals, share)[0])
            totals = sampler.map(Sampler.withdraw, drawn[-1])
        positions = np.sort(drawn)
    else:
        positions = distinct_positions(data.rows.n, k, stream)
    return data.completed(data.rows.take(positions[stream.rand(k).argsort(kind="stable")]))


def uniform(data: Dataset, k: int, stream: RandomStream, listen: Listener) -> Floats:
    if data.distance.name == "hamming":
        raise OptionError("--start uniform cannot be used with hamming distance; try plus")
    low, high = data.extent.low, data.extent.high
    return data.distance.prepare_start(low + (high - low) * stream.rand(k, data.rows.p))


def in_working_units(data: Dataset, centres: Floats) -> Floats:
    if centres.shape[1] != data.rows.p:
        raise OptionError(
            f"--start has {centres.shape[1]} value(s) per centre but the data has {data.rows.p} "
            "column(s); separate centres with semicolons, as in '2,1;2,3'"
        )
    if not data.preparation.can_measure(centres):
        raise OptionError("--start lies too far from the data to measure; check its units")
    try:
        return data.distance.prepare_start(data.preparation.centres_in(centres))
    except RowError as error:
        raise OptionError(f"--start, {error.text}") from None
