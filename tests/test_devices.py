"""Choosing a device, leaving one that fails, and what a call takes of a GPU's memory."""

import gc
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputree
from compare import assert_same_tree
from gputree.engine import devices, driver
from tables import load, random_table


@pytest.fixture
def eager(monkeypatch):
    """A driver is present, and every job is large enough for a GPU."""
    monkeypatch.setattr(driver, "version", lambda: 12)
    monkeypatch.setattr(devices, "_passed_over", set())
    monkeypatch.setattr(devices, "_VISITS_PER_THREAD", 0)
    monkeypatch.setattr(devices, "_VISITS_PER_DEPTH_AND_THREAD", 0)


@pytest.fixture
def toolchain(eager, monkeypatch):
    """The first kernel fails, while there is a `failure`."""

    class Toolchain:
        failure = RuntimeError("ptxas is missing")

        def probe(self, index):
            if self.failure:
                raise self.failure

    monkeypatch.setattr(devices, "_cuda", Toolchain)
    monkeypatch.setattr(devices, "_working", set())
    return Toolchain


def test_auto_says_once_why_it_passed_over_a_gpu(toolchain):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = [gputree.rpart("Kyphosis ~ .", load("kyphosis")) for _ in range(2)]
    assert [fit.device for fit in fits] == ["cpu", "cpu"]
    assert ["ptxas" in str(warning.message) for warning in caught] == [True]


def test_cuda_fails_with_the_remedy(toolchain, monkeypatch):
    with pytest.raises(gputree.DeviceError, match=r'ptxas.*pip install "\.\[cuda12\]"'):
        gputree.rpart("Kyphosis ~ .", load("kyphosis"), device="cuda")
    assert "not available" in devices.describe_devices()[1]
    monkeypatch.setattr(devices, "_cuda", lambda: __import__("a_missing_cupy"))
    with pytest.raises(gputree.DeviceError, match=r"CuPy and numba-cuda are needed.*pip install"):
        gputree.rpart("Kyphosis ~ .", load("kyphosis"), device="cuda")
    monkeypatch.setattr(driver, "version", lambda: 11)
    assert "only CUDA 11" in devices.gpu_problem(0)


