"""How each norm turns a pass's moments into prototypes and an objective."""

import math
from dataclasses import dataclass

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.dataset import Dataset
from clusterkit.data.rows import Span
from clusterkit.methods.fcm.passes import WeightedSums
from clusterkit.methods.fcm.updates import Prototypes
from clusterkit.support import limits
from clusterkit.support.arrays import Floats

# The widest ratio between a cluster's variances, once the data as a whole is made round.
_CONDITION = 1e8
_LEAST_VARIANCE = 1e-12
# Directions with less than this share of the standardized data's variance hold only rounding.
_NULL_DIRECTION = 1e-11


@dataclass(frozen=True)
class Objective:
    """value * exp(log_scale), since at a high exponent the product itself underflows."""

    value: float
    log_scale: float = 0.0

    @classmethod
    def of(cls, terms: Floats, log_scales: Floats) -> Objective:
        top = float(log_scales.max())
        return cls(max(0.0, float(terms @ np.exp(log_scales - top))), top)

    @property
    def log(self) -> float:
        return math.log(self.value) + self.log_scale if self.value else -math.inf


class Euclidean:
    needs_outer = False

    def __init__(self, data: Dataset) -> None:
        self.data = data

    def update(
        self, centres: Floats, spread: Floats, moments: WeightedSums
    ) -> tuple[Prototypes, Objective]:
        """`spread` is the second moment about the new `centres`."""
        prototypes = Prototypes(centres, distance=self.data.distance)
        return prototypes, Objective.of(spread, moments.log_scale)

    def reported(self, objective: Objective) -> float:
        return float(
            self.data.preparation.distances_out(objective.value * math.exp(objective.log_scale))
        )

    def rank(self, objective: Objective) -> float:
        """Lower is better, and a difference of 0.01 is about one per cent."""
        return objective.log


class GustafsonKessel(Euclidean):
    """Each cluster measures in its own covariance, scaled to a fixed volume."""

    needs_outer = True

    def __init__(self, data: Dataset, volume: float) -> None:
        super().__init__(data)
        limits.enforce(data.rows.p, limits.COVARIANCE_COLUMNS, "columns for an adaptive norm")
        self.basis, self.log_variance = _whitening(data)
        self.log_volume = math.log(volume) / len(self.basis)

    def shapes(self, covariances: Floats) -> tuple[Floats, Floats]:
        """Transforms under which each cluster has variance 1, and its mean log variance."""
        variances, axes = np.linalg.eigh(self.basis @ covariances @ self.basis.T)
        variances = np.array([self.bounded(row) for row in np.maximum(variances, 0)])
        transforms = (axes / np.sqrt(variances)[:, None, :]).transpose(0, 2, 1) @ self.basis
        return transforms, np.log(variances).mean(axis=1) + self.log_variance

    def bounded(self, variances: Floats) -> Floats:
        """The best fit among variances within `_CONDITION` of each other (Won et al. 2013).

        Being the best, rather than merely clipped, it cannot make the objective rise.
        """
        if variances[-1] < 1e-250:
            return np.ones_like(variances)
        if variances[0] * _CONDITION >= variances[-1]:
            return variances
        floors = np.sort(np.concatenate([variances, variances / _CONDITION]))
        raised = np.maximum(floors[:, None] - variances, 0).sum(axis=1)
        lowered = np.maximum(variances / _CONDITION - floors[:, None], 0).sum(axis=1)
        floor = np.interp(0, raised - lowered, floors)
        return np.clip(variances, floor, floor * _CONDITION)

    def update(
        self, centres: Floats, spread: Floats, moments: WeightedSums
    ) -> tuple[Prototypes, Objective]:
        covariances = spread / moments.mass[:, None, None]
        transforms, log_sizes = self.shapes(covariances)
        transforms *= np.exp((log_sizes + self.log_volume) / 2)[:, None, None]
        terms = ((transforms @ spread) * transforms).sum(axis=(1, 2))
        return Prototypes(centres, covariances, transforms), Objective.of(terms, moments.log_scale)


class GathGeva(GustafsonKessel):
    """Distance is the inverse of a cluster's Gaussian density times its share of the rows.

    The usual objective would be a sum of inverse densities, which one outlier overflows. This one
    sums the log of each row's term instead: at exponent 2, the mixture's negative log-likelihood.
    """

    def bounded(self, variances: Floats) -> Floats:
        return np.maximum(variances, max(_LEAST_VARIANCE, variances[-1] / _CONDITION))

    def update(
        self, centres: Floats, spread: Floats, moments: WeightedSums
    ) -> tuple[Prototypes, Objective]:
        covariances = spread / moments.mass[:, None, None]
        transforms, log_sizes = self.shapes(covariances)
        log_sizes -= 2 * math.log(2) * self.data.preparation.scale.binary_scale
        priors = np.maximum(moments.shares / np.sum(moments.shares), 1e-300)
        offsets = len(self.basis) / 2 * (log_sizes + math.log(2 * math.pi)) - np.log(priors)
        return Prototypes(centres, covariances, transforms, offsets), Objective(moments.log_terms)

    def reported(self, objective: Objective) -> float:
        return objective.value

    def rank(self, objective: Objective) -> float:
        return objective.value / self.data.rows.n


def _whitening(data: Dataset) -> tuple[Floats, float]:
    """(r, p) rows that make the data round within the r directions that it spans, and the mean
    log variance that this takes out. Constant and dependent columns then change nothing."""
    moments = statistics.moments(data.rows)
    mean, deviation = moments.mean, moments.deviation
    varies = deviation > 0
    if not varies.any():
        return np.eye(1, data.rows.p), 0.0
    inverse = np.divide(1, deviation, out=np.zeros_like(deviation), where=varies)
    scatter = np.sum(data.rows.spans.per_block(_scatter, mean, inverse), axis=0)
    variances, axes = np.linalg.eigh(scatter * (varies.sum() / np.trace(scatter)))
    spanned = variances > _NULL_DIRECTION * variances[-1]
    basis = (axes[:, spanned] / np.sqrt(variances[spanned])).T * inverse
    return basis, float(np.log(variances[spanned]).mean() + 2 * np.log(deviation[varies]).mean())


def _scatter(span: Span, mean: Floats, inverse: Floats) -> list[Floats]:
    def of_chunk(part: slice) -> Floats:
        scores = (span.read(part) - mean) * inverse
        return np.asarray(span.weighted(scores.T, part) @ scores)

    return span.block_sums(of_chunk, min(len(mean), 64))
