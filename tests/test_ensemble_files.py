"""Saving, loading and pickling ensembles."""

import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

import gputree
from ensembles import SMALL, assert_same_ensemble, noisy
from gputree.tree.files import read_model, write_model
from tables import DATA, METHODS, load, random_table, random_weights


def reloaded(model, folder):
    model.save(folder / "model")
    return gputree.load(folder / "model")


@pytest.mark.parametrize(
    ("fit", "method"), [(gputree.boosting, "class"), *((gputree.bagging, method) for method in METHODS)]
)
def test_a_loaded_ensemble_predicts_and_extends_as_before(fit, method, tmp_path):
    formula, table = random_table(0, 150, method)
    table = table.assign(w=random_weights(0, 150, "zeros"), keep=table.index % 9 > 0)
    options = {"weights": "w", "subset": "keep", "seed": 2**62 + 1, **SMALL}
    model, longer = (fit(formula, table, mfinal=size, **options) for size in (4, 7))
    for copy in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert_same_ensemble(copy, model, table)
        assert_same_ensemble(copy.extend(table, 7), longer, table)
        if fit is gputree.bagging:
            assert copy.oob_error == model.oob_error
            np.testing.assert_array_equal(copy.samples, model.samples)
        with pytest.raises(ValueError, match="does not keep its training rows"):
            copy.predict()


def test_weights_given_as_an_array_must_be_given_again(tmp_path):
    table, weights = noisy(), random_weights(0, 300, "integer")
    model = gputree.boosting("y ~ .", table, mfinal=3, weights=weights)
    copy = reloaded(model, tmp_path)
    with pytest.raises(ValueError, match="same weights"):
        copy.extend(table, 5)
    assert_same_ensemble(copy.extend(table, 5, weights=weights), model.extend(table, 5), table)


def test_given_samples_and_pruning_survive(tmp_path):
    train, test = noisy()[:200], noisy()[200:]
    model = gputree.bagging("y ~ .", train, samples=[range(k, 200, 2 + k % 3) for k in range(9)])
    pruned = reloaded(model, tmp_path).prune_by_margin(train, test)
    copy = reloaded(pruned, tmp_path)
    pd.testing.assert_frame_equal(copy.pruning, model.prune_by_margin(train, test).pruning)
    assert list(copy.samples[0]) == list(model.samples[copy.pruning.tree[1]])


@pytest.mark.parametrize("fit", [gputree.boosting, gputree.bagging])
def test_size_does_not_grow_with_the_rows(fit, tmp_path):
    model = fit("y ~ .", noisy(20_000), mfinal=3, maxdepth=1)
    model.save(tmp_path / "model")
    assert max(len(pickle.dumps(model)), (tmp_path / "model").stat().st_size) < 15_000


def test_version_1_files_still_load_and_extend():
    iris, cars = load("iris"), load("car.test.frame")
    boosted = gputree.load(DATA / "models" / "boosting-v1.gputree")
    assert boosted.weights == pytest.approx([1.3862944, 2.3025851, 2.6119063, 2.0491362])
    assert boosted.evaluate(iris).error == pytest.approx(7 / 150)
    assert list(boosted.extend(iris, 6).weights[:4]) == list(boosted.weights)
    bagged = gputree.load(DATA / "models" / "bagging-v1.gputree")
    assert list(bagged.predict(cars[:2])) == pytest.approx([30.457589, 32.060714])
    assert list(bagged.samples[3][:5]) == [34, 11, 34, 32, 26]
    assert bagged.extend(cars, 4).oob_error == pytest.approx(bagged.oob_error)


@pytest.mark.parametrize(
    ("header", "arrays"),
    [
        ({"name": "stacking"}, {}),
        ({"learner": {"seed": -1}}, {}),
        ({"learner": {"seed": 0, "boos": True}}, {}),
        ({"learner": {"seed": 0, "cp": 0.5}}, {}),
        ({"learner": {}}, {}),
        ({}, {"learner/pool_size": np.array([0])}),
        ({}, {"base": np.array([0, np.inf])}),
        ({}, {"scale": np.full(3, 2.0)}),
        ({"columns": {"weights": 3}}, {}),
        ({}, {"scale": np.ones(2)}),
        ({}, {"scale": np.array([1, np.nan, 1])}),
        ({}, {"scale": np.ones(3, np.int64)}),
        ({}, {"counts": np.ones(1)}),
        ({}, {"validation": np.zeros(3)}),
        ({}, {"learner/pruning": np.zeros((2, 3))}),
        ({}, {"learner/pruning": np.zeros(3)}),
        ({}, {"learner/sample_rows": np.arange(3)}),
        ({}, {"learner/sample_rows": np.arange(3), "learner/sample_bounds": np.array([0, 3])}),
        ({}, {"learner/sample_rows": np.arange(3), "learner/sample_bounds": np.array([0, 1, 2, 9])}),
    ],
)
def test_a_damaged_file_is_refused(header, arrays, tmp_path):
    path = tmp_path / "model"
    gputree.bagging("y ~ .", noisy(), mfinal=3).save(path)
    saved = read_model(path)
    write_model(path, *saved[:5], saved.header | header, saved.arrays | arrays)
    with pytest.raises(ValueError, match=r"cannot load .*invalid"):
        gputree.load(path)


@pytest.mark.parametrize("name", ["boosting", "bagging"])
def test_a_version_1_file_saves_as_version_2_with_nothing_lost(name, tmp_path):
    old, table = (
        DATA / "models" / f"{name}-v1.gputree",
        load("iris" if name == "boosting" else "car.test.frame"),
    )
    assert_same_ensemble(reloaded(gputree.load(old), tmp_path), gputree.load(old), table)
    before, after = read_model(old), read_model(tmp_path / "model")
    assert (before.version, after.version) == (1, 2)
    assert after.header["learner"].items() <= before.header.items()
    assert ("coeflearn" in after.header["learner"]) == (name == "boosting")


@pytest.mark.parametrize("entry", ["model.json", "sides.npy"])
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(entry, tmp_path):
    gputree.bagging("y ~ .", noisy(), mfinal=3).save(tmp_path / "model")
    padding = b" " * (2**22 if entry == "model.json" else 2**26)
    with (
        zipfile.ZipFile(tmp_path / "model") as source,
        zipfile.ZipFile(tmp_path / "padded", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as padded,
    ):
        for name in source.namelist():
            padded.writestr(name, source.read(name) + padding * (name == entry))
    with pytest.raises(ValueError, match="would unpack to"):
        gputree.load(tmp_path / "padded")


@pytest.mark.parametrize(
    "name",
    ["stopped-v1", "pruned-v1", "stopped-v2", "pruned-v2", "rates-v2", "tree-v2", "forest-v2", "gradient-v2"],
)
def test_kept_files_predict_and_report_what_they_did_when_saved(name):
    model, rows = gputree.load(DATA / "models" / f"{name}.gputree"), load("iris")[::7]
    expected = json.loads((DATA / "models" / f"{name}.json").read_text())
    kinds = {"tree-v2": "prob", "forest-v2": "prob", "gradient-v2": "link"}
    kind = kinds.get(name, "votes") if model.classes else None
    assert model.predict(rows, kind).to_numpy().tolist() == expected.pop("predicted")
    for member, value in expected.items():
        assert np.asarray(getattr(model, member)).tolist() == value, member
