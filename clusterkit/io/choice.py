"""Which columns are features: a request, settled against what the blocks turn out to hold."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pyarrow as pa

from clusterkit.data.schema import table_columns
from clusterkit.errors import DataError, OptionError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, Cells
from clusterkit.io.columns import (
    EMPTY,
    IDENTIFIER,
    NESTED,
    RESULT,
    ROW_NUMBERS,
    TRUE_FALSE,
    Column,
    ColumnKind,
    Finder,
    feature_names,
    has_levels,
    is_result,
    unique_names,
)
from clusterkit.io.guess import roles
from clusterkit.io.numerals import Inspected, Kind, NumberReader, looks_numeric
from clusterkit.options import EXCLUDED, TRUTH, UNKNOWN, UNNAMED, WEIGHTS, ColumnRequest
from clusterkit.support.arrays import Floats
from clusterkit.vocabulary import as_flag, listing

_SHOWN_CHARACTERS = 40
_LEADING = 6  # columns of numbers, among which row numbers are sought under any name
_FOR_TEXT = "leave it out of --columns, or name it in --categorical"

_NO_NUMBER = (Kind.MALFORMED, Kind.BOOLEAN, Kind.TEXT)
_LABEL_ROWS = 100_000
_MOST_HALVED_COLUMNS = 32


class Choice:
    """`labels` are the names as typed, or None with no header. Columns count from 0.

    `reading` names the reading options that the table takes, which messages may offer.
    `lists` has the length of the lists in each column of them that is to be used.
    """

    def __init__(
        self,
        request: ColumnRequest,
        table: str,
        names: Sequence[str],
        labels: Sequence[str] | None,
        unusable: Mapping[int, str],
        is_text: bool = False,
        reading: Collection[str] = (),
        lists: Mapping[int, int] = {},
    ) -> None:
        self._table, self._names, self._labels = table, names, labels
        self._reading = reading
        if request.exact is not None:
            request = replace(request, exact=tuple(table_columns(request.exact, request.levels)))
        self._request = request
        finder = Finder(table, names)
        self.weights = None if request.weights is None else finder.one(request.weights, "--weights")
        self.truth = None if request.truth is None else finder.one(request.truth, "--truth")
        self._asked: list[int] | None = None
        self._by_position = False
        if request.exact is not None:
            is_nameless = list(request.exact) == unique_names([""] * len(request.exact))
            has_all = None not in map(finder.named, request.exact)
            self._by_position = (labels is None or is_nameless) and not has_all
            self._asked = None if self._by_position else finder.exactly(request.exact)
        elif request.columns is not None:
            self._asked = finder.select(request.columns, "--columns")
        # The columns of categories, each with its levels if a model has fixed them.
        self.categories = self._find_categories(finder)
        self._model_names = dict(zip(self._asked or (), request.exact or (), strict=False))
        self._barred = self._bar(finder, unusable)
        for column in self._model_names.keys() & self._barred.keys():
            name, role = self._model_names[column], self._barred[column]
            raise OptionError(f'"{name}" is one of the model\'s columns, so it cannot be {role}')
        self.categories = {
            c: known for c, known in self.categories.items() if c not in self._barred
        }
        if self._asked is not None:
            self._asked = [column for column in self._asked if column not in self._barred]
            if not self._asked:
                raise OptionError("--columns leaves no column to cluster on")
        free = [column for column in range(len(names)) if column not in self._barred]
        free = [column for column in free if column not in self.categories]
        self.lists = {column: lists[column] for column in free if column in lists}
        free = [column for column in free if column not in lists]
        self.to_read = sorted({*free, *([] if self.weights is None else [self.weights])})
        # A bare matrix is used whole.
        self._guesses = self._asked is None and (is_text or labels is not None)
        suspects = [c for c in free if self._guesses and labels and roles.may_be_label(labels[c])]
        self.stats = ColumnStats(len(names), suspects, _LEADING * self._guesses)
        self._guessed: tuple[int, dict[int, str]] = 0, {}  # after how many rows, and the reasons

    def _find_categories(self, finder: Finder) -> dict[int, list[str] | None]:
        request, exact = self._request, self._request.exact or ()
        if any(name in request.levels for name in exact):
            if self._by_position and len(exact) == len(self._names):
                self._asked = list(range(len(exact)))
            pairs = zip(self._asked or finder.exactly(exact), exact, strict=True)
            return {c: request.levels[name] for c, name in pairs if name in request.levels}
        named = finder.select(request.categorical or (), "--categorical")
        for column in set(named) - set(self._asked or named):
            name = self._names[column]
            raise OptionError(f'--categorical names "{name}", so --columns must name it too')
        return dict.fromkeys(named)

    def _bar(self, finder: Finder, unusable: Mapping[int, str]) -> dict[int, str]:
        """The columns that are not features whatever they hold, with the reason for each."""
        if self._asked is None:
            results = [c for c, name in enumerate(self._names) if is_result(name)]
            barred = {**unusable, **dict.fromkeys(results, RESULT)}
            barred = {c: why for c, why in barred.items() if c not in self.categories}
        else:
            reason = UNNAMED if self._request.exact is None else UNKNOWN
            barred = dict.fromkeys(set(range(len(self._names))) - set(self._asked), reason)
        barred |= self._request.refused(finder.select)
        for column, role in ((self.weights, WEIGHTS), (self.truth, TRUTH)):
            if column is not None:
                barred[column] = role
        return barred

    def _reason(self, column: int) -> str | None:
        return self._plain_reason(column) or self._label_reasons().get(column)

    def _plain_reason(self, column: int) -> str | None:
        reason = self._barred.get(column)
        if reason or self._asked is not None or column in self.categories or column in self.lists:
            return reason
        reason = self.stats.why_not_numeric(column)
        return IDENTIFIER if reason is None and column in self.stats.zero_padded else reason

    def _label(self, column: int) -> str | None:
        return None if self._labels is None else self._labels[column]

    def _label_reasons(self) -> dict[int, str]:
        """The columns of numbers that are identifiers, dates or row numbers."""
        if self._guesses and self._guessed[0] != self.stats.rows:
            values, reasons, kept = self.stats.label_values, dict[int, str](), 0
            for column in range(len(self._names)):
                if self._plain_reason(column) or column in self.categories:
                    continue
                name = self._label(column)
                if column in values and (why := roles.label_reason(name, values[column], not kept)):
                    reasons[column] = why
                else:
                    kept += 1
            for column in self._needed(reasons, kept + len(self.categories)):
                del reasons[column]
            self._guessed = self.stats.rows, reasons
        return self._guessed[1]

    def _needed(self, reasons: dict[int, str], others: int) -> list[int]:
        """A count is data if there is no other, and a guess gives way to a model that needs it."""
        counts = [column for column, why in reasons.items() if why == ROW_NUMBERS]
        if self._request.exact is None:
            return [] if others else counts
        codes = [
            column
            for column, why in reasons.items()
            if why == IDENTIFIER
            and not roles.is_plain_id(self._label(column) or "", self.stats.label_values[column])
        ]
        lacking = len(self._request.exact) - others
        return [*codes, *counts][-lacking:] if 0 < lacking <= len(codes + counts) else []

    def sources(self) -> list[int]:
        """The columns to cluster on, going by the rows surveyed so far."""
        return self._asked or [c for c in range(len(self._names)) if self._reason(c) is None]

    def used(self) -> list[int]:
        """Those of them that hold numbers, or lists of numbers."""
        return [column for column in self.sources() if column not in self.categories]

    def name_for(self, column: int) -> str:
        """A model's name for a column may be spelled otherwise than the table's."""
        return self._model_names.get(column, self._names[column])

    def columns(self, places: list[int], levels: Mapping[int, list[str]] = {}) -> list[Column]:
        """Those at these places, with the `levels` of any categories among them."""

        def column(at: int) -> Column:
            name = self.name_for(at) if levels else self._names[at]
            if at in levels:
                return Column(name, ColumnKind.CATEGORIES, levels[at])
            if at in self.lists:
                return Column(name, ColumnKind.LISTS, range(1, self.lists[at] + 1))
            return Column(name, ColumnKind.NUMBERS, unit=self.stats.unit(at))

        return list(map(column, places))

    def open_to_guess(self) -> list[int]:
        """The columns that `--categorical auto` may take."""
        every = range(len(self._names))
        return [c for c in every if c not in self._barred or has_levels(self._barred[c])]

    def texts(self) -> list[int]:
        """The columns left out for holding words."""
        return [c for c in range(len(self._names)) if has_levels(self._reason(c))]

    def left_out(self) -> list[tuple[str, str]]:
        return [(name, why) for c, name in enumerate(self._names) if (why := self._reason(c))]

    def unasked(self) -> list[str]:
        """The columns of numbers or lists that are left out though the caller did not say so."""
        if self._asked is not None or self._request.exact is not None:
            return []

        def is_unasked(column: int) -> bool:
            if column in self._barred:
                return self._barred[column] in (RESULT, NESTED)
            return self.stats.why_not_numeric(column) is None and bool(self._reason(column))

        return [name for column, name in enumerate(self._names) if is_unasked(column)]

    def check(self, used: list[int]) -> None:
        """Refuse features that are not all numbers."""
        exact = self._request.exact
        if not used and not self.categories:
            found = listing([f"{name} ({why})" for name, why in self.left_out()], 6)
            raise DataError(
                f"{self._table} has no numeric column to cluster on: {found}; "
                + ", or ".join([*self._checks("delimiter"), "name --columns or --categorical"])
            )
        if exact is not None and len(used) + len(self.categories) != len(exact):
            raise DataError(
                f"{self._table} has {len(used)} numeric columns, but the model has "
                f"{len(exact)} ({listing(exact)})"
                + "; name those in a header line"
                * ("skip_rows" in self._reading)
            )
        needed = used if self.weights is None else [*used, self.weights]
        strays = [(stray, c) for c in needed if (stray := self.stats.stray(c))]
        if strays:
            raise self._stray_error(*min(strays, key=lambda found: found[0].row), used)
        for column in needed if exact is None else ():
            if self.stats.why_not_numeric(column) == EMPTY and column not in self.lists:
                raise DataError(f'{self._table}: column "{self._names[column]}" is empty')

    def _checks(self, *options: str) -> list[str]:
        flags = [as_flag(option) for option in options if option in self._reading]
        return [f"check {' and '.join(flags)}"] if flags else []

    def exclusion(self, *columns: int) -> str:
        """The flag that leaves these out too. It is whole, since a keyword cannot be repeated."""
        columns = (*(c for c, why in self._barred.items() if why == EXCLUDED), *columns)
        names = ((" ".join(self._names[column].split()), column) for column in columns)
        items = [str(c + 1) if "," in name or not name.isprintable() else name for name, c in names]
        return f"--exclude {shlex.quote(','.join(items))}"

    def _stray_error(self, stray: _Example, column: int, used: list[int]) -> DataError:
        name = " ".join(self._names[column].split())
        text = " ".join(stray.text.split())
        shown = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
        if self._request.exact is None and not self.stats.has_numbers(column):
            is_weights = column == self.weights
            remedy = "name another for --weights" if is_weights else _FOR_TEXT
            return DataError(
                f'{self._table}: column "{name}" is text, not numbers ({stray.place} has '
                f'"{shown}"); {remedy}'
            )
        remedies = ["correct it"]
        if shown == stray.text and "na" in self._reading:
            remedies.append(f"call it missing with --na {shlex.quote(shown)}")
        problem = "is not a number"
        if re.fullmatch(r"\D*[1-9]\d{0,2},\d{3}\D*", text) and looks_numeric(text):
            problem = "could have a decimal comma or a thousands comma"
            is_open = "decimal" in self._reading
            remedies = ["settle it with --decimal , or --decimal ." if is_open else "convert it"]
        elif re.fullmatch(r"[-+]?[\d ]*([.,]\d+)+", text) and looks_numeric(text):
            problem = "does not fit the file's decimal mark"
            remedies = ["correct it", *self._checks("decimal")]
        elif re.fullmatch(r"\D*\(.*\)", text) and looks_numeric(text):
            problem, remedies = "is in parentheses", ["write a negative number with a minus sign"]
        elif looks_numeric(text):
            problem = "is not written like the other numbers"
            if unit := self.stats.unit(column):
                problem, remedies = f'{problem}, which have "{unit}"', ["convert it"]
        elif stray.row == 0 and "skip_rows" in self._reading:
            remedies += self._checks("header", "skip_rows")
        has_others = len(used) + len(self.categories) > 1
        if self._request.exact is None and column != self.weights and has_others:
            remedies.append(f"leave the column out with {self.exclusion(column)}")
        return DataError(
            f'{self._table}, {stray.place}, column "{name}": "{shown}" {problem}; '
            + ", or ".join(remedies)
        )

    def notes(self, used: list[int]) -> list[str]:
        notes = []
        if self._by_position:
            notes.append(
                "with no names to go by, the numeric columns were matched to the model in order"
            )
        for column in used:
            name = self._names[column]
            if unit := self.stats.unit(column):
                notes.append(f'read column "{name}" without its "{unit}"')
            values = self.stats.label_values.get(column)
            if values is not None and (message := roles.date_note(name, values)):
                notes.append(
                    f'used column "{name}", since {message}; '
                    f"if it is a date, pass {self.exclusion(column)}"
                )
        return notes

    def suspects(self, used: list[int], values: Floats) -> dict[str, str]:
        """A warning for each column in use that may be an identifier. `values` are of `used`."""
        if not self._guesses or self._request.exact is not None or len(used) < 2:
            return {}
        columns, kept = self.columns(used), self.stats.label_values
        owners = [at for at, column in zip(used, columns, strict=True) for _ in column.features]
        signs = {c: roles.id_sign(self._label(c) or "", kept[c]) for c in used if c in kept}
        for at in roles.swamping_codes(feature_names(columns), values):
            signs[owners[at]] = "holds nearly distinct whole numbers that dwarf the other columns"
        return {
            self._names[column]: f'column "{self._names[column]}" {sign}; '
            f"if it is an identifier, pass {self.exclusion(column)}"
            for column, sign in signs.items()
            if sign and column not in self.lists
        }


class ColumnStats:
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
        self._examples: dict[tuple[int, Kind | str], _Example] = {}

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
                self._examples[column, ""] = _Example(self.rows + row, place(row), text)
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

    def _add_inspected(self, scan: Scan, found: Inspected, place: Callable[[int], str]) -> None:
        width = len(scan.inspected)

        def note(cell: int, what: Kind | str) -> None:
            row, at = divmod(cell, width)
            if (key := (scan.inspected[at], what)) not in self._examples:
                self._examples[key] = _Example(self.rows + row, place(row), _cell(scan.cells, cell))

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
        text = self._examples.get((column, Kind.TEXT), _Example(0, "", "")).text
        return roles.why_not_numeric(self.counts[column].tolist(), text, with_units)

    def has_numbers(self, column: int) -> bool:
        return bool(self.counts[column, Kind.NUMBER] or self.counts[column, Kind.MALFORMED])

    def stray(self, column: int) -> _Example | None:
        """The first cell that cannot be read the way the rest of its column is."""
        if column not in self.awkward or self.why_not_numeric(column) == TRUE_FALSE:
            return None
        usual = self.unit(column)
        odd: list[Kind | str] = [*_NO_NUMBER]
        odd += [unit for unit in ("", *self._units.get(column, ())) if unit != usual]
        has_bare = usual and self.counts[column, Kind.NUMBER] > self._units[column].total()
        if has_bare and (column, "") not in self._examples:  # they all came before the first unit
            return self._examples[column, usual]
        found = [self._examples[column, what] for what in odd if (column, what) in self._examples]
        return min(found, key=lambda example: example.row, default=None)


@dataclass(frozen=True)
class _Example:
    row: int
    place: str
    text: str


def _cell(cells: arrow.Array, at: int) -> str:
    return arrow.to_strings(cells[at : at + 1])[0].strip()


@dataclass
class Scan:
    """One block, read. `values` has every column of the table; unread ones hold NaN."""

    block: Block
    values: Floats
    inspected: list[int]  # the columns that were not all plain numbers, in order
    cells: arrow.Array = None  # theirs, row after row
    found: Inspected | None = None  # what those cells are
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
