"""Working out, from the first lines of a text, its header and where its data starts."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from clusterkit.errors import DataError
from clusterkit.tables import splitting
from clusterkit.tables.columns import is_result
from clusterkit.tables.delimiters import Row, body, choose_delimiter
from clusterkit.tables.numerals import MISSING_MARKS, UNIT, looks_numeric
from clusterkit.tables.options import SPACES, ReadOptions

_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[\r\n]', re.IGNORECASE)
_UNIT_CELL = re.compile(rf"[(\[].*[)\]]|{UNIT}|units?|years?|USD|EUR|:?---+:?", re.IGNORECASE)
_WHOLE = re.compile(r"-?\d{1,9}")
_YEARS = range(1800, 2101)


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
    delimiter, rows = choose_delimiter(sample, given, options.decimal)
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
    if len(layout.names) == len(row.cells):
        layout.header = sample[row.start : row.end]
    return layout


class _Shape:
    """What the rows of data look like, and so which rows above them are something else."""

    def __init__(self, rows: list[Row], delimiter: str, options: ReadOptions) -> None:
        self.rows, self.delimiter, self.options = rows, delimiter, options
        self.missing = {*MISSING_MARKS, *options.na}
        self.body = body(rows)
        self.width = len(self.body[0].cells)
        # The width without the empty cells that trailing delimiters leave.
        filled = (c for c in reversed(range(self.width)) if any(r.cells[c] for r in self.body))
        self.reach = next(filled, 0) + 1
        self.numeric = [column for column in range(self.width) if self._is_numeric(column)]

    def _is_numeric(self, column: int) -> bool:
        filled = [row.numeric[column] for row in self.body if row.cells[column] not in self.missing]
        return 2 * sum(filled) >= len(filled) > 0

    def _over_numbers(self, row: Row) -> list[str]:
        """The row's cells in the numeric columns, less missing ones."""
        cells = [""] * (self.reach - len(row.cells)) + row.cells
        return [cells[column] for column in self.numeric if cells[column] not in self.missing]

    def is_data(self, row: Row) -> bool:
        if len(row.cells) < self.reach or (row.is_comment and row.cells[0] != "#"):
            return False
        cells = self._over_numbers(row)
        words = sum(not looks_numeric(cell) and not cell[0].isdigit() for cell in cells)
        return any(map(looks_numeric, cells)) and 2 * words < len(cells)

    def _is_firm_data(self, row: Row) -> bool:
        full = 2 * len(self._over_numbers(row)) > len(self.numeric)
        return full and len(row.cells) <= self.width and self.is_data(row)

    def _could_name(self, row: Row) -> bool:
        cells = self._uncommented(row)
        if row.is_comment and row.cells[0] != "#" and len(cells) != self.width:
            return False
        too_long = self.delimiter == SPACES and len(cells) > self.width
        title = self.width > 2 and sum(map(bool, cells)) == 1 and bool(cells[0])
        if len(cells) < self.reach - 1 or too_long or title or self.is_data(row):
            return False
        return bool(self._over_numbers(row)) and not all(row.numeric)

    def _uncommented(self, row: Row) -> list[str]:
        """NumPy and others write the names as a comment."""
        first, *others = row.cells
        if self.delimiter == SPACES and row.is_comment:
            return others
        return [re.sub(r"^#+ (?!of )", "", first), *others]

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
        named = [at for at in named if not rows[at].is_comment] or named
        if named and wanted is not False:
            header = self._best_header(named)
            below = header + 1
            return header, below + (below in named and self._are_units(rows[below], rows[header]))
        top = next((at for at in range(firm) if self._may_be_data(rows[at])), firm)
        top = min(top, len(rows) - 1) if self.options.skip_rows is None else 0
        return (top, top + 1) if wanted else (None, top)

    def _best_header(self, named: list[int]) -> int:
        """In the last run of such rows, the first with a name for every numeric column.

        Rows of group names above it have gaps or repeats. Rows below it are units, or data
        with a mistake in it.
        """
        run = [named[-1]]
        while self.rows[run[0]].joined and run[0] - 1 in named:
            run.insert(0, run[0] - 1)
        width = len(self.rows[run[-1]].cells)

        def is_complete(row: Row) -> bool:
            if len(row.cells) != width:
                return False
            blank_index = 0 in self.numeric and not row.cells[0]
            return len(set(self._over_numbers(row))) + blank_index == len(self.numeric)

        return next((at for at in run if is_complete(self.rows[at])), run[-1])

    def _are_units(self, row: Row, header: Row) -> bool:
        cells = self._over_numbers(row)
        if any(row.numeric) or len(row.cells) != len(header.cells):
            return False
        known = sum(bool(_UNIT_CELL.fullmatch(cell)) for cell in cells)
        words = [cell for cell in cells if re.search(r"\w", cell)]
        return 2 * known >= max(1, len(words)) or len(set(words)) > 1

    def _may_be_data(self, row: Row) -> bool:
        """Such a row is never skipped as a title: it is read, or it is an error."""
        if row.is_comment or not (any(row.cells[1:]) or row.numeric[0] or self.width == 1):
            return False
        if len(row.cells) == self.width:
            return self.delimiter != SPACES or not self._could_name(row) or any(row.numeric)
        return len(row.cells) > 1 and 2 * sum(row.numeric) > len(row.cells)

    def _is_numeric_header(self, at: int) -> bool:
        """Years, times or wavelengths in order, over data that is nothing like them."""
        if at + 2 >= len(self.rows) or len(self.rows[at].cells) != self.width:
            return False
        row = self.rows[at]
        if any(is_result(row.cells[column]) for column in self.numeric):
            return True  # our own output, which always has a header
        labelled = [column for column in self.numeric if row.numeric[column]]
        others = [other.cells for other in self.body if other is not row]
        typed = [row.cells[column] for column in labelled]
        below = [cells[column] for cells in others for column in labelled]
        above = self.rows[at - 1] if row.joined else None
        if len(typed) < 2 or (above and self._could_name(above) and all(above.cells[1:])):
            return False
        if not all(map(_WHOLE.fullmatch, typed)):
            with_units = all(cell[-1].isalpha() and cell[0].isdigit() for cell in typed)
            return with_units and not any(re.search(r"\d ?[a-z]+$", cell) for cell in below)
        labels = [int(cell) for cell in typed]
        steps = {after - before for before, after in pairwise(labels)}
        whole = [int(cell) for cell in below if _WHOLE.fullmatch(cell)]
        if all(label in _YEARS for label in labels) and (min(steps) > 0 or max(steps) < 0):
            return 4 * sum(value in _YEARS for value in whole) < len(below)
        if min(steps) <= 0:
            return False
        if not row.cells[0] and all(cells[0] for cells in others):
            return True
        counted = len(labels) > 2 or labels == [0, 1]
        telling = len(others) >= 9 or len(labels) < self.width
        return counted and telling and 10 * len(whole) < len(below)

    def name_columns(self, header: Row, place: str) -> list[str]:
        names = self._uncommented(header)
        if self.delimiter == "\t" and len(names) > self.width == sum(map(bool, names)):
            return [name for name in names if name]  # tabs typed twice
        if len(names) >= self.reach:
            return names + [""] * (self.width - len(names))
        rows = [row.cells for row in self.body if row is not header]
        if self.width == 2 and self.delimiter == "," and all(cells[1].isdigit() for cells in rows):
            raise DataError(
                f"{place}: one name stands over cells such as {','.join(rows[0])}; if that is "
                "one number pass --decimal , and if it is two, name both or use --skip-rows"
            )
        # R leaves the column of row names unnamed.
        if len({cells[0] for cells in rows}) < len(rows):
            raise DataError(
                f"{place}: {len(names)} names stand over {self.width} columns; add the missing "
                "name, or pass over the line with --skip-rows"
            )
        return ["", *names] + [""] * (self.width - 1 - len(names))
