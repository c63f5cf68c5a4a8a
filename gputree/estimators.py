"""scikit-learn estimators. They pass tables on as they are, so factors and missing values survive."""

from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

import gputree
from gputree import checks
from gputree.data.columns import library, to_host
from gputree.data.design import check_weights
from gputree.engine.folds import check_seed, shuffled
from gputree.notices import require

require("sklearn", "sklearn", "gputree.estimators")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_random_state, column_or_1d  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = [
    "BaggingClassifier",
    "BaggingRegressor",
    "BoostingClassifier",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "TreeClassifier",
    "TreeRegressor",
]


@dataclass(kw_only=True, repr=False, eq=False)
class _Estimator(BaseEstimator):
    """The options of every tree. A subclass supplies `_grow`, `_read_target` and `_importance`."""

    minsplit: int | None = None
    minbucket: int | None = None
    maxdepth: int | None = 30
    maxsurrogate: int | None = 5
    usesurrogate: int = 2
    surrogatestyle: int = 0
    factor_surrogates: str = "paper"
    cost: Any = None
    random_state: Any = 0
    device: str = "auto"
    threads: int | None = None
    memory: float | None = None
    progress: bool | str = "auto"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit `model_`. Rows of `y` and `sample_weight` are matched to those of `X` by position."""
        self.__dict__.pop("model_", None)  # a failed fit must not leave the old model under new classes
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        seed = options.pop("random_state")
        options["seed"] = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        if sample_weight is not None:
            options["weights"] = _read_weights(sample_weight)
        table = self._read_table(X, reset=True)
        # scikit-learn would turn nullable booleans and integers into floats.
        y = y.to_numpy() if isinstance(y, pd.Series) else column_or_1d(to_host(y), warn=True)
        target, method = self._read_target(y)
        self.model_ = self._grow(table, target, **options | {"method": method})
        return self

    def _read_table(self, X: Any, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        if library(X) not in ("polars", "pyarrow") and not isinstance(X, pd.DataFrame):
            X = _read_array(to_host(X))
        elif len(X.shape) != 2:
            raise ValueError("X must be a table with rows and columns, not one column")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The model's importance, in the order of the columns of X. It sums to 1 unless nothing was split."""
        check_is_fitted(self)
        names = self.model_._state.schema.input_columns
        earned = self._importance().reindex(names, fill_value=0).to_numpy(np.float64)
        return earned / (earned.sum() or 1)


def _read_array(X: Any) -> np.ndarray:
    array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    if isinstance(X, list | tuple) and array.dtype.kind in "US":  # the numbers among the text became text
        return np.array(X, dtype=object)
    return X if isinstance(X, np.ma.MaskedArray) else array


def _read_weights(given: Any) -> np.ndarray:
    weights = np.asarray(to_host(given))
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must have one value per row, but has the shape {weights.shape}")
    return weights


@dataclass(kw_only=True, repr=False, eq=False)
class _AnyClassifier(ClassifierMixin, _Estimator):
    prior: Any = None
    loss: Any = None

    def _read_target(self, y: np.ndarray) -> tuple[Any, str]:
        codes, classes = pd.factorize(y, sort=True)
        if (codes < 0).any():
            raise ValueError(f"Input y contains NaN or another missing label, at position {codes.argmin()}")
        if classes.dtype.kind == "f":
            check_array(classes, ensure_2d=False, input_name="y")
            if (classes % 1).any():
                raise ValueError("Unknown label type: y is continuous, but a classifier needs classes")
        self.classes_ = classes.astype(y.dtype, copy=False)
        return pd.Categorical.from_codes(codes, classes, validate=False), "class"

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class. With a loss matrix or a vote of trees it need not be the most probable one."""
        table = self._read_table(X)
        return self.classes_.take(self._class_codes(table))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`: the model's probabilities, or AdaBoost's shares of the vote."""
        return _writable(self._predict(self._read_table(X), "prob"))


