"""The choice of a screen, which skips work that cannot change a label."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clusterkit import native
from clusterkit.data import codes, products, starts
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Distance, Geometry
from clusterkit.data.rows import PerSpan, Rows, Span
from clusterkit.events import Listener
from clusterkit.methods.kmeans.assignment import Assignment, GapScreen, SumGrid
from clusterkit.methods.kmeans.fast.byte_screen import ByteScreen
from clusterkit.methods.kmeans.fast.kernel_screen import KernelScreen
from clusterkit.methods.kmeans.fast.lead_screens import ArrayScreen, TileScreen
from clusterkit.methods.kmeans.fast.tree_screen import TreeScreen

# Below this many differences a pass, a screen's bookkeeping costs more than it saves.
_WORTH_SCREENING = 40_000
_TYPICAL_PASSES = 40
# The fewest clusters for which the tree pays, by the number of columns; and times the passes.
_TREE_CLUSTERS, _TREE_PASSES = {1: 80, 2: 80, 3: 160, 4: 320}, 1000
# The fewest clusters, and numbers in all the centres, for which bytes pay.
_BYTE_CLUSTERS, _BYTE_CELLS = 12, 4096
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
        slower, seconds = ArrayScreen, 50e-6 + 1e-9 * n * (10 + 0.25 * k * p)
    else:
        slower, seconds = ArrayScreen, 50e-6 + 1e-9 * n * (8 + 0.4 * k + 0.6 * p + 0.01 * k * p)
    kind = compiled_kind(data, k, passes)
    # The first pass measures and moves every row, which costs as much as several later ones.
    saving, start = seconds * (passes + 6), [starts.plus_module(data, k)] * (passes > 1)
    kernels = native.load(kind.module, saving, listen, slower is ArrayScreen, start)
    return partial(compiled, kind) if kernels else slower


def compiled_kind(data: Dataset, k: int, passes: int) -> type[KernelScreen]:
    n, p = data.rows.n, data.rows.p
    if not data.distance.is_euclidean:
        return TileScreen
    if k >= _TREE_CLUSTERS.get(p, np.inf) and k * passes >= _TREE_PASSES:
        return TreeScreen
    if k < _BYTE_CLUSTERS or k * p < _BYTE_CELLS or p not in codes.COLUMNS:
        return TileScreen
    least_off = _SKETCHED_SPREAD if passes > 1 and p < _SKETCHED_COLUMNS else _CODED_SPREAD
    is_flat = n * k * p >= _WORTH_PROBING and _off_main(data.rows) < least_off
    return TileScreen if is_flat else ByteScreen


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
    return ArrayScreen(span, distance, grid, largest)
