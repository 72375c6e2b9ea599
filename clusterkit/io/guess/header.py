"""Working out, from the first lines of a text, its header and where its data starts.

A header may be numbers, such as years or wavelengths. Orange's has a line of types and a line of
roles under the names, or flags before them.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

import numpy as np

from clusterkit.errors import DataError
from clusterkit.io.columns import (
    CATEGORIES,
    DATES,
    TEXT,
    is_result,
)
from clusterkit.io.guess import roles
from clusterkit.io.guess.layout import (
    Layout,
    Row,
    Splitter,
    body,
    choose_delimiter,
    has_mark,
    is_sentence,
    may_be_sentence,
    subheader,
)
from clusterkit.io.guess.numbers import are_lists
from clusterkit.io.numerals import MISSING_MARKS, looks_numeric
from clusterkit.options import SPACES, ReadOptions
from clusterkit.support.arrays import Flags, Floats

_SEP_LINE = re.compile(rb'"?sep=([\t -~])"?[\r\n]', re.IGNORECASE)
_REST_OF_LINE = re.compile(rb"[^\r\n]*(\r*\n|\r)?")
_LIST_OPENS, _LIST_CLOSES = r"[\[{(]+ ?[-+.\deE]*", r"[-+.\deE]* ?[\]})]+,?"

_CALENDAR = re.compile(r"(1[89]\d\d|20\d\d|2100)((0[1-9]|1[0-2])([0-3]\d)?)?")
_MOST_CELLS = 20_000

_ORANGE = "Orange's types and roles"
# Why a column of each type or role is no feature. Each word may be cut to its first letter.
_BY_TYPE: dict[str, str | None] = {
    "continuous": None,
    "discrete": CATEGORIES,
    "string": TEXT,
    "time": DATES,
}
_BY_TYPE |= {word[0]: why for word, why in _BY_TYPE.items()} | {"text": TEXT}
_BY_ROLE = {role: f"marked as {role}" for role in ("class", "meta", "ignore", "weight")}
_BY_ROLE |= {word[0]: why for word, why in _BY_ROLE.items()}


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
        if shape.skipped == [_ORANGE] and first < len(rows):  # the roles are blank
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
    elif options.header is None and may_be_sentence(shape.comment_in(row) or [""]):
        layout.warnings.append(
            f"took the comment on {line(row)} as column names; --no-header passes over it"
        )
    is_quoted = sample.startswith(b'"', shape.body[-1].start)
    layout.names = shape.name_columns(row, f"{name}, {line(row)}", is_quoted)
    layout.width = len(layout.names)
    layout.ruled_out |= _orange_flags(layout.names)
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
        marked = sum(has_mark(row.cells[0], self.missing) for row in self.body)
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
        return [c for c, cells in zip(texts, columns, strict=True) if are_lists(cells)]

    def _is_numeric(self, column: int) -> bool:
        filled = [row.numeric[column] for row in self.body if row.cells[column] not in self.missing]
        return 2 * sum(filled) >= len(filled) > 0

    def _over_numbers(self, row: Row) -> list[str]:
        """The row's cells in the numeric columns, less missing ones."""
        cells = [""] * (self.reach - len(row.cells)) + row.cells
        return [cells[column] for column in self.numeric if cells[column] not in self.missing]

    def _is_comment(self, row: Row) -> bool:
        return has_mark(row.cells[0], self.missing) and self.layout.is_remark(row.cells)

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
        if not self.options.header and is_sentence(self.comment_in(row) or [""]):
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
            if declared := _orange_header([row.cells for row in rows[at : at + 3]]):
                self.skipped, self.layout.ruled_out = declared
                return at, at + 1 + len(self.skipped)
        # Lists tell the header from the data where no column of numbers has a name.
        if not self.numeric or (self.layout.lists and not any(map(self._could_name, above))):
            top = next(at for at, row in enumerate(rows) if self._may_open_table(row))
            return (top, top + 1) if self._is_header(rows[top]) else (None, top)
        firm = next((at for at, row in enumerate(rows) if self._is_firm_data(row)), len(rows))
        verdict = self._judge_numbers(firm) if wanted is None else _Verdict.DATA
        if verdict is _Verdict.NAMES:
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
        self.may_be_names = verdict is _Verdict.EITHER and top == firm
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
        return not any(cell in self.missing or are_lists([cell]) for cell in cells)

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
        return subheader(self._over_numbers(row), over_text, len(self.numeric))

    def _may_be_data(self, row: Row) -> bool:
        """Such a row is never skipped as a title: it is read, or it is an error."""
        if len(row.cells) == 1 and row.cells[0] in self.missing:
            return True
        if self._is_comment(row) or not (any(row.cells[1:]) or row.numeric[0] or self.width == 1):
            return False
        if len(row.cells) == self.width:
            return self.delimiter != SPACES or not self._could_name(row) or any(row.numeric)
        return len(row.cells) > 1 and 2 * sum(row.numeric) > len(row.cells)

    def _judge_numbers(self, at: int) -> _Verdict:
        """Whether the first row that has numbers is the header."""
        if at + 2 >= len(self.rows) or len(self.rows[at].cells) != self.width:
            return _Verdict.DATA
        row = self.rows[at]
        if any(is_result(row.cells[column]) for column in self.numeric):
            return _Verdict.NAMES  # our own output, which always has a header
        columns = [column for column in self.numeric if row.numeric[column]]
        top = [row.cells[column] for column in columns]
        # Years may stand under a row of group names, or apart from details of the export.
        just_above = self.rows[at - 1 : at] if row.joined else []
        above = just_above if _are_dates(top) else self.rows[:at]
        if any(self._could_name(other) and all(other.cells[1 : self.reach]) for other in above):
            return _Verdict.DATA
        others = [other.cells for other in self.body if other is not row]
        headed = any(c[0].isalpha() and not looks_numeric(c) for c in self._over_numbers(row))
        headed |= not row.cells[0] and all(cells[0] for cells in others)
        below = [[cells[column] for column in columns] for cells in others]
        return _judge_first_line(top, below, len(columns) < self.width, headed)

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


