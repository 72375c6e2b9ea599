"""Criteria for a labelling: Calinski-Harabasz, Davies-Bouldin, silhouettes and the gap statistic.

Silhouettes are exact, in bounded memory. Only Euclidean distance, and one without a geometry, needs
every pair of rows. The gap (Tibshirani, Walther and Hastie 2001) is drawn in MATLAB's order.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from clusterkit.data import products
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import OBSERVED, SQEUCLIDEAN, Geometry
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import Span, local, with_gaps
from clusterkit.data.statistics import unchanged
from clusterkit.errors import DataError
from clusterkit.events import Listener, Progress
from clusterkit.support.arrays import Flags, Floats, Ints, chunks, cuts, sums_by
from clusterkit.support.threads import one_blas_thread

_TILE_ROWS, _TILE_OTHERS = 256, 384
REFERENCE_SETS = 100
# Sets are fitted side by side if at least two of them, with all their runs, fit in so many numbers.
_BATCH_CELLS = 1 << 17
# The best total of some replicates from `plus` starts.
type Fit = Callable[[Dataset, int, RandomStream], float]


class Groups:
    def __init__(self, data: Dataset, labels: Ints, k: int) -> None:
        """`labels` count from 0, one for each of `data.rows`, and every cluster has weight."""
        self.data, self.labels, self.k = data, labels, k
        self.span = local(data.rows).whole()
        self.masses: Floats = np.bincount(labels, self.span.weights, k).astype(np.float64)

    def _averaged(self, of_rows: Callable[[Floats, Ints], Floats], width: int) -> Floats:
        """(k, width): each cluster's weighted mean of `of_rows(rows, their labels)`."""

        def of_chunk(span: Span, part: slice) -> Floats:
            labels = self.labels[span.first + part.start : span.first + part.stop]
            values = span.weighted(of_rows(span.read(part), labels), part)
            cells = np.arange(width)[:, None] * self.k + labels
            return sums_by(cells.ravel(), values.ravel(), width * self.k)

        def of_span(span: Span) -> list[Floats]:
            return span.block_sums(partial(of_chunk, span), span.p)

        sums = np.sum(self.data.rows.spans.per_block(of_span), axis=0)
        return np.asarray((sums.reshape(width, self.k) / self.masses).T)

    @cached_property
    def means(self) -> Floats:
        # Summing offsets from a member keeps the digits of a cluster that lies far out.
        members = np.empty(self.k, np.int64)
        members[self.labels] = np.arange(len(self.labels))
        pivots = self.data.completed(self.span.read(members))
        return pivots + self.cell_means(lambda X, own: X - pivots.take(own, 0))

    @cached_property
    def coverage(self) -> Floats:
        """(k, p): the share of each cluster's mass that has a value in each column."""
        return self._averaged(lambda X, _: 1.0 - np.isnan(X).T, self.span.p)

    def cell_means(self, of_rows: Callable[[Floats, Ints], Floats]) -> Floats:
        """(k, p): each cluster's mean of the cells that `of_rows` gives it; 0 if there are none."""
        if not self.data.distance.takes_gaps:
            return self._averaged(lambda X, own: of_rows(X, own).T, self.span.p)
        means = self._averaged(lambda X, own: np.nan_to_num(of_rows(X, own)).T, self.span.p)
        return np.divide(means, self.coverage, out=means, where=self.coverage > 0)

    @cached_property
    def spreads(self) -> Floats:
        """(2, k): each cluster's mean squared and mean plain distance to its mean."""
        means, distance = self.means, OBSERVED if self.data.distance.takes_gaps else SQEUCLIDEAN

        def both(X: Floats, own: Ints) -> Floats:
            squared = distance.paired(X, means.take(own, axis=0))
            return np.stack([squared, np.sqrt(squared)])

        return self._averaged(both, 2).T


def groups_of(data: Dataset, labels: np.ndarray) -> tuple[Groups, Flags | None]:
    """The rows that have both values and a label, and which those are if it is not all."""
    rows, has_label = local(data.rows), ~_is_blank(labels)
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


