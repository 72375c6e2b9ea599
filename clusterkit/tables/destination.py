"""Where output goes. A file is written whole or not at all."""

import errno
import gzip
import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from numpy.typing import NDArray

from clusterkit.errors import OptionError, OutputError

_NOT_FOR_TABLES = {
    ".json",
    ".xlsx",
    ".xls",
    ".ods",
    ".mat",
    ".npy",
    ".npz",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
}
_GZIP_LEVEL = 3  # nearly as small as the default of 9, and many times as fast


@dataclass
class Sink:
    file: IO[bytes]
    suffix: str = ""  # in lower case, without any .gz
    is_begun: bool = False

    def write(self, data: bytes) -> None:
        self.is_begun = True
        self.file.write(data)


class Destination:
    """A file, or standard output if `path` is None or "-". It is checked at once."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path = None if path is None or path == "-" else os.fspath(path)
        name = (self.path or "").lower()
        self._zipped = name.endswith(".gz")
        self.suffix = Path(name.removesuffix(".gz")).suffix
        if self.path is not None:
            with self._errors():
                self._check(self.path)

    def check_table(self) -> None:
        if self.suffix in _NOT_FOR_TABLES:
            raise OptionError(
                f"cannot write a table as {self.suffix}; "
                "name a .csv, .tsv, .parquet or .gz file, or use --save for .mat"
            )

    @contextmanager
    def open(self) -> Iterator[Sink]:
        with self._errors(), self._open_file() as file:
            if self._zipped:
                with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0) as zipped:
                    yield Sink(cast(IO[bytes], zipped), self.suffix)
            else:
                yield Sink(file, self.suffix)
            file.flush()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            name = "standard output" if self.path is None else self.path
            raise OutputError(f"cannot write {name}: {error.strerror or error}") from error

    @staticmethod
    def _check(path: str) -> None:
        if os.path.isdir(path) or not os.path.basename(path):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        if not _is_stream(path):
            with _draft(path):
                pass

    @contextmanager
    def _open_file(self) -> Iterator[IO[bytes]]:
        if self.path is None:
            sys.stdout.flush()
            yield sys.stdout.buffer
        elif _is_stream(self.path):
            with open(self.path, "ab") as file:
                yield file
        else:
            with _draft(self.path) as (file, draft, target):
                with suppress(FileNotFoundError):
                    draft.chmod(stat.S_IMODE(target.stat().st_mode))
                yield file
                file.close()
                draft.replace(target)


def _is_stream(path: str) -> bool:
    """Devices, pipes and open descriptors are written to, never replaced."""
    descriptor = path.startswith(("/dev/std", "/dev/fd/"))
    return descriptor or (os.path.exists(path) and not os.path.isfile(path))


@contextmanager
def _draft(path: str) -> Iterator[tuple[IO[bytes], Path, Path]]:
    """A new file beside the one that `path` leads to. It is gone afterwards unless renamed."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".clusterkit-{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            yield file, draft, target
    finally:
        with suppress(OSError):
            draft.unlink()


def save_mat(destination: Destination, variables: Mapping[str, NDArray[Any]]) -> None:
    """Write a MAT-file that MATLAB and Octave load. Vectors become columns."""
    from scipy.io import savemat

    for name, array in variables.items():
        if getattr(array, "nbytes", 0) >= 1 << 31:
            raise OutputError(f"{name} is past the 2 GB that a MAT-file holds; save to a folder")
    with destination.open() as sink:
        savemat(sink.file, variables, oned_as="column")
