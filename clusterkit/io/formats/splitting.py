"""Where the records and cells of delimited text begin and end.

Knowing the positions, rather than only the values, lets a row be written back as it was
typed and lets an error name its line.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from clusterkit import native
from clusterkit.errors import DataError
from clusterkit.io.guess.layout import QUOTE_AS_LABEL, Row
from clusterkit.io.numerals import looks_numeric
from clusterkit.options import SPACES
from clusterkit.support import limits
from clusterkit.support.arrays import Flags, Ints

QUOTE, _LF, _CR, _TAB = b'"\n\r\t'
LINE_END = re.compile(rb"\r\n?|\n")
_SAVED_PER_BYTE = 3e-10  # seconds, by the kernel


@dataclass(frozen=True)
class Chunk:
    """Whole records, the last with its line end."""

    data: bytes
    quotes: Ints  # the opening and closing quote of each quoted stretch, in turn
    first_line: int
    last: bool

    def line(self, position: int) -> int:
        return self.first_line + count_lines(self.data[:position])


@dataclass(frozen=True)
class Records:
    """Record i has `counts[i]` cells, from `first[i]` on. Cell j is starts[j]:ends[j]."""

    starts: Ints
    ends: Ints
    first: Ints
    counts: Ints

    def bounds(self, records: Ints | slice) -> tuple[Ints, Ints]:
        """Where whole records start and end."""
        first = self.first[records]
        return self.starts.take(first), self.ends.take(first + self.counts[records] - 1)


def count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    feeds = codes == _LF
    if b"\r" in data:
        feeds |= (codes == _CR) & ~np.append(feeds[1:], False)
    return int(np.count_nonzero(feeds))


def blank_lines(chunk: Chunk, records: Records) -> Ints:
    """For each empty line, the number of records before it."""
    starts, ends = records.bounds(slice(None))
    starts, ends = np.append(starts, len(chunk.data)), np.append(0, ends)
    codes = np.frombuffer(chunk.data, np.uint8)
    is_break = codes == (_LF if b"\n" in chunk.data[:-1] else _CR)
    if np.count_nonzero(is_break) <= len(records.first):
        return np.empty(0, np.intp)
    breaks = np.flatnonzero(is_break)
    between = np.searchsorted(breaks, starts) - np.searchsorted(breaks, ends)
    between[1:] -= 1  # the record's own line end
    return np.repeat(np.arange(len(between)), np.maximum(between, 0))


def chunks(pieces: Iterable[bytes], delimiter: str, name: str, line: int) -> Iterator[Chunk]:
    """Regroup bytes into whole records. The last chunk is never a mere scrap of a long file."""
    remaining = iter(pieces)
    data, coming = next(remaining, b""), next(remaining, None)
    while True:
        after = next(remaining, None)
        if after is None:
            data += (coming or b"") + b"\n"
        quotes = _find_quotes(data, delimiter)
        end = _end_of_records(data, quotes) if after is not None else len(data)
        chunk = Chunk(data[:end], quotes[quotes < end], line, last=after is None)
        if len(chunk.quotes) % 2:
            raise DataError(f"{name}, line {chunk.line(quotes[-1])}: a quote is never closed")
        enforce_line(max(len(data) - end, _first_break(data)), name, line)
        if end:
            yield chunk
        if after is None:
            return
        line += count_lines(chunk.data)
        data, coming = data[end:] + (coming or b""), after


def _first_break(data: bytes) -> int:
    return min((at for at in (data.find(b"\n"), data.find(b"\r")) if at >= 0), default=len(data))


def enforce_line(size: int, name: str, line: int) -> None:
    remedy = f"look for a missing line end or an unclosed quote in {name}, from line {line}"
    limits.enforce(size, limits.LINE_BYTES, "bytes in one line", remedy)


def _end_of_records(data: bytes, quotes: Ints) -> int:
    """The position after the last line end outside quotes, or 0."""
    end = len(data)
    while True:
        # A carriage return at the very end may be half of a pair.
        end = max(data.rfind(b"\n", 0, end), data.rfind(b"\r", 0, min(end, len(data) - 1)))
        before = int(np.searchsorted(quotes, end))
        if before % 2 == 0:
            return end + 1
        end = int(quotes[before - 1])


def _find_quotes(data: bytes, delimiter: str) -> Ints:
    """The quotes that open and close cells; one that is still open comes last, alone."""
    if b'"' not in data:
        return np.empty(0, np.intp)
    quotes = _pair_quotes(data, delimiter)
    if delimiter == SPACES:
        feeds = np.flatnonzero(np.frombuffer(data, np.uint8) == _LF)
        if (np.searchsorted(quotes, feeds) % 2).any():
            return _pair_quotes(QUOTE_AS_LABEL.sub(b"'", data), delimiter)
    return quotes


def _pair_quotes(data: bytes, delimiter: str) -> Ints:
    edges = "\r\n" + (" \t" if delimiter == SPACES else delimiter)
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == QUOTE)
    is_edge = np.zeros(256, bool)
    is_edge[[QUOTE, *edges.encode()]] = True
    if is_edge[codes[quotes[::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all():
        return quotes - 1
    # Some quotes are ordinary characters (a 5" nail) or have spaces round them.
    edge = re.escape(edges)
    padding = "" if delimiter == SPACES else " *+"
    cell = rf'(?<![^{edge}]){padding}("(?:[^"]++|"")*+)(?:"{padding}(?![^{edge}])|\Z)'
    found = [at for match in re.finditer(cell.encode(), data) for at in match.span(1)]
    return np.array([at for at in found if at < len(data)], np.intp)


def split(chunk: Chunk, delimiter: str) -> Records:
    """Find every cell. Empty lines give no record."""
    codes = np.frombuffer(chunk.data, np.uint8)
    is_end = (codes == _LF) | (codes == _CR) | (codes == ord(delimiter))
    if delimiter == SPACES:
        is_end |= codes == _TAB
    if len(chunk.quotes):
        stretches = np.diff(chunk.quotes, prepend=0, append=len(codes))
        is_end &= np.repeat(np.arange(len(stretches)) % 2 == 0, stretches)
    ends = _places(is_end)
    marks = codes.take(ends)
    last = np.flatnonzero((marks == _LF) | (marks == _CR))
    ends = ends.astype(np.int32)
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    if delimiter == SPACES:
        filled = np.flatnonzero(ends > starts)
        starts, ends, last = starts[filled], ends[filled], np.searchsorted(filled, last + 1) - 1
    counts = np.diff(last, prepend=-1)
    limits.enforce(int(counts.max(initial=0)), limits.COLUMNS, "columns")
    if not counts.all():
        last, counts = last[counts > 0], counts[counts > 0]
    first = last + 1 - counts
    written = ends.take(last) > starts.take(first)
    kept = slice(None) if written.all() else written
    return Records(starts, ends, first[kept], counts[kept])


def _places(flags: Flags) -> Ints:
    if not (kernels := native.load("clusterkit.io.formats.scanner", _SAVED_PER_BYTE * len(flags))):
        return np.flatnonzero(flags)
    places = np.empty(np.count_nonzero(flags) + 8, np.int64)
    kernels.list_ends(np.packbits(flags, bitorder="little"), places)
    return places[:-8]


def cell_texts(chunk: Chunk, records: Records, record: int | None = None) -> list[str]:
    """One record's cells, or all of them, unquoted and trimmed."""
    cells = slice(None)
    if record is not None:
        cells = slice(records.first[record], records.first[record] + records.counts[record])
    spans = zip(records.starts[cells].tolist(), records.ends[cells].tolist(), strict=True)
    texts = [chunk.data[start:end].decode(errors="replace").strip() for start, end in spans]
    return [
        text[1:-1].replace('""', '"').strip() if text[1:] and text[0] == text[-1] == '"' else text
        for text in texts
    ]


def rows_of(sample: bytes, delimiter: str) -> list[Row]:
    """A few lines, cell by cell, for the guesses to look at."""
    quotes = _find_quotes(sample, delimiter)
    end = _end_of_records(sample, quotes) or len(sample)
    chunk = Chunk(sample[:end], quotes[quotes < end][: len(quotes) // 2 * 2], 1, False)
    records = split(chunk, delimiter)
    starts, ends = (positions.tolist() for positions in records.bounds(slice(None)))
    rows: list[Row] = []
    texts = cell_texts(chunk, records)
    numeric = list(map(looks_numeric, texts))
    places = records.first.tolist(), (records.first + records.counts).tolist()
    for start, end, first, after in zip(starts, ends, *places, strict=True):
        cells = texts[first:after]
        # A lone pair of quotes holds the place of a missing value in a table of one column.
        if any(cells) or sample[start:end] == b'""':
            joined = bool(rows and LINE_END.fullmatch(sample[rows[-1].end : start].strip(b" ")))
            rows.append(Row(cells, numeric[first:after], start, end, joined))
    return rows
