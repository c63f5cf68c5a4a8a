"""scikit-learn's scorers, which ask an estimator for predictions rather than take them."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from gputree.data.design import Design
from gputree.metrics.functions import Arguments, Function, sorted_classes


class _Answers(BaseEstimator):
    """An estimator whose predictions are already made."""

    def __init__(self, arguments: Arguments) -> None:
        self.arguments = arguments

    def predict(self, _: Any) -> np.ndarray:
        return self.arguments.predicted


class _Regressor(RegressorMixin, _Answers):
    pass


class _Classifier(ClassifierMixin, _Answers):
    @property
    def classes_(self) -> np.ndarray:
        return self.arguments.classes

    def predict_proba(self, _: Any) -> np.ndarray:
        return self.arguments.probabilities


def read_scorer(scorer: Any, name: str, design: Design) -> Function:
    """A scorer's higher scores are always the better ones."""
    return Function(
        name,
        maximize=True,
        on_probabilities=bool(design.schema.classes),
        function=scorer,
        call=partial(_call, scorer),
        schema=design.schema,
        columns=sorted_classes(design),
    )


def _call(scorer: Any, arguments: Arguments) -> Any:
    estimator = _Classifier(arguments) if len(arguments.classes) else _Regressor(arguments)
    return scorer(estimator, np.empty((len(arguments.truth), 0)), arguments.truth, **arguments.keywords)
