"""Whether the data show groups: do the rows thin out anywhere between one cluster and another?

In a Gaussian, uniform or any other log-concave cloud, the middle one of three stretches of a line
is never thinner than both ends. Two kinds of line are tried: tubes between k-means centres, and
whole directions, which show a gap that k-means would not cut along.
"""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Geometry
from clusterkit.data.preparation import Preparation, Standardize, StandardizeRows
from clusterkit.data.rows import Span
from clusterkit.data.schema import Schema, place_of
from clusterkit.evaluate import criteria
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.threads import one_blas_thread

LEAST_ROWS = 40  # with fewer, finding no valley says nothing
_MOST_ROWS, _MOST_CELLS, _MOST_AXES = 2000, 1 << 23, 24
_COUNTS = 2, 3, 4, 5, 7, 10, 16, 32
_ITERATIONS = 10
# In standard errors: of a tube, averaged over the halves; and of the best stretch of a direction.
_CLEAR, _CLEAR_DIRECTION = 1.5, 3.9
_SCALE_STEPS = range(2, 11)
_MOST_COLUMNS, _PURSUITS, _STRETCHES = 12, 32, 12
# Two sides of a cut that lie this many of their deviations apart may well be groups.
_WIDE_APART, _LEAST_SIDE = 5.3, 0.02


class _Finding(NamedTuple):
    found: bool | None
    is_hidden: bool = False  # by columns of larger spread


class Grouping:
    """Takes its sample at once, and tests it when asked. Its draws are its own, and fixed."""

    def __init__(self, data: Dataset) -> None:
        self._sample = _sample(data, np.random.default_rng(0))
        self._preparation, self._schema = data.preparation, data.schema

    @property
    def found(self) -> bool | None:
        """None if the test cannot tell."""
        return self._verdict.found

    @property
    def has_few_rows(self) -> bool:
        return len(self._sample) < LEAST_ROWS

    @property
    def needs_scaling(self) -> bool:
        """Whether the groups show only once every column has the same spread."""
        is_map = self._schema and all(map(place_of, self._schema.names))
        return self._verdict.is_hidden and not (is_map or self._preparation.step(Standardize))

    @cached_property
    def _verdict(self) -> _Finding:
        draws = np.random.default_rng(1)
        if len(self._sample) < 8 or not (X := self._continuous(draws)).size:
            return _Finding(None if self.has_few_rows else False)
        spreads = X.std(axis=0)
        is_uneven = bool(spreads.max() > 2 * spreads.min())
        with one_blas_thread():
            if _has_valleys(X, draws):
                return _Finding(True)
            axes, lengths, _ = np.linalg.svd(_main_axes(X / spreads, draws), full_matrices=False)
            lines, allowances = _directions(X / spreads, axes.T[lengths > 1e-6 * lengths[0]], draws)
            depths = np.array(list(map(_deepest, np.sort(lines, axis=1))))
            if (margins := np.sign(depths) * depths**2 - allowances).max() > _CLEAR_DIRECTION**2:
                # The spread of the rows as they are, along the direction that shows the groups.
                line = lines[margins.argmax()]
                seen = np.linalg.norm(line @ X) / np.linalg.norm(line) / len(X) ** 0.5
                return _Finding(True, is_uneven and bool(seen < spreads.max() / 2))
            if is_uneven and _has_valleys(X / spreads, draws):
                return _Finding(True, True)
            may_be_parted = _cuts(lines)[1].max() > _WIDE_APART or _could_hide(lengths, len(X))
        return _Finding(None if self.has_few_rows or may_be_parted else False)

    def _continuous(self, draws: np.random.Generator) -> Floats:
        """The sample as the fit saw it, less the holes that coding leaves between its values."""
        preparation, raw = self._preparation, self._sample
        schema = self._schema or Schema.unnamed(raw.shape[1])
        X = np.where(schema.is_level, np.nan_to_num(raw), _smoothed(raw, draws))
        for step in preparation.steps:
            X = step.apply(X)
        is_spherical = preparation.distance.geometry is Geometry.SPHERICAL
        X = preparation.scale.apply(preparation.distance.prepare(X) if is_spherical else X)
        sources = np.array(schema.sources, object)
        ranks = [_ranked(raw[:, sources == c], X[:, sources == c], draws) for c in schema.levels]
        if is_spherical or preparation.step(StandardizeRows):
            X = _thickened(X, int(np.linalg.matrix_rank(np.nan_to_num(X[:200]))), draws)
        X = np.column_stack([X[:, ~schema.is_level], *ranks])
        X = X[:, X.max(axis=0) > X.min(axis=0)]
        X = X - X.mean(axis=0)
        X /= np.abs(X).max(initial=0)
        return np.asarray(X[:, X.std(axis=0) > 1e-100])


