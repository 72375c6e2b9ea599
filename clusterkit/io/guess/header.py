"""Working out, from the first lines of a text, its header and where its data starts."""

import re
from itertools import pairwise

from clusterkit.errors import DataError
from clusterkit.io.guess import list_text, numeric_header, orange, remarks, roles
from clusterkit.io.guess.delimiters import Row, Splitter, body, choose_delimiter
from clusterkit.io.guess.layout import Layout
from clusterkit.io.guess.numeric_header import Verdict
from clusterkit.io.naming import is_result
from clusterkit.io.numerals import MISSING_MARKS, looks_numeric
from clusterkit.options import SPACES, ReadOptions

_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[\r\n]', re.IGNORECASE)
_REST_OF_LINE = re.compile(rb"[^\r\n]*(\r*\n|\r)?")
_LIST_OPENS, _LIST_CLOSES = r"[\[{(]+ ?[-+.\deE]*", r"[-+.\deE]* ?[\]})]+,?"


def find_layout(sample: bytes, split: Splitter, options: ReadOptions, name: str) -> Layout:
    """`sample` is whole lines, from the first that --skip-rows left."""
    declared = _SEP_LINE.match(sample)
    mark = options.delimiter or (declared[1].decode() if declared else None)
    delimiter, rows = (
        (mark, split(mark)) if mark else choose_delimiter(sample, split, options.decimal)
    )
    rows = [row for row in rows if not declared or row.start >= declared.end()]
    if not rows:
        raise DataError(f"{name} is empty")

    def line(row: Row) -> str:
        return f"line {(options.skip_rows or 0) + len(sample[: row.start + 1].splitlines())}"

    if 2 * len(lists := list(filter(_holds_list, rows))) > len(rows):
        raise DataError(
            f"{name}, {line(lists[0])}: the numbers are in brackets; remove the brackets, "
            "and save one row to a line"
        )
    shape = _Shape(rows, delimiter, options)
    header, first = shape.find_header()
    layout = shape.layout
    if header is not None:
        # Empty lines under the header may keep a place, so they belong to the data.
        rest = _REST_OF_LINE.match(sample, rows[first - 1].end)
        layout.data_start = rest.end() if rest else len(sample)
        if shape.skipped == [orange.DECLARATIONS] and first < len(rows):  # the roles are blank
            layout.data_start = rows[first].start
    elif first or declared:
        layout.data_start = rows[first].start
    if declared:
        layout.loses = "its sep= line"
    if top := first if header is None else header:
        layout.notes.append(f"skipped the text above {line(rows[top])}")
        layout.loses = f"the text above {line(rows[top])}"
    if shape.may_be_names:
        layout.warnings.append(
            f"took the numbers on {line(rows[first])} as data; --header makes them column names"
        )
    if header is None:
        return layout
    row = rows[header]
    if first > header + 1:
        more = f" to {line(rows[first - 1])}" if first > header + 2 else ""
        what = f"{'hold' if more else 'holds'} {' or '.join(dict.fromkeys(shape.skipped))}"
        layout.warnings.append(f"skipped {line(rows[header + 1])}{more}, which {what}")
        layout.loses = layout.loses or line(rows[header + 1])
    if options.header is None and shape.is_data(row):
        layout.warnings.append(
            f"took the numbers on {line(row)} as column names; --no-header makes them data"
        )
    elif options.header is None and remarks.may_be_sentence(shape.comment_in(row) or [""]):
        layout.warnings.append(
            f"took the comment on {line(row)} as column names; --no-header passes over it"
        )
    is_quoted = sample.startswith(b'"', shape.body[-1].start)
    layout.names = shape.name_columns(row, f"{name}, {line(row)}", is_quoted)
    layout.width = len(layout.names)
    layout.ruled_out |= orange.ruled_out_by_names(layout.names)
    if len(layout.names) == len(row.cells):
        layout.header = sample[row.start : row.end]
    return layout


