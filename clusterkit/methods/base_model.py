"""A fitted model: everything needed to assign new rows. Each method has its own kind."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from clusterkit import options
from clusterkit.data import statistics
from clusterkit.data.dataset import Dataset
from clusterkit.data.distances import Distance
from clusterkit.data.gap_counts import gaps_by_column
from clusterkit.data.preparation import Preparation
from clusterkit.data.preparation_steps import FillGaps, Log
from clusterkit.data.rows.local import LocalRows
from clusterkit.data.rows.spans import Rows
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, DataWarning, OptionError, warn
from clusterkit.events import Listener, ignore
from clusterkit.io.intake import as_input
from clusterkit.methods.baseline import Baseline, sampled_distances
from clusterkit.methods.drift import Drift, Remoteness, refuse_empty_columns
from clusterkit.options import ReadKeywords, refuse_on_sparse
from clusterkit.support import limits
from clusterkit.support.arrays import Columns, Floats, Ints
from clusterkit.support.saved import Saved


@dataclass
class Model(ABC):
    method: ClassVar[str]
    table_name: ClassVar[str]  # of its output with a number for each row and cluster
    schema: Schema
    preparation: Preparation
    working_centres: Floats
    low: Floats  # each column's range in training
    high: Floats
    distance: str
    names: list[str] | None = field(default=None, kw_only=True)  # of the clusters
    baseline: Baseline | None = field(default=None, kw_only=True)
    smooth: int = field(default=1, kw_only=True)  # for pictures: the side of the filters

    @classmethod
    def fitted(cls, schema: Schema, data: Dataset, centres: Floats, *others: Any) -> Self:
        # Adding zero turns -0.0, which only some ways of finding a range give, into 0.0.
        low, high = data.raw_extent.low + 0.0, data.raw_extent.high + 0.0
        return cls(schema, data.preparation, centres, low, high, *others)

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def logged(self) -> list[str]:
        """The columns that are measured by their logarithms."""
        step = self.preparation.step(Log)
        return [self.columns[j] for j in np.flatnonzero(step.log)] if step else []

    @property
    def k(self) -> int:
        return len(self.working_centres)

    @property
    def centres(self) -> Floats:
        """(k, p) in the data's own units."""
        return self.preparation.centres_out(self.working_centres)

    @property
    def titles(self) -> list[str]:
        """Each cluster's number, and its name if it has one."""
        names = options.cluster_names(self.names, [self.k]) or [""] * self.k
        return [f"{number} {name}".rstrip() for number, name in enumerate(names, 1)]

    def with_names(self, columns: Columns) -> Columns:
        """With `cluster_name` after any `cluster`."""
        if self.names is None or "cluster" not in columns:
            return columns
        labels = columns["cluster"]
        return {
            "cluster": labels,
            "cluster_name": np.array(["", *self.names], object)[labels],
        } | columns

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
        for name in reading.keys() - ReadKeywords.__annotations__.keys():
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        exact, levels = tuple(self.columns), self.schema.levels
        source = as_input(X, threads=threads, exact=exact, levels=levels, reading=reading)
        self.check_width(source.rows)
        self.refuse_empty_columns(source.rows)
        with source.naming_lines():
            drift = self.examine(source.rows)
        self.warn_of(drift, *self.schema.differences(source.schema))
        return source.rows, drift.extent

    def check_width(self, rows: Rows) -> None:
        if rows.p != len(self.columns):
            raise DataError(
                f"the model takes {len(self.columns)} column(s) but the data has {rows.p}; "
                "give a single row as [[...]]"
            )

    def refuse_empty_columns(self, rows: Rows) -> None:
        if self.preparation.step(FillGaps) and not rows.is_sparse:
            refuse_empty_columns(rows, self)

    def examine(self, rows: Rows) -> Drift:
        drift = self._drift(rows)
        if not rows.is_sparse:
            drift.cell_gaps = gaps_by_column(rows, drift.extent, self.schema)
        if self.baseline:
            distances = sampled_distances(rows, self.preparation, self.working_centres)
            drift.remoteness = Remoteness.of(rows.n, distances, self.baseline)
        return drift

    def _drift(self, rows: Rows) -> Drift:
        refuse_on_sparse(self.method if rows.is_sparse else None, "use a model from kmeans")
        return Drift.of(rows, statistics.extent(rows, for_sums=False), self.preparation)

    def warn_of(self, drift: Drift, *others: str) -> None:
        """Of new rows that are unlike those of the fit."""
        for doubt in (*others, *drift.doubts(self)):
            warn(DataWarning(doubt))

    def table(self, rows: Rows) -> Floats:
        """All of D or U, with a line per row."""
        if isinstance(rows, LocalRows):
            name, cells = self.table_name, rows.n * self.k
            remedy = f"--emit {name} streams it"
            limits.enforce(cells, limits.MATRIX_CELLS, f"cells of {name}", remedy)
        return cast(Floats, rows.tabulate(self.measure, self.k))

    @abstractmethod
    def measure(self, X: Floats) -> Floats:
        """The (n, k) table for a block of rows in the data's own units."""

    def remoteness(self, X: Floats, cluster: int) -> Floats:
        """The lower it is, the better a row stands for the cluster."""
        return self.measure(X)[:, cluster]

    @abstractmethod
    def costs(self, X: Floats) -> Floats:
        """Each row's term in the objective."""

    @abstractmethod
    def labels(self, rows: Rows, found: Extent, listen: Listener = ignore) -> Any:
        """Each row's cluster, from 1."""

    @abstractmethod
    def row_columns(self, emit: str, X: Floats, labels: Callable[[], Ints]) -> Columns:
        """What `--emit` writes for a block of rows. Their `labels` are got only if needed."""

    @abstractmethod
    def local_votes(self, rows: Rows, numbers: Ints, places: Ints) -> Iterator[NDArray[Any]]:
        """For each cluster, its support around each pixel of a picture.

        `places` gives each pixel's row, and `numbers` each row's cluster.
        """

    def require_membership(self, least: Any) -> None:
        raise OptionError("--min-membership needs a model from fcm")

    def fields(self) -> dict[str, Any]:
        """Its own keys in a model's file."""
        return {}

    @classmethod
    @abstractmethod
    def load(cls, saved: Saved, schema: Schema) -> Self: ...

    @classmethod
    def _loaded(
        cls, saved: Saved, schema: Schema, distance: Distance, name: str, *, gaps: bool
    ) -> Self:
        """With `gaps`, a cluster may have been dropped."""
        preparation = Preparation.load(saved, distance)
        shape = len(saved.listed("centres")), len(schema.names)
        centres = preparation.centres_in(saved.array("centres", *shape, gaps=gaps))
        centres += saved.array("centre_remainders", *shape, gaps=gaps)
        low, high = saved.per_column("low"), saved.per_column("high")
        model = cls(schema, preparation, centres, low, high, name)
        sound = centres[~np.isnan(centres).any(axis=1)]
        if not len(sound) or np.abs(sound).max() > 1e150 or np.isinf(model.centres).any():
            raise ValueError('"centres" cannot be measured')
        model.names = options.cluster_names(saved.get("names"), [model.k])
        model.smooth = options.smoothing(saved.get("smooth"))
        model.baseline = Baseline.load(saved, model.k)
        return model


def numbered_columns(prefix: str, table: Floats) -> Columns:
    return {f"{prefix}_{j}": column for j, column in enumerate(table.T, 1)}
