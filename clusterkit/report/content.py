"""A report as data, and drawn as plain text. Text in it is never markup."""

import os
import sys
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from clusterkit.vocabulary import printable

LINE_WIDTH = 80
MOST_CLUSTERS = 30  # in a grid
type Content = Iterator[str | Grid]
type Write = Callable[[str], None]


def text_width(text: str) -> int:
    """The places that it takes up on a terminal."""
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in printable(text)
    )


def clipped(text: str, width: int) -> str:
    """Without its middle if it is too wide, since names tend to differ at their ends."""
    kept, short = min(len(text), width), text
    while text_width(short) > width and kept > 2:
        kept -= 1
        short = f"{text[: kept - kept // 2]}...{text[len(text) - kept // 2 :]}"
    return short


@dataclass
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = ()  # the columns that are aligned to the left
    caption: str = ""
    stands_apart: bool = True

    @property
    def width(self) -> int:
        columns = zip(self.header, *self.rows, strict=True)
        return sum(2 + max(map(text_width, column)) for column in columns) - 2


def worded(content: Content, spelled: Callable[[str], str]) -> Content:
    """With its sentences passed through `spelled`."""
    return (spelled(item) if isinstance(item, str) else item for item in content)


def tell(text: str) -> None:
    """Write to standard error. If nobody reads that any more, the job still goes on."""
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def wrapped(line: str) -> str:
    """Broken between words if it is bound for a terminal. A log keeps one message to a line."""
    if not sys.stderr.isatty():
        return line
    width = os.get_terminal_size(sys.stderr.fileno()).columns or LINE_WIDTH
    return textwrap.fill(
        line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def rendered(item: str | Grid) -> str:
    if isinstance(item, str):
        return printable(item)
    above = [""] * item.stands_apart + [printable(item.caption)] * bool(item.caption)
    return "\n".join([*above, table(item.header, item.rows, item.left)])


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = ()) -> str:
    """Columns aligned to the right, except those in `left`."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(text_width, column)) for column in zip(*lines, strict=True)]

    # A table that is a little too wide closes up its first gaps.
    excess = sum(widths) + 2 * (len(widths) - 1) - LINE_WIDTH
    closed = excess if excess < len(widths) else 0

    def padded(column: int, cell: str) -> str:
        gap = " " * (widths[column] - text_width(cell))
        return (cell + gap if column in left else gap + cell) + " " * (1 + (column >= closed))

    return "\n".join("".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in lines)
