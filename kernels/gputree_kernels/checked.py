"""The checked mode, in which the CPU's loops test every index. Set GPUTREE_CHECKED=1 to turn it on.

A pointer is then three words: its address, and the first byte and the end of the memory that it may
reach. An access outside them names the function and ends the process. An exception would not do,
since other threads would wait for ever for the ticket of the thread that raised it.
"""

import ctypes
import os
import sys
import traceback
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.datamodel import models

_WORD = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
_POINTER = ir.LiteralStructType([_BYTES, _WORD, _WORD])
_ADDRESS, _FIRST, _END = range(3)
# The arguments of a check: the function's name, the item size, the bytes accessed, and the bytes allowed.
_CHECK = ir.FunctionType(ir.VoidType(), [_BYTES, *[_WORD] * 5])


class PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: Any) -> None:
        super().__init__(manager, pointer, _POINTER)


def make_words(n_fields: int) -> np.ndarray:
    """A block's words. Behind them in memory lie two bounds for each field."""
    return np.zeros(3 * n_fields, np.int64)[:n_fields]


def note_bounds(words: Any, place: int, array: np.ndarray) -> None:
    start = len(words) + 2 * place
    words.base[start : start + 2] = np.lib.array_utils.byte_bounds(array) if array.size else 0


def field_pointer(builder: Any, address: Any, words: Any, n_fields: int, place: int) -> Any:
    """The pointer that a block's field holds."""
    bounds = (builder.load(builder.gep(words, [_WORD(n_fields + 2 * place + side)])) for side in (0, 1))
    return cgutils.make_anonymous_struct(builder, [address, *bounds], _POINTER)


def stack_pointer(builder: Any, address: Any, n_bytes: int) -> Any:
    first = builder.ptrtoint(address, _WORD)
    parts = [address, first, builder.add(first, _WORD(n_bytes))]
    return cgutils.make_anonymous_struct(builder, parts, _POINTER)


def tail_pointer(builder: Any, value: Any, address: Any) -> Any:
    """The pointer to the items from `address` on. Like a slice, it cannot reach those before."""
    old, new = builder.extract_value(value, _FIRST), builder.ptrtoint(address, _WORD)
    first = builder.select(builder.icmp_signed(">", new, old), new, old)
    return builder.insert_value(builder.insert_value(value, address, _ADDRESS), first, _FIRST)


def address_in(builder: Any, value: Any) -> Any:
    return builder.extract_value(value, _ADDRESS)


def check_items(context: Any, builder: Any, value: Any, address: Any, item_size: int, count: Any) -> None:
    """End the process unless the pointer `value` may reach `count` items from `address` on."""
    if not isinstance(context, CPUContext):
        raise RuntimeError("GPUTREE_CHECKED works only with device='cpu'")
    name = context.insert_const_string(builder.module, context.fndesc.qualname)
    start = builder.ptrtoint(address, _WORD)
    stop = builder.add(start, builder.mul(count, _WORD(item_size)))
    bounds = builder.extract_value(value, _FIRST), builder.extract_value(value, _END)
    builder.call(_checker(builder.module), [name, _WORD(item_size), start, stop, *bounds])


def _checker(module: Any) -> Any:
    """One function that is never inlined, so that the checks add little to the time to compile."""
    function = cgutils.get_or_insert_function(module, _CHECK, "gputree_check")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        start, stop, first, end = function.args[2:]
        outside = builder.or_(builder.icmp_signed("<", start, first), builder.icmp_signed(">", stop, end))
        with builder.if_then(builder.and_(outside, builder.icmp_signed("!=", start, stop)), likely=False):
            builder.call(cgutils.get_or_insert_function(module, _CHECK, "gputree_overrun"), function.args)
        builder.ret_void()
    return function


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_int64] * 5)
def _overrun(function: bytes, item_size: int, start: int, stop: int, first: int, end: int) -> None:
    items = f"{(start - first) // item_size}:{(stop - first) // item_size}"
    length = max(end - first, 0) // item_size
    traceback.print_stack()
    print(f"overrun in {function.decode()}: items {items} of {length}", file=sys.stderr, flush=True)
    os._exit(1)


binding.add_symbol("gputree_overrun", ctypes.cast(_overrun, ctypes.c_void_p).value)
