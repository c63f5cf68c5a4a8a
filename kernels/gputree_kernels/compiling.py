"""How functions become machine code: rules for both targets, and cached entry points for the CPU."""

import os
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.extending import overload

from .caching import keep_on_disk
from .linking import InnerCompiler

# Every rule, for the CUDA back end to register with its own compiler.
RULES: list[Callable[..., Any]] = []

# Whether the CPU's loops test every index. See checked.py.
CHECKED = os.environ.get("GPUTREE_CHECKED") == "1"

NO_ALLOCATION = {"_nrt": False, "error_model": "numpy", "boundscheck": CHECKED}


def compile_as(function: Callable[..., Any], body: Callable[..., Any], inline: bool = True) -> None:
    """Make CPU code that calls `function` run `body`."""
    options = NO_ALLOCATION | {
        "forceinline": inline,
        "no_cfunc_wrapper": True,
        "pipeline_class": InnerCompiler,
    }
    overload(function, target="cpu", strict=False, jit_options=options)(lambda *_: body)


def host[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled CPU code call `function`, which stays plain Python."""
    compile_as(function, function, inline=False)
    return function


def inline_host[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `host`, for the body of a hot loop."""
    compile_as(function, function)
    return function


def rule[Function: Callable[..., Any]](function: Function) -> Function:
    """Let both CPU code and CUDA kernels call `function`, which stays plain Python."""
    RULES.append(function)
    return host(function)


def inline_rule[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `rule`, for the body of a hot loop."""
    RULES.append(function)
    return inline_host(function)


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for Python to call. It releases the GIL, and cannot allocate."""
    return cached(njit(nogil=True, no_cfunc_wrapper=True, **NO_ALLOCATION)(function), function)


def cached(dispatcher: Any, function: Callable[..., Any]) -> Any:
    """Keep machine code on disk until the function's file, or any file of this package, changes."""
    keep_on_disk(dispatcher, ".checked" if CHECKED else "", function.__code__.co_filename)
    return dispatcher
