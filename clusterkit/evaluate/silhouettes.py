"""Exact silhouettes in bounded memory. Only Euclidean distance, and one without a geometry,
needs every pair of rows."""

from collections.abc import Callable

import numpy as np

from clusterkit.data import products
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN, Geometry
from clusterkit.data.rows import local, with_gaps
from clusterkit.data.statistics import unchanged
from clusterkit.errors import DataError
from clusterkit.evaluate.criteria import Groups
from clusterkit.support.arrays import Flags, Floats, chunks, cuts
from clusterkit.support.threads import one_blas_thread

_TILE_ROWS, _TILE_OTHERS = 256, 384


def of_labels(data: Dataset, labels: np.ndarray, distance: str) -> Floats:
    """`labels` and the result have an entry for each row given, left out or not."""
    groups, kept = groups_of(data, labels)
    with one_blas_thread():
        values = silhouettes(groups, distance)
    return np.asarray(with_gaps(values, kept, np.nan, groups.span.workspace))


def groups_of(data: Dataset, labels: np.ndarray) -> tuple[Groups, Flags | None]:
    """The rows that have both values and a label, and which those are if it is not all."""
    rows, has_label = local(data.rows), ~is_blank(labels)
    kept = has_label if rows.kept is None else has_label & rows.kept
    if not kept.any():
        raise DataError("no row has both values and a label")
    if kept.sum() < rows.n:
        chosen = has_label if rows.kept is None else has_label[rows.kept]
        data = data.with_rows(
            rows.rewritten(unchanged, lambda span: chosen[span.first :][: span.n])
        )
    is_all = kept.all()
    return Groups(data, *_codes(labels if is_all else labels[kept])), None if is_all else kept


def is_blank(labels: np.ndarray) -> Flags:
    """NaN, None, pandas' NA and empty text."""
    if labels.dtype.kind in "biuf":
        return np.asarray(np.isnan(labels))
    texts = np.strings.strip(labels.astype(str))
    suspects = np.flatnonzero(np.isin(texts, ("nan", "None", "<NA>", "NaT")))
    # The word None may well be a class.
    texts[[row for row in suspects if not isinstance(labels[row], str)]] = ""
    return np.asarray(texts == "")


def _codes(labels: np.ndarray) -> tuple[np.ndarray, int]:
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() <= len(labels):
        is_used = np.bincount(labels) > 0
        return (is_used.cumsum(dtype=np.int32) - 1).take(labels), int(is_used.sum())
    names, codes = np.unique(
        labels.astype(str) if labels.dtype == object else labels, return_inverse=True
    )
    return codes, len(names)


