"""Dot products of bytes, a word of four columns to a lane, by the best instruction at hand.

VNNI and Arm's `sdot` add the four products to the lane. AVX2 can only add them in pairs to the
lane's 16-bit halves. Those may wrap round on the way, but end right as long as each half's true sum
fits. A lane meets every `_STRANDS`-th word at most, and codes are kept short enough for that by
Cauchy's inequality. Any other processor multiplies in 16 bits.
"""

import math
from collections.abc import Iterable
from itertools import chain, product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from clusterkit.native.host import BYTE_PRODUCTS, SINGLES
from clusterkit.native.lanes import address_of, call_llvm, spread, written

_IN_HALVES = BYTE_PRODUCTS == "avx2"
IN_ONE_STEP = BYTE_PRODUCTS not in ("avx2", None)
_IS_X86 = BYTE_PRODUCTS not in ("dotprod", None)
_STRANDS = SINGLES // 4 if _IN_HALVES else 1
# x86 takes one side unsigned, so it is given the rows' codes plus this.
ROW_OFFSET = 128 if _IS_X86 else 0
# The greatest code, and the greatest length of the codes that meet in one half. A pair of products
# must fit in 16 bits too.
ROW_LIMITS = (127.0, 200.0 if _IN_HALVES else math.inf)
CENTRE_LIMITS = (64.0, 163.0) if _IN_HALVES else (127.0, math.inf)
ROWS_AT_ONCE, LISTED_AT_ONCE = 6 if SINGLES == 32 else 4, 4
_LANES = SINGLES // 2 if _IS_X86 else 4  # in a register

_BYTE, _SHORT, _INT, _LONG = map(ir.IntType, (8, 16, 32, 64))
_WORDS, _HALVES = ir.VectorType(_INT, _LANES), ir.VectorType(_SHORT, 2 * _LANES)
_BYTES = ir.VectorType(_BYTE, 4 * _LANES)
_SUMS = _HALVES if _IN_HALVES else _WORDS
_PAIRS = "x86.avx512.pmaddubs.w.512" if SINGLES == 32 else "x86.avx2.pmadd.ub.sw"
_JOIN = "x86.avx512.pmaddw.d.512" if SINGLES == 32 else "x86.avx2.pmadd.wd"


def _shuffled_sum(builder: Any, x: Any, y: Any, *masks: Iterable[int]) -> Any:
    picks = (ir.Constant(ir.VectorType(_INT, len(mask)), mask) for mask in map(list, masks))
    return builder.add(*(builder.shuffle_vector(x, y, pick) for pick in picks))


def _fold_pairs(builder: Any, x: Any) -> Any:
    return _shuffled_sum(builder, x, x, range(0, x.type.count, 2), range(1, x.type.count, 2))


