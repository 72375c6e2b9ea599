"""Numba's compile flags, in one place.

Kernels are serial and release the GIL, so threads stay in Python. They allocate nothing, which
lets them go without reference counting.
"""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from clusterkit.compiled.lanes import SINGLES

Function = TypeVar("Function", bound=Callable[..., Any])

_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# Numba's cache misses a change to a helper in another file, or to the width of the vectors, so
# this goes into each kernel's name.
_HERE = Path(__file__).parent
_SOURCES = [
    *sorted(_HERE.glob("*.py")),
    *(_HERE.parent / "hard" / name for name in ("moves.py", "swaps.py")),
]
_SOURCE_DIGEST = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES), SINGLES)


def array(dtype: str, dimensions: int = 1, readonly: bool = False) -> Any:
    """The type of a C-ordered array. A read-only parameter takes writable arrays too."""
    return numba.types.Array(getattr(numba.types, dtype), dimensions, "C", readonly=readonly)


def record(kind: type, *fields: Any) -> Any:
    """The type of a NamedTuple."""
    return numba.types.BaseTuple.from_types(fields, kind)


def kernel(*parameters: Any) -> Callable[[Function], Function]:
    """Compile now, for these parameter types only."""

    def compile_now(function: Function) -> Function:
        function.__qualname__ = f"{function.__name__}_{_SOURCE_DIGEST:x}"
        try:
            dispatcher = numba.njit(cache=True, **_FLAGS)(function)
            if not _loaded_from_cache(dispatcher, parameters):
                dispatcher.compile(parameters)
        except (RuntimeError, OSError):
            # Neither the package nor the user's cache folder takes files: compile on each run.
            dispatcher = numba.njit(**_FLAGS)(function)
            dispatcher.compile(parameters)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compile_now


def _loaded_from_cache(dispatcher: Any, parameters: tuple[Any, ...]) -> bool:
    """Before it looks in its cache, Numba imports its whole compiler and much of SciPy, which is
    two thirds of the time that loading takes. Finished kernels need none of that."""
    try:
        compiled = dispatcher._cache._load_overload(parameters, dispatcher.targetctx)
    except (AttributeError, TypeError):  # another version of Numba: take the public way
        return False
    if compiled is not None:
        dispatcher.add_overload(compiled)
    return compiled is not None


def helper(function: Function) -> Function:
    """Let kernels call `function`, inlined. Python can still call it as it is."""
    return cast(Function, register_jitable(forceinline=True, **_FLAGS)(function))


def callee(function: Function) -> Function:
    """A helper too large, or too seldom called, to be worth inlining."""
    return cast(Function, register_jitable(**_FLAGS)(function))


def loose_helper(function: Function) -> Function:
    """A helper whose sums may be added in any order, so that they vectorise."""
    return cast(Function, register_jitable(fastmath={"reassoc", "nsz"}, **_FLAGS)(function))


def on_first_compile(announce: Callable[[], None]) -> AbstractContextManager[None]:
    pending = [announce]

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            if pending:
                pending.pop()()

        def on_end(self, _: Any) -> None:
            """Only the start is news."""

    return cast(AbstractContextManager[None], event.install_listener("numba:compile", Announcer()))
