"""Sparse rows made ready for a fit or a model. Only what keeps a zero at zero is done to them."""

from dataclasses import fields
from typing import cast

import numpy as np

from clusterkit.data.dataset import Dataset, warn_of_left_out, with_weight
from clusterkit.data.distances import Distance, Geometry
from clusterkit.data.exact_scale import ExactScale
from clusterkit.data.input import Input
from clusterkit.data.preparation import Preparation
from clusterkit.data.rows.spans import Rows
from clusterkit.data.rows.sparse_rows import SparseRows, across, spread, with_values
from clusterkit.data.sparse.marks import sparse_table
from clusterkit.data.statistics import Extent, extent
from clusterkit.errors import DataError, RowError
from clusterkit.options import PrepareOptions, refuse_on_sparse
from clusterkit.support.arrays import Flags, Floats, Ints, Sparse
from clusterkit.support.words import as_flag

_DISTANCES = "sqeuclidean", "cosine"
_SAMPLE_ROWS = 500


class SparseDataset(Dataset):
    rows: SparseRows

    def _count_distinct(self, enough: int, decimals: int | None) -> int:
        X, weights, seen = self.rows.matrix, self.rows.weights, set[bytes]()
        for row in range(self.rows.n) if weights is None else np.flatnonzero(weights):
            cells = slice(*X.indptr[row : row + 2])
            values = X.data[cells] if decimals is None else X.data[cells].round(decimals)
            seen.add(X.indices[cells][values != 0].tobytes() + values[values != 0].tobytes())
            if len(seen) == enough:
                break
        return len(seen)

    def head(self, count: int) -> tuple[Ints, Floats, Floats]:
        places, kept = np.arange(min(count, self.rows.n)), self.rows.kept
        given = places if kept is None else np.flatnonzero(kept)[places]
        return given + 1, self.raw.take(given), self.rows.take(places)

    def with_rows(self, rows: Rows) -> Dataset:
        found = sparse_extent(rows)
        return SparseDataset(rows, found, self.preparation, cast(SparseRows, rows), found)


def prepare_sparse(
    source: Input, distance: Distance, options: PrepareOptions, known: Preparation | None
) -> Dataset:
    """`known` is that of a model which the fit carries on from."""
    rows = source.rows
    for field in fields(options):
        if (value := getattr(options, field.name)) not in (field.default, "error", None, []):
            flag = as_flag(field.name)
            refuse_on_sparse(f"{flag} {value}" if isinstance(value, str) else flag)
    found = with_weight(sparse_extent(rows))
    if options.missing == "error" and found.first_gap:
        raise RowError("the value is missing or NaN; use --missing skip to go on", *found.first_gap)
    scale = ExactScale.learn(found) if distance.power else ExactScale()
    data = prepared_sparse(rows, found, known or Preparation((), distance, scale))
    if not data.preparation.can_measure(np.stack([found.low, found.high])):
        raise DataError("the data lie too far from the model in --start to measure")
    if not data.rows.n:
        raise DataError("every row has a missing value or, under cosine distance, only zeros")
    empty = rows.n - data.rows.n - found.incomplete
    warn_of_left_out(found.incomplete, rows.n, "missing values")
    warn_of_left_out(empty, rows.n, "only zeros, and so no cosine distance,")
    return data


def prepared_sparse(rows: Rows, found: Extent, preparation: Preparation) -> SparseDataset:
    raw = cast(SparseRows, rows)
    X, kept = working_rows(raw.matrix, preparation)
    if X is raw.matrix:
        return SparseDataset(raw, found, preparation, raw, found)
    working = raw.replaced(X, None if kept.all() else kept)
    return SparseDataset(raw, found, preparation, working, sparse_extent(working))


def usable_sparse_rows(X: Sparse, preparation: Preparation) -> Flags:
    """The rows that can be measured. It refuses a preparation that would make them dense."""
    distance = preparation.distance
    if distance.name not in _DISTANCES:
        refuse_on_sparse(f"{distance.name} distance", f"use {' or '.join(_DISTANCES)}")
    if preparation.steps or preparation.scale.origin is not None:
        refuse_on_sparse("this model's preparation", "fit one on sparse rows")
    is_usable = (np.diff(X.indptr) > 0) | (distance.geometry is not Geometry.SPHERICAL)
    is_usable[_rows_of(X, np.isnan(X.data))] = False
    return np.asarray(is_usable)


def working_rows(X: Sparse, preparation: Preparation) -> tuple[Sparse, Flags]:
    """The usable rows in working units, and which they are."""
    kept = usable_sparse_rows(X, preparation)
    X = X if kept.all() else X[kept]
    if preparation.distance.geometry is Geometry.SPHERICAL:
        # A power of two first brings each row to where its squares neither overflow nor vanish.
        powers = np.frexp(np.maximum.reduceat(np.abs(X.data), X.indptr[:-1]))[1]
        values = np.ldexp(X.data, spread(X, -powers)) if (abs(powers) > 400).any() else X.data
        return with_values(X, values / spread(X, np.sqrt(across(X, np.square(values))))), kept
    return with_values(X, preparation.scale.apply(X.data)) if preparation.scale else X, kept


def sampled_nearest(rows: Rows, preparation: Preparation, centres: Floats) -> Floats:
    """The distance to the nearest centre, for usable rows spread evenly."""
    X = working_rows(rows.compact(np.arange(0, rows.n, 1 + rows.n // _SAMPLE_ROWS)), preparation)[0]
    distance = preparation.distance
    return np.asarray(np.fmin.reduce(sparse_table(distance, X, distance.anchors(centres))))


def sparse_extent(rows: Rows) -> Extent:
    """As `statistics.extent`. Every column's range takes in 0."""
    rows = cast(SparseRows, rows)
    X = rows.matrix
    found, sizes = Extent(np.zeros(rows.p), np.zeros(rows.p), np.inf, 0), np.abs(X.data)
    values, columns = X.data, X.indices
    if not np.isfinite(sizes.max(initial=0)):
        if (is_infinite := np.isinf(values)).any():
            place = int(_rows_of(X, is_infinite)[0]), int(columns[is_infinite.argmax()])
            raise RowError("the value is infinite; correct it", *place)
        gaps = _rows_of(X, is_gap := np.isnan(values))
        found.incomplete = len(np.unique(gaps))
        found.first_gap = int(gaps[0]), int(columns[is_gap.argmax()])
        values, columns = values[~is_gap], columns[~is_gap]
    found.finest = float(sizes.min(initial=np.inf, where=sizes > 0))
    np.minimum.at(found.low, columns, values)
    np.maximum.at(found.high, columns, values)
    if rows.weighted and rows.n:
        weighed = extent(rows.like(np.zeros((rows.n, 1)), rows.weights))
        found.lightest, found.heaviest = weighed.lightest, weighed.heaviest
    return found


def _rows_of(X: Sparse, is_marked: Flags) -> Ints:
    return np.asarray(X.indptr.searchsorted(np.flatnonzero(is_marked), "right") - 1)
