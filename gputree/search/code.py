"""A digest of the caller's own code: a metric function or a method, with all that it refers to.

Pickles will not do. They hold only the name of an importable function, and their bytes vary between runs.
"""

import copyreg
import dis
import hashlib
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

_PLAIN = (type(None), bool, int, float, complex, str)
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
# What Python itself keeps in a class, or adds to it later.
_BOOKKEEPING = {
    "__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__",
    "__dataclass_fields__", "__dataclass_params__", "__annotate_func__", "__annotations_cache__", "_abc_impl",
}  # fmt: skip


def digest_code(*things: Any) -> str | None:
    """Equal only for equal code and values. None if they hold something unreadable, such as an open file."""
    try:
        return _Reader().digest(things).hex()
    except Exception:  # from any object's own __reduce__
        return None


class _Reader:
    """An installed package counts by its name and version, and other code by its instructions."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, bytes]] = {}  # holding a thing keeps its id from being reused
        folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
        self._installed = (*folders, "<frozen ")

    def digest(self, thing: Any) -> bytes:
        if type(thing) in _PLAIN:
            return hashlib.sha256(repr(thing).encode()).digest()
        if type(thing) is bytes:
            return hashlib.sha256(b"bytes:" + thing).digest()
        if id(thing) not in self._seen:
            self._seen[id(thing)] = thing, self.digest(f"cycle to {len(self._seen)}")
            parts = b"".join(map(self.digest, self._parts(thing)))
            self._seen[id(thing)] = thing, hashlib.sha256(type(thing).__name__.encode() + parts).digest()
        return self._seen[id(thing)][1]

    def _parts(self, thing: Any) -> Any:
        """All that decides what a thing does."""
        if type(thing) in (tuple, list):
            return thing
        if type(thing) in (dict, MappingProxyType):
            return thing.items()
        if type(thing) in (set, frozenset):
            return sorted(_Reader().digest(each) for each in thing)
        if isinstance(thing, _LOCKS):
            return []
        if isinstance(thing, CodeType):
            return [
                thing.co_code,
                thing.co_consts,
                thing.co_names,
                thing.co_varnames,
                thing.co_exceptiontable,
            ]
        if isinstance(thing, ModuleType):
            return [thing.__name__, _version(thing.__name__)]
        if isinstance(thing, FunctionType):
            return self._function_parts(thing)
        if isinstance(thing, type):
            if self._is_installed(sys.modules.get(thing.__module__)):
                return [thing.__module__, thing.__qualname__, _version(thing.__module__)]
            members = [pair for pair in vars(thing).items() if pair[0] not in _BOOKKEEPING]
            return [thing.__name__, thing.__bases__, members]
        return self._object_parts(thing)

    def _function_parts(self, function: FunctionType) -> list[Any]:
        code = function.__code__
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        parts = [code, function.__defaults__, function.__kwdefaults__, closure, vars(function)]
        if code.co_filename.startswith(self._installed):
            return [*parts, _version(function.__globals__.get("__name__", ""))]
        steps = list(_instructions(code))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        # Of the caller's own modules, what the function can reach by name.
        imported = [import_module(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
        reached = [*used.values(), *closure, *imported]
        modules: list[ModuleType] = []
        for module in reached:
            if isinstance(module, ModuleType) and not self._is_installed(module) and module not in modules:
                modules.append(module)
                members = {name: vars(module)[name] for name in names if name in vars(module)}
                reached += members.values()
                parts.append(members)
        return [*parts, used]

    def _object_parts(self, thing: Any) -> list[Any]:
        if isinstance(thing, property):
            return [thing.fget]
        if isinstance(thing, cached_property):
            return [thing.func]
        if isinstance(thing, staticmethod | classmethod):
            return [thing.__func__]
        if type(thing).__module__.startswith("numba.") and hasattr(thing, "py_func"):
            return [thing.py_func]
        reducer: Any = copyreg.dispatch_table.get(type(thing))
        reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
        if isinstance(reduced, str):  # known by its name, as a compiled or a cached function is
            return [reduced, getattr(thing, "__module__", None), getattr(thing, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _is_installed(self, module: ModuleType | None) -> bool:
        if module is None or module.__name__ == "__main__":
            return False
        file = getattr(module, "__file__", None)
        return file.startswith(self._installed) if file else module.__name__ in sys.builtin_module_names


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of its inner functions too."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
