"""One chunk of delimited text as rows of data: which records count, and where their cells are."""

from collections.abc import Callable
from functools import cache, cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from clusterkit import native
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, Cells, Oddity
from clusterkit.io.guess import remarks, summaries
from clusterkit.io.guess.layout import Layout
from clusterkit.io.numerals import NumberReader, looks_numeric
from clusterkit.io.text import splitting
from clusterkit.options import SPACES
from clusterkit.support.arrays import Flags, Floats, Ints

_SAVED_PER_CELL = 1e-8  # seconds, by the kernel
_MOST_NUMBERED = 256  # distinct cells of a column, by the kernel
_LETTERS = 0x5F5F5F  # three bytes without their case
_CLOSING_LINES = 200  # to look for footnotes in
_MARKED = "opens with a comment mark, but has the cells of a row; delete it if it is a comment"


def _is_among(codes: Ints, choices: bytes) -> Flags:
    return np.asarray(reduce(np.logical_or, (codes == choice for choice in choices)))


def _hash(edges: NDArray[np.uint32]) -> NDArray[np.uint32]:
    return np.asarray((edges & _LETTERS) * np.uint32(2654435761) >> 16)


@cache
def _edges_of_labels() -> Flags:
    """Which three bytes can open a label, and which can close one, by their hash."""
    words = [word.encode() for word in summaries.STATISTICS]
    heads = [(word + bytes([after]))[:3] for word in words for after in b'\t\n\r ",.:;|']
    tails = [(word + after)[-3:] for word in words if len(word) > 2 for after in (b"", b":", b")")]
    tables = np.zeros((2, 1 << 16), bool)
    for table, edges in zip(tables, (heads, tails), strict=True):
        table[_hash(np.frombuffer(b" ".join(edges) + b" ", "<u4"))] = True
    return tables


def _may_be_labels(data: bytes, starts: Ints, ends: Ints) -> Ints:
    """The cells that may label a summary. A look at their edges rules out nearly all."""
    padded = bytes(4) + data + bytes(4)
    head, tail = (
        np.ndarray(len(data) + 1, "<u4", padded, offset, strides=(1,))[edges.astype(np.intp)]
        for offset, edges in ((4, starts), (0, ends))
    )
    if b'"' in data:
        head = np.where(head & 0xFF == ord('"'), head >> 8, head)
        tail = np.where(tail >> 24 == ord('"'), tail << 8, tail)
    opens, closes = _edges_of_labels()
    is_padded = (head & 0xFF == ord(" ")) | (tail >> 24 == ord(" "))
    return np.flatnonzero(is_padded | opens.take(_hash(head)) | closes.take(_hash(tail >> 8)))


