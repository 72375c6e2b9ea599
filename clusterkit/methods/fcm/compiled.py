"""`SpanSums`'s sums from `kernels.py`, for large data.

They round differently, so the data's shape alone decides which class is used.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterkit import native
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import Span
from clusterkit.methods.fcm.passes import RandomMemberships, SpanSums
from clusterkit.methods.fcm.updates import affinity_power
from clusterkit.native.signatures import ABREAST, Cube, Longs, Matrix, Out, Vector, steps_a_call
from clusterkit.support.arrays import Floats, aligned_zeros, cuts, round_up

FUZZY = "clusterkit.methods.fcm.kernels"
_NO_DRAWS = np.empty((0, 0))
STRIP = 16  # tiles that FCM keeps in cache


def quickest_sums(span: Span, origin: Floats, clusters: int) -> SpanSums:
    """Each span asks for itself, since a Dask worker may lack what its client has."""
    if kernels := native.load(FUZZY):
        return CompiledSpanSums(span, origin, clusters, kernels)
    return SpanSums(span, origin, clusters)


class CompiledSpanSums(SpanSums):
    def __init__(self, span: Span, origin: Floats, clusters: int, kernels: native.Kernels) -> None:
        super().__init__(span, origin, clusters)
        self.kernels = kernels
        self._room = room_for(np.zeros((clusters, span.p)), kernels.doubles)

    def _calls(self, block: slice, points: int) -> Iterator[slice]:
        """A block in parts of whole strips, which leave its sums as they are."""
        rows = steps_a_call(points * (2 * self.span.p + 32))
        step = round_up(rows, STRIP * self.kernels.doubles)
        for part in cuts(block.stop - block.start, step):
            yield slice(block.start + part.start, block.start + part.stop)

    def random_sums(self, source: RandomMemberships, exponent: float) -> list[Floats]:
        stream = RandomStream.resumed(source.bookmarks[self.span.first])
        return self._sums(np.tile(self.origin, (source.clusters, 1)), exponent, stream)

    def centre_sums(self, centres: Floats, exponent: float) -> list[Floats]:
        return self._sums(centres, exponent, None)

    def _sums(self, centres: Floats, exponent: float, stream: RandomStream | None) -> list[Floats]:
        span, (c, p), kernels = self.span, centres.shape, self.kernels
        padded, scratch = self._room
        padded[:c] = centres - self.origin
        lanes = aligned_zeros(round_up(c, 2), *scratch.tiles.shape[1:], dtype=np.float64)
        powers = exponent, exponent - 1 if stream else affinity_power(exponent)

        def of_block(block: slice) -> Floats:
            lanes.fill(0)
            scratch.spreads.fill(0)
            for part in span.chunks(c, block) if stream else self._calls(block, c):
                rows = span.read(part), span.weights_of(part), self.origin
                draws = stream.rand(c, part.stop - part.start).T if stream else _NO_DRAWS
                kernels.weighted_sums(*rows, padded, scratch, draws, *powers, lanes)
            sums = np.empty((c, p + 2))
            np.einsum("ijk->ij", lanes[:c, : p + 1], out=sums[:, :-1])
            np.einsum("ik->i", scratch.spreads[:c], out=sums[:, -1])
            return sums

        return list(map(of_block, span.blocks()))

    def try_seeds(self, seeds: Floats, nearest: Floats, keep: bool) -> list[Floats]:
        span, (lines, each, p), kernels = self.span, seeds.shape, self.kernels
        padded, scratch = room_for(seeds.reshape(-1, p), kernels.doubles)

        def of_block(block: slice) -> Floats:
            scratch.spreads.fill(0)
            for part in self._calls(block, lines * each):
                rows = span.read(part), span.weights_of(part), np.zeros(p)
                kernels.try_seeds(*rows, padded, scratch, nearest, part.start, each, keep)
            return np.asarray(scratch.spreads[: lines * each].sum(axis=1).reshape(lines, each))

        return list(map(of_block, span.blocks()))


class Strip(NamedTuple):
    """The kernels' scratch space."""

    tiles: Out[Cube]  # (STRIP, p + 1 made even, DOUBLES); column p holds ones
    # (STRIP, points padded + 1, DOUBLES) squared distances, then weights. The odd line keeps the
    # tiles' tables from competing for the same cache sets.
    tables: Out[Cube]
    ratios: Out[Cube]  # (STRIP, points, DOUBLES)
    affinities: Out[Cube]  # (STRIP, points, DOUBLES)
    factors: Out[Cube]  # (STRIP, 1, DOUBLES)
    zeros: Vector  # (points,)
    spreads: Out[Matrix]  # (points padded, DOUBLES)
    weights: Out[Vector]  # (STRIP * DOUBLES,) of the rows; 0 past the end of the data
    places: Out[Longs]  # row numbers for a strip and one more tile


def room_for(points: Floats, width: int) -> tuple[Floats, Strip]:
    """The points padded for the kernels, and their scratch space."""
    count, p = points.shape
    padded = np.zeros((round_up(count, ABREAST), p))
    padded[:count] = points
    zeros = partial(aligned_zeros, dtype=np.float64)
    scratch = Strip(
        zeros(STRIP, round_up(p + 1, 2), width),
        zeros(STRIP, len(padded) + 1, width),
        zeros(STRIP, count, width),
        zeros(STRIP, count, width),
        zeros(STRIP, 1, width),
        np.zeros(count),
        zeros(len(padded), width),
        zeros(STRIP * width),
        np.empty((STRIP + 1) * width, np.int64),
    )
    scratch.tiles[:, p] = 1
    return padded, scratch
