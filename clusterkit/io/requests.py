"""What a caller says about a table: how to read it, which columns to take, how it is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import TypedDict

from clusterkit.errors import OptionError
from clusterkit.options import Selection, switch

# As a delimiter, a space stands for any run of spaces and tabs.
SPACES = " "
# Why a column is no feature, if the caller said so.
UNNAMED, UNKNOWN, EXCLUDED, HIDDEN = "not in --columns", "not in the model", "excluded", "hidden"
WEIGHTS, TRUTH = "the weights", "the true classes"
BY_REQUEST = UNNAMED, UNKNOWN, EXCLUDED, HIDDEN, WEIGHTS, TRUTH
_SPELLED_OUT = {
    "tab": "\t",
    "\\t": "\t",
    "space": SPACES,
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
    "point": ".",
}


class ReadKeywords(TypedDict, total=False):
    """The reading flags, for a call that is given a path."""

    header: bool | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    skip_rows: int | None
    na: str | float | Sequence[str | float]
    sheet: str | int | None
    variable: str | None


@dataclass(frozen=True)
class ReadOptions:
    """The reading flags. Whatever is left at its default is worked out from the file."""

    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    na: tuple[str, ...] = ()
    sheet: str | None = None
    variable: str | None = None

    def __post_init__(self) -> None:
        marks = [self.na] if isinstance(self.na, str | Number) else self.na
        object.__setattr__(self, "na", tuple(map(str, marks)))
        if self.header is not None:
            object.__setattr__(self, "header", switch(self.header, "header"))
        if self.sheet is not None:
            object.__setattr__(self, "sheet", str(self.sheet))
        for name in ("delimiter", "decimal"):
            if typed := getattr(self, name):
                object.__setattr__(self, name, _SPELLED_OUT.get(typed.lower(), typed))
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n'):
            raise OptionError(f"--delimiter takes one ASCII character, tab or space, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f"--decimal takes '.' or ',', not {self.decimal!r}")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise OptionError(f"--skip-rows must be 0 or more, not {self.skip_rows}")
        if self.encoding is not None:
            try:
                "x".encode(self.encoding)
            except LookupError:
                raise OptionError(
                    f"--encoding {self.encoding!r} is unknown; try utf-8, cp1252 or utf-16"
                ) from None


@dataclass(frozen=True)
class ColumnRequest:
    """Which columns are features. `exact` takes just those names, in order, as a model does."""

    columns: Selection | None = None
    exclude: Selection | None = None
    weights: str | None = None
    truth: str | None = None
    exact: tuple[str, ...] | None = None
    categorical: Selection | None = None  # or "auto"
    levels: dict[str, list[str]] = field(default_factory=dict)  # of the categories in `exact`
    hide: Selection | None = None
    is_share: bool = False  # whether other tables hold more of the same rows

    def refused(self, select: Callable[[Selection, str], list[int]]) -> dict[int, str]:
        """The columns that are not to be clustered, as `select` finds them, and why."""
        excluded = dict.fromkeys(select(self.exclude or (), "--exclude"), EXCLUDED)
        return excluded | dict.fromkeys(select(self.hide or (), "--hide"), HIDDEN)


@dataclass(frozen=True)
class Style:
    """How a text table is written."""

    delimiter: str = ","
    decimal: str = "."
    encoding: str = "utf-8"
    bom: bool = False
    newline: str = "\n"
