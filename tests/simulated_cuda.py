"""Run under NUMBA_ENABLE_CUDASIM=1: the real kernels, interpreted, must give the CPU's results.

NumPy stands in for CuPy, so every index is checked against its array. A warp is one lane.
"""

import contextlib
import sys
import types
import warnings
from dataclasses import replace

import numpy as np

cupy = sys.modules["cupy"] = types.ModuleType("cupy")
cupy.zeros, cupy.argsort, cupy.cumsum = np.zeros, np.argsort, np.cumsum
cupy.concatenate = np.concatenate


def main():
    import gputree
    from compare import assert_same_tree
    from engines import assert_same_trees, grow
    from gputree.engine import devices
    from gputree.engine.plans import Draw
    from gputree.ensemble.learners import adaboost_passes
    from gputree_kernels.cpu.backend import CpuBackend
    from gputree_kernels.cuda import backend, partition, passes, rows, search, warp
    from tables import random_table, random_weights
    from test_gradient_trees import random_plan

    launched = set()

    class Simulated(backend.CudaBackend):
        tile_size, small_size, most_threads, least_blocks = 8, 7, 1, 1
        empty, write, download = CpuBackend.empty, CpuBackend.write, CpuBackend.download
        free_bytes, release = CpuBackend.free_bytes, CpuBackend.release

        def upload(self, array):
            return array.ravel()  # no copy, as for an array that is on the device already

        def as_type(self, raw, dtype):
            return raw.view(dtype)

        def active(self):
            return contextlib.nullcontext()

        def publish(self, block):
            if hasattr(block, "x"):  # compiled code sees every array as flat
                block.x = block.x.ravel()
            return block

        def launch(self, kernel, *arguments, **options):
            launched.add(kernel)
            super().launch(kernel, *arguments, **options)

    def boosted_weights(device):
        formula, table = random_table(5, 20, "class", n_numeric=2, n_factors=0, n_booleans=0)
        return gputree.boosting(formula, table, device=device, mfinal=2, maxdepth=1, minsplit=4).weights

    on_cpu = boosted_weights("cpu")  # while the rules can still be compiled
    design, plan = random_plan(1, 24)
    plans = [plan._replace(control=replace(plan.control, maxdepth=2), draw=Draw(2, 0, True))]
    for module in (adaboost_passes, partition, passes, rows, search):
        for name in vars(module):
            if name.startswith("open_"):
                setattr(module, name, lambda block: block)
    backend.CudaBackend, devices.gpu_problem = Simulated, lambda index: None
    warnings.simplefilter("ignore")  # NumPy's scalars report the wrap-around that running totals rely on

    for seed, method in enumerate(["anova", "class", "poisson", "anova"]):
        formula, table = random_table(seed, 26, method, n_numeric=2, n_factors=1, n_booleans=0)
        weights = random_weights(seed, 26, "zeros") if seed else None
        options = {"weights": weights, "minsplit": 4, "maxdepth": 2, "xval": 2}
        fits = [gputree.rpart(formula, table, device=device, **options) for device in ("cuda", "cpu")]
        assert len(fits[0].frame) > 3
        assert_same_tree(*fits)
    np.testing.assert_array_equal(boosted_weights("cuda"), on_cpu)
    assert_same_trees(grow(design, plans, "cuda"), grow(design, plans))
    assert launched == set(warp.KERNELS), {kernel.fn.__name__ for kernel in set(warp.KERNELS) - launched}
    print("equal")


if __name__ == "__main__":
    main()
