"""Numba's compile flags, in one place.

A module lists its entry points as `KERNELS`. They are serial, so threads stay in Python, and they
allocate nothing, which lets them run without Numba's runtime.
"""

from collections.abc import Callable
from typing import Any, cast

from numba.extending import register_jitable

FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_LOOSE = {"reassoc", "nsz", "contract"}


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`, inlined. Python can still call it as it is."""
    return cast(Function, register_jitable(forceinline=True, **FLAGS)(function))


def callee[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper too large, or too seldom called, to be worth inlining."""
    return cast(Function, register_jitable(**FLAGS)(function))


def loose_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper whose sums may be added in any order, so that they vectorise."""
    return cast(Function, register_jitable(fastmath=_LOOSE, **FLAGS)(function))
