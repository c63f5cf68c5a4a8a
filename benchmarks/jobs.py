"""What the benchmark times. A job yields (contender, measurement to take) pairs."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import datasets
import gputree
import peers
from measure import Result, call, command, in_r

PYTHON, ESTIMATOR, COMMAND = "Python", "estimator", "command"
EXACT = ("R", "scikit-learn", "XGBoost exact", "YDF")
APPROXIMATE = ("XGBoost hist", "LightGBM")

Contenders = Iterator[tuple[str, Callable[[], Result]]]
DEPTH_10 = {"cp": 1e-4, "maxdepth": 10}
CPU = {"device": "cpu"}


class Data:
    """A table in each form that a contender takes."""

    def __init__(self, table: pd.DataFrame, folder: Path, response: str = "y") -> None:
        self.table, self.folder = table, folder
        self.formula = f"{response} ~ ."
        parts = [name for name in table if name in response.replace("(", ", ").rstrip(")").split(", ")]
        self.x = table.drop(columns=[*parts, "w"], errors="ignore")
        self.y = table.get(response)
        self.weights = table["w"].to_numpy() if "w" in table else None

    @cached_property
    def csv(self) -> Path:
        self.table.to_csv(self.folder / "table.csv", index=False)
        return self.folder / "table.csv"


def flags(options: dict[str, Any]) -> list[str]:
    given = {name.replace("_", "-"): value for name, value in (options | CPU).items()}
    return [f"--no-{name}" if value is False else f"--{name}={value}" for name, value in given.items()]


def _r_control(options: dict[str, Any]) -> str:
    names = options.keys() & {"cp", "maxdepth", "minsplit", "xval"}
    return "control = rpart.control(" + ", ".join(f"{name} = {options[name]}" for name in names) + ")"


def _problem(data: Data, options: dict[str, Any], **more: Any) -> peers.Problem:
    limits = {name: options[name] for name in options.keys() & {"cp", "maxdepth", "minsplit"}}
    return peers.Problem(data.x, data.y, data.weights, **({"cp": 0.01} | limits | more))


def tree(data: Data, alone: bool = False, **options: Any) -> Contenders:
    from gputree.estimators import TreeClassifier, TreeRegressor

    options = {"xval": 10} | options | ({} if data.weights is None else {"weights": "w"})
    fit = partial(gputree.rpart, data.formula, data.table, **options, **CPU)
    yield PYTHON, partial(call, fit)
    if alone:
        return
    yield COMMAND, lambda: command("fit", data.csv, data.formula, *flags(options))
    extras = ", parms = list(split = 'information')" * ("split" in options) + ", weights = w" * (
        "weights" in options
    )
    formula = data.formula.replace("Surv", "survival::Surv") + " - w" * ("weights" in options)
    yield "R", lambda: in_r(data.csv, f"rpart({formula}, d, {_r_control(options)}{extras})")
    if data.y is None:  # rates and survival: no other peer has them
        return
    # Peers have no cp quite like rpart's, so they also stop at the depth that it led to.
    depth = max(int(fit().frame.index.max()).bit_length() - 1, 1)
    problem = _problem(data, options, maxdepth=depth, criterion="entropy" if "split" in options else None)
    settings = {name: value for name, value in options.items() if name != "weights"}
    estimator = (TreeClassifier if problem.n_classes else TreeRegressor)(
        prune="min" if options["xval"] else None, **settings, **CPU
    )
    yield ESTIMATOR, partial(call, lambda: estimator.fit(data.x, data.y, data.weights))
    fits = {"scikit-learn": peers.fit_sklearn, "YDF": peers.fit_ydf(validation_ratio=0.0)}
    if problem.n_classes <= 2 and not problem.criterion:
        fits |= {
            "XGBoost exact": peers.fit_xgboost("exact"),
            "XGBoost hist": peers.fit_xgboost("hist"),
            "LightGBM": peers.fit_lightgbm(),
        }
    if depth > 20:  # a leaf at a time, it would take many minutes
        fits.pop("LightGBM", None)
    for name, fit_peer in fits.items():
        yield name, partial(call, partial(peers.cross_validate, fit_peer, problem, options["xval"]))


def _ensemble(model: str, data: Data, in_adabag: bool, options: dict[str, Any]) -> Contenders:
    from gputree.estimators import BaggingClassifier, BoostingClassifier

    yield PYTHON, partial(call, lambda: getattr(gputree, model)(data.formula, data.table, **options, **CPU))
    estimator = (BoostingClassifier if model == "boosting" else BaggingClassifier)(**options, **CPU)
    yield ESTIMATOR, partial(call, lambda: estimator.fit(data.x, data.y))
    verb = {"boosting": "boost", "bagging": "bag"}[model]
    yield COMMAND, lambda: command(verb, data.csv, data.formula, *flags(options))
    if in_adabag:
        job = f"{model}({data.formula}, d, mfinal = {options['mfinal']}, {_r_control(options | {'xval': 0})}"
        job += ", boos = FALSE)" if options.get("boos") is False else ")"
        yield "R", lambda: in_r(data.csv, job, "suppressMessages(library(adabag))")


def boosting(data: Data, in_adabag: bool = False, **options: Any) -> Contenders:
    from sklearn.ensemble import AdaBoostClassifier

    yield from _ensemble("boosting", data, in_adabag, options)
    problem, n_rounds = _problem(data, options), options["mfinal"]
    adaboost = AdaBoostClassifier(peers.sklearn_tree(problem), n_estimators=n_rounds)
    yield "scikit-learn", partial(call, lambda: adaboost.fit(problem.x, problem.y))
    fits = {
        "XGBoost exact": peers.fit_xgboost("exact", n_rounds),
        "YDF": peers.fit_ydf(
            "GradientBoostedTreesLearner", num_trees=n_rounds, validation_ratio=0.0, early_stopping="NONE"
        ),
        "XGBoost hist": peers.fit_xgboost("hist", n_rounds),
        "LightGBM": peers.fit_lightgbm(n_rounds),
    }
    for name, fit in fits.items() if problem.n_classes == 2 else ():
        yield name, partial(call, partial(peers.cross_validate, fit, problem, 0))


def _forest(problem: peers.Problem, n_trees: int) -> Any:
    """scikit-learn's fastest bagging: a random forest that tries every variable."""
    from sklearn.ensemble import RandomForestClassifier

    tree = peers.sklearn_tree(problem).get_params()
    limits = {
        name: tree[name]
        for name in ("max_depth", "min_samples_split", "min_samples_leaf", "min_impurity_decrease")
    }
    return RandomForestClassifier(n_trees, max_features=None, n_jobs=peers.CORES, **limits)


