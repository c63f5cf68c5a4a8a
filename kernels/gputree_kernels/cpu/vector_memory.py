"""Moving vectors between arrays and registers: loads, stores, gathers and prefetches."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from ..blocks import element_address, stack_int32
from ..compiling import CHECKED, inline_host
from .vector_type import I32, I64, WIDTH, Vector, call_llvm, constant, flags_of, has_feature, operation
from .vectors import count_lanes

# Gathers overlap far better in a loop of their own, so loops gather this many items ahead.
AHEAD = 256


def _start(context: Any, builder: Any, pointer: Any, array: Any, count: Any, width: int = WIDTH) -> Any:
    """The address of an array's first `count` items, as that of a vector."""
    vector = ir.VectorType(context.get_value_type(pointer.item), width)
    return builder.bitcast(
        element_address(context, builder, pointer, array, I64(0), count), vector.as_pointer()
    )


def _reach(builder: Any, mask: Any) -> Any:
    """The number of lanes up to the last one in a mask."""
    return builder.sub(I64(64), builder.ctlz(builder.and_(mask, I64(2**WIDTH - 1)), cgutils.false_bit))


def _check_lanes(context: Any, builder: Any, pointer: Any, array: Any, indices: Any, size: int) -> None:
    """In the checked mode, test the index in every lane. An index counts groups of `size` items."""
    if CHECKED:
        for extreme in ("smin", "smax"):
            index = call_llvm(
                builder, f"vector.reduce.{extreme}.{{}}", indices.type, indices.type.element, indices
            )
            first = builder.mul(builder.sext(index, I64), I64(size))
            element_address(context, builder, pointer, array, first, size)


@operation(lambda array: Vector(array.item))
def load(context: Any, builder: Any, given: Any, array: Any) -> Any:
    return builder.load(_start(context, builder, given[0], array, WIDTH), align=4)


@operation(lambda array: Vector(array.item, 4))
def load_four(context: Any, builder: Any, given: Any, array: Any) -> Any:
    """A short vector, which can only be added to, subtracted from and stored."""
    return builder.load(_start(context, builder, given[0], array, 4, 4), align=4)


@operation(lambda *_: types.none)
def store(context: Any, builder: Any, given: Any, array: Any, vector: Any) -> Any:
    width = given[1].width
    builder.store(vector, _start(context, builder, given[0], array, width, width), align=4)
    return context.get_dummy_value()


@inline_host
def read_next(size: int, spacing: int) -> int:
    """How far ahead to prefetch entries: further on in a long segment, and else in the next variable's."""
    return 512 if size > 2048 else spacing


@operation(lambda _: types.none)
def prefetch(context: Any, builder: Any, given: Any, array: Any) -> Any:
    """Start loading the start of an array into the cache. Any address is safe."""
    address = builder.bitcast(_start(context, builder, given[0], array, 0), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, I32(0), I32(3), I32(1)])
    return context.get_dummy_value()


@operation(lambda array, _: Vector(array.item))
def _load_some(context: Any, builder: Any, given: Any, array: Any, mask: Any) -> Any:
    zeros = constant(context.get_value_type(given[0].item), 0)
    address, flags = _start(context, builder, given[0], array, _reach(builder, mask)), flags_of(builder, mask)
    return call_llvm(builder, "masked.load.{}.p0", zeros.type, zeros.type, address, I32(4), flags, zeros)


@inline_host
def load_first(array: Any, count: int) -> tuple[Any, int]:
    """Up to `count` items, with 0 in the lanes after them, and the mask of their lanes."""
    if count >= WIDTH:  # a masked load that feeds a gather takes twice as long on Zen 5
        return load(array), 2**WIDTH - 1
    return _load_some(array, (1 << count) - 1), (1 << count) - 1


@operation(lambda array, _: Vector(array.item))
def gather(context: Any, builder: Any, given: Any, array: Any, indices: Any) -> Any:
    """`array[indices]`."""
    zeros = constant(context.get_value_type(given[0].item), 0)
    _check_lanes(context, builder, given[0], array, indices, 1)
    first = element_address(context, builder, given[0], array, I64(0), count=0)
    addresses = builder.gep(first, [indices], inbounds=True, source_etype=zeros.type.element)
    # llvmlite does not know that a vector of indices gives a vector of addresses.
    addresses.type = ir.VectorType(first.type, WIDTH)
    flags = constant(ir.IntType(1), 1)
    return call_llvm(
        builder, f"masked.gather.{{}}.v{WIDTH}p0", zeros.type, zeros.type, addresses, I32(4), flags, zeros
    )


@operation(lambda _: types.boolean)
def _gathers_quickly(context: Any, _: Any, __: Any, ___: Any) -> Any:
    return cgutils.true_bit if has_feature(context, "avx512f") else cgutils.false_bit


