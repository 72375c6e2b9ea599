"""Stated limits, and working under `ulimit -v`, which counts memory that is only reserved.

Each stated limit lies well above real use; docs/scale.md lists them.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from clusterkit.errors import ClusterkitError, LimitError

COLUMNS = 100_000
SPARSE_COLUMNS = 5_000_000
SPARSE_CELLS = 2**31 - 1
# The centres of sparse rows are dense, and a fit holds them several times over.
SPARSE_CENTRE_CELLS = 250_000_000
# mahalanobis and fmle hold and invert a p-by-p matrix for each cluster.
COVARIANCE_COLUMNS = 4_000
# Each level of a category becomes a column of doubles.
LEVELS = 1_000
CLUSTERS = 100_000
# --sizes keeps a heap of rows for each ordered pair of clusters.
SIZED_CLUSTERS = 2_000
CONFUSION_CELLS = 25_000_000
PIXELS = 150_000_000
SMOOTHING = 25
LINE_BYTES = 16 << 20
# Cells of a D or U returned as one array (16 GB). The command line streams past it.
MATRIX_CELLS = 2_000_000_000
_M_ARENA_MAX = -8
# How Python and the system's loader say that they found no room.
_SIGNS = "can't start new thread", "failed to map segment", "cannot allocate memory"


def enforce(count: int, limit: int, what: str, remedy: str = "") -> None:
    if count > limit:
        advice = f"; {remedy}" if remedy else ""
        raise LimitError(f"{count:,} {what} is past the limit of {limit:,}{advice}")


def _address_space() -> int | None:
    """In bytes. Linux alone enforces one."""
    if sys.platform != "linux":
        return None
    import resource

    most = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if most == resource.RLIM_INFINITY else most


def has_room(size: int) -> bool:
    if (most := _address_space()) is None:
        return True
    import psutil

    return bool(psutil.Process().memory_info().vms + size <= most)


def _reserve_little() -> None:
    import ctypes

    # Arrow's own allocator reserves 1 GB, and glibc 64 MB for each thread.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(_M_ARENA_MAX, 1)


@contextmanager
def spared() -> Iterator[None]:
    """For a command: under a limit, reserve little, and name the limit if it is reached."""
    if (most := _address_space()) is None:
        yield
        return
    _reserve_little()
    try:
        yield
    except ClusterkitError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in _SIGNS):
            raise LimitError(
                f"out of memory: `ulimit -v` allows {most / 1e9:.2g} GB of address space, which "
                "libraries and scratch files take too; raise it"
            ) from None
        raise