def _fold_halves(builder: Any, x: Any, count: int) -> Any:
    """Add up the lanes that are the same modulo `count`."""
    while (half := x.type.count // 2) >= count:
        x = _shuffled_sum(builder, x, x, range(half), range(half, 2 * half))
    return x


class _Sum:
    """A register of running sums."""

    def __init__(self, builder: Any, first: Any) -> None:
        self.builder = builder
        self.cell = cgutils.alloca_once_value(builder, builder.bitcast(first, _SUMS))

    def add_products(self, row: Any, centre: Any) -> None:
        builder, sums = self.builder, self.builder.load(self.cell)
        sides = builder.bitcast(row, _BYTES), builder.bitcast(centre, _BYTES)
        if _IN_HALVES:
            sums = builder.add(sums, call_llvm(builder, _PAIRS, _SUMS, *sides))
        elif BYTE_PRODUCTS == "dotprod":
            sums = call_llvm(builder, "aarch64.neon.sdot.v4i32.v16i8", _SUMS, sums, *sides)
        elif BYTE_PRODUCTS is None:
            products = builder.mul(
                *(builder.sext(side, ir.VectorType(_SHORT, _BYTES.count)) for side in sides)
            )
            pairs = builder.sext(_fold_pairs(builder, products), ir.VectorType(_INT, 2 * _LANES))
            sums = builder.add(sums, _fold_pairs(builder, pairs))
        else:
            # LLVM up to 21 wants words here, and later ones convert them.
            sums = call_llvm(
                builder, f"x86.avx512.vpdpbusd.{32 * _LANES}", _SUMS, sums, row, centre
            )
        builder.store(sums, self.cell)

    def words(self) -> Any:
        sums, ones = self.builder.load(self.cell), _HALVES([1] * _HALVES.count)
        return call_llvm(self.builder, _JOIN, _WORDS, sums, ones) if _IN_HALVES else sums


class _Arrays:
    """An intrinsic's array arguments, by their place."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self.context, self.builder, self.kinds, self.args = context, builder, signature.args, args

    def width(self, place: int) -> Any:
        array = self.context.make_array(self.kinds[place])(
            self.context, self.builder, self.args[place]
        )
        return self.builder.extract_value(array.shape, 1)

    def words(self, place: int) -> Any:
        return self.builder.udiv(self.width(place), _LONG(4))

    def at(self, place: int, index: Any, kind: Any) -> Any:
        return address_of(
            self.context, self.builder, self.kinds[place], self.args[place], index, kind
        )

    def row(self, place: int, number: Any, kind: Any = _INT) -> Any:
        return self.at(place, self.builder.mul(number, self.width(place)), kind)

    def entries(self, place: int, first: Any, count: int) -> list[Any]:
        builder, start = self.builder, self.at(place, first, _INT)
        cells = (builder.gep(start, [_LONG(step)]) for step in range(count))
        return [builder.zext(builder.load(cell), _LONG) for cell in cells]


def _register(builder: Any, words: Any, first: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(words, [first]), _WORDS.as_pointer()), align=4)


def _store_floats(builder: Any, words: Any, into: Any) -> None:
    floats = builder.sitofp(words, ir.VectorType(ir.FloatType(), words.type.count))
    builder.store(floats, builder.bitcast(into, floats.type.as_pointer()), align=4)


def _with_panel(
    context: Any, codes: Any, rows: Any, first: Any, panels: Any, panel: Any, table: Any
) -> Any:
    """The products of the rows listed from `first` on with a vector of centres, into their places
    in `table`. A panel holds a vector for each strand that takes off the rows' offset, and then one
    for each word."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = _Arrays(context, builder, signature, args)
        numbers, centres = arrays.entries(1, args[2], ROWS_AT_ONCE), arrays.row(3, args[4])
        starts = [arrays.row(0, number) for number in numbers]
        width, registers = arrays.words(0), range(0, SINGLES, _LANES)

        def vector(line: Any) -> list[Any]:
            start = builder.gep(centres, [builder.mul(line, _LONG(SINGLES))])
            return [_register(builder, start, _LONG(lane)) for lane in registers]

        totals = [
            cgutils.alloca_once_value(builder, _WORDS(None)) for _ in starts for _ in registers
        ]
        with cgutils.for_range(builder, _LONG(_STRANDS)) as strand:
            sums = [[_Sum(builder, offset) for offset in vector(strand.index)] for _ in starts]
            with cgutils.for_range_slice(builder, strand.index, width, _LONG(_STRANDS)) as (
                word,
                _,
            ):
                columns = vector(builder.add(word, _LONG(_STRANDS)))
                for start, of_row in zip(starts, sums, strict=True):
                    row = spread(builder, builder.load(builder.gep(start, [word])), _LANES)
                    for running, some in zip(of_row, columns, strict=True):
                        running.add_products(row, some)
            for total, running in zip(totals, chain(*sums), strict=True):
                builder.store(builder.add(builder.load(total), running.words()), total)
        for total, (number, lane) in zip(totals, product(numbers, registers), strict=True):
            column = builder.add(builder.mul(args[4], _LONG(SINGLES)), _LONG(lane))
            _store_floats(
                builder, builder.load(total), builder.gep(arrays.row(5, number), [column])
            )

    return types.void(codes, rows, types.intp, panels, types.intp, written(table)), generate


def _along(arrays: _Arrays, slots: list[Any]) -> list[Any]:
    """For arguments that begin with (codes, row, centres, offsets): a register for each slot, whose
    lanes add up to its product with the row."""
    builder, row = arrays.builder, arrays.row(0, arrays.args[1])
    sums = [_Sum(builder, _register(builder, arrays.row(3, slot), _LONG(0))) for slot in slots]
    centres, width = [arrays.row(2, slot) for slot in slots], arrays.words(0)
    with cgutils.for_range_slice(builder, _LONG(0), width, _LONG(_LANES)) as (word, _):
        some = _register(builder, row, word)
        for running, centre in zip(sums, centres, strict=True):
            running.add_products(some, _register(builder, centre, word))
    return [running.words() for running in sums]


def _with_one(context: Any, codes: Any, row: Any, centres: Any, offsets: Any, slot: Any) -> Any:
    """The product of a row and a centre. Its `offsets` take off the rows', lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [words] = _along(_Arrays(context, builder, signature, args), [args[4]])
        total = call_llvm(builder, f"vector.reduce.add.v{_LANES}i32", _INT, words)
        return builder.sitofp(total, ir.FloatType())

    return types.float32(codes, types.intp, centres, offsets, types.intp), generate


def _with_listed(
    context: Any, codes: Any, row: Any, centres: Any, offsets: Any, slots: Any, first: Any, out: Any
) -> Any:
    """The same for the slots listed from `first` on, into the same places of `out`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = _Arrays(context, builder, signature, args)
        a, b, c, d = _along(arrays, arrays.entries(4, args[5], LISTED_AT_ONCE))
        # Two rounds of interleaving leave every four lanes with a part of each of the four sums.
        fours = range(0, _LANES, 4)
        ones = [[q + h + i for q in fours for i in (0, _LANES, 1, _LANES + 1)] for h in (0, 2)]
        twos = [[q + h + i for q in fours for i in (0, 1, _LANES, _LANES + 1)] for h in (0, 2)]
        pairs = _shuffled_sum(builder, a, b, *ones), _shuffled_sum(builder, c, d, *ones)
        sums = _fold_halves(builder, _shuffled_sum(builder, *pairs, *twos), 4)
        _store_floats(builder, sums, arrays.at(6, args[5], _INT))

    return types.void(
        codes, types.intp, centres, offsets, slots, types.intp, written(out)
    ), generate


def _note_offsets(context: Any, codes: Any, slot: Any, offsets: Any) -> Any:
    """Work out what takes the rows' offset out of their products with a centre."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays, running = _Arrays(context, builder, signature, args), _Sum(builder, _WORDS(None))
        row, centre = (
            builder.bitcast(_BYTES([ROW_OFFSET] * _BYTES.count), _WORDS),
            arrays.row(0, args[1]),
        )
        with cgutils.for_range_slice(builder, _LONG(0), arrays.words(0), _LONG(_LANES)) as (
            word,
            _,
        ):
            running.add_products(row, _register(builder, centre, word))
        negated = builder.sub(_SUMS(None), builder.load(running.cell))
        builder.store(negated, arrays.row(2, args[1], _SUMS), align=4)

    return types.void(codes, types.intp, written(offsets)), generate


def _shelve(context: Any, codes: Any, slot: Any, offsets: Any, panels: Any) -> Any:
    """Copy a centre into its lane of its panel."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays, singles = _Arrays(context, builder, signature, args), _LONG(SINGLES)
        lane = builder.gep(
            arrays.row(3, builder.udiv(args[1], singles)), [builder.urem(args[1], singles)]
        )

        def put(word: Any, line: Any) -> None:
            builder.store(word, builder.gep(lane, [builder.mul(line, singles)]))

        by_lane = builder.load(arrays.row(2, args[1], _SUMS), align=4)
        by_strand = _fold_halves(builder, by_lane, _STRANDS * _SUMS.count // _LANES)
        by_strand = builder.bitcast(by_strand, ir.VectorType(_INT, _STRANDS))
        for strand in range(_STRANDS):
            put(builder.extract_element(by_strand, _INT(strand)), _LONG(strand))
        with cgutils.for_range(builder, arrays.words(0)) as loop:
            word = builder.load(builder.gep(arrays.row(0, args[1]), [loop.index]))
            put(word, builder.add(loop.index, _LONG(_STRANDS)))

    return types.void(codes, types.intp, offsets, written(panels)), generate


def _store_codes(context: Any, values: Any, index: Any, lanes: Any, offset: Any) -> Any:
    """Store lanes that hold whole numbers, plus `offset`, as bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_BYTE, SINGLES)
        small = builder.add(builder.fptosi(args[2], kind), spread(builder, args[3], SINGLES))
        builder.store(small, address_of(context, builder, values, args[0], args[1], kind), align=1)

    return types.void(written(values), types.intp, lanes, types.uint8), generate


_SHORTS = ir.VectorType(_SHORT, SINGLES)


def _subtract_saturating(context: Any, values: Any, amounts: Any, first: Any) -> Any:
    """Take a vector of `amounts` off one of 16-bit `values`, but not below 0."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arrays = _Arrays(context, builder, signature, args)
        cells = arrays.at(0, args[2], _SHORTS), arrays.at(1, args[2], _SHORTS)
        sides = (builder.load(cell, align=2) for cell in cells)
        builder.store(
            call_llvm(builder, f"usub.sat.v{SINGLES}i16", _SHORTS, *sides), cells[0], align=2
        )

    return types.void(written(values), amounts, types.intp), generate


def _at_most(context: Any, values: Any, index: Any, limit: Any) -> Any:
    """A bit for each of a vector of 16-bit `values` that is at most `limit`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shorts = builder.load(
            address_of(context, builder, values, args[0], args[1], _SHORTS), align=2
        )
        flags = builder.icmp_unsigned("<=", shorts, spread(builder, args[2], SINGLES))
        return builder.zext(builder.bitcast(flags, ir.IntType(SINGLES)), _LONG)

    return types.uint64(values, types.intp, types.uint16), generate


with_panel, with_one, with_listed = map(intrinsic, (_with_panel, _with_one, _with_listed))
store_codes, subtract_saturating, at_most = map(
    intrinsic, (_store_codes, _subtract_saturating, _at_most)
)
note_offsets, shelve = map(intrinsic, (_note_offsets, _shelve))
