"""What the clusters are like: each column's mean in each, and how well it tells them apart."""

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.input import local_rows
from clusterkit.data.preparation import FillGaps, Standardize
from clusterkit.data.rows import LocalRows, Rows, Span
from clusterkit.data.schema import in_embedding, level_name
from clusterkit.data.sparse_rows import SparseRows
from clusterkit.evaluate.result import Result
from clusterkit.methods.model import Model, numbered_columns
from clusterkit.support.arrays import Columns, Flags, Floats, Ints, Sparse, sums_by
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import one_blas_thread

# Past both of these, an outline goes by the centres alone, as it does for sparse rows.
_WIDE_COLUMNS, _MANY_CELLS = 1000, 1 << 23
MANY_LEVELS = "too many levels"
_DIGITS = 12  # later ones depend on the order in which the BLAS adds
_PER_LINE = "used", "is_level", "separation", "overall", "deviation", "means", "ends", "counts"
_BY_CHANCE = 0.1  # a loose bound, which lets chance through on about one table in a hundred
_MOST_FOR_A_PRODUCT = 40  # clusters; past that, counting beats multiplying by zeros
_FAR_RANGES = 16
_SAFE_POWER = 200  # of two: such values square and add up as they are
_ROUNDING = 1e-14
# Each column's separation, mean and deviation, and its (p, k) means by cluster.
type Figures = tuple[Floats, Floats, Floats, Floats]


@dataclass
class Profile:
    """A line for each column of numbers and each level of the others, in the data's own units."""

    sizes: Ints  # (k,) rows
    shares: Floats  # (k,) of the rows, or of their weight
    columns: list[str]  # (m,) such as Income or Churn=Yes
    sources: list[str]  # the table's column that each line comes from
    used: Flags  # whether it was clustered
    is_level: Flags
    separation: Floats  # the share of its variance that lies between the clusters
    overall: Floats
    deviation: Floats
    means: Floats  # (m, k)
    # For the test against chance, of the lines that were not clustered:
    ends: Floats  # (m, 2) the least and the greatest value
    counts: Floats  # (m, k) the rows behind each mean, or their equivalent in equal weights
    omitted: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    stability: Floats | None = None

    @property
    def scores(self) -> Floats:
        """(m, k): how many deviations each mean lies from the overall one."""
        gaps = self.means / 2 - self.overall[:, None] / 2
        return np.nan_to_num(
            gaps / np.where(self.deviation > 0, self.deviation / 2, np.inf)[:, None]
        )

    @property
    def is_beyond_chance(self) -> Flags:
        """(m, k) by Bennett's inequality, which holds for rare levels and long tails too.

        It allows for the number of means that are looked at.
        """
        gaps, shares = (
            self.means - self.overall[:, None],
            self.counts / self.counts.sum(1)[:, None].clip(1),
        )
        below, above = (np.abs(end - self.overall)[:, None] for end in self.ends.T)
        # A cluster of most rows stands out only as far as the rest do, the other way.
        reach = np.where((gaps > 0) == (shares <= 0.5), above, below)
        with np.errstate(all="ignore"):
            variance = self.counts * (1 - shares) * (self.deviation[:, None] / reach) ** 2
            excess = self.counts * np.abs(gaps) / reach / variance
            surprise = variance * ((1 + excess) * np.log1p(excess) - excess)
        looks = 2 * max(1, self.means[~self.used].size)
        return np.asarray(self.used[:, None] | (surprise > np.log(looks / _BY_CHANCE)))

    def table(self) -> Columns:
        top = {"(rows)": (self.sizes.sum(), self.sizes), "(share)": (1, self.shares)}
        if self.stability is not None:
            top["(stability)"] = np.nan, self.stability
        totals, lines = zip(*top.values(), strict=True)
        # The mean of a centred column is nothing but rounding.
        overall = np.where(np.abs(self.overall) < self.deviation / 10**_DIGITS, 0, self.overall)
        figures = np.vstack(
            [np.column_stack([totals, lines]), np.column_stack([overall, self.means])]
        )
        figures = _rounded(figures, np.append(np.zeros(len(top)), self.deviation))
        return {
            "column": np.array([*top, *self.columns], object),
            "used": np.array([None] * len(top) + self.used.tolist(), object),
            "separation": np.append(np.full(len(top), np.nan), self.separation.round(_DIGITS)),
            "all": figures[:, 0],
            **numbered_columns("cluster", figures[:, 1:]),
        }

    def beside(
        self, source: str, levels: Sequence[str], figures: Figures, ends: Floats, counts: Floats
    ) -> Profile:
        """Lines on the same clusters for a column that was not clustered: one, or its levels'."""
        columns = [level_name(source, level) for level in levels] or [source]
        kinds = np.zeros(len(columns), bool), np.full(len(columns), bool(levels))
        evidence = np.tile(ends, (len(columns), 1)), np.tile(counts, (len(columns), 1))
        sources = [source] * len(columns)
        return Profile(self.sizes, self.shares, columns, sources, *kinds, *figures, *evidence)

    def taken(self, lines: Ints) -> Profile:
        arrays = {name: getattr(self, name)[lines] for name in _PER_LINE}
        columns, sources = ([names[j] for j in lines] for names in (self.columns, self.sources))
        return replace(self, columns=columns, sources=sources, **arrays)

    def readable(self) -> Profile:
        """Without an embedding's coordinates, which mean nothing one by one."""
        return self.taken(np.flatnonzero(~in_embedding(self.sources)))


