"""Slim trees do what the full ones that they were copied from do."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gputree
from gputree.engine import forest, slim
from gputree.ensemble.learners import LEARNERS
from gputree.ensemble.learners.bagging import Bagging
from gputree.tree.archive import read_archive, write_archive
from gputree_kernels.records import MAX_DEPTH, SLIM_NODE
from gputree_kernels.slimming import link_nodes
from tables import METHODS, random_table


@dataclass(frozen=True, eq=False, kw_only=True)
class SlimBagging(Bagging):
    name = "slim bagging"
    slim = True


@pytest.fixture(autouse=True)
def known_learner(monkeypatch):
    monkeypatch.setitem(LEARNERS, SlimBagging.name, SlimBagging)


def both_forms(seed):
    """A table, a bagged model of it, and the same with slim trees."""
    formula, table = random_table(seed, 200, METHODS[seed % 4], max_levels=12)
    weights = np.random.default_rng(seed).random(200) if seed > 3 else None
    options = {"cp": -1, "minsplit": 6, "maxcompete": 2, "usesurrogate": seed % 3, "weights": weights}
    full = gputree.bagging(formula, table, mfinal=5, method=METHODS[seed % 4], **options)
    state = full._state
    model = replace(state.model, trees=slim.slimmed(state.model.trees, state.model.criterion))
    return table, full, type(full)(replace(state, model=model, learner=SlimBagging(**vars(state.learner))))


def predictions(model, table, **options):
    return model.predict(table, "prob" if model.classes else None, **options)


@pytest.mark.parametrize("seed", range(8))
def test_they_predict_and_rank_variables_alike_also_after_loading(seed, tmp_path):
    table, full, slimmed = both_forms(seed)
    slimmed.save(tmp_path / "first")
    loaded = gputree.load(tmp_path / "first")
    for model in (slimmed, loaded):
        assert_array_equal(predictions(model, table), predictions(full, table))
        assert_array_equal(predictions(model, table[:1]), predictions(full, table)[:1])
        assert_array_equal(model.errorevol(table), full.errorevol(table))
        assert_allclose(model.importance[full.importance.index], full.importance, rtol=1e-12)
        assert model.oob_error == full.oob_error
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


@pytest.mark.parametrize("seed", range(2))
def test_any_selection_of_them_routes_as_the_full_trees_do(seed, device):
    _, full, slimmed = both_forms(seed)
    state, picks = full._state, np.array([3, 4, 0, 2])
    whole = slimmed._state.model.trees
    expected = forest.select(state.model.trees, state.model.trees.roots[picks])
    joined = forest.join(list(forest.pieces(whole, [slice(3, 5), slice(0, 1), slice(2, 3)])))
    direct = slim.slimmed(state.model.trees, roots=state.model.trees.roots[picks])
    for trees in (forest.select(whole, whole.roots[picks]), joined, direct):
        ends = state.with_rows(state.design().x, 4, lambda rows, own=trees: rows.ends(own), device=device)
        assert_array_equal(ends, forest.find_ends(expected, state.design().x))


@pytest.mark.parametrize("seed", range(4))
def test_one_of_them_shows_what_it_keeps_and_names_what_it_does_not(seed):
    table, full, slimmed = both_forms(seed)
    tree, expected = slimmed.trees[2], full.trees[2]
    columns = tree.frame.columns.drop("nsurrogate")
    pd.testing.assert_frame_equal(tree.frame[columns], expected.frame[columns])
    assert_array_equal(tree.predict(table), expected.predict(table))
    assert_array_equal(
        tree.splits.dropna(subset="gain")["var"], expected.frame["var"][lambda v: v != "<leaf>"]
    )
    assert "1) root" in repr(tree)
    with pytest.raises(AttributeError, match="prune is not kept"):
        tree.prune(0.1)


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_a_damaged_file_is_refused_or_still_predicts(seed, tmp_path):
    table, _, slimmed = both_forms(seed)
    slimmed.save(path := tmp_path / "model")
    (header, arrays), rng, n_refused = read_archive(path), np.random.default_rng(seed), 0
    names = [name for name, array in arrays.items() if name.startswith("slim/") and array.size]
    for name in names * 6:
        array = arrays[name].copy()
        odd = [np.nan, np.inf, -1.5, 1e9] if array.dtype.kind == "f" else [0, 7, np.iinfo(array.dtype).max]
        array[rng.integers(len(array))] = odd[rng.integers(len(odd))]
        write_archive(path, header, arrays | {name: array[: len(array) - (rng.random() < 0.2)]})
        try:
            model = gputree.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
            n_refused += 1
        else:
            assert np.isfinite(predictions(model, table)).all(axis=None)
            assert len(model.trees[0].frame)
    assert n_refused > 2 * len(names)


def test_only_whole_trees_of_an_allowed_depth_are_linked():
    def links(inner):
        return link_nodes(np.array(inner, bool), np.zeros(len(inner), SLIM_NODE))

    assert links([1] * MAX_DEPTH + [0] * (MAX_DEPTH + 1) + [0] + [1, 0] * MAX_DEPTH + [0])
    assert not links([1, 0] * (MAX_DEPTH + 1) + [0])
    assert not links([1] * 1000)
    assert not links([0, 1, 0])
