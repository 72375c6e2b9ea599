"""Choosing the delimiter that makes a table of the first lines of a text."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from clusterkit.io.guess.list_text import listed_numbers
from clusterkit.io.numerals import looks_numeric
from clusterkit.options import SPACES

_DELIMITERS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_COMMENT_OR_FOOTNOTE = re.compile(rb'"?([#%]|\d\d?"?[,;\t]"?[A-Z][a-z]* [a-z])')
# As in a list of word vectors: nothing closes it, and the rest of its line is numbers.
QUOTE_AS_LABEL = re.compile(rb'(?<![^\r\n])"(?=[^\s"]*(?:[ \t]+[-+.\d][-+.\deE]*){2,} *[\r\n])')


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


type Splitter = Callable[[str], list[Row]]  # the first lines, cut at a delimiter


def body(rows: list[Row]) -> list[Row]:
    """The rows of the width with most numbers, at three a row at most: footnotes have just one."""
    telling = [row for row in rows if any(row.numeric) and not row.is_comment] or rows
    widths = Counter(
        len(row.cells) for row in telling for _ in range(min(sum(row.numeric), 3) or 1)
    )
    everywhere = Counter(len(row.cells) for row in rows)  # in a tie, the header's width wins
    width = max(widths, key=lambda width: (widths[width], everywhere[width], width), default=0)
    return [row for row in telling if len(row.cells) == width]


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
