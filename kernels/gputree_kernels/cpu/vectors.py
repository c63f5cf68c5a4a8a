"""Vectors of 16 numbers for the CPU's two hot loops, which the compiler cannot vectorise by itself.

They are LLVM's portable vectors, so the same code serves AVX-512, AVX2 and NEON. Operators work lane
by lane, and take a scalar on either side. A comparison gives a *mask*: an integer with a bit per lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, register_model

from ..blocks import element_address, stack_int32
from ..compiling import CHECKED, inline_host

WIDTH = 16
# Gathers overlap far better in a loop of their own, so loops gather this many items ahead.
AHEAD = 256

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Vector(types.Type):
    def __init__(self, item: Any, width: int = WIDTH) -> None:
        self.item, self.width = item, width
        super().__init__(f"Vector_{item}_{width}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.item].get_value_type(), vector.width))


def _has(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _constant(item: Any, values: Any) -> Any:
    return ir.Constant(ir.VectorType(item, WIDTH), values if isinstance(values, list) else [values] * WIDTH)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: _Vector) -> Any:
    """A scalar in every lane; a vector stays as it is."""
    if isinstance(given, _Vector):
        return value
    scalar = context.cast(builder, value, given, vector.item)
    first = builder.insert_element(_constant(scalar.type, 0), scalar, _I32(0))
    return builder.shuffle_vector(first, first, _constant(_I32, 0))


def _flags(builder: Any, mask: Any) -> Any:
    return builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))


def _call(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic whose name has `{}` in place of the vector's type."""
    full_name = "llvm." + name.format(f"v{WIDTH}{vector.element.intrinsic_name}")
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), arguments)


def _start(context: Any, builder: Any, pointer: Any, array: Any, count: Any, width: int = WIDTH) -> Any:
    """The address of an array's first `count` items, as that of a vector."""
    vector = ir.VectorType(context.get_value_type(pointer.item), width)
    return builder.bitcast(
        element_address(context, builder, pointer, array, _I64(0), count), vector.as_pointer()
    )


def _reach(builder: Any, mask: Any) -> Any:
    """The number of lanes up to the last one in a mask."""
    return builder.sub(_I64(64), builder.ctlz(builder.and_(mask, _I64(2**WIDTH - 1)), cgutils.false_bit))


def _check_lanes(context: Any, builder: Any, pointer: Any, array: Any, indices: Any, size: int) -> None:
    """In the checked mode, test the index in every lane. An index counts groups of `size` items."""
    if CHECKED:
        for extreme in ("smin", "smax"):
            index = _call(
                builder, f"vector.reduce.{extreme}.{{}}", indices.type, indices.type.element, indices
            )
            first = builder.mul(builder.sext(index, _I64), _I64(size))
            element_address(context, builder, pointer, array, first, size)


def _define(function: Any, for_integers: str, for_floats: str = "") -> None:
    """Give vectors an operator, by the name of an LLVM instruction or the sign of a comparison."""
    compares = for_integers in ("<", ">", "==")

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            vectors = {arg for arg in args if isinstance(arg, _Vector)}
            return signature(types.int64 if compares else vectors.pop(), *args) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = next(arg for arg in sig.args if isinstance(arg, _Vector))
        a, b = (_spread(context, builder, *pair, vector) for pair in zip(args, sig.args, strict=True))
        is_float = isinstance(vector.item, types.Float)
        if not compares:
            return getattr(builder, for_floats if is_float else for_integers)(a, b)
        flags = (builder.fcmp_ordered if is_float else builder.icmp_signed)(for_integers, a, b)
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), _I64)

    for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        lower_builtin(function, *operands)(lower)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.lshift, "shl")
_define(operator.rshift, "ashr")
_define(operator.lt, "<")
_define(operator.gt, ">")
_define(operator.eq, "==")


