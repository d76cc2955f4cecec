"""Machine operations that Numba has no function for, as portable LLVM instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

# A vector of this many bytes is one register on any processor.
LANES = 16


@intrinsic
def high_product(typing_context: Any, first: Any, second: Any) -> Any:
    """The upper 64 bits of the product of two uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a uint64 that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.uint64(types.uint64), generate


@intrinsic
def take_flags(typing_context: Any, flags: Any, start: Any) -> Any:
    """Clear 64 bytes of a contiguous array, and return a bit for each that was set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        vector = ir.VectorType(ir.IntType(8), 64)
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        is_set = builder.icmp_unsigned("!=", builder.load(address, align=1), vector(None))
        builder.store(vector(None), address, align=1)
        return builder.bitcast(is_set, ir.IntType(64))

    return types.uint64(flags, types.int64), generate


def _lanes_at(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    """A pointer to LANES elements of a contiguous array of integers, as one vector."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(ir.IntType(kind.dtype.bitwidth), LANES)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def widen_ranges(typing_context: Any, values: Any, start: Any, ranges: Any) -> Any:
    """Take LANES bytes into as many minima, which lead `ranges`, and the maxima after them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = _lanes_at(context, builder, signature.args[0], *arguments[:2])
        cells = builder.load(cells, align=1)
        for offset, beyond in (0, "<"), (LANES, ">"):
            place = ir.IntType(64)(offset)
            bounds = _lanes_at(context, builder, signature.args[2], arguments[2], place)
            old = builder.load(bounds, align=1)
            new = builder.select(builder.icmp_unsigned(beyond, cells, old), cells, old)
            builder.store(new, bounds, align=1)

    return types.none(values, types.int64, ranges), generate


@intrinsic
def add_where_at_most(
    typing_context: Any,
    values: Any,
    start: Any,
    limits: Any,
    first_limit: Any,
    amount: Any,
    sums: Any,
    first_sum: Any,
) -> Any:
    """Add `amount` to each of LANES uint32 sums whose byte is at most its limit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, bounds, totals = (
            _lanes_at(context, builder, signature.args[k], *arguments[k : k + 2]) for k in (0, 2, 5)
        )
        is_within = builder.icmp_unsigned(
            "<=", builder.load(cells, align=1), builder.load(bounds, align=1)
        )
        zeros = ir.VectorType(ir.IntType(32), LANES)(None)
        amounts = builder.insert_element(zeros, arguments[4], ir.IntType(32)(0))
        amounts = builder.select(is_within, builder.shuffle_vector(amounts, zeros, zeros), zeros)
        builder.store(builder.add(builder.load(totals, align=4), amounts), totals, align=4)

    index = types.int64
    return types.none(values, index, limits, index, types.uint32, sums, index), generate


@intrinsic
def prefetch_row(typing_context: Any, matrix: Any, row: Any) -> Any:
    """Start loading the two ends of a row of a contiguous matrix of bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        width, word = builder.extract_value(array.shape, 1), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [array.data.type, word, word, word])
        fetch = builder.module.declare_intrinsic("llvm.prefetch", [array.data.type], kind)
        start = builder.mul(arguments[1], width)
        for place in start, builder.add(start, builder.sub(width, width.type(1))):
            builder.call(fetch, [builder.gep(array.data, [place]), word(0), word(3), word(1)])

    return types.none(matrix, types.int64), generate
