"""`KMeans` and `FuzzyCMeans`: `kmeans` and `fcm` by scikit-learn's conventions."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from clusterkit.api.estimators.protocol import Estimator
from clusterkit.api.fitting import fcm, kmeans
from clusterkit.data.input import as_matrix, is_from, local_rows
from clusterkit.data.products import distance_table
from clusterkit.data.rows import Rows, local
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.io.intake import as_input, is_frame
from clusterkit.methods.base_result import Result
from clusterkit.methods.model import Model
from clusterkit.option_values import DistanceName, Exponent, Missing, NormName
from clusterkit.options import Selection, is_auto
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Workspace

if TYPE_CHECKING:
    from clusterkit.methods.fcm.model import FcmModel


@dataclass(eq=False, repr=False)
class _Clusterer(Estimator, ABC):
    """Parameters are only stored until `fit`, as `clone` needs."""

    _fit: ClassVar[Callable[..., Result]]
    _inits: ClassVar[dict[str, str]] = {"k-means++": "plus"}  # scikit-learn's words for starts

    n_clusters: int | str | Sequence[int] = 8
    _: KW_ONLY
    init: Any = None
    n_init: int | str | None = None
    max_iter: int | None = None
    random_state: Any = None
    standardize: bool = False
    standardize_rows: bool = False
    missing: Missing = "error"
    categorical: Selection | None = None
    log: Selection | None = None
    threads: int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "error"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X on all its columns. `y` is ignored."""
        X, given = _two_dimensional(X), self.get_params()
        source = as_input(
            X,
            None if sample_weight is None else np.asarray(sample_weight),
            columns="1-" if is_frame(X) or self.categorical else None,
            threads=self.threads,
            categorical=self.categorical,
            row_is_column=False,
        )
        init, runs, seed = map(given.pop, ("init", "n_init", "random_state"))
        result = type(self)._fit(
            source,
            given.pop("n_clusters"),
            start=self._inits.get(init, init) if isinstance(init, str) else init,
            replicates=None if is_auto(runs) else runs,
            seed=0 if seed is None else seed,  # never the stream that `rng` sets
            **given,
        )
        self.model_: Model = result.model
        self.labels_: Ints = result.labels
        self.cluster_centers_: Floats = result.model.centres
        self.inertia_, self.n_iter_ = result.objective, result.iterations
        self._relabel(result)
        self.n_features_in_ = len(source.header) or source.rows.p
        vars(self).pop("feature_names_in_", None)
        if _has_names(X):
            self.feature_names_in_ = np.array(source.header, object)
        return self

    def _relabel(self, result: Result) -> None:
        """Make `labels_` what `predict` gives, if the fit may have left them otherwise."""

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        return self.fit(X, y, sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def predict(self, X: Any) -> Ints:
        """Each row's cluster, from 0; -1 for a row that has none."""
        rows, extent = self._examined(X)
        labels: Ints = self.model_.labels(rows, extent) - 1
        return labels

    def transform(self, X: Any) -> Any:
        """(n, k) distances to the centres: plain Euclidean ones, unless another was fitted."""
        return self._contained(self._distances(self._examined(X)[0]), X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective on these rows, so that higher is better."""
        return -_total(self._examined(X)[0], self.model_, sample_weight)

    def _examined(self, X: Any) -> tuple[Rows, Extent]:
        self._require_fit()
        X = _two_dimensional(X)
        if not (_has_names(X) and hasattr(self, "feature_names_in_")):
            if X.shape[1] != self.n_features_in_:
                raise DataError(
                    f"X has {X.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )
            if _has_names(X):  # by position, with no column taken for an identifier
                X = as_matrix(X, Workspace())
        rows, extent = self.model_.examined(X, self.threads)
        if extent.first_gap and self.missing == "error":
            raise RowError(
                "the value is missing or NaN; fit with another `missing`", *extent.first_gap
            )
        return rows, extent

    @abstractmethod
    def _distances(self, rows: Rows) -> Floats: ...


@dataclass(eq=False, repr=False, kw_only=True)
class KMeans(_Clusterer):
    """k-means for Pipeline, GridSearchCV and the like. Clusters count from 0.

    >>> model = KMeans(n_clusters=2, init=[[0], [10]]).fit([[0], [1], [10], [11]])
    >>> model.labels_.tolist(), model.inertia_, model.transform([[2.5]]).tolist()
    ([0, 0, 1, 1], 1.0, [[2.0, 8.0]])

    `init`, `n_init` and `random_state` are the `start`, `replicates` and `seed` of `kmeans`, and
    the other parameters are its keywords. The fitted `model_` can be saved for the command.
    """

    _fit = kmeans
    _inits: ClassVar[dict[str, str]] = {**_Clusterer._inits, "random": "sample"}

    distance: DistanceName = "sqeuclidean"
    online_phase: bool = False
    refine: bool = False
    sizes: str | Sequence[int] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _relabel(self, result: Result) -> None:
        """MATLAB's runs leave a tied row where it was, and one that is cut off leaves many."""
        if self.sizes is None and not (self.init is None and result.converged):
            rows = result.rows
            self.labels_ = self.model_.labels(rows, result.extent) - 1
            if not result.converged:
                self.inertia_ = _total(rows, self.model_, local(rows).weights)

    def _distances(self, rows: Rows) -> Floats:
        table = self.model_.table(rows)
        return np.sqrt(table) if self.model_.distance == "sqeuclidean" else table


@dataclass(eq=False, repr=False, kw_only=True)
class FuzzyCMeans(_Clusterer):
    """Fuzzy c-means, with the conventions of `KMeans` and the keywords of `fcm`.

    >>> model = FuzzyCMeans(n_clusters=2, init=[[0], [10]]).fit([[0], [1], [10], [11]])
    >>> model.predict_proba([[5.5]]).round(3).tolist()
    [[0.5, 0.5]]
    """

    _fit = fcm

    exponent: Exponent = None
    distance: NormName = "euclidean"
    min_improvement: float | None = None
    min_membership: float = 0.0

    if TYPE_CHECKING:
        model_: FcmModel = field(init=False)

    def predict_proba(self, X: Any) -> Floats:
        """(n, c) memberships, which add up to 1 in each row."""
        rows, _ = self._examined(X)
        return self.model_.table(rows)

    def _distances(self, rows: Rows) -> Floats:
        preparation, centres = self.model_.preparation, self.model_.working_centres

        def measure(X: Floats) -> Floats:
            squared = distance_table(preparation.distance, preparation.apply(X), centres)
            return np.sqrt(preparation.distances_out(squared)).T

        table: Floats = rows.tabulate(measure, len(centres))
        return table


def _total(rows: Rows, model: Model, weights: Any) -> float:
    costs = np.asarray(rows.tabulate(model.costs))
    if weights is not None:
        costs *= local_rows(costs[:, None], weights, 1, Workspace()).whole().weights
    return float(np.nansum(costs))


def _has_names(X: Any) -> bool:
    return is_frame(X) and not (is_from(X, "pandas") and X.columns.inferred_type != "string")


def _two_dimensional(X: Any) -> Any:
    """A vector could be one row or one column, and a wrong guess would not show."""
    if is_frame(X):
        return X
    if isinstance(X, str | os.PathLike):
        raise OptionError("an estimator takes rows, not a path; `kmeans` and `fcm` read files")
    X = X if hasattr(X, "ndim") else np.asarray(X)
    if X.ndim != 2:
        raise DataError(
            f"X must have two dimensions, not {X.ndim}. Reshape your data: X.reshape(-1, 1) is "
            "one column, and X.reshape(1, -1) one row"
        )
    return X
