"""This processor, and linking machine code for it into this process.

Only llvmlite is needed for that, which loads in a fifth of the time that Numba takes.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from clusterkit.native.store import Code, Kernels

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
# LLVM leaves Arm's dot product out of its list on Linux, and lists nothing at all on macOS.
_FOUND = llvm.get_host_cpu_features()
if __cpu_features__.get("ASIMDDP"):
    _FOUND["dotprod"] = True
# Numba's own settings can ask for a lesser processor.
CPU = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
FEATURES = os.environ.get("NUMBA_CPU_FEATURES") or _FOUND.flatten()
NAME = f"{llvm.get_process_triple()} {CPU} {FEATURES}"
_ENABLED = {feature[1:] for feature in FEATURES.split(",") if feature.startswith("+")}
SINGLES = 32 if "avx512bw" in _ENABLED else 16
# The feature that brings the best instruction for products of bytes, if there is one.
BYTE_PRODUCTS = next(
    (name for name in ("avx512vnni", "avxvnni", "dotprod", "avx2") if name in _ENABLED), None
)
_ENTRY = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)


def target_machine() -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"  # as Numba has it
    return target.create_target_machine(CPU, FEATURES, 3, relocation, jit=True)


def entry_name(module: str, kernel: str) -> str:
    return f"{module}.{kernel}".replace(".", "_")


@cache
def engine() -> Any:
    """It owns the linked code, so it lives as long as the process."""
    # Under a ban on executable memory, linking would seem to work, and the first call crash.
    llvm.check_jit_execution()
    made = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    made.close = lambda: None
    return made


def link(code: Code) -> Kernels:
    engine().add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine().finalize_object()

    def caller(kernel: str) -> Callable[..., Any]:
        entry = _ENTRY(engine().get_function_address(entry_name(code.module, kernel)))
        return lambda *arguments: entry(arguments)

    return Kernels(SINGLES, {kernel: caller(kernel) for kernel in code.kernels})
