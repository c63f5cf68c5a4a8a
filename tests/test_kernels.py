"""What can be checked of the CUDA kernels without a device, and the arithmetic that they share."""

import importlib.util
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gputree_kernels.cpu.sorting import sort_columns
from gputree_kernels.heldout import logarithms
from gputree_kernels.records import ENTROPY, MISSING, SAME, SLOT, SQUARES, TWO_CLASS_ENTROPY
from gputree_kernels.rules.gains import single_bound, single_gain

ROOT = Path(__file__).parent.parent
needs_toolchain = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs a CUDA extra")


@needs_toolchain
def test_every_kernel_compiles_to_ptx_with_integer_atomics_only():
    from numba import cuda, int64

    from gputree_kernels.cuda import partition, passes, rows, search, warp

    assert {module.__name__ for module in (partition, passes, rows, search)} == {
        kernel.py_func.__module__ for kernel in warp.KERNELS
    }
    for kernel in warp.KERNELS:
        signature = (int64,) * kernel.py_func.__code__.co_argcount
        ptx, _ = cuda.compile_ptx(kernel.py_func, signature, cc=(9, 0))
        assert ".target sm_90" in ptx
        assert ".entry" in ptx
        assert not re.search(r"\b(atom|red)\.\S*f(32|64)", ptx)


@needs_toolchain
def test_kernels_under_the_simulator_give_the_cpus_results():
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("", "kernels"))
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "PYTHONPATH": paths}
    script = ROOT / "tests" / "simulated_cuda.py"
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_our_logarithm_is_within_two_units_of_the_last_place():
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [np.exp(rng.uniform(-700, 700, 3000)), rng.uniform(0.5, 2, 3000), [1, 1 + 2**-52]]
    )
    results = np.empty_like(values)
    logarithms(values, results)
    np.testing.assert_array_max_ulp(results, np.array([math.log(value) for value in values]), 2)


@pytest.mark.parametrize(
    ("family", "is_class"), [(SQUARES, False), (SQUARES, True), (ENTROPY, False), (TWO_CLASS_ENTROPY, True)]
)
def test_no_cut_of_a_run_gains_more_than_its_bound(family, is_class):
    rng = np.random.default_rng(family)
    for _ in range(150):
        bases = rng.integers(1, 50, 30) * 2**20
        if is_class:
            amounts = bases * (rng.random(30) < rng.random())
        else:
            amounts = rng.integers(-99 if family == SQUARES else 0, 99, 30) * (rng.random(30) < 0.7) * 2**20
        lows, sums = np.cumsum(bases).tolist(), np.cumsum(amounts).tolist()
        first = int(rng.integers(0, 22))
        run = range(first, first + int(rng.integers(1, 8)))
        inside = [sums[cut] for cut in run]
        bound = single_bound(
            family, is_class, min(inside), max(inside), sums[-1], lows[first], lows[run[-1]], lows[-1]
        )
        gains = [single_gain(family, sums[cut], sums[-1], lows[cut], lows[-1], 0.0)[0] for cut in run]
        assert max(gains) <= bound * (1 + 1e-10) + 1e-4


def test_sorting_separates_values_that_share_their_leading_bits():
    rng = np.random.default_rng(1)
    close = 1 + rng.integers(0, 300, 1000) * 2.0**-52
    special = rng.choice([np.nan, -np.nan, 0.0, -0.0, np.inf, -np.inf, 5e-324, -5e-324], 1000)
    x = np.array([close, -close, special, rng.normal(size=1000)])
    order, (n_gaps, n_values) = np.empty(x.shape, np.int32), np.empty((2, len(x)), np.int64)
    sort_columns(x, order, n_gaps, n_values)
    values = np.take_along_axis(x, order & SLOT, axis=1)
    np.testing.assert_array_equal(values, np.sort(x, axis=1))
    np.testing.assert_array_equal(order & MISSING != 0, np.isnan(values))
    np.testing.assert_array_equal(
        order[:, 1:] & SAME != 0, (values[:, 1:] == values[:, :-1]) | np.isnan(values[:, :-1])
    )
    assert n_gaps.tolist() == np.isnan(x).sum(axis=1).tolist()
    assert n_values.tolist() == [len(np.unique(column[~np.isnan(column)])) for column in x]
