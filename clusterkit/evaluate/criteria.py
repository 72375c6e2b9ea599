"""Rows with labels, and the Euclidean summaries that several criteria share."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import OBSERVED, SQEUCLIDEAN
from clusterkit.data.rows import Span, local
from clusterkit.support.arrays import Floats, Ints, sums_by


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
