"""A table's columns: the features that each gives, why one gives none, and finding them by name."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from clusterkit.data.schema import level_name
from clusterkit.errors import DataError, OptionError
from clusterkit.options import Selection
from clusterkit.vocabulary import listing

_RESULT_NAME = re.compile(r"(cluster|cluster_name|silhouette|membership_\d+)(_\d+)?")
_RANGE = re.compile(r"(\d{1,9})(?:\s*[-:]\s*(\d{1,9})?)?")


class ColumnKind(Enum):
    NUMBERS = auto()
    LISTS = auto()
    CATEGORIES = auto()


@dataclass(frozen=True)
class Column:
    """A column that is clustered on, as a group of one or more features."""

    name: str
    kind: ColumnKind
    parts: Sequence[int | str] = ()  # a list's places, from 1, or a category's levels
    unit: str = ""

    @property
    def features(self) -> list[str]:
        if self.kind is ColumnKind.LISTS:
            return [f"{self.name}[{place}]" for place in self.parts]
        if self.kind is ColumnKind.CATEGORIES:
            return [level_name(self.name, str(level)) for level in self.parts]
        return [self.name]


def feature_names(columns: Sequence[Column]) -> list[str]:
    return [name for column in columns for name in column.features]


def feature_units(columns: Sequence[Column]) -> list[str]:
    return [column.unit for column in columns for _ in column.features]


class Reason(str):
    """Why a column is left out, with the kind that it would have if it were taken."""

    kind: ColumnKind | None

    def __new__(cls, words: str, kind: ColumnKind | None = None) -> Self:
        reason = super().__new__(cls, words)
        reason.kind = kind
        return reason


TEXT = Reason("text", ColumnKind.CATEGORIES)
TRUE_FALSE = Reason("true/false", ColumnKind.CATEGORIES)
CATEGORIES = Reason("categories", ColumnKind.CATEGORIES)
IDENTIFIER = Reason("identifier", ColumnKind.NUMBERS)
ROW_NUMBERS = Reason("row numbers", ColumnKind.NUMBERS)
RESULT = Reason("an earlier result", ColumnKind.NUMBERS)
NESTED = Reason("lists or structures", ColumnKind.LISTS)
DATES, EMPTY = Reason("dates"), Reason("empty")


def has_levels(reason: str | None) -> bool:
    """Whether a column that is left out for this could be a category."""
    return isinstance(reason, Reason) and reason.kind is ColumnKind.CATEGORIES


def unique_names(labels: Sequence[str]) -> list[str]:
    """Blank names become x1, x2... by position, and repeated ones get a suffix."""
    taken, names, uses = set(labels), [], dict[str, int]()
    for position, label in enumerate(labels, 1):
        name = stem = label or f"x{position}"
        if not label or label in uses:
            while name in taken:
                uses[stem] = uses.get(stem, 1) + 1
                name = f"{stem}_{uses[stem]}"
        uses.setdefault(label, 1)
        taken.add(name)
        names.append(name)
    return names


def beside(existing: Sequence[str], new: Sequence[str]) -> list[str]:
    """Names for new columns. If one clashes they all get one suffix, so they stay a set."""
    taken = {name.casefold() for name in existing}
    names, count = list(new), 1
    while any(name.casefold() in taken for name in names):
        count += 1
        names = [f"{name}_{count}" for name in new]
    return names


def is_result(name: str) -> bool:
    return _RESULT_NAME.fullmatch(name) is not None


class Finder:
    """Finds columns by name: as typed, or else apart from case, spaces and punctuation."""

    def __init__(self, table: str, names: Sequence[str]) -> None:
        self._table, self._names = table, names
        self._positions = {name: position for position, name in enumerate(names)}
        self._alike: dict[str, list[int]] = {}

    def named(self, name: str) -> int | None:
        if name in self._positions:
            return self._positions[name]
        if not self._alike:
            for position, other in enumerate(self._names):
                self._alike.setdefault(_folded(other), []).append(position)
        alike = self._alike.get(_folded(name), [])
        return alike[0] if len(alike) == 1 else None

    def exactly(self, names: Sequence[str]) -> list[int]:
        found: dict[int, None] = {}
        for name in names:
            position = self.named(name)
            if position is None or position in found:
                raise DataError(self._absent(name))
            found[position] = None
        return list(found)

    def one(self, item: str, flag: str) -> int:
        found = self.select([item], flag)
        if len(found) != 1:
            raise OptionError(f'{flag} takes one column, not "{item}"')
        return found[0]

    def select(self, selection: Selection, flag: str) -> list[int]:
        """Positions from 0, in the order given. A name wins over a position spelled the same."""
        if isinstance(selection, str):
            whole = selection in self._positions
            selection = [selection] if whole else [s.strip() for s in selection.split(",") if s]
        return list(dict.fromkeys(at for item in selection for at in self._expand(item, flag)))

    def _expand(self, item: str | int, flag: str) -> range:
        span = _RANGE.fullmatch(str(item))
        if isinstance(item, str):
            position = self._positions.get(item) if span else self.named(item)
            if position is not None:
                return range(position, position + 1)
        if span is None:
            raise OptionError(f"{flag}: {self._absent(str(item))}")
        width = len(self._names)
        first = int(span[1])
        last = first if span[0] == span[1] else int(span[2] or width)
        if not 1 <= first <= last <= width:
            raise OptionError(f"{flag} {item}: {self._table} has columns 1 to {width}")
        return range(first - 1, last)

    def _absent(self, name: str) -> str:
        return f'{self._table} has no column "{name}"; it has {listing(self._names)}'


def _folded(name: str) -> str:
    return re.sub(r"[\s_.()-]+", "", unicodedata.normalize("NFKC", name)).casefold()
