"""What `fcm` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from clusterkit.data.dataset import Dataset
from clusterkit.data.input import Input
from clusterkit.data.random_stream import RandomStream
from clusterkit.events import ignore
from clusterkit.methods.base_result import Result
from clusterkit.methods.fcm.fit import FcmFit, fit
from clusterkit.methods.fcm.model import FcmModel
from clusterkit.methods.run_plan import RunPlan
from clusterkit.option_sets import FcmOptions
from clusterkit.support.arrays import Floats, Ints


@dataclass(frozen=True)
class FcmReplicate:
    iterations: int
    objective: float
    converged: bool


class FcmResult(Result):
    """Unpacks as center (c, p), U (c, n) and obj_fcn (iterations,)."""

    outputs, extras = ("center", "U", "obj_fcn"), ("exponent", "covariances")
    centres_name, centre_kind = "center", "means weighted by membership"
    principle = "Each row belongs in part to every cluster, and is counted in its strongest."
    model: FcmModel
    _model: FcmModel
    replicates: list[FcmReplicate]

    def __init__(
        self, source: Input, data: Dataset, fit: FcmFit, options: FcmOptions, seed: int
    ) -> None:
        run, shapes = fit.run, fit.run.prototypes
        self.exponent, self.covariances = run.exponent, shapes.covariances
        if self.covariances is not None:
            self.covariances = data.preparation.covariances_out(self.covariances)
        own = run.exponent, options.min_membership, self.covariances
        shaped = shapes.transforms, shapes.log_offsets
        model = FcmModel.fitted(
            source.schema, data, shapes.centres, options.distance, *own, *shaped
        )
        super().__init__(model, source, data, seed)
        self.center, self.obj_fcn = model.centres, np.array(run.objectives)
        self.iterations, self.converged = len(run.objectives), run.converged
        self.objective, self.least_membership = run.objectives[-1], options.min_membership
        self.title = f"Fuzzy c-means, c = {model.k}, objective {self.objective:g}"
        self.cluster_figures, self._options = {}, replace(options, exponent=run.exponent)
        self.replicates = [
            FcmReplicate(len(each.objectives), each.objectives[-1], each.converged)
            for each in fit.replicates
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
        run = fit(data, data.distinct_rows(self.model.k), self._options, plan).run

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
