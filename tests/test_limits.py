"""Input past a limit is refused quickly, and large input within the limits fits in bounded time and memory.

The limits on formulas, grids, model files and plots are tested with those subjects.
"""

import itertools
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gputree
from gputree import GputreeWarning, limits, rpart
from tables import load

SMALL = pd.DataFrame({"x": range(40), "y": ["a"] * 20 + ["b"] * 20})


@pytest.fixture(scope="module", autouse=True)
def compiled():
    rpart("y ~ x", SMALL, device="cpu")
    rpart("x ~ y", SMALL, device="cpu")


@contextmanager
def within(seconds, megabytes):
    """Processor time, which other work on the machine does not lengthen, and the peak of new memory.

    Fit on one thread: one that waits for another spins, and does take longer on a busy machine.
    """
    start = time.process_time()
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 2**20
    finally:
        tracemalloc.stop()
    assert time.process_time() - start < seconds


def test_every_limit_is_in_the_manual():
    page = (Path(__file__).parents[1] / "docs" / "limits.md").read_text()
    shown = {"MAX_MODEL_BYTES": f"{limits.MAX_MODEL_BYTES >> 30} GiB"}
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert f"| {shown.get(name, f'{value:,}')} |" in page, name


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((limits.MAX_ROWS + 1, 1), "1,000,000,001 rows; the limit is 1,000,000,000"),
        ((2, limits.MAX_COLUMNS + 1), "100,001 columns; the limit is 100,000"),
    ],
)
def test_too_large_a_table(shape, message):
    with within(1, 5), pytest.raises(ValueError, match=message):
        rpart(np.broadcast_to(0.0, shape), np.broadcast_to(0.0, shape[0]))


def test_too_many_terms(monkeypatch):
    monkeypatch.setattr("gputree.data.predictors.MAX_COLUMNS", 2)
    with pytest.raises(ValueError, match="3 predictors; the limit is 2"):
        rpart("y ~ x + log(x) + sqrt(x)", SMALL)


@pytest.mark.parametrize("term", ["g", "declared", "factor(y)"])
def test_too_many_levels(term):
    y = np.arange(limits.MAX_LEVELS + 1)
    table = pd.DataFrame({"g": y.astype(str), "declared": pd.Categorical(y), "y": y, "z": y % 2})
    with within(5, 100), pytest.raises(ValueError, match="100,001 distinct values, and the limit is 100,000"):
        rpart(f"z ~ {term}", table)


@pytest.mark.parametrize("fit", [rpart, gputree.boosting, gputree.bagging, gputree.autoprune])
def test_a_numeric_response_as_thousands_of_classes(fit):
    x = np.random.default_rng(0).normal(size=(50_000, 2))
    with within(2, 50), pytest.raises(ValueError, match=r"50,000 distinct .* limit is 1,000 classes"):
        fit(x, x[:, 0], method="class")


def test_too_many_trees():
    n_trees, model = limits.MAX_TREES + 1, gputree.bagging("y ~ x", SMALL, mfinal=1)
    for call in (
        lambda: gputree.boosting("y ~ x", SMALL, mfinal=n_trees),
        lambda: gputree.bagging_cv("y ~ x", SMALL, mfinal=n_trees),
        lambda: gputree.bagging("y ~ x", SMALL, samples=[[0]] * n_trees),
        lambda: gputree.grid_search("y ~ x", SMALL, {"mfinal": [1, n_trees]}, model="bagging"),
        lambda: model.extend(SMALL, n_trees),
    ):
        with within(1, 20), pytest.raises(ValueError, match=r"(mfinal|samples) .*1,000,000"):
            call()


@pytest.mark.parametrize("option", ["maxdepth", "max_exact_levels"])
def test_options_that_end_at_thirty(option):
    with pytest.raises(ValueError, match=f"{option} must be .* to 30, not 31"):
        rpart("y ~ x", SMALL, **{option: 31})


def test_magnitudes():
    x, y = SMALL[["x"]], np.repeat([-1, 1], 20) * limits.MAX_MAGNITUDE
    fit = rpart(x, y, weights=np.abs(y))
    assert fit.predict().tolist() == pytest.approx(y)
    assert np.isfinite(fit.cptable).all(axis=None)
    for response, weights in ((2 * y, None), (y, 2 * np.abs(y))):
        with pytest.raises(ValueError, match=r"1e\+90.*row 0"):
            rpart(x, response, weights=weights)


def test_a_thousand_classes_on_fifty_thousand_rows():
    x = np.random.default_rng(0).permutation(50_000)
    with within(20, 200):
        fit = rpart(x[:, None], x // 50, method="class", cp=0, maxdepth=4, xval=2, device="cpu", threads=1)
    assert (len(fit.classes), fit.cptable["nsplit"].iloc[-1] >= 4) == (limits.MAX_CLASSES, True)


@pytest.mark.filterwarnings("ignore:some splits on 'g' come from a heuristic")
@pytest.mark.parametrize("labels", [[0.0, 1.0], ["a", "b", "c"]])
def test_a_hundred_thousand_levels(labels):
    codes = np.tile(np.arange(limits.MAX_LEVELS), 2)
    table = pd.DataFrame(
        {"g": np.char.add("L", codes.astype(str)), "y": np.take(labels, codes % len(labels))}
    )
    with within(20, 300):
        fit = rpart("y ~ g", table, xval=0, device="cpu", threads=1)
    assert fit.cptable["rel_error"].iloc[-1] == 0


def test_the_car_reliability_tree_that_r_does_not_finish():
    table = load("car90")
    with within(20, 100):
        fit = rpart("Reliability ~ .", table, device="cpu", threads=1)
    assert fit.splits["exact"].all()
    assert fit.frame.loc[1, "n"] == table["Reliability"].count()
    assert fit.cptable["rel_error"].iloc[-1] < 0.5


def test_the_heuristic_comes_close_to_the_best_of_all_subsets():
    ratios = []
    for seed, n_classes, split in itertools.product(range(10), (3, 6), ("gini", "information")):
        rng = np.random.default_rng(seed)
        counts = rng.multinomial(rng.integers(10, 80, 12), rng.dirichlet(np.ones(n_classes), 12))
        level, label = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), n_classes)
        table = pd.DataFrame({"g": pd.Categorical(level), "y": pd.Categorical(label)})
        options = {"split": split, "maxdepth": 1, "cp": -1, "xval": 3}
        best = rpart("y ~ g", table, **options).splits.iloc[0]
        with pytest.warns(GputreeWarning, match="'g' come from a heuristic") as caught:
            found = rpart("y ~ g", table, max_exact_levels=4, **options).splits.iloc[0]
        assert (len(caught), best["exact"], found["exact"]) == (1, True, False)
        ratios.append(found["improve"] / best["improve"])
    assert 0.9 < min(ratios) <= max(ratios) < 1 + 1e-9
    assert np.isclose(ratios, 1).mean() >= 0.9