def _rounded(lines: Floats, deviations: Floats) -> Floats:
    """A column that lies far from zero, for its spread, keeps the digits in which it varies."""
    with np.errstate(divide="ignore", invalid="ignore"):
        shared = np.nan_to_num(np.log10(np.abs(lines[:, 0]) / deviations), posinf=0, neginf=0)
    digits = np.maximum(_DIGITS, shared.astype(int) + _DIGITS // 2).tolist()
    pairs = zip(lines.tolist(), digits, strict=True)
    return np.array([[float(f"{figure:.{n}g}") for figure in line] for line, n in pairs])


def ranked(*parts: Profile) -> Profile:
    """The lines of them all, the most telling first."""
    lines: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_LINE
    }
    for name in ("columns", "sources"):
        lines[name] = [text for part in parts for text in getattr(part, name)]
    joined = _pooled(replace(parts[0], **lines))
    # The two levels of a column tie but for rounding, and should keep their order.
    return joined.taken(np.argsort(-joined.separation.round(_DIGITS), kind="stable"))


def _pooled(profile: Profile) -> Profile:
    """Levels under one name become one line, or none if that would hold all the rows or none."""
    places = defaultdict[tuple[str, str], list[int]](list)
    for line in np.flatnonzero(profile.is_level).tolist():
        places[profile.sources[line], profile.columns[line]].append(line)
    is_kept = np.ones(len(profile.columns), bool)
    for first, *rest in (lines for lines in places.values() if len(lines) > 1):
        means = profile.means[first] = profile.means[[first, *rest]].sum(axis=0)
        share = profile.overall[first] = profile.overall[[first, *rest]].sum()
        is_kept[first], is_kept[rest] = 0 < share < 1 - 1e-9, False
        if is_kept[first]:
            profile.deviation[first] = math.sqrt(share * (1 - share))
            between = np.nansum(profile.shares * np.square(means - share))
            profile.separation[first] = min(1, between / (share * (1 - share)))
    return profile if is_kept.all() else profile.taken(np.flatnonzero(is_kept))


def outline_of(result: Result) -> Profile:
    """Of the readable clustered columns. If it goes by the centres alone, `separation` is NaN."""
    needs_no_pass = not result.is_weighted and in_embedding(result.columns).all()
    if needs_no_pass or _is_vast(result):
        return _pooled(_from_centres(result)).readable()
    return ranked(clustered_lines(result)).readable()


def explained(result: Result) -> float | None:
    """The share of the prepared rows' variance that lies between the clusters."""
    preparation = result.model.preparation
    if result.explained is not None or _is_vast(result):
        return result.explained
    linear = (Standardize,) if result.rows_with_gaps else (Standardize, FillGaps)
    if preparation.distance.power and all(type(step) in linear for step in preparation.steps):
        lines, scores = clustered_lines(result), preparation.step(Standardize)
        separation, deviation = lines.separation, lines.deviation
        deviation = deviation / scores.deviation if scores else deviation
    else:
        ruler = Ruler.around(preparation.distance.anchors(result.model.working_centres))
        separation, _, deviation, _ = _summed(result, ruler, preparation.apply)[0].figures()
    if not deviation.any():
        return None
    return float(np.average(separation, weights=np.square(deviation / deviation.max())))


def _is_vast(result: Result) -> bool:
    (k, p), n = result.model.working_centres.shape, result.shape[0]
    is_wide = result.rows.is_sparse or (p > _WIDE_COLUMNS and n * p > _MANY_CELLS)
    return is_wide or k * p > _MANY_CELLS // 64