def _is_blank(labels: np.ndarray) -> Flags:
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


def calinski_harabasz(groups: Groups) -> float:
    """Variance between clusters over variance within them. Higher is better."""
    masses, k, weights = groups.masses, groups.k, groups.span.weights
    count = max(masses.sum(), np.count_nonzero(1 if weights is None else weights))
    if k in (1, count):
        return np.nan
    if groups.data.distance.takes_gaps:
        cells = masses[:, None] * groups.coverage
        overall = (cells * groups.means).sum(axis=0) / np.maximum(cells.sum(axis=0), 1e-300)
        between = float(np.vdot(cells, (groups.means - overall) ** 2))
    else:
        overall = masses @ groups.means / masses.sum()
        between = float(masses @ SQEUCLIDEAN.paired(groups.means, overall))
    within = masses @ groups.spreads[0]
    return float(between / (k - 1) / (within / (count - k))) if within else np.inf


def davies_bouldin(groups: Groups) -> float:
    """The mean over clusters of the worst ratio of spread to separation. Lower is better."""
    if groups.k == 1:
        return np.nan
    gaps = np.sqrt(SQEUCLIDEAN.between(groups.means, groups.means))
    np.fill_diagonal(gaps, np.inf)
    radii = groups.spreads[1]
    with np.errstate(divide="ignore"):
        return float(((radii[:, None] + radii) / gaps).max(axis=1).mean())


def of_labels(data: Dataset, labels: np.ndarray, distance: str) -> Floats:
    """`labels` and the result have an entry for each row given, left out or not."""
    groups, kept = groups_of(data, labels)
    with one_blas_thread():
        values = silhouettes(groups, distance)
    return np.asarray(with_gaps(values, kept, np.nan, groups.span.workspace))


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


class References:
    """Sets of rows drawn evenly from the box of the data's principal-component scores."""

    def __init__(self, data: Dataset) -> None:
        self.data, rows = data, local(data.rows)
        X, weights = rows.whole().read(), rows.weights
        if weights is not None:
            X, weights = X[weights > 0], weights[weights > 0]
        # Each set has the data's gaps, so that its total covers the same cells.
        self.gaps = np.nonzero(np.isnan(X)) if data.distance.takes_gaps else None
        X = data.completed(X)
        self.rows, self.mean = rows.like(X, weights), X.mean(axis=0)
        centred = X - self.mean
        self.axes = np.linalg.svd(np.linalg.qr(centred, mode="r"), full_matrices=False)[2]
        scores = centred @ self.axes.T
        self.low, self.high = scores.min(axis=0), scores.max(axis=0)

    def scores(self, stream: RandomStream) -> Floats:
        return np.asarray(
            self.low + (self.high - self.low) * stream.rand(self.rows.n, len(self.axes))
        )

    def totals(self, counts: list[int], fit: Fit, stream: RandomStream) -> list[float]:
        """Draw one set, and fit it for each count."""
        X, distance = self.scores(stream) @ self.axes + self.mean, self.data.distance
        X = X.round().clip(0, 1) if distance.name == "hamming" else distance.prepare(X)
        if self.gaps:
            X[self.gaps] = np.nan
        data = self.data.with_rows(self.rows.like(np.ascontiguousarray(X), self.rows.weights))
        return [fit(data, k, stream) if data.distinct_rows(k) == k else 0 for k in counts]

    def many_totals(
        self, sets: int, counts: list[int], replicates: int, fit: Fit, stream: RandomStream
    ) -> Floats:
        """The same as `totals` so many times, from the same draws."""
        bookmarks, scores, draws = [], [], []
        for _ in range(sets):
            bookmarks.append(stream.position())
            scores.append(self.scores(stream))
            draws.append([stream.rand(k, replicates).T for k in counts])
        by_count = (np.array(shares) for shares in zip(*draws, strict=True))
        found = np.column_stack(
            [side_by_side(np.array(scores), shares)[0].min(axis=1) for shares in by_count]
        )
        for number in np.flatnonzero(~(found > 0).all(axis=1)):
            found[number] = self.totals(counts, fit, RandomStream.resumed(bookmarks[number]))
        return found


