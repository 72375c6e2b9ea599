"""What the results of `kmeans` and `fcm` have in common. Each unpacks in MATLAB's order."""

import numbers
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from clusterkit.data import statistics
from clusterkit.data.dataset import Dataset, prepared
from clusterkit.data.input import Input
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows.local import LocalRows, local
from clusterkit.data.rows.spans import Rows
from clusterkit.errors import DataError
from clusterkit.events import Listener, ignore
from clusterkit.io.requests import ReadKeywords
from clusterkit.methods.base_model import Model
from clusterkit.methods.baseline import Baseline, sampled_distances
from clusterkit.methods.origin import Origin
from clusterkit.option_values import PlotKind
from clusterkit.options import Selection, refuse_on_sparse
from clusterkit.support.arrays import Columns, Floats, Ints

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from clusterkit.evaluate.choosing_k import Evaluation
    from clusterkit.evaluate.valleys import Grouping


class Result:
    outputs: ClassVar[tuple[str, ...]]
    extras: ClassVar[tuple[str, ...]]  # saved beside them
    centres_name: ClassVar[str]
    principle: ClassVar[str]  # for a reader who does not know the method
    IDX: Ints
    iterations: int
    converged: bool
    objective: float  # the k-means total or the last FCM objective
    replicates: Sequence[Any]
    title: str
    centre_kind: str | None  # what its centres are, unless they are plain means
    origin: Origin
    cluster_figures: Columns  # what a report shows for each cluster, beside its size and centre
    # The replicates' lowest and highest totals, if a search might well find a lower one.
    disagreement: tuple[float, float] | None = None
    lower_total: float | None = None  # one that was found, but is not clearly better than MATLAB's
    is_searched = can_refine = False
    warnings: Sequence[str] = ()  # those that the call gave
    least_membership = 0.0  # that a row needs in order to be labelled
    silhouettes: Floats | None = None  # each row's value, if it was asked for
    validity: dict[int, float] | None = None  # the index of each count, if several were tried
    votes: Evaluation | None = None  # on each k, if several were tried
    known_stability: Floats | None = None  # `stability`, once that has been asked for
    is_plain = False  # whether it is sqeuclidean k-means, with no limits on sizes or iterations

    def __init__(self, model: Model, source: Input, data: Dataset, seed: int) -> None:
        self._model, self.seed = model, seed
        self.left_out, self.reopen = source.left_out, source.reopen
        self.shape, self.is_weighted = (source.rows.n, source.rows.p), source.rows.weighted
        self.findings: dict[str, Any] = {}  # what the layers above have worked out already
        self.columns, self.placeholders = model.columns, source.placeholders
        self.rows_with_gaps = data.raw_extent.incomplete
        # D and U are worked out later from the caller's array, which the caller may change.
        self._rows = source.rows.detached()
        self._source = replace(source, rows=self._rows)
        self.extent, self._checksum = data.raw_extent, data.raw_extent.checksum
        self._fingerprint = self._rows.fingerprint(self._checksum)

    def adopt(self, model: Model, source: Input) -> None:
        """For a copy: the same clusters and rows, under other words."""
        self._model = vars(self)["model"] = model
        self._source, self.columns, self.reopen = source, model.columns, source.reopen

    def finish(self, names: list[str] | None) -> None:
        self._model.names = names
        if not isinstance(self._rows, LocalRows):
            _ = self.model  # while the workers are sure to be there

    @cached_property
    def model(self) -> Model:
        """Its baseline takes a look at the rows, which a caller who wants only labels is spared."""
        model = vars(self)["model"] = self._model
        with suppress(DataError):  # X has changed, so the model goes without
            if self._rows.fingerprint(self._checksum) == self._fingerprint:
                distances = sampled_distances(self._rows, model.preparation, model.working_centres)
                model.baseline = Baseline.of(
                    self.sizes, self._rows, self.extent, model.schema, distances
                )
        return model

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each cluster."""
        return np.asarray(np.bincount(self.IDX, minlength=self._model.k + 1))[1:]

    def weigh_sizes(self) -> None:
        """Where a row stands for as many as its weight says."""
        masses = np.bincount(self.IDX, local(self._rows).weights, self._model.k + 1)
        self.sizes = masses[1:].astype(np.int64)

    @property
    def explained(self) -> float | None:
        """The share of the variance that lies between the clusters, if the fit itself tells."""
        return None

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

    def strengths(self) -> Floats | None:
        """How firmly each row belongs to its cluster, from 0 to 1, where that has degrees."""
        return None

    @property
    def rows(self) -> Rows:
        """The rows that were clustered, as given."""
        if not self._source.is_private and self._rows.fingerprint() != self._fingerprint:
            raise DataError("X was changed after the fit; read D, U or IDX first, or pass a copy")
        return self._rows

    @property
    def source(self) -> Input:
        """The rows, with what is known of their table."""
        return replace(self._source, rows=self.rows)

    def working(self) -> Dataset:
        """The rows as the fit saw them."""
        refuse_on_sparse("judging the clusters" if self.rows.is_sparse else None)
        data = prepared(self.rows, statistics.extent(self.rows), self.model.preparation)
        data.schema, data.repeats = self.model.schema, self._source.repeats
        return data

    def refitted(self, data: Dataset, stream: RandomStream) -> Ints:
        """The cluster, from 1, of each of other working rows, fitted afresh in the same way."""
        raise NotImplementedError

    @property
    def stability(self) -> Floats:
        """Each cluster's mean Jaccard overlap with its best match in 50 bootstrap refits."""
        known = self.known_stability
        return self.find_stability(self.working(), ignore) if known is None else known

    def find_stability(self, data: Dataset, listen: Listener) -> Floats:
        from clusterkit.evaluate.stability import stability

        self.known_stability = stability(self, data, listen)
        return self.known_stability

    @cached_property
    def grouping(self) -> "Grouping":
        from clusterkit.evaluate.valleys import Grouping

        return (self.votes and self.votes.grouping) or Grouping(self.working())

    @property
    def has_groups(self) -> bool | None:
        """Whether the data show groups at all; None if the test cannot tell."""
        return self.grouping.found

    @property
    def labels(self) -> Ints:
        """IDX counted from 0, for NumPy indexing; -1 for a row left out."""
        return self.IDX - 1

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

    def predict(self, X: Any, **reading: Unpack[ReadKeywords]) -> NDArray[Any]:
        """IDX of new rows for k-means, and their memberships U for fcm."""
        return self.model.predict(X, **reading)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every output: to `x.mat`, to `x.json`, or as CSV files in a folder."""
        from clusterkit.saving.archive import Archive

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
        from clusterkit.report.showing import result_html

        return result_html(self)
