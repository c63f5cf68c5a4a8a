"""Other libraries' option names lead to ours."""

import pytest

import gputree

TABLE = {"x": [1, 2, 3, 4], "y": list("aabb")}


@pytest.mark.parametrize(
    ("fit", "option", "advice"),
    [
        (gputree.bagging, "n_estimators", "did you mean 'mfinal'"),
        (gputree.boosting, "eta", "did you mean 'learning_rate'"),
        (gputree.rpart, "n_estimators", "'mfinal', an option of gradient_boosting, random_forest"),
        (gputree.rpart, "max_features", "'mtry', an option of random_forest"),
        (gputree.rpart, "reg_lambda", "'l2', an option of gradient_boosting"),
        (gputree.rpart, "class_weight", "'prior'.*'loss'.*'weights'"),
        (gputree.rpart, "min_samples_leaf", "'minbucket'"),
        (gputree.rpart, "gamma", "'cp'"),
        (gputree.rpart, "random_state", "'seed'"),
        (gputree.rpart, "max.depth", "'maxdepth'"),
        (gputree.rpart, "num_leaves", "maxdepth or minbucket"),
        (gputree.rpart, "minsplt", "'minsplit'"),
    ],
)
def test_an_unknown_option_points_to_ours(fit, option, advice):
    with pytest.raises(TypeError, match=f"unknown option '{option}'; .*{advice}"):
        fit("y ~ x", TABLE, **{option: 1})


def test_a_grid_gives_the_same_hints():
    with pytest.raises(TypeError, match="'minsplit'"):
        gputree.grid_search("y ~ x", TABLE, {"min_samples_split": [2, 3]})
