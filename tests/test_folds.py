"""`xval` means the same wherever it is taken."""

import numpy as np
from numpy.testing import assert_array_equal

from gputree import grid_search, rpart
from tables import load

KYPHOSIS = ("Kyphosis ~ .", load("kyphosis"))


def test_more_folds_than_rows_leave_one_out():
    search = grid_search(*KYPHOSIS, {}, xval=100)
    assert sorted(search.folds[1]) == list(range(1, 82))
    assert_array_equal(rpart(*KYPHOSIS, xval=100).cptable, rpart(*KYPHOSIS, xval=81).cptable)


def test_a_tree_and_a_grid_draw_the_same_folds():
    folds = grid_search(*KYPHOSIS, {}, xval=4, seed=3, stratify=False).folds
    assert_array_equal(rpart(*KYPHOSIS, xval=4, seed=3).cptable, rpart(*KYPHOSIS, xval=folds).cptable)
    assert np.bincount(folds[1]).tolist() == [0, 21, 20, 20, 20]
