"""Generated tables for the benchmarks. The response is `y`, or `exposure` and `y`, or `time` and `y`."""

from pathlib import Path

import numpy as np
import pandas as pd

REAL = Path(__file__).parent.parent / "tests" / "data"


def real(name: str) -> pd.DataFrame:
    table = pd.read_csv(REAL / f"{name}.csv")
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))


def _predictors(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal columns, and a signal of unit variance in five of them."""
    x = rng.normal(size=(n_columns, n_rows))
    a, b, c, d, e = x[rng.permutation(n_columns)[:5]]
    signal = 2 * np.sin(a * b) + c**2 + 1.5 * d + np.where(e > 0.5, 1.5, 0)
    return pd.DataFrame(x.T, columns=[f"x{j}" for j in range(n_columns)]), (
        signal - signal.mean()
    ) / signal.std()


def _classes(score: np.ndarray, n_classes: int) -> pd.Categorical:
    return pd.qcut(score, n_classes, labels=[f"c{k:02}" for k in range(n_classes)]).as_unordered()


def continuous(n_rows: int, n_columns: int, seed: int, n_classes: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    table, signal = _predictors(rng, n_rows, n_columns)
    score = signal + 0.5 * rng.normal(size=n_rows)
    return table.assign(y=_classes(score, n_classes) if n_classes else score)


def integers(n_rows: int, n_columns: int, seed: int, n_classes: int = 0) -> pd.DataFrame:
    """About fifteen distinct values in each column."""
    table = continuous(n_rows, n_columns, seed, n_classes)
    return (2 * table.drop(columns="y")).round().assign(y=table.y)


def messy(n_rows: int, seed: int, method: str, levels: tuple[int, ...] = (3, 4, 6, 8, 10)) -> pd.DataFrame:
    """Ten continuous columns, five rounded ones and some factors, with a tenth of the cells missing."""
    rng = np.random.default_rng(seed)
    table, signal = _predictors(rng, n_rows, 15)
    table.iloc[:, 10:] = table.iloc[:, 10:].round(1)
    for index, n_levels in enumerate(levels):
        codes = rng.integers(0, n_levels, n_rows)
        table[f"f{index}"] = pd.Categorical.from_codes(codes, [f"level{code:04}" for code in range(n_levels)])
        signal = signal + 0.3 * rng.normal(size=n_levels)[codes]
    table = table.mask(rng.random(table.shape) < 0.1)
    score = signal + 0.5 * rng.normal(size=n_rows)
    if method == "poisson":
        exposure = rng.uniform(0.5, 2, n_rows)
        return table.assign(exposure=exposure, y=rng.poisson(exposure * np.exp(0.4 * signal)))
    if method == "exp":
        time = np.ceil(100 * rng.exponential(np.exp(-0.4 * signal)))
        return table.assign(time=time, y=(rng.random(n_rows) < 0.7).astype(int))
    return table.assign(y=_classes(score, 4) if method == "class" else score)


def spheres(n_rows: int, seed: int) -> pd.DataFrame:
    """The two-class problem of the adabag paper's Table 4."""
    table, _ = _predictors(np.random.default_rng(seed), n_rows, 10)
    return table.assign(y=pd.Categorical(np.where((table**2).sum(axis=1) > 9.34, "out", "in")))
