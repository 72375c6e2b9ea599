"""Tables in delimited text, and each chunk of it as rows: which records count, and their cells."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce

import numpy as np
import pyarrow as pa

from clusterkit import native
from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, LineWarning, read_ahead
from clusterkit.io.byte_source import ByteSource, as_utf8
from clusterkit.io.formats import splitting
from clusterkit.io.guess import summaries
from clusterkit.io.guess.file_kind import UNKNOWN_FORMAT, find_encoding, is_binary
from clusterkit.io.guess.header import find_layout
from clusterkit.io.guess.layout import COMMENT_MARKS, Layout, has_mark
from clusterkit.io.guess.numbers import SAMPLE_CELLS, mark_in_text
from clusterkit.io.lists import PEEKED_ROWS, ListTable
from clusterkit.io.numerals import NumberReader, looks_numeric
from clusterkit.options import SPACES, ColumnRequest, ReadOptions, Style
from clusterkit.support.arrays import Flags, Floats, Ints
from clusterkit.support.memory import Workspace

_SAMPLE_LINES = 400
_SAMPLE_BYTES = 1 << 17
_SUMMARY = "sums up other rows"
_UNPROVEN = "is labelled as a summary, but does not sum up the other rows; delete it if it is one"
_UNCHECKED = "is labelled as a summary; ignore its result if it is one"

_SAVED_PER_CELL = 1e-8  # seconds, by the kernel
_CLOSING_LINES = 200  # to look for footnotes in
_MARKED = "opens with a comment mark, but has the cells of a row; delete it if it is a comment"


class DelimitedTable(ListTable):
    is_text = True

    def __init__(self, source: ByteSource, options: ReadOptions, workspace: Workspace) -> None:
        self._source = source
        self._encoding, self._bom = find_encoding(source, options.encoding)
        self._skip_rows = options.skip_rows or 0
        sample = self._sample()
        split = partial(splitting.rows_of, sample)
        self._layout = layout = find_layout(sample, split, options, source.name)
        self._first_line = self._skip_rows + 1 + splitting.count_lines(sample[: layout.data_start])
        super().__init__(source.name, layout.names, layout.width, workspace)
        self.unusable |= layout.ruled_out
        self.notes += layout.notes
        self.warnings += layout.warnings
        self.loses = "the lines that --skip-rows passes over" if self._skip_rows else layout.loses
        # Blocks go by their first line.
        self._seen: dict[int, tuple[int, Ints, arrow.Array]] = {}  # first row, summaries, labels
        self._dropped: dict[int, list[tuple[Ints, str, Flags]]] = {}
        self._is_one_pass = False
        self.header_line = layout.header
        decimal = options.decimal or self._find_decimal_mark()
        self.reader = NumberReader(decimal, options.na)
        header_end = max(0, layout.data_start - 2) if layout.header else 0
        ending = splitting.LINE_END.search(sample, header_end)
        newline = ending[0].decode() if ending else "\n"
        self.style = Style(layout.delimiter, decimal or ".", self._encoding, self._bom, newline)

    def close(self) -> None:
        self._source.close()

    def keep(self) -> None:
        self._source.keep()

    def blocks(self) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, chunk) for chunk in self._chunks(peek=False))

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        self._is_one_pass = self.rows is None
        return super().stream(request)

    def _types(self) -> list[pa.DataType]:
        numeric = set(self._layout.numeric)
        columns = range(len(self.names)) if self._layout.lists else ()
        return [pa.float64() if column in numeric else pa.string() for column in columns]

    def _first_cells(self, columns: list[int]) -> dict[int, arrow.Array]:
        block = self._block(next(self._chunks(peek=True)))
        return {column: block.cells(slice(PEEKED_ROWS), [column]) for column in self._layout.lists}

    def _pieces(self, column: int, rows: int) -> Iterator[arrow.Array]:
        return filter(len, read_ahead(lambda make: make().text(column), self.blocks()))

    def _notice(self, block: Block, first_row: int) -> None:
        assert isinstance(block, _TextBlock)
        super()._notice(block, first_row)
        rows, _, labels = block.summary_labels
        if not self._is_one_pass:
            self._seen[block.first_line] = first_row, first_row + rows, labels
        if len(rows) and len(suspect := rows[~arrow.matches(labels, summaries.EVERYDAY_LABEL)]):
            message = _UNCHECKED if self._is_one_pass else _UNPROVEN
            self._add_warning(
                LineWarning(block.place(suspect[0]), message, len(suspect), skipped=False)
            )

    def _drop_summaries(self, values: Floats | None) -> bool:
        if self._dropped or not any(len(rows) for _, rows, _ in self._seen.values()):
            return False
        firsts, labelled, texts = zip(*self._seen.values(), strict=True)
        rows = np.concatenate(labelled)
        if values is None:  # which lines are rows does not hang on the choice of columns
            values = self._collect(self._choose(ColumnRequest()), None)[0].values
        labels, codes = arrow.distinct(pa.concat_arrays(texts))
        rows = rows[summaries.confirm(values, rows, codes, arrow.to_strings(labels))]
        if not len(rows):
            return False
        footnotes = summaries.footnotes(values, rows[-1])
        # Only those with a row of data after them keep a place.
        keep_place = rows + np.arange(len(rows), 0, -1) + len(footnotes) < len(values)
        for line, first, stop in zip(self._seen, firsts, [*firsts[1:], len(values)], strict=True):
            # The later rows go first, so that the earlier keep their numbers.
            for some, reason, holds in (
                (footnotes, "is not data", np.zeros(len(footnotes), bool)),
                (rows, _SUMMARY, keep_place),
            ):
                within = slice(*np.searchsorted(some, [first, stop]))
                if len(some[within]):
                    drop = some[within] - first, reason, holds[within]
                    self._dropped.setdefault(line, []).append(drop)
        return True

    def _expected_rows(self, first: Block) -> int:
        assert isinstance(first, _TextBlock)
        return round(1.1 * first.rows * self._source.size() / first.size)

    def _place(self, line: int) -> str:
        return f"line {line}"

    def _block(self, chunk: splitting.Chunk) -> _TextBlock:
        block = _TextBlock(chunk, self._layout, self.name, self._place)
        for drop in self._dropped.get(chunk.first_line, ()):
            block.drop(*drop)
        if self.rows is None:
            rows, columns, _ = block.summary_labels  # sought now, while on a thread of its own
            # One pass cannot check a total, but it can see one whose label stands for a number.
            if self._is_one_pass and len(rows := rows[np.isin(columns, self._layout.numeric)]):
                block.drop(rows, "has the label of a summary for a number", rows < block.rows - 1)
        return block

    def _text(self, peek: bool) -> Iterator[bytes]:
        """The text after the lines that --skip-rows passes over."""
        to_skip, after_return = self._skip_rows, False
        for piece in as_utf8(self._source, self._encoding, self._bom, peek):
            start = int(after_return and piece.startswith(b"\n"))
            while to_skip and (ending := splitting.LINE_END.search(piece, start)):
                start, to_skip = ending.end(), to_skip - 1
            after_return = start == len(piece) and piece.endswith(b"\r")
            if not to_skip:
                yield piece[start:]

    def _chunks(self, peek: bool) -> Iterator[splitting.Chunk]:
        def data() -> Iterator[bytes]:
            above = self._layout.data_start
            for piece in self._text(peek):
                if above < len(piece):
                    yield piece[above:]
                above = max(0, above - len(piece))

        return splitting.chunks(data(), self._layout.delimiter, self.name, self._first_line)

    def _sample(self) -> bytes:
        """The first lines: a few hundred, or a few if they are very long."""
        name, text = self._source.name, b""
        for piece in self._text(peek=True):
            text += piece
            if len(text) > _SAMPLE_BYTES and splitting.count_lines(text) > 3:
                break
            unfinished = len(text) - 1 - max(text.rfind(b"\n"), text.rfind(b"\r"))
            splitting.enforce_line(unfinished, name, self._skip_rows + 1)
        else:
            text += b"\n"
        if is_binary(text):
            raise DataError(f"{name} is {UNKNOWN_FORMAT}")
        end = count = 0
        for ending in re.finditer(rb"[\r\n]+", text):
            count += text[end] != ord("#")
            end = ending.end()
            if count > _SAMPLE_LINES or (count > 3 and end > _SAMPLE_BYTES):
                break
        return text[:end]

    def _find_decimal_mark(self) -> str | None:
        block = self._block(next(self._chunks(peek=True)))
        cells = block.cells(slice(1 + SAMPLE_CELLS // block.width), slice(None))
        mark, ambiguous = mark_in_text(cells, block.width, self._layout.delimiter)
        if ambiguous:
            row, column = divmod(ambiguous[0], block.width)
            raise DataError(
                f'{self.name}, {block.place(row)}, column "{self.names[column]}": '
                f'"{cells[ambiguous[0]].as_py()}" could have a decimal point or a thousands point; '
                "settle it with --decimal . or --decimal ,"
            )
        return mark


class _TextBlock(Block):
    def __init__(
        self, chunk: splitting.Chunk, layout: Layout, table: str, place: Callable[[int], str]
    ) -> None:
        self._chunk, self._layout, self._place_of_line = chunk, layout, place
        self._records = splitting.split(chunk, layout.delimiter)
        self.width, self.size = layout.width, len(chunk.data)
        self.first_line = chunk.first_line
        self.line_warnings: list[LineWarning] = []
        self._placeholders: list[Ints] = []  # records that keep a place
        self._valueless: list[int] = []  # records that are one missing mark, for a whole row
        self._keep(np.flatnonzero(self._is_data()))
        if not self._regular:
            self._check_ragged(table)

    def drop(self, rows: Ints, reason: str, keep_place: Flags) -> None:
        """Take rows out. Those that `keep_place` become placeholders."""
        self._report(self._kept[rows], reason)
        self._placeholders.append(self._kept[rows[keep_place]])
        self._keep(np.delete(self._kept, rows))
        for stale in ("_spans", "_overlong", "placeholders", "summary_labels"):
            vars(self).pop(stale, None)

    @cached_property
    def summary_labels(self) -> tuple[Ints, Ints, arrow.Array]:
        """The rows with a label such as Total, with the column and the text of each label."""
        data, (starts, ends) = self._chunk.data, self._spans
        columns = np.full(self.rows, -1, np.int32)
        for column in reversed(self._layout.label_columns):
            rows: Ints = np.arange(self.rows)
            if column in self._layout.numeric:
                opening = np.frombuffer(data, np.uint8).take(starts[:, column])
                rows = np.flatnonzero((opening > ord("9")) | _is_among(opening, b'" '))
            if len(rows):
                cells, at = arrow.distinct(self._cells_at(starts[rows, column], ends[rows, column]))
                columns[rows[arrow.matches(cells, summaries.LABEL)[at]]] = column
        rows = np.flatnonzero(columns >= 0)
        columns = columns[rows]
        return rows, columns, self._cells_at(starts[rows, columns], ends[rows, columns])

    @cached_property
    def placeholders(self) -> Ints:  # type: ignore[override]
        before = np.searchsorted(self._kept, np.concatenate(self._placeholders))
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
        kernels = native.load("clusterkit.io.formats.scanner", _SAVED_PER_CELL * len(starts))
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
        self._placeholders.append(np.flatnonzero(~is_data & (counts >= max(2, layout.least_width))))
        header = layout.header or b"\n"
        alike = np.flatnonzero((ends - starts == len(header)) & (opening == header[0]))
        if len(alike) and not all(map(looks_numeric, layout.names or ())):
            typed = arrow.from_strings([header.decode(errors="surrogateescape")])
            repeats = alike[arrow.is_in(self._lines(alike), typed)]
            is_data[repeats] = False
            self._report(repeats, "repeats the header")
        odd = (counts == 1) & (self.width > 1)
        marked = _is_among(opening, COMMENT_MARKS.encode())
        odd |= marked & (counts != self.width) if layout.marks_are_usual else marked
        skipped, suspect = self._footnotes(), []
        odd[skipped] = False
        for record in np.flatnonzero(is_data & odd).tolist():
            cells = splitting.cell_texts(self._chunk, self._records, record)
            if len(cells) == 1 and cells[0] in layout.missing:
                self._valueless.append(record)
            elif layout.is_remark(cells):
                skipped.append(record)
            elif has_mark(cells[0], layout.missing) and not layout.marks_are_usual:
                suspect.append(record)
        is_data[skipped] = False
        self._report(sorted(skipped), "is not data")
        self._report(suspect, _MARKED, skipped=False)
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
            self.line_warnings.append(
                LineWarning(self._place(records[0]), reason, len(records), skipped)
            )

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


def _is_among(codes: Ints, choices: bytes) -> Flags:
    return np.asarray(reduce(np.logical_or, (codes == choice for choice in choices)))
