"""A fitted model: all that is needed to assign new rows, and to tell how those differ from the
rows of its fit. Each method has its own kind."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import NDArray

from clusterkit import options
from clusterkit.data.dataset import Dataset, gaps_by_column
from clusterkit.data.distances import Distance
from clusterkit.data.preparation import Log, Preparation
from clusterkit.data.products import distance_table
from clusterkit.data.rows import LocalRows, Rows, Span
from clusterkit.data.schema import Schema
from clusterkit.data.statistics import Extent
from clusterkit.errors import DataError, DataWarning, OptionError, warn
from clusterkit.events import Listener, ignore
from clusterkit.method import METHODS
from clusterkit.support import limits
from clusterkit.support.arrays import Columns, Floats, Ints, Sparse
from clusterkit.support.saved import Saved
from clusterkit.support.threads import one_blas_thread

_SAMPLE_CELLS = 1 << 16
# A row is far at this many times the distance within which nearly all the training rows lay.
_FAR, _NEARLY_ALL = 1.5, 0.99
_TELLING_ROWS = 30
# Rows lie much farther out at this many times the mean distance, or if this share of them is far.
_FARTHER, _FAR_SHARE, _LEAST_ROWS = 1.5, 0.03, 10
# A column has far more gaps past this share more than in training, and this many standard errors.
_MORE_GAPS, _GAP_ERRORS, _LEAST_GAPS = 0.1, 4, 5
_UNKNOWN_GAPS = 0.3  # the share to allow a model that does not say
_TAIL_POWER = 1.6
_SPARING_FROM = 10  # values


@dataclass
class Model(ABC):
    method: ClassVar[str]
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

    def check_width(self, rows: Rows) -> None:
        if rows.p != len(self.columns):
            raise DataError(
                f"the model takes {len(self.columns)} column(s) but the data has {rows.p}; "
                "give a single row as [[...]]"
            )

    def refuse_empty_columns(self, rows: Rows) -> None:
        """Filling a whole column would score the rows on a constant, unless it was so before."""
        if not (self.preparation.fills_gaps and rows.can_keep_gaps) or rows.n < _TELLING_ROWS:
            return
        suspects = np.isnan(rows.take(np.arange(_TELLING_ROWS))).all(axis=0)
        suspects &= ~self.schema.is_level & (_usual_gaps(self) ** rows.n < 1e-3)
        if suspects.any():
            for j in np.flatnonzero(suspects & np.isnan(rows.extent(for_sums=False).low)):
                raise DataError(
                    f'column "{self.schema.names[j]}" has no value in {rows.n:,} rows, so the '
                    "model would fill all of it; restore the column, or fit a model without it"
                )

    def examine(self, rows: Rows) -> Drift:
        drift = Drift.of(rows, self.preparation, self.schema)
        if self.baseline:
            distances = sampled_distances(rows, self.preparation, self.working_centres)
            drift.remoteness = Remoteness.of(rows.n, distances, self.baseline)
        return drift

    def warn_of(self, drift: Drift, *others: str) -> None:
        """Of new rows that are unlike those of the fit."""
        for text in (*others, *drift.warnings(self)):
            warn(DataWarning(text))

    def table(self, rows: Rows) -> Floats:
        """All of D or U, with a line per row."""
        if isinstance(rows, LocalRows):
            name, cells = METHODS[self.method].table, rows.n * self.k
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
    def local_votes(self, rows: Rows, numbers: Ints, pixels: Ints) -> Iterator[NDArray[Any]]:
        """For each cluster, its support around each pixel of a picture.

        `pixels` gives each pixel's row, and `numbers` each row's cluster.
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


@dataclass
class Baseline:
    """What a model keeps of its training rows, to set new rows against."""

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
        if rows.has_telling_columns:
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


