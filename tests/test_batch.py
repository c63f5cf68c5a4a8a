"""Each tree of `rpart_batch` is what `rpart` gives for its options."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

from compare import assert_same_tree
from gputree import GputreeWarning, rpart, rpart_batch
from tables import METHODS, random_folds, random_options, random_table, random_weights

pytestmark = pytest.mark.filterwarnings("ignore::gputree.GputreeWarning")


def random_entry(seed, method, n_rows):
    rng, entry = np.random.default_rng(seed), random_options(seed, method)
    extras = {
        "weights": random_weights(seed, n_rows, ["integer", "fractional", "zeros"][seed % 3]),
        "subset": rng.random(n_rows) < 0.7,
        "xval": [0, 3, random_folds(seed, n_rows)][seed % 3],
        "seed": seed,
    }
    del entry["method"]
    return entry | {name: value for name, value in extras.items() if rng.random() < 0.5}


def check_batch(formula, table, entries, resources=None, **shared):
    trees = rpart_batch(formula, table, entries, **shared, **resources or {})
    for tree, entry in zip(trees, entries, strict=True):
        assert_same_tree(tree, rpart(formula, table, **shared | entry))


@pytest.mark.parametrize("method", METHODS)
def test_each_tree_equals_rpart(method):
    formula, table = random_table(1, 160, method)
    check_batch(formula, table, [random_entry(seed, method, 160) for seed in range(16)], method=method)


def test_on_each_device(device):
    formula, table = random_table(2, 60, "class", n_numeric=2, n_factors=1, n_booleans=0)
    entries = [
        {"split": "information"},
        {"weights": random_weights(0, 60, "zeros")},
        {"subset": table.index < 45},
    ]
    check_batch(formula, table, entries, {"device": device}, xval=0, maxdepth=2)


@pytest.mark.parametrize("resources", [{"threads": 1}, {"threads": 3}, {"memory": 1e6}])
def test_resources_change_nothing(resources):
    formula, table = random_table(3, 300, "anova")
    check_batch(formula, table, [random_entry(seed, "anova", 300) for seed in range(6)], resources)


def test_entries_override_keywords_and_may_name_columns():
    formula, table = random_table(4, 120, "anova")
    table = table.assign(
        w=random_weights(0, 120, "integer"), early=table.index < 90, fold=random_folds(0, 120)
    )
    table.loc[:5, "y"] = np.nan
    entries = [{}, {"cp": 0.1}, {"weights": None}, {"subset": "early"}, {"xval": "fold"}]
    check_batch(formula, table, entries, cp=0.001, weights="w")
    for tree in rpart_batch("y ~ .", table, entries, weights="w"):
        assert not {"w", "early", "fold"} & set(tree.splits["var"])


def test_a_subset_that_lacks_a_class_keeps_its_column():
    table = pd.DataFrame({"x": range(90), "y": np.repeat(["a", "b", "c"], 30)})
    (tree,) = rpart_batch("y ~ x", table, [{"subset": table["y"] != "b"}])
    alone = rpart("y ~ x", table, subset=table["y"] != "b")
    assert tree.predict(table).tolist() == alone.predict(table).tolist()
    assert list(tree.predict(table, type="prob")) == ["a", "b", "c"]


def test_roots_are_reported_once():
    with pytest.warns(GputreeWarning, match="2 of the trees are only a root; for tree 1") as caught:
        rpart_batch(*random_table(0, 80, "anova"), [{}, {"cp": 1}, {"minsplit": 500}])
    assert len(caught) == 1


def test_an_empty_batch():
    assert rpart_batch(*random_table(0, 30, "anova"), []) == []


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"cp": 0.1}, "a list with a dict of options"),
        ([{"cpp": 0.1}], "did you mean 'cp'"),
        ([{}, {"weights": [1, 2]}], "weights has 2 values"),
        ([{"subset": np.zeros(30, bool)}], "subset selects no rows"),
        ([{"subset": np.arange(30) < 9, "weights": 1.0 * (np.arange(30) >= 9)}], "weights are all zero"),
    ],
)
def test_bad_input(entries, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rpart_batch(*random_table(0, 30, "anova"), entries)


def test_a_tree_needs_no_weights_outside_its_subset():
    formula, table = random_table(0, 80, "anova")
    own = {"subset": np.arange(80) < 60, "weights": np.where(np.arange(80) < 60, 2.0, np.nan)}
    (fit,) = rpart_batch(formula, table, [own])
    assert_same_tree(fit, rpart(formula, table, **own))


def test_an_error_names_the_entry():
    formula, table = random_table(0, 80, "anova")
    with pytest.raises(ValueError, match=r"trees\[1\]: maxdepth"):
        rpart_batch(formula, table, [{}, {"maxdepth": 99}])
    with pytest.raises(TypeError, match="trees must be a list"):
        rpart_batch(formula, table, None)


def test_a_table_is_freed_with_its_tree_and_needs_no_garbage_collection():
    table = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60) // 30})
    rpart("y ~ .", table.copy())  # compiling leaves garbage of its own
    alive = weakref.ref(table)
    gc.disable()
    try:
        rpart("y ~ .", table)
        del table
        assert alive() is None
    finally:
        gc.enable()