class TextBlock(Block):
    def __init__(
        self, chunk: splitting.Chunk, layout: Layout, table: str, place: Callable[[int], str]
    ) -> None:
        self._chunk, self._layout, self._place_of_line = chunk, layout, place
        self._records = splitting.split(chunk, layout.delimiter)
        self.width, self.size = layout.width, len(chunk.data)
        self.first_line = chunk.first_line
        self.oddities: list[Oddity] = []
        self._holding: list[Ints] = []  # records that keep a place
        self._valueless: list[int] = []  # records that are one missing mark, for a whole row
        self._keep(np.flatnonzero(self._is_data()))
        if not self._regular:
            self._check_ragged(table)

    def drop(self, rows: Ints, reason: str, holding: Flags) -> None:
        """Take rows out. Those `holding` keep a place."""
        self._report(self._kept[rows], reason)
        self._holding.append(self._kept[rows[holding]])
        self._keep(np.delete(self._kept, rows))
        for stale in ("_spans", "_overlong", "held", "summary_labels"):
            vars(self).pop(stale, None)

    @cached_property
    def summary_labels(self) -> tuple[Ints, Ints, arrow.Array]:
        """The rows with a label such as Total, with the column and the text of each label."""
        data, (starts, ends) = self._chunk.data, self._spans
        columns = np.full(self.rows, -1, np.int32)
        for column in reversed(self._layout.label_columns):
            rows: Ints
            if column in self._layout.numeric:
                opening = np.frombuffer(data, np.uint8).take(starts[:, column])
                rows = np.flatnonzero((opening > ord("9")) | _is_among(opening, b'" '))
            else:
                rows = _may_be_labels(data, starts[:, column], ends[:, column])
            if len(rows):
                cells = self._cells_at(starts[rows, column], ends[rows, column])
                columns[rows[arrow.matches(cells, summaries.LABEL)]] = column
        rows = np.flatnonzero(columns >= 0)
        columns = columns[rows]
        return rows, columns, self._cells_at(starts[rows, columns], ends[rows, columns])

    @cached_property
    def held(self) -> Ints:  # type: ignore[override]
        before = np.searchsorted(self._kept, np.concatenate(self._holding))
        if self.width == 1:
            blank = np.searchsorted(self._kept, splitting.blank_lines(self._chunk, self._records))
            before = np.append(before, blank[blank < self.rows] if self._chunk.last else blank)
        return np.sort(before)

    def _keep(self, records: Ints) -> None:
        self._kept = records
        self.rows = len(self._kept)
        self._regular = bool((self._records.counts[self._kept] == self.width).all())

    def text(self, column: int) -> arrow.Array:
        return self.cells(slice(None), [column])

    def numbers(self, columns: list[int], reader: NumberReader) -> Floats | None:
        wanted = columns if len(columns) < self.width else slice(None)
        starts, ends = self._edges(slice(None), wanted)
        kernels = native.load("clusterkit.io.text.scanner", _SAVED_PER_CELL * len(starts))
        if not kernels:
            values = reader.plain(self._cells_at(starts, ends))
            return None if values is None else values.reshape(self.rows, len(columns))
        text, values = np.frombuffer(self._chunk.data, np.uint8), np.empty(len(starts))
        if kernels.read_cells(text, starts, ends, ord(reader.decimal or "."), values):
            unread = np.flatnonzero(np.isnan(values))
            if (rest := reader.plain(self._cells_at(starts[unread], ends[unread]))) is None:
                return None
            values[unread] = rest
        return values.reshape(self.rows, len(columns))

    def encoded(self, columns: list[int]) -> list[Cells]:
        saving = 4 * _SAVED_PER_CELL * self.rows * len(columns)
        if not (saving and (kernels := native.load("clusterkit.io.text.scanner", saving))):
            return super().encoded(columns)
        words = np.frombuffer(self._chunk.data + bytes(16 - self.size % 8), np.uint64)
        starts, ends = (np.ascontiguousarray(edges, np.int32) for edges in self._spans)
        count = len(columns)
        slots, sizes = np.zeros((count, 1024), np.int32), np.zeros(count, np.int32)
        firsts, counts = np.zeros((2, count, _MOST_NUMBERED), np.int32)
        places = np.empty((count, self.rows), np.int32)
        tables = slots, firsts, counts, sizes, places
        kernels.number_cells(words, starts, ends, np.array(columns, np.int64), *tables)
        found = []
        for j, (column, size) in enumerate(zip(columns, sizes.tolist(), strict=True)):
            if size == _MOST_NUMBERED:
                found += super().encoded([column])
            else:
                rows = firsts[j, :size]
                distinct = self._cells_at(starts[rows, column], ends[rows, column])
                found.append(Cells(distinct, places[j], counts[j, :size]))
        return found

    def place(self, row: int) -> str:
        return self._place(self._kept[row])

    def lines(self, delimiter: str) -> arrow.Array:
        if delimiter != self._layout.delimiter or (delimiter == SPACES and not self._regular):
            return super().lines(delimiter)
        if self._regular:
            return self._lines(self._kept)
        return arrow.join_runs(arrow.slices(self._chunk.data, *self._spans), self.width, delimiter)

    def cells(self, rows: slice, columns: slice | list[int]) -> arrow.Array:
        """Row after row of cells, without their quotes."""
        return self._cells_at(*self._edges(rows, columns))

    def _edges(self, rows: slice, columns: slice | list[int]) -> tuple[Ints, Ints]:
        starts, ends = self._spans
        return starts[rows, columns].ravel(), ends[rows, columns].ravel()

    def _cells_at(self, starts: Ints, ends: Ints) -> arrow.Array:
        data, quotes = self._chunk.data, self._chunk.quotes
        if not len(quotes):
            return arrow.slices(data, starts, ends)
        opening = np.frombuffer(data, np.uint8)[starts]
        suspects = np.flatnonzero((opening == splitting.QUOTE) | (opening == ord(" ")))
        first, after = (np.searchsorted(quotes, edge[suspects]) for edge in (starts, ends))
        quoted, first, after = (found[after > first] for found in (suspects, first, after))
        starts, ends = starts.copy(), ends.copy()
        starts[quoted], ends[quoted] = quotes[first] + 1, quotes[after - 1]
        cells = arrow.slices(data, starts, ends)
        if not len(quoted) or b'""' not in arrow.to_bytes(cells):
            return cells
        escaped = arrow.from_numpy(np.bincount(quoted, minlength=len(starts)) > 0)
        return arrow.call("if_else", escaped, arrow.replace(cells, '""', '"'), cells)

    def _lines(self, records: Ints) -> arrow.Array:
        return arrow.slices(self._chunk.data, *self._records.bounds(records))

    def _place(self, record: int) -> str:
        start = self._records.starts[self._records.first[record]]
        return self._place_of_line(self._chunk.line(int(start)))

    def _is_data(self) -> Flags:
        """False for empty rows, repeats of the header, comments and lone remarks."""
        data, counts, layout = self._chunk.data, self._records.counts, self._layout
        starts, ends = self._records.bounds(slice(None))
        is_data = ends - starts >= counts
        # A row's first and last bytes rule nearly all rows out of each closer look.
        opening, closing = (np.frombuffer(data, np.uint8).take(edge) for edge in (starts, ends - 1))
        mark = rf"\x{ord(layout.delimiter):02x}"
        blanks = f' \t"{layout.delimiter}'.encode()
        hollow = np.flatnonzero(is_data & _is_among(opening, blanks) & _is_among(closing, blanks))
        if len(hollow) and self.width > 1:
            is_data[hollow] = arrow.matches(self._lines(hollow), rf'[^ \t"{mark}]')
        self._holding.append(np.flatnonzero(~is_data & (counts >= max(2, layout.least_width))))
        header = layout.header or b"\n"
        alike = np.flatnonzero((ends - starts == len(header)) & (opening == header[0]))
        if len(alike) and not all(map(looks_numeric, layout.names or ())):
            typed = arrow.from_strings([header.decode(errors="surrogateescape")])
            repeats = alike[arrow.is_in(self._lines(alike), typed)]
            is_data[repeats] = False
            self._report(repeats, "repeats the header")
        odd = (counts == 1) & (self.width > 1)
        marked = _is_among(opening, remarks.COMMENT_MARKS.encode())
        odd |= marked & (counts != self.width) if layout.marks_are_usual else marked
        skipped, doubted = self._footnotes(), []
        odd[skipped] = False
        for record in np.flatnonzero(is_data & odd).tolist():
            cells = splitting.cell_texts(self._chunk, self._records, record)
            if len(cells) == 1 and cells[0] in layout.missing:
                self._valueless.append(record)
            elif layout.is_remark(cells):
                skipped.append(record)
            elif remarks.has_mark(cells[0], layout.missing) and not layout.marks_are_usual:
                doubted.append(record)
        is_data[skipped] = False
        self._report(sorted(skipped), "is not data")
        self._report(doubted, _MARKED, skipped=False)
        return is_data

    def _footnotes(self) -> list[int]:
        chunk, layout, count = self._chunk, self._layout, len(self._records.first)
        if not (chunk.last and count and layout.numeric):
            return []
        if not layout.is_prose(splitting.cell_texts(chunk, self._records, count - 1)):
            return []
        starts, _ = self._records.bounds(slice(None))
        top = int(starts[-_CLOSING_LINES:][0])
        notes = layout.footnotes(splitting.rows_of(chunk.data[top:], layout.delimiter))
        return list(np.searchsorted(starts, [top + row.start for row in notes]))

    def _report(self, records: Ints | list[int], reason: str, skipped: bool = True) -> None:
        if len(records):
            self.oddities.append(Oddity(self._place(records[0]), reason, len(records), skipped))

    @cached_property
    def _overlong(self) -> Flags:
        """The rows that have something in a cell past the table's width."""
        records = self._records
        first, counts = records.first[self._kept], records.counts[self._kept]
        within = np.minimum(counts, self.width)
        beyond = records.ends[first + counts - 1] - records.ends[first + within - 1]
        return np.asarray(beyond > counts - within)

    def _check_ragged(self, table: str) -> None:
        records, layout = self._records, self._layout
        first, counts = records.first[self._kept], records.counts[self._kept]
        wrong = self._overlong
        if layout.delimiter == "\t":
            # Tabs typed twice to line columns up leave empty cells that are no cells at all.
            filled = np.concatenate([[0], np.cumsum(records.ends > records.starts)])
            wrong = wrong & (filled[first + counts] - filled[first] != self.width)
        wrong = wrong | ((counts < layout.least_width) & ~np.isin(self._kept, self._valueless))
        if wrong.any():
            row, remedy = int(wrong.argmax()), "mend the line"
            if layout.delimiter == SPACES:
                remedy = "spaces part the cells, so quote any that holds one and write NA for a gap"
            raise DataError(
                f"{table}, {self.place(row)}: the table has {self.width} columns but this row has "
                f"{counts[row]}; {remedy}, or check --delimiter, --header and --skip-rows"
            )

    @cached_property
    def _spans(self) -> tuple[Ints, Ints]:
        """Where each cell starts and ends, quotes included, as (rows, width) matrices."""
        records, width = self._records, self.width
        if self._regular and self.rows * width == len(records.starts):
            return records.starts.reshape(-1, width), records.ends.reshape(-1, width)
        first, counts = records.first[self._kept, None], records.counts[self._kept, None]
        cells = first + np.arange(width)
        if self._regular:
            return records.starts[cells], records.ends[cells]
        filled, realigned = np.flatnonzero(records.ends > records.starts), self._overlong
        cells[realigned] = filled[np.searchsorted(filled, first[realigned]) + np.arange(width)]
        present = np.arange(width) < counts
        cells = np.minimum(cells, first + counts - 1)
        return np.where(present, records.starts[cells], records.ends[cells]), records.ends[cells]
