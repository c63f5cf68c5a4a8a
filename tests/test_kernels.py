"""What can be checked of the CUDA kernels without a device, and the arithmetic that they share."""

import importlib.util
import math
import re

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from gputree_kernels.cpu.sorting import sort_columns
from gputree_kernels.records import ENTROPY, MISSING, SAME, SLOT, SQUARES, TWO_CLASS_ENTROPY
from gputree_kernels.repeatable import logarithms
from gputree_kernels.rules.gains import MARGIN, single_bound, single_gain
from processes import ROOT, run_python

needs_toolchain = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs a CUDA extra")


def run_script(name, **variables):
    return run_python(name, **variables).stdout.split()


@needs_toolchain
def test_every_kernel_compiles_to_ptx():
    sources = [path.read_text() for path in (ROOT / "kernels" / "gputree_kernels" / "cuda").glob("*.py")]
    declared = re.findall(r"^@kernel\ndef (\w+)", "\n".join(sources), re.MULTILINE)
    compiled = run_script("compiled_cuda.py")
    assert {*declared, "search_tiles_5", "for_rows_scale_weights"} <= set(compiled)


@needs_toolchain
def test_kernels_under_the_simulator_give_the_cpus_results():
    assert run_script("simulated_cuda.py", NUMBA_ENABLE_CUDASIM="1") == ["equal"]


def test_our_logarithm_is_within_two_units_of_the_last_place():
    rng = np.random.default_rng(0)
    values = np.concatenate(
        [np.exp(rng.uniform(-700, 700, 3000)), rng.uniform(0.5, 2, 3000), [1, 1 + 2**-52]]
    )
    results = np.empty_like(values)
    logarithms(values, results)
    np.testing.assert_array_max_ulp(results, np.array([math.log(value) for value in values]), 2)


@pytest.mark.parametrize("family", [SQUARES, ENTROPY, TWO_CLASS_ENTROPY])
def test_a_bound_is_never_under_the_gain_and_is_close_for_small_gains(family):
    rng = np.random.default_rng(family)
    for _ in range(500):
        low, high = (int(size) for size in 10 ** rng.uniform(2, 17, 2))
        share, spread = rng.uniform(0.05, 0.45), rng.choice([1, 0.05])
        amount, rest = (
            int(size * share * (1 + spread * rng.choice([-1, rng.uniform(-1, 1)]))) for size in (low, high)
        )
        if amount + rest:
            bound = np.divide(*single_bound(family, *map(float, (amount, rest, low, high))))
            gain, _ = single_gain(family, amount, amount + rest, low, low + high, 0.0)
            assert gain * MARGIN <= bound
            assert spread == 1 or bound <= gain * 1.01 + 1e-14 * (low + high)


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


@pytest.mark.parametrize("feature", ["", "avx2", "avx512dq"])
def test_vector_operations_for_each_kind_of_processor(feature, tmp_path):
    if feature and not get_host_cpu_features().get(feature):
        pytest.skip(f"this processor lacks {feature}")
    features = {"": "", "avx2": "+avx2", "avx512dq": "+avx2,+avx512f,+avx512dq"}[feature]
    variables = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": features,
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    assert run_script("vector_operations.py", **variables) == ["right"]
