"""The layout of a table in text, and which of its lines are remarks rather than rows."""

from dataclasses import dataclass, field
from functools import cached_property

from clusterkit.io.guess import remarks
from clusterkit.io.guess.delimiters import Row
from clusterkit.io.numerals import looks_numeric
from clusterkit.options import SPACES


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
        if remarks.has_mark(cells[0], self.missing):
            return remarks.is_comment(cells, self._fits(cells), self.numeric, self.missing)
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
