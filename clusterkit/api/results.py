"""The results and models that users get: the engine's, with reading, saving, profiles and plots."""

import numbers
import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, Unpack, cast, overload

import numpy as np
from numpy.typing import NDArray

from clusterkit import places
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import DISTANCES, SQEUCLIDEAN, Distance
from clusterkit.data.input import Input
from clusterkit.data.rows import Rows
from clusterkit.data.starts import RunPlan
from clusterkit.data.statistics import Extent
from clusterkit.evaluate import result as plain
from clusterkit.events import Listener, ignore
from clusterkit.io.intake import as_input
from clusterkit.methods import model as engine
from clusterkit.options import MethodOptions, ReadKeywords, ReadOptions, Selection
from clusterkit.support.arrays import Floats, Ints
from clusterkit.vocabulary import PlotKind

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass
class Task[Options: MethodOptions]:
    """A checked call, with its rows read and prepared."""

    source: Input
    data: Dataset
    counts: list[int]  # of clusters, to choose among
    is_auto: bool  # whether those are ours, not the caller's
    options: Options
    plan: RunPlan
    names: list[str] | None
    origin: plain.Origin

    def model[Kind: Model](self, kind: type[Kind], centres: Floats, *others: Any) -> Kind:
        """For centres in working units. The `others` are the fields after `high`."""
        model = kind.fitted(self.source.schema, self.data, centres, *others)
        model.names = self.names
        return model


class Result(plain.Result):
    """It unpacks in MATLAB's order. Each method's subclass makes its own, in `fit`."""

    model_kind: ClassVar[type[Model]]
    model: Model

    def __init__(self, model: Model, task: Task[Any]) -> None:
        super().__init__(model, task.source, task.data, task.origin)

    @classmethod
    @abstractmethod
    def fit(cls, task: Task[Any]) -> Self: ...

    @classmethod
    def measure(cls, options: Any, source: Input) -> Distance:
        """The distance for which the rows are prepared."""
        return DISTANCES.get(options.distance, SQEUCLIDEAN)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.method.outputs

    def __len__(self) -> int:
        return len(self.outputs)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (getattr(self, name) for name in self.outputs)

    @overload
    def __getitem__(self, index: int) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[NDArray[Any], ...]: ...
    def __getitem__(self, index: int | slice) -> Any:
        """`IDX, C = result[:2]` is MATLAB's call with two outputs, and never computes D."""
        if isinstance(index, slice):
            return tuple(getattr(self, name) for name in self.outputs[index])
        return getattr(self, self.outputs[index])

    def first(self, nargout: int | None) -> Any:
        """What MATLAB gives for this many outputs; for None, the whole result."""
        if nargout is None:
            return self
        return self[0] if nargout == 1 else self[:nargout]

    def __eq__(self, other: object) -> bool:
        """`idx = kmeans(X, 3); X[idx == 1]` would otherwise select nothing, without a word."""
        if isinstance(other, numbers.Number | np.ndarray):
            raise TypeError("this is the whole result; compare its .IDX with a cluster's number")
        return self is other

    __hash__ = object.__hash__
    __array_ufunc__ = None  # so that NumPy's comparisons come here too

    @property
    def stability(self) -> Floats:
        """Each cluster's mean Jaccard overlap with its best match in 50 bootstrap refits."""
        known = self.known_stability
        return self.find_stability(self.working(), ignore) if known is None else known

    def find_stability(self, data: Dataset, listen: Listener) -> Floats:
        from clusterkit.evaluate.stability import stability

        places.refuse(self.place, "--stability")
        self.known_stability = stability(self, data, listen)
        return self.known_stability

    def profile(
        self, *, show: Selection | None = None, hide: Selection | None = None
    ) -> "pd.DataFrame":
        """Each column's mean and each level's share by cluster, as `--emit profile` writes them.

        It covers the columns of a table that were not clustered too, but for text that could point
        at a person. `show` names columns to give in full, and `hide` those to leave out.
        """
        import pandas as pd

        from clusterkit.evaluate.disclosure import Disclosure

        return pd.DataFrame(Disclosure(self, show, hide).profile.table()).astype(
            {"used": "boolean"}
        )

    def predict(self, X: Any, **reading: Unpack[ReadKeywords]) -> NDArray[Any]:
        """IDX of new rows for k-means, and their memberships U for fcm."""
        return self.model.predict(X, **reading)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every output: to `x.mat`, to `x.json`, or as CSV files in a folder."""
        from clusterkit.saving.outputs import Archive

        Archive(os.fspath(path)).write(self)

    def plot(
        self,
        kind: PlotKind = "clusters",
        columns: Selection | None = None,
        ax: "Axes | Sequence[Axes] | None" = None,
    ) -> "Axes":
        """Draw "clusters", "silhouette", "profiles" or "path", and return the main panel's Axes.

        `columns` are names, or positions from 1, among those clustered. With no `ax`, a new pyplot
        figure gets every panel. One Axes gets the main panel, and several get one each.
        """
        from clusterkit.evaluate.disclosure import Disclosure
        from clusterkit.report.plots import result_plot

        return result_plot(Disclosure(self), kind, columns).show(ax)

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        show: Selection | None = None,
        hide: Selection | None = None,
    ) -> None:
        """Write one self-contained page of HTML about the clusters, as `--report` does.

        It lists typical rows only if `show` names columns to tell them apart by.
        """
        from clusterkit.evaluate.disclosure import Disclosure
        from clusterkit.report.page import PageFile

        PageFile(path).write(Disclosure(self, show, hide))

    def _repr_html_(self) -> str:
        from clusterkit.report.markup import result_html

        return result_html(self)


class Model(engine.Model):
    """A fitted model: everything needed to assign new rows."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `clusterkit.load_model` reads it."""
        from clusterkit.saving.model_file import write_model

        write_model(self, path)

    def assign(
        self, X: Any, *, threads: int | None = None, **reading: Unpack[ReadKeywords]
    ) -> Ints:
        """Each new row's cluster, from 1.

        The columns of a DataFrame or a file are matched by name. A row with a missing value gets
        0, unless the model fills gaps.
        """
        return cast(Ints, self.labels(*self.examined(X, threads, **reading)))

    def predict(
        self, X: Any, *, threads: int | None = None, **reading: Unpack[ReadKeywords]
    ) -> NDArray[Any]:
        """For k-means, IDX (n,) of new rows. For fcm, their memberships U (c, n)."""
        return self.assign(X, threads=threads, **reading)

    def examined(self, X: Any, threads: int | None, **reading: Any) -> tuple[Rows, Extent]:
        """New rows, with a warning if they are unlike those of the fit."""
        for name in reading.keys() - ReadOptions.described().keys():
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        exact, levels = tuple(self.columns), self.schema.levels
        source = as_input(X, threads=threads, exact=exact, levels=levels, reading=reading)
        self.check_width(source.rows)
        self.refuse_empty_columns(source.rows)
        with source.naming_lines():
            drift = self.examine(source.rows)
        self.warn_of(drift, *self.schema.differences(source.schema))
        return source.rows, drift.extent

    def kept_options(self) -> dict[str, Any]:
        """Those that a refit takes from it."""
        return {"distance": self.distance}


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a model written by `--save-model` or `result.model.save`."""
    from clusterkit.saving.model_file import read_model

    return cast(Model, read_model(path))
