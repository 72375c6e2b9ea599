"""Exceptions and warnings. Each message is one line that names the cause."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

__all__ = [
    "ClusterkitError", "ClusterkitWarning", "ConvergenceWarning", "DataError", "DataWarning",
    "FitError", "LimitError", "OptionError", "OutputError", "RemedyWarning", "RowError",
]  # fmt: skip
_PACKAGE = os.path.dirname(__file__) + os.sep
# The lists that keep the warnings of the calls under way; None while they are hushed.
_keepers: ContextVar[tuple[list[str], ...] | None] = ContextVar("keepers", default=())


class _Message(Exception):
    """Its `text` names the shell's flags, and `str` gives the library's keywords instead."""

    @property
    def text(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        from clusterkit.vocabulary import with_keywords

        return with_keywords(self.text)


class ClusterkitError(_Message):
    """Base of every error that clusterkit raises on purpose."""

    exit_status = 1


class OptionError(ClusterkitError, ValueError):
    """An option is malformed, or contradicts another one or the data's shape."""

    exit_status = 2


class DataError(ClusterkitError, ValueError):
    """The input cannot be read or clustered as it stands."""


class RowError(DataError):
    """One row is at fault. `row` and `column` count from 0, so a reader can name the line."""

    def __init__(self, problem: str, row: int, column: int | None = None, remedy: str = "") -> None:
        super().__init__(problem, row, column, remedy)
        self.cause, self.row, self.column, self.remedy = problem, row, column, remedy
        self.problem = f"{problem}; {remedy}" if remedy else problem

    @property
    def text(self) -> str:
        column = "" if self.column is None else f", column {self.column + 1}"
        return f"row {self.row + 1}{column}: {self.problem}"


class LimitError(DataError):
    """The job is past one of the limits in `clusterkit.support.limits`."""


class FitError(ClusterkitError, RuntimeError):
    """The fit could not be finished."""


class OutputError(ClusterkitError):
    """A result or a scratch file could not be written."""


class ClusterkitWarning(_Message, UserWarning):
    """Base of every warning that clusterkit gives."""


class ConvergenceWarning(ClusterkitWarning):
    """A run was cut off, lost a cluster, or ended with centres that coincide."""


class DataWarning(ClusterkitWarning):
    """Rows were left out, or the data looks unlike what the fit assumes."""


class RemedyWarning(ClusterkitWarning):
    """MATLAB's answer was unsound, so the result comes from another start or exponent."""


def warn(warning: ClusterkitWarning) -> None:
    """At the caller's line, outside the package."""
    if (keepers := _keepers.get()) is not None:
        for kept in keepers:
            kept.append(warning.text)
        warnings.warn(warning, skip_file_prefixes=(_PACKAGE,))


@contextmanager
def warnings_kept(*, hushed: bool = False) -> Iterator[list[str]]:
    """The texts of this thread's warnings. Unlike a filter, this leaves other threads alone."""
    kept, outer = list[str](), _keepers.get()
    with _keepers.set(None if hushed or outer is None else (*outer, kept)):
        yield kept