def silhouettes(groups: Groups, distance: str) -> Floats:
    rows = local(groups.data.rows)
    values = rows.workspace.empty((rows.n,))
    if groups.k == 1:
        values.fill(np.nan)
        return values
    if not groups.masses.all():
        raise DataError("a cluster has no weight, so distances to it have no mean")
    geometry = groups.data.distance.geometry
    if geometry is Geometry.ABSOLUTE and distance != "hamming":
        own, other = _cityblock_means(groups)
        for part in chunks(rows.n, 4):
            values[part] = _score(groups, part, own[part], other[part])
        return values
    has_gaps = groups.data.distance.takes_gaps
    by_pairs = (distance == "euclidean" or geometry is None) and not has_gaps
    kind = _pair_means if by_pairs else _observed_means if has_gaps else _squared_means
    mean_distances = kind(groups)

    def fill(part: slice) -> None:
        table = mean_distances(groups.span.read(part))
        cells = groups.labels[part] * np.int64(table.shape[1]) + np.arange(table.shape[1])
        own = table.take(cells)
        table.put(cells, np.inf)
        values[part] = _score(groups, part, own, table.min(axis=0))

    step = _TILE_ROWS if by_pairs else max(64, (1 << 17) // max(groups.k, rows.p))
    rows.threads.map(fill, list(cuts(rows.n, step)))
    return values


def _score(groups: Groups, part: slice, own: Floats, other: Floats) -> Floats:
    """`own` still counts the row itself among its cluster's members."""
    masses, weights = groups.masses.take(groups.labels[part]), groups.span.weights
    companions = masses - (1.0 if weights is None else np.minimum(weights[part], 1.0))
    own = own * masses / np.where(companions > 0, companions, np.inf)
    larger = np.maximum(own, other)
    return np.asarray((other - own) / np.where(larger > 0, larger, 1.0))


def _squared_means(groups: Groups) -> Callable[[Floats], Floats]:
    """The mean squared distance to a cluster is that to its mean plus its variance.

    Cosine, correlation and hamming are multiples of it on their rows, and a ratio ignores that.
    """
    means, variances = groups.means, groups.spreads[0][:, None]

    def of_rows(X: Floats) -> Floats:
        table = np.ascontiguousarray(products.distance_table(SQEUCLIDEAN, X, means))
        table += variances
        return table

    return of_rows


def _observed_means(groups: Groups) -> Callable[[Floats], Floats]:
    """The same column by column, over the row's own cells, so that others' gaps favour no one."""
    means, distance = groups.means, groups.data.distance
    variances = groups.cell_means(lambda X, own: (X - means.take(own, axis=0)) ** 2)
    return lambda X: products.distance_table(distance, X, means) + variances @ ~np.isnan(X).T


def _pair_means(groups: Groups) -> Callable[[Floats], Floats]:
    span, weights, distance = groups.span, groups.span.weights, groups.data.distance
    origin = products.middle(groups.means)
    order = groups.labels.argsort(kind="stable")
    tiles = []
    for part in cuts(span.n, _TILE_OTHERS):
        members = order[part]
        clusters, places = np.unique(groups.labels[members], return_inverse=True)
        # Multiplying by this adds up a tile's distances by cluster, each with its share.
        shares = np.zeros((len(clusters), len(members)))
        shares[places, np.arange(len(members))] = 1.0 if weights is None else weights[members]
        targets = products.Targets(span.read(members), origin)
        tiles.append((targets, clusters, shares / groups.masses[clusters, None]))

    def of_rows(rows: Floats) -> Floats:
        lifted, table = products.lift(rows, origin), np.zeros((groups.k, len(rows)))
        room = np.empty((_TILE_OTHERS, len(rows)))
        for targets, clusters, shares in tiles:
            if distance.geometry is None:
                table[clusters] += shares @ distance.between(rows, targets.points)
            else:
                squared = targets.squared(rows, lifted, room[: len(targets.points)])[0]
                table[clusters] += shares @ np.sqrt(squared, out=squared)
        return table

    return of_rows


def _cityblock_means(groups: Groups) -> tuple[Floats, Floats]:
    """Each row's mean distance to its own cluster, and to the nearest other.

    Along a sorted column, each gap counts once for every member on its far side.
    """
    rows = local(groups.data.rows)
    n, labels, space = rows.n, groups.labels, rows.workspace
    orders, gaps = space.empty((rows.p, n), np.int64), space.empty((rows.p, n - 1))

    def sort(column: int) -> None:
        orders[column] = groups.span.column(column).argsort()
        gaps[column] = np.diff(groups.span.column(column)[orders[column]])

    def mean_distances(cluster: int) -> Floats:
        shares = groups.span.weighted(labels == cluster, slice(None)) / groups.masses[cluster]
        total = np.zeros(n)
        for order, steps in zip(orders, gaps, strict=True):
            in_order, along = shares.take(order), np.zeros(n)
            along[1:] = (in_order[:-1].cumsum() * steps).cumsum()
            along[:-1] += (in_order[:0:-1].cumsum() * steps[::-1]).cumsum()[::-1]
            total[order] += along
        return total

    rows.threads.map(sort, range(rows.p))
    own, other = np.empty(n), np.full(n, np.inf)
    for batch in cuts(groups.k, rows.threads.most):
        clusters = range(batch.start, batch.stop)
        for cluster, distances in zip(
            clusters, rows.threads.map(mean_distances, clusters), strict=True
        ):
            np.copyto(own, distances, where=labels == cluster)
            np.minimum(other, distances, out=other, where=labels != cluster)
    return own, other
