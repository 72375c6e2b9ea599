"""An open file of any format as blocks of rows, with what is known of its lines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from clusterkit.io.blocks import Block, Oddity
from clusterkit.io.naming import unique_names
from clusterkit.io.numerals import NumberReader
from clusterkit.options import Style
from clusterkit.support import limits
from clusterkit.support.arrays import Ints
from clusterkit.support.memory import Workspace


class BlockSource(ABC):
    """`labels` are the column names as typed, if there is a header; `names` are all distinct."""

    is_text = False
    is_json = False  # whether its blocks have `records`
    is_typed = False  # whether every column has a type of its own
    is_carried = True  # whether its rows are written before their results
    reading: Collection[str] = ()  # the reading options that its format takes

    def __init__(
        self, name: str, labels: Sequence[str] | None, width: int, workspace: Workspace
    ) -> None:
        limits.enforce(width, limits.COLUMNS, "columns")
        self.name, self.labels = name, labels
        self.names = unique_names([""] * width if labels is None else labels)
        self.style = Style()
        self.header_line: bytes | None = None  # as typed
        self.notes: list[str] = []
        self.warnings: list[str] = []  # to show even when notes are not wanted
        # For each line that is no row but keeps a place in the outputs, the rows before it.
        self.held: Ints = Block.held
        self.loses: str | None = None  # what writing the rows back would drop, such as "line 7"
        self.reader = NumberReader()
        self.unusable: dict[int, str] = {}  # columns whose type rules them out, and why
        self.unwritten: set[int] = set()  # embeddings, which CSV and workbooks go without
        self.flags: set[int] = set()  # columns whose 0 and 1 stand for False and True
        self.units: list[str] = []  # of the features; known once streamed
        self.rows: int | None = None  # known once loaded
        self.on_rows: Callable[[int], None] = lambda rows: None  # told how many are read so far
        self._workspace = workspace
        self._oddities: dict[str, Oddity] = {}  # by reason, in the latest pass
        self._streaming: tuple[int, Block] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:  # noqa: B027 - only a text table holds its file open
        """Release the file."""

    def keep(self) -> None:  # noqa: B027 - only a text table streams from a pipe
        """Make sure that `blocks` can be gone through more than once."""

    def keep_lists(self) -> None:  # noqa: B027 - only a table with lists passes over any
        """Make sure that `blocks` hold the `unwritten` columns too."""

    @abstractmethod
    def blocks(self) -> Iterator[Callable[[], Block]]:
        """The rows from the top. Each block is made by a call, which any thread may make."""

    def first_block(self) -> Block | None:
        """That has any rows."""
        self.keep()
        return next((block for make in self.blocks() if (block := make()).rows), None)

    def locate(self, row: int, column_name: str | None = None) -> str:
        """Where a row of data, counted from 0, is in the file."""
        column = "" if column_name is None else f', column "{column_name}"'
        if self._streaming is None:
            first, blocks = 0, (make() for make in self.blocks())
        else:
            first, blocks = self._streaming[0], (block for block in self._streaming[1:])
        for block in blocks:
            if first <= row < first + block.rows:
                return f"{self.name}, {block.place(row - first)}{column}"
            first += block.rows
        return f"{self.name}, row {row + 1}{column}"

    def _notice(self, block: Block, first_row: int) -> None:
        """Told of each block of a pass, in order."""
        if len(block.held):
            self.held = np.append(self.held, first_row + block.held)
        for oddity in block.oddities:
            self._add_oddity(oddity)

    def _add_oddity(self, oddity: Oddity) -> None:
        known = self._oddities.get(oddity.reason, replace(oddity, count=0))
        self._oddities[oddity.reason] = replace(known, count=known.count + oddity.count)

    def _report_oddities(self) -> None:
        for oddity in self._oddities.values():
            if str(oddity) not in self.warnings:
                self.warnings.append(str(oddity))
            if oddity.skipped:
                self.loses = self.loses or oddity.place
