"""Large arrays: in memory while they fit the budget, then in mapped scratch files.

Scratch files never have a name, so they vanish however the process ends.
"""

import errno
import math
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clusterkit.errors import OutputError

# The interpreter, its libraries and their buffers take about this much of any limit.
_OVERHEAD = 256 << 20
# Arrays that add up to less than this are not worth a look at the machine.
_TRIFLE = 16 << 20
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def available_memory() -> int:
    """Bytes free on this machine, or the container's limit if that is less."""
    import psutil

    return min([int(psutil.virtual_memory().available), *_container_limits()])


def _container_limits() -> Iterator[int]:
    """The limits of this process's control groups (v1 or v2) and of all groups above them."""
    entries = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for entry in entries:
        own = Path(entry.split(":", 2)[2].lstrip("/"))
        for group in (own, *own.parents):
            for limit in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # no such group, or the word "max"
                    yield int((_CGROUP_ROOT / limit).read_text())


@contextmanager
def _scratch_errors() -> Iterator[None]:
    import tempfile

    try:
        yield
    except OSError as error:
        cause = "is full" if error.errno == errno.ENOSPC else f"failed ({error.strerror})"
        raise OutputError(
            f"the scratch disk at {tempfile.gettempdir()} {cause}; point TMPDIR at a disk with room"
        ) from error


def _scratch_file() -> IO[bytes]:
    import tempfile

    return tempfile.TemporaryFile(prefix="clusterkit-")


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # on a full disk, closing fails to flush
        file.close()


class Workspace:
    """Hands out one job's large arrays and counts those that are alive."""

    def __init__(self, max_memory: int | None = None) -> None:
        self.max_memory = max_memory
        self._held = 0

    @cached_property
    def budget(self) -> int:
        """Bytes for counted arrays; the rest of the limit is left for temporaries."""
        limit = available_memory() if self.max_memory is None else self.max_memory
        return max(0, limit - _OVERHEAD) * 2 // 3

    def fits(self, size: int) -> bool:
        wanted = self._held + size
        return wanted <= _TRIFLE or wanted <= self.budget

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < 1 << 16:
            return np.empty(shape, dtype)
        if self.fits(size):
            return self.count(np.empty(shape, dtype))
        with _scratch_errors(), _scratch_file() as file:
            # Reserving the space turns a full disk into an error here, not a bus error later.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))

    def count(self, array: NDArray[Any]) -> NDArray[Any]:
        """Charge `array` to the budget for as long as it lives."""
        self._charge(array.nbytes)
        weakref.finalize(array, self._charge, -array.nbytes)
        return array

    def _charge(self, size: int) -> None:
        self._held += size


class Spool:
    """An array of unknown length, appended to along its first axis.

    If it ends up within the `expected` rows, no row is copied twice. Room that is never written
    to takes no memory.
    """

    def __init__(
        self,
        workspace: Workspace,
        dtype: DTypeLike,
        row_shape: tuple[int, ...] = (),
        expected: int = 0,
    ) -> None:
        self._workspace, self._expected = workspace, expected
        self._room = np.empty((0, *row_shape), dtype)
        self._file: IO[bytes] | None = None
        self.rows = 0

    def append(self, piece: NDArray[Any]) -> None:
        start, stop = self.rows, self.rows + len(piece)
        if self._file is None and stop > len(self._room):
            self._grow(max(self._expected, stop, 2 * start))
        if self._file is None:
            self._room[start:stop] = piece
        else:
            with _scratch_errors():
                self._file.write(np.ascontiguousarray(piece, self._room.dtype).data)
        self.rows = stop

    def _grow(self, rows: int) -> None:
        held, row_shape = self._room[: self.rows], self._room.shape[1:]
        size = rows * math.prod(row_shape) * held.itemsize
        if not size or self._workspace.fits(size):
            self._room = self._workspace.count(np.empty((rows, *row_shape), held.dtype))
            self._room[: self.rows] = held
            return
        self._room = held[:0].copy()
        with _scratch_errors():
            self._file = _scratch_file()
            weakref.finalize(self, _discard, self._file)  # an error may leave it unfinished
            self._file.write(held.data)

    def finish(self) -> NDArray[Any]:
        """All the rows, as one C-ordered array."""
        if self._file is None:
            return self._room[: self.rows]
        shape = (self.rows, *self._room.shape[1:])
        with _scratch_errors(), self._file as file:
            file.flush()
            return np.asarray(np.memmap(file, self._room.dtype, "r+", shape=shape))
