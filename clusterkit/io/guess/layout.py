"""The layout of a table in text: its delimiter, and which lines are remarks rather than rows."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from clusterkit.io.guess.numbers import listed_numbers
from clusterkit.io.numerals import UNIT, looks_numeric
from clusterkit.options import SPACES

_DELIMITERS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_COMMENT_OR_FOOTNOTE = re.compile(rb'"?([#%]|\d\d?"?[,;\t]"?[A-Z][a-z]* [a-z])')
# As in a list of word vectors: nothing closes it, and the rest of its line is numbers.
QUOTE_AS_LABEL = re.compile(rb'(?<![^\r\n])"(?=[^\s"]*(?:[ \t]+[-+.\d][-+.\deE]*){2,} *[\r\n])')

type Splitter = Callable[[str], list[Row]]  # the first lines, cut at a delimiter

COMMENT_MARKS = "#%"
_MOST_KINDS_OF_READING = 4
_MEASURE = (
    r"(?:[nuµμmcdhkMG]?(?:[gmsLlVAWJNKF]|Pa|Hz|Wh|mol|bar|eV|cal|Ohm)|[mµμun]M|ha|hr?|pp[mbt]|dB"
    r"|pH|NTU|PSU|psu|psi|mmHg|[mk]ph|[rb]pm|[uµμm]S|lbs?|ft|in|min|sec|yr)(?:\^?-?[1-3²³])?"
)
_UNIT_NAME = (
    r"(?i:units?|(?:year|month|week|day|hour|minute|second|volt|amp|watt|inche|tonne|dollar|euro"
    r"|(?:kilo|centi|milli)?(?:met(?:er|re)|gram|lit(?:er|re)))s?|feet|counts?|percent|pct|celsius"
    r"|kelvin|deg(?:rees?)?[ _]?\w?|USD|EUR|GBP)"
)
_UNIT_CELL = (
    rf"[(\[].*[)\]]|:?---+:?|{UNIT}|(?:{_MEASURE}|{_UNIT_NAME})(?:[ ./*·]{_MEASURE})*"
    rf"|[^/]+/(?:{_MEASURE}|{_UNIT_NAME})|(?:[mk]?g|m[lL]?|mm|km)/\w+"
)

# Two words or more, and no excuse for a missing reading.
_PHRASE = re.compile(
    r"(?is)(?!(not?|below|above|under|over|too|see|to be|less than) )\W*[^\W\d]\S*\s.*[^\W\d]{2}"
)
_JOINING_WORD = re.compile(r"(the|of|by|with|and|for|was|were|are|this|these)\b")
_ABOUT_A_FILE = re.compile(
    r"(?i)^(\w{3,}[^e\W]ed|my|some)\b|\b(data|dataset|file|table|results|measurements|example)\b"
)


@dataclass
class Layout:
    delimiter: str
    width: int
    numeric: list[int]  # the columns that hold numbers in the first lines
    missing: set[str]
    data_start: int = 0
    marks_are_usual: bool = False  # most labels open like a comment, as #ff0000 does
    names: list[str] | None = None
    header: bytes | None = None  # as typed, if it has a cell for every column
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    loses: str | None = None  # what is above the data, besides the header
    ruled_out: dict[int, str] = field(default_factory=dict)  # by the header, with the reason
    lists: list[int] = field(default_factory=list)  # the columns whose text is long lists

    @property
    def least_width(self) -> int:
        """A row may leave off the cells after its last number, if a mark parts its cells."""
        return self.width if self.delimiter == SPACES else max(self.numeric, default=0) + 1

    @cached_property
    def label_columns(self) -> list[int]:
        """Where a row may say what it is: the first column, and the first two of text."""
        if self.lists:  # beside an embedding stands any text at all, and nobody adds it up
            return []
        return sorted({0, *sorted(set(range(self.width)) - set(self.numeric))[:2]})

    def is_remark(self, cells: list[str]) -> bool:
        """Whether a line is a comment, or a lone text where a row needs more."""
        if has_mark(cells[0], self.missing):
            return _is_comment(cells, self._fits(cells), self.numeric, self.missing)
        is_lone = len(cells) == 1 and (self.least_width > 1 or self.width > 2 or bool(self.lists))
        return is_lone and cells[0] not in self.missing and not looks_numeric(cells[0])

    def is_prose(self, cells: list[str]) -> bool:
        """Whether a line lacks a row's values, be they numbers, missing marks or readings."""
        if self._fits(cells):
            filled = [cells[at] for at in self.numeric if at < len(cells) and cells[at]]
            return 2 * len(filled) <= len(self.numeric) and not any(map(self._is_value, filled))
        # A footnote may open with its number, or mention a year.
        values = list(map(self._is_value, cells))
        return 4 * sum(values[1:]) < len(cells) and not all(values)

    def footnotes(self, closing: list[Row]) -> list[Row]:
        """The prose that ends a text, from where a remark or the only gap sets it apart."""
        last = max(
            (at for at, row in enumerate(closing) if not self.is_prose(row.cells)), default=-1
        )
        gaps_tell = all(row.joined for row in closing[1 : last + 1])
        for at, row in enumerate(closing[last + 1 :] if last >= 0 else (), last + 1):
            if (gaps_tell and not row.joined) or (self.is_remark(row.cells) and not row.is_comment):
                return closing[at:]
        return []

    def _fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.least_width and not any(cells[self.width :])

    def _is_value(self, cell: str) -> bool:
        return looks_numeric(cell) or (bool(cell) and cell in self.missing)


@dataclass
class Row:
    cells: list[str]
    numeric: list[bool]
    start: int
    end: int
    joined: bool = False  # no empty line parts it from the row before

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("# ", "% ", "##")) or self.cells[0] in ("#", "%")


