"""Columns of categories: their levels, the 0/1 column that each level becomes, and which columns
`--categorical auto` takes.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np

from clusterkit.data.schema import Levels, level_name
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import BLOCK_CELLS, Cells, read_ahead
from clusterkit.io.columns import (
    EMPTY,
    IDENTIFIER,
    TEXT,
    TRUE_FALSE,
    Column,
    ColumnKind,
    feature_names,
    has_levels,
)
from clusterkit.io.guess import roles
from clusterkit.io.guess.roles import PERSONAL, why_private
from clusterkit.io.numerals import MISSING_MARKS, Kind, NumberReader
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, chunks, cuts
from clusterkit.support.memory import Spool, Workspace
from clusterkit.vocabulary import count, listing

# The same cell, as another program or format writes it.
_ALIKE = {"nan": "", "true": "1", "false": "0"}
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_CODE = re.compile(r"-?\d+(\.\d+)?")
# None may well be a class, as of a garage or a discount.
_BLANKS = frozenset(MISSING_MARKS) - {"None"}
_UNSEEN_BLANK = -2

MOST_GUESSED_LEVELS = 50
# Past so many levels, each needs more rows on average: thin ones would point at single people.
_LEAST_ROWS_PER_LEVEL, _FEW, _LEAST_ROWS_PAST_FEW = 2, 5, 5
_THIN = "too few rows to a level"


class Categories:
    """A table's categories over one pass, as a code for each row and column."""

    def __init__(
        self,
        coders: dict[int, LevelCoder],
        names: list[str],
        most_levels: int | None,
        workspace: Workspace,
    ) -> None:
        """A column that is only guessed at is given up past `most_levels`, not refused."""
        self.coders, self._named = coders, dict(zip(names, coders.values(), strict=True))
        self._most_levels, self._workspace = most_levels, workspace
        self._codes = Spool(workspace, np.int16, (len(coders),))

    def levels(self) -> dict[int, list[str]]:
        return {column: coder.levels() for column, coder in self.coders.items()}

    def settle(self, columns: list[Column]) -> None:
        """Find the place of each number and each code among the features of all `columns`."""
        places = {name: place for place, name in enumerate(_distinct_names(columns))}
        by_name, tables = {column.name: column for column in columns}, []
        for name, coder in self._named.items():
            table = np.zeros(len(by_name[name].parts), np.intp)
            for level in map(str, by_name[name].parts):
                table[coder.code(level)] = places[level_name(name, level)]
            tables.append(table)
        numeric = feature_names([c for c in columns if c.kind is not ColumnKind.CATEGORIES])
        self._width, self._number_places = len(places), [places[name] for name in numeric]
        self._code_places = np.concatenate(tables)
        self._first_codes = np.cumsum([0, *map(len, tables[:-1])])
        self._blank_codes = [coder.blank_codes() for coder in self.coders.values()]

    def codes(self, columns: list[Cells]) -> Ints:
        codes = np.zeros((len(columns), len(columns[0].places)), np.int16)
        for (name, coder), cells, line in zip(self._named.items(), columns, codes, strict=True):
            if self._most_levels is None or len(coder) <= self._most_levels:
                line[:] = coder.codes(cells)
            if self._most_levels is None and coder.known is None:
                enforce_levels(name, len(coder))
        return codes.T

    def append(self, columns: list[Cells]) -> None:
        if columns:
            self._codes.append(self.codes(columns))

    def unseen(self) -> list[str]:
        return [text for name, coder in self._named.items() for text in coder.unseen(name)]

    def expanded(self, numbers: Floats) -> Floats:
        """All the rows that were appended, beside their `numbers`."""
        return self.laid_out(numbers, self._codes.finish())

    def laid_out(self, numbers: Floats, codes: Ints) -> Floats:
        values = self._workspace.empty((len(codes), self._width))

        def fill(block: slice) -> None:
            for part in chunks(block.stop - block.start, values.shape[1]):
                rows, own = values[block][part], codes[block][part]
                rows.fill(0)
                rows[:, self._number_places] = numbers[block][part]
                cells = self._code_places.take(own + self._first_codes, mode="clip")
                cells += np.arange(0, rows.size, rows.shape[1])[:, None]
                rows.reshape(-1)[cells if own.min() >= 0 else cells[own >= 0]] = 1
                rows[self._without_values(numbers[block][part], own)] = np.nan

        list(read_ahead(fill, cuts(len(values), 1 + 8 * BLOCK_CELLS // values.shape[1])))
        return values

    def _without_values(self, numbers: Floats, codes: Ints) -> Ints:
        """The rows whose every cell is empty. Such a row is at no level, not at the empty ones."""
        rows: Ints = np.arange(len(codes))
        for column in numbers.T:
            rows = rows[np.isnan(column[rows])]
            if not len(rows):
                break
        for column, blanks in zip(codes.T, self._blank_codes, strict=True):
            rows = rows[np.isin(column[rows], blanks)]
        return rows


class LevelCoder:
    """Numbers one column's levels as they come, or by the `known` ones, below 0 for any other."""

    def __init__(
        self, reader: NumberReader, known: Sequence[str] | None = None, is_flag: bool = False
    ) -> None:
        self._respelled = {"0": "False", "1": "True"} if is_flag else {}
        self._respelled |= dict.fromkeys(("nan", "NaN", "NAN", *reader.named_marks), "")
        self.known = known
        self._codes = {identity(level): code for code, level in enumerate(known or ())}
        self._codes |= {_key(level): code for code, level in enumerate(known or ())}
        blanks = [code for key, code in self._codes.items() if key in _BLANKS]
        if len(blanks) == 1:  # one file's NA is another's empty cell
            self._codes |= dict.fromkeys(map(identity, _BLANKS), blanks[0])
        self.rows: Counter[str] = Counter()  # with each spelling

    def __len__(self) -> int:
        return len(self._codes)

    def codes(self, cells: Cells) -> Ints:
        levels = [self._level(text) for text in arrow.to_strings(cells.distinct)]
        for level, rows in zip(levels, cells.counts.tolist(), strict=True):
            self.rows[level] += rows
            if self.known is None:
                self._codes.setdefault(identity(level), len(self._codes))
        return np.array([self.code(level) for level in levels], np.int32).take(cells.places)

    def code(self, level: str) -> int:
        otherwise = _UNSEEN_BLANK if level in _BLANKS else -1
        return self._codes.get(_key(level), self._codes.get(identity(level), otherwise))

    def blank_codes(self) -> list[int]:
        return [_UNSEEN_BLANK, *(code for key, code in self._codes.items() if key in _BLANKS)]

    def levels(self) -> list[str]:
        return in_order(self.rows) if self.known is None else list(self.known)

    def _level(self, text: str) -> str:
        text = text.strip()
        whole = _WHOLE.fullmatch(text)
        level = whole[1] if whole else text
        return self._respelled.get(text, self._respelled.get(level, level))

    def unseen(self, column: str) -> Iterator[str]:
        if levels := sorted(level for level in self.rows if self.code(level) < 0):
            shown = listing([f'"{level[:40]}"' for level in levels], 5)
            rows = count(sum(self.rows[level] for level in levels), "row")
            yield (
                f'column "{column}" has {shown} in {rows}, which the model has not seen; '
                "such a row counts as none of its levels"
            )


def expanded_names(sources: Sequence[str], levels: Levels) -> list[str]:
    """Each category's levels stand where it stood."""
    kinds = ColumnKind.NUMBERS, ColumnKind.CATEGORIES
    return _distinct_names([Column(s, kinds[s in levels], levels.get(s, ())) for s in sources])


def _distinct_names(columns: Sequence[Column]) -> list[str]:
    names = feature_names(columns)
    limits.enforce(len(names), limits.COLUMNS, "columns")
    for name, uses in Counter(names).items():
        if uses > 1:
            raise DataError(f'--categorical would make a second column "{name}"; rename one')
    return names


def identity(level: str) -> str:
    """What spellings of one level share. Unicode has several for some letters."""
    return _key(unicodedata.normalize("NFC", level))


def _key(level: str) -> str:
    return _ALIKE.get(level.lower(), level)


def are_distinct(levels: Sequence[str]) -> bool:
    """As a model's must be. One of format 2 may hold two Unicode forms of a word."""
    return len(set(map(_key, levels))) == len(levels)


def in_order(levels: Iterable[str]) -> list[str]:
    """One spelling of each level, sorted; codes by value, so that 2 comes before 10."""
    composed = (unicodedata.normalize("NFC", level) for level in levels)
    distinct = {identity(level): level for level in sorted(composed, reverse=True)}.values()
    if all(_CODE.fullmatch(level) for level in distinct if level not in _BLANKS):
        return sorted(distinct, key=lambda c: (-np.inf if c in _BLANKS else float(c), c))
    return sorted(distinct)


def alike_but_for_case(levels: Levels) -> Iterator[str]:
    """They stay apart, since codes such as Aa and AA may well differ."""
    for column, own in levels.items():
        spellings = defaultdict[str, list[str]](list)
        for level in own:
            spellings[level.casefold()].append(f'"{level[:40]}"')
        if pairs := [" and ".join(each) for each in spellings.values() if len(each) > 1]:
            yield (
                f'column "{column}" has levels that differ only in case, and count as different: '
                + listing(pairs, 3)
            )


def enforce_levels(column: str, levels: int) -> None:
    remedy = "group the rare ones, or leave it out of --categorical"
    limits.enforce(levels, limits.LEVELS, f'levels or more in column "{column}"', remedy)


class CategoryGuess:
    """The `columns` to read as categories, first by one block and then by each whole pass."""

    def __init__(
        self, reader: NumberReader, names: Sequence[str], unusable: Mapping[int, str]
    ) -> None:
        self._reader, self._names, self._unusable = reader, names, unusable
        self._refused: dict[str, str] = {}  # text that is not taken, and why
        self.columns: list[int] = []
        self._open: dict[int, str | None] = {}  # what the first block held, if it settled nothing

    def _content(self, column: int, rows: Mapping[str, int]) -> str | None:
        is_declared = has_levels(self._unusable.get(column))
        return TEXT if is_declared else _content_of(rows, self._reader)

    def _takes(self, column: int, rows: Mapping[str, int], levels: int, n: int | None) -> bool:
        name = self._names[column]
        if why := why_no_category(name, rows.keys(), levels, n):
            self._refused[name] = why
        return not why

    def begin(self, column: int, rows: Mapping[str, int], levels: int) -> None:
        content = self._content(column, rows)
        is_refused = content == TEXT and not self._takes(column, rows, levels, None)
        if is_refused or levels > MOST_GUESSED_LEVELS:
            return
        if content in (TRUE_FALSE, TEXT):
            self.columns.append(column)
        else:
            self._open[column] = content

    def reasons(self, texts: list[int]) -> dict[str, str]:
        """Why each of these columns was not taken. One that was never tried had too many levels."""
        return {self._names[c]: self._refused.get(self._names[c], _THIN) for c in texts}

    def settle(
        self,
        found: Mapping[int, tuple[Mapping[str, int], int]],
        n: int | None,
        texts: list[int],
        numeric: list[int],
    ) -> bool:
        """Whether a pass bore the guess out. `found` has the arguments of `begin`."""
        kept = []
        for column, (rows, levels) in found.items():
            content = self._content(column, rows)
            if content == TRUE_FALSE or (content == TEXT and self._takes(column, rows, levels, n)):
                kept.append(column)
        late = [c for c, was in self._open.items() if c in texts or (was == EMPTY and c in numeric)]
        self._open = {c: was for c, was in self._open.items() if c not in late}
        self.columns = sorted(kept + late)
        return len(kept) == len(found) and not late


def why_no_category(name: str, levels: Collection[str], count: int, rows: int | None) -> str | None:
    """For text with `count` levels. `rows` is None while only a part of the table is known."""
    if why := why_private(name, levels):
        return why
    least = _LEAST_ROWS_PER_LEVEL if count <= _FEW else _LEAST_ROWS_PAST_FEW
    return (
        _THIN
        if count > MOST_GUESSED_LEVELS or (rows is not None and count * least > rows)
        else None
    )


def passed_over(reasons: Mapping[str, str]) -> list[str]:
    """The note on the columns of text that were not taken."""
    kinds = {
        why: [name for name in reasons if reasons[name] == why]
        for why in (PERSONAL, IDENTIFIER, _THIN)
    }
    told = "; ".join(f"{listing(names)} ({why})" for why, names in kinds.items() if names)
    return [f"--categorical auto passed over {told}"] * bool(told)


def _content_of(rows: Mapping[str, int], reader: NumberReader) -> str | None:
    """Going by the rows with each level: TRUE_FALSE, TEXT, EMPTY, DATES, or None for numbers."""
    levels = list(rows)
    found = reader.inspect(arrow.from_strings(levels))
    kinds = np.bincount(found.kinds, list(rows.values()), len(Kind)).astype(int).tolist()
    given = found.values[found.kinds != Kind.MISSING]
    if len(given) and np.isin(given, (0, 1)).all() and not any(found.unit_names):
        return TRUE_FALSE
    texts = [level for level, kind in zip(levels, found.kinds, strict=True) if kind == Kind.TEXT]
    reason = roles.why_not_numeric(kinds, texts[0] if texts else "", [])
    return TEXT if has_levels(reason) else reason
