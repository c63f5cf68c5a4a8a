"""Arithmetic on vectors beyond their operators: choices, sums, extremes and conversions."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from .vector_type import (
    I32,
    I64,
    WIDTH,
    Vector,
    call_llvm,
    constant,
    flags_of,
    has_feature,
    operation,
    spread,
)


@operation(lambda _: types.int64)
def count_lanes(_: Any, builder: Any, __: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


@operation(lambda _, vector, __: vector)
def where(context: Any, builder: Any, given: Any, mask: Any, vector: Any, other: Any) -> Any:
    """The vector in the lanes of the mask, and `other` in the rest."""
    return builder.select(
        flags_of(builder, mask), vector, spread(context, builder, other, given[2], given[1])
    )


@operation(lambda vector: vector)
def running(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """In each lane, the sum of the integers up to and including it."""
    for shift in (1, 2, 4, 8):
        earlier = [lane - shift if lane >= shift else WIDTH for lane in range(WIDTH)]
        zeros = constant(vector.type.element, 0)
        vector = builder.add(vector, builder.shuffle_vector(vector, zeros, constant(I32, earlier)))
    return vector


@operation(lambda vector: vector.item)
def last(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    return builder.extract_element(vector, I32(WIDTH - 1))


@operation(lambda vector: vector.item)
def total(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    return call_llvm(builder, "vector.reduce.add.{}", vector.type, vector.type.element, vector)


@operation(lambda vector: vector.item)
def largest(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    """Of floats that are not negative, whose bits therefore sort as they do."""
    bits = _bits_of(builder, vector)
    greatest = call_llvm(builder, "vector.reduce.smax.{}", bits.type, bits.type.element, bits)
    return builder.bitcast(greatest, vector.type.element)


@operation(lambda vector, _: vector)
def greater(_: Any, builder: Any, __: Any, vector: Any, other: Any) -> Any:
    """Lane by lane, of floats of which one at least is not negative."""
    bits = _bits_of(builder, vector), _bits_of(builder, other)
    return builder.bitcast(call_llvm(builder, "smax.{}", bits[0].type, bits[0].type, *bits), vector.type)


def _bits_of(builder: Any, vector: Any) -> Any:
    word = I32 if vector.type.element == ir.FloatType() else I64
    return builder.bitcast(vector, ir.VectorType(word, WIDTH))


@operation(lambda _: Vector(types.float32))
def singles(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    return builder.sitofp(vector, ir.VectorType(ir.FloatType(), WIDTH))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on, in 32 bits."""
    return Vector(types.int32)(), lambda *_: constant(I32, list(range(WIDTH)))


@operation(lambda _: Vector(types.float64))
def floats(context: Any, builder: Any, _: Any, vector: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), WIDTH)
    if has_feature(context, "avx512dq") or not has_feature(context, "avx2"):
        return builder.sitofp(vector, doubles)
    # AVX2 converts one lane at a time. Each half of a word is exact as the mantissa of a power of two.
    low = builder.or_(builder.and_(vector, constant(I64, 2**32 - 1)), constant(I64, 0x4330 << 48))
    high = builder.xor(builder.lshr(vector, constant(I64, 32)), constant(I64, 0x4530 << 48 | 2**31))
    powers = constant(doubles.element, 2.0**84 + 2.0**63 + 2.0**52)
    return builder.fadd(builder.fsub(builder.bitcast(high, doubles), powers), builder.bitcast(low, doubles))


@operation(lambda _: types.int64)
def truncate_in_vectors(context: Any, builder: Any, _: Any, value: Any) -> Any:
    """One float, in a form that the compiler can vectorise. AVX2 has such conversions only to 32 bits."""
    if has_feature(context, "avx512dq") or not has_feature(context, "avx2"):
        return builder.fptosi(value, I64)
    high = builder.fptosi(builder.fmul(value, value.type(2.0**-31)), I32)
    rest = builder.fsub(value, builder.fmul(builder.sitofp(high, value.type), value.type(2.0**31)))
    low = builder.fptosi(rest, I32)
    return builder.add(builder.shl(builder.sext(high, I64), I64(31)), builder.sext(low, I64))


@operation(lambda _: Vector(types.int64))
def multiples(context: Any, builder: Any, given: Any, step: Any) -> Any:
    """0, step, 2 step and so on."""
    return builder.mul(
        constant(I64, list(range(WIDTH))), spread(context, builder, step, given[0], Vector(types.int64))
    )


@operation(lambda vector: vector)
def magnitudes(_: Any, builder: Any, __: Any, vector: Any) -> Any:
    if not isinstance(vector.type.element, ir.IntType):
        return call_llvm(builder, "fabs.{}", vector.type, vector.type, vector)
    return call_llvm(builder, "abs.{}", vector.type, vector.type, vector, cgutils.false_bit)
