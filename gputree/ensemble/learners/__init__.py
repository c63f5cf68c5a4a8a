"""The learners, by the name that grids and model files know them by."""

from gputree.ensemble.learner import Learner
from gputree.ensemble.learners.adaboost import AdaBoost
from gputree.ensemble.learners.bagging import Bagging
from gputree.ensemble.learners.gradient.learner import GradientBoosting
from gputree.ensemble.learners.random_forest import RandomForest

LEARNERS: dict[str, type[Learner]] = {
    learner.name: learner for learner in (AdaBoost, Bagging, GradientBoosting, RandomForest)
}
