"""Working out, from the first lines of a text, its delimiter, its header and where data starts."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from clusterkit.errors import DataError
from clusterkit.tables import splitting
from clusterkit.tables.numerals import MISSING_MARKS, UNIT, looks_numeric
from clusterkit.tables.options import SPACES, ReadOptions

_DELIMITERS = "\t;|,"  # in order of preference: a comma may be a decimal mark
_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[\r\n]', re.IGNORECASE)
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|{UNIT}|units?|years?|USD|EUR|-", re.IGNORECASE)
_YEARS = range(1800, 2101)


@dataclass
class Row:
    cells: list[str]
    start: int
    end: int

    @cached_property
    def numeric(self) -> list[bool]:
        return [looks_numeric(cell) for cell in self.cells]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith(("# ", "% ", "##")) or self.cells[0] in ("#", "%")


@dataclass
class Layout:
    delimiter: str
    width: int
    least_width: int  # a row may leave off the cells after its last number
    data_start: int
    names: list[str] | None = None
    header: bytes | None = None  # as typed, if it has a cell for every column
    notes: list[str] = field(default_factory=list)


def find_layout(sample: bytes, options: ReadOptions, name: str, first_line: int) -> Layout:
    """`sample` is whole lines, from the first that --skip-rows left."""
    declared = _SEP_LINE.match(sample)
    given = options.delimiter or (declared[1].decode() if declared else None)
    delimiter, rows = _choose_delimiter(sample, given, options.decimal)
    rows = [row for row in rows if not declared or row.start >= declared.end()]
    if not rows:
        raise DataError(f"{name} is empty")
    shape = _Shape(rows, delimiter, options)
    header, first = shape.find_header()
    start = rows[first].start if first < len(rows) else len(sample)
    layout = Layout(delimiter, shape.width, max(shape.numeric, default=0) + 1, start)

    def line(row: Row) -> int:
        return first_line + splitting.count_lines(sample[: row.start])

    top = first if header is None else header
    if top:
        layout.notes.append(f"skipped the text above line {line(rows[top])}")
    if header is None:
        return layout
    row = rows[header]
    if first > header + 1:
        layout.notes.append(f"skipped line {line(rows[header + 1])}, which holds units")
    if options.header is None and shape.is_data(row):
        layout.notes.append(
            f"took the numbers on line {line(row)} as column names; --no-header makes them data"
        )
    layout.names = shape.name_columns(row, f"{name}, line {line(row)}")
    layout.width = len(layout.names)
    if layout.names == row.cells:
        layout.header = sample[row.start : row.end]
    return layout


def _split_rows(sample: bytes, delimiter: str) -> list[Row]:
    quotes = splitting.find_quotes(sample, delimiter)
    end = splitting.end_of_records(sample, quotes) or len(sample)
    chunk = splitting.Chunk(sample[:end], quotes[quotes < end][: len(quotes) // 2 * 2], 1, False)
    records = splitting.split(chunk, delimiter)
    starts = records.starts[records.first].tolist()
    ends = records.ends[records.first + records.counts - 1].tolist()
    rows = (
        Row(splitting.cell_texts(chunk, records, record), start, end)
        for record, (start, end) in enumerate(zip(starts, ends, strict=True))
    )
    return [row for row in rows if any(row.cells)]


def _body(rows: list[Row]) -> list[Row]:
    """The rows of the commonest width among those that hold a number."""
    telling = [row for row in rows if any(row.numeric) and not row.is_comment] or rows
    # In a tie, a width that the header shares wins.
    widths, everywhere = (Counter(len(row.cells) for row in some) for some in (telling, rows))
    width = max(widths, key=lambda width: (widths[width], everywhere[width], width), default=0)
    return [row for row in telling if len(row.cells) == width]


def _choose_delimiter(
    sample: bytes, given: str | None, decimal: str | None
) -> tuple[str, list[Row]]:
    if given:
        return given, _split_rows(sample, given)
    lines = [line for line in sample.splitlines() if not line.startswith((b"#", b"%"))]
    with_digits = sum(re.search(rb"\d", line) is not None for line in lines)

    def score(rows: list[Row]) -> int:
        body = _body(rows)
        spanned = sum(1 + splitting.count_lines(sample[row.start : row.end]) for row in body)
        if not body or len(body[0].cells) < 2 or 2 * spanned < with_digits:
            return 0
        return 1 + sum(sum(row.numeric) for row in body)

    commas_are_decimal = decimal == "," and b'"' not in sample
    candidates = _DELIMITERS.replace(",", "") if commas_are_decimal else _DELIMITERS
    splits = {mark: _split_rows(sample, mark) for mark in candidates if mark.encode() in sample}
    scores = {mark: score(rows) for mark, rows in splits.items()}
    best = max(filter(scores.get, scores), key=scores.__getitem__, default=None)
    if best is None or (best == "," and not re.search(rb"\D,|,\D", sample)):
        spaced = _split_rows(sample, SPACES)
        cells = (pair for row in spaced for pair in zip(row.cells, row.numeric, strict=True))
        if score(spaced) and (best is None or all(ok for cell, ok in cells if "," in cell)):
            return SPACES, spaced
    best = best or (";" if commas_are_decimal else ",")
    return best, splits.get(best) or _split_rows(sample, best)


class _Shape:
    """What the rows of data look like, and so which rows above them are something else."""

    def __init__(self, rows: list[Row], delimiter: str, options: ReadOptions) -> None:
        self.rows, self.delimiter, self.options = rows, delimiter, options
        self.missing = {*MISSING_MARKS, *options.na}
        self.body = _body(rows)
        self.width = len(self.body[0].cells)
        self.numeric = [column for column in range(self.width) if self._is_numeric(column)]

    def _is_numeric(self, column: int) -> bool:
        filled = [row.numeric[column] for row in self.body if row.cells[column] not in self.missing]
        return 2 * sum(filled) >= len(filled) > 0

    def _over_numbers(self, row: Row) -> list[str]:
        """The row's cells in the numeric columns, less missing ones."""
        cells = [""] * (self.width - len(row.cells)) + row.cells
        return [cells[column] for column in self.numeric if cells[column] not in self.missing]

    def is_data(self, row: Row) -> bool:
        if len(row.cells) < self.width or (row.is_comment and row.cells[0] != "#"):
            return False
        cells = self._over_numbers(row)
        words = sum(not looks_numeric(cell) and not cell[0].isdigit() for cell in cells)
        return any(map(looks_numeric, cells)) and 2 * words < len(cells)

    def _is_firm_data(self, row: Row) -> bool:
        full = 2 * len(self._over_numbers(row)) > len(self.numeric)
        return full and len(row.cells) == self.width and self.is_data(row)

    def _could_name(self, row: Row) -> bool:
        cells = self._uncommented(row)
        if row.is_comment and row.cells[0] != "#" and len(cells) != self.width:
            return False
        too_long = self.delimiter == SPACES and len(cells) > self.width
        title = self.width > 2 and sum(map(bool, cells)) == 1 and bool(cells[0])
        if len(cells) < self.width - 1 or too_long or title or self.is_data(row):
            return False
        return bool(self._over_numbers(row))

    def _uncommented(self, row: Row) -> list[str]:
        """NumPy and others write the names as a comment."""
        first = row.cells[0].lstrip("#% ")
        if not row.is_comment or (not first and self.delimiter != SPACES):
            return row.cells
        return [first, *row.cells[1:]] if first else row.cells[1:]

    def find_header(self) -> tuple[int | None, int]:
        """The positions among the rows of the header, if any, and of the first row of data."""
        rows, wanted = self.rows, self.options.header
        if self.options.skip_rows is not None and wanted is not None:
            return (0, 1) if wanted else (None, 0)
        if not self.numeric:
            top = rows.index(self.body[0])
            return (None, top) if wanted is False else (top, top + 1)
        firm = next((at for at, row in enumerate(rows) if self._is_firm_data(row)), len(rows))
        if wanted is None and self._is_numeric_header(firm):
            return firm, firm + 1
        named = [at for at in range(firm) if self._could_name(rows[at])]
        if named and wanted is not False:
            header = named[-1]
            if header - 1 in named and _are_units(rows[header], rows[header - 1]):
                return header - 1, header + 1
            return header, header + 1
        top = next((at for at in range(firm) if self._may_be_data(rows[at])), firm)
        top = min(top, len(rows) - 1) if self.options.skip_rows is None else 0
        return (top, top + 1) if wanted else (None, top)

    def _may_be_data(self, row: Row) -> bool:
        """Such a row is never skipped as a title: it is read, or it is an error."""
        if row.is_comment or not (any(row.cells[1:]) or row.numeric[0] or self.width == 1):
            return False
        if len(row.cells) == self.width:
            return self.delimiter != SPACES or not self._could_name(row) or any(row.numeric)
        return len(row.cells) > 1 and 2 * sum(row.numeric) > len(row.cells)

    def _is_numeric_header(self, at: int) -> bool:
        """Years, or evenly spaced labels such as 0, 1, 2, over data that is nothing like them."""
        if at + 2 >= len(self.rows):
            return False
        row = self.rows[at]
        labelled = [column for column in self.numeric if row.numeric[column]]
        if len(labelled) < 2 or not all(re.fullmatch(r"\d{1,9}", row.cells[c]) for c in labelled):
            return False
        labels = [int(row.cells[column]) for column in labelled]
        steps = {after - before for before, after in pairwise(labels)}
        below = [other.cells[c] for other in self.body if other is not row for c in labelled]
        whole = [int(cell) for cell in below if re.fullmatch(r"-?\d{1,9}", cell)]
        if all(label in _YEARS for label in labels) and (min(steps) > 0 or max(steps) < 0):
            return 4 * sum(value in _YEARS for value in whole) < len(below)
        if len(steps) > 1 or min(steps) <= 0 or any(map(self._could_name, self.rows[:at])):
            return False
        if not row.cells[0] and all(other.cells[0] for other in self.body if other is not row):
            return True
        counted = len(labels) > 2 or labels == [0, 1]
        return counted and len(self.body) >= 10 and 10 * len(whole) < len(below)

    def name_columns(self, header: Row, place: str) -> list[str]:
        names = self._uncommented(header)
        if len(names) != self.width - 1:
            return names + [""] * (self.width - len(names))
        body = [row.cells for row in self.body if row is not header]
        if not any(cells[-1] for cells in body):
            return [*names, ""]
        if self.width == 2 and self.delimiter == "," and all(cells[1].isdigit() for cells in body):
            raise DataError(
                f"{place}: one name stands over cells such as {','.join(body[0])}; if that is "
                "one number pass --decimal , and if it is two, name both columns"
            )
        # R leaves the column of row names unnamed.
        if len({cells[0] for cells in body}) < len(body):
            raise DataError(
                f"{place}: {len(names)} names stand over {self.width} columns; add the missing "
                "name, or pass over the line with --skip-rows"
            )
        return ["", *names]


def _are_units(row: Row, above: Row) -> bool:
    if len(row.cells) != len(above.cells):
        return False
    filled = [cell for cell in row.cells if cell]
    fewer = len(set(filled)) < len(set(above.cells) - {""})
    return fewer or 2 * sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in filled) > len(filled)
