"""An FCM model: a row has a membership in every cluster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clusterkit import options, places
from clusterkit.data.distances import SQEUCLIDEAN
from clusterkit.data.rows import Rows
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.events import Listener, ignore
from clusterkit.methods.fcm.updates import Prototypes
from clusterkit.methods.model import Drift, Model, numbered_columns
from clusterkit.options import FcmOptions
from clusterkit.support.arrays import Columns, Floats, Ints, chunks
from clusterkit.support.saved import Saved


@dataclass
class FcmModel(Model):
    method = "fcm"
    exponent: float = options.DEFAULT_EXPONENT
    min_membership: float = 0.0
    covariances: Floats | None = None  # (c, p, p) in the data's own units
    transforms: Floats | None = None  # as in `Prototypes`
    log_offsets: Floats | None = None

    def fields(self) -> dict[str, Any]:
        names = "exponent", "min_membership", "covariances", "transforms", "log_offsets"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def load(cls, saved: Saved, schema: Schema) -> Self:
        norm = options.choice(saved["distance"], options.NORMS, '"distance"')
        model = cls._loaded(saved, schema, SQEUCLIDEAN, norm, gaps=False)
        model.exponent = options.number(saved["exponent"], '"exponent"')
        c, p = model.centres.shape
        FcmOptions(exponent=model.exponent)
        model.require_membership(saved["min_membership"])
        if norm != "euclidean":
            model.covariances = np.array(saved["covariances"], np.float64).reshape(c, p, p)
            rank = np.size(saved.listed("transforms")[0]) // p
            model.transforms = saved.array("transforms", c, rank, p)
            model.log_offsets = saved.array("log_offsets", c) if norm == "fmle" else None
            if np.isinf(model._prototypes.squared(model.working_centres)).any():
                raise ValueError('"transforms" make distances infinite')
        return model

    def require_membership(self, least: Any) -> None:
        self.min_membership = FcmOptions(min_membership=least).min_membership

    @property
    def _prototypes(self) -> Prototypes:
        shapes = self.transforms, self.log_offsets
        return Prototypes(self.working_centres, None, *shapes, self.preparation.distance)

    def examine(self, rows: Rows) -> Drift:
        places.refuse_as(rows.place & places.SPARSE, self.method, "use a model from kmeans")
        return super().examine(rows)

    def measure(self, X: Floats) -> Floats:
        return self._prototypes.memberships(self.preparation.apply(X), self.exponent).T

    def remoteness(self, X: Floats, cluster: int) -> Floats:
        return -self.measure(X)[:, cluster]

    def costs(self, X: Floats) -> Floats:
        _, logs = self._prototypes.log_memberships(self.preparation.apply(X), self.exponent)
        return self.preparation.distances_out(np.exp(logs))

    def labels(self, rows: Rows, found: Extent, listen: Listener = ignore) -> Any:
        return rows.tabulate(self.strongest)

    def strongest(self, X: Floats) -> Ints:
        parts = chunks(len(X), self.k)
        return np.concatenate([self.labels_from(self.measure(X[part])) for part in parts])

    def labels_from(self, memberships: Floats) -> Ints:
        """The cluster of each row's highest membership; 0 if that is too low or missing."""
        is_firm = memberships.max(axis=1) >= self.min_membership
        return np.where(is_firm, memberships.argmax(axis=1) + 1, 0)

    def local_votes(self, rows: Rows, numbers: Ints, pixels: Ints) -> Iterator[NDArray[Any]]:
        from scipy.ndimage import median_filter

        for memberships in self.table(rows).T.astype(np.float32):
            yield median_filter(memberships[pixels], self.smooth, axes=(0, 1))

    def row_columns(self, emit: str, X: Floats, labels: Callable[[], Ints]) -> Columns:
        if emit == "idx":
            return {"cluster": labels()}
        U = self.measure(X)
        cluster = {} if emit == "U" else {"cluster": self.labels_from(U)}
        return cluster | numbered_columns("membership", U)