def bagging(data: Data, in_adabag: bool = False, **options: Any) -> Contenders:
    yield from _ensemble("bagging", data, in_adabag, options)
    problem = _problem(data, options)
    yield "scikit-learn", partial(call, lambda: _forest(problem, options["mfinal"]).fit(problem.x, problem.y))
    fit = peers.fit_ydf("RandomForestLearner", num_trees=options["mfinal"], compute_oob_performances=False)
    yield "YDF", partial(call, partial(peers.cross_validate, fit, problem, 0))


_R_GRID = """for (r in 1:3) {{ folds <- sample(rep(1:10, length.out = nrow(d)))
for (f in 1:10) for (minsplit in c({minsplit})) for (maxdepth in c({maxdepth})) {{
control <- rpart.control(minsplit, cp = min({cp}), maxdepth = maxdepth, xval = 0, maxcompete = 0)
fit <- rpart(y ~ ., d[folds != f, ], control = control)
held <- d[folds == f, ]; for (cp in c({cp})) mean((predict(prune(fit, cp), held) - held$y)^2) }} }}"""


def small_grid(data: Data) -> Contenders:
    grid = {
        "cp": np.geomspace(5e-4, 0.05, 10).round(5).tolist(),
        "minsplit": [5, 10, 20, 40],
        "maxdepth": [3, 5, 8, 12],
    }
    yield PYTHON, partial(call, lambda: gputree.grid_search(data.formula, data.table, grid, repeats=3, **CPU))
    listed = {name: ",".join(map(str, values)) for name, values in grid.items()}
    cells = [f"--grid={name}={values}" for name, values in listed.items()]
    yield COMMAND, lambda: command("grid", data.csv, data.formula, "--repeats=3", *cells, *flags({}))
    yield "R", lambda: in_r(data.csv, _R_GRID.format(**listed))


