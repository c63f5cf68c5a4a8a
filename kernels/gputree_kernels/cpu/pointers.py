"""Functions that compiled code calls by their address.

Each is compiled and cached by itself, when a job first needs it. So the scheduler need not know what it
runs, and a fit to a table without factors never waits for their code.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from ..compiling import NO_ALLOCATION, cached


@cache
def compiled(function: Callable[..., None]) -> CFunc:
    """A function of integers as machine code, with its `address`, and `ctypes` for Python to call."""
    signature = (types.int64,) * function.__code__.co_argcount, types.void
    result = cached(CFunc(function, signature, {}, NO_ALLOCATION), function)
    result.compile()
    return result


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the function at an address with a tuple of integers."""

    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        words = [builder.extract_value(args[1], index) for index in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [word.type for word in words])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), words)
        return context.get_dummy_value()

    return types.none(types.int64, types.UniTuple(types.int64, len(arguments))), lower
