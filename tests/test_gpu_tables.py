"""A table of CuPy arrays stays on its GPU, and gives what the same table on the host gives."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gputree
from compare import assert_same_tree
from gputree.data import matrix
from gputree.data.columns import to_host

pytestmark = pytest.mark.gpu

RNG = np.random.default_rng(0)
X = np.where(RNG.random((200, 4)) < 0.1, np.nan, RNG.normal(size=(200, 4)))
X[[3, 150]] = np.nan
Y = np.nan_to_num(X[:, 0] + X[:, 1]) + RNG.normal(size=200) / 3
LABELS = np.digitize(Y, [-0.5, 0.5]).astype(str)
OPTIONS = {"maxdepth": 3, "xval": 3}


@pytest.fixture
def cupy():
    import cupy

    return cupy


@pytest.fixture
def no_download(monkeypatch):
    """Fails a test in which gputree brings a column of floats, or more, to the host."""

    def checked(value):
        assert not matrix.on_gpu(value) or value.dtype.kind != "f"
        return to_host(value)

    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("gputree.") and vars(module).get("to_host") is to_host:
            monkeypatch.setattr(module, "to_host", checked)


JOBS = {
    "tree": lambda x: gputree.rpart(x, Y, **OPTIONS).cptable,
    "subset": lambda x: gputree.rpart(x, Y, subset=Y > -2, **OPTIONS).cptable,
    "predict": lambda x: gputree.rpart(x, Y, **OPTIONS).predict(x),
    "training rows": lambda x: gputree.rpart(x, Y, **OPTIONS).predict(),
    "xpred": lambda x: gputree.rpart(x, Y, **OPTIONS).xpred(),
    "grid": lambda x: gputree.grid_search(x, LABELS, {"cp": [0.01, 0.1]}, **OPTIONS).scores,
    "grid by row": lambda x: (
        gputree.grid_search(x, Y > 0, {"cp": [0.01, 0.1]}, metric="auc", **OPTIONS).scores
    ),
    "bagging": lambda x: gputree.bagging(x, Y, mfinal=2, maxdepth=2).predict(x),
    "boosting": lambda x: gputree.boosting_cv(x, LABELS, mfinal=2, **OPTIONS).errorevol,
}


@pytest.mark.parametrize("job", JOBS)
def test_an_array_is_not_downloaded(cupy, request, job):
    expected = JOBS[job](X)  # this also imports the modules to watch
    request.getfixturevalue("no_download")
    assert_array_equal(JOBS[job](cupy.asarray(X)), expected)


@pytest.mark.parametrize("device", ["auto", "cuda", "cpu"])
def test_columns_of_any_type_mix_with_host_columns_and_expressions(cupy, device):
    there = {
        "y": Y,
        "a": X[:, 0].astype(np.float32),
        "n": np.arange(200) % 7,
        "flag": X[:, 1] > 0,
        "b": X[:, 2],
    }
    here = {"text": LABELS[::-1], "host": pd.Series(X[:, 3])}
    formula, options = "y ~ a + factor(n) + n + flag + abs(b) + text + host", {"subset": Y < 2, **OPTIONS}
    table = {name: cupy.asarray(column) for name, column in there.items()} | here
    fit = gputree.rpart(formula, table, device=device, **options)
    expected = gputree.rpart(formula, there | here, **options)
    assert_same_tree(fit, expected)
    assert fit.device == device.replace("auto", "cuda")
    assert_array_equal(fit.predict(table), expected.predict(there | here))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("on_gpu", [True, False])
def test_changing_the_array_after_a_fit_changes_nothing(cupy, order, on_gpu):
    x = (cupy if on_gpu else np).array(X, order=order)
    fit, expected = gputree.rpart(x, Y, device="cuda", **OPTIONS), gputree.rpart(X, Y, **OPTIONS)
    x[...] = 0
    assert_array_equal(fit.xpred(), expected.xpred())
    assert_array_equal(fit.predict(), expected.predict())
    assert str(fit) == str(pickle.loads(pickle.dumps(fit))) == str(expected)


def test_a_table_that_leaves_no_room_for_its_copy_is_fitted_on_the_cpu(cupy):
    x, pool = cupy.asarray(X), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + 4096)
    try:
        fit = gputree.rpart(x, Y, **OPTIONS)
        assert_array_equal(fit.predict(x), fit.predict(X))
    finally:
        pool.set_limit(size=0)
    assert_same_tree(fit, gputree.rpart(X, Y, **OPTIONS))


def test_bad_arrays_are_named(cupy):
    with pytest.raises(TypeError, match="complex"):
        gputree.rpart(cupy.ones((200, 2), complex), Y)
    with pytest.raises(ValueError, match="3 dimensions"):
        gputree.rpart(cupy.ones((200, 2, 2)), Y)
    with pytest.raises(ValueError, match="every predictor is missing"):
        gputree.rpart(cupy.full((200, 2), np.nan), Y)
