"""A pass over all the rows. U is never held: each span turns it straight into weighted sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import methodcaller
from typing import Any

import numpy as np

from clusterkit import native
from clusterkit.data import products
from clusterkit.data.dataset import Dataset
from clusterkit.data.products import GapTargets, middle
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows import Span
from clusterkit.events import Listener, Preview
from clusterkit.methods.fcm.updates import Prototypes, powered, powered_memberships
from clusterkit.support.arrays import Floats

# From this size, the kernels save a typical fit several times what it takes to load them.
COMPILED_FROM = 5_000_000
# The quick pass is done again carefully if its weights near underflow, or if a cluster lies so far
# from the origin that its centre would cancel.
_LEAST_MASS = 1e-200
_FAR_SQUARED = 1e14
_MOST_KEPT_CELLS = 1 << 22


@dataclass
class WeightedSums:
    """Sums weighted by U^m, about some centres. Cluster j's are in units of exp(log_scale[j])."""

    log_scale: Floats  # (c,)
    mass: Floats  # (c,)
    first: Floats  # (c, p)
    second: Floats  # (c,) squared distances, or (c, p, p) outer products
    shares: Floats | float = 0.0  # (c,) sums of U itself
    log_terms: float = 0.0  # sum over rows of the log of each one's term in the objective
    cell_mass: Floats | None = None  # (c, p) for rows with gaps: the mass of each column's cells

    @property
    def divisors(self) -> Floats:
        """Of `first`. Where a cluster has no cell, its centre stays as it is."""
        if self.cell_mass is None:
            return self.mass[:, None]
        return np.where(self.cell_mass > 1e-250, self.cell_mass, np.inf)

    def __add__(self, other: WeightedSums) -> WeightedSums:
        scale = np.maximum(self.log_scale, other.log_scale)
        ours, theirs = np.exp(self.log_scale - scale), np.exp(other.log_scale - scale)

        def merged(a: Floats, b: Floats) -> Floats:
            return np.asarray((a.T * ours + b.T * theirs).T)

        return WeightedSums(
            scale,
            merged(self.mass, other.mass),
            merged(self.first, other.first),
            merged(self.second, other.second),
            self.shares + other.shares,
            self.log_terms + other.log_terms,
            None
            if self.cell_mass is None or other.cell_mass is None
            else merged(self.cell_mass, other.cell_mass),
        )


@dataclass
class RandomMemberships:
    """MATLAB's start. Each span draws its own part again from a bookmark in the stream."""

    clusters: int
    bookmarks: dict[int, Any]  # by the span's first row


type Start = Prototypes | RandomMemberships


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
        make: Callable[..., SpanSums] = GapSums if has_gaps else SpanSums
        if is_large:
            from clusterkit.methods.fcm.compiled import FUZZY, quickest_sums

            native.load(FUZZY, listen=listen)  # here, so that the caller hears of any compiling
            make = quickest_sums
        self.spans = data.rows.as_doubles().spans.spawn(make, self.origin, clusters)

    def at(self, centres: Floats) -> Prototypes:
        return Prototypes(centres, distance=self.data.distance)

    @cached_property
    def _expanded(self) -> Passes:
        """Equal rows get different random memberships, so the first pass must see them all."""
        return Passes(self.data.expanded(), self.clusters, self._listen)

    def random_start(self, stream: RandomStream) -> RandomMemberships:
        if self.data.repeats is not None:
            return self._expanded.random_start(stream)
        bookmarks = {}
        for first, count in self.data.rows.spans.map(_first_and_count):
            bookmarks[first] = stream.position()
            stream.skip(count * self.clusters)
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


