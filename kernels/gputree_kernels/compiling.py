"""How functions become machine code: rules for both targets, and cached entry points for the CPU."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

# Every rule, for the CUDA back end to register with its own compiler.
RULES: list[Callable[..., Any]] = []

_NO_ALLOCATION = {"_nrt": False, "error_model": "numpy"}


def compile_as(function: Callable[..., Any], body: Callable[..., Any], inline: bool = True) -> None:
    """Make CPU code that calls `function` run `body`."""
    options = _NO_ALLOCATION | {"forceinline": inline}
    overload(function, target="cpu", strict=False, jit_options=options)(lambda *_: body)


def host(function: Function) -> Function:
    """Let compiled CPU code call `function`, which stays plain Python."""
    compile_as(function, function, inline=False)
    return function


def inline_host(function: Function) -> Function:
    """Like `host`, for the body of a hot loop."""
    compile_as(function, function)
    return function


def rule(function: Function) -> Function:
    """Let both CPU code and CUDA kernels call `function`, which stays plain Python."""
    RULES.append(function)
    return host(function)


def inline_rule(function: Function) -> Function:
    """Like `rule`, for the body of a hot loop."""
    RULES.append(function)
    return inline_host(function)


def entry(function: Function) -> Function:
    """Compile `function` for Python to call. It releases the GIL, and cannot allocate."""
    return cached(njit(nogil=True, no_cfunc_wrapper=True, **_NO_ALLOCATION)(function))


def cached(dispatcher: Any) -> Any:
    """Keep a function's machine code on disk until any file of this package changes."""
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # no writable folder anywhere, so each process compiles
        return dispatcher
    # Numba's own stamp covers one file, and would leave the old rules in use after an upgrade.
    dispatcher._cache._cache_file._source_stamp = _package_stamp()
    return dispatcher


@cache
def _package_stamp() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
