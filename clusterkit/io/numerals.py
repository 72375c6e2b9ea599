"""Reading cells of text as numbers, and telling what the other cells are."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from clusterkit.io import arrow
from clusterkit.support.arrays import Floats, Ints

MISSING_MARKS = (
    *("", "?", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "#N/A", "<NA>"),
    *("null", "Null", "NULL", "None", "\\N"),
    *("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!"),
)
_TRUE, _FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")
_TYPOGRAPHIC = {"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2009": " "}
_SWAP_MARKS = bytes.maketrans(b".,", b",.")


def _digits(point: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}"
    return rf"(?:(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"


# These patterns serve both Python's re and Arrow's RE2.
_CURRENCY = "(?:[A-Z]{0,2}[$]|[€£¥₹])"
UNIT = rf"(?:{_CURRENCY}|%|°[CF]?|[kcmµ]?[gm]|lbs?|oz|ft|mi|ms|min|ml|k?Wh?)"
_SUFFIX = rf"(?: ?{UNIT}| [A-Za-zµ°][A-Za-z/²³]{{0,4}})"
_INFINITY = "(?i:inf|infinity)"
_EITHER_WAY = _digits(".", ", '") + "|" + _digits(",", ". '")
NUMBER_LIKE = (
    rf"^[-+\x28<>~−]? ?(?:{_CURRENCY} ?)?[-\x28]?(?:{_EITHER_WAY}|{_INFINITY})"  # noqa: RUF001
    rf"[-\x29]?{_SUFFIX}?$"
)
# "2019 Jan" and "5 March" are dates, though written like a number and its unit.
_MONTH = r"(?i)\d (jan|feb|mar(ch)?|apr(il)?|may|june?|july?|aug|sept?|oct|nov|dec)$"
_number_like = re.compile(NUMBER_LIKE).match


def looks_numeric(text: str) -> bool:
    if text.removeprefix("-").replace(".", "", 1).isdecimal():  # most cells, and far quicker
        return True
    text = text.replace("\xa0", " ").replace("\u202f", " ")
    return _number_like(text) is not None and not (" " in text and re.search(_MONTH, text))


class Kind(IntEnum):
    MISSING = 0
    NUMBER = 1
    MALFORMED = 2  # meant as a number, but not safe to read as one: <5, (12), 1,234
    BOOLEAN = 3
    TEXT = 4


@dataclass
class Inspected:
    """What each of some cells is, and its value."""

    values: Floats
    kinds: NDArray[np.uint8]
    unit_names: list[str] = field(default_factory=list)
    # For each cell that is a number, its place in unit_names.
    unit_codes: Ints = field(default_factory=lambda: np.empty(0, np.int32))


def tidy(cells: arrow.Array) -> arrow.Array:
    data = arrow.to_bytes(cells)
    if not data.isascii():
        for typographic, plain in _TYPOGRAPHIC.items():
            if typographic.encode() in data:
                cells = arrow.replace(cells, typographic, plain)
    return arrow.trim(cells)


def _parse(cells: arrow.Array) -> Floats:
    # Arrow words an error for every bad cell, so a look at the first few saves it the trouble.
    arrow.cast(cells[:512], pa.float64())
    return arrow.to_doubles(cells)


class NumberReader:
    """With `decimal` None the mark is a point, but unproven, so 1,234 is not read."""

    def __init__(self, decimal: str | None = None, na: tuple[str, ...] = ()) -> None:
        self.decimal = decimal
        self.named_marks = [mark.strip() for mark in na]
        self.marks = arrow.from_strings([*MISSING_MARKS, *self.named_marks])
        self._swapped_marks = self._with_points(self.marks)
        self._words = pa.concat_arrays([self._swapped_marks, arrow.from_strings(_FALSE + _TRUE)])
        self._codes: list[float] = []
        for mark in na:
            with suppress(ValueError):
                self._codes.append(float(mark.replace(",", ".") if decimal == "," else mark))
        digits = _digits(".", ", '" if decimal else " '")
        self._number = (
            rf"^(?P<sign>[-+]?)(?:(?P<prefix>{_CURRENCY}) ?)?"
            rf"(?P<digits>-?(?:{digits}|{_INFINITY}))(?P<suffix>{_SUFFIX})?$"
        )

    def plain(self, cells: arrow.Array) -> Floats | None:
        """The quick way: the values, if every cell is a bare number or a missing mark."""
        cells = self._with_points(cells)
        with suppress(pa.ArrowInvalid):
            return self.without_codes(_parse(cells))
        if b" " in arrow.to_bytes(cells):
            cells = arrow.trim(cells)
        with suppress(pa.ArrowInvalid):
            missing = arrow.is_in(cells, self._swapped_marks)
            return self.without_codes(_parse(arrow.blank_out(cells, missing)))
        return None

    def inspect(self, cells: arrow.Array) -> Inspected:
        """The thorough way: what each cell is, and its value if it has one."""
        cells = self._with_points(tidy(cells))
        column = Inspected(np.full(len(cells), np.nan), np.full(len(cells), Kind.TEXT, np.uint8))
        missing = arrow.is_in(cells, self._words).copy()
        if len(known := np.flatnonzero(missing)):
            some = arrow.take(cells, known)
            missing[known] = arrow.is_in(some, self._swapped_marks)
            for value, words in enumerate((_FALSE, _TRUE)):
                found = known[arrow.is_in(some, arrow.from_strings(words))]
                column.values[found], column.kinds[found] = value, Kind.BOOLEAN
        rows = np.flatnonzero(arrow.matches(cells, NUMBER_LIKE) & ~missing)
        if len(rows) and b" " in arrow.to_bytes(cells):
            rows = rows[~arrow.matches(arrow.take(cells, rows), _MONTH)]
        if len(rows):
            column.kinds[rows] = Kind.MALFORMED
            cells = arrow.take(cells, rows)
            sound = arrow.matches(cells, self._number) & ~arrow.matches(cells, r"^[-+]\D*-")
            self._read_numbers(arrow.take(cells, np.flatnonzero(sound)), rows[sound], column)
        column.values[missing], column.kinds[missing] = np.nan, Kind.MISSING
        return column

    def without_codes(self, values: Floats) -> Floats:
        """NaN in place of numbers such as -999 that were named as missing marks."""
        return np.where(np.isin(values, self._codes), np.nan, values) if self._codes else values

    def _read_numbers(self, cells: arrow.Array, rows: NDArray[np.intp], column: Inspected) -> None:
        sign, prefix, digits, suffix = arrow.extract(cells, self._number)
        for separator in ", '":
            digits = arrow.replace(digits, separator, "")
        column.values[rows] = self.without_codes(_parse(arrow.join([sign, digits])))
        present = ~np.isnan(column.values[rows])
        column.kinds[rows] = np.where(present, Kind.NUMBER, Kind.MISSING)
        units, codes = arrow.distinct(arrow.trim(arrow.join([prefix, suffix])))
        column.unit_names, column.unit_codes = arrow.to_strings(units), codes[present]

    def _with_points(self, cells: arrow.Array) -> arrow.Array:
        return arrow.translate(cells, _SWAP_MARKS) if self.decimal == "," else cells
