"""The columns of a table that were not clustered, summed up by cluster in one more pass."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from clusterkit.evaluate.cluster_sums import ClusterSums, Ruler
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, read_ahead
from clusterkit.io.byte_source import changed
from clusterkit.io.census import Census, Scan, scan
from clusterkit.io.choice import Choice
from clusterkit.io.guess import roles
from clusterkit.io.requests import ColumnRequest
from clusterkit.io.table import Table
from clusterkit.support.arrays import Floats, Ints, sums_by

MOST_LEVELS = 200
_HAVE_LEVELS = ("text", "true/false", "categories", roles.IDENTIFIER)
# One block of a column: its distinct cells, and each row's place among them.
type _Encoded = tuple[list[str], Ints]


@dataclass
class Unclustered:
    IDX: Ints
    weights: Floats | None
    k: int
    numbers: list[str] = field(default_factory=list)
    sums: ClusterSums | None = None  # of `numbers`
    levels: dict[str, dict[str, Floats]] = field(default_factory=dict)  # masses, by cluster
    omitted: dict[str, str] = field(default_factory=dict)  # name and reason

    def read(self, table: Table, names: Collection[str]) -> None:
        wanted = [column for column, name in enumerate(table.names) if name in names]
        reasons, numbers, texts = _reasons(table, wanted), [], []
        for column in wanted:
            why = reasons.get(table.names[column], "empty")
            if why == "empty":  # so far
                numbers.append(column)
            elif why.startswith(_HAVE_LEVELS):
                texts.append(column)
            else:
                self.omitted[table.names[column]] = why
        if not (numbers or texts):
            return
        census = self._pass(table, numbers, texts)
        self.numbers = [table.names[column] for column in numbers]
        # A column such as 0, 1, 2, 3+ has no mean, but it has levels.
        if mixed := [column for column in numbers if census.stray(column)]:
            self._pass(table, [], mixed)
        for column in numbers:
            if census.why_not_numeric(column) == "empty":
                self.omitted[table.names[column]] = "empty"

    def _pass(self, table: Table, numbers: list[int], texts: list[int]) -> Census:
        census, first = Census(len(table.names), ()), 0
        most = min(MOST_LEVELS, max(2, len(self.IDX) // 2))
        found = {c: defaultdict[str, Floats](partial(np.zeros, self.k)) for c in texts}

        def read(make: Callable[[], Block]) -> tuple[int, Scan | None, dict[int, _Encoded]]:
            block = make()
            if not block.rows:
                return 0, None, {}
            scanned = scan(block, table.reader, numbers, census.awkward) if numbers else None
            return block.rows, scanned, {c: _encoded(block, c) for c in texts if c in found}

        for count, scanned, encoded in read_ahead(read, table.blocks()):
            rows, first = slice(first, first + count), first + count
            if first > len(self.IDX):
                break
            IDX, weights = self.IDX[rows], None if self.weights is None else self.weights[rows]
            if scanned:
                census.add(scanned)
                self._add_numbers(scanned.values.take(numbers, axis=1), IDX, weights)
            for column in encoded.keys() & found.keys():
                self._add_levels(found[column], encoded[column], IDX, weights)
                if not 0 < len(found[column]) <= most:
                    del found[column]
                    self.omitted[table.names[column]] = "too many levels"
        if first != len(self.IDX):
            raise changed(table.name)
        self.levels |= {table.names[column]: dict(masses) for column, masses in found.items()}
        return census

    def _add_numbers(self, X: Floats, IDX: Ints, weights: Floats | None) -> None:
        ruler = self.sums.ruler if self.sums else Ruler.around(X)
        sums = ClusterSums.of(X, IDX, weights, self.k, ruler)
        self.sums = self.sums + sums if self.sums else sums

    def _add_levels(
        self, masses: dict[str, Floats], encoded: _Encoded, IDX: Ints, weights: Floats | None
    ) -> None:
        (levels, codes), width = encoded, self.k + 1
        if not levels:
            masses.clear()
            return
        counted = np.ones(len(IDX)) if weights is None else weights
        table = sums_by(codes * width + IDX, counted, len(levels) * width).reshape(-1, width)
        for level, line in zip(levels, table, strict=True):
            masses[level] += line[1:]


def _reasons(table: Table, wanted: list[int]) -> dict[str, str]:
    """Why a fit with no options would leave each column out, going by the first block."""
    choice = Choice(
        ColumnRequest(), table.name, table.names, table.labels, table.unusable, table.is_text
    )
    if block := table.first_block():
        choice.census.add(scan(block, table.reader, sorted({*wanted} & {*choice.to_read}), ()))
    return dict(choice.left_out())


def _encoded(block: Block, column: int) -> _Encoded:
    """With no cells at all if there are far too many."""
    levels, codes = arrow.distinct(arrow.trim(block.text(column)))
    return arrow.to_strings(levels) if len(levels) <= MOST_LEVELS else [], codes