def _operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `generate(context, builder, types, *values)`, whose type is `result(*types)`."""

    def decorate(generate: Callable[..., Any]) -> Any:
        def typing(*given: Any) -> Any:
            return result(*given)(*given), lambda context, builder, sig, args: generate(
                context, builder, sig.args, *args
            )

        by_arity = (lambda _, a: typing(a), lambda _, a, b: typing(a, b), lambda _, a, b, c: typing(a, b, c))
        return intrinsic(by_arity[generate.__code__.co_argcount - 4])

    return decorate


@_operation(lambda array: _Vector(array.item))
def load(context: Any, builder: Any, given: Any, array: Any) -> Any:
    return builder.load(_start(context, builder, given[0], array, WIDTH), align=4)


@_operation(lambda array: _Vector(array.item, 4))
def load_four(context: Any, builder: Any, given: Any, array: Any) -> Any:
    """A short vector, which can only be added to, subtracted from and stored."""
    return builder.load(_start(context, builder, given[0], array, 4, 4), align=4)


@_operation(lambda *_: types.none)
def store(context: Any, builder: Any, given: Any, array: Any, vector: Any) -> Any:
    width = given[1].width
    builder.store(vector, _start(context, builder, given[0], array, width, width), align=4)
    return context.get_dummy_value()


@inline_host
def read_next(size: int, spacing: int) -> int:
    """How far ahead to prefetch entries: further on in a long segment, and else in the next variable's."""
    return 512 if size > 2048 else spacing


@_operation(lambda _: types.none)
def prefetch(context: Any, builder: Any, given: Any, array: Any) -> Any:
    """Start loading the start of an array into the cache. Any address is safe."""
    address = builder.bitcast(_start(context, builder, given[0], array, 0), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(3), _I32(1)])
    return context.get_dummy_value()


@_operation(lambda array, _: _Vector(array.item))
def _load_some(context: Any, builder: Any, given: Any, array: Any, mask: Any) -> Any:
    zeros = _constant(context.get_value_type(given[0].item), 0)
    address, flags = _start(context, builder, given[0], array, _reach(builder, mask)), _flags(builder, mask)
    return _call(builder, "masked.load.{}.p0", zeros.type, zeros.type, address, _I32(4), flags, zeros)


@inline_host
def load_first(array: Any, count: int) -> tuple[Any, int]:
    """Up to `count` items, with 0 in the lanes after them, and the mask of their lanes."""
    if count >= WIDTH:  # a masked load that feeds a gather takes twice as long on Zen 5
        return load(array), 2**WIDTH - 1
    return _load_some(array, (1 << count) - 1), (1 << count) - 1


@_operation(lambda array, _: _Vector(array.item))
def gather(context: Any, builder: Any, given: Any, array: Any, indices: Any) -> Any:
    """`array[indices]`."""
    zeros = _constant(context.get_value_type(given[0].item), 0)
    _check_lanes(context, builder, given[0], array, indices, 1)
    first = element_address(context, builder, given[0], array, _I64(0), count=0)
    addresses = builder.gep(first, [indices], inbounds=True, source_etype=zeros.type.element)
    # llvmlite does not know that a vector of indices gives a vector of addresses.
    addresses.type = ir.VectorType(first.type, WIDTH)
    flags = _constant(ir.IntType(1), 1)
    return _call(
        builder, f"masked.gather.{{}}.v{WIDTH}p0", zeros.type, zeros.type, addresses, _I32(4), flags, zeros
    )


@_operation(lambda _: types.boolean)
def _gathers_quickly(context: Any, _: Any, __: Any, ___: Any) -> Any:
    return cgutils.true_bit if _has(context, "avx512f") else cgutils.false_bit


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