def test_auto_is_silent_without_a_driver(toolchain, monkeypatch):
    monkeypatch.setattr(driver, "version", lambda: 0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert gputree.rpart("Kyphosis ~ .", load("kyphosis")).device == "cpu"


def test_a_gpu_that_was_full_is_tried_again(toolchain):
    toolchain.failure = RuntimeError("cudaErrorMemoryAllocation: out of memory")
    assert "memory is full" in devices.gpu_problem(0)
    toolchain.failure = None
    assert devices.gpu_problem(0) is None


FORMULA, TABLE = random_table(0, 300, "class", n_factors=0)
SHALLOW = {"maxdepth": 3, "cp": 0}
ROUNDS = {"mfinal": 3, "maxdepth": 2}
JOBS = {
    "tree": lambda **where: gputree.rpart(FORMULA, TABLE, xval=3, **SHALLOW, **where).cptable,
    "batch": lambda **where: gputree.rpart_batch(FORMULA, TABLE, [SHALLOW, {}], xval=2, **where)[1].cptable,
    "grid": lambda **where: gputree.grid_search(FORMULA, TABLE, {"maxdepth": [1, 3]}, xval=3, **where).scores,
    "bagging": lambda **where: gputree.bagging(FORMULA, TABLE, mfinal=3, **SHALLOW, **where).importance,
    "boosting": lambda **where: gputree.boosting(FORMULA, TABLE, **ROUNDS, **where).weights,
    "stopping": lambda **where: (
        gputree.boosting(FORMULA, TABLE, validation=TABLE[:99], **ROUNDS, **where).validation_error
    ),
    "folds": lambda **where: gputree.boosting_cv(FORMULA, TABLE, xval=2, **ROUNDS, **where).errorevol,
    "sizes": lambda **where: (
        gputree.grid_search(FORMULA, TABLE, {"mfinal": [1, 2]}, model="bagging", xval=2, **where).scores
    ),
    "prediction": lambda device="auto", **where: gputree.bagging(
        FORMULA, TABLE, mfinal=3, device="cpu"
    ).predict(TABLE, "prob", device=device, **where),
}


@pytest.fixture
def pool():
    """CuPy's pool, holding nothing of earlier tests. Memory must come back without the garbage collector."""
    import cupy

    gc.collect()
    gc.disable()
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(size=0)
    gc.enable()


@contextmanager
def failing_allocation(monkeypatch, number):
    """The allocation of that number fails, as when another program takes the card. Gives those made."""
    import cupy

    from gputree_kernels.cuda.backend import CudaBackend

    made, empty = [], CudaBackend.empty

    def allocate(self, length, dtype):
        made.append(length)
        if len(made) > number:
            raise cupy.cuda.memory.OutOfMemoryError(length, 0)
        return empty(self, length, dtype)

    with monkeypatch.context() as patch:
        patch.setattr(CudaBackend, "empty", allocate)
        yield made


@pytest.mark.gpu
@pytest.mark.parametrize("job", JOBS)
def test_auto_finishes_on_the_cpu_wherever_memory_runs_out(eager, pool, monkeypatch, job):
    expected = JOBS[job](device="cpu")
    JOBS[job](device="cuda")  # the compiler's own garbage holds the frames of the call that starts it
    gc.collect()
    pool.free_all_blocks()
    before = pool.total_bytes()
    with failing_allocation(monkeypatch, np.inf) as made:
        assert_array_equal(JOBS[job](threads=1), expected)
    assert pool.total_bytes() == before
    for number in np.linspace(0, len(made) - 1, 6).astype(int):
        with failing_allocation(monkeypatch, number), pytest.warns(gputree.GputreeWarning, match="the CPU"):
            assert_array_equal(JOBS[job](threads=1), expected)
        assert pool.total_bytes() == before


@pytest.mark.gpu
@pytest.mark.parametrize("job", JOBS)
def test_a_card_that_is_too_small_is_left_by_auto_and_refused_by_cuda(eager, pool, job):
    pool.set_limit(size=pool.used_bytes() + 2048)
    with pytest.warns(gputree.GputreeWarning, match="using the CPU"):
        assert_array_equal(JOBS[job](), JOBS[job](device="cpu"))
    with pytest.raises(gputree.MemoryBudgetError, match="cuda"):
        JOBS[job](device="cuda")


@pytest.mark.gpu
def test_trees_that_the_gpu_finished_are_kept(eager, monkeypatch):
    from gputree_kernels.cpu.backend import CpuWorkspace
    from gputree_kernels.cuda.backend import CudaBackend, CudaWorkspace

    options = {"xval": 4, "threads": 1, **SHALLOW}
    expected = gputree.rpart(FORMULA, TABLE, device="cpu", **options)
    grown, grow, grow_parts = [], CpuWorkspace.grow, CudaBackend.grow

    def fail_third(self, trees, *rest):
        if len(grown) == 2 and isinstance(self, CudaWorkspace):
            raise type("CUDARuntimeError", (RuntimeError,), {"__module__": "cupy_backends"})("timed out")
        grown.append(len(trees))
        return grow(self, trees, *rest)

    monkeypatch.setattr(CudaBackend, "grow", lambda *given: grow_parts(*given[:4], 1, given[5]))
    for workspace in CpuWorkspace, CudaWorkspace:
        monkeypatch.setattr(workspace, "grow", fail_third)
    with pytest.warns(gputree.GputreeWarning, match="timed out"):
        fit = gputree.rpart(FORMULA, TABLE, **options)
    assert_same_tree(fit, expected)
    assert (fit.device, sum(grown)) == ("cpu", 5)


@pytest.mark.gpu
@pytest.mark.parametrize("memory", [None, 2**40])
def test_a_batch_grows_in_parts_within_the_pool_limit(pool, memory):
    formula, table = random_table(1, 2000, "anova", n_factors=0, n_booleans=0)
    pool.set_limit(size=pool.used_bytes() + 2**20)
    fit = gputree.rpart(formula, table, device="cuda", memory=memory, maxdepth=2, xval=20)
    assert_same_tree(fit, gputree.rpart(formula, table, device="cpu", maxdepth=2, xval=20))


@pytest.mark.gpu
def test_a_table_sorted_a_few_columns_at_a_time_gives_the_same_tree(monkeypatch):
    from gputree_kernels.cuda import backend

    monkeypatch.setattr(backend, "_LEAST_PER_SORT", 700)
    assert_array_equal(JOBS["tree"](device="cuda"), JOBS["tree"](device="cpu"))


@pytest.mark.gpu
def test_a_prediction_is_cut_into_short_launches(monkeypatch):
    from gputree_kernels.cuda import backend

    model = gputree.bagging(*random_table(2, 100, "anova"), mfinal=5, device="cpu")
    sizes, launch = [], backend.CudaBackend.launch

    def recording(self, kernel, n_warps, address, first_row, stop_row, first_tree, stop_tree):
        sizes.append((stop_row - first_row) * (stop_tree - first_tree))
        launch(self, kernel, n_warps, address, first_row, stop_row, first_tree, stop_tree)

    monkeypatch.setattr(backend.CudaBackend, "launch", recording)
    monkeypatch.setattr(backend, "_TREES_PER_LAUNCH", 2)
    monkeypatch.setattr(backend, "_DESCENTS_PER_LAUNCH", 70)
    assert_array_equal(model.predict(device="cuda"), model.predict(device="cpu"))
    assert (max(sizes), sum(sizes)) == (70, 500)
