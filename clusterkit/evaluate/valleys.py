"""Whether the data show groups: do the rows thin out anywhere between one cluster and another?

k-means cuts any cloud into pieces, and finds a thin place to cut if chance has left one. So half
of the rows place the centres, and the other half are counted. The counts are taken in three
stretches of a straight tube: at two centres and between them. In a Gaussian, uniform or any other
log-concave cloud, the middle stretch is never thinner than both ends.
"""

from functools import cached_property

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Geometry
from clusterkit.data.preparation_steps import Standardize, StandardizeRows
from clusterkit.data.rows.spans import Rows, Span
from clusterkit.evaluate import side_by_side
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.threads import one_blas_thread

LEAST_ROWS = 40  # with fewer, finding no valley says nothing
_MOST_ROWS, _MOST_CELLS, _MOST_AXES = 2000, 1 << 23, 24
_COUNTS = 2, 3, 4, 5, 7, 10, 16, 32
_ITERATIONS = 10
# In standard errors, averaged over the halves.
_CLEAR = 1.5


class Grouping:
    """Takes its sample at once, and tests it when asked. Its draws are its own, and fixed."""

    def __init__(self, data: Dataset) -> None:
        self._sample = _sample(data.rows, np.random.default_rng(0))
        # The dimensions of the sphere that the rows lie on, if they do.
        self._sphere = 0
        if data.preparation.step(StandardizeRows) or data.distance.geometry is Geometry.SPHERICAL:
            self._sphere = int(np.linalg.matrix_rank(self._sample[:200]))
        self._is_standardized = data.preparation.step(Standardize) is not None

    @property
    def found(self) -> bool | None:
        """None if there are too few rows to tell."""
        return any(self._views) or (False if len(self._sample) >= LEAST_ROWS else None)

    @property
    def needs_scaling(self) -> bool:
        """Whether the groups show only once every column has the same spread."""
        return self._views == (False, True) and not self._is_standardized

    @cached_property
    def _views(self) -> tuple[bool, bool]:
        draws = np.random.default_rng(1)
        X = _smoothed(_thickened(self._sample, self._sphere, draws), draws)
        if len(X) < 8 or not X.size:
            return False, False
        spreads = X.std(axis=0).clip(1e-100)
        with one_blas_thread():
            if _has_valleys(X, draws):
                return True, False
            return False, bool(spreads.max() > 2 * spreads.min()) and _has_valleys(
                X / spreads, draws
            )


