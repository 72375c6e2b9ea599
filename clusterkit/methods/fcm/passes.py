"""A pass over all the rows: their memberships, turned straight into weighted sums."""

import math
from functools import cached_property, reduce
from operator import methodcaller

import numpy as np

from clusterkit import native
from clusterkit.data.dataset import Dataset
from clusterkit.data.products import middle
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows.spans import Span
from clusterkit.events import Listener, Preview
from clusterkit.methods.fcm.fast.compiled_sums import FUZZY, Twister, quickest_sums
from clusterkit.methods.fcm.gap_sums import GapSums
from clusterkit.methods.fcm.memberships import Prototypes
from clusterkit.methods.fcm.sums import RandomMemberships, SpanSums, Start, WeightedSums
from clusterkit.support.arrays import Floats

# From this size, the kernels save a typical fit several times what it takes to load them.
COMPILED_FROM = 5_000_000
# The quick pass is done again carefully if its weights near underflow, or if a cluster lies so far
# from the origin that its centre would cancel.
_LEAST_MASS = 1e-200
_FAR_SQUARED = 1e14


class Passes:
    """The rows of one fit, laid out for FCM."""

    def __init__(self, data: Dataset, clusters: int, listen: Listener, n: int = 0) -> None:
        """A sample takes the same way as the `n` rows that it stands for."""
        self.data, self.clusters = data, clusters
        self._listen = listen
        self.origin = middle(data.completed(data.rows.sample(0, whole=False)))
        has_gaps = data.distance.takes_gaps
        work = (n or data.rows.n) * clusters * (data.rows.p + 32)
        is_large = work > COMPILED_FROM and not has_gaps
        self._kernels = native.load(FUZZY, listen=listen) if is_large else None
        self.spans = data.rows.as_doubles().spans.spawn(
            quickest_sums if is_large else GapSums if has_gaps else SpanSums, self.origin, clusters
        )

    def at(self, centres: Floats) -> Prototypes:
        return Prototypes(centres, distance=self.data.distance)

    @cached_property
    def _expanded(self) -> Passes:
        """Equal rows get different random memberships, so the first pass must see them all."""
        return Passes(self.data.expanded(), self.clusters, self._listen)

    def random_start(self, stream: RandomStream) -> RandomMemberships:
        if self.data.repeats is not None:
            return self._expanded.random_start(stream)
        walker = Twister(stream.position(), self._kernels) if self._kernels else stream
        bookmarks = {}
        for first, count in self.data.rows.spans.map(_first_and_count):
            bookmarks[first] = walker.position()
            walker.skip(count * self.clusters)
        if walker is not stream:
            stream.go_to(walker.position())
        return RandomMemberships(self.clusters, bookmarks)

    def sums(self, source: Start, exponent: float, outer: bool) -> tuple[Floats, WeightedSums]:
        """The centres that the sums weighted by U^m are about, and those sums."""
        is_random = isinstance(source, RandomMemberships)
        if is_random and self.data.repeats is not None:
            return self._expanded.sums(source, exponent, outer)
        about = (
            source.centres
            if isinstance(source, Prototypes)
            else np.tile(self.origin, (self.clusters, 1))
        )
        if not outer and (is_random or exponent * math.log(self.clusters) < 400):
            quick = (
                methodcaller("random_sums", source, exponent)
                if is_random
                else methodcaller("centre_sums", about, exponent)
            )
            sums = reduce(np.add, self.spans.per_block(quick))
            mass, second, offsets = sums[:, -2], sums[:, -1], about - self.origin
            is_near = np.vecdot(offsets, offsets) * mass <= _FAR_SQUARED * second
            # At exponent 1 a mass of 0 is no underflow: the centre is nobody's nearest.
            if (exponent == 1 or (mass > _LEAST_MASS).all()) and is_near.all():
                p = about.shape[1]
                cells = sums[:, p:-2] if self.data.distance.takes_gaps else None
                first = sums[:, :p] - (mass[:, None] if cells is None else cells) * offsets
                scale = np.zeros(self.clusters)
                return about, WeightedSums(scale, mass, first, second, cell_mass=cells)
        return about, self.careful_sums(source, exponent, about, outer)

    def careful_sums(
        self, source: Start, exponent: float, about: Floats, outer: bool
    ) -> WeightedSums:
        if isinstance(source, RandomMemberships) and self.data.repeats is not None:
            return self._expanded.careful_sums(source, exponent, about, outer)
        parts = self.spans.per_block(SpanSums.careful_moments, source, exponent, about, outer)
        moments = reduce(WeightedSums.__add__, parts)
        # A cluster that no row belongs to at all stays where it is.
        moments.mass = np.where(moments.mass > 0, moments.mass, 1.0)
        return moments

    def preview(self, prototypes: Prototypes, exponent: float, count: int) -> Preview:
        numbers, values, working = self.data.head(count)
        distances = self.data.preparation.distances_out(prototypes.squared(working))
        U = prototypes.memberships(working, exponent)
        return Preview(numbers, values, distances.T, U.argmax(axis=0), U.T, self.data.rows.n)


def _first_and_count(span: Span) -> tuple[int, int]:
    return span.first, span.n
