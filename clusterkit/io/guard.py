"""Keeping a job's outputs off its inputs and off each other, and noticing an input that changes."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress

from clusterkit.errors import OptionError
from clusterkit.io.byte_source import changed, stamp
from clusterkit.io.table import Table

# What a file is to the user, such as "INPUT" or "--save", and its path, if one was given.
type Role = tuple[str, str | None]


def _identity(path: str | None, is_read: bool) -> object:
    """The same for every name of one file. None if writing can do it no harm."""
    is_standard = path in (None, "-")
    if path == os.devnull or (is_standard and not is_read):
        return None
    with suppress(OSError, ValueError):  # not there yet, or a standard input that is no file
        status = os.fstat(sys.stdin.fileno()) if is_standard else os.stat(str(path))
        if stat.S_ISREG(status.st_mode) and status.st_ino:
            return status.st_dev, status.st_ino
    return None if is_standard else os.path.normcase(os.path.realpath(str(path)))


def is_same_file(read: str | None, written: str | None) -> bool:
    """A `read` of None or "-" is standard input, which the shell may have opened on a file."""
    identity = _identity(written, is_read=False)
    return identity is not None and identity == _identity(read, is_read=True)


def refuse_overwrites(read: Iterable[Role], written: Iterable[Role]) -> None:
    seen = {_identity(path, is_read=True): role for role, path in read}
    for role, path in written:
        identity = _identity(path, is_read=False)
        if identity is not None and (other := seen.setdefault(identity, role)) != role:
            raise OptionError(f"{role} would overwrite {other} ({path}); give another name")


def refuse_lossy_rewrite(table: Table, header: bool) -> None:
    """A table is replaced only by rows that hold all of it."""
    loses = table.loses or ("its header" if table.labels is not None and not header else None)
    if loses:
        raise OptionError(f"-o would overwrite {table.name} and lose {loses}; give another name")


class Watch:
    """Files as they are now, to compare with later."""

    def __init__(self, paths: Iterable[str | None]) -> None:
        files = (path for path in paths if path and path != "-" and os.path.isfile(path))
        self._before = {path: os.stat(path) for path in files}

    def check(self, by_name: bool = False) -> None:
        """An open file outlasts a new one that takes its name, so that matters only `by_name`."""
        for path, before in self._before.items():
            with suppress(OSError):
                now = os.stat(path)
                is_same = os.path.samestat(before, now)
                if stamp(now) != stamp(before) if is_same else by_name:
                    raise changed(path)