def choose_delimiter(sample: bytes, split: Splitter, decimal: str | None) -> tuple[str, list[Row]]:
    lines = [line for line in sample.splitlines() if not _COMMENT_OR_FOOTNOTE.match(line)]
    with_digits = sum(map(bool, map(re.compile(rb"\d").search, lines)))

    def score(rows: list[Row]) -> int:
        table = body(rows)
        spanned = sum(len(sample[row.start : row.end].splitlines()) for row in table)
        if not table or len(table[0].cells) < 2 or 2 * spanned < with_digits:
            return 0
        # A list that stays whole is worth as much as the numbers that it could be cut into.
        # With no brackets, it takes a header to show that they are one column.
        is_named = len(rows[0].cells) == len(table[0].cells) and not any(rows[0].numeric)
        is_named &= not any(map(listed_numbers, rows[0].cells))
        cells = table[0].cells + table[len(table) // 2].cells
        listed = max(listed_numbers(c) * (is_named or c.endswith(tuple("]})"))) for c in cells)
        return 1 + sum(sum(row.numeric) + listed for row in table)

    def torn(rows: list[Row]) -> int:
        """How many rows begin or end inside quotes."""
        return sum(sample.count(b'"', row.start, row.end) % 2 for row in rows)

    commas_are_decimal = decimal == "," and b'"' not in sample
    candidates = _DELIMITERS.replace(",", "") if commas_are_decimal else _DELIMITERS
    splits = {mark: split(mark) for mark in candidates if mark.encode() in sample}
    scores = {mark: score(rows) for mark, rows in splits.items()}
    best = max(filter(scores.get, scores), key=scores.__getitem__, default=None)
    if best is None or b" " in sample:
        spaced = split(SPACES)
        lead = score(spaced) - scores.get(best or "", 0)
        if best and not lead:  # as many numbers, but perhaps in whole rows, or of more even width
            lead = torn(splits[best]) - torn(spaced) or len(body(spaced)) - len(body(splits[best]))
        if lead > 0 if best is None else _spaces_win(spaced, best, lead):
            return SPACES, spaced
    best = best or (";" if commas_are_decimal else ",")
    return best, splits.get(best) or split(best)


def _spaces_win(spaced: list[Row], rival: str, lead: int) -> bool:
    """Whether `rival` is only part of the cells, given that spaces find `lead` more numbers."""
    texts = [cell for row in spaced for cell in row.cells if rival in cell]
    texts = [cell for cell in texts if not looks_numeric(cell) or cell != cell.strip(rival)]
    if lead > 0:
        return not any(looks_numeric(part) for cell in texts for part in cell.split(rival))
    # "1,5 2,5" is two decimals, but "Route 66,5" is a name and a number.
    commas = sum(cell.count(",") for row in spaced[:1] for cell in row.cells)
    return lead == 0 and rival == "," and commas != 1 and not texts


def body(rows: list[Row]) -> list[Row]:
    """The rows of the width with most numbers, at three a row at most: footnotes have just one."""
    telling = [row for row in rows if any(row.numeric) and not row.is_comment] or rows
    widths = Counter(
        len(row.cells) for row in telling for _ in range(min(sum(row.numeric), 3) or 1)
    )
    everywhere = Counter(len(row.cells) for row in rows)  # in a tie, the header's width wins
    width = max(widths, key=lambda width: (widths[width], everywhere[width], width), default=0)
    return [row for row in telling if len(row.cells) == width]


def has_mark(cell: str, missing: Collection[str]) -> bool:
    return cell.startswith(tuple(COMMENT_MARKS)) and cell not in missing


def _is_comment(
    cells: Sequence[str], fits: bool, numeric: list[int], missing: Collection[str]
) -> bool:
    """For a line that `has_mark`. It `fits` if it has as many cells as a row may have."""
    if not fits or 0 in numeric:  # the mark spoils a number
        return True
    filled = [cells[at] for at in numeric if at < len(cells) and cells[at] not in missing]
    if not filled:
        return not any(cells[1:]) and cells[0][1:2] in " #%"
    return 2 * sum(map(looks_numeric, filled)) <= len(filled)


def is_sentence(cells: Sequence[str]) -> bool:
    """Whether a comment is prose that merely falls into as many cells as a row has."""
    return any(map(_JOINING_WORD.match, cells[1:])) or bool(re.search(r"\w{5}[.:!]$", cells[-1]))


def may_be_sentence(cells: Sequence[str]) -> bool:
    """Names are capitalized all alike, and seldom speak of the file."""
    text = " ".join(cells).lstrip("#% ")
    return bool(re.fullmatch(r"[A-Z][a-z]+( [a-z]{2,})+", text) or _ABOUT_A_FILE.search(text))


def subheader(over_numbers: Sequence[str], over_text: Sequence[str], numeric: int) -> str | None:
    """What a line with no number, under the header, holds if it is no row.

    Readings such as "ND" and "not done" are data. They come in few kinds, on a row with a label.
    """
    words = [cell for cell in over_numbers if re.search(r"\w", cell)]
    known = sum(bool(re.fullmatch(_UNIT_CELL, cell)) for cell in over_numbers)
    kinds, filled = len(set(words)), [*words, *filter(None, over_text)]
    if 2 * known >= max(1, len(words)):
        return "units"
    if len(set(filled)) == len(filled) >= numeric and all(map(_PHRASE.match, filled)):
        return "descriptions"
    unlabelled = bool(over_text) and all(re.fullmatch(r"(?i)\W*(units?)?\W*", c) for c in over_text)
    if unlabelled and not (kinds == 1 and len(words) == numeric):
        return "units"
    return "other names" if len(words) == kinds > _MOST_KINDS_OF_READING else None
