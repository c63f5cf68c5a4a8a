"""The default settings of gradient boosting. benchmarks/accuracy.py measures them."""

from typing import Any

N_FOLDS = 5
MOST_ROUNDS = 10_000
USUAL_ROUNDS = 500  # a guess at what the folds will choose, for sharing out work


def for_table(n_rows: int, n_variables: int, mean_weight: float) -> dict[str, Any]:
    unit = min(mean_weight, 1.0)  # weights that sum to 1 must not leave the penalties to drown the rows
    return {
        "learning_rate": 0.04,
        "mindepth": 1,
        "maxdepth": 8,
        "minbucket": min(max(n_rows // 20, 1), 10),
        "l2": 5 * unit,
        "min_hessian": 0.1 * unit,
        "subsample": 0.8,
        "mtry": 0.35,
        "level_cost": 0.15,
        "smoothing": 10 * unit,
    }


NAMES = frozenset(for_table(1, 1, 1.0))


def patience(learning_rate: float) -> int:
    return 60
