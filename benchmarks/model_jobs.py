"""The jobs of gradient boosting and random forests. Peers get the same rounds, depth and rates."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import datasets
import gputree
import peers
from jobs import COMMAND, CPU, ESTIMATOR, PYTHON, Contenders, Data, flags
from measure import call, command

_PLAIN_BOOSTING = {
    "learning_rate": 0.1,
    "maxdepth": 6,
    "subsample": 1.0,
    "mtry": 1.0,
    "minbucket": 1,
    "l2": 1,
}


def _ours(model: str, verb: str, data: Data, options: dict[str, Any]) -> Contenders:
    from gputree import estimators

    yield PYTHON, partial(call, lambda: getattr(gputree, model)(data.formula, data.table, **options, **CPU))
    kind = "Classifier" if data.y.dtype == "category" else "Regressor"
    estimator = getattr(estimators, model.title().replace("_", "") + kind)(**options, **CPU)
    yield ESTIMATOR, partial(call, lambda: estimator.fit(data.x, data.y))
    yield COMMAND, lambda: command(verb, data.csv, data.formula, *flags(options))


def gradient_boosting(data: Data, mfinal: int) -> Contenders:
    yield from _ours("gradient_boosting", "gbm", data, _PLAIN_BOOSTING | {"mfinal": mfinal})
    problem = peers.Problem(data.x, data.y)

    def fit_xgboost(method: str) -> Any:
        import xgboost

        objective = "binary:logistic" if problem.n_classes else "reg:squarederror"
        settings = {"tree_method": method, "objective": objective, "eta": 0.1, "nthread": peers.CORES}
        return xgboost.train(settings, xgboost.DMatrix(problem.x, problem.y, nthread=peers.CORES), mfinal)

    def fit_lightgbm() -> Any:
        import lightgbm

        settings = {"objective": "binary" if problem.n_classes else "l2", "max_depth": 6, "num_leaves": 64}
        return lightgbm.train(settings | {"verbose": -1}, lightgbm.Dataset(problem.x, problem.y), mfinal)

    yield "XGBoost exact", partial(call, partial(fit_xgboost, "exact"))
    yield "XGBoost hist", partial(call, partial(fit_xgboost, "hist"))
    yield "LightGBM", partial(call, fit_lightgbm)


def boosting_grid(data: Data) -> Contenders:
    """Each cell is scored after each of its rounds by LightGBM, and after all of them by gputree."""
    grid = {"learning_rate": [0.05, 0.1], "maxdepth": [3, 4, 6], "minbucket": [5, 20, 50]}
    fixed = {"model": "gradient_boosting", "xval": 5, "mfinal": 200, "subsample": 1.0, "mtry": 1.0}
    yield PYTHON, partial(call, lambda: gputree.grid_search(data.formula, data.table, grid, **fixed, **CPU))
    cells = [f"--grid={name}={','.join(map(str, values))}" for name, values in grid.items()]
    yield COMMAND, lambda: command("grid", data.csv, data.formula, *cells, *flags(fixed))
    problem = peers.Problem(data.x, data.y)

    def loop() -> None:
        import lightgbm

        table = lightgbm.Dataset(problem.x, problem.y, params={"feature_pre_filter": False})
        for rate, depth, least in product(*grid.values()):
            settings = {"learning_rate": rate, "max_depth": depth, "num_leaves": 2**depth, "min_data": least}
            lightgbm.cv(settings | {"objective": "l2", "verbose": -1}, table, 200, nfold=5, stratified=False)

    yield "LightGBM", partial(call, loop)


def forest(data: Data, mfinal: int, mtry: int) -> Contenders:
    """Trees are grown to single rows."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    options = {"mfinal": mfinal, "mtry": mtry, "minbucket": 1, "minsplit": 2}
    yield from _ours("random_forest", "forest", data, options)
    problem = peers.Problem(data.x, data.y, minsplit=2)
    kind = RandomForestClassifier if problem.n_classes else RandomForestRegressor
    peer = kind(mfinal, max_features=mtry, n_jobs=peers.CORES)
    yield "scikit-learn", partial(call, lambda: peer.fit(problem.x, problem.y))
    settings = {"num_trees": mfinal, "num_candidate_attributes": mtry, "compute_oob_performances": False}
    fit = peers.fit_ydf("RandomForestLearner", **settings)
    yield "YDF", partial(call, partial(peers.cross_validate, fit, problem, 0))


def all_jobs(seed: int, folder: Path) -> dict[str, Callable[[], Contenders]]:
    def plain(n_rows: int, n_columns: int, n_classes: int = 0) -> Data:
        return Data(datasets.continuous(n_rows, n_columns, seed, n_classes), folder)

    def messy(n_rows: int) -> Data:
        return Data(datasets.messy(n_rows, seed, "anova"), folder)

    return {
        "gradient boosting 60,000 x 18, 100 of depth 6": lambda: gradient_boosting(plain(60_000, 18), 100),
        "the same, 2 classes": lambda: gradient_boosting(plain(60_000, 18, 2), 100),
        "the same, with factors and missing values": lambda: gradient_boosting(messy(60_000), 100),
        "gradient boosting 2,000 x 10, 500 of depth 6": lambda: gradient_boosting(plain(2000, 10, 2), 500),
        "grid of 18 boosting cells x 5 folds, 3,000 x 18": lambda: boosting_grid(plain(3000, 18)),
        "forest 60,000 x 18, 2 classes, 50 trees": lambda: forest(plain(60_000, 18, 2), 50, 4),
        "the same, regression": lambda: forest(plain(60_000, 18), 50, 4),
        "forest 2,000 x 5,000, 2 classes, 100 trees": lambda: forest(plain(2000, 5000, 2), 100, 70),
        "forest Vehicle, 500 trees": lambda: forest(Data(datasets.real("Vehicle"), folder, "Class"), 500, 4),
    }