def huge_grid(data: Data) -> Contenders:
    grid = {"cp": np.geomspace(1e-5, 0.1, 250), "minsplit": range(10, 210, 10), "maxdepth": range(1, 21)}
    yield (
        PYTHON,
        partial(call, lambda: gputree.grid_search(data.formula, data.table, grid, memory=2e9, **CPU)),
    )


def prediction(train: Data, new: pd.DataFrame, mfinal: int = 0, **options: Any) -> Contenders:
    from gputree.estimators import BaggingClassifier, TreeRegressor

    estimator = (
        BaggingClassifier(mfinal=mfinal, **options, **CPU) if mfinal else TreeRegressor(**options, **CPU)
    )
    model = estimator.fit(train.x, train.y).model_
    yield PYTHON, partial(call, lambda: model.predict(new))
    yield ESTIMATOR, partial(call, lambda: estimator.predict(new))
    problem = _problem(train, options)
    peer = (_forest(problem, mfinal) if mfinal else peers.sklearn_tree(problem)).fit(train.x, problem.y)
    yield "scikit-learn", partial(call, lambda: peer.predict(new))
    model.save(train.folder / "model.gputree")
    new.to_parquet(train.folder / "new.parquet")
    yield (
        COMMAND,
        lambda: command(
            "predict",
            *(train.folder / name for name in ("model.gputree", "new.parquet")),
            "-o",
            train.folder / "out.parquet",
        ),
    )


def summary(data: Data, **options: Any) -> Contenders:
    fit = gputree.rpart(data.formula, data.table, **options, **CPU)
    yield PYTHON, partial(call, fit.summary)
    fit.save(data.folder / "model.gputree")
    yield COMMAND, lambda: command("show", data.folder / "model.gputree", "--summary")
    setup = f"fit <- rpart({data.formula}, d, {_r_control(options)})"
    yield "R", lambda: in_r(data.csv, "summary(fit, file = tempfile())", setup)


def save_and_load(data: Data, **options: Any) -> Contenders:
    import pickle

    model, path = gputree.bagging(data.formula, data.table, **options, **CPU), data.folder / "model"
    yield PYTHON, partial(call, lambda: (model.save(path), gputree.load(path)))
    problem = _problem(data, options)
    forest = _forest(problem, options["mfinal"]).fit(problem.x, problem.y)
    yield (
        "scikit-learn",
        partial(call, lambda: (path.write_bytes(pickle.dumps(forest)), pickle.loads(path.read_bytes()))),
    )


def first_run(data: Data) -> Contenders:
    """With an empty cache, so that it compiles."""
    yield COMMAND, lambda: command("fit", data.csv, data.formula, NUMBA_CACHE_DIR=str(data.folder / "cache"))


