"""Tables in delimited text."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, Oddity, read_ahead
from clusterkit.io.byte_source import ByteSource, as_utf8
from clusterkit.io.guess import summaries
from clusterkit.io.guess.decimal_mark import SAMPLE_CELLS, mark_in_text
from clusterkit.io.guess.header import find_layout
from clusterkit.io.guess.payload import UNKNOWN_FORMAT, find_encoding, is_binary
from clusterkit.io.list_table import PEEKED_ROWS, ListTable
from clusterkit.io.numerals import NumberReader
from clusterkit.io.text import splitting
from clusterkit.io.text.text_block import TextBlock
from clusterkit.options import ColumnRequest, ReadOptions, Style
from clusterkit.support.arrays import Flags, Floats, Ints
from clusterkit.support.memory import Workspace

_SAMPLE_LINES = 400
_SAMPLE_BYTES = 1 << 17
_SUMMARY = "sums up other rows"
_UNPROVEN = "is labelled as a summary, but does not sum up the other rows; delete it if it is one"
_UNCHECKED = "is labelled as a summary; ignore its result if it is one"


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
        assert isinstance(block, TextBlock)
        super()._notice(block, first_row)
        rows, _, labels = block.summary_labels
        if not self._is_one_pass:
            self._seen[block.first_line] = first_row, first_row + rows, labels
        if len(rows) and len(doubted := rows[~arrow.matches(labels, summaries.EVERYDAY_LABEL)]):
            doubt = _UNCHECKED if self._is_one_pass else _UNPROVEN
            self._add_oddity(Oddity(block.place(doubted[0]), doubt, len(doubted), skipped=False))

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
        holding = rows + np.arange(len(rows), 0, -1) + len(footnotes) < len(values)
        for line, first, stop in zip(self._seen, firsts, [*firsts[1:], len(values)], strict=True):
            # The later rows go first, so that the earlier keep their numbers.
            for some, reason, holds in (
                (footnotes, "is not data", np.zeros(len(footnotes), bool)),
                (rows, _SUMMARY, holding),
            ):
                within = slice(*np.searchsorted(some, [first, stop]))
                if len(some[within]):
                    drop = some[within] - first, reason, holds[within]
                    self._dropped.setdefault(line, []).append(drop)
        return True

    def _expected_rows(self, first: Block) -> int:
        assert isinstance(first, TextBlock)
        return round(1.1 * first.rows * self._source.size() / first.size)

    def _place(self, line: int) -> str:
        return f"line {line}"

    def _block(self, chunk: splitting.Chunk) -> TextBlock:
        block = TextBlock(chunk, self._layout, self.name, self._place)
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
        mark, doubtful = mark_in_text(cells, block.width, self._layout.delimiter)
        if doubtful:
            row, column = divmod(doubtful[0], block.width)
            raise DataError(
                f'{self.name}, {block.place(row)}, column "{self.names[column]}": '
                f'"{cells[doubtful[0]].as_py()}" could have a decimal point or a thousands point; '
                "settle it with --decimal . or --decimal ,"
            )
        return mark
