"""Machine operations that Numba has no function for, as portable LLVM instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# A vector of this many bytes is one register on any processor.
LANES = 16
# The rows that `route_tile` takes at once: a few registers of bytes.
TILE = 256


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


def _lanes_at(
    context: Any, builder: Any, kind: Any, array: Any, start: Any, size: int = LANES
) -> Any:
    """A pointer to `size` elements of a contiguous array of numbers, as one vector."""
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), size)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


@intrinsic
def count_lanes_below(typing_context: Any, values: Any, start: Any, limit: Any) -> Any:
    """How many of LANES float64 in a contiguous array are below `limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells = builder.load(_lanes_at(context, builder, values, *arguments[:2]), align=8)
        first = builder.insert_element(cells, arguments[2], ir.IntType(32)(0))
        limits = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))
        mask = builder.bitcast(builder.fcmp_ordered("<", cells, limits), ir.IntType(LANES))
        return builder.ctpop(builder.zext(mask, ir.IntType(64)))

    return types.int64(values, types.int64, types.float64), generate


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


@intrinsic
def atomic_add(typing_context: Any, totals: Any, place: Any, amount: Any) -> Any:
    """Add to an int64 of a contiguous array that threads share, and return what it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(data, [arguments[1]])
        return builder.atomic_rmw("add", address, arguments[2], "monotonic")

    return types.int64(totals, types.int64, types.int64), generate


@intrinsic
def load_lanes(typing_context: Any, values: Any, start: Any, like: Any) -> Any:
    """A tuple of as many elements of a contiguous int32 array as the tuple `like` has."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _lanes_at(context, builder, values, arguments[0], arguments[1], len(like))
        vector = builder.load(address, align=4)
        items = [builder.extract_element(vector, ir.IntType(32)(k)) for k in range(len(like))]
        return context.make_tuple(builder, signature.return_type, items)

    return types.UniTuple(types.int32, len(like))(values, types.uint64, like), generate


@intrinsic
def add_lanes(typing_context: Any, sums: Any, start: Any, amounts: Any) -> Any:
    """Add a tuple of int32 to as many elements of a contiguous array, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _lanes_at(context, builder, sums, arguments[0], arguments[1], len(amounts))
        vector = ir.VectorType(ir.IntType(32), len(amounts))(None)
        for k in range(len(amounts)):
            amount = builder.extract_value(arguments[2], k)
            vector = builder.insert_element(vector, amount, ir.IntType(32)(k))
        builder.store(builder.add(builder.load(address, align=4), vector), address, align=4)

    return types.none(sums, types.uint64, amounts), generate


@intrinsic
def route_tile(typing_context: Any, bins: Any, root: Any, splits: Any, leaves: Any) -> Any:
    """Find the leaves of TILE rows, whose `bins` are contiguous [column, TILE]. A leaf is a byte.

    All the rows start in the leaf `root`, and stay in registers. Each of the int32 `splits`, which
    are (old, new, column << 8 | threshold), moves the rows above its threshold from old to new.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, word = ir.VectorType(ir.IntType(8), TILE), ir.IntType(64)

        def spread(value: Any) -> Any:
            byte = builder.trunc(value, ir.IntType(8))
            first = builder.insert_element(vector(None), byte, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))

        listed = context.make_array(splits)(context, builder, arguments[2])
        state = cgutils.alloca_once_value(builder, spread(arguments[1]))
        with cgutils.for_range(builder, builder.extract_value(listed.shape, 0)) as loop:
            fields = builder.gep(listed.data, [builder.mul(loop.index, word(3))])
            old, new, rule = (builder.load(builder.gep(fields, [word(k)])) for k in range(3))
            start = builder.mul(builder.lshr(builder.zext(rule, word), word(8)), word(TILE))
            column = _lanes_at(context, builder, bins, arguments[0], start, TILE)
            names = builder.load(state)
            moves = builder.and_(
                builder.icmp_unsigned("==", names, spread(old)),
                builder.icmp_unsigned(">", builder.load(column, align=1), spread(rule)),
            )
            builder.store(builder.select(moves, spread(new), names), state)
        address = _lanes_at(context, builder, leaves, arguments[3], word(0), TILE)
        builder.store(builder.load(state), address, align=1)

    return types.none(bins, types.int64, splits, leaves), generate
