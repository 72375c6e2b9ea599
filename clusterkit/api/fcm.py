"""`fcm` as callers see it: its result, MATLAB's `info`, and the call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Never, Self, Unpack, cast, overload

import numpy as np

from clusterkit import places
from clusterkit.api.call import FcmKeywords, FitKeywords, fit, refuse_unnamed, warn_of_swaps
from clusterkit.api.results import Model, Result, Task
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import SQEUCLIDEAN, Distance
from clusterkit.data.input import Input
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.starts import RunPlan
from clusterkit.errors import DataWarning, OptionError, warn
from clusterkit.events import ignore
from clusterkit.method import FCM
from clusterkit.methods.fcm import model as engine
from clusterkit.methods.fcm.fit import FcmFit, validity_indices
from clusterkit.methods.fcm.fit import fit as fit_fcm
from clusterkit.options import FcmOptions, ReadKeywords, Selection, output_count
from clusterkit.support.arrays import Floats, Ints


@dataclass(frozen=True)
class FcmReplicate:
    iterations: int
    objective: float
    converged: bool


class FcmModel(Model, engine.FcmModel):
    """A row has a membership in every cluster."""

    @classmethod
    def of(cls, source: Input, data: Dataset, fit: FcmFit, options: FcmOptions) -> Self:
        shapes, covariances = fit.run.prototypes, fit.run.prototypes.covariances
        if covariances is not None:
            covariances = data.preparation.covariances_out(covariances)
        own = options.distance, fit.run.exponent, options.min_membership, covariances
        shaped = shapes.transforms, shapes.log_offsets
        return cls.fitted(source.schema, data, shapes.centres, *own, *shaped)

    def predict(
        self, X: Any, *, threads: int | None = None, **reading: Unpack[ReadKeywords]
    ) -> Floats:
        """The memberships U (c, n) of new rows; NaN for a row that cannot be assigned."""
        return self.table(self.examined(X, threads, **reading)[0]).T

    def kept_options(self) -> dict[str, Any]:
        own = {"exponent": self.exponent, "min_membership": self.min_membership}
        return super().kept_options() | own


class FcmResult(Result):
    """Unpacks as center (c, p), U (c, n) and obj_fcn (iterations,)."""

    principle = "Each row belongs in part to every cluster, and is counted in its strongest."
    model_kind, centre_kind = FcmModel, "means weighted by membership"
    model: FcmModel
    _model: FcmModel
    replicates: list[FcmReplicate]

    @classmethod
    def measure(cls, options: FcmOptions, source: Input) -> Distance:
        if options.distance == "fmle" and source.schema.levels:
            raise OptionError(
                "--distance fmle would split the rows by their levels, whatever the numbers say; "
                "drop --categorical, or use euclidean"
            )
        return SQEUCLIDEAN

    @classmethod
    def fit(cls, task: Task[FcmOptions]) -> Self:
        data, options, plan, validity = task.data, task.options, task.plan, None
        if isinstance(before := task.origin.model, FcmModel):
            plan = replace(plan, shapes=(before.transforms, before.log_offsets))
        if len(task.counts) > 1:
            from clusterkit.evaluate.choosing_k import judge_fcm, sensible_counts

            counts = sensible_counts(data, task.counts) if task.is_auto else task.counts
            evaluation, found, fits = judge_fcm(data, counts, ("xie-beni",), options, plan)
            validity = dict(zip(counts, evaluation.values.tolist(), strict=True))
        else:
            fits = [found := fit_fcm(data, task.counts[0], options, plan)]
        found.warn()
        # Other norms' clusters may share a centre.
        if before and before.distance == FcmOptions.distance:
            warn_of_swaps(before, found.run.prototypes.centres)
        result = cls(task, found, validity, fits)
        if options.min_membership and result.place is places.HERE and not result.sizes.any():
            problem = f"no row reaches --min-membership {options.min_membership:g}"
            warn(DataWarning(f"{problem}, so none has a cluster; lower it, or --exponent"))
        return result

    def __init__(
        self,
        task: Task[FcmOptions],
        fit: FcmFit,
        validity: dict[int, float] | None,
        fits: Sequence[FcmFit],
    ) -> None:
        """`fits` are those of every count that was tried."""
        model, options = FcmModel.of(task.source, task.data, fit, task.options), task.options
        model.names = task.names
        super().__init__(model, task)
        run = fit.run
        self.exponent, self.covariances, self.validity = run.exponent, model.covariances, validity
        self.center, self.obj_fcn = model.centres, np.array(run.objectives)
        self.iterations, self.converged = len(run.objectives), run.converged
        self.objective, self.least_membership = run.objectives[-1], options.min_membership
        self.title = f"Fuzzy c-means, c = {model.k}, objective {self.objective:g}"
        self._options = replace(options, exponent=run.exponent)
        self.replicates = [
            FcmReplicate(len(each.objectives), each.objectives[-1], each.converged)
            for each in fit.replicates
        ]
        self.tried = [
            (model if each is fit else FcmModel.of(task.source, task.data, each, options), each.run)
            for each in fits
        ]

    @cached_property
    def U(self) -> Floats:
        return self._model.table(self.rows).T

    @cached_property
    def IDX(self) -> Ints:  # type: ignore[override]
        """The cluster of each row's highest membership, from 1."""
        return cast(Ints, self.rows.tabulate(self._model.strongest))

    def refitted(self, data: Dataset, stream: RandomStream) -> Ints:
        plan = RunPlan(None, len(self.replicates), stream, ignore)
        run = fit_fcm(data, data.distinct_rows(self.model.k), self._options, plan).run

        def strongest(X: Floats) -> Ints:
            return self.model.labels_from(run.prototypes.memberships(X, run.exponent).T)

        return np.asarray(data.rows.tabulate(strongest, self.model.k))

    def strengths(self) -> Floats:
        c = len(self.center)
        highest = self.rows.tabulate(lambda X: self._model.measure(X).max(axis=1), c)
        return np.asarray((highest - 1 / c) / (1 - 1 / c) if c > 1 else highest)

    def __repr__(self) -> str:
        return (
            f"FcmResult(c={len(self.center)}, objective={self.objective:g}, "
            f"exponent={self.exponent:g}, iterations={self.iterations}, converged={self.converged})"
        )


