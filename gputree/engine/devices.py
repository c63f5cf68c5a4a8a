"""Choosing where a job runs, and leaving a GPU that fails."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from gputree import checks
from gputree.compilation import announce_kernels
from gputree.data.columns import library
from gputree.data.matrix import on_gpu
from gputree.engine import driver
from gputree.notices import install_hint, warn
from gputree_kernels.backend import Backend
from gputree_kernels.cpu.backend import CpuBackend
from gputree_kernels.threads import usable_cores

# "auto" takes a GPU when the job has this many visits for each CPU thread, and this many per depth.
# Both are estimates, not measurements; scripts/gpu-check measures the crossover.
_VISITS_PER_THREAD = 10**8
_VISITS_PER_DEPTH_AND_THREAD = 10**6

_GPU_LIBRARIES = ("cupy", "cuda", "numba", "nvmath")

_passed_over: set[str] = set()
_working: set[tuple[int, int]] = set()  # GPU and process: a forked child cannot use its parent's context


class DeviceError(RuntimeError, ValueError):
    """The GPU that was asked for cannot be used."""


class MemoryBudgetError(MemoryError, ValueError):
    """Not even one tree fits in the memory that the call may use."""


@dataclass(frozen=True)
class Resources:
    """Where a call may run, and with how much. None of it changes a result."""

    device: str = "auto"
    threads: int | None = None
    memory: float | None = None
    progress: bool | str = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.device, str) or not re.fullmatch(r"auto|cpu|cuda(:\d{1,4})?", self.device):
            raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or such as 'cuda:1', not {self.device!r}")
        if self.threads is not None:
            checks.whole("threads", self.threads, 1, 4096)
        if self.memory is not None:
            checks.number("memory", self.memory, 1)
        if self.progress not in (True, False, "auto"):
            raise ValueError(f"progress must be True, False or 'auto', not {self.progress!r}")

    @property
    def n_threads(self) -> int:
        return int(self.threads or usable_cores())


def choose_backend(resources: Resources, visits: float, n_depths: float = 1, x: Any = None) -> Backend:
    """The back end for a job of so many visits (row x variable x depth x tree), at so many depths in turn.

    If the job's table, `x`, is on a GPU already, "auto" takes that one.
    """
    threads = resources.n_threads
    if resources.device.startswith("cuda"):
        index = int(resources.device.partition(":")[2] or 0)
        if problem := gpu_problem(index):
            raise DeviceError(f"device={resources.device!r} cannot be used: {problem}")
        return _cuda().CudaBackend(index, threads)
    enough = visits >= threads * max(_VISITS_PER_THREAD, _VISITS_PER_DEPTH_AND_THREAD * n_depths)
    if resources.device == "auto" and (on_gpu(x) or (enough and driver.version())):
        index = x.device.id if on_gpu(x) else 0
        if not (problem := gpu_problem(index)):
            return _cuda().CudaBackend(index, threads)
        if problem not in _passed_over:
            _passed_over.add(problem)
            warn(f"using the CPU although there is an NVIDIA driver: {problem}")
    return CpuBackend(threads)


def is_on(x: Any, backend: Backend) -> bool:
    """Whether a NumPy or CuPy array is in the memory of a back end's device."""
    return x.device.id == getattr(backend, "index", None) if on_gpu(x) else backend.name == "cpu"


@contextmanager
def trying(backend: Backend, resources: Resources) -> Iterator[None]:
    """Make a device active. If a GPU that "auto" chose fails, warn and carry on after the block."""
    try:
        with backend.active():
            yield
    except Exception as error:
        short_of_memory = isinstance(error, MemoryError)
        if backend.name == "cpu" or not (short_of_memory or library(error).startswith(_GPU_LIBRARIES)):
            raise
        if resources.device == "auto":
            warn(f"using the CPU because {backend.name} cannot do this job ({_first_line(error)})")
        elif short_of_memory and not isinstance(error, MemoryBudgetError):
            raise MemoryBudgetError(
                f"{backend.name} ran out of memory ({error}); set a smaller memory, or use device='auto'"
            ) from error
        else:
            raise


def release(backend: Backend) -> None:
    """Give a device's memory back. A GPU that has failed may refuse, which must not fail the call."""
    with suppress(Exception):
        backend.release()


def run_somewhere[Result](
    work: Callable[[Backend], Result], resources: Resources, visits: float, x: Any = None
) -> Result:
    """`work` on the back end that `choose_backend` gives, or afresh on the CPU if "auto" must leave it."""
    backend = choose_backend(resources, visits, x=x)
    try:
        with trying(backend, resources):
            return work(backend)
    finally:
        release(backend)
    return work(CpuBackend(backend.threads))


def gpu_problem(index: int) -> str | None:
    """Why a GPU cannot be used, and the remedy; or None if a kernel has run on it.

    Only success is remembered, since a card that is full now may be free later.
    """
    if (index, os.getpid()) in _working:
        return None
    try:
        _cuda().probe(index)
    except IndexError as error:
        return str(error)
    except Exception as error:  # a broken driver or toolchain fails in many ways
        return _diagnose(error)
    _working.add((index, os.getpid()))
    return None


def _diagnose(error: Exception) -> str:
    cause = _first_line(error)
    if "InitializationError" in str(error):
        return "CUDA does not survive a fork; start processes with the 'spawn' method"
    if isinstance(error, MemoryError) or re.search("out.of.memory", str(error), re.IGNORECASE):
        return "its memory is full; nvidia-smi shows what holds it"
    if 0 < driver.version() < 12:
        return f"the NVIDIA driver supports only CUDA {driver.version()}; install one for CUDA 12 or later"
    extra = install_hint(driver.suitable_extra())
    if isinstance(error, ImportError):
        first = "" if driver.version() else "no NVIDIA driver was found; install one, and "
        return f"{first}CuPy and numba-cuda are needed ({cause}): {extra}"
    if not driver.version():
        return "no NVIDIA driver was found; install one, or use device='cpu'"
    return f"a test kernel failed ({cause}); check nvidia-smi, then {extra}"


def describe_devices() -> list[str]:
    """A line for the CPU and one for each GPU, or for why there is none."""
    lines = [f"cpu: {usable_cores()} threads, {CpuBackend(1).free_bytes() / 2**30:.1f} GiB free"]
    if problem := gpu_problem(0):
        return [*lines, f"cuda: not available: {problem}"]
    for index in range(_cuda().count_devices()):
        problem = gpu_problem(index)
        lines.append(
            f"cuda:{index}: " + (f"not available: {problem}" if problem else _cuda().describe(index))
        )
    return lines


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: " + next(iter(str(error).strip().splitlines()), "")


def _cuda() -> Any:
    from gputree_kernels.cuda import backend

    announce_kernels()
    return backend