class SpanSums:
    """One span's share of a pass."""

    is_stateless = True
    targets: type[products.Targets] = products.Targets

    def __init__(self, span: Span, origin: Floats, clusters: int) -> None:
        self.span, self.origin = span, origin
        self._width = max(clusters, span.p // 2)
        self._lifted: dict[int, Floats] = {}

    def lifted(self, part: slice) -> Floats:
        """Kept from pass to pass, unless the data is large and only here for want of kernels."""
        if self.span.n * self.span.p > _MOST_KEPT_CELLS:
            return self.targets.lift(self.span.read(part), self.origin)
        if part.start not in self._lifted:
            self._lifted[part.start] = self.targets.lift(self.span.read(part), self.origin)
        return self._lifted[part.start]

    def _drawer(self, source: RandomMemberships) -> Callable[[int], Floats]:
        stream = RandomStream.resumed(source.bookmarks[self.span.first])

        def next_rows(count: int) -> Floats:
            table = np.ascontiguousarray(stream.rand(source.clusters, count))
            table /= table.sum(axis=0)
            return table

        return next_rows

    def random_sums(self, source: RandomMemberships, exponent: float) -> list[Floats]:
        """As `centre_sums`, but the squared distances are to the origin."""
        draw = self._drawer(source)

        def of_chunk(part: slice) -> Floats:
            weights = self.span.weighted(powered(draw(part.stop - part.start), exponent), part)
            return np.asarray(weights @ self.targets.lift(self.span.read(part), self.origin).T)

        return self.span.block_sums(of_chunk, self._width)

    def centre_sums(self, centres: Floats, exponent: float) -> list[Floats]:
        """Per block, (c, p + 2) sums weighted by U^m: of the rows less the origin, of 1, and of
        the squared distances to the centres."""
        targets = self.targets(centres, self.origin)

        def of_chunk(part: slice) -> Floats:
            lifted = self.lifted(part)
            squared, least = targets.squared(self.span.read(part), lifted)
            weights, factors = powered_memberships(squared, least, exponent)
            weights *= self.span.weighted(factors, part)
            sums = weights @ lifted.T
            sums[:, -1] = np.vecdot(weights, squared)
            return sums

        return self.span.block_sums(of_chunk, self._width)

    def try_seeds(self, seeds: Floats, nearest: Floats, keep: bool) -> list[Floats]:
        """Per block, the total that each of `seeds` (lines, each, p) would leave of its line of
        `nearest`. With `keep`, there is one seed to a line, and `nearest` is lowered."""
        targets = self.targets(seeds.reshape(-1, seeds.shape[2]), self.origin)

        def of_chunk(part: slice) -> Floats:
            table = targets.squared(self.span.read(part), self.lifted(part))[0]
            left = np.minimum(table.reshape(*seeds.shape[:2], -1), nearest[:, None, part])
            if keep:
                nearest[:, part] = left[:, 0]
            return np.asarray(self.span.weighted(left, part).sum(axis=2))

        return self.span.block_sums(of_chunk, self._width)

    def careful_moments(
        self, source: Start, exponent: float, about: Floats, outer: bool
    ) -> list[WeightedSums]:
        """Per block, moments from plain differences, with the weights taken through logs."""
        draw = self._drawer(source) if isinstance(source, RandomMemberships) else None

        def of_chunk(part: slice) -> WeightedSums:
            X = self.span.read(part)
            counts = self.span.weighted(np.ones(len(X)), part)
            with np.errstate(divide="ignore", invalid="ignore"):
                if isinstance(source, Prototypes):
                    logs, terms = source.log_memberships(X, exponent)
                elif draw:
                    logs, terms = np.log(draw(len(X))), np.zeros(len(X))
                shares, log_terms = np.exp(logs) @ counts, float(terms @ counts)
                logs = exponent * logs + np.log(counts)
            scale = np.maximum(logs.max(axis=1), -1e300)
            weights = np.exp(logs - scale[:, None])
            first, second, cell_mass = self._moments(X, weights, about, outer)
            mass = weights.sum(axis=1)
            return WeightedSums(scale, mass, first, second, shares, log_terms, cell_mass)

        return self.span.block_sums(of_chunk, self._width)

    def _moments(
        self, X: Floats, weights: Floats, about: Floats, outer: bool
    ) -> tuple[Floats, Floats, Floats | None]:
        """`first`, `second` and `cell_mass`."""
        columns = np.ascontiguousarray(X.T)
        first, second = [], []
        for centre, row in zip(about, weights, strict=True):
            gaps = columns - centre[:, None]
            weighted = gaps * row
            first.append(weighted.sum(axis=1))
            second.append(weighted @ gaps.T if outer else np.vdot(weighted, gaps))
        return np.array(first), np.array(second), None

    def has_moved(self, old: Prototypes, new: Prototypes, exponent: float, by: float) -> bool:
        """Whether any membership differs by this much. The first one found ends the search."""
        return any(
            np.abs(old.memberships(X, exponent) - new.memberships(X, exponent)).max() >= by
            for X in (self.span.read(part) for part in self.span.chunks(self._width))
        )


class GapSums(SpanSums):
    """For rows with gaps, in which each column has a mass of its own."""

    targets = GapTargets

    def _moments(
        self, X: Floats, weights: Floats, about: Floats, outer: bool
    ) -> tuple[Floats, Floats, Floats | None]:
        is_seen = ~np.isnan(X)
        first, second = np.empty(about.shape), np.empty(len(about))
        for j, (centre, row) in enumerate(zip(about, weights, strict=True)):
            offsets = np.where(is_seen, X - centre, 0)
            first[j], second[j] = row @ offsets, row @ np.vecdot(offsets, offsets)
        return first, second, weights @ is_seen
