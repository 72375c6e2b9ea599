"""Short vectors of float32 or float64 for kernels, each held in two vector registers.

Left to itself the compiler sends every partial sum through memory. With these few operations a
loop keeps them in registers, and LLVM maps them to AVX-512, AVX2 or NEON. Indices are flat ones
into C-ordered arrays.
"""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from numpy.polynomial import Chebyshev, Polynomial

from clusterkit.native.host import SINGLES
from clusterkit.native.jit import callee, helper
from clusterkit.support.arrays import Floats

DOUBLES = SINGLES // 2
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype


def vector_of(dtype: Any) -> Any:
    if dtype.bitwidth == 32:
        return ir.VectorType(ir.FloatType(), SINGLES)
    return ir.VectorType(ir.DoubleType(), DOUBLES)


register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, vector_of(kind.dtype))
)


def call_llvm(builder: Any, name: str, result: Any, *values: Any, fastmath: Any = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, fastmath=fastmath)


def _math(builder: Any, name: str, *values: Any, fastmath: Any = ()) -> Any:
    vector = values[-1].type
    typed = f"{name}.v{vector.count}{vector.element.intrinsic_name}"
    return call_llvm(builder, typed, values[0].type, *values, fastmath=fastmath)


def spread(builder: Any, value: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)([0] * count))


def _operation(emit: Callable[..., Any], gives_number: bool = False) -> Any:
    """A function of lanes, from `emit(builder, *lanes)`."""

    def typer(context: Any, *lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return emit(builder, *cgutils.unpack_tuple(builder, args[0]))

        result = lanes[0].dtype if gives_number else lanes[0]
        return result(types.StarArgTuple.from_types(lanes)), generate

    return intrinsic(typer)


def _if_less(builder: Any, x: Any, y: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), yes, no)


def _total(builder: Any, x: Any) -> Any:
    return _math(builder, "vector.reduce.fadd", x.type.element(0), x, fastmath=("reassoc",))


