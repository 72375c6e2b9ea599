"""Keeping a job's outputs off its inputs and off each other, and noticing an input that changes."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import closing, suppress

from clusterkit.errors import OptionError
from clusterkit.io.byte_source import ByteSource, changed, stamp
from clusterkit.io.destination import Destination
from clusterkit.io.formats import arrow_files
from clusterkit.io.formats.delimited import DelimitedTable
from clusterkit.io.formats.typed import ArrowTable
from clusterkit.io.table import Table
from clusterkit.support.memory import Workspace

# What a file is to the user, such as "INPUT" or "--save", and its path, if one was given.
type Role = tuple[str, str | None]
_GZIP, _HEAD_BYTES = b"\x1f\x8b", 16
_SIGNED = {
    arrow_files.PARQUET: (".parquet", arrow_files.parquet_codec),
    arrow_files.FILE: (".arrow", arrow_files.arrow_codec),
    arrow_files.STREAM: (".arrows", arrow_files.arrow_codec),
}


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


def keep_format(table: Table, destination: Destination) -> None:
    """A table is replaced only by its own format and compression, whatever its name says.

    Only those that are written are known here, so any other that can be read is refused.
    """
    path = str(destination.path)
    with open(path, "rb") as file:
        stored = file.read(_HEAD_BYTES)
    # With no memory to spare, the whole file is mapped, not read.
    with closing(ByteSource.open(path, Workspace(1))) as source:
        head, is_zipped = source.head(_HEAD_BYTES), stored.startswith(_GZIP)
        if head != stored and not is_zipped:
            raise _would_lose(table, "its compression")
        for signature, (suffix, codec_of) in _SIGNED.items():
            if table.is_typed and head.startswith(signature):
                destination.adopt(suffix, is_zipped, codec_of(source.whole()))
                return
    # A subclass is another format that is read by way of text, such as a workbook.
    if not (table.is_json or type(table) is DelimitedTable):
        raise _would_lose(table, table.loses or "its format")
    destination.adopt("", is_zipped, None)


def refuse_lossy_rewrite(table: Table, header: bool) -> None:
    """A table is replaced only by rows that hold all of it."""
    if table.loses:
        raise _would_lose(table, table.loses)
    if table.labels is not None and not header:
        raise _would_lose(table, "its header")
    if isinstance(table, ArrowTable) and table.names != table.schema.names:
        raise _would_lose(table, "the names of its columns")


def _would_lose(table: Table, what: str) -> OptionError:
    return OptionError(f"-o would overwrite {table.name} and lose {what}; give another name")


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
