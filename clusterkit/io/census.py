"""Reading the numbers of each block, and keeping count of what each column turned out to hold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa

from clusterkit.io import arrow
from clusterkit.io.blocks import Block, Cells
from clusterkit.io.guess import roles
from clusterkit.io.numerals import Column, Kind, NumberReader
from clusterkit.support.arrays import Floats

_NO_NUMBER = (Kind.MALFORMED, Kind.BOOLEAN, Kind.TEXT)
_LABEL_ROWS = 100_000
_MOST_HALVED_COLUMNS = 32


@dataclass
class Scan:
    """One block, read. `values` has every column of the table; unread ones hold NaN."""

    block: Block
    values: Floats
    inspected: list[int]  # the columns that were not all plain numbers, in order
    cells: arrow.Array = None  # theirs, row after row
    found: Column | None = None  # what those cells are
    categories: list[Cells] = field(default_factory=list)


def scan(block: Block, reader: NumberReader, columns: list[int], awkward: Collection[int]) -> Scan:
    """Read `columns` the quick way where that works, and the rest and the `awkward` thoroughly."""
    plain = [column for column in columns if column not in awkward]
    result = Scan(block, np.empty((block.rows, block.width)), [c for c in columns if c in awkward])
    result.values[:, sorted(set(range(block.width)) - set(columns))] = np.nan
    groups = [plain] if plain else []
    while groups:
        group = groups.pop()
        values = block.numbers(group, reader)
        if values is not None and len(group) == block.width:
            result.values = reader.without_codes(values)
        elif values is not None:
            result.values[:, group] = reader.without_codes(values)
        elif len(group) == 1:
            result.inspected += group
        else:
            if group is plain and len(group) > _MOST_HALVED_COLUMNS:
                odd = _not_plain(block, reader, group)
                result.inspected += odd
                group = [column for column in group if column not in odd]
            groups += filter(None, [group[: len(group) // 2], group[len(group) // 2 :]])
    if result.inspected and block.rows:
        result.inspected.sort()
        result.cells = block.cells(slice(None), result.inspected)
        result.found = reader.inspect(result.cells)
        result.values[:, result.inspected] = result.found.values.reshape(block.rows, -1)
    return result


def _not_plain(block: Block, reader: NumberReader, columns: list[int]) -> set[int]:
    """Most columns that the quick way fails on, at one look: halving takes two for each."""
    stored = zip(columns, map(block.stored, columns), strict=True)
    texts = [c for c, cells in stored if cells is None or not pa.types.is_primitive(cells.type)]
    if not texts:
        return set()
    cells = arrow.trim(block.cells(slice(None), texts))
    bare = rf"(?i)^[-+]?(\d*[{reader.decimal or '.'}]?\d*(e[-+]?\d+)?|nan|inf|infinity)$"
    is_plain = arrow.matches(cells, bare) | arrow.is_in(cells, reader.marks)
    return set(np.compress(~is_plain.reshape(-1, len(texts)).all(axis=0), texts).tolist())


@dataclass(frozen=True)
class Example:
    row: int
    place: str
    text: str


def _cell(cells: arrow.Array, at: int) -> str:
    return arrow.to_strings(cells[at : at + 1])[0].strip()


class Census:
    """Counts and first examples, column by column, over the blocks so far."""

    def __init__(self, width: int, labels: Collection[int], leading: int = 0) -> None:
        """It keeps the values of the `labels`, and of that many `leading` columns of numbers."""
        self.rows, self._leading = 0, leading
        self.counts = np.zeros((width, len(Kind)), np.int64)
        self.awkward: frozenset[int] = frozenset()
        # The first values of columns that may be identifiers.
        self.label_values = {column: np.empty(0) for column in labels}
        self.zero_padded: set[int] = set()
        self._units: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._examples: dict[tuple[int, Kind | str], Example] = {}

    def add(self, scan: Scan) -> None:
        missing = np.isnan(scan.values)
        present = np.full(len(self.counts), scan.block.rows)
        present -= np.count_nonzero(missing, axis=0) if missing.any() else 0
        present[scan.inspected] = 0
        self.counts[:, Kind.NUMBER] += present
        place = cache(scan.block.place)
        if scan.found:
            self._add_inspected(scan, scan.found, place)
        for column in self._units:
            if present[column] and (column, "") not in self._examples:
                row = int(missing[:, column].argmin())
                text = _cell(scan.block.text(column), row)
                self._examples[column, ""] = Example(self.rows + row, place(row), text)
        self.awkward = self.awkward.union(scan.inspected)
        if not self.rows:
            numeric = np.flatnonzero(2 * self.counts[:, Kind.NUMBER] > scan.block.rows)
            self.label_values |= dict.fromkeys(numeric[: self._leading].tolist(), np.empty(0))
        if self.rows < _LABEL_ROWS:
            for column, kept in self.label_values.items():
                more = scan.values[: _LABEL_ROWS - self.rows, column]
                self.label_values[column] = np.concatenate([kept, more])
        if not self.rows:
            self.zero_padded = roles.padded_codes(scan.values, scan.block.text)
        self.rows += scan.block.rows

    def _add_inspected(self, scan: Scan, found: Column, place: Callable[[int], str]) -> None:
        width = len(scan.inspected)

        def note(cell: int, what: Kind | str) -> None:
            row, at = divmod(cell, width)
            if (key := (scan.inspected[at], what)) not in self._examples:
                self._examples[key] = Example(self.rows + row, place(row), _cell(scan.cells, cell))

        by_column = np.ascontiguousarray(found.kinds.reshape(-1, width).T)
        for kind in Kind:
            is_kind = by_column == kind
            self.counts[scan.inspected, kind] += is_kind.sum(axis=1)
            if kind in _NO_NUMBER:
                firsts = is_kind.argmax(axis=1) * width + np.arange(width)
                for cell in firsts[is_kind.any(axis=1)].tolist():
                    note(cell, kind)
        numbers = np.flatnonzero(found.kinds == Kind.NUMBER)
        pairs = found.unit_codes.astype(np.int64) * width + numbers % width
        _, firsts, counts = np.unique(pairs, return_index=True, return_counts=True)
        for first, count in sorted(zip(firsts.tolist(), counts.tolist(), strict=True)):
            cell, unit = int(numbers[first]), found.unit_names[found.unit_codes[first]]
            note(cell, unit)
            if unit:
                self._units[scan.inspected[cell % width]][unit] += count

    def unit(self, column: int) -> str:
        """What most of the column's numbers are written with, such as % or kg."""
        units = self._units.get(column)
        if not units:
            return ""
        unit, count = units.most_common(1)[0]
        return unit if count > self.counts[column, Kind.NUMBER] - units.total() else ""

    def why_not_numeric(self, column: int) -> str | None:
        with_units = [self._examples[column, unit].text for unit in self._units.get(column, ())]
        text = self._examples.get((column, Kind.TEXT), Example(0, "", "")).text
        return roles.why_not_numeric(self.counts[column].tolist(), text, with_units)

    def has_numbers(self, column: int) -> bool:
        return bool(self.counts[column, Kind.NUMBER] or self.counts[column, Kind.MALFORMED])

    def stray(self, column: int) -> Example | None:
        """The first cell that cannot be read the way the rest of its column is."""
        if column not in self.awkward or self.why_not_numeric(column) == "true/false":
            return None
        usual = self.unit(column)
        odd: list[Kind | str] = [*_NO_NUMBER]
        odd += [unit for unit in ("", *self._units.get(column, ())) if unit != usual]
        has_bare = usual and self.counts[column, Kind.NUMBER] > self._units[column].total()
        if has_bare and (column, "") not in self._examples:  # they all came before the first unit
            return self._examples[column, usual]
        found = [self._examples[column, what] for what in odd if (column, what) in self._examples]
        return min(found, key=lambda example: example.row, default=None)
