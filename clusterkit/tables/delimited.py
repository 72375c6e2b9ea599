"""Tables in delimited text."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, partial

import numpy as np

from clusterkit.arrays import Flags, Floats, Ints
from clusterkit.errors import DataError
from clusterkit.memory import Workspace
from clusterkit.tables import arrow, splitting
from clusterkit.tables.blocks import Block
from clusterkit.tables.layout import find_layout
from clusterkit.tables.numerals import NumberReader, find_decimal_mark, looks_numeric
from clusterkit.tables.options import SPACES, ReadOptions, Style
from clusterkit.tables.source import Source, as_utf8, find_encoding
from clusterkit.tables.table import Table

_SAMPLE_LINES = 400
_SAMPLE_BYTES = 1 << 17
_SAMPLE_CELLS = 20_000
_LINE_END = re.compile(rb"\r\n?|\n")
_TOTAL = re.compile(
    r"((grand|overall) )?(totals?|totale|sum|summe|gesamt|average|mean) ?:?", re.IGNORECASE
)


class DelimitedTable(Table):
    def __init__(self, source: Source, options: ReadOptions, workspace: Workspace) -> None:
        self._source = source
        self._encoding, self._bom = find_encoding(source, options.encoding)
        self._skip_rows = options.skip_rows or 0
        sample = self._sample()
        self.layout = layout = find_layout(sample, options, source.name, self._skip_rows + 1)
        self._first_line = self._skip_rows + 1 + splitting.count_lines(sample[: layout.data_start])
        super().__init__(source.name, layout.names, layout.width, workspace)
        self.notes += layout.notes
        self.header_line = layout.header
        decimal = options.decimal or self._find_decimal_mark()
        self.reader = NumberReader(decimal, options.na)
        ending = _LINE_END.search(sample, max(0, layout.data_start - 2) if layout.header else 0)
        newline = ending[0].decode() if ending else "\n"
        self.style = Style(layout.delimiter, decimal or ".", self._encoding, self._bom, newline)

    def close(self) -> None:
        self._source.close()

    def keep(self) -> None:
        self._source.keep()

    def blocks(self) -> Iterator[Callable[[], Block]]:
        return (partial(TextBlock, self, chunk) for chunk in self._chunks(peek=False))

    def place(self, line: int) -> str:
        return f"line {line}"

    def _pieces(self, peek: bool) -> Iterator[bytes]:
        """The text after the lines that --skip-rows passes over."""
        to_skip, after_return = self._skip_rows, False
        for piece in as_utf8(self._source, self._encoding, self._bom, peek):
            start = int(after_return and piece.startswith(b"\n"))
            while to_skip and (ending := _LINE_END.search(piece, start)):
                start, to_skip = ending.end(), to_skip - 1
            after_return = start == len(piece) and piece.endswith(b"\r")
            if not to_skip:
                yield piece[start:]

    def _chunks(self, peek: bool) -> Iterator[splitting.Chunk]:
        def data() -> Iterator[bytes]:
            above = self.layout.data_start
            for piece in self._pieces(peek):
                if above < len(piece):
                    yield piece[above:]
                above = max(0, above - len(piece))

        return splitting.chunks(data(), self.layout.delimiter, self.name, self._first_line)

    def _sample(self) -> bytes:
        """The first lines: a few hundred, or a few if they are very long."""
        name, text = self._source.name, b""
        for piece in self._pieces(peek=True):
            text += piece
            if len(text) > _SAMPLE_BYTES and splitting.count_lines(text) > 3:
                break
            unfinished = len(text) - 1 - max(text.rfind(b"\n"), text.rfind(b"\r"))
            splitting.enforce_line(unfinished, name, self._skip_rows + 1)
        else:
            text += b"\n"
        if text.count(0, 0, 1000) > min(len(text), 1000) // 4:
            raise DataError(f"{name} is not a table in text; if it is UTF-16, name its --encoding")
        end = 0
        for count, ending in enumerate(re.finditer(rb"[\r\n]+", text)):
            end = ending.end()
            if count >= _SAMPLE_LINES or (count >= 3 and end > _SAMPLE_BYTES):
                break
        return text[:end]

    def _find_decimal_mark(self) -> str | None:
        block = TextBlock(self, next(self._chunks(peek=True)))
        cells = block.cells(slice(1 + _SAMPLE_CELLS // block.width), slice(None))
        mark = find_decimal_mark(cells)
        if (
            mark is None
            and self.layout.delimiter == ";"
            and arrow.matches(cells, r"^\d+\.\d+$").any()
        ):
            self.notes.append("read 1.234 as a decimal; if points mark thousands, pass --decimal ,")
        return mark


class TextBlock(Block):
    """The rows of data in one chunk. `_starts` and `_ends` are (rows, width) byte positions."""

    def __init__(self, table: DelimitedTable, chunk: splitting.Chunk) -> None:
        self._table, self._chunk, self._layout = table, chunk, table.layout
        self._codes = np.frombuffer(chunk.data, np.uint8)
        self._records = records = splitting.split(chunk, self._layout.delimiter)
        self.width = self._layout.width
        self.skipped: list[str] = []
        kept = np.flatnonzero(self._is_data())
        if chunk.last:
            kept = self._without_totals(kept)
        self.rows = len(kept)
        self._kept = kept
        self._regular = bool((records.counts[kept] == self.width).all())
        if not self._regular:
            self._check_ragged()

    def _texts(self, record: int) -> list[str]:
        return splitting.cell_texts(self._chunk, self._records, record)

    def _place(self, record: int) -> str:
        start = self._records.starts[self._records.first[record]]
        return self._table.place(self._chunk.line(int(start)))

    def _is_data(self) -> Flags:
        """False for empty rows, comments, lone remarks and repeats of the header."""
        records, data, header = self._records, self._chunk.data, self._layout.header
        starts = records.starts[records.first]
        ends = records.ends[records.first + records.counts - 1]
        is_data = ends - starts >= records.counts
        # Only rows that open and close oddly are worth a closer look.
        opening, closing = self._codes[starts], self._codes[ends - 1]
        blanks = list(f' \t"{self._layout.delimiter}'.encode())
        hollow = np.flatnonzero(is_data & np.isin(opening, blanks) & np.isin(closing, blanks))
        if len(hollow) and self.width > 1:
            filled = rf'[^ \t"\x{ord(self._layout.delimiter):02x}]'
            is_data[hollow] = arrow.matches(
                arrow.slices(data, starts[hollow], ends[hollow]), filled
            )
        if header and not all(map(looks_numeric, self._layout.names or ())):
            alike = np.flatnonzero((ends - starts == len(header)) & (opening == header[0]))
            lines = arrow.slices(data, starts[alike], ends[alike])
            typed = arrow.from_strings([header.decode(errors="surrogateescape")])
            self._skip(is_data, alike[arrow.is_in(lines, typed)], "repeats the header")
        lone = (records.counts == 1) & (self._layout.least_width > 1 or self.width > 2)
        odd = np.flatnonzero(is_data & (lone | (opening == ord("#")) | (opening == ord("%"))))
        self._skip(
            is_data, odd[np.array([self._is_remark(record) for record in odd], bool)], "is not data"
        )
        return is_data

    def _is_remark(self, record: int) -> bool:
        first, *others = self._texts(record)
        if not others and self.width > 1:
            return not looks_numeric(first)
        if len(others) + 1 != self.width:
            return first != "#N/A"
        return first.startswith(("# ", "% ")) or (first == "#" and self._layout.delimiter == SPACES)

    def _skip(self, is_data: Flags, records: Ints, reason: str) -> None:
        if len(records):
            is_data[records] = False
            more = f" (and {len(records) - 1:,} more like it)" if len(records) > 1 else ""
            self.skipped.append(f"skipped {self._place(records[0])}, which {reason}{more}")

    def _without_totals(self, kept: Ints) -> Ints:
        while len(kept) > 2:
            cells = self._texts(kept[-1])
            column, label = next(
                ((at, c) for at, c in enumerate(cells) if _TOTAL.fullmatch(c)), (0, "")
            )
            # A label that other rows share is a category.
            others = (
                self._records.first[kept[:-1]][self._records.counts[kept[:-1]] > column] + column
            )
            above = arrow.slices(
                self._chunk.data, self._records.starts[others], self._records.ends[others]
            )
            if not label or arrow.matches(above, rf'^[ "]*{label}[ "]*$').any():
                break
            self.skipped.append(f'skipped {self._place(kept[-1])}, the "{label}" row')
            kept = kept[:-1]
        return kept

    def _check_ragged(self) -> None:
        records, kept = self._records, self._kept
        first, counts = records.first[kept], records.counts[kept]
        surplus = (
            records.ends[first + counts - 1]
            - records.ends[first + np.minimum(counts, self.width) - 1]
        )
        spills = surplus > np.maximum(counts - self.width, 0)
        # Tabs typed twice to line columns up leave empty cells that are no cells at all.
        self._realigned = np.flatnonzero(spills)
        if self._layout.delimiter == "\t":
            filled = np.concatenate([[0], np.cumsum(records.ends > records.starts)])
            spills &= filled[first + counts] - filled[first] != self.width
        least = self.width if self._layout.delimiter == SPACES else self._layout.least_width
        for row in np.flatnonzero(spills | (counts < least))[:1]:
            raise DataError(
                f"{self._table.name}, {self.place(row)}: {counts[row]} cells where the table has "
                f"{self.width}; mend the line, or check --delimiter and --skip-rows"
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
        filled = np.flatnonzero(records.ends > records.starts)
        rows = self._realigned
        cells[rows] = filled[np.searchsorted(filled, first[rows]) + np.arange(width)]
        present = np.arange(width) < counts
        cells = np.minimum(cells, first + counts - 1)
        return np.where(present, records.starts[cells], records.ends[cells]), records.ends[cells]

    def cells(self, rows: slice, columns: slice | list[int]) -> arrow.Array:
        """Row after row of cells, without their quotes."""
        starts, ends = (positions[rows, columns].ravel() for positions in self._spans)
        quotes = self._chunk.quotes
        if not len(quotes):
            return arrow.slices(self._chunk.data, starts, ends)
        inner_starts, inner_ends = self._trim(starts, 1, 0, ends), self._trim(ends, -1, -1, starts)
        quoted = (self._codes[inner_starts] == splitting.QUOTE) & (inner_ends - inner_starts > 1)
        quoted &= self._codes[inner_ends - 1] == splitting.QUOTE
        starts, ends = (
            np.where(quoted, inner_starts + 1, starts),
            np.where(quoted, inner_ends - 1, ends),
        )
        cells = arrow.slices(self._chunk.data, starts, ends)
        if quoted.any() and b'""' in self._chunk.data:
            return arrow.call(
                "if_else", arrow.from_numpy(quoted), arrow.replace(cells, '""', '"'), cells
            )
        return cells

    def _trim(self, positions: Ints, step: int, look: int, limits: Ints) -> Ints:
        """Move positions inwards past spaces."""
        positions = positions.copy()
        moving = np.flatnonzero(self._codes[positions + look] == ord(" "))
        while len(moving := moving[positions[moving] != limits[moving]]):
            positions[moving] += step
            moving = moving[self._codes[positions[moving] + look] == ord(" ")]
        return positions

    def text(self, column: int) -> arrow.Array:
        return self.cells(slice(None), [column])

    def numbers(
        self, columns: list[int], parse: Callable[[arrow.Array], Floats | None]
    ) -> Floats | None:
        values = parse(
            self.cells(slice(None), columns if len(columns) < self.width else slice(None))
        )
        return None if values is None else values.reshape(self.rows, len(columns))

    def place(self, row: int) -> str:
        return self._place(self._kept[row])

    def lines(self, delimiter: str) -> arrow.Array:
        if delimiter != self._layout.delimiter:
            return super().lines(delimiter)
        if not self._regular:
            return arrow.join_runs(
                arrow.slices(self._chunk.data, *self._spans), self.width, delimiter
            )
        records = self._records
        first = records.first[self._kept]
        ends = records.ends[first + self.width - 1]
        return arrow.slices(self._chunk.data, records.starts[first], ends)