@inline_host
def look_up(found: Any, array: Any, indices: Any, count: int, mask: int) -> None:
    """`found[i] = array[indices[i] & mask]` for up to WIDTH items. The rest of those in `found` are spoilt.

    Without AVX-512, LLVM builds a gather from vector instructions, which takes twice as long as a plain loop.
    """
    if _gathers_quickly(count):
        store(found, gather(array, load_first(indices, count)[0] & mask))
    elif count >= WIDTH:
        for index in range(WIDTH):
            found[index] = array[indices[index] & mask]
    else:
        for index in range(count):
            found[index] = array[indices[index] & mask]


@operation(lambda *_: types.UniTuple(Vector(types.int64), 2))
def gather_pairs(context: Any, builder: Any, given: Any, words: Any, indices: Any) -> Any:
    """`words[2 * indices]` and `words[2 * indices + 1]`, by one load for each pair."""
    _check_lanes(context, builder, given[0], words, indices, 2)
    pairs = builder.bitcast(_start(context, builder, given[0], words, 0), ir.VectorType(I64, 2).as_pointer())
    places = cgutils.alloca_once(builder, indices.type)
    builder.store(indices, places)
    parts = []
    for lane in range(WIDTH):
        index = builder.load_atomic(
            builder.gep(builder.bitcast(places, I32.as_pointer()), [I32(lane)]), "unordered", 4
        )
        parts.append(builder.load(builder.gep(pairs, [index]), align=8))
    while len(parts) > 1:
        both = ir.Constant(ir.VectorType(I32, 2 * parts[0].type.count), list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(*parts[at : at + 2], both) for at in range(0, len(parts), 2)]
    halves = [
        builder.shuffle_vector(parts[0], parts[0], constant(I32, list(range(at, 2 * WIDTH, 2))))
        for at in (0, 1)
    ]
    return cgutils.pack_array(builder, halves)


@operation(lambda *_: types.none)
def _compress(context: Any, builder: Any, given: Any, array: Any, vector: Any, mask: Any) -> Any:
    """Write the lanes in the mask to the start of an array, spoiling up to WIDTH items of it.

    LLVM's own operation is fast only with AVX-512, and in version 22 is right only for 32-bit lanes.
    """
    assert vector.type.element == I32
    start = element_address(context, builder, given[0], array, I64(0), WIDTH)

    def put(count: Any, value: Any) -> None:
        address = builder.gep(start, [count])
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)

    def n_before(lane: int) -> Any:
        return builder.ctpop(builder.and_(mask, I64(2**lane - 1)))

    if has_feature(context, "avx512f"):
        arguments = vector, flags_of(builder, mask), constant(I32, 0)
        put(
            I64(0),
            call_llvm(builder, "experimental.vector.compress.{}", vector.type, vector.type, *arguments),
        )
    elif has_feature(context, "avx2"):  # a permutation of eight lanes, looked up by their byte of the mask
        half = ir.VectorType(I32, 8)
        orders = [sorted(range(8), key=lambda lane: -(byte >> lane & 1)) for byte in range(256)]
        table = context.insert_const_bytes(builder.module, bytes(lane for order in orders for lane in order))
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(half, [half, half]), "llvm.x86.avx2.permd"
        )
        for first in (0, 8):
            byte = builder.and_(builder.lshr(mask, I64(first)), I64(255))
            order = builder.zext(builder.load(builder.gep(table, [byte]), align=1), half)
            lanes = builder.shuffle_vector(vector, vector, ir.Constant(half, list(range(first, first + 8))))
            put(n_before(first), builder.call(permute, [lanes, order]))
    else:
        count = I64(0)
        for lane in range(WIDTH):
            put(count, builder.extract_element(vector, I32(lane)))
            count = builder.add(count, builder.and_(builder.lshr(mask, I64(lane)), I64(1)))
    return context.get_dummy_value()


@inline_host
def append(array: Any, room: int, vector: Any, mask: int) -> int:
    """Write the lanes in the mask to the start of an array, and count them. `room` items may be spoiled."""
    if room >= WIDTH:
        _compress(array, vector, mask)
    else:
        packed = stack_int32(WIDTH)
        _compress(packed, vector, mask)
        _store_some(array, load(packed), (1 << count_lanes(mask)) - 1)
    return count_lanes(mask)


@operation(lambda *_: types.none)
def _store_some(context: Any, builder: Any, given: Any, array: Any, vector: Any, mask: Any) -> Any:
    address, flags = _start(context, builder, given[0], array, _reach(builder, mask)), flags_of(builder, mask)
    call_llvm(builder, "masked.store.{}.p0", vector.type, ir.VoidType(), vector, address, I32(4), flags)
    return context.get_dummy_value()
