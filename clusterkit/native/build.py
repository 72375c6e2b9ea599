"""From a module of kernels to one object file that needs nothing of Numba to run.

Each kernel gets an entry point that takes a Python tuple, checks and unpacks it by the kernel's
annotations, and releases the GIL for the call.
"""

import ast
import importlib
import os
import sys
from collections.abc import Callable
from functools import cache, reduce
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

import numba
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils

from clusterkit.native import host
from clusterkit.native.jit import FLAGS
from clusterkit.native.signatures import Out
from clusterkit.native.store import Code, digest

_SCALARS = {float: types.float64, int: types.int64, bool: types.boolean}
_OBJECT, _INT, _LONG, _DOUBLE = cgutils.voidptr_t, ir.IntType(32), ir.IntType(64), ir.DoubleType()
# Py_buffer: buf, obj, len, itemsize, readonly, ndim, format, shape, strides, suboffsets, internal.
_SIZES = _LONG.as_pointer()
_BUFFER = ir.LiteralStructType(
    [_OBJECT, _OBJECT, _LONG, _LONG, _INT, _INT, _OBJECT, _SIZES, _SIZES, _SIZES, _OBJECT]
)
_WRITABLE, _WITH_FORMAT, _C_CONTIGUOUS = 0x1, 0x4, 0x38
# A buffer's format is one letter, perhaps after a mark of its byte order.
_LETTERS = {"float": "fd", "int": "bhilq", "uint": "BHILQ"}
_NATIVE_MARKS = "@=^" + ("<" if sys.byteorder == "little" else ">")


def build(module: str) -> Code:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    source = importlib.import_module(module)
    sources = {file: _digest_as_imported(file) for file in _sources(module, __name__)}
    kernels = {function.__name__: function for function in source.KERNELS}
    whole = llvm.parse_assembly("")
    for name, function in kernels.items():
        for text in _compiled(function, host.entry_name(module, name)):
            whole.link_in(llvm.parse_assembly(text))
    # Helpers that several modules share must not clash when they are linked.
    entries = {host.entry_name(module, name) for name in kernels}
    for symbol in (*whole.functions, *whole.global_variables):
        if not (symbol.is_declaration or symbol.name in entries or symbol.name[:5] == "llvm."):
            symbol.linkage = llvm.Linkage.internal
    object_file = host.target_machine().emit_object(whole)
    code = Code(module, host.NAME, list(kernels), sources, object_file)
    if not source.self_test(host.link(code)):
        raise RuntimeError(f"{module} failed its self-test")
    return code


@cache
def _digest_as_imported(file: str) -> str:
    """A file may be edited between two modules that use it."""
    return digest([file])


def _sources(*modules: str) -> list[str]:
    """The files of these modules, and of all in their packages that they import at the top."""
    packages, names = {module.partition(".")[0] for module in modules}, list(modules)
    files: dict[str, str] = {}
    for name in names:
        if name.partition(".")[0] in packages and name not in files:
            files[name] = os.path.abspath(sys.modules[name].__file__ or "")
            for node in ast.parse(Path(files[name]).read_bytes()).body:
                if isinstance(node, ast.Import):
                    names += [alias.name for alias in node.names]
                elif isinstance(node, ast.ImportFrom):
                    dotted = "." * node.level + (node.module or "")
                    home = resolve_name(dotted, sys.modules[name].__package__)
                    members = (f"{home}.{alias.name}" for alias in node.names)
                    names += [member if member in sys.modules else home for member in members]
    return sorted(files.values())


def _numba_type(annotation: Any, is_written: bool = False) -> Any:
    if get_origin(annotation) is Out:
        return _numba_type(get_args(annotation)[0], is_written=True)
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "_fields"):
        return types.BaseTuple.from_types(_annotated(annotation), annotation)
    dtype, dimensions = annotation.__metadata__
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=not is_written)