class FcmInfo:
    """MATLAB's fields in snake case. Each list has an entry for each of `num_clusters`."""

    def __init__(self, chosen: FcmResult) -> None:
        self._chosen, (self._models, self._runs) = chosen, zip(*chosen.tried, strict=True)
        self.num_clusters = [model.k for model in self._models]
        self.optimal_num_clusters = len(chosen.center)
        self.cluster_centers = [model.centres for model in self._models]
        self.objective_fcn_value = [np.array(run.objectives) for run in self._runs]
        self.covariance_matrix = [model.covariances for model in self._models]

    @cached_property
    def fuzzy_partition_matrix(self) -> list[Floats]:
        """Each count's U, worked out on first use."""
        return [model.table(self._chosen.rows).T for model in self._models]

    @cached_property
    def validity_index(self) -> Floats:
        """Each count's Xie-Beni index; lower is better."""
        if self._chosen.validity:
            return np.array(list(self._chosen.validity.values()))
        return np.array([validity_indices(self._chosen.working(), self._runs[0])["xie-beni"]])

    def __repr__(self) -> str:
        return (
            f"FcmInfo(num_clusters={self.num_clusters}, "
            f"optimal_num_clusters={self.optimal_num_clusters})"
        )


@overload
def fcm(
    X: Any, c: Any = None, *, nargout: None = None, **keywords: Unpack[FcmKeywords]
) -> FcmResult: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[1], **keywords: Unpack[FcmKeywords]
) -> Floats: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[2], **keywords: Unpack[FcmKeywords]
) -> tuple[Floats, Floats]: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[3], **keywords: Unpack[FcmKeywords]
) -> tuple[Floats, Floats, Floats]: ...
@overload
def fcm(
    X: Any, c: Any = None, *, nargout: Literal[4], **keywords: Unpack[FcmKeywords]
) -> tuple[Floats, Floats, Floats, FcmInfo]: ...
def fcm(
    X: Any,
    c: Any = None,
    *unnamed: Never,
    exponent: float | str | None = None,
    distance: str | None = None,
    start: Any = None,
    replicates: int | None = None,
    max_iter: int | None = None,
    min_improvement: float | None = None,
    cluster_volume: float = FcmOptions.cluster_volume,
    min_membership: float = FcmOptions.min_membership,
    stability: bool = False,
    show: Selection | None = None,
    nargout: int | None = None,
    names: str | Sequence[str] | None = None,
    **shared: Unpack[FitKeywords],
) -> Any:
    """Fuzzy c-means, as MATLAB's `fcm` does it.

    >>> center, U, obj_fcn = fcm([0, 1, 10, 11], start=[0, 10])
    >>> U[0].round(3).tolist()
    [0.998, 0.997, 0.003, 0.002]

    `c` is a count, or "auto" (the default) or a range to choose one by the Xie-Beni index.
    `nargout=4` adds MATLAB's `info`, with the fit of each count. With no `start`, a
    fit from MATLAB's random start that ends badly is redone from a better one; "random" keeps it.
    With no `exponent`, 2 is used, or a lower one if the centres coincide at 2. Both remedies give
    a `RemedyWarning`. The other arguments are as for `kmeans`.
    """
    refuse_unnamed(unnamed, "fcm(X, c, exponent=2, max_iter=100, min_improvement=1e-5)")
    own = {
        "exponent": exponent, "distance": distance, "start": start, "replicates": replicates,
        "max_iter": max_iter, "min_improvement": min_improvement, "cluster_volume": cluster_volume,
        "min_membership": min_membership or None, "stability": stability, "names": names,
    }  # fmt: skip
    outputs = output_count(nargout)
    result = cast(FcmResult, fit(FCM, X, c, {**own, "show": show, **shared}))
    return (*result, FcmInfo(result)) if outputs == 4 else result.first(outputs)
