"""Tables for tests: the real ones in tests/data, and seeded random tables, weights and options."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(__file__).parent / "data"
METHODS = ("anova", "class", "poisson", "exp")
RESPONSES = {"anova": "y", "class": "y", "poisson": "cbind(time, events)", "exp": "Surv(time, events)"}


def load(name):
    """Read a table with R's factor levels, in R's order."""
    factors = json.loads((DATA / f"{name}.levels.json").read_text()) or {}
    table = pd.read_csv(
        DATA / f"{name}.csv",
        dtype=dict.fromkeys(factors, str),
        keep_default_na=False,
        na_values=[""],
    )
    for column, factor in factors.items():
        table[column] = pd.Categorical(table[column], factor["levels"], factor["ordered"])
    return table


def random_table(
    seed, n_rows, method, *, n_classes=3, gaps=0.1, n_numeric=3, n_factors=2, max_levels=6, n_booleans=1
):
    """Return (formula, table), with predictors x0.., f0.. and b0.. in that order.

    The numeric columns are in turn continuous, small integers and rounded to 0.1. Odd-numbered factors
    are ordered. All predictors follow one hidden variable, so they are surrogates of each other. Each
    cell is missing with probability `gaps`, but no row lacks all its predictors, so none is dropped.
    Every class occurs if there are enough rows, and so does an event.
    """
    rng = np.random.default_rng([seed, 0])
    hidden = rng.normal(size=n_rows)
    signal = np.zeros(n_rows)
    columns = {}

    def draw():
        return rng.choice([-0.7, 0.7]) * hidden + 0.7 * rng.normal(size=n_rows)

    for j in range(n_numeric):
        x = draw()
        columns[f"x{j}"] = (x, np.round(2 * x), np.round(x, 1))[j % 3]
        signal += rng.normal() * np.sin(1.5 * x)
    for j in range(n_factors):
        n_levels = rng.integers(2, max_levels + 1)
        codes = np.clip((draw() / 4 + 0.5) * n_levels, 0, n_levels - 1).astype(int)
        ordered = j % 2 == 1
        if not ordered:
            codes = rng.permutation(n_levels)[codes]
        columns[f"f{j}"] = pd.Categorical.from_codes(codes, [f"L{k}" for k in range(n_levels)], ordered)
        signal += 0.7 * rng.normal(size=n_levels)[codes]
    for j in range(n_booleans):
        flag = draw() > 0
        columns[f"b{j}"] = pd.array(flag, "boolean") if gaps else flag
        signal += rng.normal() * flag

    table = pd.DataFrame(columns)
    if gaps:
        missing = rng.random(table.shape) < gaps
        missing[missing.all(axis=1), 0] = False
        table = table.mask(missing)
    signal = (signal - signal.mean()) / (signal.std() or 1)
    formula = f"{RESPONSES[method]} ~ {' + '.join(columns)}"
    return formula, table.assign(**_response(rng, signal, method, n_classes))


def _response(rng, signal, method, n_classes):
    n_rows = len(signal)
    noisy = signal + 0.6 * rng.normal(size=n_rows)
    if method == "anova":
        return {"y": np.round(10 + 3 * noisy, rng.choice([0, 2, 8]))}
    if method == "class":
        codes = rng.permutation(n_classes)[noisy.argsort().argsort() * n_classes // n_rows]
        codes[n_classes:][rng.random(n_rows)[n_classes:] < 0.1] = 0
        codes[:n_classes] = np.arange(n_classes)[:n_rows]
        return {"y": pd.Categorical.from_codes(codes, [f"c{k}" for k in range(n_classes)])}
    if method == "poisson":
        time = np.round(rng.uniform(0.5, 3, n_rows), 2)
        events = rng.poisson(time * np.exp(0.7 * signal))
    else:
        time = np.round(rng.exponential(5 * np.exp(-signal)) + 0.1, 1)
        events = (rng.random(n_rows) < 0.7).astype(int)
    events[0] = 1
    return {"time": time, "events": events}


def random_weights(seed, n_rows, kind):
    """Row weights: "integer" (1 to 4), "fractional", or "zeros" (fractional, with about 15% zero)."""
    rng = np.random.default_rng([seed, 1])
    if kind == "integer":
        return rng.integers(1, 5, n_rows).astype(float)
    weights = rng.uniform(0.2, 3, n_rows)
    weights[1:][rng.random(n_rows - 1) < {"fractional": 0, "zeros": 0.15}[kind]] = 0
    return weights


def random_folds(seed, n_rows, n_folds=5):
    """Shuffled fold labels 1..n_folds."""
    return np.random.default_rng([seed, 2]).permutation(n_rows) % n_folds + 1


def random_options(seed, method, *, n_classes=3, n_predictors=6):
    """Keywords for rpart, each left at its default about half of the time; never `xval` or `weights`.

    The defaults fit the defaults of `random_table`.
    """
    rng = np.random.default_rng([seed, 3])
    choices = {
        "minsplit": [2, 5, 10, 30],
        "minbucket": [1, 2, 3, 8],
        "cp": [-1.0, 0.0, 0.001, 0.005, 0.03],
        "maxdepth": [1, 2, 3, 5, 8],
        "maxcompete": [0, 1, 2, 9],
        "maxsurrogate": [0, 1, 2, 3, 9],
        "usesurrogate": [0, 1, 2],
        "surrogatestyle": [0, 1],
        "factor_surrogates": ["paper", "rpart"],
        "cost": [np.round(rng.uniform(0.5, 2, n_predictors), 2).tolist()],
    }
    if method == "class":
        choices["split"] = ["gini", "information", "information"]
        choices["prior"] = [
            ((1 + rng.multinomial(64 - n_classes, [1 / n_classes] * n_classes)) / 64).tolist()
        ]
        choices["loss"] = [(rng.integers(1, 5, (n_classes, n_classes)) * (1 - np.eye(n_classes))).tolist()]
    elif method != "anova":
        choices["shrink"] = [0.0, 0.5, 1.0, 3.0]
        choices["xval_loss"] = ["deviance", "sqrt"]
    chosen = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    return {"method": method} | {name: value for name, value in chosen.items() if rng.random() < 0.5}
