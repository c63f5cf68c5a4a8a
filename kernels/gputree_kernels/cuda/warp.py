"""The one module that imports `cuda`: how kernels are declared, and what rules mean on a warp.

A block's first dimension is its lanes: 32, or 1 in a launch that gives each thread work of its own. So
the same compiled rule serves both, and a kernel that says which it expects keeps only that code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda
from numba.core import types
from numba.extending import intrinsic

from ..blocks import Array, atomic
from ..compiling import RULES, cached
from ..records import SLOT
from ..rules import lanes

WARP = 1 if config.ENABLE_CUDASIM else 32  # the simulator has no warp operations
_ALL = 0xFFFFFFFF

KERNELS: list[Any] = []

_add, _max = atomic("add", "monotonic"), atomic("max", "monotonic")
_registered = 0


def device[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call."""
    options = {} if config.ENABLE_CUDASIM else {"forceinline": True}
    return cuda.jit(device=True, **options)(function)


def kernel(
    function: Callable[..., None], suffix: str = "", body: Callable[..., None] | None = None, **options: int
) -> Any:
    """A kernel. All its arguments are integers, the first being the address of a block.

    A suffix tells apart the kernels that are made of one function. `body` is a rule from another
    package that the kernel runs, whose file then counts for the cache.
    """
    global _registered
    function.__name__ = function.__qualname__ = function.__name__ + suffix
    for rule in RULES[_registered:]:
        _compile_as(rule, rule)
    _registered = len(RULES)
    KERNELS.append(
        cuda.jit(function)
        if config.ENABLE_CUDASIM
        else cached(cuda.jit(function, **options), body or function)
    )
    return KERNELS[-1]


def _leave_variables_out_of_line_tables() -> None:
    """Profilers ask for lines alone, yet numba-cuda describes variables too, and NVVM fails on some."""
    from numba.cuda.debuginfo import CUDADIBuilder

    def unless_lines_only(describe: Callable[..., None]) -> Callable[..., None]:
        def method(self: Any, *arguments: Any, **options: Any) -> None:
            if self.emission_kind != "DebugDirectivesOnly":
                describe(self, *arguments, **options)

        return method

    CUDADIBuilder.mark_variable = unless_lines_only(CUDADIBuilder.mark_variable)
    CUDADIBuilder.update_variable = unless_lines_only(CUDADIBuilder.update_variable)


if not config.ENABLE_CUDASIM:
    _leave_variables_out_of_line_tables()


def select_device(index: int) -> Any:
    """A context in which this thread launches on one GPU."""
    return cuda.gpus[index]


def _compile_as(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    if not config.ENABLE_CUDASIM:
        from numba.cuda.extending import overload

        overload(function, strict=False)(lambda *_: body)


def _replaces(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    return lambda body: _compile_as(function, body)


@intrinsic(target="generic")
def _assume(_: Any, condition: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.assume(args[0])
        return context.get_dummy_value()

    return types.none(types.boolean), lower


@device
def expect_lanes(n_lanes: int) -> None:
    """Tell the compiler how a kernel is launched."""
    if WARP > 1:
        _assume(cuda.blockDim.x == np.int32(n_lanes))


@device
def warp_index() -> int:
    return np.int64(cuda.blockIdx.x) * cuda.blockDim.y + cuda.threadIdx.y


@device
def thread_index() -> int:
    return warp_index() * cuda.blockDim.x + cuda.threadIdx.x


@device
def arrives_last(words: Array, index: int, n_expected: int) -> bool:
    """Count this warp as done. The last to arrive sees what the others wrote, and resets the count.

    This lets the last warp finish a node in the same launch. No warp ever waits.
    """
    if n_expected == 1:
        lanes.sync_lanes()
        return True
    cuda.threadfence()
    lanes.sync_lanes()
    n_before = lanes.add(words, index, 1) if lanes.lane() == 0 else 0
    if lanes.from_first_lane(n_before) + 1 < n_expected:
        return False
    if lanes.lane() == 0:
        cuda.threadfence()
        words[index] = 0
    lanes.sync_lanes()
    cuda.threadfence()
    return True


@_replaces(lanes.lane)
def _() -> Any:
    return np.int64(cuda.threadIdx.x) if cuda.blockDim.x > 1 else 0


@_replaces(lanes.n_lanes)
def _() -> Any:
    return np.int64(cuda.blockDim.x)


@_replaces(lanes.sync_lanes)
def _() -> None:
    if cuda.blockDim.x > 1:
        cuda.syncwarp(_ALL)


@_replaces(lanes.from_first_lane)
def _(value: int) -> int:
    return cuda.shfl_sync(_ALL, np.int64(value), 0) if cuda.blockDim.x > 1 else value


@_replaces(lanes.lane_sum)
def _(value: int) -> int:
    if cuda.blockDim.x == 1:
        return value
    for step in range(5):
        value += cuda.shfl_xor_sync(_ALL, np.int64(value), 1 << step)
    return value


@_replaces(lanes.lane_max)
def _(value: int) -> int:
    if cuda.blockDim.x == 1:
        return value
    for step in range(5):
        value = max(value, cuda.shfl_xor_sync(_ALL, np.int64(value), 1 << step))
    return value


@_replaces(lanes.lane_scan)
def _(value: int) -> tuple[int, int]:
    if cuda.blockDim.x == 1:
        return 0, value + 0
    running = value + 0
    for step in range(5):
        earlier = cuda.shfl_up_sync(_ALL, running, 1 << step)
        running += earlier if cuda.threadIdx.x >= 1 << step else 0
    return running - value, cuda.shfl_sync(_ALL, running, WARP - 1)


@_replaces(lanes.lane_bits)
def _(flag: bool) -> Any:
    if cuda.blockDim.x == 1:
        return np.int64(flag)
    return np.int64(np.uint32(cuda.ballot_sync(_ALL, flag)))  # the ballot itself is signed


@_replaces(lanes.lane_rank)
def _(flag: bool) -> tuple[Any, Any]:
    if cuda.blockDim.x == 1:
        return 0, np.int64(flag)
    bits = np.uint32(cuda.ballot_sync(_ALL, flag))
    return np.int64(cuda.popc(np.uint32(bits & cuda.lanemask_lt()))), np.int64(cuda.popc(bits))


@_replaces(lanes.add)
def _(words: Array, index: int, value: int) -> int:
    if cuda.blockDim.x == 1:  # a single lane owns its node
        old = words[index]
        words[index] = old + value
        return old
    return _add(words, index, value)


@_replaces(lanes.claim)
def _(words: Array, index: int, value: int) -> int:
    return _add(words, index, value)


@_replaces(lanes.raise_to)
def _(words: Array, index: int, value: int) -> None:
    _max(words, index, value)


@_replaces(lanes.slot_mask)
def _(sketch_bits: int) -> int:
    return SLOT


@_replaces(lanes.truncate)
def _(value: float) -> int:
    return int(value)


@_replaces(lanes.fraction_of)
def _(value: float) -> float:
    return value - cuda.libdevice.trunc(value)


@_replaces(lanes.product)
def _(a: float, b: float) -> float:
    return cuda.libdevice.dmul_rn(a, b)