@_operation(lambda *_: types.UniTuple(_Vector(types.int64), 2))
def gather_pairs(context: Any, builder: Any, given: Any, words: Any, indices: Any) -> Any:
    """`words[2 * indices]` and `words[2 * indices + 1]`, by one load for each pair."""
    _check_lanes(context, builder, given[0], words, indices, 2)
    pairs = builder.bitcast(_start(context, builder, given[0], words, 0), ir.VectorType(_I64, 2).as_pointer())
    places = cgutils.alloca_once(builder, indices.type)
    builder.store(indices, places)
    parts = []
    for lane in range(WIDTH):
        index = builder.load_atomic(
            builder.gep(builder.bitcast(places, _I32.as_pointer()), [_I32(lane)]), "unordered", 4
        )
        parts.append(builder.load(builder.gep(pairs, [index]), align=8))
    while len(parts) > 1:
        both = ir.Constant(ir.VectorType(_I32, 2 * parts[0].type.count), list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(*parts[at : at + 2], both) for at in range(0, len(parts), 2)]
    halves = [
        builder.shuffle_vector(parts[0], parts[0], _constant(_I32, list(range(at, 2 * WIDTH, 2))))
        for at in (0, 1)
    ]
    return cgutils.pack_array(builder, halves)


@_operation(lambda *_: types.none)
def _compress(context: Any, builder: Any, given: Any, array: Any, vector: Any, mask: Any) -> Any:
    """Write the lanes in the mask to the start of an array, spoiling up to WIDTH items of it.

    LLVM's own operation is fast only with AVX-512, and in version 22 is right only for 32-bit lanes.
    """
    assert vector.type.element == _I32
    start = element_address(context, builder, given[0], array, _I64(0), WIDTH)

    def put(count: Any, value: Any) -> None:
        address = builder.gep(start, [count])
        builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)

    def n_before(lane: int) -> Any:
        return builder.ctpop(builder.and_(mask, _I64(2**lane - 1)))

    if _has(context, "avx512f"):
        arguments = vector, _flags(builder, mask), _constant(_I32, 0)
        put(_I64(0), _call(builder, "experimental.vector.compress.{}", vector.type, vector.type, *arguments))
    elif _has(context, "avx2"):  # a permutation of eight lanes, looked up by their byte of the mask
        half = ir.VectorType(_I32, 8)
        orders = [sorted(range(8), key=lambda lane: -(byte >> lane & 1)) for byte in range(256)]
        table = context.insert_const_bytes(builder.module, bytes(lane for order in orders for lane in order))
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(half, [half, half]), "llvm.x86.avx2.permd"
        )
        for first in (0, 8):
            byte = builder.and_(builder.lshr(mask, _I64(first)), _I64(255))
            order = builder.zext(builder.load(builder.gep(table, [byte]), align=1), half)
            lanes = builder.shuffle_vector(vector, vector, ir.Constant(half, list(range(first, first + 8))))
            put(n_before(first), builder.call(permute, [lanes, order]))
    else:
        count = _I64(0)
        for lane in range(WIDTH):
            put(count, builder.extract_element(vector, _I32(lane)))
            count = builder.add(count, builder.and_(builder.lshr(mask, _I64(lane)), _I64(1)))
    return context.get_dummy_value()


