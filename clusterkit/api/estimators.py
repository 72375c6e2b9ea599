"""`KMeans` and `FuzzyCMeans`: `kmeans` and `fcm` by scikit-learn's conventions."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from clusterkit import options
from clusterkit.api.call import fit
from clusterkit.api.results import Model, Result
from clusterkit.data.input import as_matrix, is_from, local_rows
from clusterkit.data.products import distance_table
from clusterkit.data.rows import Rows, local
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, OptionError, RowError
from clusterkit.io.intake import as_input, is_frame
from clusterkit.method import FCM, KMEANS, Method
from clusterkit.options import Selection, is_auto
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Workspace
from clusterkit.vocabulary import DistanceName, Exponent, Missing, NormName, listing

if TYPE_CHECKING:
    from clusterkit.api.fcm import FcmModel

_CONTAINERS = "default", "pandas", "polars"


@dataclass(eq=False, repr=False)
class Estimator:
    """What scikit-learn asks of a clusterer that also transforms. Its parameters are its fields."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            known = ", ".join(self.get_params())
            raise OptionError(f"{type(self).__name__} has no parameter {name!r}; it has {known}")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {field: repr(getattr(self, field.name)) for field in fields(self)}
        changed = (f"{f.name}={text}" for f, text in shown.items() if text != repr(f.default))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags

        return Tags("clusterer", TargetTags(required=False), TransformerTags())

    def __sklearn_is_fitted__(self) -> bool:
        return "cluster_centers_" in vars(self)

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            # Whoever catches scikit-learn's own ValueError has imported it.
            kind = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", OptionError)
            raise kind(f"this {type(self).__name__} is not fitted yet; call fit first")

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """The names of `transform`'s columns, such as kmeans0, kmeans1..."""
        self._require_fit()
        fitted = vars(self)
        if input_features is not None:
            given, names = list(input_features), fitted.get("feature_names_in_")
            if names is not None and given != list(names):
                raise DataError(
                    f"input_features is not equal to feature_names_in_: {listing(given)}"
                )
            if len(given) != (count := fitted["n_features_in_"]):
                raise DataError(f"input_features should have length equal to {count}")
        stem = type(self).__name__.lower()
        return np.array([f"{stem}{j}" for j in range(len(fitted["cluster_centers_"]))], object)

    def set_output(
        self, *, transform: Literal["default", "pandas", "polars"] | None = None
    ) -> Self:
        """Have `transform` give a DataFrame."""
        if transform is not None:
            # `clone` copies this attribute.
            container = options.choice(transform, _CONTAINERS, "transform")
            self._sklearn_output_config = {"transform": container}
        return self

    def _contained(self, table: Floats, X: Any) -> Any:
        """As `set_output` asks, or else as `sklearn.set_config` does."""
        settings = sys.modules["sklearn"].get_config() if "sklearn" in sys.modules else {}
        own = vars(self).get("_sklearn_output_config", {})
        container = own.get("transform", settings.get("transform_output"))
        if container == "pandas":
            import pandas as pd

            index = X.index if is_from(X, "pandas") else None
            return pd.DataFrame(table, index, self.get_feature_names_out(), copy=False)
        if container == "polars":
            import polars as pl

            return pl.DataFrame(table, self.get_feature_names_out().tolist(), orient="row")
        return table


@dataclass(eq=False, repr=False)
class _Clusterer(Estimator, ABC):
    """Parameters are only stored until `fit`, as `clone` needs."""

    _method: ClassVar[Method]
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
        given["start"] = self._inits.get(init, init) if isinstance(init, str) else init
        given["replicates"] = None if is_auto(runs) else runs
        given["seed"] = 0 if seed is None else seed  # never the stream that `rng` sets
        result = fit(self._method, source, given.pop("n_clusters"), given)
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

    _method = KMEANS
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

    _method = FCM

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
