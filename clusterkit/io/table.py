"""Reading the features of an open table, all at once or block by block."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from clusterkit.errors import DataError
from clusterkit.io import arrow
from clusterkit.io.block_source import BlockSource
from clusterkit.io.blocks import Block, Oddity, read_ahead
from clusterkit.io.categories import Categories, LevelCoder
from clusterkit.io.census import Scan, scan
from clusterkit.io.choice import Choice
from clusterkit.io.guess import levels, roles, summaries
from clusterkit.io.numerals import Kind
from clusterkit.options import ColumnRequest, is_auto
from clusterkit.support.arrays import Floats, Ints
from clusterkit.support.memory import Spool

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
    held: Ints = field(default_factory=lambda: Block.held)  # as in Table
    unasked: list[str] = field(default_factory=list)  # numbers left out, though not by request
    reopen: Callable[[], Table] | None = None  # as in Input
    levels: dict[str, list[str]] = field(default_factory=dict)  # as in Schema
    header: list[str] = field(default_factory=list)  # all the table's columns
    like_categories: list[str] = field(default_factory=list)  # left out, but with few levels
    # The warning for each column that may be an identifier. A share of a table holds them back.
    suspects: dict[str, str] = field(default_factory=dict)


class Table(BlockSource):
    """Each format is a subclass."""

    def load(self, request: ColumnRequest | None = None) -> Features:
        self.keep()
        request = request or ColumnRequest()
        if is_auto(request.categorical):
            features, categories = self._load_guessing(request)
        else:
            features, _, categories = self._load(request)
        if categories.coders:
            self.warnings += categories.unseen()
            units = dict(zip(features.names, features.units, strict=True))
            features.levels, features.names = categories.levels, categories.names
            features.values = categories.expanded(features.values)
            features.units = [units.get(name, "") for name in features.names]
        if not request.is_share:
            features.warnings = [*features.warnings, *features.suspects.values()]
        return features

    def _load_guessing(self, request: ColumnRequest) -> tuple[Features, Categories]:
        """The first block suggests the categories, and a pass is repeated only if it misled."""
        first, guess = self.first_block(), levels.Guess(self.reader, self.names, self.unusable)
        open_columns = self._choose(replace(request, categorical=None)).open_to_guess()
        for column, cells in zip(
            open_columns, first.encoded(open_columns) if first else (), strict=False
        ):
            coder = LevelCoder(self.reader)
            if len(cells.distinct) <= 4 * levels.MOST_LEVELS:  # a level may have several spellings
                coder.codes(cells)
                guess.begin(column, coder.rows, len(coder))
        while True:
            named = replace(request, categorical=[self.names[column] for column in guess.columns])
            features, choice, categories = self._load(named, levels.MOST_LEVELS)
            found = {c: (coder.rows, len(coder)) for c, coder in categories.coders.items()}
            rows = None if request.is_share else self.rows
            if guess.settle(found, rows, choice.texts(), choice.used()):
                features.notes += levels.passed_over(guess.reasons(choice.texts()))
                return features, categories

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
        if not choice.census.rows:
            raise DataError(f"{self.name} has no rows of data")
        final = choice.used()
        choice.check(final)
        if final != used:  # the first block misled: a column was empty there, say
            del features
            features, _, categories = self._collect(self._choose(request), final, most_levels)
        categories.sources = [choice.name_for(column) for column in choice.sources()]
        if request.columns is None and request.exact is None:
            self._check_unnamed(choice, final, features.values)
        self.rows = len(features.values)
        if final and (total := summaries.unlabelled_total(features.values)) is not None:
            place = self.locate(total).removeprefix(f"{self.name}, ")
            self._add_oddity(Oddity(place, _LIKE_A_TOTAL, 1, skipped=False))
        self._report_oddities()
        features.units = [choice.census.unit(column) for column in final]
        features.left_out, features.unasked = choice.left_out(), choice.unasked()
        features.notes = [*self.notes, *choice.notes(final)]
        features.warnings, features.held = self.warnings, self.held
        features.header, features.suspects = self.names, choice.suspects(final, features.values)
        return features, choice, categories

    def stream(self, request: ColumnRequest) -> Iterator[tuple[Block, Floats]]:
        """Each block with its features, in one pass. The first block settles the columns."""
        choice, used = self._choose(request), None
        categories = self._categories(choice)
        for scanned in self._scans(choice):
            used = used or choice.used()
            choice.check(used)
            self._streaming = choice.census.rows - scanned.block.rows, scanned.block
            values = scanned.values.take(used, axis=1)
            if categories.coders:
                categories.sources = [choice.name_for(column) for column in choice.sources()]
                values = categories.laid_out(values, categories.codes(scanned.categories))
            yield scanned.block, values
        self._report_oddities()
        self.warnings += categories.unseen()
        self.notes += choice.notes(used or [])
        self.units = [
            choice.census.unit(column)
            for column in choice.sources()
            if column in (used or ()) or column in choice.categories
            for _ in choice.categories.get(column) or [""]
        ]

    def _choose(self, request: ColumnRequest) -> Choice:
        about = self.name, self.names, self.labels, self._ruled_out(), self.is_text, self.reading
        return Choice(request, *about)

    def _ruled_out(self) -> dict[int, str]:
        return self.unusable

    def _scan(self, block: Block, choice: Choice) -> Scan:
        return scan(block, self.reader, choice.to_read, choice.census.awkward)

    def _categories(self, choice: Choice, most_levels: int | None = None) -> Categories:
        coders = {
            column: LevelCoder(self.reader, known, column in self.flags)
            for column, known in choice.categories.items()
        }
        names = [choice.name_for(column) for column in coders]
        return Categories(coders, names, most_levels, self._workspace)

    def _scans(self, choice: Choice) -> Iterator[Scan]:
        def read(make: Callable[[], Block]) -> Scan:
            scanned = self._scan(make(), choice)
            scanned.categories = scanned.block.encoded(list(choice.categories))
            return scanned

        self._oddities, self.held = {}, Block.held
        for scanned in read_ahead(read, self.blocks()):
            self._notice(scanned.block, choice.census.rows)
            if scanned.block.rows:
                choice.census.add(scanned)
                self.on_rows(choice.census.rows)
                yield scanned

    def _drop_summaries(self, values: Floats | None) -> bool:
        """After a pass, whether later ones have fewer rows. `values` are the default features."""
        return False

    def _check_unnamed(self, choice: Choice, used: list[int], values: Floats) -> None:
        for at, column in enumerate(used):
            numbers = choice.census.counts[column, Kind.NUMBER]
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
                expected = self._expected_rows(scanned.block)
                values = Spool(self._workspace, np.float64, (len(used),), expected)
                mapped = self._mapped(used)
                suggested = self._with_few_levels(scanned.block, choice.texts())
            if mapped is None:
                whole = used == list(range(len(self.names)))
                values.append(scanned.values if whole else scanned.values.take(used or [], axis=1))
            categories.append(scanned.categories)
            if choice.weights is not None:
                weights.append(scanned.values[:, choice.weights])
            if choice.truth is not None:
                truth.append(self._class_codes(scanned.block.text(choice.truth), classes))
        if mapped is None:
            mapped = np.empty((0, 0)) if values is None else values.finish()
        features = Features(
            mapped,
            [self.names[column] for column in used or []],
            weights=None if choice.weights is None else weights.finish(),
            truth=None if choice.truth is None else truth.finish(),
            truth_names=list(classes),
            like_categories=suggested,
        )
        return features, used or [], categories

    def _with_few_levels(self, block: Block, columns: list[int]) -> list[str]:
        def is_category(column: int, distinct: arrow.Array) -> bool:
            if not 1 < len(distinct) <= levels.MOST_LEVELS:
                return False
            found = arrow.to_strings(distinct)
            return not levels.why_no_category(self.names[column], found, len(found), block.rows)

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
