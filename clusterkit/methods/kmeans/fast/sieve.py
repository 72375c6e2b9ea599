"""`moves.sweep` without compiled code. NumPy finds the few rows that might move, and only those
go through the loop, so the moves are the same."""

import numpy as np

from clusterkit.methods.kmeans import moves
from clusterkit.methods.kmeans.moves import Activity, Clusters, Points
from clusterkit.support.arrays import CACHE_CELLS, Floats, Ints

# Far more than the rounding by which these costs can differ from the loop's.
_SLACK = 1 + 1e-6
_FEWEST_ROWS = 32


def sweep(points: Points, clusters: Clusters, activity: Activity) -> float:
    (n, p), k = points.X.shape, len(clusters.masses)
    gain = moves.sweep(points, clusters, activity, -k, 0)
    start, most = 0, max(1, CACHE_CELLS // (k * p))
    window = _FEWEST_ROWS
    while start < n:
        stop = min(start + min(window, most), n)
        for i in _hopefuls(points, clusters, slice(start, stop)).tolist():
            if step := moves.sweep(points, clusters, activity, i, i + 1):
                # Two centres have shifted, so the rest of the window must be looked at again.
                gain, stop = gain + step, i + 1
                break
        start, window = stop, max(2 * (stop - start), _FEWEST_ROWS)
    return gain


def _hopefuls(points: Points, clusters: Clusters, part: slice) -> Ints:
    X, weights, own = points.X[part], points.weights[part], clusters.labels[part]
    with np.errstate(all="ignore"):
        savings = _costs(points.geometry, clusters, X, weights, own, -1.0)
        every = np.arange(len(clusters.masses))[:, None]
        costs = _costs(points.geometry, clusters, X, weights, every, 1.0)
        is_shut = (every == own) | (clusters.sizes[every] == 0) | (costs >= savings * _SLACK)
    return np.flatnonzero(~is_shut.all(axis=0) & (weights > 0)) + int(part.start)


def _costs(
    geometry: int, clusters: Clusters, X: Floats, weights: Floats, chosen: Ints, sign: float
) -> Floats:
    """`moves._cost` of the rows, for the clusters that `chosen` sets beside them."""
    centres, masses = clusters.centres[chosen], clusters.masses[chosen]
    if geometry == moves.ABSOLUTE:
        beyond = np.maximum(sign * (centres[..., 0, :] - X), sign * (X - centres[..., 1, :]))
        return np.asarray(np.minimum(weights, masses) * np.maximum(beyond, 0).sum(axis=-1))
    gaps = X - centres[..., geometry, :]
    distances = np.einsum("...j,...j->...", gaps, gaps)
    if geometry == moves.SQUARED:
        return np.asarray(weights * distances * masses / (masses + sign * weights))
    lengths = masses * clusters.lengths[chosen]
    aligned, bend = lengths + sign * weights, weights * lengths * distances
    actual = np.sqrt(np.maximum(aligned * aligned - sign * bend, 0))
    return np.asarray(np.where(aligned > 0, 2 * bend / (aligned + actual), 2 * (actual - aligned)))
