"""Argument blocks: many arrays and integers, handed to compiled code as one address.

A block is a row of 64-bit words, one per field. Passing its address keeps a CPU call and a CUDA
launch cheap, and compiles far faster than a tuple of arrays. Compiled code sees an array field as
a bare pointer that supports `a[i]`, `a[i] = v` and `a[i:]`, which mean what they mean for the flat
NumPy array, so the same function also runs as plain Python. Integers are read as int64.
"""

import ctypes
import operator
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.core import cgutils, types
from numba.core.cpu import CPUContext
from numba.core.datamodel import models
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global, signature
from numba.extending import infer_getattr, intrinsic, lower_builtin, lower_getattr_generic, register_model

from .compiling import CHECKED

if CHECKED:
    from . import checked

# A flat array, and one element of a structured one, as rules see them.
Array = Any
Record = Any

_WORD = ir.IntType(64)
_BYTES = ir.IntType(8).as_pointer()
_GPU_BYTES = ir.IntType(8).as_pointer(addrspace=1)  # global memory
_INTEGERS = int, np.integer
_DATA_OFFSET = object.__basicsize__  # NumPy's C interface has an array's data pointer right after its header
_pointer_at = ctypes.c_ssize_t.from_address


def host_address(array: np.ndarray) -> int:
    """`array.ctypes.data`, without the object that NumPy builds for that, which is slow."""
    return _pointer_at(id(array) + _DATA_OFFSET).value


if host_address(_sample := np.zeros(1)) != _sample.ctypes.data:
    raise ImportError(f"gputree cannot find the data of arrays in NumPy {np.__version__} on this Python")


def copy_bytes(target: np.ndarray, source: np.ndarray) -> None:
    """Overwrite the start of one contiguous array with another. NumPy would copy records field by field."""
    np.frombuffer(target, np.uint8)[: source.nbytes] = np.frombuffer(source, np.uint8)


def array(dtype: Any) -> Any:
    """Declare a field that holds a contiguous array."""
    return _Pointer(np.dtype(dtype))


def integer() -> Any:
    """Declare a field that holds an integer."""
    return types.int64


class Strided(NamedTuple):
    """Marks an array that need not be contiguous, since the block is also given its strides."""

    array: np.ndarray


class Block:
    """Base of argument blocks. It keeps the arrays alive. Compiled code cannot rebind a field."""

    _places: ClassVar[dict[str, int]]
    _dtypes: ClassVar[dict[str, np.dtype]]  # of the array fields
    _type: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        fields = {name: kind for name, kind in vars(cls).items() if isinstance(kind, types.Type)}
        cls._places = {name: place for place, name in enumerate(fields)}
        cls._dtypes = {name: kind.dtype for name, kind in fields.items() if isinstance(kind, _Pointer)}
        cls._type = _Struct(cls.__name__, fields)
        for name in fields:  # in Python too, a field that was never bound is 0
            setattr(cls, name, 0)

    def __init__(self, **fields: Any) -> None:
        n_fields = len(self._places)
        self.words = checked.make_words(n_fields) if CHECKED else np.zeros(n_fields, np.int64)
        self.address: int = host_address(self.words)
        self.published: tuple[bytes, Any] = b"", None  # the words as last copied to a GPU, and that copy
        self.bind(**fields)

    def bind(self, **fields: Any) -> None:
        """Set fields to integers, or to contiguous NumPy or CuPy arrays of the declared types."""
        words, places, dtypes, bound = self.words, self._places, self._dtypes, vars(self)
        for name, value in fields.items():
            place = places[name]
            if name in dtypes:
                strided = type(value) is Strided
                value = value.array if strided else value
                words[place] = self._address_of(name, value, dtypes[name], strided)
                if CHECKED and isinstance(value, np.ndarray):
                    checked.note_bounds(words, place, value)
            elif isinstance(value, _INTEGERS):
                words[place] = value
            else:
                raise self._refusal(name, "an integer", type(value).__name__)
            bound[name] = value

    def _address_of(self, name: str, value: Array, dtype: np.dtype, strided: bool) -> int:
        on_host = isinstance(value, np.ndarray)
        if not on_host and not hasattr(getattr(value, "data", None), "ptr"):
            raise self._refusal(name, "an array", type(value).__name__)
        if value.dtype is not dtype and value.dtype != dtype:  # comparing record types is slow
            as_bytes = dtype.fields and not on_host and value.dtype == np.uint8  # CuPy has no records
            if not as_bytes or value.size % dtype.itemsize:
                raise self._refusal(name, f"items of {dtype}", f"{value.size} of {value.dtype}")
        if not strided and not value.flags.c_contiguous:
            raise self._refusal(name, "a contiguous array", f"one with strides {value.strides}")
        return host_address(value) if on_host else value.data.ptr

    def _refusal(self, name: str, wanted: str, given: str) -> TypeError:
        return TypeError(f"{type(self).__name__}.{name} takes {wanted}, not {given}")


