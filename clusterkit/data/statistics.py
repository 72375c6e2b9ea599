"""Facts about all the rows, each from one pass: ranges, gaps, moments and distinct rows."""

import struct
from dataclasses import dataclass
from functools import reduce

import numpy as np

from clusterkit.data.rows import Rewrite, Rows, Span
from clusterkit.errors import RowError
from clusterkit.support.arrays import Floats

# Leaves room to multiply by a squared distance and add up without overflow.
_HEAVIEST = 1e50


def unchanged(X: Floats, first: int) -> Floats:
    return X


@dataclass
class Extent:
    low: Floats  # (p,) missing values aside; NaN for a column that has no value
    high: Floats
    finest: float  # the smallest magnitude above zero
    checksum: int
    incomplete: int = 0  # rows with a missing value
    first_gap: tuple[int, int] | None = None  # row and column of the first missing value
    lightest: float = 1.0  # the smallest weight above zero
    heaviest: float = 1.0
    digits: int = 53  # the most binary digits that a value can have

    def __add__(self, other: Extent) -> Extent:
        return Extent(
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            min(self.finest, other.finest),
            self.checksum + other.checksum,
            self.incomplete + other.incomplete,
            self.first_gap or other.first_gap,
            min(self.lightest, other.lightest),
            max(self.heaviest, other.heaviest),
            max(self.digits, other.digits),
        )

    @property
    def largest(self) -> float:
        return float(max(self.high.max(), -self.low.min()))


def extent(rows: Rows, for_sums: bool = True) -> Extent:
    """Also refuses what no fit can use: an infinite value, or a weight that is not a weight.

    `finest` takes half the time, and is found only `for_sums`.
    """
    parts = rows.spans.map(_span_extent, for_sums)
    return reduce(Extent.__add__, filter(None, parts))


