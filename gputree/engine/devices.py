"""Choosing where a job runs."""

import ctypes
import os
import re
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from gputree import checks
from gputree.notices import install_hint, warn
from gputree_kernels.backend import Backend
from gputree_kernels.cpu.backend import CpuBackend
from gputree_kernels.threads import usable_cores

# "auto" takes a GPU when the job has this many visits for each CPU thread, and this many per level.
# Both are estimates, not measurements; scripts/gpu-check measures the crossover.
_VISITS_PER_THREAD = 10**8
_VISITS_PER_LEVEL_AND_THREAD = 10**6

_passed_over: set[str] = set()


class DeviceError(RuntimeError, ValueError):
    """The GPU that was asked for cannot be used."""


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


def choose_backend(resources: Resources, visits: float, n_levels: float = 1) -> Backend:
    """The back end for a job of so many visits (row x variable x level x tree), in so many levels in turn."""
    threads = resources.n_threads
    if resources.device.startswith("cuda"):
        index = int(resources.device.partition(":")[2] or 0)
        if problem := gpu_problem(index):
            raise DeviceError(f"device={resources.device!r} cannot be used: {problem}")
        return _cuda().CudaBackend(index, threads)
    enough = visits >= threads * max(_VISITS_PER_THREAD, _VISITS_PER_LEVEL_AND_THREAD * n_levels)
    if resources.device == "auto" and enough and driver_version():
        if not (problem := gpu_problem(0)):
            return _cuda().CudaBackend(0, threads)
        if problem not in _passed_over:
            _passed_over.add(problem)
            warn(f"using the CPU although there is an NVIDIA driver: {problem}")
    return CpuBackend(threads)


@cache
def driver_version() -> int:
    """The newest major CUDA version that the NVIDIA driver supports, or 0 if there is no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuDriverGetVersion(
            ctypes.byref(version)
        )
    except OSError:
        return 0
    return version.value // 1000


def gpu_problem(index: int) -> str | None:
    """Why a GPU cannot be used, and the remedy; or None if a kernel has run on it."""
    return _probe(index, os.getpid())  # a forked child cannot use its parent's CUDA context


@cache
def _probe(index: int, _process: int) -> str | None:
    extra = install_hint("cuda12" if driver_version() == 12 else "cuda13")
    try:
        _cuda().probe(index)
    except ImportError as error:
        driver = "" if driver_version() else "no NVIDIA driver was found; install one, and "
        return f"{driver}CuPy and numba-cuda are needed ({_first_line(error)}): {extra}"
    except IndexError as error:
        return str(error)
    except Exception as error:  # a broken driver or toolchain fails in many ways
        if "InitializationError" in str(error):
            return "CUDA does not survive a fork; start processes with the 'spawn' method"
        if not driver_version():
            return "no NVIDIA driver was found; install one, or use device='cpu'"
        return f"a test kernel failed ({_first_line(error)}); check nvidia-smi, then {extra}"
    return None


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

    return backend
