"""What the NVIDIA driver says of this machine, without CuPy or numba-cuda."""

import ctypes
import sys
from functools import cache

_CAPABILITY_ATTRIBUTES = 75, 76  # the driver's numbers for the major and minor compute capability
_OLDEST_FOR_CUDA_13 = (7, 5)


def _library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


@cache
def version() -> int:
    """The newest major CUDA version that the driver supports, or 0 if there is no driver."""
    found = ctypes.c_int()
    try:
        _library().cuDriverGetVersion(ctypes.byref(found))
    except OSError:
        return 0
    return found.value // 1000


def capabilities() -> list[tuple[int, ...]]:
    """Each card's compute capability. Asking makes no context."""
    library, count = _library(), ctypes.c_int()
    library.cuInit(0)
    library.cuDeviceGetCount(ctypes.byref(count))

    def read(index: int, attribute: int) -> int:
        card, value = ctypes.c_int(), ctypes.c_int()
        library.cuDeviceGet(ctypes.byref(card), index)
        library.cuDeviceGetAttribute(ctypes.byref(value), attribute, card)
        return value.value

    return [tuple(read(index, part) for part in _CAPABILITY_ATTRIBUTES) for index in range(count.value)]


def suitable_extra() -> str:
    """The CUDA extra to install. scripts/environment.sh makes the same choice."""
    if version() == 12 or (version() and any(card < _OLDEST_FOR_CUDA_13 for card in capabilities())):
        return "cuda12"
    return "cuda13"