def _sample(data: Dataset, draws: np.random.Generator) -> Floats:
    """Rows as given, whatever their order. A light row is taken less often, and none twice unless
    it stands for several, or it would make a peak of its own."""
    rows = data.raw
    most = min(_MOST_ROWS, max(200, _MOST_CELLS // rows.p))
    low, high = (np.nan_to_num(end) for end in (data.raw_extent.low, data.raw_extent.high))
    mixture = draws.uniform(1, 2, rows.p) / np.maximum(high / 2 - low / 2, 1e-300) / 4 / rows.p
    keys, weights = map(
        np.concatenate, zip(*rows.spans.map(_keys, data.preparation, low, mixture), strict=True)
    )
    keys[weights == 0] = np.nan
    order = np.argsort(keys)[: np.count_nonzero(~np.isnan(keys))]
    if data.repeats is not None:
        ends = weights[order].astype(np.int64).cumsum()
        chosen = order[ends.searchsorted(_evenly(int(ends[-1]), most), "right")]
    else:
        if rows.weighted:
            usual = np.quantile(weights[order], 0.95)
            order = order[draws.random(len(order)) * usual < weights[order]]
        chosen = order[_evenly(len(order), most)]
    return rows.take(draws.permutation(chosen))


def _evenly(n: int, most: int) -> Ints:
    return np.arange(min(n, most)) * n // min(n, most)


def _keys(
    span: Span, preparation: Preparation, low: Floats, mixture: Floats
) -> tuple[Floats, Floats]:
    """A number by which to sort each row, or NaN if it takes no part; and its weight."""
    keys = np.empty(span.n)
    for part in span.chunks(span.p):
        keys[part] = np.einsum("ij,j->i", np.fmax(span.read(part) / 2 - low / 2, 0), mixture)
    keys[~preparation.usable(span)] = np.nan
    return keys, span.weighted(np.ones(span.n), slice(None))


def _smoothed(X: Floats, draws: np.random.Generator) -> Floats:
    """Each value spread over its column's step, since the spaces between whole numbers are no
    valleys. A gap is given one of its column's values at random."""
    ordered = np.sort(X, axis=0)
    places = draws.integers(np.isfinite(X).sum(axis=0).clip(1), size=X.shape)
    X = np.nan_to_num(np.where(np.isnan(X), np.take_along_axis(ordered, places, 0), X))
    steps = np.diff(ordered / 2, axis=0)
    # The lower median of the steps between distinct values.
    middle = ((steps > 0).sum(axis=0, keepdims=True) - 1) // 2
    step = np.take_along_axis(np.sort(np.where(steps > 0, steps, np.inf), axis=0), middle, 0)
    # The ends of a scale of ratings also hold all who would have gone beyond them.
    is_scale = np.isin((steps > 0).sum(axis=0), _SCALE_STEPS)
    outward = is_scale * ((X.max(axis=0) == X) * 1.0 - (X.min(axis=0) == X))
    tails = outward * (draws.exponential(2.6, X.shape) - 1)
    shares = np.where(outward, tails, draws.uniform(-1, 1, X.shape))
    return np.asarray(X + np.nan_to_num(step, posinf=0) * shares)


def _ranked(levels: Floats, working: Floats, draws: np.random.Generator) -> Floats:
    """A category as one even column of the same variance, with a stretch for each level.

    Its levels would otherwise be groups by themselves.
    """
    codes = np.nan_to_num(levels).argmax(axis=1)
    ranks = np.lexsort((draws.random(len(codes)), codes)).argsort() + draws.random(len(codes))
    return np.asarray(ranks / len(codes) * (12 * working.var(axis=0).sum()) ** 0.5)


def _thickened(X: Floats, dimensions: int, draws: np.random.Generator) -> Floats:
    """The hollow of a sphere is no valley. Rows that lie all over one get a Gaussian cloud's
    lengths, and the flatter their patch of it, the less they move."""
    hollow = X.var(axis=0).sum() / np.vecdot(X, X).mean()
    lengths = np.sqrt(draws.chisquare(dimensions, (len(X), 1)) / dimensions)
    return np.asarray(X * (1 + hollow * (lengths - 1)))


def _main_axes(X: Floats, draws: np.random.Generator) -> Floats:
    """Wide rows on about their first principal components."""
    if X.shape[1] <= _MOST_AXES:
        return X
    axes = draws.standard_normal((X.shape[1], _MOST_AXES))
    for _ in range(4):
        axes = np.linalg.qr(X.T @ (X @ axes))[0]
    return X @ axes


def _has_valleys(X: Floats, draws: np.random.Generator) -> bool:
    """k-means cuts any cloud where chance has left it thin. So half of the rows place the centres,
    and the other half are counted."""
    half = len(X) // 2
    splits = min(8, max(2, 1000 // half))
    orders = np.array([draws.permutation(len(X))[: 2 * half] for _ in range(splits)])
    halves = _main_axes(X, draws)[orders].reshape(splits, 2, half, -1)
    placing, counted = np.concatenate(halves), np.concatenate(halves[:, ::-1])
    for k in (k for k in _COUNTS if k <= max(2, half // 6)):
        shares = draws.random((len(placing), 3 if k < 10 else 1, k))
        totals, ends = criteria.side_by_side(placing, shares, _ITERATIONS)
        centres = ends[np.arange(len(ends)), np.fmin(totals, np.inf).argmin(axis=1)]
        if (
            np.mean(list(map(_evidence, centres, placing, counted, strict=True)), axis=0).max()
            > _CLEAR
        ):
            return True
    return False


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


def _directions(scores: Floats, axes: Floats, draws: np.random.Generator) -> tuple[Floats, Floats]:
    """The rows along the likeliest columns, the main axes, and the directions that part them best.

    Also what to take off each one's squared depth, since a search among many finds some by chance.
    """
    n, p = scores.shape
    squares = np.square(scores)
    # Kurtosis less squared skewness is least, at 1, for two points.
    lumpiness = np.square(squares).mean(axis=0) - (squares * scores).mean(axis=0) ** 2
    columns = scores.T[lumpiness.argsort(kind="stable")[:_MOST_COLUMNS]]
    whitened = axes[: max(1, n // 8)]
    lines = np.vstack([whitened, draws.standard_normal((_PURSUITS, len(whitened))) @ whitened])
    for _ in range(_ITERATIONS):
        lines = _cuts(lines)[0] @ whitened.T @ whitened
    pursued = lines[_cuts(lines)[1].argsort()[-2:]]
    tried = np.vstack([columns, whitened[:3], pursued])
    return tried, np.append(np.full(len(tried) - 2, np.log(p)), [3.0 * len(whitened)] * 2)


def _could_hide(lengths: Floats, n: int) -> bool:
    """Whether some axes are thinner than chance makes them, with too few rows to search those."""
    root = (len(lengths) / n) ** 0.5  # Marchenko and Pastur's law gives the ratio by chance
    return n < 10 * len(lengths) and bool(lengths[-1] < 0.7 * (1 - root) / (1 + root) * lengths[0])


def _cuts(lines: Floats) -> tuple[Floats, Floats]:
    """Each row's side of each line's best cut (Otsu's), and how many deviations part the sides."""
    ordered, n = np.sort(lines, axis=1), lines.shape[1]
    ordered -= ordered.mean(axis=1, keepdims=True)
    least = max(3, int(_LEAST_SIDE * n))
    below, sums = np.arange(least, n - least + 1), ordered.cumsum(axis=1)[:, least - 1 : n - least]
    sizes = below[(np.square(sums) / (below * (n - below))).argmax(axis=1), None]
    is_low = np.arange(n) < sizes
    means = [ordered.mean(axis=1, where=side) for side in (is_low, ~is_low)]
    variance = ordered.var(axis=1, where=is_low) + ordered.var(axis=1, where=~is_low)
    edges = np.take_along_axis(ordered, sizes, axis=1) + lines.mean(axis=1, keepdims=True)
    return np.asarray(lines >= edges, float), (means[1] - means[0]) / np.sqrt(variance / 2).clip(
        1e-100
    )


def _deepest(ordered: Floats) -> float:
    """Of the valleys along a line, between its quantiles or in one of its widest spaces."""
    n = len(ordered)
    widest = np.diff(ordered)[2:-2].argsort()[-3:] + 2
    ends = np.geomspace(1, n / _STRETCHES, 4).astype(np.intp)
    even = np.linspace(0, n - 1, _STRETCHES + 1).astype(np.intp)
    marks = np.unique(np.concatenate([even, ends, n - 1 - ends, widest, widest + 1]))
    a, b, c = np.array(list(combinations(range(len(marks)), 3))).T
    rows, widths = np.diff(marks[[a, b, c]], axis=0), np.diff(ordered[marks[[a, b, c]]], axis=0)
    shares = widths.clip(1e-100) / widths.clip(1e-100).sum(axis=0)
    # For each stretch, the most by which one just before it is denser, and one just after it.
    before, after = np.full((2, len(marks), len(marks)), -np.inf)
    excess = _excess(rows[0], rows[1], shares[0])
    np.maximum.at(before, (b, c), excess)
    np.maximum.at(after, (a, b), -excess)
    return float(np.minimum(before, after).max())


def _excess(hits: Ints, misses: Ints, share: Floats) -> Floats:
    """In standard errors, how far the hits exceed their share (the root of a binomial deviance)."""
    expected = (hits + misses) * np.array([share, 1 - share])
    seen = np.array(np.broadcast_arrays(hits, misses))
    deviance = 2 * (seen * np.log(np.maximum(seen, 1) / np.maximum(expected, 1e-30))).sum(axis=0)
    return np.asarray(np.sign(hits - expected[0]) * np.sqrt(np.abs(deviance)))


def _squared(centres: Floats, X: Floats) -> Floats:
    return np.asarray(np.vecdot(centres, centres)[:, None] - 2 * centres @ X.T + np.vecdot(X, X))
