"""Telling comments, footers and lines about the columns from rows of data."""

import re
from collections.abc import Collection, Sequence

from clusterkit.io.numerals import UNIT, looks_numeric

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


def has_mark(cell: str, missing: Collection[str]) -> bool:
    return cell.startswith(tuple(COMMENT_MARKS)) and cell not in missing


def is_comment(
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
