"""The columns of a table that were not clustered, summed up by cluster in one more pass."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from clusterkit.data.statistics import down
from clusterkit.evaluate.profile import MANY_LEVELS, ClusterSums, Figures, Profile, Ruler
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, read_ahead
from clusterkit.io.byte_source import changed
from clusterkit.io.choice import Choice, ColumnStats, Scan, scan
from clusterkit.io.columns import EMPTY, IDENTIFIER, has_levels
from clusterkit.io.table import Table
from clusterkit.options import WEIGHTS, ColumnRequest
from clusterkit.support.arrays import Floats, Ints, sums_by

MOST_LEVELS = 200
# One block of a column: its distinct cells, and each row's place among them.
type _Encoded = tuple[list[str], Ints]
type _Group = tuple[list[int], Floats | None]  # columns of numbers, and the weights for them


@dataclass
class Unclustered:
    """All that the table holds. `Disclosure` decides what of it is shown."""

    IDX: Ints
    weights: Floats | None
    clustered: Profile
    numbers: dict[str, Profile] = field(default_factory=dict)
    rows: dict[str, dict[str, float]] = field(default_factory=dict)  # at each level, in order
    identifiers: list[str] = field(default_factory=list)
    omitted: dict[str, str] = field(default_factory=dict)  # name and reason

    def __post_init__(self) -> None:
        self._k = len(self.clustered.sizes)
        self._masses: dict[str, Floats] = {}  # (k, levels)
        self._sums: dict[int, ClusterSums] = {}  # by a group's first column
        self._ends: dict[int, Floats] = {}
        # Kish's effective number of rows, for each unit of a cluster's mass.
        self._rows_a_mass = np.ones(self._k)
        if self.weights is not None:
            weights = self.weights / self.weights.max()
            masses, squares = (sums_by(self.IDX, w, self._k + 1)[1:] for w in (weights, weights**2))
            self._rows_a_mass = masses / squares.clip(1e-300) / self.weights.max()

    def read(self, table: Table, left_out: Mapping[str, str]) -> None:
        wanted = [column for column, name in enumerate(table.names) if name in left_out]
        reasons, numbers, texts = _reasons(table, wanted), [], []
        for column in wanted:
            why = reasons.get(table.names[column], EMPTY)
            if why == EMPTY:  # so far
                numbers.append(column)
            elif has_levels(why) or why == IDENTIFIER:
                texts.append(column)
            else:
                self.omitted[table.names[column]] = why
        self.identifiers = [name for name, why in reasons.items() if why == IDENTIFIER]
        if not (numbers or texts):
            return
        # The weights are not weighted by themselves.
        own = [column for column in numbers if left_out[table.names[column]] == WEIGHTS]
        groups = [([c for c in numbers if c not in own], self.weights), (own, None)]
        groups = [group for group in groups if group[0]]
        stats = self._pass(table, groups, texts)
        # A column such as 0, 1, 2, 3+ has no mean, but it has levels.
        if mixed := [column for column in numbers if stats.stray(column)]:
            self._pass(table, [], mixed)
        for columns, weights in groups:
            sums, ends = self._sums[columns[0]], self._ends[columns[0]]
            counts, figures = (
                sums.masses.T * (1 if weights is None else self._rows_a_mass),
                sums.figures(),
            )
            for at, column in enumerate(columns):
                name = table.names[column]
                if stats.why_not_numeric(column) == EMPTY:
                    self.omitted[name] = EMPTY
                elif column not in mixed:
                    own_figures = cast(Figures, tuple(each[at, None] for each in figures))
                    lines = self.clustered.beside(name, (), own_figures, ends[:, at], counts[at])
                    self.numbers[name] = lines

    def level_lines(self, name: str, labels: list[str]) -> Profile:
        """`labels` stand for the column's levels."""
        masses = self._masses[name]
        figures, counts = ClusterSums.of_levels(masses).figures(), masses.sum(axis=1)
        return self.clustered.beside(
            name, labels, figures, np.arange(2.0), counts * self._rows_a_mass
        )

    def _pass(self, table: Table, groups: list[_Group], texts: list[int]) -> ColumnStats:
        stats, first = ColumnStats(len(table.names), ()), 0
        most = min(MOST_LEVELS, max(2, len(self.IDX) // 2))
        numbers = sorted(column for columns, _ in groups for column in columns)
        # For each level, its rows and then its mass in each cluster.
        found = {c: defaultdict[str, Floats](partial(np.zeros, 1 + self._k)) for c in texts}

        def read(make: Callable[[], Block]) -> tuple[int, Scan | None, dict[int, _Encoded]]:
            block = make()
            if not block.rows:
                return 0, None, {}
            scanned = scan(block, table.reader, numbers, stats.awkward) if numbers else None
            return block.rows, scanned, {c: _encoded(block, c) for c in texts if c in found}

        for count, scanned, encoded in read_ahead(read, table.blocks()):
            rows, first = slice(first, first + count), first + count
            if first > len(self.IDX):
                break
            if scanned:
                stats.add(scanned)
                for columns, weights in groups:
                    self._add_numbers(
                        columns[0], scanned.values.take(columns, axis=1), rows, weights
                    )
            for column in encoded.keys() & found.keys():
                self._add_levels(found[column], encoded[column], rows)
                if not 0 < len(found[column]) <= most:
                    del found[column]
                    self.omitted[table.names[column]] = MANY_LEVELS
        if first != len(self.IDX):
            raise changed(table.name)
        for column, tallies in found.items():
            name, levels = table.names[column], sorted(tallies)
            self.rows[name] = {level: tallies[level][0] for level in levels}
            self._masses[name] = np.column_stack([tallies[level][1:] for level in levels])
        return stats

    def _add_numbers(self, group: int, X: Floats, rows: slice, weights: Floats | None) -> None:
        so_far = self._sums.get(group)
        ruler, weights = so_far.ruler if so_far else Ruler.around(X), _part(weights, rows)
        sums = ClusterSums.of(X, self.IDX[rows], weights, self._k, ruler)
        self._sums[group] = so_far + sums if so_far else sums
        low, high = self._ends.get(group, np.full((2, 1), np.nan))
        self._ends[group] = np.stack(
            [np.fmin(low, down(np.fmin, X)), np.fmax(high, down(np.fmax, X))]
        )

    def _add_levels(self, tallies: dict[str, Floats], encoded: _Encoded, rows: slice) -> None:
        (levels, codes), width, IDX = encoded, self._k + 1, self.IDX[rows]
        if not levels:
            tallies.clear()
            return
        cells, size = codes * width + IDX, len(levels) * width
        counts = np.bincount(cells, minlength=size).reshape(-1, width)
        masses = counts if self.weights is None else sums_by(cells, self.weights[rows], size)
        table = np.column_stack([counts[:, 1:].sum(axis=1), masses.reshape(-1, width)[:, 1:]])
        for level, line in zip(levels, table, strict=True):
            tallies[level] += line


def _part(weights: Floats | None, rows: slice) -> Floats | None:
    return None if weights is None else weights[rows]


def _reasons(table: Table, wanted: list[int]) -> dict[str, str]:
    """Why a fit with no options would leave each column out, going by the first block."""
    choice = Choice(
        ColumnRequest(), table.name, table.names, table.labels, table.unusable, table.is_text
    )
    if block := table.first_block():
        choice.stats.add(scan(block, table.reader, sorted({*wanted} & {*choice.to_read}), ()))
    return dict(choice.left_out())


def _encoded(block: Block, column: int) -> _Encoded:
    """With no cells at all if there are far too many."""
    levels, codes = arrow.distinct(arrow.trim(block.text(column)))
    return arrow.to_strings(levels) if len(levels) <= MOST_LEVELS else [], codes
