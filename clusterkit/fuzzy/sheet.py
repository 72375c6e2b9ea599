"""One span's share of an FCM iteration. U is never held: a pass turns it straight into sums."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from clusterkit import products
from clusterkit.arrays import Floats, cuts
from clusterkit.fuzzy.memberships import Prototypes, pulls, ratios
from clusterkit.rows.base import Span
from clusterkit.stream import Stream

Summary = TypeVar("Summary")
CELLS = 1 << 16


@dataclass
class RandomMemberships:
    """MATLAB's start. Each span draws its own part again from a bookmark in the stream."""

    clusters: int
    bookmarks: dict[int, Any]  # by the span's first row


Source = Prototypes | RandomMemberships


@dataclass
class Moments:
    """Sums weighted by U^m, about some centres. Cluster j's are in units of exp(log_scale[j])."""

    log_scale: Floats  # (c,)
    mass: Floats  # (c,)
    first: Floats  # (c, p)
    second: Floats  # (c,) squared distances, or (c, p, p) outer products
    shares: Floats | float = 0.0  # (c,) sums of U itself
    log_terms: float = 0.0  # sum over rows of the log of each one's term in the objective

    def __add__(self, other: "Moments") -> "Moments":
        scale = np.maximum(self.log_scale, other.log_scale)
        ours, theirs = np.exp(self.log_scale - scale), np.exp(other.log_scale - scale)

        def merged(a: Floats, b: Floats) -> Floats:
            return np.asarray((a.T * ours + b.T * theirs).T)

        return Moments(
            scale,
            merged(self.mass, other.mass),
            merged(self.first, other.first),
            merged(self.second, other.second),
            self.shares + other.shares,
            self.log_terms + other.log_terms,
        )


class Sheet:
    is_stateless = True

    def __init__(self, span: Span, origin: Floats, clusters: int) -> None:
        self.span, self.origin = span, origin
        n, p = span.X.shape
        step = max(64, min(CELLS // clusters, 2 * CELLS // (p + 2)))
        store = span.workspace.empty((n * (p + 2),))
        self._blocks: list[list[tuple[slice, Floats]]] = []
        for block in span.blocks():
            # Equal pieces, so that no block ends in a scrap.
            size = block.stop - block.start
            pieces = cuts(size, -(-size // -(-size // step)))
            parts = [slice(block.start + piece.start, block.start + piece.stop) for piece in pieces]
            cells = [store[part.start * (p + 2) : part.stop * (p + 2)] for part in parts]
            self._blocks.append(
                [
                    (part, products.lift(span.X[part], origin, room.reshape(p + 2, -1)))
                    for part, room in zip(parts, cells, strict=True)
                ]
            )
        self._tables = np.empty((3, clusters * min(step, n)))

    def per_block(self, of_chunk: Callable[[slice, Floats], Summary]) -> list[Summary]:
        """`of_chunk(rows, lifted rows)`, added up within each block."""
        return [reduce(_add, (of_chunk(*chunk) for chunk in block)) for block in self._blocks]

    def _drawer(self, source: RandomMemberships) -> Callable[[int], Floats]:
        stream = Stream.resumed(source.bookmarks[self.span.first])

        def next_rows(count: int) -> Floats:
            table = np.ascontiguousarray(stream.rand(source.clusters, count))
            return np.divide(table, table.sum(axis=0), out=table)

        return next_rows

    def quick_sums(self, source: Source, exponent: float) -> list[Floats]:
        """Per block, (c, p + 2): the sums of the lifted rows, weighted by U^m.

        From Euclidean prototypes, the last column is about their centres, not the origin.
        """
        if isinstance(source, RandomMemberships):
            draw = self._drawer(source)
            return self.per_block(
                lambda part, lifted: (
                    self.span.weighted(draw(lifted.shape[1]) ** exponent, part) @ lifted.T
                )
            )
        targets, c = products.Targets(source.centres, self.origin), len(source.centres)

        def of_chunk(part: slice, lifted: Floats) -> Floats:
            first, second, third = self._tables[:, : c * lifted.shape[1]].reshape(3, c, -1)
            squared, least = targets.squared(self.span.X[part], lifted, first)
            ratio = ratios(squared, least, second)
            pull = pulls(ratio, exponent, third)
            # U^m = pull^m / sum^m, and pull^m = pull * ratio, which saves a second power.
            total = pull.sum(axis=0)
            factors = 1 / (total * total) if exponent == 2 else np.exp(-exponent * np.log(total))
            weights = np.multiply(pull, ratio, out=ratio)
            weights *= self.span.weighted(factors, part)
            sums = weights @ lifted.T
            sums[:, -1] = np.vecdot(weights, squared)
            return sums

        return self.per_block(of_chunk)

    def careful_moments(
        self, source: Source, exponent: float, about: Floats, outer: bool
    ) -> list[Moments]:
        """Per block, moments from plain differences, with the weights taken through logs."""
        draw = self._drawer(source) if isinstance(source, RandomMemberships) else None

        def of_chunk(part: slice, lifted: Floats) -> Moments:
            X = self.span.X[part]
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
            columns = np.ascontiguousarray(X.T)
            first, second = [], []
            for centre, row in zip(about, weights, strict=True):
                gaps = columns - centre[:, None]
                pulled = gaps * row
                first.append(pulled.sum(axis=1))
                second.append(pulled @ gaps.T if outer else np.vdot(pulled, gaps))
            mass = weights.sum(axis=1)
            return Moments(scale, mass, np.array(first), np.array(second), shares, log_terms)

        return self.per_block(of_chunk)

    def has_moved(self, old: Prototypes, new: Prototypes, exponent: float, by: float) -> bool:
        """Whether any membership differs by this much. The first one found ends the search."""
        return any(
            np.abs(old.memberships(X, exponent) - new.memberships(X, exponent)).max() >= by
            for X in (self.span.X[part] for block in self._blocks for part, _ in block)
        )

    def nearest_sums(self, centres: Floats) -> list[Floats]:
        """Per block, (c, p + 2): sums of the rows nearest each centre, about that centre, then
        their weight and their squared distances."""
        targets, c = products.Targets(centres, self.origin), len(centres)

        def of_chunk(part: slice, lifted: Floats) -> Floats:
            X = self.span.X[part]
            squared, least = targets.squared(X, lifted)
            owners = squared.argmin(axis=0)
            members = self.span.weighted((owners == np.arange(c)[:, None]).astype(float), part)
            gaps = X - centres.take(owners, axis=0)
            return np.column_stack([members @ gaps, members.sum(axis=1), members @ least])

        return self.per_block(of_chunk)


def _add(first: Any, second: Any) -> Any:
    return first + second