@_operation(lambda _: types.int64)
def count_lanes(_: Any, builder: Any, __: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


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


@_operation(lambda *_: types.none)
def _store_some(context: Any, builder: Any, given: Any, array: Any, vector: Any, mask: Any) -> Any:
    address, flags = _start(context, builder, given[0], array, _reach(builder, mask)), _flags(builder, mask)
    _call(builder, "masked.store.{}.p0", vector.type, ir.VoidType(), vector, address, _I32(4), flags)
    return context.get_dummy_value()


@_operation(lambda _, vector, __: vector)
def where(context: Any, builder: Any, given: Any, mask: Any, vector: Any, other: Any) -> Any:
    """The vector in the lanes of the mask, and `other` in the rest."""
    return builder.select(_flags(builder, mask), vector, _spread(context, builder, other, given[2], given[1]))


@_operation(lambda vector: vector)
def running(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """In each lane, the sum of the integers up to and including it."""
    for shift in (1, 2, 4, 8):
        earlier = [lane - shift if lane >= shift else WIDTH for lane in range(WIDTH)]
        zeros = _constant(vector.type.element, 0)
        vector = builder.add(vector, builder.shuffle_vector(vector, zeros, _constant(_I32, earlier)))
    return vector


@_operation(lambda vector: vector.item)
def last(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    return builder.extract_element(vector, _I32(WIDTH - 1))


@_operation(lambda vector: vector.item)
def total(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    return _call(builder, "vector.reduce.add.{}", vector.type, vector.type.element, vector)


@_operation(lambda vector: vector.item)
def largest(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """Of floats that are not negative, whose bits therefore sort as they do."""
    bits = _bits_of(builder, vector)
    greatest = _call(builder, "vector.reduce.smax.{}", bits.type, bits.type.element, bits)
    return builder.bitcast(greatest, vector.type.element)


@_operation(lambda vector, _: vector)
def greater(_: Any, builder: Any, __: Any, vector: Any, other: Any) -> Any:
    """Lane by lane, of floats of which one at least is not negative."""
    bits = _bits_of(builder, vector), _bits_of(builder, other)
    return builder.bitcast(_call(builder, "smax.{}", bits[0].type, bits[0].type, *bits), vector.type)


def _bits_of(builder: Any, vector: Any) -> Any:
    word = _I32 if vector.type.element == ir.FloatType() else _I64
    return builder.bitcast(vector, ir.VectorType(word, WIDTH))


@_operation(lambda _: _Vector(types.float32))
def singles(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    return builder.sitofp(vector, ir.VectorType(ir.FloatType(), WIDTH))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on, in 32 bits."""
    return _Vector(types.int32)(), lambda *_: _constant(_I32, list(range(WIDTH)))


@_operation(lambda _: _Vector(types.float64))
def floats(context: Any, builder: Any, _: Any, vector: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), WIDTH)
    if _has(context, "avx512dq") or not _has(context, "avx2"):
        return builder.sitofp(vector, doubles)
    # AVX2 converts one lane at a time. Each half of a word is exact as the mantissa of a power of two.
    low = builder.or_(builder.and_(vector, _constant(_I64, 2**32 - 1)), _constant(_I64, 0x4330 << 48))
    high = builder.xor(builder.lshr(vector, _constant(_I64, 32)), _constant(_I64, 0x4530 << 48 | 2**31))
    powers = _constant(doubles.element, 2.0**84 + 2.0**63 + 2.0**52)
    return builder.fadd(builder.fsub(builder.bitcast(high, doubles), powers), builder.bitcast(low, doubles))


@_operation(lambda _: types.int64)
def truncate_in_vectors(context: Any, builder: Any, _: Any, value: Any) -> Any:
    """One float, in a form that the compiler can vectorise. AVX2 has such conversions only to 32 bits."""
    if _has(context, "avx512dq") or not _has(context, "avx2"):
        return builder.fptosi(value, _I64)
    high = builder.fptosi(builder.fmul(value, value.type(2.0**-31)), _I32)
    rest = builder.fsub(value, builder.fmul(builder.sitofp(high, value.type), value.type(2.0**31)))
    low = builder.fptosi(rest, _I32)
    return builder.add(builder.shl(builder.sext(high, _I64), _I64(31)), builder.sext(low, _I64))


@_operation(lambda _: _Vector(types.int64))
def multiples(context: Any, builder: Any, given: Any, step: Any) -> Any:
    """0, step, 2 step and so on."""
    return builder.mul(
        _constant(_I64, list(range(WIDTH))), _spread(context, builder, step, given[0], _Vector(types.int64))
    )


@_operation(lambda vector: vector)
def magnitudes(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    if not isinstance(vector.type.element, ir.IntType):
        return _call(builder, "fabs.{}", vector.type, vector.type, vector)
    return _call(builder, "abs.{}", vector.type, vector.type, vector, cgutils.false_bit)
