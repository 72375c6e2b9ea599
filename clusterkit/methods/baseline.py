"""What a model keeps of its training rows, to set new rows against."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from clusterkit.data.gap_counts import gaps_by_column
from clusterkit.data.preparation import Preparation
from clusterkit.data.products import distance_table
from clusterkit.data.rows.spans import Rows, Span
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.data.tails import fence, ranked
from clusterkit.support.arrays import Floats, Ints, chunks
from clusterkit.support.saved import Saved
from clusterkit.support.threads import one_blas_thread

_SAMPLE_CELLS = 1 << 16
# A row is far at this many times the distance within which nearly all the training rows lay.
_FAR, _NEARLY_ALL = 1.5, 0.99


def sampled_distances(rows: Rows, preparation: Preparation, centres: Floats) -> Floats:
    """To the nearest centre, for rows spread evenly. They are in working units, and not squared."""
    if rows.is_sparse:
        from clusterkit.data.sparse.sparse_dataset import sampled_nearest

        return np.sqrt(sampled_nearest(rows, preparation, centres))
    distance = preparation.distance
    cells = _SAMPLE_CELLS * rows.p // (rows.p + len(centres))
    X = preparation.apply(rows.sample(cells, whole=not distance.takes_gaps))
    X, anchors = X[preparation.is_placed(X)], np.ascontiguousarray(distance.anchors(centres))
    nearest = np.empty(len(X))
    with one_blas_thread():
        for part in chunks(len(X), len(centres)):
            nearest[part] = np.fmin.reduce(distance_table(distance, X[part], anchors))
    if distance.takes_gaps:  # as for whole rows, so that more gaps or fewer are no drift
        return np.asarray(np.sqrt(nearest / (1 - np.isnan(X).mean(axis=1))))
    # One minus a cosine is half of a squared distance too.
    return np.sqrt(np.maximum(nearest, 0)) if distance.is_euclidean else nearest


@dataclass
class Baseline:
    sizes: Ints
    mean_distance: float  # 0 if it is not known
    far_distance: float
    far_range: Floats | None = None  # (2, p): past these ends, a column's value is far out
    gap_shares: Floats | None = None  # (p,) of the rows

    @classmethod
    def of(cls, sizes: Ints, rows: Rows, found: Extent, schema: Schema, distances: Floats) -> Self:
        baseline = cls(sizes, 0.0, 0.0)
        if len(distances):
            place = int(_NEARLY_ALL * len(distances))
            usual = float(np.partition(distances, place)[place])
            baseline = cls(sizes, float(distances.mean()), _FAR * usual)
        if not rows.is_sparse:
            baseline.far_range = _far_range(rows, found)
            baseline.gap_shares = gaps_by_column(rows, found, schema) / rows.n
        return baseline

    @classmethod
    def load(cls, saved: Saved, k: int) -> Self | None:
        if saved.get("sizes") is None:
            return None
        sizes = saved.array("sizes", k)
        distances = [float(saved.get(key) or 0) for key in ("mean_distance", "far_distance")]
        if not all(0 <= value < math.inf for value in distances) or not 0 <= sizes.min() < 2**53:
            raise ValueError('"sizes", "mean_distance" and "far_distance" must be 0 or more')
        baseline = cls(sizes.astype(np.int64), distances[0], distances[1])
        if saved.get("far_range") is not None:
            baseline.far_range = saved.array("far_range", 2, len(saved["columns"]))
            baseline.gap_shares = saved.per_column("gap_shares").clip(0, 1)
        return baseline


def _far_range(rows: Rows, found: Extent) -> Floats:
    """It goes by the second highest and lowest values, so that no one row can widen it."""
    sample = rows.sample(_SAMPLE_CELLS, whole=False).T
    ends = []
    for sign, extreme in ((-1, found.low), (1, found.high)):
        values, extreme = np.sort(sign * sample, axis=1), sign * extreme
        second = ranked(values, 1.0, below=1)
        # The sample may have missed a small group, which then is no surprise in new rows.
        if (
            len(doubtful := np.flatnonzero(extreme > fence(values, second)))
            and len(values.T) < rows.n
        ):
            highest = np.hstack(rows.spans.map(_two_highest, doubtful, sign))
            second[doubtful] = np.sort(highest, axis=1)[:, -2]
        ends.append(sign * fence(values, second))
    is_flag = (found.low == 0) & (found.high == 1)  # which one row alone may have set
    return np.nan_to_num(np.where(is_flag & (ends[0] == ends[1]), [[-1], [2]], ends))


def _two_highest(span: Span, columns: Ints, sign: int) -> Floats:
    highest = np.full((len(columns), 2), -np.inf)
    for part in span.chunks(span.p):
        values = np.hstack([highest, np.fmax(sign * span.read(part).T[columns], -np.inf)])
        highest = np.partition(values, -2, axis=1)[:, -2:]
    return highest
