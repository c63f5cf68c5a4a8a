"""Argument blocks: many arrays and integers, handed to compiled code as one address.

A block is a row of 64-bit words, one per field. Passing its address keeps a CPU call and a CUDA
launch cheap, and compiles far faster than a tuple of arrays. Compiled code sees an array field as
a bare pointer that supports `a[i]`, `a[i] = v` and `a[i:]`, which mean what they mean for the flat
NumPy array, so the same function also runs as plain Python. Integers are read as int64.
"""

import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global, signature
from numba.extending import infer_getattr, intrinsic, lower_builtin, lower_getattr_generic, register_model

# A flat array, and one element of a structured one, as rules see them.
Array = Any
Record = Any

_WORD = ir.IntType(64)


def array(dtype: Any) -> Any:
    """Declare a field that holds a contiguous array."""
    return _Pointer(from_dtype(np.dtype(dtype)))


def integer() -> Any:
    """Declare a field that holds an integer."""
    return types.int64


class Block:
    """Base of argument blocks. It keeps the arrays alive. Compiled code cannot rebind a field."""

    _places: ClassVar[dict[str, int]]
    _type: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        fields = {name: kind for name, kind in vars(cls).items() if isinstance(kind, types.Type)}
        cls._places = {name: place for place, name in enumerate(fields)}
        cls._type = _Struct(cls.__name__, fields)
        for name in fields:  # in Python too, a field that was never bound is 0
            setattr(cls, name, 0)

    def __init__(self, **fields: Any) -> None:
        self.words = np.zeros(len(self._places), np.int64)
        self.address: int = self.words.ctypes.data
        self.published: tuple[bytes, Any] = b"", None  # the words as last copied to a GPU, and that copy
        self.bind(**fields)

    def bind(self, **fields: Any) -> None:
        """Set fields to integers, NumPy arrays or CuPy arrays."""
        vars(self).update(fields)
        words, places = self.words, self._places
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                words[places[name]] = value.ctypes.data
            else:
                words[places[name]] = value if isinstance(value, int | np.integer) else value.data.ptr


B = TypeVar("B", bound=Block)


def opener(block: type[B]) -> Callable[[Any], B]:
    """The function by which compiled code turns the address of a block's words into the block."""
    struct = block._type

    @intrinsic(target="generic")
    def open_block(_: Any, address: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(struct))

        return struct(types.int64), lower

    return open_block


def element_address(context: Any, builder: Any, pointer: Any, value: Any, index: Any) -> Any:
    """Generate the address of `value[index]`, where `value` is of the type `pointer`."""
    typed = builder.bitcast(value, context.get_data_type(pointer.item).as_pointer())
    return builder.gep(typed, [index])


class _Pointer(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        self.value = types.int64 if isinstance(item, types.Integer) else item
        super().__init__(f"Pointer({item})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any]]:
        return "Pointer", (self.item,)


class _Struct(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


register_model(_Pointer)(models.OpaqueModel)
register_model(_Struct)(models.OpaqueModel)


@infer_getattr
class _FieldType(AttributeTemplate):
    key = _Struct

    def generic_resolve(self, struct: _Struct, name: str) -> Any:
        return struct.fields.get(name)


@lower_getattr_generic(_Struct)
def _load_field(context: Any, builder: Any, struct: _Struct, value: Any, name: str) -> Any:
    place = list(struct.fields).index(name)
    word = builder.gep(builder.bitcast(value, _WORD.as_pointer()), [_WORD(place)])
    field = builder.load(builder.bitcast(word, context.get_value_type(struct.fields[name]).as_pointer()))
    field.set_metadata("invariant.load", builder.module.add_metadata([]))  # may be hoisted out of loops
    return field


@infer_global(operator.getitem)
class _GetType(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        pointer, index = args
        if not isinstance(pointer, _Pointer):
            return None
        if isinstance(index, types.SliceType):
            return signature(pointer, pointer, index)
        return signature(pointer.value, pointer, types.int64) if isinstance(index, types.Integer) else None


@infer_global(operator.setitem)
class _SetType(AbstractTemplate):
    def generic(self, args: Any, _: Any) -> Any:
        pointer, index, _ = args
        if isinstance(pointer, _Pointer) and isinstance(index, types.Integer):
            return signature(types.none, pointer, types.int64, pointer.value)
        return None


@lower_builtin(operator.getitem, _Pointer, types.Integer)
def _get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = sig.args[0]
    address = element_address(context, builder, pointer, *args)
    if isinstance(pointer.item, types.Record):
        return address
    return context.cast(builder, builder.load(address), pointer.item, pointer.value)


@lower_builtin(operator.getitem, _Pointer, types.SliceType)
def _get_tail(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    start = context.make_helper(builder, sig.args[1], args[1]).start
    return builder.bitcast(element_address(context, builder, sig.args[0], args[0], start), args[0].type)


@lower_builtin(operator.setitem, _Pointer, types.Integer, types.Any)
def _set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    pointer = sig.args[0]
    item = context.cast(builder, args[2], pointer.value, pointer.item)
    builder.store(item, element_address(context, builder, pointer, args[0], args[1]))
    return context.get_dummy_value()


def atomic(operation: str, ordering: str) -> Any:
    """Return `f(words, index, value)`, which applies an LLVM atomic and gives the old value."""

    @intrinsic(target="generic")
    def update(_: Any, words: Any, index: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            address = element_address(context, builder, words, args[0], args[1])
            operand = context.cast(builder, args[2], types.int64, words.item)
            old = builder.atomic_rmw(operation, address, operand, ordering)
            return context.cast(builder, old, words.item, types.int64)

        return types.int64(words, types.int64, types.int64), lower

    return update


def _stack_allocator(dtype: Any) -> Any:
    """Return `f(length)`: an array of a constant length that lasts until the calling CPU function returns."""
    pointer = array(dtype)

    @intrinsic(prefer_literal=True)
    def allocate(_: Any, length: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, __: Any) -> Any:
            items = cgutils.alloca_once(
                builder, context.get_data_type(pointer.item), size=length.literal_value
            )
            items.align = 64  # a cache line, for vector loads
            return builder.bitcast(items, context.get_value_type(pointer))

        return pointer(length), lower

    return allocate


stack_words, stack_int32 = _stack_allocator(np.int64), _stack_allocator(np.int32)
