"""The bytes of a file or a pipe, unzipped, as often as they are needed; the files of a folder."""

import codecs
import glob
import io
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from clusterkit.errors import DataError
from clusterkit.io.destination import FOLDER_SUFFIXES
from clusterkit.support.memory import Spool, Workspace

PIECE_BYTES = 1 << 20
# By its module in `compression`: how each kind opens, and its name.
_PACKINGS = {
    "gzip": (rb"\x1f\x8b", "gzip"),
    "zstd": (rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", "Zstandard"),
    "bz2": (rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", "bzip2"),
    "lzma": (rb"\xfd7zXZ\0", "xz"),
}
_MAGIC_BYTES = 10

READ_ONLY_PACKINGS = ".zst", ".bz2", ".xz"
_TEXTS = ".csv", ".tsv", ".jsonl", ".ndjson"
SUFFIXES = (
    *FOLDER_SUFFIXES,
    *(text + packing for text in _TEXTS for packing in (".gz", *READ_ONLY_PACKINGS)),
)
_HIDDEN = ("_", ".")


class ByteSource:
    """A pipe can be read twice only as far as it was peeked at, unless it is `keep`-ed first."""

    def __init__(
        self, name: str, file: io.BufferedIOBase, workspace: Workspace, seekable: bool
    ) -> None:
        self.name = name
        self._file = file
        self._workspace = workspace
        self._seekable = seekable
        self._kept: bytearray | memoryview = bytearray()
        self._stamp: tuple[int, int] | None = None  # of a regular file, when it was opened
        self._is_read_again = False

    @classmethod
    def open(cls, path: str | None, workspace: Workspace) -> ByteSource:
        if path is None or path == "-":
            return cls(
                "standard input",
                cast(io.BufferedIOBase, sys.stdin.buffer),
                workspace,
                seekable=False,
            )
        if os.path.isdir(path):
            all_of_them = ", or give it to kmeans, fcm or predict with --scheduler local -o FOLDER"
            remedy = "name one file" + all_of_them * bool(find_files(path)[1])
            raise DataError(f"{path} is a folder; {remedy}")
        try:
            file = open(path, "rb")  # noqa: SIM115 - held, in case another file takes its name
        except OSError as error:
            raise DataError(f"cannot read {path}: {error.strerror}") from None
        status = os.fstat(file.fileno())
        source = cls(path, file, workspace, stat.S_ISREG(status.st_mode))
        source._stamp = stamp(status) if source._seekable else None
        return source

    def close(self) -> None:
        if self._file is not getattr(sys.stdin, "buffer", None):
            self._file.close()

    def pieces(self, peek: bool = False, size: int = 0) -> Iterator[bytes]:
        """The content from its start. With `peek`, what is taken from a pipe can be read again."""
        packing = None
        try:
            stream: Any = _Cursor(self, peek)
            if packing := self.packing():
                stream = import_module(f"compression.{packing}").open(stream)
            while piece := stream.read(size or PIECE_BYTES):
                yield piece
        except DataError, MemoryError:
            raise
        except Exception as error:  # each packing has errors of its own
            if isinstance(error, OSError) and error.errno:
                raise DataError(f"cannot read {self.name}: {error.strerror}") from None
            if not packing:
                raise
            kind = _PACKINGS[packing][1]
            raise DataError(f"{self.name}: the {kind} data is cut short or damaged") from None

    def head(self, size: int) -> bytes:
        return next(self.pieces(peek=True, size=size), b"")

    def keep(self) -> None:
        """Take in the rest of a pipe, so that all of it can be read again."""
        self._is_read_again = True
        if not self._seekable and isinstance(self._kept, bytearray):
            cursor = _Cursor(self, peek=False)
            self._kept = self._spool(iter(lambda: cursor.read(PIECE_BYTES), b"")).data

    def size(self) -> int:
        """Bytes as stored, or as far as a pipe has been kept."""
        return self._file.seek(0, os.SEEK_END) if self._seekable else len(self._kept)

    def whole(self) -> NDArray[np.uint8]:
        """All the content at once, for formats that are not read front to back."""
        if not self._seekable or self.packing():
            return self._spool(self.pieces())
        # A mapped file that is saved again kills the process, so only one too large is mapped.
        if not self._workspace.fits(size := self.size()):
            return np.asarray(np.memmap(self._file, np.uint8, "r"))
        content = self._workspace.count(np.empty(size, np.uint8))
        self._file.seek(0)
        self._file.readinto(content.data)
        self._refuse_change()
        content.flags.writeable = False
        return content

    def read_at(self, position: int, size: int, peek: bool) -> bytes:
        if self._seekable:
            self._file.seek(position)
            data = self._file.read(size)
            if self._is_read_again:
                self._refuse_change()
            return data
        kept = bytes(self._kept[position : position + size])
        if len(kept) == size or not isinstance(self._kept, bytearray):
            return kept
        # One call of `read` would miss a signal that came between two of its system calls.
        pieces, wanted = [], size - len(kept)
        while wanted and (piece := self._file.read1(wanted)):
            pieces.append(piece)
            wanted -= len(piece)
        fresh = b"".join(pieces)
        if peek:
            self._kept += fresh
        return kept + fresh

    def _refuse_change(self) -> None:
        if self._stamp and self._stamp != stamp(os.fstat(self._file.fileno())):
            raise changed(self.name)

    def packing(self) -> str | None:
        """The module that unpacks it, if it is compressed."""
        head = self.read_at(0, _MAGIC_BYTES, peek=True)
        return next((name for name, (magic, _) in _PACKINGS.items() if re.match(magic, head)), None)

    def _spool(self, pieces: Iterable[bytes]) -> NDArray[np.uint8]:
        spool = Spool(self._workspace, np.uint8)
        for piece in pieces:
            spool.append(np.frombuffer(piece, np.uint8))
        return spool.finish()


class _Cursor(io.RawIOBase):
    def __init__(self, source: ByteSource, peek: bool) -> None:
        self._source, self._peek, self._position = source, peek, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data = self._source.read_at(self._position, size, self._peek)
        self._position += len(data)
        return data


def as_utf8(source: ByteSource, encoding: str, bom: bool, peek: bool) -> Iterator[bytes]:
    """The text without its byte-order mark. Bytes that are no character pass through."""
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    try:
        for piece in source.pieces(peek):
            if encoding != "utf-8":
                piece = decoder.decode(piece).encode(errors="surrogateescape")
            yield piece.removeprefix(codecs.BOM_UTF8) if bom else piece
            bom = False
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise DataError(f"{source.name} is not {encoding} text; name its --encoding") from None


def stamp(status: os.stat_result) -> tuple[int, int]:
    """Differs once a file has been written to."""
    return status.st_size, status.st_mtime_ns


def changed(name: str) -> DataError:
    return DataError(f"{name} changed while it was being clustered")


def find_files(source: str) -> tuple[Path, list[Path]]:
    """The folder that `source` names outright, and the files of data below it."""
    given = Path(source)
    if given.is_file():
        return given.absolute().parent, [given.absolute()]
    hidden = set(_HIDDEN)
    if given.is_dir():
        root = given
        inside = glob.glob(os.path.join(glob.escape(source), "**", "*"), recursive=True)
        found = [path for path in inside if path.lower().endswith(SUFFIXES)]
    else:
        root = Path(*takewhile(lambda name: glob.escape(name) == name, given.parts))
        found = glob.glob(source, recursive=True)
        hidden -= {name[0] for name in given.relative_to(root).parts}  # typed, so wanted
    paths = [
        path.absolute()
        for path in map(Path, sorted(found, key=_natural))
        if path.is_file() and not any(name[0] in hidden for name in path.relative_to(root).parts)
    ]
    return root.absolute(), paths


def _natural(path: str) -> list[str]:
    """Sorts part.2 before part.10, the order in which Dask wrote them."""
    return [piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]