def _holds_list(row: Row) -> bool:
    """Whether the row has a list of numbers, such as [1.5, 2.5], that the delimiter cut up."""
    bracketed = [cell for cell in row.cells if cell.strip("[]{}(),") != cell]
    patterns = _LIST_OPENS, _LIST_CLOSES
    return all(any(re.fullmatch(pattern, cell) for cell in bracketed) for pattern in patterns)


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
        marked = sum(remarks.has_mark(row.cells[0], self.missing) for row in self.body)
        self.layout = Layout(delimiter, self.width, self.numeric, self.missing)
        self.layout.marks_are_usual = 2 * marked > len(self.body) and 0 not in self.numeric
        self.may_be_names = False  # of the first row of data
        self.skipped: list[str] = []  # what each line between the header and the data holds
        self.layout.lists = self._find_lists()

    def _find_lists(self) -> list[int]:
        """The columns whose text is long lists of numbers."""
        rows = [row.cells for row in self.body]
        texts = sorted(set(range(self.width)) - set(self.numeric))
        columns = (
            (row[c] for row in rows[1:] or rows if row[c] not in self.missing) for c in texts
        )
        return [c for c, cells in zip(texts, columns, strict=True) if list_text.are_lists(cells)]

    def _is_numeric(self, column: int) -> bool:
        filled = [row.numeric[column] for row in self.body if row.cells[column] not in self.missing]
        return 2 * sum(filled) >= len(filled) > 0

    def _over_numbers(self, row: Row) -> list[str]:
        """The row's cells in the numeric columns, less missing ones."""
        cells = [""] * (self.reach - len(row.cells)) + row.cells
        return [cells[column] for column in self.numeric if cells[column] not in self.missing]

    def _is_comment(self, row: Row) -> bool:
        return remarks.has_mark(row.cells[0], self.missing) and self.layout.is_remark(row.cells)

    def is_data(self, row: Row) -> bool:
        if len(row.cells) < self.reach or self._is_comment(row):
            return False
        cells = self._over_numbers(row)
        words = sum(not looks_numeric(cell) and not cell[0].isdigit() for cell in cells)
        return any(map(looks_numeric, cells)) and 2 * words < len(cells)

    def _is_firm_data(self, row: Row) -> bool:
        full = 2 * len(self._over_numbers(row)) > len(self.numeric)
        return full and len(row.cells) <= self.width and self.is_data(row)

    def _could_name(self, row: Row) -> bool:
        cells = self._uncommented(row)
        if row.is_comment and len(cells) != self.width and not self._is_number_sign(row):
            return False
        if self._is_comment(row) and all(looks_numeric(c.lstrip("#% ")) for c in cells):
            return False  # a row that was commented out
        if not self.options.header and remarks.is_sentence(self.comment_in(row) or [""]):
            return False
        too_long = self.delimiter == SPACES and len(cells) > self.width
        title = self.width > 2 and sum(map(bool, cells)) == 1 and bool(cells[0])
        if len(cells) < self.reach - 1 or too_long or title or self.is_data(row):
            return False
        return bool(self._over_numbers(row)) and not all(row.numeric)

    def comment_in(self, row: Row) -> list[str]:
        """The cells of a line that opens as a comment, not as "# of items" or "% paid" does."""
        is_marked = re.match(r"#+ ?(?!of )[^\W\d]", row.cells[0])
        is_spaced = self.delimiter == SPACES and row.is_comment and not self._is_number_sign(row)
        return self._uncommented(row) if is_marked or is_spaced else []

    def _is_number_sign(self, row: Row) -> bool:
        """Whether the line's # is the name of the first column."""
        return row.cells[0] == "#" and (self.delimiter != SPACES or self._first_steps(row) == {1})

    def _first_steps(self, header: Row) -> set[float]:
        """The steps down the first column, if it is whole numbers."""
        cells = [row.cells[0] for row in self.body if row is not header]
        if not all(map(str.isdecimal, cells)):
            return set()
        return {later - earlier for earlier, later in pairwise(map(float, cells))} or {1}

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
        above = rows[: rows.index(self.body[0])]
        for at in range(len(above) or 1) if wanted is not False else ():
            if declared := orange.declared([row.cells for row in rows[at : at + 3]]):
                self.skipped, self.layout.ruled_out = declared
                return at, at + 1 + len(self.skipped)
        # Lists tell the header from the data where no column of numbers has a name.
        if not self.numeric or (self.layout.lists and not any(map(self._could_name, above))):
            top = next(at for at, row in enumerate(rows) if self._may_open_table(row))
            return (top, top + 1) if self._is_header(rows[top]) else (None, top)
        firm = next((at for at, row in enumerate(rows) if self._is_firm_data(row)), len(rows))
        verdict = self._judge_numbers(firm) if wanted is None else Verdict.DATA
        if verdict is Verdict.NAMES:
            return firm, firm + 1
        named = [at for at in range(firm) if self._could_name(rows[at])]
        named = [at for at in named if not rows[at].is_comment] or named
        if named and wanted is not False:
            header = self._best_header(named)
            below = header + 1
            while below in named and (what := self._subheader(rows[below], rows[header])):
                self.skipped.append(what)
                below += 1
            return header, below
        top = next((at for at in range(firm) if self._may_be_data(rows[at])), firm)
        top = min(top, len(rows) - 1) if self.options.skip_rows is None else 0
        self.may_be_names = verdict is Verdict.EITHER and top == firm
        return (top, top + 1) if wanted else (None, top)

    def _may_open_table(self, row: Row) -> bool:
        """Where no column of numbers shows the way. A title leaves the lists' cells empty."""
        if not self.layout.lists:
            return row is self.body[0]
        is_full = len(row.cells) == self.width and all(row.cells[c] for c in self.layout.lists)
        return is_full or (row is self.body[0] and any(row.numeric))

    def _is_header(self, row: Row) -> bool:
        if self.options.header is not None:
            return self.options.header
        cells = [row.cells[c] for c in self.layout.lists if c < len(row.cells)]
        return not any(cell in self.missing or list_text.are_lists([cell]) for cell in cells)

    def _best_header(self, named: list[int]) -> int:
        """In the last run of such rows, the first with a name for every numeric column.

        Rows of group names above it have gaps or repeats. Rows below it are units, or data
        with a mistake in it. But dates with no label beside them are names, under any group name.
        """
        run = [named[-1]]
        while self.rows[run[0]].joined and run[0] - 1 in named:
            run.insert(0, run[0] - 1)
        width = len(self.rows[run[-1]].cells)

        def is_complete(row: Row) -> bool:
            unnamed = (not row.cells[c] for c in self.layout.lists if c < width)
            if len(row.cells) != width or any(unnamed):
                return False
            blank_index = 0 in self.numeric and not row.cells[0]
            return len(set(self._over_numbers(row))) + blank_index == len(self.numeric)

        def is_dated(row: Row) -> bool:
            return not row.cells[0] and all(map(roles.DATE_TEXT.match, self._over_numbers(row)))

        complete = [at for at in run if is_complete(self.rows[at])] or run[-1:]
        return next((at for at in complete if is_dated(self.rows[at])), complete[0])

    def _subheader(self, row: Row, header: Row) -> str | None:
        if any(row.numeric) or len(row.cells) != len(header.cells):
            return None
        numeric = set(self.numeric)
        over_text = [cell for at, cell in enumerate(row.cells[: self.reach]) if at not in numeric]
        return remarks.subheader(self._over_numbers(row), over_text, len(self.numeric))

    def _may_be_data(self, row: Row) -> bool:
        """Such a row is never skipped as a title: it is read, or it is an error."""
        if len(row.cells) == 1 and row.cells[0] in self.missing:
            return True
        if self._is_comment(row) or not (any(row.cells[1:]) or row.numeric[0] or self.width == 1):
            return False
        if len(row.cells) == self.width:
            return self.delimiter != SPACES or not self._could_name(row) or any(row.numeric)
        return len(row.cells) > 1 and 2 * sum(row.numeric) > len(row.cells)

    def _judge_numbers(self, at: int) -> Verdict:
        """Whether the first row that has numbers is the header."""
        if at + 2 >= len(self.rows) or len(self.rows[at].cells) != self.width:
            return Verdict.DATA
        row = self.rows[at]
        if any(is_result(row.cells[column]) for column in self.numeric):
            return Verdict.NAMES  # our own output, which always has a header
        columns = [column for column in self.numeric if row.numeric[column]]
        top = [row.cells[column] for column in columns]
        # Years may stand under a row of group names, or apart from details of the export.
        just_above = self.rows[at - 1 : at] if row.joined else []
        above = just_above if numeric_header.are_dates(top) else self.rows[:at]
        if any(self._could_name(other) and all(other.cells[1 : self.reach]) for other in above):
            return Verdict.DATA
        others = [other.cells for other in self.body if other is not row]
        headed = any(c[0].isalpha() and not looks_numeric(c) for c in self._over_numbers(row))
        headed |= not row.cells[0] and all(cells[0] for cells in others)
        below = [[cells[column] for column in columns] for cells in others]
        return numeric_header.judge(top, below, len(columns) < self.width, headed)

    def name_columns(self, header: Row, place: str, is_quoted: bool) -> list[str]:
        """`is_quoted` tells whether the cells of the first column are."""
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
        # R leaves the column of row names unnamed. Measurements there mean another name is missing.
        is_distinct = len({cells[0] for cells in rows}) == len(rows)
        if 0 in self.numeric:
            steps = self._first_steps(header)
            is_label = bool(steps) and (min(steps) > 0 or (is_quoted and is_distinct))
        else:
            # Between spaces a blank name leaves no trace, so it could be any column's.
            is_class = self.numeric == list(range(1, self.reach)) and self.delimiter != SPACES
            is_label = is_distinct or is_class
        if not is_label:
            raise DataError(
                f"{place}: {len(names)} names stand over {self.width} columns; add the missing "
                "name, or pass over the line with --skip-rows"
            )
        if not is_quoted:
            self.layout.notes.append("the header is one name short, so the first column has none")
        return ["", *names] + [""] * (self.width - 1 - len(names))
