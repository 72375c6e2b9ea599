"""A request for columns, settled against what a table holds."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from clusterkit.data.schema import table_columns
from clusterkit.errors import DataError, OptionError
from clusterkit.io import naming
from clusterkit.io.census import Census, Example
from clusterkit.io.guess import levels, roles
from clusterkit.io.numerals import looks_numeric
from clusterkit.options import EXCLUDED, TRUTH, UNKNOWN, UNNAMED, WEIGHTS, ColumnRequest
from clusterkit.support.arrays import Floats
from clusterkit.support.words import as_flag, listing

_SHOWN_CHARACTERS = 40
_LEADING = 6  # columns of numbers, among which row numbers are sought under any name
_RESULT = "an earlier result"
_FOR_TEXT = "leave it out of --columns, or name it in --categorical"
NESTED = "lists or structures"


class Choice:
    """`labels` are the names as typed, or None with no header. Columns count from 0.

    `reading` names the reading options that the table takes, which messages may offer.
    """

    def __init__(
        self,
        request: ColumnRequest,
        table: str,
        names: Sequence[str],
        labels: Sequence[str] | None,
        unusable: Mapping[int, str],
        is_text: bool = False,
        reading: Collection[str] = (),
    ) -> None:
        self._table, self._names, self._labels = table, names, labels
        self._reading = reading
        if request.exact is not None:
            request = replace(request, exact=tuple(table_columns(request.exact, request.levels)))
        self._request = request
        finder = naming.Finder(table, names)
        self.weights = None if request.weights is None else finder.one(request.weights, "--weights")
        self.truth = None if request.truth is None else finder.one(request.truth, "--truth")
        self._asked: list[int] | None = None
        self._by_position = False
        if request.exact is not None:
            is_nameless = list(request.exact) == naming.unique_names([""] * len(request.exact))
            has_all = None not in map(finder.named, request.exact)
            self._by_position = (labels is None or is_nameless) and not has_all
            self._asked = None if self._by_position else finder.exactly(request.exact)
        elif request.columns is not None:
            self._asked = finder.select(request.columns, "--columns")
        # The columns of categories, each with its levels if a model has fixed them.
        self.categories = self._find_categories(finder)
        self._model_names = dict(zip(self._asked or (), request.exact or (), strict=False))
        self._barred = self._bar(finder, unusable)
        for column in self._model_names.keys() & self._barred.keys():
            name, role = self._model_names[column], self._barred[column]
            raise OptionError(f'"{name}" is one of the model\'s columns, so it cannot be {role}')
        self.categories = {
            c: known for c, known in self.categories.items() if c not in self._barred
        }
        if self._asked is not None:
            self._asked = [column for column in self._asked if column not in self._barred]
            if not self._asked:
                raise OptionError("--columns leaves no column to cluster on")
        free = [column for column in range(len(names)) if column not in self._barred]
        free = [column for column in free if column not in self.categories]
        self.to_read = sorted({*free, *([] if self.weights is None else [self.weights])})
        # A bare matrix is used whole.
        self._guesses = self._asked is None and (is_text or labels is not None)
        suspects = [c for c in free if self._guesses and labels and roles.may_be_label(labels[c])]
        self.census = Census(len(names), suspects, _LEADING * self._guesses)
        self._guessed: tuple[int, dict[int, str]] = 0, {}  # after how many rows, and the reasons

    def _find_categories(self, finder: naming.Finder) -> dict[int, list[str] | None]:
        request, exact = self._request, self._request.exact or ()
        if any(name in request.levels for name in exact):
            if self._by_position and len(exact) == len(self._names):
                self._asked = list(range(len(exact)))
            pairs = zip(self._asked or finder.exactly(exact), exact, strict=True)
            return {c: request.levels[name] for c, name in pairs if name in request.levels}
        named = finder.select(request.categorical or (), "--categorical")
        for column in set(named) - set(self._asked or named):
            name = self._names[column]
            raise OptionError(f'--categorical names "{name}", so --columns must name it too')
        return dict.fromkeys(named)

    def _bar(self, finder: naming.Finder, unusable: Mapping[int, str]) -> dict[int, str]:
        """The columns that are not features whatever they hold, with the reason for each."""
        if self._asked is None:
            results = [c for c, name in enumerate(self._names) if naming.is_result(name)]
            barred = {**unusable, **dict.fromkeys(results, _RESULT)}
            barred = {c: why for c, why in barred.items() if c not in self.categories}
        else:
            reason = UNNAMED if self._request.exact is None else UNKNOWN
            barred = dict.fromkeys(set(range(len(self._names))) - set(self._asked), reason)
        barred |= self._request.refused(finder.select)
        for column, role in ((self.weights, WEIGHTS), (self.truth, TRUTH)):
            if column is not None:
                barred[column] = role
        return barred

    def _reason(self, column: int) -> str | None:
        return self._plain_reason(column) or self._label_reasons().get(column)

    def _plain_reason(self, column: int) -> str | None:
        reason = self._barred.get(column)
        if reason or self._asked is not None or column in self.categories:
            return reason
        reason = self.census.why_not_numeric(column)
        return roles.IDENTIFIER if reason is None and column in self.census.zero_padded else reason

    def _label(self, column: int) -> str | None:
        return None if self._labels is None else self._labels[column]

    def _label_reasons(self) -> dict[int, str]:
        """The columns of numbers that are identifiers, dates or row numbers."""
        if self._guesses and self._guessed[0] != self.census.rows:
            values, reasons, kept = self.census.label_values, dict[int, str](), 0
            for column in range(len(self._names)):
                if self._plain_reason(column) or column in self.categories:
                    continue
                name = self._label(column)
                if column in values and (why := roles.label_reason(name, values[column], not kept)):
                    reasons[column] = why
                else:
                    kept += 1
            for column in self._needed(reasons, kept + len(self.categories)):
                del reasons[column]
            self._guessed = self.census.rows, reasons
        return self._guessed[1]

    def _needed(self, reasons: dict[int, str], others: int) -> list[int]:
        """A count is data if there is no other, and a guess gives way to a model that needs it."""
        counts = [column for column, why in reasons.items() if why == roles.ROW_NUMBERS]
        if self._request.exact is None:
            return [] if others else counts
        codes = [
            column
            for column, why in reasons.items()
            if why == roles.IDENTIFIER
            and not roles.is_plain_id(self._label(column) or "", self.census.label_values[column])
        ]
        lacking = len(self._request.exact) - others
        return [*codes, *counts][-lacking:] if 0 < lacking <= len(codes + counts) else []

    def sources(self) -> list[int]:
        """The columns to cluster on, going by the rows surveyed so far."""
        return self._asked or [c for c in range(len(self._names)) if self._reason(c) is None]

    def used(self) -> list[int]:
        """Those of them that are read as numbers."""
        return [column for column in self.sources() if column not in self.categories]

    def name_for(self, column: int) -> str:
        """A model's name for a column may be spelled otherwise than the table's."""
        return self._model_names.get(column, self._names[column])

    def open_to_guess(self) -> list[int]:
        """The columns that `--categorical auto` may take."""
        every = range(len(self._names))
        return [c for c in every if c not in self._barred or levels.is_text(self._barred[c])]

    def texts(self) -> list[int]:
        """The columns left out for holding words."""
        return [c for c in range(len(self._names)) if levels.is_text(self._reason(c))]

    def left_out(self) -> list[tuple[str, str]]:
        return [(name, why) for c, name in enumerate(self._names) if (why := self._reason(c))]

    def unasked(self) -> list[str]:
        """The columns of numbers or lists that are left out though the caller did not say so."""
        if self._asked is not None or self._request.exact is not None:
            return []

        def is_unasked(column: int) -> bool:
            if column in self._barred:
                return self._barred[column] in (_RESULT, NESTED)
            return self.census.why_not_numeric(column) is None and bool(self._reason(column))

        return [name for column, name in enumerate(self._names) if is_unasked(column)]

    def check(self, used: list[int]) -> None:
        """Refuse features that are not all numbers."""
        exact = self._request.exact
        if not used and not self.categories:
            found = listing([f"{name} ({why})" for name, why in self.left_out()], 6)
            raise DataError(
                f"{self._table} has no numeric column to cluster on: {found}; "
                + ", or ".join([*self._checks("delimiter"), "name --columns or --categorical"])
            )
        if exact is not None and len(used) + len(self.categories) != len(exact):
            raise DataError(
                f"{self._table} has {len(used)} numeric columns, but the model has "
                f"{len(exact)} ({listing(exact)})"
                + "; name those in a header line"
                * ("skip_rows" in self._reading)
            )
        needed = used if self.weights is None else [*used, self.weights]
        strays = [(stray, c) for c in needed if (stray := self.census.stray(c))]
        if strays:
            raise self._stray_error(*min(strays, key=lambda found: found[0].row), used)
        for column in needed if exact is None else ():
            if self.census.why_not_numeric(column) == "empty":
                raise DataError(f'{self._table}: column "{self._names[column]}" is empty')

    def _checks(self, *options: str) -> list[str]:
        flags = [as_flag(option) for option in options if option in self._reading]
        return [f"check {' and '.join(flags)}"] if flags else []

    def exclusion(self, *columns: int) -> str:
        """The flag that leaves these out too. It is whole, since a keyword cannot be repeated."""
        columns = (*(c for c, why in self._barred.items() if why == EXCLUDED), *columns)
        names = ((" ".join(self._names[column].split()), column) for column in columns)
        items = [str(c + 1) if "," in name or not name.isprintable() else name for name, c in names]
        return f"--exclude {shlex.quote(','.join(items))}"

    def _stray_error(self, stray: Example, column: int, used: list[int]) -> DataError:
        name = " ".join(self._names[column].split())
        text = " ".join(stray.text.split())
        shown = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
        if self._request.exact is None and not self.census.has_numbers(column):
            is_weights = column == self.weights
            remedy = "name another for --weights" if is_weights else _FOR_TEXT
            return DataError(
                f'{self._table}: column "{name}" is text, not numbers ({stray.place} has '
                f'"{shown}"); {remedy}'
            )
        remedies = ["correct it"]
        if shown == stray.text and "na" in self._reading:
            remedies.append(f"call it missing with --na {shlex.quote(shown)}")
        problem = "is not a number"
        if re.fullmatch(r"\D*[1-9]\d{0,2},\d{3}\D*", text) and looks_numeric(text):
            problem = "could have a decimal comma or a thousands comma"
            is_open = "decimal" in self._reading
            remedies = ["settle it with --decimal , or --decimal ." if is_open else "convert it"]
        elif re.fullmatch(r"[-+]?[\d ]*([.,]\d+)+", text) and looks_numeric(text):
            problem = "does not fit the file's decimal mark"
            remedies = ["correct it", *self._checks("decimal")]
        elif re.fullmatch(r"\D*\(.*\)", text) and looks_numeric(text):
            problem, remedies = "is in parentheses", ["write a negative number with a minus sign"]
        elif looks_numeric(text):
            problem = "is not written like the other numbers"
            if unit := self.census.unit(column):
                problem, remedies = f'{problem}, which have "{unit}"', ["convert it"]
        elif stray.row == 0 and "skip_rows" in self._reading:
            remedies += self._checks("header", "skip_rows")
        has_others = len(used) + len(self.categories) > 1
        if self._request.exact is None and column != self.weights and has_others:
            remedies.append(f"leave the column out with {self.exclusion(column)}")
        return DataError(
            f'{self._table}, {stray.place}, column "{name}": "{shown}" {problem}; '
            + ", or ".join(remedies)
        )

    def notes(self, used: list[int]) -> list[str]:
        notes = []
        if self._by_position:
            notes.append(
                "with no names to go by, the numeric columns were matched to the model in order"
            )
        for column in used:
            name = self._names[column]
            if unit := self.census.unit(column):
                notes.append(f'read column "{name}" without its "{unit}"')
            values = self.census.label_values.get(column)
            if values is not None and (doubt := roles.date_doubt(name, values)):
                notes.append(
                    f'used column "{name}", since {doubt}; '
                    f"if it is a date, pass {self.exclusion(column)}"
                )
        return notes

    def suspects(self, used: list[int], values: Floats) -> dict[str, str]:
        """A warning for each column in use that may be an identifier. `values` are of `used`."""
        if not self._guesses or self._request.exact is not None or len(used) < 2:
            return {}
        names, kept = [self._names[column] for column in used], self.census.label_values
        signs = {c: roles.id_doubt(self._label(c) or "", kept[c]) for c in used if c in kept}
        for at in roles.swamping_codes(names, values):
            signs[used[at]] = "holds nearly distinct whole numbers that dwarf the other columns"
        return {
            self._names[column]: f'column "{self._names[column]}" {sign}; '
            f"if it is an identifier, pass {self.exclusion(column)}"
            for column, sign in signs.items()
            if sign
        }
