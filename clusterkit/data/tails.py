"""Long tails: the signed logarithm, the columns that call for it, and how far a tail may reach."""

import numpy as np

from clusterkit.data.rows.spans import Rows, Span
from clusterkit.support.arrays import Flags, Floats

_LONG_SKEW = 1.5
_LEFT_BY_LOG = 0.8
_LEAST_VALUES = 10
_OF_TYPICAL = 0.01
_TAIL_POWER = 1.6


def signed_log(X: Floats, scale: Floats) -> Floats:
    sizes = np.abs(X)
    with np.errstate(over="ignore"):
        logs = np.log1p(sizes / scale)
    if np.isinf(logs).any():
        with np.errstate(divide="ignore"):
            logs = np.where(np.isinf(logs), np.log(sizes) - np.log(scale), logs)
    return np.copysign(logs, X)


def signed_exp(X: Floats, scale: Floats) -> Floats:
    with np.errstate(over="ignore"):
        sizes = np.expm1(np.abs(X)) * scale
        if np.isinf(sizes).any():
            sizes = np.where(np.isinf(sizes), np.exp(np.abs(X) + np.log(scale)), sizes)
    return np.copysign(sizes, X)


def log_scales(rows: Rows, columns: Flags) -> Floats:
    """Where each of these columns' logarithms bends into a line, whatever its unit.

    It is the smallest size above zero or, if that is more, a hundredth of their geometric mean.
    """
    return _scales(np.array(rows.spans.per_block(_block_sizes, columns)))


def _block_sizes(span: Span, columns: Flags) -> list[Floats]:
    def of_chunk(part: slice) -> Floats:
        return _sizes(
            span.read(part)[:, columns], span.weighted(np.ones(part.stop - part.start), part)
        )

    return [_merged(np.array(list(map(of_chunk, span.chunks(span.p, b))))) for b in span.blocks()]


def _sizes(X: Floats, weights: Floats) -> Floats:
    """Three lines: the least size that counts, the sum of the logs, and their mass."""
    sizes = np.abs(X.T, order="C")
    counts = (sizes > 0) & (weights > 0)
    logs = np.log(sizes, out=np.zeros_like(sizes), where=counts)
    least = sizes.min(axis=1, where=counts, initial=np.inf)
    return np.stack([least, (logs * weights).sum(axis=1), (counts * weights).sum(axis=1)])


def _merged(parts: Floats) -> Floats:
    return np.vstack([parts[:, 0].min(axis=0), parts[:, 1:].sum(axis=0)])


def _scales(parts: Floats) -> Floats:
    least, logs, mass = _merged(parts)
    typical = np.exp(logs / np.where(mass > 0, mass, 1))
    return np.where(mass > 0, np.maximum(least, _OF_TYPICAL * typical), 1.0)


def has_long_tail(sample: Floats) -> Flags:
    """The columns skewed to the right in a way that the log lessens, as it does not for 0 and 1.

    The largest value is set aside, since one typo is no tail.
    """
    rest = np.where(sample < np.fmax.reduce(sample, axis=0), sample, np.nan)
    skew = _skewness(rest)
    is_long = (skew > _LONG_SKEW) & (np.count_nonzero(~np.isnan(sample), axis=0) >= _LEAST_VALUES)
    long = rest[:, is_long]
    logs = signed_log(long, _scales(_sizes(long, np.ones(len(long)))[None]))
    is_long[is_long] = np.abs(_skewness(logs)) < _LEFT_BY_LOG * skew[is_long]
    return np.asarray(is_long)


def _skewness(X: Floats) -> Floats:
    """NaN for a column that is constant or empty."""
    counts = np.count_nonzero(~np.isnan(X), axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        X = X / np.fmax.reduce(np.abs(X), axis=0)
        gaps = np.nan_to_num(X - np.nansum(X, axis=0) / counts)
        squares = gaps * gaps
        return np.asarray((squares * gaps).sum(axis=0) * counts**0.5 / squares.sum(axis=0) ** 1.5)


def ranked(ordered: Floats, share: float, below: int = 0) -> Floats:
    """Each line's value at this share of its way up. NaN, which sorts last, does not count.

    It is so many places `below` that, unless the line has too few values to spare any.
    """
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    places = (share * (counts - 1)).astype(np.intp) - below * (counts >= _LEAST_VALUES)
    return np.asarray(ordered[np.arange(len(ordered)), places])


def fence(ordered: Floats, top: Floats) -> Floats:
    """For each line of sorted values, where far ones begin.

    That is beyond `top` by the width of the rest, and the farther the longer their tail is.
    """
    bottom = ranked(ordered, 0.05)
    is_repeat = np.diff(ordered, axis=1, prepend=np.nan) == 0
    # Among distinct values, a heap of zeros does not hide the tail's shape.
    distinct = np.sort(np.where(is_repeat, np.nan, ordered), axis=1)
    with np.errstate(all="ignore"):
        reach = top - bottom
        tail = reach / (ranked(distinct, 0.75) - bottom)
        return np.asarray(top + reach * np.nan_to_num(tail, posinf=1).clip(1) ** _TAIL_POWER)