class _Verdict(Enum):
    DATA = auto()
    EITHER = auto()
    NAMES = auto()


def _judge_first_line(
    top: Sequence[str], below: Sequence[Sequence[str]], labelled: bool, headed: bool
) -> _Verdict:
    """Names run in order, and differ from the numbers below in size, spacing or digits.

    The table is `labelled` if it has other columns than these, and `headed` if the line's cell
    in one of those is no data: a word over numbers, or a blank over labels.
    """
    if len(top) < 2 or len(below) < 2:
        return _Verdict.DATA
    below = below[: 10 + _MOST_CELLS // len(top)]
    names = np.array(list(map(_value, top)))
    if np.isnan(names).any():
        cells = (cell for row in below for cell in row)
        with_units = all(cell[-1].isalpha() and cell[0].isdigit() for cell in top)
        bare_below = with_units and not any(re.search(r"\d ?[a-z]+$", cell) for cell in cells)
        return _Verdict.NAMES if bare_below else _Verdict.DATA
    if not _in_order(names):
        return _Verdict.DATA
    if _are_dates(top):
        dated = np.mean([_are_dates([cell]) for row in below for cell in row])
        return _Verdict.NAMES if dated < 0.25 else _Verdict.DATA
    values = np.array([list(map(_value, row)) for row in below])
    with np.errstate(all="ignore"):
        digits = max(map(_decimals, top))
        finer = [_decimals(cell) > digits for row in below for cell in row if cell[-1:].isdigit()]
        return _weigh(names, values, 4 * sum(finer) > 3 * len(finer), labelled, headed)


def _are_dates(cells: Sequence[str]) -> bool:
    """Years, or months or days written as 202301 or 20230131."""
    return all(map(_CALENDAR.fullmatch, cells))


def _weigh(names: Floats, values: Floats, rounder: bool, labelled: bool, headed: bool) -> _Verdict:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    gap = np.maximum(low - names, names - high)
    nearest = np.minimum(abs(names), abs(np.clip(names, low, high)))
    apart = bool(((gap > 9 * nearest) | ((gap > 3 * (high - low)) & (len(values) > 2))).all())
    count, rising = len(names), names[1] > names[0]
    even = count > 2 and bool(_is_even(names)) and _is_even(values).mean() < 0.5
    alone_in_order = _in_order(values).mean() < 0.1
    close_together = np.ptp(names) < 0.05 * abs(names).min()
    positions = names.tolist() == [0, 1]  # as pandas names two columns
    if (
        (headed and (even or rounder or count > 3 or (gap > 0).mean() > 0.5))
        or (count >= 6 and even)
        or (count >= 8 and alone_in_order)
        or (apart and (even or close_together or (count >= 5 and alone_in_order)))
        or (rounder and even)
        or (rounder and rising and (count > 2 or positions) and (labelled or len(values) >= 9))
    ):
        return _Verdict.NAMES
    ambiguous = apart or (count > 2 and rounder) or (even and (count > 3 or (gap > 0).all()))
    return _Verdict.EITHER if ambiguous else _Verdict.DATA


def _value(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _decimals(cell: str) -> int:
    fraction = re.search(r"[.,](\d*[1-9])", cell)
    return len(fraction[1]) if fraction else 0


def _in_order(rows: Floats) -> Flags:
    later, earlier = rows[..., 1:], rows[..., :-1]
    return np.asarray((later > earlier).all(axis=-1) | (later < earlier).all(axis=-1))


def _is_even(rows: Floats) -> Flags:
    steps = np.diff(rows)
    return np.asarray(np.ptp(steps, axis=-1) <= 0.01 * abs(steps[..., 0]))


def _orange_header(lines: list[list[str]]) -> tuple[list[str], dict[int, str]] | None:
    """From three lines: what those under the names hold, and the columns ruled out.

    In place of a type, a discrete column may list its values.
    """
    if len(lines) < 3 or len(lines[1]) != len(lines[0]):
        return None
    types, marks = lines[1], [cell.split() for cell in lines[2]]
    typed = sum(cell in _BY_TYPE for cell in types)
    if not typed or not all(cell in _BY_TYPE or " " in cell or not cell for cell in types):
        return None
    has_roles = all(word in _BY_ROLE or "=" in word for words in marks for word in words)
    # A row of data may be letters too, but then so is the next.
    is_spelled_out = any(cell in ("continuous", "discrete") for cell in types)
    if not (is_spelled_out or (not all(marks) if has_roles else _is_over_numbers(*lines[1:]))):
        return None
    reasons = {c: _BY_TYPE.get(cell, CATEGORIES) for c, cell in enumerate(types) if cell}
    if has_roles:
        reasons |= {c: _BY_ROLE[w] for c, words in enumerate(marks) for w in words if w in _BY_ROLE}
    return [_ORANGE] * (1 + has_roles), {c: why for c, why in reasons.items() if why}


def _is_over_numbers(types: list[str], row: list[str]) -> bool:
    under = [cell for kind, cell in zip(types, row, strict=False) if kind == "c"]
    is_numeric = all(re.fullmatch(r"[-+.\deE?]*", cell) for cell in under)
    return bool(under) and is_numeric and all(cell in _BY_TYPE for cell in types if cell)


def _orange_flags(names: list[str]) -> dict[int, str]:
    """As in "cD#species" and "mS#name"."""
    flags = ((column, re.match(r"([cmi])[CDST]#\w", name)) for column, name in enumerate(names))
    return {column: _BY_ROLE[found[1]] for column, found in flags if found}
