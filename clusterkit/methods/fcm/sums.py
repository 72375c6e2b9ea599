"""One span's share of an FCM iteration. U is never held: a pass turns it straight into sums."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterkit.data import products
from clusterkit.data.random_stream import RandomStream
from clusterkit.data.rows.spans import Span
from clusterkit.methods.fcm.memberships import Prototypes
from clusterkit.methods.fcm.updates import powered, powered_memberships
from clusterkit.support.arrays import Floats

MOST_KEPT_CELLS = 1 << 22


@dataclass
class RandomMemberships:
    """MATLAB's start. Each span draws its own part again from a bookmark in the stream."""

    clusters: int
    bookmarks: dict[int, Any]  # by the span's first row


type Start = Prototypes | RandomMemberships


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


class SpanSums:
    is_stateless = True
    targets: type[products.Targets] = products.Targets

    def __init__(self, span: Span, origin: Floats, clusters: int) -> None:
        self.span, self.origin = span, origin
        self._width = max(clusters, span.p // 2)
        self._lifted: dict[int, Floats] = {}

    def lifted(self, part: slice) -> Floats:
        """Kept from pass to pass, unless the data is large and only here for want of kernels."""
        if self.span.n * self.span.p > MOST_KEPT_CELLS:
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
            pulled = gaps * row
            first.append(pulled.sum(axis=1))
            second.append(pulled @ gaps.T if outer else np.vdot(pulled, gaps))
        return np.array(first), np.array(second), None

    def has_moved(self, old: Prototypes, new: Prototypes, exponent: float, by: float) -> bool:
        """Whether any membership differs by this much. The first one found ends the search."""
        return any(
            np.abs(old.memberships(X, exponent) - new.memberships(X, exponent)).max() >= by
            for X in (self.span.read(part) for part in self.span.chunks(self._width))
        )