def _lines(result: Result, shares: Floats, figures: Figures) -> Profile:
    schema = result.model.schema
    kinds = np.ones(len(schema.names), bool), schema.is_level
    unasked = np.zeros((len(schema.names), 2)), np.broadcast_to(0.0, figures[3].shape)
    return Profile(result.sizes, shares, schema.names, schema.sources, *kinds, *figures, *unasked)


def clustered_lines(result: Result) -> Profile:
    """In the table's order."""
    if "clustered" not in result.findings:
        sums, masses = _summed(result, Ruler.between(result.model.low, result.model.high))
        result.findings["clustered"] = _as_shares(masses), sums.figures()
    return _lines(result, *result.findings["clustered"])


def level_rows(result: Result) -> Floats:
    """For each clustered level, the rows at it. A heavy row is still one row."""
    if not result.is_weighted:
        return np.rint(
            np.nan_to_num(clustered_lines(result).overall * result.model.schema.is_level)
            * result.sizes.sum()
        )
    return np.asarray(np.sum(result.rows.spans.map(_ones_by_column), axis=0))


def _ones_by_column(span: Span) -> Floats:
    counts = np.zeros(span.p)
    for part in span.chunks(span.p):
        X = span.read(part)
        counts += (X[span.weights_of(part) > 0] == 1).sum(axis=0)
    return counts


def _from_centres(result: Result) -> Profile:
    """The columns go by how far apart the centres lie in working units."""
    model, shares = result.model, _as_shares(result.sizes)
    centres, working = np.nan_to_num(model.centres), np.nan_to_num(model.working_centres)
    between = shares @ np.square(working - shares @ working)
    overall, gaps = shares @ centres, np.abs(centres - shares @ centres).max(axis=0)
    # One working unit for all the columns, such that the tenth best stands out by a deviation.
    typical = np.sqrt(np.sort(between)[-10:][0])
    deviation = typical * gaps / np.maximum(np.abs(working - shares @ working).max(axis=0), 1e-300)
    unknown = np.full(len(overall), np.nan)
    lines = _lines(result, shares, (unknown, overall, deviation, model.centres.T))
    return lines.taken(np.argsort(-between, kind="stable"))


def _as_shares(masses: Floats | Ints) -> Floats:
    return np.asarray(masses / (masses.sum() or 1), np.float64)


def _summed(
    result: Result, ruler: Ruler, rewrite: Callable[[Floats], Floats] | None = None
) -> tuple[ClusterSums, Floats]:
    """Also each cluster's mass."""
    rows: Rows = result.rows
    if isinstance(rows, SparseRows):
        sums = ClusterSums.of_sparse(rows.matrix, result.IDX, rows.weights, result.model.k, ruler)
        return sums, sums.masses[:, 0]
    IDX = result.IDX if isinstance(rows, LocalRows) else None
    with one_blas_thread():
        blocks = rows.spans.per_block(_span_sums, result.model, IDX, ruler, rewrite)
    parts, masses = zip(*blocks, strict=True)
    return reduce(operator.add, parts), reduce(operator.add, masses)


def _span_sums(
    span: Span, model: Model, IDX: Any, ruler: Ruler, rewrite: Callable[[Floats], Floats] | None
) -> list[tuple[ClusterSums, Floats | Ints]]:
    if not span.n:
        return []
    if IDX is None:  # a worker labels its rows anew, which is cheaper than sending the labels
        rows = local_rows(span.read(), None, 1, Workspace())
        labels = model.labels(rows, statistics.extent(rows, for_sums=False))
    else:
        labels = IDX[span.first : span.first + span.n]

    def weights(part: slice) -> Floats | None:
        return None if span.weights is None else span.weights[part]

    def of_chunk(part: slice) -> ClusterSums:
        X = rewrite(span.read(part)) if rewrite else span.read(part)
        return ClusterSums.of(X, labels[part], weights(part), model.k, ruler)

    masses = (np.bincount(labels[b], weights(b), model.k + 1)[1:] for b in span.blocks())
    return list(zip(span.block_sums(of_chunk, max(span.p, 8)), masses, strict=True))


