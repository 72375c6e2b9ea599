"""How numbers are written in cells of text: the decimal mark, long lists in one cell, and which
columns can be stored as numbers with no code changed.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice

import numpy as np
import pyarrow as pa

from clusterkit.data.schema import EMBEDDING
from clusterkit.io import arrow
from clusterkit.io.numerals import NUMBER_LIKE, NumberReader, tidy
from clusterkit.support.arrays import Flags, Ints

SAMPLE_CELLS = 20_000  # to find the decimal mark in
_PLAIN_FRACTION = re.compile(r"-?[0-9]+\.([0-9]{1,2}|[0-9]{4,})(e[-+][0-9]+)?")

_NUMBER = r"(?>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|NaN|inf))"
# One kind of mark all along, since "0,5 1,5" has decimal commas.
_RUN = "|".join(
    rf"{_NUMBER}(?:{mark}{_NUMBER}){{{EMBEDDING - 1},}}+"
    for mark in (r"\s*,\s*", r"\s*;\s*", r"\s*\|\s*", r"\s+")
)
# Slow to compile, so left to the tables that need them.
_BRACKETED, _BARE = rf"[\[{{(]\s*({_RUN})[\s,]*[\]}})]", rf"\s*({_RUN})\s*"
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # as NumPy prints the items of a Python list
# Long lists whose numbers cannot be had from the text.
CUT_SHORT = re.compile(rf"[a-z(]*\[+\s*(?:{_NUMBER}[,\s]+){{3}}\.\.\.[,\s]+{_NUMBER}")
SPARSE = re.compile(r"\((1[6-9]|[2-9]\d|\d{3,}), ?\[[\d, ]*\], ?\[|SparseVector\(")
_SHORTEST = 2 * EMBEDDING - 1
_CELLS_TO_JUDGE = 5

_DECIMAL = r"^-?(?:0|[1-9]\d{0,17})(?:\.\d+)?$"  # as nearly all numbers are written
_WHOLE = r"^-?\d{1,18}$"
_ANY_NUMBER = r"(?i)^[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)$"
# Leading zeros, a phone number's plus sign and twenty digits do not survive as a number.
_CODE = r"^0\d|^\+\d+$|^-?\d{19,}$"
# Nor do codes such as 12E3 and -007, though a measurement may be written so.
_MAYBE_A_CODE = r"^[-+]?(?:\d+[eE]\d+$|0\d)"
_SURE_DIGITS = 15  # that any double keeps
_MOST_DECIMALS = 62  # that are told apart


def find_decimal_mark(cells: arrow.Array) -> str | None:
    """The mark that most cells prove, if any does: 1,234 and 1.234 could be either."""
    # With no comma to outvote it, one early cell is proof enough.
    early = arrow.to_strings(cells[:64])
    if b"," not in arrow.to_bytes(cells) and any(map(_PLAIN_FRACTION.fullmatch, early)):
        return "."
    cells = tidy(cells)
    cells = arrow.take(cells, np.flatnonzero(arrow.matches(cells, NUMBER_LIKE)))
    telling = ~arrow.matches(cells, r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$")
    points = telling & arrow.matches(cells, r"^[^.]*\.[^.,]*$|,\d{3},")
    commas = telling & arrow.matches(cells, r"^[^,]*,[^.,]*$")
    if not (points.any() or commas.any()):
        return None
    return "," if commas.sum() > points.sum() else "."


def mark_in_text(cells: arrow.Array, width: int, delimiter: str) -> tuple[str | None, list[int]]:
    """The mark, and the cells that cannot be read until the user names it."""
    mark = find_decimal_mark(cells)
    if mark is None and delimiter == ";":  # here a point is as likely to mark thousands
        return None, np.flatnonzero(arrow.matches(cells, r"^-?\d+\.\d{3}$")).tolist()
    if mark or delimiter != "," or b"," not in arrow.to_bytes(cells):
        return mark, []
    # The comma of 6,718 marks thousands if in its column only whole numbers below 1,000 lack one.
    cells = tidy(cells)
    numbers, grouped, small = (
        arrow.matches(cells, pattern).reshape(-1, width)
        for pattern in (NUMBER_LIKE, r"^\D*[1-9]\d{0,2},\d{3}\D*$", r"^[^\d.,]*\d{1,3}\D*$")
    )
    numbers = numbers & (numbers & grouped).any(axis=0)
    return "." if (numbers & small).any() and (grouped | small)[numbers].all() else None, []


def runs(cell: str) -> list[str]:
    """The long lists in a cell, without their brackets."""
    if len(cell) < _SHORTEST or sum(map(str.isdigit, cell[:2000])) < EMBEDDING:
        return []
    cell = _SCALAR.sub(r"\1", cell).replace('"', "").replace("'", "")
    return [bare[1]] if (bare := re.fullmatch(_BARE, cell)) else re.findall(_BRACKETED, cell)


def are_lists(cells: Iterable[str]) -> bool:
    """Going by a column's first cells that are not missing."""
    first = list(islice(cells, _CELLS_TO_JUDGE))
    found = sum(bool(runs(cell) or CUT_SHORT.match(cell) or SPARSE.match(cell)) for cell in first)
    return 2 * found > len(first)


