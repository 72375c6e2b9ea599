"""What the clusters are like: each column's mean in each, and how well it tells them apart."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from clusterkit.data import statistics
from clusterkit.data.input import local_rows
from clusterkit.data.list_columns import in_embedding
from clusterkit.data.preparation_steps import FillGaps, Standardize
from clusterkit.data.rows.local import LocalRows, local
from clusterkit.data.rows.spans import Rows, Span
from clusterkit.data.rows.sparse_rows import SparseRows
from clusterkit.data.schema import level_name
from clusterkit.errors import DataWarning, warn
from clusterkit.evaluate.cluster_sums import ClusterSums, Figures, Ruler
from clusterkit.methods.base_model import Model, numbered_columns
from clusterkit.methods.base_result import Result
from clusterkit.support.arrays import Columns, Flags, Floats, Ints
from clusterkit.support.memory import Workspace
from clusterkit.support.threads import one_blas_thread
from clusterkit.support.words import listing

# Past both of these, an outline goes by the centres alone, as it does for sparse rows.
_WIDE_COLUMNS, _MANY_CELLS = 1000, 1 << 23
_DIGITS = 12  # later ones depend on the order in which the BLAS adds
_PER_LINE = "used", "is_level", "separation", "overall", "deviation", "means"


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
    omitted: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    stability: Floats | None = None

    @property
    def scores(self) -> Floats:
        """(m, k): how many deviations each mean lies from the overall one."""
        gaps = self.means / 2 - self.overall[:, None] / 2
        return np.nan_to_num(
            gaps / np.where(self.deviation > 0, self.deviation / 2, np.inf)[:, None]
        )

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

    def beside(self, names: Sequence[str], sums: ClusterSums, source: str = "") -> Profile:
        """Other lines on the same clusters: columns, or the levels of `source`."""
        columns = [level_name(source, name) for name in names] if source else list(names)
        sources = [source] * len(names) if source else columns
        kinds = np.zeros(len(names), bool), np.full(len(names), bool(source))
        return Profile(self.sizes, self.shares, columns, sources, *kinds, *sums.figures())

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


def _ranked(*parts: Profile) -> Profile:
    lines: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in _PER_LINE
    }
    for name in ("columns", "sources"):
        lines[name] = [text for part in parts for text in getattr(part, name)]
    joined = replace(parts[0], **lines)
    # The two levels of a column tie but for rounding, and should keep their order.
    return joined.taken(np.argsort(-joined.separation.round(_DIGITS), kind="stable"))


def profile_of(result: Result) -> Profile:
    """Of every column of the table. A file must still be open the first time."""
    if "profile" not in result.findings:
        result.findings["profile"] = _whole(result)
    profile: Profile = result.findings["profile"]
    return replace(profile, stability=result.known_stability)


def _whole(result: Result) -> Profile:
    clustered = _clustered(result)
    if not (result.left_out and result.reopen):
        if result.left_out:
            names = listing([name for name, _ in result.left_out])
            problem = "the columns that were not clustered are not at hand"
            warn(DataWarning(f"{problem}, so the profile lacks {names}"))
        return replace(_ranked(clustered), omitted=result.left_out)
    from clusterkit.evaluate.unclustered import Unclustered

    others = Unclustered(result.IDX, local(result.rows).weights, result.model.k)
    with result.reopen() as table, one_blas_thread():
        others.read(table, dict(result.left_out))
    parts = [clustered]
    if others.sums:
        lines = clustered.beside(others.numbers, others.sums)
        has_mean = [
            name not in others.levels and name not in others.omitted for name in lines.columns
        ]
        parts.append(lines.taken(np.flatnonzero(has_mean)))
    for name, masses in others.levels.items():
        levels = sorted(masses)
        sums = ClusterSums.of_levels(np.column_stack([masses[level] for level in levels]))
        parts.append(clustered.beside(levels, sums, name))
    omitted = [
        (name, others.omitted[name]) for name, _ in result.left_out if name in others.omitted
    ]
    return replace(_ranked(*parts), omitted=omitted)


def outline_of(result: Result) -> Profile:
    """Of the readable clustered columns. If it goes by the centres alone, `separation` is NaN."""
    needs_no_pass = not result.is_weighted and in_embedding(result.columns).all()
    if needs_no_pass or _is_vast(result):
        return _from_centres(result).readable()
    return _ranked(_clustered(result)).readable()


def explained(result: Result) -> float | None:
    """The share of the prepared rows' variance that lies between the clusters."""
    preparation = result.model.preparation
    if result.explained is not None or _is_vast(result):
        return result.explained
    linear = (Standardize,) if result.rows_with_gaps else (Standardize, FillGaps)
    if preparation.distance.power and all(type(step) in linear for step in preparation.steps):
        lines, scores = _clustered(result), preparation.step(Standardize)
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
    return Profile(result.sizes, shares, schema.names, schema.sources, *kinds, *figures)


def _clustered(result: Result) -> Profile:
    """In the table's order."""
    if "clustered" not in result.findings:
        sums, masses = _summed(result, Ruler.between(result.model.low, result.model.high))
        result.findings["clustered"] = _lines(result, _as_shares(masses), sums.figures())
    lines: Profile = result.findings["clustered"]
    return lines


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
