"""Numba loops, and the choice of when to load them. No job depends on having them.

A module of kernels is known by its import path. It lists its entry points as `KERNELS`, and has a
`self_test(kernels)` that tells whether their machine code gives the right answers.
"""

import math
import threading
from collections.abc import Iterable
from functools import cache

from clusterkit.errors import ClusterkitWarning, warn
from clusterkit.events import Listener, Note, Progress, ignore
from clusterkit.native import store
from clusterkit.native.store import Kernels
from clusterkit.support import limits

__all__ = ["Kernels", "load"]

# In the units of callers' estimates: what linking stored kernels costs, and the work that
# justifies compiling them, which is done only once.
_LOAD_SECONDS, _COMPILE_FROM = 0.025, 0.15
# These serve the steps around a fit. They are never worth a wait of their own, so they are compiled
# along with the first module that is.
_ALONG = ("clusterkit.io.formats.scanner",)
# LLVM takes 200 MB of address space, and must not take what the job needs.
_ROOM = 600_000_000
_seconds_without = 0.0
_has_failed = False
_loaded: dict[str, Kernels] = {}
_lock = threading.RLock()
_stored = cache(store.read)


def load(
    module: str,
    saving: float = math.inf,
    listen: Listener = ignore,
    may_compile: bool = True,
    soon: Iterable[str] = (),
) -> Kernels | None:
    """A module's kernels, or None: then the caller does without.

    That is when they cannot be had, or do not repay the wait by `saving` so many seconds. Give
    a saving only for kernels that leave the result as it is. If there is compiling to do, the
    modules that will be wanted `soon` are compiled meanwhile.
    """
    if saving < math.inf and not pays(module, saving, may_compile):
        return None
    if module not in _loaded:
        with _lock:
            if not (_is_at_hand(module) or _has_failed):
                _compile(module, soon, listen)
    return _loaded.get(module)


def pays(module: str, seconds: float, may_compile: bool = True) -> bool:
    """Small jobs never load kernels. Their time adds up, so a long series gets them in the end."""
    global _seconds_without
    if module in _loaded:
        return True
    _seconds_without += seconds
    is_worth_loading = bool(_loaded) or _seconds_without > _LOAD_SECONDS
    is_worth_compiling = may_compile and module not in _ALONG and _seconds_without > _COMPILE_FROM
    return is_worth_compiling or (is_worth_loading and _is_at_hand(module))


def _is_at_hand(module: str) -> bool:
    """Link the module's stored code, if there is any for this processor."""
    with _lock:
        if module not in _loaded:
            for code in _stored(module):
                _link(code)
    return module in _loaded


def _link(code: store.Code) -> None:
    if _can_link():
        from clusterkit.native import host

        if code.processor == host.NAME and code.module not in _loaded:
            _loaded[code.module] = host.link(code)


@cache
def _can_link() -> bool:
    try:
        if not limits.has_room(_ROOM):
            raise MemoryError("`ulimit -v` leaves too little room")
        from clusterkit.native import host

        host.engine()
    except Exception as error:
        _give_up(str(error) or type(error).__name__)
        return False
    return True


def _compile(module: str, soon: Iterable[str], listen: Listener) -> None:
    from clusterkit.native import compiler

    if not _can_link():
        return
    listen(Note("Compiling fast loops; later runs reuse them."))
    listen(Progress("Compiling", 0, None))
    along = [name for name in (*_ALONG, *soon) if name != module and not _is_at_hand(name)]
    for outcome in compiler.compile_apart(module, along):
        if isinstance(outcome, str):
            _give_up(outcome)
        else:
            store.write(outcome)
            _link(outcome)


def _give_up(reason: str) -> None:
    """Compile no more in this process."""
    global _has_failed
    is_news, _has_failed = not _has_failed, True
    if is_news:
        cause = reason.strip().splitlines()[0].partition(". ")[0]
        message = f"the fast loops cannot be used ({cause}), so NumPy does the work, more slowly"
        warn(ClusterkitWarning(message))
