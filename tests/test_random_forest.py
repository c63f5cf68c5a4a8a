"""Random forests: their likeness to bagging, their repeatability, and what they keep."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from ensembles import noisy
from tables import METHODS, random_table


def predictions(model, table):
    return model.predict(table, "prob" if model.classes else None)


def contents(model, path):
    model.save(path)
    return path.read_bytes()


def with_shops(table, n_shops=60):
    """Adds a factor of many levels, some rare and some missing."""
    codes = (np.random.default_rng(0).random(len(table)) ** 2 * n_shops).astype(int)
    return table.assign(shop=pd.Series([f"s{code}" for code in codes]).mask(codes == 7))


def problem(seed, n_rows=240):
    """A formula, a table and options. From seed 4 on there are weights and a factor of many levels."""
    formula, table = random_table(seed, n_rows, METHODS[seed % 4], gaps=0.1 * (seed % 3 > 0))
    options = {"method": METHODS[seed % 4], "seed": seed}
    if seed < 4:
        return formula, table, options
    weights = np.random.default_rng(seed).integers(0, 4, n_rows) / 3
    return formula + " + shop", with_shops(table).assign(w=weights), options | {"weights": "w"}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("cp", [-1, 0.005])
def test_with_all_variables_it_is_bagging(seed, cp):
    formula, table, options = problem(seed)
    options |= {"mfinal": 4, "cp": cp, "minsplit": 6, "maxsurrogate": seed % 3, "max_exact_levels": 8}
    forest = gputree.random_forest(formula, table, mtry=1.0, max_node_levels=100, **options)
    with pytest.warns(gputree.GputreeWarning) if seed == 5 else np.errstate():
        bagged = gputree.bagging(formula, table, **options)
    assert_array_equal(forest.samples, bagged.samples)
    assert_array_equal(predictions(forest, table), predictions(bagged, table))
    assert_allclose(forest.importance[bagged.importance.index], bagged.importance, rtol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_neither_threads_nor_budget_nor_extending_change_it(seed, tmp_path):
    formula, table, options = problem(seed, 1200)
    path, options = tmp_path / "model", options | {"device": "cpu"}
    expected = contents(gputree.random_forest(formula, table, mfinal=6, threads=1, **options), path)
    tight = gputree.random_forest(formula, table, mfinal=6, threads=3, memory=8e6, **options)
    assert contents(tight, path) == expected
    assert_array_equal(predictions(gputree.load(path), table), predictions(tight, table))
    gputree.random_forest(formula, table, mfinal=2, **options).save(path)
    assert contents(gputree.load(path).extend(table, 6, device="cpu"), path) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("seed", [1, 2, 4, 7])
def test_a_gpu_grows_the_same(seed):
    formula, table, options = problem(seed, 160)
    on_cpu, on_gpu = (
        gputree.random_forest(formula, table, mfinal=3, device=device, **options)
        for device in ("cpu", "cuda")
    )
    assert on_gpu.device.startswith("cuda")
    assert_array_equal(predictions(on_gpu, table), predictions(on_cpu, table))
    assert_array_equal(on_gpu.importance, on_cpu.importance)
    assert on_gpu.oob_error == on_cpu.oob_error


def test_a_cluster_grows_the_same(tmp_path):
    distributed = pytest.importorskip("distributed")
    formula, table, options = problem(5)
    options |= {"mfinal": 9, "device": "cpu"}
    with distributed.Client(n_workers=2, processes=False, dashboard_address=None) as client:
        spread = gputree.random_forest(formula, table, client=client, **options)
    alone = gputree.random_forest(formula, table, **options)
    assert contents(spread, tmp_path / "model") == contents(alone, tmp_path / "model")


@pytest.mark.parametrize("seed", [0, 1, 4, 5, 6])
@pytest.mark.filterwarnings("ignore:column .shop. has levels not seen")
def test_a_grid_predicts_a_fold_as_a_separate_fit_does(seed):
    formula, table, options = problem(seed)
    table.loc[0, "x0"], folds = np.nan, np.arange(len(table)) % 3  # for seed 0, the only missing value
    cells = {"mtry": [1, 0.5], "maxsurrogate": [None, 1], "mfinal": [2, 3]}
    search = gputree.grid_search(formula, table, cells, model="random_forest", xval=folds, **options)
    for cell, own in [(0, {"mtry": 1, "mfinal": 2}), (7, {"mtry": 0.5, "maxsurrogate": 1, "mfinal": 3})]:
        for fold in range(3):
            model = gputree.random_forest(formula, table[folds != fold], **own, **options)
            expected = model.predict(table[folds == fold])
            assert_array_equal(search.predictions(cell).squeeze()[folds == fold], expected)
            if seed < 4:
                error = model.evaluate(table[folds == fold]).error
                assert search.scores.iloc[cell, fold] == pytest.approx(error, rel=1e-12)


def test_class_trees_split_while_impurity_falls_even_if_no_class_changes():
    table = pd.DataFrame({"x": np.repeat([0, 1], 10), "y": list("a" * 10 + "a" * 7 + "b" * 3)})
    model = gputree.random_forest("y ~ x", table, samples=[np.arange(20)])
    assert_allclose(model.predict(table, "prob")["b"], np.repeat([0, 0.3], 10))


def test_the_class_is_the_likeliest_or_that_of_least_loss():
    table = noisy()
    model = gputree.random_forest("y ~ .", table, mfinal=7, minbucket=20)
    assert_array_equal(model.predict(table), model.predict(table, "prob").idxmax(axis=1))
    model = gputree.random_forest("y ~ .", table, mfinal=7, minbucket=20, loss=[[0, 1], [3, 0]])
    assert_array_equal(model.predict(table) == "v", model.predict(table, "prob")["v"] > 0.25)


def test_only_variables_with_missing_values_in_training_get_surrogates():
    table = noisy().assign(twin=lambda rows: rows["a"].mask(rows["c"] > 1))

    def imitated(**options):
        splits = gputree.random_forest("y ~ .", table, mfinal=1, **options).trees[0].splits
        nodes = splits["node"][splits["role"] == "surrogate"]
        return set(splits["var"][(splits["role"] == "primary") & splits["node"].isin(nodes)])

    assert imitated() == {"twin"}
    assert imitated(maxsurrogate=1) == {"a", "b", "c", "twin"}


def test_other_missing_values_go_to_the_heavier_side():
    tree = gputree.random_forest("a ~ b + c", noisy(), mfinal=1).trees[0]
    node, weights = 1, tree.frame["wt"]
    while 2 * node in weights:
        node = 2 * node + (weights[2 * node + 1] > weights[2 * node])
    assert tree.predict(pd.DataFrame({"b": [np.nan], "c": [np.nan]}), "node").item() == node


@pytest.mark.parametrize("grow", [gputree.random_forest, gputree.bagging])
def test_out_of_bag_predictions_come_from_the_trees_that_lack_the_row(grow):
    table = noisy().set_axis(np.arange(300)[::-1])
    for formula in ("a ~ .", "y ~ ."):
        model = grow(formula, table, mfinal=5)
        out = np.array([~np.isin(np.arange(300), sample) for sample in model.samples])
        kind, found = (
            ("prob", model.oob_probabilities["u"]) if model.classes else (None, model.oob_predictions)
        )
        each = np.array([pd.DataFrame(tree.predict(table, kind)).iloc[:, 0] for tree in model.trees])
        assert_allclose(found, np.ma.array(each, mask=~out).mean(axis=0).filled(np.nan))
        known = model.oob_predictions.dropna()
        assert list(known.index) == list(table.index[out.any(axis=0)])
        truth = table[formula[0]][known.index]
        assert model.oob_error == pytest.approx(
            np.mean(known != truth if model.classes else (known - truth) ** 2)
        )
    with pytest.raises(ValueError, match="oob_predictions needs the training rows"):
        _ = pickle.loads(pickle.dumps(model)).oob_predictions


def shop_table(n_rows, n_shops, effect, seed=0):
    shops, rng = np.random.default_rng(9).normal(size=n_shops), np.random.default_rng(seed)
    codes, x = rng.integers(n_shops, size=n_rows), rng.normal(size=n_rows)
    y = x + effect * shops[codes] + rng.normal(size=n_rows)
    return pd.DataFrame({"x": x, "shop": pd.Categorical.from_codes(codes, range(n_shops)), "y": y})


@pytest.mark.parametrize("effect", [0, 1])
def test_a_factor_of_many_levels_is_used_for_what_it_is_worth_and_out_of_bag_error_stays_honest(effect):
    train, test = shop_table(4000, 1000, effect), shop_table(4000, 1000, effect, seed=1)
    model, without = (gputree.random_forest(f, train, mfinal=40, minbucket=20) for f in ("y ~ .", "y ~ x"))
    error = model.evaluate(test).error
    assert error < (0.75 if effect else 1.05) * without.evaluate(test).error
    assert model.oob_error == pytest.approx(error, rel=0.1)


def test_levels_are_ordered_for_many_classes_too():
    train, test = (shop_table(3000, 100, 0, seed) for seed in (0, 1))
    for table in (train, test):
        table["y"] = np.array(list("abc"))[table["shop"].astype(int) % 3]
    assert gputree.random_forest("y ~ .", train, mfinal=10).evaluate(test).error < 0.02


@pytest.mark.parametrize("n_classes", [0, 2, 20])
@pytest.mark.parametrize("hard", [False, True], ids=["plain", "weights, gaps and many levels"])
def test_a_file_takes_half_of_what_scikit_learn_needs_for_as_many_nodes(n_classes, hard, tmp_path):
    table, rng = shop_table(6000, 3000, 1), np.random.default_rng(0)
    table["z"] = rng.normal(size=6000)
    if n_classes:
        table["y"] = pd.qcut(table["y"], n_classes, labels=False).astype(str)
    if hard:
        table[["x", "z"]] = table[["x", "z"]].mask(rng.random((6000, 2)) < 0.1)
    weights = rng.random(6000) if hard else None
    model = gputree.random_forest("y ~ ." if hard else "y ~ x + z", table, mfinal=20, weights=weights)
    their_bytes = (64 + 8 * max(n_classes, 1)) * len(model._state.model.trees.nodes)  # a record and values
    assert len(contents(model, tmp_path / "model")) <= their_bytes / 2
    assert len(model._state.model.trees.sides) <= 2 * 64 * 3000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mtry": 0}, "mtry must be at least 1"),
        ({"mtry": 4}, "only 3 predictors"),
        ({"mtry": 1.5}, "a share of at most 1.0"),
        ({"mtry": "sqrt"}, "mtry must be a number"),
        ({"max_node_levels": 1}, "max_node_levels must be"),
        ({"max_features": 2}, "did you mean 'mtry'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gputree.random_forest("y ~ .", noisy(), **options)
