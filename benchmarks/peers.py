"""The same jobs in other Python libraries, set up to do as near the same work as they can.

Each gets its input in the form it likes best, prepared outside the timing, and all cores. Only YDF
searches subsets of a factor's levels; the others get the codes as numbers, which is less work.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gputree_kernels.threads import usable_cores

CORES = usable_cores()


@dataclass
class Problem:
    """Predictors, a response, and the limits of a tree."""

    predictors: pd.DataFrame
    response: pd.Series
    weights: np.ndarray | None = None
    maxdepth: int = 30
    minsplit: int = 20
    cp: float = 0.0
    criterion: str | None = None  # "entropy" or "poisson"

    def __post_init__(self) -> None:
        codes = {
            name: column.cat.codes.replace(-1, np.nan)
            for name, column in self.predictors.select_dtypes("category").items()
        }
        self.x = np.ascontiguousarray(self.predictors.assign(**codes).to_numpy(np.float32))
        self.n_classes = self.response.nunique() if self.response.dtype == "category" else 0
        self.y = (self.response.cat.codes if self.n_classes else self.response).to_numpy()
        self.minbucket = max(round(self.minsplit / 3), 1)

    def weights_of(self, rows: Any) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]


def sklearn_tree(problem: Problem) -> Any:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    shares = np.bincount(problem.y) / len(problem.y) if problem.n_classes else None
    impurity = problem.y.var() if shares is None else 1 - shares @ shares
    return (DecisionTreeClassifier if problem.n_classes else DecisionTreeRegressor)(
        max_depth=problem.maxdepth,
        min_samples_split=problem.minsplit,
        min_samples_leaf=problem.minbucket,
        min_impurity_decrease=max(problem.cp, 0) * impurity,
        **({"criterion": problem.criterion} if problem.criterion else {}),
    )


def fit_sklearn(problem: Problem, rows: Any, _: int) -> Any:
    return sklearn_tree(problem).fit(problem.x[rows], problem.y[rows], problem.weights_of(rows))


def fit_xgboost(method: str, n_rounds: int = 1) -> Callable[[Problem, Any, int], Any]:
    """A single tree is a least-squares fit, which for two classes is Gini's."""

    def fit(problem: Problem, rows: Any, threads: int) -> Any:
        import xgboost

        settings = {"tree_method": method, "max_depth": problem.maxdepth, "nthread": threads}
        if n_rounds > 1:
            settings |= {"objective": "binary:logistic"}
        else:
            gamma = max(problem.cp, 0) * problem.y.var() * len(problem.y)
            settings |= {"eta": 1, "lambda": 0, "min_child_weight": problem.minbucket, "gamma": gamma}
        data = xgboost.DMatrix(
            problem.x[rows], problem.y[rows], weight=problem.weights_of(rows), nthread=threads
        )
        return xgboost.train(settings, data, n_rounds)

    return fit


def fit_lightgbm(n_rounds: int = 1) -> Callable[[Problem, Any, int], Any]:
    def fit(problem: Problem, rows: Any, threads: int) -> Any:
        import lightgbm

        settings = {
            "objective": "binary" if n_rounds > 1 else "l2",
            "max_depth": problem.maxdepth,
            "num_leaves": min(2**problem.maxdepth, len(problem.y) // problem.minbucket),
            "min_data_in_leaf": problem.minbucket,
            "num_threads": threads,
            "verbose": -1,
        }
        return lightgbm.train(
            settings,
            lightgbm.Dataset(problem.x[rows], problem.y[rows], weight=problem.weights_of(rows)),
            n_rounds,
        )

    return fit


def fit_ydf(learner: str = "CartLearner", **settings: Any) -> Callable[[Problem, Any, int], Any]:
    def fit(problem: Problem, rows: Any, threads: int) -> Any:
        import ydf

        ydf.verbose(0)
        table = problem.predictors.assign(
            label=problem.y, **({} if problem.weights is None else {"w": problem.weights})
        )
        return getattr(ydf, learner)(
            label="label",
            weights=None if problem.weights is None else "w",
            task=ydf.Task.CLASSIFICATION if problem.n_classes else ydf.Task.REGRESSION,
            max_depth=problem.maxdepth + 1,  # it counts the root
            min_examples=problem.minbucket,
            sorting_strategy="PRESORT",
            num_threads=threads,
            **{"num_candidate_attributes": -1} | settings,
        ).train(table.iloc[rows], verbose=0)

    return fit


def cross_validate(fit: Callable[[Problem, Any, int], Any], problem: Problem, n_folds: int) -> Any:
    """The whole table's model and the folds', a core each. The held-out rows are not even scored."""
    if not n_folds:
        return fit(problem, slice(None), CORES)
    folds = np.arange(len(problem.y)) % n_folds
    with ThreadPoolExecutor(CORES) as pool:
        return list(pool.map(lambda fold: fit(problem, np.flatnonzero(folds != fold), 1), range(-1, n_folds)))