@dataclass(kw_only=True, repr=False, eq=False)
class _AnyRegressor(RegressorMixin, _Estimator):
    method: str = "anova"

    def _read_target(self, y: np.ndarray) -> tuple[Any, str]:
        method = checks.choice("method", self.method, ("anova", "poisson"))
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), method

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean, or its rate if the method is "poisson"."""
        return _writable(self._predict(self._read_table(X), "vector"))


@dataclass(kw_only=True, repr=False, eq=False)
class _Cart(_Estimator):
    """The options that trees of gradients lack."""

    cp: float = 0.01
    maxcompete: int | None = None
    max_exact_levels: int = 24


@dataclass(kw_only=True, repr=False, eq=False)
class _Classifier(_AnyClassifier, _Cart):
    split: str = "gini"


@dataclass(kw_only=True, repr=False, eq=False)
class _Regressor(_AnyRegressor, _Cart):
    shrink: float | None = None


def _writable(result: pd.Series | pd.DataFrame) -> np.ndarray:
    """pandas hands out read-only views, which meta-estimators such as voting ones may write to."""
    return np.require(result.to_numpy(), requirements="W")


@dataclass(kw_only=True, repr=False, eq=False)
class _OneTree(_Estimator):
    prune: float | str | None = None
    xval: Any = 10

    def _grow(self, X: Any, y: Any, prune: Any, xval: Any, **options: Any) -> gputree.Tree:
        if by_rule := isinstance(prune, str):
            prune = checks.choice("prune", prune, ("1se", "min"))
        elif prune is not None:
            checks.number("prune", prune)
        tree = gputree.rpart(X, y, xval=xval if by_rule else 0, **options)
        return tree if prune is None else tree.prune(prune)

    def _predict(self, table: Any, kind: str) -> Any:
        return self.model_.predict(table, kind)

    def _class_codes(self, table: Any) -> np.ndarray:
        return self._predict(table, "vector").to_numpy() - 1

    def _importance(self) -> pd.Series:
        return self.model_.variable_importance

    def apply(self, X: Any) -> np.ndarray:
        """The number of the node in which each row ends, as in `model_.frame`."""
        return _writable(self._predict(self._read_table(X), "node"))


@dataclass(kw_only=True, repr=False, eq=False)
class _ManyTrees(_Estimator):
    mfinal: int | None = 100

    def _predict(self, table: Any, kind: str) -> Any:
        return self.model_.predict(table, kind, threads=self.threads)

    def _class_codes(self, table: Any) -> np.ndarray:
        state = self.model_._state
        predict = partial(state.model.decider.predict, size=state.size())
        return state.with_rows(state.encode(table)[0], state.size(), predict, threads=self.threads)

    def _importance(self) -> pd.Series:
        return self.model_.importance


@dataclass(kw_only=True, repr=False, eq=False)
class _Stopping(_ManyTrees):
    patience: int | None = None
    validation_fraction: float = 0.1
    metric: Any = None

    def _hold_out(
        self, X: Any, y: Any, strata: np.ndarray, validation_fraction: Any, **options: Any
    ) -> dict[str, Any]:
        """The options of the fit, which with `patience` set some of each stratum aside for validation."""
        if self.patience is None:
            return options | {"metric": None}
        fraction = checks.number("validation_fraction", validation_fraction, 0, 1)
        order = shuffled(len(y), check_seed(options["seed"]))
        order = order[np.argsort(strata[order], kind="stable")]
        ranks = np.arange(len(y)) - np.searchsorted(strata[order], strata[order])
        held_out = np.empty(len(y), bool)  # never the first of a stratum, so each is trained on
        held_out[order] = np.floor((ranks + 1) * fraction) > np.floor(ranks * fraction)
        if fraction == 1 or not held_out.any():
            raise ValueError(f"validation_fraction={fraction:g} of {len(y):,} rows leaves none on one side")
        weights = held_out * check_weights(options.get("weights", np.ones(len(y))))
        return options | {"subset": ~held_out, "validation": (X, y, weights)}


@dataclass(kw_only=True, repr=False, eq=False)
class TreeClassifier(_Classifier, _OneTree):
    """A classification tree, with the options of `gputree.rpart`. The fitted `Tree` is `model_`.

    prune: None, a cp, or "1se" or "min", which alone cross-validate, on `xval` folds.
    random_state: the seed.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class TreeRegressor(_Regressor, _OneTree):
    """A regression tree, with the options of `TreeClassifier`; `method` is "anova" or "poisson"."""


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingClassifier(_Classifier, _Stopping):
    """AdaBoost.M1 or SAMME, with the options of `gputree.boosting`. The fitted `Ensemble` is `model_`.

    patience: turns on early stopping, by `metric` on a stratified `validation_fraction` of the rows.
    """

    coeflearn: str = "breiman"
    boos: bool = True
    learning_rate: float = 1.0

    def _grow(self, X: Any, y: Any, **options: Any) -> gputree.Ensemble:
        return gputree.boosting(X, y, **self._hold_out(X, y, y.codes, **options))

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's share of the vote; with two classes, the second's less the first's."""
        shares = self.predict_proba(X)
        return shares[:, 1] - shares[:, 0] if shares.shape[1] == 2 else shares


@dataclass(kw_only=True, repr=False, eq=False)
class BaggingClassifier(_Classifier, _ManyTrees):
    """Bagged classification trees, with the options of `gputree.bagging`. The `Ensemble` is `model_`."""

    _grow = staticmethod(gputree.bagging)


@dataclass(kw_only=True, repr=False, eq=False)
class BaggingRegressor(_Regressor, _ManyTrees):
    """Bagged regression trees, with the options of `gputree.bagging`. The `Ensemble` is `model_`."""

    _grow = staticmethod(gputree.bagging)


@dataclass(kw_only=True, repr=False, eq=False)
class _Forest(_ManyTrees):
    mfinal: int | None = 500
    mtry: int | float | None = None
    max_node_levels: int | None = None
    maxsurrogate: int | None = None
    max_exact_levels: int | None = None
    cp: float | None = None

    _grow = staticmethod(gputree.random_forest)


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestClassifier(_Forest, _AnyClassifier):
    """A forest of classification trees, with the options of `gputree.random_forest`, as `model_`."""

    split: str = "gini"


@dataclass(kw_only=True, repr=False, eq=False)
class RandomForestRegressor(_Forest, _AnyRegressor):
    """Like `RandomForestClassifier`, for numbers or, with method "poisson", counts."""

    shrink: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class _GradientBoosting(_ManyTrees):
    mfinal: int | None = None
    maxdepth: int | None = None
    maxsurrogate: int = 0
    learning_rate: float | None = None
    l2: float | None = None
    min_hessian: float | None = None
    min_gain: float | None = None
    subsample: float | None = None
    mtry: int | float | None = None
    smoothing: float | None = None
    level_cost: float | None = None
    mindepth: int | None = None
    xval: Any = None
    patience: int | None = None
    metric: Any = None

    _grow = staticmethod(gputree.gradient_boosting)


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingClassifier(_GradientBoosting, _AnyClassifier):
    """Boosting of the log loss, with the options of `gputree.gradient_boosting`. `model_` is the result.

    Without `mfinal`, cross-validation on the training rows chooses the number of rounds.
    """

    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's score; with two classes, the log odds of the second."""
        return _writable(self._predict(self._read_table(X), "link"))


@dataclass(kw_only=True, repr=False, eq=False)
class GradientBoostingRegressor(_GradientBoosting, _AnyRegressor):
    """Like `GradientBoostingClassifier`, for the squared error or, with method "poisson", the deviance."""