def sampled_distances(rows: Rows, preparation: Preparation, centres: Floats) -> Floats:
    """To the nearest centre, for rows spread evenly. They are in working units, and not squared."""
    distance, k = preparation.distance, len(centres)
    anchors = np.ascontiguousarray(distance.anchors(centres))

    def nearest(X: Floats | Sparse) -> Floats:
        least: Floats = np.fmin.reduce(distance_table(distance, X, anchors))
        if distance.takes_gaps:  # as for whole rows, so that more gaps or fewer are no drift
            return np.asarray(np.sqrt(least / (1 - np.isnan(X).mean(axis=1))))
        # One minus a cosine is half of a squared distance too.
        return np.sqrt(np.maximum(least, 0)) if distance.is_euclidean else least

    pieces = rows.working_sample(preparation, _SAMPLE_CELLS * rows.p // (rows.p + k), k)
    with one_blas_thread():
        return np.concatenate([np.empty(0), *map(nearest, pieces)])


def _far_range(rows: Rows, found: Extent) -> Floats:
    """It goes by the second highest and lowest values, so that no one row can widen it."""
    sample = rows.sample(_SAMPLE_CELLS, whole=False).T
    ends = []
    for sign, extreme in ((-1, found.low), (1, found.high)):
        values, extreme = np.sort(sign * sample, axis=1), sign * extreme
        second = _ranked(values, 1.0, below=1)
        # The sample may have missed a small group, which then is no surprise in new rows.
        if (
            len(suspects := np.flatnonzero(extreme > fence(values, second)))
            and len(values.T) < rows.n
        ):
            highest = np.hstack(rows.spans.map(_two_highest, suspects, sign))
            second[suspects] = np.sort(highest, axis=1)[:, -2]
        ends.append(sign * fence(values, second))
    is_flag = (found.low == 0) & (found.high == 1)  # which one row alone may have set
    return np.nan_to_num(np.where(is_flag & (ends[0] == ends[1]), [[-1], [2]], ends))


def _two_highest(span: Span, columns: Ints, sign: int) -> Floats:
    highest = np.full((len(columns), 2), -np.inf)
    for part in span.chunks(span.p):
        values = np.hstack([highest, np.fmax(sign * span.read(part).T[columns], -np.inf)])
        highest = np.partition(values, -2, axis=1)[:, -2:]
    return highest


def fence(ordered: Floats, top: Floats) -> Floats:
    """For each line of sorted values, where far ones begin.

    That is beyond `top` by the width of the rest, and the farther the longer their tail is.
    """
    bottom = _ranked(ordered, 0.05)
    is_repeat = np.diff(ordered, axis=1, prepend=np.nan) == 0
    # Among distinct values, a heap of zeros does not hide the tail's shape.
    distinct = np.sort(np.where(is_repeat, np.nan, ordered), axis=1)
    with np.errstate(all="ignore"):
        reach = top - bottom
        tail = reach / (_ranked(distinct, 0.75) - bottom)
        return np.asarray(top + reach * np.nan_to_num(tail, posinf=1).clip(1) ** _TAIL_POWER)


def _ranked(ordered: Floats, share: float, below: int = 0) -> Floats:
    """Each line's value at this share of its way up. NaN, which sorts last, does not count.

    It is so many places `below` that, unless the line has too few values to spare any.
    """
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    places = (share * (counts - 1)).astype(np.intp) - below * (counts >= _SPARING_FROM)
    return np.asarray(ordered[np.arange(len(ordered)), places])


@dataclass
class Remoteness:
    """How far rows lie from their centres. Each sum is scaled up from a sample of a block."""

    rows: float = 0.0
    ratios: float = 0.0  # of each row's distance to the mean one in training
    far: float = 0.0

    @classmethod
    def of(cls, n: int, distances: Floats, baseline: Baseline) -> Remoteness:
        if not (len(distances) and baseline.mean_distance):
            return cls()
        ratio = float(distances.mean()) / baseline.mean_distance
        return cls(n, n * ratio, n * float(np.mean(distances > baseline.far_distance)))

    def __add__(self, other: Remoteness) -> Remoteness:
        return Remoteness(self.rows + other.rows, self.ratios + other.ratios, self.far + other.far)

    def warnings(self) -> Iterator[str]:
        if self.rows < _LEAST_ROWS:
            return
        problem = "much farther from their centres than in training"
        if (ratio := self.ratios / self.rows) >= _FARTHER:
            yield f"the rows lie {problem} ({ratio:,.1f} times, on average); consider a refit"
        elif self.far > max(2, _FAR_SHARE * self.rows):
            yield f"{self.far / self.rows:.0%} of the rows lie {problem}; they may be a new group"


@dataclass
class Drift:
    """How new rows differ from those of the fit. It adds up over blocks and files."""

    preparation: Preparation
    n: int
    extent: Extent
    gaps: int  # rows that cannot be assigned for a missing value
    flat: int  # and for their `flatness`
    kind: type[Rows]
    cell_gaps: Ints | int = 0  # in each column
    remoteness: Remoteness = field(default_factory=Remoteness)

    @classmethod
    def of(cls, rows: Rows, preparation: Preparation, schema: Schema) -> Drift:
        found = rows.extent(for_sums=False)
        left_out = rows.left_out(preparation, found)
        if not preparation.can_reach(found):
            raise DataError(f"a value of {found.largest:g} is too far from the centres to measure")
        cell_gaps = gaps_by_column(rows, found, schema) if rows.has_telling_columns else 0
        return cls(preparation, rows.n, found, *left_out, type(rows), cell_gaps)

    def __add__(self, other: Drift) -> Drift:
        n, found = self.n + other.n, self.extent + other.extent
        counts = self.gaps + other.gaps, self.flat + other.flat
        sums = self.cell_gaps + other.cell_gaps, self.remoteness + other.remoteness
        return Drift(self.preparation, n, found, *counts, self.kind, *sums)

    def warnings(self, model: Model) -> Iterator[str]:
        if self.kind.has_telling_columns:
            yield from self._of_columns(model)
            yield from self._of_gaps(model)
        yield from self.remoteness.warnings()
        for count, cause in ((self.gaps, "missing values"), (self.flat, self.kind.flatness)):
            if count:
                yield f"{count:,} of {self.n:,} rows could not be assigned, for {cause}"

    def _of_gaps(self, model: Model) -> Iterator[str]:
        """Rows that are left out for their gaps have a warning of their own."""
        usual, schema = _usual_gaps(model), model.schema
        errors = np.sqrt(usual * (1 - usual) / self.n)
        is_more = self.cell_gaps / self.n > usual + _MORE_GAPS + _GAP_ERRORS * errors
        fate = "filled" if self.preparation.fills_gaps else "passed over"
        keeps_rows = fate == "filled" or self.preparation.distance.takes_gaps
        for j in np.flatnonzero(is_more & (self.cell_gaps >= _LEAST_GAPS)):
            if keeps_rows or schema.is_level[j]:
                gaps = f"{np.ravel(self.cell_gaps)[j]:,} of {self.n:,} rows"
                before = f", against {usual[j]:.0%} in training" * _knows_gaps(model)
                ending = "" if schema.is_level[j] else f"; those cells were {fate}"
                yield f'column "{schema.sources[j]}" is empty in {gaps}{before}{ending}'

    def _of_columns(self, model: Model) -> Iterator[str]:
        least, most, preparation = self.extent.low, self.extent.high, self.preparation
        schema, low, high, centres = model.schema, model.low, model.high, model.centres
        if not model.baseline or (ends := model.baseline.far_range) is None:
            with np.errstate(over="ignore"):
                ends = np.array([low - (high - low), high + (high - low)])
        is_below, is_above = least < ends[0], most > ends[1]

        def usual(j: int) -> str:
            has_stray = low[j] < ends[0, j] or high[j] > ends[1, j]
            return f"{low[j]:g} to {high[j]:g}" + ", but one stray row alone went so far" * bool(
                has_stray
            )

        warnings = {
            j: f"reaches {least[j] if is_below[j] else most[j]:g}, far outside "
            f"its training range ({usual(j)})"
            for j in (is_below | is_above).nonzero()[0]
        }
        # Shrunken values stay inside the range, but the rows of any cluster surround its centre.
        has_units = preparation.distance.power and not preparation.standardizes_rows
        if self.n >= _TELLING_ROWS and has_units:
            first, last = np.fmin.reduce(centres), np.fmax.reduce(centres)
            for j in (((most < first) | (least > last)) & (least < most)).nonzero()[0]:
                warnings.setdefault(
                    j,
                    f"runs from {least[j]:g} to {most[j]:g}, to one side of every centre "
                    f"({first[j]:g} to {last[j]:g})",
                )
        is_level = schema.is_level if warnings else ()
        for j, text in warnings.items():
            if not is_level[j]:
                yield f'column "{schema.names[j]}" {text}; check its units'


def _knows_gaps(model: Model) -> bool:
    return model.baseline is not None and model.baseline.gap_shares is not None


def _usual_gaps(model: Model) -> Floats:
    shares = model.baseline.gap_shares if model.baseline else None
    return np.full(len(model.low), _UNKNOWN_GAPS) if shares is None else shares