@dataclass
class Ruler:
    """Where columns are measured from, and in what, so that squares keep their digits."""

    origin: Floats
    unit: Floats

    def __post_init__(self) -> None:
        self._is_plain = not self.origin.any() and (self.unit == 1).all()

    @classmethod
    def between(cls, low: Floats, high: Floats) -> Self:
        low, high = (np.where(np.isfinite(end), end, 0) for end in (low, high))
        nearest, half_range = np.clip(0, low, high), high / 2 - low / 2
        origin = np.where(np.abs(nearest) / _FAR_RANGES > half_range, nearest, 0)
        power = np.frexp(half_range)[1] - 1
        return cls(origin, np.ldexp(1.0, np.where(np.abs(power) > _SAFE_POWER, power, 0)))

    @classmethod
    def around(cls, X: Floats) -> Self:
        X = np.where(np.isfinite(X), X, np.nan)
        return cls.between(statistics.down(np.fmin, X), statistics.down(np.fmax, X))

    def measured(self, X: Floats) -> Floats:
        return X if self._is_plain else (X - self.origin) / self.unit


@dataclass
class ClusterSums:
    """Over the cells that have a value, in the rows that have a cluster."""

    ruler: Ruler
    masses: Floats  # (k, p)
    sums: Floats  # (k, p)
    squares: Floats  # (p,)

    @classmethod
    def of(cls, X: Floats, IDX: Ints, weights: Floats | None, k: int, ruler: Ruler) -> Self:
        counted = np.where(IDX > 0, 1.0 if weights is None else weights, 0.0)
        with np.errstate(over="ignore", invalid="ignore"):
            X = ruler.measured(X)
            squares = counted @ np.square(X)
            if np.isfinite(squares).all():
                masses = np.broadcast_to(sums_by(IDX, counted, k + 1)[1:, None], (k, X.shape[1]))
            else:
                is_present = np.isfinite(X) & (counted > 0)[:, None]
                X = np.where(is_present, X, 0)
                masses = _by_cluster(is_present.astype(np.float64), IDX, counted, k)
                squares = counted @ np.square(X)
        return cls(ruler, masses, _by_cluster(X, IDX, counted, k), squares)

    @classmethod
    def of_sparse(cls, X: Sparse, IDX: Ints, weights: Floats | None, k: int, ruler: Ruler) -> Self:
        """The ruler's origin is 0, since every range of sparse rows takes that in."""
        counted, p = np.ones(len(IDX)) if weights is None else weights, X.shape[1]
        cells = X.tocoo()
        labels, shares = IDX[cells.row], counted[cells.row]
        values = np.where(labels > 0, cells.data / ruler.unit[cells.col], 0)
        sums = sums_by(labels * p + cells.col, values * shares, (k + 1) * p).reshape(-1, p)[1:]
        masses = np.broadcast_to(sums_by(IDX, counted, k + 1)[1:, None], (k, p))
        return cls(ruler, masses, sums, sums_by(cells.col, values * values * shares, p))

    @classmethod
    def of_levels(cls, masses: Floats) -> Self:
        """Of the 0/1 columns that stand for levels, from each level's (k, levels) mass."""
        ruler = Ruler(np.zeros(masses.shape[1]), np.ones(masses.shape[1]))
        totals = np.broadcast_to(masses.sum(axis=1, keepdims=True), masses.shape)
        return cls(ruler, totals, masses, masses.sum(axis=0))

    def __add__(self, other: ClusterSums) -> ClusterSums:
        masses, sums = self.masses + other.masses, self.sums + other.sums
        return ClusterSums(self.ruler, masses, sums, self.squares + other.squares)

    def figures(self) -> Figures:
        mass, origin, unit = self.masses.sum(axis=0), self.ruler.origin, self.ruler.unit
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            means, overall = self.sums / self.masses, self.sums.sum(axis=0) / mass
            between = np.nansum(self.masses * np.square(means - overall), axis=0)
            total = self.squares - mass * np.square(overall)
            varies = total > _ROUNDING * self.squares
            separation = np.where(varies, np.minimum(between / total, 1), 0)
            deviation = np.where(varies, np.sqrt(total / mass), 0) * unit
        return separation, origin + overall * unit, deviation, (origin + means * unit).T


def _by_cluster(X: Floats, IDX: Ints, weights: Floats, k: int) -> Floats:
    n, p = X.shape
    if k <= _MOST_FOR_A_PRODUCT and p > 2:
        belongs = np.zeros((k + 1) * n)
        belongs[IDX * n + np.arange(n)] = weights
        return belongs.reshape(k + 1, n)[1:] @ X
    places = (IDX * p)[:, None] + np.arange(p)
    return sums_by(places.ravel(), (X * weights[:, None]).ravel(), (k + 1) * p).reshape(-1, p)[1:]