def _annotated(owner: Any) -> tuple[Any, ...]:
    """The types of a function's parameters, or of a record's fields."""
    hints = get_type_hints(owner, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _compiled(function: Callable[..., Any], entry_name: str) -> tuple[str, str]:
    """The LLVM modules of the kernel and of its entry point."""
    parameters = _annotated(function)
    dispatcher = numba.njit(parameters, no_cpython_wrapper=True, **FLAGS)(function)
    context, described = dispatcher.targetctx, dispatcher.overloads[parameters].fndesc
    entry = _Entry(context, entry_name)
    entry.finish(described, entry.items(entry.function.args[0], parameters))
    return dispatcher.inspect_llvm(parameters), str(entry.function.module)


class _Entry:
    def __init__(self, context: Any, name: str) -> None:
        self.context = context
        kind = ir.FunctionType(_OBJECT, [_OBJECT])
        self.function = ir.Function(context.create_module(name), kind, name)
        self.builder = ir.IRBuilder(self.function.append_basic_block())

    def python(self, name: str, result: Any, *values: Any) -> Any:
        """Call a function of Python's stable C interface."""
        kind = ir.FunctionType(result, [value.type for value in values])
        callee = cgutils.get_or_insert_function(self.function.module, kind, name)
        return self.builder.call(callee, values)

    def fail_if(self, condition: Any, set_error: str | None = None) -> None:
        with self.builder.if_then(condition, likely=False):
            if set_error:
                self.python(set_error, _INT)
            self.builder.ret(_OBJECT(None))

    def items(self, record: Any, kinds: Any) -> list[Any]:
        values = []
        for place, kind in enumerate(kinds):
            item = self.python("PyTuple_GetItem", _OBJECT, record, _LONG(place))
            self.fail_if(cgutils.is_null(self.builder, item))
            values.append(self.unpacked(item, kind))
        return values

    def unpacked(self, item: Any, kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return self.context.make_tuple(self.builder, kind, self.items(item, kind))
        if isinstance(kind, types.Array):
            return self.array(item, kind)
        if kind == types.float64:
            value = self.python("PyFloat_AsDouble", _DOUBLE, item)
        elif kind == types.int64:
            value = self.python("PyLong_AsLongLong", _LONG, item)
        else:
            value = self.builder.trunc(self.python("PyObject_IsTrue", _INT, item), ir.IntType(1))
        self.fail_if(cgutils.is_not_null(self.builder, self.python("PyErr_Occurred", _OBJECT)))
        return value

    def is_among(self, letter: Any, letters: str) -> Any:
        tests = (self.builder.icmp_signed("==", letter, letter.type(ord(one))) for one in letters)
        return reduce(self.builder.or_, tests)

    def array(self, item: Any, kind: Any) -> Any:
        builder, itemsize = self.builder, _LONG(kind.dtype.bitwidth // 8)
        view = cgutils.alloca_once(builder, _BUFFER)
        wanted = _INT(_C_CONTIGUOUS | _WITH_FORMAT | _WRITABLE * kind.mutable)
        status = self.python("PyObject_GetBuffer", _INT, item, view, wanted)
        self.fail_if(cgutils.is_not_null(builder, status))
        data, size, dimensions, form, shape, strides = (
            builder.load(cgutils.gep_inbounds(builder, view, 0, field))
            for field in (0, 3, 5, 6, 7, 8)
        )
        marks = builder.zext(self.is_among(builder.load(form), _NATIVE_MARKS), _LONG)
        letter = builder.load(builder.gep(form, [marks]))
        is_alike = self.is_among(letter, _LETTERS[kind.dtype.name.rstrip("0123456789")])
        is_other = builder.or_(
            builder.icmp_signed("!=", size, itemsize),
            builder.icmp_signed("!=", dimensions, _INT(kind.ndim)),
        )
        is_other = builder.or_(is_other, builder.not_(is_alike))
        with builder.if_then(is_other, likely=False):
            self.python("PyBuffer_Release", ir.VoidType(), view)
        self.fail_if(is_other, "PyErr_BadArgument")
        shape, strides = (
            [builder.load(cgutils.gep(builder, sizes, axis)) for axis in range(kind.ndim)]
            for sizes in (shape, strides)
        )
        # The tuple keeps the array alive for the call.
        self.python("PyBuffer_Release", ir.VoidType(), view)
        array = self.context.make_array(kind)(self.context, builder)
        data = builder.bitcast(data, array.data.type)
        self.context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None
        )
        return array._getvalue()

    def finish(self, described: Any, values: list[Any]) -> None:
        """Call the kernel and return its result: a number, which is 0 if it has none."""
        kernel = self.context.declare_function(self.function.module, described)
        thread = self.python("PyEval_SaveThread", _OBJECT)
        status, result = self.context.call_conv.call_function(
            self.builder, kernel, described.restype, described.argtypes, values
        )
        self.python("PyEval_RestoreThread", ir.VoidType(), thread)
        self.fail_if(status.is_error, "PyErr_BadArgument")
        if described.restype == types.float64:
            self.builder.ret(self.python("PyFloat_FromDouble", _OBJECT, result))
        else:
            whole = result if described.restype == types.int64 else _LONG(0)
            self.builder.ret(self.python("PyLong_FromLongLong", _OBJECT, whole))
