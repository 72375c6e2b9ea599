"""The guess of `--categorical auto`: which columns hold categories."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from clusterkit.io import arrow
from clusterkit.io.guess import roles
from clusterkit.io.guess.personal import PERSONAL, why_private
from clusterkit.io.numerals import Kind, NumberReader
from clusterkit.support.words import listing

MOST_LEVELS = 50
# Past so many levels, each needs more rows on average: thin ones would point at single people.
_LEAST_ROWS_PER_LEVEL, _FEW, _LEAST_ROWS_PAST_FEW = 2, 5, 5
_THIN = "too few rows to a level"


def why_no_category(name: str, levels: Collection[str], count: int, rows: int | None) -> str | None:
    """For text with `count` levels. `rows` is None while only a part of the table is known."""
    if why := why_private(name, levels):
        return why
    least = _LEAST_ROWS_PER_LEVEL if count <= _FEW else _LEAST_ROWS_PAST_FEW
    return _THIN if count > MOST_LEVELS or (rows is not None and count * least > rows) else None


def passed_over(reasons: Mapping[str, str]) -> list[str]:
    """The note on the columns of text that were not taken."""
    kinds = {
        why: [name for name in reasons if reasons[name] == why]
        for why in (PERSONAL, roles.IDENTIFIER, _THIN)
    }
    told = "; ".join(f"{listing(names)} ({why})" for why, names in kinds.items() if names)
    return [f"--categorical auto passed over {told}"] * bool(told)


def content_of(rows: Mapping[str, int], reader: NumberReader) -> str | None:
    """Going by the rows with each level: "flags", "text", "empty", "dates", or None for numbers."""
    levels = list(rows)
    found = reader.inspect(arrow.from_strings(levels))
    kinds = np.bincount(found.kinds, list(rows.values()), len(Kind)).astype(int).tolist()
    given = found.values[found.kinds != Kind.MISSING]
    if len(given) and np.isin(given, (0, 1)).all() and not any(found.unit_names):
        return "flags"
    texts = [level for level, kind in zip(levels, found.kinds, strict=True) if kind == Kind.TEXT]
    reason = roles.why_not_numeric(kinds, texts[0] if texts else "", [])
    return "text" if is_text(reason) else reason


def is_text(reason: str | None) -> bool:
    """Of a reason for leaving a column out."""
    return (reason or "").startswith(("text", "true/false", "categories"))


class Guess:
    """The `columns` to read as categories, first by one block and then by each whole pass."""

    def __init__(
        self, reader: NumberReader, names: Sequence[str], unusable: Mapping[int, str]
    ) -> None:
        self._reader, self._names, self._unusable = reader, names, unusable
        self._refused: dict[str, str] = {}  # text that is not taken, and why
        self.columns: list[int] = []
        self._open: dict[int, str | None] = {}  # what the first block held, if it settled nothing

    def _content(self, column: int, rows: Mapping[str, int]) -> str | None:
        is_declared = is_text(self._unusable.get(column))
        return "text" if is_declared else content_of(rows, self._reader)

    def _takes(self, column: int, rows: Mapping[str, int], levels: int, n: int | None) -> bool:
        name = self._names[column]
        if why := why_no_category(name, rows.keys(), levels, n):
            self._refused[name] = why
        return not why

    def begin(self, column: int, rows: Mapping[str, int], levels: int) -> None:
        content = self._content(column, rows)
        is_refused = content == "text" and not self._takes(column, rows, levels, None)
        if is_refused or levels > MOST_LEVELS:
            return
        if content in ("flags", "text"):
            self.columns.append(column)
        else:
            self._open[column] = content

    def reasons(self, texts: list[int]) -> dict[str, str]:
        """Why each of these columns was not taken. One that was never tried had too many levels."""
        return {self._names[c]: self._refused.get(self._names[c], _THIN) for c in texts}

    def settle(
        self,
        found: Mapping[int, tuple[Mapping[str, int], int]],
        n: int | None,
        texts: list[int],
        numeric: list[int],
    ) -> bool:
        """Whether a pass bore the guess out. `found` has the arguments of `begin`."""
        kept = []
        for column, (rows, levels) in found.items():
            content = self._content(column, rows)
            if content == "flags" or (content == "text" and self._takes(column, rows, levels, n)):
                kept.append(column)
        late = [
            c for c, was in self._open.items() if c in texts or (was == "empty" and c in numeric)
        ]
        self._open = {c: was for c, was in self._open.items() if c not in late}
        self.columns = sorted(kept + late)
        return len(kept) == len(found) and not late