def expected_log_totals(
    data: Dataset,
    counts: list[int],
    replicates: int,
    fit: Fit,
    is_plain: bool,
    stream: RandomStream,
    listen: Listener,
) -> tuple[Floats, Floats]:
    """For each count, the mean log total of structureless data, and its standard error.

    `is_plain` says that `fit` is sqeuclidean k-means run to convergence, without weights.
    """
    references, totals = References(data), np.empty((REFERENCE_SETS, len(counts)))
    cells = replicates * data.rows.n * max(counts[-1], data.rows.p + 2)
    is_plain = is_plain and not references.gaps
    abreast = max(1, _BATCH_CELLS // cells * (is_plain and counts[-1] < data.rows.n))
    for part in cuts(REFERENCE_SETS, abreast):
        listen(Progress("Clustering reference sets", part.start, REFERENCE_SETS))
        if abreast > 1:
            totals[part] = references.many_totals(
                part.stop - part.start, counts, replicates, fit, stream
            )
        else:
            totals[part] = references.totals(counts, fit, stream)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(totals)
        return logs.mean(axis=0), logs.std(axis=0) * np.sqrt(1 + 1 / REFERENCE_SETS)


def within_one_error(gaps: Floats, errors: Floats) -> int:
    """The place of the smallest count within one standard error of the highest gap."""
    highest = np.nanargmax(gaps)
    return int(np.argmax(gaps >= gaps[highest] - errors[highest]))


def side_by_side(sets: Floats, draws: Floats, max_iter: int = 100) -> tuple[Floats, Floats]:
    """Many k-means runs on tiny sets at once; one by one, calls to NumPy would take the time.

    It is for the plain case only (sqeuclidean, no weights, centred rows without ties). A run that
    empties a cluster or will not settle gets NaN, and is left to the real loop.

    The total and last centres of runs from `plus` starts, for `sets` (s, n, p) and `draws`
    (s, runs, k)."""
    (count, runs, k), (_, n, p) = draws.shape, sets.shape
    # (s * runs, p + 2, n): the columns, then ones, then each row's squared length.
    lifted = np.concatenate([sets, np.ones((count, n, 1)), (sets**2).sum(2, keepdims=True)], axis=2)
    lifted = np.ascontiguousarray(lifted.transpose(0, 2, 1)).repeat(runs, axis=0)
    places = np.arange(count * runs)
    centres, chances = np.empty((len(places), k, p)), np.ones((len(places), n))
    for number, shares in enumerate(draws.reshape(-1, k).T):
        running = chances.cumsum(axis=1)
        drawn = (running[:, :-1] <= shares[:, None] * running[:, -1:]).sum(axis=1)
        centres[:, number] = lifted[places, :p, drawn]
        latest = np.maximum(_squared(lifted, centres[:, number : number + 1])[:, 0], 0)
        chances = np.minimum(chances, latest) if number else latest
    found, ends = np.full(len(places), np.nan), centres.copy()
    for _ in range(max_iter):
        table = _squared(lifted, centres)
        least = table.min(axis=1, keepdims=True)
        sums = np.equal(table, least, out=table) @ lifted.transpose(0, 2, 1)
        sizes = sums[:, :, p]
        ends[places] = means = sums[:, :, :p] / np.maximum(sizes, 1)[:, :, None]
        is_sound = sizes.all(axis=1) & (sizes.sum(axis=1) == n)
        is_done = is_sound & (means == centres).all(axis=(1, 2))
        found[places[is_done]] = least[is_done].sum(axis=(1, 2))
        goes_on = is_sound & ~is_done
        places, lifted, centres = places[goes_on], lifted[goes_on], means[goes_on]
        if not len(places):
            break
    return found.reshape(count, runs), ends.reshape(count, runs, k, p)


def _squared(lifted: Floats, centres: Floats) -> Floats:
    lengths = (centres**2).sum(axis=2, keepdims=True)
    return np.concatenate([-2 * centres, lengths, np.ones_like(lengths)], axis=2) @ lifted