def _fold(builder: Any, x: Any, keep: str) -> Any:
    """The least lane if `keep` is "<", the greatest if ">". No lane may be NaN."""
    while (half := x.type.count // 2) > 0:
        low, high = (
            builder.shuffle_vector(x, x, ir.VectorType(_INT32, half)([*range(h, h + half)]))
            for h in (0, half)
        )
        x = builder.select(builder.fcmp_ordered(keep, low, high), low, high)
    return builder.extract_element(x, _INT32(0))


_LONGS = ir.VectorType(_INT64, DOUBLES)
_FRACTION_BITS = _LONGS([52] * DOUBLES)


def _binary_exponent(builder: Any, x: Any) -> Any:
    """For positive doubles, the e with 2^e <= x < 2^(e + 1)."""
    biased = builder.lshr(builder.bitcast(x, _LONGS), _FRACTION_BITS)
    exponent = builder.trunc(
        builder.sub(biased, _LONGS([1023] * DOUBLES)), ir.VectorType(_INT32, DOUBLES)
    )
    return builder.sitofp(exponent, x.type)


def _times_two_to(builder: Any, x: Any, power: Any) -> Any:
    """For doubles and whole powers, as long as the result is a normal number."""
    # Adding this leaves a whole number's two's complement in the low bits.
    low_bits = builder.bitcast(builder.fadd(power, x.type([1.5 * 2**52] * DOUBLES)), _LONGS)
    return builder.bitcast(
        builder.add(builder.bitcast(x, _LONGS), builder.shl(low_bits, _FRACTION_BITS)), x.type
    )


add = _operation(lambda b, x, y: b.fadd(x, y))
subtract = _operation(lambda b, x, y: b.fsub(x, y))
multiply = _operation(lambda b, x, y: b.fmul(x, y))
divide = _operation(lambda b, x, y: b.fdiv(x, y))
multiply_add = _operation(lambda b, x, y, z: _math(b, "fmuladd", x, y, z))
magnitude = _operation(lambda b, x: _math(b, "fabs", x))
root = _operation(lambda b, x: _math(b, "sqrt", x))
rounded = _operation(lambda b, x: _math(b, "rint", x))
lesser = _operation(lambda b, x, y: _if_less(b, x, y, x, y))
greater = _operation(lambda b, x, y: _if_less(b, y, x, x, y))
if_less = _operation(_if_less)
total = _operation(_total, gives_number=True)
least = _operation(lambda b, x: _fold(b, x, "<"), gives_number=True)
greatest = _operation(lambda b, x: _fold(b, x, ">"), gives_number=True)
first = _operation(lambda b, x: b.extract_element(x, _INT32(0)), gives_number=True)
binary_exponent = _operation(_binary_exponent)
times_two_to = _operation(_times_two_to)


def address_of(
    context: Any, builder: Any, array_type: Any, values: Any, index: Any, kind: Any
) -> Any:
    data = context.make_array(array_type)(context, builder, values).data
    return builder.bitcast(builder.gep(data, [index]), kind.as_pointer())


def written(array_type: Any) -> Any:
    """A read-only array does not pass for this type."""
    return array_type.copy(readonly=False)


def _load(context: Any, values: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            address_of(context, builder, values, args[0], args[1], vector_of(values.dtype)), align=4
        )

    return _Lanes(values.dtype)(values, types.intp), generate


def _store(context: Any, values: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(
            args[2], address_of(context, builder, values, args[0], args[1], args[2].type), align=4
        )

    return types.void(written(values), types.intp, lanes), generate


def _prefetch(context: Any, values: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = address_of(context, builder, values, args[0], args[1], ir.IntType(8))
        call_llvm(builder, "prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))

    return types.void(values, types.intp), generate


def _look_up(context: Any, table: Any, keys: Any, index: Any) -> Any:
    """table[key] for each of the keys from `index` on."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = vector_of(table.dtype)(ir.Undefined)
        for lane in range(lanes.type.count):
            place = builder.add(args[2], _INT64(lane))
            key = builder.load(address_of(context, builder, keys, args[1], place, _INT32))
            key = builder.zext(key, _INT64)
            value = builder.load(
                address_of(context, builder, table, args[0], key, lanes.type.element)
            )
            lanes = builder.insert_element(lanes, value, _INT32(lane))
        return lanes

    return _Lanes(table.dtype)(table, keys, types.intp), generate


def _not_positive(context: Any, lanes: Any) -> Any:
    """A whole number with a bit set for each such lane, the first lane's lowest."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_unordered("<=", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _INT64)

    return types.uint64(lanes), generate


def _list_bits(context: Any, bits: Any, first: Any, listed: Any, count: Any) -> Any:
    """Append `first` plus the place of each set bit among the lowest eight to `listed`, which must
    have room for eight. Returns the new count. A table spares a branch on each bit."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        places = [sorted(range(8), key=lambda bit: not byte >> bit & 1) for byte in range(256)]
        table = context.insert_const_bytes(builder.module, bytes(chain.from_iterable(places)))
        byte, eight = builder.and_(args[0], _INT64(255)), ir.VectorType(_INT64, 8)
        entries = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        found = builder.zext(builder.load(builder.gep(entries, [byte]), align=1), eight)
        end = address_of(context, builder, listed, args[2], args[3], eight)
        builder.store(builder.add(found, spread(builder, args[1], 8)), end, align=8)
        return builder.add(args[3], builder.ctpop(byte))

    return types.intp(types.uint64, types.intp, written(listed), types.intp), generate


def _lowest_bit(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.intp(types.uint64), generate


def _fused(context: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z of single doubles, rounded only once."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "fma.f64", args[0].type, *args)

    return types.float64(types.float64, types.float64, types.float64), generate


def _filled(dtype: Any) -> Any:
    """A function that puts one number in every lane."""

    def typer(context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return spread(builder, args[0], vector_of(dtype).count)

        return _Lanes(dtype)(dtype), generate

    return intrinsic(typer)


def _like(context: Any, values: Any, value: Any) -> Any:
    """One number in every lane, in the precision of an array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return spread(builder, args[1], vector_of(values.dtype).count)

    return _Lanes(values.dtype)(values, values.dtype), generate


singles, doubles = _filled(types.float32), _filled(types.float64)
load, store, prefetch = intrinsic(_load), intrinsic(_store), intrinsic(_prefetch)
like, fused, lowest_bit = map(intrinsic, (_like, _fused, _lowest_bit))
look_up, not_positive, list_bits = map(intrinsic, (_look_up, _not_positive, _list_bits))


# Powers of whole vectors, which no library offers to a Numba loop.


def _economised(series: list[float], low: float, high: float, terms: int) -> tuple[float, ...]:
    """The few terms, highest power first, that best stand for a series from `low` to `high`."""
    short = Polynomial(series).convert([low, high], Chebyshev).truncate(terms)
    return tuple(short.convert(kind=Polynomial).coef[::-1].tolist())


# ln(m) = 2s(1 + s^2/3 + s^4/5...) for s = (m - 1)/(m + 1), and 2^f by Taylor's series.
_LOG_TERMS = _economised([2 / math.log(2) / (2 * n + 1) for n in range(16)], 0, 0.0295, 7)
_EXP_TERMS = _economised([math.log(2) ** n / math.factorial(n) for n in range(20)], -0.5, 0.5, 11)


@helper
def _polynomial(terms: Any, x: Any) -> Any:
    value = doubles(terms[0])
    for place in range(1, len(terms)):
        value = multiply_add(value, x, doubles(terms[place]))
    return value


@helper
def _log2(x: Any) -> Any:
    """To about 15 digits, and -inf for anything below 2^-1000."""
    one = doubles(1)
    whole = binary_exponent(multiply(x, doubles(math.sqrt(2))))
    mantissa = times_two_to(x, subtract(doubles(0), whole))
    s = divide(subtract(mantissa, one), add(mantissa, one))
    log = multiply_add(s, _polynomial(_LOG_TERMS, multiply(s, s)), whole)
    return if_less(whole, doubles(-1000), doubles(-math.inf), log)


@helper
def _exp2(x: Any) -> Any:
    """For x <= 0: to about 15 digits, and 0 for anything below 2^-1000."""
    whole = rounded(x)
    result = times_two_to(_polynomial(_EXP_TERMS, subtract(x, whole)), whole)
    return if_less(x, doubles(-1000), doubles(0), result)


@callee
def raise_to(power: float, values: Floats, results: Floats, count: int) -> None:
    """The first `count` of `values`, which lie from 0 to 1, to a power above 0."""
    if power == 2 or power == 0.5:
        for at in range(0, count, DOUBLES):
            x = load(values, at)
            store(results, at, multiply(x, x) if power == 2 else root(x))
        return
    # Short loops let the processor overlap the slow steps of neighbouring vectors.
    for at in range(0, count, DOUBLES):
        store(results, at, multiply(_log2(load(values, at)), doubles(power)))
    for at in range(0, count, DOUBLES):
        store(results, at, _exp2(load(results, at)))
