"""Passes over rows on the CPU. A pass is called through a pointer, so that any thread can run any pass."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from ..blocks import Block, integer, opener
from ..compiling import cached, entry


class Job(Block):
    """A pass cut into *pieces* of `size` rows, which are numbered line by line."""

    function = integer()
    block = integer()
    n_rows = integer()
    size = integer()


open_job = opener(Job)


@cache
def address_of(rule: Callable[..., None]) -> int:
    signature = (types.int64,) * 4, types.void
    compiled = cached(CFunc(rule, signature, {}, {"_nrt": False, "error_model": "numpy"}))
    compiled.compile()
    _KEPT.append(compiled)
    return compiled.address


_KEPT: list[CFunc] = []  # machine code lasts as long as its owner


@intrinsic
def _call(_: Any, function: Any, block: Any, line: Any, start: Any, stop: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [ir.IntType(64)] * 4)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 5), lower


@entry
def run_pieces(address: int, first: int, stop: int) -> None:
    job = open_job(address)
    per_line = (job.n_rows + job.size - 1) // job.size
    for piece in range(first, stop):
        start = piece % per_line * job.size
        _call(job.function, job.block, piece // per_line, start, min(start + job.size, job.n_rows))


@entry
def running_total(words: np.ndarray, totals: np.ndarray) -> None:
    total = 0
    for index in range(len(words)):
        total += words[index]
        totals[index] = total
