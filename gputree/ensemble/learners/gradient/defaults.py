"""The default settings of gradient boosting. benchmarks/boosting_accuracy.py measures them."""

from typing import Any

N_FOLDS = 5
MOST_ROUNDS = 10_000
USUAL_ROUNDS = 500  # a guess at what the folds will choose, for sharing out work

# Each rate is for up to so many rows. A large table needs more rounds, so it gets a higher rate to save time.
_RATES = {5_000: 0.04, 20_000: 0.06}
_HIGHEST_RATE = 0.1


def for_table(n_rows: int, mean_weight: float) -> dict[str, Any]:
    unit = min(mean_weight, 1.0)  # weights that sum to 1 must not leave the penalties to drown the rows
    return {
        "learning_rate": next((rate for most, rate in _RATES.items() if n_rows <= most), _HIGHEST_RATE),
        "mindepth": 1,
        "maxdepth": 8,
        "minbucket": min(max(n_rows // 20, 1), 4),
        "l2": 4 * unit,
        "min_hessian": 0.1 * unit,  # which also ends the rounds on classes that can be separated
        "subsample": 0.8,
        "mtry": 0.5,
        "smoothing": 50 * unit,
        "level_cost": 0.25,
    }


NAMES = frozenset(for_table(1, 1.0))


def patience(learning_rate: float) -> int:
    return min(max(round(2.4 / learning_rate), 40), 400)
