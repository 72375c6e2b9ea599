"""A report as data, for whatever draws it. Text in it is plain, and never markup."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from clusterkit.support.words import printable

LINE_WIDTH = 80
MOST_CLUSTERS = 30  # in a grid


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


type Content = Iterator[str | Grid]


def worded(content: Content, spelled: Callable[[str], str]) -> Content:
    """With its sentences passed through `spelled`."""
    return (spelled(item) if isinstance(item, str) else item for item in content)
