"""Columns of categories: their levels, and the 0/1 column that each level becomes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from clusterkit.data.schema import Levels, level_name
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import BLOCK_CELLS, Cells, read_ahead
from clusterkit.io.numerals import MISSING_MARKS, NumberReader
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints, chunks, cuts
from clusterkit.support.memory import Spool, Workspace
from clusterkit.support.words import count, listing

# The same cell, as another program or format writes it.
_ALIKE = {"nan": "", "true": "1", "false": "0"}
_WHOLE = re.compile(r"(-?\d+)[.,]0{1,2}")
_CODE = re.compile(r"-?\d+(\.\d+)?")
# None may well be a class, as of a garage or a discount.
_BLANKS = frozenset(MISSING_MARKS) - {"None"}
_UNSEEN_BLANK = -2


def _key(level: str) -> str:
    return _ALIKE.get(level.lower(), level)


def identity(level: str) -> str:
    """What spellings of one level share. Unicode has several for some letters."""
    return _key(unicodedata.normalize("NFC", level))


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
    names = [
        name
        for source in sources
        for name in (
            [level_name(source, level) for level in levels[source]]
            if source in levels
            else [source]
        )
    ]
    limits.enforce(len(names), limits.COLUMNS, "columns")
    for name, uses in Counter(names).items():
        if uses > 1:
            raise DataError(f'--categorical would make a second column "{name}"; rename one')
    return names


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
        self.sources: list[str] = []  # all the columns clustered on, once they are settled

    @cached_property
    def levels(self) -> dict[str, list[str]]:
        named = self._named
        return {name: named[name].levels() for name in self.sources if name in named}

    @cached_property
    def names(self) -> list[str]:
        return expanded_names(self.sources, self.levels)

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
        return [doubt for name, coder in self._named.items() for doubt in coder.unseen(name)]

    def expanded(self, numbers: Floats) -> Floats:
        """All the rows that were appended, beside their `numbers`."""
        return self.laid_out(numbers, self._codes.finish())

    def laid_out(self, numbers: Floats, codes: Ints) -> Floats:
        numeric, columns, firsts = self._places
        values = self._workspace.empty((len(codes), len(self.names)))

        def fill(block: slice) -> None:
            for part in chunks(block.stop - block.start, values.shape[1]):
                rows, own = values[block][part], codes[block][part]
                rows.fill(0)
                rows[:, numeric] = numbers[block][part]
                cells = columns.take(own + firsts, mode="clip")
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

    @cached_property
    def _blank_codes(self) -> list[list[int]]:
        return [coder.blank_codes() for coder in self.coders.values()]

    @cached_property
    def _places(self) -> tuple[list[int], Ints, Ints]:
        """The columns of the numbers; that of each code; and where each category's codes begin."""
        places = {name: place for place, name in enumerate(self.names)}
        tables = [np.zeros(len(self.levels[name]), np.intp) for name in self._named]
        for (name, coder), table in zip(self._named.items(), tables, strict=True):
            for level in self.levels[name]:
                table[coder.code(level)] = places[level_name(name, level)]
        numeric = [places[name] for name in self.sources if name not in self._named]
        return numeric, np.concatenate(tables), np.cumsum([0, *map(len, tables[:-1])])