def _has_valleys(X: Floats, draws: np.random.Generator) -> bool:
    half = len(X) // 2
    splits = min(8, max(2, 1000 // half))
    orders = np.array([draws.permutation(len(X))[: 2 * half] for _ in range(splits)])
    halves = _main_axes(X, draws)[orders].reshape(splits, 2, half, -1)
    placing, counted = np.concatenate(halves), np.concatenate(halves[:, ::-1])
    for k in (k for k in _COUNTS if k <= max(2, half // 6)):
        shares = draws.random((len(placing), 3 if k < 10 else 1, k))
        totals, ends = side_by_side.descend(placing, shares, _ITERATIONS)
        centres = ends[np.arange(len(ends)), np.fmin(totals, np.inf).argmin(axis=1)]
        if (
            np.mean(list(map(_evidence, centres, placing, counted, strict=True)), axis=0).max()
            > _CLEAR
        ):
            return True
    return False


def _sample(rows: Rows, draws: np.random.Generator) -> Floats:
    """No row is taken twice, or it would lie in both halves. A light row is taken less often."""
    most = min(_MOST_ROWS, max(200, _MOST_CELLS // rows.p))
    chosen = np.sort(draws.choice(rows.n, min(rows.n, most * 100**rows.weighted), replace=False))
    if rows.weighted:
        weights = np.concatenate(rows.spans.map(_weights_at, chosen))
        chosen = chosen[draws.random(len(chosen)) * np.quantile(weights, 0.95) < weights]
    return rows.take(draws.permutation(chosen)[:most])


def _weights_at(span: Span, positions: Ints) -> Floats:
    start, stop = positions.searchsorted([span.first, span.first + span.n])
    return span.weights_of(slice(None))[positions[start:stop] - span.first]


def _thickened(X: Floats, dimensions: int, draws: np.random.Generator) -> Floats:
    """The hollow of a sphere is no valley. Rows that lie all over one get a Gaussian cloud's
    lengths, and the flatter their patch of it, the less they move."""
    if not dimensions:
        return X
    hollow = X.var(axis=0).sum() / np.vecdot(X, X).mean()
    lengths = np.sqrt(draws.chisquare(dimensions, (len(X), 1)) / dimensions)
    return np.asarray(X * (1 + hollow * (lengths - 1)))


def _smoothed(X: Floats, draws: np.random.Generator) -> Floats:
    """The columns that vary, each value spread over its column's step: the spaces between whole
    numbers are no valleys. A gap is given one of its column's values at random."""
    ordered = np.sort(X, axis=0)
    steps = np.diff(ordered, axis=0)
    varies = (steps > 0).any(axis=0)
    X, ordered, steps = X[:, varies], ordered[:, varies], steps[:, varies]
    if not X.size:
        return X
    places = draws.integers(np.isfinite(X).sum(axis=0), size=X.shape)
    X = np.where(np.isnan(X), np.take_along_axis(ordered, places, 0), X)
    # The lower median of the steps between distinct values.
    middle = ((steps > 0).sum(axis=0, keepdims=True) - 1) // 2
    step = np.take_along_axis(np.sort(np.where(steps > 0, steps, np.inf), axis=0), middle, 0)
    X = X - X.mean(axis=0) + step * (draws.random(X.shape) - 0.5)
    return np.asarray(X / np.abs(X).max())


def _main_axes(X: Floats, draws: np.random.Generator) -> Floats:
    """Wide rows on about their first principal components."""
    if X.shape[1] <= _MOST_AXES:
        return X
    axes = draws.standard_normal((X.shape[1], _MOST_AXES))
    for _ in range(4):
        axes = np.linalg.qr(X.T @ (X @ axes))[0]
    return X @ axes


def _evidence(centres: Floats, placing: Floats, counted: Floats) -> tuple[float, float]:
    """The deepest valley with no way round it, and those between large neighbours taken together.

    The arms of a skewed cloud have valleys between them, but they are small, and meet in its core.
    """
    if len(centres) <= centres.shape[1]:
        # The directions in which no centres differ would only blur the tubes.
        axes = np.linalg.qr((centres[1:] - centres[0]).T)[0]
        centres, placing, counted = centres @ axes, placing @ axes, counted @ axes
    apart = np.maximum(_squared(centres, centres), 1e-30)
    sizes, depth = _valleys(centres, apart, placing, counted)
    is_large = sizes >= sizes.mean() / 2
    is_direct = (apart[:, None] + apart).min(axis=2) >= 0.7 * apart
    neighbours = depth[np.triu(is_direct & is_large & is_large[:, None], 1)]
    for way in np.flatnonzero(is_large):
        np.minimum(depth, np.maximum(depth[way], depth[way, :, None]), out=depth)
    return depth.max(), neighbours.sum() / max(1, len(neighbours)) ** 0.5


def _valleys(
    centres: Floats, apart: Floats, placing: Floats, counted: Floats
) -> tuple[Ints, Floats]:
    """The clusters' sizes, and for each pair how much thinner the rows lie between them."""
    k, table = len(centres), _squared(centres, placing)
    own = table.argmin(axis=0)
    members, sizes = (own == np.arange(k)[:, None]) * 1.0, np.bincount(own, minlength=k)
    # [a, b]: the variance of a's members along the line to b, which is of length 1, and across it.
    near = table.min(axis=0)
    along = ((near - table) / apart[:, own] + 1) / 2
    variance = members @ (along**2).T / np.maximum(sizes - 1, 1)[:, None]
    across = (members @ near / np.maximum(sizes - 1, 1))[:, None] - variance * apart
    a, b = np.triu_indices(k, 1)
    spreads = np.sqrt([variance[a, b], variance[b, a]]).clip(1e-3)
    # Each peak's stretch reaches so far from its centre, and the valley's begins at the banks.
    reach = np.minimum(0.9 * spreads, spreads / spreads.sum(axis=0) / 2)
    banks = np.minimum(2.5 * spreads, spreads / spreads.sum(axis=0) * 2 / 3)
    table, length = _squared(centres, counted), apart[a, b, None]
    along = ((table[a] - table[b]) / length + 1) / 2
    radius = 1.5 * np.maximum(across[a, b], across[b, a])[:, None] + 1e-9 * length
    along[table[a] - along**2 * length > radius] = np.inf

    def between(low: Floats, high: Floats) -> Ints:
        return np.asarray(np.count_nonzero((along > low[:, None]) & (along < high[:, None]), 1))

    peaks = np.array([between(-reach[0], reach[0]), between(1 - reach[1], 1 + reach[1])])
    valley, width = between(banks[0], 1 - banks[1]), 1 - banks.sum(axis=0)
    depth = np.full((k, k), -np.inf)
    depth[a, b] = depth[b, a] = _excess(peaks, valley, 2 * reach / (2 * reach + width)).min(axis=0)
    return sizes, depth


def _excess(hits: Ints, misses: Ints, share: Floats) -> Floats:
    """In standard errors, how far the hits exceed their share (the root of a binomial deviance)."""
    expected = (hits + misses) * np.array([share, 1 - share])
    seen = np.array(np.broadcast_arrays(hits, misses))
    deviance = 2 * (seen * np.log(np.maximum(seen, 1) / np.maximum(expected, 1e-30))).sum(axis=0)
    return np.asarray(np.sign(hits - expected[0]) * np.sqrt(np.abs(deviance)))


def _squared(centres: Floats, X: Floats) -> Floats:
    return np.asarray(np.vecdot(centres, centres)[:, None] - 2 * centres @ X.T + np.vecdot(X, X))
