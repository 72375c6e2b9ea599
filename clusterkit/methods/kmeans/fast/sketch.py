"""Sketches of wide rows whose centres span only a few directions.

A sketch is a point's coordinates along those directions, and then the length of what is left. The
distance between two sketches is never more than that between the points, and if little is left
of one of them it is hardly less. So most rows can be settled without reading them.
"""

import math

import numpy as np

from clusterkit.data.rows import Span
from clusterkit.support.arrays import Floats

_WIDTHS = (8, 16, 24, 32)
# A sketch pays if it is at most this share of a row, and leaves little of the centres' spread.
_SHARE_OF_ROW, _LEFT_OVER = 1 / 3, 0.002
_LEAST_ROWS_PER_CENTRE, _LEAST_CELLS = 30, 1 << 17


class Sketch:
    def __init__(self, span: Span, origin: Floats, axes: Floats) -> None:
        self.origin, self.axes = origin, np.ascontiguousarray(axes.T)
        # The length left over comes from a difference of squares, so it has half the digits.
        self.error = math.sqrt(8 * len(axes) * (len(origin) + 8) * 2.0**-53)
        self.rows = span.workspace.empty((span.n, len(axes) + 1))
        for part in span.chunks(len(origin)):
            self.rows[part] = self.of(span.read(part))

    def of(self, points: Floats) -> Floats:
        shifted = points - self.origin
        along = shifted @ self.axes
        left = np.vecdot(shifted, shifted) - np.vecdot(along, along)
        return np.column_stack([along, np.sqrt(np.maximum(left, 0))])


def may_pay(span: Span, k: int) -> bool:
    n, p = span.n, span.p
    is_wide = _WIDTHS[0] <= _SHARE_OF_ROW * p and _WIDTHS[0] < k
    return is_wide and n >= _LEAST_ROWS_PER_CENTRE * k and n * p >= _LEAST_CELLS


def sketch_for(span: Span, origin: Floats, anchors: Floats) -> Sketch | None:
    """Sketches along the anchors' main directions, if those would pay and fit in memory."""
    n, p, k = span.n, span.p, len(anchors)
    widths = [width for width in _WIDTHS if width <= _SHARE_OF_ROW * p]
    if np.isnan(anchors).any():
        return None
    _, lengths, axes = np.linalg.svd(anchors - origin, full_matrices=False)
    shares = (lengths / (lengths[0] or 1)) ** 2
    for width in widths:
        # With few centres any data would seem to fit, until they move.
        if k > width and shares[width - 1 :].sum() <= _LEFT_OVER * shares.sum():
            return (
                Sketch(span, origin, axes[: width - 1])
                if span.workspace.fits(8 * n * width)
                else None
            )
    return None