def listed_numbers(cell: str) -> int:
    """How many numbers are in a cell's long lists."""
    return sum(len(re.findall(r"[^\s,;|]+", run)) for run in runs(cell))


@dataclass
class Spellings:
    """How each column's cells are written. Those of two blocks combine with `|`."""

    has_text: Flags
    has_cells: Flags
    has_fraction: Flags
    is_padded: Flags  # as 1.10 is, but not 5.0
    is_rounded: Flags  # if it were read as doubles
    decimals: Ints  # a bit for each count that occurs

    @classmethod
    def blank(cls, width: int) -> Spellings:
        text, cells, fraction, padded, rounded = np.zeros((5, width), bool)
        return cls(text, cells, fraction, padded, rounded, np.zeros(width, np.int64))

    def __or__(self, other: Spellings) -> Spellings:
        return Spellings(*(found | getattr(other, name) for name, found in vars(self).items()))

    def types(self) -> list[pa.DataType]:
        decimals_vary = np.bitwise_count(self.decimals) > 1
        is_text = self.has_text | ~self.has_cells | (self.is_padded & decimals_vary)
        is_text |= self.is_rounded & self.has_fraction
        kinds = pa.int64(), pa.float64(), pa.string()
        return [kinds[kind] for kind in np.where(is_text, 2, self.has_fraction)]


def spellings_of(cells: arrow.Array, reader: NumberReader, is_clustered: Flags) -> Spellings:
    """`cells` are whole rows, one after another. Clustered columns are known to be numbers."""
    width, cells = len(is_clustered), arrow.trim(cells)
    found, is_present = Spellings.blank(width), ~arrow.is_in(cells, reader.marks)
    cells, columns = _only(is_present, cells, np.arange(len(cells)) % width)
    if not len(cells):
        return found
    if reader.decimal == ",":
        cells = arrow.translate(cells, bytes.maketrans(b".,", b",."))
    is_decimal, point = arrow.matches(cells, _DECIMAL), arrow.find(cells, ".")
    found.has_cells[columns] = found.has_fraction[columns[point >= 0]] = True
    odd, where = _only(~is_decimal, cells, columns)
    found.has_fraction[where[~arrow.matches(odd, _WHOLE)]] = True
    found.has_text[where[~arrow.matches(odd, _ANY_NUMBER) | arrow.matches(odd, _CODE)]] = True
    is_open = ~(found.has_text | is_clustered)
    if not is_open.any():
        return found

    odd, where = _only(is_open[where], odd, where)
    found.has_text[where[arrow.matches(odd, _MAYBE_A_CODE)]] = True
    found.is_padded[where[arrow.matches(odd, r"\.\d+0$")]] = True
    lengths, is_open = arrow.lengths(cells), is_open[columns]
    decimals = np.where(point < 0, 0, lengths - point - 1).clip(max=_MOST_DECIMALS)
    np.bitwise_or.at(found.decimals, columns, 1 << decimals.astype(np.int64))
    is_padded = is_decimal & (decimals > 1) & arrow.ends_with(cells, "0")
    found.is_padded[columns[is_open & is_padded]] = True

    is_long = lengths > _SURE_DIGITS
    is_long[np.flatnonzero(is_open & ~is_decimal)[arrow.matches(odd, r"[eE][-+]?\d{3}")]] = True
    cells, columns = _only(is_open & is_long, cells, columns)
    shortest = arrow.cast(arrow.cast(cells, pa.float64()), pa.string())
    cells, columns = _only(arrow.to_numpy(arrow.call("not_equal", cells, shortest)), cells, columns)
    found.is_rounded[columns[np.fromiter(map(_is_rounded, arrow.to_strings(cells)), bool)]] = True
    return found


def _only(chosen: Flags, cells: arrow.Array, columns: Ints) -> tuple[arrow.Array, Ints]:
    if chosen.all():
        return cells, columns
    return arrow.take(cells, np.flatnonzero(chosen)), columns[chosen]


def _is_rounded(cell: str) -> bool:
    """Whether the nearest double, printed with as many digits, is another number."""
    value, mantissa = float(cell), cell.lower().partition("e")[0]
    digits = len(mantissa.replace(".", "").lstrip("+-").strip("0"))
    if not value or math.isinf(value):
        return digits > 0
    return Decimal(f"{value:.{digits - 1}e}") != Decimal(cell) != Decimal(repr(value))
