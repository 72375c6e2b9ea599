"""A short vector of float32 for kernels, held in two of the processor's vector registers.

Left to itself the compiler sends every partial sum through memory. With these few operations a
loop keeps them in registers, and LLVM maps them to AVX-512, AVX2 or NEON.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 32 if binding.get_host_cpu_features().get("avx512f") else 16
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INT32 = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *values: Any, fastmath: Any = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, fastmath=fastmath)


def _math(builder: Any, name: str, *values: Any) -> Any:
    return _call(builder, f"{name}.v{WIDTH}f32", _VECTOR, *values)


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """A function of lanes, from `emit(builder, *lanes)`."""

    def typer(context: Any, *lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, args[0]))

        return result(types.StarArgTuple.from_types(lanes)), generate

    return intrinsic(typer)


add = _operation(_LANES, lambda b, x, y: b.fadd(x, y))
subtract = _operation(_LANES, lambda b, x, y: b.fsub(x, y))
multiply_add = _operation(_LANES, lambda b, x, y, z: _math(b, "fmuladd", x, y, z))
magnitude = _operation(_LANES, lambda b, x: _math(b, "fabs", x))
root = _operation(_LANES, lambda b, x: _math(b, "sqrt", x))
lesser = _operation(_LANES, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
greater = _operation(_LANES, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
# if_less(x, y, yes, no) is `yes if x < y else no` in each lane.
if_less = _operation(
    _LANES, lambda b, x, y, yes, no: b.select(b.fcmp_ordered("<", x, y), yes, no)
)
# A bit for each lane in which x <= y.
at_most = _operation(
    types.int64,
    lambda b, x, y: b.zext(
        b.bitcast(b.fcmp_ordered("<=", x, y), ir.IntType(WIDTH)), ir.IntType(64)
    ),
)
total = _operation(
    types.float32,
    lambda b, x: _call(
        b,
        f"vector.reduce.fadd.v{WIDTH}f32",
        ir.FloatType(),
        ir.FloatType()(0),
        x,
        fastmath=("reassoc",),
    ),
)
least = _operation(
    types.float32,
    lambda b, x: _call(b, f"vector.reduce.fmin.v{WIDTH}f32", ir.FloatType(), x, fastmath=("nnan",)),
)


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    """A pointer to `kind` at a flat index of a C-ordered array."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), kind.as_pointer())


def _load(context: Any, values: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _VECTOR), align=4)

    return _LANES(values, types.intp), generate


def _store(context: Any, values: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, _VECTOR), align=4)

    return types.void(values, types.intp, lanes), generate


def _prefetch(context: Any, values: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, ir.IntType(8))
        _call(builder, "prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.void(values, types.intp), generate


def _splat(context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), args[0], _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, WIDTH)([0] * WIDTH))

    return _LANES(types.float32), generate


load, store, prefetch, splat = map(intrinsic, (_load, _store, _prefetch, _splat))
