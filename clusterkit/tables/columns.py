"""Which columns are features: finding them by name or position, and the rules for the rest."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from clusterkit.arrays import Floats
from clusterkit.errors import DataError, OptionError
from clusterkit.tables.options import Selection
from clusterkit.words import listing

_RESULT_NAME = re.compile(r"(cluster|silhouette|membership_\d+)(_\d+)?")
_RANGE = re.compile(r"(\d{1,9})(?:\s*[-:]\s*(\d{1,9})?)?")
# Names are matched as lower-case words with single spaces: CustomerID is "customer id".
_ID_NAME = re.compile(
    r"|unnamed \d+|id .*|(row|obs|case|record|serial|sample|subject|patient|account)( ?names?)?"
    r"|(.* )?(id|uid|idx|index|key|no|nr|num|number|code|identifier|sku|zip|zipcode|postcode|phone)"
    r"|customer|client|plz|kundennr|.*nummer"
    r"|(cust|customer|user|client|order|row|item|product|patient|member|account|emp|employee)id"
)
_DATE_NAME = re.compile(
    r"(.* )?((?<!to )date|datetime|timestamp|dob|\w+ed (at|on))( .*)?|when|birthday"
)
# Spreadsheets count days from 1900, so this is 1927; 20240131 and Unix times are larger still.
_EARLIEST_DATE = 10_000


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


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", " ", spaced).strip().casefold()


def is_result(name: str) -> bool:
    return _RESULT_NAME.fullmatch(name) is not None


def may_be_label(name: str) -> bool:
    """Whether numbers under this name could be identifiers or dates."""
    words = _words(name)
    return bool(_ID_NAME.fullmatch(words) or _DATE_NAME.fullmatch(words))


def label_reason(name: str, values: Floats) -> str | None:
    """Why numbers under a name that `may_be_label` are not measurements, if they are not."""
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    if _DATE_NAME.fullmatch(_words(name)):
        return "dates" if values.min() >= _EARLIEST_DATE else None
    if (values != np.floor(values)).any():
        return None
    ordered = np.sort(values)
    # Past 2**53, distinct identifiers can round to the same double.
    repeats = (ordered[1:] == ordered[:-1]) & (np.abs(ordered[1:]) < 2**53)
    return None if repeats.any() else "identifier"


def is_named_id(name: str) -> bool:
    """Whether the name leaves little doubt, even if values repeat."""
    return _words(name).rpartition(" ")[2] in ("id", "sku", "zip", "zipcode", "postcode", "phone")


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
