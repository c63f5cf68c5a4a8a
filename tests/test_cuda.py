"""The CUDA back end gives the CPU's trees, to the last bit."""

import numpy as np
import pandas as pd
import pytest

import gputree
from compare import assert_same_tree
from tables import random_options, random_table, random_weights

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")]

METHODS = ["anova", "class", "poisson", "exp"]


@pytest.fixture
def backend():
    from gputree_kernels.cuda.backend import CudaBackend

    return CudaBackend


def assert_devices_agree(formula, table, **options):
    on_gpu = gputree.rpart(formula, table, device="cuda", **options)
    assert on_gpu.device == "cuda"
    assert_same_tree(on_gpu, gputree.rpart(formula, table, device="cpu", **options))
    return on_gpu


@pytest.mark.parametrize("seed", range(32))
def test_random_tables_and_options(backend, monkeypatch, seed):
    monkeypatch.setattr(backend, "tile_size", [32, 64, 96][seed % 3])
    monkeypatch.setattr(backend, "small_size", [0, 9, 20, 70, 300][seed // 2 % 5])
    method, n_classes = METHODS[seed % 4], 2 + seed // 4 % 3
    n_rows = [31, 32, 33, 63, 65, 127, 129, 257, 300][seed % 9]
    formula, table = random_table(
        seed, n_rows, method, n_classes=n_classes, gaps=[0.1, 0, 0.4][seed // 3 % 3]
    )
    kind = [None, "integer", "fractional", "zeros", None][seed % 5]
    weights = kind and random_weights(seed, n_rows, kind)
    assert_devices_agree(
        formula, table, weights=weights, xval=3, **random_options(seed, method, n_classes=n_classes)
    )


@pytest.mark.parametrize(
    ("method", "n_rows"), [("anova", 1023), ("class", 1024), ("poisson", 1025), ("class", 4200)]
)
def test_sizes_around_a_whole_tile(method, n_rows):
    fit = assert_devices_agree(*random_table(n_rows, n_rows, method), xval=2, cp=0, maxdepth=4)
    assert len(fit.frame) > 7


@pytest.mark.parametrize("seed", range(9))
def test_segments_long_enough_to_skip_stretches_and_tiles(seed, small_tiles):
    method = ["anova", "class", "poisson"][seed % 3]
    formula, table = random_table(seed, 6000, method, n_classes=2 + seed // 4, n_factors=0, n_booleans=0)
    options = {"weights": random_weights(seed, 6000, "zeros") if seed > 2 else None, "maxcompete": seed % 2}
    if seed in (1, 7):
        options["split"] = "information"
    assert len(assert_devices_agree(formula, table, xval=0, cp=0, maxdepth=3, **options).frame) > 3


def test_gains_that_are_only_rounding_are_ranked_alike(small_tiles):
    formula, table = random_table(0, 130, "class", n_classes=2)
    assert_devices_agree(
        formula, table, split="information", loss=[[0, 1e29], [1e-6, 0]], minsplit=2, cp=-1, maxcompete=0
    )


def test_more_tiles_than_lanes_with_long_stretches_that_go_one_way(small_tiles):
    rng = np.random.default_rng(0)
    x = np.arange(2500)
    table = pd.DataFrame({"x": x, "coarse": x // 900, "rare": rng.random(2500) < 0.01, "steps": x // 7})
    table["y"] = 9.0 * table.rare + 3 * (x > 1200) + (x // 900 == 1) + rng.normal(size=2500) / 9
    assert len(assert_devices_agree("y ~ .", table, xval=0, cp=0, maxdepth=4).frame) > 15


@pytest.mark.parametrize("split", ["gini", "information"])
@pytest.mark.parametrize("max_exact_levels", [4, 12])
def test_many_levels_and_more_classes_than_lanes(split, max_exact_levels):
    rng = np.random.default_rng(1)
    codes = rng.integers(0, 10, 300)
    labels = (3 * codes + rng.integers(0, 9, 300)).astype(str)
    table = pd.DataFrame({"g": pd.Categorical(codes), "x": rng.normal(size=300).round(1), "y": labels})
    fit = assert_devices_agree(
        "y ~ .", table, xval=2, maxdepth=2, split=split, max_exact_levels=max_exact_levels
    )
    assert len(fit.classes) > 32
    assert fit.splits["exact"].all() == (max_exact_levels == 12)


def test_a_long_search_of_subsets_is_cut_into_launches(backend, monkeypatch):
    monkeypatch.setattr("gputree_kernels.cuda.growth._SUBSETS_PER_LAUNCH", 64)
    launched = record_launches(backend, monkeypatch)
    formula, table = random_table(1, 400, "class", n_classes=4, n_factors=1, n_numeric=1)
    table["f0"] = pd.Categorical(np.random.default_rng(0).integers(0, 12, 400))
    fit = assert_devices_agree(formula, table, xval=0, maxdepth=1, maxsurrogate=0)
    assert "f0" in set(fit.splits["var"])
    assert launched.count("search_factors") == 8


def test_more_variables_than_lanes_and_extreme_values():
    rng = np.random.default_rng(2)
    x = rng.choice([-np.inf, -1e308, -0.0, 0.0, 5e-324, 1, 1 + 2**-52, 1e308, np.inf, np.nan], size=(90, 70))
    assert_devices_agree(x, rng.normal(size=90) * 10.0 ** rng.integers(-8, 8, 90), xval=2, cp=0, maxdepth=3)


def test_a_small_budget_runs_in_parts(backend, monkeypatch):
    formula, table = random_table(3, 200, "class")
    with pytest.raises(gputree.MemoryBudgetError, match="needs") as refusal:
        gputree.rpart(formula, table, device="cuda", memory=1000, xval=4)
    needed = int(str(refusal.value).split("needs ")[1].split()[0].replace(",", ""))
    launched = record_launches(backend, monkeypatch)
    assert_devices_agree(formula, table, memory=needed, xval=4)
    assert launched.count("plant_stems") == 5


def record_launches(backend, monkeypatch):
    launched, launch = [], backend.launch

    def recording(self, kernel, *arguments, **options):
        launched.append(kernel.py_func.__name__)
        launch(self, kernel, *arguments, **options)

    monkeypatch.setattr(backend, "launch", recording)
    return launched


def test_launches_do_not_grow_with_folds_or_variables(backend, monkeypatch, small_tiles):
    launched, counts = record_launches(backend, monkeypatch), set()
    for n_numeric, xval in [(3, 2), (3, 12), (20, 2)]:
        launched.clear()
        formula, table = random_table(4, 150, "anova", n_numeric=n_numeric)
        gputree.rpart(formula, table, device="cuda", xval=xval, cp=0, maxdepth=3)
        counts.add(launched.index("descend_rows"))
    assert counts == {1 + 4 + 3 * 20}  # sorting, planting, and three depths with factors and surrogates


def test_a_tree_of_bounded_depth_is_read_back_once(backend, monkeypatch):
    downloads, download = [], backend.download
    monkeypatch.setattr(backend, "download", lambda *arguments: downloads.append(1) or download(*arguments))
    formula, table = random_table(4, 600, "class")
    counts = []
    for mfinal in 2, 5:
        downloads.clear()
        gputree.boosting(formula, table, device="cuda", mfinal=mfinal, maxdepth=4)
        counts.append(len(downloads))
    assert counts[1] - counts[0] == 3 * 2  # a round's trees, and their errors


def test_a_gpu_that_does_not_exist_is_named():
    with pytest.raises(gputree.DeviceError, match=r"cuda:99.*numbered from 0"):
        gputree.rpart(*random_table(0, 30, "anova"), device="cuda:99")
