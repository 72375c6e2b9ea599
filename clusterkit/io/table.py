"""An open table of any format, and reading its features, all at once or block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.blocks import Block, LineWarning, read_ahead
from clusterkit.io.categories import (
    MOST_GUESSED_LEVELS,
    Categories,
    CategoryGuess,
    LevelCoder,
    passed_over,
    why_no_category,
)
from clusterkit.io.choice import Choice, Scan, scan
from clusterkit.io.columns import feature_names, feature_units, unique_names
from clusterkit.io.guess import roles, summaries
from clusterkit.io.numerals import Kind, NumberReader
from clusterkit.options import ColumnRequest, Style, is_auto
from clusterkit.support import limits
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Spool, Workspace

_LIKE_A_TOTAL = "is the sum of other rows; delete it if it is a total"
_MOST_SUGGESTED = 100


@dataclass
class Features:
    values: Floats  # (n, p), NaN where missing
    names: list[str]
    left_out: list[tuple[str, str]] = field(default_factory=list)  # name and reason
    weights: Floats | None = None
    truth: Ints | None = None  # positions in truth_names, -1 where missing
    truth_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # what each is written with, such as "kg"
    warnings: list[str] = field(default_factory=list)  # to show even when notes are not wanted
    placeholders: Ints = field(default_factory=lambda: Block.placeholders)  # as in Table
    unasked: list[str] = field(default_factory=list)  # numbers left out, though not by request
    reopen: Callable[[], Table] | None = None  # as in Input
    levels: dict[str, list[str]] = field(default_factory=dict)  # as in Schema
    header: list[str] = field(default_factory=list)  # all the table's columns
    like_categories: list[str] = field(default_factory=list)  # left out, but with few levels
    # The warning for each column that may be an identifier. A share of a table holds them back.
    suspects: dict[str, str] = field(default_factory=dict)


class Table(ABC):
    """An open file as blocks of rows. Each format is a subclass.

    `labels` are the column names as typed, if there is a header; `names` are all distinct.
    """

    is_text = False
    is_json = False  # whether its blocks have `records`
    is_typed = False  # whether every column has a type of its own
    is_carried = True  # whether its rows are written before their results
    reading: Collection[str] = ()  # the reading options that its format takes
    _lists: Mapping[int, int] = {}  # the columns of lists that are features, with their lengths
    _beside: Mapping[int, str] = {}  # the columns that give way to an embedding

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
        self.placeholders: Ints = Block.placeholders  # of all the blocks
        self.loses: str | None = None  # what writing the rows back would drop, such as "line 7"
        self.reader = NumberReader()
        self.unusable: dict[int, str] = {}  # columns whose type rules them out, and why
        self.unwritten: set[int] = set()  # embeddings, which CSV and workbooks go without
        self.flags: set[int] = set()  # columns whose 0 and 1 stand for False and True
        self.units: list[str] = []  # of the features; known once streamed
        self.rows: int | None = None  # known once loaded
        self.on_rows: Callable[[int], None] = lambda rows: None  # told how many are read so far
        self._workspace = workspace
        self._line_warnings: dict[str, LineWarning] = {}  # by reason, in the latest pass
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

    def load(self, request: ColumnRequest | None = None) -> Features:
        self.keep()
        request = request or ColumnRequest()
        if is_auto(request.categorical):
            features, choice, categories = self._load_guessing(request)
        else:
            features, choice, categories = self._load(request)
        columns = choice.columns(choice.sources(), found := categories.levels())
        if found:
            self.warnings += categories.unseen()
            categories.settle(columns)
            features.levels = {choice.name_for(c): found[c] for c in choice.sources() if c in found}
            features.values = categories.expanded(features.values)
        features.names, features.units = feature_names(columns), feature_units(columns)
        if not request.is_share:
            features.warnings = [*features.warnings, *features.suspects.values()]
        return features

    def _load_guessing(self, request: ColumnRequest) -> tuple[Features, Choice, Categories]:
        """The first block suggests the categories, and a pass is repeated only if it misled."""
        first, guess = self.first_block(), CategoryGuess(self.reader, self.names, self.unusable)
        open_columns = self._choose(replace(request, categorical=None)).open_to_guess()
        for column, cells in zip(
            open_columns, first.encoded(open_columns) if first else (), strict=False
        ):
            coder = LevelCoder(self.reader)
            if len(cells.distinct) <= 4 * MOST_GUESSED_LEVELS:  # a level may have several spellings
                coder.codes(cells)
                guess.begin(column, coder.rows, len(coder))
        while True:
            named = replace(request, categorical=[self.names[column] for column in guess.columns])
            features, choice, categories = self._load(named, MOST_GUESSED_LEVELS)
            found = {c: (coder.rows, len(coder)) for c, coder in categories.coders.items()}
            rows = None if request.is_share else self.rows
            if guess.settle(found, rows, choice.texts(), choice.used()):
                features.notes += passed_over(guess.reasons(choice.texts()))
                return features, choice, categories

    def _load(
        self, request: ColumnRequest, most_levels: int | None = None
    ) -> tuple[Features, Choice, Categories]:
        """The features that are numbers, and beside them the categories."""
        choice = self._choose(request)
        features, used, categories = self._collect(choice, None, most_levels)
        if self._drop_summaries(features.values if request == ColumnRequest() else None):
            del features
            choice = self._choose(request)
            features, used, categories = self._collect(choice, None, most_levels)
        if not choice.stats.rows:
            raise DataError(f"{self.name} has no rows of data")
        final = choice.used()
        choice.check(final)
        if final != used:  # the first block misled: a column was empty there, say
            del features
            features, _, categories = self._collect(self._choose(request), final, most_levels)
        plain = [column for column in final if column not in choice.lists]
        if request.columns is None and request.exact is None:
            self._check_unnamed(choice, plain, features.values)
        self.rows = len(features.values)
        features.values = self._with_lists(features.values, final)
        if plain and (total := summaries.unlabelled_total(features.values)) is not None:
            place = self.locate(total).removeprefix(f"{self.name}, ")
            self._add_warning(LineWarning(place, _LIKE_A_TOTAL, 1, skipped=False))
        self._report_lines()
        features.left_out, features.unasked = choice.left_out(), choice.unasked()
        features.notes = [*self.notes, *choice.notes(final)]
        features.warnings, features.placeholders = self.warnings, self.placeholders
        features.header, features.suspects = self.names, choice.suspects(final, features.values)
        return features, choice, categories

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        """Each block with its features, in one pass. The first block settles the columns."""
        choice, sources, used = self._choose(request), list[int](), list[int]()
        categories = self._categories(choice)
        for scanned in self._scans(choice):
            is_first = not sources
            sources, used = (choice.sources(), choice.used()) if is_first else (sources, used)
            choice.check(used)
            if is_first and categories.coders:
                categories.settle(choice.columns(sources, categories.levels()))
            self._streaming = choice.stats.rows - scanned.block.rows, scanned.block
            values = scanned.values.take([c for c in used if c not in choice.lists], axis=1)
            values = self._with_lists(values, used, self._streaming)
            if categories.coders:
                values = categories.laid_out(values, categories.codes(scanned.categories))
            yield scanned.block, values
        self._report_lines()
        self.warnings += categories.unseen()
        self.notes += choice.notes(used)
        self.units = feature_units(choice.columns(sources, categories.levels()))

    def _choose(self, request: ColumnRequest) -> Choice:
        reasons = {**self.unusable, **self._beside}
        reasons = {column: why for column, why in reasons.items() if column not in self._lists}
        about = self.name, self.names, self.labels, reasons, self.is_text, self.reading
        return Choice(request, *about, self._lists)

    def _with_lists(
        self, numbers: Floats, used: list[int], block: tuple[int, Block] | None = None
    ) -> Floats:
        """The features of the `used` columns, given those of the ones that hold plain `numbers`.

        They are of the whole table, or of one `block`, which comes after so many rows.
        """
        return numbers

    def _categories(self, choice: Choice, most_levels: int | None = None) -> Categories:
        coders = {
            column: LevelCoder(self.reader, known, column in self.flags)
            for column, known in choice.categories.items()
        }
        names = [choice.name_for(column) for column in coders]
        return Categories(coders, names, most_levels, self._workspace)

    def _scans(self, choice: Choice) -> Iterator[Scan]:
        def read(make: Callable[[], Block]) -> Scan:
            scanned = scan(make(), self.reader, choice.to_read, choice.stats.awkward)
            scanned.categories = scanned.block.encoded(list(choice.categories))
            return scanned

        self._line_warnings, self.placeholders = {}, Block.placeholders
        for scanned in read_ahead(read, self.blocks()):
            self._notice(scanned.block, choice.stats.rows)
            if scanned.block.rows:
                choice.stats.add(scanned)
                self.on_rows(choice.stats.rows)
                yield scanned

    def _notice(self, block: Block, first_row: int) -> None:
        """Told of each block of a pass, in order."""
        if len(block.placeholders):
            self.placeholders = np.append(self.placeholders, first_row + block.placeholders)
        for warning in block.line_warnings:
            self._add_warning(warning)

    def _add_warning(self, warning: LineWarning) -> None:
        known = self._line_warnings.get(warning.reason, replace(warning, count=0))
        self._line_warnings[warning.reason] = replace(known, count=known.count + warning.count)

    def _report_lines(self) -> None:
        for warning in self._line_warnings.values():
            if str(warning) not in self.warnings:
                self.warnings.append(str(warning))
            if warning.skipped:
                self.loses = self.loses or warning.place

    def _drop_summaries(self, values: Floats | None) -> bool:
        """After a pass, whether later ones have fewer rows. `values` are the default features."""
        return False

    def _check_unnamed(self, choice: Choice, used: list[int], values: Floats) -> None:
        for at, column in enumerate(used):
            numbers = choice.stats.counts[column, Kind.NUMBER]
            if self.labels and roles.has_slipped(self.labels[column], numbers, len(values)):
                row = int(np.isnan(values[:, at]).argmin())
                raise DataError(
                    f"{self.locate(row)}: a number stands in column {column + 1}, which has no "
                    "name and is mostly empty; move it, name the column, or pass "
                    + choice.exclusion(column)
                )

    @abstractmethod
    def _expected_rows(self, first: Block) -> int:
        """A guess, better a little too high than too low."""

    def _mapped(self, used: list[int]) -> Floats | None:
        """The features without a copy, if the file holds them just as they are needed."""
        return None

    def _collect(
        self, choice: Choice, used: list[int] | None, most_levels: int | None = None
    ) -> tuple[Features, list[int], Categories]:
        values, mapped, suggested = None, None, list[str]()
        categories = self._categories(choice, most_levels)
        weights, truth = Spool(self._workspace, np.float64), Spool(self._workspace, np.int32)
        classes: dict[str, int] = {}
        for scanned in self._scans(choice):
            if values is None:
                used = choice.used() if used is None else used
                plain = [column for column in used if column not in choice.lists]
                expected = self._expected_rows(scanned.block)
                values = Spool(self._workspace, np.float64, (len(plain),), expected)
                mapped = self._mapped(used)
                suggested = self._with_few_levels(scanned.block, choice.texts())
            if mapped is None:
                whole = plain == list(range(len(self.names)))
                values.append(scanned.values if whole else scanned.values.take(plain, axis=1))
            categories.append(scanned.categories)
            if choice.weights is not None:
                weights.append(scanned.values[:, choice.weights])
            if choice.truth is not None:
                truth.append(self._class_codes(scanned.block.text(choice.truth), classes))
        if mapped is None:
            mapped = np.empty((0, 0)) if values is None else values.finish()
        features = Features(
            mapped,
            names=[],
            weights=None if choice.weights is None else weights.finish(),
            truth=None if choice.truth is None else truth.finish(),
            truth_names=list(classes),
            like_categories=suggested,
        )
        return features, used or [], categories

    def _with_few_levels(self, block: Block, columns: list[int]) -> list[str]:
        def is_category(column: int, distinct: arrow.Array) -> bool:
            if not 1 < len(distinct) <= MOST_GUESSED_LEVELS:
                return False
            found = arrow.to_strings(distinct)
            return not why_no_category(self.names[column], found, len(found), block.rows)

        pairs = zip(columns, block.encoded(columns[:_MOST_SUGGESTED]), strict=False)
        return [self.names[c] for c, cells in pairs if is_category(c, cells.distinct)]

    def _class_codes(self, cells: arrow.Array, classes: dict[str, int]) -> Ints:
        """Number the classes in order of first appearance, adding new ones to `classes`."""
        names, places = arrow.distinct(arrow.trim(cells))
        missing = arrow.is_in(names, self.reader.marks)
        codes = [
            -1 if absent else classes.setdefault(name, len(classes))
            for name, absent in zip(arrow.to_strings(names), missing, strict=True)
        ]
        return np.array(codes, np.int32).take(places)