def opener[B: Block](block: type[B]) -> Callable[[Any], B]:
    """The function by which compiled code turns the address of a block's words into the block."""
    struct = block._type

    @intrinsic(target="generic")
    def open_block(_: Any, address: Any) -> Any:
        def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(struct))

        return struct(types.int64), lower

    return open_block


def element_address(context: Any, builder: Any, pointer: Any, value: Any, index: Any, count: Any = 1) -> Any:
    """Generate the address of `value[index]`, where `value` is of the type `pointer`.

    Every access gets its address here, and says how many items it touches, for the checked mode.
    """
    start = checked.address_in(builder, value) if CHECKED else value
    address = builder.gep(builder.bitcast(start, context.get_data_type(pointer.item).as_pointer()), [index])
    if CHECKED and count:
        count = _WORD(count) if isinstance(count, int) else count
        checked.check_items(context, builder, value, address, pointer.dtype.itemsize, count)
    return address


class _Pointer(types.Type):
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype, self.item = dtype, from_dtype(dtype)
        self.value = types.int64 if isinstance(self.item, types.Integer) else self.item
        super().__init__(f"Pointer({self.item})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any]]:
        return "Pointer", (self.item,)


class _Struct(types.Type):
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(name)


register_model(_Pointer)(checked.PointerModel if CHECKED else models.OpaqueModel)
register_model(_Struct)(models.OpaqueModel)


@infer_getattr
class _FieldType(AttributeTemplate):
    key = _Struct

    def generic_resolve(self, struct: _Struct, name: str) -> Any:
        return struct.fields.get(name)


@lower_getattr_generic(_Struct)
def _load_field(context: Any, builder: Any, struct: _Struct, value: Any, name: str) -> Any:
    place, is_array = list(struct.fields).index(name), isinstance(struct.fields[name], _Pointer)
    words = builder.bitcast(value, _WORD.as_pointer())
    word = builder.gep(words, [_WORD(place)])
    if not isinstance(context, CPUContext):  # NVVM fails on some loads that are marked invariant
        field = builder.load(word)
        return builder.addrspacecast(builder.inttoptr(field, _GPU_BYTES), _BYTES) if is_array else field
    field = builder.load(builder.bitcast(word, _BYTES.as_pointer()) if is_array else word)
    field.set_metadata("invariant.load", builder.module.add_metadata([]))  # may be hoisted out of loops
    if CHECKED and is_array:
        return checked.field_pointer(builder, field, words, len(struct.fields), place)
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
    address = builder.bitcast(element_address(context, builder, sig.args[0], args[0], start, count=0), _BYTES)
    return checked.tail_pointer(builder, args[0], address) if CHECKED else address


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
            address, n_bytes = builder.bitcast(items, _BYTES), length.literal_value * pointer.dtype.itemsize
            return checked.stack_pointer(builder, address, n_bytes) if CHECKED else address

        return pointer(length), lower

    return allocate


stack_words, stack_int32 = _stack_allocator(np.int64), _stack_allocator(np.int32)
