"""A report drawn as plain text."""

import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Sequence

from clusterkit.report.content import LINE_WIDTH, Grid, text_width
from clusterkit.support.words import printable

type Write = Callable[[str], None]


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
