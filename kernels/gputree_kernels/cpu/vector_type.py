"""Vectors of 16 numbers, for those of the CPU's hot loops that the compiler cannot vectorise by itself.

They are LLVM's portable vectors, so the same code serves AVX-512, AVX2 and NEON. Operators work lane
by lane, and take a scalar on either side. A comparison gives a *mask*: an integer with a bit per lane.

This has the type, its operators, and the means to define the operations in vectors.py and vector_memory.py.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, register_model

WIDTH = 16

I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, item: Any, width: int = WIDTH) -> None:
        self.item, self.width = item, width
        super().__init__(f"Vector_{item}_{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.item].get_value_type(), vector.width))


def has_feature(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def constant(item: Any, values: Any) -> Any:
    return ir.Constant(ir.VectorType(item, WIDTH), values if isinstance(values, list) else [values] * WIDTH)


def spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    """A scalar in every lane; a vector stays as it is."""
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, vector.item)
    first = builder.insert_element(constant(scalar.type, 0), scalar, I32(0))
    return builder.shuffle_vector(first, first, constant(I32, 0))


def flags_of(builder: Any, mask: Any) -> Any:
    return builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))


def call_llvm(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic whose name has `{}` in place of the vector's type."""
    full_name = "llvm." + name.format(f"v{WIDTH}{vector.element.intrinsic_name}")
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), arguments)


def _define(function: Any, for_integers: str, for_floats: str = "") -> None:
    """Give vectors an operator, by the name of an LLVM instruction or the sign of a comparison."""
    compares = for_integers in ("<", ">", "==")

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            vectors = {arg for arg in args if isinstance(arg, Vector)}
            return signature(types.int64 if compares else vectors.pop(), *args) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = next(arg for arg in sig.args if isinstance(arg, Vector))
        a, b = (spread(context, builder, *pair, vector) for pair in zip(args, sig.args, strict=True))
        is_float = isinstance(vector.item, types.Float)
        if not compares:
            return getattr(builder, for_floats if is_float else for_integers)(a, b)
        flags = (builder.fcmp_ordered if is_float else builder.icmp_signed)(for_integers, a, b)
        return builder.zext(builder.bitcast(flags, ir.IntType(WIDTH)), I64)

    for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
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


def operation(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `generate(context, builder, types, *values)`, whose type is `result(*types)`."""

    def decorate(generate: Callable[..., Any]) -> Any:
        def typing(*given: Any) -> Any:
            return result(*given)(*given), lambda context, builder, sig, args: generate(
                context, builder, sig.args, *args
            )

        by_arity = (lambda _, a: typing(a), lambda _, a, b: typing(a, b), lambda _, a, b, c: typing(a, b, c))
        return intrinsic(by_arity[generate.__code__.co_argcount - 4])

    return decorate
