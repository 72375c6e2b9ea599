"""Numba loops, and the choice of when to load them."""

import importlib
import sys
from typing import Any

from clusterkit.events import Listener, Note

# What importing Numba and loading a cached kernel costs, in the units of callers' estimates.
_LOAD_SECONDS = 0.15
_seconds_without = 0.0


def pays(seconds: float) -> bool:
    """Whether to use compiled code for work that would take about `seconds` longer without.

    Only for kernels that leave the result as it is. Small jobs never load them. Their time
    adds up, so a long series of them gets it in the end.
    """
    global _seconds_without
    _seconds_without += seconds
    return _seconds_without > _LOAD_SECONDS


def load(name: str, listen: Listener) -> Any:
    """Import a module of kernels, which compiles them unless Numba's disk cache has them."""
    path = f"{__name__}.{name}"
    if path in sys.modules:
        return importlib.import_module(path)
    from clusterkit.compiled.jit import on_first_compile

    with on_first_compile(lambda: listen(Note("Compiling fast loops; later runs reuse them."))):
        return importlib.import_module(path)
