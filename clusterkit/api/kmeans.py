"""`kmeans` as callers see it: its result, and the call."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Never, Self, Unpack, overload

import numpy as np

from clusterkit import places
from clusterkit.api.call import FitKeywords, KMeansKeywords, fit, refuse_unnamed, warn_of_swaps
from clusterkit.api.results import Model, Result, Task
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN, Geometry
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.starts import RunPlan
from clusterkit.errors import DataWarning, warn
from clusterkit.events import ignore
from clusterkit.method import KMEANS
from clusterkit.methods.kmeans import model as engine
from clusterkit.methods.kmeans.fit import KMeansFit, Replicate, warn_of_remedy
from clusterkit.methods.kmeans.fit import fit as fit_kmeans
from clusterkit.options import (
    JUDGING_REPLICATES,
    REFIT_STARTS,
    KMeansOptions,
    Selection,
    output_count,
)
from clusterkit.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from clusterkit.api.judging import Evaluation

_CENTRE_KINDS = {
    "cityblock": "medians",
    "hamming": "majorities",
    "cosine": "means of the rows scaled to length 1",
    "correlation": "means of the rows centred and scaled to length 1",
}


class KMeansModel(Model, engine.KMeansModel):
    """A row belongs to its nearest centre."""


class KMeansResult(Result):
    """Unpacks as IDX (n,), C (k, p), sumd (k,) and D (n, k)."""

    principle = (
        "Each row is in one cluster, and the clusters are made compact around their centres."
    )
    model_kind = KMeansModel
    votes: Evaluation | None
    model: KMeansModel
    _model: KMeansModel
    replicates: list[Replicate]

    @classmethod
    def fit(cls, task: Task[KMeansOptions]) -> Self:
        data, options, plan, k, votes = task.data, task.options, task.plan, task.counts[0], None
        if len(task.counts) > 1:
            from clusterkit.api.judging import Evaluation
            from clusterkit.evaluate.choosing_k import possible_counts, sensible_counts, vote

            counts = (sensible_counts if task.is_auto else possible_counts)(data, task.counts)
            plan = replace(plan, replicates=options.replicates or JUDGING_REPLICATES)
            votes = Evaluation(**vars(vote(data, counts, options, plan)))
            k = votes.optimal_k or counts[0]
        is_prepared = data.preparation.is_ours or bool(task.source.schema.levels)
        found = fit_kmeans(data, k, options, plan, is_prepared and not task.source.is_trial)
        if found.remedy:
            warn_of_remedy(found.remedy)
        if task.origin.model:
            warn_of_swaps(task.origin.model, found.centres)
        if votes and votes.has_groups is False:
            warn(DataWarning(f"the data show no groups, so k = {k} is only one way to slice them"))
        return cls(task, found, votes)

    def __init__(self, task: Task[KMeansOptions], fit: KMeansFit, votes: Evaluation | None) -> None:
        data, options = task.data, task.options
        model = task.model(KMeansModel, fit.centres, data.distance.name)
        super().__init__(model, task)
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
        self.is_searched, self.votes = fit.is_searched, votes
        self.can_refine = places.runs("--refine", self.place) and not (
            options.refine or options.sizes or model.preparation.distance.takes_gaps
        )
        if options.silhouette:
            from clusterkit.evaluate.criteria import of_labels

            self.silhouettes = of_labels(data, self.IDX, options.distance)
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
        outcome = fit_kmeans(data, data.distinct_rows(self.model.k), options, plan)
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


@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: None = None, **keywords: Unpack[KMeansKeywords]
) -> KMeansResult: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[1], **keywords: Unpack[KMeansKeywords]
) -> Ints: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[2], **keywords: Unpack[KMeansKeywords]
) -> tuple[Ints, Floats]: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[3], **keywords: Unpack[KMeansKeywords]
) -> tuple[Ints, Floats, Floats]: ...
@overload
def kmeans(
    X: Any, k: Any = None, *, nargout: Literal[4], **keywords: Unpack[KMeansKeywords]
) -> tuple[Ints, Floats, Floats, Floats]: ...
def kmeans(
    X: Any,
    k: Any = None,
    *unnamed: Never,
    distance: str | None = None,
    start: Any = None,
    replicates: int | None = None,
    max_iter: int | None = None,
    online_phase: bool = False,
    empty_action: str = KMeansOptions.empty_action,
    refine: bool = False,
    silhouette: bool = False,
    names: str | Sequence[str] | None = None,
    sizes: str | Sequence[int] | None = None,
    stability: bool = False,
    show: Selection | None = None,
    nargout: int | None = None,
    **shared: Unpack[FitKeywords],
) -> Any:
    """Partition the rows of X into k clusters, as MATLAB's `kmeans` does.

    >>> IDX, C, sumd, D = kmeans([0, 1, 10, 11], start=[0, 10])
    >>> IDX.tolist(), C.tolist()
    ([1, 1, 2, 2], [[0.5], [10.5]])

    X is an array-like, DataFrame, sparse matrix, memory map or Dask collection; it is not changed.
    It may be a path too, which is read as the command reads it, with the reading flags as keywords.
    `k` is a count, or "auto" or a range, among which three criteria vote.
    `start` may be a model or its file, whose numbers, names, columns and preparation are kept.
    Else it is "plus", "sample", "uniform", "cluster", a k-by-p array, or one such per replicate;
    with centres, k may be left out. With no `start` it is "plus", and a poor minimum is then
    mended, with a `RemedyWarning`. The other keywords are the command's flags: `weights`,
    `columns`, `exclude`, `standardize`, `standardize_rows`, `missing`, `categorical`, `log`,
    `show`, `hide`, `threads`, `max_memory`,
    `display` ("final", "iter" or "steps") and `seed` (N, a stream, or a NumPy generator).
    `nargout=2` gives just `(IDX, C)`, and `nargout=1` IDX itself.
    """
    refuse_unnamed(unnamed, 'kmeans(X, k, replicates=5, distance="cosine")')
    own = {
        "distance": distance, "start": start, "replicates": replicates, "max_iter": max_iter,
        "online_phase": online_phase, "empty_action": empty_action, "refine": refine,
        "silhouette": silhouette, "names": names, "sizes": sizes, "stability": stability,
    }  # fmt: skip
    outputs = output_count(nargout)
    return fit(KMEANS, X, k, {**own, "show": show, **shared}).first(outputs)
