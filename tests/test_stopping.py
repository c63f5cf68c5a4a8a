"""Early stopping: the default loss, other metrics, and the estimator."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from sklearn.metrics import accuracy_score, roc_auc_score

import gputree
from ensembles import SMALL, STUMPS, noisy
from gputree.engine.growing import Engine
from gputree.engine.rounds import Rounds
from gputree.estimators import BoostingClassifier
from tables import load

TRAIN, TEST = noisy()[:200], noisy()[200:]


def rare_events(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    return table.assign(y=rng.random(3000) < 1 / (1 + np.exp(3.1 - table.a - 0.5 * table.b)))


def test_rare_events_keep_a_useful_model():
    train, other = rare_events(0), rare_events(1)
    options = {"mfinal": 200, "validation": other, "patience": 30, **STUMPS}
    assert gputree.boosting("y ~ .", train, metric="error", **options).best_mfinal == 1
    model = gputree.boosting("y ~ .", train, **options)
    assert roc_auc_score(other.y, model.predict(other, "prob")[True]) > 0.72


def test_deep_trees_are_not_stopped_for_growing_sure_of_themselves():
    table = load("Vehicle")
    options = {"coeflearn": "zhu", "maxdepth": 4, "validation": table[564:], "patience": 20}
    model = gputree.boosting("Class ~ .", table[:564], **options)
    assert model.best_mfinal > 20
    assert model.evaluate(table[564:]).error < model.validation_error[:5].min()


@pytest.mark.parametrize("response", ["noisy", "perfect", "reversed"])
def test_the_default_is_the_log_loss_at_the_best_scale(response):
    train, test = (TRAIN.assign(y=TRAIN.a > 0),) * 2 if response == "perfect" else (TRAIN, TEST)
    test = test.assign(y=test.y.map({"u": "v", "v": "u"})) if response == "reversed" else test
    model = gputree.boosting("y ~ .", train, mfinal=12, validation=test, **SMALL)
    truth = test.y.to_numpy()[:, None] == np.array(model.classes)
    for size, score in model.validation_score.items():
        shares = model.predict(test, "share", size).to_numpy()
        least = minimize_scalar(
            lambda factor, z=shares: np.mean(logsumexp(factor * z, axis=1) - factor * z[truth]),
            bounds=(0, 100),
        )
        assert score == pytest.approx(least.fun, abs=1e-5)
    assert model.best_mfinal == model.validation_score.idxmin()
    pd.testing.assert_series_equal(model.validation_error, model.errorevol(test))


def test_the_score_and_its_direction_survive_saving_and_extending(tmp_path):
    options = {"validation": TEST, "metric": "auc", "patience": 10}
    model = gputree.boosting("y ~ .", TRAIN, **options, **SMALL)
    scores = model.validation_score
    assert scores.name == "auc" and model.best_mfinal == scores.idxmax() == len(scores) - 10
    assert scores.max() == pytest.approx(roc_auc_score(TEST.y, model.predict(TEST, "prob").v))
    model.save(tmp_path / "model")
    extended = gputree.boosting("y ~ .", TRAIN, mfinal=2, **SMALL).extend(TRAIN, 100, **options)
    for other in (gputree.load(tmp_path / "model"), extended):
        pd.testing.assert_series_equal(other.validation_score, scores)
        assert other.best_mfinal == model.best_mfinal


@pytest.mark.parametrize(
    "options",
    [
        {"metric": accuracy_score},
        {"metric": "accuracy"},
        {"metric": lambda truth, predicted: np.mean(truth == predicted), "maximize": True},
    ],
)
def test_a_function_or_a_scorer_can_be_the_metric(options):
    test = TEST.assign(y=TEST.y.mask(TEST.index % 9 == 0))
    model = gputree.boosting("y ~ .", TRAIN, mfinal=9, validation=test, **options, **SMALL)
    assert list(model.validation_score) == pytest.approx(list(1 - model.errorevol(test)))
    assert model.best_mfinal == model.errorevol(test).idxmin()


def test_a_validation_weight_counts_as_repeated_rows():
    weights = np.arange(100) % 3
    repeated = TEST.iloc[np.repeat(range(100), weights)]
    first, second = (
        gputree.boosting("y ~ .", TRAIN, mfinal=5, validation=table)
        for table in ((TEST, None, weights), repeated)
    )
    pd.testing.assert_series_equal(first.validation_score, second.validation_score)
    pd.testing.assert_series_equal(first.validation_error, second.validation_error)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "auc"}, "metric needs a validation table"),
        ({"metric": "mse", "validation": TEST}, "metric for method 'class'"),
        ({"validation": (TEST, None, [1, 2])}, "a weight for each row"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        gputree.boosting("y ~ .", TRAIN, **options)


def test_the_estimator_sets_a_share_of_each_class_aside():
    table = rare_events(0)
    x, y = table[list("abc")], table.y
    fitted = BoostingClassifier(mfinal=2000, patience=10, validation_fraction=0.25, **STUMPS).fit(x, y)
    model, n_rare = fitted.model_, y.sum()
    assert len(model.trees) == model.best_mfinal + 10 < 2000
    trained_on = y[model.predict().index]
    assert (trained_on.sum(), (~trained_on).sum()) == (
        n_rare - n_rare // 4,
        3000 - n_rare - (3000 - n_rare) // 4,
    )
    pd.testing.assert_series_equal(
        model.validation_error, model.errorevol(x.drop(trained_on.index), y.drop(trained_on.index))
    )
    with pytest.raises(ValueError, match="validation_fraction"):
        BoostingClassifier(patience=3).fit(x[:5], y[:5])


def test_the_decision_function_ranks_as_the_probabilities_do():
    x = TRAIN[list("abc")]
    two = BoostingClassifier(mfinal=9).fit(x, TRAIN.y)
    np.testing.assert_allclose(two.decision_function(x), 2 * two.predict_proba(x)[:, 1] - 1, atol=1e-12)
    assert list(two.decision_function(x) > 0) == list(two.predict(x) == "v")
    three = BoostingClassifier(mfinal=9).fit(x, np.digitize(x.a, [-0.5, 0.5]))
    assert list(three.decision_function(x).argmax(axis=1)) == list(three.predict(x))


def grow_twice(monkeypatch, between=lambda: None):
    """As when a GPU fails at the very end of the rounds, and the CPU starts them again."""

    def attempt(engine, work):
        if (result := work()) is not None:  # a measurement, not the rounds
            return result
        between()
        return work()

    monkeypatch.setattr(Engine, "attempt", attempt)


def test_rounds_that_start_again_stop_at_the_same_size(monkeypatch):
    options = {"validation": TEST, "patience": 2, **STUMPS}
    want = gputree.boosting("y ~ .", TRAIN, **options)
    grow_twice(monkeypatch)
    assert gputree.boosting("y ~ .", TRAIN, **options).validation_score.equals(want.validation_score)


def test_an_interrupt_in_rounds_that_started_again_keeps_the_curve_of_its_own_trees(monkeypatch):
    want = gputree.boosting("y ~ .", TRAIN, validation=TEST, mfinal=2, **STUMPS)
    grow, grown = Rounds.grow, []

    def grow_two(rounds):
        if len(grown) == 2:
            raise KeyboardInterrupt
        grown.append(grow(rounds))
        return grown[-1]

    grow_twice(monkeypatch, lambda: monkeypatch.setattr(Rounds, "grow", grow_two))
    with pytest.raises(gputree.Interrupted) as stop:
        gputree.boosting("y ~ .", TRAIN, validation=TEST, mfinal=30, **STUMPS)
    assert stop.value.ensemble.validation_score.equals(want.validation_score)
    assert stop.value.ensemble.best_mfinal == want.best_mfinal