def all_jobs(seed: int, folder: Path) -> dict[str, Callable[[], Contenders]]:
    """Trees are cross-validated ten times unless the name says otherwise."""

    def real(name: str, response: str, *dropped: str) -> Data:
        table = datasets.real(name).drop(columns=list(dropped))
        return Data(table.dropna(subset=response) if response in table else table, folder, response)

    def plain(n_rows: int, n_columns: int, n_classes: int = 0) -> Data:
        return Data(datasets.continuous(n_rows, n_columns, seed, n_classes), folder)

    def messy(n_rows: int, method: str, response: str = "y", **options: Any) -> Data:
        return Data(datasets.messy(n_rows, seed, method, **options), folder, response)

    def weighted() -> Data:
        weights = np.random.default_rng(seed).uniform(0.5, 2, 100_000)
        return Data(datasets.continuous(100_000, 20, seed).assign(w=weights), folder)

    def million() -> pd.DataFrame:
        return datasets.continuous(10**6, 20, seed + 1).drop(columns="y")

    stumps, depth_5 = {"mfinal": 400, "maxdepth": 1, "cp": -1}, {"mfinal": 100, "maxdepth": 5, "cp": -1}
    return {
        "kyphosis, 81 x 3": lambda: tree(real("kyphosis", "Kyphosis")),
        "the same, the first run ever": lambda: first_run(real("kyphosis", "Kyphosis")),
        "stage C survival, 146 x 6": lambda: tree(real("stagec", "Surv(pgtime, pgstat)")),
        "car90 prices, 105 x 30": lambda: tree(real("car90", "Price", "Rim", "Tires", "Model2")),
        "Vehicle, 4 classes, 846 x 18": lambda: tree(real("Vehicle", "Class")),
        "regression, 5,000 x 10": lambda: tree(plain(5000, 10), cp=1e-3),
        "regression, 200,000 x 20, depth 10": lambda: tree(plain(200_000, 20), **DEPTH_10),
        "the same, one tree": lambda: tree(plain(200_000, 20), xval=0, **DEPTH_10),
        "weighted, 100,000 x 20": lambda: tree(weighted(), **DEPTH_10),
        "small integers, 100,000 x 20": lambda: tree(
            Data(datasets.integers(100_000, 20, seed), folder), **DEPTH_10
        ),
        "2 classes, information, 100,000 x 20": lambda: tree(
            plain(100_000, 20, 2), split="information", **DEPTH_10
        ),
        "4 classes, factors and missing values, 100,000 x 20": lambda: tree(
            messy(100_000, "class"), **DEPTH_10
        ),
        "Poisson, factors and missing values, 100,000 x 20": lambda: tree(
            messy(100_000, "poisson", "cbind(exposure, y)"), **DEPTH_10
        ),
        "survival, factors and missing values, 50,000 x 20": lambda: tree(
            messy(50_000, "exp", "Surv(time, y)"), **DEPTH_10
        ),
        "factors of up to 2,000 levels, 50,000 x 18": lambda: tree(
            messy(50_000, "anova", levels=(50, 300, 2000)), **DEPTH_10
        ),
        "4 classes, factors of 14 and 16 levels, 5,000 x 17": lambda: tree(
            messy(5000, "class", levels=(14, 16)), cp=1e-3
        ),
        "26 classes, 20,000 x 16": lambda: tree(plain(20_000, 16, 26), **DEPTH_10),
        "wide, 500 x 5,000": lambda: tree(plain(500, 5000)),
        "deep, to single rows, 50,000 x 10": lambda: tree(plain(50_000, 10), cp=0, minsplit=2),
        "scaling: 100,000 x 20": lambda: tree(plain(100_000, 20), alone=True, **DEPTH_10),
        "scaling: 1,000,000 x 20": lambda: tree(plain(10**6, 20), alone=True, **DEPTH_10),
        "scaling: 100,000 x 200": lambda: tree(plain(100_000, 200), alone=True, **DEPTH_10),
        "400 stumps, 2,000 x 10": lambda: boosting(
            Data(datasets.spheres(2000, seed), folder), True, **stumps
        ),
        "the same, reweighted": lambda: boosting(
            Data(datasets.spheres(2000, seed), folder), True, boos=False, **stumps
        ),
        "boosting Vehicle, 100 of depth 5": lambda: boosting(real("Vehicle", "Class"), True, **depth_5),
        "boosting 50,000 x 20, 100 of depth 5": lambda: boosting(plain(50_000, 20, 2), **depth_5),
        "the same at depth 5, reweighted": lambda: boosting(plain(50_000, 20, 2), boos=False, **depth_5),
        "bagging Vehicle, 100 trees": lambda: bagging(real("Vehicle", "Class"), True, mfinal=100),
        "bagging 50,000 x 20, 100 of depth 10": lambda: bagging(plain(50_000, 20, 2), mfinal=100, **DEPTH_10),
        "grid of 160 cells x 30 folds, 2,000 x 20": lambda: small_grid(messy(2000, "anova")),
        "grid of 100,000 cells x 10 folds, 10,000 x 20": lambda: huge_grid(plain(10_000, 20)),
        "predicting 1,000,000 rows, one tree": lambda: prediction(plain(50_000, 20), million(), **DEPTH_10),
        "predicting 1,000,000 rows, 1,000 trees": lambda: prediction(
            plain(3000, 20, 2), million(), 1000, maxdepth=5, cp=0
        ),
        "summary of a tree of depth 10": lambda: summary(plain(50_000, 20), **DEPTH_10),
        "saving and loading 10,000 trees": lambda: save_and_load(real("iris", "Species"), mfinal=10_000),
    }