def _span_extent(span: Span, for_sums: bool) -> Extent | None:
    if not span.n:
        return None
    pieces = span.chunks(span.p // 2)
    found = reduce(Extent.__add__, (_chunk_extent(span, part, for_sums) for part in pieces))
    found.digits = span.digits
    if span.weights is not None:
        found.lightest, found.heaviest = np.inf, 0.0
        for part in span.chunks(1):
            weights = _checked_weights(span.weights[part], span.first + part.start)
            found.lightest = min(found.lightest, _finest(weights))
            found.heaviest = max(found.heaviest, float(weights.max()))
    return found


def _chunk_extent(span: Span, part: slice, for_sums: bool) -> Extent:
    X, first = span.read(part), span.first + part.start
    finest = _finest(X) if for_sums else 0
    found = Extent(down(np.minimum, X), down(np.maximum, X), finest, span.checksum(part))
    if not np.isfinite(found.largest) or np.isnan(found.low).any():
        if np.isinf(X).any():
            row, column = (int(index) for index in np.argwhere(np.isinf(X))[0])
            problem = "the value is infinite; correct it, or leave it empty to skip the row"
            raise RowError(problem, first + row, column)
        rows, columns = np.nonzero(np.isnan(X))
        found.low, found.high = down(np.fmin, X), down(np.fmax, X)
        found.incomplete = 1 + int(np.count_nonzero(np.diff(rows)))
        found.first_gap = first + int(rows[0]), int(columns[0])
    return found


def _checked_weights(weights: Floats, first: int) -> Floats:
    is_sound = (weights >= 0) & (weights <= _HEAVIEST)
    if not is_sound.all():
        row = int(is_sound.argmin())
        shown = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        problem = f"the weight is {shown}; weights must lie from 0 to {_HEAVIEST:g}"
        raise RowError(problem, first + row)
    return weights


def _finest(values: Floats) -> float:
    """Doubles sort as their bits do. Read as unsigned, the least is the smallest value without a
    minus sign; read as signed, the smallest with one."""
    sign = 1 << 63
    least = min(int(values.view(kind).min()) % sign for kind in (np.uint64, np.int64))
    if not least:
        # Doubling drops the sign, and taking off one wraps zero round to the top.
        bits = values.view(np.uint64) << np.uint64(1)
        least = (int(np.subtract(bits, np.uint64(1), out=bits).min()) + 1) // 2 % sign
    finest: float = struct.unpack("d", struct.pack("Q", least))[0]
    return finest if finest > 0 else np.inf


def down(combine: np.ufunc, X: Floats) -> Floats:
    """`combine.reduce(X, axis=0)`. Short rows are first laid side by side, or NumPy crawls."""
    n, p = X.shape
    abreast = 1024 // p
    if abreast > 1 and n >= 8 * abreast:
        even = n - n % abreast
        folded = combine.reduce(X[:even].reshape(-1, abreast * p), axis=0)
        X = np.concatenate([folded.reshape(abreast, p), X[even:]])
    return np.asarray(combine.reduce(X, axis=0))


@dataclass
class Moments:
    """For each column. No value is squared as it stands, so none overflows or vanishes."""

    count: Floats  # of the values that carry weight
    mass: Floats
    mean: Floats
    root: Floats  # the square root of the weighted sum of squared deviations

    def __add__(self, other: Moments) -> Moments:
        mass = self.mass + other.mass
        share = other.mass / np.where(mass > 0, mass, 1)
        step = other.mean - self.mean
        root = np.hypot(np.hypot(self.root, other.root), step * np.sqrt(self.mass * share))
        return Moments(self.count + other.count, mass, self.mean + step * share, root)

    @property
    def deviation(self) -> Floats:
        """With divisor n - 1. Weights stand for repeats, unless they sum to less than n."""
        count = np.maximum(self.mass, self.count)
        divisor = self.mass * np.maximum(count - 1, 1) / np.maximum(count, 1)
        return self.root / np.sqrt(np.where(divisor > 0, divisor, 1))


def moments(rows: Rows, rewrite: Rewrite = unchanged, whole_rows: bool = True) -> Moments:
    """After `rewrite`. With `whole_rows`, a missing value rules out its row, not just itself."""
    return reduce(Moments.__add__, rows.spans.per_block(_span_moments, rewrite, whole_rows))


def _span_moments(span: Span, rewrite: Rewrite, whole_rows: bool) -> list[Moments]:
    def of_chunk(part: slice) -> Moments:
        columns = np.array(rewrite(span.read(part), span.first + part.start).T, order="C")
        gaps = np.isnan(columns)
        is_missing = gaps.any(axis=0, keepdims=True) if whole_rows else gaps
        weights = span.weighted(np.where(is_missing, 0.0, 1.0), part)
        count = np.broadcast_to(np.count_nonzero(weights, axis=1), len(columns))
        mass = np.broadcast_to(weights.sum(axis=1), len(columns))
        # Measured from one of its own values, a constant column has no deviation at all.
        pivot = np.where(mass > 0, columns[np.arange(len(columns)), weights.argmax(axis=1)], 0)
        columns -= pivot[:, None]
        if not weights.all():
            np.copyto(columns, 0, where=weights == 0)
        unit = np.maximum(np.maximum(columns.max(axis=1), -columns.min(axis=1)), 1e-300)
        columns /= unit[:, None]
        offset = np.vecdot(columns, weights) / np.where(mass > 0, mass, 1)
        columns -= offset[:, None]
        root = np.sqrt(np.vecdot(np.square(columns, out=columns), weights)) * unit
        return Moments(count, mass, pivot + offset * unit, root)

    return span.block_sums(of_chunk, span.p)


def distinct_rows(rows: Rows, enough: int, decimals: int | None = None) -> int:
    """How many different rows carry weight. Counting stops once there are `enough`."""
    return len(set().union(*rows.spans.map(_distinct_in_span, enough, decimals)))


def _distinct_in_span(span: Span, enough: int, decimals: int | None) -> set[bytes]:
    n, p = span.n, span.p
    seen: set[bytes] = set()

    def is_enough_with(part: slice) -> bool:
        X = span.read(part) if span.weights is None else span.read(part)[span.weights[part] > 0]
        # Adding zero turns -0.0 into 0.0.
        X = (X if decimals is None else X.round(decimals)) + 0.0
        seen.update(X.view(f"V{8 * p}").ravel().tolist())
        return len(seen) >= enough

    # A thin sample nearly always settles it, even on sorted rows.
    if not is_enough_with(slice(0, n, max(1, n // (4 * enough)))):
        any(is_enough_with(part) for part in span.chunks(p))
    return seen
