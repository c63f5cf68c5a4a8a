"""gputree equals the naive reference on random tables and options."""

import pytest

import gputree
import naive
from compare import assert_close, assert_close_tree
from tables import METHODS, load, random_folds, random_options, random_table, random_weights


def assert_matches(formula, table, new, **options):
    fit, reference = gputree.rpart(formula, table, **options), naive.rpart(formula, table, **options)
    assert_close_tree(fit, reference)
    for kind in ("node", None):
        assert_close(
            *(tree.predict(new, type=kind).to_frame("y") for tree in (fit, reference)), "predictions"
        )
    if fit.method == "class":
        assert_close(fit.predict(new, type="prob"), reference.predict(new, type="prob"), "probabilities")


@pytest.mark.parametrize("seed", range(60))
def test_random_case(seed):
    method = (*METHODS, "class")[seed % 5]
    n_rows, n_classes = 30 + seed * 13 % 70, 2 + seed % 3
    formula, table = random_table(
        seed, n_rows + 40, method, n_classes=n_classes, gaps=(0.1, 0.3, 0)[seed % 7 % 3]
    )
    kind = (None, "integer", "fractional", "zeros")[seed % 4]
    assert_matches(
        formula,
        table[:n_rows],
        table[n_rows:],
        weights=kind and random_weights(seed, n_rows, kind),
        xval=random_folds(seed, n_rows, 3),
        **random_options(seed, method, n_classes=n_classes),
    )


def test_start_stop_survival():
    heart = load("heart")
    formula = "Surv(start, stop, event) ~ age + year + surgery + transplant"
    assert_matches(formula, heart, heart, xval=random_folds(0, len(heart)))
