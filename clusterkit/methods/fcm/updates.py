"""FCM's two updates, and what it measures rows against. Tables are (clusters, rows)."""

import numpy as np

from clusterkit.data.distances import SQEUCLIDEAN, Distance
from clusterkit.data.products import distance_table
from clusterkit.support.arrays import Floats


def update_memberships(squared: Floats, exponent: float) -> Floats:
    """U[j, i] in proportion to squared[j, i] ^ (-1 / (m - 1)). It overwrites `squared`."""
    U = _affinities(_ratios(squared, squared.min(axis=0)), exponent, out=squared)
    U /= U.sum(axis=0)
    return U


def update_centres(
    about: Floats, mass: Floats, first: Floats, second: Floats
) -> tuple[Floats, Floats, float]:
    """The means of the rows weighted by U^m, from their sums about the old centres.

    `mass` is (c, 1), or (c, p) for rows with gaps. Also the second moments about those
    means, and the least share of one that is left.
    """
    shifts = first / mass
    lost = np.vecdot(first, shifts)
    if second.ndim == 1:
        before, spread = second, second - lost
    else:
        before = np.trace(second, axis1=1, axis2=2)
        spread = second - first[:, :, None] * shifts[:, None, :]
    return about + shifts, spread, 1 - float((lost / np.maximum(before, 1e-300)).max())


class Prototypes:
    """Centres, and for the adaptive norms each cluster's shape. All in working units.

    With `transforms` (c, r, p), the squared distance to cluster j is |transforms[j] (x - v)|^2.
    With `log_offsets` (c,) too, it is exp(log_offsets[j] + half of that).
    """

    def __init__(
        self,
        centres: Floats,
        covariances: Floats | None = None,
        transforms: Floats | None = None,
        log_offsets: Floats | None = None,
        distance: Distance = SQEUCLIDEAN,
    ) -> None:
        self.distance = distance
        self.centres, self.covariances = centres, covariances
        self.transforms, self.log_offsets = transforms, log_offsets

    def squared(self, X: Floats) -> Floats:
        """Squared distances in each cluster's own norm, before any exponential."""
        if self.transforms is None:
            return np.ascontiguousarray(distance_table(self.distance, X, self.centres))
        columns = np.ascontiguousarray(X.T)
        table = np.empty((len(self.centres), len(X)))
        for centre, transform, row in zip(self.centres, self.transforms, table, strict=True):
            turned = transform @ (columns - centre[:, None])
            np.einsum("ij,ij->j", turned, turned, out=row)
        return table

    def log_memberships(self, X: Floats, exponent: float) -> tuple[Floats, Floats]:
        """log U, which never underflows, and the log of each row's term in the objective."""
        with np.errstate(divide="ignore", invalid="ignore"):
            squared = self.squared(X)
            logs = (
                np.log(squared)
                if self.log_offsets is None
                else self.log_offsets[:, None] + squared / 2
            )
            least = logs.min(axis=0)
            logs = np.where(logs == least, 0.0, (least - logs) / (exponent - 1))
            log_sums = np.log(np.exp(logs).sum(axis=0))
        return logs - log_sums, least - (exponent - 1) * log_sums

    def memberships(self, X: Floats, exponent: float) -> Floats:
        if self.log_offsets is not None:
            return np.exp(self.log_memberships(X, exponent)[0])
        return update_memberships(self.squared(X), exponent)


def powered_memberships(squared: Floats, least: Floats, exponent: float) -> tuple[Floats, Floats]:
    """U^m, as a table and a factor for each row. A fit takes this short way, with one power."""
    ratio = _ratios(squared, least)
    affinity = _affinities(ratio, exponent)
    # U^m = affinity^m / sum^m, and affinity^m = affinity * ratio.
    factors = powered(1 / affinity.sum(axis=0), exponent)
    return np.multiply(affinity, ratio, out=ratio), factors


def _ratios(squared: Floats, least: Floats, out: Floats | None = None) -> Floats:
    """Each row's smallest squared distance over each of them: 1 at most, so any power is safe."""
    with np.errstate(invalid="ignore"):
        table = np.divide(least, squared, out=out)
    if not least.all():
        on_centre = np.flatnonzero(least == 0)
        table[:, on_centre] = squared[:, on_centre] == 0
    return table


def affinity_power(exponent: float) -> float:
    """Exponent 1 is the limit in which a row belongs to its nearest centre alone."""
    return 1 / (exponent - 1) if exponent > 1 else 1e300


def _affinities(ratio: Floats, exponent: float, out: Floats | None = None) -> Floats:
    """Memberships before they are scaled to sum to 1."""
    return powered(ratio, affinity_power(exponent), out)


def powered(ratio: Floats, power: float, out: Floats | None = None) -> Floats:
    if power == 1:
        return ratio
    if power == 2:
        return np.square(ratio, out=out)
    if power == 0.5:
        return np.sqrt(ratio, out=out)
    # NumPy's log and exp together are quicker than its power.
    with np.errstate(divide="ignore"):
        table = np.log(ratio, out=out)
    table *= power
    return np.exp(table, out=table)
