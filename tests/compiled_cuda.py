"""Compile every kernel to PTX for an H100, with no device, and print its name."""

import re
import sys
from types import SimpleNamespace
from unittest import mock

from numba import cuda, int64

if __name__ == "__main__":
    sys.modules["cupy"] = mock.Mock()
    import gputree
    from gputree_kernels.compiling import RULES
    from gputree_kernels.cuda import backend, passes, search, warp  # noqa: F401  the back end imports all kernels

    for name in gputree.__all__:  # which imports each learner's passes over rows
        getattr(gputree, name)
    for kind in search.KINDS:
        search.kernels_for(kind)
    for rule in RULES:
        if rule.__code__.co_varnames[:1] == ("address",):
            passes.kernel_for(rule)

    # numba-cuda asks the device for its architecture whenever a kernel calls a device function.
    h100 = SimpleNamespace(compute_capability=(9, 0))
    with mock.patch("numba.cuda.dispatcher.get_current_device", return_value=h100):
        for kernel in warp.KERNELS:
            ptx, _ = cuda.compile_ptx(
                kernel.py_func, (int64,) * kernel.py_func.__code__.co_argcount, cc=(9, 0)
            )
            assert ".target sm_90" in ptx
            assert ".entry" in ptx
            assert not re.search(r"\b(atom|red)\.\S*f(32|64)", ptx), "float atomics would not be repeatable"
            print(kernel.py_func.__name__)
