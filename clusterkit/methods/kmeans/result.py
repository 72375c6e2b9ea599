"""What `kmeans` returns."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN, Geometry
from clusterkit.data.input import Input
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import LocalRows
from clusterkit.events import ignore
from clusterkit.methods.base_result import Result
from clusterkit.methods.kmeans.fit import KMeansFit, Replicate, fit
from clusterkit.methods.kmeans.model import KMeansModel
from clusterkit.methods.run_plan import RunPlan
from clusterkit.option_sets import KMeansOptions
from clusterkit.options import REFIT_STARTS
from clusterkit.support.arrays import Floats, Ints

_CENTRE_KINDS = {
    "cityblock": "medians",
    "hamming": "majorities",
    "cosine": "means of the rows scaled to length 1",
    "correlation": "means of the rows centred and scaled to length 1",
}


class KMeansResult(Result):
    """Unpacks as IDX (n,), C (k, p), sumd (k,) and D (n, k)."""

    outputs, extras = ("IDX", "C", "sumd", "D"), ("total",)
    centres_name = "C"
    principle = (
        "Each row is in one cluster, and the clusters are made compact around their centres."
    )
    model: KMeansModel
    _model: KMeansModel
    replicates: list[Replicate]

    def __init__(
        self, source: Input, data: Dataset, fit: KMeansFit, options: KMeansOptions, seed: int
    ) -> None:
        model = KMeansModel.fitted(source.schema, data, fit.centres, data.distance.name)
        super().__init__(model, source, data, seed)
        self.IDX, self.C = data.rows.gather(fit.numbers), model.centres
        self.sumd = data.preparation.distances_out(fit.costs)
        self.objective = self.total = float(data.preparation.distances_out(fit.total))
        self.replicates, self.converged = fit.replicates, fit.converged
        self.iterations = fit.replicates[fit.chosen - 1].iterations
        self.title = f"k-means, k = {model.k}, total {self.total:g}"
        self._options, self.centre_kind = options, _CENTRE_KINDS.get(data.distance.name)
        is_free = not (options.sizes or options.max_iter or options.refine or options.online_phase)
        self.is_plain = is_free and data.distance is SQEUCLIDEAN
        self._masses, self._within = fit.masses, fit.total
        if not self.is_weighted:
            self.sizes = fit.masses.astype(np.int64)
        self.cluster_figures = {"sumd": self.sumd}
        self.is_searched = fit.is_searched
        self.can_refine = isinstance(data.rows, LocalRows) and not (
            options.refine
            or options.sizes
            or data.rows.is_sparse
            or model.preparation.distance.takes_gaps
        )
        lowest = float(data.preparation.distances_out(fit.lowest))
        if float(f"{lowest:g}") < float(f"{self.total:g}"):
            self.lower_total = lowest
        totals = sorted(run.total for run in fit.replicates if not math.isnan(run.total))
        # Many minima lie close together where the best was met once, and the next is near it.
        is_rugged = len(totals) > 1 and totals[0] * (1 + 1e-9) < totals[1] < totals[0] * 1.05
        # Under a thousandth changes no conclusion, and a search has a line of its own.
        is_kept = self.total >= totals[0] and not fit.is_searched
        if is_rugged and totals[-1] > totals[0] * 1.001 and is_kept:
            self.disagreement = totals[0], totals[-1]

    def refitted(self, data: Dataset, stream: RandomStream) -> Ints:
        plan = RunPlan(None, max(REFIT_STARTS, len(self.replicates)), stream, ignore)
        options = replace(self._options, empty_action="singleton")
        outcome = fit(data, data.distinct_rows(self.model.k), options, plan)
        return np.asarray(data.rows.gather(outcome.numbers))

    @property
    def explained(self) -> float | None:
        distance, masses = self._model.preparation.distance, self._masses
        centres = np.nan_to_num(self._model.working_centres)
        if distance is SQEUCLIDEAN:
            within = self._within
        elif distance.geometry is Geometry.SPHERICAL:  # a centre is the mean of unit vectors
            within = max(0.0, float(masses @ (1 - np.square(centres).sum(axis=1))))
        else:
            return None
        between = float(masses @ np.square(centres - masses @ centres / masses.sum()).sum(axis=1))
        return between / (between + within) if between else None

    @cached_property
    def D(self) -> Floats:
        return self._model.table(self.rows)

    def __repr__(self) -> str:
        return (
            f"KMeansResult(k={len(self.C)}, total={self.total:g}, iterations={self.iterations}, "
            f"converged={self.converged})"
        )
